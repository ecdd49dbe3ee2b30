"""Columns that count as categories."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from supermice.arrays import Bools, Floats, Ints, are_long, as_category, is_category
from supermice.columns.cells import allowing_gaps
from supermice.columns.kinds import Kind
from supermice.columns.numbers import Numbers
from supermice.exceptions import SettingError, unknown


@dataclass(frozen=True, eq=False)
class Labels:
    """A column of categories, and the way to codes 0, 1, ... and back to its dtype.

    Attributes
    ----------
    levels : Series
        The value of each code, in the column's dtype.
    ordered : bool
        Whether the codes follow an order of the values. If not, the most frequent comes first,
        so that nothing depends on what the labels are.
    numbers : Numbers, optional
        The same column as numbers, if it is stored as such.
    """

    name: Hashable
    levels: pd.Series
    ordered: bool
    numbers: Numbers | None = None

    @property
    def kind(self) -> Kind:
        if len(self.levels) <= 2:
            return "binary"
        return "ordered" if self.ordered else "nominal"

    @cached_property
    def indicated(self) -> Ints:
        """The codes that have an indicator as a predictor: all but the first."""
        return np.arange(1, len(self.levels))

    @cached_property
    def _codes(self) -> dict[Any, float]:
        return {level: float(code) for code, level in enumerate(self.levels)}

    @cached_property
    def level_numbers(self) -> Floats:
        """The number that each code stands for: its level if that is one, or else the code."""
        if self.numbers is None:
            return np.arange(len(self.levels), dtype=float)
        return self.numbers.encode(self.levels)

    def encode(self, series: pd.Series) -> Floats:
        """Give codes as floats: NaN where missing, and -1 for a value that is not a level."""
        positions, values = pd.factorize(series)
        codes = [self._codes.get(value, -1.0) if value == value else np.nan for value in values]
        return np.array([*codes, np.nan])[positions]

    def code(self, level: Any) -> int:
        """Give the code of a level that a user named."""
        if level not in self._codes:
            raise unknown(f"level of {self.name!r}:", level, self._codes)
        return int(self._codes[level])

    def with_level(self, level: Any) -> "Labels":
        """Add a level that was never observed, such as "not applicable"."""
        if level in self._codes:
            return self
        dtype = self.levels.dtype
        if is_category(self.levels) and level not in (
            known := as_category(self.levels).cat.categories
        ):
            raise unknown(f"category of {self.name!r}:", level, known)
        try:
            levels = pd.Series([*self.levels, level], dtype=dtype)
        except (TypeError, ValueError) as error:
            raise SettingError(f"Column {self.name!r} ({dtype}) cannot hold {level!r}.") from error
        return replace(self, levels=levels)

    @property
    def dtype(self) -> Any:
        return self.levels.dtype

    def holds(self, values: Floats) -> Bools:
        """Flag the numbers that are codes."""
        return np.isin(values, np.arange(len(self.levels)))

    def numbers_of(self, values: Floats) -> Floats:
        """Give the `level_numbers` of some codes."""
        return self.level_numbers[values.astype(np.intp)]

    def snap(self, values: Floats) -> Floats:
        """Give the codes as they are: every code can be held."""
        return values

    def decode(self, values: Floats) -> pd.Series:
        """Give the levels of the codes, in the column's dtype."""
        return pd.Series(self.levels.array.take(values.astype(np.intp)), dtype=self.levels.dtype)

    def view(self, values: Floats) -> pd.Series:
        """Give the values as an analysis sees them: numbers, booleans, text or a categorical."""
        if (absent := np.isnan(values)).any():  # A column that is set aside keeps its gaps.
            return allowing_gaps(self.view(np.nan_to_num(values))).mask(absent)
        codes = values.astype(np.intp)
        if self._long_levels is not None:
            return pd.Series(self._long_levels[codes])
        if self.numbers is not None:
            return self.numbers.view(self.numbers_of(values))
        if is_boolean(self.levels):
            return pd.Series(self.levels.to_numpy(dtype=bool)[codes])
        if self.is_text:
            return pd.Series(self.levels.to_numpy(dtype=object)[codes], dtype=object)
        return pd.Series(as_category(self.levels).array.take(codes))

    @cached_property
    def _long_levels(self) -> Ints | None:
        """The levels, if they are integers that 64 bits hold and floats would round."""
        levels = self.levels.astype(object).infer_objects()
        return levels.to_numpy() if are_long(self.levels) and levels.dtype != object else None

    @cached_property
    def is_text(self) -> bool:
        """Whether its values are neither numbers, booleans nor those of a categorical."""
        if self.numbers is not None or is_boolean(self.levels):
            return False
        return not is_category(self.levels)

    def as_factor(self, values: Floats) -> pd.Series:
        """Give text as a categorical in the order of the codes, which no label then affects."""
        return pd.Series(pd.Categorical.from_codes(values.astype(np.intp), list(self.levels)))


def is_boolean(observed: pd.Series) -> bool:
    """Say whether values are all true or false, whatever their dtype."""
    return bool(pd.api.types.infer_dtype(observed) == "boolean")


def read_labels(
    name: Hashable, observed: pd.Series, ordered: bool, numbers: Numbers | None = None
) -> Labels:
    """Describe a column of categories from its observed values."""
    codes, values = pd.factorize(as_category(observed), sort=ordered)
    _, first, counts = np.unique(codes, return_index=True, return_counts=True)
    order = np.arange(len(values)) if ordered else np.argsort(-counts, kind="stable")
    return Labels(name, observed.iloc[first[order]].reset_index(drop=True), ordered, numbers)
