"""Bootstrap, then impute: statistics with no handy variance, and an uncongenial analysis."""

from functools import cache, partial

import numpy as np
import pandas as pd
from scipy.special import expit
from statsmodels.api import OLS

from supermice import MICE, MICEData
from tests.validation.runner import Cell, Scenario, main

RESAMPLES = 100


def incomes(n, rate, rng):
    x = rng.normal(size=n)
    income = np.exp(0.4 * x + 0.5 * rng.normal(size=n))
    return {"income": income, "x": x}, {"income": rng.random(n) < 2 * rate * expit(x)}


def inequality(frame):
    income = np.sort(frame["income"])
    ranks = 2 * np.arange(1, len(income) + 1) - len(income) - 1
    return {"median": np.median(income), "gini": ranks @ income / income.sum() / (len(income) - 1)}


def confounded(n, rate, rng):
    x, z = rng.normal(size=(2, n))
    treated = 1.0 * (rng.random(n) < expit(0.6 * x + 0.4 * z))
    y = treated + x + 0.5 * z + rng.normal(size=n)
    return {"y": y, "treated": treated, "x": x, "z": z}, {"x": rng.random(n) < 2 * rate * expit(z)}


def weighting(frame):
    """The difference of the inverse-probability-weighted means."""
    y, treated, X = frame["y"].to_numpy(), frame["treated"].to_numpy(), frame[["x", "z"]].to_numpy()
    X, slopes = np.column_stack([np.ones(len(y)), X]), np.zeros(3)
    for _ in range(7):
        p = expit(X @ slopes)
        slopes += np.linalg.solve((X.T * p * (1 - p)) @ X, X.T @ (treated - p))
    means = [np.average(y, weights=own) for own in (treated / p, (1 - treated) / (1 - p))]
    return {"effect": means[0] - means[1]}


def mediated(n, rate, rng):
    x = rng.normal(size=n)
    m = 0.5 * x + rng.normal(size=n)
    y = 0.4 * m + 0.2 * x + rng.normal(size=n)
    return {"y": y, "m": m, "x": x}, {"m": rng.random(n) < 2 * rate * expit(y)}


def indirect(frame):
    cov = np.cov(frame[["x", "m", "y"]].to_numpy().T)
    return {"indirect": cov[0, 1] / cov[0, 0] * np.linalg.solve(cov[:2, :2], cov[:2, 2])[1]}


def subgroups(n, rate, rng):
    """The imputer rightly leaves out the group, and the analyst does not (Meng 1994)."""
    group = 1.0 * (rng.random(n) < 0.5)
    x = rng.normal(size=n)
    return {"y": x + rng.normal(size=n), "x": x, "group": group}, {"y": rng.random(n) < rate}


def without_group(frame, method, rng):
    data = MICEData(frame, method=method, rng=rng)
    data.set_imputer("y", predictors=["x"])
    return data


def contrast(frame):
    X = np.column_stack([np.ones(len(frame)), frame["x"], frame["group"]])
    return {"group": np.linalg.lstsq(X, frame["y"].to_numpy(), rcond=None)[0][2]}


def resampled(function, scenario, data):
    if not isinstance(data, MICEData):
        estimate = pd.Series(function(data[0]))
        return pd.DataFrame({"estimate": estimate, "conf_low": np.nan, "conf_high": np.nan})
    return MICE(function, data=data).fit(bootstrap=RESAMPLES).summary_frame()


def by_rubin(scenario, data):
    return MICE("y ~ x + group", OLS, data, compatible=False).fit().summary_frame()


@cache
def in_a_million(make, function):
    return function(pd.DataFrame(make(2_000_000, 0, np.random.default_rng(0))[0]))


def scenario(make, function, truth=None, **settings):
    truth = truth or partial(in_a_million, make, function)
    return Scenario(make.__name__, make, truth, analyze=partial(resampled, function), **settings)


UNCONGENIAL = {"truth": {"group": 0}, "impute": without_group}
SCENARIOS = [
    (scenario(incomes, inequality), 0.3),
    (scenario(confounded, weighting, {"effect": 1}), 0.3),
    (scenario(mediated, indirect, {"indirect": 0.2}), 0.3),
    (scenario(subgroups, contrast, **UNCONGENIAL), 0.5),
    (Scenario("subgroups_by_rubin", subgroups, analyze=by_rubin, **UNCONGENIAL), 0.5),
]
CELLS = [Cell(each, 500, rate, "superlearner", 400) for each, rate in SCENARIOS]

if __name__ == "__main__":
    main("bootstrap")
