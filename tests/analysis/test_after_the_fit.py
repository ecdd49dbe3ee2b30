"""Tests, predictions and tables after pooling.

With identical sets each must be the ordinary fit's; with differing sets, the ordinary fits'
figures pooled by hand.
"""

import copy

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from linearmodels import IV2SLS, PanelOLS
from numpy.testing import assert_allclose
from pyfixest import feols
from scipy import special, stats
from statsmodels.discrete.truncated_model import HurdleCountModel
from statsmodels.imputation import mice
from statsmodels.iolib.summary2 import summary_col
from statsmodels.miscmodels.ordinal_model import OrderedModel
from statsmodels.othermod.betareg import BetaModel

from supermice import (
    MICE,
    MICEData,
    MICEResults,
    Survey,
    compare_fits,
    example_data,
    pool,
    pool_correlations,
    pool_means,
    pool_proportions,
)
from supermice.exceptions import PoolingError, SettingError, SupermiceWarning
from supermice.models import summarize
from tests.pooling.helpers import assert_pooled, by_hand, make_sets

SETS = make_sets(m=4)
FRAME, N = SETS[0], len(SETS[0])
NEW = pd.DataFrame({"x": [-1, 2.5], "z": [0, 1], "g": ["c", "b"], "w": [1, 2]}, ["p", "q"])
FORMULA = "y ~ x + z + g"


@pytest.fixture(scope="module")
def ols():
    return MICE(FORMULA, sm.OLS, SETS).fit()


@pytest.fixture(scope="module")
def fits():
    return [smf.ols(FORMULA, frame).fit() for frame in SETS]


class TestConstraints:
    def test_a_combination_is_the_coefficient_of_a_recoded_model(self, ols):
        recoded = MICE("y ~ x + I(z - x) + g", sm.OLS, SETS).fit().summary_frame().loc["x"]
        test = ols.t_test("x + z = 0")
        found = [test.effect[0], test.sd[0], test.df_denom, test.pvalue]
        assert_allclose(found, recoded[["estimate", "std_error", "df", "p_value"]])
        assert ols.t_test("x = 1").tvalue == pytest.approx((ols.params["x"] - 1) / ols.bse["x"])
        assert "c1" in str(ols.t_test("x = 0, z = 1"))

    def test_identical_sets_give_the_ordinary_statistics(self, fits):
        results, fit = MICE(FORMULA, sm.OLS, [FRAME] * 3).fit(), fits[0]
        for constraint in ["x = z, g[T.b] = 1", (np.eye(5)[1:3], np.ones(2))]:
            assert results.f_test(constraint).fvalue == pytest.approx(fit.f_test(constraint).fvalue)
        options = {"combine_terms": ["x"], "extra_constraints": [("both", np.eye(5)[3:])]}
        ours, theirs = (r.wald_test_terms(True, **options).table for r in (results, fit))
        assert list(ours.index) == list(theirs.index)
        assert_allclose(ours.statistic, theirs.statistic)
        ours, theirs = (r.t_test_pairwise("g").result_frame for r in (results, fit))
        assert_allclose(ours[["coef", "t"]], theirs[["coef", "t"]])
        for name in ["fvalue", "rsquared", "rsquared_adj", "scale", "df_resid", "fittedvalues"]:
            assert_allclose(getattr(results, name), getattr(fit, name))

    def test_a_terms_test_is_the_comparison_of_models(self, ols):
        row, test = ols.wald_test_terms().table.loc["g"], ols.compare("y ~ x + z")
        assert_allclose(row, [test.statistic, test.pvalue, test.df_num, test.df_denom])

    def test_a_term_that_cannot_be_tested_spares_the_others(self):
        fit_kwds = {"cov_type": "cluster", "cov_kwds": {"groups": "school"}}
        results = MICE("y ~ x + C(school)", sm.OLS, SETS, fit_kwds=fit_kwds).fit()
        with pytest.warns(SupermiceWarning, match="too few clusters"):
            pvalues = results.wald_test_terms().table.pvalue
        assert np.isnan(pvalues["C(school)"])
        assert pvalues["x"] == pytest.approx(results.pvalues["x"])

    def test_an_interaction_may_be_written_either_way(self):
        results = MICE("y ~ x * g + z + w", sm.OLS, SETS).fit()
        assert results.compare("y ~ g * x") == results.compare("y ~ x * g")
        results = MICE("y ~ x * w + z", sm.OLS, SETS).fit()
        assert results.compare("y ~ w * x") == results.compare("y ~ x * w")

    def test_redundant_constraints_count_once(self, ols):
        assert ols.f_test("x = 0, z = 0, x = z").pvalue == ols.f_test("x = 0, z = 0").pvalue
        with pytest.raises(SettingError, match="contradict"):
            ols.f_test("x = 0, x = 1")

    def test_refusals(self, ols):
        with pytest.raises(SettingError, match="Terms: "):
            ols.t_test("nothing = 0")
        with pytest.raises(PoolingError, match="cov_p has no pooled meaning"):
            ols.wald_test("x = 0", cov_p=np.eye(5))
        fit_kwds = {"cov_type": "cluster", "cov_kwds": {"groups": "treated"}}
        with pytest.raises(PoolingError, match="too few clusters"):
            MICE(FORMULA, sm.OLS, [FRAME] * 2, fit_kwds=fit_kwds).fit().f_test("x = 0, z = 0")


class TestCompare:
    @pytest.mark.parametrize(
        ("outcome", "model_class", "init_kwds", "fit_kwds"),
        [
            ("y", sm.WLS, {"weights": "w"}, {}),
            ("y", sm.GLM, {}, {}),
            ("count", sm.GLM, {"family": sm.families.Poisson()}, {}),
            ("count", sm.NegativeBinomial, {}, {}),
            ("grade", sm.MNLogit, {}, {}),
            ("time", sm.PHReg, {"status": "b"}, {}),
            ("y", sm.MixedLM, {"groups": "school"}, {"reml": False}),
        ],
    )
    def test_identical_sets_give_the_likelihood_ratio(
        self, outcome, model_class, init_kwds, fit_kwds
    ):
        larger, smaller = (
            MICE(f"{outcome} ~ {terms}", model_class, [FRAME] * 2, 3, init_kwds, fit_kwds).fit()
            for terms in ["x + z", "x"]
        )
        ratio = 2 * (larger.results_list[0].llf - smaller.results_list[0].llf)
        test = larger.compare(smaller, "D3")
        assert test.statistic * test.df_num == pytest.approx(ratio)
        assert test.pvalue == pytest.approx(stats.chi2.sf(ratio, test.df_num))

    @pytest.mark.parametrize(
        ("outcome", "family", "fit_kwds"),
        [
            ("time", sm.families.Gamma(sm.families.links.Log()), {}),
            ("w", sm.families.InverseGaussian(sm.families.links.Log()), {}),
            ("zeros", sm.families.Tweedie(var_power=1.5), {}),
            ("count", sm.families.Poisson(), {"scale": "X2"}),
        ],
    )
    def test_a_dispersion_scales_the_difference_of_deviances(self, outcome, family, fit_kwds):
        formulas = [f"{outcome} ~ x + z", f"{outcome} ~ x"]
        larger, smaller = (smf.glm(f, FRAME, family=family).fit(**fit_kwds) for f in formulas)
        results = MICE(formulas[0], sm.GLM, [FRAME] * 2, 3, {"family": family}, fit_kwds).fit()
        expected = (smaller.deviance - larger.deviance) / larger.scale
        for method in "D2", "D3":
            test = results.compare(formulas[1], method, use="likelihood")
            assert test.statistic == pytest.approx(expected)

    def test_d3_of_a_gamma_model_is_near_d1_in_any_units(self):
        sets = [d.assign(cost=1e6 * d.time**0.3) for d in make_sets(n=2400, m=5)]
        family = sm.families.Gamma(sm.families.links.Log())
        results = MICE("cost ~ x + z", sm.GLM, sets, init_kwds={"family": family}).fit()
        wald, ratio = (results.compare("cost ~ z", method) for method in ("D1", "D3"))
        assert ratio.statistic == pytest.approx(wald.statistic, rel=0.1)

    def test_fits_made_elsewhere_must_share_their_sets(self, ols, fits):
        smaller = [smf.ols("y ~ x", frame).fit() for frame in SETS]
        assert_allclose(pool(fits).compare(pool(smaller), "D3"), ols.compare("y ~ x", "D3"))
        with pytest.raises(PoolingError, match="same imputations"):
            pool(fits).compare(pool(smaller[::-1]), "D3")

    def test_refusals(self, ols):
        for smaller in ["y ~ w", "b ~ x"]:
            with pytest.raises(PoolingError, match="not nested"):
                ols.compare(smaller)
        with pytest.raises(SettingError, match="'D1', 'D2', 'D3'"):
            ols.compare("y ~ x", "D4")
        with pytest.raises(PoolingError, match="ignores the HC1"):
            MICE(FORMULA, sm.OLS, SETS, fit_kwds={"cov_type": "HC1"}).fit().compare("y ~ x", "D3")


class TestPrediction:
    def test_linear(self, ols, fits):
        each = [fit.get_prediction(NEW) for fit in fits]
        expected = by_hand([p.predicted for p in each], [np.diag(p.se**2) for p in each], N - 5)
        table = ols.get_prediction(NEW).summary_frame()
        assert list(table.index) == list(ols.predict(NEW).index) == ["p", "q"]
        assert_allclose(ols.predict(NEW), expected["estimate"])
        half = stats.t.ppf(0.975, expected["df"]) * expected["std_error"]
        assert_allclose(table["mean_ci_upper"], expected["estimate"] + half)
        assert_allclose(pool(fits).get_prediction(NEW).summary_frame(), table)
        assert_allclose(ols.predict(), np.mean([fit.predict() for fit in fits], axis=0))

    def test_new_rows_in_other_forms(self, ols):
        expected = ols.predict(NEW)["p"]
        assert ols.predict({"x": -1, "z": 0, "g": "c"}).item() == pytest.approx(expected)
        assert ols.predict(NEW.loc["p"]).item() == pytest.approx(expected)
        assert ols.predict([1, 0, 1, -1, 0], transform=False).item() == pytest.approx(expected)
        with pytest.raises(SettingError, match="missing or infinite"):
            ols.predict(NEW.assign(x=[np.nan, 1]))
        with pytest.raises(SettingError, match=r"lack the columns \['x'\]"):
            ols.predict(NEW.drop(columns="x"))
        with pytest.raises(PoolingError, match=r"\['d'\] of g"):
            ols.predict(NEW.assign(g="d"))

    @pytest.mark.parametrize(
        ("formula", "model_class", "init_kwds"),
        [
            ("y ~ x + g", sm.OLS, {}),
            ("b ~ x + g", sm.Probit, {}),
            ("count ~ x", sm.GLM, {"family": sm.families.Poisson(), "exposure": "w"}),
        ],
    )
    def test_identical_sets_give_the_ordinary_intervals(self, formula, model_class, init_kwds):
        results = MICE(formula, model_class, [FRAME] * 2, 3, init_kwds, dfcom=np.inf).fit()
        fit = results.results_list[0]
        fit._results.use_t = False
        options = {"exposure": NEW.w.to_numpy()} if init_kwds else {}
        expected = fit.get_prediction(NEW, **options).summary_frame().to_numpy()
        table = results.get_prediction(NEW).summary_frame()
        assert_allclose(table.iloc[:, : expected.shape[1]], expected, rtol=1e-6)

    def test_probabilities_are_averaged_and_their_limits_pooled_on_the_link(self):
        results = MICE("b ~ x", sm.Logit, SETS).fit()
        each = [smf.logit("b ~ x", frame).fit(disp=0).predict(NEW) for frame in SETS]
        prediction = results.get_prediction(NEW)
        assert_allclose(prediction.predicted, np.mean(each, axis=0))
        limits = results.t_test([[1, -1], [1, 2.5]]).conf_int()
        assert_allclose(prediction.conf_int(), special.expit(limits), rtol=1e-6)

    def test_a_prediction_has_the_floor_of_the_df(self):
        y = FRAME.y.where(FRAME.index > 0, 60)
        frame = pd.DataFrame({"y": y, "x": FRAME.x.where(FRAME.index > 0)})
        copies = [frame.fillna(value) for value in (-60, 30, 100)]
        long = pd.concat(
            [d.assign(**{".imp": i, ".id": d.index}) for i, d in enumerate([frame, *copies])]
        )
        results = MICE("y ~ x", sm.OLS, long).fit()
        assert results.lambda_["x"] > 0.95
        expected = results.t_test([1, 50]).conf_int()
        assert_allclose(results.get_prediction({"x": 50}).conf_int(), expected, rtol=1e-6)

    def test_an_average_prediction(self):
        each = [smf.logit("b ~ x", d).fit(disp=0).get_prediction(average=True) for d in SETS]
        expected = by_hand(
            [np.ravel(p.predicted) for p in each],
            [np.diag(np.ravel(p.se) ** 2) for p in each],
            N - 2,
        )
        prediction = MICE("b ~ x", sm.Logit, SETS).fit().get_prediction(average=True)
        assert_allclose(prediction.predicted, expected["estimate"])
        assert_allclose(prediction.se, expected["std_error"], rtol=1e-5)

    @pytest.mark.parametrize("model_class", [sm.MNLogit, OrderedModel])
    def test_a_probability_for_each_level(self, model_class):
        results = MICE("grade ~ x", model_class, SETS[:2], fit_kwds={"method": "bfgs"}).fit()
        predicted = results.predict(NEW)
        assert list(predicted.columns) == ["low", "mid", "high"]
        assert_allclose(predicted, np.mean([f.predict(NEW) for f in results.results_list], axis=0))
        row = results.get_prediction(NEW).summary_frame().loc["q", "low"]
        assert 0 < row["mean_ci_lower"] < row["mean"] == predicted.loc["q", "low"]

    @pytest.mark.parametrize(
        ("formula", "model_class", "init_kwds", "row"),
        [
            ("time ~ x", sm.PHReg, {"status": "b"}, [-1]),
            ("y ~ x", sm.MixedLM, {"groups": "school"}, [1, -1, 0]),
            ("y ~ x", sm.GEE, {"groups": "school"}, [1, -1]),
            ("y ~ x", sm.QuantReg, {}, [1, -1]),
            ("y ~ x", sm.RLM, {}, [1, -1]),
        ],
    )
    def test_a_linear_index_is_a_constraint(self, formula, model_class, init_kwds, row):
        results = MICE(formula, model_class, SETS[:2], init_kwds=init_kwds).fit()
        expected = results.t_test(row).conf_int()
        assert_allclose(results.get_prediction(NEW[:1]).conf_int(), expected, rtol=1e-6)


class TestEffects:
    @pytest.mark.parametrize(
        ("formula", "model_class", "options"),
        [
            ("b ~ x + treated", sm.Probit, {"dummy": True}),
            ("count ~ x", sm.NegativeBinomial, {"at": "mean"}),
            ("year % 3 ~ x + z", sm.MNLogit, {}),
        ],
    )
    def test_marginal_effects(self, formula, model_class, options):
        results = MICE(formula, model_class, SETS).fit()
        each = [
            model_class.from_formula(formula, d).fit(disp=0).get_margeff(**options) for d in SETS
        ]
        effects = results.get_margeff(**options)
        estimates = [np.ravel(e.margeff, order="F") for e in each]
        assert_pooled(effects, estimates, [e.margeff_cov for e in each], results.dfcom)
        assert_allclose(effects.margeff, np.mean([e.margeff for e in each], axis=0))
        assert "Intercept" not in str(effects.summary())

    def test_a_nonlinear_function(self, ols, fits):
        estimates, variances = [], []
        for fit in fits:
            x, z = fit.params[["x", "z"]]
            gradient = np.array([0, 0, 0, 1 / z, -x / z**2])
            estimates.append([x / z])
            variances.append([[gradient @ fit.cov_params() @ gradient]])
        ratio = ols.nonlinear(lambda b: {"ratio": b["x"] / b["z"]})
        assert_pooled(ratio, estimates, variances, N - 5)
        assert list(ratio.params.index) == ["ratio"]

    def test_ratios(self):
        results = MICE("b ~ x", sm.Logit, SETS).fit()
        expected = np.exp(np.column_stack([results.params, results.conf_int(0.1)]))
        assert_allclose(results.exponentiated(0.1)[["ratio", "conf_low", "conf_high"]], expected)
        each = [smf.logit("b ~ x", frame).fit(disp=0).prsquared for frame in SETS]
        assert results.prsquared == pytest.approx(np.mean(each))


class TestDescriptives:
    def test_a_mean_is_a_regression_on_a_constant(self):
        means = pool_means(SETS, ["x", "w"])
        assert_allclose(
            means.summary_frame()[:1], MICE("x ~ 1", sm.OLS, SETS).fit().summary_frame()
        )
        paired = MICE("I(x - w) ~ 1", sm.OLS, SETS).fit()
        assert means.t_test("x = w").pvalue == pytest.approx(paired.pvalues.item())
        assert "g" not in pool_means(SETS).params
        with pytest.raises(PoolingError, match="not numeric"):
            pool_means(SETS, "g")

    def test_proportions(self):
        table = pool_proportions(SETS, "g")
        p = np.array([[(frame.g == level).mean() for level in "abc"] for frame in SETS])
        expected = by_hand(p, [np.diag(row * (1 - row) / N) for row in p], N - 1)
        assert list(table.index) == ["a", "b", "c"]
        assert_allclose(
            table[["estimate", "std_error"]].T, [expected["estimate"], expected["std_error"]]
        )
        rare = pd.DataFrame({"ill": np.arange(5000) < 2})
        limits = pool_proportions([rare] * 2, "ill").loc[True, ["conf_low", "conf_high"]]
        assert_allclose(limits, sm.stats.proportion_confint(2, 5000, method="wilson"), rtol=1e-3)

    def test_correlations(self):
        row = pool_correlations([FRAME] * 2, ["x", "y", "z"]).loc["x", "y"]
        expected = stats.pearsonr(FRAME.x, FRAME.y)
        assert_allclose(row[:3], [expected.statistic, *expected.confidence_interval()])
        z = np.mean([np.arctanh(frame.x.corr(frame.y)) for frame in SETS])
        assert pool_correlations(SETS, ["x", "y"]).estimate.item() == pytest.approx(np.tanh(z))


def test_summary_col_sets_pooled_fits_beside_ordinary_ones(ols, fits):
    others = [MICE("b ~ x", sm.Logit, SETS).fit(), MICE("grade ~ x", sm.MNLogit, SETS).fit()]
    info = {"N": lambda results: f"{results.nobs:.0f}"}
    table = summary_col([fits[0], ols, pool(fits), *others], info_dict=info).tables[0]
    assert list(table.loc["N"]) == [str(N)] * 5
    assert list(table.loc["x"][1:3]) == [f"{ols.params['x']:.4f}"] * 2
    assert list(table.loc["R-squared"][1:]) == [f"{ols.rsquared:.4f}"] * 2 + ["", ""]


@pytest.mark.parametrize(
    ("formula", "model", "options"),
    [
        ("y ~ x | school", feols, {}),
        (lambda own: feols("y ~ x | school", own), None, {}),
        ("y ~ x + EntityEffects", PanelOLS, {"index": ["school", "row"]}),
        ("y ~ 1 + x + C(school)", IV2SLS, {}),
    ],
)
def test_summary_col_takes_the_listwise_fit_of_other_packages(formula, model, options):
    frame = example_data()[["y", "x", "school"]].assign(row=lambda own: own.index)
    plain = {"cov_type": "unadjusted", "debiased": True} if model is IV2SLS else None
    data = MICEData(frame, method="norm", rng=1)
    results = MICE(formula, model, data, 2, options, plain).fit(2, 2)
    listwise, info = results.listwise(), {"N": lambda own: f"{own.nobs:.0f}"}
    dummies = sm.OLS.from_formula("y ~ x + C(school)", frame).fit()
    table = summary_col([listwise, dummies, results], stars=True, info_dict=info).tables[0]
    rows = table.index.get_loc("x") + np.arange(2)
    assert list(table.iloc[rows, 0]) == list(table.iloc[rows, 1])
    assert list(table.loc["N"][:2]) == [str(len(frame.dropna()))] * 2
    assert compare_fits(results).loc[("x", "Listwise deletion"), "estimate"] == pytest.approx(
        dummies.params["x"]
    )


class TestInherited:
    def test_every_attribute_works_or_says_what_to_use(self, ols):
        inherited = {name for name in dir(mice.MICEResults) if not name.startswith("_")}
        tested_elsewhere = {"t_test", "f_test", "wald_test", "wald_test_terms", "t_test_pairwise"}
        tested_elsewhere |= {"predict", "summary", "save", "load", "remove_data"}
        working = {
            "bse",
            "tvalues",
            "pvalues",
            "conf_int",
            "cov_params",
            "normalized_cov_params",
            "use_t",
        }
        assert inherited == tested_elsewhere | working | {"llf", "initialize"}
        assert_allclose(ols.normalized_cov_params * ols.scale, ols.cov_params())
        assert_allclose(ols.tvalues, ols.params / ols.bse)
        assert ols.cov_params(column="x") == ols.cov_params(column=3) == pytest.approx(ols.bse.x**2)
        assert_allclose(ols.cov_params(np.ones((1, 5))), ols.cov_params().sum().sum())
        assert_allclose(ols.frac_miss_info, ols.fmi)
        for name in ["llf", "aic", "resid", "get_robustcov_results"]:
            with pytest.raises(PoolingError, match=f"{name} has no pooled meaning"):
                getattr(ols, name)
        with pytest.raises(PoolingError, match="pool"):
            ols.initialize(None, ols.params)
        with pytest.raises(PoolingError, match="dfcom"):
            ols.use_t = False

    def test_saving_without_the_data(self, ols, tmp_path):
        MICE(FORMULA, sm.OLS, SETS).fit().save(tmp_path / "fit", remove_data=True)
        loaded = MICEResults.load(tmp_path / "fit")
        assert (tmp_path / "fit").stat().st_size < 8000
        assert str(loaded.summary()) == str(ols.summary())
        with pytest.raises(PoolingError, match="needs the fits"):
            loaded.predict(NEW)

    def test_statsmodels_constructor(self):
        results = MICEResults(None, np.array([2.0]), np.array([[4.0]]))
        assert results.pvalues.item() == pytest.approx(2 * stats.norm.sf(1))


@pytest.mark.parametrize(
    ("model_class", "outcome", "given", "method"),
    [(sm.WLS, "y", "weights", "D3"), (sm.Poisson, "count", "offset", "D1")],
)
def test_nested_models_share_their_weights_and_offset(model_class, outcome, given, method):
    def fit(terms, **init_kwds):
        return MICE(f"{outcome} ~ {terms}", model_class, SETS, init_kwds=init_kwds).fit()

    larger = fit("x + z", **{given: "w"})
    expected = larger.compare(f"{outcome} ~ x", method)
    assert larger.compare(fit("x", **{given: "w"}), method) == expected
    with pytest.raises(PoolingError, match=f"differ in their {given}"):
        larger.compare(fit("x"), method)


def test_a_perfect_correlation_under_weights():
    frame = FRAME[["y", "x", "w"]].assign(twice=2 * FRAME.y)
    sets = MICEData(frame, survey=Survey(weights="w"), rng=1).generate(2)
    assert pool_correlations(sets, ["y", "twice"])["estimate"].item() == pytest.approx(1)


def test_a_panel_says_which_r_squared_it_shows():
    panel, formula = FRAME.set_index(["school", "year"]), "y ~ x + EntityEffects + TimeEffects"
    results, own = MICE(formula, PanelOLS, [panel] * 2).fit(), PanelOLS.from_formula(formula, panel)
    assert results.rsquared_within == pytest.approx(own.fit().rsquared_within)
    assert f"{own.fit().rsquared:.3f} (effects removed)" in str(results.summary())


def test_a_joint_test_of_one_term_has_the_table_s_floor_on_its_df(rng):
    frame = pd.DataFrame({"x": np.r_[300, rng.normal(size=99)]})
    frame["y"] = (frame["x"] + rng.normal(size=100)).mask(frame.index == 0)
    results = MICE("y ~ x", sm.OLS, MICEData(frame, method="norm", rng=1)).fit()
    assert results.lambda_["x"] > 0.99
    assert results.compare("y ~ 1").pvalue == pytest.approx(results.pvalues["x"], rel=0.01)


@pytest.mark.parametrize(
    "model", [sm.Poisson, sm.GeneralizedPoisson, sm.NegativeBinomialP, sm.ZeroInflatedPoisson]
)
def test_counts_are_predicted_in_proportion_to_the_new_rows_exposure(rng, model):
    frame = pd.DataFrame({"x": rng.normal(size=300), "e": rng.uniform(1, 4, 300)})
    frame["n"] = rng.poisson(frame.e * rng.gamma(2, 0.5, 300))
    options = {"init_kwds": {"exposure": "e"}, "fit_kwds": {"disp": 0}}
    results = MICE("n ~ x", model, [frame, frame], **options).fit()
    assert_allclose(results.predict(frame[:5]), results.predict()[:5])
    assert_allclose(results.predict(frame[:5].eval("e = 2 * e")), 2 * results.predict()[:5])


def test_new_rows_need_an_exposure_even_if_the_fit_s_was_an_array(rng):
    frame = pd.DataFrame({"x": rng.normal(size=100), "n": rng.poisson(3, 100)})
    exposure = rng.uniform(2, 4, 100)
    results = MICE("n ~ x", sm.Poisson, [frame, frame], init_kwds={"exposure": exposure}).fit()
    with pytest.raises(SettingError, match="exposure="):
        results.predict(frame)
    assert results.predict(frame, exposure=exposure).mean() == pytest.approx(frame["n"].mean())
    rates = results.predict(frame, exposure=1)
    assert (rates * exposure).mean() == pytest.approx(frame["n"].mean())


def test_r_squared_has_no_interval_under_clusters_of_any_size():
    x, y = np.random.default_rng(0).normal(size=(2, 60))
    frame = pd.DataFrame({"pair": np.arange(60) // 2, "x": x, "z": x**2, "y": x + y})
    by_pair = {"cov_type": "cluster", "cov_kwds": {"groups": "pair"}}
    results = MICE("y ~ x + z + C(pair)", sm.OLS, [frame, frame], fit_kwds=by_pair).fit()
    assert np.isnan(results.r_squared().conf_low)


def test_functions_with_different_offsets_are_not_nested():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.normal(size=99), "time": rng.uniform(1, 9, 99)})
    sets = [frame.assign(y=rng.poisson(frame["time"])) for _ in range(2)]
    larger = MICE(lambda d: smf.poisson("y ~ x", d, exposure=d["time"]).fit(disp=0), data=sets)
    smaller = MICE(lambda d: smf.poisson("y ~ 1", d).fit(disp=0), data=sets)
    with pytest.raises(PoolingError, match="offset"):
        larger.fit().compare(smaller.fit())


@pytest.mark.parametrize(
    ("cov_type", "cov_kwds"),
    [
        ("cluster", {"groups": "school"}),
        ("cluster", {"groups": ["school", "year"]}),
        ("hac-panel", {"time": "year", "maxlags": 1}),
    ],
)
def test_clusters_that_leave_the_df_alone_still_give_r_squared_no_interval(cov_type, cov_kwds):
    fit_kwds = {"cov_type": cov_type, "cov_kwds": {**cov_kwds, "df_correction": False}}
    frame = FRAME.sort_values(["school", "year"])
    results = MICE("y ~ x", sm.OLS, [frame] * 2, fit_kwds=fit_kwds).fit()
    assert results.dfcom == N - 2
    assert np.isnan(results.r_squared().conf_low)


@pytest.mark.parametrize("dtype", ["uint8", str, "period[D]", object])
def test_a_panels_units_are_counted_by_times_of_any_type(dtype):
    steps = np.r_[3, np.tile(np.arange(4), 10)]
    days = pd.Series(pd.to_datetime(steps, unit="D"))
    time = (pd.Series(steps) if dtype == "uint8" else days).astype(dtype).to_numpy()
    cov_kwds = {"time": time, "maxlags": 1, "df_correction": False}
    own = smf.ols("y ~ x", FRAME[: len(time)]).fit(cov_type="hac-panel", cov_kwds=cov_kwds)
    assert summarize(own).n_clusters == 11


def test_a_copy_of_a_listwise_fit_of_pyfixest_has_its_own_covariance():
    frame = example_data()[["y", "x"]]
    listwise = MICE("y ~ x", feols, MICEData(frame, method="norm", rng=1)).fit(2, 2).listwise()
    other = copy.copy(listwise)
    other.vcov("hetero")
    for own, cov_type in (listwise, "nonrobust"), (other, "HC1"):
        expected = smf.ols("y ~ x", frame).fit(cov_type=cov_type, use_t=True)
        assert_allclose(own.bse, expected.bse)
        assert_allclose(own.conf_int(), expected.conf_int())
    assert_allclose(pool([listwise, feols("y ~ x", frame.dropna())]).bse, listwise.bse)


def test_a_listwise_fit_of_pyfixest_follows_its_new_covariance():
    frame = example_data()[["y", "x"]]
    listwise = MICE("y ~ x", feols, MICEData(frame, method="norm", rng=1)).fit(2, 2).listwise()
    listwise.vcov("hetero")
    expected = smf.ols("y ~ x", frame).fit(cov_type="HC1", use_t=True)
    for name in "bse", "tvalues", "pvalues":
        assert_allclose(getattr(listwise, name), getattr(expected, name), atol=1e-12)


def test_a_beta_model_s_linpred_needs_no_precision_in_new_rows(rng):
    frame = pd.DataFrame(rng.beta(3, 3, (80, 3)), columns=["p", "x", "z"])
    results = MICE("p ~ x", BetaModel, [frame] * 2, init_kwds={"exog_precision_formula": "z"}).fit()
    expected = results.params["Intercept"] + results.params["x"] * frame.x[:2]
    assert_allclose(results.predict(frame[:2], which="linpred"), expected)


@pytest.mark.parametrize("terms", ["one + x", "g + x", "x + g"])
def test_the_overall_test_leaves_a_constant_free_whatever_stands_for_it(rng, terms):
    frame = pd.DataFrame({"x": rng.normal(size=90), "g": list("abc") * 30, "one": 1.0})
    frame["y"] = 5 + rng.normal(size=90)
    pooled = MICE(f"y ~ 0 + {terms}", sm.OLS, [frame, frame]).fit()
    assert pooled.fvalue == pytest.approx(smf.ols(f"y ~ 0 + {terms}", frame).fit().fvalue)


@pytest.mark.parametrize("terms", ["one + x", "g + x"])
@pytest.mark.parametrize("model", [IV2SLS, feols])
def test_so_does_that_of_another_library(rng, terms, model):
    frame = pd.DataFrame({"x": rng.normal(size=90), "g": list("abc") * 30, "one": 1.0})
    frame["y"] = 5 + rng.normal(size=90)
    usual = terms.replace("one + ", "")
    ours, wanted = (
        MICE(f"y ~ {own}", model, [frame] * 2).fit() for own in (f"0 + {terms}", f"1 + {usual}")
    )
    assert ours.fvalue == pytest.approx(wanted.fvalue)


def test_the_overall_test_of_two_equations_leaves_both_constants_free(rng):
    frame = pd.DataFrame({"x": rng.normal(size=400), "n": rng.poisson(3, 400), "one": 1.0})
    pooled = MICE("n ~ x", HurdleCountModel, [frame] * 2, fit_kwds={"disp": 0}).fit()
    assert pooled.fvalue == pytest.approx(pooled.f_test("zm_x = 0, x = 0").fvalue)
    inflated = MICE("n ~ 0 + x + one", sm.ZeroInflatedPoisson, [frame] * 2, fit_kwds={"disp": 0})
    assert inflated.fit().params["one"] == pytest.approx(np.log(3), abs=0.1)


def test_inflated_probabilities_have_the_exposure(rng):
    frame = pd.DataFrame({"x": rng.normal(size=400), "e": rng.uniform(1, 4, 400)})
    frame["n"] = rng.poisson(frame["e"] * np.exp(0.3 * frame["x"])) * (rng.random(400) > 0.3)
    arguments = {"init_kwds": {"exposure": "e"}, "fit_kwds": {"disp": 0}}
    pooled = MICE("n ~ x", sm.ZeroInflatedPoisson, [frame, frame], **arguments).fit()
    (odds, level, slope), (x, exposure, _) = pooled.params, frame.iloc[0]
    wanted = special.expit(-odds) * stats.poisson.pmf(2, exposure * np.exp(level + slope * x))
    for rows, options in (None, {}), (frame[:2], {}), (frame[:2], {"exposure": exposure}):
        assert_allclose(np.asarray(pooled.predict(rows, which="prob", **options))[0, 2], wanted)
