"""Too many predictors: the strong ones by themselves, and the rest by their leading components.

The components do not see the target, and a predictor is strong only on evidence that noise rarely
gives. So the cross-validation that follows stays honest.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np
from sklearn.utils.extmath import randomized_svd

from supermice.arrays import Floats, Ints
from supermice.ensemble.search import entry_among
from supermice.numerics.selection import forward_selection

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
        kept[
            [*_strong(centered, targets - targets.mean(axis=0), np.flatnonzero(kept).tolist())]
        ] = True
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


def _strong(columns: Floats, targets: Floats, given: list[int]) -> Iterator[int]:
    """Yield the columns that join the `given` ones, while they have enough evidence."""
    most = min(len(given) + STRONG, len(targets) // 4 + 1)
    for step in islice(forward_selection(columns, targets, given), len(given), most):
        if step.evidence < entry_among(len(columns) * targets.shape[1]):
            return
        yield step.column
