"""The outcome model of a log-linear analysis with fixed effects."""

from dataclasses import dataclass

import numpy as np
from numpy.linalg import LinAlgError
from numpy.random import Generator
from scipy.optimize import lsq_linear

from supermice.arrays import Floats
from supermice.engine.smcfcs.outcome_model import (
    DesignPrior,
    DrawnOutcomeModel,
    OutcomeArrays,
    OutcomeModel,
    draw_parameters,
)
from supermice.numerics.cox import FollowUp, RiskSets, fit_cox
from supermice.numerics.summaries import group_sums

#: The slopes and the variance are fitted in turn so many times.
_ROUNDS = 3
#: The limits of alpha, and the least step as a share of a small unit's mean.
_LEAST_ALPHA, _MOST_ALPHA, _LEAST_STEP = 1e-6, 100.0, 0.01


@dataclass(frozen=True)
class AbsorbedCounts(OutcomeModel):
    """A negative binomial whose mean has a free factor for each unit, the response's "strata".

    The outcome is counted in steps of an estimated size, so its variance is
    ``step * mean + alpha * mean**2`` in any unit of measure. A part of the step may fall with a
    row's weight, as that of a rate does. The slopes come from the weighted
    Poisson likelihood given the units' totals, which is Cox's for strata with a single time. Given
    the slopes, each factor is a gamma variable.
    """

    def draw(
        self,
        response: OutcomeArrays,
        D: Floats,
        design_prior: DesignPrior,
        near: Floats | None,
        rng: Generator,
    ) -> DrawnOutcomeModel:
        y, units = np.maximum(response["y"], 0), response["strata"].astype(np.intp)
        # Within units, no exponential can vanish beside those of other units.
        terms = np.column_stack([D[:, 1:], response.get("offset", 0 * y)])
        centers = group_sums(units, terms) / np.maximum(np.bincount(units), 1)[:, None]
        terms -= centers[units]
        X, offset = terms[:, :-1], terms[:, -1]
        sets = RiskSets(FollowUp(np.ones(len(y)), strata=response["strata"]), y > 0)
        counts = np.where(y > 0, y, y.mean())
        weights, sizes = np.full(len(y), 1 / y.mean()), _sizes(response)
        for _ in range(_ROUNDS):
            posterior = fit_cox(
                sets,
                X,
                design_prior.precision[1:],
                offset=offset - np.log(counts),
                weights=weights * counts,
                near=near,
                tolerance=design_prior.tolerance,
            )
            near, risk = posterior.mode, np.exp(X @ posterior.mode + offset)
            shares = weights * risk / np.bincount(units, weights * risk)[units]
            mean = shares / weights * np.bincount(units, weights * y)[units]
            steps, alpha = _variance(y, mean, sizes, shares, 1 - X.shape[1] / len(y))
            weights = 1 / (steps @ sizes + alpha * mean)
        curves = [curve - 1 for curve in design_prior.curves]
        slopes = draw_parameters(posterior, curves, design_prior.plain, rng)
        factors = rng.standard_gamma(np.bincount(units, weights * y))
        factors /= np.bincount(units, weights * np.exp(X @ slopes + offset)) + 1e-300
        # The last place stands for the units beyond those that were learned.
        factors, levels = np.append(factors, 0), np.append(centers @ np.append(slopes, 1), 0)

        def log(response: OutcomeArrays, eta: Floats) -> Floats:
            at = np.minimum(response["strata"], len(centers)).astype(np.intp)
            step = np.tensordot(steps, _sizes(response), 1)
            own = eta[0] + response.get("offset", 0.0) - levels[at]
            y = np.maximum(response["y"], 0) / step
            log = y * own - (y + 1 / alpha) * np.log1p(alpha * factors[at] / step * np.exp(own))
            return np.where(factors[at] > 0, log, 0)  # A unit with no learned count says nothing.

        return DrawnOutcomeModel(np.r_[0, slopes][None], log, posterior.mode)


def _sizes(response: OutcomeArrays) -> Floats:
    """Give what the parts of the step are multiples of: 1, and the inverse of any weights."""
    logs = response.get("log_weight")
    return np.ones((1, *response["y"].shape)) if logs is None else np.exp([0 * logs, -logs])


def _variance(
    y: Floats, mean: Floats, sizes: Floats, shares: Floats, kept: float
) -> tuple[Floats, float]:
    """Estimate the step's parts and alpha by moments. Without a zero, no part exceeds a value.

    Each row has its `shares` in its unit's factor, and the slopes leave the residuals the share
    `kept`. The likelihood would count the factors as known, and so give too little variance.
    """
    used = (mean > 0) & (shares < 1 - 1e-6)
    if not used.any():
        raise LinAlgError("No unit has two rows and a count.")
    small, shares = np.quantile(mean[used], 0.25), shares[used]
    mean, squares = mean[used] / small, ((y - mean)[used] / small) ** 2
    largest = (y / sizes).min(axis=1) / small if y.all() else np.full(len(sizes), np.inf)
    limits = [*np.minimum(_LEAST_STEP, largest / 2), _LEAST_ALPHA], [*largest, _MOST_ALPHA]
    linear, parts = sizes[:, used] * mean, np.ones(len(sizes) + 1)
    for _ in range(2 * _ROUNDS):
        powers = np.vstack([linear, mean**2 / (1 + parts[-1] * shares)]) * (1 - shares) * kept
        variance = parts[:-1] @ linear + parts[-1] * mean**2
        parts = lsq_linear((powers / variance).T, squares / variance, limits, "bvls").x
    return parts[:-1] * small, float(parts[-1])
