"""The generalised additive model, with a penalized natural cubic spline in each predictor."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from supermice.arrays import Floats, Ints
from supermice.ensemble.learner import Predictor, Task
from supermice.ensemble.linear import AllFoldsAtOnce, cross_fit_basis, slight_penalty
from supermice.ensemble.sharing import Scaler, information
from supermice.exceptions import SettingError

#: A predictor with fewer distinct values than this enters as a straight line.
FEWEST_VALUES = 5


def _cubes(x: Floats, knots: Floats) -> Floats:
    """Give ``|x - knot|³`` as ``(predictors, knots, rows)``."""
    distance = np.abs(x[:, None, :] - knots[:, :, None])
    return distance * distance * distance


@dataclass(frozen=True)
class _Splines:
    """The predictors, followed by curves whose squared coefficients add up to the penalty."""

    scaler: Scaler
    curved: Ints
    knots: Floats
    transform: Floats

    def __call__(self, X: Floats) -> Floats:
        X = self.scaler(X)
        curves = self.transform @ _cubes(X.T[self.curved], self.knots)
        return np.vstack([X.T, *curves]).T


@dataclass(frozen=True)
class GAM(AllFoldsAtOnce):
    """An additive model of smoothing splines, with a logistic link for classes.

    A spline is ``a + b x + sum(d |x - knot|³)`` with ``sum(d) = sum(d knot) = 0``, which is
    straight beyond the outer knots. Its penalty is the integral of its squared second derivative.

    Parameters
    ----------
    df : float
        Each spline's degrees of freedom, the trace of its smoother less one; a line has 1.
    """

    name = "gam"
    df: float = 4

    def __post_init__(self) -> None:
        if not 1 < self.df <= 20:
            raise SettingError(f"gam needs a df above 1 and at most 20, not {self.df!r}.")

    def cross_fit(self, task: Task, folds: Ints, rng: Generator) -> tuple[Predictor, Floats]:
        splines = self._splines(task)
        n_curves = splines.transform.shape[0] * splines.transform.shape[1]
        penalty = np.repeat([slight_penalty(task), 1], [len(splines.scaler.columns), n_curves])
        return cross_fit_basis(task, folds, splines, penalty)

    def _splines(self, task: Task) -> _Splines:
        scaler = Scaler.of(task.X)
        X = scaler(task.X).T
        values = [np.unique(column) for column in X]
        curved = np.flatnonzero([len(distinct) >= FEWEST_VALUES for distinct in values])
        levels = np.linspace(0, 1, int(self.df) + 4)
        knots = np.empty((len(curved), len(levels)))
        for row, column in enumerate(curved):
            at = values[column]
            quantiles = np.interp(levels * (len(at) - 1), np.arange(len(at)), at)
            # A little even spacing keeps the knots of a very skewed predictor apart.
            knots[row] = 0.98 * quantiles + 0.02 * (at[0] + levels * (at[-1] - at[0]))

        lines = np.stack([np.ones_like(knots), knots], axis=2)
        natural = np.linalg.qr(lines, mode="complete")[0][:, :, 2:].swapaxes(1, 2)
        roughness = natural @ _cubes(knots, knots) @ natural.swapaxes(1, 2)
        transform = np.linalg.solve(np.linalg.cholesky(roughness), natural)

        # With the line taken out, a smoother's trace is 2 + sum(size / (size + penalty)).
        X = X[curved][:, None]
        design = np.concatenate([np.ones_like(X), X, transform @ _cubes(X[:, 0], knots)], axis=1)
        weights = task.weights * (information(task) if task.n_classes else 1)
        gram = (design * weights) @ design.swapaxes(1, 2)
        explained = gram[:, 2:, :2] @ np.linalg.solve(gram[:, :2, :2], gram[:, :2, 2:])
        sizes = np.linalg.eigvalsh(gram[:, 2:, 2:] - explained)
        sizes = np.maximum(sizes, 1e-10 * np.einsum("pii->p", gram[:, 2:, 2:])[:, None])
        penalty = sizes[:, -int(self.df), None]
        for _ in range(6):
            kept = sizes / (sizes + penalty)
            excess = kept.sum(axis=1) - (self.df - 1)
            penalty = penalty * np.exp((excess / (kept * (1 - kept)).sum(1)).clip(-2, 2))[:, None]
        return _Splines(scaler, curved, knots, transform / np.sqrt(penalty[:, :, None]))
