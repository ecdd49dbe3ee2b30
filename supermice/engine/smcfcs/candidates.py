"""Candidates for a covariate's missing cells, from its own model."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.random import Generator

from supermice.arrays import Bools, Floats, Ints
from supermice.columns import Labels
from supermice.engine.sampler.constraints import allowed
from supermice.engine.sampler.drawing import Sampler
from supermice.engine.sampler.passive import derived_values
from supermice.engine.sampler.state import State
from supermice.engine.smcfcs.design import OutcomeDesign
from supermice.engine.smcfcs.equation import EquationSampler
from supermice.engine.spec.steps import Step
from supermice.formula.shifts import Shifted


class Tried(NamedTuple):
    """What candidates make of the design `columns` of an `equation`, in a row for each of theirs.

    That is their own row, or a wave that has them as a lag, or -1 if that wave is absent. The
    `values` are ``(columns, rows, size)``.
    """

    equation: int
    rows: Ints
    columns: Ints
    values: Floats


@dataclass(frozen=True)
class Candidates:
    """Values for some rows, ``(rows, size)``, with their weights before the outcomes are seen."""

    rows: Ints
    values: Floats
    prior: Floats
    tried: list[Tried]

    def only(self, keep: Bools) -> "Candidates":
        tried = [
            own._replace(rows=own.rows[keep], values=own.values[:, keep]) for own in self.tried
        ]
        return Candidates(self.rows[keep], self.values[keep], self.prior[keep], tried)

    def write(self, picked: Ints, equations: Sequence[EquationSampler]) -> None:
        """Put the design columns of each row's `picked` candidate into the equations."""
        for j, rows, columns, values in self.tried:
            at = np.flatnonzero(rows >= 0)
            equations[j].write(rows[at], columns, values[:, at, picked[at]])

    def weigh(self, equations: Sequence[EquationSampler]) -> Floats:
        """Multiply the prior by the likelihoods of the outcomes."""
        log = np.where(self.prior > 0, 0, -np.inf)
        for j, rows, columns, values in self.tried:
            log += np.where(
                rows[:, None] < 0, 0, equations[j].log_likelihood(rows, columns, values)
            )
        best = log.max(axis=1, keepdims=True)
        return np.where(np.isfinite(best), self.prior * np.exp(log - best), self.prior)


def propose(
    samplers: Sequence[Sampler],
    designs: Sequence[OutcomeDesign],
    rows: Ints,
    size: int,
    rng: Generator,
) -> Candidates:
    """Give candidates for `rows`, each from the fit that serves it."""
    shares = [(s, s.fitted.rows[np.isin(s.fitted.rows, rows, kind="table")]) for s in samplers]
    proposed = [_from_fit(sampler, own, size, rng) for sampler, own in shares if len(own)]
    values, prior = (np.concatenate(side) for side in zip(*proposed, strict=True))
    rows = np.concatenate([own for _, own in shares])
    state, size, tried = samplers[0].state, values.shape[1], []
    for moved, changed in _moved(state, samplers[0].step, np.repeat(rows, size), values.ravel()):
        for j, design in enumerate(designs):
            columns, built = design.with_values(state, moved, changed)
            built = built.reshape(len(columns), *values.shape)
            defined = np.isfinite(built).all(axis=0)
            if not defined.all():
                built[:, ~defined] = 0
                prior[~defined & (prior * defined).any(axis=1, keepdims=True)] = 0
            tried += [Tried(j, moved[::size], columns, built)] * bool(len(columns))
    return Candidates(rows, values, prior, tried)


def _from_fit(sampler: Sampler, rows: Ints, size: int, rng: Generator) -> tuple[Floats, Floats]:
    """Give each row's candidates and their prior weights: every level, or `size` draws."""
    state, step = sampler.state, sampler.step
    if isinstance(sampler.column, Labels):
        prior = sampler.probabilities(rows, rng)
        return np.tile(
            np.arange(prior.shape[1], dtype=float), (len(rows), 1)
        ), sampler.among_allowed(rows, prior)
    # With the current value among them, any number of candidates makes an exact Gibbs step.
    values = np.column_stack([state.values[step.name][rows], sampler.candidates(rows, rng, size)])
    if not step.is_constrained:
        return values, np.ones(values.shape)
    fine = allowed(state, step, rows, values)
    if not fine[:, 0].all():
        values[~fine[:, 0], 0] = sampler.draw(rows[~fine[:, 0]], rng)
        fine[:, 0] = True
    prior = fine * sampler.tilt(rows, values)
    return values, np.where(prior.any(axis=1, keepdims=True), prior, fine)


def with_derived(
    state: State, step: Step, rows: Ints, changed: Mapping[Hashable, Floats]
) -> dict[Hashable, Floats]:
    """Add to some `changed` columns what those that are derived within their rows would become."""
    table, changed = state.table, dict(changed)

    def current(name: Hashable) -> Floats:
        return changed[name] if name in changed else state.values[name][rows]

    for name, expression in step.derived.items():
        if not isinstance(expression, Shifted) and changed.keys() & expression.columns:
            computed = derived_values(table, name, expression, current)
            changed[name] = np.where(table.missing[name][rows], computed, current(name))
    return changed


def _moved(
    state: State, step: Step, rows: Ints, values: Floats
) -> Iterator[tuple[Ints, dict[Hashable, Floats]]]:
    """Yield the rows that candidates change, with the new values: theirs, and then other waves."""
    table, own = state.table, with_derived(state, step, rows, {step.name: values})

    def view(name: Hashable, windows: Ints) -> pd.Series:
        cells = state.values[name][windows]
        cells[len(cells) // 2] = own.get(name, cells[len(cells) // 2])
        return table.columns[name].view(cells.ravel())

    lags: dict[int, tuple[Ints, dict[Hashable, Floats]]] = {0: (rows, {})}
    for name, lag in ((n, each) for n, each in step.derived.items() if isinstance(each, Shifted)):
        for k, result in lag.around(rows, view):
            there, changed = lags.setdefault(k, (lag.shifts.rows[k][rows], {}))
            lagged, kept = table.columns[name].encode(result), state.values[name][there]
            changed[name] = np.where(table.missing[name][there] & (there >= 0), lagged, kept)
    for k, (there, changed) in lags.items():
        if k or changed:
            changed = with_derived(state, step, there, changed if k else own | changed)
        yield there, changed or own
