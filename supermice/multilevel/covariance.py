"""The covariance of rows that share random effects and a serial process.

It is ``noise * I + serial * rho ** |t - s| + sum of z z'`` over components z, each of which has one
standard normal effect for each group of a nested level. The serial part has a tridiagonal inverse,
and each component is a rank-one update within its groups, so everything takes linear time.
Vectors have the rows on their last axis, in the order of the `Structure`.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from scipy.linalg import lapack

from supermice.arrays import Bools, Floats
from supermice.multilevel.structure import Structure


class Component(NamedTuple):
    """A nested level, and what its effect is multiplied by in each row."""

    level: int
    loading: Floats | float


@dataclass(frozen=True)
class Variances:
    """The parameters of a covariance. The components go from the innermost level outwards."""

    noise: float
    components: tuple[Component, ...]
    serial: float = 0.0
    rho: float = 0.0


class Covariance:
    """The covariance of the rows that are `seen`. Its inverse is zero in the others."""

    def __init__(self, structure: Structure, variances: Variances, seen: Bools) -> None:
        self.structure, self.variances = structure, variances
        self._weights = seen / variances.noise
        self.log_determinant = np.count_nonzero(seen) * np.log(variances.noise)
        if variances.serial:
            diagonal, beside, log_determinant = self._serial_precision()
            self._pivots, self._multipliers, _ = lapack.dpttrf(diagonal, beside)
            self.log_determinant += np.log(self._pivots).sum() - log_determinant
        #: For each component: its level, V⁻¹z under the earlier ones, and its effects' precision.
        self._updates: list[tuple[int, Floats, Floats]] = []
        for level, loading in variances.components:
            z = np.broadcast_to(loading, seen.shape)
            solved = self.solve(z)
            precision = 1 + np.maximum(self._sums(level, solved * z), 0)
            self._updates.append((level, solved, precision))
            self.log_determinant += np.log(precision).sum()

    def _serial_precision(self) -> tuple[Floats, Floats, float]:
        """Give the process's precision given the rows, and the log determinant of that before."""
        gaps, which = self.structure.gaps
        carried = self.variances.rho**gaps
        precision = 1 / (self.variances.serial * np.maximum(1 - carried**2, 1e-9))
        diagonal = precision[which] + self._weights
        diagonal[:-1] += (carried**2 * precision)[which[1:]]
        return diagonal, (-carried * precision)[which[1:]], np.log(precision)[which].sum()

    def _sums(self, level: int, values: Floats) -> Floats:
        return np.add.reduceat(values, self.structure.starts[level], axis=-1)

    def _spread(self, level: int, values: Floats) -> Floats:
        return np.repeat(values, self.structure.sizes[level], axis=-1)

    def _smooth(self, weighted: Floats) -> Floats:
        columns = np.atleast_2d(weighted).T
        return lapack.dpttrs(self._pivots, self._multipliers, columns)[0].T.reshape(weighted.shape)

    def solve(self, values: Floats, up_to: int | None = None) -> Floats:
        """Multiply by the inverse: that without the levels outside `up_to`, if it is given."""
        solved = values * self._weights
        if self.variances.serial:
            solved -= self._weights * self._smooth(solved)
        for level, direction, precision in self._updates:
            if up_to is None or level <= up_to:
                change = self._spread(level, self._sums(level, direction * values) / precision)
                change *= direction
                solved -= change
        return solved

    def precisions(self) -> Floats:
        """Give the inverse's diagonal: each row's precision given the others."""
        precisions = self._weights.copy()
        if self.variances.serial:
            diagonal, beside, _ = self._serial_precision()
            backward = lapack.dpttrf(diagonal[::-1], beside[::-1])[0][::-1]
            precisions -= self._weights**2 / (self._pivots + backward - diagonal)
        for level, direction, precision in self._updates:
            precisions -= direction**2 / self._spread(level, precision)
        return np.maximum(precisions, 1e-12)

    def draw_effects(self, residuals: Floats, rng: Generator) -> list[Floats]:
        """Draw each component's effects given the `residuals`, and give each row its own."""
        effects: list[Floats] = []
        pairs = zip(self._updates[::-1], self.variances.components[::-1], strict=True)
        for (level, direction, precision), (_, loading) in pairs:
            total = self._sums(level, direction * residuals)
            drawn = (total + np.sqrt(precision) * rng.standard_normal(total.shape)) / precision
            effects.insert(0, self._spread(level, drawn))
            residuals = residuals - loading * effects[0]
        return effects

    def draw_unseen(self, residuals: Floats, rng: Generator) -> Floats:
        """Give the `residuals`, with a joint draw in the rows that are not seen."""
        shared = np.zeros(residuals.shape)
        effects = self.draw_effects(residuals, rng)
        for (_, loading), own in zip(self.variances.components, effects, strict=True):
            shared += loading * own
        if self.variances.serial:
            noise = np.sqrt(self._pivots) * rng.standard_normal(residuals.shape)
            noise[..., 1:] += self._multipliers * noise[..., :-1]
            shared += self._smooth(self._weights * (residuals - shared) + noise)
        shared += np.sqrt(self.variances.noise) * rng.standard_normal(residuals.shape)
        return np.where(self._weights > 0, residuals, shared)

    def simulate(self, count: int, rng: Generator) -> Floats:
        """Draw `count` vectors whose covariance is the inverse."""
        shape = (count, len(self._weights))
        prior = Covariance(self.structure, self.variances, np.zeros(shape[1], dtype=bool))
        return self.solve(prior.draw_unseen(np.zeros(shape), rng))
