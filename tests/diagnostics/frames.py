"""Small incomplete frames with known structure."""

import numpy as np
import pandas as pd

from tests.columns.dtypes import EXAMPLES

AWKWARD = '<i>cost</i> in $ & "more" $\\frac'


def linear(n=300, seed=0):
    """y = x + z + noise, with x missing more often where z is high."""
    rng = np.random.default_rng(seed)
    z = rng.normal(size=n)
    x = 0.8 * z + 0.6 * rng.normal(size=n)
    frame = pd.DataFrame({"y": x + z + rng.normal(size=n), "x": x, "z": z})
    return frame.assign(x=frame["x"].mask(rng.random(n) < np.where(z > 0, 0.45, 0.15)))


def survey(n=120):
    """Numbers, labels and dates with odd names, an identifier and an index with repeats."""
    rng, frame = np.random.default_rng(1), linear(n)
    frame[AWKWARD] = pd.Series(rng.choice(["_$a$", "<b>", "c"], n)).mask(rng.random(n) < 0.2)
    days = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 900, n), "D")
    frame[0] = pd.Series(days).mask(rng.random(n) < 0.2)
    frame["id"] = [f"person {i}" for i in range(n)]
    return frame.set_axis(["a", "b", "c"] * (n // 3))


def every_dtype():
    return pd.DataFrame(EXAMPLES)
