import numpy as np
import pandas as pd
import pytest

from supermice.columns import blank, fill, is_usable, read_column
from supermice.exceptions import DataError
from supermice.formula import get_column
from tests.columns.dtypes import EXAMPLES


@pytest.mark.parametrize("name", EXAMPLES)
def test_values_come_back_in_their_dtype(name):
    series = EXAMPLES[name]
    assert is_usable(series)
    column, values = read_column(series)
    seen = np.flatnonzero(series.notna())
    assert np.array_equal(np.flatnonzero(~np.isnan(values)), seen)
    emptied = blank(series, seen[:20])
    assert emptied.dtype == series.dtype
    assert emptied.isna().sum() == series.isna().sum() + 20
    refilled = fill(emptied, seen[:20], column.decode(values[seen[:20]]))
    pd.testing.assert_series_equal(refilled.iloc[seen], series.iloc[seen], check_exact=True)


@pytest.mark.parametrize(
    ("kind", "names"),
    [
        ("numeric", ["float32", "Int64", "object_numbers", "decimal", "zoned", "arrow_date"]),
        ("binary", ["zero_one", "boolean", "object_bool", "arrow_bool"]),
        ("nominal", ["object_text", "category", "number_category", "arrow_dictionary"]),
        ("ordered", ["ordered", "intervals", "arrow_ordered"]),
    ],
)
def test_kinds(kind, names):
    assert {read_column(EXAMPLES[name])[0].kind for name in names} == {kind}


@pytest.mark.parametrize("name", ["ordered", "arrow_ordered"])
def test_ordered_codes_follow_the_categories_and_skip_unobserved_ones(name):
    column, _ = read_column(EXAMPLES[name])
    assert list(column.levels) == ["red", "green", "blue"]


@pytest.mark.parametrize("name", EXAMPLES)
def test_an_expression_sees_the_same_values_in_a_chain_as_in_the_frame(name):
    series = EXAMPLES[name].dropna().rename("x")
    column, values = read_column(series)
    assert column.view(values).tolist() == get_column({"x": series}, "x").tolist()


@pytest.mark.parametrize("codes", [None, "nominal"])
@pytest.mark.parametrize("has_gaps", [False, True])
@pytest.mark.parametrize("name", EXAMPLES)
def test_a_chain_sees_the_kind_of_dtype_that_the_completed_frame_has(name, has_gaps, codes):
    series = EXAMPLES[name] if has_gaps else EXAMPLES[name].dropna()
    column, values = read_column(series, codes=codes)
    gaps = np.flatnonzero(np.isnan(values))
    values = np.where(np.isnan(values), values[1], values)
    completed = fill(series, gaps, column.decode(values[gaps]))
    assert column.view(values).dtype.kind == get_column({"x": completed}, "x").dtype.kind


@pytest.mark.parametrize("dtype", ["int64", "uint64"])
def test_a_gap_does_not_round_long_integers(dtype):
    series = pd.Series(2**53 + 1 + 2 * np.arange(5), dtype=dtype)
    assert blank(series, np.array([0])).tolist()[1:] == series.tolist()[1:]


@pytest.mark.parametrize(
    ("first", "dtype"), [(2**60, "int64"), (-(2**60), "Int64"), (2**63, "uint64"), (2**63, object)]
)
def test_long_integers_that_are_labels_stay_apart(first, dtype):
    labels = [first + k % 3 for k in range(6)]
    series = pd.Series(labels, dtype=dtype)
    column, codes = read_column(series, codes="nominal")
    assert column.view(codes).tolist() == get_column({"x": series}, "x").tolist() == labels


def test_integers_beyond_64_bits_are_floats_unless_that_merges_them():
    series = pd.Series([2**70, -(2**71), 3], dtype=object)
    column, values = read_column(series)
    for seen in column.view(values), get_column({"x": series}, "x"):
        assert seen.dtype == float and seen.tolist() == [2.0**70, -(2.0**71), 3.0]
    with pytest.raises(DataError, match="tell apart"):
        get_column({"x": pd.Series([2**70, 2**70 + 1], dtype=object)}, "x")
