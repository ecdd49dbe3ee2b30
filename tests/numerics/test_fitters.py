"""The shared fitters, against statsmodels."""

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from statsmodels.duration.survfunc import SurvfuncRight
from statsmodels.miscmodels.ordinal_model import OrderedModel

from supermice.numerics.cox import FollowUp, RiskSets, fit_cox
from supermice.numerics.factors import FreeFactors
from supermice.numerics.glm import fit_glm
from supermice.numerics.newton import DenseInformation, Posterior
from supermice.numerics.ordinal import fit_ordinal

families, links = sm.families, sm.families.links


def sample(n=400):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, 2))
    return X, X @ [0.4, -0.2], rng.uniform(-0.3, 0.3, n), rng


@pytest.mark.filterwarnings("ignore::statsmodels.tools.sm_exceptions.DomainWarning")
@pytest.mark.parametrize(
    ("family", "draw"),
    [
        (families.Gaussian(), lambda eta, rng: rng.normal(eta)),
        (families.Binomial(), lambda eta, rng: 1.0 * (rng.logistic(eta) > 0)),
        (families.Binomial(links.CLogLog()), lambda eta, rng: 1.0 * (rng.gumbel(eta) > 1)),
        (families.Poisson(), lambda eta, rng: rng.poisson(np.exp(eta + 1))),
        (families.NegativeBinomial(alpha=0.5), lambda eta, rng: rng.poisson(np.exp(eta + 1))),
        (families.Gamma(links.Log()), lambda eta, rng: 1e12 * rng.gamma(3, np.exp(eta))),
        (families.Gamma(links.Identity()), lambda eta, rng: 5000 * rng.gamma(9, 3 + eta)),
        (families.Tweedie(var_power=1.5), lambda eta, rng: rng.gamma(rng.poisson(np.exp(eta)))),
    ],
)
def test_glm_estimates_and_covariance(family, draw):
    X, eta, offset, rng = sample()
    y, D, w = 1.0 * draw(eta, rng), sm.add_constant(X), rng.uniform(1, 3, len(X))
    truth = sm.GLM(y, D, family, offset=offset, var_weights=w).fit(scale=1.0, tol=1e-12)
    fit = fit_glm(family, y, D, np.zeros(3), weights=w, offset=offset, tolerance=1e-12)
    assert_allclose(fit.mode, truth.params, rtol=1e-5)
    assert_allclose(fit.information.covariance(), truth.cov_params(), rtol=1e-3)


@pytest.mark.parametrize("link", ["logit", "probit"])
def test_ordinal_estimates_and_standard_errors(link):
    X, eta, offset, rng = sample()
    y = np.digitize(rng.normal(eta + offset), [-1, 0, 0.7])
    model = OrderedModel(y, X, offset=offset, distr=link)
    truth = model.fit(method="newton", disp=0)
    fit = fit_ordinal(1.0 * y, X, np.zeros(2), link=link, offset=offset)
    assert_allclose(fit.mode[:3], model.transform_threshold_params(truth.params)[1:-1], atol=1e-5)
    assert_allclose(fit.mode[3:], truth.params[:2], atol=1e-5)
    assert_allclose(np.diag(fit.information.covariance())[3:] ** 0.5, truth.bse[:2], rtol=1e-3)


def test_cox_with_ties_strata_and_late_entry():
    X, eta, offset, rng = sample()
    time = np.ceil(10 * rng.exponential(np.exp(-eta)))
    entry, strata = np.floor(time * rng.random(400)), 1.0 * rng.integers(3, size=400)
    died = rng.random(400) < 0.7
    truth = sm.PHReg(time, X, died, entry, strata, offset).fit()
    fit = fit_cox(RiskSets(FollowUp(time, entry, strata), died), X, np.zeros(2), offset=offset)
    assert_allclose(fit.mode, truth.params, atol=1e-5)
    assert_allclose(fit.information.covariance(), truth.cov_params(), rtol=1e-2)
    curve = SurvfuncRight(time, died)
    steps = np.r_[0, np.cumsum(curve.n_events / curve.n_risk)]
    nelson_aalen = steps[np.searchsorted(curve.surv_times, time, "right")]
    assert_allclose(RiskSets(FollowUp(time), died).hazard(np.ones(400)), nelson_aalen)


def test_a_draw_given_zeros_has_the_conditional_distribution():
    precision, mode = np.array([[2.0, 1.0], [1.0, 3.0]]), np.array([1.0, 2.0])
    posterior, rng = Posterior(mode, DenseInformation(precision)), np.random.default_rng(0)
    free = np.array([posterior.draw(rng, 2.0) for _ in range(4000)])
    assert_allclose(np.cov(free.T), 4 * np.linalg.inv(precision), rtol=0.15)
    given = np.array([posterior.draw(rng, zeros=np.array([1])) for _ in range(4000)])
    assert_allclose(given[:, 1], 0, atol=1e-12)
    assert_allclose([given[:, 0].mean(), given[:, 0].var()], [1 + 2 / 2, 1 / 2], rtol=0.06)


@pytest.mark.parametrize("n_ways", [1, 2, 3])
def test_free_factors_give_the_poisson_fit_with_dummies(rng, n_ways):
    ways, weights = rng.integers(0, 8, (n_ways, 400)), rng.uniform(0.5, 2, 400)
    X, offset = rng.normal(size=(400, 2)) + ways[-1][:, None] / 3, rng.normal(size=400)
    y = 1.0 * rng.poisson(np.exp(X @ [0.4, -0.3] + offset + np.sin(ways).sum(axis=0)))
    dummies = np.column_stack([np.ones(400), *(np.eye(8)[codes, 1:] for codes in ways)])
    whole = sm.GLM(
        y, np.hstack([X, dummies]), sm.families.Poisson(), offset=offset, var_weights=weights
    ).fit()
    fit = FreeFactors(y, list(ways), weights).fit(X, np.zeros(2), offset, None, 1e-6)
    assert fit.mode == pytest.approx(whole.params[:2], abs=1e-4)
    assert np.diag(fit.information.covariance()) == pytest.approx(whole.bse[:2] ** 2, rel=0.01)
