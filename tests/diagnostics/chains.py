"""Traces and data whose mixing is known."""

import numpy as np
import pandas as pd


def autoregressive(rng, rho, offset=0.0, chains=20, cycles=10, columns=1):
    """AR(1) traces with unit variance in the long run, all started at `offset`.

    Like real chains, they start together: one cycle's noise is all that parts them at first.
    """
    traces = rng.normal(size=(chains, cycles, columns, 2)) * np.sqrt(1 - rho**2)
    for cycle in range(cycles):
        traces[:, cycle] += rho * (traces[:, cycle - 1] if cycle else offset)
    return traces + np.array([0, 10])


def normal(rng, n, rate, correlation=0.5, incomplete=3, at_random=False):
    """Equally correlated columns, the first of them complete."""
    common = rng.normal(size=(n, 1)) * np.sqrt(correlation)
    values = common + rng.normal(size=(n, 1 + incomplete)) * np.sqrt(1 - correlation)
    frame = pd.DataFrame(values).add_prefix("x")
    chance = 2 * rate * frame["x0"].rank(pct=True) if at_random else rate
    for name in frame.columns[1:]:
        frame[name] = frame[name].mask(rng.random(n) < chance)
    return frame


def little_overlap(rng):
    """Two columns that are seen together in one row in fifty."""
    frame = normal(rng, 500, 0, correlation=0.9, incomplete=2).assign(x0=rng.normal(size=500))
    frame.loc[10:254, "x1"] = frame.loc[255:, "x2"] = np.nan
    return frame
