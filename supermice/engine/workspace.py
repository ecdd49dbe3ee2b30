"""An incomplete frame with its settings, kept in step with a filled copy that the user may edit."""

from collections.abc import Hashable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.random import Generator

from supermice.arrays import Bools, Floats
from supermice.columns import copy_frame, fill
from supermice.columns.cells import blank_in
from supermice.engine.plan.arguments import read_names
from supermice.engine.plan.choice import choose_method, own_groups
from supermice.engine.plan.derivation import derived_column, shifted_column, with_shifts, with_whole
from supermice.engine.plan.grouping import find_grouping
from supermice.engine.plan.plan import Plan
from supermice.engine.plan.planner import make_plan
from supermice.engine.plan.predictors import (
    check_width,
    other_columns,
)
from supermice.engine.plan.roles import check_observed
from supermice.engine.sampler.chain import Chain
from supermice.engine.sampler.fitting import Fitted
from supermice.engine.sampler.passive import in_order
from supermice.engine.sampler.state import Checkpoint, filled_cells, starting_cells
from supermice.engine.spec.settings import ColumnSettings, Settings
from supermice.engine.spec.table import Table, read_frame, read_table
from supermice.exceptions import DataError, SettingError
from supermice.formula import Expression, variables
from supermice.formula.shifts import has_shifts
from supermice.models import ModelSpec, specify


class Workspace:
    """The incomplete frame, its settings, and the plan and chain that follow from them.

    Every method that takes `data`, the filled frame, takes up the user's edits to it.
    """

    def __init__(self, frame: pd.DataFrame, learn: Bools, settings: Settings) -> None:
        self._learn, self.settings = learn, settings
        self._read(copy_frame(frame))
        if not settings.predictors:
            check_width(self.table, settings.default_predictors(self.table.in_use))

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_chain": None, "fits": {}}  # Both come back on demand.

    def _read(self, frame: pd.DataFrame) -> None:
        self.table: Table = read_table(frame, self.settings, self._learn)
        self.original = frame
        self._forget()

    def _forget(self) -> None:
        self._plan: Plan | None = None
        self._chain: Chain | None = None
        self.fits: dict[Hashable, list[Fitted]] = {}

    def start(self, rng: Generator) -> pd.DataFrame:
        """Give a copy of the frame with starting values in its missing cells."""
        data, table, cells = copy_frame(self.original), self.table, {}
        for name in table.missing:
            method, _ = choose_method(table, name, self.settings)
            if not np.isnan(table.values[name]).all():
                check_observed(table, name, method)
            if len(table.observed(name)):
                cells[name] = starting_cells(table, name, method.start, rng)
        self.write(data, table, cells)
        return data

    def write(self, data: pd.DataFrame, table: Table, cells: Mapping[Hashable, Floats]) -> None:
        """Put values into the `filled` cells of the frame."""
        for name, values in cells.items():
            rows = np.flatnonzero(table.filled[name])
            filled = fill(self.original[name], rows, table.decode(name, values))
            data.isetitem(data.columns.get_loc(name), filled)

    def change(self, **settings: Any) -> None:
        """Replace some of the settings."""
        self.settings = replace(self.settings, **settings)
        self._forget()

    def set_imputer(self, name: Hashable, imputer: ColumnSettings) -> None:
        """Check and keep the settings of one column."""
        self._check_in_use(name)
        if name in self.settings.derived:
            raise SettingError(f"Column {name!r} is derived, so it has no imputer.")
        imputers = {**self.settings.imputers, name: imputer}
        settings, names = replace(self.settings, imputers=imputers), tuple(self.original.columns)
        method, _ = choose_method(self.table, name, settings)
        known = variables(self.original)
        chosen = imputer.chosen_predictors(names) or []
        if name in chosen:
            raise SettingError(f"Column {name!r} cannot predict itself.")
        read = read_names(other_columns(method, imputer, names), known)
        if name in (*read, *own_groups(method, imputer, known)):
            raise SettingError(f"The settings of {name!r} cannot depend on {name!r} itself.")
        for other in chosen:
            self._check_in_use(other)
        self.change(imputers=imputers)

    def _check_in_use(self, name: Hashable) -> None:
        read_names([name], self.original.columns)
        if name in self.table.set_aside:
            raise SettingError(f"Column {name!r} is set aside: {self.table.set_aside[name]}.")

    def set_derived(
        self,
        data: pd.DataFrame,
        name: Hashable,
        expression: Expression,
        analyses: tuple[ModelSpec, ...] = (),
    ) -> None:
        """Check and keep a derived column, adding it to both frames if it is new.

        The `analyses` may name the groups and the time that a lag needs.
        """
        if self.settings.imputer(name).changes_draws:
            raise SettingError(
                f"Column {name!r} has a delta, bounds, where or post, which a derived one lacks."
            )
        if name in self.settings.parts:
            raise SettingError(
                f"Column {name!r} is a part of a composition, and cannot be derived."
            )
        if has_shifts(expression):
            grouping = find_grouping(self.original, self.table, self.settings, analyses)
            expression = with_whole(
                with_shifts(expression, grouping), self.settings.derived, grouping
            )
            column = shifted_column(self.original, name, expression, is_imputed=True)
        else:
            column = derived_column(self.original, name, expression)
        derived = in_order({**self.settings.derived, name: expression})
        if name in self.original.columns:
            self._check_in_use(name)
        else:
            frame = copy_frame(self.original)
            frame[name] = column
            self._read(frame)
            data[name] = column
        self.change(derived=derived)

    def read_analysis(
        self, data: pd.DataFrame, formula: Any, model_class: Any = None, **arguments: Any
    ) -> ModelSpec:
        """Describe an analysis of this frame, and derive those of its lags that are no columns.

        The `arguments` are those of `specify`.
        """
        spec = specify(
            formula, model_class, data, original=self.original, lags=self.settings.lags, **arguments
        )
        for name in spec.lagged:
            if name not in data.columns:
                self.take_edits(data)
                self.set_derived(data, name, spec.lag(name, data.columns), (spec,))
        return spec

    def take_edits(self, data: pd.DataFrame) -> bool:
        """Read `data` afresh if more than its imputed cells has changed, and say whether it had."""
        if self._is_unedited(data):
            return False
        data = read_frame(data)
        lost = [name for name in self.original.columns if name not in data.columns]
        if lost or not data.index.equals(self.original.index):
            raise DataError(
                "Rows or columns of MICEData.data were dropped or moved, so its missing cells are "
                "no longer known. Make a new MICEData from the changed frame."
            )
        # A new column may have been computed from today's imputations, and would hold them fast.
        added = [name for name in data.columns if name not in self.original.columns]
        self.settings = replace(self.settings, exclude=(*self.settings.exclude, *added))
        frame = data.copy()
        for name, missing in self.table.missing.items():
            blank_in(frame, name, np.flatnonzero(missing))
        self._read(frame)
        return True

    def _is_unedited(self, data: pd.DataFrame) -> bool:
        original, table = self.original, self.table
        if not (data.columns.equals(original.columns) and data.index.equals(original.index)):
            return False
        for name, series in data.items():
            if name not in table.columns:
                if not series.equals(original[name]):
                    return False
                continue
            column, known = table.columns[name], table.values[name]
            if (
                series.dtype != column.dtype
                or not ((column.encode(series) == known) | np.isnan(known)).all()
            ):
                return False
        return True

    def current_plan(self, data: pd.DataFrame) -> Plan:
        """Give the plan that was last in use, whatever analyses it was made for."""
        self.take_edits(data)
        return self._plan or self.plan(data)

    def plan(self, data: pd.DataFrame, analyses: tuple[ModelSpec, ...] = ()) -> Plan:
        """Give the plan, made for the `analyses` that are known."""
        self.take_edits(data)
        if self._plan is None or self._plan.analyses != analyses:
            plan = make_plan(self.original, self.table, self.settings, analyses)
            self._forget()
            self._plan = plan
            for name in self.table.missing.keys() - plan.table.filled.keys():
                data.isetitem(data.columns.get_loc(name), self.original[name].copy())
            for name in plan.table.blank.keys() & plan.table.filled.keys():
                blank_in(data, name, np.flatnonzero(plan.table.blank[name]))
        return self._plan

    def chain(
        self, data: pd.DataFrame, rng: Generator, analyses: tuple[ModelSpec, ...] = ()
    ) -> Chain:
        """Give the chain whose current values are those of `data`."""
        plan = self.plan(data, analyses)
        table, cells = plan.table, {}
        shown = {name: table.columns[name].encode(data[name]) for name in table.filled}
        if self._chain is not None:
            last = filled_cells(table, self._chain.state.checkpoint().cells)
            if all(
                np.array_equal(last[n], shown[n][table.filled[n]], equal_nan=True) for n in last
            ):
                return self._chain
        for name in shown.keys() & table.missing.keys():
            values = shown[name][table.missing[name]]
            if table.columns[name].holds(values).all():
                cells[name] = values
        self._chain = Chain(plan.transition, Checkpoint(cells), rng)
        return self._chain
