"""The linear outcome model, with the variance and the shape of its errors as the data show them."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from scipy import ndimage, special

from supermice.arrays import Floats, Ints
from supermice.engine.smcfcs.outcome_model import (
    TEST_LEVEL,
    DesignPrior,
    DrawnOutcomeModel,
    OutcomeArrays,
    OutcomeModel,
    by_weight,
    draw_dispersion,
    draw_log_variance,
    draw_parameters,
    draw_weight_power,
)
from supermice.numerics.newton import DenseInformation, Information, Posterior
from supermice.numerics.quantile import outlying_parts
from supermice.numerics.regression import fit_ridge
from supermice.numerics.summaries import bandwidth, robust_spread

#: The prior precision of a standardized column's effect on the log variance.
_VARIANCE_PRECISION = 10.0
#: An outlier counts as at most so many standard deviations out, which bounds the density's table.
_FARTHEST = 50.0


@dataclass(frozen=True)
class LinearOutcome(OutcomeModel):
    """A linear mean, a log-linear variance, and errors that are normal or of an estimated shape.

    Where only `quantiles` are analyzed, the mean and the variance are those of winsorized errors.
    """

    quantiles: tuple[float, ...] = ()

    def draw(
        self,
        response: OutcomeArrays,
        D: Floats,
        design_prior: DesignPrior,
        near: Floats | None,
        rng: Generator,
    ) -> DrawnOutcomeModel:
        y = response["y"] - response.get("offset", 0)
        excess = outlying_parts(y, D[:, 1:], self.quantiles) if self.quantiles else np.zeros(1)
        y = y - excess
        posterior, residuals = _least_squares(y, D, design_prior, None)
        power, gamma = draw_weight_power(residuals, response, rng), np.zeros(D.shape[1])
        weighted = by_weight(power, response)
        if power:
            posterior, residuals = _least_squares(y, D, design_prior, np.exp(-weighted))
        if not design_prior.plain:
            gamma[: design_prior.n_modeled] = _log_variance(
                residuals, D[:, : design_prior.n_modeled], rng
            )
        unequal, by_design = bool(gamma.any()), D @ gamma
        least, most = by_design.min(), by_design.max()
        if unequal:
            posterior, residuals = _least_squares(y, D, design_prior, np.exp(-weighted - by_design))
        squares = residuals @ residuals + 1e-12 * y.var()
        sigma = np.sqrt(draw_dispersion(squares, D, rng))
        beta = draw_parameters(posterior, design_prior.curves, design_prior.plain, rng, sigma)
        unit = np.sqrt(squares / len(y))
        outlying = excess * np.exp(-(weighted + by_design) / 2) / unit
        whole = residuals / unit + np.clip(outlying, -_FARTHEST, _FARTHEST)
        density = _normal if design_prior.plain and not excess.any() else _log_density(whole)

        def log(response: OutcomeArrays, eta: Floats) -> Floats:
            errors = (response["y"] - response.get("offset", 0) - eta[0]) / sigma
            half = by_weight(power, response) / 2
            if unequal:
                half = half + np.clip(eta[1], least, most) / 2
            return density(errors * np.exp(-half)) - half

        return DrawnOutcomeModel(
            np.array([beta, gamma] if unequal else [beta]), log, posterior.mode
        )


def _least_squares(
    y: Floats, D: Floats, design_prior: DesignPrior, weights: Floats | None
) -> tuple[Posterior[Information], Floats]:
    """Give the posterior at unit variance, and the weighted residuals."""
    posterior = fit_ridge(y, D, design_prior.precision, weights)
    return posterior, (y - D @ posterior.mode) * (1.0 if weights is None else np.sqrt(weights))


def _log_variance(residuals: Floats, D: Floats, rng: Generator) -> Floats:
    """Draw the coefficients of the log variance, or give zeros if Koenker's test finds no need."""
    squares = residuals**2 / (np.mean(residuals**2) or 1)
    precision = np.r_[0, np.full(D.shape[1] - 1, _VARIANCE_PRECISION)]
    score = (squares - 1) @ D
    statistic = score @ DenseInformation.of_rows(D, None, precision).solve(score)
    if squares.var() and special.chdtrc(D.shape[1] - 1, statistic / squares.var()) < TEST_LEVEL:
        return draw_log_variance(squares, D, precision, rng)
    return np.zeros(D.shape[1])


def _normal(errors: Floats) -> Floats:
    return -0.5 * errors**2


def _log_density(errors: Floats) -> Callable[[Floats], Floats]:
    """Give the normal log density, or a kernel estimate if Jarque and Bera's test rejects that."""
    n, squares = len(errors), errors**2
    statistic = n * (np.mean(squares * errors) ** 2 / 6 + (np.mean(squares**2) - 3) ** 2 / 24)
    if n < 50 or special.chdtrc(2, statistic) > TEST_LEVEL:
        return _normal
    width = bandwidth(max(robust_spread(1, np.quantile(errors, [0.25, 0.75])), 0.2), n)
    reach, step = 2 * np.abs(errors).max() + 5, width / 8
    grid = np.arange(-reach, reach, step)

    def cell(e: Floats) -> Ints:
        return np.clip((e + reach) / step + 0.5, 0, len(grid) - 1).astype(np.intp)

    # The errors shrink by as much as the kernel spreads them.
    counts = np.bincount(cell(errors / np.hypot(1, width)), minlength=len(grid))
    kernel = ndimage.gaussian_filter1d(counts / (n * step), 8)
    tails = 0.37 * (1 + grid**2 / 3) ** -2  # Student's t on 3 df: no error is impossible
    table = np.log(kernel + 3 / n * tails)
    return lambda e: table[cell(np.nan_to_num(e, nan=reach))]
