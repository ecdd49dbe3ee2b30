"""What R's survey package has no figure for, against the jackknife and closed forms."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from scipy import stats
from statsmodels.iolib.summary2 import summary_col

from supermice import (
    MICE,
    Imputations,
    MICEData,
    Survey,
    compare_fits,
    pool,
    pool_means,
    pool_proportions,
)
from supermice.exceptions import DataError, SettingError
from tests.validation import surveys

SCHOOLS = pd.read_csv(Path(__file__).parent / "reference" / "strat.csv").dropna(axis=1)
DESIGN = {"weights": "pw", "strata": "stype"}
QUIET = {"fit_kwds": {"disp": 0}}


def fit(formula, model, frame=SCHOOLS, options=QUIET, **design):
    return MICE(formula, model, [frame] * 2, survey=Survey(**DESIGN | design), **options).fit()


def test_whole_weights_give_the_estimates_of_repeated_rows():
    frame = SCHOOLS.assign(pw=np.arange(len(SCHOOLS)) % 3 + 1)
    repeated = frame.loc[frame.index.repeat(frame["pw"])]
    expected = smf.mnlogit("band ~ meals", repeated).fit(disp=0).params.to_numpy().T.ravel()
    np.testing.assert_allclose(fit("band ~ meals", sm.MNLogit, frame).params, expected, rtol=1e-6)
    expected = smf.quantreg("api00 ~ meals", repeated).fit(0.3).params
    own = fit("api00 ~ meals", sm.QuantReg, frame, {"fit_kwds": {"q": 0.3}})
    np.testing.assert_allclose(own.params, expected, rtol=1e-3)


def test_a_multinomial_has_the_errors_of_the_jackknife():
    linearized, jackknife = (fit("band ~ meals", sm.MNLogit, method=m) for m in (None, "jackknife"))
    np.testing.assert_allclose(linearized.bse, jackknife.bse, rtol=0.1)


def test_a_median_regression_has_the_errors_of_its_closed_form():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.normal(size=5000), "pw": 1.0, "stype": 1})
    frame["y"] = frame["x"] + rng.normal(size=5000)
    result = fit("y ~ x", sm.QuantReg, frame, {})
    np.testing.assert_allclose(result.bse, np.sqrt(np.pi / 2 / 5000), rtol=0.1)


def test_marginal_effects_are_averaged_with_the_weights():
    result = fit("event ~ meals + ell", sm.Logit)
    chance = 1 / (1 + np.exp(-(np.c_[np.ones(200), SCHOOLS[["meals", "ell"]]] @ result.params)))
    expected = np.average(chance * (1 - chance), weights=SCHOOLS["pw"]) * result.params[1:]
    np.testing.assert_allclose(result.get_margeff().params, expected, rtol=1e-5)


def test_any_function_of_the_weights_gets_errors_from_replicates():
    def mean(frame, weights):
        return {"api00": np.average(frame["api00"], weights=weights)}

    survey = Survey(**DESIGN, method="jackknife")
    own = MICE(mean, data=[SCHOOLS] * 2, survey=survey).fit()
    np.testing.assert_allclose(own.bse, pool_means([SCHOOLS] * 2, "api00", survey=survey).bse)
    with pytest.raises(SettingError, match="do not change with the survey's weights"):
        MICE(lambda frame: frame["api00"].mean(), data=[SCHOOLS] * 2, survey=survey).fit()


def test_a_domain_may_differ_between_the_sets():
    sets = [SCHOOLS.assign(poor=SCHOOLS["meals"] > cut) for cut in (40, 60)]
    means = pool_means(sets, "api00", survey=Survey(**DESIGN), subset="poor")
    each = [np.average(s["api00"], weights=s["pw"] * s["poor"]) for s in sets]
    assert means.params["api00"] == pytest.approx(np.mean(each))


def test_the_design_passes_from_the_imputation_to_every_later_stage(tmp_path):
    frame = SCHOOLS[["api00", "meals", "pw", "stype"]].assign(r1=SCHOOLS["pw"] * 1.1)
    frame = frame.assign(r2=frame["pw"] * (frame.index % 2 * 2), api00=frame["api00"][20:])
    survey = Survey(weights="pw", replicates=["r1", "r2"], method="bootstrap")
    data = MICEData(frame, survey=survey, rng=1)
    assert not {"r1", "r2"} & {*data.plan.columns["api00"].conditioned_on}
    data.generate(2).save(tmp_path / "sets.mice")
    sets = Imputations.load(tmp_path / "sets.mice")
    assert pool_means(sets, "api00").bse.equals(pool_means(list(sets), "api00", survey=survey).bse)
    result = MICE("api00 ~ meals", sm.OLS, sets).fit()
    for text in str(result.summary()), result.report().text:
        assert "weights pw" in " ".join(text.split())
        assert text.count("Survey design") + text.count("design had") == 1


def test_a_gap_in_the_design_is_refused_by_name():
    frame = SCHOOLS.assign(pw=SCHOOLS["pw"][1:])
    with pytest.raises(DataError, match="'pw' of the survey's design has 1 missing"):
        MICE("api00 ~ meals", sm.OLS, frame, survey=Survey(**DESIGN)).fit()


@pytest.mark.parametrize("method", ["superlearner", "pmm", "norm"])
@pytest.mark.parametrize("by_survey", [False, True])
def test_informative_weights_enter_the_imputation(method, by_survey):
    """The slope is 1 where weights are small and 3 where they are large.

    Imputations that ignore the weights give about 1.9 for 2.4, whose standard error is 0.06.
    """
    rng = np.random.default_rng(0)
    x, large = rng.normal(size=3000), rng.random(3000) < 0.2
    y = np.where(large, 3, 1) * x + rng.normal(size=3000)
    full = pd.DataFrame({"y": y, "x": x, "w": np.where(large, 10, 1) * rng.uniform(0.9, 1.1, 3000)})
    frame = full.assign(y=full["y"].mask(rng.random(3000) < 0.5))
    if by_survey:
        data = MICEData(frame, method=method, survey=Survey(weights="w"), rng=1)
        model = MICE("y ~ x", sm.OLS, data.generate(4))
    else:
        data = MICEData(frame, method=method, exclude=["w"], rng=1)
        model = MICE("y ~ x", sm.WLS, data, init_kwds={"weights": "w"})
    expected = smf.wls("y ~ x", full, weights=full["w"]).fit().params["x"]
    assert model.fit(n_imputations=4).params["x"] == pytest.approx(expected, abs=0.15)


def test_with_no_design_a_domain_is_a_sample_of_its_own():
    few = SCHOOLS["meals"] < 3
    domain = pool_means([SCHOOLS] * 2, "api00", subset="meals < 3").summary_frame()
    pd.testing.assert_frame_equal(domain, pool_means([SCHOOLS[few]] * 2, "api00").summary_frame())
    assert domain["std_error"].iloc[0] == pytest.approx(SCHOOLS["api00"][few].sem())


def test_a_new_observation_has_the_weighted_residual_variance():
    # R's svyglm has the dispersion 5229.4091, with the divisor n - 1.
    result = fit("api00 ~ meals", sm.OLS, options={})
    assert result.scale == pytest.approx(5229.4091 * 199 / 198)
    new, equal = SCHOOLS[:1], fit("api00 ~ meals", sm.OLS, SCHOOLS.assign(pw=3.0), {})
    expected = smf.ols("api00 ~ meals", SCHOOLS).fit().get_prediction(new).conf_int(obs=True)
    np.testing.assert_allclose(equal.get_prediction(new).conf_int(obs=True), expected, rtol=1e-3)


def test_the_mean_of_one_group_has_the_error_of_its_rows():
    frame = SCHOOLS[["api00", "meals"]].assign(school=SCHOOLS.index % 20, ell=SCHOOLS["ell"][9:])
    sets = MICEData(frame, groups="school", method="norm", rng=1).generate(2)
    expected = frame.groupby("school")["api00"].sem()
    np.testing.assert_allclose(pool_means(sets, "api00", by="school").bse, expected)
    np.testing.assert_allclose(pool_means(sets, "api00", subset="school == 3").bse, expected[3])


def test_each_estimate_of_a_function_must_use_the_weights():
    def partly(frame, weights):
        return {"size": weights.sum(), "score": frame["api00"].mean()}

    def constant(frame, weights):
        return {"size": weights.sum(), "score": weights @ frame["api00"], "reference": 0.0}

    survey = Survey(**DESIGN, method="jackknife")
    with pytest.raises(SettingError, match=r"\['score'\] do not change"):
        MICE(partly, data=[SCHOOLS] * 2, survey=survey).fit()
    # The design fixes the population's size, which is weighted and yet has no variance.
    result = MICE(constant, data=[SCHOOLS] * 2, survey=survey).fit()
    assert result.params["size"] == pytest.approx(SCHOOLS["pw"].sum())


def test_a_rare_domain_leaves_the_errors_of_the_others_alone(rng):
    frame = pd.DataFrame({"psu": np.arange(1200) // 30, "y": rng.normal(size=1200), "g": "big"})
    for k in range(6):
        frame.loc[[180 * k, 180 * k + 30], "g"] = f"rare{k}"

    def means(own, weights):
        return (own["y"] * weights).groupby(own["g"]).sum() / weights.groupby(own["g"]).sum()

    survey = Survey(psu="psu")
    results = MICE(means, data=[frame] * 2, survey=survey).fit()
    linearized = pool_means([frame] * 2, "y", by="g", survey=survey).bse["big"].iloc[0]
    assert results.bse["big"] == pytest.approx(linearized, rel=0.1)
    assert results.notes[0].endswith("with errors by the bootstrap.")


def test_r_squared_has_no_interval_under_a_design():
    pooled = fit("api00 ~ meals", sm.OLS, options={}).r_squared()
    expected = smf.wls("api00 ~ meals", SCHOOLS, weights=SCHOOLS["pw"]).fit().rsquared
    assert pooled.estimate == pytest.approx(expected)
    assert np.isnan([pooled.conf_low, pooled.conf_high]).all()


def test_fitted_values_of_a_logit_are_on_statsmodels_own_scale():
    frame = SCHOOLS.assign(high=1 * (SCHOOLS["api00"] > 650), pw=1.0)
    expected = smf.logit("high ~ meals", frame).fit(disp=0).fittedvalues
    np.testing.assert_allclose(fit("high ~ meals", sm.Logit, frame).fittedvalues, expected, 1e-5)


def test_a_transform_may_not_drop_the_rows_of_a_design():
    frame = SCHOOLS[["pw", "stype", "api00", "meals"]].copy()
    frame["meals"] = frame["meals"].mask(frame.index % 5 == 0)
    sets = MICEData(frame, method="norm", survey=Survey(**DESIGN), rng=1).generate(2, 1)
    with pytest.raises(SettingError, match="need all its rows"):
        sets.transform(lambda own: own.query("api00 > 600"))


@pytest.mark.parametrize("count", [5, 9, 10])
def test_means_are_clustered_by_the_stated_groups_however_few(rng, count):
    g = np.arange(40 * count) % count
    frame = pd.DataFrame({"g": g, "y": rng.normal(size=count)[g] + rng.normal(size=len(g))})
    frame["x"] = np.where(rng.random(len(g)) < 0.2, np.nan, frame["y"] + rng.normal(size=len(g)))
    sets = MICEData(frame, method="norm", groups="g", rng=1).generate(2, 1)
    expected = frame.groupby("g")["y"].mean().sem()
    assert pool_means(sets, "y").bse.iloc[0] == pytest.approx(expected)


def test_rooms_that_are_numbered_within_schools_are_not_taken_for_the_clusters(rng):
    school, room = np.arange(1440) // 36, np.arange(1440) % 12
    frame = pd.DataFrame({"school": school, "room": room, "y": rng.normal(size=40)[school]})
    frame["y"] += rng.normal(size=1440)
    frame["x"] = np.where(rng.random(1440) < 0.2, np.nan, rng.normal(size=1440))
    sets = MICEData(frame, method="norm", groups=["school", "room"], rng=1).generate(2, 1)
    expected = frame.groupby("school")["y"].mean().sem()
    assert pool_means(sets, "y").bse.iloc[0] == pytest.approx(expected)


def test_a_census_of_psus_has_no_variance_under_the_jackknife():
    frame = SCHOOLS.assign(psu=np.arange(len(SCHOOLS)) % 10, psus=10)
    survey = Survey(psu="psu", fpc="psus", method="jackknife")
    assert pool_means([frame] * 2, "api00", survey=survey).bse.iloc[0] == 0


def test_a_trend_in_the_weights_ends_at_the_heaviest_observed_row(rng):
    frame = pd.DataFrame({"w": np.r_[rng.uniform(1, 4, 500), 100, 100]})
    frame["y"] = (np.sin(frame["w"]) + rng.normal(0, 0.3, 502)).where(frame["w"] < 5)
    drawn = MICEData(frame, survey=Survey(weights="w"), rng=1).generate().imputed("y")
    assert drawn.mean(axis=None) == pytest.approx(np.sin(4), abs=0.4)


def test_units_with_no_weight_give_no_degrees_of_freedom(rng):
    frame = pd.DataFrame({"y": rng.normal(size=200), "psu": np.arange(200) // 10})
    frame["w"] = 1.0 * (frame["psu"] < 6)
    assert (
        MICE("y ~ 1", sm.OLS, [frame] * 2, survey=Survey(weights="w", psu="psu")).fit().dfcom == 5
    )


def test_a_listwise_fit_has_the_designs_degrees_of_freedom():
    frame, design = SCHOOLS[["api00", "meals", "stype"]], Survey(psu="stype")
    listwise = MICE("api00 ~ meals", sm.OLS, frame, survey=design).fit().listwise()
    row = compare_fits({"own": listwise}).iloc[1]
    assert (row.conf_high - row.estimate) / row.std_error == pytest.approx(4.3027, abs=1e-4)


def test_weights_that_follow_from_the_fpc_weigh_an_average_over_given_rows():
    frame = SCHOOLS.assign(fpc=SCHOOLS.groupby("stype")["pw"].transform("sum"))
    results = fit("api00 ~ meals", sm.OLS, frame, {}, weights=None, fpc="fpc")
    average = results.get_prediction(frame, average=True).predicted_mean
    assert average == pytest.approx(np.average(frame["api00"], weights=frame["pw"]))
    with pytest.raises(SettingError, match="the fit's own rows"):
        results.get_prediction(frame[:50], average=True)


def test_the_imputations_allow_for_the_analysis_s_weights_beside_the_frame_s(rng):
    x, size, noise = rng.normal(size=(3, 3000))
    full = pd.DataFrame({"y": x * size + noise / 2, "x": x, "a": rng.uniform(1, 5, 3000)})
    full["b"] = np.exp(size / 2)
    frame = full.assign(y=full["y"].mask(full.index % 2 == 0))
    data = MICEData(frame, method="norm", rng=1, survey=Survey(weights="a"))
    results = MICE("y ~ x", sm.OLS, data, survey=Survey(weights="b")).fit(n_imputations=5)
    expected = np.polyfit(x, full["y"], 1, w=np.sqrt(full["b"]))[0]
    assert results.params["x"] == pytest.approx(expected, abs=0.06)


def test_a_jackknife_that_is_made_here_takes_a_scale():
    values = np.random.default_rng(0).normal(size=(8, 5))
    frame = pd.DataFrame({"y": values.ravel(), "psu": np.repeat(np.arange(8), 5)})
    means = np.array([np.delete(values, j, axis=0).mean() for j in range(8)])
    pooled = pool_means([frame] * 2, "y", survey=Survey(psu="psu", method="jackknife", scale=0.5))
    np.testing.assert_allclose(pooled.bse**2, 0.5 * np.sum((means - means.mean()) ** 2))


@pytest.mark.parametrize("role", ["weights", "strata", "psu"])
def test_a_design_column_may_be_named_by_a_tuple(role, tmp_path):
    frame, design = SCHOOLS[["api00", "meals", "pw", "stype"]].copy(), DESIGN | {"psu": "psu"}
    frame["psu"] = np.arange(len(frame)) // 4
    expected = fit("api00 ~ meals", sm.OLS, frame, {}, **design).bse
    frame, design = frame.rename(columns={design[role]: ("a", "b")}), design | {role: ("a", "b")}
    np.testing.assert_allclose(fit("api00 ~ meals", sm.OLS, frame, {}, **design).bse, expected)
    frame.loc[:9, "meals"] = np.nan
    sets = MICEData(frame, method="norm", survey=Survey(**design), rng=1).generate(2, 1)
    sets.save(tmp_path / "sets.smi")
    means = pool_means(Imputations.load(tmp_path / "sets.smi"), "api00")
    given = pool_means([frame] * 2, "api00", survey=Survey(**design))
    np.testing.assert_allclose(means.bse, given.bse)


def test_a_count_model_with_a_dispersion_keeps_its_fitted_values_and_its_design():
    frame = SCHOOLS.assign(one=1.0)
    results = MICE(
        "ell ~ meals", sm.NegativeBinomial, [frame] * 2, survey=Survey(weights="one")
    ).fit()
    own = smf.negativebinomial("ell ~ meals", frame).fit(disp=False, gtol=1e-8, maxiter=200)
    np.testing.assert_allclose(results.fittedvalues, own.fittedvalues, rtol=1e-3)
    assert pool(list(results.results_list)).notes == results.notes != []


def test_weights_that_repeat_the_survey_s_count_once_in_an_average(rng):
    frame = pd.DataFrame({"x": (x := rng.normal(size=300)), "w": np.exp(x)})
    frame["share"] = rng.binomial(5, 1 / (1 + np.exp(-x))) / 5
    given = {"family": sm.families.Binomial(), "var_weights": "w"}
    model = MICE("share ~ x", sm.GLM, [frame, frame], init_kwds=given, survey=Survey(weights="w"))
    average = model.fit().get_prediction(frame, average=True).predicted_mean
    assert average == pytest.approx(np.average(frame["share"], weights=frame["w"]))


def test_heavy_rows_do_not_take_a_rare_event_s_trend_from_the_light_ones():
    totals = []
    for seed in range(8):
        full, gaps = surveys.rare_events("severity", 2000, 0.3, np.random.default_rng(seed))
        data = MICEData(
            full.mask(pd.DataFrame(gaps).reindex(columns=full.columns, fill_value=False)), rng=seed
        )
        sets = MICE("y ~ x + z", sm.Logit, data, survey=surveys.WEIGHTED).generate(10)
        fits = (pool_means(own, "y", survey=surveys.WEIGHTED) for own in (sets, [full, full]))
        totals.append([fit.bse["y"] for fit in fits])
    imputed, complete = np.mean(totals, axis=0)
    assert complete < imputed < 2.5 * complete


def test_the_complete_rows_fit_stands_beside_the_pooled_one(rng):
    x, noise = rng.normal(size=(2, 200))
    frame = pd.DataFrame(
        {"y": x / 5 + noise, "x": np.where(np.arange(200) % 5, x, np.nan), "w": 1.0}
    )
    results = MICE("y ~ x", sm.OLS, frame, survey=Survey(weights="w"), rng=1).fit(n_imputations=2)
    listwise, rows = results.listwise(), frame.dropna()
    robust = sm.OLS(rows["y"], sm.add_constant(rows["x"])).fit(cov_type="HC1", use_t=True)
    np.testing.assert_allclose(listwise.conf_int(), robust.conf_int(), atol=0.002)
    np.testing.assert_allclose(listwise.pvalues, robust.pvalues, atol=0.005)
    shown = f"{robust.params['x']:.4f}"
    assert shown in str(summary_col([listwise, results])) and shown in str(listwise.summary())


@pytest.mark.parametrize("sizes", [(10, 10), (10, 30)])
def test_rows_with_no_weight_do_not_narrow_the_interval_of_an_empty_level(sizes):
    frame = pd.DataFrame({"v": ["a"] * 100 + ["a", "b"] * 5, "g": [0] * 100 + [1] * 10})
    sets = [frame.assign(w=1.0 * ((frame.index < n) | (frame["g"] == 1))) for n in sizes]
    empty = pool_proportions(sets, "v", by="g", survey=Survey(weights="w")).iloc[1]
    square = stats.t.ppf(0.975, empty["df"]) ** 2
    assert empty["conf_high"] == pytest.approx(square / (np.mean(sizes) + square))


def test_weights_that_follow_from_the_fpc_count_as_a_column_of_them_does(rng):
    stratum = np.arange(400) % 2
    frame = pd.DataFrame({"h": stratum, "N": 400 + 7600 * stratum, "x": rng.normal(size=400)})
    frame["y"] = 3 * stratum + frame["x"] + rng.normal(size=400)
    survey = Survey(strata="h", fpc="N")
    pooled = MICE("y ~ x", sm.OLS, [frame, frame], survey=survey).fit()
    mean = pooled.get_prediction(frame.drop(columns="y"), average=True).predicted_mean
    assert mean == pytest.approx(np.average(frame["y"], weights=frame["N"]))
    frame.loc[::3, "y"] = np.nan
    sets = MICEData(frame, method="norm", exclude=["h", "N"], rng=1).generate(2, 1)
    with pytest.raises(SettingError, match="without the weight"):
        MICE("y ~ x", sm.OLS, sets, survey=survey).fit()
