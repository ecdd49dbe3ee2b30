"""The predictors as the smoothers see them: standardised, one to a row, under a row of ones."""

from dataclasses import dataclass

import numpy as np

from supermice.arrays import Floats, Ints
from supermice.ensemble.terms import quantiles


@dataclass(frozen=True)
class Standardiser:
    """Turns ``(rows, predictors)`` into inputs, ``(1 + predictors, rows)``."""

    mean: Floats
    scale: Floats

    def __call__(self, X: Floats) -> Floats:
        inputs = np.ones((X.shape[1] + 1, len(X)))
        np.subtract(X.T, self.mean[:, None], out=inputs[1:])
        inputs[1:] *= self.scale[:, None]
        return inputs


@dataclass(frozen=True)
class Inputs:
    """What is known of the predictors from all rows, those to be predicted included.

    Knots that cover the rows to be predicted let a curve be uncertain where nothing is observed.

    Attributes
    ----------
    inputs : ndarray
        Those of all rows.
    grid : ndarray
        Their `quantiles`.
    blocks : ndarray
        For each input, a number that the indicators of one categorical predictor share.
    curved : ndarray
        The inputs with more than two values.
    """

    standardise: Standardiser
    inputs: Floats
    grid: Floats
    blocks: Ints
    curved: Ints

    @classmethod
    def of(cls, X: Floats, sources: tuple[int, ...] = ()) -> "Inputs":
        """Describe `X`, whose leading columns come from the predictors numbered in `sources`."""
        X = np.asfortranarray(X)
        low, high = X.min(axis=0), X.max(axis=0)
        curved = ((low < X) & (high > X)).any(axis=0)
        # An indicator is scaled by its range, so that a rare level gets no larger a prior.
        spread = (high - low) / 2
        spread[curved] = X[:, curved].std(axis=0)
        standardise = Standardiser(X.mean(axis=0), (spread > 1e-10) / np.maximum(spread, 1e-10))
        inputs = standardise(X)
        labels = np.arange(-1, X.shape[1])
        known = sources[: X.shape[1]]
        labels[1:] += max(known, default=0) + 1
        labels[1 : 1 + len(known)] = known
        blocks = np.unique(labels, return_inverse=True)[1]
        return cls(standardise, inputs, quantiles(inputs), blocks, 1 + np.flatnonzero(curved))
