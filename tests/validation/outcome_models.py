"""Compatible draws under each outcome model, and under each option that changes its likelihood.

``python -m tests.validation.outcome_models`` runs the study; see `tests.validation.runner`.
"""

from functools import partial

import numpy as np
from linearmodels import IV2SLS
from scipy.special import expit
from statsmodels.api import GLM, OLS, WLS, Logit, MNLogit, PHReg, families
from statsmodels.miscmodels.ordinal_model import OrderedModel

from supermice import MICE, MICEData
from tests.validation.compatible import PRODUCT, QUIET, by_rank, pair
from tests.validation.runner import Cell, Scenario, main, one_method

REPLICATES = 100


def multinomial(n, rate, rng):
    x1, x2 = pair(n, rng)
    utilities = np.c_[0 * x1, 0.5 * x1 + 0.8 * x1 * x2, 0.5 * x2 - 0.6 * x1 * x2]
    y = np.argmax(utilities + rng.gumbel(size=(n, 3)), axis=1)
    return {"y": y, "x1": x1, "x2": x2}, {"x2": by_rank(x1 + (y == 1), rate, rng)}


def ordinal(n, rate, rng):
    x1, x2 = pair(n, rng)
    y = np.digitize(0.5 * (x1 + x2) + 0.7 * x1 * x2 + rng.normal(size=n), [-0.5, 0.5, 1.5])
    return {"y": y, "x1": x1, "x2": x2}, {"x2": by_rank(x1 + y, rate, rng)}


def competing(n, rate, rng, coded=True):
    """x2 raises the hazard of the event and lowers that of another, which may be coded as 0."""
    x1, x2 = pair(n, rng)
    times = rng.exponential(np.c_[3 + 0 * x1, np.exp(-0.7 * x2 - 0.3 * x1), 0.6 * np.exp(1.2 * x2)])
    cause = times.argmin(axis=1)
    # Times come in a few hundred steps, since PHReg loops over the distinct ones.
    time = np.ceil(200 * np.sqrt(times.min(axis=1)))
    columns = {"y": time, "cause": cause if coded else 1 * (cause == 1), "x1": x1, "x2": x2}
    return columns, {"x2": by_rank(x1, rate, rng)}


def instrumented(n, rate, rng, incomplete="w", binary=False):
    z, u, w = rng.normal(size=(3, n))
    d = z + 0.3 * w + u + 0.5 * rng.normal(size=n)
    d = 1.0 * (d > 0) if binary else d
    y = d + w + 0.6 * d * w + u + rng.normal(size=n)
    gaps = {name: by_rank(w if name == "z" else z, rate, rng) for name in incomplete}
    return {"y": y, "d": d, "w": w, "z": z}, gaps


def precisions(n, rate, rng):
    (x1, x2), w = pair(n, rng), rng.choice([1.0, 25.0], n)
    y = x1 + x2 + x1 * x2 + 3 * rng.normal(size=n) / np.sqrt(w)
    return {"y": y, "x1": x1, "x2": x2, "w": w}, {"x2": by_rank(x1, rate, rng)}


def trials(n, rate, rng):
    (x1, x2), w = pair(n, rng), rng.choice([2, 60], n)
    y = rng.binomial(w, expit(0.5 * (x1 + x2 + x1 * x2))) / w
    return {"y": y, "x1": x1, "x2": x2, "w": w}, {"x2": by_rank(x1, rate, rng)}


def dollars(n, rate, rng):
    x1, x2 = pair(n, rng)
    y = 1e5 * rng.gamma(5, np.exp(0.4 * (x1 + x2 + x1 * x2)) / 5)
    return {"y": y, "x1": x1, "x2": x2}, {"x2": by_rank(x1, rate, rng)}


def censored(n, rate, rng):
    """x2 is missing below its detection limit."""
    x1, x2 = pair(n, rng)
    y = x1 + x2 + x1 * x2 + 1.5 * rng.normal(size=n)
    return {"y": y, "x1": x1, "x2": x2}, {"x2": x2 < -0.4}


def below_the_limit(frame, method, rng):
    data = MICEData(frame, method=method, rng=rng)
    data.set_imputer("x2", bounds=(None, -0.4))
    return data


def two_outcomes(n, rate, rng):
    (x1, x2), shared = pair(n, rng), rng.normal(size=n)
    y = x1 + x2 + x1 * x2 + shared + rng.normal(size=n)
    v = x2 + 0.5 * x2**2 + shared + rng.normal(size=n)
    gaps = {"x2": by_rank(x1, rate, rng), "y": by_rank(-x1, rate / 2, rng)}
    return {"y": y, "v": v, "x1": x1, "x2": x2}, gaps


SQUARE = "v ~ x2 + I(x2 ** 2)"


def for_both(frame, method, rng):
    return MICEData(frame, method=method, rng=rng).generate(5, analyses=[PRODUCT, SQUARE])


def subgroup(n, rate, rng):
    """The slopes differ between the analyzed rows and the others."""
    (x1, x2), g = pair(n, rng), rng.integers(2, size=n)
    y = x1 + (2 * g - 1) * x2 + rng.normal(size=n)
    gaps = {"x2": by_rank(x1, rate / 2, rng), "y": by_rank(-x1, rate / 2, rng)}
    return {"y": y, "x1": x1, "x2": x2, "g": g}, gaps


def for_subgroups(frame, method, rng):
    data = MICEData(frame, method=method, rng=rng)
    analyses = [MICE(PRODUCT, OLS, data, init_kwds={"subset": f"g == {g}"}) for g in (0, 1)]
    return data.generate(5, analyses=analyses)


def seven(n, rate, rng, binary=False):
    """Seven related covariates, each incomplete, with two products and a square."""
    x = np.sqrt(0.3) * rng.normal(size=n) + np.sqrt(0.7) * rng.normal(size=(7, n))
    x[5:] = x[5:] > 0
    eta = 0.3 * x.sum(axis=0) + 0.5 * (x[0] * x[1] + x[2] ** 2 + x[3] * x[5])
    y = 1.0 * (rng.random(n) < expit(eta - 1)) if binary else eta + rng.normal(size=n)
    columns = {f"x{j + 1}": own for j, own in enumerate(x)}
    driver = y + 2 * y.std() * rng.normal(size=n)
    return {"y": y, **columns}, {name: by_rank(driver, rate, rng) for name in columns}


def scenario(name, make, truth, formula=PRODUCT, model=OLS, impute=one_method, **options):
    if not isinstance(truth, dict):
        truth = dict(zip(["x2", "x1:x2"], truth, strict=False))
    return Scenario(name, make, truth, formula, model, impute, options, None, 5)


def iv(name, **settings):
    formula = "y ~ 1 + w + [d + d:w ~ z + z:w]"
    return scenario(name, partial(instrumented, **settings), {"d": 1, "d:w": 0.6}, formula, IV2SLS)


def glm(name, make, truth, family, **arguments):
    return scenario(name, make, truth, model=GLM, init_kwds={"family": family, **arguments})


COX = {"formula": "y ~ x1 + x2", "model": PHReg, "init_kwds": {"status": "cause"}}
PROBIT = {"init_kwds": {"distr": "probit"}, "fit_kwds": {"method": "bfgs", "disp": 0}}
CLASSES = {("1", "x1:x2"): 0.8, ("2", "x1:x2"): -0.6}
SEVEN = {"x1:x2": 0.5, "I(x3 ** 2)": 0.5, "x4:x6": 0.5, "x5": 0.3}
TERMS = "y ~ x1 * x2 + x3 + I(x3 ** 2) + x4 * x6 + x5 + x7"
SCENARIOS = [
    scenario("multinomial", multinomial, CLASSES, model=MNLogit, **QUIET),
    scenario("ordinal", ordinal, [0.5, 0.7], model=OrderedModel, **PROBIT),
    scenario("competing", competing, [0.7], **COX),
    scenario("competing as censored", partial(competing, coded=False), [0.7], **COX),
    iv("iv exogenous"),
    iv("iv endogenous", incomplete="d"),
    iv("iv instrument", incomplete="z"),
    iv("iv binary", binary=True),
    scenario("precisions", precisions, [1, 1], model=WLS, init_kwds={"weights": "w"}),
    glm("trials", trials, [0.5, 0.5], families.Binomial(), var_weights="w"),
    glm("dollars", dollars, [0.4, 0.4], families.Gamma(families.links.Log())),
    scenario("censored", censored, [1, 1], impute=below_the_limit),
    scenario("two outcomes, first", two_outcomes, [1, 1], impute=for_both),
    scenario("two outcomes, second", two_outcomes, {"I(x2 ** 2)": 0.5}, SQUARE, impute=for_both),
    scenario("subset", subgroup, [1], "y ~ x1 + x2", init_kwds={"subset": "g == 1"}),
    scenario("two subsets", subgroup, [1, 0], impute=for_subgroups, init_kwds={"subset": "g == 1"}),
]
LARGE = [
    scenario("seven", seven, SEVEN, TERMS),
    scenario("seven logistic", partial(seven, binary=True), SEVEN, TERMS, Logit, **QUIET),
]


def cells():
    for each in SCENARIOS:
        yield Cell(each, 800, 0.4, "superlearner", REPLICATES)
    for each in LARGE:
        yield Cell(each, 10_000, 0.2, "superlearner", 10)


CELLS = list(cells())

if __name__ == "__main__":
    main("outcome_models")
