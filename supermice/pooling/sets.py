"""The completed sets, read a column at a time and in the plain dtypes that formulas understand."""

from collections.abc import Collection, Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types

from supermice.arrays import Ints
from supermice.exceptions import PoolingError
from supermice.imputations import Imputations


def plain(column: pd.Series) -> pd.Series:
    """Give a column as NumPy numbers, booleans or objects, or as a category without spare levels.

    Small integers are widened, so that ``I(age ** 2)`` cannot overflow.
    """
    if column.dtype in (np.float64, np.int64, np.bool_):
        return column
    if isinstance(column.dtype, pd.CategoricalDtype):
        return column.cat.remove_unused_categories()
    if isinstance(column.dtype, pd.ArrowDtype) and hasattr(column.dtype.pyarrow_dtype, "ordered"):
        values = column.array.__arrow_array__().to_pandas().array
        return plain(pd.Series(values, column.index, name=column.name))
    if column.dtype.kind in "mM":
        return column
    kind = column.dtype.kind
    if kind in "OU":
        found = types.infer_dtype(column.astype(object))
        numbers = ("floating", "mixed-integer-float", "decimal")
        kind = "f" if found in numbers else {"integer": "i", "boolean": "b"}.get(found, "O")
    missing = column.isna().any()
    dtype = {"f": float, "i": np.int64, "u": np.int64, "b": bool}.get(kind, object)
    if missing and dtype is not object:
        dtype = object if kind == "b" else float
    values = column.to_numpy(dtype, na_value=np.nan) if missing else column.to_numpy(dtype)
    return pd.Series(values, column.index, dtype=dtype, name=column.name)


def variables(frame: pd.DataFrame) -> list[Hashable]:
    """List what an analysis can name: the columns, and the named levels of the index."""
    return list(dict.fromkeys([*frame.columns, *(n for n in frame.index.names if n is not None)]))


class Frames(Sequence[pd.DataFrame]):
    """Completed frames made anywhere, kept as one frame and the columns that differ."""

    def __init__(self, frames: Sequence[pd.DataFrame]) -> None:
        # Not any iterable: a MICEData yields samples without end.
        listed = isinstance(frames, Sequence) and len(frames) > 0
        if not listed or not all(isinstance(frame, pd.DataFrame) for frame in frames):
            raise PoolingError(
                "Give the completed sets: what MICEData.generate() returns, or a list of frames."
            )
        self.first = frames[0].copy()
        if self.first.columns.has_duplicates:
            repeated = list(self.first.columns[self.first.columns.duplicated()])
            raise PoolingError(f"Column names must be distinct, and these repeat: {repeated}.")
        for number, frame in enumerate(frames, 1):
            if frame.shape != self.first.shape or set(frame) != set(self.first):
                raise PoolingError(f"Sets 1 and {number} do not have the same rows and columns.")
        self.differing = {
            name: [frame[name].array.copy() for frame in frames]
            for name in self.first
            if not all(frame[name].array.equals(self.first[name].array) for frame in frames[1:])
        }
        self._count = len(frames)

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, i: Any) -> Any:
        i = range(len(self))[i]
        frame = self.first.copy()
        for name, values in self.differing.items():
            frame[name] = values[i].copy()
        return frame

    def column(self, name: Hashable, i: int) -> pd.Series:
        """Give one column of set `i`."""
        if name in self.differing:
            return pd.Series(self.differing[name][i], self.first.index, name=name)
        return self.first[name]


@dataclass(frozen=True, eq=False)
class Sets:
    """The completed sets of one analysis.

    Attributes
    ----------
    source : Imputations or Frames
    count : int
        How many of the source's sets are used.
    rows : sequence of ndarray, optional
        The positions of the rows that are analysed in each set; all by default.
    """

    source: Any
    count: int
    rows: Sequence[Ints] | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return Sets, (self.source, self.count, self.rows)

    @classmethod
    def of(cls, data: Any) -> "Sets":
        """Wrap `Imputations`, or any sequence of completed frames."""
        source = data if isinstance(data, Imputations | Frames) else Frames(data)
        return cls(source, len(source))

    @cached_property
    def template(self) -> pd.DataFrame:
        """A frame with the sets' index and columns."""
        return self.source.first if isinstance(self.source, Frames) else self.source.original

    @cached_property
    def variables(self) -> list[Hashable]:
        return variables(self.template)

    @cached_property
    def rows_change(self) -> bool:
        """Whether the rows that are analysed differ between sets."""
        return bool(self.rows and any(not np.array_equal(r, self.rows[0]) for r in self.rows))

    @cached_property
    def changing(self) -> Collection[Hashable]:
        """The columns that differ between sets."""
        if self.rows_change:
            return set(self.variables)
        return set(
            self.source.differing if isinstance(self.source, Frames) else self.source.methods
        )

    def restricted(self, rows: Sequence[Ints]) -> "Sets":
        """Keep the rows at these positions."""
        return replace(self, rows=rows)

    def take(self, values: Any, i: int) -> Any:
        """Keep the rows of set `i` from an array, index or Series that has all the rows."""
        return values if self.rows is None else values.take(self.rows[i], axis=0)

    def index(self, i: int) -> pd.Index:
        return self.take(self.template.index, i)

    def column(self, name: Hashable, i: int) -> pd.Series:
        """Give a column of set `i`, or a level of the index."""
        if name in self.template.columns:
            return plain(self.take(self.source.column(name, i), i))
        index = self.index(i)
        return plain(pd.Series(index.get_level_values(name), index, name=name))

    def columns(self, names: Iterable[Hashable], i: int) -> dict[Hashable, pd.Series]:
        return {name: self.column(name, i) for name in names}

    def frame(self, names: Iterable[Hashable], i: int) -> pd.DataFrame:
        arrays = {name: column.array for name, column in self.columns(names, i).items()}
        return pd.DataFrame(arrays, index=self.index(i))

    def complete(self, names: Iterable[Hashable], i: int) -> pd.DataFrame:
        """Give some columns of set `i`, or refuse if cells of them were left missing."""
        frame = self.frame(names, i)
        if frame.isna().any(axis=None):
            raise PoolingError(
                f"The columns {list(frame.columns[frame.isna().any()])} have missing values that "
                "were not imputed, and rows are never dropped."
            )
        return frame
