"""Overlap, against that of two normal distributions."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import ndtr, ndtri

from supermice import MICEData, overlap


@pytest.mark.parametrize("distance", [0, 1, 3])
def test_two_normals(distance):
    rng = np.random.default_rng(0)
    missing, (x, z, y) = rng.random(19_000) < 0.3, rng.normal(size=(3, 19_000))
    frame = pd.DataFrame({"x": x + distance * missing, "z": z, "y": np.where(missing, np.nan, y)})
    row = overlap(MICEData(frame, method="norm", rng=1).generate(1)).loc["y"]
    assert row["missing"] == missing.sum()
    assert row["overlap"] == pytest.approx(2 * ndtr(-distance / 2), abs=0.04)
    assert row["outside"] == pytest.approx(ndtr(distance - ndtri(0.99)), abs=0.04)


def test_sites_that_never_measured_a_column_have_no_overlap_in_a_sorted_frame(rng):
    site = np.arange(1000) // 50
    x = np.where(site % 4 == 0, np.nan, rng.normal(size=1000))
    frame = pd.DataFrame({"site": pd.Categorical(site), "x": x})
    assert overlap(MICEData(frame, method="norm", rng=1).generate(1)).loc["x", "overlap"] < 0.05


def test_numbers_that_were_imputed_as_codes_count_as_levels(rng):
    code = rng.integers(10, size=1500).astype(float)
    y = np.where(rng.random(1500) < 0.03 + 0.94 * (code % 2), np.nan, rng.normal(size=1500))
    code[:20] = np.nan
    data = MICEData(
        pd.DataFrame({"code": code, "y": y}), method={"code": "polyreg", "y": "pmm"}, rng=1
    )
    assert overlap(data.generate(2, 2), "y").at["y", "overlap"] < 0.2


@pytest.mark.parametrize("labels", [str, int])
def test_missingness_by_many_groups_shows_whatever_their_labels(rng, labels):
    group = rng.integers(60, size=2400)
    lacks = rng.random(2400) < np.where(group % 3, 0.02, 0.95)
    x = np.where(lacks, np.nan, rng.normal(size=2400))
    frame = pd.DataFrame({"g": [labels(k) for k in group], "x": x, "z": rng.normal(size=2400)})
    sets = MICEData(frame, groups="g", method="norm", rng=1).generate(1, 1)
    assert overlap(sets).loc["x", "overlap"] < 0.15


def test_rows_that_no_model_learns_from_give_no_overlap(rng):
    z, ignored = rng.normal(size=2000), np.arange(2000) % 2 == 0
    x = np.where((z > 0) & ~ignored, np.nan, rng.normal(size=2000))
    sets = MICEData(pd.DataFrame({"x": x, "z": z}), ignore=ignored, rng=1).generate(1, 1)
    assert overlap(sets).loc["x", "overlap"] < 0.15


@pytest.mark.parametrize("where", [None, "smoker == 1"])
def test_rows_whose_value_is_fixed_are_no_extrapolation(rng, where):
    smoker, z = rng.random(2000) < 0.3, rng.normal(size=2000)
    cigarettes = np.where(rng.random(2000) < 0.3, np.nan, smoker * rng.poisson(2, 2000))
    data = MICEData(pd.DataFrame({"smoker": 1 * smoker, "z": z, "y": cigarettes}), rng=1)
    if where:
        data.set_imputer("y", where=where, otherwise=0)
    row = overlap(data.generate(1, 1)).loc["y"]
    assert row["observed"] + row["missing"] == smoker.sum()
    assert row["overlap"] > 0.85


def test_a_group_with_one_value_counts_once(rng):
    group, (x, z) = np.arange(2000) // 10, rng.normal(size=(2, 200))
    z[:60] = np.nan
    frame = pd.DataFrame({"g": group, "z": z[group], "x": x[group], "y": rng.normal(size=2000)})
    row = overlap(MICEData(frame, groups="g", method="pmm", rng=1).generate(1)).loc["z"]
    assert (row["observed"], row["missing"]) == (140, 60) and row["overlap"] > 0.7
