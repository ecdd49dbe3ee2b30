"""One chain of updates."""

from collections import Counter
from collections.abc import Hashable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.linalg import LinAlgError
from numpy.random import Generator

from supermice.arrays import Floats
from supermice.engine.sampler.compatible import Compatible
from supermice.engine.sampler.design import Designs
from supermice.engine.sampler.drawing import draw_column
from supermice.engine.sampler.fitting import Fitted, fit_column
from supermice.engine.sampler.passive import close, derive
from supermice.engine.sampler.state import State, starting_cells
from supermice.engine.sampler.tracing import partners, trace_of
from supermice.engine.spec.plan import Plan, Step
from supermice.exceptions import ImputationError, counting_fallbacks, report_fallback

Cells = Mapping[Hashable, Floats]
Events = Counter[tuple[Hashable, str]]


class Chain:
    """The current values under a plan, and the updates that move them.

    Parameters
    ----------
    cells : mapping
        Values for the missing cells. Columns that have none get their method's start.

    Attributes
    ----------
    events : Counter
        The fallbacks so far, by column and message.
    """

    def __init__(self, plan: Plan, cells: Cells, rng: Generator) -> None:
        table = plan.table
        starts = {
            step.name: starting_cells(table, step.name, step.method.start, rng)
            for step in plan.steps
            if step.name not in cells
        }
        self.plan = plan
        self.state = State(table, {**cells, **starts})
        self.designs = Designs(self.state, plan.scaling)
        self.events: Events = Counter()
        outcome = plan.outcome
        self._compatible = outcome and Compatible(plan, outcome, self.designs)
        for name, expression in plan.derived.items():
            if name in table.missing:
                derive(self.state, name, expression)

    @contextmanager
    def working_on(self, name: Hashable, place: str = "") -> Iterator[None]:
        """Count a column's fallbacks, and add the column and the `place` to any error."""
        try:
            with counting_fallbacks() as counts:
                yield
        except Exception as error:
            cause = f"{type(error).__name__}: {error}"
            raise ImputationError(f"Could not impute column {name!r}{place}. {cause}") from error
        for message, count in counts.items():
            self.events[name, message] += count

    def fit(self, step: Step, rng: Generator) -> list[Fitted]:
        """Fit a column's models and draw their parameters."""
        if self._compatible and step.name in self._compatible.unshifted:
            self.state.write(step.name, step.rows, self._compatible.unshifted.pop(step.name))
            self._follow(step)
        return fit_column(self.state, self.designs, step, rng)

    def draw(self, step: Step, fits: list[Fitted], rng: Generator) -> None:
        """Draw a column's missing cells, and bring up to date what follows from them."""
        if self._compatible and step.auxiliaries is not None:
            try:
                self._compatible.draw(step, fits, rng)
            except LinAlgError:
                report_fallback("the outcome model failed, and an ordinary draw took its place")
                step = next(other for other in self.plan.opening[0] if other.name == step.name)
                draw_column(self.state, self.designs, step, self.fit(step, rng), rng)
        else:
            draw_column(self.state, self.designs, step, fits, rng)
            if self._compatible and step in self.plan.opening[0]:
                self._compatible.fresh = True
        self._follow(step)

    def _follow(self, step: Step) -> None:
        for composition in step.compositions:
            close(self.state, composition)
        for name in step.derived:
            derive(self.state, name, self.plan.derived[name])

    def cells(self) -> dict[Hashable, Floats]:
        """Give the current values of all the missing cells."""
        return {name: self.state.cells(name) for name in self.plan.table.missing}


@dataclass(frozen=True)
class Ending:
    """What is kept of a chain.

    Attributes
    ----------
    trace : ndarray
        The statistics of the imputed cells, as ``(cycles, steps, 3)``.
    learners : list of tuple
        Column, learner, weight and risk, from the last cycle.
    """

    cells: Cells
    trace: Floats
    events: Events
    learners: list[tuple[Hashable, str, float, float]]


def run_chain(plan: Plan, seed: int, number: int, cycles: range, cells: Cells) -> Ending:
    """Run some cycles of chain `number`.

    Each update has a random stream of its own. So a chain can stop and go on anywhere, and a
    changed setting does not shift the random numbers of the other updates.
    """

    def stream(*place: int) -> Generator:
        return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(number, *place)))

    chain = Chain(plan, cells, stream())
    trace, partner = np.empty((len(cycles), len(plan.steps), 3)), partners(plan)
    learners: list[Any] = []
    for cycle, moments in zip(cycles, trace, strict=True):
        place = f" in cycle {cycle + 1} of imputation {number + 1}"
        for j, step in enumerate(plan.cycle(cycle)):
            rng = stream(cycle, j)
            with chain.working_on(step.name, place):
                fits = chain.fit(step, rng)
                chain.draw(step, fits, rng)
            moments[j] = trace_of(chain.state, step, partner)
            if cycle == cycles[-1] and fits:
                largest = max(fits, key=lambda fitted: len(fitted.rows)).fit
                report: Any = getattr(largest, "learners", dict)()
                learners += [(step.name, label, *figures) for label, figures in report.items()]
            del fits  # Two columns' fits need not be in memory at once.
    return Ending(chain.cells(), trace, chain.events, learners)
