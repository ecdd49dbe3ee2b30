"""The linear posterior and matching, against closed forms and brute force."""

import numpy as np
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from supermice.exceptions import SettingError
from supermice.methods.draws import draw_normal
from supermice.methods.pmm import Donors
from supermice.methods.registry import get_method
from supermice.numerics.regression import regress, whiten


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_the_estimate_is_weighted_least_squares(rng):
    X, y, weights = rng.normal(1, 2, (30, 3)), rng.normal(size=30), rng.exponential(size=30)
    weights /= weights.mean()
    ours, theirs = regress(y, X, rng, weights), sm.WLS(y, sm.add_constant(X), weights).fit()
    np.testing.assert_allclose([ours.estimate.intercept, *ours.estimate.slopes], theirs.params)
    assert ours.sigma**2 == pytest.approx(theirs.scale)


@pytest.mark.parametrize("collinear", [False, True])
def test_norm_draws_from_the_t_prediction_interval(rng, collinear):
    X, y = rng.normal(size=(10, 2)), rng.normal(size=9)
    X[-1] = 3
    design = sm.add_constant(X)
    exact = sm.OLS(y, design[:-1]).fit().get_prediction(design[-1:])
    X = np.c_[X, X @ [1, 2], np.ones(10)] if collinear else X
    norm = get_method("norm")
    draws = np.array([norm.fit(y, X[:-1], rng).draw(X[-1:], rng)[0] for _ in range(3000)])
    assert stats.kstest((draws - exact.predicted_mean) / exact.se_obs, stats.t(6).cdf).pvalue > 0.01


def test_tiny_noise_on_a_huge_mean_is_measured(rng):
    X = rng.normal(size=(500, 2))
    sigma = regress(1e6 + X[:, 0] + 1e-8 * rng.normal(size=500), X, rng).sigma
    assert sigma == pytest.approx(1e-8, rel=0.1)


def test_wide_prediction_intervals_cover(rng):
    hits = []
    for _ in range(60):
        X = rng.normal(size=(30, 15))
        y = X @ rng.normal(0, 0.25, 15) + rng.normal(size=30)
        draws = [get_method("norm").fit(y[:10], X[:10], rng).draw(X[10:], rng) for _ in range(19)]
        hits.append((np.min(draws, axis=0) < y[10:]) & (y[10:] < np.max(draws, axis=0)))
    assert np.mean(hits) == pytest.approx(18 / 20, abs=0.04)


@given(st.integers(2, 30), st.integers(0, 8), st.integers(0, 99))
def test_whitening_spans_the_predictors_with_unit_covariance(n, width, seed):
    X = np.random.default_rng(seed).integers(3, size=(n, width)) * np.logspace(-3, 3, width)
    mean, axes = whiten(X)
    white, rank = (X - mean) @ axes, np.linalg.matrix_rank(np.c_[np.ones(n), X]) - 1
    np.testing.assert_allclose(white.T @ white / n, np.eye(rank), atol=1e-8)


@pytest.mark.parametrize(("low", "high"), [(-1, 2), (0, np.inf), (80, np.inf), (-np.inf, -9)])
def test_truncated_draws_are_exact(rng, low, high):
    draws = draw_normal(np.ones(1), 2, rng, 2000, np.array([low]), np.array([high]))[0]
    exact = stats.truncnorm((low - 1) / 2, (high - 1) / 2, 1, 2)
    assert stats.kstest(draws, exact.cdf).pvalue > 0.01


@given(st.integers(1, 25), st.integers(1, 8), st.floats(-4, 4), st.integers(0, 99))
def test_matching_reaches_exactly_the_nearest_donors(n, k, recipient, seed):
    rng = np.random.default_rng(seed)
    donors = rng.normal(size=n)
    chosen = Donors(donors, k, rng).match(np.full(300, recipient), rng)[:, 0]
    assert set(chosen) == set(np.argsort(np.abs(donors - recipient))[:k])


def test_tied_donors_have_equal_chances_whatever_their_order(rng):
    donors = np.r_[np.full(6, 0.3), np.full(6, 0.1 + 0.2), 0.0, 0.0, 9.0]
    chosen = np.concatenate(
        [Donors(donors, 4, rng).match(np.zeros(1), rng)[0] for _ in range(2000)]
    )
    # Two of the four places go to the nearest donors, and twelve tied ones share the others.
    expected = 2000 * np.r_[np.full(12, 1 / 24), 1 / 4, 1 / 4]
    assert stats.chisquare(np.bincount(chosen), expected).pvalue > 0.01


def test_each_recipient_breaks_ties_for_itself(rng):
    y = np.sort(rng.normal(size=5000))
    X = np.sign(y)[:, None]
    draws = get_method("pmm").fit(y, X, rng).draw(np.ones((1000, 1)), rng)
    assert len(np.unique(draws)) > 600
    assert stats.kstest(draws, stats.halfnorm.cdf).statistic < 0.07


def test_few_donors_are_all_used(rng):
    X = rng.normal(size=(6, 1))
    draws = get_method("pmm", k_pmm=20).fit(np.arange(6.0), X, rng).draw(np.zeros((600, 1)), rng)
    assert stats.chisquare(np.bincount(draws.astype(int), minlength=6)).pvalue > 0.01


def test_the_baselines_do_what_their_names_say(rng):
    X, y = rng.normal(size=(40, 2)), rng.normal(size=40)
    ols = sm.OLS(y, sm.add_constant(X)).fit()
    mean, predict, nob = (
        get_method(name).fit(y, X, rng).draw_many(X, rng, 500)
        for name in ("mean", "norm.predict", "norm.nob")
    )
    np.testing.assert_allclose(mean, y.mean())
    np.testing.assert_allclose(predict[:, 0], ols.fittedvalues)
    assert stats.kstest((nob - predict).ravel(), stats.norm(0, ols.scale**0.5).cdf).pvalue > 0.01


@pytest.mark.parametrize(
    ("name", "option", "value"),
    [
        *(("pmm", "k_pmm", k) for k in (0, -1, 2.5, "5", True, None)),
        ("cart", "min_samples_leaf", 0),
        ("rf", "n_estimators", 0),
        ("rf", "max_features", "sqrt"),
        ("rf", "max_features", 3),
        ("twopart", "amount", "gamma"),
        ("2l.norm", "n_gibbs", 0),
        ("2l.pmm", "k_pmm", 0),
        ("2lonly.pmm", "k_pmm", 0),
    ],
)
def test_a_bad_option_is_named(name, option, value):
    with pytest.raises(SettingError, match=option):
        get_method(name, **{option: value})
