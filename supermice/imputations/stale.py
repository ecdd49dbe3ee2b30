"""Follow a column that was computed over gaps into the columns that transforms make of it."""

from collections.abc import Hashable, Iterator
from typing import Any

import numpy as np
import pandas as pd

from supermice.arrays import Bools, Ints
from supermice.columns import copy_frame, fill
from supermice.engine.record import Notice, Topic
from supermice.formula import variables
from supermice.imputations.materiality import LEAST_SHARE
from supermice.imputations.probing import Transform, at_extremes, probed
from supermice.imputations.store import Store, paired_codes


def stale_cells(store: Store, notice: Notice) -> tuple[list[Hashable], Bools]:
    """Give the columns that a notice of a computation over gaps now bears on, and their rows."""
    facts = notice.facts
    if "heirs" in facts:
        return facts["heirs"], np.isin(np.arange(len(store.base)), facts["rows"])
    return [facts["column"]], store.imputed(facts["sources"]) & ~store.imputed([facts["column"]])


def after_transform(notice: Notice, old: Store, new: Store, apply: Transform) -> Iterator[Notice]:
    """Yield a notice as it holds after a transform.

    One of stale cells passes to each column that changes when they are swapped for others. One that
    cannot be probed stays stale. A column that now differs between the sets was mended, if it also
    comes out the same where every row is given a stale value.
    """
    if notice.topic is not Topic.COMPUTED_OVER_GAPS:
        yield notice
        return
    (names, rows), first, result = stale_cells(old, notice), old.frame(0), new.frame(0)
    if not rows.any():
        return
    again, places = apply(copy_frame(first)), np.flatnonzero(rows)
    steady = [name for name, own in result.items() if own.equals(again.get(name))]
    swaps = {name: [*_swapped(first[name], places)] for name in names if name in first}
    swaps = {name: own for name, own in swaps.items() if own}
    probes = (dict(zip(swaps, own, strict=True)) for own in zip(*swaps.values(), strict=True))
    results = [changed for changed in probed(first, probes, apply) if changed is not None]
    moved: dict[Hashable, Any] = {
        n: sum(_moved(result[n], own.get(n)) for own in results) > 0 for n in steady
    }
    unknown = (n for n in names if not (results and n in swaps) or n in result.index.names)
    in_place = rows if result.index.equals(first.index) else np.True_
    moved |= {name: in_place for name in unknown if name in variables(result)}
    mended = {name for name in names if _varies(new, name) and not _varies(old, name)}
    if mended:
        donors = np.resize(places, len(others := np.flatnonzero(~rows)))
        spoiled = {name: fill(first[name], others, first[name].iloc[donors]) for name in swaps}
        (undone,) = probed(first, [spoiled], apply)
        mended = {n for n in mended if undone is not None and result[n].equals(undone.get(n))}
    # Through a mean, a few cells move other rows a little.
    heirs = {
        name: own
        for name, own in moved.items()
        if np.any(own) and name not in mended
        if rows.mean() >= LEAST_SHARE or (np.ndim(own) and np.mean(own) < LEAST_SHARE)
    }
    if heirs:
        stale = np.flatnonzero(sum(heirs.values(), np.zeros(len(result), bool))).tolist()
        yield Notice(notice.topic, **{**notice.facts, "heirs": [*heirs], "rows": stale})


def _varies(store: Store, name: Hashable) -> bool:
    return store.count > 1 and store.varies(name)


def _swapped(column: pd.Series, rows: Ints) -> Iterator[pd.Series]:
    """Yield a column with other values in `rows`, if it has any: at random, and its extremes."""
    extremes = [*at_extremes(column, rows)]
    if not all(map(column.equals, extremes)):
        donors = np.random.default_rng(0).choice(np.flatnonzero(column.notna()), len(rows))
        yield from (fill(column, rows, column.iloc[donors]), *extremes)


def _moved(before: pd.Series, after: pd.Series | None) -> Bools | bool:
    """Flag the cells that changed: all if other rows are selected, and none if only their order."""
    if after is None or len(after) != len(before):
        return True
    old, new = paired_codes(before, after)
    return not np.array_equal(np.sort(old), np.sort(new)) and old != new
