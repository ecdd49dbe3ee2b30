"""The long form: the sets one below the other, as R, Stata, SAS and public surveys have them."""

from collections.abc import Hashable

import numpy as np
import pandas as pd

from supermice.arrays import Floats, copy_numbers
from supermice.engine.spec.table import check_frame, is_saved_index
from supermice.exceptions import DataError
from supermice.formula import read_expression
from supermice.imputations.store import (
    Store,
    aligned,
    cell_codes,
    differ,
    matched_to,
    store_frames,
)

IMP, ID = ".imp", ".id"
ICE_IMP, ICE_ID = "_mj", "_mi"
#: Stata's flag of the incomplete rows.
STATA_FLAG = "_mi_miss"
#: The columns that number the sets and the rows in R's mice, Stata's mi and ice, SAS and SPSS.
NUMBERS = {IMP: ID, "_mi_m": "_mi_id", ICE_IMP: ICE_ID, "_Imputation_": None, "Imputation_": None}


def to_long(store: Store, include_original: bool) -> pd.DataFrame:
    """Stack the sets. An index other than 0, 1, ... is repeated with them."""
    base = store.base
    if IMP in base.columns or ID in base.columns:
        raise DataError(f"The long form needs the names {IMP!r} and {ID!r}; rename those columns.")
    frames = [store.shared()] * include_original + [store.frame(i) for i in range(store.count)]
    plain = base.index.name is None and base.index.equals(pd.RangeIndex(len(base)))
    long = pd.concat(frames, ignore_index=plain).copy()
    long[IMP] = np.repeat(np.arange(1 - include_original, store.count + 1), len(base))
    long[ID] = np.tile(np.arange(1, len(base) + 1), len(frames))
    return long


def _set_numbers(long: pd.DataFrame, imputation: Hashable) -> Floats:
    values = read_expression(imputation, long.columns)(long.__getitem__)
    if values.isna().any():
        raise DataError(f"The long form needs a column {imputation!r} with no missing values.")
    numbers = pd.to_numeric(values.astype(object), errors="coerce").to_numpy(dtype=float)
    if not (numbers >= 0).all() or not numbers.any():
        raise DataError(
            f"Column {imputation!r} must number the sets from 1, with 0 for the incomplete data."
        )
    return numbers


def from_long(
    long: pd.DataFrame, imputation: Hashable | None, id: Hashable | None
) -> tuple[Store, bool]:
    """Split a long frame into its sets, and say whether it held the incomplete data."""
    check_frame(long)
    if imputation is None:
        imputation = next((name for name in NUMBERS if name in long.columns), None)
    if imputation is None:
        raise DataError(
            f"The long form needs a column that numbers the sets, such as {IMP!r}. Name it as "
            "imputation=."
        )
    numbers, usual = _set_numbers(long, imputation), NUMBERS.get(imputation)  # type: ignore[call-overload]
    id = usual if id is None and (usual in long.columns or usual == ID) else id
    if id is not None and (id not in long.columns or long[id].isna().any()):
        raise DataError(f"The long form needs a column {id!r} with no missing values.")
    keys = pd.Series(copy_numbers(numbers) + 1) if id is None else long[id]
    # R's write.csv adds the row names, which number the whole stack, and read.csv calls them X.
    counters = [
        n for n, own in long.items() if own.dtype.kind != "f" and is_saved_index(own, ["X"])
    ]
    data = long.drop(columns=[imputation, usual, STATA_FLAG, *counters], errors="ignore")
    ids = pd.Index(keys[numbers == numbers.min()]).unique()
    ids = ids.sort_values() if pd.api.types.is_integer_dtype(ids) else ids
    frames: list[pd.DataFrame] = []
    for number in np.unique(numbers):
        frame, own = data[numbers == number], pd.Index(keys[numbers == number])
        if frames and not numbers.min() and id is not None and len(own) < len(ids):
            # Stata's mlong style repeats only the incomplete rows.
            lacking = ~ids.isin(own)
            only = imputation == "_mi_m" or frames[0][~lacking].isna().any(axis=1).all()
            if only and _is_as_complete(frames[0][lacking], frame):
                frame, own = pd.concat([frame, frames[0][lacking]]), own.append(ids[lacking])
        if len(own) != len(ids) or not own.is_unique or not own.isin(ids).all():
            what = (
                "as many rows as the first"
                if id is None
                else f"each {id!r} of the first exactly once"
            )
            raise DataError(f"Set {number:g} does not have {what}.")
        frames.append(frame.iloc[own.get_indexer(ids)])
    index = frames[0].index
    if id is None:
        frames = [matched_to(index, frame, k) for k, frame in enumerate(frames, 1)]
    is_shared = all(frame.index.equals(index) for frame in frames)
    if not is_shared or (len(frames) == 1 and index.dtype.kind == "i"):
        counted = np.array_equal(ids, np.arange(1, len(ids) + 1)) or id in data.columns
        index = pd.RangeIndex(len(ids)) if counted else ids.rename(None)
    frames = [frame.set_axis(index) for frame in frames]
    # Sets may also be numbered from 0.
    if numbers.min() > 0 or (imputation not in NUMBERS and _is_as_complete(frames[0], frames[1])):
        return store_frames(frames, None), False
    return with_original(frames[0], frames[1:]), True


def _is_as_complete(rows: pd.DataFrame, completed: pd.DataFrame) -> bool:
    return not (rows.isna().any() & completed.notna().all()).any()


def with_original(original: pd.DataFrame, frames: list[pd.DataFrame]) -> Store:
    """Store sets with their incomplete frame, whose observed cells they must share."""
    incomplete = original.isna().any(axis=1).to_numpy()
    for name, series in original.items():
        fixed = series.notna().to_numpy()
        if fixed.all() and (cell_codes(series) < 2).all():
            # A flag such as `bmi > 30` is False, not missing, where bmi is missing.
            fixed = ~incomplete
        changes = [differ(series, frame[name]) & fixed for frame in frames]
        # Weights and row numbers are complete, and may be each set's own.
        if series.notna().all() and max(map(np.mean, changes)) > 0.5:
            continue
        for i, changed in enumerate(changes):
            if changed.any():
                raise DataError(
                    f"Set {i + 1} differs from the incomplete data in an observed cell of column "
                    f"{name!r}, at index {original.index[changed.argmax()]!r}."
                )
    return store_frames(aligned(frames), original)
