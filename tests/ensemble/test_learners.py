"""Each named learner against an independent implementation of what its name says."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy.special import expit
from sklearn import linear_model
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestRegressor
from sklearn.neural_network import MLPRegressor

from supermice.ensemble.gam import GAM
from supermice.ensemble.learner import Task
from supermice.ensemble.linear import GLM, LDA, Mean
from supermice.ensemble.loess import Loess
from supermice.ensemble.network import Network
from supermice.ensemble.shrinkage import Lasso, Ridge
from supermice.ensemble.trees import Boosting, Cart, Forest

R = pd.read_csv(Path(__file__).parent / "results" / "smoothers.csv")


def sample(n=200, p=3, n_classes=0, signal=lambda X: X[:, 0] - X[:, 1] / 2, noise=1.0):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, p))
    X = (X - X.mean(axis=0)) / X.std(axis=0)
    y = signal(X) + noise * rng.normal(size=n)
    if n_classes:
        y = np.digitize(y, np.quantile(y, np.arange(1, n_classes) / n_classes)).astype(float)
    return Task(y, X, rng.exponential(size=n) + 0.05, n_classes)


def fitted(learner, task, X=None):
    return learner.fit(task, np.random.default_rng(1))(task.X if X is None else X)


def rms(a):
    return np.sqrt(np.mean(np.square(a)))


def test_mean():
    task = sample()
    assert_allclose(fitted(Mean(), task), np.average(task.y, weights=task.weights))


def test_glm_is_weighted_least_squares():
    task = sample()
    truth = sm.WLS(task.y, sm.add_constant(task.X), task.weights).fit()
    assert_allclose(fitted(GLM(), task), truth.fittedvalues, atol=1e-8)


def test_glm_is_logistic_regression():
    task = sample(n_classes=2)
    model = sm.GLM(
        task.y, sm.add_constant(task.X), sm.families.Binomial(), freq_weights=task.weights
    )
    assert_allclose(fitted(GLM(), task)[:, 1], model.fit().fittedvalues, atol=1e-3)


@pytest.mark.parametrize("n_classes", [2, 4])
def test_lda_with_whole_weights_is_scikit_learns_on_repeated_rows(n_classes):
    task = sample(n_classes=n_classes)
    counts = np.ceil(task.weights).astype(int)
    truth = LinearDiscriminantAnalysis(solver="lsqr")
    truth.fit(task.X.repeat(counts, axis=0), task.y.repeat(counts))
    ours = fitted(LDA(), Task(task.y, task.X, counts * 1.0, n_classes))
    assert_allclose(ours, truth.predict_proba(task.X), atol=1e-5)


@pytest.mark.parametrize(
    ("learner", "columns", "truth"),
    [
        (Loess(), ["a"], "loess1"),
        (GAM(), ["a", "b"], "gam"),
    ],
)
def test_smoothers_follow_r(learner, columns, truth):
    task = Task(R.y.to_numpy(), R[columns].to_numpy(), R.w.to_numpy())
    assert rms(fitted(learner, task) - R[truth]) < 0.02 * R.y.std()


@pytest.mark.parametrize(("learner", "exact"), [(Loess(), "loess2"), (Loess(0.4, 1), "loess_line")])
def test_loess_is_nearer_the_exact_surface_than_rs_own_interpolation(learner, exact):
    task = Task(R.y.to_numpy(), R[["a", "b"]].to_numpy(), R.w.to_numpy())
    assert rms(fitted(learner, task) - R[exact]) < 0.6 * rms(R[f"{exact}_default"] - R[exact])


def test_logistic_gam_follows_r():
    task = Task(R.z.to_numpy(float), R[["a", "b"]].to_numpy(), np.ones(len(R)), 2)
    assert rms(fitted(GAM(), task)[:, 1] - R.gam_binary) < 0.015


def test_loess_reproduces_a_quadratic():
    task = sample(signal=lambda X: X[:, 0] * X[:, 1] - X[:, 2] ** 2, noise=0)
    assert_allclose(fitted(Loess(), task), task.y, atol=1e-4)


def test_ridge_is_its_closed_form():
    task = sample()
    truth = linear_model.Ridge(30).fit(task.X, task.y, task.weights)
    assert_allclose(fitted(Ridge(30), task), truth.predict(task.X), atol=1e-9)


def test_logistic_ridge():
    task = sample(n_classes=2)
    truth = linear_model.LogisticRegression(C=1 / 9, tol=1e-9).fit(task.X, task.y, task.weights)
    assert_allclose(fitted(Ridge(9), task), truth.predict_proba(task.X), atol=1e-4)


def test_lasso_is_scikit_learns():
    task = sample(p=8)
    truth = linear_model.Lasso(0.1 * task.y.std(), tol=1e-9).fit(task.X, task.y, task.weights)
    assert (truth.coef_ == 0).any()
    assert_allclose(fitted(Lasso(0.1), task), truth.predict(task.X), atol=2e-3)


def test_logistic_lasso_is_statsmodels():
    task = sample(p=8, n_classes=2)
    truth = sm.Logit(task.y, sm.add_constant(task.X)).fit_regularized(alpha=[0] + [8] * 8, disp=0)
    ours = fitted(Lasso(8 / 200), Task(task.y, task.X, np.ones(200), 2))
    assert (truth.params == 0).any()
    assert_allclose(ours[:, 1], truth.predict(), atol=1e-3)


@pytest.mark.parametrize("n_classes", [0, 2])
@pytest.mark.parametrize("learner", [Lasso(), Ridge()])
def test_a_tuned_penalty_beats_none_and_the_mean(learner, n_classes):
    both = sample(n=1200, p=40, n_classes=n_classes, signal=lambda X: X[:, :4].sum(axis=1))
    # Weighted cross-validation on 100 rows is noisy, so the error is over five samples.
    *trains, test = map(both.rows, np.split(np.arange(1200), [100, 200, 300, 400, 500]))

    def error(learner):
        return rms([fitted(learner, t, test.X).reshape(700, -1)[:, -1] - test.y for t in trains])

    assert error(learner) < 0.97 * min(error(GLM()), error(Mean()))


def test_cart_finds_a_step_and_prunes_the_rest():
    task = sample(signal=lambda X: 5.0 * (X[:, 1] > 0.3), noise=0.1)
    high = task.X[:, 1] > 0.3
    means = [np.average(task.y[side], weights=task.weights[side]) for side in (~high, high)]
    assert_allclose(fitted(Cart(), task), np.where(high, means[1], means[0]), atol=1e-7)


@pytest.mark.parametrize(
    ("learner", "peer"),
    [
        (Forest(), RandomForestRegressor(min_samples_leaf=5, max_features=2, random_state=0)),
        (Boosting(), HistGradientBoostingRegressor(max_iter=60, max_depth=3, min_samples_leaf=5)),
        (
            Network(),
            MLPRegressor(
                hidden_layer_sizes=4,
                activation="tanh",
                solver="lbfgs",
                alpha=0.03,
                max_iter=2000,
                random_state=0,
            ),
        ),
    ],
)
def test_flexible_learners_agree_with_their_peers(learner, peer):
    task = sample(n=500, signal=lambda X: np.sin(1.5 * X[:, 0]) + np.abs(X[:, 1]), noise=0.3)
    truth = peer.fit(task.X, task.y).predict(task.X)
    ours = fitted(learner, Task(task.y, task.X, np.ones(500)))
    assert rms(ours - truth) < 0.15 * truth.std()


def test_the_network_recovers_a_logistic_network():
    def odds(X):
        return 3 * np.tanh(2 * X[:, 0] + 2) - 3 * np.tanh(2 * X[:, 0] - 2) - 3

    X = sample(n=2000, p=2).X
    y = 1.0 * (np.random.default_rng(2).random(2000) < expit(odds(X)))
    ours = fitted(Network(), Task(y, X, np.ones(2000), 2))
    assert rms(ours[:, 1] - expit(odds(X))) < 0.04


@pytest.mark.parametrize(
    ("learner", "n_classes", "tolerance"),
    [
        (Mean(), 3, 1e-12),
        (GLM(), 0, 1e-8),
        (GLM(), 2, 2e-3),
        (GLM(), 3, 2e-3),
        (LDA(), 3, 1e-6),
        (GAM(), 0, 0.03),
        (GAM(), 2, 0.02),
        (Loess(), 0, 0.06),
    ],
)
def test_shared_folds_equal_refitting(learner, n_classes, tolerance):
    task, folds = sample(p=2, n_classes=n_classes), np.arange(200) % 10
    whole, held_out = learner.cross_fit(task, folds, None)
    refits = np.empty_like(held_out)
    for fold in range(10):
        refits[folds == fold] = fitted(learner, task.rows(folds != fold), task.X[folds == fold])
    assert rms(held_out - refits) < tolerance
    assert_allclose(whole(task.X), fitted(learner, task), atol=1e-8)
