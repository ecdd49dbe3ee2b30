"""Put values into, and take them out of, some rows of a column without changing its dtype."""

from collections.abc import Hashable
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from supermice.arrays import Ints, are_long
from supermice.exceptions import DataError

T = TypeVar("T", pd.DataFrame, pd.Series)

_COPY_ON_WRITE = int(pd.__version__.split(".")[0]) >= 3


def copy_frame(frame: T) -> T:
    """Give a frame or column to change freely. From pandas 3, that costs no memory until it is."""
    return frame.copy(deep=not _COPY_ON_WRITE)


def as_frame(data: Any) -> Any:
    """Convert a Polars frame or an Arrow table. Anything else stays what it is.

    Arrow cannot take rows from a ``string_view`` column, so that becomes one of plain strings.
    A nullable column can hold NaN beside NA. It becomes NA, so ``isna`` finds every missing cell.
    """
    if not isinstance(data, pd.DataFrame):
        return data.to_pandas() if hasattr(data, "to_pandas") else data
    for j, dtype in enumerate(data.dtypes):
        if str(dtype) == "string_view[pyarrow]":
            data, views = copy_frame(data), data.iloc[:, j].array.__arrow_array__()
            data.isetitem(j, pd.arrays.ArrowExtensionArray(views.cast("large_string")))
        elif dtype.kind == "f" and not isinstance(dtype, np.dtype):
            series = data.iloc[:, j]
            if len(rows := np.flatnonzero(np.isnan(series.to_numpy(dtype=float, na_value=0)))):
                data = copy_frame(data)
                data.isetitem(j, blank(series, rows))
    return data


def fill(series: pd.Series, rows: Ints, cells: pd.Series) -> pd.Series:
    """Give a copy of `series` with `cells`, of the same dtype, at the positions `rows`."""
    if isinstance(series.dtype, np.dtype):
        values = series.to_numpy(copy=True)
        values[rows] = cells.to_numpy()
    else:  # Not every extension array can be assigned to, but all can be joined and taken from.
        source = np.arange(len(series))
        source[rows] = len(series) + np.arange(len(rows))
        values = pd.concat([series, cells], ignore_index=True).array.take(source)
    return pd.Series(values, index=series.index, dtype=series.dtype, name=series.name, copy=False)


def allowing_gaps(series: pd.Series, *, nullable_booleans: bool = False) -> pd.Series:
    """Give a column in a dtype that can hold a gap.

    NumPy's integers become floats, or nullable if they `are_long`. Its booleans become objects,
    which patsy reads, or `nullable_booleans`, which ``~`` negates.
    """
    if not isinstance(series.dtype, np.dtype) or series.dtype.kind not in "biu":
        return series
    if series.dtype.kind == "b":
        return series.astype("boolean" if nullable_booleans else object)
    return series.convert_dtypes() if are_long(series) else series.astype(float)


def blank(series: pd.Series, rows: Ints) -> pd.Series:
    """Give a copy of `series` that is missing at the positions `rows`."""
    source = np.arange(len(series))
    source[rows] = -1
    series = allowing_gaps(series) if len(rows) else series
    values = series.array.take(source, allow_fill=True)
    dtype = object if series.dtype == object else None
    return pd.Series(values, index=series.index, dtype=dtype, name=series.name, copy=False)


def blank_in(frame: pd.DataFrame, name: Hashable, rows: Ints) -> None:
    """Make a frame's column missing at the positions `rows`."""
    frame.isetitem(frame.columns.get_loc(name), blank(frame[name], rows))


def check_distinct(frame: pd.DataFrame) -> None:
    """Refuse columns that share a name."""
    if repeated := list(frame.columns[frame.columns.duplicated()].unique()):
        raise DataError(f"Column names must be unique; these are duplicated: {repeated}.")
