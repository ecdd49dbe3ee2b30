"""Real data with an interaction, and outcomes that no working model fits: floors, heaps, tails."""

from dataclasses import replace
from functools import partial
from unittest.mock import patch

from statsmodels.api import Logit, Poisson

from supermice import MICE, MICEData
from tests.validation.real_populations import Population, sample, truth_of
from tests.validation.runner import Cell, Scenario, main

# fmt: off
#: The correction of compatible draws was tuned on these.
SEEN = {
    "weeks worked": Population(
        "AER/Fertility2", "work ~ age * morekids + afam",
        "age", "afam", 2000),
    "checks": Population(
        "carData/Arrests", "checks ~ age * colour + employed",
        "age", "employed", 2000),
    "tobacco": Population(
        "Ecdat/Tobacco", "stobacco ~ lnx * nkids + age",
        "lnx", "age", 2000),
    "balance": Population(
        "ISLR/Credit", "Balance ~ Income * Student + Limit",
        "Income", "Limit", 400),
    "computers": Population(
        "Ecdat/Computers", "price ~ hd * cd + speed",
        "hd cd", "speed", 1000),
    "hourly pay": Population(
        "carData/SLID", "wages ~ age * sex + education",
        "age", "education", 2000),
    "carats": Population(
        "ggplot2/diamonds", "price ~ carat * depth + table",
        "carat", "table", 1000),
    "doctor": Population(
        "COUNT/rwm5yr", "docvis ~ age * female + hhninc",
        "age", "hhninc", 2000, model=Poisson),
    "pharmacy": Population(
        "Ecdat/VietNamI", "pharvis ~ illness * insurance + lnhhexp",
        "illness", "lnhhexp", 2000, model=Poisson),
    "home owners": Population(
        "Ecdat/Workinghours", "owned ~ income * nonwhite + age",
        "income", "age", 2000, model=Logit),
}
UNSEEN = {
    "schooling": Population(
        "Ecdat/Schooling", "ed76 ~ kww * black + momed", "kww", "momed", 2000),
    "wives": Population(
        "Ecdat/HI", "whrswk ~ experience * hhi + kidslt6", "experience", "kidslt6", 2000),
    "children": Population(
        "carData/Mroz", "k618 ~ age * wc + inc", "age", "inc", 700),
    "spending": Population(
        "Ecdat/MedExp", "med ~ ndisease * physlim + age", "ndisease", "age", 2000),
    "alcohol": Population(
        "Ecdat/Tobacco", "salcohol ~ nadults * region + lnx", "nadults", "lnx", 2000),
    "articles": Population(
        "pscl/bioChemists", "art ~ ment * fem + phd", "ment", "phd", 900, model=Poisson),
    "illness": Population(
        "AER/DoctorVisits", "visits ~ reduced * gender + age", "reduced", "age", 2000,
        model=Poisson),
    "labour": Population(
        "AER/SwissLabor", "youngkids ~ age * foreign + income", "age income", "foreign", 800),
}
# fmt: on
POPULATIONS = SEEN | UNSEEN


def analyze(population, method, scenario, data):
    """Fit the default way, with no correction, or with ordinary draws."""
    model = MICE(
        population.formula,
        population.model,
        data,
        fit_kwds=population.fit_kwds,
        compatible=method != "ordinary" and "auto",
    )
    count = scenario.n_imputations if isinstance(data, MICEData) else None
    if method != "uncorrected":
        return model.fit(n_imputations=count).summary_frame()
    with patch("supermice.engine.smcfcs.correction.Hidden.of", return_value=None):
        return model.fit(n_imputations=count).summary_frame()


def cells():
    for name, population in POPULATIONS.items():
        make, truth = partial(sample, population), partial(truth_of, population)
        scenario = Scenario(name, make, truth, n_imputations=5, impute=impute)
        for method in "superlearner", "uncorrected", "ordinary":
            own = replace(scenario, analyze=partial(analyze, population, method))
            yield Cell(own, population.n, 0.3, method, 100 if name in UNSEEN else 50)


def impute(frame, _, rng):
    return MICEData(frame, rng=rng)


CELLS = list(cells())

if __name__ == "__main__":
    main("interactions")
