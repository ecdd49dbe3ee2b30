"""Panels and clusters, from the analysis call alone."""

import numpy as np
import pandas as pd
import pyfixest
import pytest
import statsmodels.formula.api as smf
from linearmodels import PanelOLS
from pandas.testing import assert_frame_equal
from statsmodels.api import GEE, OLS, MixedLM

from supermice import MICE, MICEData, add_waves, pool, pool_means
from supermice.exceptions import DataError, SettingError, SupermiceWarning
from supermice.models.registry import adapter_for
from tests.engine.frames import draws, hide

METHODS = ["superlearner", "pmm", "norm"]


def panel(units=150, waves=5, seed=0):
    """The slope is 0.5 within units, and 2.5 between them."""
    rng = np.random.default_rng(seed)
    unit, year = np.divmod(np.arange(units * waves), waves)
    effect = rng.normal(size=units)[unit]
    x = effect + rng.normal(size=len(unit))
    y = 0.5 * x + 2 * effect + 0.2 * year + rng.normal(size=len(unit))
    return pd.DataFrame({"firm": unit + 100, "year": year + 2001, "x": x, "y": y})


@pytest.mark.parametrize("method", METHODS)
def test_an_interior_cell_of_an_autoregression(method):
    rng, rho = np.random.default_rng(0), 0.8
    y = rng.normal(size=(300, 9)) / np.sqrt(1 - rho**2)
    for t in range(1, 9):
        y[:, t] = rho * y[:, t - 1] + rng.normal(size=300)
    unit, time = np.divmod(np.arange(y.size), 9)
    gaps = time == 2 + unit % 5
    frame = pd.DataFrame({"unit": unit, "time": time, "y": np.where(gaps, np.nan, y.ravel())})
    drawn = draws(MICEData(frame, method=method, groups="unit", rng=1).generate(6), "y")
    beside = y.ravel()[np.flatnonzero(gaps) - 1] + y.ravel()[np.flatnonzero(gaps) + 1]
    assert np.polyfit(beside, drawn.mean(axis=1), 1)[0] == pytest.approx(rho / (1 + rho**2), 0.06)
    errors = drawn - rho / (1 + rho**2) * beside[:, None]
    assert errors.var() == pytest.approx(1 / (1 + rho**2), rel=0.15)


CLUSTERED = {"cov_type": "cluster", "cov_kwds": {"groups": "firm"}}
CALLS = {
    "absorbed": ("y ~ x | firm + year", pyfixest.feols, {}),
    "panel": ("y ~ x + EntityEffects", PanelOLS, {"init_kwds": {"index": ["firm", "year"]}}),
    "dummies": ("y ~ x + C(firm)", OLS, {}),
    "mixed": ("y ~ x + year", MixedLM, {"init_kwds": {"groups": "firm"}}),
    "gee": ("y ~ x", GEE, {"init_kwds": {"groups": "firm"}}),
    "errors": ("y ~ x", OLS, {"fit_kwds": CLUSTERED}),
}


@pytest.mark.parametrize("call", CALLS)
def test_the_call_tells_the_groups_and_the_data_the_time(call):
    full, (formula, model, options) = panel(), CALLS[call]
    full = full.assign(firm="firm " + full["firm"].astype(str)).sample(frac=1, random_state=0)
    analysis = MICE(formula, model, hide(full, {"x": 0.3}), rng=1, **options)
    sets = analysis.generate(4)
    assert (sets.record.groups[0], sets.record.time) == ("firm", "year")
    own, complete = (MICE(formula, model, data, **options).fit() for data in (sets, [full] * 2))
    assert own.params["x"] == pytest.approx(complete.params["x"], abs=1.5 * complete.bse["x"])


@pytest.mark.parametrize("form", ["numbers", "text", "index", "quarters", "repeated rows"])
def test_a_frame_shows_that_it_is_a_panel(form):
    full = panel(90, 8).sample(frac=1, random_state=0)
    if form == "text":
        full["firm"] = "firm " + full["firm"].astype(str)
    if form == "quarters":
        full["year"], full["quarter"] = np.divmod(full["year"] + 5999, 4)
    if form == "repeated rows":
        full = pd.concat([full, panel(90, 8, seed=1).head(2)], ignore_index=True)
    frame = hide(full, {"x": 0.3})
    frame = frame.set_index(["firm", "year"]) if form == "index" else frame
    sets = MICEData(frame, rng=1).generate(4)
    assert sets.record.groups[0] == "firm"
    own, complete = (
        pool([smf.ols("y ~ x + C(firm)", each.reset_index()).fit() for each in frames])
        for frames in (sets, [full] * 2)
    )
    assert own.params["x"] == pytest.approx(complete.params["x"], abs=1.5 * complete.bse["x"])


def test_ages_in_repeated_samples_and_days_in_months_make_no_panel(rng):
    frame = hide(panel(40, 12), {"x": 0.3})
    samples = frame.assign(firm=rng.integers(20, 60, len(frame))).rename(columns={"firm": "age"})
    days = frame.rename(columns={"firm": "day_of_month", "year": "month"})
    for own in samples, days:
        assert not MICEData(own, method="norm", rng=1).generate(1).record.groups


def test_units_that_are_only_guessed_still_predict_unless_they_are_excluded():
    frame = hide(panel(40), {"x": 0.3})
    assert "firm" in MICEData(frame, rng=1).generate(1).record.columns["x"].predictors
    assert not MICEData(frame, exclude=["firm"], rng=1).generate(1).record.groups


def test_two_columns_that_are_never_seen_together_in_a_panel():
    full = panel(40)
    first = full["year"] % 2 == 0
    frame = full.assign(x=np.exp(full["x"]).mask(first), y=full["y"].mask(~first))
    assert MICEData(frame, groups="firm", rng=1).generate(1)[0].notna().all(axis=None)


@pytest.mark.parametrize("method", METHODS)
def test_index_levels_work_as_columns(method):
    frame = hide(panel(40), {"x": 0.3})
    plain, indexed = (
        MICEData(own, method=method, groups="firm", time="year", rng=1).generate(1)[0]
        for own in (frame, frame.set_index(["firm", "year"]))
    )
    within = smf.ols("y ~ x + C(firm) + year", indexed.reset_index()).fit().params["x"]
    assert within == pytest.approx(0.5, abs=0.25)
    assert plain["x"].notna().all()


@pytest.mark.parametrize("method", METHODS)
def test_a_trait_is_copied_within_a_unit_or_drawn_once(method):
    full = panel(80)
    full["sector"] = np.array(["farm", "mill", "shop"])[full["firm"] % 3]
    frame = hide(full, {"sector": 0.3})
    frame.loc[frame["firm"] < 120, "sector"] = None
    known = frame.groupby("firm")["sector"].transform("count") > 0
    for filled in MICEData(frame, method=method, groups="firm", rng=1).generate(2):
        assert (filled.groupby("firm")["sector"].nunique() == 1).all()
        assert filled["sector"][known].equals(full["sector"][known])


def test_a_size_in_levels_stays_near_its_units_own():
    full = panel(50, 10)
    full["size"] = np.exp(2.5 * full.groupby("firm")["x"].transform("mean") + 0.02 * full["y"])
    sets = MICE("y ~ size | firm", pyfixest.feols, hide(full, {"size": 0.3}), rng=1).generate(2)
    assert np.log(sets[0]["size"] / full["size"]).std() < 0.05


def test_means_are_clustered_by_the_groups():
    sets = MICEData(hide(panel(), {"x": 0.1}), groups="firm", rng=1).generate(2)
    expected = panel().groupby("firm")["y"].mean().sem()
    assert pool_means(sets, "y").bse["y"] == pytest.approx(expected)
    assert pool_means(sets, "y", survey=False).bse["y"] == pytest.approx(panel()["y"].sem())


def test_the_clusters_own_dummies_cannot_be_tested_with_clustered_errors():
    model = MICE(
        "y ~ x + C(firm)", OLS, hide(panel(25), {"x": 0.3, "y": 0.3}), fit_kwds=CLUSTERED, rng=1
    )
    with pytest.warns(SupermiceWarning, match=r"C\(firm\) cannot be tested"):
        table = model.fit(n_imputations=30).wald_test_terms().table
    assert table["pvalue"].isna().to_dict() == {"Intercept": False, "C(firm)": True, "x": False}


def test_a_lag_goes_by_the_value_of_time():
    full = panel().query("not (year == 2003 and firm % 2)").sample(frac=1, random_state=0)
    earlier = full.assign(year=full["year"] + 1)[["firm", "year", "x"]]
    expected = smf.ols(
        "y ~ x_before", full.merge(earlier, on=["firm", "year"], suffixes=("", "_before"))
    )
    data = MICEData(full, groups="firm", time="year")
    result = MICE("y ~ lag(x)", OLS, data).fit(n_imputations=2)
    np.testing.assert_allclose(result.params, expected.fit().params)
    assert result.nobs == expected.nobs
    larger = MICE("y ~ lag(x) + x", OLS, data).fit(n_imputations=2)
    assert larger.compare("y ~ lag(x)").statistic == pytest.approx(larger.tvalues["x"] ** 2)


def test_a_derived_difference_follows_the_imputed_values():
    data = MICEData(hide(panel(40), {"x": 0.3}), groups="firm", time="year", rng=1)
    data.set_derived("change", "diff(x)")
    filled = data.generate(1)[0]
    np.testing.assert_allclose(filled["change"], filled.groupby("firm")["x"].diff())


def test_absent_waves_are_added_only_on_request():
    full = panel(20)
    frame = full[full.index % 7 > 0]
    assert len(MICEData(frame, groups="firm", rng=1).generate(1)[0]) == len(frame)
    added = add_waves(frame, groups="firm", time="year").sort_values(
        ["firm", "year"], ignore_index=True
    )
    assert_frame_equal(added, full.assign(**full.loc[frame.index, ["x", "y"]]))


@pytest.mark.parametrize("model", [pyfixest.feols, pyfixest.fepois])
def test_pyfixest_keeps_its_own_errors_and_degrees_of_freedom(model):
    full, vcov = panel(30).assign(y=lambda own: (own["y"].abs() + 1).round()), {"CRV1": "firm"}
    fit = model("y ~ x | firm + year", full, vcov=vcov)
    analysis = MICE("y ~ x | firm + year", model, [full] * 2, fit_kwds={"vcov": vcov})
    for result in analysis.fit(), pool([fit, fit]):
        np.testing.assert_allclose([result.params, result.bse], [fit.coef(), fit.se()])
        assert (result.nobs, result.dfcom) == (150, 29)
        if model is pyfixest.feols:  # Fisher's interval is that of independent rows.
            assert np.isnan(result.r_squared().conf_low)


def test_the_mean_of_a_few_large_groups_does_not_give_a_row_away(rng):
    """The classes are unrelated to anything, so no held-out risk can be below their entropy."""
    group = rng.integers(6, size=1500)
    frame = pd.DataFrame({"group": group, "x": rng.choice(list("abc"), 1500)})
    frame[list("uvwyz")] = rng.normal(size=(6, 5))[group]
    sets = MICEData(hide(frame, {"x": 0.3}), groups="group", rng=1).generate(2)
    assert sets.learner_weights()["risk"].min() > np.log(3) - 0.02


def with_lagged_effect(rng, slope):
    unit, period = np.divmod(np.arange(1800), 6)
    x, z, noise = rng.normal(size=(3, 1800))
    frame = pd.DataFrame({"unit": unit, "p": period, "x": x, "z": z})
    lagged = frame.groupby("unit")["x"].shift().fillna(0)
    return hide(frame.assign(y=lagged * slope(z) + noise / 2), {"y": 0.4})


def test_the_order_of_the_fixed_effects_does_not_decide_the_unit(rng):
    frame = with_lagged_effect(rng, np.ones_like)
    results = MICE("y ~ lag(x) | p + unit", pyfixest.feols, frame, rng=1).fit(n_imputations=3)
    assert results.params.iloc[0] == pytest.approx(1, abs=0.07)


def test_a_missing_outcome_keeps_its_product_with_a_lag(rng):
    frame = with_lagged_effect(rng, np.negative)
    results = MICE("y ~ lag(x) * z | unit + p", pyfixest.feols, frame, rng=1).fit(n_imputations=3)
    assert results.params.iloc[-1] == pytest.approx(-1, abs=0.07)


@pytest.mark.parametrize("term", ["C(state) + C(state):year", "C(state):C(year)"])
def test_each_state_keeps_its_own_trend_or_its_own_years(rng, term):
    state, year = np.divmod(np.arange(3000) // 20, 6)
    shock = rng.normal(size=25)[state] * (year - 2.5) / 2
    x = shock + rng.normal(size=3000)
    full = pd.DataFrame({"state": state, "year": year, "x": x})
    full["y"] = x / 2 + 2 * shock + rng.normal(size=3000)
    clustered = {"cov_type": "cluster", "cov_kwds": {"groups": "state"}}
    model = MICE(f"y ~ x + {term}", OLS, hide(full, {"y": 0.4}), fit_kwds=clustered, rng=1)
    slopes = [smf.ols(f"y ~ x + {term}", own).fit().params["x"] for own in model.generate(3)]
    assert np.mean(slopes) == pytest.approx(0.5, abs=0.08)


def test_a_trait_is_drawn_compatibly_whichever_row_comes_first(rng):
    wave, person = np.divmod(np.arange(800), 200)
    educ = rng.normal(size=200)[person]
    frame = pd.DataFrame(
        {"person": person, "wave": wave, "educ": np.where(person % 3, educ, np.nan)}
    )
    frame["y"] = educ * wave + rng.normal(size=800)
    init = {"groups": "person", "subset": "wave > 0"}
    results = MICE("y ~ educ * wave", GEE, frame, init_kwds=init, rng=1).fit(n_imputations=3)
    assert any(note.startswith("Imputed compatibly") for note in results.notes)
    assert results.params["educ:wave"] == pytest.approx(1, abs=0.12)


@pytest.mark.parametrize("method", ["shift", "diff"])
def test_a_hand_made_lag_with_the_same_gaps_does_not_hold_its_source(rng, method):
    firm, year = np.divmod(np.arange(2400), 6)
    x = pd.Series(rng.normal(size=2400) + 0.7 * rng.normal(size=400)[firm])
    y = x + x.groupby(firm).transform(method) + rng.normal(size=2400)
    x = x.mask(rng.random(2400) < 0.3)
    columns = {"x": x, "made": x.groupby(firm).transform(method), "y": y}
    frame = pd.DataFrame({"firm": firm, "year": year, **columns}).query("year > 0")
    results = MICE("y ~ x + made", OLS, frame, fit_kwds=CLUSTERED, rng=1).fit(n_imputations=4)
    np.testing.assert_allclose(results.params[1:], 1, atol=0.08)


def test_a_slope_may_differ_between_the_years_of_repeated_samples(rng):
    state, year, x = rng.integers(30, size=3000), rng.integers(24, size=3000), rng.normal(size=3000)
    y = x * (year % 2) + rng.normal(size=3000) / 2
    frame = hide(pd.DataFrame({"state": state, "year": year, "x": x, "y": y}), {"y": 0.4})
    own = MICE("y ~ x:C(year) | state + year", pyfixest.feols, frame, rng=1).generate(1)[0]
    assert np.std(own["y"] - x * (year % 2)) < 0.65


def test_a_lag_takes_no_column_that_only_has_its_name():
    frame = hide(panel(), {"y": 0.2})
    data = MICEData(frame.assign(lag_x=frame["x"].shift().bfill()), groups="firm", rng=1)
    for call, function in (("lag(x)", np.positive), ("lag(-x)", np.negative)):
        results = MICE(f"y ~ {call}", OLS, data).fit(n_imputations=2)
        expected = function(frame.groupby("firm")["x"].shift().dropna())
        np.testing.assert_allclose(results.results_list[0].model.exog[:, 1], expected)


def test_a_trait_that_is_copied_within_units_gets_no_note_of_bias(rng):
    unit, wave = np.divmod(np.arange(400), 5)
    frame = pd.DataFrame({"unit": unit, "wave": wave, "dose": rng.normal(size=80)[unit]})
    frame["y"] = frame["dose"] * wave + rng.normal(size=400)
    frame["dose"] = frame["dose"].mask(wave == unit % 5)
    results = MICE("y ~ dose * wave", OLS, MICEData(frame, groups="unit", rng=1)).fit(2, 2)
    assert "may be biased" not in " ".join(results.notes)


def test_the_doses_of_a_crossover_trial_are_not_its_time(rng):
    doses = np.concatenate([rng.permutation([0, 10, 20, 30]) for _ in range(100)])
    unit, period = np.divmod(np.arange(400), 4)
    frame = pd.DataFrame({"id": unit, "dose": doses, "period": period, "x": rng.normal(size=400)})
    frame["y"] = frame.groupby("id")["x"].shift().fillna(0) + rng.normal(size=400) / 3

    def slope(frame):
        return MICE("y ~ lag(x)", OLS, MICEData(frame, groups="id")).fit().params["lag_x"]

    for own in frame.sample(frac=1, random_state=0), frame.rename(columns={"period": "p"}):
        assert slope(own) == pytest.approx(1, abs=0.07)
    with pytest.raises(SettingError, match="time="):
        slope(frame.drop(columns="period"))


def test_sets_suit_the_lag_of_a_complete_column(rng):
    data = MICEData(hide(panel(30), {"y": 0.3}), groups="firm", time="year", rng=1)
    data.set_derived("before", "lag(x)")
    notes = MICE("y ~ x + before", OLS, data.generate(2)).fit().notes
    assert not any("towards zero" in note for note in notes)


@pytest.mark.parametrize(("sites", "labels"), [(15, 40), (30, 12), (6, 4)])
@pytest.mark.parametrize("groups", [["site", "id"], ["id", "site"]])
def test_labels_that_start_anew_in_each_site_give_the_same_clusters(rng, sites, labels, groups):
    site, patient = np.indices((sites, labels, 3))[:2].reshape(2, -1)
    unique = site * labels + patient
    y = rng.normal(size=sites)[site] + rng.normal(size=unique.max() + 1)[unique]
    frame = hide(pd.DataFrame({"site": site, "y": y, "x": rng.normal(size=len(y))}), {"x": 0.1})
    expected = frame.groupby(site if sites >= 10 else unique)["y"].mean().sem()
    for own in (unique, patient):
        sets = MICEData(frame.assign(id=own), groups=groups, method="norm", rng=1).generate(2, 1)
        assert pool_means(sets, "y").bse["y"] == pytest.approx(expected)


class TestQuotedText:
    @pytest.fixture
    def frame(self):
        rng = np.random.default_rng(0)
        frame = pd.DataFrame(rng.normal(size=(90, 3)), columns=["y", "x", "z"])
        metal = rng.choice(["lead(II)", "zinc", "tin"], 90)
        return frame.assign(id=np.repeat(range(30), 3), t=np.tile(range(3), 30), metal=metal)

    @pytest.mark.parametrize(
        "term", ['I(metal.isin(["lead(II)", "zinc"]))', 'Q("blood lead(ppm)")', "Q('diff(x)')"]
    )
    def test_is_no_lag(self, frame, term):
        frame = frame.assign(**{"blood lead(ppm)": frame["z"], "diff(x)": frame["z"]})
        data = MICEData(hide(frame, {"x": 0.1}), method="norm", groups="id", time="t", rng=1)
        params = MICE(f"y ~ {term}", OLS, data).fit(1, 2).params
        pd.testing.assert_series_equal(params, smf.ols(f"y ~ {term}", frame).fit().params)

    @pytest.mark.parametrize("name", ["a) x", "(a", "it's \\"])
    def test_does_not_end_a_lag(self, frame, name):
        expected = smf.ols("y ~ before", frame.assign(before=frame.groupby("id")["z"].shift()))
        frame = hide(frame, {"x": 0.1}).rename(columns={"z": name})
        data = MICEData(frame, method="norm", groups="id", time="t", rng=1)
        params = MICE(f"y ~ lag(Q({name!r}))", OLS, data).fit(1, 2).params
        np.testing.assert_allclose(params, expected.fit().params)

    def test_does_not_split_a_formula_of_pyfixest(self):
        adapter = adapter_for(pyfixest.feols)
        assert adapter.split_formula("Q('a~b') ~ x | id") == ("Q('a~b')", "x | id")
        assert adapter.split_terms("x | Q('a~b')") == {"predictors": "x"}


@pytest.mark.parametrize("hidden", [0, 0.1])
def test_the_lag_of_an_absent_value_is_absent(rng, hidden):
    frame = panel().assign(works=lambda rows: rng.integers(2, size=len(rows)))
    frame = hide(frame.assign(wage=frame["x"].where(frame["works"] == 1)), {"y": 0.2}).drop(
        columns="x"
    )
    frame = hide(frame, {"works": hidden})
    data = MICEData(frame, method="norm", groups="firm", time="year", rng=1)
    data.set_derived("before", "lag(wage)")
    for filled in data.generate(2, 2):
        np.testing.assert_allclose(filled["before"], filled.groupby("firm")["wage"].shift())


def test_an_analysis_of_those_with_a_wage_takes_the_rows_with_both_waves(rng):
    frame = panel().assign(works=lambda rows: rng.integers(2, size=len(rows)))
    frame = hide(frame.assign(x=frame["x"].where(frame["works"] == 1)), {"y": 0.2})
    data = MICEData(frame, method="norm", groups="firm", time="year", rng=1)
    results = MICE("y ~ x + lag(x)", OLS, data, init_kwds={"subset": "x.notna()"}).fit(2, 2)
    assert results.nobs == frame.groupby("firm")["x"].diff().count()


@pytest.mark.parametrize("model", [PanelOLS, pyfixest.feols])
def test_another_library_s_power_of_large_integers_does_not_overflow(rng, model):
    frame = panel().assign(x=lambda rows: rng.integers(20_000, 90_000, len(rows)))
    frame = frame.assign(y=frame["y"] + frame["x"].astype(float) ** 4 / 1e18).set_index(
        ["firm", "year"]
    )
    results = MICE("y ~ 1 + I(x ** 4 / 1e18)", model, [frame, frame]).fit()
    assert results.params.iloc[-1] == pytest.approx(1, abs=0.05)


def test_the_lag_of_a_condition_follows_the_imputed_values():
    data = MICEData(hide(panel(), {"x": 0.3}), method="norm", groups="firm", time="year", rng=1)
    data.set_derived("high", "lag(x) > 0")
    filled = data.generate(1, 2)[0]
    before = filled.groupby("firm")["x"].shift().dropna()
    np.testing.assert_array_equal(filled["high"].dropna().astype(bool), before > 0)


def dynamic():
    """A growth regression with a curve in x, which lacks 40% of its cells."""
    rng = np.random.default_rng(0)
    x, logs = rng.normal(size=(2, 250, 6))
    for t in range(1, 6):
        logs[:, t] = 0.9 * logs[:, t - 1] + 0.5 * x[:, t] + 0.3 * x[:, t] ** 2 + 0.3 * logs[:, t]
    unit, time = np.divmod(np.arange(x.size), 6)
    full = pd.DataFrame({"unit": unit, "time": time, "x": x.ravel(), "y": np.exp(logs.ravel())})
    return full, full.assign(x=full["x"].mask(rng.random(x.size) < 0.4))


@pytest.mark.parametrize("lag", ["np.log(lag(y))", "lag(np.log(y))", "declared", "by_hand"])
def test_a_lagged_outcome_however_it_is_written(lag):
    full, frame = dynamic()
    before = np.log(full.groupby("unit")["y"].shift())
    truth = smf.ols("np.log(y) ~ before + x + I(x ** 2)", full.assign(before=before)).fit()
    frame = frame.assign(by_hand=before) if lag == "by_hand" else frame
    data = MICEData(frame, method="norm", groups="unit", time="time", rng=1)
    if lag == "declared":
        data.set_derived("earlier", "lag(y)")
        data.set_derived("declared", "np.log(earlier)")
    formula = f"np.log(y) ~ {lag} + x + I(x ** 2)"
    results = MICE(formula, OLS, data, init_kwds={"subset": "time > 0"}).fit(n_imputations=3)
    assert np.abs(results.params.to_numpy() - truth.params.to_numpy())[1:].max() < 0.03


def test_months_in_days_are_found_to_be_the_time():
    frame = panel(units=30)
    month = frame["year"] - 2001 + 2 * (frame["firm"] - 100)
    days = pd.date_range("2001-01-01", periods=70, freq="MS").to_julian_date()
    frame = hide(frame.drop(columns="year").assign(day=days[month]), {"x": 0.2}, 1)
    assert MICEData(frame, groups="firm").plan.time == "day"


def test_a_short_first_gap_does_not_hide_the_time():
    frame = panel(units=60)
    month = np.array([0, 1, 4, 7, 10])[frame["year"] - 2001] + 3 * (frame["firm"] - 100)
    frame = hide(frame.drop(columns="year").assign(month=month), {"x": 0.2}, 1)
    assert MICEData(frame, groups="firm").plan.time == "month"


def test_a_lead_of_the_outcome_does_not_predict_a_covariate_that_is_drawn_compatibly():
    data = MICEData(dynamic()[1], method="norm", groups="unit", time="time", rng=1)
    data.set_derived("later", "lead(y)")
    predictors = data.generate(2, analyses="np.log(y) ~ x + I(x ** 2)").plan.loc["x", "predictors"]
    assert "later" not in predictors


def test_a_units_value_is_drawn_given_its_product_with_a_lag():
    frame, rng = panel(units=80), np.random.default_rng(0)
    size = rng.normal(size=80)[frame["firm"] - 100]
    y = 2 * size * frame.groupby("firm")["x"].shift().fillna(0) + rng.normal(size=400)
    frame = frame.assign(y=y, size=np.where(frame["firm"] < 150, size, np.nan))
    data = MICEData(frame, method="norm", groups="firm", time="year", rng=1)
    data.set_derived("product", "size * lag(x)")
    results = MICE("y ~ size + lag(x) + product", OLS, data).fit(n_imputations=3)
    assert abs(results.params["product"] - 2) < 0.3


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("lag(x) - x.mean()", "that row alone"),
        ("lag(x.rank())", "that row alone"),
        ("lag(np.log(x))", "NaN or infinite"),
        ("lag(diff(x))", "Rename that function"),
    ],
)
def test_a_lag_is_checked_as_any_derived_column_is(code, message):
    def diff(values):
        return values**2

    data = MICEData(hide(panel(units=30), {"x": 0.2}, 1), groups="firm", time="year")
    with np.errstate(invalid="ignore"), pytest.raises(SettingError, match=message):
        data.set_derived("made", code)


@pytest.mark.parametrize("kind", ["period", "date", "category"])
def test_the_time_is_told_from_the_units_in_any_dtype(kind):
    frame = panel(units=30)
    days = pd.to_datetime(frame["year"].astype(str))
    when = {"period": days.dt.to_period("Y"), "date": days.dt.date}.get(kind)
    frame = frame.assign(when=frame["year"].astype("category") if when is None else when)
    frame = hide(frame.drop(columns="year"), {"x": 0.2}, 1)
    assert MICEData(frame, groups=["when", "firm"]).plan.time == "when"


def test_a_lag_keeps_its_brackets():
    frame, rng = panel(units=30), np.random.default_rng(0)
    frame = frame.assign(a=rng.integers(2, size=150), b=rng.integers(2, size=150))
    data = MICEData(frame, groups="firm", time="year")
    fits = [MICE(f"y ~ lag(1 * ((a {op} b) == 0))", OLS, data).fit(2, 2) for op in ("|", "or")]
    assert fits[0].params.iloc[1] == fits[1].params.iloc[1]


def test_lags_of_completed_frames_with_units_as_text():
    frame = panel(units=30).astype({"firm": str})
    before = frame.assign(before=frame.groupby("firm")["x"].shift())
    pooled = MICE("y ~ lag(x) + firm", OLS, [frame, frame]).fit().params["lag_x"]
    assert pooled == pytest.approx(smf.ols("y ~ before + firm", before).fit().params["before"])


def test_a_difference_of_dates_is_a_duration():
    frame = hide(panel(units=30), {"x": 0.2}, 1)
    data = MICEData(
        frame.assign(day=pd.to_datetime(frame["year"].astype(str))), groups="firm", time="year"
    )
    data.set_derived("speed", "diff(x) / diff(day).dt.days")
    assert data.data["speed"].notna().any()


def test_waves_are_added_if_the_time_is_among_the_groups():
    frame = panel(units=3).iloc[1:]
    assert len(add_waves(frame, groups=["year", "firm"], time="year")) == 15


@pytest.mark.parametrize("name", ["x", "y"])
def test_clustered_errors_keep_how_the_clusters_slopes_differ(name):
    rng, school = np.random.default_rng(0), np.arange(1200) // 20
    x, slopes = rng.normal(size=1200), 1 + 0.4 * rng.normal(size=60)[school]
    y = slopes * x + rng.normal(0, 0.3, 1200)
    full = pd.DataFrame({"region": school // 15, "school": school, "x": x, "y": y})
    errors = {"cov_type": "cluster", "cov_kwds": {"groups": "school"}}
    data = MICEData(hide(full, {name: 0.4}, 1), groups=["region", "school"], rng=1)
    pooled, complete = (MICE("y ~ x", OLS, own, fit_kwds=errors) for own in (data, [full, full]))
    assert pooled.fit(n_imputations=5).bse["x"] > 0.9 * complete.fit().bse["x"]


def test_each_columns_fit_can_be_plotted_in_grouped_data():
    data = MICEData(hide(panel(units=30), {"x": 0.2, "y": 0.2}, 1), groups="firm", rng=1)
    data.update_all()
    assert all(data.plot_fit_obs(name).axes[0].lines for name in "xy")


def test_a_lag_of_a_difference_is_the_same_in_one_step_or_two():
    frame, rng = panel(units=60, waves=6), np.random.default_rng(0)
    before = frame.groupby("firm")["x"].diff().groupby(frame["firm"]).shift().fillna(0)
    z = rng.normal(size=360)
    frame = hide(frame.assign(z=z, y=before * (1 + z) + rng.normal(0, 0.3, 360)), {"x": 0.2}, 1)
    data = MICEData(frame, method="norm", groups="firm", time="year", rng=1)
    data.set_derived("change", "diff(x)")
    data.set_derived("earlier", "lag(change)")
    results = MICE("y ~ earlier * z", OLS, data, init_kwds={"subset": "year > 2002"}).fit(20, 3)
    assert results.params["earlier:z"] > 0.88


def test_small_firms_keep_small_counts_beside_large_ones():
    frame, rng = panel(units=120, waves=8), np.random.default_rng(0)
    size = rng.normal(1.5, 2, 120)[frame["firm"] - 100]
    x = rng.normal(size=960)
    full = frame.assign(x=x, y=1.0 * rng.poisson(np.exp(size + 0.2 * x + rng.normal(0, 0.2, 960))))
    model = MICE("y ~ x | firm + year", pyfixest.fepois, hide(full, {"y": 0.25}, 1), rng=1)
    drawn = model.generate(3).imputed("y").mean(axis=1)
    small = drawn.index[size[drawn.index] < 0.5]
    assert abs(drawn[small].mean() - full["y"][small].mean()) < 0.6


def test_a_lag_of_an_array_keeps_to_its_rows_in_a_shuffled_frame():
    frame = panel(units=20)
    expected = frame["x"] - frame["x"].clip(lower=0).groupby(frame["firm"]).shift()
    data = MICEData(frame.sample(frac=1, random_state=0), groups="firm", time="year")
    data.set_derived("made", "x - lag(np.where(x > 0, x, 0))")
    np.testing.assert_allclose(data.data["made"].sort_index(), expected)


@pytest.mark.parametrize("start", [0, 30, 1000])
def test_a_lag_of_an_array_is_a_series_that_follows_the_imputed_values(start):
    frame = panel(units=20).rename(lambda row: row + start)
    frame.loc[frame.index[::7], "x"] = np.nan
    data = MICEData(frame, groups="firm", time="year", method="norm", rng=1)
    data.set_derived("made", "y * lag(np.where(x > 0, 1, 0)).abs()")
    done = data.generate(1, 1)[0]
    expected = done["y"] * (1.0 * (done["x"] > 0)).groupby(done["firm"]).shift()
    np.testing.assert_allclose(done["made"], expected)


@pytest.mark.parametrize("factor", ["size", "other.w", "year.map(by_year)"])
@pytest.mark.parametrize("lag", ["lag(x)", "lag(np.asarray(x))"])
def test_a_lag_beside_a_series_with_another_index(factor, lag):
    frame = panel(units=20).assign(year=lambda own: own["year"] - 2001)
    size, by_year = 2.0 * frame["year"], pd.Series(2.0 * np.arange(len(frame)))  # noqa: F841
    other = size.to_frame("w")  # noqa: F841
    data = MICEData(frame.rename(lambda row: row + 1000), groups="firm", time="year")
    data.set_derived("made", f"{factor} * {lag}")
    np.testing.assert_allclose(data.data["made"], size * frame.groupby("firm")["x"].shift())


def test_an_array_of_the_callers_is_lagged_by_its_places_in_a_shuffled_frame():
    frame = panel(units=20)
    expected = frame["x"] * frame.groupby("firm")["y"].shift()
    shuffled = frame.sample(frac=1, random_state=0)
    size = shuffled["y"].to_numpy()  # noqa: F841
    data = MICEData(shuffled, groups="firm", time="year")
    data.set_derived("made", "x * lag(size).astype(float)")
    data.set_derived("plain", "x * lag(size)")
    for name in ("made", "plain"):
        np.testing.assert_allclose(data.data[name].sort_index(), expected)


def test_a_series_of_the_callers_is_read_in_the_order_of_the_frame_or_refused():
    frame = panel(units=20)
    size = np.exp(frame["x"])
    expected = (frame["x"] * size).groupby(frame["firm"]).shift()
    shuffled = frame.sample(frac=1, random_state=0)
    data = MICEData(shuffled, groups="firm", time="year")
    with pytest.raises(SettingError, match="'size' has an index in another order"):
        data.set_derived("made", "lag(x * size)")
    with pytest.raises(SettingError, match="'size' has an index in another order"):
        MICE("y ~ I(x * size)", OLS, data).fit(1, 2)
    size = size[shuffled.index]
    data.set_derived("made", "lag(x * size)")
    np.testing.assert_allclose(data.data["made"].sort_index(), expected)


@pytest.mark.parametrize("hidden", ["x", "y"])
def test_flows_that_the_groups_effects_multiply_keep_their_elasticity(rng, hidden):
    g = np.repeat(np.arange(80), 8)
    x = rng.normal(size=640)
    y = np.exp(4 + 1.5 * rng.normal(size=80)[g] - x / 2) * rng.gamma(25, 0.04, 640)
    frame = pd.DataFrame({"g": g, "x": x, "y": y})
    whole = pyfixest.fepois("y ~ x | g", frame).coef()["x"]
    pooled = MICE("y ~ x | g", pyfixest.fepois, hide(frame, {hidden: 0.3}, 1), rng=1).fit(None, 5)
    assert pooled.params["x"] == pytest.approx(whole, abs=0.035)


def test_a_formula_that_takes_the_means_of_groups_names_those_groups(rng):
    g = np.repeat(np.arange(100), 20)
    x = pd.Series(rng.normal(size=100)[g] + rng.normal(size=2000))
    y = x - 2 * x.groupby(g).transform("mean") + rng.normal(size=2000)
    frame = hide(pd.DataFrame({"g": g, "x": x, "y": y}), {"x": 0.3}, 1)
    pooled = MICE("y ~ x + x.groupby(g).transform('mean')", OLS, frame, rng=1).fit(3, 5)
    np.testing.assert_allclose(pooled.params.iloc[1:], [1, -2], atol=0.08)


def test_a_lagged_flag_that_was_computed_over_gaps_is_refused():
    frame = hide(panel(), {"x": 0.2})
    frame["rose"] = 1.0 * (frame.groupby("firm")["x"].shift() > 0)
    with pytest.raises(SettingError, match="even where its sources are missing"):
        MICEData(frame, groups="firm", time="year").set_derived("rose", "lag(x) > 0")


def test_a_condition_on_a_lag_gives_zeros_and_ones():
    data = MICEData(hide(panel(), {"x": 0.2}), method="norm", groups="firm", time="year", rng=1)
    data.set_derived("rose", "lag(x) > 0")
    filled = data.generate(1, 1)[0]
    before = filled.groupby("firm")["x"].shift()
    assert filled["rose"].equals((1.0 * (before > 0)).where(before.notna()))


def test_a_lag_may_be_complete_if_it_reads_no_gap():
    frame = panel()
    frame["before"] = frame.groupby("firm")["x"].shift().fillna(0.5)
    frame["x"] = frame["x"].mask((frame["year"] == 2005) & (frame["firm"] % 2 == 0))
    data = MICEData(frame, groups="firm", time="year", method="norm", rng=1)
    data.set_derived("before", "lag(x)")
    assert data.generate(1, 1)[0]["before"].equals(frame["before"])


def test_normal_draws_of_a_grouped_count_are_never_negative(rng):
    frame = panel(units=60)
    frame = hide(frame.assign(y=1.0 * rng.poisson(np.exp(frame["x"] / 2))), {"y": 0.3})
    sets = MICE("y ~ x | firm", pyfixest.fepois, MICEData(frame, method="norm", rng=1)).generate(2)
    assert draws(sets, "y").min() >= 0


def test_a_boolean_that_gained_waves_can_be_negated():
    frame = panel(20).assign(large=lambda own: own["x"] > 0).iloc[3:]
    longer = add_waves(frame, groups="firm", time="year")
    (own,) = MICEData(longer, groups="firm", time="year", method="pmm", rng=1).generate(1, 1)
    assert own["large"].dtype == "boolean"
    assert (~own["large"]).sum() == own["large"].tolist().count(False)


@pytest.mark.parametrize("dtype", ["int64", "uint64", "Int64", object])
def test_a_lag_keeps_the_digits_of_long_integers(dtype):
    long = [2**60 + 1 + 1025 * (k * k % 37) for k in range(100)]
    frame = hide(panel(20), {"x": 0.2}).assign(long=pd.Series(long, dtype=dtype))
    data = MICEData(frame, groups="firm", time="year", method="norm", rng=1)
    data.set_derived("before", "lag(long)")
    before = data.generate(1, 1)[0]["before"]
    assert before.dropna().tolist() == [own for k, own in enumerate(long) if k % 5 < 4]


@pytest.mark.parametrize("levels", [["firm", "year"], ["year"]])
def test_added_waves_keep_levels_that_are_also_columns(levels):
    full = panel(4)[["firm", "year", "x"]].set_index(levels, drop=False)
    added = add_waves(full.iloc[1:], groups="firm", time="year")
    assert_frame_equal(added, full.assign(x=[np.nan, *full["x"].iloc[1:]]))


@pytest.mark.parametrize("code", ["lag(x).fillna(0)", "np.nan_to_num(diff(x))", "before.isna()"])
def test_filling_an_absent_wave_is_refused(code):
    data = MICEData(hide(panel(20), {"y": 0.2}), groups="firm", time="year", method="norm", rng=1)
    data.set_derived("before", "lag(x)")
    for formula in f"y ~ I({code})", f"y ~ (x:year + {code})":
        with pytest.raises(SettingError, match="cannot fill or find the gaps"):
            MICE(formula, OLS, data)
    assert MICE("y ~ I(lag(x) * x.fillna(0))", OLS, data).fit(1, 2).nobs == 80
    with pytest.raises(SettingError, match="cannot fill or find the gaps"):
        data.set_derived("filled", code)
        data.generate(1, 1)


@pytest.mark.parametrize("options", [{}, {"fit_kwds": CLUSTERED}], ids=["guessed", "stated"])
def test_a_hand_made_difference_has_no_value_in_a_units_first_wave(options):
    full = panel().query("firm % 3 > 0 or year > 2001")
    full = full.join(full.groupby("firm")[["x", "y"]].diff().add_prefix("d"))
    frame = hide(full, {"dx": 0.2}, 1)
    with pytest.raises(DataError, match=r"dy.notna\(\)"):
        MICE("dy ~ dx", OLS, frame, rng=1, **options).fit()
    options = {**options, "init_kwds": {"subset": "dy.notna()"}}
    own = MICE("dy ~ dx", OLS, frame, rng=1, **options).fit(n_imputations=4)
    complete = smf.ols("dy ~ dx", full).fit()
    assert own.nobs == complete.nobs
    assert ((own.params - complete.params).abs() < complete.bse).all()


def test_ready_made_sets_are_extended_for_an_analysis_of_a_lag():
    data = MICEData(hide(panel(40), {"y": 0.2}), method="norm", groups="firm", rng=1)
    results = MICE("y ~ lag(x)", OLS, data.generate(2)).fit(n_imputations=3)
    assert (results.n_imputations, results.nobs) == (3, 160)


def test_hand_made_columns_lack_just_the_waves_that_pandas_gives_them_no_value_in(rng):
    def with_lags(frame):
        own = frame.groupby("firm")["y"]
        frame = frame.assign(before=own.shift(), change=own.diff(), growth=own.pct_change())
        return frame.assign(last_change=frame.groupby("firm")["change"].shift())

    full = panel(80, 6).eval("y = y + 30")
    filled = MICEData(with_lags(hide(full, {"y": 0.15}, 1)), method="pmm", rng=1).generate(1)[0]
    assert_frame_equal(filled.isna(), with_lags(full).isna())
