"""Analysis models with interactions or curves, imputed compatibly with them and not.

``python -m tests.validation.compatible`` runs the study; see `tests.validation.runner`.
"""

from dataclasses import replace
from functools import cache, partial

import numpy as np
import pandas as pd
from scipy.special import expit
from scipy.stats import rankdata
from statsmodels.api import OLS, Logit, PHReg, Poisson

from supermice import MICEData
from tests.validation.populations import blank
from tests.validation.runner import Cell, Scenario, main

REPLICATES = 100
PRODUCT, ADDITIVE = "y ~ x1 * x2", "y ~ x1 + x2"


def by_rank(values, rate, rng):
    """Blank more rows where `values` is high."""
    return blank((rankdata(values) - 0.5) / len(values), rate, rng)


def pair(n, rng):
    x1 = rng.normal(size=n)
    return x1, 0.5 * x1 + rng.normal(size=n)


def normal(x1, x2, rng):
    return rng.normal(size=len(x1))


def product(n, rate, rng, errors=normal):
    """Continuous by continuous, missing with the outcome."""
    x1, x2 = pair(n, rng)
    y = x1 + x2 + x1 * x2 + 1.5 * errors(x1, x2, rng)
    return {"y": y, "x1": x1, "x2": x2}, {"x2": by_rank(y + rng.normal(0, 2, n), rate, rng)}


def binary(n, rate, rng):
    """Continuous by binary, with the binary one missing with the outcome."""
    x1 = rng.normal(size=n)
    x2 = 1.0 * (rng.random(n) < expit(0.7 * x1))
    y = x1 + x2 + x1 * x2 + rng.normal(size=n)
    return {"y": y, "x1": x1, "x2": x2}, {"x2": by_rank(y + rng.normal(0, 2, n), rate, rng)}


def both(n, rate, rng):
    """Continuous by binary, both incomplete."""
    columns, _ = binary(n, rate, rng)
    z = columns["x1"] + rng.normal(size=n)
    gaps = {"x1": by_rank(z, rate, rng), "x2": by_rank(columns["y"], rate / 2, rng)}
    return {**columns, "z": z}, gaps


def square(n, rate, rng, driver="x1"):
    x1, x2 = pair(n, rng)
    y = x1 + x2 + x2**2 + rng.normal(0, 1.5, n)
    cause = x1 if driver == "x1" else y + rng.normal(0, 2, n)
    return {"y": y, "x1": x1, "x2": x2}, {"x2": by_rank(cause, rate, rng)}


def logistic(n, rate, rng):
    x1, x2 = pair(n, rng)
    y = 1.0 * (rng.random(n) < expit(0.5 * (x1 + x2) + x1 * x2 - 0.5))
    return {"y": y, "x1": x1, "x2": x2}, {"x2": by_rank(y + x1, rate, rng)}


def counts(n, rate, rng):
    x1, x2 = pair(n, rng)
    y = 1.0 * rng.poisson(np.exp(0.5 + 0.25 * (x1 + x2 - x1 * x2)))
    return {"y": y, "x1": x1, "x2": x2}, {"x2": by_rank(x1, rate, rng)}


def survival(n, rate, rng, interaction=0.5):
    x1, x2 = pair(n, rng)
    event = rng.weibull(2, n) * np.exp(-(0.5 * (x1 + x2) + interaction * x1 * x2) / 2)
    censoring = rng.uniform(0, 2.5, n)
    # Times come in about a hundred steps, since PHReg loops over the distinct ones.
    columns = {"y": np.ceil(50 * np.minimum(event, censoring)), "died": 1.0 * (event < censoring)}
    return {**columns, "x1": x1, "x2": x2}, {"x2": by_rank(x1, rate, rng)}


def curved_covariate(n, rate, rng):
    """x2 is a parabola in x1."""
    x1 = rng.uniform(-2, 2, n)
    x2 = x1**2 - 1 + rng.normal(size=n)
    y = x1 + x2 + x1 * x2 + rng.normal(0, 1.5, n)
    return {"y": y, "x1": x1, "x2": x2}, {"x2": by_rank(x1, rate, rng)}


def auxiliary(n, rate, rng):
    """A column outside the analysis shares the outcome's error, and drives the missingness."""
    x1, x2 = pair(n, rng)
    error = rng.normal(0, 1.5, n)
    aux = error + x2 + rng.normal(size=n)
    y = x1 + x2 + x1 * x2 + error
    return {"y": y, "x1": x1, "x2": x2, "aux": aux}, {"x2": by_rank(aux, rate, rng)}


def proxy(n, rate, rng):
    """The auxiliary column is a noisy measure of the outcome, and the outcome is incomplete."""
    columns, _ = product(n, rate, rng)
    aux = columns["y"] + rng.normal(0, 3, n)
    gaps = {"x2": by_rank(aux, rate, rng), "y": by_rank(columns["x1"], rate / 3, rng)}
    return {**columns, "aux": aux}, gaps


def skewed(x1, x2, rng):
    return rng.exponential(size=len(x1)) - 1


def unequal(x1, x2, rng):
    return np.exp(0.4 * x2 - 0.2) * rng.normal(size=len(x1))


def omitted_curve(x1, x2, rng):
    return 0.4 * (x2**2 - 1.25) + rng.normal(size=len(x1))


@cache
def projection(errors):
    """The coefficients that the analysis estimates from complete data, right model or wrong."""
    columns, _ = product(2_000_000, 0.3, np.random.default_rng(0), errors)
    return OLS.from_formula(PRODUCT, pd.DataFrame(columns)).fit().params.drop("Intercept").to_dict()


@cache
def hazard_ratios(formula, interaction):
    """What complete data give: Breslow's handling of the tied times takes a little off 0.5."""
    columns, _ = survival(400_000, 0.3, np.random.default_rng(0), interaction)
    model = PHReg.from_formula(formula, pd.DataFrame(columns), status="died")
    return model.fit(start_params=np.full(len(model.exog_names), 0.5)).params.tolist()


def impute(frame, method, rng):
    return MICEData(frame, method=method.removeprefix("plain "), rng=rng)


def scenario(name, make, truth, formula=PRODUCT, model_class=OLS, **options):
    if not isinstance(truth, dict):
        truth = dict(zip(["x1", "x2", "x1:x2"], truth, strict=False))
    return Scenario(name, make, truth, formula, model_class, impute, options, None, 5)


QUIET, COX = {"fit_kwds": {"disp": 0}}, {"init_kwds": {"status": "died"}}
SQUARE = {"x1": 1, "x2": 1, "I(x2 ** 2)": 1}, "y ~ x1 + x2 + I(x2 ** 2)"
RIGHT = [
    scenario("product", product, [1, 1, 1]),
    scenario("binary", binary, [1, 1, 1]),
    scenario("both", both, [1, 1, 1]),
    scenario("square", square, *SQUARE),
    scenario("square by outcome", partial(square, driver="y"), *SQUARE),
    scenario("logistic", logistic, [0.5, 0.5, 1], model_class=Logit, **QUIET),
    scenario("poisson", counts, [0.25, 0.25, -0.25], model_class=Poisson, **QUIET),
    scenario("cox", survival, hazard_ratios(PRODUCT, 0.5), model_class=PHReg, **COX),
    scenario(
        "plain cox",
        partial(survival, interaction=0),
        hazard_ratios(ADDITIVE, 0),
        ADDITIVE,
        PHReg,
        **COX,
    ),
    scenario("curved covariate", curved_covariate, [1, 1, 1]),
    scenario("auxiliary", auxiliary, [1, 1, 1]),
    scenario("proxy", proxy, [1, 1, 1]),
]


def wrong(errors):
    make, name = partial(product, errors=errors), errors.__name__.replace("_", " ")
    truth = projection(errors) if errors is omitted_curve else [1, 1, 1]
    return scenario(name, make, truth, fit_kwds={"cov_type": "HC3"})


def plain(each):
    return replace(each, options={**each.options, "compatible": False})


def cells():
    """Each scenario, and fewer replicates of the alternatives for comparison."""
    for each in (*RIGHT, *map(wrong, (skewed, unequal, omitted_curve))):
        rate = 0.5 if each in RIGHT else 0.4
        yield Cell(each, 500, rate, "superlearner", REPLICATES)
        yield Cell(plain(each), 500, rate, "plain superlearner", 50)


CELLS = list(cells())

if __name__ == "__main__":
    main("compatible")
