"""Scenarios beyond the paper's, with half of a column missing."""

from statsmodels.api import OLS, Logit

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
        options={"fit_kwds": {"cov_type": "cluster", "cov_kwds": {"groups": "group"}}},
    ),
]
CHAINED = scenario("three_columns", truth={"x1": 1, "x2": 1, "x3": 1}, formula="y ~ x1 + x2 + x3")

CELLS = [
    Cell(each, n, 0.5, method, 200 if method == "superlearner" else 100)
    for each in (*SCENARIOS, CHAINED)
    for n in ((1000,) if each.name == "clusters" else (100, 1000))
    for method in ("superlearner", "pmm")
]

if __name__ == "__main__":
    main("scenarios")
