"""Completed frames as one base frame and the cells in which they differ."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from supermice.arrays import Bools, Ints, contents
from supermice.columns import as_frame, copy_frame, fill
from supermice.columns.cells import blank_in, check_distinct
from supermice.exceptions import DataError, PoolingError


@dataclass(frozen=True, eq=False)
class Store:
    """`count` frames that are `base` but for some cells.

    Attributes
    ----------
    rows : mapping
        The positions of the imputed cells of each column that has any.
    cells : mapping
        Their values in the column's dtype, set after set.
    gaps : mapping
        The rows that were missing, for a column whose other cells vary too, as centered ones do.
    """

    base: pd.DataFrame
    rows: Mapping[Hashable, Ints]
    cells: Mapping[Hashable, pd.Series]
    count: int
    gaps: Mapping[Hashable, Ints] = field(default_factory=dict)

    def column(self, name: Hashable, i: int) -> pd.Series:
        """Give one column of set `i`."""
        if name not in self.cells:
            return copy_frame(self.base[name])
        return fill(self.base[name], self.rows[name], self.cells_of(name, i))

    def cells_of(self, name: Hashable, i: int) -> pd.Series:
        """Give the imputed cells of one column in set `i`."""
        size = len(self.rows[name])
        return self.cells[name].iloc[range(self.count)[i] * size :].iloc[:size]

    def imputed(self, names: Iterable[Hashable]) -> Bools:
        """Flag the rows in which any of some columns was imputed."""
        found = np.zeros(len(self.base), dtype=bool)
        for name in self.rows.keys() & names:
            found[self.gaps.get(name, self.rows[name])] = True
        return found

    def filled(self, name: Hashable) -> tuple[Ints, list[pd.Series]]:
        """Give the rows in which a column was imputed, and their values in each set."""
        rows = np.flatnonzero(self.imputed([name]))
        return rows, [self.column(name, i).iloc[rows] for i in range(self.count)]

    def varying(self, name: Hashable) -> Bools:
        """Flag the rows in which a column may differ between sets, as those of one set may."""
        found = np.zeros(len(self.base), dtype=bool)
        if name in self.cells:
            codes = cell_codes(self.cells[name]).reshape(self.count, -1)
            found[self.rows[name]] = (codes != codes[0]).any(axis=0) | (self.count < 2)
        return found

    def varies(self, name: Hashable) -> bool:
        """Say whether a column has any `varying` row."""
        return bool(self.varying(name).any())

    def frame(self, i: int) -> pd.DataFrame:
        """Give set `i`."""
        frame = copy_frame(self.base)
        for name in self.cells:
            frame.isetitem(frame.columns.get_loc(name), self.column(name, i))
        return frame

    def original(self) -> pd.DataFrame:
        """Give the frame with its imputed cells missing."""
        return self._without({name: np.flatnonzero(self.imputed([name])) for name in self.rows})

    def shared(self) -> pd.DataFrame:
        """Give the frame with only the cells that all the sets share."""
        return self._without(self.rows)

    def _without(self, cells: Mapping[Hashable, Ints]) -> pd.DataFrame:
        frame = copy_frame(self.base)
        for name, rows in cells.items():
            if not frame[name].iloc[rows].isna().all():
                blank_in(frame, name, rows)
        return frame

    def has_cells_of(self, other: "Store") -> bool:
        """Say whether another store's sets vary in the same cells."""
        same = (np.array_equal(rows, other.rows.get(name, ())) for name, rows in self.rows.items())
        return len(self.rows) == len(other.rows) and all(same)

    def followed_by(self, cells: Mapping[Hashable, pd.Series], count: int) -> "Store":
        """Add `count` sets with other values in the same cells."""
        joined = {n: pd.concat([own, cells[n]], ignore_index=True) for n, own in self.cells.items()}
        return replace(self, cells=joined, count=self.count + count)

    def take(self, numbers: Sequence[int]) -> "Store":
        """Keep some of the sets."""
        cells = {}
        for name, own in self.cells.items():
            positions = np.arange(len(own)).reshape(self.count, len(self.rows[name]))[list(numbers)]
            cells[name] = own.iloc[positions.ravel()].reset_index(drop=True)
        return replace(self, cells=cells, count=len(numbers))


def cell_codes(column: pd.Series) -> Ints:
    """Number a column's cells from 0, so that equal ones share a number. A missing one has -1."""
    try:
        return pd.factorize(column)[0]
    except (TypeError, NotImplementedError):  # Cells such as lists
        return pd.factorize(np.fromiter(map(contents, column), dtype=object))[0]


def paired_codes(a: pd.Series, b: pd.Series, single: bool = False) -> tuple[Ints, Ints]:
    """Give two columns' `cell_codes` in one numbering. Floats may count in `single` precision."""
    both = pd.concat([a, b], ignore_index=True)
    codes = cell_codes(both.astype(np.float32) if single and both.dtype.kind == "f" else both)
    return codes[: len(a)], codes[len(a) :]


def differ(a: pd.Series, b: pd.Series) -> Bools:
    """Say in which positions two columns differ. Missing equals missing."""
    return np.not_equal(*paired_codes(a, b))


def store_frames(frames: Iterable[pd.DataFrame], original: pd.DataFrame | None) -> Store:
    """Store whole frames. A cell counts as imputed if it varies, or is missing in `original`."""
    sets, original = map(as_frame, frames), as_frame(original)
    first = next(sets).copy()
    changes: list[dict[Hashable, pd.Series]] = [{}]
    for frame in sets:
        _check_alike(first, frame, len(changes))
        changes.append({n: own.copy() for n, own in frame.items() if not own.equals(first[n])})
    known = original is not None and original.index.equals(first.index)
    rows, cells, gaps = {}, {}, {}
    for name, series in first.items():
        imputed = np.zeros(len(first), dtype=bool)
        if known and original is not None and name in original.columns:
            imputed = original[name].isna().to_numpy() & series.notna().to_numpy()
        lacking = np.flatnonzero(imputed)
        for changed in changes:
            if name in changed:
                imputed |= differ(series, changed[name])
        if 0 < len(lacking) < imputed.sum():
            gaps[name] = lacking
        if imputed.any():
            rows[name] = np.flatnonzero(imputed)
            pieces = [changed.get(name, series).iloc[rows[name]] for changed in changes]
            cells[name] = pd.concat(pieces, ignore_index=True)
    return Store(first, rows, cells, len(changes), gaps)


def aligned(frames: Sequence[pd.DataFrame]) -> list[pd.DataFrame]:
    """Give frames that were made anywhere the first one's index, and one dtype for each column."""
    # Not any iterable: a MICEData yields samples without end.
    listed = isinstance(frames, Sequence) and len(frames) > 0
    if not listed or not all(isinstance(frame, pd.DataFrame) for frame in frames):
        raise PoolingError(
            "Give the completed sets: what MICEData.generate() returns, or a list of frames."
        )
    first = frames[0]
    check_distinct(first)
    for number, frame in enumerate(frames, 1):
        if frame.shape != first.shape or set(frame) != set(first):
            raise PoolingError(f"Sets 1 and {number} do not have the same rows and columns.")
    common = {
        name: pd.concat([frame[name] for frame in frames]).dtype
        for name, dtype in first.dtypes.items()
        if any(frame[name].dtype != dtype for frame in frames)
    }
    frames = [frame.astype(common) if common else frame for frame in frames]
    index = first.index
    return [matched_to(index, own, k).set_axis(index) for k, own in enumerate(frames, 1)]


def places_by_label(index: pd.Index, labels: pd.Index) -> Ints | None:
    """Give the place of each of some labels in `index`, if it has each of them once."""
    if not index.is_unique or index.nlevels != labels.nlevels:
        return None
    places = index.get_indexer(labels)
    return places if (places >= 0).all() else None


def matched_to(index: pd.Index, frame: pd.DataFrame, number: int) -> pd.DataFrame:
    """Put a set's rows in the order of the first's `index`: by their labels, or else as they are.

    An analysis may read a named level, so that must agree, unless it numbers the sets or the stack.
    """
    if frame.index.equals(index):
        return frame
    if index.is_unique and (order := places_by_label(frame.index, index)) is not None:
        return frame.iloc[order]
    for name in (name for name in index.names if name is not None and name in frame.index.names):
        ours, theirs = index.get_level_values(name), frame.index.get_level_values(name)
        if not theirs.equals(ours) and theirs.isin(ours).any():
            raise DataError(
                f"Sets 1 and {number} differ in the index level {name!r}, so their rows cannot be "
                "matched. Sort them alike, or make it a column with reset_index()."
            )
    return frame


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
