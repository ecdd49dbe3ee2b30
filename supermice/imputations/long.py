"""R's long form: the sets one below the other, numbered by ``.imp`` with rows named by ``.id``."""

import numpy as np
import pandas as pd

from supermice.engine.spec.table import check_frame
from supermice.exceptions import DataError
from supermice.imputations.store import Store, differ, store_frames

IMP, ID = ".imp", ".id"


def to_long(store: Store, include_original: bool) -> pd.DataFrame:
    """Stack the sets. An index other than 0, 1, ... is repeated with them."""
    base = store.base
    if IMP in base.columns or ID in base.columns:
        raise DataError(f"The long form needs the names {IMP!r} and {ID!r}; rename those columns.")
    frames = [store.original()] * include_original + [store.frame(i) for i in range(store.count)]
    plain = base.index.name is None and base.index.equals(pd.RangeIndex(len(base)))
    long = pd.concat(frames, ignore_index=plain).copy()
    long[IMP] = np.repeat(np.arange(1 - include_original, store.count + 1), len(base))
    long[ID] = np.tile(np.arange(1, len(base) + 1), len(frames))
    return long


def from_long(long: pd.DataFrame) -> tuple[Store, bool]:
    """Split a long frame into its sets, and say whether it held the incomplete data."""
    check_frame(long)
    for name in (IMP, ID):
        if name not in long.columns or long[name].isna().any():
            raise DataError(f"The long form needs a column {name!r} with no missing values.")
    numbers = pd.to_numeric(long[IMP].astype(object), errors="coerce").to_numpy(dtype=float)
    if not (numbers >= 0).all() or not numbers.any():
        raise DataError(
            f"Column {IMP!r} must number the sets from 1, with 0 for the incomplete data."
        )
    ids = pd.Index(long[ID][numbers == numbers.min()]).unique()
    if pd.api.types.is_integer_dtype(ids):
        ids = ids.sort_values()
    frames = []
    for number in np.unique(numbers):
        frame = long[numbers == number]
        own = pd.Index(frame[ID])
        if len(own) != len(ids) or not own.is_unique or not own.isin(ids).all():
            raise DataError(f"Set {number:g} does not have each {ID!r} of the first exactly once.")
        frames.append(frame.iloc[own.get_indexer(ids)].drop(columns=[IMP, ID]))
    index = frames[0].index
    if not frames[-1].index.equals(index) or (len(frames) == 1 and index.dtype.kind == "i"):
        counted = np.array_equal(ids, np.arange(1, len(ids) + 1))
        index = pd.RangeIndex(len(ids)) if counted else ids.rename(None)
    frames = [frame.set_axis(index) for frame in frames]
    if numbers.min() > 0:
        return store_frames(frames, None), False
    _check_observed(frames[0], frames[1:])
    return store_frames(frames[1:], frames[0]), True


def _check_observed(original: pd.DataFrame, frames: list[pd.DataFrame]) -> None:
    incomplete = original.isna().any(axis=1).to_numpy()
    for name, series in original.items():
        fixed = series.notna().to_numpy()
        if fixed.all() and series.nunique() <= 2:
            # A flag such as `bmi > 30` is False, not missing, where bmi is missing.
            fixed = ~incomplete
        for i, frame in enumerate(frames):
            changed = np.flatnonzero(differ(series, frame[name]) & fixed)
            if len(changed):
                raise DataError(
                    f"Set {i + 1} differs from the incomplete data in an observed cell of column "
                    f"{name!r}, at index {original.index[changed[0]]!r}."
                )
