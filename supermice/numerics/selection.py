"""Choose the predictors of a linear regression one at a time."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from supermice.arrays import Floats, Ints
from supermice.numerics.regression import COLLINEAR


def _rounded(evidence: Floats) -> NDArray[np.float32]:
    """Drop the last digits, so that rounding error does not break ties."""
    with np.errstate(over="ignore"):
        return evidence.astype(np.float32)


def strongest(evidence: Floats, count: int) -> Ints:
    """Give the places of the `count` largest entries of each row. Of equals, the first leads."""
    return np.argsort(-_rounded(evidence), axis=-1, kind="stable")[..., :count]


def peak(evidence: Floats) -> Ints:
    """Give the place of each row's `strongest` entry, without sorting."""
    return _rounded(evidence).argmax(axis=-1)


def partial_gains(cross: Floats, left: Floats, floor: Floats | float) -> Floats:
    """Give what each column would take off the residual sum of squares, if it joined.

    `cross` is its product with the residuals, and `left` the sum of squares that the chosen ones
    leave of it. At or below the `floor` it is collinear with them, and gains nothing.
    """
    return cross**2 / np.where(left > floor, left, np.inf)


class Selected(NamedTuple):
    """A column, its squared t statistic, and the unit vector that it adds to the earlier ones."""

    column: int
    evidence: float
    axis: Floats


def forward_selection(
    columns: Floats, targets: Floats, given: Sequence[int] = ()
) -> Iterator[Selected]:
    """Yield the `given` columns, and then always that of greatest partial correlation.

    `columns` is ``(columns, rows)`` and `targets` is ``(rows, targets)``. Both are centered.
    """
    n, sizes = columns.shape[1], np.einsum("ij,ij->i", columns, columns)
    left, axes = sizes.copy(), np.empty((0, n))
    cross, total = columns @ targets, (targets**2).sum(axis=0)
    for count in range(len(columns)):
        variance = np.maximum(total, 1e-300) / max(n - count - 1, 1)
        squares = (partial_gains(cross.T, left, COLLINEAR * sizes).T / variance).max(axis=1)
        best = given[count] if count < len(given) else strongest(squares, 1)[0]
        axis = columns[best] - (axes @ columns[best]) @ axes
        axis *= (axis @ axis > COLLINEAR * sizes[best]) / (np.linalg.norm(axis) + 1e-300)
        yield Selected(best, squares[best], axis)
        axes, along, explained = np.vstack([axes, axis]), columns @ axis, axis @ targets
        left, total = left - along**2, total - explained**2
        cross = cross - np.outer(along, explained)
