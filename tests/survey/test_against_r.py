"""Estimates and errors of complete data, against R's survey package.

``reference/make.R`` made the figures and copied the data from that package. The schools are from
the California Department of Education, and the people from the CDC's NHANES of 2009 and 2010.
"""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from statsmodels.miscmodels.ordinal_model import OrderedModel

import supermice
from supermice import MICE, Survey
from supermice.exceptions import DataError, PoolingError, SettingError

HOME = Path(__file__).parent / "reference"
FIGURES = json.loads((HOME / "figures.json").read_text())
# R's replicates forget their strata in a domain. Those that are made here keep the design's df.
FIGURES["jkn"] |= {key: FIGURES["strat"][key] for key in ("domain_df", "by_df")}
REPLICATES = pd.read_csv(HOME / "replicates.csv")


def given(name, **options):
    return {"weights": "pw", "replicates": list(REPLICATES.filter(like=name)), **options}


DESIGNS = {
    "strat": ("strat", {"weights": "pw", "strata": "stype", "fpc": "fpc"}),
    "weights": ("strat", {"weights": "pw"}),
    "clus1": ("clus1", {"weights": "pw", "psu": "dnum", "fpc": "fpc"}),
    "clus2": ("clus2", {"psu": ["dnum", "snum"], "fpc": ["fpc1", "fpc2"]}),
    "jk1": ("clus1", {"weights": "pw", "psu": "dnum", "fpc": "fpc", "method": "jackknife"}),
    "jkn": ("strat", {"weights": "pw", "strata": "stype", "fpc": "fpc", "method": "jackknife"}),
    "brr": ("strat", given("brr", method="brr")),
    "fay": ("strat", given("fay", method="fay", fay=0.3)),
    "bootstrap": ("strat", given("bootstrap", method="bootstrap")),
    "sdr": ("strat", given("fay", method="sdr")),
}
QUIET = {"fit_kwds": {"disp": 0}}
MODELS = {
    "linear": ("api00 ~ ell + meals + mobility", sm.OLS, {}),
    "domain": ("api00 ~ meals", sm.OLS, {"init_kwds": {"subset": "ell > 8"}}),
    "logit": ("event ~ ell + meals", sm.Logit, QUIET),
    "probit": ("event ~ ell + meals", sm.Probit, QUIET),
    "poisson": ("ell ~ meals + mobility", sm.Poisson, QUIET),
    "gamma": (
        "api00 ~ meals",
        sm.GLM,
        {"init_kwds": {"family": sm.families.Gamma(sm.families.links.Log())}},
    ),
    "ordinal": (
        "band ~ I(meals / 100) + I(ell / 100)",
        OrderedModel,
        {"init_kwds": {"distr": "logit"}, "fit_kwds": {"method": "bfgs", "disp": 0}},
    ),
    "cox": ("api00 ~ ell + meals", sm.PHReg, {"init_kwds": {"status": "event"}}),
    "efron": ("api00 ~ ell + meals", sm.PHReg, {"init_kwds": {"status": "event", "ties": "efron"}}),
}


def load(design):
    name, options = DESIGNS[design]
    return [pd.read_csv(HOME / f"{name}.csv").join(REPLICATES)] * 2, Survey(**options)


def check(table, expected):
    count = len(expected["estimate"])
    np.testing.assert_allclose(table["estimate"][:count], expected["estimate"], rtol=1e-6)
    np.testing.assert_allclose(table["std_error"][:count], expected["se"], rtol=1e-6)


@pytest.mark.parametrize("design", DESIGNS)
def test_descriptive_figures(design):
    (sets, survey), own = load(design), FIGURES[design]
    for name, function, columns, options in [
        ("means", supermice.pool_means, ["api00", "ell"], {}),
        ("totals", supermice.pool_totals, "api.stu", {}),
        ("ratios", supermice.pool_ratios, ("api00", "api99"), {}),
        ("by", supermice.pool_means, "api00", {"by": "high"}),
        ("quantiles", supermice.pool_quantiles, "api00", {"q": [0.25, 0.5]}),
    ]:
        if name in own:
            check(function(sets, columns, survey=survey, **options).summary_frame(), own[name])
    check(supermice.pool_proportions(sets, "band", survey=survey), own["shares"])


@pytest.mark.parametrize(
    ("design", "model"), [(d, m) for d in DESIGNS for m in MODELS if m in FIGURES[d]]
)
def test_models(design, model):
    (sets, survey), (formula, model_class, options) = load(design), MODELS[model]
    result = MICE(formula, model_class, sets, survey=survey, **options).fit()
    check(result.summary_frame(), FIGURES[design][model])
    assert result.dfcom == FIGURES[design]["domain_df" if model == "domain" else "df"]


@pytest.mark.parametrize("design", DESIGNS)
def test_a_domain_has_the_df_of_its_own_psus(design):
    (sets, survey), df = load(design), np.array(FIGURES[design]["by_df"])
    means = supermice.pool_means(sets, "api00", survey=survey, by="high")
    np.testing.assert_allclose(means.df, df * (df + 1) / (df + 3))


def test_the_quantile_of_a_domain():
    """R: ``svyquantile(~api00, subset(clus1, stype == "H"), 0.5)``, at 7 df."""
    sets, survey = load("clus1")
    median = supermice.pool_quantiles(sets, "api00", survey=survey, subset="stype == 'H'")
    check(median.summary_frame(), {"estimate": [608], "se": [59.417474]})


@pytest.mark.parametrize("design", ["clus1", "jk1"])
def test_a_domain_within_one_psu_is_refused(design):
    """R gives it an error of zero."""
    (sets, survey), subset = load(design), {"subset": "dnum == 637"}
    with pytest.raises(PoolingError, match=r"domain \[61\] of \['dnum'\] lies within one cluster"):
        supermice.pool_means(sets, "api00", survey=survey, by="dnum")
    with pytest.raises(PoolingError, match="subset lies within one cluster of 'dnum'"):
        MICE("api00 ~ 1", sm.OLS, sets, init_kwds=subset, survey=survey).fit()
    assert supermice.pool_totals(sets, "api00", survey=survey, **subset).bse.iloc[0] > 0


@pytest.mark.parametrize("design", DESIGNS)
def test_a_joint_test(design):
    sets, survey = load(design)
    test = MICE(MODELS["linear"][0], sm.OLS, sets, survey=survey).fit().f_test("ell, mobility")
    assert float(test.statistic) == pytest.approx(FIGURES[design]["wald"], rel=1e-6)


@pytest.mark.parametrize("rule", ["certainty", "adjust", "average"])
def test_a_stratum_with_one_psu(rule):
    sets, design = [pd.read_csv(HOME / "lonely.csv")] * 2, {"weights": "pw", "strata": "stype"}
    with pytest.raises(DataError, match=r"only one PSU in 'stype' \['H'\]"):
        supermice.pool_means(sets, "api00", survey=Survey(**design))
    means = supermice.pool_means(sets, ["api00", "ell"], survey=Survey(**design, lonely_psu=rule))
    check(means.summary_frame(), FIGURES[rule]["means"])


@pytest.mark.parametrize("method", ["jackknife", "bootstrap"])
def test_replicates_refuse_what_they_would_leave_out(method):
    sets, design = [pd.read_csv(HOME / "lonely.csv")] * 2, {"weights": "pw", "strata": "stype"}
    for rule in "adjust", "average":
        survey = Survey(**design, lonely_psu=rule, method=method)
        with pytest.raises(SettingError, match=f"'stype' has one PSU.*{rule}"):
            supermice.pool_means(sets, "api00", survey=survey)
        with pytest.raises(SettingError, match=f"'stype' has one PSU.*{rule}"):
            MICE("api00 ~ 1", sm.OLS, sets[0], survey=replace(survey, method=None)).fit(
                bootstrap=10
            )
    survey = Survey(**design, lonely_psu="certainty", method=method)
    errors = supermice.pool_means(sets, ["api00", "ell"], survey=survey).bse
    np.testing.assert_allclose(errors, FIGURES["certainty"]["means"]["se"], rtol=0.1)
    sets, survey = load("clus2")
    with pytest.raises(SettingError, match="later stage that has the fpc 'fpc2'"):
        supermice.pool_means(sets, "api00", survey=replace(survey, method=method))


def test_nhanes():
    frame = pd.read_csv(HOME.parents[2] / "docs" / "examples" / "nhanes.csv.gz")
    sets, own = [frame.assign(seen=frame["HI_CHOL"].notna()).fillna(0)] * 2, FIGURES["nhanes"]
    survey = Survey(weights="WTMEC2YR", strata="SDMVSTRA", psu="SDMVPSU")
    for name, by in ("means", None), ("by", "race"):
        means = supermice.pool_means(sets, "HI_CHOL", survey=survey, by=by, subset="seen")
        check(means.summary_frame(), own[name])
    formula, rows = "HI_CHOL ~ C(race) + agecat + RIAGENDR", {"subset": "seen"}
    result = MICE(formula, sm.Logit, sets, init_kwds=rows, survey=survey, **QUIET).fit()
    check(result.summary_frame(), own["logit"])
    assert result.dfcom == own["df"]
