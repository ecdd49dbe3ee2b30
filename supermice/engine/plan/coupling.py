"""Find incomplete columns that nearly determine each other.

Where two such columns are both missing, each would be imputed from the other's current value and
neither would ever leave its start. The planner draws them as a block instead.
"""

from collections.abc import Hashable, Sequence

import numpy as np
from scipy.stats import rankdata

from supermice.arrays import Bools, Floats
from supermice.engine.spec.table import Table
from supermice.numerics.summaries import logarithms, standardized
from supermice.rules.subsets import determinants

_ROWS = 600
#: Columns determine another if they leave less than this share of its variance.
_NEARLY = 0.002
#: A column of whose ranks another explains this much repeats it, as wage does log wage.
_REPEATS = 0.985


def determines(table: Table, names: Sequence[Hashable]) -> Bools:
    """Say for each pair (j, k) of `names` whether k is nearly a function of j.

    The function may be any curve of j alone, or a sum or product of j and other columns.
    """
    others = [n for n in table.in_use if n not in names and table.columns[n].kind != "nominal"]
    values = np.column_stack([table.seen_values(n, table.sampled_rows) for n in (*names, *others)])
    found = is_function_of(values[:, : len(names)], range(len(names)))
    logs = logarithms(values.T)
    for own, seen in map(standardized, (values.T, np.where(np.isnan(logs), values.T, logs))):
        for j in range(len(names)):
            if parts := next(determinants(own, seen, j, np.ones(len(own)), _NEARLY), None):
                members = [k for k in (j, *parts) if k < len(names)]
                found[np.ix_(members, members)] = True
    np.fill_diagonal(found, False)
    return found


def repeating(
    table: Table, names: Sequence[Hashable], others: Sequence[Hashable]
) -> list[Hashable]:
    """List the `others` that repeat one of `names`."""
    values = [table.seen_values(name, table.sampled_rows) for name in (*names, *others)]
    found = is_function_of(np.column_stack(values), range(len(names)), _REPEATS)
    return [name for name, own in zip(others, found[:, len(names) :].T, strict=True) if own.any()]


def is_function_of(values: Floats, sources: range, explained: float = 0.93) -> Bools:
    """Say for each of the columns `sources`, j, which columns k of `values` are functions of it.

    With the rows sorted by j, the ranks of such a column move in small steps.
    """
    ranks = rankdata(values, axis=0, nan_policy="omit")
    found = np.zeros((len(sources), values.shape[1]), dtype=bool)
    for j in sources:
        own = ranks[:, j]
        rows = np.flatnonzero(~np.isnan(own))[:_ROWS]
        ordered = ranks[rows[np.argsort(own[rows], kind="stable")]]
        steps = np.diff(ordered, axis=0)
        seen = ~np.isnan(steps)
        count = np.maximum(seen.sum(axis=0), 1)
        level = np.where(seen, ordered[1:], 0)
        spread = (level**2).sum(axis=0) - level.sum(axis=0) ** 2 / count
        found[j] = (count >= 10) & (np.nansum(steps**2, axis=0) < 2 * (1 - explained) * spread)
    return found
