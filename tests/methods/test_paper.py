"""superlearner.paper against a literal, slow transcription of the paper's step 3."""

import pickle
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import optimize, stats

from supermice.exceptions import SettingError
from supermice.methods.base import Target
from supermice.methods.kernels import LocalVariance
from supermice.methods.paper import PaperSuperLearner
from supermice.methods.registry import get_method, name_of

DENSITIES = {
    "gaussian": stats.norm(),
    "uniform": stats.uniform(-1, 2),
    "triangular": stats.triang(0.5, -1, 2),
}


def sample(n=240, seed=0):
    """The paper's quadratic scenario, and which rows are observed."""
    rng = np.random.default_rng(seed)
    x1 = rng.uniform(-3, 3, n)
    x2 = 1 + x1 + x1**2 + rng.normal(size=n)
    X = stats.zscore(np.column_stack([x1, x1 + x2 + rng.normal(size=n)]))
    return x2, X, rng.random(n) > (x1 + 3) / 9


def published_variance(x, predictions, values, delta, kernel, h):
    K = DENSITIES[kernel].pdf((x - predictions) / h) / h
    nadaraya_watson = K / K.sum()
    pi = (K * delta).sum() / K.sum()
    w = delta * nadaraya_watson / pi
    mean = (w * values).sum() / w.sum()
    return (w * (values - mean) ** 2).sum() / w.sum()


def capturing(x, predictions, count, kernel):
    return sorted(abs(predictions - x))[count - 1] / DENSITIES[kernel].std()


@pytest.mark.parametrize("bandwidth", ["2%", 2.5])
@pytest.mark.parametrize("kernel", DENSITIES)
def test_the_variance_is_the_papers(kernel, bandwidth):
    y, X, seen = sample()
    method = get_method("superlearner.paper", kernel=kernel, bandwidth=bandwidth)
    fit = method.fit(y[seen], X[seen], np.random.default_rng(0))
    predictions = fit.stack.predict(X)
    count = int(np.ceil(0.02 * seen.sum()))
    truth = []
    for x in predictions[~seen]:
        h = capturing(x, predictions[seen], count, kernel) if bandwidth == "2%" else bandwidth
        truth.append(published_variance(x, predictions, y, seen, kernel, h))
    assert_allclose(fit.moments(X[~seen]), [predictions[~seen], truth], rtol=1e-7)


def test_the_prediction_is_the_convex_combination_of_least_risk():
    y, X, _ = sample(n=30)
    X = X[:, :1]
    fit = PaperSuperLearner(["mean", "glm"], n_folds=30).fit(y, X, np.random.default_rng(0))

    def predict(alpha, train, at):
        line = np.polyval(np.polyfit(X[train, 0], y[train], 1), at)
        return alpha * y[train].mean() + (1 - alpha) * line

    def risk(alpha):
        return np.mean(
            [(y[i] - predict(alpha, np.arange(30) != i, X[i, 0])) ** 2 for i in range(30)]
        )

    alpha = optimize.minimize_scalar(risk, bounds=(0, 1)).x
    assert 0.01 < alpha < 0.99
    assert_allclose(fit.learners()["mean"], (alpha, risk(1)), atol=1e-4)
    assert_allclose(fit.moments(X)[0], predict(alpha, np.arange(30), X[:, 0]), atol=1e-3)


@pytest.mark.parametrize("kernel", DENSITIES)
def test_the_jackknife_equals_leaving_each_row_out(kernel):
    rng = np.random.default_rng(1)
    predictions = np.sort(rng.uniform(0, 10, 70))
    values = predictions + rng.normal(size=70) * (0.2 + predictions / 5)
    likelihoods = dict.fromkeys([2, 4, 8, 16, 32, 64], 0)
    for count in likelihoods:
        for row, x in enumerate(predictions):
            others = np.arange(70) != row
            h = capturing(x, predictions[others], count, kernel)
            variance = published_variance(x, predictions, values, others, kernel, h)
            likelihoods[count] -= np.log(variance) + (values[row] - x) ** 2 / variance
    chosen = LocalVariance(predictions, values, kernel).jackknife_count()
    assert chosen == max(likelihoods, key=likelihoods.get)


def test_draws_are_normal_with_those_moments():
    y, X, seen = sample()
    rng = np.random.default_rng(0)
    fit = pickle.loads(pickle.dumps(PaperSuperLearner().fit(y[seen], X[seen], rng)))
    mean, variance = fit.moments(X[~seen])
    z = (fit.draw_many(X[~seen], rng, 50).T - mean) / np.sqrt(variance)
    assert stats.kstest(z.ravel(), "norm").pvalue > 0.01
    assert list(fit.learners()) == ["mean", "glm", "loess", "gam", "nnet"]


def test_binary_draws_follow_the_papers_fourth_scenario():
    rng = np.random.default_rng(0)
    x = rng.random(1500)
    y, X = 1.0 * (rng.random(1500) < abs(2 * x - 1)), stats.zscore(x)[:, None]
    fit = PaperSuperLearner().adapt(Target("binary", 1500, 2), y).fit(y, X, rng)
    assert list(fit.learners()) == ["mean", "glm", "lda", "gam", "nnet"]
    assert np.abs(fit.draw_many(X, rng, 400).mean(axis=1) - abs(2 * x - 1)).mean() < 0.05


def test_discrete_takes_the_best_learner():
    y, X, _ = sample()
    table = PaperSuperLearner(discrete=True).fit(y, X, np.random.default_rng(0)).learners()
    assert min(table.values(), key=lambda pair: pair[1])[0] == 1


@pytest.mark.parametrize("bandwidth", ["2%", "jackknife"])
def test_units_only_rescale(bandwidth):
    y, X, _ = sample()

    def draw(y):
        rng = np.random.default_rng(0)
        return PaperSuperLearner(bandwidth=bandwidth).fit(y, X, rng).draw(X + 0.1, rng)

    assert_allclose(draw(1e-6 * y) * 1e6, draw(y), atol=1e-5)


@given(
    st.sampled_from(list(DENSITIES)),
    st.sampled_from(["2%", "jackknife", 1e-3]),
    st.integers(10, 60),
)
def test_tied_predictions_give_the_variance_of_their_group(kernel, bandwidth, n):
    group = np.arange(n) % 2
    y = 100 * group + np.random.default_rng(n).normal(size=n) * (1 + group)
    method = PaperSuperLearner(["glm"], kernel, bandwidth)
    fit = method.fit(y, group[:, None] * 1.0, np.random.default_rng(0))
    assert_allclose(
        fit.moments(np.array([[0.0], [1.0]]))[1], [y[::2].var(), y[1::2].var()], rtol=1e-6
    )


@pytest.mark.parametrize("kernel", DENSITIES)
def test_a_prediction_far_from_every_row_still_has_a_draw(kernel):
    y, X, _ = sample()
    rng = np.random.default_rng(0)
    fit = PaperSuperLearner(["glm"], kernel, 0.01).fit(y, X, rng)
    assert np.isfinite(fit.draw(X + 50, rng)).all()


@pytest.mark.parametrize("kernel", DENSITIES)
def test_the_variance_interpolated_on_large_data_is_near_the_papers(kernel):
    rng = np.random.default_rng(0)
    predictions, at = np.sort(rng.lognormal(size=20_000)), rng.lognormal(size=20_000)
    values = predictions * rng.normal(1, 0.3, size=20_000)
    local = LocalVariance(predictions, values, kernel)
    h = local.capturing(at, 400)
    rows = [*range(40), at.argmin(), at.argmax()]
    seen = np.ones(20_000)
    truth = [published_variance(at[i], predictions, values, seen, kernel, h[i]) for i in rows]
    # The uniform kernel's variance jumps as each row enters, so it is held only to half the
    # sampling error of a variance of 400 rows.
    tolerance = np.sqrt(2 / 400) / 2 if kernel == "uniform" else 0.02
    assert_allclose(local.variance(at, h)[rows], truth, rtol=tolerance)


def test_no_n_by_n_kernel_is_formed():
    y, X, _ = sample(n=8000)
    rng = np.random.default_rng(0)
    tracemalloc.start()
    PaperSuperLearner(["glm"]).fit(y, X, rng).draw(X, rng)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8000**2 * 8 / 10


def test_a_column_too_short_to_cross_validate_gets_the_classic_method():
    assert name_of(PaperSuperLearner().adapt(Target("numeric", 5), np.arange(5.0))) == "pmm"


def test_a_library_that_cannot_suit_is_refused_before_any_fit():
    with pytest.raises(SettingError, match="numeric column: lda"):
        PaperSuperLearner(["lda"]).adapt(Target("numeric", 50), np.arange(50.0))


@pytest.mark.parametrize(
    ("option", "value"),
    [
        ("kernel", "normal"),
        ("bandwidth", "jacknife"),
        ("bandwidth", 0),
        ("bandwidth", float("nan")),
        ("n_folds", 1),
        ("library", ["glmm"]),
    ],
)
def test_bad_options(option, value):
    with pytest.raises(SettingError, match="glmm" if option == "library" else option):
        get_method("superlearner.paper", **{option: value})
