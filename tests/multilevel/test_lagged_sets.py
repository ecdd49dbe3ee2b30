"""Lags of incomplete columns, in sets that were or were not made for them."""

import numpy as np
import pandas as pd
import pytest
from linearmodels import PanelOLS
from pyfixest import feols
from statsmodels.api import OLS

from supermice import MICE, Imputations, MICEData, MICEImputer, pool_means
from supermice.exceptions import PoolingError, SettingError
from tests.engine.frames import hide


def delayed(units, waves, steps=1):
    """The outcome is x of `steps` waves before, plus noise."""
    rng = np.random.default_rng(0)
    unit, wave = np.divmod(np.arange(units * waves), waves)
    frame = pd.DataFrame({"id": unit, "year": 2000 + wave, "x": rng.normal(size=len(unit))})
    noise = rng.normal(size=len(unit)) / 2
    return frame.assign(y=frame.groupby("id")["x"].shift(steps).fillna(0) + noise)


def imputer(frame, **settings):
    return MICEData(hide(frame, {"x": 0.3}), groups="id", rng=1, **settings)


@pytest.mark.parametrize("method", ["norm", "pmm"])
def test_two_waves_keep_the_slope_of_a_lag(method):
    data = imputer(delayed(1500, 2), method=method)
    assert MICE("y ~ lag(x)", OLS, data).fit(n_imputations=5).params["lag_x"] == pytest.approx(
        1, abs=0.05
    )


def test_a_lag_beyond_the_imputations_is_refused_with_a_call_that_works():
    data, formula = imputer(delayed(200, 5, steps=2), method="norm"), "y ~ lag(x, 2)"
    with pytest.raises(SettingError, match="x without the term lag2_x") as refusal:
        MICE(formula, OLS, data.generate(3)).fit()
    assert repr(formula) in str(refusal.value)
    sets = data.generate(3, analyses=[formula])
    assert MICE(formula, OLS, sets).fit().params["lag2_x"] == pytest.approx(1, abs=0.08)


@pytest.fixture(scope="module")
def results():
    return MICE("y ~ lag(x)", OLS, imputer(delayed(100, 6), method="norm").generate(3)).fit()


def test_listwise_deletion_drops_the_rows_whose_lag_is_missing(results):
    frame = hide(delayed(100, 6), {"x": 0.3})
    own = OLS.from_formula("y ~ x", frame.assign(x=frame.groupby("id")["x"].shift())).fit()
    np.testing.assert_allclose(results.listwise().params, own.params)


def test_a_lag_does_not_outlive_its_source(results):
    doubled = results.imputations.transform(lambda frame: frame.assign(x=2 * frame["x"]))
    with pytest.raises(SettingError, match="'lag_x' do not agree"):
        MICE("y ~ lag(x)", OLS, doubled)
    afresh = doubled.transform(lambda frame: frame.drop(columns="lag_x"))
    slope = MICE("y ~ lag(x)", OLS, afresh).fit().params["lag_x"]
    assert slope == pytest.approx(results.params["lag_x"] / 2)


def test_means_keep_their_clusters_or_ask_for_them(results):
    sets = results.imputations
    assert "lag_x" not in pool_means(sets).params
    indexed = sets.transform(lambda frame: frame.set_index(["id", "year"]))
    assert pool_means(indexed, "y").bse.equals(pool_means(sets, "y").bse)
    assert pool_means(indexed, "y", by="year").bse.equals(pool_means(sets, "y", by="year").bse)
    with pytest.raises(PoolingError, match="within the groups 'id'"):
        pool_means(sets.transform(lambda frame: frame.rename(columns={"id": "firm"})), "y")


def test_means_keep_the_clusters_that_an_analysis_gave_as_values():
    frame = hide(delayed(30, 6), {"x": 0.3})
    units = frame.pop("id").to_numpy()
    frame["y"] += np.sin(units)
    clustered = {"cov_type": "cluster", "cov_kwds": {"groups": units}}
    results = MICE("y ~ x", OLS, MICEData(frame, method="norm", rng=1), fit_kwds=clustered).fit(
        2, 2
    )
    assert pool_means(results, "y").bse["y"] == pytest.approx(
        frame.groupby(units)["y"].mean().sem()
    )
    with pytest.raises(PoolingError, match="have no such column"):
        pool_means(results.imputations.transform(pd.DataFrame.copy), "y")


def test_means_keep_the_clusters_that_two_columns_make(tmp_path):
    frame = hide(delayed(40, 6), {"x": 0.3})
    frame["state"] = frame.pop("id") // 4
    frame["y"] += np.sin(frame["state"] * frame["year"])
    data = MICEData(frame, method="norm", rng=1)
    sets = data.generate(3, 2, analyses=[MICE("y ~ x | state^year", feols, data)])
    sets.save(tmp_path / "sets.smi")
    expected = frame.groupby(["state", "year"])["y"].mean().sem()
    saved = Imputations.load(tmp_path / "sets.smi")
    for own in sets, sets[1:], sets.transform(pd.DataFrame.copy), saved:
        assert pool_means(own, "y").bse["y"] == pytest.approx(expected)
    with pytest.raises(PoolingError, match="have no such column"):
        pool_means(sets.transform(lambda rows: rows.drop(columns="state")), "y")


def test_new_rows_keep_their_clusters():
    frame = hide(delayed(40, 6), {"x": 0.3}).drop(columns="year")
    sets = MICEImputer(n_imputations=2, groups="id", random_state=0).fit(frame).sample(frame)
    assert pool_means(sets, "y").summary_frame()["df"].item() < 40


def test_a_variable_named_lag_hides_no_function():
    lag = "lag(x)"
    assert MICE(f"y ~ {lag}", OLS, imputer(delayed(30, 3))).fit(n_imputations=2).nobs == 60


def test_a_tipping_point_imputes_again_without_the_added_lag(results):
    table = results.tipping_point("x", [1]).table
    assert table.loc[("lag_x", 0.0), "estimate"] == pytest.approx(results.params["lag_x"])


def test_a_lag_of_text_is_recorded_as_labels_though_it_is_added_afterwards():
    sets = imputer(delayed(30, 4).assign(g=list("abcab") * 24), method="norm").generate(2, 1)
    own = MICE("y ~ x + lag(g)", OLS, sets).fit().imputations.record.columns["lag_g"]
    assert (own.kind, own.n_levels, own.method) == ("nominal", 3, "")


def counted_visits(rng):
    frame = pd.DataFrame({"id": np.arange(360) // 6, "year": 2000 + np.arange(360) % 6})
    frame = frame.assign(x=rng.normal(1, 1, 360), z=np.r_[np.nan, rng.normal(size=359)])
    frame["y"] = frame.groupby("id").x.shift().fillna(1) + rng.normal(size=360) / 10
    frame = frame[(rng.random(360) > 0.25) | frame.z.isna()].reset_index(drop=True)
    frame.insert(1, "visit", frame.groupby("id").cumcount() + 1)
    return MICEData(frame, method="norm", groups="id", rng=1).generate(2, 2)


def test_an_analysis_s_own_time_comes_before_one_that_was_found(rng):
    sets = counted_visits(rng)
    assert sets.record.time == "visit"
    pooled = MICE("y ~ 1 + lag(x)", PanelOLS, sets, init_kwds={"index": ["id", "year"]}).fit()
    assert pooled.params.iloc[1] == pytest.approx(1, abs=0.03)


def test_a_lag_that_has_no_value_though_its_wave_is_there_is_refused(rng):
    with np.errstate(invalid="ignore"), pytest.raises(PoolingError, match="never dropped"):
        MICE("y ~ lag(np.log(x))", OLS, counted_visits(rng)).fit()


def test_a_lag_follows_the_caller_s_value_when_the_analysis_was_stated(rng):
    frame = pd.DataFrame({"id": np.arange(600) // 6, "t": np.arange(600) % 6})
    frame = frame.assign(x=rng.normal(size=600), z=np.r_[np.nan, rng.normal(size=599)])
    frame["y"] = 2 * (frame.groupby("id").x.shift() > 1) + rng.normal(size=600) / 10

    def at(cut, data):
        return MICE("y ~ lag(x > cut)", OLS, data)

    data = MICEData(frame, groups="id", time="t", method="norm", rng=1)
    first = at(-1, data).fit(2, 2)
    assert first.params.iloc[1] < 1
    for source in data, first.imputations:
        assert at(1, source).fit().params.iloc[1] > 1.9


def test_a_lag_never_crosses_units_whose_column_was_renamed():
    frame = hide(delayed(40, 5).assign(year=np.arange(200)), {"y": 0.1})
    sets = MICEData(frame, groups="id", time="year", method="norm", rng=1).generate(2, 1)
    renamed = sets.transform(lambda own: own.rename(columns={"id": "unit"}))
    with pytest.raises(SettingError, match="needs a panel"):
        MICE("y ~ lag(x)", OLS, renamed, compatible=False).fit()
    clusters = {"cov_type": "cluster", "cov_kwds": {"groups": "unit"}}
    assert MICE("y ~ lag(x)", OLS, renamed, fit_kwds=clusters, compatible=False).fit().nobs == 160


def test_an_outcome_s_deviation_names_the_groups():
    data = MICEData(hide(delayed(40, 5), {"x": 0.2}), method="norm", rng=1)
    sets = MICE("I(y - y.groupby(id).transform('mean')) ~ x", OLS, data).generate(2, 1)
    assert sets.record.groups == ("id",)


def test_a_column_that_was_imputed_without_its_other_waves_suits_no_lag():
    frame = hide(delayed(100, 5), {"x": 0.3})
    sets = MICEData(frame, "boot", groups="id", time="year", rng=1).generate(2, 1)
    with pytest.raises(SettingError, match="without the term lag_x"):
        MICE("y ~ lag(x)", OLS, sets).fit()


def test_a_function_in_eval_env_hides_a_shift_of_the_same_name():
    frame = delayed(30, 4)
    data = MICEData(frame, groups="id", time="year")
    fit = MICE("y ~ diff(x)", OLS, data, init_kwds={"eval_env": {"diff": np.abs}}).fit(2)
    assert fit.params.iloc[1] == pytest.approx(np.polyfit(frame["x"].abs(), frame["y"], 1)[0])


def test_sets_with_too_many_predictors_for_their_lags_are_refused(rng):
    frame = hide(delayed(100, 5), {"y": 0.4})
    frame[[f"a{j}" for j in range(12)]] = rng.normal(size=(500, 12))
    data = MICEData(frame, groups="id", time="year", method="norm", rng=1)
    with pytest.raises(SettingError, match="without the term lag_x"):
        MICE("y ~ lag(x)", OLS, data.generate(2, 1)).fit()
    for source in (data, data.generate(3, 2, analyses=["y ~ x"])):
        results = MICE("y ~ lag(x)", OLS, source).fit(n_imputations=3)
        assert results.params["lag_x"] == pytest.approx(1, abs=0.15)


def test_a_unit_s_trait_with_gaps_leaves_the_other_predictors_their_lags():
    frame = hide(delayed(100, 5), {"y": 0.4})
    frame["region"] = (frame["id"] % 14).map("r{}".format).mask(frame.index % 170 == 0)
    sets = MICEData(frame, groups="id", time="year", method="pmm", rng=1).generate(3, 2)
    assert MICE("y ~ lag(x)", OLS, sets).fit().params["lag_x"] == pytest.approx(1, abs=0.2)


def test_a_lag_needs_no_column_of_the_outer_groups():
    frame = hide(delayed(40, 5), {"y": 0.1}).assign(school=lambda own: own["id"] // 4)
    sets = MICEData(frame, groups=["school", "id"], time="year", method="norm", rng=1).generate(
        2, 1
    )
    kept = sets.transform(lambda own: own.drop(columns="school"))
    assert MICE("y ~ lag(x)", OLS, kept).fit().nobs == 160


def test_a_lag_of_a_lag_cannot_give_one_name_two_values(rng):
    x = np.where(rng.random(60) < 0.2, np.nan, rng.normal(size=60))
    data = MICEData(pd.DataFrame({"t": np.arange(60), "x": x}), time="t")
    k = 2
    data.set_derived("a", "lag(x) * k")
    k = 5  # noqa: F841
    with pytest.raises(SettingError, match="'k' had another value"):
        data.set_derived("b", "lag(a) * k")
