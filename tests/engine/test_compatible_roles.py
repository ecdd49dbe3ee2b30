"""Compatible draws of a column that also enters the outcome, the offset or the weights."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit
from statsmodels.api import GLM, OLS, WLS, Logit, PHReg, Poisson, families

from supermice import MICE, MICEData
from tests.engine.frames import fit, norm

N = 4000


def without(full, names, by, rng):
    """Blank some columns together, the more often the higher `by` is."""
    gaps = rng.random(len(full)) < 0.1 + 0.6 * pd.Series(by).rank(pct=True)
    return full.assign(**{name: full[name].mask(gaps) for name in names if name in full})


@pytest.mark.parametrize("outcome", ["change", "I(after - before)"])
def test_a_change_from_an_incomplete_baseline(rng, outcome):
    before, z, noise = rng.normal(size=(3, N))
    change = z / 2 - before / 2 + before * z / 2 + noise / 2
    full = pd.DataFrame({"change": change, "before": before, "z": z, "after": before + change})
    full = full if outcome in full else full.drop(columns="change")
    frame = without(full, ["before", "change"], full["after"], rng)
    results = fit(f"{outcome} ~ before * z", norm(frame))
    assert_allclose(results.params, [0, -0.5, 0.5, 0.5], atol=0.04)


def test_a_ratio_to_an_incomplete_denominator_needs_its_jacobian(rng):
    size, z, noise = rng.normal(size=(3, N))
    size = np.exp(size / 2)
    full = pd.DataFrame({"total": size * (3 + z + noise), "size": size, "z": z})
    frame = without(full, ["size"], z, rng)
    results = MICE("I(total / size) ~ np.log(size) * z", OLS, frame, rng=1).fit(n_imputations=5)
    assert_allclose(results.params, [3, 0, 1, 0], atol=0.08)
    drawn = results.imputations.imputed("size")
    assert np.log(drawn.to_numpy()).mean() == pytest.approx(0, abs=0.03)


def test_a_flag_that_is_computed_from_a_covariate_has_no_jacobian(rng):
    before, z, noise = rng.normal(size=(3, 500))
    full = pd.DataFrame({"before": before, "z": z, "after": before / 2 + z + noise})
    frame = without(full, ["before"], z, rng)
    results = fit("I(1 * (after > before)) ~ before * z", norm(frame), Logit)
    assert "before was not imputed compatibly: the outcome is computed" in results.notes[0]


def test_a_baseline_with_one_value_for_each_patient(rng):
    patient, visit = np.divmod(np.arange(N), 4)
    before, z, effect = rng.normal(size=(3, N // 4))[:, patient]
    change = before * (z - 1) / 2 + effect / 2 + rng.normal(size=N) / 2
    columns = {"change": change, "before": before, "z": z, "after": before + change}
    full = pd.DataFrame({"patient": patient, "visit": visit, **columns})
    frame = full.copy()
    frame.loc[patient % 5 < 2, ["before", "change"]] = np.nan
    results = fit("change ~ before * z", norm(frame, groups="patient", time="visit"))
    complete = OLS.from_formula("change ~ before * z", full).fit()
    assert_allclose(results.params, complete.params, atol=0.05)


def test_an_exposure_that_is_a_covariate_too(rng):
    x, z = rng.normal(size=(2, N))
    y = rng.poisson(np.exp(1 + 0.8 * x + 0.2 * x * z))
    frame = without(pd.DataFrame({"y": y, "people": np.exp(x), "z": z}), ["people"], z, rng)
    model = MICE("y ~ np.log(people) * z", Poisson, frame, init_kwds={"exposure": "people"}, rng=1)
    assert_allclose(model.fit(n_imputations=5).params, [1, -0.2, 0, 0.2], atol=0.04)


def test_an_incomplete_weight_follows_the_size_of_its_residual(rng):
    x, log_weight, noise = rng.normal(size=(3, N))
    full = pd.DataFrame({"y": x + noise / np.exp(log_weight / 2), "x": x, "w": np.exp(log_weight)})
    model = MICE("y ~ x", WLS, without(full, ["w"], x, rng), init_kwds={"weights": "w"}, rng=1)
    for own in model.generate(2):
        assert own.eval("w * (y - x) ** 2").mean() == pytest.approx(1, abs=0.1)


def test_trials_predict_a_covariate_and_a_used_family_does_no_harm(rng):
    x, z, other = rng.normal(size=(3, N))
    trials = 1 + rng.poisson(np.exp(2 + (x + other) / 2))
    wins = rng.binomial(trials, expit(x / 2 + z / 3))
    full, family = (
        pd.DataFrame({"wins": wins, "losses": trials - wins, "x": x, "z": z}),
        families.Binomial(),
    )
    complete = GLM.from_formula("wins + losses ~ x + z", full, family=family).fit()
    data = norm(without(full, ["x"], wins, rng))
    results = fit("wins + losses ~ x + z", data, GLM, init_kwds={"family": family})
    assert_allclose(results.params, complete.params, atol=0.03)


def test_an_incomplete_entry_stays_before_the_exit(rng):
    x, entry = rng.normal(size=1000), rng.uniform(0, 2, 1000)
    full = pd.DataFrame({"time": entry + rng.exponential(np.exp(-x)), "x": x, "entry": entry})
    data = MICEData(without(full, ["entry"], x, rng), rules=False, rng=1)
    results = fit("time ~ x", data, PHReg, init_kwds={"entry": "entry"})
    assert all((own["entry"] <= own["time"]).all() for own in results.imputations)
    assert results.params["x"] == pytest.approx(1, abs=0.12)


def test_a_column_in_no_product_or_curve_is_drawn_ordinarily(rng):
    a, b, c, noise = rng.normal(size=(4, N))
    full = pd.DataFrame({"y": a + b + a * b + c + noise, "a": a, "b": b, "c": c})
    frame = without(without(full, ["b"], full["y"], rng), ["c"], -full["y"], rng)
    results = fit("y ~ a * b + c", norm(frame))
    assert results.notes == ["Imputed compatibly with the model y ~ a * b + c: b."]
    assert_allclose(results.params, [0, 1, 1, 1, 1], atol=0.07)


def test_a_subset_on_an_incomplete_exposure_leaves_its_distribution(rng):
    t, x = np.exp(rng.normal(0, 0.7, 1500)), rng.normal(size=1500)
    lost = rng.random(1500) < 0.3
    frame = pd.DataFrame({"y": rng.poisson(t * np.exp(0.3 * x)), "x": x, "t": t})
    frame["t"] = frame["t"].mask(lost)
    kwds = {"exposure": "t", "subset": "t > 1"}
    sets = MICE("y ~ x", Poisson, frame, init_kwds=kwds, rng=1).generate(2)
    assert (sets[0]["t"][lost] > 1).mean() == pytest.approx(0.5, abs=0.1)


def test_missing_trials_are_drawn_given_the_shares(rng):
    x = rng.normal(size=500)
    k = np.ceil(rng.lognormal(2, 1, 500))
    frame = pd.DataFrame({"x": x, "k": k, "y": rng.binomial(k.astype(int), expit(x)) / k})
    options = {"family": families.Binomial(), "var_weights": "k"}
    data = MICEData(frame.assign(k=frame["k"].mask(np.arange(500) < 200)), rng=1)
    drawn = MICE("y ~ x", GLM, data, init_kwds=options).generate(3).imputed("k").to_numpy()
    # Pearson's residuals have a variance of 1 only with the right trials.
    squares = ((frame["y"] - expit(x)) ** 2 / (expit(x) * expit(-x))).to_numpy()[:200, None]
    assert np.mean(squares * drawn) == pytest.approx(1, abs=0.3)


def test_a_flag_whose_events_all_lack_a_covariate_can_be_analyzed(rng):
    frame = pd.DataFrame(rng.normal(size=(400, 2)), columns=["x", "z"])
    frame = frame.assign(y=1 * (frame.index < 4), x=frame["x"].mask(frame.index < 150))
    assert fit("y ~ x * z", norm(frame)).params["Intercept"] == pytest.approx(0.01, abs=0.01)
