"""Weighted generalized linear models with a normal prior, for any of statsmodels' families."""

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import gammaln
from statsmodels.genmod import families

from supermice.arrays import Floats
from supermice.numerics.newton import DenseInformation, Evaluation, Information, Posterior, maximize

#: With less overdispersion than this, counts are taken as Poisson.
_LEAST_ALPHA = 1e-4


def possible_means(family: families.Family, mean: Floats) -> Floats:
    """Put NaN where a mean lies outside the family's range, as an identity link allows."""
    if isinstance(family, families.Gaussian):
        return mean
    if isinstance(family, families.Binomial):
        # A probability that has rounded to 0 or 1 is still possible.
        return np.where((mean >= 0) & (mean <= 1), np.clip(mean, 1e-15, 1 - 1e-15), np.nan)
    return np.where(mean > 0, mean, np.nan)


def scores(
    family: families.Family, y: Floats, eta: Floats, mean: Floats, weights: Floats | float
) -> tuple[Floats, Floats]:
    """Give each row's score for its linear predictor `eta`, and its Fisher weight."""
    slope = family.link.inverse_deriv(eta)
    pull = weights * slope / family.variance(mean)
    return pull * (y - mean), pull * slope


def estimate_alpha(y: Floats, mean: Floats, weights: Floats | float = 1.0) -> float:
    """Give the most likely alpha of counts with the variance ``mean + alpha * mean**2``."""

    def loss(log_alpha: float) -> float:
        shape = np.exp(-log_alpha)
        choose = gammaln(y + shape) - gammaln(shape) + y * log_alpha
        return -np.sum(weights * (choose - (y + shape) * np.log1p(mean / shape)))

    return np.exp(minimize_scalar(loss, bounds=(-14, 7), options={"xatol": 1e-3}).x)


def count_family(alpha: float, link: families.links.Link | None = None) -> families.Family:
    """Give the negative binomial, or the Poisson if that is as good."""
    if alpha < _LEAST_ALPHA:
        return families.Poisson(link, check_link=False)
    return families.NegativeBinomial(link, alpha, check_link=False)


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
            own, fisher = scores(family, y, eta, mean, weights)
            gradient = own @ design - precision * apart
            return gradient, DenseInformation.of_rows(design, fisher, precision)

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


def null_dispersion(family: families.Family, y: Floats) -> float:
    """Give the dispersion under one mean for all rows, which a first fit can start from."""
    return float((y.var() or 1) / family.variance(family.starting_mu(y).mean(keepdims=True)).item())
