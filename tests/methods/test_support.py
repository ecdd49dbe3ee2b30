"""Possible values, and distributions on them."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from supermice.methods.support import Listed, Range, Tally, lattice_step
from supermice.methods.tilting import tilt


def support(y, noise=1.0):
    y = np.asarray(y, dtype=float)
    return Tally.of(y, np.ones(len(y))).support(noise)


@given(
    st.sets(st.integers(-50_000, 50_000), min_size=3, max_size=60),
    st.sampled_from([1, 0.001, 0.1, 7, 1000]),
)
def test_the_lattice_step_is_the_greatest_common_divisor(points, unit):
    points = np.array(sorted(points))
    assert lattice_step(points * float(unit)) == pytest.approx(
        unit * np.gcd.reduce(np.diff(points))
    )


def test_real_numbers_have_no_lattice():
    rng = np.random.default_rng(0)
    assert not any(lattice_step(np.sort(rng.normal(size=20))) for _ in range(200))


def test_a_count_may_pass_its_largest_value_but_a_rating_may_not():
    counts = support(np.repeat([0, 1, 2, 3, 4, 5, 9], [20, 15, 9, 4, 2, 1, 1]))
    assert set(range(11)) < set(counts.values) and counts.limits[0] == 0
    rating = support(np.repeat([1, 2, 3, 4, 5, 6, 7], [20, 15, 9, 4, 2, 1, 1]))
    assert isinstance(rating, Listed) and rating.limits == (1, 7)


def test_a_sharp_end_is_a_limit_and_a_thin_tail_is_not():
    rng = np.random.default_rng(0)
    flat = rng.uniform(-5, 5, 2000)
    assert support(flat, noise=2).limits == (flat.min(), flat.max())
    assert support(rng.normal(size=2000)).limits == (-np.inf, np.inf)


@pytest.mark.parametrize(
    "where", [Range((0, np.inf), 0, 0, 0), Range((0, np.inf), 0.05, 0, 0), Range((0, 3), 0, 0, 0)]
)
def test_limits_do_not_move_the_mean(where):
    noise = np.random.default_rng(0).normal(size=(3, 500))
    mean = np.array([0.3, 1, 2.5])
    values = where.place(mean, noise - noise.mean(axis=1, keepdims=True))
    assert values.min() >= 0
    np.testing.assert_allclose(values.mean(axis=1), mean, atol=0.01)


def test_a_tilted_binomial_is_a_binomial():
    k, p = np.arange(11.0), np.array([0.1, 0.45, 0.8])
    tilted = tilt(k, stats.binom.pmf(k, 10, 0.3), 10 * p, 10 * p * (1 - p))
    np.testing.assert_allclose(tilted, stats.binom.pmf(k, 10, p[:, None]), atol=0.01)


@given(st.integers(0, 1000), st.floats(0.3, 5))
def test_tilting_matches_the_mean_whatever_the_variance(seed, shape):
    rng = np.random.default_rng(seed)
    y = rng.poisson(rng.gamma(shape, 2, 200))
    values, counts = np.unique(y.astype(float), return_counts=True)
    mean = rng.uniform(y.min(), y.max(), 50)
    chances = tilt(values, counts, mean, y.var() * rng.exponential(size=50) ** 3)
    np.testing.assert_allclose(chances @ values, mean, atol=0.05 * y.std())
