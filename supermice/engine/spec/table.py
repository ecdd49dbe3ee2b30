"""The user's frame, checked and read as numbers."""

import re
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping
from copy import copy
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from supermice.arrays import Bools, Floats, Ints, has_labels
from supermice.columns import Column, Labels, Numbers, blank, is_usable, read_column
from supermice.columns.cells import as_frame, check_distinct
from supermice.columns.numbers import widened_range
from supermice.columns.reading import read_numbers
from supermice.columns.rows import check_rows, is_unnamed
from supermice.columns.sentinels import check_sentinels
from supermice.columns.text import are_numbers, is_identifier, spellings_of
from supermice.engine.record import Notice, Topic
from supermice.engine.spec.settings import Settings
from supermice.exceptions import DataError
from supermice.formula import Expression, quote
from supermice.formula.shifts import carried
from supermice.numerics.summaries import shuffled_rows
from supermice.rules.relations import Inapplicable
from supermice.survey import Survey

MAX_COLUMNS = 1000
#: An incomplete column has at most so many levels. A complete one with more is taken for groups.
MAX_TARGET_LEVELS = 100
_SAMPLED_ROWS = 3000


def are_too_many(n_levels: int) -> bool:
    """Say whether a column with so many levels could not be imputed."""
    return n_levels > MAX_TARGET_LEVELS


class Absence(NamedTuple):
    """A `column` has no value where a `rule` applies, to it or to one of its sources.

    `derived` leads from the rule's column to it.
    """

    column: Hashable
    rule: Inapplicable
    derived: Mapping[Hashable, Expression]

    @property
    def source(self) -> Hashable:
        """The column of the rule's condition."""
        return self.rule.columns[0]

    def rows(self, values: Callable[[Hashable], Floats]) -> Bools:
        """Flag the rows in which it has no value, given the `values` of other columns."""
        own = {self.rule.columns[1]: self.rule.applies(values(self.source))}
        return carried(own, self.derived)[self.column]


@dataclass(frozen=True, eq=False)
class Table:
    """An incomplete frame as floats.

    Attributes
    ----------
    columns, values : mapping
        The description of each column that was read, and its numbers or codes, NaN where missing.
    set_aside : mapping
        The reason for each column that is neither imputed nor a predictor.
    learn : array of bool
        False for rows that are imputed but never learned from.
    deduced : mapping
        The cells that the frame lacks and that follow from its rules. They count as observed.
    blank : mapping
        The cells that can have no value. They hold a typical one, and stay missing in the result.
    absences : tuple of Absence
        The reasons for most of those. Where a source is imputed, its draw decides.
    added : frozenset
        The columns that the frame does not have.
    hand_made_lags : frozenset
        The columns that are `blank` where a unit lacks an earlier wave, though they are drawn.
    training : Table, optional
        If these are new rows, the table from which all is learned.
    """

    columns: Mapping[Hashable, Column]
    values: Mapping[Hashable, Floats]
    set_aside: Mapping[Hashable, Notice]
    learn: Bools
    index: pd.Index
    deduced: Mapping[Hashable, Bools] = field(default_factory=dict)
    blank: Mapping[Hashable, Bools] = field(default_factory=dict)
    absences: tuple[Absence, ...] = ()
    added: frozenset[Hashable] = frozenset()
    training: "Table | None" = None
    hand_made_lags: frozenset[Hashable] = frozenset()

    @property
    def n_rows(self) -> int:
        return len(self.learn)

    @cached_property
    def missing(self) -> dict[Hashable, Bools]:
        """Where each incomplete column that is in use is missing."""
        masks = ((name, np.isnan(self.values[name])) for name in self.in_use)
        return {name: mask for name, mask in masks if mask.any()}

    @cached_property
    def in_use(self) -> list[Hashable]:
        """The columns that may be imputed or be predictors, in the frame's order."""
        return [name for name in self.columns if name not in self.set_aside]

    @cached_property
    def filled(self) -> dict[Hashable, Bools]:
        """The cells of the frame that are drawn, derived or deduced."""
        filled = dict(self.missing)
        for name, rows in self.deduced.items():
            filled[name] = filled.get(name, False) | rows
        return {n: filled[n] for n in self.columns if n in filled and n not in self.added}

    @cached_property
    def reach(self) -> dict[Hashable, tuple[float, float]]:
        """The limits beyond which each incomplete number is wild."""
        numbers = (n for n in self.missing if self.columns[n].kind == "numeric")
        return {name: widened_range(seen) for name in numbers if len(seen := self.observed(name))}

    @cached_property
    def sampled_rows(self) -> Ints:
        """Enough rows to see how columns are related."""
        rows = np.flatnonzero(self.learn)
        # A fixed shuffle: the plan must not depend on the seed, nor ties on the order of the rows.
        return rows[shuffled_rows(len(rows), _SAMPLED_ROWS)]

    def seen(self, name: Hashable) -> Bools:
        """Flag the rows in which a column has a value of its own."""
        seen = ~np.isnan(self.values[name])
        return seen & ~self.blank[name] if name in self.blank else seen

    def why_absent(self, name: Hashable) -> list[Notice]:
        """Say where a column can have no value."""
        conditions = dict.fromkeys(a.rule.condition for a in self.absences if a.column == name)
        found = [Notice(Topic.ABSENT, condition=own) for own in conditions]
        if name in self.hand_made_lags:
            others = f"{quote(name)}.notna()"
            found.append(
                Notice(Topic.ABSENT, condition="the earlier wave is absent", others=others)
            )
        return found

    def seen_values(self, name: Hashable, rows: Ints | slice = slice(None)) -> Floats:
        """Give a column in some rows, with NaN where it has no value of its own."""
        return np.where(self._blank_in(name, rows), np.nan, self.values[name][rows])

    def with_gaps(
        self,
        name: Hashable,
        values: Callable[[Hashable], Floats],
        rows: Ints | slice,
        whole: Callable[[Hashable], Floats] | None = None,
    ) -> Floats:
        """Read a column's completed `values` in some rows, with NaN where it has no value.

        That is judged at those values, or at the `whole` columns if they are given.
        """
        absent = self.comes_out_absent(name, whole or values, slice(None) if whole else rows)
        absent = absent[rows] if whole and absent.ndim else absent
        return np.where(absent | self._blank_in(name, rows), np.nan, values(name))

    def _blank_in(self, name: Hashable, rows: Ints | slice) -> Bools | bool:
        return name in self.blank and self.blank[name][rows]

    def learned(self, name: Hashable) -> Bools:
        """Flag the rows from which a column's own values are learned."""
        return self.learn & self.seen(name)

    def completed(self, name: Hashable, cells: Mapping[Hashable, Floats]) -> Floats:
        """Give a column with its `cells`, if it has any, in the missing rows."""
        values = self.values[name].copy()
        if name in cells:
            values[self.missing[name]] = cells[name]
        return values

    def evaluate(self, expression: Expression, values: Callable[[Hashable], Floats]) -> pd.Series:
        """Evaluate an expression on some numbers or codes of each column."""
        return evaluate(expression, self.columns, values)

    def observed_series(self, name: Hashable) -> pd.Series:
        """Give a column's `observed` values as the user has them; none if it is not read."""
        return self.columns[name].view(self.observed(name)) if name in self.columns else pd.Series()

    def lacks_any(self, names: Iterable[Hashable]) -> Bools:
        """Flag the rows in which any of some columns is to be imputed."""
        return self._in_any(self.missing, names)

    def is_blank(self, names: Iterable[Hashable]) -> Bools:
        """Flag the rows in which any of some columns can have no value."""
        return self._in_any(self.blank, names)

    def _in_any(self, masks: Mapping[Hashable, Bools], names: Iterable[Hashable]) -> Bools:
        own = (masks[name] for name in names if name in masks)
        return sum(own, np.zeros(self.n_rows, dtype=bool))

    def with_gates(self, names: Collection[Hashable]) -> tuple[Hashable, ...]:
        """Give some columns, and then those that decide whether they have a value."""
        gates = (own.source for own in self.absences if own.column in names)
        return tuple(dict.fromkeys([*names, *gates]))

    def typical_if_absent(self, name: Hashable, values: Callable[[Hashable], Floats]) -> Floats:
        """Give a completed column, with a `typical` value in the cells that come out absent."""
        absent = self.comes_out_absent(name, values)
        return np.where(absent, self.typical(name), values(name)) if absent.any() else values(name)

    def comes_out_absent(
        self, name: Hashable, values: Callable[[Hashable], Floats], rows: Ints | slice = slice(None)
    ) -> Bools:
        """Flag the filled cells that have no value, at the completed `values` of some rows."""
        own = [a.rows(values) for a in self.absences if a.column == name and name in self.filled]
        return np.any(own, axis=0) & self.filled[name][rows] if own else np.zeros((), bool)

    def is_in_frame(self, name: Hashable) -> Bools:
        """Flag the rows in which the frame itself has a column's value."""
        return self.seen(name) & ~self.deduced.get(name, np.False_)

    def observed(self, name: Hashable) -> Floats:
        """Give the values of a column that may be learned from."""
        if self.training is not None:
            return self.training.observed(name)
        return self.values[name][self.learned(name)]

    def typical(self, name: Hashable) -> float:
        """Give a column's commonest code, or its median."""
        if self.training is not None:
            return self.training.typical(name)
        if name not in self._typical:
            if not len(seen := self.observed(name)):
                raise DataError(f"Column {name!r} has no value in the rows that are not ignored.")
            if isinstance(self.columns[name], Labels):
                self._typical[name] = float(np.bincount(seen.astype(np.intp)).argmax())
            else:
                self._typical[name] = float(np.quantile(seen, 0.5, method="lower"))
        return self._typical[name]

    @cached_property
    def _typical(self) -> dict[Hashable, float]:
        return {}

    def decode(self, name: Hashable, values: Floats) -> pd.Series:
        """Give numbers or codes in the column's dtype. NaN stays missing."""
        absent = np.isnan(values)
        if not absent.any():
            return self.columns[name].decode(values)
        cells = self.columns[name].decode(np.where(absent, self.observed(name)[0], values))
        return blank(cells, np.flatnonzero(absent))

    def check_codes(self, literal: Collection[Hashable]) -> None:
        """Refuse likely codes for missing values, except in the `literal` columns."""
        for name in self.in_use:
            if name not in literal and self.columns[name].kind == "numeric":
                check_sentinels(name, self.values[name])

    def width(self, name: Hashable) -> int:
        """Count the columns of ``X`` that a predictor takes."""
        column = self.columns[name]
        return len(column.indicated) if isinstance(column, Labels) else 1

    def has_many_levels(self, name: Hashable) -> bool:
        """Say whether a column has more levels than could be imputed."""
        return are_too_many(self.width(name) + 1)

    def with_column(self, column: Column, values: Floats) -> "Table":
        """Add a column, or read one in another way."""
        columns = {**self.columns, column.name: column}
        return replace(self, columns=columns, values={**self.values, column.name: values})

    def hiding(self, name: Hashable, rows: Ints, derived: Iterable[Hashable]) -> "Table":
        """Let some observed cells be drawn too, and all of the columns `derived` from theirs."""
        hidden, everywhere = copy(self), np.ones(self.n_rows, dtype=bool)
        own = self.missing[name].copy()
        own[rows] = True
        vars(hidden)["missing"] = {**self.missing, **dict.fromkeys(derived, everywhere), name: own}
        return hidden

    def without(self, name: Hashable, reason: Notice) -> "Table":
        """Set a column aside."""
        return replace(self, set_aside={**self.set_aside, name: reason})


def evaluate(
    expression: Expression, columns: Mapping[Hashable, Column], values: Callable[[Hashable], Floats]
) -> pd.Series:
    """Evaluate an expression on numbers or codes, each read as its column is."""
    return expression(lambda name: columns[name].view(values(name)))


def bookkeeping(surveys: Iterable[Survey]) -> dict[Hashable, Notice]:
    """Give the reason to set aside each column that only serves a survey's variances."""
    return {name: Notice(Topic.DESIGN) for survey in surveys for name in survey.bookkeeping}


def read_frame(data: Any) -> pd.DataFrame:
    """Give the user's data as a pandas frame that passes `check_frame`."""
    check_frame(frame := as_frame(data))
    return frame


def check_frame(frame: pd.DataFrame) -> None:
    """Refuse anything but a frame with rows, and columns of distinct names."""
    if not isinstance(frame, pd.DataFrame):
        raise DataError(f"The data must be a pandas DataFrame, not a {type(frame).__name__}.")
    if frame.empty:
        raise DataError(f"The frame has no {'columns' if len(frame) else 'rows'}.")
    if frame.shape[1] == 1 and re.search(r".+[;\t].+", str(frame.columns[0])):
        raise DataError(f"The frame has one column, {frame.columns[0]!r}. Read the file with sep=.")
    check_distinct(frame)


def read_table(frame: pd.DataFrame, settings: Settings, learn: Bools) -> Table:
    """Read every column that is not passed through, refusing what is ambiguous or too large."""
    set_aside = bookkeeping(settings.surveys())
    set_aside |= dict.fromkeys(settings.passthrough, Notice(Topic.PASSTHROUGH))
    names = [name for name in frame.columns if name not in set_aside]
    if len(names) > MAX_COLUMNS:
        raise DataError(
            f"The frame has {len(names):,} columns and the limit is {MAX_COLUMNS:,}. Select the "
            "columns that matter, or list the others in passthrough=."
        )
    check_rows(frame[names])
    columns: dict[Hashable, Column] = {}
    values = {}
    for name in names:
        series = frame[name]
        if series.isna().all():
            columns[name], values[name] = Numbers(name, series.dtype), np.full(len(frame), np.nan)
        elif topic := why_unusable(series, name in settings.identifiers):
            set_aside[name] = Notice(topic)
        else:
            columns[name], values[name] = read_column(series, learn=learn)
            check_column(columns[name], values[name])
    return Table(columns, values, set_aside, learn, frame.index)


def why_unusable(series: pd.Series, names_groups: bool = False) -> Topic | None:
    """Say why a column cannot enter a model, if it cannot."""
    if is_saved_index(series):
        return Topic.ROW_NUMBERS
    if (series.hasnans or not names_groups) and (topic := _names_things(series)):
        return topic
    return None if names_groups or is_usable(series) else Topic.IDENTIFIER


def is_saved_index(series: pd.Series, other_names: Collection[str] = ()) -> bool:
    """Say whether a column tells the rows apart and had no name in its file."""
    had_no_name = is_unnamed(series.name) or series.name in other_names
    return bool(had_no_name and series.is_unique and not series.hasnans)


def counts_rows(values: Floats) -> bool:
    """Say whether numbers are a running number, in any order."""
    is_span = len(values) > 5 and values.min() in (0, 1) and np.ptp(values) == len(values) - 1
    return bool(is_span and (np.diff(np.sort(values)) == 1).all())


def _names_things(series: pd.Series) -> Topic | None:
    """Say what text with too many labels to impute is.

    Complete text may name groups, unless it was also typed by hand.
    """
    if not has_labels(series):
        return None
    counts = series.dropna().astype(str).value_counts()
    if not are_too_many(len(counts)) or read_numbers(series) or are_numbers(counts):
        return None
    if not series.hasnans:
        is_typed = (counts == 1).mean() > 0.5 and len(spellings_of(counts.index)) < len(counts)
        return Topic.FREE_TEXT if is_typed else None
    return Topic.IDENTIFIER if is_identifier(counts) else Topic.FREE_TEXT


def check_column(column: Column, values: Floats) -> None:
    """Refuse infinite values and too many levels."""
    way_out = f"or carry it along with passthrough=[{column.name!r}]"
    if np.isinf(column.level_numbers if isinstance(column, Labels) else values).any():
        raise DataError(
            f"Column {column.name!r} has infinite values (inf). Replace them with NaN to have "
            f"them imputed, {way_out}."
        )
    if isinstance(column, Labels) and np.isnan(values).any():
        count = int(np.nanmax(values)) + 1
        if are_too_many(count):
            raise DataError(
                f"Column {column.name!r} has {count:,} levels and the limit for an incomplete "
                f"column is {MAX_TARGET_LEVELS:,}. Merge levels, {way_out}."
            )
