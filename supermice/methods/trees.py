"""Donors from the leaves of a tree or a forest."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator
from sklearn.tree import DecisionTreeRegressor

from supermice.arrays import Floats, Ints
from supermice.columns import KINDS
from supermice.ensemble.trees import check_forest, grow_trees, tree_target
from supermice.exceptions import check_count
from supermice.methods.base import ManyFit, Method, Target, count_classes
from supermice.methods.draws import bootstrap_weights
from supermice.methods.pmm import TiedRuns
from supermice.methods.registry import register_method
from supermice.numerics.regression import Line, regress


def _features(X: Floats, line: Line) -> np.ndarray:
    """Add a linear prediction to the predictors, in scikit-learn's own float type.

    Splits on one predictor at a time follow a slanting plane so coarsely that slopes are biased.
    """
    return np.ascontiguousarray(np.column_stack([X, line(X)]), dtype=np.float32)


class Leaves:
    """The observed rows in each leaf of a fitted tree."""

    def __init__(self, tree: DecisionTreeRegressor, features: np.ndarray, weights: Floats) -> None:
        leaves = tree.apply(features, check_input=False)
        self._tree, self._rows = tree, np.argsort(leaves, kind="stable")
        self._leaves = leaves[self._rows]
        self._blocks = TiedRuns(self._leaves, weights[self._rows])

    def match(self, features: np.ndarray, rng: Generator) -> Ints:
        """Draw a donor from the leaf of each row."""
        first = np.searchsorted(self._leaves, self._tree.apply(features, check_input=False))
        return self._rows[self._blocks.redraw(first, rng)]


@dataclass(frozen=True)
class TreeFit(ManyFit):
    """The observed values, the recipients' line, and trees of which each draw picks one."""

    values: Floats
    line: Line
    trees: list[Leaves]

    def draw_many(self, X: Floats, rng: Generator, size: int) -> Floats:
        features, values = _features(X, self.line), np.empty((len(X), size))
        picked = rng.integers(len(self.trees), size=values.shape)
        for number, tree in enumerate(self.trees):
            rows, columns = np.nonzero(picked == number)
            values[rows, columns] = self.values[tree.match(features[rows], rng)]
        return values


@register_method("cart")
@dataclass(frozen=True)
class Cart(Method):
    """A donor from the same leaf of a tree.

    Bayesian-bootstrap weights enter both the splits and the choice of the donor.

    Parameters
    ----------
    min_samples_leaf : int
        The least number of donors in a leaf.

    References
    ----------
    Burgette and Reiter (2010).

    Examples
    --------
    >>> from supermice import Cart, MICEData, example_data
    >>> data = MICEData(example_data(), rng=1)
    >>> data.set_imputer("x", method=Cart())
    >>> data.generate(1, 1).methods["x"]
    'cart'
    """

    min_samples_leaf: int = 5
    _nominal: bool = False

    kinds = KINDS
    draws_observed = True

    def __post_init__(self) -> None:
        check_count("min_samples_leaf", self.min_samples_leaf)

    def adapt(self, target: Target, observed: Floats) -> Method:
        return replace(self, _nominal=target.kind == "nominal")

    def fit(self, y: Floats, X: Floats, rng: Generator) -> TreeFit:
        target = tree_target(y, count_classes(y) * self._nominal)[0]
        # The codes of a nominal column have no order, and get a flat line.
        linear = regress(0 * y if self._nominal else target, X, rng)
        features, weights = _features(X, linear.estimate), bootstrap_weights(len(y), rng)
        trees = self._grow(features, target, weights, rng)
        return TreeFit(y, linear.drawn, [Leaves(tree, features, weights) for tree in trees])

    def _grow(
        self, features: np.ndarray, target: Floats, weights: Floats, rng: Generator
    ) -> list[DecisionTreeRegressor]:
        return grow_trees(features, target, [weights], self.min_samples_leaf, 1.0, rng)


@register_method("rf")
@dataclass(frozen=True)
class Forest(Cart):
    """A donor from the same leaf of one tree of a random forest.

    The forest as a whole is grown under one set of Bayesian-bootstrap weights. The trees' own
    resampling averages out, and so does not stand for the uncertainty of the forest.

    Parameters
    ----------
    min_samples_leaf : int
        The least number of resampled rows in a leaf.
    n_estimators : int
        The number of trees.
    max_features : float
        The share of the predictors tried at each split. Less than all is faster, but weakens
        the relations in the imputed values.

    References
    ----------
    Doove, van Buuren and Dusseldorp (2014).

    Examples
    --------
    >>> from supermice import Forest, MICEData, example_data
    >>> data = MICEData(example_data(), rng=1)
    >>> data.set_imputer("x", method=Forest())
    >>> data.generate(1, 1).methods["x"]
    'rf'
    """

    min_samples_leaf: int = 3
    n_estimators: int = 10
    max_features: float = 1.0

    def __post_init__(self) -> None:
        check_forest(self.n_estimators, self.min_samples_leaf, self.max_features)

    def _grow(
        self, features: np.ndarray, target: Floats, weights: Floats, rng: Generator
    ) -> list[DecisionTreeRegressor]:
        counts = rng.multinomial(len(weights), weights / weights.sum(), self.n_estimators)
        share = float(self.max_features)
        return grow_trees(features, target, 1.0 * counts, self.min_samples_leaf, share, rng)
