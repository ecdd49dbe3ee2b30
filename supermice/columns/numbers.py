"""Columns that count as numbers: numbers proper, dates, durations and periods."""

import re
from collections.abc import Hashable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from decimal import Decimal
from itertools import product
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from supermice.arrays import Bools, Floats, Ints, fits_int64
from supermice.columns.kinds import Kind

_EPOCH = pd.Timestamp(0).as_unit("s")
_WRITTEN_DATE = re.compile(r"\d{1,4}[-/.]\d{1,2}[-/.]\d{1,4}((\s+|T)\d.*)?", re.IGNORECASE)
_DAYS = [
    mark.join(f"%{part}" for part in order) for order in ("Ymd", "mdY", "dmY") for mark in "-/."
]
_CLOCKS = ["", *(mark + clock for mark in " T" for clock in ("%H:%M", "%H:%M:%S", "%H:%M:%SZ"))]
#: Text with at most this many distinct dates is read as labels, such as those of waves.
FEW_DATES = 12
#: The units in which times are counted, coarsest first.
UNITS = {"D": "days", "s": "seconds", "ms": "ms", "us": "microseconds"}


@dataclass(frozen=True, eq=False)
class Numbers:
    """A column of numbers, and the way to floats and back to its dtype."""

    name: Hashable
    dtype: Any
    kind: ClassVar[Kind] = "numeric"
    #: Whether every row has a Python integer.
    integer_objects: bool = field(default=False, kw_only=True)

    @property
    def whole(self) -> bool:
        """Whether the dtype can hold only whole numbers."""
        return self.dtype.kind in "iu"

    def encode(self, series: pd.Series) -> Floats:
        """Give floats, NaN where missing. They may share memory with `series`."""
        if isinstance(series.dtype, np.dtype) and series.dtype.kind != "O":
            return np.ascontiguousarray(series, dtype=float)
        if series.isna().all():  # An empty column may have any dtype.
            return np.full(len(series), np.nan)
        return series.to_numpy(dtype=float, na_value=np.nan)

    def holds(self, values: Floats) -> Bools:
        """Flag the numbers that are values."""
        return np.isfinite(values)

    def numbers_of(self, values: Floats) -> Floats:
        """Give the values as they are."""
        return values

    def snap(self, values: Floats) -> Floats:
        """Move each value to the nearest that the dtype can hold."""
        storage = getattr(self.dtype, "numpy_dtype", self.dtype)
        if self.whole:
            limits = np.iinfo(storage)
            return np.clip(np.round(values), limits.min, limits.max)
        if storage in (np.float32, np.float16):
            return values.astype(storage).astype(float)
        return values

    def decode(self, values: Floats) -> pd.Series:
        """Give snapped values in the column's dtype."""
        return pd.Series(values, copy=False).astype(self.dtype)

    def view(self, values: Floats) -> pd.Series:
        """Give the values as an expression sees them. Codes and counts stay integers."""
        is_whole = self.whole or self.integer_objects
        if is_whole and fits_int64(values) and not (values % 1).any():
            values = values.astype(np.int64)
        return pd.Series(values, copy=False)


@dataclass(frozen=True, eq=False)
class Decimals(Numbers):
    """Decimal numbers, as databases and Parquet files give them."""

    places: int

    def snap(self, values: Floats) -> Floats:
        return np.round(values, self.places)

    def decode(self, values: Floats) -> pd.Series:
        return pd.Series([Decimal(f"{v:.{self.places}f}") for v in values], dtype=self.dtype)


@dataclass(frozen=True, eq=False)
class Periods(Numbers):
    """Months, quarters and other periods, counted from 1970."""

    whole: ClassVar[bool] = True

    def encode(self, series: pd.Series) -> Floats:
        return np.where(series.isna(), np.nan, series.array.asi8)

    def snap(self, values: Floats) -> Floats:
        return np.round(values)

    def decode(self, values: Floats) -> pd.Series:
        return pd.Series(pd.PeriodIndex.from_ordinals(_ordinals(values), freq=self.dtype.freq))

    def view(self, values: Floats) -> pd.Series:
        return self.decode(values)


@dataclass(frozen=True, eq=False)
class Times(Periods):
    """Durations, or dates as the local clock's time since 1970, in whole units.

    The unit is the coarsest that the observed values keep to, so dates stay at midnight.
    """

    unit: str
    dates: bool
    zone: Any = None
    date_objects: bool = False

    def encode(self, series: pd.Series) -> Floats:
        return (elapsed(series, self.dates) / pd.Timedelta(1, self.unit)).to_numpy(dtype=float)

    def decode(self, values: Floats) -> pd.Series:
        times = self._times(values)
        return (times.dt.date if self.date_objects else times).astype(self.dtype)

    def view(self, values: Floats) -> pd.Series:
        is_own = self.date_objects or not (
            self.dtype == object or isinstance(self.dtype, pd.ArrowDtype)
        )
        return self.decode(values) if is_own else self._times(values)

    def _times(self, values: Floats) -> pd.Series:
        spans = pd.Series(_ordinals(values).astype(f"timedelta64[{self.unit}]"))
        if not self.dates:
            return spans
        standard_time = np.zeros(len(spans), dtype=bool)
        return (_EPOCH + spans).dt.tz_localize(
            self.zone, ambiguous=standard_time, nonexistent="shift_forward"
        )


@dataclass(frozen=True, eq=False)
class WrittenDates(Times):
    """Dates as text. One that is observed keeps its `spellings`, which may lack leading zeros."""

    format: str = ""
    spellings: Mapping[pd.Timestamp, str] = field(default_factory=dict)

    def encode(self, series: pd.Series) -> Floats:
        if pd.api.types.infer_dtype(series) == "string" and series.notna().any():
            own = pd.to_datetime(series, format=self.format, errors="coerce")
            # A bound that the user writes need not have the column's form.
            series = own if own.count() == series.count() else series
        return super().encode(series)

    def decode(self, values: Floats) -> pd.Series:
        dates = self._times(values)
        known = dates.map(self.spellings).astype(object)
        return known.where(known.notna(), dates.dt.strftime(self.format)).astype(self.dtype)

    def view(self, values: Floats) -> pd.Series:
        return self.decode(values)


def looks_like_date(text: str) -> bool:
    """Say whether text is a date, with or without a time, even in a form that cannot be read."""
    return bool(_WRITTEN_DATE.fullmatch(text))


def read_written_dates(name: Hashable, observed: pd.Series) -> WrittenDates | None:
    """Describe text that is all dates, too many to be labels, and can be read in only one way."""
    first, found = observed.iloc[0], []
    if not looks_like_date(first):
        return None
    distinct = observed.drop_duplicates()
    for day, clock in product(_DAYS, _CLOCKS):
        with suppress(ValueError):
            datetime.strptime(first, format := day + clock)
            found.append((format, pd.to_datetime(distinct, format=format)))
    if len(found) != 1 or len(distinct) <= FEW_DATES:
        return None
    ((format, dates),) = found
    odd = dates.dt.strftime(format).ne(distinct)
    spellings = dict(zip(dates[odd], distinct[odd], strict=True))
    unit = read_times(name, dates, "datetime64").unit
    return WrittenDates(name, observed.dtype, unit, True, format=format, spellings=spellings)


def _ordinals(values: Floats) -> Ints:
    """Give whole numbers of units, with pandas' own for a missing time."""
    gaps = np.isnan(values)
    return np.where(gaps, pd.NaT.value, np.where(gaps, 0, values).astype("int64"))


def is_date(column: object) -> bool:
    """Say whether a column holds dates or periods, and not durations or anything else."""
    return isinstance(column, Periods) and getattr(column, "dates", True)


def are_years(values: Floats) -> bool:
    """Say whether numbers look like calendar years."""
    return bool(((values >= 1900) & (values <= 2100) & (values % 1 == 0)).all())


def widened_range(values: Floats, share: float = 1.0) -> tuple[float, float]:
    """Add a `share` of the observed span at either end of it. Beyond that, a value is wild."""
    low, high = np.fmin.reduce(values), np.fmax.reduce(values)
    return float(low - share * (high - low)), float(high + share * (high - low))


def _timestamps(series: pd.Series) -> pd.DatetimeIndex:
    return pd.DatetimeIndex(series if series.dtype.kind == "M" else series.astype(object))


def elapsed(series: pd.Series, dates: bool) -> pd.TimedeltaIndex:
    """Give durations as they are, and dates as the local time since 1970."""
    return _timestamps(series).tz_localize(None) - _EPOCH if dates else pd.TimedeltaIndex(series)


def read_times(name: Hashable, observed: pd.Series, inferred: str) -> Times:
    """Describe a column of dates or durations from its observed values."""
    dates = not inferred.startswith("timedelta")
    spans = elapsed(observed, dates)
    unit = next((u for u in UNITS if (spans.floor(u) == spans).all()), "us")
    zone = _timestamps(observed).tz if dates else None
    return Times(name, observed.dtype, unit, dates, zone, date_objects=inferred == "date")
