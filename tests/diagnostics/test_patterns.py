import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis.extra.numpy import array_shapes, arrays

from supermice import MICEData, compare_incomplete, flux, md_pairs, md_pattern, quickpred
from supermice.exceptions import DataError, SettingError
from tests.diagnostics.frames import AWKWARD, every_dtype, linear, survey
from tests.reference.cases import each_case, incomplete


@each_case("describe")
def test_patterns_match_r(case):
    table, theirs = md_pattern(incomplete(case["data"])), case["md_pattern"]
    assert list(table) == [*theirs["columns"], "count", "n_missing"]
    assert table[theirs["columns"]].to_numpy().tolist() == theirs["observed"]
    assert table["count"].tolist() == theirs["count"]
    assert table["n_missing"].tolist() == theirs["missing_in_pattern"]


@each_case("describe")
def test_pairs_and_flux_match_r(case):
    data = incomplete(case["data"])
    assert {key: t.to_numpy().tolist() for key, t in md_pairs(data).items()} == case["md_pairs"]
    pd.testing.assert_frame_equal(flux(data), pd.DataFrame(case["flux"], dtype=float).T)


@each_case("describe")
def test_quickpred_matches_r(case):
    for theirs in case["quickpred"].values():
        ours = quickpred(incomplete(case["data"]), theirs["mincor"], theirs["minpuc"])
        assert ours.to_numpy().tolist() == theirs["matrix"]
        assert list(ours.index) == list(ours.columns) == case["columns"]


@given(arrays(bool, array_shapes(min_dims=2, max_dims=2, max_side=12)))
def test_counts_add_up(missing):
    data = pd.DataFrame(np.where(missing, np.nan, 1.0))
    table, pairs = md_pattern(data), md_pairs(data)
    assert table["count"].sum() == len(data)
    assert table["count"] @ table["n_missing"] == missing.sum()
    assert not table[list(data)].duplicated().any()
    assert (sum(pairs.values()) == len(data)).all(axis=None)
    assert np.array_equal(pairs["mr"], missing.T.astype(int) @ ~missing)
    assert flux(data).drop(columns="fico").stack().between(0, 1).all()


def test_a_column_named_count_does_not_replace_the_counts():
    table = md_pattern(pd.DataFrame({"count": [1, None, None], ("a", 1): [1, 2, 3]}))
    assert list(table) == [("a", 1), "count (column)", "count", "n_missing"]
    assert table["count"].tolist() == [1, 2]


def test_nan_in_an_arrow_column_is_missing_as_for_the_engine():
    values = pd.arrays.ArrowExtensionArray(pa.array([1.0, float("nan"), None, 2.0, 3.0]))
    assert flux(pd.DataFrame({"x": values})).at["x", "pobs"] == 0.6


@pytest.mark.parametrize("function", [md_pattern, md_pairs, flux, quickpred, compare_incomplete])
def test_any_frame_is_described_and_left_alone(function):
    data = every_dtype().assign(empty=np.nan, same=1, notes=[None, *([i] for i in range(59))])
    before = data.copy()
    assert len(function(data))
    assert data.equals(before)
    with pytest.raises(DataError, match="duplicated"):
        function(pd.DataFrame([[1, 2]], columns=["a", "a"]))


def test_quickpred_includes_and_excludes_and_feeds_micedata():
    data = survey()
    matrix = quickpred(data, 0.3, include=[0], exclude="y")
    assert matrix[0].tolist() == [0, 1, 0, 1, 0, 0]
    assert not matrix["y"].any() and not matrix["id"].any()
    plan = MICEData(data, method="pmm", predictors=matrix).plan.to_frame()
    assert plan.at["x", "predictors"] == "z, 0"
    assert plan.at[AWKWARD, "predictors"] == "0"
    with pytest.raises(SettingError, match="both"):
        quickpred(data, include="y", exclude="y")
    with pytest.raises(SettingError, match="identifiers"):
        quickpred(data, include="id")
    with pytest.raises(SettingError, match="mincor"):
        quickpred(data, 10)


def test_quickpred_ignores_units():
    data = incomplete("airquality")
    assert quickpred(data * 1e-6 + 1e3).equals(quickpred(data))


def test_complete_and_incomplete_rows_by_hand():
    data = linear().assign(high=lambda frame: np.where(frame["z"] > 0, "yes", "no"))
    table, groups = compare_incomplete(data), data.groupby(data["x"].isna())["z"]
    row = table.loc["z", ""]
    assert np.allclose(row[["complete", "incomplete"]], groups.mean())
    assert row["std_difference"] == pytest.approx(
        groups.mean().diff().iloc[1] / groups.var().mean() ** 0.5
    )
    share = (data["z"] > 0)[data["x"].isna()].mean()
    assert table.loc["high", "yes"]["incomplete"] == pytest.approx(share)
    assert table.loc["x", ""]["n_incomplete"] == 0
    assert (compare_incomplete(data, "y")["n_incomplete"] == 0).all()


def test_dates_are_compared_in_years():
    means = compare_incomplete(every_dtype())["complete"]
    for name in ["date", "zoned", "date_objects", "month", "arrow_date", "arrow_clock"]:
        assert means[name, ""] == pytest.approx(2020.5, abs=0.1)


@pytest.mark.parametrize("describe", [md_pattern, flux, quickpred])
def test_an_arrow_table_is_described_as_its_frame_is(describe):
    data = incomplete("airquality").reset_index(drop=True)
    assert describe(pa.Table.from_pandas(data)).equals(describe(data))
