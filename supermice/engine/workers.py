"""Tasks in this process or in many, with one bar of progress for all of a run."""

import sys
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import Any, TypeVar

from joblib import Parallel, delayed, effective_n_jobs
from joblib.parallel import get_active_backend
from threadpoolctl import ThreadpoolController
from tqdm import tqdm

T = TypeVar("T")
Tick = Callable[[int], object]


@cache
def thread_pools() -> ThreadpoolController:
    """Find the BLAS and OpenMP libraries, which takes too long to repeat for every chain."""
    return ThreadpoolController()


def _on_one_thread(work: Callable[..., T], task: Sequence[Any], tick: Tick | None) -> tuple[T, int]:
    """Do a task, and give the units of work that `tick` has not been told of."""
    counts: list[int] = []
    # The rounding of a product depends on the number of threads, and so would the draws.
    with thread_pools().limit(limits=1):
        return work(*task, tick or counts.append), sum(counts)


class Workers:
    """Does tasks, and counts their units of work on a bar. It is a context manager."""

    def __init__(self, n_jobs: int | None, progress: bool | None, label: str = "Imputing") -> None:
        self._n_jobs, self._count = n_jobs, effective_n_jobs(n_jobs)
        self._bar = tqdm(
            desc=label,
            total=0,
            disable=not (progress or (progress is None and _is_interactive())),
            leave=False,
            delay=0 if progress else 2,
            smoothing=0,
            bar_format="{l_bar}{bar}| {elapsed} gone, {remaining} left",
        )

    def __enter__(self) -> "Workers":
        return self

    def __exit__(self, *error: object) -> None:
        self._bar.close()

    def expect(self, units: int) -> None:
        """Add to the work that is to be done."""
        self._bar.total += units

    def shares(self, count: int) -> list[range]:
        """Deal the numbers below `count` to the processes."""
        return [range(first, count, self._count) for first in range(min(self._count, count))]

    def here(self, work: Callable[..., T], task: Sequence[Any]) -> T:
        """Do a task in this process. `work` takes the task's entries, and then a `Tick`."""
        return _on_one_thread(work, task, self._bar.update)[0]

    def map(self, work: Callable[..., T], tasks: Sequence[Sequence[Any]]) -> Iterator[T]:
        """Yield the result of each task, in order."""
        if self._count == 1:
            yield from (self.here(work, task) for task in tasks)
            return
        streams = get_active_backend()[0].supports_return_generator
        parallel = Parallel(self._n_jobs, return_as="generator" if streams else "list")
        for result, units in parallel(delayed(_on_one_thread)(work, t, None) for t in tasks):
            self._bar.update(units)
            yield result


def _is_interactive() -> bool:
    return "ipykernel" in sys.modules or bool(sys.stderr and sys.stderr.isatty())
