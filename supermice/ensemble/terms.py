"""Curves, products and threshold rules. Each maps ``(predictors, rows)`` to ``(terms, rows)``.

Beyond the bulk of the data a curve is a straight line and the others are flat, so no term grows
faster than linearly.
"""

from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from supermice.arrays import Floats, Ints
from supermice.ensemble.penalised import T

_GRID = 64


def quantiles(inputs: Floats) -> Floats:
    """Summarise each row of `inputs` by evenly spaced order statistics, without the extremes."""
    n = inputs.shape[1]
    outer = min(max(T["lo"] * n, 2), (n - 1) / 4)
    return np.sort(inputs, axis=1)[:, np.rint(np.linspace(outer, n - 1 - outer, _GRID)).astype(int)]


@dataclass(frozen=True)
class Curves:
    """Quadratic splines. A term's slope rises evenly over one interval and is constant outside.

    A predictor has two blocks: a parabola over its whole range, and one term for each interval
    between quantiles. Equal priors on those make the slope a random walk in the predictor's
    *rank*, so a long thin tail is nearly straight.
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
        """Place curves on some rows of `grid`, the predictors' `quantiles`."""
        at = np.rint(np.linspace(0, _GRID - 1, n_intervals + 1)).astype(int)
        terms: list[tuple[int, int, float, float]] = []
        block = 0
        for column in columns:
            knots = grid[column, at].tolist()
            spans = [(a, b - a) for a, b in pairwise(knots) if b - a > 1e-6]
            for group in ([(knots[0], knots[-1] - knots[0])], spans)[: len(spans)]:
                terms += [(column, block, left, width) for left, width in group]
                block += 1
        table = np.array(terms).reshape(-1, 4)
        index, blocks = table[:, :2].T.astype(np.intp)
        zeros = np.zeros((len(table), 1))
        raw = cls(index, blocks, table[:, 2:3], table[:, 3:], zeros + 1, zeros, zeros)
        # Take out each term's straight part, and give each block unit variance.
        values, x = raw(grid), grid[index] - raw.left
        centred = x - x.mean(axis=1, keepdims=True)
        slope = ((values * centred).sum(axis=1) / (centred**2).sum(axis=1))[:, None]
        values -= slope * x
        level = values.mean(axis=1, keepdims=True)
        variance = np.bincount(blocks, ((values - level) ** 2).mean(axis=1))[blocks, None]
        scale = np.where(variance > 1e-12, 1 / np.sqrt(variance + 1e-12), 0)
        return replace(raw, scale=scale, slope=slope, level=level)

    def __call__(self, inputs: Floats) -> Floats:
        x = inputs[self.columns]
        x -= self.left
        inside = np.minimum(np.maximum(x, 0), self.width)
        values = inside * -0.5
        values += x
        values *= inside
        x *= self.slope * self.width
        values -= x
        values *= self.scale / self.width
        values -= self.level * self.scale
        return values


@dataclass(frozen=True)
class Factors:
    """Bounded, standardised copies of some predictors, and the squares of the first few."""

    columns: Ints
    low: Floats
    high: Floats
    mean: Floats
    scale: Floats
    n_squares: int

    @classmethod
    def on(cls, grid: Floats, columns: Ints, n_squares: int) -> "Factors":
        """Take the bounds and scales from `grid`, the predictors' `quantiles`."""
        grid = grid[columns]
        spread = grid.std(axis=1, keepdims=True)
        scale = np.where(spread > 1e-6, 1 / (spread + 1e-12), 0)
        return cls(columns, grid[:, :1], grid[:, -1:], grid.mean(axis=1)[:, None], scale, n_squares)

    def __call__(self, inputs: Floats) -> Floats:
        z = np.minimum(np.maximum(inputs[self.columns], self.low), self.high)
        z -= self.mean
        z *= self.scale
        return np.concatenate([z, z[: self.n_squares] ** 2 - 1])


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
    """Indicators that two predictors both pass their cuts; ``(terms, 2)`` columns and cuts."""

    columns: Ints
    cuts: Floats

    def __call__(self, inputs: Floats) -> Floats:
        passed = inputs[self.columns] > self.cuts[:, :, None]
        return 2.0 * (passed[:, 0] & passed[:, 1])
