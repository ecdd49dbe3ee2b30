"""The values that a column can take, judged from those observed. Units play no part."""

import math
from dataclasses import dataclass

import numpy as np

from supermice.arrays import Floats, Ints

#: A column with at most this many values, each seen twice on average, takes no others.
_FEW = 12
#: On a lattice with at most this many, each value gets a probability of its own.
_LISTED = 48


@dataclass(frozen=True)
class Listed:
    """A short list of values, with how common each is."""

    values: Floats
    frequencies: Floats

    @property
    def limits(self) -> tuple[float, float]:
        """The least and greatest values."""
        return self.values[0], self.values[-1]


@dataclass(frozen=True)
class Range:
    """An interval, or the points of a lattice in it.

    Attributes
    ----------
    limits : pair of float
        They may be infinite.
    soft : float
        If not 0, the limit of zero on this side is never reached: nearer values are compressed.
    origin, step : float
        The lattice; `step` is 0 if there is none.
    """

    limits: tuple[float, float]
    soft: float
    origin: float
    step: float

    def _confine(self, values: Floats) -> Floats:
        if self.soft:
            ratio = np.minimum(values / self.soft, 1)
            values = np.where(ratio < 1, self.soft / (2 - ratio), values)
        return np.clip(values, *self.limits)

    def place(self, mean: Floats, noise: Floats) -> Floats:
        """Turn each row of ``mean + noise`` into possible values with that `mean`.

        Clipping alone would move the mean, and that biases slopes. So where a limit cuts some of a
        row's candidates, all are shifted until the mean is right again.
        """
        values = mean[:, None] + noise
        placed = self._confine(values)
        rows = np.flatnonzero((placed != values).any(axis=1))
        if len(rows):
            target, free, current = self._confine(mean[rows]), values[rows], placed[rows]
            for _ in range(4):
                moving = np.maximum((current == free).mean(axis=1), 0.2)
                free += ((target - current.mean(axis=1)) / moving)[:, None]
                current = self._confine(free)
            placed[rows] = current
        if not self.step:
            return placed
        return np.clip(
            self.origin + self.step * np.rint((placed - self.origin) / self.step), *self.limits
        )


def lattice_step(values: Floats) -> float:
    """Give the greatest step that divides every gap between sorted `values`, or 0 if none does."""
    gaps = np.diff(values)
    step, span = gaps.min(), values[-1] - values[0]
    finest = 1e-7 * span
    while step > finest:
        multiples = np.rint(gaps / step)
        misfits = gaps[np.abs(gaps - multiples * step) > 1e-4 * step]
        if not len(misfits):
            return float(span / multiples.sum())
        # Euclid's algorithm. Its rounding errors grow, so the result is measured off the gap again.
        gap = larger = misfits.min()
        while step > finest and (rest := abs(math.remainder(larger, step))) > 1e-4 * step:
            larger, step = step, rest
        step = gap / np.rint(gap / step)
    return float((values == np.rint(values)).all())


@dataclass(frozen=True)
class Tally:
    """A column's distinct observed values, with their counts and bootstrap weights."""

    values: Floats
    counts: Ints
    frequencies: Floats
    step: float

    @classmethod
    def of(cls, y: Floats, bootstrap: Floats) -> "Tally":
        """Count `y`, which has at least two distinct values."""
        values, codes, counts = np.unique(y, return_inverse=True, return_counts=True)
        frequencies = np.bincount(codes, bootstrap).astype(float)
        return cls(values, counts, frequencies, lattice_step(values))

    @property
    def _listed(self) -> bool:
        most = _LISTED if self.step else _FEW
        return len(self.values) <= min(most, self.counts.sum() / 2)

    def piles(self) -> list[float]:
        """Give the ends at which an otherwise spread-out column piles up, as earnings do at 0."""
        if self._listed or len(self.values) < 5:
            return []
        enough = max(0.05 * self.counts.sum(), 5)
        ends = ((0, self.counts[1:4]), (-1, self.counts[-4:-1]))
        return [
            self.values[end]
            for end, near in ends
            if self.counts[end] >= max(enough, 3 * near.max())
        ]

    def support(self, noise: float) -> Listed | Range:
        """Infer the possible values. An end much sharper than the residual `noise` is a limit."""
        values, step = self.values, self.step
        span = values[-1] - values[0]
        # A count that trails off has values yet unseen; a rating scale has none.
        like_count = step and len(values) > 5 and (values[0] == 0 or span > 9.5 * step)
        if self._listed and len(values) <= _FEW and not (like_count and self.counts[-1] <= 2):
            return Listed(values, self.frequencies)
        low = _lower_limit(values, self.counts, step, noise)
        high = -_lower_limit(-values[::-1], self.counts[::-1], step, noise)
        if not self._listed:
            soft = values[0] / 2 if low == 0 else values[-1] / 2 if high == 0 else 0.0
            return Range((low, high), soft, values[0], step)

        # Unseen lattice points, in gaps and beyond the ends, are possible but rare.
        size = round(span / step)
        inside = np.setdiff1d(
            np.rint(np.linspace(0, size, _LISTED)), np.rint((values - values[0]) / step)
        )
        beyond = np.unique(np.ceil(2 * size * (np.arange(1, 13) / 12) ** 2))
        rarity = 0.2 * 0.4 ** np.arange(len(beyond))
        unseen = values[0] + step * np.concatenate([inside, -beyond, size + beyond])
        chances = np.concatenate([np.full(len(inside), 0.2), rarity, rarity])
        possible = (unseen > low - step / 2) & (unseen < high + step / 2)
        values = np.concatenate([values, np.clip(unseen[possible], low, high)])
        order = np.argsort(values)
        return Listed(values[order], np.concatenate([self.frequencies, chances[possible]])[order])


def _lower_limit(values: Floats, counts: Ints, step: float, noise: float) -> float:
    """Give the least possible value: the least observed at a pile or a sharp end, or else zero."""
    least, n = values[0], counts.sum()
    if counts[0] > min(max(n // 50, 2), 8):
        return least
    if n > 30 and not 0 < least < 0.1 * noise:
        ninth = values[np.searchsorted(np.cumsum(counts[:9]), 9)]
        if ninth - least < 0.1 * noise:
            return least
    if least < 0:
        return -np.inf
    return least - step * max(np.ceil(least / step - 1 - 1e-6), 0) if step else 0.0
