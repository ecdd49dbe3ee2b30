"""Curves, products and threshold rules. Each maps ``(inputs, rows)`` to ``(terms, rows)``.

Beyond the bulk of the data a curve is a straight line and the others are flat, so no term grows
faster than linearly.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from supermice.arrays import Floats, Ints

_LEVELS = np.linspace(0, 1, 64)
#: An input is skewed if one side of its median is this many times as long as the other.
_SKEWED = 1.7
_CHUNK = 1024


def quantiles(inputs: Floats) -> Floats:
    """Summarise the bulk of each row of `inputs` by evenly spaced order statistics.

    The bulk omits the outer hundredths. In a long tail it ends sooner: one interquartile range
    beyond the quartile, or with ten rows to go.
    """
    n = inputs.shape[1]
    outer, deep = min(max(0.01 * n, 2), (n - 1) / 4), min(10, n // 4)
    ordered = np.sort(inputs, axis=1)
    grid = ordered[:, np.rint(outer + _LEVELS * (n - 1 - 2 * outer)).astype(np.intp)]
    lower, upper = ordered[:, n // 4], ordered[:, -1 - n // 4]
    low = np.minimum(2 * lower - upper, ordered[:, deep])
    high = np.maximum(2 * upper - lower, ordered[:, -1 - deep])
    return np.minimum(np.maximum(grid, low[:, None]), high[:, None])


def in_chunks(function: Callable[[Floats], Floats], inputs: Floats) -> Floats:
    """Apply `function` to so few rows at a time that its intermediate arrays stay in the cache."""
    n = inputs.shape[1]
    if n <= 2 * _CHUNK:
        return function(inputs)
    first = function(inputs[:, :_CHUNK])
    result = np.empty((len(first), n))
    result[:, :_CHUNK] = first
    for start in range(_CHUNK, n, _CHUNK):
        result[:, start : start + _CHUNK] = function(inputs[:, start : start + _CHUNK])
    return result


def _row_means(values: Floats) -> Floats:
    return values.sum(axis=1, keepdims=True) / values.shape[1]


def _straight_part(values: Floats, x: Floats) -> tuple[Floats, Floats, Floats]:
    """Regress each row of `values` on that of `x`: the slope, level and mean squared residual."""
    centred = x - _row_means(x)
    slope = _row_means(values * centred) / _row_means(centred**2)
    rest = values - slope * x
    level = _row_means(rest)
    return slope, level, _row_means((rest - level) ** 2)


@dataclass(frozen=True)
class Curves:
    """Quadratic splines. A term's slope rises evenly over one interval and is constant outside.

    An input has three blocks: a parabola over its whole bulk, one over each half of it, and one
    term for each interval between quantiles. Equal priors on the last make the slope a random walk
    in the input's *rank*, so a long thin tail is nearly straight.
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
        """Place curves on some rows of `grid`, the inputs' `quantiles`."""
        at = [round(j * (len(_LEVELS) - 1) / n_intervals) for j in range(n_intervals + 1)]
        terms: list[tuple[int, int, float, float]] = []
        block = 0
        for column in columns.tolist():
            knots = grid[column, at].tolist()
            spans = [(a, b - a) for a, b in pairwise(knots) if b - a > 1e-6]
            low, high = knots[0], knots[-1]
            groups = [[(low, high - low)], spans][: len(spans)]
            if len(spans) > 3:
                middle = spans[len(spans) // 2][0]
                groups.append([(low, middle - low), (middle, high - middle)])
            for group in groups:
                terms += [(column, block, left, width) for left, width in group]
                block += 1
        table = np.array(terms).reshape(-1, 4)
        index, blocks = table[:, :2].T.astype(np.intp)
        zeros = np.zeros((len(table), 1))
        raw = cls(index, blocks, table[:, 2:3], table[:, 3:], zeros + 1, zeros, zeros)
        # Take out each term's straight part, and give each block unit variance.
        values, x = raw(grid), grid[index] - raw.left
        slope, level, squares = _straight_part(values, x)
        variance = np.bincount(blocks, squares[:, 0])[blocks, None]
        scale = (variance > 1e-12) / np.sqrt(variance + 1e-12)
        return replace(raw, scale=scale, slope=slope, level=level)

    def __call__(self, inputs: Floats) -> Floats:
        x = inputs[self.columns]
        x -= self.left
        inside = np.clip(x, 0, self.width)
        # In place, this is scale * (inside * (x - inside / 2) / width - slope * x - level).
        x *= inside - self.slope * self.width
        inside *= inside
        x += x
        x -= inside
        x *= self.scale / self.width / 2
        x -= self.level * self.scale
        return x


@dataclass(frozen=True)
class Logarithms:
    """For each skewed input, the shifted logarithm that makes it symmetric, less its straight part.

    Effects of incomes and the like are often straight on that scale. A spline would need sharp
    bends at the short end to follow one, and would then expect as much of the long tail.
    """

    columns: Ints
    start: Floats
    unit: Floats
    line: Floats

    @classmethod
    def on(cls, grid: Floats, columns: Ints) -> "Logarithms":
        """Choose among some rows of `grid`, the inputs' `quantiles`."""
        low, middle, high = grid[columns, 3], grid[columns, 31:33].mean(axis=1), grid[columns, -4]
        short, long = np.sort([middle - low, high - middle], axis=0)
        keep = long > _SKEWED * short + 1e-6
        short, long, rises = short[keep], long[keep], (high + low > 2 * middle)[keep]
        shift = np.maximum(short**2 / (long - short), 0.02 * long)
        start, unit = np.where(rises, low[keep], high[keep]), np.where(rises, shift, -shift)
        raw = cls(columns[keep], start[:, None], unit[:, None], np.eye(3)[0].reshape(3, 1, 1))
        values, x = raw(grid), grid[raw.columns]
        slope, level, squares = _straight_part(values, x)
        spread = np.sqrt(squares + 1e-6)
        return replace(raw, line=np.array([1 / spread, -slope / spread, -level / spread]))

    def __call__(self, inputs: Floats) -> Floats:
        x = inputs[self.columns]
        scale, slope, level = self.line
        # Past the short end, the logarithm stops half-way to its pole.
        return scale * np.log1p(np.maximum((x - self.start) / self.unit, -0.5)) + slope * x + level


@dataclass(frozen=True)
class Factors:
    """Standardised copies of some inputs, held to their bulk, and the squares of the first few."""

    columns: Ints
    low: Floats
    high: Floats
    mean: Floats
    scale: Floats
    n_squares: int

    @classmethod
    def on(cls, grid: Floats, columns: Ints, n_squares: int) -> "Factors":
        """Take the bounds and scales from `grid`, the inputs' `quantiles`."""
        grid = grid[columns]
        mean = _row_means(grid)
        variance = _row_means((grid - mean) ** 2)
        scale = (variance > 1e-12) / np.sqrt(variance + 1e-12)
        return cls(columns, grid[:, :1], grid[:, -1:], mean, scale, n_squares)

    def __call__(self, inputs: Floats) -> Floats:
        values = np.empty((len(self.columns) + self.n_squares, inputs.shape[1]))
        z = np.clip(inputs[self.columns], self.low, self.high, out=values[: len(self.columns)])
        z -= self.mean
        z *= self.scale
        values[len(z) :] = z[: self.n_squares] ** 2 - 1
        return values


@dataclass(frozen=True)
class Products:
    """Products of pairs of factors."""

    factors: Factors
    first: Ints
    second: Ints

    def __call__(self, inputs: Floats) -> Floats:
        z = self.factors(inputs)
        return z[self.first] * z[self.second]


@dataclass(frozen=True)
class Rules:
    """Indicators that two inputs both pass their cuts; `columns` and `cuts` are ``(terms, 2)``."""

    columns: Ints
    cuts: Floats

    def __call__(self, inputs: Floats) -> Floats:
        passed = inputs[self.columns] > self.cuts[:, :, None]
        return np.where(passed[:, 0] & passed[:, 1], 2.0, 0.0)
