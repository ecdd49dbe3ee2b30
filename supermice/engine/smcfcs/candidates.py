"""Candidates for a covariate's missing cells, from its own model."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.random import Generator

from supermice.arrays import Bools, Floats, Ints
from supermice.columns import Labels
from supermice.engine.sampler.constraints import allowed
from supermice.engine.sampler.drawing import Sampler
from supermice.engine.sampler.passive import as_written, encode_result, with_derived
from supermice.engine.sampler.state import State
from supermice.engine.smcfcs.equation import Equation, EquationSampler, Tried
from supermice.engine.spec.steps import Step
from supermice.formula.shifts import Shifted


@dataclass(frozen=True)
class Candidates:
    """Values for some rows, ``(rows, size)``, with their weights before the outcomes are seen.

    Each of the `tried` comes with the number of its equation.
    """

    rows: Ints
    values: Floats
    prior: Floats
    tried: list[tuple[int, Tried]]

    def only(self, keep: Bools) -> "Candidates":
        tried = [(j, own.only(keep)) for j, own in self.tried]
        return Candidates(self.rows[keep], self.values[keep], self.prior[keep], tried)

    def in_equation(self, number: int) -> list[Tried]:
        """List what they make of one equation."""
        return [own for j, own in self.tried if j == number]

    def write(self, picked: Ints, equations: Sequence[EquationSampler]) -> None:
        """Put each row's `picked` candidate into the equations."""
        for j, own in self.tried:
            equations[j].write(own, picked)

    def weigh(self, equations: Sequence[EquationSampler], tilt: Floats | float = 0.0) -> Floats:
        """Multiply the prior by the likelihoods of the outcomes, with `tilt` added to their log."""
        logs = (equations[j].log_likelihood(own) for j, own in self.tried)
        return self.posterior(sum(logs) + tilt)

    def posterior(self, log_likelihood: Floats | float) -> Floats:
        """Give the weights, up to a factor for each row. If none is possible, give the prior."""
        log = np.where(self.prior > 0, log_likelihood, -np.inf)
        best = log.max(axis=1, keepdims=True)
        return np.where(np.isfinite(best), self.prior * np.exp(log - best), self.prior)


def propose(
    samplers: Sequence[Sampler],
    equations: Sequence[Equation],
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
        for j, equation in enumerate(equations):
            own = equation.tried(state, moved, changed, size)
            if not (defined := own.defined).all():
                own.values[:, ~defined] = 0
                prior = among_defined(prior, defined)
            tried += [(j, own)] * bool(len(own.columns) or own.response)
    return Candidates(rows, values, prior, tried)


def among_defined(prior: Floats, defined: Bools) -> Floats:
    """Rule out the candidates that leave a term undefined, unless all of a row's do."""
    return np.where(defined | ~(prior * defined).any(axis=1, keepdims=True), prior, 0)


def _from_fit(sampler: Sampler, rows: Ints, size: int, rng: Generator) -> tuple[Floats, Floats]:
    """Give each row's candidates and their prior weights: every level, or `size` draws."""
    state, step = sampler.state, sampler.step
    if isinstance(sampler.column, Labels):
        prior = sampler.probabilities(rows, rng)
        return sampler.levels(rows), sampler.among_allowed(rows, prior)
    # With the current value among them, a fixed number of candidates makes a valid Gibbs step.
    values = np.column_stack([state.values[step.name][rows], sampler.candidates(rows, rng, size)])
    if not step.is_constrained:
        return values, np.ones(values.shape)
    fine = allowed(state, step, rows, values)
    if not fine[:, 0].all():
        values[~fine[:, 0], 0] = sampler.draw(rows[~fine[:, 0]], rng)
        fine[:, 0] = True
    prior = fine * sampler.tilt(rows, values)
    return values, np.where(prior.any(axis=1, keepdims=True), prior, fine)


def _moved(
    state: State, step: Step, rows: Ints, values: Floats
) -> Iterator[tuple[Ints, dict[Hashable, Floats]]]:
    """Yield the rows that candidates change, with the new values: theirs, and then other waves."""
    table, own = state.table, with_derived(state, step, rows, {step.name: values})

    def view(name: Hashable, windows: Ints, middle: int) -> pd.Series:
        cells = state.values[name][windows]
        cells[middle] = own.get(name, cells[middle])
        return table.columns[name].view(cells.ravel())

    lags: dict[int, tuple[Ints, dict[Hashable, Floats]]] = {0: (rows, {})}
    shifted = ((n, e.whole or e) for n, e in step.derived.items() if isinstance(e, Shifted))
    for name, lag in shifted:
        for k, result in lag.around(rows, view):
            there, changed = lags.setdefault(k, (lag.shifts.rows[k][rows], {}))
            lagged = encode_result(table.columns[name], result, None)
            kept = state.values[name][there]
            changed[name] = np.where(there >= 0, as_written(table, name, there, lagged, kept), kept)
    for k, (there, changed) in lags.items():
        if k or changed:
            changed = with_derived(state, step, there, changed if k else own | changed)
        yield there, changed or own
