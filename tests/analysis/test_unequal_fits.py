"""Sets whose fits differ in their terms, or are hard to find."""

import warnings

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

from supermice import MICE, pool
from supermice.exceptions import PoolingError, SupermiceWarning
from tests.analysis.sets import FRAME, SETS, N, table
from tests.pooling.helpers import assert_pools_fits


@pytest.mark.filterwarnings("ignore:The design matrix is rank-deficient")
class TestUnequalFits:
    without_c = FRAME.assign(g=FRAME.g.replace("c", "b"))

    def test_terms_match_by_name(self):
        fits = [smf.ols("y ~ x + z", frame).fit() for frame in SETS]
        shuffled = [*fits[:2], smf.ols("y ~ z + x", SETS[2]).fit()]
        assert_pools_fits(pool(shuffled), fits, N - 3)

    @pytest.mark.parametrize("order", [1, -1])
    def test_a_level_absent_from_one_set(self, order):
        sets = [FRAME, self.without_c][::order]
        with pytest.raises(PoolingError, match=r"\['c'\] of g"):
            table("y ~ g", sets)
        with pytest.raises(PoolingError, match=r"Only in fit \d: \['g\[T.c\]'\]"):
            pool(smf.ols("y ~ g", frame).fit() for frame in sets)

    def test_an_empty_column_or_cell(self):
        sets = [d.assign(g=pd.Categorical(d.g, list("abc"))) for d in (FRAME, self.without_c)]
        with pytest.raises(PoolingError, match=r"\['g\[T.c\]'\] in fits \[2\]"):
            pool(smf.ols("y ~ g", frame).fit() for frame in sets)
        no_reference = FRAME.assign(g=FRAME.g.where((FRAME.g != "a") | (FRAME.b == 0), "b"))
        with pytest.raises(PoolingError, match=r"collinear in fits \[2\]"):
            table("y ~ g * b", [FRAME, no_reference])

    def test_a_different_reference_level(self):
        backwards = FRAME.assign(g=pd.Categorical(FRAME.g, list("cba")))
        with pytest.raises(PoolingError, match="different terms"):
            pool(smf.ols("y ~ g", frame).fit() for frame in (FRAME, backwards))
        assert_allclose(table("y ~ g", [FRAME, backwards]).b, 0)
        renamed = FRAME.assign(g=FRAME.g.replace("a", "_"))
        with pytest.raises(PoolingError, match="levels of g differ"):
            pool(smf.ols("y ~ g", frame).fit() for frame in (FRAME, renamed))

    def test_different_models(self):
        with pytest.raises(PoolingError, match="different models"):
            pool([smf.ols("y ~ x", FRAME).fit(), smf.ols("z ~ x", FRAME).fit()])

    @pytest.mark.filterwarnings("ignore::statsmodels.tools.sm_exceptions.ConvergenceWarning")
    @pytest.mark.parametrize(
        ("formula", "model_class"), [("b ~ x", sm.Logit), ("time ~ x", sm.PHReg)]
    )
    def test_non_convergence_shows_in_the_summary(self, formula, model_class):
        with pytest.warns(SupermiceWarning, match="did not converge in 3 of 3"):
            results = MICE(formula, model_class, SETS, fit_kwds={"maxiter": 1}).fit()
        assert "did not converge in 3 of 3" in str(results.summary())
        assert not results.converged

    @pytest.mark.parametrize("model_class", [sm.OLS, sm.GLM, sm.RLM])
    def test_collinear_terms_show_in_the_summary(self, model_class):
        assert "collinear" in str(MICE("y ~ x + I(2 * x)", model_class, SETS).fit().summary())


def test_a_cox_fit_survives_an_outlier_that_throws_newtons_method():
    rng = np.random.default_rng(0)
    x = np.r_[50, rng.normal(size=299)]
    frame = pd.DataFrame({"x": x, "t": np.ceil(9 * rng.exponential(np.exp(-0.3 * x)))})
    with np.errstate(all="ignore"), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        model = sm.PHReg.from_formula("t ~ x", frame)
        assert np.isnan(model.fit().params).all()
        expected = model.fit(method="nm", xtol=1e-8).params
    assert_allclose(MICE("t ~ x", sm.PHReg, [frame, frame]).fit().params, expected, 1e-4)
