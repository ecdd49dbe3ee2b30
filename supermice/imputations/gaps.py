"""Which cells of a transformed set come from imputed cells."""

from collections.abc import Callable, Hashable, Iterator
from contextlib import suppress

import numpy as np
import pandas as pd

from supermice.arrays import Ints
from supermice.columns import copy_frame, fill, read_numbers
from supermice.exceptions import quietly
from supermice.imputations.store import Store, differ


def transformed_gaps(store: Store, apply: Callable[[pd.DataFrame], pd.DataFrame]) -> pd.DataFrame:
    """Give the first set transformed, with NaN in every row that lacks a source of a column.

    A column's sources are those that change it when their imputed cells are swapped for others.
    One that then changes in most other rows too, as a centered one does, lacks only its own rows.
    A lag or a group's mean changes in some others. It gets no gaps here, and lacks the rows in
    which the sets differ. So do rows that were numbered anew, which cannot be traced.
    """
    first = store.frame(0)
    result = apply(copy_frame(first))
    gaps, reads_others = np.zeros(result.shape, dtype=bool), np.zeros(result.shape[1], dtype=bool)
    for name in store.rows if _keeps_labels(first, result) else ():
        rows = store.imputed([name])
        lacking = rows if result.index.equals(first.index) else result.index.isin(first.index[rows])
        for number, probe in enumerate(_probes(store, name, np.flatnonzero(rows))):
            swapped = copy_frame(first)
            swapped.isetitem(first.columns.get_loc(name), probe)
            changed = result
            with suppress(Exception), quietly():  # The sets themselves are transformed in earnest.
                changed = apply(swapped)
            for j, (other, values) in enumerate(result.items()):
                if other == name or not values.equals(changed.get(other)):
                    gaps[:, j] |= lacking
                    # Extremes would move any mean, and so the rows that lie near it.
                    if not number and other in changed and changed.index.equals(result.index):
                        moved = differ(values, changed[other])[~lacking]
                        reads_others[j] |= 0 < moved.sum() < len(moved) / 2
    return pd.DataFrame(np.where(gaps & ~reads_others, np.nan, 0), result.index, result.columns)


def _probes(store: Store, name: Hashable, rows: Ints) -> Iterator[pd.Series]:
    """Yield a column with other values in `rows`: the last set's, and its two extremes."""
    yield (last := store.column(name, -1))
    if read_numbers(last) is not None and last.notna().any() and last.dtype.kind != "O":
        for place in last.argmin(), last.argmax():
            yield fill(last, rows, last.iloc[np.full(len(rows), place)])


def _keeps_labels(before: pd.DataFrame, after: pd.DataFrame) -> bool:
    """Say whether the labels of a transformed frame still name the same rows."""
    if before.index.nlevels != after.index.nlevels:
        return False
    if not before.index.equals(after.index):
        if not (before.index.is_unique and after.index.isin(before.index).all()):
            return not isinstance(after.index, pd.RangeIndex)
        before = before.loc[after.index]
    shared = [name for name in after if name in before and after[name].nunique() > 1]
    is_numbered = after.index.equals(pd.RangeIndex(len(after)))
    return not (is_numbered and shared) or any(after[n].equals(before[n]) for n in shared)
