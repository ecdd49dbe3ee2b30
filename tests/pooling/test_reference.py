"""Pooled figures against those of R's mice and mitml, on R's own imputations."""

import numpy as np
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

from supermice import pool, pool_scalar
from supermice.model import MICE
from tests.reference.cases import cases, completed, each_case

MODELS = {"ols": sm.OLS, "logit": sm.Logit, "poisson": sm.Poisson}


def analysis(case):
    extra = case["extra"]
    match case["model"]:
        case "ols_hc1":
            return sm.OLS, {}, {"cov_type": "HC1"}
        case "ols_cluster":
            return sm.OLS, {}, {"cov_type": "cluster", "cov_kwds": {"groups": extra["cluster"]}}
        case "cox":
            return sm.PHReg, extra, {}
        case "mnlogit":
            return sm.MNLogit, {}, {}
        case "mixed":
            return sm.MixedLM, {"groups": extra["group"]}, {"reml": extra["reml"]}
    return MODELS[case["model"]], {}, {}


def assert_terms(results, case, rtol):
    table = results.summary_frame()
    for term, expected in case["terms"].items():
        row = table.loc[tuple(term.split("|")) if "|" in term else term]
        for field, value in expected.items():
            tolerance = case["rtol_by_field"].get(field, rtol)
            assert_allclose(row[field], value, rtol=tolerance, err_msg=f"{term}: {field}")


@each_case("pool")
def test_pooled_models(case):
    model_class, init_kwds, fit_kwds = analysis(case)
    formula = case["formula"].replace(".cat.codes", "")
    dfcom = np.inf if case["dfcom"] == np.inf else None
    sets = completed(case["data"])
    results = MICE(formula, model_class, sets, 3, init_kwds, fit_kwds, dfcom=dfcom).fit()
    assert (results.n_imputations, results.dfcom) == (case["m"], case["dfcom"])
    assert_terms(results, case, case["rtol"])


@pytest.mark.parametrize(
    "case", [case for case in cases("pool") if case["rtol_glm"]], ids=lambda case: case["name"]
)
def test_fits_made_elsewhere(case):
    family = sm.families.Binomial() if case["model"] == "logit" else sm.families.Poisson()
    fits = (smf.glm(case["formula"], d, family=family).fit() for d in completed(case["data"]))
    assert_terms(pool(fits), case, case["rtol_glm"])


@each_case("tests", "scalar")
def test_scalars(case):
    result = pool_scalar(case["q"], case["u"], dfcom=case["dfcom"])
    for field, value in case["result"].items():
        if field not in case["artefacts"]:
            assert_allclose(result[field], value, rtol=case["rtol"], err_msg=field)
    assert result["conf_low"] < result["estimate"] < result["conf_high"]
    assert 0 <= result["p_value"] <= 1
    assert 0 <= result["fmi"] <= 1


@each_case("tests", "nested")
@pytest.mark.parametrize(
    "key", ["D1", "D1_large_sample", "D2_wald", "D2_likelihood", "D3_definition"]
)
def test_nested_models(case, key):
    sets, dfcom = completed(case["data"]), np.inf if key == "D1_large_sample" else None
    larger, smaller = (
        MICE(case[formula], MODELS[case["model"]], sets, dfcom=dfcom).fit()
        for formula in ["formula", "null_formula"]
    )
    test = larger.compare(smaller, key[:2], use="likelihood" if "likelihood" in key else "wald")
    expected = [case[key][field] for field in ["F", "df1", "df2", "p", "riv"]]
    if key == "D1" and test.df_num * (case["m"] - 1) <= 4:
        # Reiter's formula is undefined here, and R's figure an artefact.
        (term,) = case["tested_terms"]
        expected[2:4] = larger.df[term], larger.pvalues[term]
    assert_allclose(test, expected, rtol=case["rtol"])


@each_case("tests", "r_squared")
def test_r_squared(case):
    results = MICE(case["formula"], sm.OLS, completed(case["data"])).fit()
    plain, adjusted = results.r_squared(), results.r_squared(adjusted=True)
    assert_allclose(results.rsquared, case["plain"]["estimate"], rtol=case["rtol"])
    if case["note"]:
        # R squares negative values, and so loses their sign.
        assert_allclose(results.rsquared_adj, -case["adjusted"]["estimate"], rtol=case["rtol"])
        assert plain.conf_low == 0 < plain.estimate < plain.conf_high
        assert adjusted.conf_low < adjusted.estimate < adjusted.conf_high
    else:
        for ours, theirs in (plain, case["plain"]), (adjusted, case["adjusted"]):
            assert_allclose(ours, [theirs[field] for field in ours._fields], rtol=case["rtol"])
