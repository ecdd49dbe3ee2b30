"""Turn a frame and its settings into a plan, refusing what cannot work."""

from collections.abc import Hashable
from dataclasses import replace

import numpy as np
import pandas as pd

from supermice.columns import Labels
from supermice.engine.plan.analysis import Demands, proposing
from supermice.engine.plan.checks import check_step
from supermice.engine.plan.ordering import schedule
from supermice.engine.plan.predictors import Links, columns_of, inputs_of
from supermice.engine.plan.remarks import notes_on, remarks_on
from supermice.engine.plan.roles import (
    assign_roles,
    read_aside,
    read_named,
    with_default_bounds,
)
from supermice.engine.sampler.compatible import without_delta
from supermice.engine.sampler.constraints import read_skip
from supermice.engine.sampler.design import Designs, scaling_of
from supermice.engine.sampler.fitting import adapted
from supermice.engine.sampler.passive import ancestors, check_composition, descendants, trial_state
from supermice.engine.spec.plan import Part, Plan, Predictors, Step
from supermice.engine.spec.settings import Settings
from supermice.engine.spec.table import Table
from supermice.engine.substantive import Substantive
from supermice.exceptions import SettingError
from supermice.formula import columns_in, factor_codes
from supermice.methods.base import Method
from supermice.methods.scales import IDENTITY


def make_plan(
    frame: pd.DataFrame, table: Table, settings: Settings, analysis: Substantive | None
) -> Plan:
    """Plan the imputation of `frame`, which `table` was read from, for an analysis if known."""
    links, needs = _link(frame, table, settings, analysis)
    table, demands = links.table, links.demands
    scaling = {
        (name, scale): scaling_of(table, name, scale)
        for name in set().union(*links.wanted.values())
        for scale in (IDENTITY, links.predictor_scales.get(name, IDENTITY))
    }
    designs = Designs(trial_state(table, settings.derived), scaling)
    steps = tuple(_step(name, links, designs) for name in links.schedule.order)
    for step in steps:
        check_step(designs.state, step)
    one_pass = _is_one_pass(steps, table, settings, needs)
    outcome = None
    opening: tuple[tuple[Step, ...], ...] = ()
    if demands and demands.compatible:
        outcome = demands.outcome(designs)
        start = tuple(without_delta(s) if s.name in demands.compatible else s for s in steps)
        opening, one_pass = (start,) * (1 if one_pass else 2), False
        steps = tuple(_compatible_step(step, links, demands, designs) for step in steps)
    remarks, notes = remarks_on(steps, links), list(notes_on(steps, links))
    return Plan(
        table,
        links.names,
        steps,
        settings,
        analysis,
        scaling,
        one_pass,
        remarks,
        notes,
        outcome,
        opening,
    )


def _link(
    frame: pd.DataFrame, table: Table, settings: Settings, analysis: Substantive | None
) -> tuple[Links, dict[Hashable, set[Hashable]]]:
    """Decide each column's method, place and predictors, and say which columns it must follow."""
    names, derived = tuple(frame.columns), settings.derived
    settings = with_default_bounds(settings)
    formula = analysis.formula if analysis else ""
    formulas = [formula, *(imputer.formula for imputer in settings.imputers.values())]
    table, methods = assign_roles(frame, table, settings, filter(None, formulas))
    named = {name: list(expression.columns) for name, expression in derived.items()}
    needs = {}
    for name, method in methods.items():
        imputer = settings.imputer(name)
        named[name] = [*imputer.condition_columns, *columns_of(inputs_of(method, imputer, names))]
        needs[name] = ancestors([*imputer.condition_columns, *imputer.limit_columns], derived)
    table = read_named(frame, table, named)
    for composition in settings.compositions:
        check_composition(table, composition)
    demands = None
    if analysis and formula:
        arguments = [v for v in analysis.init_kwds.values() if isinstance(v, str) and v in names]
        codes = [*factor_codes(formula), analysis.condition or "1"]
        table = read_aside(frame, table, [*columns_in(codes, names), *arguments])
        demands = Demands(analysis, table, settings, methods, names)
        if demands.compatible:
            # Where the outcome is missing, covariates are drawn without it. It must follow them.
            for name in needs.keys() & demands.outcome_echoes:
                needs[name].update(demands.compatible)
    order = schedule(table, list(methods), settings, needs)
    return Links(table, settings, methods, order, names, demands), needs


def _parts(
    name: Hashable, method: Method, links: Links, designs: Designs, compatible: bool
) -> tuple[Part, ...]:
    column, values = links.table.columns[name], links.table.values[name]
    parts = []
    for rows, donors, predictors in links.parts(name, compatible):
        y = values[donors]
        try:
            own = adapted(method, column, y[~np.isnan(y)], designs[predictors])
        except SettingError as error:
            raise SettingError(f"Column {name!r}: {error}") from error
        parts.append(Part(rows, donors, predictors, own))
    return tuple(parts)


def _step(name: Hashable, links: Links, designs: Designs) -> Step:
    table, settings, order = links.table, links.settings, links.schedule.order
    imputer, method = settings.imputer(name), links.method(name)
    skips = tuple(
        read_skip(designs.state, other, where, _otherwise(table, other, settings))
        for other in links.follow_ups[name]
        if (where := settings.imputer(other).where) and name in where.columns
    )
    closing = tuple(
        composition
        for composition in settings.compositions
        if [n for n in order if n in composition.parts][-1:] == [name]
    )
    changed = [name, *(n for composition in closing for n in composition.parts)]
    return Step(
        name=name,
        rows=np.flatnonzero(table.missing[name]),
        method=method,
        imputer=imputer,
        parts=_parts(name, method, links, designs, compatible=False),
        inputs=inputs_of(method, imputer, links.names),
        otherwise=_otherwise(table, name, settings),
        skips=skips,
        derived=tuple(n for n in descendants(changed, settings.derived) if n in table.missing),
        compositions=closing,
    )


def _compatible_step(step: Step, links: Links, demands: Demands, designs: Designs) -> Step:
    """Give what takes the place of an ordinary step once the opening cycles are over."""
    parts = _parts(step.name, step.method, links, designs, compatible=True)
    if step.name not in demands.compatible:
        return replace(step, parts=parts)
    n_rows = links.table.n_rows
    parts = tuple(replace(part, method=proposing(part.method, n_rows)) for part in parts)
    echoes = descendants([step.name], links.settings.derived)
    auxiliaries = tuple(
        name
        for name in parts[0].predictors.columns
        if name not in (*demands.covariates, *echoes)
        and all(name in part.predictors.columns for part in parts)
    )
    method = proposing(step.method, n_rows)
    rows = step.rows[demands.analysed[step.rows]]
    return replace(step, rows=rows, method=method, parts=parts, auxiliaries=Predictors(auxiliaries))


def _otherwise(table: Table, name: Hashable, settings: Settings) -> float:
    imputer, column = settings.imputer(name), table.columns[name]
    if imputer.where is None:
        return np.nan
    if isinstance(column, Labels):
        return column.code(imputer.otherwise)
    try:
        return float(column.snap(column.encode(pd.Series([imputer.otherwise])))[0])
    except (TypeError, ValueError) as error:
        raise SettingError(f"Column {name!r} cannot hold {imputer.otherwise!r}.") from error


def _is_one_pass(
    steps: tuple[Step, ...], table: Table, settings: Settings, needs: dict[Hashable, set[Hashable]]
) -> bool:
    """Say whether no update reads a value that a later update draws."""
    pending = {step.name for step in steps}
    for step in steps:
        skipped = (name for skip in step.skips for name in skip.condition.columns)
        reads = {*step.predictors, *columns_of(step.inputs), *needs[step.name], *skipped}
        sources = ancestors({name for name in reads if name in table.missing}, settings.derived)
        pending.remove(step.name)
        if sources & pending or (pending and step.imputer.post is not None):
            return False
    return True
