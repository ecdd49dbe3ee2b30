"""The posterior of the variances, with the random effects integrated out."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from scipy.optimize import Bounds, minimize
from scipy.special import expit
from statsmodels.tools.numdiff import approx_hess1

from supermice.arrays import Bools, Floats, Ints
from supermice.multilevel.covariance import Component, Covariance, Variances
from supermice.multilevel.structure import Structure

#: A standard deviation is this times the sinh of its parameter: a logarithm that passes through 0.
_SMALL = 0.03
#: The least variance of the noise, for a response of variance 1.
_LEAST_NOISE = 1e-7
#: The variances are learned from whole units with about this many rows at most.
MOST_ROWS = 20_000
#: Steps of elliptical slice sampling for one draw, and the width of their ellipses.
_STEPS, _WIDTH = 4, 1.2


class Slope(NamedTuple):
    """A random slope: its level, its standardized values, and whether it covaries with others."""

    level: int
    values: Floats
    correlated: bool = True


def _deviations(sizes: Floats) -> Floats:
    return _SMALL * np.sinh(sizes)


@dataclass(frozen=True, eq=False)
class Parameters:
    """The map from unbounded parameters to the `Variances` of a standardized response.

    They are the log variance of the noise; if `serial`, the logit of the autocorrelation; and then
    the sizes: the serial part's standard deviation, if any, and each level's Cholesky factor.
    """

    structure: Structure
    slopes: Sequence[Slope]
    serial: bool

    def _columns(self, level: int) -> list[list[int]]:
        """List the columns of a level's Cholesky factor, by their slopes. The intercept is -1."""
        own = [j for j, slope in enumerate(self.slopes) if slope.level == level]
        joint = [-1, *(j for j in own if self.slopes[j].correlated)]
        return [*(joint[k:] for k in range(len(joint))), *([j] for j in own if j not in joint)]

    def _entries(self) -> list[tuple[int, list[int]]]:
        return [(k, own) for k in range(len(self.structure.nested)) for own in self._columns(k)]

    def _join(self, noise: float, logit: float, sizes: Floats) -> Floats:
        return np.r_[noise, [logit] * self.serial, sizes]

    def _split(self, point: Floats) -> tuple[float, float, Floats]:
        return point[0], point[1] if self.serial else 0.0, point[1 + self.serial :]

    def start(self) -> Floats:
        """Give a point with some of every variance."""
        entries = [
            (j == own[0]) * (0.5 if j < 0 else 0.15) for _, own in self._entries() for j in own
        ]
        return self._join(-1.0, 0.0, np.arcsinh(np.array([0.4] * self.serial + entries) / _SMALL))

    def bounds(self) -> Bounds:
        """Give the limits within which the mode is looked for."""
        most = np.full_like(self._split(self.start())[2], 7)
        return Bounds(self._join(-17, -7, -most), self._join(6, 7, most))

    def factors(self, point: Floats) -> list[dict[int, float]]:
        """Give what each component's effect adds to the intercept, at -1, and to each slope."""
        entries = iter(_deviations(self._split(point)[2])[self.serial :])
        return [{j: next(entries) for j in own} for _, own in self._entries()]

    def variances(self, point: Floats) -> Variances:
        noise, logit, sizes = self._split(point)
        components = tuple(
            Component(level, sum(v if j < 0 else v * self.slopes[j].values for j, v in own.items()))
            for (level, _), own in zip(self._entries(), self.factors(point), strict=True)
        )
        variances = Variances(np.exp(noise) + _LEAST_NOISE, components)
        if not self.serial:
            return variances
        serial = _deviations(sizes[0]) ** 2 + _LEAST_NOISE
        return replace(variances, serial=float(serial), rho=expit(logit))

    def log_prior(self, point: Floats) -> float:
        """Standard deviations are half normal, with the response's own as their scale."""
        noise, logit, sizes = self._split(point)
        log = np.sum(np.log(np.cosh(sizes)) - _deviations(sizes) ** 2 / 2)
        return float(log + (noise - np.exp(noise)) / 2 - logit**2 / 8)

    def take(self, places: Ints) -> "Parameters":
        """Keep the rows at some places."""
        slopes = [slope._replace(values=slope.values[places]) for slope in self.slopes]
        return Parameters(self.structure.take(places), slopes, self.serial)

    def log_posterior(self, residuals: Floats, seen: Bools) -> Callable[[Floats], float]:
        """Give the density for `residuals`, ``(responses, rows)``, that share their variances."""
        own, stride = self, np.count_nonzero(seen) // MOST_ROWS + 1
        if stride > 1:
            units = self.structure.nested[0]
            numbers = units.codes if units.count > 50 * stride else self.structure.positions() // 50
            places = np.flatnonzero(numbers % stride == 0)
            own, residuals, seen = self.take(places), residuals[:, places], seen[places]

        def density(point: Floats) -> float:
            if np.abs(point).max() > 18:
                return -1e15
            covariance = Covariance(own.structure, own.variances(point), seen)
            squares = np.vdot(residuals, covariance.solve(residuals)) / len(residuals)
            return own.log_prior(point) - (covariance.log_determinant + squares) / 2

        return density


@dataclass(frozen=True)
class SliceSampler:
    """A sampler's position, and a normal approximation to the posterior that guides its steps."""

    point: Floats
    mode: Floats
    root: Floats

    @classmethod
    def at_mode(
        cls, density: Callable[[Floats], float], start: Floats, bounds: Bounds
    ) -> "SliceSampler":
        """Find the mode, and the curvature there."""
        options = {"maxiter": 60, "eps": 1e-5, "ftol": 1e-2 / (1 + abs(density(start)))}
        mode = minimize(lambda at: -density(at), start, bounds=bounds, options=options).x
        sizes, axes = np.linalg.eigh(-approx_hess1(mode, density, epsilon=0.005))
        return cls(mode, mode, _WIDTH * axes / np.sqrt(np.maximum(sizes, 0.5)))

    def step(self, density: Callable[[Floats], float], rng: Generator) -> "SliceSampler":
        """Move by elliptical slice sampling (Nishihara, Murray and Adams 2014)."""

        def excess(z: Floats) -> float:
            return density(self.mode + self.root @ z) + float(z @ z) / 2

        z = np.asarray(np.linalg.solve(self.root, self.point - self.mode), dtype=float)
        height = excess(z)
        for _ in range(_STEPS):
            level, other = height - rng.standard_exponential(), rng.standard_normal(len(z))
            angle = rng.uniform(0, 2 * np.pi)
            low, high = angle - 2 * np.pi, angle
            while high - low > 1e-6:
                tried = z * np.cos(angle) + other * np.sin(angle)
                if (reached := excess(tried)) > level:
                    z, height = tried, reached
                    break
                low, high = (angle, high) if angle < 0 else (low, angle)
                angle = rng.uniform(low, high)
        return replace(self, point=self.mode + self.root @ z)
