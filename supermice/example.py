"""A small incomplete frame, for the examples in the docstrings."""

import numpy as np
import pandas as pd


def example_data() -> pd.DataFrame:
    """Simulate 200 rows in which ``y = 1 + 2 x + z`` plus noise, always the same ones.

    Returns
    -------
    DataFrame
        ``x`` is missing at random given ``z``, and the text ``job`` completely at random. The
        20 clusters are in ``school``, and ``visits`` is an incomplete count.

    Examples
    --------
    >>> from supermice import example_data
    >>> example_data().columns.tolist()
    ['y', 'x', 'z', 'job', 'visits', 'school']
    """
    rng, n = np.random.default_rng(0), 200
    x, z, noise = rng.normal(size=(3, n))
    job = pd.Series(rng.choice(["farm", "mill", "shop"], n))
    visits = pd.Series(rng.poisson(np.exp(0.5 + 0.3 * z)), dtype=float)
    return pd.DataFrame(
        {
            "y": 1 + 2 * x + z + noise,
            "x": np.where(rng.random(n) < 0.15 + 0.2 * (z > 0), np.nan, x),
            "z": z,
            "job": job.mask(rng.random(n) < 0.1),
            "visits": visits.mask(rng.random(n) < 0.1),
            "school": np.arange(n) // 10,
        }
    )
