"""Completed sets made without the package, and Rubin's rules as the textbook writes them."""

import numpy as np
import pandas as pd
from numpy.testing import assert_allclose
from scipy import special, stats


def make_sets(n=180, m=3, seed=0):
    """Frames that differ in a quarter of x, w and g, as imputations would."""
    rng = np.random.default_rng(seed)
    x, z = rng.normal(size=(2, n))
    school = np.arange(n) % 12
    index = 0.5 * x - 0.4 * z
    latent = index + rng.logistic(size=n)
    base = pd.DataFrame(
        {
            "x": x,
            "z": z,
            "y": 1 + index + rng.normal(size=12)[school] + rng.normal(size=n),
            "b": (rng.random(n) < special.expit(index)).astype(int),
            "count": rng.poisson(np.exp(0.7 + index) * rng.gamma(2, 0.5, n)),
            "zeros": rng.poisson(np.exp(1.2 + 0.5 * index)) * (rng.random(n) < 0.7),
            "grade": pd.cut(latent, [-np.inf, -0.7, 0.7, np.inf], labels=["low", "mid", "high"]),
            "time": rng.exponential(np.exp(-index)),
            "w": rng.uniform(0.5, 2, n),
            "g": rng.choice(["a", "b", "c"], n),
            "school": school,
            "year": np.arange(n) // 12,
            "treated": school % 2,
            "instrument": x + rng.normal(size=n),
        }
    )
    sets = []
    for _ in range(m):
        frame, rows = base.copy(), base.index[: n // 4]
        frame.loc[rows, "x"] += rng.normal(size=len(rows))
        frame.loc[rows, "w"] = rng.uniform(0.5, 2, len(rows))
        frame.loc[rows, "g"] = rng.choice(["a", "b", "c"], len(rows))
        sets.append(frame)
    return sets


def make_incomplete(n=120, seed=0):
    frame = make_sets(n, 1, seed)[0][["y", "x", "z", "b", "g", "w", "school"]]
    return frame.assign(x=frame.x.where(frame.index % 4 > 0))


def by_hand(estimates, covariances, dfcom):
    q, u = np.array(estimates, dtype=float), np.array(covariances, dtype=float)
    m = len(q)
    between = np.atleast_2d(np.cov(q.T))
    total = u.mean(axis=0) + (1 + 1 / m) * between
    lam = np.maximum((1 + 1 / m) * np.diag(between) / np.diag(total), 1e-30)
    df = old = (m - 1) / lam**2
    if np.isfinite(dfcom).all():
        observed = (dfcom + 1) / (dfcom + 3) * dfcom * (1 - lam)
        df = old * observed / (old + observed)
    se = np.sqrt(np.diag(total))
    p = 2 * stats.t.sf(np.abs(q.mean(axis=0)) / se, df)
    return {"estimate": q.mean(axis=0), "std_error": se, "df": df, "p_value": p, "total": total}


def assert_pooled(results, estimates, covariances, dfcom, rtol=1e-6):
    expected, table = by_hand(estimates, covariances, dfcom), results.summary_frame()
    assert_allclose(results.cov_params(), expected.pop("total"), rtol=rtol, atol=1e-12)
    for field, values in expected.items():
        assert_allclose(table[field], values, rtol=rtol, atol=1e-12, err_msg=field)


def assert_pools_fits(results, fits, dfcom, rtol=1e-6):
    estimates = [np.ravel(np.asarray(fit.params), order="F") for fit in fits]
    covariances = [fit.cov_params() if hasattr(fit, "cov_params") else fit.cov for fit in fits]
    assert_pooled(results, estimates, covariances, dfcom, rtol)
