"""Too many predictors: the strong ones by themselves, and the rest by their leading components.

The components do not see the target, and a predictor is strong only on evidence that noise rarely
gives. So the cross-validation that follows stays honest.
"""

from dataclasses import dataclass

import numpy as np
from sklearn.utils.extmath import randomized_svd

from supermice.arrays import Floats, Ints
from supermice.ensemble.search import entry_among, strongest

#: With more auxiliary columns than this, they are reduced to at most so many of either sort.
MOST_COLUMNS, STRONG, COMPONENTS = 120, 50, 30


@dataclass(frozen=True)
class Reduction:
    """Keeps some columns, and adds combinations of the others. With none, it changes nothing."""

    kept: Ints | None = None
    loadings: Floats | None = None

    @classmethod
    def of(cls, X: Floats, targets: Floats, analyzed: tuple[bool, ...]) -> "Reduction":
        """Reduce `X` for some `targets`, ``(rows, targets)``. The `analyzed` columns all stay."""
        kept = np.zeros(X.shape[1], dtype=bool)
        kept[: len(analyzed)] = analyzed
        if (~kept).sum() <= MOST_COLUMNS:
            return cls()
        centered = np.ascontiguousarray((X - X.mean(axis=0)).T)
        kept[_forward(centered, targets - targets.mean(axis=0), np.flatnonzero(kept))] = True
        loadings = np.zeros((X.shape[1], min(COMPONENTS, len(X) // 2)))
        axes = randomized_svd(centered[~kept], loadings.shape[1], n_iter=2, random_state=0)[0]
        loadings[~kept] = axes
        return cls(np.flatnonzero(kept), loadings)

    def __call__(self, X: Floats) -> Floats:
        if self.kept is None or self.loadings is None:
            return X
        return np.vstack([X.T[self.kept], self.loadings.T @ X.T]).T

    def describe(self, values: tuple) -> tuple:
        """Keep the entries of the columns that stay."""
        return values if self.kept is None or not values else tuple(values[j] for j in self.kept)


def _forward(columns: Floats, errors: Floats, given: Ints) -> list[int]:
    """Add the column of greatest partial correlation, while it has enough evidence."""
    n, chosen = columns.shape[1], list[int]()
    sizes = np.einsum("ij,ij->i", columns, columns)
    left, axes = sizes.copy(), np.empty((len(given) + STRONG, n))
    cross, total = columns @ errors, (errors**2).sum(axis=0)
    for count in range(len(axes)):
        if count < len(given):
            best = given[count]
        else:
            variance = np.maximum(total, 1e-300) / max(n - count - 1, 1)
            squares = (cross**2 / variance).max(axis=1) / np.where(
                left > 1e-8 * sizes, left, np.inf
            )
            best = strongest(squares, 1)[0]
            if squares[best] < entry_among(cross.size) or count > n / 4:
                break
            chosen.append(best)
        axis = columns[best] - (axes[:count] @ columns[best]) @ axes[:count]
        axes[count] = axis * (axis @ axis > 1e-8 * sizes[best]) / (np.linalg.norm(axis) + 1e-300)
        along, explained = columns @ axes[count], axes[count] @ errors
        left, total = left - along**2, total - explained**2
        cross = cross - np.outer(along, explained)
    return chosen
