"""Sets that other programs made, and files for other programs."""

import io
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from statsmodels.api import OLS

from supermice import MICE, Imputations, MICEData, Survey, pool_means
from supermice.exceptions import DataError
from tests.engine.frames import hide, simple


@pytest.fixture(scope="module")
def sets():
    frame = simple().assign(job=np.where(np.arange(100) % 3, "mill", "farm"))
    return MICEData(hide(frame, {"job": 0.2}), rng=1).generate(3)


def assert_same(read, sets, original=True):
    assert len(read) == len(sets)
    pairs = [*zip(read, sets, strict=True), *[(read.original, sets.original)] * original]
    for own, expected in pairs:
        assert_frame_equal(own[expected.columns].astype(expected.dtypes), expected)


def test_implicates_with_their_own_weights_and_row_numbers(sets):
    """The Survey of Consumer Finances has five rows for a household, told by their last digit."""
    parts = [
        frame.assign(yy1=frame.index + 1, y1=10 * frame.index + 11 + k, wgt=frame.index + 1.0 + k)
        for k, frame in enumerate(sets)
    ]
    long = pd.concat(parts).sort_values("y1", ignore_index=True)
    read = Imputations.from_long(long, imputation="y1 % 10", id="yy1")
    expected = np.mean([np.average(own["y"], weights=own["wgt"]) for own in parts])
    assert pool_means(read, "y", survey=Survey(weights="wgt")).params["y"] == pytest.approx(
        expected
    )
    assert MICE("y ~ x", OLS, read).fit().nobs == 100


def test_plausible_values(sets):
    wide = sets.original[["x"]].assign(**{f"PV{k + 1}MATH": own["y"] for k, own in enumerate(sets)})
    expected = MICE("y ~ x", OLS, sets).fit().bse
    for columns in None, {"MATH": "PV{}MATH"}, {"MATH": list(wide.columns[1:])}:
        read = Imputations.from_wide(wide, columns)
        np.testing.assert_allclose(MICE("MATH ~ x", OLS, read).fit().bse, expected)


@pytest.mark.parametrize("style", ["flong", "mlong"])
def test_statas_long_styles(sets, style):
    long = sets.to_long(include_original=True).rename(columns={".imp": "_mi_m", ".id": "_mi_id"})
    incomplete = np.tile(sets.original.isna().any(axis=1), 4)
    long["_mi_miss"] = np.where(long["_mi_m"] == 0, incomplete, np.nan)
    long = long if style == "flong" else long[incomplete | (long["_mi_m"] == 0)]
    assert_same(Imputations.from_long(long), sets)


def test_statas_wide_style(sets):
    added = {f"_{k + 1}_{name}": own[name] for k, own in enumerate(sets) for name in ("y", "job")}
    assert_same(Imputations.from_wide(sets.original.assign(_mi_miss=0, **added)), sets)


@pytest.mark.parametrize("original", [True, False])
def test_rs_plain_csv(sets, original):
    long = sets.to_long(include_original=original)
    text = long.set_axis(long.index + 1).to_csv(na_rep="NA")
    assert_same(Imputations.from_long(pd.read_csv(io.StringIO(text))), sets, original)


def test_a_file_for_stata(sets, tmp_path):
    sets.to_stata(tmp_path / "sets.dta")
    long = pd.read_stata(tmp_path / "sets.dta")
    assert long.groupby("_mj")["_mi"].nunique().to_dict() == dict.fromkeys(range(4), 100)
    assert_same(Imputations.from_long(long), sets)
    with pytest.raises(DataError, match="Stata cannot take the name 'net pay'"):
        sets.transform(lambda own: own.assign(**{"net pay": 1})).to_stata(tmp_path / "other.dta")


def has_mice():
    probe = ["Rscript", "-e", "library(mice)"]
    return shutil.which("Rscript") and not subprocess.run(probe, capture_output=True).returncode


def test_the_route_to_r_keeps_imputed_text(sets, tmp_path):
    if not has_mice():
        pytest.skip("It needs R with mice.")
    sets.to_long(include_original=True).to_csv(tmp_path / "long.csv", index=False, na_rep="NA")
    code = """
        sets <- mice::as.mids(read.csv("long.csv", stringsAsFactors = TRUE))
        cat(summary(mice::pool(with(sets, lm(y ~ x + job))))$std.error)"""
    done = subprocess.run(["Rscript", "-e", code], cwd=tmp_path, capture_output=True, check=True)
    expected = MICE("y ~ x + job", OLS, sets).fit().bse[["Intercept", "x", "job[T.mill]"]]
    np.testing.assert_allclose(np.array(done.stdout.split(), dtype=float), expected, rtol=1e-6)
