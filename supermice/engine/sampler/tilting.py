"""Keep a column within others without moving its draws' mean or variance.

A model that has the other column as a predictor was fitted to rows that keep the limit, so its
moments are already those of the limited distribution. To reject its draws beyond the limit would
shift them a second time. The draws within it are instead weighted, by an exponential tilt, to have
the mean and the variance of them all.
"""

import numpy as np
from scipy.special import softmax

from supermice.arrays import Bools, Floats

#: The penalties on the tilts of the two moments. Where the draws within the limit cannot have both,
#: the mean comes first.
_RIDGE = np.diag([0.0003, 0.01])
#: Newton's method takes so many steps, each at most so long.
_STEPS, _LONGEST_STEP = 15, 2.0


def tilted_weights(draws: Floats, inside: Bools) -> Floats:
    """Weigh each row's `draws`. They are all zero if none is `inside` its limits."""
    weights, rows = inside.astype(float), np.flatnonzero(inside.any(axis=1) & ~inside.all(axis=1))
    z = draws[rows] - draws[rows].mean(axis=1, keepdims=True)
    z /= z.std(axis=1, keepdims=True)
    moments, barred = np.stack([z, (z**2 - 1) / 2], axis=1), np.where(inside[rows], 0, -np.inf)
    tilt = np.zeros((len(rows), 1, 2))
    for _ in range(_STEPS if len(rows) else 0):
        weights[rows] = own = softmax(barred + (tilt @ moments)[:, 0], axis=1)
        means = moments @ own[..., None]
        centered = moments - means
        curvature = centered * own[:, None] @ centered.swapaxes(1, 2) + _RIDGE
        step = np.linalg.solve(curvature, means + _RIDGE @ tilt.swapaxes(1, 2)).swapaxes(1, 2)
        tilt -= step / np.maximum(np.abs(step).max(axis=2, keepdims=True) / _LONGEST_STEP, 1)
    return weights
