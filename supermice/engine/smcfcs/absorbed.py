"""The outcome model of a log-linear analysis with fixed effects."""

from dataclasses import dataclass

import numpy as np
from numpy.linalg import LinAlgError
from numpy.random import Generator
from scipy.optimize import lsq_linear

from supermice.arrays import Floats, Ints
from supermice.engine.smcfcs.outcome_model import (
    DesignPrior,
    DrawnOutcomeModel,
    OutcomeArrays,
    OutcomeModel,
)
from supermice.numerics.factors import FreeFactors

#: The slopes and the variance are fitted in turn so many times.
_ROUNDS = 3
#: The limits of alpha, and the least step as a share of a small unit's mean.
_LEAST_ALPHA, _MOST_ALPHA, _LEAST_STEP = 1e-6, 100.0, 0.01


@dataclass(frozen=True)
class AbsorbedCounts(OutcomeModel):
    """A negative binomial whose mean has a free factor for each level of the response's `ways`.

    The outcome is counted in steps of an estimated size, so its variance is
    ``step * mean + alpha * mean**2`` in any unit of measure. A part of the step may fall with a
    row's weight, as that of a rate does. The slopes come from the weighted Poisson likelihood with
    the factors profiled out. Given the slopes, each factor is a gamma variable.
    """

    ways: tuple[str, ...]

    def _codes(self, response: OutcomeArrays) -> list[Ints]:
        return [response[way].astype(np.intp) for way in self.ways]

    def draw(
        self,
        response: OutcomeArrays,
        D: Floats,
        design_prior: DesignPrior,
        near: Floats | None,
        rng: Generator,
    ) -> DrawnOutcomeModel:
        y, ways, X = np.maximum(response["y"], 0), self._codes(response), D[:, 1:]
        offset, sizes = response.get("offset", 0 * y), _sizes(response)
        weights = np.full(len(y), 1 / y.mean())
        for _ in range(_ROUNDS):
            model = FreeFactors(y, ways, weights)
            posterior = model.fit(
                X, design_prior.precision[1:], offset, near, design_prior.tolerance
            )
            near = posterior.mode
            mean = model.means(X @ near + offset)
            steps, alpha = _variance(y, mean, sizes, model.leverage(mean), 1 - X.shape[1] / len(y))
            weights = 1 / (steps @ sizes + alpha * mean)
        _, beta = design_prior.draw_without_intercept(posterior, rng)
        effects = FreeFactors(y, ways, weights).draw(D @ beta + offset, rng)

        def log(response: OutcomeArrays, eta: Floats) -> Floats:
            pairs = zip(effects, self._codes(response), strict=True)
            level = sum(own.take(codes, mode="clip") for own, codes in pairs)
            step = np.tensordot(steps, _sizes(response), 1)
            own = eta[0] + response.get("offset", 0.0) + level
            y = np.maximum(response["y"], 0) / step
            log = y * own - (y + 1 / alpha) * np.log1p(alpha / step * np.exp(own))
            return np.where(np.isfinite(level), log, 0)  # A level with no count says nothing.

        return DrawnOutcomeModel(beta[None], log, posterior.mode)


def _sizes(response: OutcomeArrays) -> Floats:
    """Give what the parts of the step are multiples of: 1, and the inverse of any weights."""
    logs = response.get("log_weight")
    return np.ones((1, *response["y"].shape)) if logs is None else np.exp([0 * logs, -logs])


def _variance(
    y: Floats, mean: Floats, sizes: Floats, shares: Floats, kept: float
) -> tuple[Floats, float]:
    """Estimate the step's parts and alpha by moments. Without a zero, no part exceeds a value.

    Each row has its `shares` in its factors, and the slopes leave the residuals the share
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
