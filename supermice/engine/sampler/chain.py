"""One chain of updates."""

import copy
import itertools
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.random import Generator

from supermice.arrays import Floats, Ints
from supermice.engine.record.record import STATISTICS
from supermice.engine.sampler.design import Designs, Scaling
from supermice.engine.sampler.fitting import Fitted, Tuned, main_fit, tune_column
from supermice.engine.sampler.passive import derive_all
from supermice.engine.sampler.rejection import RowRejection
from supermice.engine.sampler.state import Checkpoint, State, starting_cells
from supermice.engine.sampler.tracing import partners, trace_of
from supermice.engine.sampler.updates import Update
from supermice.engine.spec.table import Table
from supermice.exceptions import ImputationError, counting_fallbacks
from supermice.formula import Expression
from supermice.rules.base import Rule

PILOT = " in the pilot chain"

#: The numbers of the pilot's stream and of the resamples', which no chain has.
PILOT_STREAM, RESAMPLE_STREAM = 2**32 - 1, 2**32 - 2


def stream(seed: int, *place: int) -> Generator:
    """Give the random numbers of one place in a run."""
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=place))


def cycle_streams(seed: int, number: int, cycle: int) -> Iterator[Generator]:
    """Give the random numbers of each update in one cycle of a chain."""
    return (stream(seed, number, cycle, j) for j in itertools.count())


@dataclass(frozen=True, eq=False)
class Transition:
    """What moves a chain from one cycle to the next.

    Attributes
    ----------
    derived : mapping
        The expression of each derived column, after those that it reads.
    updates : tuple of Update
        Those of one cycle, in the visit sequence.
    opening : tuple of tuple
        The updates of the first cycles, where those differ. They visit the same columns.
    """

    table: Table
    derived: Mapping[Hashable, Expression]
    scaling: Scaling
    updates: tuple[Update, ...]
    rules: Sequence[Rule] = ()
    opening: tuple[tuple[Update, ...], ...] = ()

    @property
    def opens_exactly(self) -> bool:
        """Whether one ordinary cycle is enough, before any pilot, to start the compatible ones."""
        return len(self.opening) == 1

    @property
    def opening_after_pilot(self) -> int:
        """The number of opening cycles of a chain that starts from the pilot."""
        return min(len(self.opening), 1)

    def of_cycle(self, number: int) -> tuple[Update, ...]:
        """Give the updates of a cycle, counted from 0."""
        return self.opening[number] if number < len(self.opening) else self.updates


class Chain:
    """A state, and the transition that moves it. A column that `start` lacks starts afresh."""

    def __init__(
        self, transition: Transition, start: Checkpoint, rng: Generator, counts: Ints | None = None
    ) -> None:
        table, cells = transition.table, dict(start.cells)
        for step in (update.step for update in transition.updates):
            if step.name not in cells:
                cells[step.name] = starting_cells(table, step.name, step.method.start, rng)
        self.transition = transition
        self.state = State(table, cells, copy.deepcopy(start.memory), counts)
        self.state.at_start = table.missing.keys() - start.cells.keys()
        self.designs = Designs(self.state, transition.scaling)
        derive_all(self.state, transition.derived)

    @contextmanager
    def _working_on(self, name: Hashable, place: str) -> Iterator[None]:
        """Count a column's fallbacks, and add the column and the `place` to any error."""
        try:
            with counting_fallbacks() as counts:
                yield
        except Exception as error:
            cause = f"{type(error).__name__}: {error}"
            raise ImputationError(f"Could not impute column {name!r}{place}. {cause}") from error
        for message, count in counts.items():
            self.state.memory.events[name, message] += count

    def fit(self, update: Update, rng: Generator, place: str = "") -> list[Fitted]:
        """Fit a column's models and draw their parameters."""
        with self._working_on(update.step.name, place):
            return update.fit(self.state, self.designs, rng)

    def tune(self, update: Update, rng: Generator) -> list[Tuned]:
        """Tune a column's models on the current values."""
        with self._working_on(update.step.name, PILOT):
            return tune_column(self.state, self.designs, update.step, rng)

    def draw(self, update: Update, fits: list[Fitted], rng: Generator, place: str = "") -> None:
        """Draw a column's missing cells from its fits."""
        with self._working_on(update.step.name, place):
            update.draw(self.state, self.designs, fits, rng)

    def cycle(
        self, streams: Iterator[Generator], place: str = ""
    ) -> Iterator[tuple[Update, list[Fitted]]]:
        """Run the next cycle, and yield each update with its fits when it is done."""
        memory, rejection = self.state.memory, RowRejection(self.state, self.transition.rules)
        updates = self.transition.of_cycle(memory.cycles)
        for update, rng in zip(updates, streams, strict=False):
            fits = self.fit(update, rng, place)
            self.draw(update, fits, rng, place)
            yield update, fits
            del fits  # Two columns' fits need not be in memory at once.
        if rejection.apply([update.step for update in updates]):
            derive_all(self.state, self.transition.derived)
        memory.broken = rejection.broken()
        memory.cycles += 1


@dataclass(frozen=True)
class ChainResult:
    """What is kept of some cycles of a chain.

    Attributes
    ----------
    trace : ndarray
        The statistics of the imputed cells, as ``(cycles, updates, statistics)``.
    learners : list of tuple
        Column, learner, weight and risk, from the last cycle.
    """

    checkpoint: Checkpoint
    trace: Floats
    learners: list[tuple[Hashable, str, float, float]]


def run_chain(
    transition: Transition,
    seed: int,
    number: int,
    start: Checkpoint,
    stop: int,
    counts: Callable[[int], Ints] | None,
    tick: Callable[[int], object],
) -> ChainResult:
    """Run chain `number` on from `start` until it has had `stop` cycles.

    Each update has a random stream of its own. So a chain can stop and go on anywhere, and a
    changed setting does not shift the random numbers of the other updates.
    """
    chain, cycles = (
        Chain(transition, start, stream(seed, number), counts(number) if counts else None),
        range(start.memory.cycles, stop),
    )
    partner = partners(transition.table, [update.step for update in transition.updates])
    trace, learners = [], []
    for cycle in cycles:
        kept, place = cycle == stop - 1, f" in cycle {cycle + 1} of imputation {number + 1}"
        for update, fits in chain.cycle(cycle_streams(seed, number, cycle), place):
            trace.append(trace_of(chain.state, update.step, partner))
            if kept:
                learners += [(update.step.name, *row) for row in _learners(fits)]
            del fits
            tick(1)
    shape = (len(cycles), len(transition.updates), len(STATISTICS))
    return ChainResult(chain.state.checkpoint(), np.reshape(trace, shape), learners)


def _learners(fits: list[Fitted]) -> list[tuple[str, float, float]]:
    """Give the learners of the fit that serves the most rows. A user's fit need not have any."""
    largest = main_fit(fits).fit if fits else None
    report: Any = getattr(largest, "learners", dict)()
    return [(label, *figures) for label, figures in report.items()]
