"""Every family of models, against its ordinary fits pooled by hand."""

import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from statsmodels.discrete.conditional_models import ConditionalMNLogit
from statsmodels.discrete.truncated_model import HurdleCountModel
from statsmodels.gam.api import BSplines, GLMGam
from statsmodels.miscmodels.ordinal_model import OrderedModel
from statsmodels.othermod.betareg import BetaModel
from statsmodels.tools.numdiff import approx_hess
from statsmodels.treatment.treatment_effects import TreatmentEffect

from supermice import MICE, pool
from supermice.exceptions import PoolingError, SettingError, SupermiceWarning
from tests.pooling.helpers import assert_pooled, assert_pools_fits, by_hand, make_sets

SETS = make_sets()
N = len(SETS[0])
EVENTS = SETS[0].b.sum()
POISSON = sm.families.Poisson()
LINKS = sm.families.links
ZIP = sm.ZeroInflatedPoisson

# Each case: MICE's formula, class, init_kwds and fit_kwds; the ordinary fit; the complete-data df.
CASES = {
    "ols": ("y ~ x * g + z", sm.OLS, {}, {}, lambda f, d: smf.ols(f, d).fit(), N - 7),
    "mean": ("x ~ 1", sm.OLS, {}, {}, lambda f, d: smf.ols(f, d).fit(), N - 1),
    "no intercept": ("y ~ 0 + x", smf.ols, {}, {}, lambda f, d: smf.ols(f, d).fit(), N - 1),
    "hc3": (
        *("y ~ x", sm.OLS, {}, {"cov_type": "HC3"}),
        *(lambda f, d: smf.ols(f, d).fit(cov_type="HC3"), N - 2),
    ),
    "cluster": (
        *("y ~ x", sm.OLS, {}, {"cov_type": "cluster", "cov_kwds": {"groups": "school"}}),
        *(lambda f, d: smf.ols(f, d).fit(cov_type="cluster", cov_kwds={"groups": d.school}), 11),
    ),
    "two-way cluster": (
        *("y ~ x", sm.OLS, {}, {"cov_type": "cluster", "cov_kwds": {"groups": ["year", "school"]}}),
        lambda f, d: smf.ols(f, d).fit(
            cov_type="cluster", cov_kwds={"groups": d[["year", "school"]].to_numpy()}
        ),
        11,
    ),
    "wls": (
        *("y ~ x", sm.WLS, {"weights": "w"}, {}),
        *(lambda f, d: smf.wls(f, d, weights=d.w).fit(), N - 2),
    ),
    "wls by values": (
        *("y ~ x", sm.WLS, {"weights": SETS[0].w}, {}),
        *(lambda f, d: smf.wls(f, d, weights=SETS[0].w).fit(), N - 2),
    ),
    "glm": (
        *("count ~ x", sm.GLM, {"family": POISSON, "exposure": "w", "offset": "z"}, {}),
        *(lambda f, d: smf.glm(f, d, family=POISSON, exposure=d.w, offset=d.z).fit(), N - 2),
    ),
    "logit": ("b ~ x + g", sm.Logit, {}, {}, lambda f, d: smf.logit(f, d).fit(), N - 4),
    "clustered probit": (
        *("b ~ x", sm.Probit, {}, {"cov_type": "cluster", "cov_kwds": {"groups": "school"}}),
        *(lambda f, d: smf.probit(f, d).fit(cov_type="cluster", cov_kwds={"groups": d.school}), 11),
    ),
    "poisson": (
        *("count ~ x", sm.Poisson, {"exposure": "w"}, {}),
        *(lambda f, d: smf.poisson(f, d, exposure=d.w).fit(), N - 2),
    ),
    "negative binomial": (
        *("count ~ x", sm.NegativeBinomial, {}, {}),
        *(lambda f, d: smf.negativebinomial(f, d).fit(), N - 2),
    ),
    "zero-inflated": (
        *("zeros ~ x", ZIP, {"exog_infl": ["w", "z"]}, {}),
        *(lambda f, d: ZIP.from_formula(f, d, exog_infl=d[["w", "z"]]).fit(), N - 2),
    ),
    "multinomial": (
        *("grade ~ x + z", sm.MNLogit, {}, {}),
        *(lambda f, d: smf.mnlogit(f, d.assign(grade=d.grade.cat.codes)).fit(), N - 6),
    ),
    "ordered": (
        *("grade ~ x + g", OrderedModel, {"distr": "logit"}, {"method": "bfgs"}),
        *(lambda f, d: OrderedModel.from_formula(f, d, distr="logit").fit(method="bfgs"), N - 5),
    ),
    "quantile": (
        *("y ~ x", sm.QuantReg, {}, {"q": 0.3}),
        *(lambda f, d: smf.quantreg(f, d).fit(q=0.3), N - 2),
    ),
    "robust": ("y ~ x", sm.RLM, {}, {}, lambda f, d: smf.rlm(f, d).fit(), N - 2),
    "gee": (
        *("y ~ x", sm.GEE, {"groups": "school", "cov_struct": sm.cov_struct.Exchangeable()}, {}),
        *(lambda f, d: smf.gee(f, "school", d, cov_struct=sm.cov_struct.Exchangeable()).fit(), 11),
    ),
    "cox": (
        *("time ~ x + g", sm.PHReg, {"status": "b", "strata": "treated"}, {}),
        *(lambda f, d: smf.phreg(f, d, status="b", strata="treated").fit(), EVENTS - 3),
    ),
    "clustered cox": (
        *("time ~ x", sm.PHReg, {"status": "b"}, {"groups": "school"}),
        *(lambda f, d: smf.phreg(f, d, status="b").fit(groups=d.school), 11),
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_against_fits_pooled_by_hand(name, capsys):
    formula, model_class, init_kwds, fit_kwds, ordinary, dfcom = CASES[name]
    results = MICE(formula, model_class, SETS, init_kwds=init_kwds, fit_kwds=fit_kwds).fit()
    assert capsys.readouterr().out == ""
    fits = [ordinary(formula, frame) for frame in SETS]
    assert_pools_fits(results, fits, dfcom)
    assert_pools_fits(pool(fits), fits, dfcom)
    if isinstance(fits[0].params, pd.Series):
        assert list(results.params.index) == list(fits[0].params.index)
    assert f"{dfcom} (" in results.summary().as_text()
    assert results.nobs == N

    again = pickle.loads(pickle.dumps(results))
    assert again.summary().as_text() == results.summary().as_text()
    last = again.results_list[-1]
    if name != "ordered":  # statsmodels cannot pickle its own.
        last = pickle.loads(pickle.dumps(last))
    assert_allclose(last.params, fits[-1].params, rtol=1e-6)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("outcome", "model", "key", "choices", "names"),
    [
        ("grade", OrderedModel, "distr", ["logit", "probit"], "'logit' and 'probit'"),
        ("I(w / 3)", BetaModel, "link", [LINKS.Logit(), LINKS.CLogLog()], "'Logit.*'CLogLog"),
        ("count", sm.NegativeBinomial, "loglike_method", ["nb1", "nb2"], "'nb1' and 'nb2'"),
        ("count", sm.GeneralizedPoisson, "p", [1, 2], "'p = 1' and 'p = 2'"),
        ("zeros", ZIP, "inflation", ["logit", "probit"], "'logit' and 'probit'"),
    ],
)
def test_two_likelihoods_of_a_class_are_neither_pooled_nor_compared(
    outcome, model, key, choices, names
):
    larger, smaller, other = (
        MICE(f"{outcome} ~ {terms}", model, [SETS[0]] * 2, 3, {key: own}, {"method": "bfgs"}).fit()
        for terms, own in [("x + z", choices[0]), ("x", choices[0]), ("x", choices[1])]
    )
    assert larger.compare(smaller).df_num == 1
    with pytest.raises(PoolingError, match=names):
        larger.compare(other, "D3")
    with pytest.raises(PoolingError, match=names):
        pool([smaller.results_list[0], other.results_list[0]])


def test_multinomial_terms_are_labelled_by_level():
    results = MICE("grade ~ x", sm.MNLogit, SETS).fit()
    assert list(results.summary_frame().index) == [
        (level, term) for level in ["mid", "high"] for term in ["Intercept", "x"]
    ]
    assert results.t_test("yhigh_x = 0").pvalue == pytest.approx(results.pvalues["high", "x"])
    assert results.wald_test_terms().table.loc["x", "df_constraint"] == 2


def test_gee_leaves_the_callers_cov_struct_alone():
    structure = sm.cov_struct.Exchangeable()
    MICE("y ~ x", sm.GEE, SETS, init_kwds={"groups": "school", "cov_struct": structure}).fit()
    assert structure.dep_params == 0


def test_the_users_dfcom_wins():
    fit_kwds = {"cov_type": "cluster", "cov_kwds": {"groups": "school"}}
    results = MICE("y ~ x", sm.OLS, SETS, fit_kwds=fit_kwds, dfcom=40).fit()
    assert_pools_fits(results, list(results.results_list), 40)
    assert "40 (as given)" in str(results.summary())
    assert "cluster" in str(results.summary())


@pytest.mark.filterwarnings("ignore::statsmodels.tools.sm_exceptions.ModelWarning")
def test_a_conditional_multinomial_error_goes_with_its_estimate():
    frame = SETS[0].assign(rank=SETS[0].grade.cat.codes, pair=np.arange(N) // 2, z=SETS[0].z * 100)
    options = {"groups": "pair"}, {"start_params": np.zeros(4)}
    results = MICE("rank ~ x + z", ConditionalMNLogit, [frame] * 2, 3, *options).fit()
    assert list(results.params.index) == [(v, term) for v in "12" for term in "xz"]
    assert results.bse[:, "z"].max() < results.bse[:, "x"].min() / 10
    assert results.params[:, "z"].abs().max() < 0.1


def test_an_additive_model():
    init_kwds = {"smoother": BSplines(SETS[0][["z"]], df=[6], degree=[3]), "alpha": 1.0}
    fits = [GLMGam.from_formula("y ~ x", frame, **init_kwds).fit() for frame in SETS]
    results = MICE("y ~ x", GLMGam, SETS, init_kwds=init_kwds).fit()
    assert_pools_fits(results, fits, fits[0].df_resid)
    assert_allclose(results.predict(), np.mean([fit.fittedvalues for fit in fits], axis=0))


@pytest.mark.filterwarnings("ignore::statsmodels.tools.sm_exceptions.ConvergenceWarning")
@pytest.mark.parametrize("init_kwds", [{}, {"dist": "negbin"}])
def test_a_hurdle_model_has_each_term_twice(init_kwds):
    results = MICE("count ~ x + z", HurdleCountModel, SETS, init_kwds=init_kwds).fit()
    assert list(results.params.index[:4]) == ["zm_Intercept", "zm_x", "zm_z", "Intercept"]
    expected = results.wald_test("zm_x = 0, x = 0").statistic
    assert results.wald_test_terms().table.statistic["x"] == pytest.approx(expected)
    with pytest.warns(SupermiceWarning, match="did not converge"):
        MICE("count ~ x", HurdleCountModel, SETS, 3, init_kwds, {"maxiter": 1}).fit()


@pytest.mark.parametrize("method", ["ipw", "ra", "aipw", "ipw_ra"])
def test_treatment_effects(method):
    def effect(frame):
        selection = smf.probit("b ~ x + z + w + g", frame).fit(disp=0)
        model = TreatmentEffect(smf.ols("y ~ x + z + w", frame), frame.b.to_numpy(), selection)
        return getattr(model, method)()

    fits = [effect(frame) for frame in SETS[:2]]
    results = pool(fits)
    assert list(results.params.index) == ["ATE", "POM0", "POM1"]
    expected = by_hand([f.effect for f in fits], [np.diag(f.sd**2) for f in fits], np.inf)
    assert_allclose([results.params, results.bse], [expected["estimate"], expected["std_error"]])
    assert results.nobs == N


class TestMixed:
    formula = "y ~ x + treated"

    def test_fixed_effects_and_variances(self):
        results = MICE(self.formula, sm.MixedLM, SETS, init_kwds={"groups": "school"}).fit()
        fits = [smf.mixedlm(self.formula, frame, groups="school").fit() for frame in SETS]
        assert list(results.params.index) == ["Intercept", "x", "treated", "school Var"]
        fixed = results.nonlinear(lambda params: params.iloc[:3])
        # `treated` is constant within each of 12 schools.
        dfcom = np.array([N - 5, N - 5, 10])
        covariances = [fit.cov_params().iloc[:3, :3] for fit in fits]
        assert_pooled(fixed, [fit.fe_params for fit in fits], covariances, dfcom, rtol=1e-5)
        variance = np.mean([fit.cov_re.iloc[0, 0] for fit in fits])
        assert results.params["school Var"] == pytest.approx(variance)
        assert "from the number of groups, for treated, school Var" in " ".join(
            results.summary().extra_txt
        )

    def test_a_variance_has_the_error_of_the_full_likelihood(self):
        frame = SETS[0].assign(y=SETS[0].y * 10)
        mice = MICE("y ~ x", sm.MixedLM, [frame] * 2, 3, {"groups": "school"}, {"reml": False})
        results = mice.fit()

        def log_likelihood(p):
            residuals = (frame.y - p[0] - p[1] * frame.x).to_numpy().reshape(-1, 12)
            covariance = p[2] + p[3] * np.eye(len(residuals))
            quadratic = (residuals * np.linalg.solve(covariance, residuals)).sum()
            return -(12 * np.linalg.slogdet(covariance)[1] + quadratic) / 2

        hessian = approx_hess(np.r_[results.params, results.scale], log_likelihood)
        assert_allclose(results.bse, np.sqrt(np.diag(np.linalg.inv(-hessian)))[:3], rtol=2e-3)

    @pytest.mark.filterwarnings("ignore")
    def test_a_random_slope_has_the_groups_df(self):
        init_kwds = {"groups": "school", "re_formula": "~z"}
        results = MICE("y ~ x + z", sm.MixedLM, SETS[:2], init_kwds=init_kwds).fit()
        assert results.df["z"] < 11
        assert len(results.params) == 6
        assert np.isfinite(results.wald_test("x = 0, z = 0").pvalue)

    @pytest.mark.filterwarnings("ignore")
    @pytest.mark.parametrize(
        "random",
        [
            {"re_formula": "~ center(z)"},
            {"re_formula": "1", "vc_formula": {"slope": "0 + z"}},
            {"vc_formula": {"slope": "0 + z", "cell": "0 + C(grade)"}},
        ],
    )
    def test_random_parts_are_statsmodels(self, random):
        frames = [SETS[0].assign(y=SETS[0].y + SETS[0].z * (SETS[0].school % 3))] * 2
        init_kwds = {"groups": "school", **random}
        results = MICE("y ~ x + z", sm.MixedLM, frames, init_kwds=init_kwds).fit()
        fit = smf.mixedlm("y ~ x + z", frames[0], **init_kwds).fit()
        pd.testing.assert_series_equal(results.results_list[0].params, fit.params, rtol=1e-5)
        assert list(results.params.index) == list(fit.params.index)
        assert results.df["z"] < 11 < results.df["x"]


class TestLinearmodels:
    @pytest.fixture
    def lm(self):
        return pytest.importorskip("linearmodels")

    def test_instrumental_variables(self, lm):
        def half(values):
            return values / 2

        formula = "y ~ 1 + half(z) + C(g) + [x ~ instrument]"
        fit_kwds = {"cov_type": "clustered", "clusters": "school"}
        results = MICE(formula, lm.IV2SLS, SETS, fit_kwds=fit_kwds).fit()
        fits = []
        for frame in SETS:
            model = lm.IV2SLS.from_formula(formula, frame)
            fits.append(model.fit(cov_type="clustered", clusters=frame.school))
        assert_pools_fits(results, fits, 11)
        assert_pools_fits(pool(fits), fits, 11)
        assert results.wald_test_terms().table.loc["C(g)", "df_constraint"] == 2
        assert_allclose(results.predict(), np.mean([f.fitted_values.iloc[:, 0] for f in fits], 0))
        assert_allclose(
            results.predict(SETS[0][["x", "z", "g"]].tail(1)), results.predict().tail(1)
        )
        assert pickle.loads(pickle.dumps(results)).results_list[0].nobs == N

    @pytest.mark.parametrize(
        ("name", "formula", "fit_kwds", "dfcom"),
        [
            ("PanelOLS", "y ~ x + EntityEffects", {}, N - 13),
            (
                "PanelOLS",
                "y ~ x + TimeEffects",
                {"cov_type": "clustered", "cluster_entity": True},
                11,
            ),
            ("RandomEffects", "y ~ 1 + x + z", {"cov_type": "robust"}, N - 3),
        ],
    )
    def test_panels(self, lm, name, formula, fit_kwds, dfcom):
        model_class, panels = getattr(lm, name), [d.set_index(["school", "year"]) for d in SETS]
        fits = [model_class.from_formula(formula, panel).fit(**fit_kwds) for panel in panels]
        assert_pools_fits(pool(fits), fits, dfcom)
        assert_pools_fits(MICE(formula, model_class, panels, fit_kwds=fit_kwds).fit(), fits, dfcom)
        by_columns = MICE(formula, model_class, SETS, 3, {"index": ["school", "year"]}, fit_kwds)
        results = by_columns.fit()
        assert_pools_fits(results, fits, dfcom)
        at = results.predict({"x": [0, 1], "z": [0, 0]})
        assert at[1] - at[0] == pytest.approx(results.params["x"])

    def test_an_unbalanced_panel_clustered_by_a_level_of_its_index(self, lm):
        panels = [frame.set_index(["school", "year"]).iloc[5:] for frame in SETS]
        formula, fit_kwds = "y ~ x + EntityEffects", {"cov_type": "clustered", "clusters": "school"}
        fits = [
            lm.PanelOLS.from_formula(formula, panel).fit(cov_type="clustered", cluster_entity=True)
            for panel in panels
        ]
        assert_pools_fits(MICE(formula, lm.PanelOLS, panels, fit_kwds=fit_kwds).fit(), fits, 11)

    def test_refusals(self, lm):
        with pytest.raises(SettingError, match="entity and time"):
            MICE("y ~ x", lm.PanelOLS, SETS).fit()
        with pytest.raises(PoolingError, match="never dropped"):
            MICE("y ~ 1 + np.log(z) + [x ~ instrument]", lm.IV2SLS, SETS).fit()
        with pytest.raises(SettingError, match=r"center\(x\) anew"):
            MICE("y ~ 1 + center(x)", lm.IV2SLS, SETS).fit()


class TestFunctions:
    def test_a_function_that_gives_a_fit(self):
        results = MICE(lambda d: smf.ols("y ~ x", d[d.z > 0]).fit(), data=SETS).fit()
        fits = [smf.ols("y ~ x", frame[frame.z > 0]).fit() for frame in SETS]
        assert_pools_fits(pickle.loads(pickle.dumps(results)), fits, fits[0].df_resid)

    def test_a_function_that_gives_numbers(self):
        def means(frame):
            return frame[["x", "w"]].mean(), frame[["w", "x"]].cov() / N

        results = MICE(means, data=SETS, dfcom=N - 1).fit()
        pairs = [(d[["x", "w"]].mean(), d[["x", "w"]].cov() / N) for d in SETS]
        assert_pooled(results, *zip(*pairs, strict=True), N - 1)
        assert list(results.params.index) == ["x", "w"]
        assert "Complete-data df" in str(results.summary())

    def test_variances_alone_allow_no_joint_test(self):
        results = pool([([1.0, 2.0], [0.1, 0.2]), ([1.2, 2.1], [0.1, 0.2])])
        assert results.t_test([1, 0]).pvalue == pytest.approx(results.pvalues[0])
        for test in results.t_test, results.wald_test:
            with pytest.raises(PoolingError, match="covariances"):
                test([1, -1])

    def test_a_failure_names_its_imputation(self):
        with pytest.raises(PoolingError, match=r"imputation 1.*KeyError"):
            MICE(lambda frame: frame["nothing"], data=SETS).fit()
        with pytest.raises(PoolingError, match=r"estimates alone.*bootstrap"):
            MICE(lambda frame: 1.0, data=SETS).fit()


def test_a_column_that_is_constant_in_groups_but_for_rounding_has_the_groups_df(rng):
    g = np.arange(200) // 10
    frame = pd.DataFrame({"g": g, "x": rng.normal(size=200), "w": rng.normal(size=20)[g]})
    frame["y"] = rng.normal(size=20)[g] + rng.normal(size=200)
    model = MICE("y ~ x + I(x + w - x)", sm.MixedLM, [frame] * 2, init_kwds={"groups": "g"})
    assert model.fit().df["I(x + w - x)"] <= 18
