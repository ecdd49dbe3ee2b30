"""A Super Learner that outliers do not move, for an outcome whose quantiles are analyzed."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator

from supermice.arrays import Floats
from supermice.ensemble.drawn import Residuals, Validated
from supermice.ensemble.learner import Task
from supermice.ensemble.stack import Stack
from supermice.numerics.quantile import outlying_parts


@dataclass(frozen=True)
class Winsorized:
    """The ensemble of the values themselves, and that of what winsorizing leaves of them."""

    plain: Validated
    robust: Validated
    quantiles: tuple[float, ...]

    @classmethod
    def if_needed(
        cls,
        task: Task,
        validate: Callable[[Task], Validated],
        quantiles: tuple[float, ...],
        rng: Generator,
    ) -> "Validated | Winsorized":
        """Give the plain ensemble, unless a number whose `quantiles` are analyzed has outliers."""
        plain = validate(task)
        if task.n_classes or not quantiles:
            return plain
        excess = _excess(plain, task, quantiles, rng)
        if not excess.any():
            return plain
        return cls(plain, validate(replace(task, y=task.y - excess)), quantiles)

    def draw(self, task: Task, rng: Generator) -> tuple[Stack, Residuals | None]:
        """Draw as `Validated` does. The residuals have what was taken off them."""
        excess = _excess(self.plain, task, self.quantiles, rng)
        stack, residuals = self.robust.draw(replace(task, y=task.y - excess), rng)
        return stack, residuals and replace(residuals, excess=excess)


def _excess(plain: Validated, task: Task, quantiles: tuple[float, ...], rng: Generator) -> Floats:
    """Give the outlying parts. A jump or a curve that the `plain` ensemble finds is none."""
    residuals = plain.draw(task, rng)[1]
    assert residuals is not None
    return outlying_parts(task.y, np.column_stack([task.X, residuals.fitted]), quantiles)
