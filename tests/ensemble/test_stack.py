"""Folds, weights on the simplex, and learners that fail."""

from dataclasses import dataclass

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import minimize

from supermice.ensemble.learner import Learner, Task
from supermice.ensemble.library import get_learners
from supermice.ensemble.simplex import least_squares_weights, log_loss_weights
from supermice.ensemble.stack import fit_stack, make_folds
from supermice.exceptions import FallbackWarning, ImputationError


def assert_least_on_simplex(shares, loss):
    k = len(shares)
    total = {"type": "eq", "fun": lambda a: a.sum() - 1}
    reference = minimize(loss, np.ones(k) / k, bounds=[(0, 1)] * k, constraints=total, tol=1e-12)
    assert shares.min() >= 0 and shares.sum() == pytest.approx(1)
    assert loss(shares) <= reference.fun + 1e-5


@given(st.integers(0, 1000), st.integers(1, 6))
def test_weights_match_a_general_optimiser(seed, k):
    rng = np.random.default_rng(seed)
    weights = rng.exponential(size=80)
    errors = rng.normal(size=(80, k)) * rng.exponential(size=k) + rng.normal(size=(80, 1))
    assert_least_on_simplex(
        least_squares_weights(errors, weights), lambda a: weights @ (errors @ a) ** 2 / 80
    )
    chances = rng.uniform(0.01, 1, (80, k)) ** rng.uniform(0.5, 3, k)
    assert_least_on_simplex(
        log_loss_weights(chances, weights), lambda a: -weights @ np.log(chances @ a) / 80
    )


def test_folds_spread_each_class():
    rng = np.random.default_rng(0)
    y = np.repeat([0.0, 1, 2], [70, 20, 10])
    task = Task(y, np.empty((100, 0)), np.ones(100), n_classes=3)
    folds = make_folds(task, 10, rng)
    assert all(np.bincount(y[folds == v].astype(int)).tolist() == [7, 2, 1] for v in range(10))


@dataclass(frozen=True)
class Broken(Learner):
    def fit(self, task, rng):
        return lambda X: np.full(len(X), np.nan)


def test_the_risk_of_the_mean_is_its_leave_one_out_error():
    rng = np.random.default_rng(0)
    task = Task(rng.normal(size=20), np.empty((20, 0)), np.ones(20))
    stack = fit_stack(task, get_learners("mean"), rng, n_folds=20)
    assert stack.table["mean"][1] == pytest.approx(task.y.var() * (20 / 19) ** 2)


def test_a_failing_learner_is_left_out_and_reported():
    rng = np.random.default_rng(0)
    task = Task(rng.normal(size=30), rng.normal(size=(30, 1)), np.ones(30))
    with pytest.warns(FallbackWarning, match="'broken' failed"):
        stack = fit_stack(task, {"broken": Broken(), **get_learners("mean")}, rng)
    assert {label: weight for label, (weight, _) in stack.table.items()} == {"mean": 1}
    with pytest.warns(FallbackWarning), pytest.raises(ImputationError, match="Every learner"):
        fit_stack(task, {"broken": Broken()}, rng)
