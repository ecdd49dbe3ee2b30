"""Which cells of a transformed set come from imputed cells."""

from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from supermice.arrays import Ints, copy_numbers
from supermice.columns import copy_frame
from supermice.exceptions import quietly
from supermice.formula import get_column, variables
from supermice.imputations.probing import Transform, at_extremes, probed
from supermice.imputations.store import Store, differ, paired_codes, places_by_label
from supermice.multilevel.structure import Groups


def transformed_gaps(store: Store, apply: Transform) -> pd.DataFrame:
    """Give the first set transformed, with NaN in every row that lacks a source of a column.

    A column's sources are those that change it when their imputed cells are swapped for others.
    One that then changes in most other rows too, as a centered one does, lacks only its own rows.
    A lag or a group's mean changes in some others. It gets no gaps here, and lacks the rows in
    which the sets differ. So do rows whose order imputed cells decide.

    Rows that cannot be traced are taken to be where their labels say, for each column that bears
    this out: it changes in the rows that lack its source, and in no others.
    """
    first = store.frame(0)
    result = apply(copy_frame(first))
    gaps, reads_others = np.zeros(result.shape, dtype=bool), np.zeros(result.shape[1], dtype=bool)
    places, last = _traced(first, result, apply), store.frame(-1)
    is_guess = places is None
    if places is None:
        places = _by_labels(first.index, result.index)
    else:
        in_last = _traced(last, apply(copy_frame(last)), apply)
        places = places if in_last is not None and np.array_equal(places, in_last) else None
    for name in () if places is None else store.rows:
        rows = store.imputed([name])
        lacking = rows[places]
        column = store.column(name, -1)
        probes = ({name: own} for own in (column, *at_extremes(column, np.flatnonzero(rows))))
        for number, changed in enumerate(probed(first, probes, apply)):
            changed = result if changed is None else changed
            for j, (other, values) in enumerate(result.items()):
                if (other == name and not is_guess) or not values.equals(changed.get(other)):
                    gaps[:, j] |= lacking
                    if other not in changed or not changed.index.equals(result.index):
                        reads_others[j] |= is_guess
                    # Extremes would move any mean, and so the rows that lie near it.
                    elif is_guess or not number:
                        moved = differ(values, changed[other])[~lacking]
                        reads_others[j] |= moved.any() and (is_guess or moved.mean() < 0.5)
    return pd.DataFrame(np.where(gaps & ~reads_others, np.nan, 0), result.index, result.columns)


def _traced(frame: pd.DataFrame, result: pd.DataFrame, apply: Transform) -> Ints | None:
    """Give the place in `frame` of each row of the `result` of a transform, if it can be told.

    Labels prove nothing, as the transform may number its rows anew. So it is given marks: a name
    for the index, which new numbers lack, or else two columns, which a summary would set at odds.
    """
    labels = frame.index if frame.index.is_unique else pd.RangeIndex(len(frame))
    labels = labels.rename("_mark") if labels.names == [None] else labels
    with suppress(Exception), quietly():  # It need not take such frames.
        found = apply(copy_frame(frame).set_axis(labels)).index
        places = labels.get_indexer(found)
        are_kept = found.names == labels.names and places.min() >= 0
        if are_kept and frame.index[places].equals(result.index):
            return places
    marks, others = map(pd.Index, np.random.default_rng(0).random((2, len(frame))))
    with suppress(Exception), quietly():
        marked = apply(copy_frame(frame).assign(_mark=marks, _other=others))
        places = marks.get_indexer(marked.pop("_mark"))
        are_whole = places.min() >= 0 and (marked.pop("_other") == others[places]).all()
        if are_whole and marked.equals(result):
            return places
    return matched_rows(frame, result)


def _by_labels(before: pd.Index, after: pd.Index) -> Ints | None:
    """Give the place of each label of `after`. As many new labels are taken in order."""
    if (places := places_by_label(before, after)) is not None:
        return places
    return np.arange(len(after)) if len(after) == len(before) else None


def matched_rows(before: pd.DataFrame, after: pd.DataFrame, *, ties: bool = False) -> Ints | None:
    """Give the place in `before` of each row of `after`, as far as their values show it.

    Rows are matched on the columns that were not computed anew. If others were, and these do not
    tell all the rows apart, that gives None; or with `ties`, such rows are taken in order.
    """
    n, old, new = len(before), {*variables(before)}, {*variables(after)}
    shared = old & new
    # Floats may have lost digits in a file.
    pairs = (paired_codes(get_column(before, k), get_column(after, k), True) for k in shared)
    varying = [np.concatenate(two) for two in pairs if all(own.size and np.ptp(own) for own in two)]
    in_place = [codes for codes in varying if np.array_equal(codes[:n], codes[n:])]
    # Where some columns went and others came, those may be moved ones under new names.
    is_unchanged = len(in_place) == len(varying) and shared in (old, new)
    if in_place and (is_unchanged or Groups.combining(in_place, 2 * n).count == n):
        return np.arange(n)

    def joint(columns: list[NDArray[Any]]) -> Ints:
        return Groups.combining(columns, n + len(after)).codes

    # Rows can have moved only among those that agree in the columns that stayed.
    stayed = joint(in_place)
    kept = [codes for codes in varying if _places(joint([stayed, codes]), n) is not None]
    keys = joint(kept)
    return _places(keys, n) if kept and (ties or len(np.unique(keys[:n])) == n) else None


def _places(codes: Ints, n: int) -> Ints | None:
    """Match each code after the first `n` with its own one among those, if all have one."""
    first, rest = (
        pd.MultiIndex.from_arrays([own, copy_numbers(own)]) for own in (codes[:n], codes[n:])
    )
    places = first.get_indexer(rest)
    return places if (places >= 0).all() else None
