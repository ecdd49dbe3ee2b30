"""Find the few columns of which another is nearly a linear function, in rows with gaps."""

from collections.abc import Iterator

import numpy as np
from scipy.special import binom

from supermice.arrays import Floats
from supermice.numerics.regression import chance_of_fit
from supermice.numerics.selection import partial_gains, peak
from supermice.rules.variables import is_unlikely

#: The distinct rows that an equation needs beyond its coefficients.
SPARE_ROWS = 6
#: A sum has at most so many parts, each of which explains this share of what the earlier leave.
_MOST_PARTS, _LEAST_GAIN = 30, 0.03


def determinants(
    values: Floats, seen: Floats, target: int, pool: Floats, nearly: float
) -> Iterator[list[int]]:
    """Regress a row of `values` on ever more others, and yield those that nearly give it.

    They leave less than the share `nearly` of its variance, and are among those in the `pool`.
    Each step keeps the rows that have all the chosen columns, so no complete row is needed.
    """
    chosen, rows, pool = list[int](), np.flatnonzero(seen[target]), pool.copy()
    pool[target] = 0
    while len(chosen) <= _MOST_PARTS and len(rows) >= len(chosen) + SPARE_ROWS:
        own = values[:, rows]
        axes, triangle = np.linalg.qr(np.vstack([np.ones(len(rows)), own[chosen]]).T)
        along = own @ axes
        errors = own[target] - axes @ along[target]
        left = errors @ errors
        share, k = left / (len(rows) * own[target].var() + 1e-300), len(chosen)
        if chosen and share < nearly and _is_beyond_chance(share, k, len(rows), len(pool)):
            # A part belongs if the fit is clearly worse without it.
            inverse = np.linalg.pinv(triangle)
            gains = (inverse @ along[target]) ** 2 / ((inverse**2).sum(axis=1) + 1e-300)
            yield [
                j
                for j, gain in zip(chosen, gains[1:], strict=True)
                if gain > 2 * left + 1e-12 * len(rows)
            ]
        sizes = np.einsum("ij,ij->i", own, own) - (along**2).sum(axis=1)
        if chosen and share < nearly:
            # A column's gaps would hide the little that it adds to a near copy of itself.
            own = unexplained_by(own, seen[:, rows], axes)
            sizes = np.einsum("ij,ij->i", own, own)
        gains = pool * partial_gains(own @ errors, sizes, 1e-9 * len(rows))
        best = int(peak(gains))
        if left < 1e-14 * len(rows) or gains[best] < left * max(_LEAST_GAIN, 3 / len(rows)):
            return
        chosen, rows, pool[best] = [*chosen, best], rows[seen[best, rows] > 0], 0


def unexplained_by(values: Floats, seen: Floats, axes: Floats) -> Floats:
    """Regress each row of `values` on orthonormal `axes` where it is seen. Give the residuals."""
    slopes, whole = values @ axes, (1 + 1e-10) * np.eye(axes.shape[1])
    for j in np.flatnonzero(seen.any(axis=1) & ~seen.all(axis=1)):
        lost = axes[seen[j] == 0]
        slopes[j] = np.linalg.solve(whole - lost.T @ lost, slopes[j])
    return seen * (values - slopes @ axes.T)


def _is_beyond_chance(unexplained: float, k: int, n: int, p: int) -> bool:
    """Say whether the best `k` of `p` unrelated columns would seldom fit `n` rows so well."""
    chance = chance_of_fit(unexplained, k, n)
    return bool(is_unlikely(np.log(chance + 1e-300) + np.log(binom(p, k)), p))
