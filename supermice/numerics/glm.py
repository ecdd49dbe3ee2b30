"""Weighted generalized linear models with a normal prior, for any of statsmodels' families."""

import numpy as np
from statsmodels.genmod import families

from supermice.arrays import Floats
from supermice.numerics.newton import DenseInformation, Evaluation, Information, Posterior, maximize


def possible_means(family: families.Family, mean: Floats) -> Floats:
    """Put NaN where a mean lies outside the family's range, as an identity link allows."""
    if isinstance(family, families.Gaussian):
        return mean
    if isinstance(family, families.Binomial):
        # A probability that has rounded to 0 or 1 is still possible.
        return np.where((mean >= 0) & (mean <= 1), np.clip(mean, 1e-15, 1 - 1e-15), np.nan)
    return np.where(mean > 0, mean, np.nan)


def fit_glm(
    family: families.Family,
    y: Floats,
    design: Floats,
    precision: Floats,
    *,
    weights: Floats | None = None,
    offset: Floats | float = 0.0,
    center: Floats | float = 0.0,
    near: Floats | None = None,
    tolerance: float = 1e-6,
) -> Posterior[Information]:
    """Minimize the weighted deviance plus ``precision @ (coef - center)**2``, by Fisher scoring.

    Parameters
    ----------
    family : statsmodels.genmod.families.Family
    y : ndarray
    design : ndarray
        Its first column is the intercept.
    precision, center : ndarray
        Of the normal prior on each coefficient.
    weights : ndarray, optional
        Each row's case weight over its dispersion.
    offset : ndarray, optional
    near, tolerance
        As in `maximize`.
    """
    link = family.link
    weights = np.ones(len(y)) if weights is None else weights

    def objective(coef: Floats) -> Evaluation[Information]:
        eta = design @ coef + offset
        mean, apart = possible_means(family, link.inverse(eta)), coef - center

        def derivatives() -> tuple[Floats, Information]:
            slope = link.inverse_deriv(eta)
            pull = weights * slope / family.variance(mean)
            gradient = (pull * (y - mean)) @ design - precision * apart
            return gradient, DenseInformation.of_rows(design, pull * slope, precision)

        return -(family.deviance(y, mean, weights) + precision @ apart**2) / 2, derivatives

    # The intercept alone, placed so that every row's mean is possible whatever its offset.
    level = link(np.average(family.starting_mu(y), weights=weights, keepdims=True)).item()
    start = np.zeros(design.shape[1])
    for shift in np.mean(offset), np.min(offset), np.max(offset):
        start[0] = level - shift
        if (
            not np.ndim(offset)
            or not np.isnan(possible_means(family, link.inverse(start[0] + offset))).any()
        ):
            break
    return maximize(objective, start, tolerance, near)
