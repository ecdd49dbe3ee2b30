"""The kernel-weighted variance of the observed values, with the kernel on their predictions."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from supermice.arrays import Floats, Ints
from supermice.numerics.summaries import spread_rows, window_edges

#: Beyond this many pairs of a missing and an observed row, the variance is interpolated.
EXACT_PAIRS = 25_000_000


def _gaussian(u: Floats) -> Floats:
    # Weights are relative to the nearest row's, or they would all underflow far from the data.
    squares = u * u
    return np.exp(np.maximum(0.5 * (squares.min(axis=1, keepdims=True) - squares), -200))


def _uniform(u: Floats) -> Floats:
    return (np.abs(u) <= 1).astype(float)


def _triangular(u: Floats) -> Floats:
    return np.maximum(1 - np.abs(u), 0)


class Kernel(NamedTuple):
    """A kernel's weights, its standard deviation, and where its weights become negligible."""

    weigh: Callable[[Floats], Floats]
    sd: float
    reach: float


KERNELS = {
    "gaussian": Kernel(_gaussian, 1, 7),
    "uniform": Kernel(_uniform, 3**-0.5, 1),
    "triangular": Kernel(_triangular, 6**-0.5, 1),
}


@dataclass(frozen=True)
class LocalVariance:
    """Observed `values`, in rising order of their `predictions`, and a kernel's name."""

    predictions: Floats
    values: Floats
    kernel: str

    def distance(self, at: Floats, count: int) -> Floats:
        """Give the distance from each point to the `count`-th nearest prediction."""
        ordered = self.predictions
        first = np.searchsorted(window_edges(ordered, count), at)
        return np.maximum(at - ordered[first], ordered[first + count - 1] - at)

    def capturing(self, at: Floats, count: int) -> Floats:
        """Give the least bandwidths that have `count` rows within one standard deviation."""
        # The floor makes predictions that differ only by rounding count as tied.
        floor = 1e-9 * self.values.std()
        return np.maximum(self.distance(at, count), floor) / KERNELS[self.kernel].sd

    def variance(self, at: Floats, bandwidths: Floats) -> Floats:
        """Give the Nadaraya-Watson variance at each point.

        A bounded kernel that holds fewer than two rows has no variance, and is widened.
        """
        if self.kernel != "gaussian":
            empty = self.distance(at, 2) >= bandwidths
            bandwidths = np.where(empty, self.capturing(at, 2), bandwidths)
        if len(at) * len(self.values) <= EXACT_PAIRS:
            return self._variance(at, bandwidths)
        # Nodes 1/20 of a bandwidth apart make the time linear in the rows, not quadratic.
        order = np.argsort(at)
        widths = np.minimum(bandwidths[order][1:], bandwidths[order][:-1])
        travelled = np.cumsum(np.minimum(np.diff(at[order]) / widths, 1))
        jumps = np.flatnonzero(np.diff(np.floor(20 * travelled), prepend=0))
        nodes = order[np.unique(np.concatenate([[0, len(at) - 1], jumps, jumps + 1]))]
        return np.interp(at, at[nodes], self._variance(at[nodes], bandwidths[nodes]))

    def jackknife_count(self) -> int:
        """Choose how many rows the bandwidth should capture, leaving out one row at a time.

        The count is that under which the rows left out are likeliest, as normal draws around
        their predictions. Leaving a row out only zeroes its weight: nothing is fitted again.
        """
        n = len(self.values)
        rows = np.arange(n)[spread_rows(n, 500)]
        at, squares = self.predictions[rows], (self.values - self.predictions)[rows] ** 2
        counts = 2 ** np.arange(1, max(2, int(np.log2(n - 1)) + 1))
        losses = []
        for count in counts.tolist():
            variance = self._variance(at, self.capturing(at, min(count + 1, n)), without=rows)
            variance += 1e-12 * self.values.var()
            losses.append(np.sum(np.log(variance) + squares / variance))
        return int(counts[np.argmin(losses)])

    def _variance(self, at: Floats, bandwidths: Floats, without: Ints | None = None) -> Floats:
        powers = np.vander(self.values - self.values.mean(), 3, increasing=True)
        sums = np.empty((len(at), 3))
        for points, window in self._blocks(at, bandwidths):
            u = (self.predictions[window] - at[points, None]) / bandwidths[points, None]
            weights = KERNELS[self.kernel].weigh(u)
            if without is not None:
                weights[np.arange(len(points)), without[points] - window.start] = 0
            sums[points] = weights @ powers[window]
        return np.maximum(sums[:, 2] / sums[:, 0] - (sums[:, 1] / sums[:, 0]) ** 2, 0)

    def _blocks(self, at: Floats, bandwidths: Floats) -> Iterator[tuple[Ints, slice]]:
        """Give neighbouring points with the rows that they reach, to avoid an n by n kernel."""
        reach = 1.001 * (self.distance(at, 1) + KERNELS[self.kernel].reach * bandwidths)
        first = np.searchsorted(self.predictions, at - reach)
        last = np.searchsorted(self.predictions, at + reach, side="right")
        order, size = np.argsort(at), int(np.clip(2**20 // len(self.values), 1, 64))
        for start in range(0, len(at), size):
            points = order[start : start + size]
            yield points, slice(first[points].min(), last[points].max())
