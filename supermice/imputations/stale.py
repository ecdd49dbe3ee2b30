"""Follow a column that was computed over gaps into the columns that transforms make of it."""

from collections.abc import Callable, Hashable, Iterator
from contextlib import suppress

import numpy as np
import pandas as pd

from supermice.arrays import Bools
from supermice.columns import copy_frame, fill
from supermice.engine.record import Notice, Topic
from supermice.exceptions import quietly
from supermice.imputations.materiality import LEAST_SHARE
from supermice.imputations.store import Store, cell_codes

_Transform = Callable[[pd.DataFrame], pd.DataFrame]


def stale_cells(store: Store, notice: Notice) -> tuple[Hashable, Bools]:
    """Give the column that a notice of a computation over gaps now bears on, and its rows."""
    facts = notice.facts
    if "heir" in facts:
        return facts["heir"], np.isin(np.arange(len(store.base)), facts["rows"])
    return facts["column"], store.imputed(facts["sources"]) & ~store.imputed([facts["column"]])


def after_transform(notice: Notice, store: Store, apply: _Transform) -> Iterator[Notice]:
    """Yield a notice as it holds after a transform.

    One of stale cells passes to each column that changes when they are swapped for others. A column
    that is computed again does not.
    """
    if notice.topic is not Topic.COMPUTED_OVER_GAPS:
        yield notice
        return
    (name, rows), first = stale_cells(store, notice), store.frame(0)
    if name not in first or not rows.any():
        return
    result, again = apply(copy_frame(first)), apply(copy_frame(first))
    moved = {n: np.zeros(len(own), bool) for n, own in result.items() if own.equals(again.get(n))}
    for probe in _swapped(first[name], rows):
        swapped = copy_frame(first)
        swapped.isetitem(first.columns.get_loc(name), probe)
        with suppress(Exception), quietly():  # The transform need not take such values.
            changed = apply(swapped)
            for other, own in moved.items():
                own |= _moved(result[other], changed.get(other))
    for other, own in moved.items():
        # Through a mean, a few cells move every row a little.
        if own.any() and (rows.mean() >= LEAST_SHARE or own.sum() <= rows.sum()):
            facts = {**notice.facts, "heir": other, "rows": np.flatnonzero(own).tolist()}
            yield Notice(notice.topic, **facts)


def _swapped(column: pd.Series, rows: Bools) -> Iterator[pd.Series]:
    """Yield a column with other values in `rows`: some at random, and its first and last."""
    places, codes = np.flatnonzero(rows), pd.factorize(column, sort=True)[0]
    seen = np.flatnonzero(codes >= 0)
    for donors in seen, seen[[codes[seen].argmin()]], seen[[codes[seen].argmax()]]:
        yield fill(
            column, places, column.iloc[np.random.default_rng(0).choice(donors, len(places))]
        )


def _moved(before: pd.Series, after: pd.Series | None) -> Bools | bool:
    """Flag the cells that changed: all if other rows are selected, and none if only their order."""
    if after is None or len(after) != len(before):
        return True
    old, new = np.split(cell_codes(pd.concat([before, after], ignore_index=True)), 2)
    return not np.array_equal(np.sort(old), np.sort(new)) and old != new
