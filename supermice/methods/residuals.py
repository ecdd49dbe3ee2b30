"""Draws around a prediction, from the residuals of the rows with the nearest predictions."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from supermice.arrays import Floats
from supermice.methods.base import draw_classes
from supermice.methods.support import Listed, Range
from supermice.methods.tilting import tilt

#: The fewest candidates from which a row's distribution is built.
_CANDIDATES = 24


@dataclass(frozen=True)
class Residuals:
    """A bootstrap sample of standardised residuals, in order of their rows' predictions.

    Attributes
    ----------
    keys : ndarray
        The sorted predictions, with ties broken at random by noise of size `jitter`.
    errors : ndarray
        Each row's standardised residual.
    """

    keys: Floats
    errors: Floats
    jitter: float
    support: Listed | Range

    @classmethod
    def sample(
        cls, predictions: Floats, errors: Floats, support: Listed | Range, rng: Generator
    ) -> "Residuals":
        """Resample the rows, so that the residuals' own uncertainty is drawn."""
        n, jitter = len(errors), 1e-7 * (predictions + errors).std()
        rows = rng.integers(n, size=n)
        keys = (predictions + jitter * rng.standard_normal(n))[rows]
        order = np.argsort(keys)
        return cls(keys[order], errors[rows[order]], jitter, support)

    def draw(self, mean: Floats, spread: Floats, rng: Generator, size: int) -> Floats:
        """Draw `size` values for each row, with its `mean` and its neighbours' scaled variance."""
        n = len(self.keys)
        k = min(n, max(30, int(4 * np.sqrt(n))))
        place = np.searchsorted(self.keys, mean + self.jitter * rng.standard_normal(len(mean)))
        start = np.clip(place - k // 2, 0, n - k)
        # Resampling and centring on the neighbours each cost one degree of freedom.
        spread = spread * np.sqrt(k / max(k - 2, 1))
        if isinstance(self.support, Listed):
            sums = np.zeros((2, n + 1))
            np.cumsum([self.errors, self.errors**2], axis=1, out=sums[:, 1:])
            first, second = (sums[:, start + k] - sums[:, start]) / k
            values, variance = self.support.values, spread**2 * (second - first**2)
            chances = tilt(values, self.support.frequencies, mean, variance)
            return values[draw_classes(chances, rng, size).astype(np.intp)]
        count = max(size, _CANDIDATES)
        noise = self.errors[start[:, None] + rng.integers(k, size=(len(mean), count))]
        noise -= noise.mean(axis=1, keepdims=True)
        noise *= spread[:, None] * np.sqrt(count / (count - 1))
        return self.support.place(mean, noise)[:, :size]
