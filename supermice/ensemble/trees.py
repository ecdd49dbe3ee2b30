"""A pruned tree, a random forest and gradient boosting, on scikit-learn's trees."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial, reduce
from numbers import Real

import numpy as np
from numpy.random import Generator
from sklearn.ensemble import GradientBoostingClassifier, GradientBoostingRegressor
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from supermice.arrays import Floats, Ints, indicators
from supermice.ensemble.estimator import Estimator
from supermice.ensemble.learner import Learner, Predictor, Task
from supermice.ensemble.linear import Mean
from supermice.ensemble.sharing import standardize, targets
from supermice.exceptions import SettingError, check_count

#: With fewer folds, resampling them gives too few different samples to grow a forest on.
FEWEST_FOLDS = 5


@dataclass(frozen=True)
class Cart(Learner):
    """A classification or regression tree with cost-complexity pruning.

    Parameters
    ----------
    min_samples_leaf : int
        The fewest rows in a leaf.
    ccp_alpha : float
        What a leaf costs: a share of a numeric target's variance, or an amount of Gini impurity.
    """

    name = "cart"
    min_samples_leaf: int = 5
    ccp_alpha: float = 0.002

    def fit(self, task: Task, rng: Generator) -> Predictor:
        tree = DecisionTreeClassifier if task.n_classes else DecisionTreeRegressor
        model = tree(min_samples_leaf=self.min_samples_leaf, ccp_alpha=self.ccp_alpha)
        return Estimator(model).fit(task, rng)


@dataclass(frozen=True)
class Boosting(Learner):
    """Gradient-boosted trees, each grown on half the rows, under squared error or log loss.

    Parameters
    ----------
    n_estimators, max_depth, min_samples_leaf : int
    learning_rate : float
        The share of each tree's correction that is taken.
    """

    name = "boosting"
    n_estimators: int = 60
    max_depth: int = 3
    min_samples_leaf: int = 5
    learning_rate: float = 0.1

    def fit(self, task: Task, rng: Generator) -> Predictor:
        model = GradientBoostingClassifier if task.n_classes else GradientBoostingRegressor
        options = {
            "max_depth": self.max_depth,
            "min_samples_leaf": self.min_samples_leaf,
            "subsample": 0.5,
        }
        boosted = model(n_estimators=self.n_estimators, learning_rate=self.learning_rate, **options)
        return Estimator(boosted).fit(task, rng)


def tree_target(y: Floats, n_classes: int) -> tuple[Floats, float, float]:
    """Give a tree's target, center and scale. Squared error on indicators is Gini impurity."""
    return (indicators(y, n_classes), 0.0, 1.0) if n_classes else standardize(y)


def check_forest(n_estimators: int, min_samples_leaf: int, max_features: float) -> None:
    """Refuse options with which no forest can be grown."""
    check_count("n_estimators", n_estimators)
    check_count("min_samples_leaf", min_samples_leaf)
    if not (isinstance(max_features, Real) and 0 < max_features <= 1):
        raise SettingError(
            f"max_features must be a share above 0 and at most 1, not {max_features!r}."
        )


def grow_trees(
    X: np.ndarray,
    target: Floats,
    weights: Iterable[Floats],
    min_samples_leaf: int,
    max_features: float,
    rng: Generator,
) -> list[DecisionTreeRegressor]:
    """Grow a tree under each of some weights. `X` has single precision.

    `max_features` is the share of the predictors that a split tries, rounded up.
    """
    tried = int(np.ceil(max_features * X.shape[1]))
    tree = partial(DecisionTreeRegressor, min_samples_leaf=min_samples_leaf, max_features=tried)
    return [
        tree(random_state=int(rng.integers(2**31))).fit(X, target, own, check_input=False)
        for own in weights
    ]


@dataclass(frozen=True)
class _Trees:
    trees: list[DecisionTreeRegressor]
    center: float
    scale: float

    def __call__(self, X: Floats) -> Floats:
        single = X.astype(np.float32)
        total = reduce(np.add, (tree.predict(single, check_input=False) for tree in self.trees))
        return self.center + self.scale * total / len(self.trees)


@dataclass(frozen=True)
class Forest(Learner):
    """A random forest. For classes its trees split on Gini impurity and average their shares.

    When cross-validating, each tree is grown on a bootstrap sample of whole folds. A row's
    out-of-bag prediction then comes from trees that saw nothing of its fold.

    Parameters
    ----------
    n_estimators, min_samples_leaf : int
    max_features : float
        The share of the predictors that each split may try, rounded up.
    """

    name = "rf"
    n_estimators: int = 100
    min_samples_leaf: int = 5
    max_features: float = 0.5

    def __post_init__(self) -> None:
        check_forest(self.n_estimators, self.min_samples_leaf, self.max_features)

    def fit(self, task: Task, rng: Generator) -> Predictor:
        if not task.X.shape[1]:
            return Mean().fit(task, rng)
        rows = np.arange(len(task.y))
        return self._grow(task, rows, self._bags(len(rows), rng), rng)

    def cross_fit(self, task: Task, folds: Ints, rng: Generator) -> tuple[Predictor, Floats]:
        bags = list(self._bags(folds.max() + 1, rng))
        n_out = (np.array(bags) == 0).sum(axis=0)
        if len(n_out) < FEWEST_FOLDS or not n_out.all() or not task.X.shape[1]:
            return super().cross_fit(task, folds, rng)
        forest = self._grow(task, folds, bags, rng)
        total, X = np.zeros_like(targets(task)), task.X.astype(np.float32)
        for tree, bag in zip(forest.trees, bags, strict=True):
            if (out := bag[folds] == 0).any():
                total[out] += tree.predict(X[out], check_input=False)
        return forest, forest.center + forest.scale * (total.T / n_out[folds]).T

    def _grow(self, task: Task, units: Ints, bags: Iterable[Ints], rng: Generator) -> _Trees:
        y, center, scale = tree_target(task.y, task.n_classes)
        X = task.X.astype(np.float32)
        weights = (task.weights * bag[units] for bag in bags)
        trees = grow_trees(X, y, weights, self.min_samples_leaf, self.max_features, rng)
        return _Trees(trees, center, scale)

    def _bags(self, n: int, rng: Generator) -> Iterator[Ints]:
        """Give how often each of `n` units is in each tree's sample."""
        return (np.bincount(rng.integers(n, size=n), minlength=n) for _ in range(self.n_estimators))
