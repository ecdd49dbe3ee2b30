"""Predictive mean matching."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from supermice.arrays import Floats, Ints
from supermice.exceptions import check_count
from supermice.methods.base import ManyFit, Method
from supermice.methods.draws import bootstrap_weights
from supermice.methods.registry import register_method
from supermice.numerics.regression import Line, regress
from supermice.numerics.summaries import window_edges

#: A class of the spread spans this much of its logarithm, and has at least so many donors.
_CLASS_WIDTH, _CLASS_DONORS = 0.15, 200


class TiedRuns:
    """Runs of consecutive positions, within which draws follow given weights.

    Parameters
    ----------
    labels : ndarray
        Sorted: equal labels make a run.
    weights : ndarray
        Positive, one for each position.
    """

    def __init__(self, labels: Ints, weights: Floats) -> None:
        starts = np.append(True, labels[1:] != labels[:-1])
        self._run = np.cumsum(starts) - 1
        self._edges = np.append(np.flatnonzero(starts), len(labels))
        self._cumulative = np.append(0, np.cumsum(weights))

    def redraw(self, positions: Ints, rng: Generator) -> Ints:
        """Replace each position by one drawn from its run."""
        run = self._run[positions]
        first, stop = self._edges[run], self._edges[run + 1]
        tied = stop - first > 1
        low, high = self._cumulative[first[tied]], self._cumulative[stop[tied]]
        point = low + (high - low) * rng.random(positions.shape)[tied]
        first[tied] = np.searchsorted(self._cumulative[1:-1], point, side="right")
        return first


class Donors:
    """Donors sorted by their predictions, ready to be matched to any recipients."""

    def __init__(self, predictions: Floats, k: int, rng: Generator) -> None:
        self._k = k = min(k, len(predictions))
        # Predictions go on a fine grid, so that those that differ by rounding alone tie. Packing
        # the row number below them gives a stable order from a plain sort, which is fastest.
        bits = len(predictions).bit_length()
        self._origin = predictions.min()
        self._step = (predictions.max() - self._origin) / 2.0 ** min(40, 62 - bits) or 1.0
        keys = ((predictions - self._origin) / self._step + 0.5).astype(np.int64) << bits
        keys |= np.arange(len(keys))
        keys.sort()
        self._rows, grid = keys & (2**bits - 1), keys >> bits
        self._midpoints = window_edges(grid, k)
        # Tied donors are only a sample of such rows. Equal chances would treat their distribution
        # as known, and understate the variance between imputations.
        tied = (grid[1:] == grid[:-1]).any()
        self._ties = TiedRuns(grid, bootstrap_weights(len(grid), rng)) if tied else None

    def match(self, predictions: Floats, rng: Generator, size: int = 1) -> Ints:
        """Draw `size` donors for each recipient, as ``(recipients, size)``."""
        # Searches in rising order stay in the cache, which more than pays for the sort.
        order, first = np.argsort(predictions), np.empty(len(predictions), dtype=np.intp)
        first[order] = self._midpoints.searchsorted(
            (predictions[order] - self._origin) / self._step
        )
        positions = first[:, None] + rng.integers(self._k, size=(len(first), size))
        return self._rows[positions if self._ties is None else self._ties.redraw(positions, rng)]


@dataclass(frozen=True)
class SpreadClasses:
    """Keeps matches among rows of like residual spread, such as a panel's inner waves.

    Each class of the spread, between the `cuts`, has its own stretch of the line of predictions.
    """

    cuts: Floats
    low: float
    high: float

    @classmethod
    def of(cls, spread: Floats, predictions: Floats) -> "SpreadClasses":
        bins, counts = np.unique(np.floor(np.log(spread) / _CLASS_WIDTH), return_counts=True)
        cuts = np.exp(_CLASS_WIDTH * bins[counts >= _CLASS_DONORS][1:])
        return cls(cuts, predictions.min(), predictions.max())

    def keys(self, predictions: Floats, spread: Floats) -> Floats:
        offsets = 3 * (self.high - self.low) * np.searchsorted(self.cuts, spread)
        return np.clip(predictions, self.low, self.high) + offsets


@dataclass(frozen=True)
class MatchingFit(ManyFit):
    """The observed values, their donors, and the line that predicts the recipients."""

    values: Floats
    donors: Donors
    line: Line
    classes: SpreadClasses | None = None

    def expected(self, X: Floats, **inputs: Floats) -> Floats:
        """Give the line: the mean of a few donors would be noisy."""
        return np.clip(self.line(X), self.values.min(), self.values.max())

    def draw_many(self, X: Floats, rng: Generator, size: int, **inputs: Floats) -> Floats:
        keys = self.classes.keys(self.line(X), inputs["spread"]) if self.classes else self.line(X)
        return self.values[self.donors.match(keys, rng, size)]


@register_method("pmm")
@dataclass(frozen=True)
class PMM(Method):
    """Predictive mean matching of type 1.

    Donors are predicted from the least-squares estimate and recipients from a posterior draw.

    Parameters
    ----------
    k_pmm : int
        The number of nearest donors, one of which gives its value.

    References
    ----------
    Little (1988).

    Examples
    --------
    >>> from supermice import PMM, MICEData, example_data
    >>> data = MICEData(example_data(), rng=1)
    >>> data.set_imputer("x", method=PMM(k_pmm=10))
    >>> data.generate(1, 1).methods["x"]
    'pmm'
    """

    k_pmm: int = 5

    draws_observed = True
    uses_spread = True

    def __post_init__(self) -> None:
        check_count("k_pmm", self.k_pmm)

    def fit(
        self, y: Floats, X: Floats, rng: Generator, spread: Floats | None = None
    ) -> MatchingFit:
        regression = regress(y, X, rng)
        keys, classes = regression.estimate(X), None
        if spread is not None:
            classes = SpreadClasses.of(spread, keys)
            keys = classes.keys(keys, spread)
        return MatchingFit(y, Donors(keys, self.k_pmm, rng), regression.drawn, classes)
