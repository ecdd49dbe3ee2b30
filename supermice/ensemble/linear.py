"""The mean and the generalised linear model."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.random import Generator

from supermice.arrays import Floats
from supermice.ensemble.learner import Learner, Predictor, Task
from supermice.ensemble.logistic import fit_logistic


def _constant(value: Floats, X: Floats) -> Floats:
    return np.full((len(X), *np.shape(value)), value)


def _linear(coef: Floats, X: Floats) -> Floats:
    return coef[0] + X @ coef[1:]


@dataclass(frozen=True)
class Mean(Learner):
    """The weighted mean, or each class's share."""

    name = "mean"

    def fit(self, task: Task, rng: Generator) -> Predictor:
        y = np.eye(task.n_classes)[task.y.astype(int)] if task.n_classes else task.y
        return partial(_constant, task.weights @ y / task.weights.sum())


@dataclass(frozen=True)
class GLM(Learner):
    """Least squares, or logistic regression, on main effects."""

    name = "glm"

    def fit(self, task: Task, rng: Generator) -> Predictor:
        if task.n_classes:
            return fit_logistic(task.y, task.X, task.n_classes, task.weights).probabilities
        root = np.sqrt(task.weights)
        design = np.column_stack([root, task.X * root[:, None]])
        return partial(_linear, np.linalg.lstsq(design, task.y * root, rcond=1e-8)[0])
