"""Run the chains, in one process or many, to the same result."""

from collections.abc import Callable, Hashable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from importlib.metadata import version
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from supermice.arrays import Floats, Ints
from supermice.engine.pilot import needs_pilot, run_pilot
from supermice.engine.plan.plan import Plan
from supermice.engine.record import Notice, Record, Topic
from supermice.engine.record.notices import warn_of_fallbacks
from supermice.engine.record.record import STATISTICS
from supermice.engine.sampler.chain import Transition, run_chain
from supermice.engine.sampler.mixing import unmixed
from supermice.engine.sampler.state import Checkpoint, filled_cells
from supermice.engine.spec.regression import record_of
from supermice.engine.workers import Workers
from supermice.rules.relations import FixedValueRule, Order

VERSION = version("supermice")
DEFAULT_IMPUTATIONS = 20
#: The cycles of a chain from a random start, and of one that starts from the pilot.
DEFAULT_CYCLES, CYCLES_AFTER_PILOT = 10, 5
#: The compatible cycles that follow one exact ordinary pass: they have only a short way to go.
COMPATIBLE_CYCLES = 3
MAX_CYCLES = 50
#: A shift of so many standard errors costs a 95% interval a tenth of a point of coverage.
_HARMLESS = 0.1


def planned_record(plan: Plan, seed: int) -> Record:
    """Give what holds for any rows that a plan's models fill."""
    return Record(
        plan.methods,
        plan.columns,
        notices=plan.notices,
        groups=plan.groups,
        survey=plan.survey,
        rules=tuple(str(r) for r in plan.rules if isinstance(r, Order | FixedValueRule)),
        seeds=[seed],
        version=VERSION,
    )


class Ends(NamedTuple):
    """The last states of some chains, their traces and learners, and the columns still unmixed."""

    checkpoints: list[Checkpoint]
    traces: Floats
    learners: list[Any]
    slow: list[Hashable]


@dataclass(frozen=True, eq=False)
class Run:
    """A plan and a seed: all that is needed to make any number of imputations.

    Attributes
    ----------
    n_iter : int, optional
        The number of cycles. If None, chains that have plainly not mixed run on.
    counts : callable, optional
        Gives the bootstrap resample from which a chain learns, by the chain's number.
    """

    plan: Plan
    seed: int
    n_iter: int | None
    counts: Callable[[int], Ints] | None = None
    _pilot: list[tuple[Transition, Checkpoint]] = field(default_factory=list)

    def __call__(
        self, numbers: range, n_jobs: int | None, progress: bool | None
    ) -> tuple[dict[Hashable, pd.Series], Record]:
        """Run the chains `numbers`, and give their imputed cells, set after set, and the record."""
        plan = self.plan
        with Workers(n_jobs, progress) as workers:
            workers.expect(len(numbers) * self.first_cycles() * len(plan.steps))
            transition, start = self.start(workers)
            ends, traces, learners, slow = self.to_the_end(
                transition, dict.fromkeys(numbers, start), workers
            )
        filled = [filled_cells(plan.table, end.cells) for end in ends]
        for end in ends:
            end.cells.clear()
        cells = {n: np.concatenate([own.pop(n) for own in filled]) for n in plan.table.filled}
        record = replace(
            planned_record(plan, self.seed),
            notices=(
                *plan.notices,
                *self._on_mixing(traces.shape[1], slow),
                *self._on_range(cells),
            ),
            analyses=tuple(record_of(spec) for spec in plan.analyses if spec.compatible),
            learners=learners,
            events=[
                (i, *key, count)
                for i, end in enumerate(ends)
                for key, count in end.memory.fallbacks.items()
            ],
            traced=tuple(step.name for step in plan.steps),
            traces=traces,
            one_pass=plan.one_pass,
            pilot=self._has_pilot,
            time=plan.time,
            time_stated=plan.settings.time is not None,
            harmless=self._harmless,
        )
        warn_of_fallbacks(record.fallbacks())
        return {name: plan.table.decode(name, own) for name, own in cells.items()}, record

    def to_the_end(
        self, transition: Transition, starts: Mapping[int, Checkpoint], workers: Workers
    ) -> Ends:
        """Run some chains from their `starts`, and on while they have plainly not mixed."""
        chains, cycles = dict(starts), range(self.first_cycles())
        steps = [update.step for update in transition.updates]
        harmless = [step.name in self._harmless for step in steps]
        traces = np.empty((len(chains), 0, len(steps), len(STATISTICS)))
        while True:
            added, learners = [], []
            tasks = [
                (transition, self.seed, *chain, cycles.stop, self.counts)
                for chain in chains.items()
            ]
            for i, (number, ending) in enumerate(
                zip(starts, workers.map(run_chain, tasks), strict=True)
            ):
                chains[number] = ending.checkpoint
                added.append(ending.trace)
                learners += [(i, *row) for row in ending.learners]
            traces = np.concatenate([traces, np.array(added)], axis=1)
            # The chains of different resamples are meant to stay apart.
            judged = np.flatnonzero(False if self.counts else unmixed(traces, harmless))
            slow = [steps[j].name for j in judged]
            if not slow or self.n_iter is not None or cycles.stop >= MAX_CYCLES:
                return Ends(list(chains.values()), traces, learners, slow)
            cycles = range(cycles.stop, min(2 * cycles.stop, MAX_CYCLES))
            workers.expect(len(chains) * len(cycles) * len(steps))

    @cached_property
    def _harmless(self) -> tuple[Hashable, ...]:
        """The columns whose imputed cells, each off by an SD, would hardly shift their means."""
        observed, steps = self.plan.table.observed, self.plan.steps
        return tuple(
            s.name for s in steps if len(s.rows) <= _HARMLESS * len(observed(s.name)) ** 0.5
        )

    @property
    def _has_pilot(self) -> bool:
        return bool(self.counts) or needs_pilot(self.plan.transition)

    def first_cycles(self) -> int:
        """Count the cycles that every chain has, before any runs on."""
        if self.plan.one_pass:
            return 1
        transition, has_pilot = self.plan.transition, self._has_pilot
        opening = transition.opening_after_pilot if has_pilot else len(transition.opening)
        is_grouped = self.counts or any(step.is_grouped for step in self.plan.steps)
        default = CYCLES_AFTER_PILOT + opening if has_pilot else DEFAULT_CYCLES
        if transition.opens_exactly and not is_grouped:
            default = opening + COMPATIBLE_CYCLES
        return max(self.n_iter or default, opening + 1)

    def start(self, workers: Workers) -> tuple[Transition, Checkpoint]:
        """Give the transition and the state with which every chain starts."""
        transition = self.plan.transition
        if not self._pilot and self._has_pilot:
            self._pilot.append(run_pilot(transition, self.seed, workers))
        return self._pilot[0] if self._pilot else (transition, Checkpoint())

    def _on_range(self, cells: Mapping[Hashable, Floats]) -> Iterator[Notice]:
        """Yield a notice of imputed numbers that are further from the observed than those span."""
        table, found = self.plan.table, []
        for step in (step for step in self.plan.steps if step.name in cells):
            # Bounds may leave one side open.
            asked = replace(step.imputer, bounds=None).changes_draws or step.method.needs_bounds
            if step.name in table.reach and len(table.observed(step.name)) >= 30 and not asked:
                (low, high), drawn = table.reach[step.name], cells[step.name]
                if ((drawn < low) | (drawn > high)).any():
                    found.append(step.name)
        if found:
            yield Notice(Topic.FAR_OUT, columns=found)

    def _on_mixing(self, cycles: int, slow: list[Hashable]) -> Iterator[Notice]:
        if slow:
            yield Notice(Topic.UNMIXED, cycles=cycles, columns=slow)
        elif cycles > (first := self.first_cycles()):
            yield Notice(Topic.RAN_ON, first=first, cycles=cycles)
