"""Frames as people load them. The rows that depend on the method are in the contract suite."""

import copy

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal
from statsmodels.api import GLM, OLS

from supermice import MICEData
from supermice.exceptions import DataError, SettingError
from tests.columns.dtypes import EXAMPLES
from tests.engine.frames import draws, hide, simple, tangled

METHODS = ["superlearner", "pmm", "norm"]


def assert_completes(filled, frame):
    assert not filled.isna().any(axis=None)
    assert filled.index.equals(frame.index)
    assert list(filled.columns) == list(frame.columns)
    assert list(filled.dtypes) == list(frame.dtypes)
    for name, series in frame.items():
        seen = np.flatnonzero(series.notna())
        assert filled[name].iloc[seen].equals(series.iloc[seen])


@pytest.mark.parametrize(
    "index",
    [
        pd.Index([f"row {i}" for i in range(100)], name="who"),
        pd.Index([7] * 100),
        pd.MultiIndex.from_product([list("ab"), range(50)]),
        pd.RangeIndex(99, -1, -1),
    ],
)
def test_rows_index_and_observed_cells_stay(index):
    frame = simple()
    frame.iloc[50] = np.nan
    frame.index = index
    before = frame.copy()
    data = MICEData(frame, rng=1, method="pmm")
    for filled in (data.data, data.next_sample(), *data.generate(2, 2)):
        assert_completes(filled, frame)
    assert_frame_equal(frame, before)


def test_the_callers_dicts_are_untouched_and_later_changes_do_not_reach_us():
    frame, methods, keywords = simple(), {"y": "pmm"}, {"maxiter": 20}
    data = MICEData(frame, rng=1, method=methods)
    data.set_imputer("y", model_class=GLM, fit_kwds=keywords)
    sets = data.generate(2)
    assert (methods, keywords) == ({"y": "pmm"}, {"maxiter": 20})
    expected = copy.deepcopy(sets[0])
    frame.loc[:, "x"] = 0.0
    mine = sets[0]
    mine.loc[:, ["x", "y"]] = 0.0
    data.data.loc[:, "z"] = 0.0
    assert_frame_equal(sets[0], expected)


def test_samples_are_different_frames():
    data = MICEData(simple(), rng=1)
    samples = [data.next_sample() for _ in range(3)]
    assert len({tuple(sample["y"]) for sample in samples}) == 3


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("name", EXAMPLES)
def test_every_dtype_comes_back(name, method):
    frame = simple(60, 0).assign(v=EXAMPLES[name])
    frame.loc[3:8, "y"] = np.nan
    data = MICEData(frame, rng=1, method=method)
    assert_completes(data.generate(1, 2)[0], frame)
    filled = data.next_sample()
    assert_completes(filled, frame)
    if data.plan.table.columns["v"].kind != "numeric":
        assert set(filled["v"]) == set(frame["v"].dropna())


@pytest.mark.parametrize("method", METHODS)
def test_relabelling_changes_nothing(method):
    frame = hide(simple().assign(g=EXAMPLES["object_text"]), {"g": 0.1})
    labels = {"red": "zz", "green": "a b", "blue": "M"}
    other = frame.assign(g=frame["g"].map(labels).astype("category"))
    first, second = (MICEData(f, rng=1, method=method).generate(1, 3)[0] for f in (frame, other))
    assert list(first["g"].map(labels)) == list(second["g"])
    assert list(first["y"]) == list(second["y"])


@pytest.mark.parametrize("dtype", ["Float64", "double[pyarrow]", object])
def test_the_storage_of_numbers_changes_nothing(dtype):
    frame = tangled()
    clean, loaded = (MICEData(f, rng=1).generate(1, 2)[0] for f in (frame, frame.astype(dtype)))
    assert_frame_equal(loaded.astype(float), clean)


@given(st.lists(st.text() | st.integers(), min_size=3, max_size=3, unique=True))
def test_any_names_work_unchanged(names):
    frame = tangled(40)
    named = frame.set_axis(pd.Index(names, dtype=object), axis=1)
    plain, odd = (MICEData(f, rng=1, method="pmm").generate(1, 2)[0] for f in (frame, named))
    assert list(odd.columns) == names
    np.testing.assert_array_equal(odd, plain)


@pytest.mark.parametrize("name", ["body mass", "a.b", "class", "x-z", 0, "1 / 0", "np", "C"])
def test_a_name_is_never_code(name):
    frame = simple().rename(columns={"z": name})
    data = MICEData(frame, rng=1)
    data.set_imputer("y", model_class=OLS)
    assert_completes(data.next_sample(), frame)
    assert data.get_split_data("y")[1].shape == (80, 3)
    assert str(name) in repr(data.plan)


@pytest.mark.parametrize("method", METHODS)
def test_units_only_rescale(method):
    frame = hide(simple(), {"x": 0.15})
    scaled = frame.assign(x=frame["x"] / 1000, y=frame["y"] * 1000)
    first, second = (MICEData(f, rng=1, method=method).generate(1, 3)[0] for f in (frame, scaled))
    np.testing.assert_allclose(second["y"] / 1000, first["y"], rtol=1e-5, atol=1e-6)


def test_dates_count_as_numbers():
    frame = simple(noise=0.2)
    days = (100 * frame).round()
    dated = days.apply(lambda d: pd.Timestamp("2001-01-01") + pd.to_timedelta(d, unit="D"))
    first, second = (MICEData(f, rng=1, method="pmm").generate(1)[0] for f in (days, dated))
    assert list((second["y"] - pd.Timestamp("2001-01-01")).dt.days) == list(first["y"])


@pytest.mark.parametrize("ids", [[f"P{i}" for i in range(100)], [f"{i:04d}" for i in range(100)]])
def test_an_identifier_is_carried_along_unused(ids):
    frame = simple()
    data = MICEData(frame.assign(id=ids), rng=1)
    assert "identifier" in data.plan.to_frame().loc["id", "remarks"]
    assert_frame_equal(data.generate(1)[0], MICEData(frame, rng=1).generate(1)[0].assign(id=ids))


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ([None, *(f"P{i}" for i in range(99))], "identifier"),
        (np.nan, "empty"),
        (None, "empty"),
        (pd.Categorical([None] * 100, ["a"]), "empty"),
        (pd.NaT, "empty"),
        (pd.array([None] * 100, dtype="string"), "empty"),
    ],
)
def test_what_cannot_be_imputed_is_carried_along_unless_it_is_analyzed(values, cause):
    frame = simple().assign(e=values)
    assert_frame_equal(MICEData(frame, rng=1).generate(1)[0][["e"]], frame[["e"]])
    with pytest.raises(DataError, match=f"'e'.*{cause}"):
        MICEData(frame).generate(1, analyses=["y ~ e"])


@pytest.mark.parametrize("bad", ["1,5", "n/a", " ", "<0.01", "."])
@pytest.mark.parametrize("as_text", [False, True])
def test_numbers_read_as_text_are_refused(bad, as_text):
    frame = simple()
    values = [str(v) if as_text else v for v in frame["x"]]
    values[5] = bad
    with pytest.raises(DataError) as error:
        MICEData(frame.assign(x=values))
    assert "'x'" in str(error.value)
    assert repr(bad) in str(error.value)


@pytest.mark.parametrize(
    "form", [str, lambda v: f"{v:.3f}".replace(".", ","), lambda v: f"${v:.2f}"]
)
def test_a_whole_column_of_numbers_as_text_is_no_identifier(form):
    frame = simple()
    with pytest.raises(DataError, match="'x' looks numeric"):
        MICEData(frame.assign(x=frame["x"].map(form)))


def test_dates_as_text_are_refused_if_day_and_month_could_be_swapped():
    with pytest.raises(DataError, match="'day' holds dates as text"):
        MICEData(simple().assign(day=[f"{1 + i % 12}/{1 + i % 5}/2020" for i in range(100)]))


@pytest.mark.parametrize("form", ["%Y-%m-%d", "%Y-%m-%d %H:%M:%S"])
def test_iso_dates_as_text_are_imputed_as_dates(form):
    seconds = np.random.default_rng(0).integers(10**7, size=100)
    text = pd.Series(pd.to_datetime(seconds, unit="s")).dt.strftime(form)
    text = text.mask(np.arange(100) % 7 == 0)
    written, clean = (
        MICEData(simple().assign(day=own), rng=1).generate(1)[0]
        for own in (text, pd.to_datetime(text))
    )
    assert written["day"].dtype == text.dtype
    assert list(written["day"]) == list(clean["day"].dt.strftime(form))
    assert written["y"].equals(clean["y"])


@pytest.mark.parametrize("odd", ["male", "Male ", "", "N/A"])
def test_clashing_spellings_are_refused_unless_declared(odd):
    frame = simple().assign(sex=["Male", "Female", "Female", odd] * 25)
    with pytest.raises(DataError) as error:
        MICEData(frame)
    assert "'sex'" in str(error.value)
    assert repr(odd) in str(error.value)
    declared = frame.astype({"sex": "category"})
    assert_completes(MICEData(declared, rng=1, method="pmm").next_sample(), declared)


@pytest.mark.parametrize("where", ["imputer", "analysis"])
def test_codes_written_as_categories_are_categories(where):
    rng = np.random.default_rng(0)
    g = rng.integers(3, size=400)
    full = pd.DataFrame({"g": g.astype(float), "y": 5.0 * (g == 1) + rng.normal(size=400)})
    frame = hide(full, {"g": 0.2, "y": 0.2})
    data = MICEData(frame, rng=1, method="norm")
    if where == "imputer":
        data.set_imputer("y", "C(g)")
    analysis = ["y ~ C(g)"] if where == "analysis" else []
    filled = data.generate(1, 5, analyses=analysis)[0]
    assert set(filled["g"]) == {0, 1, 2}
    for name in "gy":
        imputed = filled[frame[name].isna()]
        assert imputed["y"][imputed["g"] == 1].mean() == pytest.approx(5, abs=0.8)


def test_a_categorical_method_makes_whole_numbers_codes():
    frame = hide(simple(missing=0).assign(g=[10.0, 20, 30, 40] * 25), {"g": 0.2})
    for method, kind in [("polyreg", "nominal (4)"), ("polr", "ordered (4)")]:
        data = MICEData(frame, rng=1, method={"g": method})
        assert data.plan.to_frame().loc["g", "kind"] == kind
        assert set(data.next_sample()["g"]) == {10, 20, 30, 40}


@pytest.mark.parametrize("method", METHODS)
def test_collinear_and_constant_columns_are_filled(method):
    frame = simple().assign(w=lambda d: 2 * d["x"], c=1.0, k=1.0, t="same")
    frame = hide(frame, {"w": 0.3, "k": 0.2, "t": 0.2})
    sets = MICEData(frame, rng=1, method=method).generate(1, 3)
    assert_completes(sets[0], frame)
    assert np.corrcoef(sets[0]["w"], frame["x"])[0, 1] > 0.98
    assert "k has one observed value" in " ".join(sets.notes())


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("square_first", [False, True])
@pytest.mark.parametrize("stray", [0, 5])
def test_an_undeclared_square_does_not_hold_the_chain(method, square_first, stray):
    """x is known from y to within 0.3, and a chain held at its start would miss by 1.4."""
    full = simple(300, 0, noise=0.3)
    frame = full.copy()
    frame.insert(0 if square_first else 3, "x2", frame["x"] ** 2)
    frame.loc[: 59 + stray, "x"] = np.nan
    frame.loc[stray : 59 + 2 * stray, "x2"] = np.nan
    sets = MICEData(frame, rng=1, method=method).generate(3, 4)
    errors = draws(sets, "x") - full["x"].to_numpy()[: 60 + stray, None]
    assert 0.3 < errors.std() < 0.55


def test_the_parts_of_an_undeclared_sum_do_not_hold_the_chain():
    full = simple(400, 0, noise=0.3).assign(total=lambda d: d["x"] + d["z"])
    frame = full.copy()
    frame.loc[:79, "x"] = np.nan
    frame.loc[10:89, "total"] = np.nan
    filled = MICEData(frame, rng=1, method="norm").generate(1, 3)[0]
    np.testing.assert_allclose(filled["total"], filled["x"] + filled["z"], atol=0.02)
    assert (filled["x"] - full["x"])[10:80].std() < 0.55


@pytest.mark.parametrize(
    ("frame", "cause"),
    [
        (simple().assign(x=[np.inf, *range(99)]), "'x' has infinite"),
        (simple().assign(x=[-np.inf, 1] * 50), "'x' has infinite"),
        (simple().assign(x=[[1, 2]] * 100), "'x' holds lists"),
        (simple().assign(x=1j), "'x' holds complex"),
        (simple().iloc[:0], "no rows"),
        (simple().set_axis(["x", "x", "y"], axis=1), r"duplicated: \['x'\]"),
        (simple().to_numpy(), "DataFrame"),
        (pd.DataFrame(np.ones((2, 1001))), "limit is 1,000"),
        (pd.DataFrame({"g": [None] + [f"g{i % 101}" for i in range(404)]}), "'g' has 101 levels"),
        (
            pd.DataFrame({c: [f"g{i % 90}" for i in range(180)] for c in range(23)}),
            "limit is 2,000",
        ),
    ],
)
def test_hopeless_frames_are_refused_at_once(frame, cause):
    with pytest.raises(DataError, match=cause):
        MICEData(frame)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"endog_name": "yy"}, "Did you mean 'y'.*'x', 'z', 'y'"),
        ({"method": "pnm"}, "Did you mean 'pmm'.*'norm'"),
        ({"method": "norm", "k_pmm": 3}, "Unknown norm option 'k_pmm'"),
        ({"method": "pmm", "donors": 3}, "Unknown pmm option 'donors'.*'k_pmm'"),
        ({"libary": ["glm"]}, "Did you mean 'library'"),
        ({"method": "logreg"}, "'y' is numeric"),
        ({"method": "polyreg"}, "'y' is numeric"),
        ({"formula": "x + zz"}, "Unknown column 'zz'"),
        ({"formula": "x + y"}, "cannot predict itself"),
        ({"formula": "x ~ z"}, "only predictors"),
        ({"formula": "x +"}, "Cannot read"),
        ({"formula": "x", "model_class": "norm"}, "method="),
        ({"predictors": ["q"]}, "Unknown column 'q'"),
        ({"groups": "school"}, "Unknown column 'school'"),
        ({"perturbation_method": "bot"}, "Did you mean 'boot'"),
        ({"k_pmm": 0}, "k_pmm"),
        ({"where": "x > 0"}, "otherwise"),
        ({"bounds": 0}, r"\(low, high\)"),
        ({"delta": np.nan}, "finite"),
    ],
)
def test_a_wrong_setting_is_named(arguments, message):
    with pytest.raises(SettingError, match=message):
        MICEData(simple()).set_imputer(**{"endog_name": "y", **arguments})


def test_a_frame_with_nothing_missing_comes_back():
    frame = simple(missing=0)
    data = MICEData(frame, rng=1)
    for filled in (*data.generate(2), data.next_sample()):
        assert_frame_equal(filled, frame)
