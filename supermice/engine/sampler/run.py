"""Run independent chains, in one process or many, to the same result."""

import sys
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, replace
from functools import cache
from importlib.metadata import version

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from threadpoolctl import ThreadpoolController
from tqdm import tqdm

from supermice.arrays import Floats
from supermice.engine.record import Record, warn_of
from supermice.engine.sampler.chain import Cells, Ending, run_chain
from supermice.engine.sampler.mixing import unmixed
from supermice.engine.spec.plan import Plan
from supermice.methods.base import Method
from supermice.methods.registry import options_of

DEFAULT_CYCLES = 10
COMPATIBLE_CYCLES = 3
MAX_CYCLES = 50


@cache
def thread_pools() -> ThreadpoolController:
    """Find the BLAS and OpenMP libraries, which takes too long to repeat for every chain."""
    return ThreadpoolController()


@cache
def _version() -> str:
    return version("supermice")


def _run_chain(plan: Plan, seed: int, number: int, cycles: range, cells: Cells) -> Ending:
    # The rounding of a product depends on the number of threads, and so would the draws.
    with thread_pools().limit(limits=1):
        return run_chain(plan, seed, number, cycles, cells)


@dataclass(frozen=True, eq=False)
class Run:
    """A plan and a seed: all that is needed to make any number of imputations.

    Attributes
    ----------
    n_iter : int, optional
        The number of cycles. If None, chains that have plainly not mixed run on.
    """

    plan: Plan
    seed: int
    n_iter: int | None

    def __call__(
        self, numbers: range, n_jobs: int | None, progress: bool | None
    ) -> tuple[dict[Hashable, pd.Series], Record]:
        """Run the chains `numbers`, and give their imputed cells, set after set, and the record."""
        plan = self.plan
        cells = {n: np.empty((len(numbers), gaps.sum())) for n, gaps in plan.table.missing.items()}
        cycles = range(self._first_cycles())
        traces = np.empty((len(numbers), 0, len(plan.steps), 3))
        events = []
        while True:
            pieces, learners = [], []
            for i, ending in enumerate(self._chains(numbers, cycles, cells, n_jobs, progress)):
                for name, values in ending.cells.items():
                    cells[name][i] = values
                pieces.append(ending.trace)
                learners += [(i, *row) for row in ending.learners]
                events += [(i, *key, count) for key, count in ending.events.items()]
            traces = np.concatenate([traces, np.array(pieces)], axis=1)
            slow = [step.name for step, bad in zip(plan.steps, unmixed(traces), strict=True) if bad]
            if not slow or self.n_iter is not None or cycles.stop >= MAX_CYCLES:
                break
            cycles = range(cycles.stop, min(2 * cycles.stop, MAX_CYCLES))
        record = replace(self._record(traces, slow), learners=learners, events=events)
        record.notes.extend(self._far_out(cells))
        warn_of(record.fallbacks())
        return {n: plan.table.columns[n].decode(v.ravel()) for n, v in cells.items()}, record

    def _first_cycles(self) -> int:
        plan = self.plan
        if plan.one_pass:
            return 1
        # After one exact ordinary pass, compatible steps have only a short way to go.
        default = 1 + COMPATIBLE_CYCLES if len(plan.opening) == 1 else DEFAULT_CYCLES
        return max(self.n_iter or default, len(plan.opening) + 1)

    def _chains(
        self, numbers: range, cycles: range, cells: Cells, n_jobs: int | None, progress: bool | None
    ) -> Iterator[Ending]:
        tasks = (
            delayed(_run_chain)(
                self.plan,
                self.seed,
                number,
                cycles,
                {name: values[i] for name, values in cells.items()} if cycles.start else {},
            )
            for i, number in enumerate(numbers)
        )
        endings = Parallel(n_jobs=n_jobs, return_as="generator")(tasks)
        if progress or (progress is None and _is_interactive()):
            label = f"Imputing, cycles {cycles.start + 1}-{cycles.stop}"
            delay = 0 if progress else 2
            return iter(tqdm(endings, label, len(numbers), leave=False, unit="set", delay=delay))
        return iter(endings)

    def _record(self, traces: Floats, slow: list[Hashable]) -> Record:
        plan = self.plan
        return Record(
            methods=plan.methods,
            plan=plan.rows(),
            traced=tuple(step.name for step in plan.steps),
            traces=traces,
            one_pass=plan.one_pass,
            options={step.name: _options(step.main.method) for step in plan.steps},
            compatible=tuple(step.name for step in plan.steps if step.auxiliaries),
            compatible_with=plan.outcome.analysis.formula if plan.outcome else "",
            notes=[*plan.notes, *self._mixing_notes(traces.shape[1], slow)],
            seeds=[self.seed],
            version=_version(),
        )

    def _far_out(self, cells: Cells) -> Iterator[str]:
        """Yield a note on imputed numbers that are further from the observed than those span."""
        table, found = self.plan.table, []
        for step in self.plan.steps:
            seen, drawn = table.observed(step.name), cells[step.name]
            asked = step.imputer.delta or step.imputer.where or step.method.needs_bounds
            if table.columns[step.name].kind == "numeric" and len(seen) >= 30 and not asked:
                low, high = seen.min(), seen.max()
                if max(low - drawn.min(), drawn.max() - high) > high - low:
                    found.append(step.name)
        if found:
            yield (
                f"Some imputed values of {_listed(found)} lie far outside the observed range. If "
                "those rows can have no value, leave them out or use where=; else set bounds=."
            )

    def _mixing_notes(self, cycles: int, slow: list[Hashable]) -> Iterator[str]:
        if slow:
            yield (
                f"The chains had not mixed after {cycles} cycles, for {_listed(slow)}. Run more "
                "cycles, or look for columns that nearly determine each other."
            )
        elif cycles > (first := self._first_cycles()):
            yield f"The chains had not mixed after {first} cycles, and ran on to {cycles}."


def _is_interactive() -> bool:
    return "ipykernel" in sys.modules or bool(sys.stderr and sys.stderr.isatty())


def _listed(names: list[Hashable]) -> str:
    return ", ".join(map(str, names))


def _options(method: Method) -> str:
    return ", ".join(f"{option}={getattr(method, option)!r}" for option in options_of(method))
