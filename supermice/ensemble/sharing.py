"""Work that the named learners share, among themselves and between the folds.

Whatever depends on the predictors alone (scales, knots, neighborhoods) is settled once, on all
the rows. A held-out row's target never reaches the fit that predicts it.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from supermice.arrays import Floats, Ints, indicators
from supermice.ensemble.learner import Task
from supermice.numerics.summaries import center_and_factor, center_and_unit

#: The most cells that a temporary array should hold.
CELLS = 2**21


@dataclass(frozen=True)
class Scaler:
    """Standardizes the columns that vary, and drops the others."""

    columns: Ints
    center: Floats
    scale: Floats

    @classmethod
    def of(cls, X: Floats) -> "Scaler":
        """Measure the columns of `X`."""
        center, factor = (own[:, 0] for own in center_and_factor(np.ascontiguousarray(X.T)))
        columns = np.flatnonzero(factor)
        return cls(columns, center[columns], 1 / factor[columns])

    def __call__(self, X: Floats) -> Floats:
        return (X[:, self.columns] - self.center) / self.scale


def targets(task: Task) -> Floats:
    """Give the numbers to be averaged: the target, or an indicator of each class."""
    return indicators(task.y, task.n_classes) if task.n_classes else task.y


def class_indicators(task: Task) -> Floats:
    """Give the indicators that are worth a regression each. Two classes need only one."""
    return targets(task)[:, 1 if task.n_classes == 2 else 0 :]


def standardize(y: Floats) -> tuple[Floats, float, float]:
    """Give the standardized target, with its center and scale."""
    center, scale = np.ravel(center_and_unit(y))
    # Rounding keeps the last bits, which change with the units, from breaking a tree's ties.
    return np.round((y - center) / scale * 2**30) / 2**30, center, scale


def information(task: Task) -> float:
    """Give a row's mean information about a log odds ratio: p (1 - p), if there are two classes."""
    shares = np.bincount(task.y.astype(np.intp), task.weights) / task.weights.sum()
    return max(1 - shares @ shares, 1e-3) / (2 * (task.n_classes - 1))


def no_folds(task: Task) -> Ints:
    """Give folds that hold no row out, for code that fits each training set and then the whole."""
    return np.full(len(task.y), -1)


def held_out(folds: Ints, predict: Callable[[int, Ints], Floats]) -> Floats:
    """Give each row's prediction by the training set that lacks its fold."""
    places = {fold: np.flatnonzero(folds == fold) for fold in np.unique(folds)}
    values = np.concatenate([predict(fold, rows) for fold, rows in places.items()])
    return values[np.argsort(np.concatenate([*places.values()]))]


def training_weights(weights: Floats | float, folds: Ints, n_sets: int = 0) -> Floats:
    """Give the rows' weights in each training set and, last, in the whole: ``(sets, rows)``.

    `n_sets` is needed where the last folds may be empty.
    """
    return weights * (folds != np.arange(n_sets or folds.max() + 2)[:, None])


def training_sums(by_fold: Floats) -> Floats:
    """Turn each fold's sum into that of the rows outside it, in place.

    The last entry starts as the sum of the rows in no fold, and ends as that of the whole.
    """
    whole = by_fold.sum(axis=0)
    np.subtract(whole, by_fold, out=by_fold)
    by_fold[-1] = whole
    return by_fold


def training_grams(design: Floats, weights: Floats, folds: Ints) -> Floats:
    """Give ``design' diag(weights) design`` for each training set and, last, for the whole.

    Each row is visited once. `weights` may have leading axes, which follow the axis of the sets.
    """
    width, n_sets = design.shape[1], folds.max() + 2
    parts = np.zeros((n_sets, *weights.shape[:-1], width, width))
    step = max(1, CELLS * len(design) // (weights.size * width))
    for fold in range(n_sets - 1) or [-1]:
        inside = np.flatnonzero(folds == fold)
        for first in range(0, len(inside), step):
            rows = inside[first : first + step]
            block = design[rows]
            parts[fold] += (block.T * weights[..., None, rows]) @ block
    return training_sums(parts)


def solve_grams(grams: Floats, penalty: float | Floats) -> Floats:
    """Regress the last column on the others, with a ridge on all but the first: the intercept."""
    width = grams.shape[-1] - 1
    ridge = np.diag(np.append(0, np.broadcast_to(penalty, width - 1)))
    coefs = np.linalg.solve(grams[..., :-1, :-1] + ridge, grams[..., :-1, -1:])
    return np.asarray(coefs[..., 0], dtype=float)


def training_coefs(
    design: Floats, y: Floats, weights: Floats, folds: Ints, penalty: float | Floats
) -> Floats:
    """Give each training set's penalized least squares. The `design` begins with a constant."""
    center = y.mean()
    coefs = solve_grams(
        training_grams(np.column_stack([design, y - center]), weights, folds), penalty
    )
    coefs[..., 0] += center
    return coefs
