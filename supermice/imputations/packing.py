"""Frames and records as JSON and raw arrays, and back. ``docs/format.rst`` has the rules."""

import datetime
import io
import math
from collections.abc import Callable, Mapping
from decimal import Decimal
from importlib.util import find_spec
from typing import Any

import numpy as np
import pandas as pd

from supermice.engine.record import AnalysisRecord, ColumnRecord, ModeledTerm, Notice, Topic
from supermice.exceptions import DataError
from supermice.survey import Survey

_MASKED = (pd.arrays.IntegerArray, pd.arrays.FloatingArray, pd.arrays.BooleanArray)


class Packer:
    """Turns values into JSON. Arrays go to `blobs`, and the JSON holds their numbers."""

    def __init__(self) -> None:
        self.blobs: list[bytes] = []

    def _blob(self, content: bytes) -> int:
        self.blobs.append(content)
        return len(self.blobs) - 1

    def _tagged(self, tag: str, *parts: Any) -> list[Any]:
        return [tag, *map(self.pack, parts)]

    def pack(self, value: Any) -> Any:
        """Give JSON's own value, or a list of a tag and its packed parts."""
        match value:
            case np.datetime64():
                return self.pack(pd.Timestamp(value))
            case np.timedelta64():
                return self.pack(pd.Timedelta(value))
            case np.generic():
                return self.pack(value.item())
            case None | bool() | int() | str():
                return value
            case float():
                return value if np.isfinite(value) else ["float", str(value)]
            case ColumnRecord():
                return self._tagged("column", vars(value))
            case ModeledTerm():
                return self._tagged("term", *value)
            case AnalysisRecord():
                return self._tagged("analysis", *value)
            case Survey():
                return self._tagged("survey", vars(value))
            case Notice():
                return self._tagged("notice", value.topic.name, value.facts)
            case list() | tuple():
                return self._tagged("list" if isinstance(value, list) else "tuple", *value)
            case Mapping():
                return self._tagged("dict", *value.items())
            case np.ndarray() if value.dtype == object:
                return self._tagged("objects", *value)
            case np.ndarray():
                buffer = io.BytesIO()
                np.save(buffer, value, allow_pickle=False)
                return ["npy", self._blob(buffer.getvalue())]
            case pd.DataFrame():
                columns = ["list", *(self._column(*item) for item in value.items())]
                return [*self._tagged("frame", value.index, value.columns), columns]
            case pd.Series():
                return self._tagged("series", value.array)
            case pd.Index():
                return self._index(value)
            case pd.api.extensions.ExtensionArray():
                return self._extension(value)
        return self._scalar(value)

    def _column(self, name: object, series: pd.Series) -> Any:
        try:
            return self.pack(series.array)
        except DataError as error:
            raise DataError(f"Column {name!r} cannot be saved. {error}") from error

    def _index(self, index: pd.Index) -> list[Any]:
        if isinstance(index, pd.RangeIndex):
            return self._tagged("range", index.start, index.stop, index.step, index.name)
        if isinstance(index, pd.MultiIndex):
            return self._tagged("multi", [*index.levels], [*index.codes], [*index.names])
        # An offset such as DateOffset(months=1) has no name, and is not kept.
        regular = getattr(index, "freq", None) is not None and not isinstance(index, pd.PeriodIndex)
        regular = regular and not index.freqstr.startswith("<")
        return self._tagged("index", index.array, index.name, index.freqstr if regular else None)

    def _extension(self, array: Any) -> Any:
        match array.dtype:
            case pd.CategoricalDtype():
                return self._tagged("category", array.codes, array.categories, array.ordered)
            case pd.StringDtype() as dtype:
                values = array.to_numpy(dtype=object, na_value=None)
                return self._tagged("text", values, dtype.storage, dtype.na_value is pd.NA)
            case pd.DatetimeTZDtype():
                return self._tagged("zoned", array.tz_convert(None), str(array.tz))
            case pd.PeriodDtype():
                return self._tagged("periods", array.asi8, str(array.dtype))
            case pd.IntervalDtype():
                return self._tagged("intervals", array.left, array.right, array.closed)
            case pd.SparseDtype():
                return self._tagged("sparse", array.to_dense(), array.fill_value)
            case pd.ArrowDtype():
                return ["arrow", self._blob(_write_arrow(array))]
        if isinstance(array, _MASKED):
            values = array.to_numpy(dtype=array.dtype.numpy_dtype, na_value=0)
            return self._tagged("masked", values, array.isna())
        if isinstance(pd.Series(array, dtype=array.dtype).dtype, np.dtype):
            return self.pack(np.asarray(array))
        raise DataError(f"The dtype {array.dtype} has no saved form. Convert it first.")

    def _scalar(self, value: Any) -> list[Any]:
        if value is pd.NA or value is pd.NaT:
            return ["NA" if value is pd.NA else "NaT"]
        match value:
            case datetime.datetime():
                zone = None if value.tzinfo is None else str(value.tzinfo)
                return ["timestamp", value.isoformat(), zone]
            case datetime.date() | datetime.time():
                return ["date" if isinstance(value, datetime.date) else "time", value.isoformat()]
            case datetime.timedelta():
                return ["duration", pd.Timedelta(value).isoformat()]
            case pd.Period():
                return ["period", value.ordinal, value.freqstr]
            case pd.Interval():
                return self._tagged("interval", value.left, value.right, value.closed)
            case Decimal():
                return ["decimal", str(value)]
            case bytes():
                return ["bytes", value.hex()]
        raise DataError(
            f"A value of type {type(value).__name__} cannot be saved. Convert it to text."
        )


def _read_array(content: bytes) -> np.ndarray:
    """Read an array, unless its header claims more than the bytes hold."""
    file, formats = io.BytesIO(content), np.lib.format
    is_first = formats.read_magic(file) == (1, 0)
    shape, _, dtype = (
        formats.read_array_header_1_0 if is_first else formats.read_array_header_2_0
    )(file)
    if math.prod(shape) * max(dtype.itemsize, 1) != len(content) - file.tell():
        raise ValueError("an array's size is not the one that it states")
    return np.load(io.BytesIO(content), allow_pickle=False)


def _write_arrow(array: Any) -> bytes:
    import pyarrow as pa

    table, sink = pa.table({"values": pa.array(array)}), io.BytesIO()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    return sink.getvalue()


def _read_arrow(content: bytes) -> Any:
    import pyarrow as pa

    return pd.arrays.ArrowExtensionArray(pa.ipc.open_stream(content).read_all()["values"])


def _series(values: Any) -> pd.Series:
    return pd.Series(values, dtype=values.dtype, copy=False)


def _frame(index: pd.Index, names: pd.Index, columns: list[Any]) -> pd.DataFrame:
    return (
        pd.DataFrame(dict(enumerate(map(_series, columns)))).set_axis(index).set_axis(names, axis=1)
    )


def _index(values: Any, name: Any, frequency: str | None) -> pd.Index:
    index = pd.Index(values, dtype=values.dtype, name=name, tupleize_cols=False)
    return index if frequency is None else type(index)(index, freq=frequency)


def _text(values: np.ndarray, storage: str, uses_na: bool) -> Any:
    storage = "pyarrow" if storage != "python" and find_spec("pyarrow") else "python"
    if uses_na:
        return pd.array(values, dtype=pd.StringDtype(storage))
    try:
        return pd.array(values, dtype=pd.StringDtype(storage, na_value=np.nan))
    except TypeError:  # pandas 2.2 keeps such text as objects.
        return np.where(pd.isna(values), np.nan, values)


def _masked(values: np.ndarray, mask: np.ndarray) -> Any:
    return _MASKED["ifb".index(values.dtype.kind.replace("u", "i"))](values, mask)


_BUILDERS: dict[str, Callable[..., Any]] = {
    "float": float,
    "list": lambda *items: list(items),
    "tuple": lambda *items: items,
    "dict": lambda *items: dict(items),
    "column": lambda fields: ColumnRecord(**fields),
    "survey": lambda fields: Survey(**fields),
    "term": ModeledTerm,
    "analysis": AnalysisRecord,
    "notice": lambda topic, facts: Notice(Topic[topic], **facts),
    "objects": lambda *items: np.fromiter(items, dtype=object, count=len(items)),
    "frame": _frame,
    "series": _series,
    "range": lambda start, stop, step, name: pd.RangeIndex(start, stop, step, name=name),
    "multi": lambda levels, codes, names: pd.MultiIndex(levels, codes, names=names),
    "index": _index,
    "category": pd.Categorical.from_codes,
    "text": _text,
    "zoned": lambda utc, zone: pd.DatetimeIndex(utc, tz="UTC").tz_convert(zone).array,
    "periods": lambda ordinals, dtype: pd.arrays.PeriodArray(ordinals, dtype=dtype),
    "intervals": pd.arrays.IntervalArray.from_arrays,
    "masked": _masked,
    "sparse": lambda values, fill: pd.arrays.SparseArray(values, fill_value=fill),
    "NA": lambda: pd.NA,
    "NaT": lambda: pd.NaT,
    "timestamp": lambda text, zone: pd.Timestamp(text, tz=zone),
    "date": datetime.date.fromisoformat,
    "time": datetime.time.fromisoformat,
    "duration": pd.Timedelta,
    "period": lambda ordinal, frequency: pd.Period(ordinal=ordinal, freq=frequency),
    "interval": pd.Interval,
    "decimal": Decimal,
    "bytes": bytes.fromhex,
}


def unpack(packed: Any, blob: Callable[[int], bytes]) -> Any:
    """Undo `Packer.pack`, reading arrays through `blob`."""
    match packed:
        case ["npy", number]:
            return _read_array(blob(number))
        case ["arrow", number]:
            return _read_arrow(blob(number))
        case [tag, *parts]:
            return _BUILDERS[tag](*(unpack(part, blob) for part in parts))
    return packed
