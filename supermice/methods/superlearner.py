"""The default method: draws around a Super Learner whose own uncertainty is drawn too."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.random import Generator

from supermice.arrays import Floats
from supermice.columns import KINDS
from supermice.ensemble.default import fit_default_stack
from supermice.ensemble.inputs import Inputs
from supermice.ensemble.learner import Learner, Task
from supermice.ensemble.library import get_learners
from supermice.ensemble.smoothers import NAMES, UNLIMITED
from supermice.ensemble.spread import Spread, draw_spread
from supermice.ensemble.stack import Stack, fit_stack
from supermice.exceptions import SettingError
from supermice.methods.base import ClassFit, Fit, Method, Target
from supermice.methods.cluster_effects import (
    Context,
    Effects,
    draw_class_effects,
    draw_mean_effects,
)
from supermice.methods.clusters import Clustered
from supermice.methods.draws import ManyFit, bootstrap_weights
from supermice.methods.options import check_count
from supermice.methods.paper import FEWEST_ROWS
from supermice.methods.registry import CLASSIC, get_method, register_method
from supermice.methods.residuals import Residuals
from supermice.methods.scales import Scale, check_scale
from supermice.methods.support import Tally

#: With fewer observed clusters, folds and the bootstrap take rows. The intercepts are still drawn.
_FEWEST_CLUSTERS = 5
_NUMERIC = Target("numeric", 0)


@dataclass(frozen=True)
class _EnsembleFit(Fit):
    stack: Stack
    context: Context | None
    effects: Effects | None

    def learners(self) -> Mapping[str, tuple[float, float]]:
        return self.stack.table()

    def _extend(self, X: Floats, groups: Floats | None) -> Floats:
        return X if self.context is None or groups is None else self.context.extend(X, groups)


@dataclass(frozen=True)
class _Classes(_EnsembleFit, ClassFit):
    def probabilities(self, X: Floats, groups: Floats | None = None) -> Floats:
        probabilities = self.stack.predict(self._extend(X, groups))
        if self.effects is None or groups is None:
            return probabilities
        return self.effects.shift(probabilities, groups)


@dataclass(frozen=True)
class _Numbers(_EnsembleFit, ManyFit):
    spread: Spread
    residuals: Residuals

    def draw_many(
        self, X: Floats, rng: Generator, size: int, groups: Floats | None = None
    ) -> Floats:
        X = self._extend(X, groups)
        mean = self.stack.predict(X)
        if self.effects is not None and groups is not None:
            mean += self.effects(groups)[:, 0]
        return self.residuals.draw(mean, self.spread(X, mean), rng, size)


@dataclass(frozen=True)
class _Piled(ManyFit):
    """Whether a value is at one of the `piles` (classes 1 and 2), and what it is if not."""

    piles: list[float]
    limits: tuple[float, float]
    where: _Classes
    amount: _Numbers

    def draw_many(self, X: Floats, rng: Generator, size: int, **inputs: Any) -> Floats:
        pile = self.where.draw_many(X, rng, size, **inputs).astype(np.intp)
        amounts = np.clip(self.amount.draw_many(X, rng, size, **inputs), *self.limits)
        return np.choose(pile, [amounts, *self.piles])

    def learners(self) -> Mapping[str, tuple[float, float]]:
        return self.amount.learners()


@register_method("superlearner")
@dataclass(frozen=True)
class SuperLearner(Clustered):
    """Impute from a cross-validated ensemble, drawing the ensemble's own uncertainty too.

    The ensemble is that of Laqueur, Shev and Kagawa (2022), Am J Epidemiol 191(3).

    Parameters
    ----------
    groups : column name, optional
        Each row's cluster. Folds and the bootstrap then take whole clusters, cluster means join
        the predictors, and each cluster's intercept is drawn.
    library : list or dict, optional
        The learners. The entry "default" stands for the four smoothers that are used otherwise.
    n_folds : int
    discrete : bool
        Use only the learner of least cross-validated risk.
    """

    kinds = KINDS

    library: Sequence[Any] | Mapping[str, Any] | None = None
    n_folds: int = 10
    discrete: bool = False
    scale: str | Scale | None = None
    _target: Target = _NUMERIC

    def __post_init__(self) -> None:
        super().__post_init__()
        self._learners()
        check_scale(self.scale)
        check_count("n_folds", self.n_folds, least=2)

    def _learners(self) -> tuple[bool, dict[str, Learner]]:
        """Say whether the library has the default smoothers, and build its other learners."""

        def other(entry: Any) -> bool:
            return not (entry is None or (isinstance(entry, str) and entry.lower() == "default"))

        entries: Any = self.library
        if isinstance(entries, Mapping):
            others: Any = {label: entry for label, entry in entries.items() if other(entry)}
        else:
            entries = entries if isinstance(entries, list | tuple) else [entries]
            others = list(filter(other, entries))
        default = len(others) < len(entries)
        learners = get_learners(others) if others or not default else {}
        if default and (taken := [label for label in learners if label in NAMES]):
            raise SettingError(f"The label {taken[0]!r} belongs to a default smoother.")
        return default, learners

    def _suits(self, task: Task) -> bool:
        default, learners = self._learners()
        return default or any(learner.suits(task) for learner in learners.values())

    def _task(self, y: Floats, X: Floats, weights: Floats) -> Task:
        n_classes = 0 if self._target.kind == "numeric" else int(y.max()) + 1
        return Task(y, X, weights, n_classes)

    def adapt(self, target: Target, observed: Floats) -> Method:
        if target.n_observed < FEWEST_ROWS:
            return get_method(CLASSIC[target.kind]).adapt(target, observed)
        adapted = replace(self, _target=target)
        task = adapted._task(observed, np.empty((len(observed), 0)), np.ones(len(observed)))
        if not self._suits(task):
            labels = ", ".join(self._learners()[1])
            raise SettingError(f"No learner suits a {target.kind} column: {labels}.")
        return adapted

    def fit(self, y: Floats, X: Floats, rng: Generator, groups: Floats | None = None) -> Fit:
        seen, context = ~np.isnan(y), None
        weights = bootstrap_weights(int(seen.sum()), rng)
        if groups is not None:
            # Class codes are labels, so the first class met stands for them all.
            numeric = self._target.kind == "numeric"
            context = Context.of(
                y if numeric else np.where(seen, y == y[seen][0], np.nan), X, groups
            )
            X, groups = context.extend(X, groups), groups[seen]
            labels, cluster = np.unique(groups, return_inverse=True)
            if len(labels) >= _FEWEST_CLUSTERS:
                weights = bootstrap_weights(len(labels), rng)[cluster]
        update = _Update(self, Inputs.of(X, self._target.sources), context, rng)
        task = self._task(y[seen], X[seen], weights)
        return update.classes(task, groups) if task.n_classes else update.amounts(task, groups)


@dataclass(frozen=True)
class _Update:
    """What the one or two ensembles of an update share."""

    method: SuperLearner
    predictors: Inputs
    context: Context | None
    rng: Generator

    def _stack(self, task: Task, groups: Floats | None, limits: tuple[float, float]) -> Stack:
        default, learners = self.method._learners()
        options: dict[str, Any] = {"n_folds": self.method.n_folds, "discrete": self.method.discrete}
        if groups is not None and len(np.unique(groups)) >= _FEWEST_CLUSTERS:
            options["groups"] = groups.astype(np.intp)
        if not default:
            return fit_stack(task, learners, self.rng, **options)
        options["ordered"] = self.method._target.kind == "ordered"
        return fit_default_stack(
            task, learners, self.rng, predictors=self.predictors, limits=limits, **options
        )

    def classes(self, task: Task, groups: Floats | None) -> _Classes:
        stack, effects = self._stack(task, groups, UNLIMITED), None
        if groups is not None:
            effects = draw_class_effects(task.y, stack.predict(task.X), groups, self.rng)
        return _Classes(stack, self.context, effects)

    def amounts(self, task: Task, groups: Floats | None) -> Fit:
        """Fit a number: in two parts if it piles up at an end."""
        tally = Tally.of(task.y, task.weights)
        piles = tally.piles()
        if not piles or not self.method._suits(replace(task, n_classes=len(piles) + 1)):
            return self._numbers(task, tally, groups)
        codes = (task.y[:, None] == piles) @ np.arange(1.0, len(piles) + 1)
        where = self.classes(replace(task, y=codes, n_classes=len(piles) + 1), groups)
        rest, among = task.rows(codes == 0), None if groups is None else groups[codes == 0]
        amount = self._numbers(rest, Tally.of(rest.y, rest.weights), among)
        low, high = tally.values[[0, -1]]
        limits = (low if low in piles else -np.inf, high if high in piles else np.inf)
        return _Piled(piles, limits, where, amount)

    def _numbers(self, task: Task, tally: Tally, groups: Floats | None) -> _Numbers:
        stack, effects = self._stack(task, groups, tally.support(0).limits), None
        fitted = stack.predict(task.X)
        # Residuals in the sample are too small and held-out ones too large, so take their mean.
        optimism = (fitted - stack.held_out) / 2
        if groups is not None:
            effects = draw_mean_effects(task.y - fitted, groups, self.rng)
            fitted = fitted + effects(groups)[:, 0]
            cluster = np.unique(groups, return_inverse=True)[1]
            optimism -= (np.bincount(cluster, optimism) / np.bincount(cluster))[cluster]
        errors = task.y - fitted + optimism
        spread, sizes = draw_spread(self.predictors, task.X, fitted, errors, task.weights, self.rng)
        residuals = Residuals.sample(fitted, errors / sizes, tally.support(errors.std()), self.rng)
        return _Numbers(stack, self.context, effects, spread, residuals)
