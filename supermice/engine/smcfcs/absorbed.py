"""The outcome model of a log-linear analysis with fixed effects."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from supermice.arrays import Floats
from supermice.engine.smcfcs.outcome_model import (
    DesignPrior,
    DrawnOutcomeModel,
    OutcomeArrays,
    OutcomeModel,
    draw_parameters,
)
from supermice.numerics.cox import FollowUp, RiskSets, fit_cox

#: The slopes and the overdispersion are fitted in turn so many times.
_ROUNDS = 3
_LEAST_ALPHA = 1e-6


@dataclass(frozen=True)
class AbsorbedCounts(OutcomeModel):
    """A negative binomial whose mean has a free factor for each unit, the response's "strata".

    The slopes come from the weighted Poisson likelihood given the units' totals, which is Cox's for
    strata with a single time. Given the slopes, each factor is a gamma variable. Amounts are
    counted in steps of the least one.
    """

    def draw(
        self,
        response: OutcomeArrays,
        D: Floats,
        design_prior: DesignPrior,
        near: Floats | None,
        rng: Generator,
    ) -> DrawnOutcomeModel:
        y, X, offset = response["y"], D[:, 1:], response.get("offset", 0.0)
        step = y[y > 0].min() if (y % 1).any() else 1.0
        y = y / step
        sets, counts = RiskSets(_units(response), y > 0), np.where(y > 0, y, 1)
        weights, alpha = np.ones(len(y)), 0.0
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
            near, eta = posterior.mode, X @ posterior.mode + offset
            risk = np.exp(eta - eta.max())
            shares = risk * sets.accumulate(1 / sets.total_risk(weights * risk))
            mean = shares * sets.accumulate(sets.total(weights * y))
            free = (1 - weights * shares) * (1 - X.shape[1] / len(y))
            alpha = _overdispersion(y, mean, free, alpha)
            weights = 1 / (1 + alpha * mean)
        curves = [curve - 1 for curve in design_prior.curves]
        slopes = draw_parameters(posterior, curves, design_prior.plain, rng)
        top = (eta := X @ slopes + offset).max()
        factors = rng.standard_gamma(sets.total(weights * y))
        factors /= sets.total_risk(weights * np.exp(eta - top))

        def log(response: OutcomeArrays, eta: Floats) -> Floats:
            own, y = eta[0] + response.get("offset", 0.0) - top, response["y"] / step
            factor = sets.accumulate(factors, _units(response))
            log = y * own - (y + 1 / alpha) * np.log1p(alpha * factor * np.exp(own))
            return np.where(factor > 0, log, 0)  # A unit with no learned count says nothing.

        return DrawnOutcomeModel(np.r_[0, slopes][None], log, posterior.mode)


def _units(response: OutcomeArrays) -> FollowUp:
    return FollowUp(np.ones(np.shape(response["strata"])), strata=response["strata"])


def _overdispersion(y: Floats, mean: Floats, free: Floats, alpha: float) -> float:
    """Estimate alpha by moments. Each residual keeps the share `free` of its row's variance.

    The likelihood would count the units' factors as known, and so give too little.
    """
    for _ in range(_ROUNDS):
        weights = 1 / (1 + alpha * mean) ** 2
        excess, room = ((y - mean) ** 2 - free * mean) @ weights, (free * mean**2) @ weights
        alpha = max(float(excess / (room + 1e-300)), _LEAST_ALPHA)
    return alpha
