"""Keep an order between two columns without moving a draw's mean.

A model that has the other column as a predictor was fitted to rows that keep the order, so its mean
is already that of the constrained distribution. To reject its draws beyond the limit would shift
that mean a second time. The draws within the limit are instead weighted, by an exponential tilt,
to have the mean of them all.
"""

from collections.abc import Hashable, Sequence

import numpy as np

from supermice.arrays import Floats
from supermice.rules.base import Cells, Rule

#: The greatest tilt, as a log weight for each standard deviation of the draws.
_MOST_TILT = 4.0
_STEPS = 8


def tilted_weights(orders: Sequence[Rule], name: Hashable, cells: Cells, draws: Floats) -> Floats:
    """Weigh each row's `draws` of a column. They are all zero if none keeps the `orders`."""
    inside, cells = np.ones(draws.shape, dtype=bool), cells.fork()
    cells[name] = draws
    for rule in orders:
        inside &= ~rule.is_broken(cells)
    weights = inside.astype(float)
    rows = np.flatnonzero(inside.any(axis=1) & ~inside.all(axis=1))
    z = draws[rows] - draws[rows].mean(axis=1, keepdims=True)
    z, tilt = z / z.std(axis=1, keepdims=True), np.zeros((len(rows), 1))
    for _ in range(_STEPS if len(rows) else 0):
        own = inside[rows] * np.exp(tilt * z)
        weights[rows] = own = own / own.sum(axis=1, keepdims=True)
        mean = (own * z).sum(axis=1, keepdims=True)
        variance = (own * (z - mean) ** 2).sum(axis=1, keepdims=True)
        tilt = np.clip(tilt - np.clip(mean / (variance + 1e-9), -1, 1), -_MOST_TILT, _MOST_TILT)
    return weights
