"""Columns that follow from others."""

from collections.abc import Callable, Collection, Hashable, Mapping
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter

import numpy as np
import pandas as pd

from supermice.arrays import Floats, Ints
from supermice.columns import Column
from supermice.engine.sampler.state import State
from supermice.engine.spec.steps import Step
from supermice.engine.spec.table import Table
from supermice.engine.spec.terms import ALL, SomeRows
from supermice.exceptions import ImputationError, SettingError
from supermice.formula import Expression
from supermice.formula.lineage import after_needs, dependents, lineage
from supermice.formula.shifts import Shifted
from supermice.rules.definitions import Definition


@dataclass(frozen=True)
class Computed(Expression):
    """A derived column that was found in the data. Its `rule` computes it; `code` only says how."""

    rule: Definition


def sources_of(derived: Mapping[Hashable, Expression]) -> dict[Hashable, tuple[Hashable, ...]]:
    """Give the columns that each derived column reads."""
    return {name: own.columns for name, own in derived.items()}


def in_order(derived: Mapping[Hashable, Expression]) -> dict[Hashable, Expression]:
    """Put each derived column after those that it reads."""
    sources = sources_of(derived)
    try:
        TopologicalSorter(sources).prepare()
    except CycleError as error:
        circle = " -> ".join(map(repr, error.args[1]))
        raise SettingError(f"Derived columns form a cycle: {circle}.") from None
    return {name: derived[name] for name in after_needs(list(derived), sources)}


def descendants(
    names: Collection[Hashable], derived: Mapping[Hashable, Expression]
) -> list[Hashable]:
    """List, in order, the derived columns that change with any of `names`."""
    return dependents(names, sources_of(derived))


def ancestors(names: Collection[Hashable], derived: Mapping[Hashable, Expression]) -> set[Hashable]:
    """Give `names` and all the columns from which they are derived."""
    return {*lineage(names, sources_of(derived))}


def given_by(names: Collection[Hashable], derived: Mapping[Hashable, Expression]) -> set[Hashable]:
    """Give what a model conditions on with some covariates: their sources, and what those make."""
    given = ancestors(names, derived)
    for name, expression in derived.items():
        given |= {name} if given >= {*expression.columns} else set()
    return given


def outcome_sources(
    outcomes: set[Hashable],
    covariates: Collection[Hashable],
    derived: Mapping[Hashable, Expression],
) -> set[Hashable]:
    """Give some outcomes and their sources, less what the covariates give, unless that is all."""
    return ancestors(outcomes, derived) - given_by(covariates, derived) or outcomes


def encode_result(column: Column, result: pd.Series, source: str | None) -> Floats:
    """Give the numbers or codes of what a user's expression or function returned.

    What the column cannot hold is refused, naming its `source`. With none it becomes NaN.
    """
    values = column.encode(result)
    held = column.holds(values)
    if source and not held.all():
        bad = result[~held].tolist()[0]
        raise ImputationError(f"{source} gave {bad!r}, which column {column.name!r} cannot hold.")
    return np.where(held, values, np.nan)


def derived_values(
    table: Table,
    name: Hashable,
    expression: Expression,
    current: Callable[[Hashable], Floats],
    rows: Ints | None = None,
    source: str | None = None,
) -> Floats:
    """Give a derived column's numbers or codes from the `current` ones of its sources.

    Of a lag's, only the `rows` are kept. The `source` is that of `encode_result`.
    """
    with np.errstate(all="ignore"):
        if isinstance(expression, Computed):
            return expression.rule.compute([current(other) for other in expression.columns])
        result = table.evaluate(expression, current)
    result = result.iloc[rows] if isinstance(expression, Shifted) and rows is not None else result
    return encode_result(table.columns[name], result, source)


def recomputed(
    table: Table,
    derived: Mapping[Hashable, Expression],
    changed: Mapping[Hashable, Floats],
    values: Callable[[Hashable], Floats],
    rows: Ints | None = None,
    whole: Callable[[Hashable], Floats] | None = None,
) -> dict[Hashable, Floats]:
    """Add to some `changed` columns what those that are derived within their rows would become.

    `values` gives the other columns. Given the table's `rows`, they are `as_written`. An undefined
    value stays so, and rules its candidate out. Given the `whole` columns, lags follow too.
    """
    changed = dict(changed)
    current = SomeRows(values, ALL, changed)

    def everywhere(name: Hashable) -> Floats:
        assert whole is not None
        own = whole(name).copy()
        own[rows] = current(name)
        return own

    for name, expression in derived.items():
        is_lag = isinstance(expression, Shifted)
        if changed.keys() & expression.columns and (whole or not is_lag):
            own = derived_values(table, name, expression, everywhere if is_lag else current, rows)
            if rows is not None:
                own = as_written(table, name, rows, own, current(name))
            changed[name] = own
    return changed


def as_written(table: Table, name: Hashable, rows: Ints, new: Floats, current: Floats) -> Floats:
    """Give a derived column's `new` values in its dtype's steps. Observed cells stay `current`."""
    return np.where(table.missing[name][rows], table.columns[name].snap(new), current)


def with_derived(
    state: State, step: Step, rows: Ints, changed: Mapping[Hashable, Floats], lags: bool = False
) -> dict[Hashable, Floats]:
    """Add to some `changed` columns of `rows` what follows from them in a step.

    The `lags` can follow only if the rows are whole units.
    """
    whole = state.values.__getitem__ if lags else None
    return recomputed(state.table, step.derived, changed, state.values_with(rows, {}), rows, whole)


def derive(state: State, name: Hashable, expression: Expression) -> None:
    """Compute the missing cells of a derived column.

    A rule's sources may not fit together until the last of them is drawn. So a value that its
    column cannot hold leaves the cell as it was.
    """
    table, rows = state.table, np.flatnonzero(state.table.missing[name])
    read = (
        state.values.__getitem__ if isinstance(expression, Shifted) else state.values_with(rows, {})
    )
    source = f"The expression {expression.code!r}"
    values = derived_values(table, name, expression, read, rows, source)
    if isinstance(expression, Computed):
        held = expression.rule.may_give(expression.rule.derived, values)
        if not held.all():
            earlier = np.nan_to_num(state.values[name][rows], nan=table.observed(name)[0])
            values = np.where(held, values, earlier)
    state.write(name, rows, table.columns[name].snap(values))


def derive_all(state: State, derived: Mapping[Hashable, Expression]) -> None:
    """Compute the missing cells of some derived columns, in order."""
    for name, expression in derived.items():
        if name in state.table.missing:
            derive(state, name, expression)
