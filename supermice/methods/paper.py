"""SuperMICE as published: Laqueur, Shev and Kagawa (2022), Am J Epidemiol 191(3)."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np
from numpy.random import Generator

from supermice.arrays import Floats
from supermice.ensemble.learner import Learner, Task
from supermice.ensemble.library import get_learners
from supermice.ensemble.reduction import Reduction
from supermice.ensemble.stack import Stack, fit_stack
from supermice.exceptions import SettingError, check_count, unknown
from supermice.methods.base import ClassFit, Fit, ManyFit, Method, Target
from supermice.methods.draws import draw_normal
from supermice.methods.kernels import KERNELS, LocalVariance
from supermice.methods.registry import CLASSIC, get_method, register_method

NUMERIC_LIBRARY = ("mean", "glm", "loess", "gam", "nnet")
BINARY_LIBRARY = ("mean", "glm", "lda", "gam", "nnet")
#: With fewer observed values, cross-validation cannot tell learners apart.
FEWEST_ROWS = 10
_RULES = ("2%", "jackknife")


@dataclass(frozen=True)
class StackFit(Fit):
    """A fit that draws from an ensemble, and reports its learners."""

    stack: Stack

    def learners(self) -> Mapping[str, tuple[float, float]]:
        return self.stack.table


@dataclass(frozen=True)
class StackClasses(StackFit, ClassFit):
    """Draws with the ensemble's probabilities."""

    reduce: Reduction

    def probabilities(self, X: Floats) -> Floats:
        return self.stack.predict(self.reduce(X))


@dataclass(frozen=True)
class LocalFit(StackFit, ManyFit):
    """Normal draws around the ensemble's predictions.

    Attributes
    ----------
    bandwidth : float or None
        A fixed bandwidth. Without one, each draw's bandwidth captures `count` observed rows.
    """

    local: LocalVariance
    bandwidth: float | None
    count: int

    def moments(self, X: Floats) -> tuple[Floats, Floats]:
        """Give the mean and the variance of each row's draw.

        The paper divides the kernel weights by the local share of observed rows. That share is
        the same for every row in a sum, so it cancels from the weighted variance.
        """
        mean = self.stack.predict(X)
        if self.bandwidth is None:
            return mean, self.local.variance(mean, self.local.capturing(mean, self.count))
        return mean, self.local.variance(mean, np.full(len(X), self.bandwidth))

    def draw_many(self, X: Floats, rng: Generator, size: int, **inputs: Any) -> Floats:
        mean, variance = self.moments(X)
        return draw_normal(mean, np.sqrt(variance), rng, size)


@register_method("superlearner.paper")
@dataclass(frozen=True)
class PaperSuperLearner(Method):
    """The published Super Learner imputation. It draws no model uncertainty, so it under-covers.

    Parameters
    ----------
    library : sequence, optional
        The learners. By default mean, glm, loess, gam and nnet; lda replaces loess if binary.
    kernel : {"gaussian", "uniform", "triangular"}
    bandwidth : "2%", "jackknife" or float
        "2%" gives each missing value the least bandwidth that has 2% of the observed rows within
        one standard deviation of the kernel. "jackknife" chooses that share by leaving out one row
        at a time. A number, in the column's units, is the gaussian kernel's standard deviation or
        the others' half-width.
    n_folds : int
    discrete : bool
        Use only the learner of least cross-validated risk.

    References
    ----------
    Laqueur, Shev and Kagawa (2022).

    Examples
    --------
    >>> from supermice import MICEData, PaperSuperLearner, example_data
    >>> data = MICEData(example_data(), rng=1)
    >>> data.set_imputer("x", method=PaperSuperLearner())
    >>> data.generate(1, 1).methods["x"]
    'superlearner.paper'
    """

    kinds = ("numeric", "binary")
    proper = False
    start = "mean"

    library: Sequence[Any] | Mapping[str, Any] | None = None
    kernel: str = "gaussian"
    bandwidth: str | float = "2%"
    n_folds: int = 10
    discrete: bool = False
    _n_classes: int = 0

    def __post_init__(self) -> None:
        self._learners()
        if self.kernel not in KERNELS:
            raise unknown("kernel", self.kernel, KERNELS)
        number = isinstance(self.bandwidth, Real) and not isinstance(self.bandwidth, bool)
        if not (0 < float(self.bandwidth) < np.inf if number else self.bandwidth in _RULES):
            raise SettingError(
                f"bandwidth must be '2%', 'jackknife' or a positive number, not {self.bandwidth!r}."
            )
        check_count("n_folds", self.n_folds, least=2)

    def adapt(self, target: Target, observed: Floats) -> Method:
        adapted = replace(self, _n_classes=2 if target.kind == "binary" else 0)
        return unless_too_few(adapted, adapted._learners(), adapted._n_classes, target, observed)

    def fit(self, y: Floats, X: Floats, rng: Generator) -> Fit:
        task = Task(y, X, np.ones(len(y)), self._n_classes)
        stack = fit_stack(task, self._learners(), rng, n_folds=self.n_folds, discrete=self.discrete)
        if self._n_classes:
            return StackClasses(stack, Reduction())
        predictions = stack.predict(X)
        order = np.argsort(predictions)
        local = LocalVariance(predictions[order], y[order], self.kernel)
        count = local.jackknife_count() if self.bandwidth == "jackknife" else -(-len(y) // 50)
        fixed = None if isinstance(self.bandwidth, str) else float(self.bandwidth)
        return LocalFit(stack, local, fixed, count)

    def _learners(self) -> dict[str, Learner]:
        published = BINARY_LIBRARY if self._n_classes else NUMERIC_LIBRARY
        return get_learners(published if self.library is None else self.library)


def unless_too_few(
    method: Method,
    learners: Mapping[str, Learner],
    n_classes: int,
    target: Target,
    observed: Floats,
) -> Method:
    """Give a Super Learner, or the classic method if rows are few. Some learner must suit."""
    if target.n_observed < FEWEST_ROWS:
        return get_method(CLASSIC[target.kind]).adapt(target, observed)
    task = Task(observed, np.empty((len(observed), 0)), np.ones(len(observed)), n_classes)
    if not any(learner.suits(task) for learner in learners.values()):
        raise SettingError(f"No learner suits a {target.kind} column: {', '.join(learners)}.")
    return method
