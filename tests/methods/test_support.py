"""Possible values, and the map from a model's draws to them."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from supermice import MICEData
from supermice.columns.lattice import lattice_step
from supermice.methods.quantile_map import QuantileMap, calibrate
from supermice.methods.scales import IDENTITY, scale_for
from supermice.methods.support import Support

NORMAL = stats.norm.ppf((np.arange(20_000) + 0.5) / 20_000)


def normal_to(y):
    """Give the map from normal draws, with the mean and variance of `y`, to values like `y`."""
    to_values = QuantileMap.of(y.mean() + y.std() * NORMAL, Support.of(y), IDENTITY)
    return lambda z: to_values(y.mean() + y.std() * np.asarray(z, dtype=float))


@given(
    st.sets(st.integers(-50_000, 50_000), min_size=3, max_size=60),
    st.sampled_from([1, 0.001, 0.1, 7, 1000]),
)
def test_the_lattice_step_is_the_greatest_common_divisor(points, unit):
    points = np.array(sorted(points))
    assert lattice_step(points * float(unit)) == pytest.approx(
        unit * np.gcd.reduce(np.diff(points))
    )


@pytest.mark.parametrize("size", [50, 1234567, 1e10])
def test_amounts_of_any_size_are_drawn_in_cents(size):
    y = np.round(np.random.default_rng(0).normal(size, size / 5, 300), 2)
    drawn = normal_to(y)(np.linspace(-3, 3, 200)).tolist()
    assert drawn == [float(f"{amount:.2f}") for amount in drawn]
    assert len({f"{amount:.2f}"[-1] for amount in drawn}) == 10


@pytest.mark.parametrize(("items", "places"), [(3, 5), (3, 6), (7, 6), (12, 6)])
def test_means_of_items_keep_their_step_in_rounded_decimals(items, places):
    means = np.round(np.arange(items, 5 * items + 1) / items, places)
    assert lattice_step(means) == pytest.approx(1 / items)


def test_real_numbers_have_no_lattice():
    rng = np.random.default_rng(0)
    assert not any(lattice_step(np.sort(rng.normal(size=20))) for _ in range(200))


def test_a_count_may_pass_its_largest_value_but_a_rating_may_not():
    rows = [20, 15, 9, 4, 2, 1, 1]
    low, high = normal_to(np.repeat([0.0, 1, 2, 3, 4, 5, 9], rows))([-9, 9])
    assert low == 0 and high > 9
    assert normal_to(np.repeat(np.arange(1.0, 8), rows))([-9, 9]).tolist() == [1, 7]


def test_a_sharp_end_is_a_limit_and_a_thin_tail_is_not():
    rng = np.random.default_rng(0)
    flat = rng.uniform(-5, 5, 2000)
    assert normal_to(flat)([-9, 9]).tolist() == [flat.min(), flat.max()]
    np.testing.assert_allclose(
        normal_to(rng.normal(size=2000))([-9, -1, 9]), [-9, -1, 9], rtol=0.05
    )


@pytest.mark.parametrize("name", ["log", "asinh"])
def test_no_draw_runs_away(name):
    y = np.exp(np.random.default_rng(0).normal(size=500))
    scale = scale_for(name, y)
    to_values = QuantileMap.of(scale(y).mean() + scale(y).std() * NORMAL, Support.of(y), scale)
    low, high = to_values(np.array([-1e6, 1e6]))
    assert low > 0 and high < 2 * y.max()


def test_a_point_mass_amid_the_values_keeps_its_share_and_the_rest_their_quantiles():
    rng = np.random.default_rng(0)
    y = np.sinh(2 * rng.normal(0.5, 1, 4000)) * (rng.random(4000) < 0.9)
    values = normal_to(y)(NORMAL)
    assert np.mean(values == 0) == pytest.approx(np.mean(y == 0), abs=0.002)
    assert stats.ks_2samp(values, y).statistic < 0.01


@given(st.integers(0, 1000), st.sampled_from([0.3, 1, 10]), st.sampled_from([0, 2, 9]))
def test_the_map_rises_and_keeps_to_positive_values(seed, shape, digits):
    y = np.round(np.random.default_rng(seed).gamma(shape, 5, 60) + 10.0**-digits, digits)
    values = normal_to(y)(np.linspace(-8, 8, 400))
    assert values.min() > 0 and np.diff(values).min() >= 0


def test_calibrated_draws_of_a_rating_keep_its_slope():
    rng = np.random.default_rng(0)
    x = rng.normal(size=20_000)
    y = 1.0 * np.digitize(x + rng.normal(size=len(x)), [0.5, 1.5])
    line = np.polyfit(x, y, 1)
    means = np.polyval(line, x)
    noise = (y - means).std() * rng.normal(size=(len(x), 1))
    to_values, factor = calibrate(means, noise, Support.of(y), IDENTITY)
    assert np.polyfit(x, to_values(means + factor * noise[:, 0]), 1)[0] == pytest.approx(
        line[0], rel=0.03
    )


@pytest.mark.parametrize("center", [0, 4, 25, 500])
def test_single_precision_keeps_its_decimals_and_gains_none(center):
    exact = np.random.default_rng(0).normal(center, 4, 300)
    assert Support.of(exact.astype("f4").astype(float)).step <= np.spacing(np.float32(center))
    drawn = normal_to(exact.round(2).astype("f4").astype(float))(np.linspace(-3, 3, 200))
    assert all(np.float32(value) == np.float32(f"{value:.2f}") for value in drawn)


@pytest.mark.parametrize("least", [18.83, 18.84, 18.85, 18.86])
def test_positive_values_in_single_precision_stay_positive(least):
    y = (least + np.arange(100) / 100).astype("f4").astype(float)
    assert Support.of(y).round(np.array([-1.0])).tolist() == [0.01]


def test_coordinates_keep_their_six_decimals(rng):
    frame = pd.DataFrame({"z": rng.normal(size=300), "x": rng.uniform(-120, -70, 300).round(6)})
    frame.loc[:99, "x"] = np.nan
    drawn = MICEData(frame, rng=1).generate(1)[0]["x"]
    assert (drawn == drawn.round(6)).all()
