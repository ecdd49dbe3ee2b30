"""Draw a covariate compatibly with the analysis models.

A missing covariate has the density p(x | other covariates) p(outcomes | x, other covariates)
(Bartlett, Seaman, White and Carpenter 2015). The column's own method, fitted without the outcomes,
proposes candidates. One of them, or the current value, is picked by the outcomes' likelihood.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator

from supermice.arrays import Floats
from supermice.columns import Labels
from supermice.engine.sampler.constraints import allowed, draw_in_tail
from supermice.engine.sampler.design import Designs
from supermice.engine.sampler.drawing import Sampler, draw_column, pick, shifted, shifted_weights
from supermice.engine.sampler.fitting import NUMERICAL, Fitted, fit_column, main_fit
from supermice.engine.sampler.passive import with_derived
from supermice.engine.sampler.state import State
from supermice.engine.sampler.updates import Update
from supermice.engine.smcfcs.candidates import Candidates, among_defined, propose
from supermice.engine.smcfcs.correction import Hidden
from supermice.engine.smcfcs.equation import Equation, EquationSampler
from supermice.engine.spec.steps import Predictors, Step, without_delta
from supermice.exceptions import report_fallback
from supermice.numerics.summaries import effective_size

N_CANDIDATES = 16
#: The share of rows that get more candidates, and how many. Their outcomes call for a value that
#: is rare in the covariate model, and such rows weigh most in the analysis.
HARD_SHARE = 0.1
N_HARD_CANDIDATES = 160
#: The outcome model is cheap beside the covariate's, so it is drawn this often for each proposal.
N_SWEEPS = 4
_TURNS_A_DRAW = 3
#: The last so many sweeps are corrected. After one, some cells still have an uncorrected value.
_CORRECTED_SWEEPS = 2
#: The candidates for a whole group's value.
N_GROUP_CANDIDATES = 40


@dataclass(frozen=True, eq=False)
class CompatibleUpdate(Update):
    """The update of a covariate. The parts of `step` model it without the outcomes.

    Attributes
    ----------
    equations : tuple of Equation
        Those in which it is a covariate.
    auxiliaries : tuple of Predictors
        For each, the columns that predict the covariate but are not in the equation.
    ordinary : Step
        What is drawn instead if an outcome model fails.
    shifted : tuple of Update
        Those of the other covariates with a delta. It sees them as they were before the shift, or
        it would make up for that, and the two would drive each other apart from cycle to cycle.
    """

    equations: tuple[Equation, ...]
    auxiliaries: tuple[Predictors, ...]
    ordinary: Step
    shifted: tuple[Update, ...] = ()

    def fit(self, state: State, designs: Designs, rng: Generator) -> list[Fitted]:
        step = self.step
        if step.name in state.memory.unshifted:
            state.write(step.name, step.rows, state.memory.unshifted.pop(step.name))
            self.propagate(state)
        with self._before_shifts(state):
            return fit_column(state, designs, step, rng)

    def draw(self, state: State, designs: Designs, fits: list[Fitted], rng: Generator) -> None:
        with self._before_shifts(state):
            self._draw(state, designs, fits, rng)

    @contextmanager
    def _before_shifts(self, state: State) -> Iterator[None]:
        def swap() -> None:
            kept = state.memory.unshifted
            for other in (own for own in self.shifted if own.step.name in kept):
                name, rows = other.step.name, other.step.rows
                values, kept[name] = kept[name], state.values[name][rows]
                state.write(name, rows, values)
                other.propagate(state)

        swap()
        try:
            yield
        finally:
            swap()

    def _draw(self, state: State, designs: Designs, fits: list[Fitted], rng: Generator) -> None:
        try:
            with np.errstate(all="ignore"):
                weighed = self._sweep(state, designs, fits, rng)
        except NUMERICAL:
            report_fallback("the outcome model failed, and an ordinary draw took its place")
            self._draw_ordinarily(state, designs, rng)
        else:
            if self._remember_unshifted(state):
                for pool, weights in weighed:
                    self._shift(
                        Sampler(state, designs, self.step, main_fit(fits)), pool, weights, rng
                    )
        self.propagate(state)

    def _sweep(
        self, state: State, designs: Designs, fits: list[Fitted], rng: Generator
    ) -> list[tuple[Candidates, Floats]]:
        """Draw the outcome models and pick candidates, in turn. Give the last weights."""
        name, rows, equations = self.step.name, self.step.rows, self._samplers(state, designs)
        samplers = [Sampler(state, designs, without_delta(self.step), fitted) for fitted in fits]
        last: list[tuple[Candidates, Floats]] = []
        hidden, tilt = Hidden.of(samplers, equations, rng), None
        for number, turn in enumerate(designs.turns(self.step, rng)):
            own = rows if turn is None else rows[turn[rows]]
            pools = [propose(samplers, self.equations, own, N_CANDIDATES, rng)]
            # With turns, the models are drawn between some of them instead.
            sweeps = N_SWEEPS if turn is None else 1
            for sweep in range(sweeps):
                if number % _TURNS_A_DRAW == 0:
                    for equation in equations:
                        equation.draw_model(rng)
                    if hidden and sweep >= sweeps - _CORRECTED_SWEEPS:
                        tilt = hidden.draw_tilt(equations, rng)
                if not sweep and state.table.columns[name].kind == "numeric":
                    pools = self._widen(samplers, pools[0], pools[0].weigh(equations), rng)
                weighed = [(p, p.weigh(equations, tilt(p) if tilt else 0)) for p in pools]
                for pool, weights in weighed:
                    picked = pick(weights, rng)
                    state.write(name, pool.rows, pool.values[picked][:, 0])
                    pool.write(picked[1][:, 0], equations)
            last += weighed
        return last

    def _samplers(self, state: State, designs: Designs) -> list[EquationSampler]:
        everyone, first = np.arange(state.table.n_rows), not state.memory.estimates
        return [
            EquationSampler(
                equation, state, designs[own].matrix(everyone), (self.step.name, j), first
            )
            for j, (equation, own) in enumerate(zip(self.equations, self.auxiliaries, strict=True))
        ]

    def _widen(
        self, samplers: Sequence[Sampler], pool: Candidates, weights: Floats, rng: Generator
    ) -> list[Candidates]:
        """Give more candidates to the rows whose weight is on the fewest."""
        effective = effective_size(weights)
        hard = effective < np.quantile(effective, HARD_SHARE)
        if not hard.any():
            return [pool]
        more = propose(samplers, self.equations, pool.rows[hard], N_HARD_CANDIDATES, rng)
        return [pool.only(~hard), more]

    def _remember_unshifted(self, state: State) -> bool:
        """Keep the draws if a delta is to shift them, and say whether one is."""
        step = self.step
        if step.imputer.delta is not None:
            state.memory.unshifted[step.name] = state.values[step.name][step.rows]
        return step.imputer.delta is not None

    def _draw_ordinarily(self, state: State, designs: Designs, rng: Generator) -> None:
        fits = fit_column(state, designs, self.ordinary, rng)
        draw_column(state, designs, without_delta(self.ordinary), fits, rng)
        if self._remember_unshifted(state):
            draw_column(state, designs, self.ordinary, fits, rng)

    def _shift(self, sampler: Sampler, pool: Candidates, weights: Floats, rng: Generator) -> None:
        state, step, values = sampler.state, self.step, pool.values
        column, delta = state.table.columns[step.name], step.imputer.delta
        assert delta is not None
        if isinstance(column, Labels):
            kept = shifted_weights(column, weights, delta)
        else:
            values = shifted(column, values, delta, rng)
            kept = sampler.tilt(pool.rows, values, weights) * allowed(
                state, step, pool.rows, values
            )
        drawn = values[pick(kept, rng)][:, 0]
        if (beyond := ~kept.any(axis=1)).any():
            rejected = values[beyond][pick(weights[beyond], rng, N_CANDIDATES)]
            drawn[beyond] = draw_in_tail(state, step, pool.rows[beyond], rejected, None, rng)
        state.write(step.name, pool.rows, drawn)


@dataclass(frozen=True, eq=False)
class GroupUpdate(CompatibleUpdate):
    """The update of a covariate that has one value for each group of a nested level.

    A candidate is weighed by the likelihood of all the group's rows, under the mixed model or
    the conditional logit.
    """

    def _sweep(
        self, state: State, designs: Designs, fits: list[Fitted], rng: Generator
    ) -> list[tuple[Candidates, Floats]]:
        step, level = self.step, self.step.level
        assert level is not None and level.nested is not None
        samplers = [Sampler(state, designs, without_delta(step), fitted) for fitted in fits]
        sources = np.concatenate([fitted.rows for fitted in fits])
        pool = propose(samplers, [], sources, N_GROUP_CANDIDATES, rng)
        rows, places = level.members(pool.rows)
        log, defined = np.zeros(pool.values.shape), np.ones(pool.values.shape, dtype=bool)
        for equation, sampler in zip(self.equations, self._samplers(state, designs), strict=True):
            moving = equation.design.positions(lambda t: {step.name, *step.derived} & {*t.columns})
            weigh = sampler.group_weigher(level, moving.tolist(), rng)
            for j, values in enumerate(pool.values[places].T):
                changed = with_derived(state, step, rows, {step.name: values}, lags=True)
                tried = equation.tried(state, rows, changed, 1)
                log[:, j] += weigh(tried)[pool.rows]
                defined[places[np.isin(rows, tried.rows[~tried.defined[:, 0]])], j] = False
        pool = replace(pool, prior=among_defined(pool.prior, defined))
        weights = pool.posterior(log)
        state.write(step.name, pool.rows, pool.values[pick(weights, rng)][:, 0])
        return [(pool, weights)]


def with_shifts_apart(updates: Sequence[Update]) -> tuple[Update, ...]:
    """Tell each compatible update of the others that have a delta, unless a limit ties the two."""
    compatible = [own for own in updates if isinstance(own, CompatibleUpdate)]

    def shifted(step: Step) -> Iterator[Update]:
        for other in (own for own in compatible if own.step.imputer.delta is not None):
            if not (other.step is step or other.step.bears_on(step) or step.bears_on(other.step)):
                yield other

    return tuple(
        replace(own, shifted=(*shifted(own.step),)) if isinstance(own, CompatibleUpdate) else own
        for own in updates
    )
