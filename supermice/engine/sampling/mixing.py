"""Whether chains have forgotten their starts."""

import numpy as np

from supermice.arrays import Bools, Floats


def rhat(traces: Floats) -> Floats:
    """Give the potential scale reduction of traces, ``(chains, cycles, ...)``."""
    n = traces.shape[1]
    within = traces.var(axis=1, ddof=1).mean(axis=0)
    between = traces.mean(axis=1).var(axis=0, ddof=1)
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.sqrt((n - 1) / n + between / within)


def unmixed(traces: Floats) -> Bools:
    """Say which columns have plainly not mixed, from ``(chains, cycles, columns, 2)``."""
    chains, cycles, columns, _ = traces.shape
    if chains < 5 or cycles < 6:
        return np.zeros(columns, dtype=bool)
    return (rhat(traces[:, cycles // 2 :]) > 2.2).any(axis=1)
