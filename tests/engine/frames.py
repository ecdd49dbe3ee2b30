"""Small frames for the engine's tests."""

import numpy as np
import pandas as pd
from statsmodels.api import OLS

from supermice import MICE, MICEData


def simple(n=100, missing=20, seed=0, noise=1.0):
    """Normal x and z, and y = x + noise with its first values missing."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame({"x": rng.normal(size=n), "z": rng.normal(size=n)})
    frame["y"] = frame["x"] + noise * rng.normal(size=n)
    frame.loc[: missing - 1, "y"] = np.nan
    return frame


def hide(frame, share, seed=0):
    """Hide a share of some columns at random: `share` maps names to shares."""
    rng = np.random.default_rng(seed)
    return frame.assign(**{c: frame[c].mask(rng.random(len(frame)) < p) for c, p in share.items()})


def tangled(n=120, seed=0):
    """Three related columns, each missing in its own rows, so that chains must cycle."""
    rng = np.random.default_rng(seed)
    values = rng.normal(size=(n, 1)) + rng.normal(size=(n, 3))
    return hide(pd.DataFrame(values, columns=["a", "b", "c"]), dict.fromkeys("abc", 0.2), seed + 1)


def draws(sets, name):
    """All the imputed values of a numeric column, as (cells, sets)."""
    return sets.imputed(name).to_numpy(dtype=float)


def holes(values, rng):
    return np.where(rng.random(len(values)) < 0.4, np.nan, values)


def norm(frame, **options):
    return MICEData(frame, method="norm", rng=1, **options)


def fit(formula, data, model=OLS, **options):
    return MICE(formula, model, data, **options).fit(n_imputations=5)


def assert_completes(filled, frame):
    assert not filled.isna().any(axis=None)
    assert filled.index.equals(frame.index)
    assert list(filled.columns) == list(frame.columns)
    assert list(filled.dtypes) == list(frame.dtypes)
    for name, series in frame.items():
        seen = np.flatnonzero(series.notna())
        assert filled[name].iloc[seen].equals(series.iloc[seen])
