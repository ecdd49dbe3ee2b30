"""Pooled numbers that need no model: means, totals, shares, ratios, quantiles and correlations."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations
from typing import Any, Literal

import numpy as np
import pandas as pd
from scipy import special

from supermice.analysis.sets import Sets
from supermice.arrays import Bools, Floats, Ints
from supermice.engine.plan.arguments import read_names
from supermice.exceptions import PoolingError, SettingError
from supermice.formula import read_expression
from supermice.numerics.summaries import weighted_quantiles
from supermice.pooling.estimates import Estimates
from supermice.pooling.rules import Repeats, check_poolable
from supermice.pooling.scalars import fisher
from supermice.survey import Survey, inherited_survey
from supermice.survey.estimation import Ratios

Frames = Sequence[pd.DataFrame]
Given = Survey | Literal[False] | None

_FEWEST_CLUSTERS = 10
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


@dataclass(frozen=True, eq=False)
class _Table:
    """The sets, their design and their domains."""

    sets: Sets
    survey: Survey | None
    by: list[Hashable]
    totals: bool = False

    @classmethod
    def of(cls, frames: Frames, survey: Given, by: Any, subset: str | None) -> "_Table":
        sets = Sets.of(frames)
        check_poolable(sets.count)
        kept = sets if subset is None else sets.where(read_expression(subset, sets.variables))
        names = _names(sets, [] if by is None else by, numeric=False)
        own = inherited_survey(survey, sets.source.record.survey or _of_groups(sets, kept, names))
        if own is not None:
            own._check_names(sets.variables)
        return cls(kept, own, names)

    def numbers(self, columns: Any) -> list[Hashable]:
        """Read some numeric columns: by default, all that are no part of the design."""
        if columns is not None:
            return _names(self.sets, columns, numeric=True)
        taken = [*self.by, *(self.survey.columns if self.survey else ())]
        names = (name for name in self.sets.template.columns if name not in taken)
        return [name for name in names if self.sets.column(name, 0).dtype.kind in "fib"]

    def levels(self, names: Sequence[Hashable]) -> pd.MultiIndex:
        """Give the combinations of some columns' values that any set has, in order."""
        frames = (
            self.sets.complete(names, i).drop_duplicates() for i in range(self.sets.distinct(names))
        )
        return pd.MultiIndex.from_frame(
            pd.concat(frames).drop_duplicates().sort_values(list(names))
        )

    def flags(self, levels: pd.MultiIndex, i: int) -> Bools:
        """Flag the rows of set `i` that have each of the `levels`, as ``(rows, levels)``."""
        rows = pd.MultiIndex.from_frame(self.sets.complete(levels.names, i))
        return levels.get_indexer(rows)[:, None] == np.arange(len(levels))

    @cached_property
    def domains(self) -> pd.MultiIndex | None:
        return self.levels(self.by) if self.by else None

    def in_domains(self, i: int) -> Bools:
        """Flag the rows of each domain in set `i`."""
        if self.domains is None:
            return np.ones((len(self.sets.index(i)), 1), dtype=bool)
        flags = self.flags(self.domains, i)
        empty = self.sets.weights(self.survey, i) @ flags == 0
        if empty.any():
            raise PoolingError(
                f"The domains {list(self.domains[empty])} of {self.by} have no row in "
                f"imputation {i + 1}. Merge rare levels."
            )
        return flags

    @cached_property
    def df(self) -> Floats:
        """Each domain's complete-data df: the fewest that it has in any set."""
        sets, read = self.sets, [*self.by, *(self.survey.columns if self.survey else ())]
        names = ["The subset"]
        if self.domains is not None:
            names = [f"The domain {list(own)} of {self.by}" for own in self.domains]

        def of_set(i: int) -> list[float]:
            estimation, rows = sets.estimation(self.survey, i), sets.positions(i)
            pairs = zip(self.in_domains(i).T, names, strict=True)
            return [estimation.df(rows[own], None if self.totals else name) for own, name in pairs]

        count = sets.count if sets.rows_change else sets.distinct(read)
        return np.array([of_set(i) for i in range(count)], dtype=float).min(axis=0)

    def labels(self, names: Sequence[Any]) -> list[Hashable]:
        """Label each domain's quantities."""
        if self.domains is None:
            return list(names)
        return [
            (*own, *(n if isinstance(n, tuple) else [n])) for own in self.domains for n in names
        ]

    def ratios(self, i: int, above: Floats, below: Floats | None) -> tuple[Floats, Floats]:
        """Estimate each domain's ratios of two matrices' columns, or the first one's totals."""
        flags = self.in_domains(i)[:, :, None]

        def spread(values: Floats) -> Floats:
            return (flags * np.broadcast_to(values, above.shape)[:, None]).reshape(len(flags), -1)

        return self.estimate(i, Ratios(spread(above), None if below is None else spread(below)))

    def estimate(self, i: int, ratios: Ratios) -> tuple[Floats, Floats]:
        return self.sets.estimation(self.survey, i)(ratios, self.sets.rows and self.sets.rows[i])  # type: ignore[arg-type]

    def values(self, names: Sequence[Hashable], i: int) -> Floats:
        frame = self.sets.complete(names, i)
        return np.column_stack([frame[name].to_numpy(dtype=float) for name in names])

    def stack(self, estimate: Callable[[int], tuple[Floats, Floats]]) -> Repeats:
        """Stack every set's estimates and their covariance."""
        df = self.df
        estimates, covariances = map(
            np.array, zip(*map(estimate, range(self.sets.count)), strict=True)
        )
        if not np.isfinite(estimates).all():
            raise PoolingError("An estimate is not finite: a denominator adds up to zero.")
        return Repeats(estimates, covariances, df.repeat(estimates.shape[1] // len(df)))

    def sizes(self, count: int) -> Ints:
        """Count the rows of the domain of each of `count` quantities."""
        sizes = self.in_domains(0).sum(axis=0)
        return np.repeat(sizes, count // len(sizes))

    def pooled(self, what: str, names: Sequence[Any], estimate: Callable[[int], Any]) -> Estimates:
        sizes = [len(self.sets.index(i)) for i in range(self.sets.count)]
        notes = [f"Survey design: {self.survey.describe()}."] if self.survey else []
        facts = {"Sample size:": f"{np.mean(sizes):.0f}"}
        repeats = self.stack(estimate)
        if self.survey is None and not self.totals:
            # In a simple random sample, a domain is a sample of its own size.
            own, n = self.sizes(len(repeats.dfcom)), len(self.sets.template)
            factors = np.sqrt(own / np.maximum(own - 1, 1) * (n - 1) / n)
            repeats = replace(repeats, covariances=repeats.covariances * np.outer(factors, factors))
        if self.by:
            facts["By:"] = ", ".join(map(str, self.by))
        return Estimates(self.labels(names), repeats, f"Pooled {what}", facts, notes)


def _of_groups(sets: Sets, kept: Sets, by: list[Hashable]) -> Survey | None:
    """Take the imputations' groups for clusters: the widest of those that are not too few.

    Groups that each hold whole domains of the `kept` rows are described, and not sampled.
    """

    def holds_domains(name: Hashable) -> bool:
        pairs = kept.frame([*by, name], 0).drop_duplicates()
        return not pairs[by].duplicated().any() if by else len(pairs) == 1

    record = sets.source.record
    names = (name for name in record.groups if name in sets.variables and name != record.time)
    counts = {name: sets.column(name, 0).nunique() for name in names}
    enough = [name for name, count in counts.items() if count >= _FEWEST_CLUSTERS]
    enough = [name for name in enough if not holds_domains(name)]
    return Survey(psu=[min(enough, key=counts.__getitem__)]) if enough else None


def _names(sets: Sets, columns: Any, numeric: bool) -> list[Hashable]:
    names = list(read_names(columns, sets.variables))
    for name in names:
        if numeric and sets.column(name, 0).dtype.kind not in "fib":
            raise PoolingError(f"The column {name!r} is not numeric. Use pool_proportions().")
    return names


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
    table = _Table.of(sets, survey, by, subset)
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
    table = replace(_Table.of(sets, survey, by, subset), totals=True)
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
    table = _Table.of(sets, survey, by, subset)
    listed = [columns] if isinstance(columns, str) else list(columns)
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
    table, shares = _Table.of(sets, survey, by, subset), np.array(q, dtype=float, ndmin=1)
    names = table.numbers(columns)
    if not ((shares > 0) & (shares < 1)).all():
        raise SettingError(f"q takes shares between 0 and 1, not {q!r}.")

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
        t = special.stdtrit(table.df.repeat(len(cases) // len(table.df)), 0.975)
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
    table = _Table.of(sets, survey, by, subset)
    levels = [table.levels([name]) for name in _names(table.sets, columns, numeric=False)]

    def estimate(i: int) -> tuple[Floats, Floats]:
        shares, cov = table.ratios(
            i, np.hstack([table.flags(own, i) for own in levels], dtype=float), np.ones(1)
        )
        n = len(table.sets.template)
        return shares, cov if table.survey else cov * (n - 1) / n

    rubin = table.stack(estimate).rubin
    if len(levels) > 1 or table.by:
        labels = [(*own.names[: len(levels) > 1], *level) for own in levels for level in own]
        index = pd.MultiIndex.from_tuples(table.labels(labels))
    else:
        index = levels[0].get_level_values(0)
    frame = pd.DataFrame(rubin.table(alpha), index).drop(columns=["statistic", "p_value"])
    # The squared quantile over the effective sample size. A share of 0 or 1 has its domain's rows.
    q, within = rubin.estimate, (rubin.estimates * (1 - rubin.estimates)).mean(axis=0)
    sizes = table.sizes(len(q))
    inverse = np.where(within > 1e-12, rubin.t / np.maximum(within, 1e-12), 1 / sizes)
    c = special.stdtrit(rubin.df, 1 - alpha / 2) ** 2 * inverse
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
    table = _Table.of(sets, None, None, None)
    names = table.numbers(columns)
    if len(names) < 2:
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


def _weighted_z(table: _Table, values: Floats, i: int) -> tuple[Floats, Floats]:
    """Give each pair's Fisher z, and their covariance from the correlations' influence values."""
    weights, (first, second) = (
        table.sets.weights(table.survey, i),
        np.triu_indices(values.shape[1], 1),
    )
    z = values - np.average(values, axis=0, weights=weights)
    z /= np.sqrt(np.average(z**2, axis=0, weights=weights))
    r = np.average(z[:, first] * z[:, second], axis=0, weights=weights)
    influence = z[:, first] * z[:, second] - r * (z[:, first] ** 2 + z[:, second] ** 2) / 2
    return np.arctanh(r), table.estimate(i, Ratios(influence / (1 - r**2), np.ones((len(z), 1))))[1]
