"""Stratified two-stage samples of California's schools, and samples with informative weights.

The imputation is told the `Survey` and the regression, and nothing else.
"""

from functools import cache, partial

import numpy as np
import pandas as pd
from scipy.special import expit
from statsmodels.api import OLS, Logit

from supermice import MICE, MICEData, Survey, pool_means
from tests.validation.runner import HERE, Cell, Scenario, main

FORMULA = "y ~ x + z"
CLUSTERED = Survey(weights="weight", strata="stratum", psu="psu")
WEIGHTED = Survey(weights="weight")


@cache
def schools():
    """Give the schools, in districts of at most 40 and strata of 30 districts by their poverty."""
    frame = pd.read_csv(HERE.parent / "survey" / "reference" / "apipop.csv.gz")
    frame = frame.rename(columns={"api00": "y", "meals": "x", "ell": "z", "api.stu": "pupils"})
    frame["psu"] = frame.groupby(["dnum", frame.groupby("dnum").cumcount() // 40]).ngroup()
    districts = frame.groupby("psu")["x"].agg(["mean", "size"])
    ranks = districts.sort_values(["size", "mean"]).assign(rank=range(len(districts)))["rank"]
    frame["stratum"] = frame["psu"].map(ranks * 27 // len(ranks))
    return frame.assign(domain=frame["stype"] == "E").drop(columns=["cnum", "dnum", "stype"])


def _holes(full, rate, rng):
    """y goes missing with the weight and z, and x with z alone."""
    weight, z = ((own.rank() / len(own) - 0.5) * 3.5 for own in (full["weight"], full["z"]))
    level = np.log(rate / (1 - rate))
    chances = {"y": expit(level + 0.6 * weight + 0.5 * z), "x": expit(level - 0.6 * z)}
    return full, {name: rng.random(len(full)) < own for name, own in chances.items()}


def two_stage(psus, n, rate, rng):
    """Draw districts with replacement in each stratum, and at most eight schools in each."""
    parts = []
    for _, stratum in schools().groupby("stratum"):
        names = stratum["psu"].unique()
        for name in rng.choice(names, psus):
            district = stratum[stratum["psu"] == name]
            own = district.sample(min(len(district), 8), random_state=rng)
            weight = len(names) / psus * len(district) / len(own)
            parts.append(own.assign(psu=len(parts), weight=weight))
    return _holes(pd.concat(parts, ignore_index=True), rate, rng)


@cache
def households():
    """A slope that is steeper among the few rich, who are known to the sampler alone."""
    rng = np.random.default_rng(0)
    x, z, rich = *rng.normal(size=(2, 200_000)), rng.random(200_000) < 0.1
    y = np.where(rich, 2 + 2.5 * x, x) + 0.5 * z + rng.normal(size=len(x))
    return pd.DataFrame({"y": y, "x": x, "z": z, "domain": rng.random(len(x)) < expit(z)}), rich


def informative(by_outcome, n, rate, rng):
    frame, rich = households()
    chance = 0.05 + expit(2 * (frame["y"] - 2)) if by_outcome else 1 + 9.0 * rich
    chance = np.asarray(chance * np.exp(0.4 * rng.normal(size=len(frame))))
    rows = rng.choice(len(frame), n, p=chance / chance.sum())
    return _holes(
        frame.iloc[rows].reset_index(drop=True).assign(weight=1 / chance[rows]), rate, rng
    )


@cache
def accidents(kind):
    """A rare event, with a chance of selection that follows its severity, itself, or neither."""
    rng = np.random.default_rng(0)
    x, z, u = rng.normal(size=(3, 400_000))
    level = {"severity": 1.5 * u - 6, "cases": -5, "neither": -3.6}[kind]
    y = rng.random(len(x)) < expit(level + 0.7 * x + 0.5 * z)
    log = {"severity": 1.3 * u + 0.3 * x, "cases": np.log(10) * y + 0.6 * u, "neither": 0.9 * u}
    return pd.DataFrame({"y": 1.0 * y, "x": x, "z": z}), np.exp(log[kind])


def rare_events(kind, n, rate, rng):
    frame, chance = accidents(kind)
    rows = rng.choice(len(frame), n, p=chance / chance.sum())
    sample = frame.iloc[rows].reset_index(drop=True)
    return _holes(sample.assign(weight=1 / chance[rows]), rate, rng)


def analyze_events(scenario, data):
    model = MICE(FORMULA, Logit, data, survey=WEIGHTED)
    sets = model.generate(scenario.n_imputations) if isinstance(data, MICEData) else data
    share = pool_means(sets, "y", survey=WEIGHTED).summary_frame().set_axis(["mean"])
    slopes = MICE(FORMULA, Logit, sets, survey=WEIGHTED).fit().summary_frame()
    return pd.concat([share, slopes.drop("Intercept")])


@cache
def events_truth(kind):
    return analyze_events(None, [accidents(kind)[0].assign(weight=1.0)] * 2)["estimate"].to_dict()


def analyze(survey, scenario, data):
    model = MICE(FORMULA, OLS, data, survey=survey)
    sets = model.generate(scenario.n_imputations) if isinstance(data, MICEData) else data
    means = [
        pool_means(sets, "y", survey=survey, subset=rows).summary_frame().set_axis([label])
        for label, rows in {"mean": None, "domain mean": "domain"}.items()
    ]
    slopes = MICE(FORMULA, OLS, sets, survey=survey).fit().summary_frame()
    return pd.concat([*means, slopes.drop("Intercept")])


@cache
def truth(is_schools):
    frame = (schools() if is_schools else households()[0]).assign(weight=1.0)
    return analyze(WEIGHTED, None, [frame] * 2)["estimate"].to_dict()


def scenario(name, make, survey):
    own = {"n_imputations": 5, "analyze": partial(analyze, survey)}
    return Scenario(name, make, partial(truth, survey is CLUSTERED), **own)


SCENARIOS = [
    (scenario("two_psus", partial(two_stage, 2), CLUSTERED), 220),
    (scenario("five_psus", partial(two_stage, 5), CLUSTERED), 550),
    (scenario("rich_oversampled", partial(informative, False), WEIGHTED), 1000),
    (scenario("outcome_oversampled", partial(informative, True), WEIGHTED), 1000),
]
for kind in ("severity", "cases", "neither"):
    parts = partial(rare_events, kind), partial(events_truth, kind)
    SCENARIOS += [
        (Scenario(f"rare_by_{kind}", *parts, n_imputations=10, analyze=analyze_events), 2000)
    ]
CELLS = [Cell(each, n, 0.3, m, 200) for m in ("superlearner", "pmm") for each, n in SCENARIOS]

if __name__ == "__main__":
    main("surveys")
