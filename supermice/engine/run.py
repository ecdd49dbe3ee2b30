"""Run independent chains, in one process or many, to the same result."""

import sys
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from joblib.parallel import get_active_backend
from threadpoolctl import ThreadpoolController
from tqdm import tqdm

from supermice.arrays import Floats
from supermice.engine.plan.plan import Plan
from supermice.engine.record import Notice, Record, Topic
from supermice.engine.record.notices import warn_of_fallbacks
from supermice.engine.sampler.chain import Ending, Kernel, run_chain
from supermice.engine.sampler.mixing import unmixed
from supermice.engine.sampler.state import Checkpoint
from supermice.engine.spec.regression import record_of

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


def _run_chain(kernel: Kernel, seed: int, number: int, start: Checkpoint, stop: int) -> Ending:
    # The rounding of a product depends on the number of threads, and so would the draws.
    with thread_pools().limit(limits=1):
        return run_chain(kernel, seed, number, start, stop)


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
        plan, cycles = self.plan, range(self._first_cycles())
        chains = dict.fromkeys(numbers, Checkpoint())
        traces = np.empty((len(numbers), 0, len(plan.steps), 3))
        while True:
            added, learners = [], []
            for i, ending in enumerate(self._advance(chains, cycles, n_jobs, progress)):
                chains[numbers[i]] = ending.checkpoint
                added.append(ending.trace)
                learners += [(i, *row) for row in ending.learners]
            traces = np.concatenate([traces, np.array(added)], axis=1)
            slow = [step.name for step, bad in zip(plan.steps, unmixed(traces), strict=True) if bad]
            if not slow or self.n_iter is not None or cycles.stop >= MAX_CYCLES:
                break
            cycles = range(cycles.stop, min(2 * cycles.stop, MAX_CYCLES))
        ends = list(chains.values())
        cells = {n: np.concatenate([end.cells.pop(n) for end in ends]) for n in plan.table.missing}
        record = Record(
            methods=plan.methods,
            columns=plan.columns,
            notices=(*plan.notices, *self._on_mixing(cycles.stop, slow), *self._on_range(cells)),
            analyses=tuple(record_of(spec) for spec in plan.analyses if spec.compatible),
            learners=learners,
            events=[
                (i, *key, count)
                for i, end in enumerate(ends)
                for key, count in end.memory.events.items()
            ],
            traced=tuple(step.name for step in plan.steps),
            traces=traces,
            one_pass=plan.one_pass,
            seeds=[self.seed],
            version=_version(),
        )
        warn_of_fallbacks(record.fallbacks())
        return {name: plan.table.columns[name].decode(own) for name, own in cells.items()}, record

    def _first_cycles(self) -> int:
        if self.plan.one_pass:
            return 1
        opening = len(self.plan.kernel.opening)
        # After one exact ordinary pass, compatible steps have only a short way to go.
        default = 1 + COMPATIBLE_CYCLES if opening == 1 else DEFAULT_CYCLES
        return max(self.n_iter or default, opening + 1)

    def _advance(
        self,
        chains: Mapping[int, Checkpoint],
        cycles: range,
        n_jobs: int | None,
        progress: bool | None,
    ) -> Iterator[Ending]:
        tasks = (
            delayed(_run_chain)(self.plan.kernel, self.seed, number, chains[number], cycles.stop)
            for number in list(chains)
        )
        streams = get_active_backend()[0].supports_return_generator
        endings = Parallel(n_jobs=n_jobs, return_as="generator" if streams else "list")(tasks)
        if progress or (progress is None and _is_interactive()):
            label = f"Imputing, cycles {cycles.start + 1}-{cycles.stop}"
            delay = 0 if progress else 2
            return iter(tqdm(endings, label, len(chains), leave=False, unit="set", delay=delay))
        return iter(endings)

    def _on_range(self, cells: Mapping[Hashable, Floats]) -> Iterator[Notice]:
        """Yield a notice of imputed numbers that are further from the observed than those span."""
        table, found = self.plan.table, []
        for step in self.plan.steps:
            seen, drawn = table.observed(step.name), cells[step.name]
            asked = step.imputer.delta or step.imputer.where or step.method.needs_bounds
            if table.columns[step.name].kind == "numeric" and len(seen) >= 30 and not asked:
                low, high = seen.min(), seen.max()
                if max(low - drawn.min(), drawn.max() - high) > high - low:
                    found.append(step.name)
        if found:
            yield Notice(Topic.FAR_OUT, columns=found)

    def _on_mixing(self, cycles: int, slow: list[Hashable]) -> Iterator[Notice]:
        if slow:
            yield Notice(Topic.UNMIXED, cycles=cycles, columns=slow)
        elif cycles > (first := self._first_cycles()):
            yield Notice(Topic.RAN_ON, first=first, cycles=cycles)


def _is_interactive() -> bool:
    return "ipykernel" in sys.modules or bool(sys.stderr and sys.stderr.isatty())
