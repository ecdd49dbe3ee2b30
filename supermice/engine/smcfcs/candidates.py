"""Candidates for a covariate's missing cells, from its own model."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np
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


@dataclass(frozen=True)
class Candidates:
    """Values for some rows, ``(rows, size)``, with their weights before the outcomes are seen.

    Attributes
    ----------
    tried : list of tuple
        For each equation, the design columns that rest on the covariate, and their values for
        each candidate as ``(columns, rows, size)``.
    """

    rows: Ints
    values: Floats
    prior: Floats
    tried: list[tuple[Ints, Floats]]

    def only(self, keep: Bools) -> "Candidates":
        tried = [(columns, values[:, keep]) for columns, values in self.tried]
        return Candidates(self.rows[keep], self.values[keep], self.prior[keep], tried)

    def weigh(self, equations: Sequence[EquationSampler]) -> Floats:
        """Multiply the prior by the likelihoods of the outcomes."""
        log = np.where(self.prior > 0, 0, -np.inf)
        for equation, tried in zip(equations, self.tried, strict=True):
            log += equation.log_likelihood(self.rows, *tried)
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
    state, repeated = samplers[0].state, np.repeat(rows, values.shape[1])
    changed = with_derived(state, samplers[0].step, repeated, values.ravel())
    tried = []
    for design in designs:
        columns, built = design.with_values(state, repeated, changed)
        built = built.reshape(len(columns), *values.shape)
        defined = np.isfinite(built).all(axis=0)
        if not defined.all():
            built[:, ~defined] = 0
            prior[~defined & (prior * defined).any(axis=1, keepdims=True)] = 0
        tried.append((columns, built))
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
    return values, fine.astype(float)


def with_derived(state: State, step: Step, rows: Ints, values: Floats) -> dict[Hashable, Floats]:
    """Give the candidates, and what the columns that are derived from them would become."""
    table, changed = state.table, {step.name: values}

    def current(name: Hashable) -> Floats:
        return changed[name] if name in changed else state.values[name][rows]

    for name, expression in step.derived.items():
        if not isinstance(expression, Shifted):
            computed = derived_values(table, name, expression, current)
            changed[name] = np.where(table.missing[name][rows], computed, current(name))
    return changed
