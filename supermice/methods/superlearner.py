"""The default method: draws around a Super Learner whose own uncertainty is drawn too."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
from numpy.random import Generator

from supermice.arrays import Floats
from supermice.columns import KINDS, Kind
from supermice.ensemble.default import fit_default_stack
from supermice.ensemble.learner import Task
from supermice.ensemble.library import get_learners
from supermice.ensemble.smoothers import Predictors
from supermice.ensemble.spread import Spread, draw_spread
from supermice.ensemble.stack import Stack, fit_stack
from supermice.methods.base import ClassFit, Fit, Method, Target
from supermice.methods.registry import CLASSIC, get_method, register_method
from supermice.methods.residuals import Residuals
from supermice.methods.support import find_piles, find_support

_FEWEST_ROWS = 10


@dataclass(frozen=True)
class _Numbers(Fit):
    stack: Stack
    scale: float
    spread: Spread
    residuals: Residuals

    def draw(self, X: Floats, rng: Generator, **inputs: Any) -> Floats:
        return self.draw_many(X, rng, 1, **inputs)[:, 0]

    def draw_many(self, X: Floats, rng: Generator, size: int, **inputs: Any) -> Floats:
        mean = self.stack.predict(X)
        return self.residuals.draw(mean, self.spread(X, mean / self.scale), rng, size)

    def learners(self) -> Mapping[str, tuple[float, float]]:
        return self.stack.table()


@dataclass(frozen=True)
class _Classes(ClassFit):
    stack: Stack

    def probabilities(self, X: Floats, **inputs: Any) -> Floats:
        return self.stack.predict(X)

    def learners(self) -> Mapping[str, tuple[float, float]]:
        return self.stack.table()


@dataclass(frozen=True)
class _Piled(Fit):
    """Whether a value is at one of the `piles` (classes 1, 2), and what it is if not."""

    piles: list[float]
    where: Fit
    amount: Fit
    limits: tuple[float, float]

    def draw(self, X: Floats, rng: Generator, **inputs: Any) -> Floats:
        return self.draw_many(X, rng, 1, **inputs)[:, 0]

    def draw_many(self, X: Floats, rng: Generator, size: int, **inputs: Any) -> Floats:
        pile = self.where.draw_many(X, rng, size, **inputs).astype(np.intp)
        amounts = np.clip(self.amount.draw_many(X, rng, size, **inputs), *self.limits)
        return np.choose(pile, [amounts, *self.piles])

    def learners(self) -> Mapping[str, tuple[float, float]]:
        return self.amount.learners()


@register_method("superlearner")
@dataclass(frozen=True)
class SuperLearner(Method):
    """Impute from a cross-validated ensemble."""

    kinds: ClassVar[tuple[Kind, ...]] = KINDS
    learns_from_missing: ClassVar[bool] = True

    library: Sequence[Any] = ("default",)
    n_folds: int = 10
    discrete: bool = False
    groups: Any = None
    _target: Target = Target("numeric", 0)

    def adapt(self, target: Target, observed: Floats) -> Method:
        if target.n_observed < _FEWEST_ROWS:
            return get_method(CLASSIC[target.kind]).adapt(target, observed)
        return replace(self, _target=target)

    def fit(self, y: Floats, X: Floats, rng: Generator, **inputs: Any) -> Fit:
        predictors = Predictors.of(X, self._target.sources)
        observed = ~np.isnan(y)
        y, X = y[observed], X[observed]
        bootstrap = rng.standard_exponential(len(y))
        task = Task(y, X, bootstrap / bootstrap.mean())
        if self._target.kind != "numeric":
            task = replace(task, n_classes=int(y.max()) + 1, ordered=self._target.kind == "ordered")
            return _Classes(self._stack(task, predictors, rng))
        piles = find_piles(y)
        if not piles:
            return self._numbers(task, predictors, rng)
        codes = (y[:, None] == piles) @ (1.0 + np.arange(len(piles)))
        where = self._stack(replace(task, y=codes, n_classes=len(piles) + 1), predictors, rng)
        amount = self._numbers(task.rows(codes == 0), predictors, rng)
        low, high = y.min(), y.max()
        limits = (low if low in piles else -np.inf, high if high in piles else np.inf)
        return _Piled(piles, _Classes(where), amount, limits)

    def _stack(self, task: Task, predictors: Predictors, rng: Generator) -> Stack:
        named = [entry for entry in self.library if not (isinstance(entry, str) and entry == "default")]
        learners = get_learners(named) if named else {}
        options: dict[str, Any] = {"n_folds": self.n_folds, "discrete": self.discrete}
        if len(named) < len(self.library):
            return fit_default_stack(task, learners, rng, predictors=predictors, **options)
        return fit_stack(task, learners, rng, **options)

    def _numbers(self, task: Task, predictors: Predictors, rng: Generator) -> Fit:
        y, X, bootstrap = task.y, task.X, task.weights
        stack = self._stack(task, predictors, rng)
        fitted, scale = stack.predict(X), y.std()
        errors = y - (fitted + stack.held_out) / 2
        spread, sizes = draw_spread(predictors, X, fitted / scale, errors, bootstrap, rng)
        support = find_support(y, bootstrap, errors.std())
        return _Numbers(stack, scale, spread, Residuals.sample(y, fitted, errors / sizes, support, rng))
