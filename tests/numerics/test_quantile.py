"""The smoothed quantile regression, and winsorizing around it."""

import numpy as np
import pytest
from statsmodels.api import QuantReg

from supermice.numerics.quantile import fit_quantile, outlying_parts


@pytest.mark.parametrize("q", [0.1, 0.5, 0.9])
@pytest.mark.parametrize("unit", [1e-6, 1.0, 1e6])
def test_the_fit_is_near_statsmodels_in_any_unit(rng, q, unit):
    D = np.column_stack([np.ones(3000), rng.normal(size=(3000, 2))])
    y = D @ [1, 2, -1] + rng.standard_t(2, 3000)
    theirs = QuantReg(y, D).fit(q)
    ours = fit_quantile(unit * y, D, q, np.zeros(3))[0].mode / unit
    assert (np.abs(ours - theirs.params) < theirs.bse).all()


@pytest.mark.parametrize("slope", [0.0, 0.7])
def test_normal_errors_are_left_whole_however_their_spread_varies(rng, slope):
    X = rng.normal(size=(2000, 2))
    y = X[:, 0] + np.exp(slope * X[:, 1]) * rng.normal(size=2000)
    assert not outlying_parts(y, X, [0.5]).any()


def test_least_squares_on_what_is_left_ignores_an_outlier(rng):
    x = rng.normal(size=500)
    y = 2 * x + rng.normal(size=500) + 1e6 * (np.arange(500) == x.argmax())
    slope = np.polyfit(x, y - outlying_parts(y, x[:, None], [0.5]), 1)[0]
    assert slope == pytest.approx(2, abs=0.15)


@pytest.mark.parametrize("shape", [(30, 0), (30, 2), (12, 40)])
def test_an_exact_fit_has_no_outlying_parts(rng, shape):
    X = rng.normal(size=shape)
    assert outlying_parts(np.full(len(X), 3.0), X, [0.5]) == pytest.approx(0, abs=1e-6)
