"""Ridge and lasso regression, each choosing its penalty within its own training rows."""

import warnings
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.random import Generator
from scipy.optimize import Bounds, minimize
from scipy.special import log_softmax
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import RidgeCV, lasso_path

from supermice.arrays import Floats, Ints
from supermice.ensemble.learner import Learner, Predictor, Task
from supermice.ensemble.linear import Mean, cross_fit_basis, predict_classes, predict_linear
from supermice.ensemble.sharing import (
    Scaler,
    class_indicators,
    no_folds,
    standardize,
    targets,
    training_grams,
)
from supermice.ensemble.stack import held_out_fit_of, losses, make_folds
from supermice.exceptions import SettingError

INNER_FOLDS = 5


@dataclass(frozen=True)
class _Penalized(Learner):
    penalty: float | None = None

    def __post_init__(self) -> None:
        if self.penalty is not None and not self.penalty > 0:
            raise SettingError(f"{self.name} needs a positive penalty, not {self.penalty!r}.")


def nothing_to_learn(task: Task, scaler: Scaler) -> bool:
    """Say whether no predictor varies, or the target does not, or the rows are too few."""
    return not len(scaler.columns) or len(task.y) < 3 or np.ptp(task.y) == 0


def _log_loss(task: Task, folds: Ints, scaler: Scaler, penalty: float) -> float:
    held_out = cross_fit_basis(task, folds, scaler, penalty)[1]
    return float(task.weights @ losses(task, held_out_fit_of(task, held_out)))


@dataclass(frozen=True)
class Ridge(_Penalized):
    """Linear or logistic regression with a penalty on the squared standardized slopes.

    Parameters
    ----------
    penalty : float, optional
        Multiplies the squares, beside the sum of squared errors or the deviance. By default it is
        chosen by leave-one-out error, or for classes by 5-fold log loss.
    """

    name = "ridge"

    def fit(self, task: Task, rng: Generator) -> Predictor:
        scaler, penalty = Scaler.of(task.X), self.penalty
        if nothing_to_learn(task, scaler):
            return Mean().fit(task, rng)
        if penalty is None and task.n_classes:
            folds = make_folds(task, INNER_FOLDS, rng)
            penalties = len(task.y) * np.logspace(-4, 1, 8)
            penalty = min(penalties.tolist(), key=partial(_log_loss, task, folds, scaler))
        elif penalty is None:
            search = RidgeCV(len(task.y) * np.logspace(-5, 2, 15))
            penalty = search.fit(scaler(task.X), task.y, task.weights).alpha_
        return cross_fit_basis(task, no_folds(task), scaler, penalty)[0]


@dataclass(frozen=True)
class Lasso(_Penalized):
    """Linear or logistic regression with a penalty on the absolute standardized slopes.

    Parameters
    ----------
    penalty : float, optional
        Multiplies the absolute slopes, beside half the mean squared error of the standardized
        target, or the mean log loss. By default it is chosen by 5-fold cross-validation. For
        classes that uses least squares on their indicators, whose penalty has the same scale and
        whose path is many times quicker.
    """

    name = "lasso"

    def fit(self, task: Task, rng: Generator) -> Predictor:
        scaler = Scaler.of(task.X)
        if nothing_to_learn(task, scaler):
            return Mean().fit(task, rng)
        X = scaler(task.X)
        penalties, path, best = self.path(task, X, rng)
        if task.n_classes:
            return partial(predict_classes, scaler, _logistic_lasso(task, X, penalties[best]))
        slopes = path[0, :, best] * standardize(task.y)[2]
        intercept = np.average(task.y - X @ slopes, weights=task.weights)
        return partial(predict_linear, scaler, np.append(intercept, slopes))

    def path(self, task: Task, X: Floats, rng: Generator) -> tuple[Floats, Floats, int]:
        """Give falling penalties, least squares slopes along them, and the best one's position.

        `X` is standardized. The slopes are ``(targets, predictors, penalties)``.
        """
        n, p = X.shape
        y = class_indicators(task) if task.n_classes else standardize(task.y)[0]
        design = np.column_stack([np.ones(n), X, y])
        folds = no_folds(task) if self.penalty else make_folds(task, INNER_FOLDS, rng)
        grams = training_grams(design, task.weights, folds)
        means = grams[:, 0, 1:] / grams[:, :1, 0]
        moments = grams[:, 1:, 1:] / grams[:, :1, :1] - means[:, :, None] * means[:, None]
        largest = max(np.abs(moments[-1, :p, p:]).max(), 1e-12)
        penalties = np.geomspace(largest, largest * (1e-3 if n > 2 * p else 2e-2), 20)
        if self.penalty:
            penalties = np.array([self.penalty], dtype=float)
        paths = [_least_squares_path(moment, p, penalties) for moment in moments]
        errors = np.zeros(len(penalties))
        for fold, path in enumerate(paths[:-1]):
            held = design[folds == fold, 1:] - means[fold]
            residuals = held[:, p:].T[:, :, None] - held[:, :p] @ path
            errors += task.weights[folds == fold] @ (residuals**2).sum(axis=0)
        return penalties, paths[-1], int(errors.argmin())


def _least_squares_path(moments: Floats, p: int, penalties: Floats) -> Floats:
    """Trace each target's lasso from the covariances of `p` predictors and the targets."""
    # Any rows with these moments give the same path, and p of them are enough.
    sizes, axes = np.linalg.eigh(moments[:p, :p])
    roots, paths = np.sqrt(np.maximum(sizes, 1e-10)), []
    X = np.asfortranarray(np.sqrt(p) * roots[:, None] * axes.T)
    for target in range(p, len(moments)):
        y = np.sqrt(p) * (moments[:p, target] @ axes) / roots
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)
            fit = lasso_path(X, y, alphas=penalties, precompute=False, check_input=False)
        paths.append(fit[1])
    return np.array(paths)


def _logistic_lasso(task: Task, X: Floats, penalty: float) -> Floats:
    """Give each class's coefficients, each found as the difference of two that are not negative."""
    design, y = np.column_stack([np.ones(len(X)), X]), targets(task)
    shares = task.weights / task.weights.sum()
    shape = (2, design.shape[1], task.n_classes)
    cost = np.full(shape, penalty)
    cost[:, 0] = 0

    def objective(flat: Floats) -> tuple[float, Floats]:
        above, below = flat.reshape(shape)
        logs = log_softmax(design @ (above - below), axis=1)
        slope = design.T @ (shares[:, None] * (np.exp(logs) - y))
        loss = cost.ravel() @ flat - shares @ (y * logs).sum(axis=1)
        return loss, (cost + np.array([slope, -slope])).ravel()

    start = np.zeros(shape)
    start[1, 0] = -np.log(shares @ y + 1e-9)
    fit = minimize(objective, start.ravel(), jac=True, method="L-BFGS-B", bounds=Bounds(0, np.inf))
    above, below = fit.x.reshape(shape)
    return above - below
