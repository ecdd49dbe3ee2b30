"""What every learner promises, whatever it is."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.svm import SVR

from supermice.ensemble.learner import Task
from supermice.ensemble.library import LEARNERS, get_learners
from supermice.ensemble.trees import Boosting, Forest

FAST = ["mean", "glm", "loess", "gam", "nnet", "lda"]
ALL = get_learners(
    [
        *(name for name in LEARNERS if name not in ("rf", "boosting")),
        Forest(n_estimators=15),
        Boosting(n_estimators=5, learning_rate=0.2),
        SVR(),
        ("glm", "lasso"),
        ("gam", "correlation"),
    ]
)
CASES = [
    pytest.param(learner, n_classes, id=f"{label}-{n_classes}")
    for label, learner in ALL.items()
    for n_classes in (0, 2, 3)
    if learner.suits(Task(None, None, None, n_classes))
]
NUMERIC = [case for case in CASES if case.values[1] == 0]
pytestmark = pytest.mark.filterwarnings("error")


def sample(n_classes, n=60, p=3, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, p))
    y = X[:, :1].sum(axis=1) ** 2 + rng.normal(size=n)
    y = y.argsort().argsort() * n_classes // n * 1.0 if n_classes else y
    return Task(y, X, rng.exponential(size=n) + 0.01, n_classes)


def cross_fit(learner, task, n_folds=5):
    return learner.cross_fit(task, np.arange(len(task.y)) % n_folds, np.random.default_rng(1))


def assert_valid(task, predictions):
    assert predictions.shape == (len(task.y), task.n_classes)[: 2 if task.n_classes else 1]
    assert np.isfinite(predictions).all()
    if task.n_classes:
        assert predictions.min() >= 0
        assert_allclose(predictions.sum(axis=1), 1)


@pytest.mark.parametrize(("learner", "n_classes"), CASES)
def test_awkward_tasks(learner, n_classes):
    task = sample(n_classes, n=20)
    x, lone = task.X[:, 0], np.eye(20)[0]
    for awkward in [
        replace(task, X=np.empty((20, 0))),
        replace(task, X=np.full((20, 2), 0.1)),
        replace(
            task, X=np.column_stack([x, 2 * x, x > 0, np.ones(20), lone, task.y, x + 1e6 * lone])
        ),
        replace(task, y=lone),
        sample(n_classes, n=10, p=30),
    ]:
        predict, held_out = cross_fit(learner, awkward, n_folds=2)
        assert_valid(awkward, held_out)
        assert_valid(awkward, pickle.loads(pickle.dumps(predict))(awkward.X + 1))


@pytest.mark.parametrize(("learner", "n_classes"), CASES)
def test_a_fold_never_sees_its_own_targets(learner, n_classes):
    task, first = sample(n_classes), np.arange(60) % 5 == 0
    y = task.y.copy()
    y[first] = y[first][::-1]
    before, after = (cross_fit(learner, t)[1] for t in (task, replace(task, y=y)))
    # A logistic GAM's penalty uses the classes' shares, and logistic fits stop at a tolerance.
    assert_allclose(before[first], after[first], atol=0.02 if n_classes else 1e-6)
    assert not np.allclose(before[~first], after[~first])


@pytest.mark.parametrize(("learner", "n_classes"), CASES)
def test_weights_count(learner, n_classes):
    heavy = np.arange(120) % 2 == 0
    task = replace(sample(n_classes, n=120), y=heavy * 1.0, weights=np.where(heavy, 1.8, 0.2))
    predictions = learner.fit(task, np.random.default_rng(0))(task.X)
    assert (predictions[:, 1] if n_classes else predictions).mean() > 0.7


@pytest.mark.parametrize(("learner", "n_classes"), NUMERIC)
def test_units_only_rescale(learner, n_classes):
    task = sample(0)
    predict, held_out = cross_fit(learner, task)
    for shift, scale in [(1e9, 1e6), (0, 1e-9)]:
        rescaled, other = cross_fit(learner, replace(task, y=shift + scale * task.y))
        assert_allclose((other - shift) / scale, held_out, atol=1e-6)
        assert_allclose((rescaled(task.X) - shift) / scale, predict(task.X), atol=1e-6)


@pytest.mark.parametrize(("learner", "n_classes"), NUMERIC)
def test_growth_beyond_the_data_is_at_most_linear(learner, n_classes):
    predict = learner.fit(sample(0), np.random.default_rng(0))
    far = predict(np.outer([200, 400, 600], [1.0, -1.0, 0.5]))
    assert abs(far[0] - 2 * far[1] + far[2]) < 1e-3


@given(
    st.sampled_from(FAST),
    st.sampled_from([0, 2]),
    st.integers(4, 40),
    st.integers(0, 5),
    st.integers(0, 99),
)
def test_the_papers_learners_on_small_tied_data(name, n_classes, n, p, seed):
    task = sample(n_classes, n, p, seed)
    task = replace(task, X=task.X.round(seed % 2))
    if ALL[name].suits(task):
        assert_valid(task, cross_fit(ALL[name], task, n_folds=min(n, 10))[1])
