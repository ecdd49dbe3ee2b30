"""The estimating equations of an analysis, whose scores the correction of draws keeps."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from statsmodels.genmod.families import Family

from supermice.arrays import Floats
from supermice.numerics.glm import fit_glm, null_dispersion, possible_means, scores
from supermice.numerics.newton import Information, Posterior
from supermice.numerics.quantile import fit_quantile

#: Keeps the analysis's own fit finite under separation or collinearity.
_RIDGE = 0.01

#: The fit, and the function that gives a row's score from its outcome and its linear predictor.
Estimate = tuple[Posterior[Information], Callable[[Floats, Floats], Floats]]


def _ridge(D: Floats) -> Floats:
    return np.r_[0, np.full(D.shape[1] - 1, _RIDGE)]


@dataclass(frozen=True)
class MeanEstimator:
    """A linear or a generalized linear model."""

    family: Family

    def fit(self, y: Floats, D: Floats, offset: Floats | float) -> Estimate:
        """Fit it to standardized columns `D`, of which the first is the intercept."""
        family, weight = self.family, 1 / null_dispersion(self.family, y)
        weights = np.full(len(y), weight)
        fit = fit_glm(family, y, D, _ridge(D) * weight, weights=weights, offset=offset, tolerance=1)

        def score(y: Floats, eta: Floats) -> Floats:
            return scores(family, y, eta, possible_means(family, family.link.inverse(eta)), 1.0)[0]

        return fit, score


@dataclass(frozen=True)
class QuantileEstimator:
    """The regression of quantile `q`."""

    q: float

    def fit(self, y: Floats, D: Floats, offset: Floats | float) -> Estimate:
        """Fit it as `MeanEstimator` does."""
        fit, loss = fit_quantile(y - offset, D, self.q, _ridge(D))
        return fit, lambda y, eta: loss.scores(y - eta)


Estimator = MeanEstimator | QuantileEstimator
