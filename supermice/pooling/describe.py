"""Pooled numbers that need no model: any scalar, means, proportions, correlations, R-squared."""

from collections.abc import Hashable, Iterator, Sequence
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import special

from supermice.arrays import Floats
from supermice.exceptions import PoolingError, unknown
from supermice.pooling.adapters import read
from supermice.pooling.estimates import Estimates
from supermice.pooling.matching import stack_pieces
from supermice.pooling.rules import Rubin, check_dfcom, check_poolable
from supermice.pooling.sets import Sets


def pool_scalar(
    estimates: ArrayLike, variances: ArrayLike, dfcom: float | None = None, *, alpha: float = 0.05
) -> pd.Series:
    """Pool one quantity by Rubin's rules.

    Parameters
    ----------
    estimates, variances : array_like
        One of each for each completed set. A variance is a squared standard error.
    dfcom : float, optional
        The degrees of freedom that complete data would have; infinite by default.
    alpha : float
        The interval has level ``1 - alpha``.

    Returns
    -------
    Series
        Labelled as the columns of ``MICEResults.summary_frame``.
    """
    q, u = np.array(estimates, dtype=float, ndmin=1), np.array(variances, dtype=float, ndmin=1)
    if q.ndim != 1 or q.shape != u.shape:
        raise PoolingError(
            f"Give one estimate and one variance for each set, not shapes {q.shape} and {u.shape}."
        )
    check_poolable(len(q))
    check_dfcom(dfcom)
    if not (np.isfinite(q).all() and np.isfinite(u).all() and (u >= 0).all()):
        raise PoolingError("Estimates and variances must be finite, and variances not negative.")
    table = Rubin(q[:, None], u[:, None], dfcom or np.inf).table(alpha)
    return pd.Series({name: values[0] for name, values in table.items()})


class RSquared(NamedTuple):
    """A pooled R-squared."""

    estimate: float
    conf_low: float
    conf_high: float
    fmi: float


def _fisher(correlations: Floats, n: float) -> Rubin:
    z = np.arctanh(np.clip(correlations, -1 + 1e-15, 1 - 1e-15))
    return Rubin(z, np.full_like(z, 1 / (n - 3) if n > 3 else np.nan), np.inf)


def pool_r_squared(values: Floats, n: float, alpha: float, adjusted: bool) -> RSquared:
    """Pool the square roots as correlations, on Fisher's z scale (Harel 2009), keeping signs."""
    if values.min() <= -1:
        # Instrumental variables can give any negative value, which is no correlation.
        return RSquared(float(values.mean()), np.nan, np.nan, np.nan)
    rubin = _fisher((np.sign(values) * np.sqrt(np.abs(values)))[:, None], n)
    # Rounded, so that a 95% interval uses 1.96, as published ones do.
    half = round(special.ndtri(1 - alpha / 2), 4) * rubin.std_error
    r = np.tanh(rubin.estimate + np.r_[0, -half, half])
    estimate, low, high = map(float, r * np.abs(r))
    if not adjusted and estimate >= 0:
        low = max(low, 0.0)
    return RSquared(estimate, low, high, float(rubin.fmi[0]))


def _chosen(sets: Sets, columns: Any, numeric: bool) -> list[Hashable]:
    check_poolable(sets.count)
    known = sets.template.columns
    if columns is None:
        return [name for name in known if sets.column(name, 0).dtype.kind in "fib"]
    names = list(columns) if pd.api.types.is_list_like(columns) else [columns]
    for name in names:
        if name not in known:
            raise unknown("column", name, known)
        if numeric and sets.column(name, 0).dtype.kind not in "fib":
            raise PoolingError(f"The column {name!r} is not numeric. Use pool_proportions().")
    return names


def _complete(sets: Sets, names: Sequence[Hashable]) -> Iterator[pd.DataFrame]:
    return (sets.complete(names, i) for i in range(sets.count))


def pool_means(imputations: Sequence[pd.DataFrame], columns: Any = None) -> Estimates:
    """Pool the means of columns: by default, of all that hold numbers or booleans.

    The result has the means' joint covariance, so ``t_test("after = before")`` is a paired test.
    """
    sets = Sets.of(imputations)
    names, n = _chosen(sets, columns, numeric=True), len(sets.template)
    frames = (frame.astype(float) for frame in _complete(sets, names))
    pieces = [read((frame.mean(), frame.cov() / n)) for frame in frames]
    return Estimates(names, stack_pieces(pieces, n - 1), "Pooled means", {"Sample size:": str(n)})


def pool_proportions(
    imputations: Sequence[pd.DataFrame], column: Hashable, *, alpha: float = 0.05
) -> pd.DataFrame:
    """Pool the share of each level of a column, with the columns of ``summary_frame``.

    The intervals are Wilson's, at the pooled variance and t quantile, so they stay within 0 and 1.
    There is no test, as a share of zero is no hypothesis.
    """
    sets = Sets.of(imputations)
    names, n = _chosen(sets, [column], numeric=False), len(sets.template)
    counts = [frame[column].value_counts(sort=False) for frame in _complete(sets, names)]
    shares = pd.concat(counts, axis=1).fillna(0) / n
    shares = shares if isinstance(counts[0].index, pd.CategoricalIndex) else shares.sort_index()
    p = shares.to_numpy(dtype=float).T
    rubin = Rubin(p, p * (1 - p) / n, n - 1)
    table = pd.DataFrame(rubin.table(alpha), shares.index).drop(columns=["statistic", "p_value"])
    # The squared quantile over the effective sample size, n / (1 + riv).
    c = special.stdtrit(rubin.df, 1 - alpha / 2) ** 2 * (1 + rubin.riv) / n
    q = rubin.estimate
    centre, half = (q + c / 2) / (1 + c), np.sqrt(c * q * (1 - q) + c**2 / 4) / (1 + c)
    return table.assign(conf_low=centre - half, conf_high=centre + half)


def pool_correlations(
    imputations: Sequence[pd.DataFrame], columns: Any = None, *, alpha: float = 0.05
) -> pd.DataFrame:
    """Pool the Pearson correlation of each pair of columns on Fisher's z scale.

    Returns
    -------
    DataFrame
        A row for each pair: ``estimate``, ``conf_low``, ``conf_high``, ``p_value``, ``df``,
        ``lambda`` and ``fmi``.
    """
    sets = Sets.of(imputations)
    names = _chosen(sets, columns, numeric=True)
    if len(names) < 2:
        raise PoolingError("A correlation needs two numeric columns.")
    upper = np.triu_indices(len(names), 1)
    r = np.array([frame.astype(float).corr().to_numpy()[upper] for frame in _complete(sets, names)])
    pairs = pd.MultiIndex.from_tuples(combinations(names, 2))
    table = pd.DataFrame(_fisher(r, len(sets.template)).table(alpha), pairs)
    back = np.tanh(table[["estimate", "conf_low", "conf_high"]])
    return back.join(table[["p_value", "df", "lambda", "fmi"]])
