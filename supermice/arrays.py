"""The types of arrays, and what every layer asks of a dtype or an array."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.signedinteger[Any]]
Bools = NDArray[np.bool_]
#: Up to this size, a float holds every integer.
EXACT_INTEGERS = 2**53
#: The kind of dtype in which a formula sees objects, by their `inferred_type`.
#: Any others stay objects, as ``datetime.date`` does.
OBJECT_KINDS = {
    **dict.fromkeys(["floating", "mixed-integer-float", "decimal"], "f"),
    **dict.fromkeys(["datetime", "datetime64"], "M"),
    **dict.fromkeys(["timedelta", "timedelta64"], "m"),
    "integer": "i",
    "boolean": "b",
}


def inferred_type(series: pd.Series) -> str:
    """Name a column's values as ``infer_dtype`` does, though times come from several libraries."""
    found = pd.api.types.infer_dtype(series)
    return pd.api.types.infer_dtype(series.infer_objects()) if found == "mixed" else found


def fits_int64(values: Any) -> bool:
    return bool(np.all(np.abs(values) < 2**63))


def counted(value: Any) -> Any:
    """Make 0 and 1 of booleans, whose sum in pandas would be their "or"."""
    return value * 1 if getattr(getattr(value, "dtype", None), "kind", "") == "b" else value


def indicators(codes: Floats | Ints, count: int, dtype: type = float) -> Floats:
    """Give a 0 or 1 for each of `count` levels, along a new last axis."""
    return (codes[..., None] == np.arange(count)).astype(dtype)


def commonest_codes(codes: Floats, most: int) -> Ints:
    """Give those of the commonest levels, in that order. NaN is no level."""
    return np.argsort(-np.bincount(codes[~np.isnan(codes)].astype(np.intp)), kind="stable")[:most]


def commonest(codes: Floats, most: int) -> Floats:
    """Give the `indicators` of the `commonest_codes`."""
    return 1.0 * (codes[:, None] == commonest_codes(codes, most))


def as_index(names: Any, name: str | None = None) -> pd.Index:
    """Give names as an index, with tuples and mixed types as they are."""
    return pd.Index(list(names), dtype=object, name=name, tupleize_cols=False)


def has_labels(series: pd.Series) -> bool:
    """Say whether a column is stored as text, categories or other objects. Arrow's text is "U"."""
    return series.dtype.kind in "OU"


def is_category(series: pd.Series) -> bool:
    """Say whether a column is declared as categories: by pandas, or as an Arrow dictionary."""
    return hasattr(getattr(series.dtype, "pyarrow_dtype", series.dtype), "ordered")


def as_category(series: pd.Series) -> pd.Series:
    """Give an Arrow dictionary as a pandas category, and any other column as it is."""
    if not (isinstance(series.dtype, pd.ArrowDtype) and is_category(series)):
        return series
    return pd.Series(
        series.array.__arrow_array__().to_pandas().array, series.index, name=series.name
    )


def class_codes(classes: Floats, y: Floats) -> Floats:
    """Number some sorted `classes` 0, 1, ..., and give NaN for any other value."""
    codes = np.searchsorted(classes, y)
    return np.where(np.append(classes, np.nan)[codes] == y, codes, np.nan)


def are_long(series: pd.Series) -> bool:
    """Say whether a column holds integers that floats would round."""
    is_whole = inferred_type(series) == "integer"
    return is_whole and not series.dropna().between(-EXACT_INTEGERS, EXACT_INTEGERS).all()


def copy_numbers(keys: NDArray[Any]) -> Ints:
    """Number the copies of each key 0, 1, ..., as those of a row in a resample."""
    order, numbers = np.argsort(keys, kind="stable"), np.empty(len(keys), dtype=np.intp)
    numbers[order] = np.arange(len(keys)) - np.searchsorted(keys[order], keys[order])
    return numbers


def contents(value: object) -> object:
    """Give a key for all of a value's contents. The text of an array would round and shorten it."""
    if isinstance(value, np.ndarray) and not value.dtype.hasobject:
        own, kind = np.asarray(value), value.dtype.kind
        if kind in "bf" or (kind in "iu" and (np.abs(own.astype(float)) < EXACT_INTEGERS).all()):
            own = own.astype(float) + 0.0  # The sum makes 0.0 of -0.0.
        return own.shape, own.dtype.str, own.tobytes()
    if isinstance(value, pd.Series | pd.DataFrame):
        return contents(value.index), contents(value.to_numpy())
    if isinstance(value, pd.Index):
        return contents(value.to_numpy())
    if isinstance(value, np.ndarray):
        value = value.tolist()
    if isinstance(value, Mapping):
        value = sorted(value.items(), key=lambda item: repr(item[0]))
    if isinstance(value, list | tuple):
        return tuple(map(contents, value))
    if isinstance(value, set | frozenset):
        return "set", contents(sorted(value, key=repr))
    return value if pd.api.types.is_hashable(value) else repr(value)
