"""Passive imputation and compositions."""

import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from statsmodels.api import OLS

from supermice import MICE, MICEData
from supermice.exceptions import SettingError
from tests.engine.frames import draws, hide, simple, tangled


def body(n=300):
    rng = np.random.default_rng(0)
    age = rng.uniform(5, 18, n)
    hgt = 80 + 5.5 * age + rng.normal(0, 5, n)
    return pd.DataFrame({"age": age, "hgt": hgt, "wgt": 0.4 * hgt - 15 + rng.normal(0, 3, n)})


@pytest.mark.parametrize(
    "expression", ["a / (10 + b)", "a + b + c", "a ** 2", "I(a * b)", "np.exp(a)", "a > b"]
)
def test_a_derived_column_holds_in_every_row(expression):
    data = MICEData(tangled(), rng=1, method="norm")
    data.set_derived("new", expression)
    for filled in (*data.generate(2, 2), data.next_sample()):
        np.testing.assert_allclose(
            filled["new"], eval(expression, {"np": np, "I": np.asarray, **filled})
        )


def test_dependencies_are_followed_in_any_order_and_cycles_refused():
    frame = hide(body(), {"hgt": 0.2, "wgt": 0.2})
    frame = frame.assign(m=frame["hgt"] / 100, bmi=frame["wgt"] / (frame["hgt"] / 100) ** 2)
    data = MICEData(frame, rng=1, method="pmm")
    data.set_derived("bmi", "wgt / m ** 2")
    data.set_derived("m", "hgt / 100")
    data.set_derived("size", "pd.cut(bmi, [0, 20, 99], labels=['light', 'heavy'])")
    filled = data.generate(1, 3)[0]
    np.testing.assert_allclose(filled["bmi"], filled["wgt"] / (filled["hgt"] / 100) ** 2)
    assert list(filled["size"] == "heavy") == list(filled["bmi"] > 20)
    with pytest.raises(SettingError, match="cycle"):
        data.set_derived("hgt", "np.sqrt(wgt / bmi) * 100")


@pytest.mark.parametrize("formula", [None, "age + hgt + whr"])
def test_a_derived_column_does_not_feed_back(formula):
    full = body()
    data = MICEData(hide(full, {"wgt": 0.3}), rng=1, method="norm")
    data.set_derived("whr", "wgt / (hgt / 100)")
    data.set_imputer("wgt", formula)
    sets = data.generate(5, 5)
    errors = draws(sets, "wgt") - full[["wgt"]].to_numpy()[data.ix_miss["wgt"]]
    assert errors.std() == pytest.approx(3 * np.sqrt(2), rel=0.15)


def test_an_observed_derived_cell_stays_and_informs_its_inputs():
    full = body().assign(total=lambda d: d["hgt"] + d["wgt"])
    frame = hide(full, {"wgt": 0.3, "total": 0.5})
    data = MICEData(frame, rng=1, method="norm")
    data.set_derived("total", "hgt + wgt")
    filled = data.generate(1, 3)[0]
    seen = frame["total"].notna()
    assert filled["total"][seen].equals(full["total"][seen])
    np.testing.assert_allclose(filled["wgt"][seen], full["wgt"][seen], atol=0.05)


def test_a_derived_interaction_predicts_other_columns():
    frame = tangled(300).drop(columns="c")
    frame["y"] = (2 * frame["a"] * frame["b"]).mask(frame.index % 4 == 0)
    data = MICEData(frame, rng=1, method="norm")
    data.set_derived("ab", "a * b")
    filled = data.generate(1, 2)[0]
    np.testing.assert_allclose(filled["y"], 2 * filled["ab"], atol=0.05)


@pytest.mark.parametrize(
    ("name", "expression", "message"),
    [
        ("new", "hgt - hgt.mean()", "that row alone"),
        ("new", "hgt > hgt.median()", "that row alone"),
        ("new", "hgt.clip(upper=hgt.quantile(0.95))", "that row alone"),
        ("new", "1e7 + hgt - hgt.min()", "that row alone"),
        ("new", "np.log(age - 10)", "NaN or infinite"),
        ("new", "hgtt * 2", "Did you mean 'hgt'"),
        ("wgt", "hgt * 2", "do not agree"),
    ],
)
def test_a_wrong_expression_is_refused(name, expression, message):
    with pytest.raises(SettingError, match=message):
        MICEData(hide(body(), {"hgt": 0.2})).set_derived(name, expression)


@pytest.mark.parametrize("method", ["superlearner", "pmm", "norm"])
@pytest.mark.parametrize("counts", [False, True])
def test_a_composition_adds_up(method, counts):
    rng = np.random.default_rng(0)
    shares = rng.dirichlet([2, 4, 6], 300)
    full = pd.DataFrame(rng.multinomial(40, shares) if counts else 40 * shares, columns=[*"abc"])
    frame = hide(full, dict.fromkeys("abc", 0.3))
    data = MICEData(frame, rng=1, method=method)
    data.set_composition(["a", "b", "c"], 40)
    filled = data.generate(1, 3)[0]
    np.testing.assert_allclose(filled.sum(axis=1), 40)
    assert (filled >= 0).all(axis=None)
    assert (filled % 1 == 0).all(axis=None) == counts
    np.testing.assert_allclose(filled.mean(), full.mean(), atol=0.6)
    np.testing.assert_allclose(filled.std(), full.std(), rtol=0.12)


def three_parts(rng, places=6, **settings):
    parts = np.maximum(100 * rng.dirichlet([0.7, 4, 6], 600), 1).round(places)
    parts[:, 2] = (100 - parts[:, :2].sum(axis=1)).round(places)
    frame = pd.DataFrame(parts, columns=[*"abc"])
    data = MICEData(
        frame.mask(frame.index.to_series() % 2 == 0, axis=0).assign(z=rng.random(600)),
        method="norm",
        rng=1,
    )
    data.set_composition(["a", "b", "c"], 100)
    data.set_imputer("b", **settings)
    filled = data.generate(1, 3)[0].loc[::2, [*"abc"]]
    np.testing.assert_allclose(filled.sum(axis=1), 100)
    return filled


@pytest.mark.parametrize("places", [0, 1, 6])
def test_a_part_keeps_its_bounds_and_none_is_rounded_to_zero(rng, places):
    filled = three_parts(rng, places, bounds=(20.25, 39.75))
    assert filled["b"].between(20.25, 39.75).all()
    assert (filled > 0).all(axis=None)


def test_a_part_moves_by_its_whole_delta():
    plain, moved = (three_parts(np.random.default_rng(0), delta=own)["b"] for own in (0, 10))
    assert moved.mean() - plain.mean() == pytest.approx(10, abs=2)


def test_a_composition_with_a_total_that_is_sometimes_missing():
    full = np.exp(tangled(600).dropna() / 3).assign(total=lambda d: d.sum(axis=1))
    data = MICEData(hide(full, dict.fromkeys(full, 0.2)), rng=1, method="pmm")
    with pytest.raises(SettingError, match="set_derived"):
        data.set_composition(["a", "b", "c"], "total")
    data.set_derived("total", "a + b + c")
    data.set_composition(["a", "b", "c"], "total")
    filled = data.generate(1, 3)[0]
    np.testing.assert_allclose(filled[["a", "b", "c"]].sum(axis=1), filled["total"])


def test_parts_that_contradict_their_total_are_refused():
    data = MICEData(np.exp(tangled()))
    data.set_composition(["a", "b", "c"], 3)
    with pytest.raises(SettingError, match="do not fit their total"):
        data.generate(1)


def boys(n=500):
    """Simulate the columns of the growth study, with its sorts of gaps."""
    rng = np.random.default_rng(0)
    age, noise = rng.uniform(1, 20, n), rng.normal(size=(6, n))
    hgt = 60 + 28 * np.sqrt(age) + 5 * noise[0]
    bmi = 15 + 0.3 * age + noise[1]
    stages = dict(zip(["hc", "gen", "phb", "tv"], age / 4 + noise[2:], strict=True))
    frame = pd.DataFrame({"age": age, "hgt": hgt, "wgt": bmi * (hgt / 100) ** 2, **stages})
    frame = hide(frame.assign(reg=rng.choice(["north", "south"], n)), {"hgt": 0.05, "wgt": 0.03})
    return hide(frame, dict.fromkeys(stages, 0.3), 1).eval("bmi = wgt / (hgt / 100) ** 2")


def test_the_four_ways_to_impute_a_ratio_agree_and_only_one_breaks_its_rule():
    example = runpy.run_path(str(Path(__file__).parents[2] / "docs" / "examples" / "ratio.py"))
    table = example["compare"](boys())
    assert np.ptp(table["mean"]) < 0.2 * table["std_error"].min()
    assert (table["largest_mismatch"] > 1e-9).to_dict() == {
        "POST": False,
        "JAV": True,
        "PASSIVE": False,
        "PASSIVE2": False,
    }


def test_conditions_add_as_numbers():
    data = MICEData(simple(), method="norm", rng=1)
    data.set_derived("count", "(x > 0) + (y > 0) + (z > 0)")
    own = data.generate(1)[0]
    assert own["count"].tolist() == (own[["x", "y", "z"]] > 0).sum(axis=1).tolist()


@pytest.mark.parametrize("code", ["wgt / (hgt / 100) ** 2", "wgt + hgt", "wgt > 40"])
def test_an_observed_derived_value_limits_its_missing_source(code):
    frame = body().assign(own=lambda rows: rows.eval(code).astype(float))
    frame.loc[:59, "wgt"], frame.loc[:19, "own"] = np.nan, np.nan
    data = MICEData(frame, rng=1)
    data.set_derived("own", code)
    for filled in data.generate(2):
        np.testing.assert_allclose(filled["own"], filled.eval(code), rtol=1e-9)


def test_a_total_of_two_values_is_read_as_numbers(rng):
    total, share = rng.choice([35.0, 40.0], 200), rng.uniform(0.2, 0.8, 200)
    frame = pd.DataFrame({"a": total * share, "b": total * (1 - share), "total": total})
    frame.loc[:40, ["a", "b"]] = np.nan
    data = MICEData(frame, method="pmm", rng=1)
    data.set_composition(["a", "b"], "total")
    np.testing.assert_allclose(data.next_sample().eval("a + b"), total)


def test_a_declared_cut_holds_where_the_data_leave_it_open(rng):
    age = rng.integers(20, 80, 400).astype(float)
    frame = pd.DataFrame({"age": age, "old": np.where(np.abs(age - 62) <= 4, np.nan, age >= 65)})
    data = MICEData(hide(frame, {"age": 0.15}), method="norm", rng=1)
    data.set_derived("old", "age >= 65")
    for filled in data.generate(2, 3):
        assert (filled["old"] == (filled["age"] >= 65)).all()


def test_a_code_stays_an_integer_beside_a_product(rng):
    frame, rates = simple().assign(g=lambda rows: rows.index % 3), np.array([1.0, 2.0, 4.0])
    data = MICEData(frame, method="norm", rng=1)
    data.set_derived("v", '(g.astype("str") == "1") * x + rates[g] * x')
    g, x = frame["g"], frame["x"]
    np.testing.assert_allclose(data.next_sample()["v"], ((g == 1) + rates[g]) * x)


@pytest.mark.parametrize("declared", [False, True])
def test_a_linear_method_draws_on_the_scale_of_a_derived_logarithm(declared):
    logs, other = np.random.default_rng(0).normal(size=(2, 300))
    frame = pd.DataFrame({"income": np.exp(logs), "log_income": logs, "other": logs + other})
    frame.loc[::3, ["income", "log_income"]] = np.nan
    data = MICEData(frame, method="norm", rng=1)
    if declared:
        data.set_derived("log_income", "np.log(income)")
    completed = data.generate(1)[0]
    assert np.allclose(np.log(completed["income"]), completed["log_income"])


def test_observed_rows_are_computed_from_the_frames_own_cells():
    frame, steps = hide(body(60), {"wgt": 0.2}), np.arange(60) ** 2 % 7 + 1
    start = pd.date_range("2020-10-24", periods=60, freq="h", tz="Europe/Paris")
    frame = frame.assign(a=start, b=start + pd.to_timedelta(steps, "h"), k=2**60 + steps)
    data = MICEData(frame, method="norm", rules=False, rng=1)
    data.set_derived("hours", "(b - a).dt.total_seconds() / 3600")
    data.set_derived("odd", "k % 2")
    done = data.generate(1, 1)[0]
    np.testing.assert_array_equal(done[["hours", "odd"]].T, [steps, steps % 2])


def test_filling_cells_that_can_have_no_value_is_refused():
    frame = hide(body(), {"hgt": 0.1}).assign(works=np.arange(300) % 2)
    data = MICEData(frame.assign(wgt=frame["wgt"].where(frame["works"] == 1)), rng=1)
    data.set_derived("filled", "wgt.fillna(0)")
    with pytest.raises(SettingError, match="cannot fill or find the gaps"):
        data.generate(1, 1)


def test_derived_columns_may_give_one_name_two_values(rng):
    x, noise = rng.normal(size=(2, 300))
    frame = pd.DataFrame({"x": np.where(rng.random(300) < 0.3, np.nan, x), "y": x**2 + noise})
    data = MICEData(frame, rng=1)
    for k in 2, 1:
        data.set_derived(f"power{k}", "x**k")
    assert MICE("y ~ power2", OLS, data).generate(1, 1).record.columns["x"].compatible


def test_a_part_of_a_composition_cannot_be_derived(rng):
    frame = pd.DataFrame(rng.dirichlet([2, 2, 2], 50), columns=["a", "b", "c"])
    data = MICEData(frame.assign(u=2 * frame["a"]).mask(rng.random((50, 4)) < 0.1))
    data.set_composition(["a", "b", "c"], 1)
    with pytest.raises(SettingError, match="part of a composition"):
        data.set_derived("a", "u / 2")


def test_a_derived_term_s_source_is_not_computed_from_the_outcome(rng):
    x, noise = rng.normal(size=(2, 1000))
    frame = pd.DataFrame({"x": x, "y": x + x**2 + noise, "gap": -(x**2) - noise})
    frame.loc[::3, ["x", "gap"]] = np.nan
    data = MICEData(frame, method="pmm", rng=1)
    data.set_derived("square", "x**2")
    results = MICE("y ~ square", OLS, data).fit(3, 5)
    assert results.params["square"] == pytest.approx(np.polyfit(x**2, frame["y"], 1)[0], abs=0.15)


def test_a_part_with_only_an_upper_bound_does_not_pile_up_at_zero(rng):
    parts = 100 * rng.dirichlet([1.5, 4, 6], 600)
    frame = pd.DataFrame(parts, columns=[*"abc"]).assign(z=rng.random(600))
    frame.loc[::2, [*"abc"]] = np.nan
    data = MICEData(frame, method="norm", rng=1)
    data.set_composition([*"abc"], 100)
    data.set_imputer("a", bounds=(None, 100))
    assert (data.generate(1, 3)[0]["a"] > 1e-6).all()


def test_parts_in_multiples_of_five_stay_so(rng):
    frame = pd.DataFrame(5.0 * rng.multinomial(20, [0.3, 0.3, 0.4], 300), columns=[*"abc"])
    data = MICEData(hide(frame, dict.fromkeys("abc", 0.3)), method="norm", rng=1)
    data.set_composition([*"abc"], 100)
    filled = data.generate(1, 3)[0]
    assert (filled % 5 == 0).all(axis=None) and (filled.sum(axis=1) == 100).all()


def test_a_skipped_part_of_a_composition_keeps_its_value(rng):
    works = np.arange(400) % 2
    hours = works * rng.integers(4, 10, 400), rng.integers(6, 10, 400)
    full = pd.DataFrame({"work": hours[0], "sleep": hours[1], "rest": 24 - sum(hours)})
    frame = hide(full, dict.fromkeys(full, 0.3)).assign(works=works)
    data = MICEData(frame.assign(work=frame["work"].where(works == 1)), method="pmm", rng=1)
    data.set_composition([*full], 24)
    data.set_imputer("work", where="works == 1", otherwise=0, bounds=(1, 20))
    filled = data.generate(1, 3)[0]
    assert ((filled["work"] == 0) == (works == 0)).all()
    assert (filled[[*full]].sum(axis=1) == 24).all()


def test_a_declared_total_that_skips_its_parts_gaps_is_refused(rng):
    frame = hide(
        pd.DataFrame(rng.normal(10, 2, (400, 2)), columns=["a", "b"]), {"a": 0.3, "b": 0.2}
    )
    data = MICEData(frame.assign(total=frame.sum(axis=1, min_count=1)), rng=1)
    data.set_derived("total", "a + b")
    with pytest.raises(SettingError, match="even where its sources are missing"):
        data.generate(1)


def test_a_true_total_may_be_declared_beside_a_flag_that_skips_its_part_s_gaps(rng):
    full = pd.DataFrame(rng.normal(10, 2, (400, 2)), columns=["a", "b"])
    frame = hide(full.assign(total=full.sum(axis=1)), {"a": 0.3, "total": 0.3})
    data = MICEData(frame.assign(high=1 * (frame["a"] > 11)), method="norm", rng=1)
    data.set_derived("total", "a + b")
    filled = data.generate(1, 2)[0]
    np.testing.assert_allclose(filled["total"], filled["a"] + filled["b"])


def test_a_function_of_the_caller_s_may_be_named_as_a_panel_s_difference_is():
    def diff(a, b):
        return a - b

    data = MICEData(tangled(), rng=1, method="norm")
    data.set_derived("gap", "diff(a, b)")
    filled = data.generate(1, 1)[0]
    np.testing.assert_allclose(filled["gap"], diff(filled["a"], filled["b"]))


@pytest.mark.parametrize("code", ["x.map(lambda y: y * y)", "np.array([y * y for y in x])"])
def test_the_variable_of_a_lambda_or_a_loop_is_no_column(code):
    data = MICEData(frame := simple(), method="norm", rng=1)
    data.set_derived("square", code)
    assert data.generate(1).original["square"].equals((frame["x"] * frame["x"]).rename("square"))
