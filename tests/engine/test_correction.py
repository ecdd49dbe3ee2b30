"""Compatible draws where the working model of the outcome is wrong."""

import numpy as np
import pandas as pd
import pytest
from statsmodels.api import GLM, OLS, families

from supermice import MICE, MICEData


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


@pytest.fixture
def product(rng):
    x, z, noise = rng.normal(size=(3, 3000))
    return pd.DataFrame({"y": 1 + x + z + x * z / 2 + noise, "x": x, "z": z})


def assert_near_complete(results, rows):
    complete = OLS.from_formula("y ~ x * z", rows).fit()
    assert ((results.params - complete.params).abs() < 2 * complete.bse).all()


def test_a_subset_on_the_covariate_does_not_select_its_draws(product, rng):
    frame = product.assign(x=product["x"].mask(rng.random(3000) < 0.35))
    results = MICE("y ~ x * z", OLS, frame, init_kwds={"subset": "x > 0"}, rng=1).fit(None, 5)
    assert_near_complete(results, product.query("x > 0"))


def test_values_outside_the_bounds_do_not_stand_for_censored_ones(product):
    data = MICEData(product.assign(x=product["x"].mask(product["x"] < -0.6)), rng=1)
    data.set_imputer("x", bounds=(None, -0.6))
    assert_near_complete(MICE("y ~ x * z", OLS, data).fit(None, 5), product)


def test_matching_on_a_scale_still_gives_observed_values(product, rng):
    frame = product[:400].assign(x=np.exp(product["x"]).mask(rng.random(3000) < 0.35))
    data = MICEData(frame.assign(log=np.log(frame["x"])), method="pmm", rng=1)
    drawn = MICE("y ~ x * z", OLS, data).generate(2).imputed("x")
    assert np.isin(drawn, frame["x"]).all()
