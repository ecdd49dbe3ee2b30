"""The first stage and the specification tests, against linearmodels' own figures."""

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

from supermice import MICE, pool
from supermice.exceptions import PoolingError
from tests.pooling.helpers import assert_pools_fits, make_sets

lm = pytest.importorskip("linearmodels")

SETS = make_sets()
FORMULA = "y ~ 1 + z + [x ~ instrument + w + b]"
COVARIANCES = [{}, {"cov_type": "unadjusted"}, {"cov_type": "clustered", "clusters": "school"}]


@pytest.mark.parametrize("fit_kwds", COVARIANCES)
def test_the_first_stage_is_the_pooled_regression_on_the_instruments(fit_kwds):
    init_kwds = {"weights": "time"}
    results = MICE(FORMULA, lm.IV2SLS, SETS, 3, init_kwds, fit_kwds).fit()
    direct = MICE("x ~ 1 + z + instrument + w + b", lm.IV2SLS, SETS, 3, init_kwds, fit_kwds).fit()
    first = results.first_stage
    assert_pools_fits(first.individual["x"], list(direct.results_list), direct.dfcom)
    test, row = direct.f_test("instrument = 0, w = 0, b = 0"), first.diagnostics.loc["x"]
    assert_allclose(row[["f.stat", "f.pval", "df_num"]], [test.statistic, test.pvalue, 3])
    assert "First stage: x" in str(first)


@pytest.mark.parametrize("fit_kwds", COVARIANCES[:2])
def test_identical_sets_give_the_ordinary_tests(fit_kwds):
    results = MICE(FORMULA, lm.IV2SLS, [SETS[0]] * 2, fit_kwds=fit_kwds, dfcom=np.inf).fit()
    fit = results.results_list[0]
    names = ["sargan", "basmann", "wooldridge_overid", "wooldridge_score", "wooldridge_regression"]
    pairs = [(getattr(results, name), getattr(fit, name)) for name in names]
    for ours, theirs in [*pairs, (results.durbin(), fit.durbin())]:
        assert_allclose([ours.stat * ours.df_num, ours.pval], [theirs.stat, theirs.pval])
    assert results.wu_hausman().statistic == pytest.approx(fit.wu_hausman().stat)
    ours, theirs = (r.first_stage.diagnostics.loc["x"] for r in (results, fit))
    assert ours["partial.rsquared"] == pytest.approx(theirs["partial.rsquared"])


def test_clustered_fits_have_only_the_tests_that_count_clusters():
    results = MICE(FORMULA, lm.IV2SLS, [SETS[0]] * 2, fit_kwds=COVARIANCES[2], dfcom=np.inf).fit()
    theirs = results.results_list[0].wooldridge_regression
    assert results.wooldridge_regression.pval == pytest.approx(theirs.pval)
    for name in ("sargan", "basmann", "wooldridge_overid", "wooldridge_score"):
        with pytest.raises(PoolingError, match="would ignore the clusters"):
            getattr(results, name)


def test_a_test_that_ignores_serial_correlation_is_refused_under_a_kernel():
    results = MICE(FORMULA, lm.IV2SLS, [SETS[0]] * 2, fit_kwds={"cov_type": "kernel"}).fit()
    with pytest.raises(PoolingError, match="serial correlation"):
        _ = results.sargan


def test_gmm_with_two_endogenous_variables():
    formula = "y ~ 1 + [x + z ~ instrument + w + b + count]"
    fit = lm.IVGMM.from_formula(formula, SETS[0]).fit()
    results = pool([fit] * 2, np.inf)
    assert results.j_stat.pvalue == pytest.approx(fit.j_stat.pval)
    assert list(results.first_stage.diagnostics.index) == ["x", "z"]
    assert results.wooldridge_regression.df_num == 2


def test_refusals():
    with pytest.raises(PoolingError, match="more instruments than endogenous"):
        _ = MICE("y ~ 1 + [x ~ instrument]", lm.IV2SLS, SETS).fit().sargan
    assert not hasattr(MICE("y ~ x", sm.OLS, SETS).fit(), "first_stage")


def test_fitted_values_keep_the_labels_of_their_rows():
    frame = SETS[0].iloc[::-2]
    results = MICE(FORMULA, lm.IV2SLS, [frame] * 2, init_kwds={"subset": "z > 0"}).fit()
    expected = lm.IV2SLS.from_formula(FORMULA, frame[frame.z > 0]).fit().fitted_values
    assert results.fittedvalues.index.equals(expected.index)
    assert_allclose(results.fittedvalues, expected)
    with pytest.raises(PoolingError, match="rows differ"):
        _ = MICE(FORMULA, lm.IV2SLS, SETS, init_kwds={"subset": "x > 0"}).fit().fittedvalues


@pytest.mark.parametrize("name", ["one-way", "Clustered", "OneWayClusteredCovariance"])
def test_each_name_of_clustered_errors_bars_the_tests_that_would_ignore_them(name):
    results = MICE(
        FORMULA, lm.IV2SLS, SETS, fit_kwds={"cov_type": name, "clusters": "school"}
    ).fit()
    with pytest.raises(PoolingError, match="ignore the clusters"):
        results.durbin()
