"""Tasks in this process or in many, with one bar of progress for all of a run."""

import sys
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import AbstractContextManager, suppress
from functools import cache
from math import isqrt
from threading import Lock
from typing import Any, TypeVar

from joblib import Parallel, delayed, effective_n_jobs
from joblib.parallel import LokyBackend, get_active_backend
from threadpoolctl import ThreadpoolController
from tqdm import tqdm

T = TypeVar("T")
Tick = Callable[[int], object]


@cache
def thread_pools() -> ThreadpoolController:
    """Find the BLAS and OpenMP libraries, which takes too long to repeat for every chain."""
    return ThreadpoolController()


def one_thread() -> AbstractContextManager[Any]:
    """Keep to one thread. The rounding of a product depends on their number, and so would draws."""
    return thread_pools().limit(limits=1)


def _on_one_thread(work: Callable[..., T], task: Sequence[Any], tick: Tick | None) -> tuple[T, int]:
    """Do a task, and give the units of work that `tick` has not been told of."""
    counts: list[int] = []
    with one_thread():
        return work(*task, tick or counts.append), sum(counts)


def _start() -> None:
    """Have a process import this package."""
    thread_pools()


class Workers:
    """Does tasks, and counts their units of work on a bar. It is a context manager.

    New processes take seconds to start. This one does the tasks until they have.
    """

    def __init__(self, n_jobs: int | None, progress: bool | None, label: str = "Imputing") -> None:
        self._n_jobs, self._count = n_jobs, effective_n_jobs(n_jobs)
        self._is_ready, self._lock = not isinstance(get_active_backend()[0], LokyBackend), Lock()
        self._unfinished: list[Generator[Any, None, None]] = []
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

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        self._bar.close()
        for results in self._unfinished:
            if error is None:
                list(results)
            else:
                with suppress(type(error)):  # joblib stops its processes, and raises it again.
                    results.throw(error)

    def expect(self, units: int) -> None:
        """Add to the work that is to be done."""
        self._bar.total += units

    def shares(self, count: int) -> list[range]:
        """Deal the numbers below `count` into a few tasks for each process."""
        step = 4 * self._count
        return [range(first, count, step) for first in range(min(step, count))]

    def here(self, work: Callable[..., T], task: Sequence[Any]) -> T:
        """Do a task in this process. `work` takes the task's entries, and then a `Tick`."""
        return _on_one_thread(work, task, self._bar.update)[0]

    def map(self, work: Callable[..., T], tasks: Sequence[Sequence[Any]]) -> Iterator[T]:
        """Yield the result of each task, in order."""
        if self._count == 1:
            yield from (self.here(work, task) for task in tasks)
            return
        todo = deque(tasks)

        def jobs() -> Iterator[Any]:
            yield from (delayed(_on_one_thread)(work, task, None) for task in todo)

        if self._is_ready:
            streams = get_active_backend()[0].supports_return_generator
            # A batch is sent what its tasks share only once. Each process gets as many batches.
            each = -(-len(tasks) // self._count)
            size = max(k for k in range(1, isqrt(each) + 2) if each % k == 0)
            form = "generator" if streams else "list"
            results = Parallel(self._n_jobs, return_as=form, batch_size=size)(jobs())
        else:
            # joblib asks for the first real job when one of the first few is done.
            parallel = Parallel(
                self._n_jobs, return_as="generator", pre_dispatch="n_jobs", batch_size=1
            )
            self._unfinished.append(results := parallel(self._after_start(jobs())))
            while (task := self._take_unless_ready(todo)) is not None:
                yield self.here(work, task)
        for result, units in filter(None, results) if todo else ():
            self._bar.update(units)
            yield result

    def _after_start(self, jobs: Iterator[Any]) -> Iterator[Any]:
        yield from [delayed(_start)()] * self._count
        with self._lock:
            self._is_ready = True
        yield from jobs

    def _take_unless_ready(self, todo: deque[Sequence[Any]]) -> Sequence[Any] | None:
        with self._lock:
            return todo.popleft() if todo and not self._is_ready else None


def _is_interactive() -> bool:
    return "ipykernel" in sys.modules or bool(sys.stderr and sys.stderr.isatty())
