"""The completed sets, read a column at a time and in the plain dtypes that formulas understand."""

from collections.abc import Collection, Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from supermice.arrays import Ints
from supermice.exceptions import PoolingError, SettingError
from supermice.formula import Expression, plain, variables
from supermice.imputations import Imputations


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
    def _whole(self) -> "Sets":
        return replace(self, rows=None)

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

    def vary(self, names: Iterable[Hashable]) -> bool:
        """Say whether any of these columns differs between sets."""
        return any(name in self.changing for name in names)

    def distinct(self, names: Iterable[Hashable]) -> int:
        """Count the sets that must be read to see all the values of these columns."""
        return self.count if self.vary(names) else 1

    def where(self, condition: Expression) -> "Sets":
        """Keep the rows of each set in which a condition holds."""
        count = self.distinct(condition.columns)
        masks = [self.evaluate(condition, i).to_numpy() for i in range(count)]
        if not all(set(mask) in ({1}, {0, 1}) for mask in masks):
            raise SettingError("subset must be true or false for each row, and true for some.")
        return replace(self, rows=[np.flatnonzero(mask) for mask in masks] * (self.count // count))

    def evaluate(self, expression: Expression, i: int) -> pd.Series:
        """Give an expression's values in the rows of set `i`."""
        values = expression(partial((self._whole if self.rows else self).column, i=i))
        if len(values) != len(self.template):
            raise SettingError(f"{expression.code} does not give one value for each row.")
        return plain(self.take(values, i)).set_axis(self.index(i))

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
