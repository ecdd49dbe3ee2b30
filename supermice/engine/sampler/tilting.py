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
#: Newton's method takes at most so many steps, of lengths between these.
_STEPS, _SHORTEST_STEP, _LONGEST_STEP = 15, 0.01, 2.0
#: A draw of hardly any weight counts as at most so many standard deviations from the mean.
_FAR = 10.0


def tilted_weights(draws: Floats, inside: Bools, base: Floats | float = 1.0) -> Floats:
    """Tilt the `base` weights of each row's `draws`. All are zero if none is `inside` limits."""
    base = np.broadcast_to(base, draws.shape)
    weights = base * inside
    rows = np.flatnonzero(weights.any(axis=1) & (weights < base).any(axis=1))
    shares = base[rows] / base[rows].sum(axis=1, keepdims=True)
    z = draws[rows] - (shares * draws[rows]).sum(axis=1, keepdims=True)
    z = np.clip(z / np.sqrt((shares * z**2).sum(axis=1, keepdims=True) + 1e-300), -_FAR, _FAR)
    with np.errstate(divide="ignore"):
        moments, logs = np.stack([z, (z**2 - 1) / 2], axis=1), np.log(weights[rows])
    tilt = np.zeros((len(rows), 1, 2))
    for _ in range(_STEPS):
        if not len(rows):
            break
        weights[rows] = own = softmax(logs + (tilt @ moments)[:, 0], axis=1)
        means = moments @ own[..., None]
        centered = moments - means
        curvature = centered * own[:, None] @ centered.swapaxes(1, 2) + _RIDGE
        step = np.linalg.solve(curvature, means + _RIDGE @ tilt.swapaxes(1, 2)).swapaxes(1, 2)
        length = np.abs(step).max(axis=2, keepdims=True)
        tilt -= step / np.maximum(length / _LONGEST_STEP, 1)
        going = length.ravel() > _SHORTEST_STEP
        rows, logs, moments, tilt = rows[going], logs[going], moments[going], tilt[going]
    return weights
