"""The default method: draws around a Super Learner whose own uncertainty is drawn too."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.random import Generator

from supermice.arrays import Floats
from supermice.columns import KINDS
from supermice.ensemble.default import UNLIMITED
from supermice.ensemble.drawn import DrawnStack, Residuals, draw_stack
from supermice.ensemble.inputs import Inputs
from supermice.ensemble.learner import Learner, Task
from supermice.ensemble.library import get_learners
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
from supermice.methods.scales import Scale, check_scale, scale_for
from supermice.methods.scatter import Scatter, draw_scatter
from supermice.methods.support import Support

#: With fewer observed clusters, folds and the bootstrap take rows. The intercepts are still drawn.
_FEWEST_CLUSTERS = 5
_NUMERIC = Target("numeric", 0)


@dataclass(frozen=True)
class _EnsembleFit(Fit):
    stack: DrawnStack
    context: Context | None
    effects: Effects | None

    def learners(self) -> Mapping[str, tuple[float, float]]:
        return self.stack.table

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
    scatter: Scatter

    def draw_many(
        self, X: Floats, rng: Generator, size: int, groups: Floats | None = None
    ) -> Floats:
        X = self._extend(X, groups)
        mean = self.stack.predict(X)
        if self.effects is not None and groups is not None:
            mean += self.effects(groups)[:, 0]
        return self.scatter.around(mean, X, rng, size)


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
    scale : {"identity", "log", "asinh", "logit", "sqrt"}, optional
        The scale on which a number is drawn. By default it is the one on which the analysis uses
        the column, or else the one that the data support.
    """

    kinds = KINDS

    library: Sequence[Any] | Mapping[str, Any] | None = None
    n_folds: int = 5
    discrete: bool = False
    scale: str | Scale | None = None
    _target: Target = _NUMERIC

    def __post_init__(self) -> None:
        super().__post_init__()
        self._learners()
        check_scale(self.scale)
        check_count("n_folds", self.n_folds, least=2)

    def _learners(self) -> dict[str, Learner]:
        return get_learners("default" if self.library is None else self.library)

    def _task(self, y: Floats, X: Floats, weights: Floats) -> Task:
        n_classes = 0 if self._target.kind == "numeric" else int(y.max()) + 1
        return Task(y, X, weights, n_classes)

    def adapt(self, target: Target, observed: Floats) -> Method:
        if target.n_observed < FEWEST_ROWS:
            return get_method(CLASSIC[target.kind]).adapt(target, observed)
        adapted, learners = replace(self, _target=target), self._learners()
        task = adapted._task(observed, np.empty((len(observed), 0)), np.ones(len(observed)))
        if not any(learner.suits(task) for learner in learners.values()):
            raise SettingError(f"No learner suits a {target.kind} column: {', '.join(learners)}.")
        return adapted

    def fit(self, y: Floats, X: Floats, rng: Generator, groups: Floats | None = None) -> Fit:
        seen, target, context, cluster = ~np.isnan(y), self._target, None, None
        observed, numeric = y[seen], target.kind == "numeric"
        scale = scale_for(self.scale if numeric else None, observed)
        y, weights = scale(y), bootstrap_weights(len(observed), rng)
        if groups is not None:
            # Class codes are labels, so the first class met stands for them all.
            context = Context.of(
                y if numeric else np.where(seen, y == observed[0], np.nan), X, groups
            )
            X, groups = context.extend(X, groups), groups[seen]
            labels, codes = np.unique(groups, return_inverse=True)
            if len(labels) >= _FEWEST_CLUSTERS:
                weights, cluster = bootstrap_weights(len(labels), rng)[codes], codes
        predictors = Inputs.of(X, target.sources, target.analyzed)
        task = self._task(y[seen], X[seen], weights)
        support = Support.of(observed)
        stack, residuals = draw_stack(
            task,
            self._learners(),
            predictors,
            rng,
            ordered=target.kind == "ordered",
            n_folds=self.n_folds,
            discrete=self.discrete,
            groups=cluster,
            limits=support.limits_on(scale) if numeric else UNLIMITED,
        )
        effects = None
        if residuals is None:
            if groups is not None:
                effects = draw_class_effects(task.y, stack.predict(task.X), groups, rng)
            return _Classes(stack, context, effects)
        if groups is not None:
            effects, residuals = _with_effects(task.y, residuals, groups, rng)
        return _Numbers(
            stack, context, effects, draw_scatter(task, predictors, residuals, support, scale, rng)
        )


def _with_effects(
    y: Floats, residuals: Residuals, groups: Floats, rng: Generator
) -> tuple[Effects, Residuals]:
    """Draw the clusters' intercepts, and take them from the residuals."""
    effects = draw_mean_effects(y - residuals.fitted, groups, rng)
    optimism = residuals.errors - (y - residuals.fitted)
    cluster = np.unique(groups, return_inverse=True)[1]
    optimism -= (np.bincount(cluster, optimism) / np.bincount(cluster))[cluster]
    fitted = residuals.fitted + effects(groups)[:, 0]
    return effects, Residuals(fitted, y - fitted + optimism)
