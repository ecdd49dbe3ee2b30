"""Marginal effects, against closed forms, statsmodels and differences of plain predictions."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from hypothesis import given, settings
from hypothesis import strategies as st
from linearmodels import PanelOLS
from numpy.testing import assert_allclose
from scipy import special
from statsmodels.gam.api import BSplines, GLMGam
from statsmodels.miscmodels.ordinal_model import OrderedModel
from statsmodels.othermod.betareg import BetaModel

from supermice import MICE, pool
from supermice.exceptions import PoolingError, SettingError
from tests.pooling.helpers import assert_pooled, make_sets

SETS = [
    frame.assign(rank=frame.grade.cat.codes, share=special.expit(frame.y), flag=frame.z > 0)
    for frame in make_sets()
]
FRAME, N = SETS[0], len(SETS[0])
BINOMIAL, POISSON = sm.families.Binomial(), sm.families.Poisson()


def fit(formula, model_class, init_kwds=None, fit_kwds=None, frames=(FRAME, FRAME)):
    return MICE(formula, model_class, frames, 3, init_kwds, fit_kwds, dfcom=np.inf).fit()


def test_an_interaction_and_a_square_in_closed_form():
    results = fit("b ~ x * z + I(x ** 2)", sm.Logit, frames=SETS)
    estimates, covariances = [], []
    for frame, each in zip(SETS, results.results_list, strict=True):
        X, p, beta = each.model.exog, each.predict(), each.params.to_numpy()
        zero, one = np.zeros(N), np.ones(N)
        slopes = np.c_[zero, one, zero, frame.z, 2 * frame.x], np.c_[zero, zero, one, frame.x, zero]
        density = p * (1 - p)
        estimates.append([np.mean(density * (D @ beta)) for D in slopes])
        J = np.array([density @ D + (density * (1 - 2 * p) * (D @ beta)) @ X for D in slopes]) / N
        covariances.append(J @ each.cov_params().to_numpy() @ J.T)
    for pooled in results, pool(list(results.results_list), np.inf):
        effects = pooled.get_margeff()
        assert list(effects.params.index) == ["x", "z"]
        assert_pooled(effects, estimates, covariances, np.inf, rtol=1e-5)


@pytest.mark.parametrize(
    ("model_class", "outcome", "at", "options"),
    [
        *[(sm.Probit, "b", at, {}) for at in ("overall", "mean", "median", "zero")],
        *[(sm.MNLogit, "rank", at, {}) for at in ("overall", "mean")],
        *[(sm.Logit, "b", at, {"dummy": True, "count": True}) for at in ("overall", "mean")],
        (sm.Logit, "b", "overall", {"method": "eydx"}),
        (sm.Logit, "b", "mean", {"method": "eyex"}),
        (sm.Poisson, "count", "overall", {"method": "dyex", "atexog": {1: 0.5}}),
    ],
)
def test_plain_terms_give_statsmodels_effects(model_class, outcome, options, at):
    formula = f"{outcome} ~ x + treated + year"
    plain = model_class.from_formula(formula, FRAME).fit(disp=0)
    expected = plain.get_margeff(at, **options)
    arrays = model_class(plain.model.data.orig_endog, plain.model.exog).fit(disp=0)
    for results in fit(formula, model_class), pool([arrays] * 2, np.inf):
        found = results.get_margeff(at, **options)
        assert_allclose(found.margeff, expected.margeff, rtol=1e-5, atol=1e-10)
        assert_allclose(found.margeff_se, expected.margeff_se, rtol=1e-4, atol=1e-10)


FAMILIES = {
    "wls": ("y", sm.WLS, {"weights": "w"}, {}),
    "quantile": ("y", sm.QuantReg, {}, {"max_iter": 20_000}),
    "mixed": ("y", sm.MixedLM, {"groups": "school"}, {}),
    "weighted logit": ("b", sm.GLM, {"family": BINOMIAL, "var_weights": "w"}, {}),
    "gamma": ("time", sm.GLM, {"family": sm.families.Gamma(sm.families.links.Log())}, {}),
    "rate": ("count", sm.GLM, {"family": POISSON, "exposure": "w"}, {}),
    "offset": ("count", sm.NegativeBinomial, {"offset": "treated"}, {}),
    "gee": ("count", sm.GEE, {"family": POISSON, "groups": "school", "exposure": "w"}, {}),
    "beta": ("share", BetaModel, {"exog_precision_formula": "~ z"}, {}),
    "multinomial": ("grade", sm.MNLogit, {}, {}),
    "ordinal": ("grade", OrderedModel, {"offset": "z"}, {"method": "bfgs"}),
    "ordinal gee": ("rank", sm.OrdinalGEE, {"groups": "school"}, {}),
    "nominal gee": ("rank", sm.NominalGEE, {"groups": "school"}, {"maxiter": 500}),
}


@pytest.mark.parametrize("name", FAMILIES)
def test_effects_are_differences_of_average_predictions(name):
    outcome, model_class, init_kwds, fit_kwds = FAMILIES[name]
    results = fit(f"{outcome} ~ x * g", model_class, init_kwds, fit_kwds)
    changes = [{"g": "a"}, {"g": "b"}, {"g": "c"}, {"x": FRAME.x - 1e-4}, {"x": FRAME.x + 1e-4}]
    predicted = results.predict(pd.concat([FRAME.assign(**change) for change in changes]))
    weights = FRAME.w if {"weights", "var_weights"} & init_kwds.keys() else None
    a, b, c, low, high = np.average(predicted.to_numpy().reshape(5, N, -1), 1, weights)
    expected = [b - a, c - a, (high - low) / 2e-4]
    assert_allclose(results.get_margeff().margeff, np.squeeze(expected), rtol=1e-5, atol=1e-8)


@pytest.mark.parametrize("name", ["ordinal gee", "nominal gee"])
def test_class_probabilities_are_those_that_gee_fitted(name):
    outcome, model_class, init_kwds, _ = FAMILIES[name]
    results = fit(f"{outcome} ~ x", model_class, init_kwds)
    fitted, p = (
        np.reshape(results.results_list[0].fittedvalues, (N, 2)),
        results.predict().to_numpy(),
    )
    assert_allclose(1 - p.cumsum(axis=1)[:, :2] if "ordinal" in name else p[:, :2], fitted)
    assert results.nobs == N


def test_an_ordinal_effect_has_the_delta_methods_error():
    results = fit("grade ~ x + z", OrderedModel, {"distr": "logit"}, {"method": "bfgs"})

    def top(params):
        p = special.expit(
            FRAME.x * params.x + FRAME.z * params.z - params.iloc[2] - np.exp(params.iloc[3])
        )
        return (p * (1 - p)).mean() * params.x

    expected = results.nonlinear(top).summary_frame().iloc[0, :2]
    assert_allclose(results.get_margeff().summary_frame().loc["high", "x"][:2], expected, rtol=1e-5)


def test_weights_count_as_copies_of_rows():
    frame = FRAME.assign(n=FRAME.year % 3 + 1)
    copies = frame.loc[frame.index.repeat(frame.n)]
    weighted = fit(
        "b ~ x * g", sm.GLM, {"family": BINOMIAL, "freq_weights": "n"}, frames=[frame] * 2
    )
    repeated = fit("b ~ x * g", sm.Logit, frames=[copies] * 2)
    for at in "overall", "mean", "median":
        ours, theirs = (r.get_margeff(at).summary_frame().iloc[:, :2] for r in (weighted, repeated))
        assert_allclose(ours, theirs, rtol=1e-4)
    ours, theirs = (r.get_prediction(average=True).predicted for r in (weighted, repeated))
    assert_allclose(ours, theirs)


@settings(max_examples=10)
@given(st.integers(-6, 9), st.sampled_from([0, 2000]))
def test_units_and_origins_change_nothing(power, origin):
    expected = fit("b ~ x + I(x ** 2) + z", sm.Logit).get_margeff().summary_frame().iloc[:, :2]
    frame = FRAME.assign(u=(FRAME.x + origin) * 10.0**power)
    formula = "b ~ standardize(u) + I(((u - u.mean()) / u.std()) ** 2) + z"
    found = fit(formula, sm.Logit, frames=[frame] * 2).get_margeff().summary_frame().iloc[:, :2]
    assert_allclose(found.mul([10.0**power, 1], axis=0), expected, rtol=1e-4)


def test_a_logarithm_of_a_skewed_column_and_a_spline():
    frame = FRAME.assign(income=np.exp(4 * FRAME.x))
    results = fit("y ~ np.log(income)", sm.OLS, frames=[frame] * 2)
    slope = results.params.iloc[1]
    assert_allclose(results.get_margeff().params, slope * (1 / frame.income).mean(), rtol=1e-5)
    assert_allclose(results.get_margeff(method="dyex").params, slope, rtol=1e-5)
    spline, cubic = (
        fit(f"b ~ {terms}", sm.Logit).get_margeff().summary_frame()
        for terms in ["bs(x, df=3)", "x + I(x ** 2) + I(x ** 3)"]
    )
    assert_allclose(spline.iloc[:, :2], cubic.iloc[:, :2], rtol=1e-5)


def test_categories_cuts_and_references():
    results = fit("y ~ C(g, Treatment('b')) + flag + x + I(x > 0) + I(1 * (year > 7))", sm.OLS)
    effects = results.get_margeff()
    assert_allclose(effects.params, results.params[effects.params.index], rtol=1e-6)
    assert_allclose(effects.bse, results.bse[effects.params.index], rtol=1e-6)
    assert len(effects.params) == 6
    summed = fit("b ~ C(g, Sum) * x", sm.Logit).get_margeff()
    assert_allclose(summed.params, fit("b ~ g * x", sm.Logit).get_margeff().params, rtol=1e-6)


def test_variables_held_at_values():
    results = fit("y ~ x * g + x:z", sm.OLS)
    found = results.get_margeff(atexog={"g": "c", "z": 2}, variables=["x"])
    expected = results.t_test("x + x:g[T.c] + 2 * x:z = 0")
    assert_allclose([found.params["x"], found.bse["x"]], np.ravel([expected.effect, expected.sd]))
    assert len(found.params) == 1


def test_a_variable_with_no_derivative_is_left_out():
    effects = fit("b ~ x + np.sqrt(year) + np.floor(z) + w.rank()", sm.Logit).get_margeff()
    assert list(effects.params.index) == ["x"]
    assert len(effects.notes) == 3


def test_a_between_group_effect_keeps_the_groups_df():
    results = MICE("y ~ x + treated", sm.MixedLM, SETS, init_kwds={"groups": "school"}).fit()
    assert_allclose(results.get_margeff().df, results.df[["x", "treated"]], rtol=1e-5)


def test_instrumented_and_panel_models():
    lm = pytest.importorskip("linearmodels")
    results = fit("y ~ 1 + z + [x + x:z ~ instrument + instrument:z]", lm.IV2SLS, {"weights": "w"})
    mean = np.average(FRAME.z, weights=FRAME.w)
    expected = results.params["x"] + mean * results.params["x:z"]
    assert results.get_margeff().params["x"] == pytest.approx(expected)
    results = fit("y ~ x * z + EntityEffects", lm.PanelOLS, {"index": ["school", "year"]})
    expected = results.params["x"] + FRAME.z.mean() * results.params["x:z"]
    assert results.get_margeff().params["x"] == pytest.approx(expected)


def test_fits_made_elsewhere_on_rows_that_patsy_dropped():
    holed = FRAME.assign(z=FRAME.z.where(FRAME.index % 7 > 0)).set_axis(np.arange(N) % 5)
    each = smf.logit("b ~ x * z", holed).fit(disp=0)
    expected = fit("b ~ x * z", sm.Logit, frames=[holed.dropna()] * 2).get_margeff().params
    pd.testing.assert_series_equal(pool([each] * 2).get_margeff().params, expected)
    holed["x"] += 1
    with pytest.raises(PoolingError, match="changed after the fit"):
        pool([each] * 2).get_margeff()


def test_refusals():
    results = fit("b ~ x + g", sm.Logit)
    for options in {"at": "means"}, {"method": "dxdy"}, {"atexog": {"X": 1}}, {"variables": ["X"]}:
        with pytest.raises(SettingError, match="Unknown"):
            results.get_margeff(**options)
    with pytest.raises(PoolingError, match="no marginal effects"):
        fit("time ~ x", sm.PHReg).get_margeff()


@pytest.mark.parametrize(
    ("formula", "model", "init_kwds"),
    [
        ("b + misses ~ x", sm.GLM, {"family": BINOMIAL}),
        ("b + misses ~ x", sm.GEE, {"family": BINOMIAL, "groups": "school"}),
        ("y ~ x", sm.WLS, {"weights": "trials"}),
        ("y ~ x", sm.GLS, {"sigma": 1 / np.where(FRAME.x > 0, 30, 2)}),
    ],
)
def test_an_average_weighs_the_rows_by_their_trials_or_precisions(formula, model, init_kwds):
    trials = np.where(FRAME.x > 0, 30, 2)
    frame = FRAME.assign(trials=trials, misses=trials - FRAME.b)
    results = fit(formula, model, init_kwds, frames=(frame, frame))
    expected = np.average(results.predict(), weights=trials)
    for rows in None, frame:
        assert_allclose(results.get_prediction(rows, average=True).predicted_mean, expected)


def test_a_functions_weights_count_in_an_average_over_given_rows():
    def weighted(frame):
        return smf.wls("y ~ x", frame, weights=np.exp(frame["x"])).fit()

    expected = np.average(weighted(FRAME).fittedvalues, weights=np.exp(FRAME["x"]))
    for results in MICE(weighted, data=[FRAME, FRAME]).fit(), pool([weighted(FRAME)] * 2):
        assert_allclose(results.get_prediction(FRAME, average=True).predicted_mean, expected)


def test_the_weights_that_a_robust_fit_finds_do_not_weigh_an_average():
    own = smf.rlm("y ~ x", FRAME).fit()
    assert_allclose(pool([own] * 2).get_prediction(average=True).predicted, own.fittedvalues.mean())


def test_weights_without_a_column_are_refused_for_rows_in_another_order():
    frame = FRAME[["school", "treated", "y", "x"]].sort_values("school", ignore_index=True)
    moved, weights = (
        frame.sort_values(["school", "x"], ignore_index=True),
        np.exp(frame["x"]).to_numpy(),
    )

    def weighted(rows):
        return smf.wls("y ~ x", rows, weights=weights).fit()

    expected = np.average(weighted(frame).fittedvalues, weights=weights)
    for results in (
        MICE(weighted, data=[frame] * 2).fit(),
        MICE("y ~ x", sm.WLS, [frame] * 2, init_kwds={"weights": weights}).fit(),
        pool([weighted(frame)] * 2),
    ):
        assert_allclose(
            results.get_prediction(frame.assign(treated=1), average=True).predicted, expected
        )
        with pytest.raises(SettingError, match="the fit's own rows"):
            results.get_prediction(moved, average=True)


@pytest.mark.parametrize(
    ("model", "key"),
    [
        (smf.glm, "weights"),
        (smf.logit, "weights"),
        (smf.logit, "freq_weights"),
        (smf.ols, "weights"),
        (smf.quantreg, "weights"),
        (smf.rlm, "weights"),
    ],
)
@pytest.mark.filterwarnings("ignore")
def test_weights_that_a_model_ignores_do_not_weigh_an_average(model, key):
    own = model("b ~ x", FRAME, **{key: np.exp(FRAME["x"])}).fit()
    assert_allclose(pool([own] * 2).get_prediction(average=True).predicted, own.predict().mean())


def test_an_additive_models_weights_count_in_an_average():
    smoother, weights = BSplines(FRAME[["z"]], df=[5], degree=[3]), np.exp(FRAME["x"]).to_numpy()
    own = GLMGam.from_formula("y ~ x", FRAME, smoother=smoother, var_weights=weights)
    average = pool([own.fit(method="newton")] * 2).get_prediction(average=True).predicted
    assert_allclose(average, np.average(FRAME["y"], weights=weights))


@pytest.mark.parametrize("subgroup", ["sex >= 0", "sex == 1"])
def test_discrete_rows_keep_their_weights_though_the_sets_differ(subgroup):
    def weighted(rows):
        rows = rows.query(subgroup)
        return smf.wls("y ~ treat + b", rows, weights=rows["w"]).fit()

    codes = np.random.default_rng(0).integers(2, size=(200, 5))
    first = pd.DataFrame(codes, columns=["treat", "sex", "b", "y", "w"]).eval("w = w + 1")
    first.loc[:1, ["sex", "b", "y"]] = [[1, 0, 0], [1, 1, 1]]
    sets = [first, first.assign(b=np.r_[1, 0, first["b"][2:]])]  # As many ones, in other rows
    rows = first.query(subgroup).assign(treat=1)
    fits = [*map(weighted, sets)]
    expected = np.mean([np.average(own.predict(rows), weights=rows["w"]) for own in fits])
    for results in pool(fits), MICE(weighted, data=sets).fit():
        assert_allclose(results.get_prediction(rows, average=True).predicted, expected)
        with pytest.raises(SettingError, match="the fit's own rows"):
            results.get_prediction(rows.sort_values("w", ignore_index=True), average=True)


@pytest.mark.parametrize("dummies", [True, False])
@pytest.mark.parametrize("trait", ["v", "I(v > 0)"])
def test_a_trait_that_fixed_effects_hold_has_no_margin(rng, dummies, trait):
    unit, time = np.divmod(np.arange(200), 5)
    x, v = rng.normal(size=200), rng.normal(size=40)[unit]
    frame = pd.DataFrame({"unit": unit, "time": time, "x": x, "v": v, "y": x + 5 * v + x * v})
    frame["y"] += rng.normal(size=200)
    formula, panel = f"y ~ x + x:{trait} + ", {"init_kwds": {"index": ["unit", "time"]}}
    if dummies:
        analysis = MICE(formula + "C(unit)", sm.OLS, [frame, frame])
    else:
        analysis = MICE(formula + "EntityEffects", PanelOLS, [frame, frame], **panel)
    margins = analysis.fit().get_margeff(variables=["x", "v"])
    assert list(margins.params.index) == ["x"]
    assert "is left out: it does not vary" in str(margins.summary())


def test_other_effects_hold_a_trait_as_their_dummies_do(rng):
    (unit, time), g = np.divmod(rng.permutation(200), 5), rng.integers(8, size=200)
    x, e = rng.normal(size=(2, 200))
    frame = pd.DataFrame({"unit": unit, "time": time, "g": g, "x": x, "v": g**2, "y": x * g + e})
    panel = {"index": ["unit", "time"], "other_effects": "g"}
    own = fit("y ~ x + x:v", PanelOLS, panel, frames=[frame] * 2).get_margeff()
    dummies = smf.ols("y ~ x + x:v + C(g)", frame).fit().params
    assert own.params.to_dict() == pytest.approx(
        {"x": dummies["x"] + dummies["x:v"] * frame["v"].mean()}
    )


def test_an_additive_binomial_averages_over_its_trials(rng):
    x, trials = rng.normal(size=200), np.tile([2, 10], 100)
    s = rng.binomial(trials, np.where(trials > 2, 0.8, 0.2))
    frame = pd.DataFrame({"x": x, "s": s, "f": trials - s, "many": trials > 2})
    smoother = BSplines(rng.normal(size=(200, 1)), df=[5], degree=[3])
    kwds = {"smoother": smoother, "family": sm.families.Binomial()}
    results = MICE("s + f ~ x + many", GLMGam, [frame, frame], init_kwds=kwds).fit()
    average = results.get_prediction(average=True).summary_frame()["mean"].item()
    assert average == pytest.approx(s.sum() / trials.sum(), abs=0.01)


def test_the_precision_of_new_rows_is_never_that_of_the_fitted_ones(rng):
    frame = pd.DataFrame({"x": rng.normal(size=80), "p": rng.beta(4, 4, 80)})
    plain = MICE("p ~ x", BetaModel, [frame, frame]).fit()
    precision = np.exp(plain.params.iloc[-1])
    assert plain.predict(frame[:3], which="precision").tolist() == pytest.approx([precision] * 3)
    kwds = {"exog_precision_formula": "x"}
    varying = MICE("p ~ x", BetaModel, [frame, frame], init_kwds=kwds).fit()
    with pytest.raises(SettingError, match="Give exog_precision"):
        varying.predict(frame.assign(x=2.0), which="precision")


def test_numbers_that_are_cast_to_text_are_a_factor():
    cast, coded = (
        MICE(f"flag ~ x + {term}", sm.Logit, SETS).fit().get_margeff(at="mean").params["x"]
        for term in ("rank.astype(str)", "C(rank)")
    )
    assert cast == pytest.approx(coded)


def test_a_column_may_be_both_cast_and_a_number():
    results = MICE("flag ~ x + rank.astype(str) + x:rank", sm.Logit, [FRAME] * 2).fit()
    low, high = (results.predict(FRAME.assign(x=FRAME.x + step)).mean() for step in (-1e-4, 1e-4))
    assert results.get_margeff().params["x"] == pytest.approx((high - low) / 2e-4, rel=1e-4)
