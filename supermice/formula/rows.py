"""Rows of data as formulas read them: by name, and in plain dtypes."""

from collections.abc import Collection, Hashable, Mapping, Sequence
from functools import reduce
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from pandas.api import types

from supermice.arrays import (
    OBJECT_KINDS,
    Bools,
    are_long,
    as_category,
    fits_int64,
    inferred_type,
    is_category,
)
from supermice.exceptions import DataError, SettingError
from supermice.formula.parsing import (
    column_of,
    columns_in,
    conversions,
    degree,
    multiplied,
    name_in,
    syntax,
    takes_labels,
)

#: A frame, or a mapping from names to Series, arrays or Categoricals of one length.
Rows: TypeAlias = pd.DataFrame | Mapping[Hashable, Any]
Columns: TypeAlias = Mapping[Hashable, pd.Series]


#: An integer that is also a label stays one if its powers leave room for a factor in 64 bits.
_SAFE_BITS = 48


def plain(column: pd.Series) -> pd.Series:
    """Give a column as NumPy numbers, booleans or objects, or as a category of its own levels.

    Integers with gaps are floats, or nullable if they `are_long`.
    """
    if column.dtype in (np.float64, np.int64, np.bool_):
        return column
    if is_category(column):
        return as_category(column).cat.remove_unused_categories()
    if (kind := column.dtype.kind) in "OU":
        kind = OBJECT_KINDS.get(inferred_type(column.astype(object)), "O")
    if kind in "mM":
        return column.infer_objects()
    missing = column.isna().any()
    dtype: type = {"f": float, "i": np.int64, "u": np.int64, "b": bool}.get(kind, object)
    if kind in "iu" and column.dtype.kind != "i" and len(seen := column.dropna()):
        dtype = _holding(seen)
    if missing and dtype is not object:
        if dtype in (np.int64, np.uint64) and are_long(column):
            return column.astype("Int64" if dtype is np.int64 else "UInt64")
        dtype = object if kind == "b" else float
    values = column.to_numpy(dtype, na_value=np.nan) if missing else column.to_numpy(dtype)
    return pd.Series(values, column.index, dtype=dtype, name=column.name)


def _holding(integers: pd.Series) -> type:
    """Give the dtype for integers of any size. It keeps them apart, since they may be labels."""
    low, high = int(integers.min()), int(integers.max())
    if fits_int64(max(-low, high)):
        return np.int64
    if low >= 0 and high < 2**64:
        return np.uint64
    if integers.astype(float).nunique() < integers.nunique():
        raise DataError(
            f"Column {integers.name!r} has integers that neither 64 bits nor floats tell apart. "
            'If they are labels, give the column the dtype "category".'
        )
    return float


def operand(codes: Sequence[str], name: Hashable, column: pd.Series) -> pd.Series:
    """Give a column as some expressions read it. Integers would overflow in ``I(income ** 4)``."""
    if column.dtype.kind not in "iu" or not any(name in multiplied(code) for code in codes):
        return column
    others = (code for code in codes if columns_in([code], [name]) and name not in multiplied(code))
    bits = np.log2(column.abs().max() + 1.0) * max(degree(syntax(code), name) for code in codes)
    return column if any(map(takes_labels, others)) and bits < _SAFE_BITS else column.astype(float)


def check_length(code: str, values: Any, n_rows: int) -> None:
    """Refuse an expression that does not give one value for each row."""
    if np.ndim(values) == 0 or len(values) != n_rows:
        raise SettingError(f"{code} does not give one value for each row.")


def variables(frame: pd.DataFrame) -> list[Hashable]:
    """List what an analysis can name: the columns, and the named levels of the index."""
    return list(dict.fromkeys([*frame.columns, *(n for n in frame.index.names if n is not None)]))


def one_or_several(given: Any, columns: Collection[Hashable] = ()) -> list[Any]:
    """Give a list. A tuple is one name if it is that of a column."""
    is_name = isinstance(given, tuple) and given in columns
    return list(given) if types.is_list_like(given) and not is_name else [given]


def get_column(data: Rows, name: Hashable) -> pd.Series:
    """Give a column, or a level of a frame's index. A category keeps all its levels."""
    if name in data:
        values = data[name]
    elif isinstance(data, pd.DataFrame) and name in data.index.names:
        values = pd.Series(data.index.get_level_values(name), data.index, name=name)
    else:
        raise SettingError(f"The rows lack the columns {[name]}, which the model needs.")
    column = values if isinstance(values, pd.Series) else pd.Series(values, copy=False)
    if isinstance(column.dtype, pd.PeriodDtype):
        return column
    return as_category(column) if is_category(column) else plain(column)


def has_levels(column: pd.Series) -> bool:
    """Say whether a formula takes a `plain` column by its levels.

    Periods, and dates as text or objects, need no ``C()`` for that.
    """
    return column.dtype.kind in "Ob"


def factor_of(code: str, frame: pd.DataFrame) -> Hashable | None:
    """Give the column that a formula's factor takes by its levels, if it does.

    The factor may convert the column in any way that keeps its values apart.
    """
    core, dtypes = conversions(syntax(code))
    if (name := name_in(core)) not in variables(frame):
        return None
    column = get_column(frame, name)
    if {*dtypes} <= {"category"}:
        return name if dtypes or has_levels(column) else None
    try:
        values = reduce(pd.Series.astype, dtypes, column.dropna().drop_duplicates())
    except (TypeError, ValueError):  # The dtype is a variable, or the formula will be refused.
        return None
    return name if has_levels(plain(values)) and values.is_unique else None


def for_library(column: pd.Series, codes: Sequence[str]) -> pd.Series:
    """Give a column to a formula library, which would code a category's unused levels too.

    They stay where the formula's `codes` only compute with it, as ``I(grade >= "mid")`` does.
    """
    own = [code for code in codes if columns_in([code], [column.name])]
    is_operand = own and column.name not in map(column_of, own)
    return operand(codes, column.name, column if is_operand else plain(column))


def complete(column: pd.Series, what: str, advice: str) -> pd.Series:
    """Give a column that describes the sample, and so may have no missing value."""
    if count := column.isna().sum():
        raise DataError(f"Column {what} has {count} missing values. {advice}")
    return column


def check_per_row(value: Any, index: pd.Index, what: str) -> None:
    """Refuse values that are not one for each row, or whose labels and places disagree."""
    if len(value) != len(index):
        raise SettingError(
            f"{what} has {len(value)} values for {len(index)} rows. No row is dropped, so give one "
            "for each, or the name of a column."
        )
    if isinstance(value, pd.Series | pd.DataFrame) and not value.index.equals(index):
        shared, is_counted = value.index.isin(index), value.index.equals(pd.RangeIndex(len(index)))
        if shared.all() or (shared.any() and not is_counted):
            raise SettingError(
                f"{what} has an index in another order than the data's. Give a column's name."
            )


def are_weights(values: pd.Series) -> bool:
    """Say whether values are finite numbers, none negative and not all zero."""
    is_number = values.dtype.kind in "fiub"
    return bool(is_number and (np.isfinite(values) & (values >= 0)).all() and values.any())


def as_mask(flags: pd.Series, what: str) -> Bools:
    """Give the result of a condition as booleans."""
    if not flags.isin([0, 1]).all():
        raise SettingError(f"{what} must be true or false for each row.")
    return flags.to_numpy(dtype=bool, copy=True)


def count_rows(data: Rows) -> int:
    """Give the number of rows."""
    return len(data if isinstance(data, pd.DataFrame) else next(iter(data.values())))


def levels_as_columns(frame: pd.DataFrame) -> pd.DataFrame:
    """Make columns of the index's named levels, and number the rows."""
    levels = [name for name in frame.index.names if name is not None and name not in frame.columns]
    return frame.reset_index(levels).reset_index(drop=True)


def columns_as_levels(flat: pd.DataFrame, like: pd.DataFrame) -> pd.DataFrame:
    """Undo `levels_as_columns` of `like`. A level that was a column too stays one."""
    named = [name for name in like.index.names if name is not None]
    moved = [name for name in named if name not in like.columns]
    return flat.set_index(named, drop=False).drop(columns=moved) if named else flat
