"""Regressions as weighted estimating equations (Binder 1983)."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import stats
from statsmodels.genmod.families import Family
from statsmodels.regression.quantile_regression import QuantReg, hall_sheather

from supermice.arrays import Bools, Floats
from supermice.exceptions import PoolingError
from supermice.numerics import glm
from supermice.numerics.cox import Derivatives, FollowUp, RiskSets
from supermice.numerics.derivatives import jacobian
from supermice.numerics.newton import line_search
from supermice.numerics.summaries import effective_size, robust_spread, units_of, weighted_quantiles
from supermice.survey.estimation import WeightedStatistic

_MOST_STEPS = 100


@dataclass(frozen=True, eq=False)
class Equations(WeightedStatistic):
    """Estimates at which the weighted scores add up to zero, searched for from `start`."""

    start: Floats

    @abstractmethod
    def linearize(self, params: Floats, weights: Floats) -> tuple[Floats, Floats]:
        """Give each row's score, ``(rows, params)``, and the weighted information."""

    def estimate(self, weights: Floats, near: Floats | None = None) -> Floats:
        """Take Newton's steps, and halve any that overshoot or enlarge the scores."""
        params, weights = self.start if near is None else near, weights / weights.mean()
        linearize = partial(self.linearize, weights=weights)
        scores, information = linearize(params)
        for _ in range(_MOST_STEPS):
            inverse = _inverse(information)
            step = inverse @ (weights @ scores)
            # The step's length, in standard errors.
            unit = np.einsum("ij,ij,i->", scores @ inverse, scores, weights) / len(params)
            distance = step @ (weights @ scores)
            if distance <= 1e-18 * unit or np.allclose(params + step, params, rtol=1e-14, atol=0):
                return params + step
            is_too_long = partial(_overshoots, weights, inverse, distance)
            with np.errstate(all="ignore"):
                params, (scores, information) = line_search(linearize, params, step, is_too_long)
        raise PoolingError("The weighted fit did not converge. A term may separate the outcomes.")

    def influence(self, weights: Floats, estimate: Floats) -> Floats:
        scores, information = self.linearize(estimate, weights)
        return scores @ _inverse(information)


def _overshoots(
    weights: Floats, inverse: Floats, distance: float, step: Floats, there: tuple[Floats, Floats]
) -> bool:
    total = weights @ there[0]
    return not (total @ inverse @ total < 4 * distance and step @ total > -distance / 2)


def _inverse(information: Floats) -> Floats:
    if not information.diagonal().all():
        raise PoolingError(
            "A term has no row with any weight, in the sample or in a replicate. A level may lie "
            "within one PSU: merge it with another."
        )
    unit = units_of(information)
    return np.linalg.pinv(information / np.outer(unit, unit), 1e-13, hermitian=True) / np.outer(
        unit, unit
    )


@dataclass(frozen=True, eq=False)
class GLMEquations(Equations):
    """A generalized linear model, with the expected information as R's ``svyglm`` has it."""

    family: Family
    y: Floats
    X: Floats
    offset: Floats | float = 0.0
    trials: Floats | float = 1.0

    def linearize(self, params: Floats, weights: Floats) -> tuple[Floats, Floats]:
        eta = self.X @ params + self.offset
        own, fisher = glm.scores(
            self.family, self.y, eta, self.family.link.inverse(eta), self.trials
        )
        return self.X * own[:, None], (self.X.T * (weights * fisher)) @ self.X


@dataclass(frozen=True, eq=False)
class ScoreEquations(Equations):
    """Any model that gives each row's score. `errors` set the steps of the numerical derivative."""

    scores: Callable[[Floats], Floats]
    errors: Floats

    def linearize(self, params: Floats, weights: Floats) -> tuple[Floats, Floats]:
        slopes = jacobian(
            lambda at: weights @ self.scores(at), params, np.diag(self.errors**2), 1e-3
        )
        return self.scores(params), -(slopes + slopes.T) / 2


@dataclass(frozen=True, eq=False)
class QuantileEquations(Equations):
    """Quantile regression. The information is Powell's kernel estimate."""

    is_smooth = False

    q: float
    y: Floats
    X: Floats

    def estimate(self, weights: Floats, near: Floats | None = None) -> Floats:
        rows = weights > 0
        own = weights[rows] / weights[rows].mean()
        return (
            QuantReg(own * self.y[rows], own[:, None] * self.X[rows])
            .fit(self.q, max_iter=5000)
            .params
        )

    def linearize(self, params: Floats, weights: Floats) -> tuple[Floats, Floats]:
        errors, size = self.y - self.X @ params, effective_size(weights)
        band = min(hall_sheather(size, self.q), 0.99 * self.q, 0.99 * (1 - self.q))
        quartiles = weighted_quantiles(errors, weights, np.array([0.25, 0.75]))
        spread = robust_spread(float(np.cov(errors, aweights=weights)) ** 0.5, quartiles)
        width = spread * np.ptp(stats.norm.ppf(self.q + np.array([-band, band])))
        density = 0.75 * np.maximum(1 - (errors / width) ** 2, 0) / width
        return self.X * (self.q - (errors < 0))[:, None], (self.X.T * (weights * density)) @ self.X


@dataclass(frozen=True, eq=False)
class CoxEquations(Equations):
    """Proportional hazards, with weights in the risk sets too (Binder 1992)."""

    follow_up: FollowUp
    events: Bools
    X: Floats
    offset: Floats | float
    efron: bool

    def linearize(self, params: Floats, weights: Floats) -> tuple[Floats, Floats]:
        events, eta = self.events & (weights > 0), self.X @ params + self.offset
        sets, risk = RiskSets(self.follow_up, events), np.exp(eta - eta.max())
        own = Derivatives(sets, self.X, risk, weights, efron=self.efron)
        return own.scores(), own.information
