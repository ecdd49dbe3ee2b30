"""Refuse, before any chain runs, a step that the data rule out."""

from collections.abc import Callable, Mapping

import numpy as np
import pandas as pd

from supermice.arrays import are_long
from supermice.columns import Column, Labels
from supermice.engine.plan.analyses import Analyses
from supermice.engine.record.notices import Topic, absence_error
from supermice.engine.sampler.constraints import check_room, holds, limits
from supermice.engine.sampler.drawing import log_odds_shifts
from supermice.engine.sampler.state import State
from supermice.engine.spec.steps import Step
from supermice.engine.spec.table import Table
from supermice.exceptions import DataError, SettingError
from supermice.formula import Expression, columns_in, get_column
from supermice.methods.registry import name_of
from supermice.models import ModelSpec
from supermice.multilevel.structure import Groups


def check_step(state: State, step: Step) -> None:
    """Check a step against a state in which every cell has some value."""
    _check_bounds(state, step)
    _check_inputs(state.table, step)
    _check_groups(state.table, step)
    column, imputer = state.table.columns[step.name], step.imputer
    if imputer.where is not None and not holds(state, imputer.where).any():
        raise SettingError(f"The condition {imputer.where.code!r} of {step.name!r} is never true.")
    if (delta := imputer.delta) is not None:
        check_delta(column, isinstance(delta, Mapping), lambda own: f"delta={{{own!r}: {delta}}}")
        if isinstance(column, Labels):
            log_odds_shifts(column, delta)


def check_delta(column: Column, names_levels: bool, example: Callable[[object], str]) -> None:
    """Refuse a shift that does not suit a column. `example` shows how to name a level."""
    if names_levels and not isinstance(column, Labels):
        raise SettingError(
            f"Column {column.name!r} is numeric, so it has no levels: its delta must be a number."
        )
    if isinstance(column, Labels) and not (names_levels or column.ordered):
        raise SettingError(
            f"The levels of {column.name!r} have no order. Say whose log odds to shift, as in "
            f"{example(column.levels.tolist()[0])}."
        )


def check_analyzable(analyses: Analyses, frame: pd.DataFrame) -> None:
    """Refuse an analysis that needs cells which will not be imputed, or digits that they lose."""
    table = analyses.trial.table
    for spec in analyses.specs:
        if table.lacks_any(spec.columns).any():
            _check_digits(spec, analyses.trial, frame)
        rows = analyses.rows_of(spec)
        for name in (name for name in spec.columns if (rows & table.is_blank([name])).any()):
            for notice in table.why_absent(name):
                raise absence_error(name, notice)
        for name in analyses.not_imputed(spec):
            reason = table.set_aside[name]
            if reason.topic is not Topic.PASSTHROUGH and np.isnan(table.values[name][rows]).any():
                raise DataError(
                    f"The analysis needs column {name!r}, which cannot be imputed. It is {reason}."
                )


def _check_digits(spec: ModelSpec, trial: State, frame: pd.DataFrame) -> None:
    if not (long := [n for n in spec.columns if n in frame and are_long(frame[n])]):
        return
    for code in (c for own in spec.formulas for c in own.codes if columns_in([c], long)):
        given = {name: get_column(frame, name) for name in columns_in([code], spec.variables)}
        seen = {n: trial.view(n).set_axis(frame.index) for n in long if n in given}
        Expression(code, tuple(given), spec.names).check_alike(given, given | seen)


def _check_bounds(state: State, step: Step) -> None:
    name, imputer, rows = step.name, step.imputer, step.rows
    if imputer.bounds is None:
        if step.method.needs_bounds:
            raise SettingError(f"Method {name_of(step.method)!r} of {name!r} needs bounds=.")
        return
    if state.table.columns[name].kind != "numeric":
        raise SettingError(f"bounds= is for numbers, and {name!r} is imputed as categories.")
    rows = rows[~state.table.lacks_any(imputer.limit_columns)[rows]]
    check_room(state, name, rows, *limits(state, name, imputer, rows))


def _check_inputs(table: Table, step: Step) -> None:
    for key, source in step.inputs.items():
        for name in source if isinstance(source, list) else ():
            if table.columns[name].kind == "nominal":
                raise SettingError(
                    f"{key}= of {step.name!r} takes numbers, and {name!r} is nominal."
                )


def _check_groups(table: Table, step: Step) -> None:
    by = step.imputer.by
    if not by or step.imputer.where or any(name in table.missing for name in by):
        return
    codes = Groups.combining((table.values[name] for name in by), table.n_rows).codes
    alone = step.rows[~np.isin(codes[step.rows], codes[step.main.training])][:1]
    if len(alone):
        group = {n: table.columns[n].decode(table.values[n][alone]).tolist()[0] for n in by}
        raise SettingError(
            f"Column {step.name!r} has no observed value in the group {group}, so it cannot be "
            "imputed by group. Use groups= to borrow from the other groups."
        )
