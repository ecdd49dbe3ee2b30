"""The contract between the ensemble and its learners."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
from numpy.random import Generator

from supermice.arrays import Bools, Floats, Ints

#: Maps predictors to means, ``(rows,)``, or to class probabilities, ``(rows, classes)``.
#: It must pickle, so use a bound method or a ``partial``, not a closure.
Predictor = Callable[[Floats], Floats]


@dataclass(frozen=True)
class Task:
    """Weighted rows to learn from.

    Attributes
    ----------
    y : ndarray
        Numbers in any units, or class codes as floats. In a fold, a class may be absent.
    X : ndarray
        Roughly standardized predictors with no intercept; maybe none, constant or collinear.
    weights : ndarray
        Positive, with mean near 1.
    n_classes : int
        0 for a numeric target.

    Examples
    --------
    >>> import numpy as np
    >>> from supermice import Task
    >>> task = Task(y=np.arange(4.0), X=np.empty((4, 0)), weights=np.ones(4))
    >>> task.rows(task.y > 1).y.tolist()
    [2.0, 3.0]
    """

    y: Floats
    X: Floats
    weights: Floats
    n_classes: int = 0

    def rows(self, keep: Bools | Ints) -> "Task":
        """Give the same task on some of the rows.

        Parameters
        ----------
        keep : ndarray
            A mask, or positions.

        Returns
        -------
        Task
        """
        return replace(self, y=self.y[keep], X=self.X[keep], weights=self.weights[keep])


@dataclass(frozen=True)
class Learner(ABC):
    """A prediction algorithm: a frozen dataclass of its options.

    Examples
    --------
    >>> import numpy as np
    >>> from supermice import Task
    >>> task = Task(y=np.arange(4.0), X=np.empty((4, 0)), weights=np.ones(4))
    >>> from supermice.ensemble.library import Mean
    >>> Mean().fit(task, np.random.default_rng(0))(task.X[:1]).tolist()
    [1.5]
    """

    name: ClassVar[str]

    def suits(self, task: Task) -> bool:
        """Say whether the learner handles this kind of target.

        Parameters
        ----------
        task : Task

        Returns
        -------
        bool
        """
        return True

    @abstractmethod
    def fit(self, task: Task, rng: Generator) -> Predictor:
        """Fit all the rows of `task`.

        Parameters
        ----------
        task : Task
        rng : Generator
            The only source of randomness.

        Returns
        -------
        callable
            From predictors to means, or to class probabilities.
        """

    def cross_fit(self, task: Task, folds: Ints, rng: Generator) -> tuple[Predictor, Floats]:
        """Fit all rows, and predict each row from the rows outside its fold (0, 1, ...).

        Learners that can avoid the refits override this.

        Parameters
        ----------
        task : Task
        folds : ndarray
        rng : Generator
            The only source of randomness.

        Returns
        -------
        callable, ndarray
        """
        held_out = np.empty((len(task.y), task.n_classes) if task.n_classes else len(task.y))
        for fold in range(folds.max() + 1):
            inside = folds == fold
            held_out[inside] = self.fit(task.rows(~inside), rng)(task.X[inside])
        return self.fit(task, rng), held_out
