"""The record of a run, and of each of its columns."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from supermice.arrays import Floats
from supermice.columns import Column
from supermice.engine.record.notices import Notice, Topic
from supermice.formula import Expression, spelled
from supermice.formula.expressions import keyed
from supermice.formula.shifts import Shifted
from supermice.survey import Survey

LEARNER_FIELDS = ["imputation", "column", "learner", "weight", "risk"]
EVENT_FIELDS = ["imputation", "column", "message", "count"]
PLAN_FIELDS = ["column", "kind", "missing", "method", "scale", "predictors", "remarks"]

#: In the place of a method: computed from other columns, or filled where a rule fixes the value.
DERIVED, DEDUCED = "derived", "deduced"


class Trace(NamedTuple):
    """What is noted of a column's imputed cells after an update."""

    mean: float
    sd: float
    correlation: float


STATISTICS, MOMENTS = Trace._fields, Trace._fields[:2]


class ModeledTerm(NamedTuple):
    """A term of a regression that a column's imputations allow for.

    Attributes
    ----------
    outcome : tuple
        The columns of the regression's outcome.
    factors : tuple of str
        The term's expressions, in a standard spelling and order, and `keyed`.
    subset : str
        What identifies the rows in which it was allowed for; empty for all.
    """

    outcome: tuple[Hashable, ...]
    factors: tuple[str, ...]
    subset: str = ""

    @classmethod
    def of(
        cls,
        outcome: Iterable[Hashable],
        codes: Iterable[str],
        names: Mapping[str, Any],
        subset: str = "",
    ) -> "ModeledTerm":
        """Spell a term so that ``b:a`` equals ``a : b``."""
        factors = sorted(keyed(spelled(code), names) for code in codes)
        return cls(tuple(sorted(outcome, key=repr)), tuple(factors), subset)


class AnalysisRecord(NamedTuple):
    """An analysis that the imputer was told of: its terms, and the columns of two roles."""

    formula: str
    terms: tuple[ModeledTerm, ...]
    weights: tuple[Hashable, ...] = ()
    groups: tuple[Hashable, ...] = ()


@dataclass(frozen=True)
class ColumnRecord:
    """How one column was read and imputed.

    Attributes
    ----------
    kind : str
        Empty if the column was set aside.
    method, options, scale : str
        Empty if it was not imputed, or if the method has none.
    formula : str
        The user's formula of its predictors, or the expression of a derived column.
    predictors : tuple
        The columns that its own model reads.
    conditioned_on : tuple
        Those, and the columns of ``by=``, ``where=``, ``groups=`` and a compatible draw.
    by, groups : tuple
        The columns within whose groups it had its own models, and its own random effects.
    terms : tuple of ModeledTerm
    compatible : bool
    remarks : tuple of Notice
        What was decided without being asked for, and why.
    shape : str
        Of a derived column whose expression uses the caller's names: "line", "scale" or "curve".
    """

    kind: str
    n_levels: int = 0
    missing: int = 0
    method: str = ""
    options: str = ""
    scale: str = ""
    formula: str = ""
    predictors: tuple[Hashable, ...] = ()
    conditioned_on: tuple[Hashable, ...] = ()
    by: tuple[Hashable, ...] = ()
    groups: tuple[Hashable, ...] = ()
    terms: tuple[ModeledTerm, ...] = ()
    compatible: bool = False
    remarks: tuple[Notice, ...] = ()
    shape: str = ""

    @classmethod
    def of(
        cls, column: Column, remarks: Iterable[Notice], missing: int = 0, method: str = ""
    ) -> "ColumnRecord":
        """Record a column as it was read."""
        n_levels = len(getattr(column, "levels", ()))
        return cls(column.kind, n_levels, missing, method, remarks=tuple(remarks))

    def derived_by(
        self, expression: Expression, sources: tuple[Hashable, ...], is_filled: bool
    ) -> "ColumnRecord":
        """Record that an expression in some `sources` gives the column."""
        remarks = self.remarks
        if isinstance(expression, Shifted):
            remarks += (Notice(Topic.LAGGED, key=expression.key),)
        method = DERIVED if is_filled else ""
        return replace(
            self, method=method, formula=expression.code, predictors=sources, remarks=remarks
        )

    @property
    def is_drawn(self) -> bool:
        """Whether it was imputed from a model of its own."""
        return self.method not in ("", DERIVED, DEDUCED)

    @property
    def is_derived(self) -> bool:
        """Whether its `formula` gives its values. A complete one has no method."""
        return bool(self.formula) and self.method in (DERIVED, "")

    @property
    def predictor_text(self) -> str:
        return self.formula or ", ".join(map(str, self.predictors))

    @property
    def remark_text(self) -> str:
        return "; ".join(map(str, self.remarks))

    def has(self, topic: Topic) -> bool:
        """Say whether one of the remarks is on this topic."""
        return any(remark.topic is topic for remark in self.remarks)


@dataclass(frozen=True, eq=False)
class Record:
    """The provenance of imputations. Those that were made elsewhere have little.

    Attributes
    ----------
    methods : mapping
        The method of each column that differs between the sets.
    columns : mapping
        The `ColumnRecord` of each column of the frame that was imputed.
    notices : tuple of Notice
        What a summary must say of the run.
    analyses : tuple of AnalysisRecord
        Those that the sets were made for.
    learners, events : list of tuple
        Rows with the fields of `LEARNER_FIELDS` and `EVENT_FIELDS`.
    traced, traces
        The visit sequence, and the statistics (see `Imputations.traces`) of its columns' imputed
        cells as ``(imputations, cycles, columns, 3)``.
    one_pass : bool
        True if one cycle was exact, so that no more were run.
    pilot : bool
        True if the chains started from a shared burn-in.
    seeds : list of int
        For each run, the number from which all its chains' random streams came.
    version : str
        The release of supermice that ran the chains.
    from_frames : bool
        True if the sets came as a list of frames, with nothing else.
    groups, time
        Those of the whole frame, as they were stated or found.
    time_stated : bool
        True if the time was a setting. An analysis's own time comes before any other.
    survey : Survey, optional
        The design that the imputations allow for, which analyses inherit.
    rules : tuple of str
        The orders and the fixed values that the imputed rows keep.
    harmless : tuple
        The traced columns with too few imputed cells for their mixing to matter.
    """

    methods: Mapping[Hashable, str]
    columns: Mapping[Hashable, ColumnRecord] = field(default_factory=dict)
    notices: tuple[Notice, ...] = ()
    analyses: tuple[AnalysisRecord, ...] = ()
    learners: list[tuple[int, Hashable, str, float, float]] = field(default_factory=list)
    events: list[tuple[int, Hashable, str, int]] = field(default_factory=list)
    traced: tuple[Hashable, ...] = ()
    traces: Floats = field(default_factory=lambda: np.empty((0, 0, 0, len(STATISTICS))))
    one_pass: bool = False
    pilot: bool = False
    seeds: list[int] = field(default_factory=list)
    version: str = ""
    from_frames: bool = False
    groups: tuple[Hashable, ...] = ()
    time: Hashable | None = None
    time_stated: bool = False
    survey: Survey | None = None
    rules: tuple[str, ...] = ()
    harmless: tuple[Hashable, ...] = ()

    def followed_by(self, other: "Record", count: int) -> "Record":
        """Add the record of more sets to this one of `count`. Traces keep the shorter length."""
        cycles = min(self.traces.shape[1], other.traces.shape[1])
        alike = {*self.traced} == {*other.traced}
        order = [other.traced.index(name) for name in self.traced] if alike else []
        traces = [self.traces[:, :cycles], other.traces[:, :cycles, order]]
        said = set(map(str, self.notices))
        return replace(
            self,
            learners=self.learners + [(row[0] + count, *row[1:]) for row in other.learners],
            events=self.events + [(row[0] + count, *row[1:]) for row in other.events],
            traces=np.concatenate(traces) if alike else self.traces[:0],
            notices=(*self.notices, *(new for new in other.notices if str(new) not in said)),
            seeds=list(dict.fromkeys(self.seeds + other.seeds)),
        )

    def take(self, numbers: Sequence[int]) -> "Record":
        """Give the record of some of the sets, numbered anew."""

        def kept(rows: list) -> list:
            by_set = defaultdict(list)
            for number, *rest in rows:
                by_set[number].append(rest)
            return [(place, *rest) for place, n in enumerate(numbers) for rest in by_set[n]]

        traces = self.traces[list(numbers)] if len(self.traces) else self.traces
        return replace(self, learners=kept(self.learners), events=kept(self.events), traces=traces)

    @property
    def lags(self) -> dict[Hashable, str]:
        """The key of each column that has no value where a wave is absent."""
        remarks = ((name, each) for name, own in self.columns.items() for each in own.remarks)
        return {name: each.facts["key"] for name, each in remarks if each.topic is Topic.LAGGED}

    @property
    def sources(self) -> dict[Hashable, tuple[Hashable, ...]]:
        """The columns from which each derived column is computed."""
        return {name: own.predictors for name, own in self.columns.items() if own.is_derived}

    @property
    def made_afterwards(self) -> list[Hashable]:
        """The columns that a transform computed from imputed ones."""
        own = (name for name, method in self.methods.items() if method == DERIVED)
        return [name for name in own if name not in self.columns or not self.columns[name].method]

    @property
    def coded(self) -> set[Hashable]:
        """The columns taken as groups or as three or more levels, even if they hold numbers."""
        levels = (name for name, own in self.columns.items() if own.kind in ("nominal", "ordered"))
        return {*levels, *(name for own in self.columns.values() for name in own.groups)}

    def modeled_as(self, names: Iterable[Hashable]) -> list[Hashable]:
        """Give the names of some columns' traces and learners. Dummies have their category's."""

        def own(name: Hashable) -> Hashable:
            remarks = self.columns[name].remarks if name in self.columns else ()
            return next((r.facts["category"] for r in remarks if "category" in r.facts), name)

        return list(dict.fromkeys(map(own, names)))

    def fallbacks(self) -> Counter[tuple[Hashable, str]]:
        """Count the fallbacks of all the chains, by column and message."""
        counts: Counter[tuple[Hashable, str]] = Counter()
        for _, column, message, count in self.events:
            counts[column, message] += count
        return counts


def rows_as_frame(rows: Sequence[tuple], fields: list[str]) -> pd.DataFrame:
    """Give rows as a frame, with the columns' names kept as they are."""
    names = pd.Series([row[fields.index("column")] for row in rows], dtype=object)
    return pd.DataFrame(rows, columns=fields).assign(column=names)


def plan_table(columns: Mapping[Hashable, ColumnRecord]) -> pd.DataFrame:
    """Give each column's kind, missing count, method, scale, predictors and remarks, in words."""
    rows = []
    for name, own in columns.items():
        kind = f"{own.kind} ({own.n_levels})" if own.n_levels > 2 else own.kind
        rows.append(
            (name, kind, own.missing, own.method, own.scale, own.predictor_text, own.remark_text)
        )
    return rows_as_frame(rows, PLAN_FIELDS).set_index("column")
