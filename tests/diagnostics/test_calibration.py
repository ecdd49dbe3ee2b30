import pickle

import numpy as np
import pandas as pd
import pytest

from supermice import MICEData, calibration, compare_imputed
from supermice.exceptions import SettingError
from tests.diagnostics.frames import every_dtype, linear


def checked(data, method, /, **settings):
    data = MICEData(data, method=method, rng=0)
    data.set_imputer("x", **settings)
    return calibration(data.generate(2))


def test_a_right_model_is_calibrated_and_explains_what_theory_says():
    data = linear(5000)
    row = checked(data, "norm").table.loc["x"]
    assert row["coverage_90"] == pytest.approx(0.9, abs=3 * row["mc_error"])
    assert row["coverage_50"] == pytest.approx(0.5, abs=0.06)
    assert abs(row["bias"]) < 0.06
    # Given z and y, x has variance 1 / (1 / 0.36 + 1).
    assert row["r_squared"] == pytest.approx(1 - 0.36 / 1.36 / data["x"].var(), abs=0.05)


def test_wrong_models_show():
    assert checked(linear(), "norm.predict").table.at["x", "coverage_90"] < 0.1
    assert abs(checked(linear(3000), "sample").table.at["x", "r_squared"]) < 0.08


def test_the_settings_are_reused_but_not_delta():
    plain = checked(linear(), "norm").table
    assert checked(linear(), "norm", delta=5).table.equals(plain)
    assert checked(linear(), "norm", post=lambda x: x + 2).table.at["x", "bias"] > 1.5


def test_categories_are_calibrated():
    rng = np.random.default_rng(0)
    z = rng.normal(size=8000)
    x = pd.Series(np.where(2 * z + rng.logistic(size=8000) > 0, "yes", "no"))
    check = checked(pd.DataFrame({"z": z, "x": x.mask(rng.random(8000) < 0.1)}), "logreg")
    curve = pickle.loads(pickle.dumps(check)).hidden["x"].reliability()
    assert check.table.at["x", "coverage_90"] == pytest.approx(0.9, abs=0.025)
    assert np.allclose(curve["drawn"], curve["true"], atol=0.08)
    assert np.ptp(curve["true"]) > 0.7


def test_derived_columns_do_not_give_the_answer_away():
    data = linear()
    data = MICEData(data.assign(cube=data["x"] ** 3), method="norm", rng=0)
    undeclared = calibration(data.generate(2), n_imputations=6).table
    data.set_derived("cube", "x ** 3")
    declared = calibration(data.generate(2), n_imputations=6).table
    assert list(declared.index) == ["x"]
    assert undeclared.at["x", "r_squared"] < 0.8 and declared.at["x", "r_squared"] < 0.8


def test_skipped_rows_and_lone_groups_are_not_hidden():
    data = linear().assign(asked=np.arange(300) % 2, site=np.arange(300) < 4)
    data.loc[data["asked"] == 0, "x"] = 0.0
    data.loc[:3, "x"] = [np.nan, 7.0, np.nan, np.nan]
    hidden = checked(data, "norm", where="asked == 1", otherwise=0, by="site").hidden["x"]
    assert len(hidden.ranks) > 50 and not np.isin(hidden.truth.values, [0, 7]).any()


def test_every_dtype_is_checked_and_compared():
    data = every_dtype()
    sets = MICEData(data, method="sample", predictors={n: [] for n in data}, rng=0).generate(3)
    table = calibration(sets, n_folds=2).table
    assert list(table.index) == list(data) and -0.2 < table["r_squared"].mean() < 0.02
    compared = compare_imputed(sets)
    assert (compared["n_imputed"] == 10).all() and (compared["std_difference"].abs() < 1).all()
    assert list(compared.loc["ordered"].index) == ["red", "green", "blue"]
    share = (sets.imputed("object_text") == "red").mean(axis=None)
    assert compared.loc["object_text", "red"]["imputed"] == pytest.approx(share)


def test_transformed_imputations_are_refused():
    sets = MICEData(linear(), method="norm").generate(2).transform(lambda frame: frame)
    with pytest.raises(SettingError, match="not at hand"):
        calibration(sets)


def test_a_cluster_level_column_is_hidden_a_cluster_at_a_time():
    rng, school = np.random.default_rng(0), np.arange(240) // 4
    data = pd.DataFrame({"school": school, "z": rng.normal(size=240)})
    data["x"] = np.where(school < 5, np.nan, rng.normal(size=60)[school])
    assert (
        checked(data, "norm", method="2lonly.norm", groups="school").table.at["x", "r_squared"]
        < 0.2
    )


@pytest.mark.parametrize("declared", [False, True])
@pytest.mark.parametrize("column", ["x", "square"])
def test_a_derived_column_does_not_give_the_answer(rng, column, declared):
    x, y = rng.uniform(1, 5, (2, 300))
    frame = pd.DataFrame({"x": x, "square": x**2, "y": y})
    frame.loc[::4, ["x", "square"]] = np.nan
    data = MICEData(frame, method="pmm", rng=1)
    if declared:
        data.set_derived("square", "x ** 2")
    sets = data.generate(2)
    assert calibration(sets, column, n_imputations=5).table.loc[column, "r_squared"] < 0.1
    assert list(calibration(sets, n_imputations=2).table.index) == ["x"]


@pytest.mark.parametrize("groups", [["school", "room"], ["room", "school"]])
def test_a_value_of_a_cluster_is_hidden_in_all_its_rows(groups, rng):
    school, noise = np.arange(480) // 12, np.r_[[np.nan] * 8, rng.normal(size=32)]
    frame = pd.DataFrame({"school": school, "room": np.arange(480) // 3, "w": noise[school]})
    data = MICEData(frame.assign(y=rng.normal(size=480)), method="norm", groups=groups, rng=1)
    assert calibration(data.generate(2), n_imputations=5).table.loc["w", "r_squared"] < 0.3


def test_values_of_a_cluster_that_go_missing_together_are_hidden_together(rng):
    school, w = np.arange(900) // 3, np.r_[[np.nan] * 50, rng.normal(size=250)]
    twin = w + 0.1 * rng.normal(size=300)
    frame = pd.DataFrame({"school": school, "w": w[school], "twin": twin[school]})
    data = MICEData(frame.assign(y=rng.normal(size=900)), method="norm", groups="school", rng=1)
    assert (calibration(data.generate(2), n_imputations=5).table["r_squared"] < 0.3).all()


def test_a_follow_up_and_a_dummy_are_hidden_without_giving_themselves_away(rng):
    smokes, level = 1.0 * (rng.random(600) < 0.5), rng.integers(3, size=600)
    frame = pd.DataFrame(
        {"smokes": smokes, "packs": np.where(smokes, rng.uniform(1, 3, 600), np.nan)}
    )
    frame = frame.join(pd.get_dummies(level, prefix="level", dtype=float)).assign(
        x=rng.normal(size=600)
    )
    frame.loc[::7, "smokes"] = frame.loc[::5, "packs"] = np.nan
    frame.iloc[::6, 2:5] = np.nan
    sets = MICEData(frame, method="pmm", rng=1).generate(2)
    assert calibration(sets, ["smokes", "packs"], n_imputations=5).table["r_squared"].notna().all()
    assert calibration(sets, "level_0", n_imputations=5).table["r_squared"].item() < 0.2


def test_values_that_no_draw_within_the_bounds_could_reach_are_not_hidden(rng):
    z, noise = rng.normal(size=(2, 300))
    data = MICEData(pd.DataFrame({"z": z, "v": np.where(z + noise > 0, z + noise, np.nan)}), rng=1)
    data.set_imputer("v", bounds=(None, 0))
    with pytest.raises(SettingError, match="could be hidden"):
        calibration(data.generate(2, 2))


def test_ignored_rows_are_not_hidden():
    data = linear(2000)
    ignored = np.arange(2000) % 2 == 0
    data["x"] += 8 * ignored
    row = calibration(MICEData(data, method="norm", ignore=ignored, rng=0).generate(2)).table
    assert row.loc["x", "coverage_90"] == pytest.approx(0.9, abs=0.06)
