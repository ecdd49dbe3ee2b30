"""Turn a frame and its settings into a plan, refusing what cannot work."""

from collections import defaultdict
from collections.abc import Hashable, Iterator

import numpy as np
import pandas as pd

from supermice.columns import Labels
from supermice.engine.planning.checks import check_step
from supermice.engine.planning.ordering import schedule
from supermice.engine.planning.predictors import Input, Links, columns_of, inputs_of
from supermice.engine.planning.roles import assign_roles, read_named, with_default_bounds
from supermice.engine.sampling.constraints import read_skip
from supermice.engine.sampling.design import Designs, scaling_of
from supermice.engine.sampling.fitting import adapted
from supermice.engine.sampling.passive import ancestors, check_composition, derive, descendants
from supermice.engine.sampling.state import State
from supermice.engine.spec.plan import Part, Plan, Step
from supermice.engine.spec.settings import Settings
from supermice.engine.spec.table import Table
from supermice.engine.substantive import Substantive
from supermice.exceptions import SettingError
from supermice.methods.constant import Constant
from supermice.methods.registry import name_of


def make_plan(
    frame: pd.DataFrame, table: Table, settings: Settings, analysis: Substantive | None
) -> Plan:
    """Plan the imputation of `frame`, which `table` was read from.

    ``C(g)`` in the formula of the `analysis`, or of any imputer, makes ``g`` categorical.
    """
    names = tuple(frame.columns)
    settings = with_default_bounds(settings)
    formulas = [
        analysis.formula if analysis else None,
        *(imputer.formula for imputer in settings.imputers.values()),
    ]
    table, methods = assign_roles(frame, table, settings, filter(None, formulas))
    inputs = {n: inputs_of(method, settings.imputer(n), names) for n, method in methods.items()}
    conditions = {n: settings.imputer(n).condition_columns for n in methods}
    named = {n: [*conditions[n], *columns_of(inputs[n])] for n in methods}
    table = read_named(frame, table, named | {n: e.columns for n, e in settings.derived.items()})
    for composition in settings.compositions:
        check_composition(table, composition)
    needs = {
        n: ancestors([*conditions[n], *settings.imputer(n).limit_columns], settings.derived)
        for n in methods
    }
    links = Links(table, settings, methods, schedule(table, [*methods], settings, needs), names)
    used = {other for wanted in links.wanted.values() for other in wanted}
    scaling = {name: scaling_of(table, name) for name in used}
    state = _trial_state(table, settings)
    designs = Designs(state, scaling)
    steps = tuple(_step(n, inputs[n], links, state, designs) for n in links.schedule.order)
    for step in steps:
        check_step(state, step)
    one_pass = _is_one_pass(steps, table, settings, needs)
    return Plan(table, names, steps, settings.derived, scaling, one_pass, _remarks(steps, links))


def _trial_state(table: Table, settings: Settings) -> State:
    """Fill every cell somehow, so that formulas and expressions can be tried before a run."""
    cells = {n: np.resize(table.observed(n), gaps.sum()) for n, gaps in table.missing.items()}
    state = State(table, cells)
    for name, expression in settings.derived.items():
        if name in table.missing:
            derive(state, name, expression)
    return state


def _step(
    name: Hashable, inputs: dict[str, Input], links: Links, state: State, designs: Designs
) -> Step:
    table, settings = links.table, links.settings
    imputer, method, column = settings.imputer(name), links.methods[name], table.columns[name]
    rows = np.flatnonzero(table.missing[name])
    parts = []
    for some, donors, predictors in links.parts(name):
        try:
            own = adapted(method, column, table.values[name][donors], designs[predictors].sources)
        except SettingError as error:
            raise SettingError(f"Column {name!r}: {error}") from error
        parts.append(Part(some, donors, predictors, own))
    skips = [
        read_skip(state, other, where, _otherwise(table, other, settings))
        for other in links.follow_ups[name]
        if (where := settings.imputer(other).where) and name in where.columns
    ]
    order = links.schedule.order
    closing = tuple(
        composition
        for composition in settings.compositions
        if [n for n in order if n in composition.parts][-1:] == [name]
    )
    changed = [name, *(n for composition in closing for n in composition.parts)]
    derived = tuple(n for n in descendants(changed, settings.derived) if n in table.missing)
    otherwise = _otherwise(table, name, settings)
    return Step(
        name, rows, method, imputer, (*parts,), inputs, otherwise, (*skips,), derived, closing
    )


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


def _remarks(steps: tuple[Step, ...], links: Links) -> dict[Hashable, list[str]]:
    remarks = defaultdict(list)
    for name in links.constant:
        remarks[name].append("constant, so not a predictor")
    for name in links.settings.exclude:
        remarks[name].append("excluded as a predictor")
    for step in steps:
        remarks[step.name].extend(_step_remarks(step, links))
    return dict(remarks)


def _step_remarks(step: Step, links: Links) -> Iterator[str]:
    imputer, own = step.imputer, step.main.method
    if isinstance(own, Constant):
        yield "every observed value is the same, and fills the missing cells"
    elif type(own) is not type(step.method):
        count = len(step.main.donors)
        yield f"too few observed values ({count}) for {name_of(step.method)}, so {name_of(own)}"
    without = dict.fromkeys(str(n) for part in step.parts for n in part.predictors.without)
    if without:
        yield f"drawn without {', '.join(without)} in rows where that is missing too"
    if links.follow_ups[step.name]:
        yield f"not predicted by its follow-up {', '.join(map(str, links.follow_ups[step.name]))}"
    if imputer.where is not None:
        yield f"imputed where {imputer.where.code}, otherwise {imputer.otherwise!r}"
    if imputer.bounds is not None:
        low, high = (getattr(limit, "code", limit) for limit in imputer.bounds)
        yield f"bounds ({low}, {high})"
    if imputer.by:
        yield f"imputed within groups of {', '.join(map(str, imputer.by))}"
    if "groups" in step.inputs:
        yield f"clustered by {step.inputs['groups']}"
    if imputer.delta is not None:
        yield f"shifted by delta={imputer.delta}"
    if imputer.post is not None:
        yield "changed by a post function"
    for composition in step.compositions:
        total = getattr(composition.total, "code", composition.total)
        yield f"{' + '.join(map(str, composition.parts))} is scaled to {total}"
