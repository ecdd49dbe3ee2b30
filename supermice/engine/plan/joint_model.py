"""The joint model of the analyses' outcomes, under which covariates are drawn compatibly."""

from collections.abc import Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from supermice.arrays import Bools
from supermice.columns.lattice import count_unit
from supermice.engine.plan.analyses import Analyses
from supermice.engine.plan.contexts import Contexts
from supermice.engine.plan.evidence import (
    outcome_sizes,
    pins_unevenly,
    sampled_design,
    small_strata,
)
from supermice.engine.plan.grouping import Grouping
from supermice.engine.plan.proxies import HandMadeLag, hand_made_lags, proxies
from supermice.engine.record import Notice, Topic
from supermice.engine.sampler.passive import (
    descendants,
    given_by,
    outcome_sources,
    sources_of,
)
from supermice.engine.smcfcs.generalized import GLMOutcome, MultinomialOutcome
from supermice.engine.smcfcs.hazards import Hazards
from supermice.engine.smcfcs.jacobian import LogJacobian
from supermice.engine.smcfcs.linear import LinearOutcome
from supermice.engine.spec.formula_terms import FormulaTerm
from supermice.engine.spec.regression import Regression
from supermice.engine.spec.shapes import with_names_of
from supermice.engine.spec.table import Table
from supermice.engine.spec.terms import DesignTerm, Fixed
from supermice.formula.lineage import after_needs, lineage, moving
from supermice.formula.shifts import Shifted, steps_through
from supermice.methods.base import Method
from supermice.models import ModelSpec
from supermice.numerics.summaries import correlations


@dataclass(frozen=True, eq=False)
class JointModel:
    """A product of stages, each given the outcomes of the stages before it.

    A stage holds the regressions of one outcome. A column is drawn from its own model without the
    outcomes of the stages after its own, and weighed by their likelihoods.
    """

    analyses: Analyses
    methods: Mapping[Hashable, Method]
    contexts: Contexts

    @property
    def _table(self) -> Table:
        return self.analyses.trial.table

    @cached_property
    def lags(self) -> list[HandMadeLag]:
        """The lags and differences of the outcomes and of the incomplete columns."""
        grouping, table = self.contexts.shared, self._table
        if grouping is None or grouping.times is None:
            return []
        sources = [n for n in table.in_use if n in self.analyses.outcomes or n in table.missing]
        return list(hand_made_lags(table, grouping.structure, sources, table.in_use))

    @cached_property
    def lagged_outcomes(self) -> tuple[Hashable, ...]:
        """The columns that follow from an outcome of other waves only, however they were made."""
        outcomes, derived = self.analyses.outcomes, self.analyses.settings.derived
        found = (lag for lag in self.lags if lag.source in outcomes and not lag.is_difference)
        steps = {n.name: {-n.steps} for n in found if not isinstance(derived.get(n.name), Shifted)}
        steps = steps_through(derived, steps | {name: {0} for name in outcomes})
        # A later outcome would give this one away, unless an analysis is conditional on it.
        given = {name for regression in self.analyses.regressions for name in regression.covariates}
        others = (name for name in self._table.in_use if 0 not in (steps.get(name) or {0}))
        return tuple(name for name in others if max(steps[name]) < 0 or name in given)

    def own_lags(self, name: Hashable) -> set[int]:
        """Give the waves back from which an outcome's regressions read it, on either side."""
        steps = steps_through(self.analyses.settings.derived, {name: {0}})
        read = (n for r in self.analyses.of_outcome(name) for n in r.variables)
        return {-step for n in read for step in steps.get(n, ()) if step < 0}

    def _incomplete(self, names: tuple[Hashable, ...]) -> list[Hashable]:
        """List the drawn columns that move some others."""
        behind = lineage(
            names, moving(sources_of(self.analyses.settings.derived), self._table.missing)
        )
        return [name for name in self.methods if name in behind]

    def _role_columns(self, regression: Regression) -> list[Hashable]:
        """List the incomplete columns that a likelihood reads outside its terms and outcome."""
        own = regression.given_roles(sources_of(self.analyses.settings.derived))
        own += outcome_sizes(self.analyses, regression)
        return [name for name in own if name in self._table.missing]

    def _read_by(self, stage: list[Regression]) -> tuple[Hashable, ...]:
        """Give the columns on which a stage's likelihoods are conditional."""
        names = (name for r in stage for name in (*r.covariates, *self._role_columns(r)))
        return tuple(dict.fromkeys(names))

    def _asks(self, regression: Regression) -> list[Hashable]:
        """List the incomplete columns whose ordinary draws would not suit a regression."""
        spec, derived = regression.spec, self.analyses.settings.derived
        everything = self._incomplete(self._read_by([regression]))
        if spec.compatible != "auto":
            return everything if spec.compatible else []
        codes = {name: own.code for name, own in derived.items()}
        scope = with_names_of(derived.values(), spec.names)
        terms = regression.at_risk(codes, self._table.observed_series, self._table.added, scope)
        # In start-stop rows, the other waves of a plain covariate would tell of the event twice.
        is_panel = self.contexts.shared is not None and self.contexts.shared.times is not None
        names = [
            name
            for term, is_curved in terms.items()
            for name in term.columns
            if is_curved or not is_panel or name in self.contexts.levels
        ]
        numbers = [name for name in everything if self._table.columns[name].kind == "numeric"]
        groups = self.contexts.shared.names if self.contexts.shared else ()
        names += regression.beyond_terms(numbers, sources_of(derived), groups)
        names += numbers if numbers and pins_unevenly(self.analyses, regression) else []
        names += outcome_sizes(self.analyses, regression)
        small = small_strata(self.analyses, regression) if names else ()
        names = [name for name in names if name not in small]
        return [name for name in self._incomplete(tuple(names)) if name in everything]

    @cached_property
    def _asked(self) -> list[ModelSpec]:
        """The analyses that ask for compatible draws, and the others of the same outcomes."""
        regressions = [r for r in self.analyses.regressions if r.spec.compatible is not False]
        asking = [r for r in regressions if self._asks(r)]
        own = (r for r in regressions if any(self._share_an_outcome(r, other) for other in asking))
        return list(dict.fromkeys(r.spec for r in own))

    def _share_an_outcome(self, a: Regression, b: Regression) -> bool:
        return a is b or bool(self._outcomes([a]) & self._outcomes([b]))

    def _regressions(self, spec: ModelSpec) -> list[Regression]:
        return [regression for regression in self.analyses.regressions if regression.spec is spec]

    @cached_property
    def _obstacles(self) -> dict[ModelSpec, Notice | None]:
        return {spec: self._obstacle(spec) for spec in self._asked}

    def _obstacle(self, spec: ModelSpec) -> Notice | None:
        """Say why no column can be drawn compatibly with an analysis, if none can."""
        analyses, table, regression = self.analyses, self._table, self._regressions(spec)[-1]
        if notice := analyses.why_no_left_side(regression):
            return notice
        if self._moves(regression) and self.jacobian(regression) is None:
            return Notice(Topic.DERIVED_OUTCOME)
        for term in (term for formula in regression.formulas for term in analyses.terms(formula)):
            if (
                isinstance(term, FormulaTerm)
                and not term.rowwise
                and table.missing.keys() & term.columns
            ):
                return Notice(Topic.NOT_ROWWISE)
        return None

    def _present(self, stage: list[Regression]) -> list[Hashable]:
        """List a stage's covariates, but for the outcomes of other waves."""
        return [name for name in self._read_by(stage) if name not in self.lagged_outcomes]

    def _given(self, stage: list[Regression]) -> set[Hashable]:
        return given_by(self._present(stage), self.analyses.settings.derived)

    def _moves(self, regression: Regression) -> bool:
        """Say whether an outcome is computed from an incomplete covariate."""
        return bool(self._given([regression]) & {*self._incomplete(regression.outcome_columns)})

    def jacobian(self, regression: Regression) -> LogJacobian | None:
        """Give that of a continuous outcome which is computed from an incomplete covariate."""
        analyses, table, left = self.analyses, self._table, self.analyses.left_side(regression)
        if not (self._moves(regression) and isinstance(left.model, LinearOutcome)):
            return None
        derived, ancestors = analyses.settings.derived, analyses.ancestors(left.columns)
        path = {name: own for name, own in derived.items() if name in ancestors}
        free = ancestors - self._given([regression]) - derived.keys()
        columns = tuple(name for name in table.columns if name in ancestors)
        computed = table.lacks_any(left.columns)
        for source in (n for n in columns if n in free and table.columns[n].kind == "numeric"):
            term = LogJacobian(
                "", columns, ("",), left.response["y"], source, path, table, computed
            )
            if term.exists(analyses.trial.values.__getitem__):
                return term
        return None

    @cached_property
    def stages(self) -> list[list[Regression]]:
        """The regressions of each outcome. An outcome follows those that are its covariates."""
        stages: list[list[Regression]] = []
        usable = [spec for spec, obstacle in self._obstacles.items() if obstacle is None]
        for regression in (r for spec in usable for r in self._regressions(spec)):
            alike = (s for s in stages if any(self._share_an_outcome(regression, r) for r in s))
            same = next(alike, None)
            if same is None:
                stages.append([regression])
            else:
                same.append(regression)
        # A time and its status say little as main effects, so a Cox model comes as late as it can.
        stages.sort(key=lambda stage: stage[0].is_cox)
        needs = {
            j: [k for k, other in enumerate(stages) if self._rests_on(stage, other)]
            for j, stage in enumerate(stages)
        }
        return [stages[j] for j in after_needs(list(needs), needs)]

    def _outcomes(self, stage: list[Regression]) -> set[Hashable]:
        """Give a stage's outcome columns and their sources, but not what its covariates give."""
        lefts = (
            self.analyses.left_side(r) if self.analyses.has_left_side(r) else r.outcome
            for r in stage
        )
        own = {name for left in lefts for name in left.columns}
        return outcome_sources(own, self._present(stage), self.analyses.settings.derived)

    @cached_property
    def own_outcomes(self) -> set[Hashable]:
        """The `_outcomes` of every regression."""
        return {name for own in self.analyses.regressions for name in self._outcomes([own])}

    def has_outcome(self, stage: int) -> Bools:
        """Say in which rows a stage's outcome is observed, or a source or a proxy of it."""
        table, names = self._table, self._outcome_columns[stage]
        observed = np.any([~table.lacks_any([n]) & ~table.is_blank([n]) for n in names], axis=0)
        return observed & ~table.is_blank(self._outcomes(self.stages[stage]))

    def _rests_on(self, stage: list[Regression], other: list[Regression]) -> bool:
        covariates = self.analyses.ancestors(self._read_by(stage))
        return bool(covariates & self._outcomes(other))

    @cached_property
    def covariates(self) -> tuple[Hashable, ...]:
        """The columns of the stages' terms, and the incomplete ones of their other roles."""
        names = self._read_by([regression for stage in self.stages for regression in stage])
        return tuple(name for name in names if name not in self.analyses.absorbed)

    @cached_property
    def _outcome_columns(self) -> list[list[Hashable]]:
        """Each stage's outcome, with the columns that repeat it or are derived from it."""
        table, outcomes = self._table, [self._outcomes(stage) for stage in self.stages]
        weights = (weight.columns for weight in self.analyses.weights)
        taken = self.analyses.ancestors(self.covariates).union(*outcomes, *weights)
        others, found = [name for name in table.in_use if name not in taken], []
        for stage, outcome in zip(self.stages, outcomes, strict=True):
            barred = outcome - self._spare_sources(stage)
            own = [name for name in table.columns if name in barred]
            own += proxies(table, own, sampled_design(self.analyses, stage), others)
            own += descendants(own, self.analyses.settings.derived)
            found.append([name for name in own if name not in self.lagged_outcomes])
        return found

    def _spare_sources(self, stage: list[Regression]) -> set[Hashable]:
        """Give the lesser of a number's two sources, if it is complete. It can be auxiliary, as
        the baseline of a change can.
        """
        table, analyses, outcomes = self._table, self.analyses, self._outcomes(stage)
        left, *others = map(analyses.left_side, stage)
        sources = [n for n in table.in_use if n in outcomes and n not in analyses.settings.derived]
        is_one = isinstance(left.model, LinearOutcome) and all(
            o.columns == left.columns for o in others
        )
        if len(sources) != 2 or not is_one:
            return set()
        y = left.response["y"](analyses.trial.values.__getitem__)
        related = correlations(y, np.array([table.seen_values(name) for name in sources]))[0]
        return {sources[np.abs(related).argmin()]} - table.missing.keys()

    def outcomes_from(self, stage: int) -> list[Hashable]:
        """List the columns that give away the outcome of this stage or a later one."""
        return [name for own in self._outcome_columns[stage:] for name in own]

    def holds(self, stage: int, columns: Iterable[Hashable]) -> bool:
        """Say whether a stage's equation can have a term in some columns."""
        return {*self.outcomes_from(stage)}.isdisjoint(columns)

    def outcomes_of(self, name: Hashable) -> list[Hashable]:
        """List the columns that give away an outcome of which a column is a covariate."""
        return self.outcomes_from(self.first_stage_of(name))

    def only_flagged(self, name: Hashable) -> list[Hashable]:
        """List the numbers of which a column's compatible draws see only a flag."""
        found: list[Hashable] = []
        for stage in self.stages[self.first_stage_of(name) :]:
            if all(self.analyses.left_side(r).is_binary and not r.is_cox for r in stage):
                found += self.analyses.ancestors([n for r in stage for n in r.outcome.columns])
        numbers = (n for n in self._table.in_use if self._table.columns[n].kind == "numeric")
        return [n for n in numbers if n in found and n in self.outcomes_of(name)]

    def first_stage_of(self, name: Hashable) -> int:
        """Give the first stage in which a column is a covariate: the one after its own."""
        return max((j + 1 for j, own in enumerate(self._outcome_columns) if name in own), default=0)

    def possible_rows(self, spec: ModelSpec) -> Bools:
        """Say which rows an analysis takes, or may take once they are imputed, or needs."""
        return self.analyses.rows_of(spec) | self.undecided(spec) | self.needs_all_rows(spec)

    def is_confined(self, spec: ModelSpec) -> bool:
        """Say whether an analysis has terms of its own rows, as it takes fewer than the others.

        A subset that reads the outcome only says where that is known.
        """
        analyses, subset = self.analyses, self.analyses.subset(spec)
        if subset is None or self.own_outcomes & {*subset.columns}:
            return False
        return bool((self.rows & ~(analyses.rows_of(spec) & ~self.undecided(spec))).any())

    def needs_all_rows(self, spec: ModelSpec) -> bool:
        """Say whether an incomplete covariate selects an analysis's rows, or has a lag in it.

        Its values in the other rows then count too, and are drawn given those rows' outcomes.
        """
        analyses, regressions = self.analyses, self._regressions(spec)
        lags = (n for r in regressions for n in r.lags(sources_of(analyses.settings.derived)))
        read = self._incomplete((*(spec.subset.columns if spec.subset else ()), *lags))
        covariates = analyses.ancestors(self._read_by(regressions))
        return bool((covariates - self.own_outcomes) & {*read})

    def undecided(self, spec: ModelSpec) -> Bools:
        """Flag the rows of which the imputations decide whether an analysis takes them."""
        return self._table.lacks_any(spec.subset.columns if spec.subset else ())

    @cached_property
    def rows(self) -> Bools:
        """The rows that any of the stages' analyses takes."""
        return np.any([self.possible_rows(r.spec) for stage in self.stages for r in stage], axis=0)

    @cached_property
    def grouping(self) -> Grouping | None:
        """The outcomes' groups: the frame's, or else those that a covariate names."""
        own = (self.contexts.own.get(name) for name in self._incomplete(self.covariates))
        return self.contexts.shared or next(filter(None, own), None)

    def absorbs_units(self, stage: list[Regression]) -> bool:
        """Say whether a stage is of counts with the units' fixed effects, as `AbsorbedCounts` is.

        Such an analysis rests on the largest units, whose counts fix a covariate more tightly than
        a linear mixed model allows. A unit's traits, trends and earlier outcomes need that model.
        """
        grouping = self.contexts.shared
        if grouping is None or not self._table.learn.all():
            return False
        return all(self._absorbs(regression, grouping) for regression in stage)

    def _absorbs(self, regression: Regression, grouping: Grouping) -> bool:
        analyses, spec = self.analyses, regression.spec
        units = [grouping.nested[0].name, *(n for n, level in grouping.levels.items() if not level)]
        if not (regression.has_fixed_factors(units) and analyses.has_left_side(regression)):
            return False
        if any(analyses.random_slopes(spec, grouping)):
            return False
        if {*self.contexts.levels, *self.lagged_outcomes} & analyses.ancestors(
            regression.covariates
        ):
            return False
        left, y = analyses.left_side(regression), self._counts(regression).compressed()
        is_count = isinstance(left.model, GLMOutcome) and not left.is_binary
        return bool(is_count and y.any() and y.min() >= 0)

    def _counts(self, regression: Regression) -> np.ma.MaskedArray:
        """Give the outcome, masked where it is not observed."""
        left = self.analyses.left_side(regression)
        y = left.response["y"](self.analyses.trial.values.__getitem__)[0]
        return np.ma.array(y, mask=self._table.lacks_any(left.columns))

    def absorbed_totals(self, stage: list[Regression]) -> Iterator[DesignTerm]:
        """Yield the log of the mean count, plus half a count, in the levels that are absorbed.

        The likelihood is conditional on it, so only a covariate's own model can learn from it.
        """
        if (grouping := self.contexts.shared) and self.absorbs_units(stage):
            y = self._counts(stage[0])
            half = count_unit(y.compressed()) / 2
            for factor in grouping.ways:
                means, counts = factor.known_means(y.data, ~np.ma.getmaskarray(y))
                logs = np.log(means + half / np.maximum(counts, 1))
                name = f"the count of {factor.name}"
                yield Fixed(name, (), (name,), logs[None])

    def has_effects(self, stage: list[Regression]) -> bool:
        """Say whether a stage's outcome gets random effects: a number, an order or two classes."""
        return not self.absorbs_units(stage) and not any(
            isinstance(left.model, Hazards)
            or (isinstance(left.model, MultinomialOutcome) and not left.is_binary)
            for left in map(self.analyses.left_side, stage)
        )
