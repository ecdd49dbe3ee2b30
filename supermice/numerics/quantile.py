"""Quantile regression, with a loss that a logistic kernel smooths for Newton's method."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from supermice.arrays import Floats
from supermice.numerics.newton import (
    DenseInformation,
    Evaluation,
    Information,
    Posterior,
    maximize,
)
from supermice.numerics.regression import fit_ridge
from supermice.numerics.summaries import bandwidth, robust_spread, standardized

#: The standard deviation of the logistic distribution.
_KERNEL_SD = np.pi / np.sqrt(3)
#: Where no row is near the line, this density keeps a step finite.
_LEAST_DENSITY = 1e-6
#: Winsorizing cuts no error within so many spreads, nor more than this share of the errors.
_SPREADS, _MOST_CUT = 3.0, 0.15
#: It must leave less than this share of their variance. Otherwise it gains nothing on real data.
_WORTHWHILE = 0.5
#: This share of the spread joins each error's size, so that exact fits have a finite logarithm.
_FLOOR = 0.05


def _spread(errors: Floats) -> float:
    """Give the size of the errors but for their tails."""
    return robust_spread(errors.std(), np.quantile(errors, [0.25, 0.75]))


@dataclass(frozen=True)
class QuantileLoss:
    """The check function of quantile `q`, smoothed over the `width` of a kernel."""

    q: float
    width: float

    def __call__(self, errors: Floats) -> Floats:
        return self.q * errors + self.width * np.logaddexp(0, -errors / self.width)

    def scores(self, errors: Floats) -> Floats:
        """Give its slope at each error."""
        return self.q - expit(-errors / self.width)

    def density(self, errors: Floats) -> Floats:
        """Give its curvature at each error."""
        below = expit(-errors / self.width)
        return np.maximum(below * (1 - below), _LEAST_DENSITY) / self.width


def fit_quantile(
    y: Floats, D: Floats, q: float, ridge: Floats
) -> tuple[Posterior[Information], QuantileLoss]:
    """Regress on the columns `D`, of which the first is the intercept.

    The `ridge` is in units of the errors' spread. Least squares starts the search, and its errors
    may be swollen by outliers, so the kernel's width is set a second time.
    """
    beta = fit_ridge(y, D, ridge).mode
    for _ in range(2):
        errors = y - D @ beta
        beta[0] += np.quantile(errors, q)
        spread = _spread(errors) or 1.0
        loss = QuantileLoss(q, bandwidth(spread, len(y)) / _KERNEL_SD)
        fit = _minimize(loss, y, D, beta, ridge / spread**2, spread)
        beta = fit.mode.copy()
    return fit, loss


def _minimize(
    loss: QuantileLoss, y: Floats, D: Floats, start: Floats, ridge: Floats, unit: float
) -> Posterior[Information]:
    def objective(beta: Floats) -> Evaluation[Information]:
        errors = y - D @ beta

        def derivatives() -> tuple[Floats, Information]:
            gradient = loss.scores(errors) @ D / unit - ridge * beta
            return gradient, DenseInformation.of_rows(D, loss.density(errors) / unit, ridge)

        return float(-loss(errors).sum() / unit - ridge @ beta**2 / 2), derivatives

    return maximize(objective, start, tolerance=0.1)


def outlying_parts(y: Floats, X: Floats, quantiles: Sequence[float]) -> Floats:
    """Give what winsorizing its error takes off each value, around the median regression on `X`.

    What is left are Huber's pseudo-observations: least squares on them, with any terms, is a step
    of his estimator. The limit follows the errors' median size, which is log-linear in `X`. Their
    `quantiles` lie within half of it.
    """
    D = np.vstack([np.ones(len(y)), standardized(X.T)[0]]).T

    def median_of(values: Floats) -> Floats:
        return D @ fit_quantile(values, D, 0.5, np.r_[0, np.ones(X.shape[1])])[0].mode

    errors = y - median_of(y)
    units = np.exp(median_of(np.log(np.abs(errors) + _FLOOR * _spread(errors) + 1e-300)))
    errors /= units
    sizes, analyzed = np.abs(errors), np.abs(np.quantile(errors, quantiles))
    limit = max(_SPREADS * _spread(errors), np.quantile(sizes, 1 - _MOST_CUT), *2 * analyzed)
    kept = np.clip(errors, -limit, limit) / np.mean(sizes <= limit)
    return units * (errors - kept) * (kept.var() < _WORTHWHILE * errors.var())
