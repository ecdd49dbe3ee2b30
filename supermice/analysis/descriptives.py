"""Pooled numbers that need no model: means, totals, shares, ratios, quantiles and correlations."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from itertools import combinations, compress
from typing import Any

import numpy as np
import pandas as pd

from supermice.analysis.domains import Domains, Frames, Given, column_names
from supermice.arrays import Floats
from supermice.exceptions import PoolingError, SettingError, check_share
from supermice.formula.rows import one_or_several
from supermice.numerics.summaries import weighted_quantiles
from supermice.pooling.estimates import Estimates
from supermice.pooling.rules import t_quantile
from supermice.pooling.scalars import fisher, fisher_z
from supermice.survey.estimation import Ratios

_PARAMETERS = """
    survey : Survey or False, optional
        By default that of the imputations, or else their groups as clusters. With neither, or with
        False, the rows are a simple random sample.
    by : column name or list, optional
        Give the figures of each domain. Its levels lead the labels, and its rows may differ between
        the sets.
    subset : str, optional
        A condition on the rows, such as ``"age >= 20"``. The others keep their place in the design.
"""


def _shared(function: Any) -> Any:
    function.__doc__ = function.__doc__ and function.__doc__.replace(
        "\n    {shared}\n", _PARAMETERS
    )
    return function


@_shared
def pool_means(
    sets: Frames,
    columns: Any = None,
    *,
    survey: Given = None,
    by: Any = None,
    subset: str | None = None,
) -> Estimates:
    """Pool the means of columns.

    Parameters
    ----------
    sets : Imputations or list of DataFrame
    columns : column name or list, optional
        By default, all that hold numbers or booleans.
    {shared}

    Returns
    -------
    Estimates
        With the means' joint covariance, so ``t_test("after = before")`` is a paired test.

    Examples
    --------
    >>> import pandas as pd
    >>> from supermice import Survey, pool_means
    >>> sets = [pd.DataFrame({"x": [1.0, 2.0, drawn], "w": [1, 1, 2]}) for drawn in (3.0, 5.0)]
    >>> pool_means(sets, "x", survey=Survey(weights="w")).params.to_dict()
    {'x': 2.75}
    """
    table = Domains.of(sets, survey, by, subset)
    names = table.numbers(columns)
    return table.pooled(
        "means", names, lambda i: table.ratios(i, table.values(names, i), np.ones(1))
    )


@_shared
def pool_totals(
    sets: Frames,
    columns: Any = None,
    *,
    survey: Given = None,
    by: Any = None,
    subset: str | None = None,
) -> Estimates:
    """Pool the weighted sums of columns: with a survey's weights, the population's totals.

    Parameters
    ----------
    sets : Imputations or list of DataFrame
    columns : column name or list, optional
        By default, all that hold numbers or booleans.
    {shared}

    Returns
    -------
    Estimates

    Examples
    --------
    >>> import pandas as pd
    >>> from supermice import Survey, pool_totals
    >>> sets = [pd.DataFrame({"x": [1.0, 2.0, drawn], "w": [1, 1, 2]}) for drawn in (3.0, 5.0)]
    >>> pool_totals(sets, "x", survey=Survey(weights="w")).params.to_dict()
    {'x': 11.0}
    """
    table = replace(Domains.of(sets, survey, by, subset), totals=True)
    names = table.numbers(columns)
    return table.pooled("totals", names, lambda i: table.ratios(i, table.values(names, i), None))


@_shared
def pool_ratios(
    sets: Frames, columns: Any, *, survey: Given = None, by: Any = None, subset: str | None = None
) -> Estimates:
    """Pool ratios of two columns' totals.

    Parameters
    ----------
    sets : Imputations or list of DataFrame
    columns : pair of column names, or list of pairs
        The numerator and the denominator. ``"a/b"`` is a pair too.
    {shared}

    Returns
    -------
    Estimates
        Labeled as ``"a/b"``.

    Examples
    --------
    >>> import pandas as pd
    >>> from supermice import pool_ratios
    >>> sets = [pd.DataFrame({"debt": [1.0, 2.0, d], "pay": [2, 4, 4]}) for d in (1.0, 3.0)]
    >>> pool_ratios(sets, ("debt", "pay")).params.to_dict()
    {'debt/pay': 0.5}
    """
    table = Domains.of(sets, survey, by, subset)
    listed = one_or_several(columns)
    listed = (
        [listed]
        if all(isinstance(n, Hashable) and n in table.sets.variables for n in listed)
        else listed
    )
    pairs = [
        [n.strip() for n in own.split("/")] if isinstance(own, str) else list(own) for own in listed
    ]
    if any(len(pair) != 2 for pair in pairs):
        raise SettingError(
            f"A ratio is a pair of columns, (numerator, denominator), not {columns!r}."
        )
    above, below = (
        [n for name in side for n in table.numbers([name])] for side in zip(*pairs, strict=True)
    )
    names = [f"{a}/{b}" for a, b in pairs]
    return table.pooled(
        "ratios", names, lambda i: table.ratios(i, table.values(above, i), table.values(below, i))
    )


@_shared
def pool_quantiles(
    sets: Frames,
    columns: Any = None,
    *,
    q: float | Sequence[float] = 0.5,
    survey: Given = None,
    by: Any = None,
    subset: str | None = None,
) -> Estimates:
    """Pool quantiles: the least values with at least a share `q` of the weight at or below them.

    A standard error is that of Woodruff's 95% interval, which inverts the interval of that share.

    Parameters
    ----------
    sets : Imputations or list of DataFrame
    columns : column name or list, optional
        By default, all that hold numbers or booleans.
    q : float or list
        With a list, each label ends with its quantile's share.
    {shared}

    Returns
    -------
    Estimates

    References
    ----------
    Woodruff (1952), Journal of the American Statistical Association 47(260).

    Examples
    --------
    >>> import pandas as pd
    >>> from supermice import pool_quantiles
    >>> sets = [pd.DataFrame({"x": [1.0, 2.0, drawn, 8.0, 9.0]}) for drawn in (3.0, 5.0)]
    >>> pool_quantiles(sets, "x").params.to_dict()
    {'x': 4.0}
    """
    table, shares = Domains.of(sets, survey, by, subset), np.array(q, dtype=float, ndmin=1)
    names = table.numbers(columns)
    for share in shares:
        check_share("q", share)

    def estimate(i: int) -> tuple[Floats, Floats]:
        weights, values = table.sets.weights(table.survey, i), table.values(names, i)
        cases = [(x, own) for own in table.in_domains(i).T for x in values.T for _ in shares]

        def quantiles(at: Floats) -> Floats:
            pairs = zip(cases, at, strict=True)
            return np.array([weighted_quantiles(x, weights * own, p) for (x, own), p in pairs])

        estimates = quantiles(np.resize(shares, len(cases)))
        x, own = (np.array(side).T for side in zip(*cases, strict=True))
        reached, cov = table.estimate(i, Ratios(1.0 * (x <= estimates) * own, 1.0 * own))
        errors = np.sqrt(cov.diagonal())
        t = t_quantile(table.df.repeat(len(cases) // len(table.df)), 0.05)
        low, high = quantiles(np.clip(reached[:, None] + np.outer(t * errors, [-1, 1]), 0, 1)).T
        slopes = (high - low) / (2 * t * np.where(errors > 0, errors, np.inf))
        return estimates, cov * np.outer(slopes, slopes)

    labels = [(name, p) for name in names for p in shares.tolist()] if np.ndim(q) else names
    return table.pooled("quantiles", labels, estimate)


@_shared
def pool_proportions(
    sets: Frames,
    columns: Any,
    *,
    survey: Given = None,
    by: Any = None,
    subset: str | None = None,
    alpha: float = 0.05,
) -> pd.DataFrame:
    """Pool the share of each level of some columns.

    The intervals are Wilson's, at the pooled variance and t quantile, so they stay within 0 and 1.
    There is no test, as a share of zero is no hypothesis.

    Parameters
    ----------
    sets : Imputations or list of DataFrame
    columns : column name or list
        With several, each level's label starts with its column's name.
    {shared}
    alpha : float
        The intervals have level ``1 - alpha``.

    Returns
    -------
    DataFrame
        A row for each level, with the columns of ``summary_frame``.

    Examples
    --------
    >>> import pandas as pd
    >>> from supermice import pool_proportions
    >>> sets = [pd.DataFrame({"vote": ["a", "a", "b", drawn]}) for drawn in "ab"]
    >>> pool_proportions(sets, "vote")["estimate"].to_dict()
    {'a': 0.625, 'b': 0.375}
    """
    table = Domains.of(sets, survey, by, subset)
    levels = [table.levels([name]) for name in column_names(table.sets, columns, numeric=False)]

    def estimate(i: int) -> tuple[Floats, Floats]:
        flags = np.hstack([table.flags(own, i) for own in levels], dtype=float)
        return table.ratios(i, flags, np.ones(1))

    rubin = table.stack(estimate, ddof=0).rubin  # Wilson's interval takes the binomial variance.
    if len(levels) > 1 or table.by:
        labels = [(*own.names[: len(levels) > 1], *level) for own in levels for level in own]
        index = pd.MultiIndex.from_tuples(table.labels(labels))
    else:
        index = levels[0].get_level_values(0)
    frame = pd.DataFrame(rubin.table(alpha), index).drop(columns=["statistic", "p_value"])
    # The squared quantile over the effective sample size. A share of 0 or 1 has its domain's rows.
    q, within = rubin.estimate, (rubin.estimates * (1 - rubin.estimates)).mean(axis=0)
    sizes = table.sizes(len(q)).mean(axis=0)
    inverse = np.where(within > 1e-12, rubin.t / np.maximum(within, 1e-12), 1 / sizes)
    c = t_quantile(rubin.df, alpha) ** 2 * inverse
    center, half = (
        (q + c / 2) / (1 + c),
        np.sqrt(np.maximum(c * q * (1 - q), 0) + c**2 / 4) / (1 + c),
    )
    return frame.assign(conf_low=center - half, conf_high=center + half)


def pool_correlations(sets: Frames, columns: Any = None, *, alpha: float = 0.05) -> pd.DataFrame:
    """Pool the Pearson correlation of each pair of columns on Fisher's z scale.

    Parameters
    ----------
    sets : Imputations or list of DataFrame
        If they have a survey, the correlations are weighted and their variances are its design's.
        If they have groups, those are the clusters.
    columns : list, optional
        By default, all that hold numbers or booleans.
    alpha : float
        The intervals have level ``1 - alpha``.

    Returns
    -------
    DataFrame
        A row for each pair: ``estimate``, ``conf_low``, ``conf_high``, ``p_value``, ``df``,
        ``lambda`` and ``fmi``.

    Examples
    --------
    >>> import pandas as pd
    >>> from supermice import pool_correlations
    >>> sets = [pd.DataFrame({"x": [1, 2, 3, 4, 5], "y": [2, 1, d, 3, 6]}) for d in (2.0, 4.0)]
    >>> pool_correlations(sets)["estimate"].round(2).tolist()
    [0.82]
    """
    table = Domains.of(sets, None, None, None)
    names = table.numbers(columns)
    varies = np.ptp(table.values(names, 0), axis=0) > 0 if names else []
    if columns is not None and not all(varies):
        raise PoolingError(
            f"Column {names[np.argmin(varies)]!r} has one value, and no correlation."
        )
    if len(names := list(compress(names, varies))) < 2:
        raise PoolingError("A correlation needs two numeric columns.")
    upper = np.triu_indices(len(names), 1)
    if table.survey:
        rubin = table.stack(lambda i: _weighted_z(table, table.values(names, i), i)).rubin
    else:
        r = [
            np.asarray(np.corrcoef(table.values(names, i).T))[upper]
            for i in range(table.sets.count)
        ]
        rubin = fisher(np.array(r), len(table.sets.template))
    frame = pd.DataFrame(rubin.table(alpha), pd.MultiIndex.from_tuples(combinations(names, 2)))
    back = np.tanh(frame[["estimate", "conf_low", "conf_high"]])
    return back.join(frame[["p_value", "df", "lambda", "fmi"]])


def _weighted_z(table: Domains, values: Floats, i: int) -> tuple[Floats, Floats]:
    """Give each pair's Fisher z, and their covariance from the correlations' influence values."""
    weights, (first, second) = (
        table.sets.weights(table.survey, i),
        np.triu_indices(values.shape[1], 1),
    )
    z = values - np.average(values, axis=0, weights=weights)
    z /= np.sqrt(np.average(z**2, axis=0, weights=weights))
    r = np.average(z[:, first] * z[:, second], axis=0, weights=weights)
    influence = z[:, first] * z[:, second] - r * (z[:, first] ** 2 + z[:, second] ** 2) / 2
    influence *= np.cosh(fisher_z(r)) ** 2
    return fisher_z(r), table.estimate(i, Ratios(influence, np.ones((len(z), 1))))[1]
