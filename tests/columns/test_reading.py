"""What a column is taken for, and what is refused as ambiguous."""

import numpy as np
import pandas as pd
import polars
import pyarrow
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from statsmodels.api import OLS

from supermice import MICE, Imputations, MICEData, quickpred
from supermice.exceptions import DataError
from tests.engine.frames import assert_completes, fit, hide, norm, simple


def test_files_as_people_save_them(frame, tmp_path):
    expected = fit("y ~ x + z", norm(frame)).params
    frame.to_csv(tmp_path / "a.csv", sep=";", decimal=",")
    loaded = pd.read_csv(tmp_path / "a.csv", sep=";", decimal=",")
    assert_allclose(fit("y ~ x + z", norm(loaded)).params, expected)
    frame.to_csv(tmp_path / "b.csv", sep=";")
    with pytest.raises(DataError, match="sep="):
        norm(pd.read_csv(tmp_path / "b.csv"))
    frame.to_stata(tmp_path / "c.dta", write_index=False, value_labels={"age": {18: "youngest"}})
    loaded = pd.read_stata(tmp_path / "c.dta", convert_categoricals=False)
    assert_allclose(fit("y ~ x + z", norm(loaded)).params, expected)
    for options, advice in (
        ({}, "convert_categoricals"),
        ({"convert_missing": True}, "convert_miss"),
    ):
        with pytest.raises(DataError, match=advice):
            norm(pd.read_stata(tmp_path / "c.dta", **options))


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


def test_times_in_utc_as_text_are_imputed_as_times():
    days = pd.Series([f"2020-01-{1 + i % 20:02}T10:00:00Z" for i in range(100)])
    sets = MICEData(simple().assign(day=days.mask(days.index < 10)), rng=1).generate(1, 1)
    assert sets.record.columns["day"].kind == "numeric"
    assert sets[0]["day"].str.fullmatch(r"20\d\d-\d\d-\d\dT10:00:00Z").all()


@pytest.mark.parametrize("clock", [" 10:00:00+01:00", "T10:00:00.5+01:00"])
def test_dates_as_text_in_a_form_that_is_not_read_are_refused(clock):
    with pytest.raises(DataError, match="'day' holds dates as text"):
        MICEData(simple().assign(day=[f"2020-01-{1 + i % 20:02}{clock}" for i in range(100)]))


@pytest.mark.parametrize(
    "form", ["%Y-%m-%d", "%Y-%m-%d %H:%M:%S", "%Y-%m-%dT%H:%M", "%m/%d/%Y", "%d.%m.%Y %H:%M"]
)
def test_dates_as_text_with_one_reading_are_imputed_as_dates(form):
    seconds = np.random.default_rng(0).integers(10**7, size=100)
    text = pd.Series(pd.to_datetime(seconds, unit="s")).dt.strftime(form)
    text = text.mask(np.arange(100) % 7 == 0)
    written, clean = (
        MICEData(simple().assign(day=own), rng=1).generate(1)[0]
        for own in (text, pd.to_datetime(text, format=form))
    )
    assert written["day"].dtype == text.dtype
    assert list(written["day"]) == list(clean["day"].dt.strftime(form))
    assert written["y"].equals(clean["y"])


def test_an_imputed_date_is_spelled_as_the_observed_one():
    days = [f"1/{1 + i % 20}/2020" for i in range(100)]
    frame = hide(simple().assign(day=days), {"day": 0.3})
    assert set(MICEData(frame, method="pmm", rng=1).generate(1)[0]["day"]) == set(days)


@pytest.mark.parametrize(
    "labels",
    [
        ["K", "1", "2", "3"],
        [f"0{k}001" for k in range(1, 10)] + [f"{k}001" for k in range(10, 21)],
        [f"981{k:02}" for k in range(19)] + ["98115-4820"],
        ["1", "2", "1, 5", "2, 7, 11", "3, 4"],
    ],
)
def test_digits_that_are_plainly_codes_are_labels(labels):
    frame = simple().assign(code=labels * (100 // len(labels)))
    assert MICEData(frame).plan.columns["code"].kind == "nominal"


def test_names_typed_by_hand_are_carried_along():
    names = [f"Name {k}" for k in range(120)] + ["Amy", "AMY", "Bo", "Cy"] * 70
    frame = pd.concat([simple()] * 4, ignore_index=True).assign(name=names)
    data = MICEData(frame, rng=1)
    assert "name" not in data.plan.columns["y"].predictors and not data.plan.groups
    assert_completes(data.generate(1)[0], frame)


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
        (
            pd.DataFrame({c: [f"g{i % 90}" for i in range(180)] for c in range(23)}),
            "limit is 2,000",
        ),
    ],
)
def test_hopeless_frames_are_refused_at_once(frame, cause):
    with pytest.raises(DataError, match=cause):
        MICEData(frame)


def test_a_running_number_predicts_nothing_unless_it_is_named():
    frame = simple().assign(number=np.arange(1, 101))
    assert MICEData(frame).plan.columns["y"].predictors == ("x", "z")
    assert "number" in MICE("y ~ number", OLS, frame).generate(1).record.columns["y"].predictors


@pytest.mark.parametrize(
    "dates", [pd.period_range("1970-01", periods=100, freq="M"), pd.date_range("1970", periods=100)]
)
def test_dates_from_1970_are_no_running_number(dates):
    frame = simple().assign(when=dates)
    assert "when" in MICEData(frame).plan.columns["y"].predictors
    assert quickpred(frame).loc["y", "when"] == 1


@pytest.mark.parametrize(
    ("row", "message"),
    [(lambda own: own.sum(), "total"), (lambda own: ["kg", "cm", "USD"], "units")],
)
def test_a_row_that_is_no_observation_is_named(row, message):
    frame = simple().abs()
    other = pd.DataFrame([list(row(frame))], columns=frame.columns)
    with pytest.raises(DataError, match=message):
        MICEData(pd.concat([frame, other] if message == "total" else [other, frame]))


def test_a_stray_full_stop_is_named():
    with pytest.raises(DataError, match=r"full stop.*'yes\.'"):
        MICEData(simple().assign(a=["yes.", *["yes", "no", "no"] * 33]))


def test_ordinary_labels_among_numbers_are_accepted():
    frame = simple().assign(rooms=["1", "2", "3", "4", "5+"] * 20)
    assert MICEData(frame).plan.columns["rooms"].kind == "nominal"


def test_polars_and_arrow_give_what_pandas_gives():
    frame = simple().assign(job=["farm", "mill", None, "farm"] * 25)
    table = pyarrow.table(frame)
    views = frame.assign(job=pd.arrays.ArrowExtensionArray(table["job"].cast("string_view")))
    expected = MICEData(frame, rng=1).generate(1)[0]
    for other in polars.from_pandas(frame), table, views:
        assert_frame_equal(MICEData(other, rng=1).generate(1)[0].astype(expected.dtypes), expected)


@pytest.mark.parametrize("dtype", [object, "category"])
def test_incomplete_labels_with_too_many_levels_are_carried_unless_they_are_needed(dtype):
    frame = simple(405).assign(
        g=pd.Series([None] + [f"g{i % 101}" for i in range(404)], dtype=dtype)
    )
    assert MICEData(frame, rng=1).generate(1)[0]["g"].equals(frame["g"])
    with pytest.raises(DataError, match=r"'g'.*too many values"):
        MICE("y ~ g", OLS, frame).fit()


@pytest.mark.parametrize("levels", [[3, 1, 4, 2], ["3", "1", "4", "2"], ["a", "A", "b", "missing"]])
@pytest.mark.parametrize("ordered", [False, True])
def test_an_arrow_dictionary_is_read_as_the_category_that_it_was(levels, ordered, tmp_path):
    codes = np.random.default_rng(0).integers(-1, 4, 100)
    category = pd.Categorical.from_codes(codes, levels, ordered)
    dictionary = pd.arrays.ArrowExtensionArray(pyarrow.array(category))
    expected, sets = (
        MICEData(simple().assign(c=c), method="pmm", rng=1).generate(2, 2)
        for c in (category, dictionary)
    )
    assert sets[1]["c"].dtype == dictionary.dtype
    assert sets[1]["c"].tolist() == expected[1]["c"].tolist()
    pd.testing.assert_series_equal(fit("y ~ c", sets).params, fit("y ~ c", expected).params)
    for own, name in (sets, "a.dta"), (expected, "b.dta"):
        own.to_stata(tmp_path / name)
    assert_frame_equal(pd.read_stata(tmp_path / "a.dta"), pd.read_stata(tmp_path / "b.dta"))


@pytest.mark.parametrize(
    "holding_nan",
    [
        lambda values: pd.arrays.ArrowExtensionArray(pyarrow.array(values, from_pandas=False)),
        lambda values: pd.arrays.FloatingArray(values.copy(), np.zeros(len(values), dtype=bool)),
    ],
)
def test_nan_in_a_nullable_column_is_missing_at_every_stage(holding_nan, tmp_path):
    plain = simple()
    frame = plain.assign(y=holding_nan(plain["y"].to_numpy()))
    sets = norm(frame).generate(2)
    sets.save(tmp_path / "sets.smi")
    expected = norm(plain).generate(2).imputed("y").to_numpy()
    rebuilt = Imputations.from_long(sets.to_long(include_original=True))
    for own in Imputations.load(tmp_path / "sets.smi"), rebuilt:
        assert own.original["y"].isna().equals(plain["y"].isna())
        assert_allclose(own.imputed("y").to_numpy(dtype=float), expected)
    assert not frame["y"].isna().any()
