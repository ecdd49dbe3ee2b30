"""Libraries, users' estimators and screeners."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.linear_model import GammaRegressor, LinearRegression, LogisticRegression
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC

from supermice.ensemble.estimator import Estimator
from supermice.ensemble.gam import GAM
from supermice.ensemble.learner import Task
from supermice.ensemble.library import get_learners
from supermice.ensemble.screeners import CorrelationScreener, LassoScreener
from supermice.exceptions import SettingError

_rng = np.random.default_rng(0)
X = _rng.normal(size=(120, 20))
TASK = Task(X[:, 3] - X[:, 7] + X[:, 9] + _rng.normal(size=120), X, _rng.exponential(size=120))
EVEN = replace(TASK, weights=np.ones(120))


def fitted(model, task, seed=0):
    return Estimator(model).fit(task, np.random.default_rng(seed))(task.X)


def test_labels():
    pipeline = make_pipeline(StandardScaler(), LinearRegression())
    learners = get_learners(["GAM", GAM(df=2), "Random Forest", pipeline, ("glm", "Lasso")])
    assert list(learners) == ["gam", "gam 2", "rf", "LinearRegression", "glm (lasso screen)"]
    assert get_learners({"stiff": GAM(df=2)}) == {"stiff": GAM(df=2)}
    assert list(get_learners("glm")) == ["glm"]
    assert list(get_learners(pipeline)) == ["LinearRegression"]


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ("lowess", "Did you mean 'loess'.*'boosting'"),
        (("glm", "corelation"), "screener.*'lasso', 'correlation'"),
        (("glm", "lasso", "gam"), "learner, screener"),
        (LinearRegression, r"LinearRegression\(\)"),
        (StandardScaler(), "StandardScaler.*no predict"),
        (LinearSVC(), "LinearSVC gives no probabilities"),
        (3, "int cannot be a learner"),
    ],
)
def test_bad_entries(entry, message):
    with pytest.raises(SettingError, match=message):
        get_learners(["mean", entry])


def test_an_empty_library():
    with pytest.raises(SettingError, match="empty"):
        get_learners([])


def test_weights_reach_the_end_of_a_pipeline_and_nothing_is_changed():
    model = make_pipeline(StandardScaler(copy=False), make_pipeline(LinearRegression()))
    before = pickle.dumps((model, TASK))
    truth = LinearRegression().fit(X, TASK.y, TASK.weights).predict(X)
    assert_allclose(fitted(model, TASK), truth, atol=1e-7)
    assert pickle.dumps((model, TASK)) == before


def test_an_estimator_without_weights_gets_a_resample():
    means = [fitted(KNeighborsRegressor(120), TASK, seed)[0] for seed in range(30)]
    error = np.mean(means) - np.average(TASK.y, weights=TASK.weights)
    assert abs(error) < 3 * stats.sem(means)


def test_nested_seeds_come_from_the_generator():
    trees = make_pipeline(ExtraTreesRegressor(2))
    grid = {"extratreesregressor__max_depth": [2, 3, 4]}
    model = GridSearchCV(trees, grid, cv=KFold(2, shuffle=True))
    state = pickle.dumps(np.random.get_state())  # noqa: NPY002
    assert_array_equal(fitted(model, EVEN, 1), fitted(model, EVEN, 1))
    assert not np.allclose(fitted(model, EVEN, 1), fitted(model, EVEN, 2))
    assert pickle.dumps(np.random.get_state()) == state  # noqa: NPY002


@pytest.mark.parametrize(
    "model",
    [
        GammaRegressor(alpha=0, tol=1e-8),
        TransformedTargetRegressor(LinearRegression(), func=np.log, inverse_func=np.exp),
    ],
)
def test_models_of_a_positive_target(model):
    y = 1000 * np.exp(TASK.y / 3)
    assert_allclose(fitted(model, replace(EVEN, y=y)), model.fit(X, y).predict(X), rtol=1e-4)


def test_classifiers_and_regressors_on_classes():
    high = TASK.y > 0
    gap = fitted(LogisticRegression(), replace(EVEN, y=2.0 * high, n_classes=3))
    assert_allclose(gap[:, [0, 2]], LogisticRegression().fit(X, high).predict_proba(X))
    line = fitted(LinearRegression(), replace(EVEN, y=1.0 * high, n_classes=2))
    assert_allclose(line[:, 1], LinearRegression().fit(X, high).predict(X).clip(0, 1), atol=1e-5)
    assert not Estimator(LogisticRegression()).suits(TASK)


def test_the_correlation_screener_is_scipys_tests():
    screener = CorrelationScreener(level=0.3)
    p_values = np.array([stats.pearsonr(x, TASK.y).pvalue for x in X.T])
    assert_array_equal(screener.select(EVEN, None), np.flatnonzero(p_values <= 0.3))
    codes = np.digitize(TASK.y, [-1, 1])
    p_values = stats.f_oneway(*(X[codes == code] for code in range(3))).pvalue
    kept = screener.select(replace(EVEN, y=1.0 * codes, n_classes=3), None)
    assert_array_equal(kept, np.flatnonzero(p_values <= 0.3))


def test_the_lasso_screener_keeps_the_signal():
    kept = LassoScreener().select(EVEN, np.random.default_rng(0))
    assert {3, 7, 9} <= set(kept)
    assert len(kept) < 15


@pytest.mark.parametrize("screener", ["lasso", "correlation"])
def test_screening_pure_noise_does_not_look_like_skill(screener):
    rng = np.random.default_rng(3)
    task = Task(rng.normal(size=50), rng.normal(size=(50, 150)), np.ones(50))
    (learner,) = get_learners([("glm", screener)]).values()
    held_out = learner.cross_fit(task, np.arange(50) % 5, rng)[1]
    assert np.mean((held_out - task.y) ** 2) > task.y.var()
