"""Draw a column's missing cells from its fits: the second half of an update."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.random import Generator

from supermice.arrays import Bools, Floats, Ints
from supermice.columns import Column, Labels, Numbers
from supermice.engine.sampler.constraints import (
    allowed,
    draw_in_tail,
    first_allowed,
    holds_with,
    known_cells,
    limits,
    with_implied,
    within_bounds,
)
from supermice.engine.sampler.design import Designs
from supermice.engine.sampler.fitting import Fitted, keywords
from supermice.engine.sampler.passive import encode_result
from supermice.engine.sampler.state import State
from supermice.engine.sampler.tilting import tilted_weights
from supermice.engine.spec.steps import Step
from supermice.exceptions import ImputationError
from supermice.formula import Expression
from supermice.formula.names import takes_two
from supermice.methods.base import ClassFit, Fit, draw_classes, each_row_alone
from supermice.methods.registry import name_of
from supermice.methods.support import Support
from supermice.rules.base import Rule
from supermice.rules.relations import Inapplicable, Order

#: The numbers of candidates in the successive rounds of rejection sampling.
_ROUNDS = (4, 32, 256)
#: The rows that get their candidates at once.
CHUNK = 2000
#: The candidates among which a tilted draw is picked.
_TILTED = 64
#: The draws that estimate the classes' shares, where a fit gives no probabilities.
_SHARE_DRAWS = 256


def log_odds_shifts(column: Labels, delta: float | Mapping[Any, float]) -> Floats:
    """Give what `delta` adds to the log odds of each level."""
    if isinstance(delta, Mapping):
        shifts = np.zeros(len(column.levels))
        shifts[[column.code(level) for level in delta]] = list(delta.values())
        return shifts
    return delta * np.arange(len(column.levels), dtype=float)


def shifted_weights(column: Labels, weights: Floats, delta: Any) -> Floats:
    """Multiply the levels' weights by what `delta` does to their odds."""
    if delta is None:
        return weights
    shifts = log_odds_shifts(column, delta)
    return weights * np.exp(shifts - shifts.max())


def pick(weights: Floats, rng: Generator, size: int = 1) -> tuple[Ints, Ints]:
    """Choose among each row's candidates by their weights. Give an index, ``(rows, size)``."""
    return np.arange(len(weights))[:, None], draw_classes(weights, rng, size).astype(np.intp)


def _dithered(values: Floats, step: float, rng: Generator) -> Floats:
    """Add noise, so that rounding to a `step` goes up or down at random and keeps the mean."""
    return values + step * (rng.random(values.shape) - 0.5)


def shifted(column: Numbers, values: Floats, delta: Any, rng: Generator) -> Floats:
    """Add `delta`. For whole numbers, its fraction is the chance of one unit more."""
    moved = _dithered(np.round(values) + delta, 1, rng) if column.whole else values + delta
    return column.snap(moved)


@dataclass(frozen=True, eq=False)
class Sampler:
    """Draws from one fit as the column holds them: shifted by delta, and in its dtype's steps."""

    state: State
    designs: Designs
    step: Step
    fitted: Fitted
    #: The `silences` of the training rows, if these are new rows.
    trained_silences: Sequence[float] = ()

    @property
    def column(self) -> Column:
        return self.state.table.columns[self.step.name]

    def _arguments(self, rows: Ints) -> tuple[Floats, dict[str, Floats]]:
        X = self.designs[self.fitted.predictors].matrix(rows)
        return X, keywords(self.state, self.designs, self.step, self.fitted.method, rows)

    def candidates(self, rows: Ints, rng: Generator, size: int) -> Floats:
        """Draw `size` values for each row, whether or not they are allowed."""
        return with_implied(self.state, self.step, rows, self._free(rows, rng, size))

    @cached_property
    def _learned_orders(self) -> list[Rule]:
        """The column's orders with its model's predictors."""
        name, rules = self.step.name, self.step.rules
        known = {name, *self.fitted.predictors.columns}
        own = rules.by_column[name] if rules else ()
        return [rule for rule in own if isinstance(rule, Order) and known >= {*rule.columns}]

    @cached_property
    def _learned_range(self) -> tuple[float, float]:
        """The bounds that are constants, if the observed values keep them."""
        given = self.step.imputer.bounds or (None, None)
        least, most = (None if isinstance(own, Expression) else own for own in given)
        fixed = replace(self.step.imputer, bounds=(least, most))
        (low,), (high,) = limits(self.state, self.step.name, fixed, self.step.rows[:1])
        seen = self.state.table.observed(self.step.name)
        return low if low <= seen.min() else -np.inf, high if high >= seen.max() else np.inf

    def tilt(self, rows: Ints, candidates: Floats, base: Floats | float = 1.0) -> Floats:
        """Weigh candidates so that those that keep the learned orders have the model's moments."""
        cells, inside = known_cells(self.state, self.step, rows), np.ones(candidates.shape, bool)
        cells[self.step.name] = candidates
        for rule in self._learned_orders:
            inside &= ~rule.is_broken(cells)
        if self._learned_orders:
            low, high = self._learned_range
            inside &= (low <= candidates) & (candidates <= high)
        return tilted_weights(candidates, inside, base)

    def _first_candidates(self, rows: Ints, rng: Generator) -> Floats:
        """Draw a value for each row, as ``(rows, 1)``. It may yet break a rule or a bound."""
        if not self._learned_orders:
            return self.candidates(rows, rng, 1)
        drawn = np.empty((len(rows), 1))
        for start in range(0, len(rows), CHUNK):
            some = slice(start, start + CHUNK)
            tried = self.candidates(rows[some], rng, _TILTED)
            drawn[some] = tried[pick(self.tilt(rows[some], tried) + 1e-300, rng)]
        return drawn

    def _follow_ups(self, rows: Ints) -> Iterator[tuple[Bools, Bools]]:
        """Yield the levels at which a follow-up is asked in each row, and the rows that answer.

        One that is also recorded where it is skipped is missing at random, and is left out.
        """
        state, step, levels = self.state, self.step, self.levels(rows)
        found = defaultdict[Hashable, list[tuple[Bools, Bools]]](list)
        for rule in step.rules.by_column[step.name] if step.rules else ():
            if isinstance(rule, Inapplicable) and rule.columns[0] == step.name:
                answered = state.table.is_in_frame(rule.columns[1])
                found[tuple(rule.levels)].append((~rule.applies(levels), answered))
        for skip in (skip for skip in step.skips if skip.holds[skip.known].all()):
            asked = holds_with(state, step, skip, rows, levels)
            found[skip.condition.code].append((asked, skip.known))
        for own in found.values():
            yield own[0][0], np.any([answered[rows] for _, answered in own], axis=0)

    def levels(self, rows: Ints) -> Floats:
        """Give every code of a categorical column, for each row."""
        assert isinstance(self.column, Labels)
        return np.tile(np.arange(len(self.column.levels), dtype=float), (len(rows), 1))

    @cached_property
    def silences(self) -> list[float]:
        """The chance of no answer to each follow-up, where it is asked.

        Of those whose employment is missing, the model expects some to work. If as many have a
        wage, then one with no wage does not work. If none has one, its absence says nothing.
        """
        is_gate = self.step.is_constrained and isinstance(self.column, Labels)
        if not is_gate or self.state.table.training is not None:
            return list(self.trained_silences)
        follow_ups = [*self._follow_ups(rows := self.fitted.rows)]
        if not any(answered.any() for _, answered in follow_ups):
            return []
        shares = self.probabilities(rows, np.random.default_rng(0))
        return [max(1 - own.sum() / (shares[asked].sum() + 1e-9), 0) for asked, own in follow_ups]

    def among_allowed(self, rows: Ints, weights: Floats) -> Floats:
        """Keep the `weights` of the levels that each row may take. Those all get a little."""
        if not self.step.is_constrained:
            return weights
        for chance, (asked, answered) in zip(self.silences, self._follow_ups(rows), strict=False):
            weights = weights * np.where(asked & ~answered[:, None], chance, 1)
        fine = allowed(self.state, self.step, rows, self.levels(rows))
        return np.where(fine.any(axis=1, keepdims=True), fine * (weights + 1e-12), weights)

    def _free(self, rows: Ints, rng: Generator, size: int) -> Floats:
        column, delta = self.column, self.step.imputer.delta
        if isinstance(column, Labels) and delta is not None:
            return draw_classes(self._shifted_weights(rows, rng), rng, size)
        X, inputs = self._arguments(rows)
        if isinstance(column, Labels):
            return self._classes(X, rng, size, inputs)
        if self._learned_orders and "low" in inputs and not self.fitted.method.needs_bounds:
            # The tilt needs the model's own moments. Draws beyond the bounds are then rejected.
            inputs |= {"low": np.full(len(rows), -np.inf), "high": np.full(len(rows), np.inf)}
        values = self._draw(X, rng, size, inputs)
        if self.step.denominator is not None:
            amounts = values * self.state.denominators(self.step.denominator, rows)[:, None]
            values = self._support.round(_dithered(amounts, self._support.step, rng))
        if delta is None:
            return column.snap(values)
        # A delta moves the draws that keep the bounds. The others stay, and are rejected.
        moved = within_bounds(self.state, self.step, rows, values)
        return np.where(moved, shifted(column, values, delta, rng), column.snap(values))

    @cached_property
    def _support(self) -> Support:
        return Support.of(self.state.table.observed(self.step.name))

    def _shifted_weights(self, rows: Ints, rng: Generator) -> Floats:
        assert isinstance(self.column, Labels)
        return shifted_weights(self.column, self.probabilities(rows, rng), self.step.imputer.delta)

    def probabilities(self, rows: Ints, rng: Generator) -> Floats:
        """Give the probability of each of a categorical column's levels, before any delta."""
        return self._shares(*self._arguments(rows), rng)

    def _shares(self, X: Floats, inputs: dict[str, Floats], rng: Generator) -> Floats:
        if isinstance(fit := self.fitted.fit, ClassFit):
            return self._by_level(fit.probabilities(X, **inputs))
        codes = self._classes(X, rng, _SHARE_DRAWS, inputs)
        levels = self.levels(np.zeros(1, int))[0]
        return np.column_stack([(codes == code).mean(axis=1) for code in levels])

    def _by_level(self, probabilities: Floats) -> Floats:
        """Put the probabilities of the fit's classes in the places of the column's levels."""
        assert self.fitted.classes is not None and isinstance(self.column, Labels)
        shares = np.zeros((len(probabilities), len(self.column.levels)))
        shares[:, self.fitted.classes.astype(np.intp)] = probabilities
        return shares

    def expected(self, rows: Ints) -> Floats:
        """Give each row's mean as ``(rows, 1)``, or the probabilities of its levels.

        A row's figures do not depend on the rows beside it.
        """
        fit, classes, (X, inputs) = self.fitted.fit, self.fitted.classes, self._arguments(rows)
        if isinstance(fit, ClassFit):
            return self._shares(X, inputs, np.random.default_rng(0))
        if classes is not None and len(classes) != 2:
            return np.vstack([self._shares(*row) for row in each_row_alone(X, inputs)])
        mean = getattr(type(fit), "expected", Fit.expected)(fit, X, **inputs)
        if classes is None:
            return (mean * self.state.denominators(self.step.denominator, rows))[:, None]
        return self._by_level(np.column_stack([1 - mean, mean]))

    def _draw(self, X: Floats, rng: Generator, size: int, inputs: dict[str, Floats]) -> Floats:
        fit = self.fitted.fit
        if size == 1:
            drawn = fit.draw(X, rng, **inputs)
        else:  # A user's fit need have no more than `draw`.
            drawn = getattr(type(fit), "draw_many", Fit.draw_many)(fit, X, rng, size, **inputs)
        values = np.asarray(drawn, dtype=float)
        if values.size != len(X) * size or not np.isfinite(values).all():
            raise ImputationError(
                f"Method {name_of(self.fitted.method)!r} must draw one finite value for each row."
            )
        return values.reshape(len(X), size)

    def _classes(self, X: Floats, rng: Generator, size: int, inputs: dict[str, Floats]) -> Floats:
        assert self.fitted.classes is not None
        values = self._draw(X, rng, size, inputs)
        codes = values.astype(np.intp)
        if (codes != values).any() or codes.min() < 0 or codes.max() >= len(self.fitted.classes):
            raise ImputationError(
                f"Method {name_of(self.fitted.method)!r} drew a value that is not a class code."
            )
        return self.fitted.classes[codes]

    def first_round(self, rows: Ints, rng: Generator, spares: int = 0) -> tuple[Floats, Ints]:
        """Draw for all the rows alike. Give the values, and the places of those not allowed."""
        if self.silences:
            return self._redraw(rows, rng), rows[:0]
        tried = self._first_candidates(rows, rng)
        if not self.step.is_constrained:
            return tried[:, 0], rows[:0]
        if spares:
            tried = np.hstack([tried, self.candidates(rows, rng, spares)])
        fine = allowed(self.state, self.step, rows, tried)
        return first_allowed(tried, fine), np.flatnonzero(~fine.any(axis=1))

    def draw(self, rows: Ints, rng: Generator) -> Floats:
        """Draw one allowed value for each row. Rejection leaves no pile at a limit."""
        values, refused = self.first_round(rows, rng)
        for start in range(0, len(refused), CHUNK):
            some = refused[start : start + CHUNK]
            values[some] = self._redraw(rows[some], rng)
        return values

    def _redraw(self, rows: Ints, rng: Generator) -> Floats:
        if isinstance(self.column, Labels):
            weights = self._shifted_weights(rows, rng)
            return draw_classes(self.among_allowed(rows, weights), rng)[:, 0]
        values, todo = np.empty(len(rows)), np.arange(len(rows))
        for size in _ROUNDS:
            tried = self.candidates(rows[todo], rng, size)
            fine = allowed(self.state, self.step, rows[todo], tried)
            values[todo] = first_allowed(tried, fine)
            left = ~fine.any(axis=1)
            todo, tried = todo[left], tried[left]
            if not len(todo):
                return values
        method = self.fitted.method
        values[todo] = draw_in_tail(self.state, self.step, rows[todo], tried, method, rng)
        return values


def draw_column(
    state: State, designs: Designs, step: Step, fits: list[Fitted], rng: Generator
) -> None:
    """Draw the missing cells of a column and write them to `state`."""
    if step.imputer.where is not None:
        state.write(step.name, step.rows, np.full(len(step.rows), step.otherwise))
    samplers = [Sampler(state, designs, step, fitted) for fitted in fits]
    for turn in designs.turns(step, rng):
        for sampler in samplers:
            rows = sampler.fitted.rows
            if len(rows := rows if turn is None else rows[turn[rows]]):
                state.write(step.name, rows, sampler.draw(rows, rng))
    if step.imputer.post is not None and fits:
        rows = np.sort(np.concatenate([fitted.rows for fitted in fits]))
        state.write(step.name, rows, _post(state, step, step.imputer.post, rows))


def _post(state: State, step: Step, post: Callable[..., Any], rows: Ints) -> Floats:
    table = state.table
    arguments = [state.view(step.name, rows).set_axis(table.index[rows])]
    if takes_two(post):
        read = state.reader(rows, {})
        frame = pd.DataFrame({name: read(name) for name in table.in_use})
        arguments.append(frame.set_axis(table.index[rows]))
    result = post(*arguments)
    if np.shape(result) != rows.shape:
        raise ImputationError("The post function must return one value for each that it is given.")
    column = table.columns[step.name]
    return column.snap(encode_result(column, pd.Series(result), "The post function"))
