"""Main effects, curves, products and steps. Each maps ``(inputs, rows)`` to ``(terms, rows)``.

Beyond the bulk of the data a curve is a straight line and the others are flat, so no term grows
faster than linearly.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from supermice.arrays import Bools, Floats, Ints


class Terms(Protocol):
    """Some terms of one kind."""

    def __call__(self, inputs: Floats) -> Floats: ...

    def __len__(self) -> int: ...

    def take(self, keep: Bools) -> "Terms": ...


def _factor(variance: NDArray[Any]) -> Floats:
    """Give what brings a term to unit variance, or zero if it is flat."""
    return (variance > 1e-12) / np.sqrt(variance + 1e-12)


def evaluate(kinds: Sequence[Terms], inputs: Floats) -> Floats:
    """Give the terms of several kinds, one kind after another."""
    return np.concatenate([terms(inputs) for terms in kinds])


def take(kinds: Sequence[Terms], keep: Bools) -> Iterator[Terms]:
    """Yield what is left of each kind, if anything is. Terms beyond `keep` are dropped."""
    keep = np.append(keep, np.zeros(sum(map(len, kinds)) - len(keep), dtype=bool))
    for terms, own in zip(kinds, np.split(keep, np.cumsum([*map(len, kinds)])), strict=False):
        if own.any():
            yield terms if own.all() else terms.take(own)


@dataclass(frozen=True)
class MainEffects:
    """Some of the inputs themselves."""

    columns: Ints

    def __call__(self, inputs: Floats) -> Floats:
        return inputs[self.columns]

    def __len__(self) -> int:
        return len(self.columns)

    def take(self, keep: Bools) -> "MainEffects":
        return MainEffects(self.columns[keep])


def _row_means(values: Floats) -> Floats:
    return values.sum(axis=1, keepdims=True) / values.shape[1]


@dataclass(frozen=True)
class Curves:
    """Quadratic splines. A term's slope rises evenly over one interval and is constant outside.

    An input has two blocks: a parabola over its whole bulk, and a term for each interval between
    quantiles. Equal priors on those make the slope a random walk in the input's *rank*, so a long
    thin tail is nearly straight.
    """

    columns: Ints
    blocks: Ints
    left: Floats
    width: Floats
    scale: Floats
    slope: Floats
    level: Floats

    @classmethod
    def on(cls, grid: Floats, columns: Ints, n_intervals: int) -> "Curves":
        """Place curves on some rows of `grid`, the inputs' bulk."""
        at = [round(j * (grid.shape[1] - 1) / n_intervals) for j in range(n_intervals + 1)]
        terms: list[tuple[int, int, float, float]] = []
        for place, knots in enumerate(grid[columns][:, at].tolist()):
            spans = [(a, b - a) for a, b in pairwise(knots) if b - a > 1e-6]
            groups = [[(knots[0], knots[-1] - knots[0])], spans][: len(spans)]
            for block, group in enumerate(groups, start=2 * place):
                terms += [(columns[place], block, left, width) for left, width in group]
        table = np.array(terms).reshape(-1, 4)
        index, blocks = table[:, :2].T.astype(np.intp)
        zeros = np.zeros((len(table), 1))
        raw = cls(index, blocks, table[:, 2:3], table[:, 3:], zeros + 1, zeros, zeros)
        # Take out each term's straight part, and give each block unit variance.
        values, x = raw(grid), grid[index] - raw.left
        centered = x - _row_means(x)
        slope = _row_means(values * centered) / _row_means(centered**2)
        values -= slope * x
        level = _row_means(values)
        variance = np.bincount(blocks, _row_means((values - level) ** 2)[:, 0])[blocks, None]
        return replace(raw, scale=_factor(variance), slope=slope, level=level)

    def __call__(self, inputs: Floats) -> Floats:
        x = inputs[self.columns]
        x -= self.left
        inside = np.minimum(np.maximum(x, 0), self.width)
        # In place, this is scale * (inside * (x - inside / 2) / width - slope * x - level).
        x *= inside - self.slope * self.width
        inside *= inside
        x += x
        x -= inside
        x *= self.scale / self.width / 2
        x -= self.level * self.scale
        return x

    def __len__(self) -> int:
        return len(self.columns)

    def take(self, keep: Bools) -> "Curves":
        return Curves(*(values[keep] for values in vars(self).values()))


@dataclass(frozen=True)
class ClippedInputs:
    """Standardized copies of some inputs, held to their bulk, and the squares of the `squared`."""

    columns: Ints
    squared: Ints
    low: Floats
    high: Floats
    mean: Floats
    scale: Floats

    @classmethod
    def on(cls, grid: Floats, columns: Ints, squared: Ints) -> "ClippedInputs":
        """Take the bounds and scales from `grid`. `squared` are places among the `columns`."""
        grid = grid[columns]
        mean = _row_means(grid)
        variance = _row_means((grid - mean) ** 2)
        return cls(columns, squared, grid[:, :1], grid[:, -1:], mean, _factor(variance))

    @property
    def places(self) -> Ints:
        """The place among the `columns` of each factor's input."""
        return np.append(np.arange(len(self.columns)), self.squared)

    def __call__(self, inputs: Floats) -> Floats:
        z = np.minimum(np.maximum(inputs[self.columns], self.low), self.high)
        z -= self.mean
        z *= self.scale
        return np.concatenate([z, z[self.squared] ** 2 - 1])

    def only(self, wanted: Ints) -> tuple["ClippedInputs", Ints]:
        """Keep what some of the factors need, and give those factors' new numbers."""
        places, new = np.unique(self.places[wanted], return_inverse=True)
        is_square = wanted >= len(self.columns)
        squared, order = np.unique(new[is_square], return_inverse=True)
        new[is_square] = len(places) + order
        rest = (values[places] for values in (self.low, self.high, self.mean, self.scale))
        return ClippedInputs(self.columns[places], squared, *rest), new


@dataclass(frozen=True)
class Products:
    """Products of pairs of factors."""

    factors: ClippedInputs
    first: Ints
    second: Ints

    def __call__(self, inputs: Floats) -> Floats:
        z = self.factors(inputs)
        return z[self.first] * z[self.second]

    def __len__(self) -> int:
        return len(self.first)

    def take(self, keep: Bools) -> "Products":
        factors, numbers = self.factors.only(np.append(self.first[keep], self.second[keep]))
        return Products(factors, *numbers.reshape(2, -1))


@dataclass(frozen=True)
class Steps:
    """Jumps where two inputs both pass their cuts; `columns` and `cuts` are ``(terms, 2)``."""

    columns: Ints
    cuts: Floats

    def __call__(self, inputs: Floats) -> Floats:
        passed = inputs[self.columns] > self.cuts[:, :, None]
        return np.where(passed[:, 0] & passed[:, 1], 2.0, 0.0)

    def __len__(self) -> int:
        return len(self.columns)

    def take(self, keep: Bools) -> "Steps":
        return Steps(self.columns[keep], self.cuts[keep])


@dataclass(frozen=True)
class IndexCurves:
    """Curves in weighted sums of the inputs, one sum for each row of `slopes`."""

    slopes: Floats
    curves: Curves

    def __call__(self, inputs: Floats) -> Floats:
        return self.curves(self.slopes @ inputs)

    def __len__(self) -> int:
        return len(self.curves)

    def take(self, keep: Bools) -> "IndexCurves":
        curves = self.curves.take(keep)
        return IndexCurves(
            self.slopes[curves.columns], replace(curves, columns=np.arange(len(curves)))
        )
