import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from sklearn.linear_model import LogisticRegression

from supermice.numerics import logistic
from supermice.numerics.logistic import fit_logistic


def sample(n, p, classes, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, p))
    scores = X @ rng.normal(size=(p, classes)) / np.sqrt(p) + rng.gumbel(size=(n, classes))
    return scores.argmax(axis=1).astype(float), X, rng.exponential(size=n)


def test_binary_estimates_and_covariance_are_statsmodels():
    y, X, w = sample(300, 3, 2)
    fit = fit_logistic(y, X, 2, w, penalty=1e-8, tolerance=1e-10)
    truth = sm.GLM(y, sm.add_constant(X), sm.families.Binomial(), freq_weights=w).fit()
    factor = fit.hessian.factor
    assert_allclose(fit.coef[:, 0], truth.params, atol=1e-5)
    assert_allclose(np.linalg.inv(factor @ factor.T), truth.cov_params(), atol=1e-5)


@pytest.mark.parametrize(("p", "classes"), [(3, 4), (12, 20)])
def test_penalised_multinomial_is_scikit_learns(p, classes):
    y, X, w = sample(500, p, classes)
    truth = LogisticRegression(C=1 / 6, tol=1e-9, max_iter=999).fit(X, y, sample_weight=w)
    fit = fit_logistic(y, X, classes, w, penalty=3.0)
    assert_allclose(fit.probabilities(X), truth.predict_proba(X), atol=2e-4)


@pytest.mark.parametrize("limit", [0, 100])
def test_draws_have_the_covariance_of_mnlogit(limit, monkeypatch):
    monkeypatch.setattr(logistic, "DENSE_LIMIT", limit)
    y, X, _ = sample(400, 1, 3)
    fit, rng = fit_logistic(y, X, 3), np.random.default_rng(1)
    at_zero = np.log([fit.draw(rng).probabilities(np.zeros((1, 1)))[0] for _ in range(600)])
    truth = sm.MNLogit(y, sm.add_constant(X)).fit(disp=0).cov_params()[::2, ::2]
    assert_allclose(np.cov((at_zero[:, 1:] - at_zero[:, :1]).T), truth, rtol=0.2)


@pytest.mark.parametrize("classes", [2, 3, 60])
def test_separation_collinearity_and_absent_classes(classes):
    x = np.linspace(-2, 2, 40)
    X, y = np.column_stack([x, 2 * x, np.ones(40)]), (x > 0).astype(float)
    fitted = fit_logistic(y, X, classes).probabilities(X)
    assert_allclose(fitted.sum(axis=1), 1)
    assert (fitted.argmax(axis=1) == y).all()


def test_a_strong_prior_holds_the_slopes_at_its_centre():
    y, X, _ = sample(300, 2, 2)
    center = np.array([[0.5], [-2.0]])
    truth = sm.Logit(y, np.ones(300), offset=X @ center[:, 0]).fit(disp=0).params
    fit = fit_logistic(y, X, 2, penalty=1e8, center=center)
    assert_allclose(fit.coef[:, 0], [*truth, 0.5, -2], atol=1e-3)
