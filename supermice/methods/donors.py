"""Residuals for a draw, from the observed rows with the nearest predictions."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.random import Generator

from supermice.arrays import Floats

#: A row has this many times the root of the observed rows as donors, and at least so many.
DONORS, FEWEST_DONORS = 4.0, 30
#: Noise of this size breaks ties between standardized predictions.
_JITTER = 1e-4


@dataclass(frozen=True)
class ResidualDonors:
    """Standardized residuals, in the order of their rows' predictions.

    Attributes
    ----------
    keys : ndarray
        The sorted predictions.
    errors : ndarray
        The residuals.
    means : ndarray
        The mean of each window of `width` residuals.
    """

    keys: Floats
    errors: Floats
    means: Floats
    width: int

    @classmethod
    def of(
        cls, predictions: Floats, errors: Floats, excess: Floats, rng: Generator
    ) -> "ResidualDonors":
        """Take standardized `predictions`. Resampling the rows draws their own uncertainty.

        The `excess` of each error is drawn with it, and has no part in the means.
        """
        n = len(errors)
        rows = rng.integers(n, size=n)
        keys = (predictions + _JITTER * rng.standard_normal(n))[rows]
        order = np.argsort(keys)
        width = min(n, max(FEWEST_DONORS, int(DONORS * np.sqrt(n))))
        # Resampling, and centering on the donors, each cost a degree of freedom.
        errors = errors[rows[order]] * np.sqrt(width / max(width - 2, 1))
        sums = np.append(0, np.cumsum(errors))
        means = (sums[width:] - sums[:-width]) / width
        return cls(keys[order], errors + excess[rows[order]], means, width)

    @cached_property
    def typical(self) -> Floats:
        """The means of each eighth of the residuals, around zero."""
        means = [own.mean() for own in np.array_split(np.sort(self.errors), min(8, self.width))]
        return np.array(means) - np.mean(means)

    def draw(self, predictions: Floats, rng: Generator, size: int) -> Floats:
        """Draw `size` residuals for each row, with mean zero."""
        keys = predictions + _JITTER * rng.standard_normal(len(predictions))
        start = np.searchsorted(self.keys, keys) - self.width // 2
        start = np.clip(start, 0, len(self.means) - 1)[:, None]
        return (
            self.errors[start + rng.integers(self.width, size=(len(keys), size))]
            - self.means[start]
        )
