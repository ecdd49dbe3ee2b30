"""Extra uncertainty for predictions outside the observed range.

Cross-validation cannot show whether a trend goes on beyond the observed rows. So the part of a
prediction that is owed to predictors past their observed range is scaled by a drawn factor.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator

from supermice.arrays import Bools, Floats
from supermice.ensemble.drawn import Residuals
from supermice.ensemble.inputs import Inputs

#: An auxiliary predictor's range leaves out this share of the rows at either end. That of a
#: predictor which the analysis takes to be linear leaves out none.
OUTER_ROWS = 0.005
#: The factor's standard deviation, and how far below 1 its mean is for an auxiliary predictor: real
#: trends tend to level off. Both are multiplied by the root of 1 - R², which is 0 if exact.
EXTRAPOLATION_SD, LEVELING = 0.8, 0.55
#: An auxiliary predictor's trend ends this many spans past its range, divided by the same root.
FARTHEST = 0.5


@dataclass(frozen=True)
class Extrapolation:
    """The predictors' observed range, and what is added for each unit of rise or fall beyond it."""

    low: Floats
    high: Floats
    auxiliary: Bools
    changes: Floats
    unexplained: float = 0.0

    @classmethod
    def of(cls, predictors: Inputs, X: Floats) -> "Extrapolation":
        """Take the range of the observed rows `X`."""
        ordered, columns = np.sort(X.T, axis=1), np.arange(X.shape[1])
        outer = np.where(predictors.analyzed, 0, int(OUTER_ROWS * len(X)))
        low = np.where(predictors.curved, ordered[columns, outer], -np.inf)
        high = np.where(predictors.curved, ordered[columns, -1 - outer], np.inf)
        return cls(low, high, ~predictors.analyzed, np.zeros(2))

    def drawn(self, residuals: Residuals, rng: Generator) -> "Extrapolation":
        """Draw the factors."""
        noise = residuals.errors.var()
        unexplained = np.sqrt(noise / (noise + residuals.fitted.var() + 1e-300))
        changes = unexplained * rng.normal(0, EXTRAPOLATION_SD, 2)
        return replace(self, changes=changes, unexplained=unexplained)

    def mean(self, predict: Callable[[Floats], Floats], X: Floats) -> Floats:
        """Give the predictions, with the doubt."""
        inside = np.minimum(np.maximum(X, self.low), self.high)
        outside = inside != X
        rows = np.flatnonzero(outside.any(axis=1))
        if not len(rows):
            return predict(X)
        room = FARTHEST * (self.high - self.low) / (self.unexplained + 1e-12)
        room = np.where(self.auxiliary & (room > 0), room, np.inf)
        X = np.clip(X, self.low - room, self.high + room)
        in_auxiliary = (outside[rows] & self.auxiliary).any(axis=1)
        in_both = in_auxiliary & (outside[rows] & ~self.auxiliary).any(axis=1)
        near = np.where(self.auxiliary, inside[rows[in_both]], X[rows[in_both]])
        tried = predict(np.hstack([X.T, inside.T[:, rows], near.T]).T)
        mean, within, at_near = np.split(tried, [len(X), len(X) + len(rows)])
        beyond = mean[rows] - within
        by_auxiliaries = beyond * in_auxiliary
        by_auxiliaries[in_both] = mean[rows[in_both]] - at_near
        mean[rows] += np.where(beyond > 0, *self.changes) * beyond
        mean[rows] -= LEVELING * self.unexplained * by_auxiliaries
        return mean
