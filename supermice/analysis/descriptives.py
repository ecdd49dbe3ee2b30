"""Pooled numbers that need no model: means, proportions and correlations."""

from collections.abc import Hashable, Iterator, Sequence
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from supermice.analysis.sets import Sets
from supermice.exceptions import PoolingError, unknown
from supermice.models import summarize
from supermice.pooling.alignment import align
from supermice.pooling.estimates import Estimates
from supermice.pooling.rules import Rubin, check_poolable
from supermice.pooling.scalars import fisher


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
    summaries = [summarize((frame.mean(), frame.cov() / n)) for frame in frames]
    return Estimates(names, align(summaries, n - 1), "Pooled means", {"Sample size:": str(n)})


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
    table = pd.DataFrame(fisher(r, len(sets.template)).table(alpha), pairs)
    back = np.tanh(table[["estimate", "conf_low", "conf_high"]])
    return back.join(table[["p_value", "df", "lambda", "fmi"]])
