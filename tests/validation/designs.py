"""Designs whose analyses compare rows within small groups, or rest on more than a mean.

``python -m tests.validation.designs`` runs the study; see `tests.validation.runner`.
"""

from functools import cache, partial

import numpy as np
import pandas as pd
import pyfixest
from scipy.signal import lfilter
from scipy.stats import norm
from statsmodels.api import GLSAR, OLS, RLM, Logit, PHReg, QuantReg, ZeroInflatedPoisson
from statsmodels.discrete.conditional_models import ConditionalLogit

from supermice import MICEData
from tests.validation.compatible import by_rank
from tests.validation.runner import Cell, Scenario, main, regression

REPLICATES = 100


def groups(n, size, rng):
    """Give each row's group and its effect, and two covariates that share that effect."""
    g = np.arange(n) // size
    effect = rng.normal(size=n)[g]
    z = effect + rng.normal(size=n)
    return g, effect, z / 2 + effect + rng.normal(size=n), z


def chosen(utility, size, rng):
    """Flag the row of greatest utility in each set, as a conditional logit does."""
    utility = (utility + rng.gumbel(size=len(utility))).reshape(-1, size)
    return 1 * (utility == utility.max(axis=1, keepdims=True)).ravel()


def matched(n, rate, rng):
    g, _, x, z = groups(n, 2, rng)
    y = chosen(0.7 * x + 0.5 * z + 0.2 * x * z, 2, rng)
    return {"g": g, "y": y, "x": x, "z": z}, {"x": by_rank(y + rng.random(n), rate, rng)}


def choosers(n, rate, rng):
    g, _, x, _ = groups(n, 3, rng)
    w, gaps = rng.normal(size=n)[g], (rng.random(n) < rate)[g]
    return {"g": g, "y": chosen(0.7 * x * (1 + w), 3, rng), "x": x, "w": w}, {"w": gaps}


def siblings(n, rate, rng):
    g, effect, x, z = groups(n, 4, rng)
    time, limit = rng.exponential(np.exp(-x / 2 - effect)), rng.exponential(5, n)
    columns = {"g": g, "y": np.minimum(time, limit), "dead": 1 * (time < limit), "x": x, "z": z}
    return columns, {"x": by_rank(z, rate, rng)}


def deviations(n, rate, rng):
    g, _, x, _ = groups(n, 5, rng)
    z, mean = rng.normal(size=n), pd.Series(x).groupby(g).transform("mean").to_numpy()
    y = (x - mean) * (1 + z / 2) - mean / 2 + rng.normal(size=n)[g] / 2 + rng.normal(size=n)
    return {"g": g, "y": y, "x": x, "z": z}, {"x": by_rank(y, rate, rng)}


def multiplied(n, rate, rng, counts):
    """Small counts, or large flows, whose means the groups' effects multiply."""
    g, effect, x, z = groups(n, 6, rng)
    mean = np.exp(0.3 * x + 0.2 * z - effect + rng.normal(size=n)[g])
    y = rng.poisson(mean) if counts else 500 * mean * rng.gamma(20, 0.05, n)
    return {"g": g, "y": y, "x": x, "z": z}, {"x": by_rank(y, rate, rng)}


def classes(n, rate, rng, count, ordered):
    codes = rng.integers(count, size=n)
    effect = 8 * (codes / count if ordered else rng.random(count)[codes])
    x = effect + rng.normal(size=n) / 2
    columns = {"y": x / 2 - 1.5 * effect + rng.normal(size=n) / 2, "x": x}
    columns["d"] = pd.Categorical(codes, ordered=ordered)
    return columns, {"d": rng.random(n) < rate}


def beyond_means(n, rate, rng, outcome, gaps):
    z = rng.normal(size=n)
    x = rng.uniform(0, 3, n) + np.tanh(z) / 2
    return {"y": outcome(x, z, rng), "x": x, "z": z}, {gaps: by_rank(z, rate, rng)}


def fanning(x, z, rng):
    return x + z + (1 + 0.6 * x) * rng.normal(size=len(x))


def contaminated(x, z, rng):
    return x + z + rng.normal(size=len(x)) * np.where(rng.random(len(x)) < 0.1, 30, 0.5)


def inflated(x, z, rng):
    return rng.poisson(np.exp(1 + 0.8 * x + 0.3 * z)) * (rng.random(len(x)) < 0.6)


def cycle(n, rate, rng):
    x = rng.normal(size=n)
    y = lfilter([1], [1, -1.2, 0.7], x + rng.normal(size=n))
    return {"t": np.arange(n), "y": y, "x": x}, {"y": by_rank(x, rate, rng)}


def in_time(frame, method, rng):
    return MICEData(frame, method=method, time="t", rng=rng)


def lagged(scenario, data):
    if not isinstance(data, MICEData):
        data = MICEData(data[0], time="t")
    return regression(scenario, data)


def serial_errors(n, rate, rng):
    x, errors = lfilter([1], [1, -0.85], rng.normal(size=(2, n)))
    return {"y": x + errors, "x": x}, {"x": by_rank(x + errors, rate, rng)}


def yearly(n, rate, rng):
    x, z = rng.normal(size=(2, n))
    years = np.ceil(rng.exponential(1.5 * np.exp(-x - z / 2)))
    columns = {"y": np.minimum(years, 4), "dead": 1 * (years <= 4), "x": x, "z": z}
    return columns, {"x": by_rank(z, rate, rng)}


@cache
def yearly_truth():
    """Efron's estimate in a vast sample. Grouped times take it below the hazard's own slope."""
    frame = pd.DataFrame(yearly(300_000, 0.3, np.random.default_rng(0))[0])
    fit = PHReg.from_formula("y ~ x + z", frame, status=frame["dead"], ties="efron").fit()
    return {"x": fit.params[0]}


def returns(n, rate, rng, gaps):
    x, size, errors = rng.normal(size=(3, n))
    assets = np.exp(8 + 1.5 * size)
    columns = {"profit": assets * (1 + x + errors) / 25, "assets": assets, "x": x}
    return columns, {gaps: by_rank(x, rate, rng)}


def spending(n, rate, rng):
    x, errors = rng.normal(size=(2, n))
    treated = rng.integers(2, size=n)
    y = (rng.logistic(size=n) < 1.5 * treated + x) * np.exp(6 - treated - x / 3 + errors)
    return {"y": y, "x": x, "k": treated}, {"y": by_rank(x, rate, rng)}


def stages(n, rate, rng):
    stage = rng.integers(3, size=n)
    x = stage + rng.normal(size=n)
    times = rng.exponential(np.exp(stage - x)) ** np.array([0.25, 1, 2])[stage] * 3.0**stage
    columns = {"y": np.minimum(times, 20), "dead": 1 * (times < 20), "x": x, "g": stage}
    return columns, {"g": by_rank(columns["y"], rate, rng)}


def scenario(name, make, truth, formula, model=OLS, **options):
    return Scenario(name, make, truth, formula, model, options=options, n_imputations=5)


MEAN = "x.groupby(g).transform('mean')"
DEVIATION = f"I(x - {MEAN})"
SETS = {"model": ConditionalLogit, "init_kwds": {"groups": "g"}}
STRATA = {"model": PHReg, "init_kwds": {"strata": "g", "status": "dead"}}
ABSORBED = {"model": pyfixest.fepois, "fit_kwds": {"vcov": {"CRV1": "g"}}}
CLUSTERED = {"fit_kwds": {"cov_type": "cluster", "cov_kwds": {"groups": "g"}}}
DECILE = {"model": QuantReg, "fit_kwds": {"q": 0.9}}
ZEROS = {"model": ZeroInflatedPoisson, "fit_kwds": {"disp": 0, "maxiter": 200}}
BEYOND_MEANS = {
    "upper decile": (fanning, {"x": 1 + 0.6 * norm.ppf(0.9), "z": 1}, DECILE),
    "outliers": (contaminated, {"x": 1}, {"model": RLM}),
    "excess zeros": (inflated, {"x": 0.8}, ZEROS),
}
SCENARIOS = [
    scenario("matched pairs", matched, {"x": 0.7, "x:z": 0.2}, "y ~ x * z", **SETS),
    scenario("choosers", choosers, {"x": 0.7, "x:w": 0.7}, "y ~ x + x:w", **SETS),
    scenario("siblings", siblings, {"x": 0.5}, "y ~ x + z", **STRATA),
    scenario(
        "deviations",
        deviations,
        {f"{DEVIATION}:z": 0.5},
        f"y ~ {DEVIATION} * z + {MEAN}",
        **CLUSTERED,
    ),
    scenario("counts", partial(multiplied, counts=True), {"x": 0.3}, "y ~ x + z | g", **ABSORBED),
    scenario("flows", partial(multiplied, counts=False), {"x": 0.3}, "y ~ x + z | g", **ABSORBED),
    scenario("24 classes", partial(classes, count=24, ordered=False), {"x": 0.5}, "y ~ x + d"),
    scenario("12 ranks", partial(classes, count=12, ordered=True), {"x": 0.5}, "y ~ x + d"),
    *(
        scenario(
            f"{name}, {gaps} missing",
            partial(beyond_means, outcome=outcome, gaps=gaps),
            truth,
            "y ~ x + z",
            **options,
        )
        for name, (outcome, truth, options) in BEYOND_MEANS.items()
        for gaps in "xy"
    ),
    scenario("serial errors", serial_errors, {"x": 1}, "y ~ x", GLSAR, init_kwds={"rho": 0.85}),
    scenario(
        "yearly times",
        yearly,
        yearly_truth,
        "y ~ x + z",
        PHReg,
        init_kwds={"status": "dead", "ties": "efron"},
    ),
    *(
        scenario(
            f"returns, {gaps} missing",
            partial(returns, gaps=gaps),
            {"Intercept": 0.04, "x": 0.04},
            "I(profit / assets) ~ x",
        )
        for gaps in ("profit", "assets")
    ),
    scenario("any spending", spending, {"k": 1.5, "x": 1}, "I(1 * (y > 0)) ~ k + x", Logit),
    scenario("missing stratum", stages, {"x": 1}, "y ~ x", **STRATA),
    Scenario(
        "cycle",
        cycle,
        {"lag_y": 1.2, "lag2_y": -0.7},
        "y ~ lag(y) + lag(y, 2) + x",
        impute=in_time,
        analyze=lagged,
        n_imputations=5,
    ),
]


def cells():
    for each in SCENARIOS:
        yield Cell(each, 900, 0.3, "superlearner", REPLICATES)


CELLS = list(cells())

if __name__ == "__main__":
    main("designs")
