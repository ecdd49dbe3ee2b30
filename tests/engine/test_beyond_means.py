"""Analyses that rest on more of an outcome than its mean: quantiles, zeros and sharp classes."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from statsmodels.api import RLM, WLS, Logit, MNLogit, Probit, QuantReg, ZeroInflatedPoisson

from supermice import MICE, MICEData
from tests.engine.frames import hide

N = 4000


@pytest.fixture
def covariates(rng):
    z = rng.normal(size=N)
    return pd.DataFrame({"x": rng.uniform(0, 3, N) + 0.3 * z, "z": z})


def blanked(full, name, rng):
    return full.assign(**{name: full[name].mask(rng.random(N) < expit(-0.5 - full["z"]))})


def test_quantiles_keep_their_slopes_where_the_spread_follows_an_incomplete_covariate(
    covariates, rng
):
    x, z = covariates["x"], covariates["z"]
    full = covariates.assign(y=x + z + (1 + 0.6 * x.clip(-1)) * rng.normal(size=N))
    data, quantiles = MICEData(blanked(full, "x", rng), rng=1), (0.1, 0.9)
    told = [MICE("y ~ x + z", QuantReg, data, fit_kwds={"q": q}) for q in quantiles]
    sets = data.generate(4, analyses=told)
    for q in quantiles:
        pooled = MICE("y ~ x + z", QuantReg, sets, fit_kwds={"q": q}).fit()
        complete = QuantReg.from_formula("y ~ x + z", full).fit(q=q)
        assert ((pooled.params - complete.params).abs() < 2.5 * complete.bse).all()
    assert pooled.notes == ["Imputed compatibly with the model y ~ x + z: x."]


@pytest.mark.parametrize("model", [RLM, QuantReg])
@pytest.mark.parametrize("name", ["x", "y"])
def test_outliers_cost_a_robust_analysis_little_precision(covariates, rng, model, name):
    errors = np.where(rng.random(N) < 0.1, rng.normal(20, 30, N), rng.normal(0, 0.5, N))
    full = covariates.assign(y=covariates["x"] + covariates["z"] + errors)
    pooled = MICE("y ~ x + z", model, blanked(full, name, rng), rng=1).fit(n_imputations=5)
    complete = model.from_formula("y ~ x + z", full).fit()
    # Draws around least squares give errors ten times the complete data's.
    assert (pooled.bse < 3 * complete.bse).all()
    assert ((pooled.params - complete.params).abs() < 2 * pooled.bse).all()
    outlying = np.mean([(own["y"] > 20).mean() for own in pooled.imputations])
    assert outlying == pytest.approx((full["y"] > 20).mean(), rel=0.25)


def test_a_jump_in_the_outcome_is_not_taken_for_outliers(covariates, rng):
    high = covariates["z"] < -1.3
    full = covariates.assign(y=covariates["x"] + 15 * high + rng.normal(size=N))
    sets = MICE("y ~ x + z", QuantReg, blanked(full, "y", rng), rng=1).generate(3)
    drawn = np.mean([own["y"][high].mean() for own in sets])
    assert drawn == pytest.approx(full["y"][high].mean(), abs=0.5)


def test_imputed_zeros_do_not_blur_a_zero_inflated_model_s_slope(covariates, rng):
    counts = rng.poisson(np.exp(1 + 0.8 * covariates["x"] + 0.3 * covariates["z"]))
    full = covariates.assign(y=counts * (rng.random(N) < 0.6))
    options = {"disp": 0, "maxiter": 200}
    model = MICE("y ~ x + z", ZeroInflatedPoisson, blanked(full, "y", rng), fit_kwds=options, rng=1)
    complete = ZeroInflatedPoisson.from_formula("y ~ x + z", full).fit(**options)
    assert ((model.fit(n_imputations=3).params - complete.params).abs() < 2 * complete.bse).all()


@pytest.mark.parametrize("model", [Probit, MNLogit])
def test_classes_that_a_covariate_nearly_separates_keep_its_slope(covariates, rng, model):
    latent = 5 * covariates["x"] + covariates["z"] + rng.normal(size=N)
    full = covariates.assign(y=np.digitize(latent, [7] if model is Probit else [5, 10]))
    pooled = MICE("y ~ x + z", model, blanked(full, "x", rng), rng=1).fit(n_imputations=4)
    complete = MICE("y ~ x + z", model, [full, full]).fit()
    assert ((pooled.params - complete.params).abs() < 2.5 * complete.bse).all()


def test_classes_that_overlap_keep_ordinary_draws(covariates, rng):
    full = covariates.assign(y=1 * (covariates["x"] + rng.normal(size=N) > 1.5))
    assert not MICE("y ~ x + z", Probit, blanked(full, "x", rng), rng=1).fit(None, 2).notes


@pytest.mark.parametrize("power", [0, -0.5])
def test_weights_call_for_compatible_draws_if_they_are_precisions(covariates, rng, power):
    full = covariates.assign(w=rng.lognormal(0, 1.5, N))
    full["y"] = full["x"] + full["z"] + full["w"] ** power * rng.normal(size=N)
    options = {"init_kwds": {"weights": "w"}, "fit_kwds": {"cov_type": "HC1"}}
    pooled = MICE("y ~ x + z", WLS, blanked(full, "x", rng), rng=1, **options).fit(None, 4)
    complete = MICE("y ~ x + z", WLS, [full, full], **options).fit()
    assert ((pooled.params - complete.params).abs() < 2.5 * complete.bse).all()
    assert any("compatibly" in note for note in pooled.notes) == bool(power)


@pytest.mark.parametrize(("floor", "noise"), [(0, 0), (100, 5)])
def test_what_moves_an_outcome_across_a_cut_need_not_move_its_amount(rng, floor, noise):
    x, errors, others = rng.normal(size=(3, 4000))
    treated = rng.integers(2, size=4000)
    is_above = rng.random(4000) < expit(1.5 * treated)
    y = floor + np.where(is_above, np.exp(4 - treated + x + errors), -noise * np.abs(others))
    full, formula = pd.DataFrame({"y": y, "x": x, "k": treated}), f"I(1 * (y > {floor})) ~ k + x"
    pooled = MICE(formula, Logit, hide(full, {"y": 0.4}, 1), rng=1).fit(None, 4)
    complete = MICE(formula, Logit, [full, full]).fit()
    assert ((pooled.params - complete.params).abs() < 2 * complete.bse).all()
