"""Traces whose mixing is known."""

import numpy as np


def autoregressive(rng, rho, offset=0.0, chains=20, cycles=10, columns=1):
    """AR(1) traces with unit variance in the long run, all started at `offset`.

    Like real chains, they start together: one cycle's noise is all that parts them at first.
    """
    traces = rng.normal(size=(chains, cycles, columns, 2)) * np.sqrt(1 - rho**2)
    for cycle in range(cycles):
        traces[:, cycle] += rho * (traces[:, cycle - 1] if cycle else offset)
    return traces + np.array([0, 10])
