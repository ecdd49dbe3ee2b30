"""Imputation that is compatible with the analysis model. Coverage is in tests/validation."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit
from statsmodels.api import GLM, OLS, WLS, Logit, PHReg, Poisson, Probit, families
from statsmodels.duration.survfunc import SurvfuncRight

from supermice import MICE, MICEData
from supermice.engine.spec.shapes import curved_terms
from supermice.exceptions import SettingError
from supermice.models import specify
from tests.engine.frames import draws, hide

QUIET = {"fit_kwds": {"disp": 0}}


def covariates(n=3000, seed=0):
    rng = np.random.default_rng(seed)
    a = rng.normal(size=n)
    frame = pd.DataFrame({"a": a, "b": 0.5 * a + rng.normal(size=n)})
    return frame.assign(g=rng.choice(["p", "q", "r"], n), w=rng.uniform(1, 2, n)), rng


def product(n=3000):
    frame, rng = covariates(n)
    return frame.assign(y=frame["a"] + frame["b"] * (1 + frame["a"]) + rng.normal(size=n))


def errors(full, gaps, formula, model=OLS, method="norm", **options):
    """How far the pooled estimates are from those of the full data, in standard errors."""
    pooled = MICE(formula, model, MICEData(hide(full, gaps, 1), method=method, rng=1), **options)
    options.pop("compatible", None)
    reference = MICE(formula, model, [full, full], **options).fit()
    distances = (pooled.fit(None, 3).params - reference.params) / reference.bse
    # A spline's knots differ between the two, and so do its coefficients and the intercept.
    return distances.filter(regex=r"^(?!bs|Intercept)").abs().max()


@pytest.mark.parametrize("method", ["superlearner", "pmm", "norm"])
def test_an_interaction_comes_out_right_only_when_compatible(method):
    assert errors(product(), {"b": 0.4}, "y ~ a * b", method=method) < 3
    if method != "superlearner":
        assert errors(product(), {"b": 0.4}, "y ~ a * b", method=method, compatible=False) > 6


@pytest.mark.parametrize(
    ("formula", "gaps"),
    [
        ("y ~ a + b + I(b ** 2) + b:C(g)", {"b": 0.3, "g": 0.3}),
        ("y ~ a + bs(b, df=4) + I(b * (g == 'p')) + I(b * (g == 'r'))", {"b": 0.3}),
        ("y ~ a + center(b) * g + np.square(b)", {"a": 0.2, "b": 0.2, "y": 0.2}),
    ],
)
def test_curves_categories_and_several_incomplete_columns(formula, gaps):
    frame, rng = covariates()
    slope = frame["g"].map({"p": -1, "q": 0, "r": 1}).astype(float)
    frame["y"] = frame["a"] + frame["b"] * (slope + 0.6 * frame["b"]) + rng.normal(size=3000)
    assert errors(frame, gaps, formula) < 3.5


@pytest.mark.parametrize(
    ("draw", "model", "options"),
    [
        (lambda eta, w, rng: rng.random(len(w)) < expit(2 * eta), Logit, QUIET),
        (lambda eta, w, rng: rng.normal(size=len(w)) < eta, Probit, QUIET),
        (
            lambda eta, w, rng: rng.poisson(w * np.exp(eta / 2)),
            Poisson,
            {"init_kwds": {"exposure": "w"}, **QUIET},
        ),
        (
            lambda eta, w, rng: rng.gamma(4, np.exp(eta / 2) / 4),
            GLM,
            {"init_kwds": {"family": families.Gamma(families.links.Log())}},
        ),
        (lambda eta, w, rng: rng.normal(eta, w**-0.5), WLS, {"init_kwds": {"weights": "w"}}),
    ],
)
def test_other_families(draw, model, options):
    frame, rng = covariates()
    eta = 0.3 * frame["b"] - 0.7 * frame["a"] * frame["b"]
    frame["y"] = 1.0 * draw(eta, frame["w"], rng)
    assert errors(frame, {"b": 0.4}, "y ~ a * b", model, **options) < 3
    assert errors(frame, {"b": 0.4}, "y ~ a * b", model, compatible=False, **options) > 5


def survival(n=2000):
    frame, rng = covariates(n)
    event = rng.exponential(size=n) * np.exp(-0.7 * frame["b"] - 0.7 * frame["a"] * frame["b"])
    censoring = rng.uniform(0, 3, n)
    time = np.ceil(10 * np.minimum(event, censoring))
    return frame.assign(time=time, died=1.0 * (event < censoring))


def test_cox():
    options = {"init_kwds": {"status": "died", "strata": "g"}}
    assert errors(survival(), {"b": 0.4}, "time ~ a * b", PHReg, **options) < 3


def test_an_ordinary_imputation_for_cox_uses_the_cumulative_hazard():
    frame = survival(400)
    curve = SurvfuncRight(frame["time"], frame["died"])
    steps = np.r_[0, np.cumsum(curve.n_events / curve.n_risk)]
    hazard = steps[np.searchsorted(curve.surv_times, frame["time"], "right")]
    gaps = hide(frame.assign(b=hazard), {"b": 0.3})
    model = MICE(
        "time ~ a + b",
        PHReg,
        MICEData(gaps, method="norm", rng=1, rules=False),
        init_kwds={"status": "died"},
        compatible=False,
    )
    np.testing.assert_allclose(model.generate(1)[0]["b"], hazard, atol=0.01)


def test_the_draws_follow_the_closed_form_posterior():
    """With b ~ N(a / 2, 1) and y ~ N(a + (1 + a) b, 1), b given a and y is normal."""
    frame = hide(product(8000), {"b": 0.2})
    sets = MICE("y ~ a * b", OLS, MICEData(frame, method="norm", rng=1)).generate(1)
    rows = frame[frame["b"].isna()]
    slope = 1 + rows["a"]
    precision = 1 + slope**2
    mean = (rows["a"] / 2 + slope * (rows["y"] - rows["a"])) / precision
    assert stats.kstest((draws(sets, "b")[:, 0] - mean) * np.sqrt(precision), "norm").pvalue > 0.01


def test_a_derived_square_counts_as_one():
    frame, rng = covariates()
    full = frame.assign(y=frame["b"] ** 2 + rng.normal(size=3000))
    data = MICEData(hide(full, {"b": 0.4}), method="norm", rng=1)
    data.set_derived("b2", "b ** 2")
    assert MICE("y ~ b + b2", OLS, data).fit(None, 3).params["b2"] == pytest.approx(1, abs=0.07)
    assert "b2" in " ".join(MICE("y ~ b + b2", OLS, data.generate(2), compatible=False).fit().notes)


def test_a_copy_of_the_outcome_does_not_undo_it():
    full = product().assign(wage=lambda d: np.exp(d["y"] / 5))
    assert errors(full, {"b": 0.4}, "y ~ a * b") < 3


def test_an_incomplete_outcome_is_imputed_with_the_formulas_terms():
    assert errors(product(), {"y": 0.4}, "y ~ a * b") < 3


def test_bounds_hold_and_delta_does_not_accumulate():
    frame, sets = hide(product(1500), {"b": 0.4}), []
    for settings in ({}, {"delta": 1.0}, {"bounds": (0, None)}):
        data = MICEData(frame, rng=1)
        data.set_imputer("b", method="norm", **settings)
        sets.append(draws(MICE("y ~ a * b", OLS, data).generate(2, 8), "b"))
    assert (sets[1] - sets[0]).mean() == pytest.approx(1, abs=0.08)
    assert sets[2].min() > 0


def test_a_delta_does_not_drive_apart_two_covariates_that_are_missing_together():
    frame, rng = covariates(1500)
    frame["y"] = frame.eval("a + b + 0.3 * a * b") + rng.normal(size=1500) / 4
    frame.loc[rng.random(1500) < 0.3, ["a", "b"]] = np.nan
    means = []
    for delta in (None, 0.5):
        data = MICEData(frame, method="norm", rng=1)
        data.set_imputer("b", delta=delta)
        sets = MICE("y ~ a * b", OLS, data).generate(2, 8)
        means.append([draws(sets, name).mean() for name in "ab"])
    np.testing.assert_allclose(np.diff(means, axis=0)[0], [0, 0.5], atol=0.05)


def test_the_summary_says_what_was_done_and_the_settings_stay():
    data = MICEData(hide(product(300), {"b": 0.3}), method="norm", rng=1)
    plan = repr(data.plan)

    def told(formula, source=data, model=OLS, **options):
        return " ".join(MICE(formula, model, source, **options).fit(None, 2).notes)

    assert told("y ~ a * b") == "Imputed compatibly with the model y ~ a * b: b."
    assert repr(data.plan) == plan
    assert told("y ~ a + b") == told("y ~ a * w + b") == ""
    assert "Imputed compatibly" in told("y ~ a + b", compatible=True)
    doubt = "may be biased, most likely towards zero: a:b."
    assert doubt in told("y ~ a * b", compatible=False)
    assert doubt in told("y ~ a * b", data.generate(2), compatible=False)
    unknown = told("y ~ a * b", model=type("Own", (OLS,), {}))
    assert doubt in unknown and "no working model for Own" in unknown
    made = MICE("y ~ b * a", OLS, data).generate(2)
    assert "may be biased" not in told("y ~ a * b", made)
    assert "zero: b:w." in told("y ~ a * b + b:w", made)
    assert "zero: a:b." in told("w ~ a * b", made)


@pytest.mark.parametrize(
    ("right", "curved"),
    [
        ("x + C(g) + center(z)", []),
        ("I(x / 100 - 2 * z) + Q('a b')", []),
        ("I((x - x.mean()) / x.std()) + z.astype(float)", []),
        ("np.log(x + 1) + z", []),
        ("np.log(x) + x", ["np.log(x)"]),
        ("np.exp(x) + np.log(4 - z)", ["np.exp(x)", "np.log(4 - z)"]),
        ("np.sqrt(np.abs(x)) + np.sqrt(np.abs(signed))", ["np.sqrt(np.abs(signed))"]),
        ("x * g", ["x:g"]),
        ("I(x * z) + I(1 / z) + I(x > 2)", ["I(x * z)", "I(1 / z)", "I(x > 2)"]),
        ("cr(x, df=3) + np.power(z, 2)", ["cr(x, df=3)", "np.power(z, 2)"]),
    ],
)
def test_which_terms_are_curved(right, curved):
    frame = pd.DataFrame(dict.fromkeys(["y", "x", "z", "g", "a b"], np.linspace(0.1, 3, 30)))
    frame["signed"] = frame["x"] - 1
    spec = specify(f"y ~ {right}", OLS, frame)
    assert list(curved_terms(spec.terms, list(frame), {}, spec.names, frame.get)) == curved


@pytest.mark.parametrize("name", ["scale", "center"])
def test_a_callers_function_is_judged_by_its_values_and_not_its_name(name):
    frame = pd.DataFrame(dict.fromkeys(["y", "x"], np.linspace(0.1, 3, 30)))
    for function, curved in (np.square, [f"{name}(x)"]), (np.negative, []):
        spec = specify(f"y ~ {name}(x)", OLS, frame, names={name: function})
        assert list(curved_terms(spec.terms, list(frame), {}, spec.names, frame.get)) == curved


def test_no_note_asks_for_compatible_draws_of_a_time_at_risk():
    frame, rng = covariates(300)
    frame = hide(frame.assign(dead=1.0 * (rng.random(300) < 0.3)), {"w": 0.2}, 1)
    sets = MICEData(frame, method="pmm", rng=1).generate(2)
    rate = {"family": families.Poisson(), "exposure": "w"}
    assert "compatibly" not in " ".join(MICE("dead ~ a", GLM, sets, init_kwds=rate).fit().notes)


@pytest.mark.parametrize("kind", ["share", "rate"])
def test_sets_that_lack_a_product_are_refused_for_counts_of_unequal_size(kind):
    frame, rng = covariates(1500)
    size, index = np.exp(rng.uniform(2, 7, 1500)).round(), 0.3 * frame["a"] * frame["b"]
    y = rng.binomial(size.astype(int), expit(index - 1))
    frame = hide(
        frame.assign(y=y, rest=size - y, size=size)[["a", "b", "y", "rest", "size"]], {"a": 0.4}, 1
    )
    sets = MICEData(frame, method="norm", rng=1).generate(2)
    formula, init_kwds = {
        "share": ("y + rest ~ a * b", {"family": families.Binomial()}),
        "rate": ("y ~ a * b", {"family": families.Poisson(), "exposure": "size"}),
    }[kind]
    with pytest.raises(SettingError, match="a:b"):
        MICE(formula, GLM, sets, init_kwds=init_kwds).fit()


def test_a_product_in_one_subset_is_not_one_in_all_rows():
    data = MICEData(hide(product(1500), {"b": 0.4}, 1), method="norm", rng=1)
    parts = [
        MICE("y ~ a * b", OLS, data, init_kwds={"subset": f"w {op} 1.3"}) for op in ("<", ">=")
    ]
    with pytest.raises(SettingError, match="a:b"):
        MICE("y ~ a * b", OLS, data.generate(2, analyses=[parts[0], "y ~ a + b"])).fit()
    results = MICE("y ~ a * b", OLS, data.generate(2, analyses=parts)).fit()
    assert abs(results.params["a:b"] - 1) < 0.1


def test_an_outcome_in_the_index_predicts():
    frame, rng = covariates(1000)
    frame = hide(frame.assign(y=2 * frame["a"] + rng.normal(size=1000)), {"a": 0.4}, 1)
    results = MICE("y ~ a", OLS, MICEData(frame.set_index("y"), method="norm", rng=1)).fit(2, 3)
    assert abs(results.params["a"] - 2) < 0.1


def test_a_flag_of_a_number_does_not_stand_in_for_the_number():
    frame, rng = covariates(1500)
    frame = frame[["a", "b"]].assign(y=frame["a"] + frame["b"] + rng.normal(0, 0.5, 1500))
    data = MICEData(hide(frame, {"a": 0.4}, 1), method="norm", rng=1)
    data.set_derived("high", "y > 0")
    both = data.generate(3, analyses=["high ~ a * b", "y ~ a + b"])
    assert abs(MICE("y ~ a + b", OLS, both).fit().params["a"] - 1) < 0.07
    flag_only = data.generate(2, analyses="high ~ a * b")
    assert "without" not in " ".join(MICE("high ~ a * b", Logit, flag_only).fit().notes)
    with pytest.raises(SettingError, match="a without the variable y"):
        MICE("y ~ a + b", OLS, flag_only).fit()


def test_two_arrays_of_weights_both_enter_the_imputation():
    frame, rng = covariates(300)
    data = MICEData(hide(frame.assign(y=rng.normal(size=300)), {"y": 0.3}, 1), method="norm")
    analyses = [MICE("y ~ a", WLS, data, init_kwds={"weights": w}) for w in rng.random((2, 300))]
    one, both = (data._run(own, None).plan.steps[0].main for own in (analyses[:1], analyses))
    assert len(both.predictors.terms) == 2 * len(one.predictors.terms) > 0


def two_waves(rng):
    x, z, noise = rng.normal(size=(3, 1200))
    frame = pd.DataFrame({"id": np.arange(1200) // 2, "t": np.arange(1200) % 2, "x": x, "z": z})
    return hide(frame.assign(y=x + z + x * z + noise / 2), {"x": 0.4})


@pytest.mark.parametrize("analyses", [["y ~ x * z", "y ~ x * z + lag(z)"], ["y ~ x * z + lag(x)"]])
def test_rows_that_lack_the_wave_of_a_lag_are_still_drawn_with_their_outcome(rng, analyses):
    data = MICEData(two_waves(rng), groups="id", time="t", method="norm", rng=1)
    pooled = MICE("y ~ x * z", OLS, data.generate(2, 4, analyses=analyses)).fit()
    assert pooled.params[["x", "x:z"]].tolist() == pytest.approx([1, 1], abs=0.07)


def test_sets_for_an_analysis_with_a_lag_serve_it_in_a_subgroup(rng):
    data = MICEData(two_waves(rng), groups="id", time="t", method="norm", rng=1)
    sets = data.generate(2, 4, analyses=[formula := "y ~ x * z + lag(z)"])
    pooled = MICE(formula, OLS, sets, init_kwds={"subset": "id < 400"}).fit()
    assert pooled.params["x:z"] == pytest.approx(1, abs=0.1)


def test_so_are_rows_in_which_another_analysis_s_covariate_has_no_value(rng):
    frame = two_waves(rng).drop(columns="id").rename(columns={"t": "works"})
    frame["tenure"] = np.where(frame["works"], rng.normal(size=1200), np.nan)
    data = MICEData(frame, method="norm", rng=1)
    workers = MICE("y ~ x * z + tenure", OLS, data, init_kwds={"subset": "works == 1"})
    pooled = MICE("y ~ x * z", OLS, data.generate(2, 4, analyses=["y ~ x * z", workers])).fit()
    assert pooled.params[["x", "x:z"]].tolist() == pytest.approx([1, 1], abs=0.07)


def test_a_term_at_two_values_of_the_caller_s_is_two_terms(rng):
    x, z, noise = rng.normal(size=(3, 1500))
    frame = hide(pd.DataFrame({"y": 3 * (x > 1) + z + noise, "x": x, "z": z}), {"x": 0.4})
    data, formula = MICEData(frame, method="norm", rng=1), "y ~ I(x > cut) + z"

    def at(cut, data):
        return MICE(formula, OLS, data)

    with pytest.raises(SettingError, match="without the term"):
        at(1, at(-1, data).generate(2)).fit()
    both = data.generate(3, analyses=[at(-1, data), at(1, data)])
    assert at(1, both).fit().params.iloc[1] == pytest.approx(3, abs=0.2)


def test_a_term_depends_only_on_the_part_of_a_caller_s_value_that_it_reads(rng):
    x, z, noise = rng.normal(size=(3, 1500))
    frame = hide(pd.DataFrame({"y": 3 * (x > 1) + z + noise, "x": x, "z": z}), {"x": 0.4})
    formula, chosen = "y ~ I(x > chosen['cut']) + I(z - frame.z.mean())", {"cut": 1}
    sets = MICE(formula, OLS, MICEData(frame, method="norm", rng=1)).generate(3)
    chosen["title"], frame["label"] = "Table 1", "a"
    assert MICE(formula, OLS, sets).fit().params.iloc[1] == pytest.approx(3, abs=0.2)
    chosen["cut"] = -1
    with pytest.raises(SettingError, match="without the term"):
        MICE(formula, OLS, sets).fit()
