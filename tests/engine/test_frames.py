"""A frame's index, dtypes, names and units change nothing, and come back as they were."""

from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal
from statsmodels.api import OLS

from supermice import MICE, DataError, MICEData
from tests.columns.dtypes import EXAMPLES
from tests.engine.frames import assert_completes, draws, hide, simple, tangled

METHODS = ["superlearner", "pmm", "norm"]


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


@pytest.mark.parametrize("term", ["month", "I(month)"])
@pytest.mark.parametrize("form", ["objects", "text", "periods"])
def test_dates_that_a_formula_takes_by_their_levels_predict_by_them(form, term):
    rng = np.random.default_rng(0)
    codes = rng.integers(0, 24, 1200)
    effect = 2.5 * rng.normal(size=24)[codes]
    x = effect + rng.normal(size=1200)
    dates = pd.Series(pd.date_range("2000-01-01", periods=24, freq="MS")[codes]).dt
    month = {"objects": dates.date, "text": dates.strftime("%F"), "periods": dates.to_period("M")}
    frame = pd.DataFrame({"y": 0.5 * x - 1.5 * effect + rng.normal(size=1200), "x": x})
    frame = hide(frame, {"x": 0.4}).assign(month=month[form])
    fit = MICE(f"y ~ x + {term}", OLS, frame, rng=1).fit(n_imputations=5)
    assert fit.params["x"] == pytest.approx(0.5, abs=0.1)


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


def test_a_frame_with_nothing_missing_comes_back():
    frame = simple(missing=0)
    data = MICEData(frame, rng=1)
    for filled in (*data.generate(2), data.next_sample()):
        assert_frame_equal(filled, frame)


@pytest.mark.parametrize("kind", [float, Decimal])
def test_a_row_of_totals_is_refused_in_any_kind_of_number(rng, kind):
    frame = pd.DataFrame(rng.integers(1, 99, (30, 2)), columns=["a", "b"])
    frame.loc[30] = frame.sum()
    frame = frame.map(lambda value: kind(int(value))).astype(object)
    with pytest.raises(DataError, match="row of totals"):
        MICEData(frame).generate(1)


def test_a_gap_s_marker_in_the_first_row_is_no_second_header(rng):
    frame = pd.DataFrame(rng.normal(size=(30, 2)).astype(str), columns=["a", "b"])
    frame.loc[0] = "."
    with pytest.raises(DataError, match="na_values"):
        MICEData(frame).generate(1)


def test_single_precision_s_errors_in_a_text_file_leave_the_draws_their_decimals(rng):
    x = rng.normal(50, 10, 300).round(2)
    written = np.array([float(f"{value:.8g}") for value in x.astype(np.float32)])
    frame = hide(pd.DataFrame({"x": written, "y": x + rng.normal(size=300)}), {"x": 0.3})
    drawn = MICEData(frame, rng=1).generate(1, 1)[0]["x"]
    np.testing.assert_allclose(drawn, drawn.round(2), atol=1e-5)


def test_long_integers_with_a_gap_select_their_own_rows():
    frame = hide(simple(120), {"x": 0.2}).assign(id=pd.array(2**60 + np.arange(120) % 6, "Int64"))
    frame.loc[0, "id"] = pd.NA
    sets = MICEData(frame, method="norm", passthrough=["id"], rng=1).generate(2, 1)
    subset = {"subset": f"id.notna() & (id == {2**60 + 1})"}
    assert MICE("y ~ x", OLS, sets, init_kwds=subset).fit().nobs == 20


def test_separators_of_thousands_in_the_first_rows_are_no_second_header():
    frame = pd.DataFrame({name: [f"{v:,}" for v in range(1100, 200, -70)] for name in "ab"})
    with pytest.raises(DataError, match="thousands="):
        MICEData(frame).generate(1)


@pytest.mark.parametrize("dtype", ["date32[pyarrow]", "time64[us][pyarrow]"])
def test_an_empty_column_of_any_dtype_is_carried_along(dtype):
    frame = hide(simple(50), {"x": 0.2}).assign(empty=pd.array([None] * 50, dtype))
    assert MICEData(frame, rng=1).generate(1, 1)[0]["empty"].equals(frame["empty"])
