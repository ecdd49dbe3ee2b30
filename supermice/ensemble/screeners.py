"""Screeners choose the predictors that a learner sees, afresh in each training set."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import partial
from typing import ClassVar

import numpy as np
from numpy.random import Generator

from supermice.arrays import Floats, Ints
from supermice.ensemble.learner import Learner, Predictor, Task
from supermice.ensemble.sharing import Scaler, targets
from supermice.ensemble.shrinkage import Lasso, nothing_to_learn
from supermice.numerics.regression import chance_of_fit, least_squares
from supermice.numerics.selection import strongest


@dataclass(frozen=True)
class Screener(ABC):
    """A rule for choosing predictors, which keeps at least its `fewest` best."""

    name: ClassVar[str]
    fewest: int = 2

    @abstractmethod
    def rank(self, task: Task, rng: Generator) -> tuple[Ints, int]:
        """Order the standardized predictors from best to worst, and say how many of them pass."""

    def select(self, task: Task, rng: Generator) -> Ints:
        """Give the positions of the predictors to keep."""
        scaler = Scaler.of(task.X)
        if len(scaler.columns) <= self.fewest or nothing_to_learn(task, scaler):
            return scaler.columns
        order, n_passed = self.rank(replace(task, X=scaler(task.X)), rng)
        return scaler.columns[np.sort(order[: max(n_passed, self.fewest)])]


@dataclass(frozen=True)
class CorrelationScreener(Screener):
    """Keeps predictors whose correlation with the target has a p-value of at most `level`.

    For classes the test is the one-way analysis of variance, which is the same if there are two.
    """

    name = "correlation"
    level: float = 0.1

    def rank(self, task: Task, rng: Generator) -> tuple[Ints, int]:
        n, root = len(task.y), np.sqrt(task.weights)[:, None]
        X = root * (task.X - np.average(task.X, axis=0, weights=task.weights))
        y = targets(task).reshape(n, -1)
        y = root * (y - np.average(y, axis=0, weights=task.weights))
        coef, df = least_squares(X, y)
        explained = ((y @ coef) ** 2).sum(axis=0) / (X**2).sum(axis=0)
        p_values = chance_of_fit(np.maximum(1 - explained, 0), df, n)
        return strongest(explained, len(explained)), int((p_values <= self.level).sum())


@dataclass(frozen=True)
class LassoScreener(Screener):
    """Keeps predictors that have a slope in the cross-validated least squares lasso."""

    name = "lasso"

    def rank(self, task: Task, rng: Generator) -> tuple[Ints, int]:
        _, path, best = Lasso().path(task, task.X, rng)
        active = np.abs(path).max(axis=0) > 1e-9
        # Those that are out rank by how much of the path they are in.
        order = np.lexsort((-active.sum(axis=1), ~active[:, best]))
        return order, int(active[:, best].sum())


def _predict_from(columns: Ints, predict: Predictor, X: Floats) -> Floats:
    return predict(X[:, columns])


@dataclass(frozen=True)
class Screened(Learner):
    """A learner that sees only the predictors that a screener keeps."""

    name = "screened"
    learner: Learner
    screener: Screener

    def suits(self, task: Task) -> bool:
        return self.learner.suits(task)

    def fit(self, task: Task, rng: Generator) -> Predictor:
        columns = self.screener.select(task, rng)
        predict = self.learner.fit(replace(task, X=task.X[:, columns]), rng)
        return partial(_predict_from, columns, predict)
