"""An analysis as regressions of one outcome each."""

from collections.abc import Callable, Collection, Hashable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from supermice.arrays import Bools, Floats
from supermice.engine.record import AnalysisRecord, ModeledTerm
from supermice.engine.spec.shapes import curved_terms
from supermice.formula import Expression, Formula, Namespace, Term, quote
from supermice.formula.lineage import Sources, lineage, relatives
from supermice.formula.shifts import steps_in_all, steps_read
from supermice.methods.twopart import analyzed_cut
from supermice.models import Continuous, Generalized, ModelSpec


@dataclass(frozen=True, eq=False)
class Regression:
    """An outcome and the formulas of its terms.

    Attributes
    ----------
    first_stage : bool
        Whether the outcome is an endogenous column of the analysis, and not its own outcome.
    """

    spec: ModelSpec
    outcome: Formula
    formulas: tuple[Formula, ...]
    first_stage: bool = False

    @cached_property
    def terms(self) -> tuple[Term, ...]:
        return tuple(term for formula in self.formulas for term in formula.terms)

    @cached_property
    def covariates(self) -> tuple[Hashable, ...]:
        """The columns of its terms."""
        return tuple(dict.fromkeys(name for term in self.terms for name in term.columns))

    def lags(self, sources: Sources) -> list[Hashable]:
        """List the covariates that are lags, but not of the outcome or its relatives."""
        lagged = self.spec.lagged
        outcome = dict.fromkeys(relatives(self.outcome_columns, sources), (0,))
        return [n for n in self.covariates if n in lagged and not steps_read(lagged[n], outcome)]

    @property
    def role_columns(self) -> tuple[Hashable, ...]:
        """The columns of the offset, the weights or trials, and a Cox model's entry and strata."""
        spec = self.spec
        strata = spec.strata if self.is_cox else None
        roles = filter(None, [spec.offset, *spec.row_weights, spec.entry, strata])
        return tuple(dict.fromkeys(name for role in roles for name in role.columns))

    @property
    def outcome_columns(self) -> tuple[Hashable, ...]:
        """The columns of the outcome, with a Cox model's status."""
        return self.outcome.columns if self.first_stage else self.spec.outcome_columns

    @property
    def variables(self) -> tuple[Hashable, ...]:
        """The columns of the outcome and the terms."""
        return (*self.outcome_columns, *self.covariates)

    @property
    def is_cox(self) -> bool:
        return self.spec.is_cox

    @property
    def quantile(self) -> float | None:
        """The quantile that it models, if it is not a regression of the mean."""
        likelihood = self.spec.likelihood
        return likelihood.quantile if isinstance(likelihood, Continuous) else None

    @property
    def has_likelihood(self) -> bool:
        """Whether its family is known. That of a bare formula follows from the outcome's kind."""
        return self.spec.likelihood is not None or self.spec.model_class is None

    @property
    def time_at_risk(self) -> tuple[Hashable, ...]:
        """The columns of an event's exposure, which are a part of the outcome."""
        return self.spec.offset.columns if self.spec.offset and self.spec.is_timed else ()

    @property
    def sizes(self) -> list[Expression]:
        """The offset and the trials, which must predict the others."""
        return [role for role in (self.spec.exposure, self.spec.trials) if role]

    def given_roles(self, sources: Sources) -> list[Hashable]:
        """List the `role_columns` of a likelihood that are no part of the outcome."""
        outcome = {*lineage([*self.outcome_columns, *self.time_at_risk], sources)}
        names = self.role_columns if self.has_likelihood else ()
        return [
            name
            for name in names
            if name in self.covariates or outcome.isdisjoint(lineage([name], sources))
        ]

    def at_risk(
        self,
        derived: Mapping[Hashable, str],
        read: Callable[[Hashable], pd.Series],
        added: Collection[Hashable] = (),
        names: Namespace | None = None,
        shapes: Mapping[Hashable, str] | None = None,
    ) -> dict[Term, bool]:
        """Find the terms that ordinary draws do not suit, and say of each whether it is curved.

        Even for a plain term of a Cox model, the hazard as a predictor is approximate. `derived`
        gives the expression of each derived column, which may read `added` columns and `names`.
        A record has their `shapes` instead of those.
        """
        columns = [*self.spec.variables, *added]
        curved = curved_terms(self.terms, columns, derived, names or self.spec.names, read, shapes)
        return {t: t.name in curved for t in self.terms if t.name in curved or self.is_cox}

    def has_fixed_factors(self, groups: Collection[Hashable]) -> bool:
        """Say whether it is log-linear, with a fixed effect of one of the columns `groups`."""
        fixed = {*(role.name for role in self.spec.fixed_effects), *self.covariates}
        return self.spec.is_log_linear and not fixed.isdisjoint(groups)

    def beyond_terms(
        self, numbers: list[Hashable], sources: Sources, groups: Collection[Hashable]
    ) -> list[Hashable]:
        """List the columns of roles, lags and random slopes and, for some models, `numbers`.

        The first and the last wave, a rate of many events, or the counts of the largest `groups`
        pin a number down more tightly in some rows than in others. A quantile rests on how the
        outcome's spread follows it.
        """
        spec = self.spec
        is_rate = isinstance(spec.likelihood, Generalized) and bool(spec.offset or spec.trials)
        if self.first_stage or not (is_rate or self.has_fixed_factors(groups) or self.quantile):
            numbers = []
        slopes = (name for formula in spec.random_slopes for name in formula.columns)
        return [*self.given_roles(sources), *self.lags(sources), *slopes, *numbers]

    def cut(self, values: Floats, outcomes: Floats, taken: Bools, sources: Sources) -> float | None:
        """Give the `analyzed_cut` in its outcome. A zero-inflated model has one at 0.

        The rows that are `taken` count only if the subset reads the outcome.
        """
        if getattr(self.spec.likelihood, "inflated", False) and not values.min():
            return 0.0
        read = lineage(self.spec.subset.columns if self.spec.subset else (), sources)
        taken = taken | {*read}.isdisjoint(lineage(self.outcome_columns, sources))
        return None if self.is_cox else analyzed_cut(values, outcomes, taken)

    def modeled(self, codes: tuple[str, ...], subset: str = "") -> ModeledTerm:
        """Give a term as the record spells it."""
        return ModeledTerm.of(self.outcome.columns, codes, self.spec.names, subset)


def regressions_of(spec: ModelSpec) -> list[Regression]:
    """Give the first stages, if there are any, and then the regression of the outcome.

    A structural equation is not the outcome's mean given its terms. It becomes that with a control
    function: a multiple of the first stages' errors. Those are linear in the endogenous columns and
    the instruments, so the instruments join the outcome's terms. With more of them than needed,
    this leaves the over-identifying restrictions free to fail their test.
    """
    if not spec.formula:
        return []
    if not (spec.instruments and spec.endogenous and spec.exogenous):
        return [Regression(spec, spec.outcome, (spec.predictors,))]
    given = (spec.exogenous, spec.instruments)
    stages = [
        Regression(spec, Formula(f"0 + {quote(name)}", spec.variables), given, first_stage=True)
        for name in spec.endogenous.columns
        if not any(name in formula.columns for formula in given)
    ]
    return [*stages, Regression(spec, spec.outcome, (spec.predictors, spec.instruments))]


def only_quantiles(regressions: Iterable[Regression]) -> tuple[float, ...]:
    """Give the quantiles that some regressions model, or none if any of them models a mean."""
    quantiles = [regression.quantile for regression in regressions]
    return () if None in quantiles else tuple(filter(None, quantiles))


def subset_key(spec: ModelSpec) -> str:
    """Give what identifies the rows of an analysis: a line for each condition on them."""
    steps = {step for code in spec.lagged.values() for step in steps_in_all(code)} - {0}
    waves = [f"wave{step:+}" for step in sorted(steps)]
    return "\n".join([spec.subset.key, *waves] if spec.subset else waves)


def record_of(spec: ModelSpec) -> AnalysisRecord:
    """Give what a record keeps of an analysis."""
    terms = (r.modeled(term.codes) for r in regressions_of(spec) for term in r.terms)
    return AnalysisRecord(spec.formula, tuple(terms), spec.weight_columns, (*spec.sampled_groups,))
