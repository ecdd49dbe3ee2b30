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

    @property
    def within(self) -> float:
        """The variance of a row around its groups' effects."""
        return self.noise + self.serial


class _Serial:
    """The serial process's precision, given rows with some `weights`, as a Cholesky factor."""

    def __init__(self, structure: Structure, variances: Variances, weights: Floats | float) -> None:
        self._given = structure, variances, weights
        diagonal, beside, before = self._precision()
        self._pivots, self._multipliers, _ = lapack.dpttrf(diagonal, beside, True, True)
        #: What the rows add to the log determinant.
        self.gain = np.log(self._pivots).sum() - before

    def _precision(self) -> tuple[Floats, Floats, float]:
        """Give the two diagonals, and the log determinant before any row is seen."""
        structure, variances, weights = self._given
        gaps, which = structure.gaps
        carried = variances.rho**gaps
        precision = 1 / (variances.serial * np.maximum(1 - carried**2, 1e-9))
        diagonal = precision[which] + weights
        diagonal[:-1] += (carried**2 * precision)[which[1:]]
        return diagonal, (-carried * precision)[which[1:]], np.log(precision)[which].sum()

    def mean(self, weighted: Floats) -> Floats:
        """Give the process's mean, given the rows' `weighted` values."""
        columns = np.atleast_2d(weighted).T
        return lapack.dpttrs(self._pivots, self._multipliers, columns)[0].T.reshape(weighted.shape)

    def draw(self, weighted: Floats, rng: Generator) -> Floats:
        """Draw the process, given the rows' `weighted` values."""
        noise = np.sqrt(self._pivots) * rng.standard_normal(weighted.shape)
        noise[..., 1:] += self._multipliers * noise[..., :-1]
        noise += weighted
        return self.mean(noise)

    def marginal_precisions(self) -> Floats:
        """Give the precision of the process in each row."""
        diagonal, beside, _ = self._precision()
        return self._pivots + lapack.dpttrf(diagonal[::-1], beside[::-1])[0][::-1] - diagonal


class Covariance:
    """The covariance of the rows that are `seen`. Its inverse is zero in the others."""

    def __init__(self, structure: Structure, variances: Variances, seen: Bools) -> None:
        self.structure, self.variances = structure, variances
        self._weights = seen / variances.noise
        self.log_determinant = np.count_nonzero(seen) * np.log(variances.noise)
        if variances.serial:
            self._serial = _Serial(structure, variances, self._weights)
            self.log_determinant += self._serial.gain
        #: For each component: its level, V⁻¹z under the earlier ones, and its effects' precision.
        self._updates: list[tuple[int, Floats, Floats]] = []
        for level, loading in variances.components:
            z = np.broadcast_to(loading, seen.shape)
            solved = self.solve(z)
            precision = 1 + np.maximum(self.structure.sums(level, solved * z), 0)
            self._updates.append((level, solved, precision))
            self.log_determinant += np.log(precision).sum()

    def solve(self, values: Floats) -> Floats:
        """Multiply by the inverse."""
        solved = values * self._weights
        if self.variances.serial:
            solved -= self._weights * self._serial.mean(solved)
        for level, direction, precision in self._updates:
            sums = self.structure.sums(level, direction * values)
            change = self.structure.repeated(level, sums / precision)
            change *= direction
            solved -= change
        return solved

    def precisions(self) -> Floats:
        """Give the inverse's diagonal: each row's precision given the others."""
        precisions = self._weights.copy()
        if self.variances.serial:
            precisions -= self._weights**2 / self._serial.marginal_precisions()
        for level, direction, precision in self._updates:
            precisions -= direction**2 / self.structure.repeated(level, precision)
        return np.maximum(precisions, 1e-12)

    def draw_effects(self, residuals: Floats, rng: Generator) -> list[Floats]:
        """Draw each component's effects given the `residuals`, and give each row its own."""
        effects: list[Floats] = []
        pairs = zip(self._updates[::-1], self.variances.components[::-1], strict=True)
        for (level, direction, precision), (_, loading) in pairs:
            total = self.structure.sums(level, direction * residuals)
            drawn = (total + np.sqrt(precision) * rng.standard_normal(total.shape)) / precision
            effects.insert(0, self.structure.repeated(level, drawn))
            residuals = residuals - loading * effects[0]
        return effects

    def draw_unseen(self, residuals: Floats, rng: Generator) -> Floats:
        """Give the `residuals`, with a joint draw in the rows that are not seen."""
        pairs = zip(self.variances.components, self.draw_effects(residuals, rng), strict=True)
        shared = sum((loading * own for (_, loading), own in pairs), np.zeros(residuals.shape))
        if self.variances.serial:
            shared += self._serial.draw(self._weights * (residuals - shared), rng)
        shared += np.sqrt(self.variances.noise) * rng.standard_normal(residuals.shape)
        return np.where(self._weights > 0, residuals, shared)

    def simulate(self, count: int, rng: Generator) -> Floats:
        """Draw `count` vectors whose covariance is the inverse."""
        variances, shape = self.variances, (count, len(self._weights))
        values = np.zeros(shape)
        for level, loading in variances.components[::-1]:
            effects = rng.standard_normal((count, len(self.structure.starts[level])))
            values += loading * self.structure.repeated(level, effects)
        if variances.serial:
            values += _Serial(self.structure, variances, 0.0).draw(np.broadcast_to(0.0, shape), rng)
        values += np.sqrt(variances.noise) * rng.standard_normal(shape)
        return self.solve(values)
