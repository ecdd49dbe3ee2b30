"""Local polynomial regression, fitted at a few vertices and blended between them."""

from dataclasses import dataclass, replace
from itertools import combinations_with_replacement

import numpy as np
from numpy.random import Generator
from scipy.spatial.distance import cdist

from supermice.arrays import Floats, Ints
from supermice.ensemble.learner import Predictor, Task
from supermice.ensemble.linear import AllFoldsAtOnce, slight_penalty
from supermice.ensemble.sharing import Scaler, held_out, training_coefs
from supermice.exceptions import SettingError

#: With more predictors than this, the local polynomials are linear.
MOST_QUADRATIC = 4
#: Vertices are added until each row is within this share of some vertex's radius.
SPACING = 0.25


@dataclass(frozen=True)
class _Surface:
    """Polynomials, one a vertex, in predictors that were scaled and lay between two corners."""

    scaler: Scaler
    low: Floats
    high: Floats
    products: list[tuple[int, int]]
    vertices: Floats
    squared_radii: Floats
    coef: Floats

    def terms(self, X: Floats) -> Floats:
        """Give the monomials, ``(terms, rows)``, which follow their tangents beyond the corners."""
        x, beyond = X.T, (X - X.clip(self.low, self.high)).T
        products = [x[i] * x[j] - beyond[i] * beyond[j] for i, j in self.products]
        return np.vstack([np.ones(len(X)), x, *products])

    def reach(self, X: Floats) -> Floats:
        """Give squared distances from the vertices, in their radii, as ``(vertices, rows)``."""
        inside = X.clip(self.low, self.high)
        return cdist(self.vertices, inside, "sqeuclidean") / self.squared_radii[:, None]

    def __call__(self, X: Floats) -> Floats:
        X = self.scaler(X)
        return np.einsum("ji,ji->i", self.coef.T @ _blend(self.reach(X)), self.terms(X))


def _blend(reach: Floats) -> Floats:
    """Weigh the vertices by the inverse sixth power of their distance."""
    closeness = 1 / (reach + 1e-12)
    closeness *= closeness * closeness
    return closeness / closeness.sum(axis=0)


def _trimmed_scaler(X: Floats) -> Scaler:
    """Scale by the spread of the middle 80%, so that outliers do not shape the neighborhoods."""
    scaler, cut = Scaler.of(X), -(-len(X) // 10) if len(X) > 2 else 0
    trimmed = np.sort(X.T[scaler.columns])[:, cut : len(X) - cut].std(axis=1)
    return replace(scaler, scale=np.where(trimmed > 1e-3 * scaler.scale, trimmed, scaler.scale))


def _vertices(X: Floats, n_neighbours: int, most: int) -> tuple[Floats, Floats]:
    """Pick rows, each as far as can be from the earlier ones, and give their squared radii."""
    columns = np.ascontiguousarray(X.T)
    gap = np.full(len(X), np.inf)
    row = int(np.einsum("ji,ji->i", columns, columns).argmin())
    rows: list[int] = []
    radii = []
    while gap[row] > SPACING**2 and len(rows) < most:
        offset = columns - columns[:, row, None]
        distance = np.einsum("ji,ji->i", offset, offset)
        radius = max(np.partition(distance, n_neighbours - 1)[n_neighbours - 1], 1e-12)
        rows.append(row)
        radii.append(radius)
        np.minimum(gap, distance / radius, out=gap)
        row = int(gap.argmax())
    return X[rows], np.array(radii)


@dataclass(frozen=True)
class Loess(AllFoldsAtOnce):
    """LOESS: least squares on the nearest rows, weighted by the tricube of their distance.

    Parameters
    ----------
    span : float
        The share of the rows in each neighbourhood.
    degree : {1, 2}
        Of the local polynomial. It is 1 if there are over four predictors, or too few rows.
    """

    name = "loess"
    span: float = 0.75
    degree: int = 2

    def __post_init__(self) -> None:
        if not 0 < self.span <= 1 or self.degree not in (1, 2):
            raise SettingError(f"loess needs a span in (0, 1] and a degree of 1 or 2: {self}.")

    def suits(self, task: Task) -> bool:
        return not task.n_classes

    def cross_fit(self, task: Task, folds: Ints, rng: Generator) -> tuple[Predictor, Floats]:
        scaler = _trimmed_scaler(task.X)
        X = scaler(task.X)
        p, n_neighbours = X.shape[1], max(1, int(self.span * len(X)))
        quadratic = self.degree == 2 and p <= MOST_QUADRATIC and n_neighbours > (p + 1) * (p + 2)
        products = list(combinations_with_replacement(range(p), 2)) if quadratic else []
        vertices, radii = _vertices(X, n_neighbours, most=int(np.clip(500 // (p + 1), 4, 64)))
        low, high = X.min(axis=0), X.max(axis=0)
        surface = _Surface(scaler, low, high, products, vertices, radii, coef=np.empty(0))

        terms, reach = surface.terms(X), surface.reach(X)
        near = np.maximum(1 - reach * np.sqrt(reach), 0)
        # The floor lets the far rows decide whatever a neighbourhood leaves undetermined.
        weights = (near * near * near + 1e-6) * task.weights
        coefs = training_coefs(terms.T, task.y, weights, folds, slight_penalty(task))

        blend = _blend(reach)

        def predict(fold: int, rows: Ints) -> Floats:
            return np.einsum("ji,ji->i", coefs[fold].T @ blend[:, rows], terms[:, rows])

        return replace(surface, coef=coefs[-1]), held_out(folds, predict)
