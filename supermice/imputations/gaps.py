"""Which cells of a transformed set come from imputed cells."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from supermice.columns import copy_frame
from supermice.imputations.store import Store


def transformed_gaps(store: Store, apply: Callable[[pd.DataFrame], pd.DataFrame]) -> pd.DataFrame:
    """Give the first set transformed, with NaN in every row that lacks a source of a column.

    A column's sources are those that change it when their imputed cells are swapped for others.
    Rows that were numbered anew cannot be traced, and get none.
    """
    first = store.frame(0)
    result = apply(copy_frame(first))
    gaps = np.zeros(result.shape, dtype=bool)
    for name in store.rows if _keeps_labels(first, result) else ():
        rows = store.imputed([name])
        swapped = copy_frame(first)
        swapped.isetitem(first.columns.get_loc(name), store.column(name, -1))
        changed = apply(swapped)
        lacking = rows if result.index.equals(first.index) else result.index.isin(first.index[rows])
        for j, (other, values) in enumerate(result.items()):
            if other == name or not values.equals(changed.get(other)):
                gaps[:, j] |= lacking
    return pd.DataFrame(np.where(gaps, np.nan, 0), result.index, result.columns)


def _keeps_labels(before: pd.DataFrame, after: pd.DataFrame) -> bool:
    """Say whether the labels of a transformed frame still name the same rows."""
    if not before.index.equals(after.index):
        if not (before.index.is_unique and after.index.isin(before.index).all()):
            return not isinstance(after.index, pd.RangeIndex)
        before = before.loc[after.index]
    shared = [name for name in after if name in before and after[name].nunique() > 1]
    is_numbered = after.index.equals(pd.RangeIndex(len(after)))
    return not (is_numbered and shared) or any(after[n].equals(before[n]) for n in shared)
