"""What the data show of an analysis whose formula alone would allow ordinary draws."""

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
_ROWS_TO_MATTER = 1000
#: From this share of the deviance on, ordinary draws move a logit's slopes by up to three standard
#: errors in 6,000 real rows.
_SEPARATED = 0.55
#: Where the log variance falls by this much with a standard deviation of the log weight, they move
#: a slope by about one standard error in 4,000 rows.
_PRECISIONS = 0.7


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
    if len(rows) < _ROWS_TO_MATTER or regression.is_cox or not analyses.has_left_side(regression):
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
        return explained_deviance(own[0], own[1:]) > _SEPARATED
    return _fall_of_variance(own[0], own[1], own[2:]) > _PRECISIONS


def _fall_of_variance(y: Floats, log_weight: Floats, terms: Floats) -> float:
    """Give the fall of the errors' log variance over a standard deviation of the log weight."""
    if len(y) <= 2 * len(terms) + 2:
        return 0.0
    residuals = residuals_of(y, np.vstack([np.ones(len(y)), terms]).T)[0]
    return -draw_weight_power(residuals, {"log_weight": log_weight}, None) * log_weight.std()
