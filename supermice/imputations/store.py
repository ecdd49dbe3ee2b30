"""Completed frames as one base frame and the cells in which they differ."""

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from supermice.arrays import Bools, Ints
from supermice.columns import blank, copy_frame, fill
from supermice.exceptions import DataError


@dataclass(frozen=True, eq=False)
class Store:
    """`count` frames that are `base` but for some cells.

    Attributes
    ----------
    rows : mapping
        The positions of the imputed cells of each column that has any.
    cells : mapping
        Their values in the column's dtype, set after set.
    """

    base: pd.DataFrame
    rows: Mapping[Hashable, Ints]
    cells: Mapping[Hashable, pd.Series]
    count: int

    def column(self, name: Hashable, i: int) -> pd.Series:
        """Give one column of set `i`."""
        if name not in self.cells:
            return copy_frame(self.base[name])
        rows = self.rows[name]
        start = range(self.count)[i] * len(rows)
        return fill(self.base[name], rows, self.cells[name].iloc[start : start + len(rows)])

    def frame(self, i: int) -> pd.DataFrame:
        """Give set `i`."""
        frame = copy_frame(self.base)
        for name in self.cells:
            frame.isetitem(frame.columns.get_loc(name), self.column(name, i))
        return frame

    def original(self) -> pd.DataFrame:
        """Give the frame with its imputed cells missing."""
        frame = copy_frame(self.base)
        for name, rows in self.rows.items():
            if not frame[name].iloc[rows].isna().all():
                frame.isetitem(frame.columns.get_loc(name), blank(frame[name], rows))
        return frame

    def followed_by(self, cells: Mapping[Hashable, pd.Series], count: int) -> "Store":
        """Add `count` sets with other values in the same cells."""
        joined = {n: pd.concat([own, cells[n]], ignore_index=True) for n, own in self.cells.items()}
        return replace(self, cells=joined, count=self.count + count)


def differ(a: pd.Series, b: pd.Series) -> Bools:
    """Say in which positions two columns differ. Missing equals missing."""
    codes, _ = pd.factorize(pd.concat([a, b], ignore_index=True))
    return codes[: len(a)] != codes[len(a) :]


def store_frames(frames: Iterable[pd.DataFrame], original: pd.DataFrame | None) -> Store:
    """Store whole frames. A cell counts as imputed if it varies, or is missing in `original`."""
    sets = iter(frames)
    first = next(sets).copy()
    changes: list[dict[Hashable, pd.Series]] = [{}]
    for frame in sets:
        _check_alike(first, frame, len(changes))
        changes.append({n: own.copy() for n, own in frame.items() if not own.equals(first[n])})
    known = original is not None and original.index.equals(first.index)
    rows, cells = {}, {}
    for name, series in first.items():
        imputed = np.zeros(len(first), dtype=bool)
        if known and original is not None and name in original.columns:
            imputed = original[name].isna().to_numpy() & series.notna().to_numpy()
        for changed in changes:
            if name in changed:
                imputed |= differ(series, changed[name])
        if imputed.any():
            rows[name] = np.flatnonzero(imputed)
            pieces = [changed.get(name, series).iloc[rows[name]] for changed in changes]
            cells[name] = pd.concat(pieces, ignore_index=True)
    return Store(first, rows, cells, len(changes))


def _check_alike(first: pd.DataFrame, frame: pd.DataFrame, i: int) -> None:
    if not frame.index.equals(first.index):
        raise DataError(
            f"Set {i + 1} has other rows than the first. Select rows by observed columns only."
        )
    types, others = dict(first.dtypes), dict(frame.dtypes)
    unlike = [
        n for n in {**types, **others} if n not in types or n not in others or types[n] != others[n]
    ]
    if unlike:
        raise DataError(
            f"Set {i + 1} and the first differ in the presence, dtype or categories of {unlike}."
        )
