"""Compatible draws where the working model of the outcome is wrong."""

import numpy as np
import pandas as pd
import pytest
from statsmodels.api import GLM, families

from supermice import MICE


@pytest.mark.parametrize("family", [families.Gaussian(), families.Poisson()])
def test_an_outcome_with_a_floor_and_heaps_keeps_its_slope(rng, family):
    x, g = rng.uniform(-2, 2, 8000), rng.integers(2, size=8000)
    years = np.digitize(x + g + 1.5 * rng.normal(size=8000), [0.5, 1, 1.5, 3])
    full = pd.DataFrame({"y": np.array([0.0, 10, 20, 40, 50])[years], "x": x, "g": g})
    frame = full.assign(x=full["x"].mask(rng.random(8000) < 0.4))
    options = {"init_kwds": {"family": family}, "fit_kwds": {"cov_type": "HC1"}}
    results = MICE("y ~ x * g", GLM, frame, rng=1, **options).fit(n_imputations=4)
    complete = GLM.from_formula("y ~ x * g", full, family=family).fit(cov_type="HC1")
    assert ((results.params - complete.params).abs() < 1.5 * complete.bse).all()
