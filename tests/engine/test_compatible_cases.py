"""Compatible draws beside a subset, clusters, and terms of every sort."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula
from numpy.testing import assert_allclose
from pyfixest import fepois
from scipy import special
from statsmodels.api import (
    GEE,
    GLM,
    OLS,
    HurdleCountModel,
    Logit,
    MixedLM,
    PHReg,
    Poisson,
    ZeroInflatedPoisson,
    families,
)
from statsmodels.discrete.conditional_models import ConditionalLogit
from statsmodels.othermod.betareg import BetaModel

from supermice import MICE, MICEData
from tests.engine.frames import fit, hide, holes, norm


@pytest.mark.parametrize(("by", "as_mask"), [(None, False), ("g", False), (None, True)])
def test_compatible_draws_keep_to_the_subset(rng, by, as_mask):
    g, (x, noise) = rng.integers(2, size=3000), rng.normal(size=(2, 3000))
    y = (2 * g - 1) * x + 0.3 * x * x + noise / 2
    data = norm(pd.DataFrame({"y": y, "x": holes(x, rng), "g": g}))
    data.set_imputer("x", by=by)
    results = fit("y ~ x + I(x ** 2)", data, init_kwds={"subset": g == 1 if as_mask else "g == 1"})
    assert_allclose(results.params[1:], [1, 0.3], atol=0.06)


@pytest.mark.parametrize(("model", "init"), [(OLS, {}), (GEE, {"groups": "g"})])
def test_compatible_draws_allow_for_clusters(rng, model, init):
    g, (a, b, noise) = np.repeat(np.arange(100), 20), rng.normal(size=(3, 2000))
    b += rng.normal(size=100)[g]
    y = a + b + 0.5 * a * b + 3 * rng.normal(size=100)[g] + noise / 2
    data = MICEData(pd.DataFrame({"y": y, "a": a, "b": holes(b, rng), "g": g}), rng=1)
    data.set_imputer("b", method="2l.norm", groups="g")
    completed = MICE("y ~ a * b", model, data, init_kwds=init).generate(1)[0].eval("ab = a * b")
    within = completed - completed.groupby("g").transform("mean")
    assert_allclose(OLS(within.y, within[["a", "b", "ab"]]).fit().params, [1, 1, 0.5], atol=0.06)


def test_centring_by_hand_is_the_same_as_center(frame):
    by_hand, by_patsy = (fit(f"y ~ z * {x}", norm(frame)) for x in ("I(x - x.mean())", "center(x)"))
    assert_allclose(by_hand.params, by_patsy.params, atol=0.01)


@pytest.mark.parametrize(
    ("term", "told"),
    [
        ("date.dt.year", "Imputed compatibly"),
        ("z.clip(upper=1)", "Imputed compatibly"),
        ("x.rank()", "its own row's columns"),
        ("age", "Imputed compatibly"),
    ],
)
def test_any_term_is_imputed_compatibly_or_said_not_to_be(frame, term, told):
    dated = frame.assign(date=pd.date_range("2000", periods=400, freq="W")).set_index("age")
    assert told in " ".join(fit(f"y ~ x * z + {term}", norm(dated)).notes)


def test_the_summary_says_what_the_imputations_were_not_made_for(frame):
    assert "x without y" in fit("y ~ x + z", norm(frame, exclude="y")).notes[0]
    assert "nothing was imputed" in fit("y ~ x", norm(frame.dropna())).notes[0]
    cox = fit("np.exp(y) ~ x", norm(frame).generate(5), PHReg, compatible=False)
    assert "may be biased" in cox.notes[0]
    dropping = MICE(lambda d: OLS.from_formula("y ~ x", d[d.x > 0]).fit(), data=norm(frame))
    assert "The fits used from" in dropping.fit().notes[0]


def assert_as_complete(results, complete, atol):
    assert "Imputed compatibly" in " ".join(results.notes)
    assert_allclose(results.params, complete.fit().params, atol=atol)


def test_a_subset_may_rest_on_an_incomplete_column(rng):
    x, z, w, noise = rng.normal(size=(4, 3000))
    full = pd.DataFrame({"y": x + z + x * z + noise / 2, "x": x, "z": z, "w": w})
    data = norm(full.assign(x=holes(x, rng), w=holes(w, rng)))
    results = fit("y ~ x * z", data, init_kwds={"subset": "w > -1"})
    assert_as_complete(results, OLS.from_formula("y ~ x * z", full[w > -1]), 0.05)


def test_a_covariate_may_be_fixed_by_another_incomplete_column(rng):
    (z, noise), smokes = rng.normal(size=(2, 2000)), rng.integers(2, size=2000)
    x = smokes * rng.normal(2, 0.5, 2000)
    full = pd.DataFrame({"y": x + z + x * z + noise / 2, "x": x, "z": z, "smokes": 1.0 * smokes})
    data = norm(full.assign(x=holes(x, rng), smokes=holes(1.0 * smokes, rng)))
    assert_as_complete(fit("y ~ x * z", data), OLS.from_formula("y ~ x * z", full), 0.05)


@pytest.mark.parametrize("copies", [["nominal"], ["earnings", "hours"]])
def test_other_versions_of_the_outcome_do_not_flatten_a_curve(rng, copies):
    (x, noise, hours), late = rng.normal(size=(3, 2000)), rng.integers(2, size=2000)
    y = x * x / 2 + noise / 2
    full = pd.DataFrame({"y": y, "x": x, "late": late, "nominal": np.exp(y + 2 * late)})
    full = full.assign(hours=np.exp(hours), earnings=np.exp(y + hours))[["y", "x", "late", *copies]]
    formula = "y ~ x + I(x ** 2) + late"
    results = fit(formula, norm(full.assign(x=holes(x, rng))))
    assert_as_complete(results, OLS.from_formula(formula, full), 0.05)


def test_a_proxy_stands_in_where_the_outcome_is_missing_too(rng):
    x, z, noise, error = rng.normal(size=(4, 3000))
    y = x + z + x * z + noise
    full = pd.DataFrame({"y": y, "x": x, "z": z, "register": y + error / 5})
    frame = full.copy()
    frame.loc[rng.random(3000) < 0.4, ["x", "y"]] = np.nan
    assert_as_complete(fit("y ~ x * z", norm(frame)), OLS.from_formula("y ~ x * z", full), 0.08)


def test_an_analysis_of_a_flag_does_not_coarsen_that_of_its_number(rng):
    x, z, noise = rng.normal(size=(3, 3000))
    full = pd.DataFrame({"y": x + z + x * z + noise / 2, "x": x, "z": z})
    data = norm(full.assign(x=holes(x, rng)))
    analyses = [MICE("y ~ x * z", OLS, data), MICE("I(1 * (y > 0)) ~ x * z", Logit, data)]
    sets = data.generate(5, analyses=analyses)
    assert_as_complete(fit("y ~ x * z", sets), OLS.from_formula("y ~ x * z", full), 0.05)


def test_a_cox_model_keeps_a_term_for_each_of_many_groups(rng):
    hospital = np.arange(1200) // 20
    effect = rng.normal(size=60)[hospital]
    x = effect + rng.normal(size=1200)
    time = rng.exponential(np.exp(2 * effect - x))
    full = pd.DataFrame({"time": time, "x": x, "hospital": hospital})
    results = fit("time ~ x + C(hospital)", norm(full.assign(x=holes(x, rng))), PHReg)
    complete = PHReg.from_formula("time ~ x + C(hospital)", full).fit()
    assert results.params["x"] == pytest.approx(complete.params[-1], abs=0.15)


def test_an_incomplete_covariate_may_have_a_random_slope(rng):
    g, (x, noise) = np.arange(1200) // 20, rng.normal(size=(2, 1200))
    slope = 1 + rng.normal(size=60)[g]
    full = pd.DataFrame({"y": slope * x + noise / 2, "x": x, "g": g})
    init = {"groups": "g", "re_formula": "~x"}
    model = MICE("y ~ x", MixedLM, norm(full.assign(x=holes(x, rng))), init_kwds=init)
    own = model.generate(1)[0]
    assert np.std(own["y"] - slope * own["x"]) < 0.65


def test_a_risk_ratio_by_poisson_regression_keeps_its_size(rng):
    x, g = rng.uniform(-2, 2, 12_000), rng.integers(2, size=12_000)
    y = 1 * (rng.random(12_000) < np.exp(-1 + x / 4 + g / 5 + x * g / 10))
    full = pd.DataFrame({"y": y, "x": x, "g": g})
    results = fit("y ~ x * g", MICEData(full.assign(x=holes(x, rng)), rng=1), Poisson)
    complete = Poisson.from_formula("y ~ x * g", full).fit(disp=0)
    assert results.params["x"] == pytest.approx(complete.params["x"], abs=0.03)


def test_deaths_of_one_cause_are_kept_apart_from_all_deaths(rng):
    x = rng.normal(size=2000)
    times = np.array([rng.exponential(np.exp(-x)), *rng.exponential(size=(2, 2000))])
    cause = times.argmin(axis=0)
    full = pd.DataFrame({"t": times.min(axis=0), "x": x, "any": cause < 2, "heart": cause == 0})
    data = norm(full.assign(x=holes(x, rng)))
    analyses = [MICE("t ~ x", PHReg, data, init_kwds={"status": own}) for own in ("any", "heart")]
    results = fit(
        "t ~ x", data.generate(5, analyses=analyses), PHReg, init_kwds={"status": "heart"}
    )
    assert results.params["x"] == pytest.approx(1, abs=0.12)


def test_no_column_reads_a_missing_outcome_before_it_has_followed_its_covariate(rng):
    (x, z, noise), g = rng.normal(size=(3, 4000)), rng.integers(2, size=4000)
    full = pd.DataFrame({"y": x + x * g + z + noise / 2, "x": x, "z": z, "g": g})
    frame = hide(full, {"z": 0.35, "y": 0.2})
    frame.loc[rng.random(4000) < 0.3, ["x", "y"]] = np.nan
    assert_allclose(fit("y ~ x * g + z", norm(frame)).params, [0, 1, 0, 1, 1], atol=0.08)


@pytest.mark.parametrize("outcome", ["change", "I(after - before)"])
def test_the_baseline_of_a_change_still_predicts_a_covariate(rng, outcome):
    (x, noise, other), g = rng.normal(size=(3, 4000)), rng.integers(2, size=4000)
    before = 0.6 * x + 0.8 * other
    full = pd.DataFrame({"before": before, "after": before / 2 + x * g + noise, "g": g, "x": x})
    full = full.eval("change = after - before") if outcome == "change" else full
    frame = full.assign(x=np.where(before + rng.normal(size=4000) > 0.5, np.nan, x))
    formula = f"{outcome} ~ g * x"
    assert_as_complete(fit(formula, norm(frame)), OLS.from_formula(formula, full), 0.06)


def test_the_time_at_risk_is_a_part_of_an_event(rng):
    x, z = rng.normal(size=(2, 4000))
    time, end = rng.exponential(np.exp(-x / 2 - 0.7 * x * z)), rng.uniform(1, 6, 4000)
    columns = {"event": 1 * (time < end), "years": np.minimum(time, end), "x": holes(x, rng)}
    data = norm(pd.DataFrame({**columns, "z": z}))
    results = fit("event ~ x * z", data, Poisson, init_kwds={"exposure": "years"})
    assert_allclose(results.params, [0, 0.5, 0, 0.7], atol=0.06)


def test_the_numbers_of_strata_are_labels(rng):
    center = np.arange(1000) // 25
    x = rng.normal(size=40)[center] + rng.normal(size=1000) / 2
    frame = pd.DataFrame({"time": rng.exponential(size=1000), "x": holes(x, rng), "center": center})
    own = MICE("time ~ x", PHReg, norm(frame), init_kwds={"strata": "center"}).generate(1)[0]
    assert own.groupby("center")["x"].var().mean() == pytest.approx(0.25, abs=0.05)


def test_a_subset_on_an_incomplete_outcome_keeps_the_products(rng):
    x, z, noise = rng.normal(size=(3, 3000))
    y = np.exp(x + z + x * z + noise) * (rng.random(3000) < 0.7)
    frame = hide(pd.DataFrame({"y": y, "x": holes(x, rng), "z": z}), {"y": 0.01})
    results = fit("np.log(y) ~ x * z", MICEData(frame, rng=1), init_kwds={"subset": "y > 0"})
    assert results.params["x:z"] == pytest.approx(1, abs=0.1)


class TestInAPanel:
    @pytest.fixture
    def panel(self, rng):
        (unit, wave), (x, z, noise) = np.divmod(np.arange(2000), 5), rng.normal(size=(3, 2000))
        return pd.DataFrame({"unit": unit, "wave": wave, "x": x, "z": z, "y": z + noise / 2})

    def pooled(self, formula, full, rng):
        frame = full.assign(x=holes(full["x"].to_numpy(), rng))
        return MICE(formula, OLS, norm(frame, groups="unit", time="wave")).fit(3, 3)

    @pytest.mark.parametrize(("function", "method"), [("lag", "shift"), ("diff", "diff")])
    def test_a_lag_may_be_in_a_product(self, panel, rng, function, method):
        made = panel.groupby("unit")["x"].transform(method)
        panel["y"] += made.fillna(0) * (1 + panel["z"])
        complete = OLS.from_formula("y ~ made * z", panel.assign(made=made))
        assert_as_complete(self.pooled(f"y ~ {function}(x) * z", panel, rng), complete, 0.08)

    @pytest.mark.parametrize("term", ["lag(y)", "earlier"])
    def test_a_lagged_outcome_does_not_give_the_outcome_away(self, panel, rng, term):
        y = panel.eval("y + x + x * z").to_numpy(copy=True).reshape(-1, 5)
        for wave in range(1, 5):
            y[:, wave] += y[:, wave - 1] / 2
        panel["y"] = y.ravel()
        full = panel.assign(earlier=panel.groupby("unit")["y"].shift()).dropna()
        results = self.pooled(f"y ~ x * z + {term}", full if term in full else panel, rng)
        assert_as_complete(results, OLS.from_formula("y ~ x * z + earlier", full), 0.06)

    def test_a_covariate_keeps_its_tie_to_the_units_effects(self, panel, rng):
        effect = rng.normal(size=400)[panel["unit"]]
        panel["x"] += effect / 2
        panel["y"] += panel.eval("x * z") + 3 * effect
        sets = self.pooled("y ~ x * z", panel, rng).imputations
        slopes = [np.polyfit(effect, own["x"] - panel["x"], 1)[0] for own in sets]
        assert abs(np.mean(slopes)) < 0.03


@pytest.mark.parametrize("model", [ZeroInflatedPoisson, HurdleCountModel, BetaModel])
def test_excess_zeros_and_shares_keep_an_interaction(rng, model):
    a, b = rng.normal(size=(2, 2000))
    eta = 0.2 * a + 0.2 * b + 0.3 * a * b
    y = rng.poisson(np.exp(0.7 + eta)) * (rng.random(2000) < 0.7)
    if model is BetaModel:
        y = rng.beta(30 * special.expit(eta), 30 * special.expit(-eta))
    full = pd.DataFrame({"y": y, "a": a, "b": b})
    frame = full.assign(b=full["b"].mask(rng.random(2000) < 0.2 + 0.5 * full["y"].rank(pct=True)))
    ours, complete = (
        MICE("y ~ a * b", model, data, fit_kwds={"disp": 0, "maxiter": 200}).fit(4, 3)
        for data in (MICEData(frame, method="norm", rng=1), [full] * 3)
    )
    assert ours.params["a:b"] == pytest.approx(complete.params["a:b"], rel=0.1)


def test_an_outcome_of_two_labels_has_the_analysiss_event_under_an_asymmetric_link(rng):
    x, z = rng.normal(size=(2, 500))
    dead = rng.random(500) < 1 - np.exp(-np.exp(x * z + x - 1.5))
    frame = pd.DataFrame({"y": 1 * dead, "x": holes(x, rng), "z": z})
    family = {"family": families.Binomial(families.links.CLogLog())}
    coded, labeled = (
        MICE("y ~ x * z", GLM, norm(own), init_kwds=family).fit(n_imputations=2).params
        for own in (frame, frame.assign(y=np.where(dead, "dead", "well")))
    )
    assert_allclose(labeled, coded, rtol=1e-6)


def test_text_is_compared_in_the_imputation_as_in_the_analysis(rng):
    code, x = rng.choice(["C50", "I21", "I63"], 300), rng.normal(size=300)
    frame = pd.DataFrame({"y": x * (code < "I") + rng.normal(size=300), "x": x, "code": code})
    frame = hide(frame, {"x": 0.3})
    assert fit("y ~ x", norm(frame), init_kwds={"subset": "code < 'I'"}).nobs == (code < "I").sum()
    assert fit("y ~ x * I(code < 'I')", norm(frame)).params.iloc[-1] == pytest.approx(1, abs=0.4)


def test_a_part_and_its_total_move_beside_an_interaction(rng):
    a, b, noise = rng.normal(size=(3, 600))
    part, rest = rng.integers(1, 400, size=(2, 600))
    total, gaps = part + rest - (rng.random(600) < 0.1), rng.random(600) < 0.3
    frame = pd.DataFrame(
        {"y": a * b + total / 200 + noise, "a": a, "b": holes(b, rng), "rest": rest}
    )
    frame = frame.assign(part=np.where(gaps, np.nan, part), total=np.where(gaps, np.nan, total))
    traces = MICE("y ~ a * b + total", OLS, norm(frame)).generate(8, 8).traces
    means = traces.xs("total", level="column")["mean"].unstack().to_numpy()[:, 2:]
    assert means.var(axis=1).mean() > 0.3 * means.var()


def in_groups(rng, size, count):
    """Give groups, and two covariates that share their effect."""
    g = np.repeat(np.arange(count), size)
    effect = rng.normal(size=count)[g]
    z = effect + rng.normal(size=len(g))
    return pd.DataFrame({"g": g, "z": z, "x": z / 2 + effect + rng.normal(size=len(g))}), effect


def with_gaps_in_x(frame, rng):
    return frame.assign(x=frame["x"].mask(rng.random(len(frame)) < 0.35))


def test_matched_pairs_keep_their_odds_ratio(rng):
    frame, _ = in_groups(rng, 2, 600)
    utility = 0.7 * frame["x"] + frame["z"] / 2 + rng.gumbel(size=1200)
    frame["y"] = 1 * (utility == utility.groupby(frame["g"]).transform("max"))
    whole = ConditionalLogit.from_formula("y ~ 0 + x * z", data=frame, groups="g").fit(disp=0)
    kwds = {"groups": "g"}
    model = MICE("y ~ x * z", ConditionalLogit, with_gaps_in_x(frame, rng), init_kwds=kwds, rng=1)
    assert model.fit(n_imputations=4).params["x"] == pytest.approx(whole.params["x"], abs=0.17)


def test_small_strata_do_not_inflate_a_hazard_ratio(rng):
    frame, effect = in_groups(rng, 4, 400)
    frame["t"] = rng.exponential(np.exp(-frame["x"] - effect))
    whole = PHReg(frame["t"], frame["x"], strata=frame["g"]).fit()
    model = MICE("t ~ x", PHReg, with_gaps_in_x(frame, rng), init_kwds={"strata": "g"}, rng=1)
    assert model.fit(n_imputations=4).params["x"] == pytest.approx(whole.params[0], abs=0.08)


def test_an_ignored_stratum_is_imputed_as_the_others_are(rng):
    x, stratum = rng.normal(size=1500), np.arange(1500) % 3
    frame = pd.DataFrame({"x": x, "s": stratum, "t": rng.exponential(np.exp(-x))})
    data = MICEData(with_gaps_in_x(frame, rng), method="norm", ignore=stratum == 2, rng=1)
    sets = MICE("t ~ x", PHReg, data, init_kwds={"strata": "s"}).generate(3)
    assert np.mean([(own["x"] - x)[stratum == 2] for own in sets]) == pytest.approx(0, abs=0.07)


@pytest.mark.parametrize("trait", [False, True])
def test_a_deviation_from_the_groups_mean_keeps_its_product(rng, trait):
    frame, _ = in_groups(rng, 5, 400)
    frame["z"] = rng.normal(size=400)[frame["g"]] if trait else rng.normal(size=2000)
    mean = frame["x"].groupby(frame["g"]).transform("mean")
    frame["y"] = (frame["x"] - mean) * (1 + frame["z"]) - mean / 2 + rng.normal(size=2000)
    formula = "y ~ I(x - x.groupby(g).transform('mean')) * z + x.groupby(g).transform('mean')"
    whole = OLS.from_formula(formula, frame).fit()
    pooled = MICE(formula, OLS, with_gaps_in_x(frame, rng), rng=1).fit(n_imputations=4)
    assert_allclose(pooled.params, whole.params, atol=0.06)
    assert not any("biased" in note for note in pooled.notes)


def test_a_choosers_trait_keeps_its_product_with_an_attribute(rng):
    frame, _ = in_groups(rng, 3, 600)
    frame["w"] = rng.normal(size=600)[frame["g"]]
    utility = 0.7 * frame["x"] * (1 + frame["w"]) + rng.gumbel(size=1800)
    frame["y"] = 1 * (utility == utility.groupby(frame["g"]).transform("max"))
    whole = ConditionalLogit.from_formula("y ~ 0 + x + x:w", data=frame, groups="g").fit(disp=0)
    frame["w"] = frame["w"].mask(frame["g"] % 3 == 0)
    model = MICE("y ~ x + x:w", ConditionalLogit, frame, init_kwds={"groups": "g"}, rng=1)
    assert_allclose(model.fit(n_imputations=4).params, whole.params, atol=0.1)


@pytest.mark.parametrize("engine", ["patsy", "formulaic"])
def test_a_spline_of_a_difference_takes_candidates_beyond_its_knots(rng, engine, monkeypatch):
    monkeypatch.setattr(statsmodels.formula.options, "formula_engine", engine)
    x, z, w, noise = rng.normal(size=(4, 600))
    frame = pd.DataFrame({"x": x, "z": z, "w": w, "y": np.abs(x - z) + w + noise / 2})
    pooled = MICE("y ~ bs(x - z, df=4) + w", OLS, with_gaps_in_x(frame, rng), rng=1).fit(None, 3)
    assert pooled.params["w"] == pytest.approx(1, abs=0.08)
    assert pooled.results_list[0].scale == pytest.approx(0.25, abs=0.07)


def test_one_ignored_stratum_leaves_the_others_their_own_hazards(rng):
    frame, effect = in_groups(rng, 6, 200)
    frame["t"] = rng.exponential(np.exp(-frame["x"] - 2 * effect))
    whole = PHReg(frame["t"], frame["x"], strata=frame["g"]).fit()
    data = MICEData(with_gaps_in_x(frame, rng), ignore="g == 0", rng=1)
    pooled = MICE("t ~ x", PHReg, data, init_kwds={"strata": "g"}).fit(n_imputations=3)
    assert pooled.params["x"] == pytest.approx(whole.params[0], abs=0.12)


@pytest.mark.parametrize(("unit", "level"), [(1, 0), (1e-4, 0), (1000, 0), (1, 40)])
def test_counts_with_fixed_effects_keep_their_slope_in_any_unit(rng, unit, level):
    frame, effect = in_groups(rng, 6, 250)
    means = np.exp(0.3 * frame["x"] - effect + 1.5 * rng.normal(size=250)[frame["g"]])
    frame["y"] = unit * rng.poisson(means)
    frame["z"] += level * rng.normal(size=250)[frame["g"]]
    whole = fepois("y ~ x + z | g", frame).coef()["x"]
    frame["x"] = frame["x"].mask(rng.random(1500) < 0.6 * frame["y"].rank(pct=True))
    pooled = MICE("y ~ x + z | g", fepois, frame, rng=1).fit(n_imputations=4)
    assert pooled.params["x"] == pytest.approx(whole, abs=0.025)


def shift_of_fixed_counts(frame, rng, **init_kwds):
    """Give how far the slope moves when x is missing in the rows with the largest counts."""
    whole = fepois("y ~ x + z | g", frame, **init_kwds).coef()["x"]
    lost = rng.random(len(frame)) < 0.6 * frame["y"].rank(pct=True)
    data = frame.assign(x=frame["x"].mask(lost))
    analysis = MICE("y ~ x + z | g", fepois, data, init_kwds=init_kwds, rng=1)
    return analysis.fit(n_imputations=3).params["x"] - whole


def test_excess_zeros_beside_fixed_effects_leave_the_slope(rng):
    frame, effect = in_groups(rng, 6, 200)
    frame["y"] = rng.poisson(np.exp(3 + 0.5 * frame["x"] - effect)) * (rng.random(1200) < 0.9)
    assert abs(shift_of_fixed_counts(frame, rng)) < 0.025


def test_rare_counts_with_fixed_effects_keep_their_slope(rng):
    frame, effect = in_groups(rng, 4, 2000)
    frame["y"] = rng.poisson(np.exp(0.5 * frame["x"] + effect - 2.5))
    assert abs(shift_of_fixed_counts(frame, rng)) < 0.03


def test_weighted_rates_with_fixed_effects_keep_their_slope(rng):
    frame, effect = in_groups(rng, 8, 100)
    frame["n"] = np.ceil(np.exp(rng.normal(4, 1.5, 800)))
    frame["y"] = rng.poisson(frame["n"] * np.exp(0.5 * frame["x"] - effect - 1)) / frame["n"]
    assert abs(shift_of_fixed_counts(frame, rng, weights="n")) < 0.02


def test_each_of_many_groups_keeps_its_own_product(rng):
    frame, _ = in_groups(rng, 40, 25)
    slopes = rng.normal(size=25)
    frame["y"] = slopes[frame["g"]] * frame["x"] * frame["z"] + rng.normal(size=1000) / 2
    frame["x"] = frame["x"].mask(rng.random(1000) < 0.3)
    data = MICEData(frame, groups="g", rng=1)
    pooled = MICE("y ~ x + z + C(g) + C(g):x:z", OLS, data).fit(n_imputations=2)
    assert pooled.params.filter(like=":x:z") @ slopes / (slopes @ slopes) > 0.9


def test_a_subset_on_the_baseline_of_a_change_leaves_it_its_whole_distribution(rng):
    before, z, noise = rng.normal(size=(3, 1500))
    frame = pd.DataFrame({"before": before, "z": z, "after": before * (0.5 + 0.4 * z) + noise})
    frame.loc[::3, "before"] = np.nan
    data = MICEData(frame, method="norm", rng=1)
    model = MICE("I(after - before) ~ before * z", OLS, data, init_kwds={"subset": "before > 0"})
    assert abs(model.generate(2, 5).imputed("before").mean(axis=None)) < 0.15
