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
