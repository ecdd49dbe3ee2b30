"""What an analysis needs that the record shows its imputations to lack."""

from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from enum import Enum
from functools import cached_property, partial

import pandas as pd
from statsmodels.genmod.families import Binomial

from supermice.arrays import Floats
from supermice.columns import Column, read_column
from supermice.engine.plan.ratios import Ratios
from supermice.engine.record import ColumnRecord, ModeledTerm, Record, Topic
from supermice.engine.record.record import DEDUCED
from supermice.engine.spec.regression import Regression, regressions_of, subset_key
from supermice.engine.spec.settings import DEFAULT_METHOD
from supermice.engine.spec.shapes import curved_terms
from supermice.formula import Term, columns_in, get_column, quote, spelled, variables
from supermice.formula.lineage import leaves, moving
from supermice.formula.shifts import longest_lag_in, reach_for
from supermice.formula.subsets import membership
from supermice.models import ModelSpec, Multinomial, Ordinal
from supermice.multilevel.structure import Groups
from supermice.survey.design import SurveyDesign


class Role(Enum):
    """What an imputation lacked: the topic of its notice, and its name in a refusal."""

    VARIABLE = Topic.OMITTED_VARIABLES, "the variable {}"
    WEIGHT = Topic.OMITTED_WEIGHTS, "the weight {}"
    CLUSTER = Topic.OMITTED_CLUSTERS, "the cluster {}"
    FACTOR = Topic.OMITTED_FACTORS, "the factor {}"
    DENOMINATOR = Topic.OMITTED_DENOMINATOR, "the denominator {}"
    CUT = Topic.OMITTED_CUT, "the cut that the analysis makes"
    SEPARATION = Topic.OMITTED_SEPARATION, "the near separation of the outcome's classes"
    SERIAL = Topic.OMITTED_SERIAL, "the serial correlation"

    def __init__(self, topic: Topic, phrase: str) -> None:
        self.topic, self.phrase = topic, phrase


@dataclass(frozen=True)
class OmittedTerm:
    """A term, and the columns of it or of its outcome that were imputed without it.

    Attributes
    ----------
    approximated : bool
        True for a plain term of a Cox model, which main effects of time and status nearly keep.
    """

    regression: Regression
    term: Term
    covariates: tuple[Hashable, ...]
    outcomes: tuple[Hashable, ...]
    approximated: bool


@dataclass(frozen=True)
class OmittedColumn:
    """What a column was imputed without. Not every role names another column."""

    role: Role
    imputed: Hashable
    omitted: Hashable = None


def clusters_of(spec: ModelSpec, frame: pd.DataFrame, name: Hashable) -> Groups:
    """Give one of the `sampled_groups`, or a factor. A survey's PSUs are numbered within strata."""
    if spec.survey and name in spec.survey.first_stage:
        return SurveyDesign.of(spec.survey, frame).units[0]
    read, role = partial(get_column, frame), spec.sampled_groups.get(name)
    return Groups.of(name, role(read) if role else read(name))


@dataclass(frozen=True, eq=False)
class Omissions:
    """A record, read against an analysis. Sets that were made elsewhere show only curves.

    Attributes
    ----------
    frame : DataFrame
        The incomplete frame, or one set.
    copied : frozenset
        The columns whose gaps in the analysis's rows were all filled from their groups.
    """

    record: Record
    spec: ModelSpec
    frame: pd.DataFrame
    copied: frozenset[Hashable]

    def _read(self, name: Hashable) -> pd.Series:
        return get_column(self.frame, name)

    @cached_property
    def _derived(self) -> dict[Hashable, tuple[Hashable, ...]]:
        return self.record.sources

    def leaves(self, names: Iterable[Hashable]) -> list[Hashable]:
        """Put its sources in the place of each derived column."""
        return leaves(names, self._derived)

    def imputed(self, names: Iterable[Hashable]) -> list[Hashable]:
        """Give the columns behind `names` whose values were drawn."""
        methods = self.record.methods
        own = (n for n in leaves(names, moving(self._derived, methods)) if n not in self.copied)
        return [name for name in own if methods.get(name, DEDUCED) != DEDUCED]

    def drawn_behind(self, later: Collection[Hashable]) -> list[Hashable]:
        """List the drawn columns from which `later` ones may come, as those share their gaps."""
        frame, made = self.frame, self.record.made_afterwards
        gaps = frame[[*later]].isna().any(axis=1)
        drawn = (n for n in self.imputed(self.record.columns) if n in frame and n not in made)
        return [name for name in drawn if later and gaps[frame[name].isna()].all()]

    def terms(self) -> Iterator[OmittedTerm]:
        """Yield the interactions, curves, long lags and terms of a Cox model that were left out."""
        formulas = {name: self.record.columns[name].formula for name in self._derived}
        shapes = {name: self.record.columns[name].shape for name in self._derived}
        for regression in regressions_of(self.spec):
            at_risk = regression.at_risk(formulas, self._read, shapes=shapes)
            for term, is_curved in (
                at_risk | dict.fromkeys(self._too_far(regression), True)
            ).items():
                covariates, outcomes = (
                    tuple(n for n in self.imputed(names) if not self._keeps(n, regression, term))
                    for names in (term.columns, regression.outcome_columns * is_curved)
                )
                if covariates or outcomes:
                    yield OmittedTerm(regression, term, covariates, outcomes, not is_curved)

    def _too_far(self, regression: Regression) -> list[Term]:
        """List the terms that read a wave from which no cell was imputed."""
        record = self.record
        known = [code for n, code in record.lags.items() if not record.columns[n].has(Topic.ADDED)]

        def reads(own: Hashable, lag: Hashable, names: Iterable[Hashable]) -> bool:
            """Say whether a column's draws read the other waves of some columns."""
            column = record.columns.get(own)
            if column is None or not column.is_drawn:
                return True
            few = (r.facts["columns"] for r in column.remarks if r.topic is Topic.FEW_LAGS)
            has_all = self.spec.lagged[lag] in known or all({own, *k} >= {*names} for k in few)
            return bool(column.groups or not record.groups) and has_all

        def reach(lag: Hashable) -> int:
            names = self.leaves([lag, *regression.outcome_columns])
            is_read = all(reads(own, lag, names) for own in self.imputed(names))
            return reach_for(known) if record.time is not None and is_read else 0

        far = {n for n, code in self.spec.lagged.items() if longest_lag_in(code) > reach(n)}
        return [term for term in regression.terms if far & {*term.columns}]

    def drawn_ordinarily(self) -> list[Hashable]:
        """List the columns whose role, and not a term, calls for compatible draws they lack."""
        records, names = self.record.columns, []
        for regression in regressions_of(self.spec):
            drawn = (n for n in self.imputed(regression.covariates) if n in records)
            numbers = [name for name in drawn if records[name].kind == "numeric"]
            names += regression.beyond_terms(numbers, self._derived, self.record.groups)
        return [n for n in self.imputed(names) if n in records and not records[n].compatible]

    def modeled_columns(self, *names: Hashable) -> Iterator[set[Hashable]]:
        """Yield the columns of each curve or product in the draws of `names`, or in any."""
        records = self.record.columns
        plain = {(spelled(quote(name)),) for name in records if name not in self._derived}
        for name in names or records:
            for own in records[name].terms:
                if own.factors not in plain:
                    yield {*self.leaves(columns_in(own.factors, list(records)))}

    def varying_within(self, by: Collection[Hashable], names: Iterable[Hashable]) -> list[Hashable]:
        """Leave out the columns that are constants within the groups of ``by=``."""
        known, names = variables(self.frame), [name for name in names if name not in by]
        if not by:
            return names
        groups = Groups.combining((self._read(n) for n in by if n in known), len(self.frame))
        return [name for name in names if not groups.refines(Groups.of("", self._read(name)))]

    def _keeps(self, name: Hashable, regression: Regression, term: Term) -> bool:
        own = self.record.columns.get(name)
        if own is None:
            return False
        # A file of version 1 does not have the caller's values.
        unkeyed = ModeledTerm.of(regression.outcome.columns, term.codes, {})
        alike = regression.modeled(term.codes), unkeyed
        conditions = {*subset_key(self.spec).splitlines()}
        covering = (each for each in own.terms if conditions.issuperset(each.subset.splitlines()))
        if any(each._replace(subset="") in alike for each in covering):
            return True
        free = self.varying_within(own.by, term.columns)
        codes = tuple(code for code in term.codes if columns_in([code], free))
        rest = Term(term.name, codes, tuple(columns_in(codes, free)))
        if not codes:
            return True
        is_curved = curved_terms([rest], free, {}, self.spec.names, self._read)
        if regression.is_cox or is_curved or len(rest.columns) > 1:
            return False
        # What is left is one column. If it is derived, it must have been a predictor itself.
        (other,) = rest.columns
        return (
            other == name
            or other not in self._derived
            or (other in own.predictors and name not in self.leaves([other]))
        )

    def columns(self) -> Iterator[OmittedColumn]:
        """Yield the variables, weights, groups and so on that a column was imputed without."""
        spec, records, weights = self.spec, self.record.columns, self.spec.weight_columns
        used = self.leaves(n for r in regressions_of(spec) for n in r.variables)
        sizes = self.leaves(n for r in regressions_of(spec) for own in r.sizes for n in own.columns)
        for name in self.imputed(used):
            own = records.get(name)
            if own is None or not own.is_drawn:
                continue
            given = {name, *own.conditioned_on, *self.leaves(own.conditioned_on)}
            given -= self._only_flagged(own)
            for other in dict.fromkeys([*used, *sizes]):
                if other not in given and self._was_there(other):
                    yield OmittedColumn(Role.VARIABLE, name, other)
            for other in weights:
                if other not in given and self._was_there(other):
                    yield OmittedColumn(Role.WEIGHT, name, other)
            if name in self._denominators and not own.has(Topic.PER_UNIT):
                yield OmittedColumn(Role.DENOMINATOR, name, self._denominators[name])
            if own.method == DEFAULT_METHOD and not own.has(Topic.TWO_PARTS) and self._is_cut(name):
                yield OmittedColumn(Role.CUT, name)
            is_ordinary = own.kind == "numeric" and not own.compatible
            if is_ordinary and name in self.leaves(spec.predictors.columns) and self._has_classes:
                yield OmittedColumn(Role.SEPARATION, name)
            if spec.is_series and not self.record.groups and self.record.time is None:
                yield OmittedColumn(Role.SERIAL, name)
            yield from self._groups(name, given)
        for later in (name for name in used if name in self.record.made_afterwards):
            for name in self.drawn_behind([later])[:1]:
                lacking = self._groups(name, {*records[name].conditioned_on})
                yield from (replace(own, imputed=later) for own in lacking)

    @cached_property
    def _has_classes(self) -> bool:
        """Whether the analysis is a model of its outcome's classes."""
        own = self.spec.likelihood
        is_binomial = isinstance(getattr(own, "family", None), Binomial)
        return isinstance(own, Multinomial | Ordinal) or (
            is_binomial and self.spec.has_two_outcomes(self.frame)
        )

    def _is_cut(self, name: Hashable) -> bool:
        """Say whether the analysis makes a flag of an outcome, or selects its rows by it."""
        spec = self.spec
        is_number = name in self.frame and self.record.columns[name].kind == "numeric"
        if self.leaves(spec.outcome.columns) != [name] or not is_number:
            return False
        frame = self.frame.dropna(subset=[name, *spec.outcome.columns])
        taken = membership(spec.subset, (), partial(get_column, frame), len(frame)) > 0
        values, outcomes = read_column(frame[name])[1], spec.observed_outcomes(frame)
        return regressions_of(spec)[-1].cut(values, outcomes, taken, self._derived) is not None

    def _groups(self, name: Hashable, given: set[Hashable]) -> Iterator[OmittedColumn]:
        """Yield the clusters and the factors whose effects a column's draws lacked."""
        spec, records, own = self.spec, self.record.columns, self.record.columns[name]
        factors = (n for n in self._numbered_factors if n in given - {name, self.record.time})
        for other in dict.fromkeys([*spec.sampled_groups, *factors]):
            # A cluster's number says nothing as a predictor.
            as_levels = other in given and other in records and records[other].n_levels
            known = [own.by, *((n,) for n in (*own.by, *own.groups, *[other] * bool(as_levels)))]
            if other not in own.groups and not any(self._are_alike(other, n) for n in known):
                role = Role.CLUSTER if other in spec.sampled_groups else Role.FACTOR
                yield OmittedColumn(role, name, other)

    @cached_property
    def _denominators(self) -> Mapping[Hashable, Hashable]:
        """The size of each amount that the analysis divides by it."""
        record, frame = self.record, self.frame
        known = [name for name, own in record.columns.items() if own.kind and name in frame]
        derived = {name: record.columns[name].formula for name in self._derived}
        lags = [name for name in record.lags if {*self._derived[name]} <= {*known}]

        def read(name: Hashable) -> tuple[Column, Floats]:
            return read_column(frame[name])

        found = Ratios.of(
            self.spec.scale_codes, derived, lags, known, record.methods, read, self.spec.names
        )
        return found.denominators

    @cached_property
    def _numbered_factors(self) -> list[Hashable]:
        """The covariates that the analysis takes by their levels, and the imputer as numbers."""
        records, covariates = self.record.columns, self.spec.predictors.columns
        labels = (n for n in self.spec.labels(self.frame) if n in covariates and n in records)
        return [name for name in labels if records[name].kind == "numeric"]

    def _only_flagged(self, record: ColumnRecord) -> set[Hashable]:
        """Give the columns of which some draws saw only a flag, where the analysis sees more."""
        remarks = (own for own in record.remarks if own.topic is Topic.FLAG_ONLY)
        names, spec = {name for own in remarks for name in own.facts["columns"]}, self.spec
        if names and spec.formula and spec.has_two_outcomes(self.frame):
            return names & {*self.leaves(spec.predictors.columns)}
        return names

    def _are_alike(self, name: Hashable, others: tuple[Hashable, ...]) -> bool:
        """Say whether the analysis's clusters are the combinations of some columns."""
        if not others or not {*others} <= {*variables(self.frame)}:
            return (name,) == others
        clusters = Groups.of("", clusters_of(self.spec, self.frame, name).codes)
        return clusters.equals(Groups.combining(map(self._read, others), len(self.frame)))

    def _was_there(self, name: Hashable) -> bool:
        """Say whether a column could have been a predictor. One made afterwards could not."""
        own = self.record.columns.get(name)
        return name in self.frame.index.names if own is None else not own.has(Topic.CONSTANT)
