"""The penalized fit against closed forms and statsmodels, and what the default library finds."""

import numpy as np
import pytest
import statsmodels.api as sm
from scipy.special import expit

from supermice.ensemble.default import DefaultFits
from supermice.ensemble.drawn import Validated
from supermice.ensemble.families import Family, GammaLog, Limited, Probability
from supermice.ensemble.inputs import Inputs
from supermice.ensemble.learner import Task
from supermice.ensemble.library import get_learners
from supermice.ensemble.penalized import CandidateTerms, FoldedTarget, extend, fit_free
from supermice.ensemble.refitting import Nested, Noise
from supermice.ensemble.stack import floored
from supermice.ensemble.terms import MainEffects


def problem(n=2000, seed=0):
    rng = np.random.default_rng(seed)
    X = sm.add_constant(rng.normal(size=(n, 3)))
    return rng, X, X @ [0.3, 1, -0.5, 0.1]


def smooth(X, y, family=None):
    edges = np.linspace(0, len(y), 6).astype(int)
    return fit_free(X.T.copy(), FoldedTarget(y, family or Family(), edges))


def drawn(fit, rng, pure):
    y, nested = fit.response.y, Nested.of([MainEffects(np.arange(4))], [fit])
    noises = (Noise.of(rng.exponential(size=len(y)), rng, pure=pure) for _ in range(1500))
    refits = (nested.refit(lambda at: fit.values[:, at], y, 0, each, rng) for each in noises)
    return np.array([refit.drawn[0] for refit in refits])


def default_stack(task, rng, X=None):
    predictors = Inputs.of(task.X if X is None else X)
    plain = Task(task.y, task.X, np.ones(len(task.y)))
    return Validated.of(plain, get_learners("default"), predictors, rng).draw(task, rng)[0]


def test_held_out_predictions_are_those_of_real_refits():
    rng, X, signal = problem(50)
    y, ones = signal + rng.normal(size=50), np.ones(2)
    shrunk = CandidateTerms(X.T[2:], np.arange(2), ones, ones, np.zeros((6, 2)))
    fit = extend(smooth(X[:, :2], y), shrunk)[0]
    for fold, penalties in zip(np.arange(50).reshape(5, 10), fit.penalties, strict=False):
        rest = np.delete(X, fold, axis=0)
        ridge = np.linalg.solve(rest.T @ rest + np.diag(penalties), rest.T @ np.delete(y, fold))
        np.testing.assert_allclose(fit.held_out[fold], X[fold] @ ridge)


def test_a_folds_targets_have_no_part_in_its_predictions():
    """Neither through the coefficients, nor through the choice of terms and penalties."""
    rng = np.random.default_rng(0)
    X, folds = rng.normal(size=(300, 8)), np.arange(300) % 5
    y = X[:, 0] ** 2 + X[:, 1] * X[:, 2] + rng.normal(size=300)
    other = y.copy()
    other[folds == 0] = rng.permutation(y[folds == 0])
    before, after = (
        each + DefaultFits.of(Task(each, X, np.ones(300)), Inputs.of(X), 4, folds).held_out_fit()
        for each in (y, other)
    )
    np.testing.assert_allclose(after[:, folds == 0], before[:, folds == 0], atol=1e-6)


def test_no_larger_smoother_seems_better_under_a_linear_truth():
    risks = []
    for seed in range(20):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(200, 20))
        table = default_stack(Task(X[:, 0] + rng.normal(size=200), X, np.ones(200)), rng).table
        risks.append([risk for _, risk in table.values()])
    assert np.mean(risks, axis=0).argmin() == 0


def test_a_logit_is_drawn_around_the_estimate_with_its_standard_errors():
    rng, X, signal = problem()
    y = 1.0 * (rng.random(2000) < expit(signal))
    reference = sm.Logit(y, X).fit(disp=False)
    coefficients = drawn(smooth(X, y, Probability()), rng, pure=False)
    assert (np.abs(coefficients.mean(axis=0) - reference.params) < 0.15 * reference.bse).all()
    np.testing.assert_allclose(coefficients.std(axis=0), reference.bse, rtol=0.07)


def test_the_bootstrap_gives_the_sandwich_variance():
    rng, X, signal = problem()
    y = signal + X[:, 1] * rng.normal(size=2000)
    reference = sm.OLS(y, X).fit(cov_type="HC3")
    np.testing.assert_allclose(
        drawn(smooth(X, y), rng, pure=True).std(axis=0), reference.bse, rtol=0.07
    )


@pytest.mark.parametrize("n", [2000, 10_000])
def test_a_refit_reaches_the_estimate_of_other_rows(n):
    rng, X, signal = problem(300)
    chosen = smooth(X, 1.0 * (rng.random(300) < expit(-signal)), Probability())
    rng, X, signal = problem(n, 1)
    y, noise = 1.0 * (rng.random(n) < expit(signal)), Noise.of(np.ones(n), rng)
    nested = Nested.of([MainEffects(np.arange(4))], [chosen])
    estimate = nested.refit(lambda at: X[at].T, y, 0, noise, rng).estimates[0]
    reference = sm.Logit(y, X).fit(disp=False)
    assert (np.abs(estimate - reference.params) < 0.1 * reference.bse).all()


def test_the_size_family_is_a_gamma_model():
    rng, X, signal = problem()
    y = np.exp(signal / 2) * rng.chisquare(1, 2000)
    reference = sm.GLM(y, X, sm.families.Gamma(sm.families.links.Log())).fit()
    assert (
        np.abs(smooth(X, y, GammaLog()).coefficients[-1] - reference.params) < reference.bse
    ).all()


@pytest.mark.parametrize(
    "family", [Family(), Probability(), GammaLog(), Limited(0, 2, 0.3), Limited(0, np.inf, 1)]
)
def test_the_score_is_the_slope_of_the_deviance(family):
    y = np.array([1.0])
    for link in np.linspace(-3, 3, 12)[:, None]:
        slope = (family.deviance(y, link + 1e-5) - family.deviance(y, link - 1e-5)) / 2e-5
        assert -slope / 2 == pytest.approx(family.scores(y, link)[0], abs=0.005)


SHAPES = {
    "linear": lambda X: X[:, 0] - X[:, 1],
    "splines": lambda X: 2 * np.sin(2 * X[:, 0]) + X[:, 7] ** 2,
    "interactions": lambda X: X[:, 3] * X[:, 8] + X[:, 0],
    "thresholds": lambda X: 3.0 * ((X[:, 2] > 0.3) & (X[:, 5] < -0.2)),
}


@pytest.mark.parametrize("name", SHAPES)
def test_the_library_finds_each_shape_among_idle_predictors(name):
    rng = np.random.default_rng(0)
    X, new = rng.uniform(-2, 2, (2, 2000, 10))
    task = Task(SHAPES[name](X) + rng.normal(size=2000), X, np.ones(2000))
    stack = default_stack(task, rng)
    assert np.mean((stack.predict(new) - SHAPES[name](new)) ** 2) < 0.07
    order = list(stack.table)
    assert not any(stack.table[simpler][0] for simpler in order[: order.index(name)])


def test_draws_vary_more_where_nothing_is_observed():
    rng = np.random.default_rng(0)
    X = rng.uniform(-3, 3, (600, 1))
    seen = X[X[:, 0] < 1]
    y = np.sin(2 * seen[:, 0]) + 0.5 * rng.normal(size=len(seen))
    tasks = (Task(y, seen, rng.exponential(size=len(y))) for _ in range(30))
    stacks = (default_stack(task, rng, X) for task in tasks)
    near, far = np.std([stack.predict(np.array([[-1.0], [2.8]])) for stack in stacks], axis=0)
    assert far > 5 * near


def test_an_empty_last_fold_still_has_its_training_set():
    """The split of a rare class may have no row in some folds."""
    response = FoldedTarget(np.zeros(3), Family(), np.array([0, 1, 3, 3]))
    assert response.training.tolist() == [[0, 1, 1], [1, 0, 0], [1, 1, 1], [1, 1, 1]]


@pytest.mark.parametrize("ordered", [False, True])
@pytest.mark.parametrize("gap", [0.5, 1.5])
def test_classes_are_predicted_with_the_chances_that_were_fitted(ordered, gap):
    rng = np.random.default_rng(0)
    y = rng.choice(4, 400, p=[0.2, 0.4, 0.1, 0.3])
    X = rng.normal(size=(400, 3)) + np.outer(y, [gap, 0, 0])
    fits = DefaultFits.of(Task(1.0 * y, X, np.ones(400), 4), Inputs.of(X), 4, None, ordered)
    assert (fits.line.scores is None) == (gap < 1)
    for shares, fitted in zip(np.eye(4), fits.held_out_fit(), strict=True):
        predicted = fits.chosen().estimate(shares)(X)
        np.testing.assert_allclose(floored(predicted[np.arange(400), y]), fitted)
