"""Predictors, order, bounds, skip patterns, groups, hooks, shifts and ignored rows."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.special import logit
from statsmodels.api import OLS

from supermice import MICE, MICEData, quickpred
from supermice.exceptions import ImputationError, SettingError
from tests.engine.frames import draws, hide, simple, tangled

METHODS = ["superlearner", "pmm", "norm"]


def imputed(frame, name="y", m=5, **settings):
    data = MICEData(frame, rng=1)
    data.set_imputer(name, **settings)
    return draws(data.generate(m), name)


def test_predictors_by_list_matrix_and_exclusion_agree():
    frame = simple(noise=0.1)
    matrix = pd.DataFrame([[0, 1, 1]], index=["y"], columns=["x", "z", "y"])
    expected = draws(MICEData(frame[["z", "y"]], rng=1, method="norm").generate(5), "y")
    np.testing.assert_array_equal(imputed(frame, method="norm", predictors=["z"]), expected)
    for settings in ({"predictors": matrix}, {"predictors": {"y": "z"}}, {"exclude": "x"}):
        sets = MICEData(frame, rng=1, method="norm", **settings).generate(5)
        np.testing.assert_array_equal(draws(sets, "y"), expected)


def test_the_visiting_order():
    frame = tangled()
    fewest_first = list(frame.isna().sum().sort_values(kind="stable").index)
    assert [step.name for step in MICEData(frame).plan.steps] == fewest_first
    asked = fewest_first[::-1]
    assert [step.name for step in MICEData(frame, order=asked).plan.steps] == asked


@pytest.mark.parametrize("method", ["norm", "norm.nob", "norm.boot"])
@pytest.mark.parametrize("low", [0.5, 4.0])
def test_bounds_give_the_truncated_distribution(method, low):
    y = np.random.default_rng(0).normal(size=40_000)
    frame = pd.DataFrame({"y": np.append((y - y.mean()) / y.std(), [np.nan] * 500)})
    values = imputed(frame, m=2, method=method, bounds=(low, None)).ravel()
    assert stats.kstest(values, stats.truncnorm(low, np.inf).cdf).pvalue > 0.001


@pytest.mark.parametrize("method", METHODS)
@given(low=st.floats(-6, 6), width=st.floats(0.01, 3))
def test_draws_keep_within_any_bounds_with_no_pile_at_a_limit(method, low, width):
    values = imputed(simple(), m=1, method=method, bounds=(low, low + width))
    assert ((low < values) & (values < low + width)).all()


@pytest.mark.parametrize("method", METHODS)
def test_bounds_follow_imputed_columns(method):
    rng = np.random.default_rng(0)
    age = rng.uniform(20, 60, 200).round()
    frame = pd.DataFrame({"years": (age - 15) * rng.random(200) // 1, "age": age}).astype("Int64")
    data = MICEData(hide(frame, {"years": 0.2, "age": 0.4}), rng=1, method=method)
    data.set_imputer("years", bounds=(0, "age - 15"))
    data.set_imputer("age", bounds=("years + 15", None))
    for filled in data.generate(2, 4):
        assert filled["years"].between(0, filled["age"] - 15).all()


def test_the_limits_of_an_interval_are_neither_imputed_nor_used():
    frame = simple()
    frame["lo"] = np.where(frame["y"].isna(), np.linspace(-1, 1, 100), np.nan)
    frame["hi"] = (frame["lo"] + 0.5).mask(frame.index < 5).fillna(frame["y"])
    data = MICEData(frame, rng=1)
    data.set_imputer("y", bounds=("lo", "hi"))
    for filled in (data.generate(1)[0], data.next_sample()):
        assert filled[["lo", "hi"]].equals(frame[["lo", "hi"]])
        assert filled["y"][:20].between(frame["lo"][:20], frame["hi"][:20].fillna(np.inf)).all()
    assert data.plan._step_of("y").predictors == ["x", "z"]


def test_impossible_bounds_are_refused():
    with pytest.raises(SettingError, match="'y' leave no possible value in 20 rows"):
        imputed(simple(), bounds=(1, 0))


def survey(n=600):
    rng = np.random.default_rng(0)
    x = rng.normal(size=n)
    works = (x + rng.logistic(size=n) > 0).astype(float)
    hours = np.where(works, 38 + 3 * x + rng.normal(size=n), 0)
    sector = np.where(works, rng.choice(["public", "private"], n), None)
    return pd.DataFrame({"x": x, "works": works, "hours": hours, "sector": sector})


@pytest.mark.parametrize("method", METHODS)
def test_a_skip_pattern_is_judged_again_each_cycle(method):
    full = survey()
    frame = hide(full, {"works": 0.3, "hours": 0.4, "sector": 0.3})
    data = MICEData(frame, rng=1, method=method)
    data.set_imputer("hours", where="works == 1", otherwise=0)
    data.set_imputer("sector", where="works == 1 and not x > 99", otherwise="no job")
    sets = data.generate(3, 3)
    for filled in sets:
        working = filled["works"] == 1
        assert (filled["hours"][~working] == 0).all()
        assert filled["hours"][working].min() > 25
        assert ((filled["sector"] == "no job") == ~working).all()
    unknown = frame[["works", "hours", "sector"]].isna().all(axis=1)
    assert np.ptp([filled["works"][unknown] for filled in sets], axis=0).mean() > 0.3


def test_groups_are_imputed_from_their_own_models():
    frame = simple(400, 0, noise=0.1).assign(g=["a", "b"] * 200)
    frame["y"] *= np.where(frame["g"] == "a", 1, -1)
    truth = frame["y"][:80].to_numpy(copy=True)[:, None]
    frame.loc[:79, "y"] = np.nan
    assert (imputed(frame, method="norm", by="g") - truth).std() < 0.2
    frame.loc[:3, "g"] = "c"
    with pytest.raises(SettingError, match=r"no observed value in the group \{'g': 'c'\}"):
        imputed(frame, by="g")


def test_a_group_never_gets_a_level_it_does_not_have():
    frame = simple(300, 0).assign(g=np.repeat([0, 1, 2], 100))
    frame["v"] = ["a", "b"] * 50 + ["b", "c"] * 50 + ["a"] * 100
    data = MICEData(hide(frame, {"v": 0.3}), rng=1)
    data.set_imputer("v", by="g")
    levels = data.next_sample().groupby("g")["v"].agg(set)
    assert list(levels) == [{"a", "b"}, {"b", "c"}, {"a"}]


def test_post_changes_each_draw():
    frame = simple()
    plain = imputed(frame, method="norm")
    np.testing.assert_array_equal(imputed(frame, method="norm", post=np.round), plain.round())
    capped = imputed(frame, method="norm", post=lambda y, rows: np.minimum(y, rows["z"]))
    np.testing.assert_array_equal(capped, np.minimum(plain, frame[["z"]].to_numpy()[:20]))
    with pytest.raises(ImputationError, match="post function gave nan"):
        imputed(frame, post=lambda y: y * np.nan)


@pytest.mark.parametrize("method", METHODS)
def test_delta_shifts_the_same_draws(method):
    plain, shifted = (imputed(simple(), method=method, delta=delta) for delta in (None, 2.5))
    np.testing.assert_allclose(shifted, plain + 2.5)


def test_a_fractional_delta_moves_the_mean_of_whole_numbers():
    frame = (10 * simple(2000, 1000)).round().astype("Int64")
    plain, shifted = (imputed(frame, method="pmm", delta=delta) for delta in (None, 0.3))
    assert (shifted - plain).mean() == pytest.approx(0.3, abs=0.03)


@pytest.mark.parametrize("method", ["logreg", "superlearner"])
def test_delta_shifts_log_odds(method):
    frame = pd.DataFrame({"y": [0.0, 0, 0, 1] * 1000 + [np.nan] * 4000})
    for delta in (1.0, {0: -1.0}):
        share = imputed(frame, method=method, delta=delta).mean()
        assert logit(share) == pytest.approx(logit(0.25) + 1, abs=0.07)
    with pytest.raises(SettingError, match="no order"):
        imputed(frame.assign(y=frame["y"].map({0: "no", 1: "yes"})), delta=1.0)


@pytest.mark.parametrize("method", METHODS)
def test_ignored_rows_are_imputed_but_teach_nothing(method):
    frame = tangled()
    test = np.arange(120) >= 90
    other = frame.copy()
    other[test] = other[test] * 50 + 7
    first, second = (
        MICEData(f, rng=1, method=method, ignore=test).generate(1, 3)[0] for f in (frame, other)
    )
    np.testing.assert_allclose(first[~test], second[~test])
    assert not second.isna().any(axis=None)


def test_a_follow_up_with_no_answer_is_evidence_on_its_gate(rng):
    works, gaps = rng.random(1500) < 0.6, rng.random(1500) < 0.3
    wage = np.where(works, rng.normal(10, size=1500), np.nan)
    frame = pd.DataFrame({"works": np.where(gaps, np.nan, works), "wage": wage})
    data = MICEData(frame.assign(z=rng.normal(size=1500)), rng=1)
    data.set_imputer("wage", where="works == 1", otherwise=0)
    drawn = data.generate(5).imputed("works").to_numpy()
    assert drawn.mean() == pytest.approx(works[gaps].mean(), abs=0.04)


def test_integer_flags_combine_as_they_do_in_the_analysis(rng):
    frame = pd.DataFrame(rng.integers(2, size=(200, 2)), columns=["a", "b"])
    frame["y"] = 3 * (frame["a"] & frame["b"]) + rng.normal(size=200) / 4
    frame.loc[::4, "y"] = np.nan
    slope = MICE("y ~ I(a & b)", OLS, frame, rng=1).fit(n_imputations=3).params.iloc[1]
    assert slope == pytest.approx(3, abs=0.2)


@pytest.mark.parametrize("formula", ["y ~ x + z", "y ~ x * z"])
def test_a_delta_moves_censored_draws_by_its_size(rng, formula):
    frame = pd.DataFrame(rng.normal(size=(600, 3)), columns=["x", "y", "z"])
    means = []
    for delta in (0, -1):
        data = MICEData(frame.assign(x=frame["x"].where(frame["x"] > 0)), rng=1)
        data.set_imputer("x", bounds=(None, 0), delta=delta)
        means.append(draws(data.generate(2, 3, analyses=[formula]), "x").mean())
    assert means[1] - means[0] == pytest.approx(-1, abs=0.1)


def test_a_delta_that_passes_a_bound_moves_compatible_draws_to_it(rng):
    x, z = rng.uniform(0, 4, 300), rng.normal(size=300)
    frame = hide(pd.DataFrame({"y": x * z + rng.normal(size=300), "x": x, "z": z}), {"x": 0.3})
    means = []
    for delta in (0, -3, -8):
        data = MICEData(frame, method="norm", rng=1)
        data.set_imputer("x", bounds=(0, None), delta=delta)
        means.append(draws(data.generate(2, 3, analyses=["y ~ x * z"]), "x").mean())
    assert means[0] > means[1] > means[2] > 0


def test_a_follow_up_limits_the_source_of_a_derived_gate(rng):
    age = rng.uniform(5, 40, 300)
    frame = pd.DataFrame({"age": age, "wage": (age >= 18) * rng.normal(10, 1, 300)})
    data = MICEData(hide(frame, {"age": 0.3, "wage": 0.1}), method="pmm", rng=1)
    data.set_derived("adult", "age >= 18")
    data.set_imputer("wage", where="adult == 1", otherwise=0)
    for filled in data.generate(2, 3):
        assert (filled["age"] >= 18).equals(filled["wage"] > 0)


def test_a_condition_to_ignore_rows_does_not_overflow():
    frame = simple().assign(age=lambda rows: (20 + rows.index % 70).astype("int8"))
    data = MICEData(frame, method="norm", ignore="age * 12 > 780")
    np.testing.assert_array_equal(data.plan.table.learn, frame["age"] <= 65)


def test_a_predictor_matrix_leaves_derived_columns_derived():
    frame = simple().assign(total=lambda rows: rows["x"] + rows["y"])
    filled = MICEData(frame, method="norm", predictors=quickpred(frame), rng=1).next_sample()
    np.testing.assert_allclose(filled["total"], filled["x"] + filled["y"])


def test_a_value_that_cannot_exist_is_no_limit_and_meets_no_condition(rng):
    works = np.arange(400) % 2
    wage = np.where(works, rng.normal(20, 2, 400), np.nan)
    spent = np.where(works, wage / 2, 40) + rng.normal(size=400)
    tax = np.where(wage > 15, rng.normal(5, 1, 400), 0)
    frame = pd.DataFrame({"works": works, "wage": wage, "spent": spent, "tax": tax})
    data = MICEData(hide(frame, {"spent": 0.3, "tax": 0.3}), method="norm", rng=1)
    data.set_imputer("spent", bounds=(0, "wage"))
    data.set_imputer("tax", where="wage > 15", otherwise=0)
    idle = data.generate(1, 3)[0].query("works == 0")
    assert idle["spent"].mean() == pytest.approx(40, abs=0.5) and not idle["tax"].any()


@pytest.mark.parametrize("condition", ["wage > 10", "not (wage <= 10)", "wage > 10 and wage != 0"])
def test_a_gap_meets_no_condition_however_it_is_written(condition):
    rng = np.random.default_rng(0)
    works = 1.0 * (np.arange(300) % 2)
    wage = np.where(works, rng.uniform(11, 20, 300), np.nan)
    bonus = np.where(np.arange(300) % 5, rng.uniform(1, 2, 300), np.nan)
    frame = pd.DataFrame({"works": works, "wage": wage, "bonus": bonus})
    data = MICEData(frame, method="pmm", rng=1)
    data.set_imputer("bonus", where=condition, otherwise=0)
    assert ((data.generate(1)[0]["bonus"] == 0) == (np.isnan(bonus) & (works == 0))).all()
    assert (
        MICEData(frame, ignore=condition, passthrough="wage")._space.table.learn == (works == 0)
    ).all()


def test_a_condition_and_a_post_function_see_a_cell_that_comes_out_with_no_value():
    rng = np.random.default_rng(0)
    works, hidden = 1.0 * (np.arange(400) % 2), rng.random((2, 400)) < 0.2
    wage = np.where(works, rng.uniform(11, 20, 400), np.nan)
    frame = pd.DataFrame({"works": works, "wage": wage, "bonus": rng.uniform(1, 2, 400)})
    frame.loc[hidden[0], ["works", "wage"]] = np.nan
    frame.loc[hidden[1], "bonus"] = np.nan
    for settings in (
        {"where": "wage > 0", "otherwise": 0},
        {"post": lambda v, f: v * f["wage"].notna()},
    ):
        data = MICEData(frame, method="pmm", order=["works", "wage", "bonus"], rng=1)
        data.set_imputer("bonus", **settings)
        rows = data.generate(1)[0][hidden[1]]
        assert rows["bonus"].eq(0).equals(rows["wage"].isna())


def test_a_draw_far_in_the_tail_keeps_the_columns_steps():
    y = np.round(2 * np.random.default_rng(0).normal(20, 1, 300)) / 2
    frame = pd.DataFrame(
        {"y": np.where(np.arange(300) < 9, np.nan, y), "low": 35.2 * (np.arange(300) < 5)}
    )
    data = MICEData(frame, rng=1)
    data.set_imputer("y", bounds=("low", None))
    drawn = data.generate(1)[0]["y"]
    assert (drawn % 0.5 == 0).all() and (drawn[:5] > 35.2).all()


def test_a_groups_gate_agrees_with_the_answers_in_all_its_rows(rng):
    g = np.arange(480) // 6
    gate = (rng.random(80) < 0.5)[g] * 1.0
    frame = pd.DataFrame(
        {"g": g, "gate": np.where(g < 30, np.nan, gate), "x": rng.normal(size=480)}
    )
    frame["hours"] = np.where(rng.random(480) < 0.4, np.nan, gate * rng.gamma(4, 2, 480))
    data = MICEData(frame, groups="g", method="pmm", rng=1)
    data.set_imputer("hours", where="gate == 1", otherwise=0)
    for completed in data.generate(3, 3):
        assert not completed.eval("gate == 0 and hours > 0").any()


@pytest.mark.parametrize("method", ["superlearner", "pmm"])
def test_a_cap_below_every_observed_value_keeps_a_positive_column_positive(rng, method):
    y = pd.Series(0.2 + rng.lognormal(size=300)).mask(np.arange(300) < 40)
    frame = pd.DataFrame({"y": y, "x": rng.normal(size=300), "cap": np.where(y.isna(), 0.05, 1e3)})
    data = MICEData(frame, method=method, rng=1)
    data.set_imputer("y", bounds=(None, "cap"))
    drawn = draws(data.generate(2), "y")
    assert ((drawn > 0) & (drawn <= 0.05)).all()


def test_a_spline_of_a_difference_takes_an_ignored_row_beyond_its_knots():
    frame = simple()
    frame.loc[99, ["x", "z"]] = 6, -6
    far, near = (
        MICEData(own, method="norm", ignore=frame.index == 99, rng=1)
        for own in (frame, frame.replace({6: 0, -6: 0}))
    )
    for data in far, near:
        data.set_imputer("y", "bs(x - z, df=4)")
    assert draws(far.generate(1), "y") == pytest.approx(draws(near.generate(1), "y"))


def test_a_gap_in_long_integers_costs_a_condition_no_digit():
    keys = pd.Series(2**60 + 5001 * np.arange(100), dtype="Int64").mask(np.arange(100) == 0)
    frame, odd = simple().assign(k=keys), np.arange(100) % 2 == 1
    written, flagged = (
        MICEData(frame, method="norm", passthrough=["k"], ignore=own, rng=1).generate(1)[0]["y"]
        for own in ("k % 2 == 1", odd)
    )
    assert written.equals(flagged)


@pytest.mark.parametrize("formula", ["t ~ x", "x ~ np.log(t)", "x ~ I(t > 1.65e18)"])
def test_long_integers_with_gaps_are_still_numbers(rng, formula):
    t = pd.Series(16 * 10**17 + rng.integers(10**8, size=100) * 10**9, dtype="Int64")
    frame = pd.DataFrame({"x": rng.normal(size=100), "t": t.mask(t.index < 10)})
    own, floats = (
        MICE(formula, OLS, MICEData(each, method="norm", rng=1)).fit(n_imputations=2).params
        for each in (frame, frame.astype(float))
    )
    assert own.to_numpy() == pytest.approx(floats.to_numpy(), rel=1e-3)


@pytest.mark.parametrize("value", [np.inf, 0.5])
def test_otherwise_must_be_a_value_of_the_column(value):
    frame = simple().assign(y=lambda own: (own["y"] * 10).round().astype("Int64"))
    with pytest.raises(SettingError, match="cannot hold"):
        data = MICEData(frame, method="pmm", rng=1)
        data.set_imputer("y", where="z > 0", otherwise=value)
        data.generate(1)
