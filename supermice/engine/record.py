"""How a set of imputations was made."""

import re
import warnings
from collections import Counter
from collections.abc import Collection, Hashable, Iterator, Mapping
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from supermice.arrays import Floats
from supermice.engine.substantive import Substantive
from supermice.exceptions import FallbackWarning, user_frame
from supermice.formula import columns_in, factor_codes

LEARNER_FIELDS = ["imputation", "column", "learner", "weight", "risk"]
EVENT_FIELDS = ["imputation", "column", "message", "count"]
PLAN_FIELDS = ["column", "kind", "missing", "method", "predictors", "remarks"]


@dataclass(frozen=True, eq=False)
class Record:
    """The provenance of imputations, in plain values. Imputations made elsewhere have little.

    Attributes
    ----------
    methods : mapping
        The method of each column that differs between the sets.
    options : mapping
        The options of each column's method, as text.
    plan, learners, events : list of tuple
        Rows with the fields of `PLAN_FIELDS`, `LEARNER_FIELDS` and `EVENT_FIELDS`.
    traced, traces
        The columns in the order of their updates, and the statistics (see `Imputations.traces`) of
        their imputed cells as ``(imputations, cycles, columns, 3)``.
    one_pass : bool
        True if one cycle was exact, so that no more were run.
    compatible, compatible_with
        The columns that were drawn compatibly with an analysis, and its formula.
    notes : list of str
        What a summary must say of the run.
    seeds : list of int
        For each run, the number from which all its chains' random streams came.
    version : str
        The release of supermice that ran the chains.
    """

    methods: Mapping[Hashable, str]
    options: Mapping[Hashable, str] = field(default_factory=dict)
    plan: list[tuple[Hashable, str, int, str, str, str]] = field(default_factory=list)
    learners: list[tuple[int, Hashable, str, float, float]] = field(default_factory=list)
    events: list[tuple[int, Hashable, str, int]] = field(default_factory=list)
    traced: tuple[Hashable, ...] = ()
    traces: Floats = field(default_factory=lambda: np.empty((0, 0, 0, 3)))
    one_pass: bool = False
    compatible: tuple[Hashable, ...] = ()
    compatible_with: str = ""
    notes: list[str] = field(default_factory=list)
    seeds: list[int] = field(default_factory=list)
    version: str = ""

    def followed_by(self, other: "Record", count: int) -> "Record":
        """Add the record of more sets to this one of `count`. Traces keep the shorter length."""
        cycles = min(self.traces.shape[1], other.traces.shape[1])
        alike = self.traced == other.traced
        traces = [self.traces[:, :cycles], other.traces[:, :cycles]]
        return replace(
            self,
            learners=self.learners + [(row[0] + count, *row[1:]) for row in other.learners],
            events=self.events + [(row[0] + count, *row[1:]) for row in other.events],
            traces=np.concatenate(traces) if alike else self.traces,
            notes=list(dict.fromkeys(self.notes + other.notes)),
            seeds=list(dict.fromkeys(self.seeds + other.seeds)),
        )

    def doubts(self, analysis: Substantive, frame: pd.DataFrame) -> Iterator[str]:
        """Yield warnings of the terms of an analysis that these imputations were not made for."""
        columns = frame.columns
        codes = factor_codes(analysis.formula)
        used = columns_in(codes, [*columns, *filter(None, frame.index.names)])
        yield from self._unrelated(used, frame.index.names)
        derived = {row[0]: row[4] for row in self.plan if row[3] == "derived"}
        made_for = Substantive(self.compatible_with or "1", None)
        covered = [{*codes} for codes in made_for.terms.values()]
        same_outcome = made_for.response == analysis.response
        exposed = analysis.curved(columns, derived)
        if analysis.is_cox:
            exposed = {t: columns_in(own, columns) for t, own in analysis.terms.items()} | exposed
        terms = [
            term
            for term, names in exposed.items()
            if (imputed := self.methods.keys() & names)
            and not (
                same_outcome
                and {*analysis.terms[term]} in covered
                and imputed <= {*self.compatible}
            )
        ]
        if terms:
            yield (
                f"These terms may be biased, most likely towards zero: {', '.join(terms)}. Their "
                "columns were not imputed compatibly with this model, as MICE(formula, model, "
                "data).generate() does where it can."
            )

    def _unrelated(self, used: list[Hashable], levels: Collection[Hashable]) -> Iterator[str]:
        """Yield a warning if an analysed column was imputed without regard to another."""
        # A column's predictors, and the remarks that name its groups and conditions.
        told = {row[0]: f"{row[4]} {row[5]}" for row in self.plan}
        known = [
            n for n in used if (n in levels or n in told) and "constant" not in told.get(n, "")
        ]

        def reads(name: Hashable, other: Hashable) -> bool:
            pattern = rf"(?<![\w.]){re.escape(str(other))}(?![\w])"
            return name in self.compatible or bool(re.search(pattern, told.get(name, "")))

        pairs = [
            f"{name} without {', '.join(absent)}"
            for name in known
            if name in self.traced
            if (
                absent := [
                    str(other)
                    for other in known
                    if other != name and not (reads(name, other) or reads(other, name))
                ]
            )
        ]
        if pairs:
            yield (
                f"These were imputed without a variable of the analysis, which pulls their "
                f"association towards zero: {'; '.join(pairs)}. Make it a column and a predictor."
            )

    def fallbacks(self) -> Counter[tuple[Hashable, str]]:
        """Count the fallbacks of all the chains, by column and message."""
        counts: Counter[tuple[Hashable, str]] = Counter()
        for _, column, message, count in self.events:
            counts[column, message] += count
        return counts


def as_frame(rows: list, fields: list[str]) -> pd.DataFrame:
    """Give rows as a frame, with the columns' names kept as they are."""
    frame = pd.DataFrame(rows, columns=fields)
    return frame.assign(
        column=pd.Series([row[fields.index("column")] for row in rows], dtype=object)
    )


def tell(counts: Mapping[tuple[Hashable, str], int]) -> str:
    """Put counted fallbacks in one sentence."""
    told = [
        f"{column}: {message.rstrip('.')} ({'once' if count == 1 else f'{count} times'})"
        for (column, message), count in counts.items()
    ]
    return f"Some imputation models fell back. {'; '.join(told)}."


def warn_of(counts: Mapping[tuple[Hashable, str], int]) -> None:
    """Give one warning for all the fallbacks of a run."""
    if counts:
        warnings.warn(tell(counts), FallbackWarning, stacklevel=user_frame()[1])
