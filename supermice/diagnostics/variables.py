"""Columns of any dtype as the numbers and level names that tables and plots need."""

from collections.abc import Container, Hashable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal

import numpy as np
import pandas as pd

from supermice.analysis.stacked import imputations_of
from supermice.arrays import Bools, Floats, Ints, as_category, as_index, is_category
from supermice.columns import Column, Labels, read_column
from supermice.columns.numbers import Periods, Times, elapsed, is_date
from supermice.engine.plan.arguments import Names, read_names
from supermice.engine.plan.plan import Plan
from supermice.engine.plan.roles import is_running_number
from supermice.engine.spec.table import why_unusable
from supermice.exceptions import DataError, in_words, unknown
from supermice.formula.subsets import meets
from supermice.imputations import Imputations
from supermice.imputations.materiality import drawn_cells
from supermice.pooling.estimates import label


@dataclass(frozen=True, eq=False)
class Variable:
    """A column as floats, NaN where missing.

    Attributes
    ----------
    levels : list of str
        The name of each code, in the column's own order or else sorted. Empty for numbers.
    unit : {"", "date", "days"}
        Dates are days since 1970, and durations are days.
    """

    name: Hashable
    values: Floats
    levels: list[str]
    unit: Literal["", "date", "days"] = ""

    @property
    def present(self) -> Floats:
        """The values that are not missing."""
        return self.values[np.isfinite(self.values)]

    def shares(self) -> Floats:
        """Give each level's share of the values that are not missing."""
        codes = self.present.astype(np.intp)
        counts = np.bincount(codes, minlength=len(self.levels))
        return counts / (len(codes) or np.nan)

    def take(self, rows: Any) -> "Variable":
        return replace(self, values=self.values[rows])


def read_variable(series: pd.Series, categorical: bool = False) -> Variable:
    """Read a column. With `categorical`, numbers are taken as codes."""
    return _as_variable(series, *read_column(series, codes="ordered" if categorical else None))


def _as_variable(series: pd.Series, column: Column, values: Floats) -> Variable:
    if isinstance(column, Labels):
        return _in_order(column, values)
    if isinstance(column, Periods):
        dates = is_date(column)
        times = series if isinstance(column, Times) else series.dt.start_time
        days = (elapsed(times, dates) / pd.Timedelta(1, "D")).to_numpy(dtype=float)
        return Variable(series.name, days, [], "date" if dates else "days")
    return Variable(series.name, np.where(np.isfinite(values), values, np.nan), [])


def _in_order(column: Labels, codes: Floats) -> Variable:
    levels = column.levels
    names = [f"{v:.15g}" if isinstance(v, float) else str(v) or '""' for v in levels.tolist()]
    if is_category(levels):
        order = np.argsort(as_category(levels).cat.codes.to_numpy())
    else:
        order = np.arange(len(names)) if column.ordered else np.argsort(names)
    recoded = np.append(np.argsort(order), np.nan)[np.nan_to_num(codes, nan=-1).astype(np.intp)]
    return Variable(column.name, recoded, [names[j] for j in order])


def read_variables(
    frame: pd.DataFrame, named: Container[Hashable] = (), coded: Container[Hashable] = ()
) -> dict[Hashable, Variable]:
    """Read the columns that can enter a model. A running number does only if it is `named`."""
    found = {}
    for name, series in frame.items():
        try:
            if series.notna().any() and not why_unusable(series):
                column, values = read_column(series, codes="ordered" if name in coded else None)
                if name in named or not is_running_number(column, values):
                    found[name] = _as_variable(series, column, values)
        except DataError:
            continue  # MICEData refuses these, with the cause, unless they are passed through.
    return found


def missing_cells(frame: pd.DataFrame) -> Bools:
    """Say which cells are missing."""
    return np.array(frame.isna(), dtype=bool, order="F")


def as_table(rows: list[tuple], keys: list[str], fields: list[str]) -> pd.DataFrame:
    """Give rows as a frame, indexed by their first entries in the order in which they come."""
    table = pd.DataFrame([row[len(keys) :] for row in rows], columns=fields)
    labels = [as_index((row[j] for row in rows), key) for j, key in enumerate(keys)]
    if len(keys) == 1:
        return table.set_axis(labels[0])
    codes, levels = zip(*(each.factorize() for each in labels), strict=True)
    return table.set_axis(pd.MultiIndex(levels, codes, names=keys))


def listed(items: Iterable[object], most: int = 10) -> str:
    """Write the names of columns or terms `in_words`."""
    return in_words(map(label, items), most)


def repeatable(source: Any) -> tuple[Imputations, Plan]:
    """Give imputations that can be made again, without an analysis's own lags, and their plan."""
    sets = imputations_of(source)._unlagged
    way_out = (
        "This imputes again, so generate them from a MICEData; derive columns with set_derived."
    )
    return sets, sets._own_run(way_out).plan


def modeled_rows(sets: Imputations, name: Hashable) -> tuple[Bools, Bools]:
    """Flag the observed rows that a column's model learns from, and the rows that it draws.

    Neither has a row whose value a condition or a rule fixes, and one row stands for a group that
    has one value. Without the plan, only the `drawn_cells` can be told.
    """
    seen = sets.original[name].notna().to_numpy()
    filled = sets._store.imputed([name]) & sets.column(name, 0).notna().to_numpy()
    run = sets._unlagged._run
    if run is None or not (steps := [step for step in run.plan.steps if step.name == name]):
        return seen, filled & drawn_cells(sets._store, sets.record, name)
    learned, drawn = np.zeros((2, len(seen)), dtype=bool)
    for part in (part for step in steps for part in step.parts):
        learned[part.training], drawn[part.rows] = True, True
    free = ~run.plan.ruling.is_fixed(name, lambda _: True)
    if where := steps[0].imputer.where:
        free &= meets(where, partial(sets.column, i=0))
    return seen & learned & free, filled & drawn & free


def imputed_names(sets: Imputations, columns: Names | None) -> list[Hashable]:
    """Give the chosen columns, by default all, of those that were imputed."""
    imputed = list(sets.methods)
    if columns is None:
        return imputed
    chosen = read_names(columns, sets.original.columns)
    for name in chosen:
        if name not in imputed:
            raise unknown("imputed column", name, imputed)
    return list(chosen)


@dataclass(frozen=True, eq=False)
class Filled:
    """A column of the incomplete frame, and its imputed cells as ``(sets, rows)``."""

    original: Variable
    imputed: Variable
    rows: Ints

    def completed(self, i: int) -> Floats:
        """Give the whole column in set `i`."""
        values = self.original.values.copy()
        values[self.rows] = self.imputed.values[i]
        return values


def read_filled(sets: Imputations, names: Iterable[Hashable]) -> Iterator[Filled]:
    """Read each column's observed and imputed values on one scale."""
    original, coded = sets.original, sets.record.coded
    for name in names:
        series = original[name]
        rows, cells = sets._store.filled(name)
        stacked = pd.concat([series, *(cells if len(rows) else ())], ignore_index=True)
        both = read_variable(stacked, name in coded)
        imputed = both.values[len(series) :].reshape(len(sets), len(rows))
        yield Filled(both.take(slice(len(series))), replace(both, values=imputed), rows)
