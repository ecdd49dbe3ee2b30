"""The default method: possible values, invariances, awkward inputs, options and clusters."""

import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax
from sklearn.neighbors import KNeighborsRegressor

from supermice import MICEData, get_method
from supermice.exceptions import SettingError
from supermice.methods.base import Target


def fitted(y, X, seed=0, kind="numeric", sources=(), **options):
    observed = y[~np.isnan(y)]
    method = get_method("superlearner", **options)
    method = method.adapt(Target(kind, len(observed), sources=sources), observed)
    return method.fit(y, X, np.random.default_rng(seed))


def draws(y, X, seed=0, size=1, **options):
    return fitted(y, X, seed, **options).draw_many(X, np.random.default_rng(seed + 1), size)


def column(kind, n=400, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 3))
    latent = X[:, 0] + 0.5 * X[:, 1] ** 2 + rng.normal(size=n)
    y = {
        "real": latent,
        "positive": np.exp(latent),
        "negative": -np.exp(latent),
        "count": rng.poisson(np.exp(1 + 0.5 * X[:, 0])),
        "whole": np.rint(5000 * np.exp(latent / 2)),
        "fives": 5 * np.rint(10 * latent),
        "rating": np.clip(np.rint(2.5 + latent), 1, 5),
        "uneven": np.array([0, 2.5, 10, 11.1])[np.digitize(latent, [-1, 0.5, 2])],
        "earnings": np.maximum(latent, 0),
        "share": np.clip(0.3 + latent / 3, 0, 1),
    }[kind]
    return y.astype(float), X


POSSIBLE = {
    "real": np.isfinite,
    "positive": lambda v: v > 0,
    "negative": lambda v: v < 0,
    "count": lambda v: (v >= 0) & (v % 1 == 0),
    "whole": lambda v: (v > 0) & (v % 1 == 0),
    "fives": lambda v: v % 5 == 0,
    "rating": lambda v: np.isin(v, [1, 2, 3, 4, 5]),
    "uneven": lambda v: np.isin(v, [0, 2.5, 10, 11.1]),
    "earnings": lambda v: v >= 0,
    "share": lambda v: (v >= 0) & (v <= 1),
}


@pytest.mark.parametrize("kind", POSSIBLE)
def test_draws_are_possible_even_far_from_the_data(kind):
    y, X = column(kind)
    values = fitted(y, X).draw_many(3 * X, np.random.default_rng(1), 10)
    assert POSSIBLE[kind](values).all()


@pytest.mark.parametrize("kind", POSSIBLE)
def test_draws_only_rescale(kind):
    y, X = column(kind)
    plain = draws(y, X)
    for factor in (1000, 0.001):
        np.testing.assert_allclose(
            draws(factor * y, X / [1000, 1, 0.1]) / factor, plain, rtol=1e-5, atol=1e-6
        )


@pytest.mark.parametrize(
    "kind", ["real", "count", "rating", "uneven", "earnings", "share", "fives"]
)
def test_draws_have_the_mean_the_spread_and_the_piles_of_the_data(kind):
    y, X = column(kind, n=3000)
    values = draws(y, X, size=10)
    assert abs(values.mean() - y.mean()) < 0.06 * y.std()
    assert values.std() == pytest.approx(y.std(), rel=0.06)
    assert np.mean(values == y.min()) == pytest.approx(np.mean(y == y.min()), abs=0.03)


def test_variance_follows_a_predictor_that_leaves_the_mean_alone():
    rng = np.random.default_rng(0)
    X = rng.uniform(-1.5, 1.5, (4000, 2))
    y = X[:, 0] + np.exp(0.7 * X[:, 1]) * rng.normal(size=4000)
    spread = fitted(y, X).draw_many(np.array([[0, -1.0], [0, 1.0]]), rng, 4000).std(axis=1)
    np.testing.assert_allclose(spread, np.exp([-0.7, 0.7]), rtol=0.2)


@pytest.mark.parametrize("n_classes", [2, 3, 12])
def test_relabelling_classes_changes_no_probability(n_classes):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 2))
    y = (X @ rng.normal(size=(2, n_classes)) + rng.gumbel(size=(300, n_classes))).argmax(axis=1)
    y = np.unique(y, return_inverse=True)[1]
    labels = np.roll(np.arange(y.max() + 1), 1)
    before = fitted(1.0 * y, X, kind="nominal").probabilities(X)
    after = fitted(1.0 * labels[y], X, kind="nominal").probabilities(X)
    np.testing.assert_allclose(after[:, labels], before, atol=1e-8)
    np.testing.assert_allclose(before.sum(axis=1), 1)


def test_class_probabilities_recover_a_curved_multinomial_logit():
    rng = np.random.default_rng(0)
    X = rng.uniform(-2, 2, (5000, 2))
    odds = np.exp(np.column_stack([0 * X[:, 0], X[:, 0], X[:, 1] ** 2 - 1.5, -X.sum(axis=1)]))
    truth = odds / odds.sum(axis=1, keepdims=True)
    y = (np.log(odds) + rng.gumbel(size=odds.shape)).argmax(axis=1)
    assert np.abs(fitted(1.0 * y, X, kind="nominal").probabilities(X) - truth).mean() < 0.025


@given(
    n=st.integers(10, 120),
    p=st.sampled_from([0, 1, 2, 5, 30]),
    shape=st.sampled_from(["normal", "cauchy", "rare", "tied"]),
    target=st.sampled_from(["noise", "exact", "one_apart", "zeros", "separated", "one_member"]),
    seed=st.integers(0, 10_000),
)
def test_awkward_inputs_give_finite_draws(n, p, shape, target, seed):
    rng = np.random.default_rng(seed)
    X = {
        "normal": rng.normal(size=(n + 9, p)),
        "cauchy": rng.standard_cauchy((n + 9, p)),
        "rare": 1.0 * (rng.random((n + 9, p)) < 0.05),
        "tied": np.rint(rng.normal(size=(n + 9, p))),
    }[shape]
    X[:, 3:4], X[:, 4:5] = 1, 2 * X[:, :1].sum(axis=1, keepdims=True)
    signal = X[:n, :2].sum(axis=1) + 1e-9 * rng.normal(size=n)
    y, kind = {
        "noise": (rng.standard_t(2, n), "numeric"),
        "exact": (signal, "numeric"),
        "one_apart": (np.r_[7.0, 3.0, np.zeros(n - 2)], "numeric"),
        "zeros": (np.r_[np.zeros(n // 2), rng.exponential(size=n - n // 2)], "numeric"),
        "separated": (1.0 * (signal > np.median(signal)), "binary"),
        "one_member": (np.r_[2.0, np.arange(n - 1) % 2], "nominal"),
    }[target]
    with np.errstate(divide="raise", over="raise", invalid="raise"):
        fit = fitted(np.r_[y, np.full(9, np.nan)], X, seed, kind)
        assert np.isfinite(pickle.loads(pickle.dumps(fit)).draw(X, rng)).all()


def test_a_sum_of_the_predictors_is_reproduced():
    X = np.random.default_rng(0).exponential(size=(200, 3))
    y = X.sum(axis=1)
    np.testing.assert_allclose(draws(np.where(X[:, 0] > 1.5, np.nan, y), X)[:, 0], y, atol=0.01)


def test_wide_data_keep_an_honest_spread():
    errors, spreads = [], []
    for seed in range(30):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(60, 40))
        y = X[:, 0] + rng.normal(size=60)
        gaps = np.where(np.arange(60) < 20, y, np.nan)
        values = np.hstack([draws(gaps, X, k)[20:] for k in range(3)])
        errors.append(np.mean((values.mean(axis=1) - y[20:]) ** 2))
        spreads.append(values.var(axis=1, ddof=1).mean() * 4 / 3)
    assert 0.7 < np.mean(spreads) / np.mean(errors) < 1.5


def test_far_predictions_grow_no_faster_than_linearly():
    y, X = column("real")
    stack = fitted(y, X).stack
    far = [stack.predict(distance * np.ones((1, 3)))[0] for distance in (100, 200, 300)]
    assert far[2] - far[1] == pytest.approx(far[1] - far[0])


@pytest.mark.parametrize(
    ("library", "labels"),
    [
        (None, ["linear", "splines", "interactions", "thresholds"]),
        (["mean", "glm"], ["mean", "glm"]),
        ("glm", ["glm"]),
        (["splines", "gam"], ["splines", "gam"]),
        (
            {"ours": "default", "near": KNeighborsRegressor()},
            ["linear", "splines", "interactions", "thresholds", "near"],
        ),
    ],
)
def test_each_learner_gets_a_weight_and_a_risk(library, labels):
    table = fitted(*column("real"), library=library).learners()
    assert list(table) == labels
    assert sum(weight for weight, _ in table.values()) == pytest.approx(1)
    assert all(0.7 < risk < 3.5 for _, risk in table.values())


def test_discrete_takes_one_learner():
    table = fitted(*column("real"), library=["mean", "glm", "gam"], discrete=True).learners()
    assert [weight for weight, _ in table.values()] == [0, 0, 1]


@pytest.mark.parametrize(
    "options",
    [
        {"n_folds": 1},
        {"library": []},
        {"library": ["gma"]},
        {"scale": "cube"},
    ],
)
def test_bad_options_are_refused_at_once(options):
    with pytest.raises(SettingError):
        get_method("superlearner", **options)


def test_a_tiny_column_gets_the_classic_method():
    frame = pd.DataFrame({"x": np.arange(12.0), "y": [1, 3, 2, 5, 4, 7] + [np.nan] * 6})
    assert "pmm" in str(MICEData(frame, rng=0).plan)


def test_ordered_stages_that_echo_each_other_extrapolate_with_age():
    rng = np.random.default_rng(0)
    age = rng.uniform(0, 20, 600)
    maturity = age + rng.normal(size=600)
    frame = pd.DataFrame({f"size{j}": age + rng.normal(size=600) for j in range(4)} | {"age": age})
    for name in "ab":
        stage = np.digitize(maturity + rng.normal(0, 0.7, 600), [11, 12.5, 14, 15.5])
        seen = (age > 8) & (rng.random(600) < 0.6)
        frame[name] = pd.Categorical.from_codes(np.where(seen, stage, -1), range(5), ordered=True)
    sets = MICEData(frame, rng=1).generate(4, 6)
    assert np.mean([(each["a"][age < 6] == 0).mean() for each in sets]) > 0.85


def test_drawn_coefficients_do_not_make_a_rare_class_commoner(rng):
    X, y = rng.normal(size=(1000, 15)), 1.0 * (np.arange(1000) < 30)
    target = Target("binary", 1000, 2, sources=tuple(range(15)), analyzed=(True,) * 15)
    tuned = get_method("superlearner").adapt(target, y).tune(y, X, rng)
    shares = [tuned.fit(y, X, rng).probabilities(X)[:, 1].mean() for _ in range(200)]
    assert np.mean(shares) == pytest.approx(y.mean(), rel=0.1)


def test_an_outlier_in_an_auxiliary_predictor_gives_no_absurd_value(rng):
    z = rng.normal(size=400)
    frame = pd.DataFrame({"x": z + rng.normal(size=400), "z": z})
    frame.loc[0] = np.nan, 100
    assert MICEData(frame, rng=1).generate(20).imputed("x").abs().mean(axis=None) < 8


def test_many_classes_that_lie_far_apart_get_their_true_probabilities(rng):
    means = np.outer(2.5 * rng.normal(size=24), [1, -1.5])
    codes = rng.integers(0, 24, 1200)
    X = means[codes] + rng.normal(size=(1200, 2))
    truth = softmax(-((X[:, None] - means) ** 2).sum(axis=2) / 2, axis=1)
    fits = [fitted(codes.astype(float), X, seed, kind="nominal") for seed in range(4)]
    drawn = np.mean([fit.probabilities(X) for fit in fits], axis=0)
    assert np.mean((drawn @ means - truth @ means) ** 2) < 0.03


def test_ordered_classes_that_lie_far_apart_get_their_true_probabilities(rng):
    codes = rng.integers(0, 12, 1200)
    X = (codes + rng.normal(0, 0.3, 1200))[:, None]
    truth = softmax(-((X - np.arange(12)) ** 2) / 0.18, axis=1)
    fits = [fitted(codes.astype(float), X, seed, kind="ordered") for seed in range(4)]
    drawn = np.mean([fit.probabilities(X) for fit in fits], axis=0)
    assert np.mean(np.abs(drawn - truth).sum(axis=1)) < 0.06
