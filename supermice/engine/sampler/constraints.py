"""Which values a missing cell may take: its bounds, and what its follow-up questions show."""

from collections.abc import Collection, Hashable, Mapping

import numpy as np
import pandas as pd
from numpy.random import Generator

from supermice.arrays import Bools, Floats, Ints
from supermice.columns import Column
from supermice.columns.lattice import steps_within
from supermice.columns.numbers import is_date, widened_range
from supermice.engine.sampler.passive import ancestors, with_derived
from supermice.engine.sampler.state import State
from supermice.engine.spec.settings import ColumnSettings, Limit, Settings
from supermice.engine.spec.steps import Skip, Step
from supermice.exceptions import SettingError, report_fallback
from supermice.formula import Expression
from supermice.formula.subsets import meets
from supermice.methods.base import Method
from supermice.methods.draws import draw_normal
from supermice.methods.pmm import PMM
from supermice.methods.support import Support
from supermice.rules.base import Cells
from supermice.rules.definitions import ProductRule

#: The quantiles of a column between which a root is looked for.
_GRID = 30
#: The multiples of a draw that are tried last, from 1 outwards.
_MULTIPLES = np.exp(np.array(sorted(np.linspace(-1, 1, 41) ** 3, key=abs)))


def limits(
    state: State, name: Hashable, imputer: ColumnSettings, rows: Ints
) -> tuple[Floats, Floats]:
    """Give the lowest and the highest value allowed in each row. A missing limit is none."""
    column = state.table.columns[name]

    def evaluate(limit: Limit, none: float) -> Floats:
        if limit is None:
            return np.full(len(rows), none)
        if isinstance(limit, Expression):
            values = column.encode(limit(state.reader(rows, {})))
        else:
            values = np.repeat(column.encode(pd.Series([limit])), len(rows))
        return np.where(np.isnan(values), none, values)

    low, high = imputer.bounds or (None, None)
    return evaluate(low, -np.inf), evaluate(high, np.inf)


def _held_limits(column: Column, low: Floats, high: Floats) -> tuple[Floats, Floats]:
    """Give the least and the greatest number within limits that a column's dtype can hold."""
    return steps_within(low, high, 1) if getattr(column, "whole", False) else (low, high)


def check_room(state: State, name: Hashable, rows: Ints, low: Floats, high: Floats) -> None:
    """Refuse bounds that leave some rows no value, or no whole one where the column needs that."""
    if len(rows := rows[np.greater(*_held_limits(state.table.columns[name], low, high))]):
        raise SettingError(
            f"The bounds of {name!r} leave no possible value in {len(rows)} rows, first at index "
            f"{state.table.index[rows[0]]!r}."
        )


def holds(
    state: State,
    condition: Expression,
    rows: Ints | None = None,
    changed: Mapping[Hashable, Floats] | None = None,
) -> Bools:
    """Say in which rows a condition is true, with any `changed` values."""
    rows = np.arange(state.table.n_rows) if rows is None else rows
    return meets(condition, state.reader(rows, changed or {}))


def holds_with(state: State, step: Step, skip: Skip, rows: Ints, candidates: Floats) -> Bools:
    """Say whether a follow-up's condition is true with each candidate, ``(rows, size)``."""
    repeated = np.repeat(rows, candidates.shape[1])
    changed = with_derived(state, step, repeated, {step.name: candidates.ravel()})
    return holds(state, skip.condition, repeated, changed).reshape(candidates.shape)


def first_allowed(tried: Floats, fine: Bools) -> Floats:
    """Give each row's first candidate that is `fine`, or else its first of all."""
    return tried[np.arange(len(tried)), fine.argmax(axis=1)]


def follow_ups_of(
    name: Hashable, settings: Settings, drawn: Collection[Hashable]
) -> dict[Hashable, Expression]:
    """Give the condition of each `drawn` follow-up that rests on a column, directly or not."""
    conditions = {n: own.where for n, own in settings.imputers.items() if own.where and n in drawn}
    return {
        n: own for n, own in conditions.items() if name in ancestors(own.columns, settings.derived)
    }


def read_skip(state: State, name: Hashable, condition: Expression, otherwise: float) -> Skip:
    """Find what the observed answers to the follow-up `name` show about its condition.

    An answer shows it only if the rows where the condition is observed never contradict that.
    """
    table = state.table
    evidence = table.learn & ~table.lacks_any([name, *condition.columns])
    true, answered = holds(state, condition), ~table.missing[name]
    skipped = table.values[name] == otherwise
    known = np.zeros(table.n_rows, dtype=bool)
    if true[evidence & ~skipped].all():
        known |= answered & ~skipped
    if not true[evidence & skipped].any():
        known |= skipped
    return Skip(condition, known, ~skipped)


def known_cells(state: State, step: Step, rows: Ints) -> Cells:
    """Give the cells of some rows that limit a column's draw."""
    table, current = state.table, state.with_gaps(rows, {})

    def read(name: Hashable) -> Floats:
        values = current(name)
        if name in table.missing and (name == step.name or name in step.unsettled):
            values[table.missing[name][rows]] = np.nan
        return values[:, None]

    return Cells(read, lambda name: table.is_in_frame(name)[rows, None])


def settled(state: State, step: Step, rows: Ints, hint: Floats | None = None) -> Cells:
    """Give the `known_cells`, with all that they imply."""
    assert step.rules is not None
    cells = known_cells(state, step, rows)
    if hint is not None:
        cells.hints[step.name] = hint
    step.rules.settle(cells, step.rules.rules)
    return cells


def with_implied(state: State, step: Step, rows: Ints, candidates: Floats) -> Floats:
    """Where the rules leave a row only one value, put it in the place of the candidates."""
    if step.rules is None:
        return candidates
    implied, column = (
        settled(state, step, rows, candidates)[step.name],
        state.table.columns[step.name],
    )
    return column.snap(np.where(column.holds(implied), implied, candidates))


def allowed(state: State, step: Step, rows: Ints, candidates: Floats) -> Bools:
    """Say which of the candidates, ``(rows, size)``, their rows may take.

    A group's one value must keep the rules and agree with the follow-ups in all its rows.
    """
    if (level := step.level_in(state.table)) is None or not (step.rules or step.skips):
        return _allowed_in_rows(state, step, rows, candidates)
    (members, places), fine = level.members(rows), np.ones(candidates.shape, dtype=bool)
    np.logical_and.at(fine, places, _allowed_in_rows(state, step, members, candidates[places]))
    return fine


def within_bounds(state: State, step: Step, rows: Ints, candidates: Floats) -> Bools:
    """Say which of the candidates, ``(rows, size)``, keep their rows' bounds."""
    low, high = limits(state, step.name, step.imputer, rows)
    return (low[:, None] <= candidates) & (candidates <= high[:, None])


def _allowed_in_rows(state: State, step: Step, rows: Ints, candidates: Floats) -> Bools:
    fine = within_bounds(state, step, rows, candidates)
    if step.rules is not None:
        cells = settled(state, step, rows)
        fine &= step.rules.allowed(cells, step.name, candidates)
    for skip in step.skips:
        known = skip.known[rows]
        if known.any():
            outcome = holds_with(state, step, skip, rows[known], candidates[known])
            fine[known] &= outcome == skip.holds[rows[known], None]
    return fine


def draw_in_tail(
    state: State, step: Step, rows: Ints, rejected: Floats, method: Method | None, rng: Generator
) -> Floats:
    """Draw for rows in which the method hardly ever gives an allowed value.

    A `method` that matches takes one of the nearest observed values that are allowed. Otherwise,
    and where there is none, the draw is from the tail of a normal with the `rejected` moments.
    """
    column, observed = state.table.columns[step.name], state.table.observed(step.name)
    center, spread = rejected.mean(axis=1), rejected.std(axis=1)
    values = np.full(len(rows), np.nan)
    if len(observed) and ((method and method.draws_observed) or step.skips or step.rules):
        pool = observed if len(observed) <= 1000 else rng.choice(observed, 1000, replace=False)
        fine = allowed(state, step, rows, np.tile(pool, (len(rows), 1)))
        nearest = np.argsort(np.where(fine, np.abs(pool - center[:, None]), np.inf), axis=1)
        pick = rng.integers(
            np.clip(fine.sum(axis=1), 1, getattr(method, "k_pmm", None) or PMM.k_pmm)
        )
        values = np.where(fine.any(axis=1), pool[nearest[np.arange(len(rows)), pick]], np.nan)
        if step.rules is not None and (rest := np.isnan(values)).any():
            values[rest] = _root(state, step, rows[rest], pool, center[rest])
    rest = np.isnan(values)
    if not rest.any():
        return values
    if step.imputer.bounds is None and step.rules is None:
        report_fallback("no observed value agreed with a follow-up answer")
        return np.where(rest, rejected[:, 0], values)
    low, high = limits(state, step.name, step.imputer, rows[rest])
    check_room(state, step.name, rows[rest], low, high)
    if step.rules is not None:
        low, high = _within_rules(state, step, rows[rest], low, high)
    known = np.union1d(observed, rejected[rest])
    support = Support.of(known, not is_date(column)) if len(known) > 1 else None
    low, high = support.within(low, high) if support else (low, high)
    tail = draw_normal(center[rest], spread[rest], rng, 1, low, high)[:, 0]
    tail = support.round(tail, (low, high)) if support else tail
    values[rest] = column.snap(np.clip(tail, *_held_limits(column, low, high)))
    if step.rules is not None:
        # A rule on a derived column gives this one no interval.
        tried = column.snap(values[rest, None] * _MULTIPLES)
        values[rest] = first_allowed(tried, allowed(state, step, rows[rest], tried))
    return values


def _root(state: State, step: Step, rows: Ints, pool: Floats, center: Floats) -> Floats:
    """Give the allowed value that solves a row's equations together, or NaN if there is none."""
    assert step.rules is not None
    grid = np.unique([*np.quantile(pool, np.linspace(0, 1, _GRID)), *widened_range(pool)])
    roots = step.rules.solve(settled(state, step, rows), step.name, grid, center)[:, None]
    rounded = step.rules.variable(step.name).rounded(roots)
    tried = state.table.columns[step.name].snap(np.hstack([rounded, roots]))
    fine = allowed(state, step, rows, tried)
    return np.where(fine.any(axis=1), first_allowed(tried, fine), np.nan)


def _within_rules(
    state: State, step: Step, rows: Ints, low: Floats, high: Floats
) -> tuple[Floats, Floats]:
    """Narrow each row's interval by every rule. If one leaves none of it, keep the nearest end."""
    assert step.rules is not None
    cells, column = settled(state, step, rows), state.table.columns[step.name]
    # A product's bounds are only a preference, so they come last.
    rules = sorted(step.rules.by_column[step.name], key=lambda rule: isinstance(rule, ProductRule))
    own = step.rules.variable(step.name).limits
    with np.errstate(all="ignore"):
        for least, most in (own, *(rule.bounds(step.name, cells) for rule in rules)):
            a = np.minimum(np.fmax(low, np.ravel(least)), high)
            b = np.maximum(np.fmin(high, np.ravel(most)), a)
            first, last = _held_limits(column, a, high)
            a, b = np.minimum(a, last), np.maximum(b, np.minimum(first, high))
            finite = (a < np.inf) & (b > -np.inf)
            low, high = np.where(finite, a, low), np.where(finite, b, high)
    return low, high
