"""Weighted cumulative-link regression: ``P(y <= k) = F(cuts[k] - X @ slopes)``."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import special
from scipy.sparse import csr_array

from supermice.arrays import Floats
from supermice.numerics.newton import DenseInformation, Evaluation, Information, Posterior, maximize

#: Stands for an infinite limit in standard units, and keeps ``0 * inf`` out of the derivatives.
FAR = 1e12


class Latent(NamedTuple):
    """A symmetric distribution of the latent error. `score` is the slope of `log_pdf`."""

    log_cdf: Callable[[Floats], Floats]
    log_pdf: Callable[[Floats], Floats]
    score: Callable[[Floats], Floats]
    quantile: Callable[[Floats], Floats]


LINKS = {
    "logit": Latent(
        special.log_expit,
        lambda z: 2 * special.log_expit(z) - z,
        lambda z: -np.tanh(z / 2),
        special.logit,
    ),
    "probit": Latent(
        special.log_ndtr, lambda z: -(z**2 + np.log(2 * np.pi)) / 2, np.negative, special.ndtri
    ),
}


def _limits(y: Floats, cuts: Floats, eta: Floats) -> tuple[Floats, Floats]:
    codes, cuts = y.astype(np.intp), np.r_[-FAR, cuts, FAR]
    return cuts[codes] - eta, cuts[codes + 1] - eta


def log_mass(log_cdf: Callable[[Floats], Floats], low: Floats, high: Floats) -> Floats:
    """Give the log probability of intervals under a symmetric distribution."""
    # Mirrored into the lower tail, where the distribution function keeps its digits.
    upper, lower = log_cdf(np.minimum(high, -low)), log_cdf(np.minimum(low, -high))
    return upper + np.log(-np.expm1(np.minimum(lower - upper, -1e-300)))


def end_slopes(
    log_pdf: Callable[[Floats], Floats], low: Floats, high: Floats, log_mass: Floats
) -> Floats:
    """Give the density at both ends of intervals over their mass: the slopes of its logarithm."""
    return np.exp(np.minimum(log_pdf(np.array([low, high])) - log_mass, 50))


def log_probability(y: Floats, cuts: Floats, eta: Floats, link: str) -> Floats:
    """Give the log probability of each class code `y` at the linear predictor `eta`."""
    return log_mass(LINKS[link].log_cdf, *_limits(y, cuts, eta))


def fit_ordinal(
    y: Floats,
    X: Floats,
    precision: Floats,
    *,
    link: str = "logit",
    weights: Floats | None = None,
    offset: Floats | float = 0.0,
    center: Floats | float = 0.0,
    near: Floats | None = None,
    tolerance: float = 1e-6,
) -> Posterior[Information]:
    """Find the posterior of the cuts followed by the slopes, under a normal prior on the slopes.

    `y` holds the codes 0, 1, ..., each of which occurs, and `X` has no intercept. The other
    arguments are those of `fit_glm`.
    """
    codes, latent = y.astype(np.intp), LINKS[link]
    weights = np.ones(len(y)) if weights is None else weights
    n_cuts = codes.max()
    by_level = csr_array((weights, (codes, np.arange(len(y)))))

    def objective(point: Floats) -> Evaluation[Information]:
        cuts, apart = point[:n_cuts], point[n_cuts:] - center
        eta = X @ point[n_cuts:] + offset
        logs = log_probability(y, cuts, eta, link)

        def derivatives() -> tuple[Floats, Information]:
            low, high = _limits(y, cuts, eta)
            down, up = end_slopes(latent.log_pdf, low, high, logs)
            # Minus the second derivatives by the upper limit, by the lower, and by both.
            upper, lower = up * (up - latent.score(high)), down * (down + latent.score(low))
            both = -up * down
            gradient = np.r_[
                (by_level @ up)[:-1] - (by_level @ down)[1:],
                (weights * (down - up)) @ X - precision * apart,
            ]
            own, next_cut = (
                (by_level @ upper)[:-1] + (by_level @ lower)[1:],
                (by_level @ both)[1:-1],
            )
            among_cuts = np.diag(own + 1e-8) + np.diag(next_cut, 1) + np.diag(next_cut, -1)
            mixed = -((by_level * (upper + both)) @ X)[:-1] - ((by_level * (lower + both)) @ X)[1:]
            among_slopes = (X.T * (weights * (upper + lower + 2 * both))) @ X + np.diag(precision)
            matrix = np.block([[among_cuts, mixed], [mixed.T, among_slopes]])
            return gradient, DenseInformation(matrix)

        return float(weights @ logs - precision @ apart**2 / 2), derivatives

    below = np.cumsum(np.bincount(codes, weights))
    start = np.r_[latent.quantile(below[:-1] / below[-1]) + np.mean(offset), np.zeros(X.shape[1])]
    return maximize(objective, start, tolerance, near)
