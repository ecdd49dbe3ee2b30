"""Newton's method, and draws from the normal approximation to a posterior at its mode."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Generic, TypeVar

import numpy as np
from numpy.random import Generator
from scipy.linalg import lapack

from supermice.arrays import Floats, Ints
from supermice.exceptions import report_fallback

_MAX_STEPS = 100
_MAX_HALVINGS = 50
NOT_CONVERGED = "a likelihood fit did not converge and its last step was used"


class Information:
    """The negative Hessian of a log posterior.

    Attributes
    ----------
    factor : ndarray
        Its lower Cholesky factor.
    """

    factor: Floats

    def solve(self, right: Floats) -> Floats:
        """Multiply by the inverse."""
        return lapack.dpotrs(self.factor, right, lower=True)[0]

    def noise(self, rng: Generator) -> Floats:
        """Draw from the centered normal distribution whose covariance is the inverse."""
        normal = rng.standard_normal(len(self.factor))
        return lapack.dtrtrs(self.factor, normal, lower=True, trans=1)[0]

    def covariance(self) -> Floats:
        """Give the inverse."""
        return lapack.dpotrs(self.factor, np.eye(len(self.factor)), lower=True)[0]


class DenseInformation(Information):
    """Information that is given as a matrix."""

    def __init__(self, matrix: Floats) -> None:
        self.factor = np.asarray(np.linalg.cholesky(matrix), dtype=float)

    @classmethod
    def of_rows(cls, X: Floats, weights: Floats | None, precision: Floats) -> "DenseInformation":
        """Give ``X' diag(weights) X + diag(precision)``."""
        root = X if weights is None else X * np.sqrt(weights)[:, None]
        return cls(root.T @ root + np.diag(precision))


T = TypeVar("T")
InformationT = TypeVar("InformationT", bound=Information, covariant=True)

#: The log posterior at a point, and a function for the gradient and the information there.
Evaluation = tuple[float, Callable[[], tuple[Floats, InformationT]]]


@dataclass(frozen=True)
class Posterior(Generic[InformationT]):
    """A normal approximation to a posterior."""

    mode: Floats
    information: InformationT

    def draw(self, rng: Generator, scale: float = 1.0, zeros: Ints | None = None) -> Floats:
        """Draw with covariance ``scale**2 / information``, given that the `zeros` are zero."""
        drawn = self.mode + scale * self.information.noise(rng)
        if zeros is None or not len(zeros):
            return drawn
        covariance = self.information.covariance()[:, zeros]
        return drawn - covariance @ np.linalg.solve(covariance[zeros], drawn[zeros])


def maximize(
    objective: Callable[[Floats], Evaluation[InformationT]],
    start: Floats,
    tolerance: float = 1e-6,
    near: Floats | None = None,
) -> Posterior[InformationT]:
    """Find the mode of a log posterior, halving each step until it gains.

    Parameters
    ----------
    objective : callable
        Its value is NaN or minus infinity outside the parameter space.
    start : ndarray
        A point inside the parameter space.
    tolerance : float
        The last step is the first that is expected to gain less than this.
    near : ndarray, optional
        The mode of a similar posterior. The search starts there if the objective is finite there.
    """
    with np.errstate(all="ignore"):
        for point in [start] if near is None else [near, start]:
            value, derivatives = objective(point)
            if np.isfinite(value):
                break
        for _ in range(_MAX_STEPS):
            gradient, information = derivatives()
            step = information.solve(gradient)
            if not np.isfinite(step).all():
                raise np.linalg.LinAlgError("Newton's method diverged")
            if gradient @ step < 2 * tolerance:
                return Posterior(point + step, information)
            moved, (trial, derivatives) = line_search(
                objective, point, step, partial(_loses, value)
            )
            if not trial > value:  # Rounding hides any further gain.
                return Posterior(point, information)
            point, value = moved, trial
    report_fallback(NOT_CONVERGED)
    return Posterior(point, information)


def _loses(value: float, step: Floats, evaluation: Evaluation[InformationT]) -> bool:
    return not evaluation[0] >= value


def line_search(
    evaluate: Callable[[Floats], T],
    point: Floats,
    step: Floats,
    is_too_long: Callable[[Floats, T], bool],
) -> tuple[Floats, T]:
    """Halve a step while it `is_too_long` by what its end gives. Give that end and its result."""
    for _ in range(_MAX_HALVINGS):
        result = evaluate(moved := point + step)
        if not is_too_long(step, result):
            break
        step = step / 2
    return moved, result


def step_lengths(loss: Callable[[Floats], Floats], count: int) -> Floats:
    """Halve each of `count` steps until it raises no `loss`. Lengths have the shape (count, 1)."""
    length = np.ones((count, 1))
    before = loss(0 * length)
    for _ in range(_MAX_HALVINGS):
        worse = ~(loss(length) <= before)
        if not worse.any():
            break
        length[worse] /= 2
    return length


def bisect(
    side: Callable[[Floats], Floats], low: Floats, high: Floats, steps: int
) -> tuple[Floats, Floats]:
    """Narrow many intervals at once. `side` is positive below the point that each holds."""
    for _ in range(steps):
        signs = side(middle := (low + high) / 2)
        low, high = np.where(signs >= 0, middle, low), np.where(signs <= 0, middle, high)
    return low, high
