"""The default method: draws around a Super Learner whose own uncertainty is drawn too."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.random import Generator

from supermice.arrays import Floats, Ints
from supermice.columns import KINDS
from supermice.ensemble.default import UNLIMITED, Smoother
from supermice.ensemble.drawn import Validated
from supermice.ensemble.inputs import Inputs
from supermice.ensemble.learner import Learner, Task
from supermice.ensemble.library import get_learners
from supermice.ensemble.reduction import Reduction
from supermice.ensemble.sharing import targets
from supermice.ensemble.winsorized import Winsorized
from supermice.exceptions import check_count
from supermice.methods.base import Fit, ManyFit, Method, Target, count_classes
from supermice.methods.constant import Constant
from supermice.methods.draws import bootstrap_weights
from supermice.methods.paper import StackClasses, StackFit, unless_too_few
from supermice.methods.registry import register_method
from supermice.methods.scales import Scale, check_scale, scale_for
from supermice.methods.scatter import Scatter
from supermice.methods.support import Support
from supermice.methods.twopart import Parts, has_two_sides, split_at
from supermice.numerics.summaries import spread_rows

#: Terms and penalties are chosen on about this many rows at most, with so many of each class.
TUNING_ROWS, _ROWS_OF_A_CLASS = 10_000, 100
_NUMERIC = Target("numeric", 0)


@dataclass(frozen=True)
class _Numbers(StackFit, ManyFit):
    reduce: Reduction
    scatter: Scatter

    def expected(self, X: Floats) -> Floats:
        return self.scatter.expected(self.stack.predict, self.reduce(X))

    def draw_many(self, X: Floats, rng: Generator, size: int) -> Floats:
        X = self.reduce(X)
        return self.scatter.around(self.stack.predict, X, rng, size)


@dataclass(frozen=True)
class _Tuned(Method):
    """The Super Learner of one column, with all settled that cross-validation decides."""

    kinds = KINDS

    n_classes: int
    scale: Scale
    reduce: Reduction
    validated: Validated | Winsorized
    scatter: Scatter | None

    def display_name(self) -> str:
        return "superlearner"

    def fit(self, y: Floats, X: Floats, rng: Generator) -> Fit:
        task = Task(self.scale(y), self.reduce(X), bootstrap_weights(len(y), rng), self.n_classes)
        stack, residuals = self.validated.draw(task, rng)
        if residuals is None or self.scatter is None:
            return StackClasses(stack, self.reduce)
        return _Numbers(stack, self.reduce, self.scatter.drawn(task.X, residuals, rng))


@register_method("superlearner")
@dataclass(frozen=True)
class SuperLearner(Method):
    """Impute from a cross-validated ensemble, drawing the ensemble's own uncertainty too.

    Parameters
    ----------
    groups : column name, optional
        This column's own clusters, in place of the frame's.
    library : list or dict, optional
        The learners. The entry "default" stands for the four smoothers that are used otherwise.
    n_folds : int
    discrete : bool
        Use only the learner of least cross-validated risk.
    scale : {"identity", "log", "asinh", "logit", "sqrt"}, optional
        The scale on which a number is drawn. By default it is the one on which the analysis uses
        the column, or else the one that the data support.

    References
    ----------
    Van der Laan, Polley and Hubbard (2007); Laqueur, Shev and Kagawa (2022).

    Examples
    --------
    >>> from supermice import MICEData, SuperLearner, example_data
    >>> data = MICEData(example_data(), rng=1)
    >>> data.set_imputer("x", method=SuperLearner(library=["default", "rf"]))
    >>> data.generate(1, 1).methods["x"]
    'superlearner'
    """

    kinds = KINDS
    learns_from_missing = True

    groups: Hashable | None = None
    library: Sequence[Any] | Mapping[str, Any] | None = None
    n_folds: int = 5
    discrete: bool = False
    scale: str | Scale | None = None
    _target: Target = _NUMERIC
    _cut: float | None = None
    _scale_above: str | Scale | None = None
    _quantiles: tuple[float, ...] = ()

    def __post_init__(self) -> None:
        self._learners()
        check_scale(self.scale)
        check_count("n_folds", self.n_folds, least=2)

    def _learners(self) -> dict[str, Learner]:
        return get_learners("default" if self.library is None else self.library)

    def _n_classes(self, y: Floats) -> int:
        return 0 if self._target.kind == "numeric" else count_classes(y)

    def _task(self, y: Floats, X: Floats) -> Task:
        return Task(y, X, np.ones(len(y)), self._n_classes(y))

    def adapt(self, target: Target, observed: Floats) -> Method:
        adapted = replace(self, _target=target)
        n_classes = adapted._n_classes(observed)
        return unless_too_few(adapted, self._learners(), n_classes, target, observed)

    @property
    def is_tuned(self) -> bool:
        # Another learner's held-out predictions belong to the values at hand.
        return all(isinstance(learner, Smoother) for learner in self._learners().values())

    def fit(self, y: Floats, X: Floats, rng: Generator) -> Fit:
        seen = ~np.isnan(y)
        return self.tune(y, X, rng).fit(y[seen], X[seen], rng)

    def in_two_parts(self, cut: float, scale: str | Scale | None) -> "SuperLearner":
        """Learn apart whether a number is above a cut, and its values on each side.

        Those above are drawn on a `scale`.
        """
        return replace(self, _cut=cut, _scale_above=scale)

    def for_quantiles(self, quantiles: Iterable[float]) -> "SuperLearner":
        """Learn a number's center from winsorized errors, and draw whole errors around it."""
        return replace(self, _quantiles=tuple(quantiles))

    def tune(self, y: Floats, X: Floats, rng: Generator) -> Method:
        if self._cut is not None and has_two_sides(self._cut, y):
            return self._tune_parts(self._cut, y, X, rng)
        seen, target = ~np.isnan(y), self._target
        numeric, observed = target.kind == "numeric", y[seen]
        scale = scale_for(self.scale if numeric else None, observed)
        support = Support.of(observed, target.has_zero)
        sample = self._sample(observed, rng)
        rows = np.flatnonzero(seen)[sample]
        task = self._task(scale(y[rows]), X.T[:, rows].T)
        reduce = Reduction.of(task.X, targets(task).reshape(len(rows), -1), target.analyzed)
        task = replace(task, X=reduce(task.X))
        everyone = reduce(X[spread_rows(len(X), 2 * TUNING_ROWS)])
        predictors = Inputs.of(
            np.vstack([everyone, task.X]) if len(everyone) < len(X) else everyone,
            reduce.describe(target.sources),
            reduce.describe(target.analyzed),
        )
        if target.kind != "nominal":
            predictors = predictors.suited_to(task.X, task.y)
        validate = partial(
            Validated.of,
            learners=self._learners(),
            predictors=predictors,
            rng=rng,
            ordered=target.kind == "ordered",
            n_folds=self.n_folds,
            discrete=self.discrete,
            limits=support.limits_on(scale) if numeric else UNLIMITED,
        )
        validated, scatter = Winsorized.if_needed(task, validate, self._quantiles, rng), None
        if numeric:
            if len(rows) < len(observed):
                task = self._task(scale(observed), reduce(X if seen.all() else X.T[:, seen].T))
            residuals = validated.draw(task, rng)[1]
            assert residuals is not None
            scatter = Scatter.of(task, sample, predictors, residuals, support, scale, rng)
        return _Tuned(task.n_classes, scale, reduce, validated, scatter)

    def _tune_parts(self, cut: float, y: Floats, X: Floats, rng: Generator) -> Method:
        whole, (flags, low, high) = replace(self, _cut=None), split_at(cut, y, X)
        side = replace(whole, _target=replace(self._target, kind="binary", n_levels=2))

        def tuned(method: Method, values: Floats, X: Floats) -> Method:
            varies = np.nanmin(values) < np.nanmax(values)
            return method.tune(values, X, rng) if varies else Constant()

        above = replace(whole, scale=self._scale_above)
        return Parts(tuned(side, *flags), tuned(whole, *low), tuned(above, *high), cut)

    def _sample(self, y: Floats, rng: Generator) -> Ints | slice:
        """Choose the rows on which terms and penalties are chosen."""
        if len(y) <= TUNING_ROWS or not self.is_tuned:
            return slice(None)
        chance = np.full(len(y), TUNING_ROWS / len(y))
        if self._target.kind != "numeric":
            codes = y.astype(np.intp)
            chance = np.maximum(chance, _ROWS_OF_A_CLASS / np.bincount(codes)[codes])
        return np.flatnonzero(rng.random(len(y)) < chance)
