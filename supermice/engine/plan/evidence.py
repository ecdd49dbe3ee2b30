"""What the data add to an analysis's formula, in the choice of compatible or ordinary draws."""

from collections.abc import Hashable

import numpy as np

from supermice.arrays import Floats
from supermice.engine.plan.analyses import Analyses
from supermice.engine.smcfcs.generalized import MultinomialOutcome, OrdinalOutcome
from supermice.engine.smcfcs.linear import LinearOutcome
from supermice.engine.smcfcs.outcome_model import draw_weight_power
from supermice.engine.spec.regression import Regression
from supermice.numerics.logistic import explained_deviance
from supermice.numerics.regression import residuals_of

#: In 600 real rows, the bias below was no larger than the added noise of compatible draws.
ROWS_TO_MATTER = 1000
#: From this share of the deviance on, ordinary draws move a logit's slopes by up to three standard
#: errors in 6,000 real rows.
_SEPARATED = 0.55
#: Where the log variance falls by this much with a standard deviation of the log weight, they move
#: a slope by about one standard error in 4,000 rows.
_PRECISIONS = 0.7
#: With fewer, compatible draws sort rows into strata by their noise. At 25 or fewer, that raised a
#: slope by 0.4 standard errors in simulations.
_EVENTS_A_STRATUM = 50


def sampled_design(analyses: Analyses, stage: list[Regression]) -> Floats:
    """Give a stage's terms in the table's sampled rows, NaN where a column is missing."""
    table, values = analyses.trial.table, analyses.trial.values.__getitem__
    rows, blocks = table.sampled_rows, []
    for term in (t for r in stage for own in r.formulas for t in analyses.terms(own)):
        seen = np.all([table.seen(name)[rows] for name in term.columns], axis=0)
        blocks.append(np.where(seen, term(values)[:, rows], np.nan))
    return np.vstack([np.empty((0, len(rows))), *blocks])


def pins_unevenly(analyses: Analyses, regression: Regression) -> bool:
    """Say whether the outcome tells far more of a covariate in some rows than in others.

    Classes that the terms nearly separate cut it off sharply, and weights that are precisions fix
    it in the heaviest rows. Ordinary draws would blur both.
    """
    table, values = analyses.trial.table, analyses.trial.values.__getitem__
    rows = table.sampled_rows
    if len(rows) < ROWS_TO_MATTER or regression.is_cox or not analyses.has_left_side(regression):
        return False
    left = analyses.left_side(regression)
    has_classes = left.is_binary or isinstance(left.model, MultinomialOutcome | OrdinalOutcome)
    is_weighted = isinstance(left.model, LinearOutcome) and "log_weight" in left.response
    if not (has_classes or (is_weighted and not regression.spec.survey)):
        return False
    roles = [left.response[role] for role in ["y", *["log_weight"] * (not has_classes)]]
    known = ~table.lacks_any([name for role in roles for name in role.columns])
    own = np.vstack(
        [*(role(values)[:, rows] for role in roles), sampled_design(analyses, [regression])]
    )
    own = own[:, (known & analyses.rows_of(regression.spec))[rows] & np.isfinite(own).all(axis=0)]
    if has_classes:
        return are_separated(own[0], own[1:])
    return _fall_of_variance(own[0], own[1], own[2:]) > _PRECISIONS


def are_separated(classes: Floats, terms: Floats) -> bool:
    """Say whether some `terms`, ``(terms, rows)``, tell the classes apart almost without error."""
    return explained_deviance(classes, terms) > _SEPARATED


def _fall_of_variance(y: Floats, log_weight: Floats, terms: Floats) -> float:
    """Give the fall of the errors' log variance over a standard deviation of the log weight."""
    if len(y) <= 2 * len(terms) + 2:
        return 0.0
    residuals = residuals_of(y, np.vstack([np.ones(len(y)), terms]).T)[0]
    return -draw_weight_power(residuals, {"log_weight": log_weight}, None) * log_weight.std()


def outcome_sizes(analyses: Analyses, regression: Regression) -> list[Hashable]:
    """List the sizes by which an outcome is divided, if draws of their logarithms will not do.

    Those cannot follow an amount that may be zero or negative, or keep a term in the size.
    """
    sources, table = analyses.ancestors(regression.outcome_columns), analyses.trial.table
    return [
        size
        for name, size in analyses.ratios.denominators.items()
        if {name, size} <= sources
        and (table.observed(name).min() <= 0 or size in regression.covariates)
    ]


def small_strata(analyses: Analyses, regression: Regression) -> set[Hashable]:
    """Give the columns of a Cox model's strata, if their baselines rest on few events."""
    trial, spec = analyses.trial, regression.spec
    if not (regression.is_cox and spec.strata):
        return set()
    events = spec.events(trial.evaluate, trial.table.n_rows) & trial.table.learn
    are_small = events.sum() < _EVENTS_A_STRATUM * trial.evaluate(spec.strata).nunique()
    return {*spec.strata.columns} - {*regression.covariates} if are_small else set()
