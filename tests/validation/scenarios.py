"""Scenarios beyond the paper's, with half of a column missing."""

from statsmodels.api import OLS, Logit

from supermice import MICEData
from tests.validation import populations
from tests.validation.runner import Cell, Scenario, main

PLAIN = (
    "linear",
    "outcome_driven",
    "missing_outcome",
    "unequal_variance",
    "threshold",
    "sine",
    "exponential",
    "product",
    "heavy_tails",
    "count",
    "bounded_score",
    "semicontinuous",
    "noise_predictors",
)
WAGES = "lwage ~ educ + exper + IQ + black"


def scenario(name, **settings):
    return Scenario(name, getattr(populations, name), **settings)


def classes(name, effects):
    truth = {"x1": 1} | {f"C(x2)[T.{k}]": effect for k, effect in enumerate(effects, start=1)}
    return scenario(name, truth=truth, formula="y ~ x1 + C(x2)")


def by_cluster(frame, method, rng):
    """Only the Super Learner is told of the clusters."""
    data = MICEData(frame, method=method, exclude="group", rng=rng)
    if method == "superlearner":
        data.set_imputer("x2", groups="group")
    return data


SCENARIOS = [
    *map(scenario, PLAIN),
    scenario("weak_effects", truth={"x1": 0.3, "x2": 0.3}),
    classes("nominal", [1, -1]),
    classes("ordered", [0.5, 1, 2]),
    scenario("logistic", truth={"x1": 0.5, "x2": 0.5}, model_class=Logit),
    scenario(
        "card",
        truth=OLS.from_formula(WAGES, populations.card_population()).fit().params[1:].to_dict(),
        formula=WAGES,
    ),
    scenario(
        "clusters",
        impute=by_cluster,
        options={"fit_kwds": {"cov_type": "cluster", "cov_kwds": {"groups": "group"}}},
    ),
]
CHAINED = scenario("three_columns", truth={"x1": 1, "x2": 1, "x3": 1}, formula="y ~ x1 + x2 + x3")

#: These get the most replicates.
CORE = {"linear", "outcome_driven", "missing_outcome", "unequal_variance", "threshold"}
CORE |= {"nominal", "ordered", "logistic", "card"}

CELLS = [
    Cell(each, n, 0.5, method, 1000 if each.name in CORE and method == "superlearner" else 200)
    for each in (*SCENARIOS, CHAINED)
    for n in ((1000,) if each.name == "clusters" else (100, 1000))
    for method in ("superlearner", "pmm", "norm")
]

if __name__ == "__main__":
    main("scenarios", CELLS)
