"""Normal regression for truncated, censored and rounded values."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.random import Generator
from scipy.optimize import minimize

from supermice.arrays import Floats
from supermice.exceptions import DataError, report_fallback
from supermice.methods.base import Fit, Method
from supermice.methods.draws import bootstrap_weights
from supermice.methods.norm import NormalFit
from supermice.methods.on_scale import OnScale
from supermice.methods.registry import register_method
from supermice.methods.scales import IDENTITY, Scale, check_scale, scale_for
from supermice.numerics.newton import NOT_CONVERGED
from supermice.numerics.ordinal import FAR, LINKS, end_slopes, log_mass
from supermice.numerics.regression import Line, regress, whiten

#: Standard deviations of normal priors around the least-squares fit, on the whitened coefficients
#: in residual units and on the log of sigma. They keep the mode finite.
COEFFICIENT_PRIOR, LOG_SIGMA_PRIOR = 10.0, 2.0
_NORMAL = LINKS["probit"]


def log_chance(low: Floats, high: Floats, mean: Floats, sigma: float) -> Floats:
    """Give each interval's log probability, and its derivatives by the mean and by log sigma.

    An interval of no width counts by its density, up to a constant.
    """
    a, b = (low - mean) / sigma, (high - mean) / sigma
    terms = np.array([-(a**2) / 2 - np.log(sigma), a / sigma, a**2 - 1])
    wide = high - low > 1e-6
    a, b = a[wide], b[wide]
    mass = log_mass(_NORMAL.log_cdf, a, b)
    at_a, at_b = end_slopes(_NORMAL.log_pdf, a, b, mass)
    terms[:, wide] = mass, (at_a - at_b) / sigma, a * at_a - b * at_b
    return terms


def mean_loss(
    point: Floats, design: Floats, limits: Sequence[Any], weights: Floats | float = 1.0
) -> tuple[float, Floats]:
    """Give the mean negative log likelihood of the coefficients and log sigma, and its gradient.

    The `limits` are those within which each value lies, and then those of any truncation.
    """
    mean, sigma = design @ point[:-1], np.exp(point[-1])
    terms, *truncation = (log_chance(low, high, mean, sigma) for low, high in limits)
    value, by_mean, by_sigma = weights * (terms - sum(truncation))
    return -value.mean(), -np.append(by_mean @ design, by_sigma.sum()) / len(design)


def _narrow(known: Floats) -> Floats:
    """Cut long intervals down to their part near the bulk of the values, for a first fit.

    A limit such as 1e9 stands for none, and its interval's midpoint says nothing.
    """
    finite = np.unique(known[np.isfinite(known)])
    center = np.median(known.clip(finite[0], finite[-1]))
    reach = np.quantile(np.abs(finite[finite != center] - center), 0.5, method="lower")
    nearest = np.clip(center, *known)
    return known.clip(nearest - reach, nearest + reach)


def fit_intervals(
    known: tuple[Floats, Floats],
    support: tuple[Floats, Floats] | None,
    X: Floats,
    rng: Generator,
) -> NormalFit:
    """Maximise a normal likelihood under Bayesian-bootstrap weights.

    Parameters
    ----------
    known : pair of ndarray
        The interval in which each value lies. At least one of its ends is finite.
    support : pair of ndarray, optional
        The interval to which each row's distribution is truncated.
    """
    ends = _narrow(np.array(known))
    rough = regress(ends.mean(axis=0), X, rng)
    unit = np.sqrt(rough.sigma**2 + np.mean((ends[1] - ends[0]) ** 2) / 12)
    if rough.shrunk or unit <= 1e-10 * ends.std():
        return NormalFit.without_bootstrap(rough)
    n, fitted = len(X), rough.estimate(X)
    center, axes = whiten(X)
    design = np.column_stack([np.ones(n), (X - center) @ axes])
    weights = bootstrap_weights(n, rng)
    precision = np.append(np.full(design.shape[1], COEFFICIENT_PRIOR), LOG_SIGMA_PRIOR) ** -2
    pairs = [known] if support is None else [known, support]
    limits = [np.clip((np.array(pair) - fitted) / unit, -FAR, FAR) for pair in pairs]

    def loss(point: Floats) -> tuple[float, Floats]:
        value, gradient = mean_loss(point, design, limits, weights)
        return value + precision @ point**2 / 2 / n, gradient + precision * point / n

    mode = find_minimum(loss, len(precision))
    slopes = unit * axes @ mode[1:-1]
    intercept = rough.estimate.intercept + unit * mode[0] - center @ slopes
    # Maximum likelihood falls short by as much again.
    sigma = unit * np.exp(mode[-1]) * rough.weights_cost(n) ** 2
    return NormalFit(Line(intercept, rough.estimate.slopes + slopes), sigma)


def find_minimum(loss: Callable[[Floats], tuple[float, Floats]], size: int) -> Floats:
    box = [(None, None)] * (size - 1) + [(-8, 8)]
    options = {"ftol": 1e-12, "gtol": 1e-6, "maxiter": 500}
    result = minimize(loss, np.zeros(size), jac=True, bounds=box, options=options)
    if result.nit >= options["maxiter"]:
        report_fallback(NOT_CONVERGED)
    return result.x


@register_method("truncreg")
@dataclass(frozen=True)
class TruncatedRegression(Method):
    """Normal regression for a column whose values, observed or not, all lie within ``bounds``.

    Unlike "norm" with bounds, it allows for the truncation when it fits the observed rows.

    References
    ----------
    Raghunathan, Lepkowski, Van Hoewyk and Solenberger (2001).

    Examples
    --------
    >>> from supermice import MICEData, TruncatedRegression, example_data
    >>> data = MICEData(example_data(), rng=1)
    >>> data.set_imputer("x", method=TruncatedRegression(), bounds=(-4, 4))
    >>> data.generate(1, 1).methods["x"]
    'truncreg'
    """

    uses_bounds = True
    needs_bounds = True

    def fit(self, y: Floats, X: Floats, rng: Generator, low: Floats, high: Floats) -> NormalFit:
        outside = y[(y < low) | (y > high)]
        if len(outside):
            raise DataError(
                f"Method 'truncreg' needs every value within the bounds, and {outside[0]:g} is "
                "outside. Use 'norm' to bound the imputed values alone."
            )
        return fit_intervals((y, y), (low, high), X, rng)


def exact_or_limits(exact: Floats, limits: Floats) -> Floats:
    """Give the values that a scale is fitted to. A limit of zero may stand for none."""
    return exact if len(exact) else limits[np.isfinite(limits) & (limits != 0)]


@register_method("intreg")
@dataclass(frozen=True)
class IntervalRegression(Method):
    """Normal regression for values of which only an interval is known, given by ``bounds``.

    It learns from the exact values and from the intervals of the missing ones.

    Parameters
    ----------
    scale : {"identity", "log", "asinh", "logit", "sqrt"} or None
        The scale on which the errors are normal. None chooses it as the default method does.

    References
    ----------
    Tobin (1958).

    Examples
    --------
    >>> from supermice import IntervalRegression, MICEData, example_data
    >>> data = MICEData(example_data(), rng=1)
    >>> data.set_imputer("x", method=IntervalRegression(), bounds=(None, -3))
    >>> data.generate(1, 1).methods["x"]
    'intreg'
    """

    scale: str | Scale | None = "identity"

    uses_bounds = True
    needs_bounds = True
    learns_from_missing = True

    def __post_init__(self) -> None:
        check_scale(self.scale)

    def fit(self, y: Floats, X: Floats, rng: Generator, low: Floats, high: Floats) -> Fit:
        known = np.where(np.isnan(y), [low, high], y)
        scale = scale_for(self.scale, exact_or_limits(y[~np.isnan(y)], known))
        known = scale.of_limits(known)
        finite = np.isfinite(known)
        if len(np.unique(known[finite])) < 2:
            raise DataError(
                "Method 'intreg' needs at least two distinct numbers among the exact values and "
                "the limits, or else the scale is unknown."
            )
        rows = finite.any(axis=0)
        fit = fit_intervals((known[0, rows], known[1, rows]), None, X[rows], rng)
        return fit if scale == IDENTITY else OnScale(fit, scale)
