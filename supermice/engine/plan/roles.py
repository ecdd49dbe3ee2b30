"""Read columns again for the roles that the settings give them."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from numbers import Real

import numpy as np
import pandas as pd

from supermice.arrays import Bools, Floats
from supermice.columns import Column, Kind, Labels, read_column
from supermice.columns.numbers import is_date
from supermice.columns.reading import stored_numbers
from supermice.engine.plan.censoring import allowing_for_censoring
from supermice.engine.plan.choice import choose_method
from supermice.engine.plan.grouping import MANY_LEVELS, Grouping
from supermice.engine.record import Notice, Topic
from supermice.engine.spec.regression import regressions_of
from supermice.engine.spec.settings import Settings
from supermice.engine.spec.table import (
    Table,
    are_too_many,
    bookkeeping,
    check_column,
    counts_rows,
)
from supermice.exceptions import DataError, SettingError
from supermice.formula import factor_of, get_column
from supermice.methods.base import Method
from supermice.models import ModelSpec


def assign_roles(
    frame: pd.DataFrame, table: Table, settings: Settings, codes: Iterable[str]
) -> tuple[Table, dict[Hashable, Method]]:
    """Give the table as the settings and formulas' `codes` need it, and each column's method."""
    for name in (factor_of(code, frame) for code in codes):
        if name in table.in_use and table.columns[name].kind == "numeric":
            table = _as_codes(frame, table, name, "nominal")
    for name in (*settings.derived, *settings.parts):
        table = as_numbers(frame, table, name)
    table = _set_limits_aside(frame, table, settings)
    methods = {}
    for name in table.missing:
        if name not in settings.derived:
            methods[name], kind = choose_method(table, name, settings)
            if kind == "numeric":
                table = as_numbers(frame, table, name)
            elif kind != table.columns[name].kind:
                table = _as_codes(frame, table, name, kind)
            table = _with_otherwise(table, name, settings)
            if kind == "numeric":
                methods[name] = allowing_for_censoring(
                    methods[name], table, name, settings.imputer(name)
                )
            check_observed(table, name, methods[name])
    return table, methods


def is_running_number(column: Column, values: Floats, learn: Bools | slice = slice(None)) -> bool:
    """Say whether a column numbers all the rows, or all those that are learned from.

    Dates are none, though those from 1970 on are stored as 0, 1, 2 and so on.
    """
    is_number = column.kind == "numeric" and not is_date(column)
    return is_number and (counts_rows(values) or counts_rows(values[learn]))


def set_idle_aside(table: Table, settings: Settings, specs: Sequence[ModelSpec]) -> Table:
    """Set aside the empty columns and the running numbers that nothing names."""
    in_settings = settings.named_columns(table.columns)
    named = {name for spec in specs for name in spec.columns} | in_settings
    of_design = bookkeeping(settings.surveys(specs))
    for name in table.in_use:
        if name in of_design:
            table = table.without(name, of_design[name])
        elif np.isnan(table.values[name]).all() and name not in in_settings:
            table = table.without(name, Notice(Topic.EMPTY))
        elif name not in named and is_running_number(
            table.columns[name], table.values[name], table.learn
        ):
            table = table.without(name, Notice(Topic.RUNNING_NUMBER))
    return table


def set_groups_aside(
    frame: pd.DataFrame, table: Table, grouping: Grouping | None, specs: Sequence[ModelSpec]
) -> tuple[Table, frozenset[Hashable]]:
    """Keep the groups' identifiers from predicting, and make predictors of the index's terms.

    An identifier stays if an analysis takes it as a number, or has a term for each of a few levels.
    So does a column that is only guessed to be one: it may be a dose, and not every method has
    effects for groups.
    """
    regressions, absorbed = [own for spec in specs for own in regressions_of(spec)], set()
    terms = {name for own in regressions for name in own.covariates}
    labels = {name for spec in specs for name in spec.labels(frame)}
    used = (name for own in regressions for name in own.variables)
    for name in dict.fromkeys(name for name in used if name not in frame.columns):
        column, values = read_column(get_column(frame, name))
        table = table.with_column(column, values) if np.isfinite(values).all() else table
    if grouping is None:
        return table, frozenset()
    for name in grouping.names:
        if name not in table.in_use:
            absorbed.add(name)
            continue
        if grouping.is_guessed:
            continue
        as_number = table.columns[name].kind == "numeric" and name not in labels
        count = len(np.unique(table.values[name]))
        is_time = name == grouping.time
        few = not are_too_many(count) if is_time else count < MANY_LEVELS
        is_labels = table.columns[name].kind != "numeric"
        is_term = name in terms or is_time
        if not (is_term and (as_number or few)) and not (is_labels and few):
            table = table.without(name, Notice(Topic.GROUPS))
            absorbed.add(name)
    return table, frozenset(absorbed)


def _series(frame: pd.DataFrame, name: Hashable) -> pd.Series:
    """Give a column in its own dtype, or a level of the index."""
    return frame[name] if name in frame.columns else get_column(frame, name)


def _as_codes(frame: pd.DataFrame, table: Table, name: Hashable, kind: Kind) -> Table:
    column, values = read_column(_series(frame, name), codes=kind, learn=table.learn)
    check_column(column, values)
    return table.with_column(column, values)


def check_observed(table: Table, name: Hashable, method: Method) -> None:
    """Refuse a column with nothing to learn from."""
    if not len(table.observed(name)) and not method.needs_bounds:
        rows = "" if table.learn.all() else " outside the ignored rows"
        raise DataError(
            f"Column {name!r} is empty: it has no observed values{rows}. Drop it, or carry it "
            f"along with passthrough=[{name!r}]."
        )


def as_numbers(frame: pd.DataFrame, table: Table, name: Hashable) -> Table:
    """Take a column that is stored as numbers as such, though it has few values."""
    column = table.columns.get(name)
    if column and (numbers := stored_numbers(column)) and numbers is not column:
        return table.with_column(numbers, numbers.encode(frame[name]))
    return table


def _with_otherwise(table: Table, name: Hashable, settings: Settings) -> Table:
    column, imputer = table.columns[name], settings.imputer(name)
    if imputer.where is not None and isinstance(column, Labels):
        return table.with_column(column.with_level(imputer.otherwise), table.values[name])
    return table


def _set_limits_aside(frame: pd.DataFrame, table: Table, settings: Settings) -> Table:
    """Set aside a limit that says nothing but which interval a missing value lies in.

    Where the value is observed, such a limit is empty or repeats it, so no model can use it.
    """
    for name, imputer in settings.imputers.items():
        for limit in imputer.limit_columns:
            table = as_numbers(frame, read_aside(frame, table, [limit]), limit)
            if name in table.missing and limit in table.in_use:
                seen = ~table.missing[name]
                own, other = table.values[name][seen], table.values[limit][seen]
                if (np.isnan(other) | (other == own)).all():
                    table = table.without(limit, Notice(Topic.INTERVAL_LIMIT, column=name))
    return table


def read_aside(frame: pd.DataFrame, table: Table, names: Iterable[Hashable]) -> Table:
    """Read those of `names` that were set aside unread, or are levels of the index."""
    for name in names:
        if name not in table.columns:
            table = table.with_column(*read_column(_series(frame, name)))
            if name not in frame.columns:
                table = table.without(name, Notice(Topic.INDEX_LEVEL))
    return table


def read_named(
    frame: pd.DataFrame, table: Table, named: Mapping[Hashable, Iterable[Hashable]]
) -> Table:
    """Read the columns that each column's settings name, which must be imputed or complete."""
    for user, names in named.items():
        for name in names:
            table = read_aside(frame, table, [name])
            if name in table.set_aside and not np.isfinite(table.values[name]).all():
                raise SettingError(
                    f"The settings of {user!r} use column {name!r}, which has missing or infinite "
                    f"values and is not imputed ({table.set_aside[name]})."
                )
    return table


def with_default_bounds(settings: Settings) -> Settings:
    """Keep the parts of a composition from being negative."""
    imputers = dict(settings.imputers)
    for name in settings.parts:
        imputer = settings.imputer(name)
        low, high = imputer.bounds or (None, None)
        low = 0.0 if low is None or (isinstance(low, Real) and low < 0) else low
        imputers[name] = replace(imputer, bounds=(low, high))
    return replace(settings, imputers=imputers)
