"""Build the equations of compatible draws: one for each outcome."""

from collections.abc import Hashable, Iterator
from dataclasses import replace

import numpy as np

from supermice.arrays import Ints, indicators
from supermice.engine.plan.compatibility import Compatibility
from supermice.engine.plan.responses import LeftSide
from supermice.engine.smcfcs.absorbed import AbsorbedCounts
from supermice.engine.smcfcs.design import Curve, OutcomeDesign
from supermice.engine.smcfcs.effects import RandomEffects
from supermice.engine.smcfcs.equation import Equation
from supermice.engine.smcfcs.estimators import Estimator, MeanEstimator, QuantileEstimator
from supermice.engine.smcfcs.generalized import GLMOutcome
from supermice.engine.smcfcs.inflated import InflatedOutcome
from supermice.engine.smcfcs.linear import LinearOutcome
from supermice.engine.spec.regression import Regression, only_quantiles
from supermice.engine.spec.terms import DesignTerm, Fixed, ProductTerm
from supermice.methods.scales import IDENTITY
from supermice.multilevel.structure import Groups
from supermice.numerics.summaries import binary_worth

#: A covariate gets a curve only for every so many continuous outcomes, or their worth.
_ROWS_PER_CURVE = 60
#: With fewer distinct values, a number has no curve.
_LEAST_VALUES = 6


def build_equations(compatibility: Compatibility) -> list[Equation]:
    """Give the equation of each stage.

    Each holds the terms of all the regressions, but for those that rest on its own outcome or a
    later one. An outcome that is averaged over then leaves the other regressions intact.
    """
    trial, stages = compatibility.analyses.trial, compatibility.stages
    table = trial.table
    lefts = [_widest(stage, compatibility) for stage in stages]
    terms = list(_all_terms(compatibility))
    complete = ~table.lacks_any(compatibility.covariates)
    equations, known = [], np.zeros(table.n_rows, dtype=bool)
    for j, left in reversed(list(enumerate(lefts))):
        # A missing outcome is drawn after the covariates, unless a later outcome rests on it.
        known = known | compatibility.rows & compatibility.has_outcome(j)
        rows = np.flatnonzero(known & table.learn)
        given = [
            *compatibility.covariates,
            *(name for other in lefts[:j] for name in other.columns),
        ]
        given = [name for name in dict.fromkeys(given) if compatibility.holds(j, [name])]
        own = [term for term in terms if compatibility.holds(j, term.columns)]
        own += _lacking_main_effects(given, own, compatibility)
        y = left.response["y"](trial.values.__getitem__)[0]
        own += compatibility.analyses.weighted_terms(list(own), y, known & table.learn)
        own += compatibility.analyses.sizes(stages[j])
        own += _fixed_effects(stages[j], compatibility)
        design = OutcomeDesign(own, _curves(given, left, rows, compatibility), trial, rows)
        effects = _effects(stages[j], left, design, compatibility)
        estimators = tuple(_estimators(stages[j], left))
        equations.append(
            Equation(left.model, left.response, design, known, complete, effects, estimators)
        )
    return equations[::-1]


def _estimators(stage: list[Regression], left: LeftSide) -> Iterator[Estimator]:
    """Yield the estimators whose scores correct the draws: the mean's, and each quantile's."""
    is_linear = isinstance(left.model, LinearOutcome)
    for q in dict.fromkeys(r.quantile if is_linear else None for r in stage if left.family):
        yield MeanEstimator(left.family) if q is None else QuantileEstimator(q)


def _effects(
    stage: list[Regression], left: LeftSide, design: OutcomeDesign, compatibility: Compatibility
) -> RandomEffects | None:
    """Give an outcome its groups' effects, if a linear model of it can tell them."""
    grouping = compatibility.grouping
    if grouping is None or not compatibility.has_effects(stage):
        return None
    slopes = {
        int(column): (level, int(column), correlated)
        for regression in stage
        for level, term, correlated, _ in compatibility.analyses.random_slopes(
            regression.spec, grouping
        )
        for column in design.positions(lambda own, labels=term.labels: own.labels == labels)  # type: ignore[misc]
    }
    # These effects share the linear predictor with an offset, so they need the plain logarithm.
    logged = isinstance(left.model, GLMOutcome | InflatedOutcome) and any(
        regression.spec.is_log_linear for regression in stage
    )
    structure = compatibility.contexts.with_shocks.get(grouping, grouping).structure
    earlier = design.positions(lambda term: {*term.columns} & {*compatibility.lagged_outcomes})
    return RandomEffects(structure, tuple(slopes.values()), logged, (*earlier,))


def _fixed_effects(stage: list[Regression], compatibility: Compatibility) -> Iterator[DesignTerm]:
    """Yield the indicators of the groups in a formula, if the outcome's model has no effects."""
    if compatibility.has_effects(stage) or compatibility.absorbs_units(stage):
        return
    analyses = compatibility.analyses
    names = dict.fromkeys(n for r in stage for n in r.covariates if n in analyses.absorbed)
    for name in names:
        groups = Groups.of(name, analyses.trial.values[name])
        labels = tuple(f"{name}[{level}]" for level in range(1, groups.count))
        yield Fixed(str(name), (), labels, indicators(groups.codes, groups.count).T[1:])


def _widest(stage: list[Regression], compatibility: Compatibility) -> LeftSide:
    """Choose among the analyses of one outcome.

    A number comes before a flag of it, then a stated family, the most causes and the most roles.
    """
    analyses = compatibility.analyses

    def rank(regression: Regression) -> tuple[bool, bool, bool, int, int]:
        left, stated = analyses.left_side(regression), regression.spec.likelihood is not None
        is_special = stated and not isinstance(left.model, LinearOutcome)
        return not left.is_binary, is_special, stated, len(left.columns), len(left.response)

    left = analyses.left_side(widest := max(stage, key=rank))
    if (grouping := compatibility.contexts.shared) and compatibility.absorbs_units(stage):
        roles = ("strata", *(f"crossed {j}" for j in range(1, len(grouping.ways))))
        codes = (Fixed("", (), ("",), own.codes[None].astype(float)) for own in grouping.ways)
        response = {**left.response, **dict(zip(roles, codes, strict=True))}
        model = InflatedOutcome(AbsorbedCounts(roles), is_stated=False)
        return replace(left, model=model, response=response, family=None)
    if isinstance(left.model, LinearOutcome):
        left = replace(left, model=LinearOutcome(only_quantiles(stage)))
    if jacobian := compatibility.jacobian(widest):
        return replace(left, response={**left.response, "log_jacobian": jacobian})
    return left


def _all_terms(compatibility: Compatibility) -> Iterator[DesignTerm]:
    """Yield each term once. Those of an analysis of fewer rows than the others are zero outside."""
    analyses, seen = compatibility.analyses, set[str]()
    for regression in (regression for stage in compatibility.stages for regression in stage):
        terms = [term for formula in regression.formulas for term in analyses.terms(formula)]
        if grouping := compatibility.grouping:
            terms += [slope.term for slope in analyses.random_slopes(regression.spec, grouping)]
        subset = analyses.subset(regression.spec)
        if subset and compatibility.is_confined(regression.spec):
            outside = terms * compatibility.needs_all_rows(regression.spec)
            terms = [subset, *(ProductTerm.of(term, subset) for term in terms), *outside]
        for term in terms:
            if not seen.issuperset(term.labels):
                seen.update(term.labels)
                yield term


def _lacking_main_effects(
    names: list[Hashable], terms: list[DesignTerm], compatibility: Compatibility
) -> list[DesignTerm]:
    analyses = compatibility.analyses
    present = {term.columns for term in terms if not isinstance(term, ProductTerm)}
    return [analyses.main_effect(name) for name in names if (name,) not in present]


def _curves(
    names: list[Hashable], left: LeftSide, rows: Ints, compatibility: Compatibility
) -> list[Curve]:
    """Give a curve to as many continuous covariates as the outcome has room for."""
    analyses = compatibility.analyses
    table, values = analyses.trial.table, analyses.trial.values
    y = left.response["y"](values.__getitem__)[0, rows]
    binary = left.is_binary and "cause" not in left.response
    room = (binary_worth(y == y[:1]) if binary else len(rows)) // _ROWS_PER_CURVE
    curves: list[Curve] = []
    for name in names:
        if len(curves) < room and table.columns[name].kind == "numeric":
            scale, own = analyses.scale_of(name) or IDENTITY, values[name][rows]
            if len(np.unique(scale(own))) >= _LEAST_VALUES:
                curves.append(Curve.of(name, scale, own))
    return curves
