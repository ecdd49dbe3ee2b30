"""Summaries of arrays that several layers need."""

import numpy as np
from scipy.sparse import csr_array
from scipy.special import ndtri
from scipy.stats import rankdata

from supermice.arrays import Bools, Floats, Ints

_GOLDEN = (5**0.5 - 1) / 2

#: An indicator's step among standardized predictors: that of a standardized fair coin.
INDICATOR_STEP = 2.0


def spread_rows(n: int, most: int) -> Ints | slice:
    """Take all of `n` rows, or about the `most`, at a step that no periodic pattern shares."""
    if n <= most:
        return slice(None)
    return np.unique((np.arange(most) * _GOLDEN % 1 * n).astype(np.intp))


def shuffled_rows(n: int, most: int) -> Ints:
    """Take the `most` of `n` rows in a shuffled order, which is always the same."""
    return np.random.default_rng(0).choice(n, min(n, most), replace=False)


def group_sums(
    codes: Ints, values: Floats, weights: Floats | None = None, count: int = 0
) -> Floats:
    """Add up the rows of `values` that have each code, of at least `count`."""
    weights = np.ones(len(codes)) if weights is None else weights
    shape = max(count, codes.max() + 1), len(codes)
    return csr_array((weights, (codes, np.arange(len(codes)))), shape) @ values


def weighted_quantiles(values: Floats, weights: Floats, shares: Floats) -> Floats:
    """Give the least values that have at least these shares of the weight at or below them."""
    order = np.argsort(values)
    order = order[weights[order] > 0]
    below = np.cumsum(weights[order])
    return values[order[np.searchsorted(below[:-1], shares * below[-1] * (1 - 1e-12))]]


def varies(spread: Floats, center: Floats | float) -> Bools:
    """Say whether a spread is more than the rounding error of values near `center`."""
    return spread > 1e-12 * np.abs(center)


def is_indicator(values: Floats) -> Bools:
    """Flag the rows that have at most two distinct values."""
    low, high = values.min(axis=-1, keepdims=True), values.max(axis=-1, keepdims=True)
    return np.asarray(((values == low) | (values == high)).all(axis=-1))


def predictor_units(values: Floats, step: float) -> Floats:
    """Give each row's standard deviation, or the unit in which an indicator's step is `step`.

    A rare level would otherwise escape every penalty.
    """
    return np.where(is_indicator(values), np.ptp(values, axis=-1) / step, values.std(axis=-1))


def center_and_unit(values: Floats, step: float | None = None) -> tuple[Floats, Floats]:
    """Give each row's mean and standard deviation, as columns. A constant row has the unit 1.

    With an indicator's `step`, the units are the `predictor_units`.
    """
    center, spread = _center_and_spread(values, step)
    return center, np.where(spread == 0, 1, spread)


def center_and_factor(values: Floats, step: float | None = None) -> tuple[Floats, Floats]:
    """Give each row's mean and one over its unit. A constant row has the factor 0."""
    center, spread = _center_and_spread(values, step)
    return center, 1 / np.where(spread == 0, np.inf, spread)


def _center_and_spread(values: Floats, step: float | None) -> tuple[Floats, Floats]:
    center = values.mean(axis=-1, keepdims=True)
    spread = (values.std(axis=-1) if step is None else predictor_units(values, step))[..., None]
    return center, np.where(varies(spread, center), spread, 0)


def binary_worth(flags: Floats) -> float:
    """Give the rows of a continuous outcome that a yes-or-no one is worth: all, if it is even."""
    return float(4 * len(flags) * flags.var()) if len(flags) else 0.0


def units_of(covariance: Floats) -> Floats:
    """Give the standard deviations that turn it into correlations. A constant has the unit 1."""
    spread = np.sqrt(np.abs(covariance.diagonal()))
    return np.where(spread == 0, 1, spread)


def window_edges(ordered: Floats | Ints, k: int = 1) -> Floats:
    """Give the points at which the `k` nearest of some sorted values move up by one.

    The nearest are consecutive, so a search among these gives the first of them.
    """
    return (ordered[:-k] + ordered[k:]) / 2


def normal_scores(values: Floats) -> Floats:
    """Give the normal quantiles of the ranks in each column. NaN stays."""
    ranks = rankdata(values, axis=0, nan_policy="omit")
    return ndtri(ranks / (np.sum(~np.isnan(values), axis=0) + 1))


def logarithms(values: Floats) -> Floats:
    """Give the logarithm of each row that is positive, and NaN for the other rows."""
    return np.log(np.where((values <= 0).any(axis=-1, keepdims=True), np.nan, values))


def effective_size(weights: Floats) -> Floats:
    """Give Kish's number of equal weights that each row of `weights` is worth."""
    return weights.sum(axis=-1) ** 2 / (weights**2).sum(axis=-1)


def standardized(values: Floats) -> tuple[Floats, Floats]:
    """Standardize each row, with 0 for a cell that is not finite. Flag the others with 1."""
    seen = np.isfinite(values)
    count, values = np.maximum(seen.sum(axis=-1, keepdims=True), 1), np.where(seen, values, 0)
    center = values.sum(axis=-1, keepdims=True) / count
    values = (values - center) * seen
    spread = np.sqrt((values**2).sum(axis=-1, keepdims=True) / count)
    return values / np.where(varies(spread, center), spread, np.inf), 1.0 * seen


def correlations(a: Floats, b: Floats) -> Floats:
    """Correlate each row of `a` with each of `b` where both are finite; 0 if one is constant.

    ``DataFrame.corr`` loops over the pairs, which is far slower on wide data.
    """
    (a, in_a), (b, in_b) = standardized(a), standardized(b)
    n = np.maximum(in_a @ in_b.T, 1)
    sum_a, sum_b = a @ in_b.T, in_a @ b.T
    left, right = a**2 @ in_b.T - sum_a**2 / n, in_a @ (b**2).T - sum_b**2 / n
    both = varies(np.minimum(left, right), n)
    return np.clip(
        (a @ b.T - sum_a * sum_b / n) / np.sqrt(np.where(both, left * right, np.inf)), -1, 1
    )


def patterns(missing: Bools) -> tuple[Bools, Ints]:
    """Give the distinct columns of a matrix, as rows, and the number of each column's pattern."""
    packed = np.ascontiguousarray(np.packbits(missing, axis=0).T)
    keys = packed.view(f"V{packed.shape[1]}").ravel()
    _, first, which = np.unique(keys, return_index=True, return_inverse=True)
    return missing[:, first].T, which


def robust_spread(sd: float, quartiles: Floats) -> float:
    """Give the lesser of an SD and that of a normal with these `quartiles`, if they differ."""
    return float(min(sd, np.ptp(quartiles) / 1.34 or sd))


def bandwidth(spread: float, count: int) -> float:
    """Give Silverman's rule for a kernel density of `count` values."""
    return float(0.9 * spread * count**-0.2)
