"""Ready-made sets, and the analyses that they do and do not suit."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from linearmodels import IV2SLS, PanelOLS
from pyfixest import feols, fepois
from scipy import special
from statsmodels.api import GLM, OLS, WLS, Poisson, families
from statsmodels.miscmodels.ordinal_model import OrderedModel

from supermice import MICE, Imputations, MICEData, Survey
from supermice.exceptions import SettingError
from tests.engine.frames import hide

RNG = np.random.default_rng(0)
FULL = pd.DataFrame(RNG.normal(size=(1200, 4)), columns=["a", "b", "y", "v"]).eval(
    "y = a + b + a * b + y\nv = 0.7 * b ** 2 + v"
)


@pytest.fixture(scope="module")
def plain():
    return MICEData(hide(FULL, {"b": 0.4}), method="norm", rng=1).generate(4)


@pytest.mark.parametrize(
    "change", [lambda s: s, lambda s: s[1:], lambda s: s.transform(pd.DataFrame.copy)]
)
def test_sets_that_lack_a_term_are_refused_with_the_call_that_mends_it(plain, change):
    with pytest.raises(SettingError, match=r"(?s)a:b.*analyses="):
        MICE("y ~ a * b", OLS, change(plain)).fit()
    assert MICE("y ~ a * b", OLS, change(plain), compatible=False).fit().params["a:b"] < 0.8


def test_a_term_that_cannot_matter_is_accepted(plain):
    assert MICE("v ~ a + b + a:b", OLS, plain).fit().params["a:b"] == pytest.approx(0, abs=0.15)


def test_one_run_suits_a_table_of_specifications():
    table = ["y ~ a + b", "y ~ a * b", "v ~ b + I(b ** 2)"]
    sets = MICEData(hide(FULL, {"b": 0.4}), rng=1).generate(5, analyses=table)
    for formula in table:
        result = MICE(formula, OLS, sets).fit()
        assert ((result.params - smf.ols(formula, FULL).fit().params).abs() < 2 * result.bse).all()


def test_sets_that_lack_the_weights_or_the_clusters_are_refused():
    school, heavy = np.arange(1200) // 20, FULL["v"] > 1
    full = FULL.assign(school=school, w=1 + 9.0 * heavy, y=FULL["y"] + 3 * heavy + school % 7)
    frame = hide(full[["y", "a", "w", "school"]], {"y": 0.4})
    sets = MICEData(frame, exclude=["w", "school"], rng=1).generate(3)
    with pytest.raises(SettingError, match="without the weight w"):
        MICE("y ~ a", WLS, sets, init_kwds={"weights": "w"}).fit()
    with pytest.raises(SettingError, match="school"):
        MICE(
            "y ~ a", OLS, sets, fit_kwds={"cov_type": "cluster", "cov_kwds": {"groups": "school"}}
        ).fit()


def interaction(frame):
    return smf.ols("y ~ a * b", frame).fit()


def test_the_formula_inside_a_function_is_imputed_for(plain):
    results = MICE(interaction, data=hide(FULL, {"b": 0.4}), rng=1).fit(n_imputations=5)
    assert results.params["a:b"] == pytest.approx(interaction(FULL).params["a:b"], abs=0.06)
    assert "Imputed compatibly with the model y ~ a + b + a:b: b." in results.notes
    with pytest.raises(SettingError, match="a:b"):
        MICE(interaction, data=plain).fit()
    assert MICE(interaction, data=plain, compatible=False).fit().params["a:b"] < 0.8


@pytest.mark.parametrize(
    ("formula", "change"),
    [
        ("y ~ a * c", lambda own: own.eval("c = v")),
        ("c ~ a + b", lambda own: own.eval("c = y + 1")),
        ("y ~ a * np.log(b)", lambda own: own.query("b > 0")),
        ("y ~ a * double(b)", lambda own: own),
    ],
)
def test_a_function_may_fit_columns_rows_and_names_of_its_own(plain, formula, change):
    def analysis(frame):
        def double(values):
            return 2 * values

        return smf.ols(formula, change(frame)).fit()

    expected = np.mean([analysis(frame).params for frame in plain], axis=0)
    np.testing.assert_allclose(MICE(analysis, data=plain).fit().params, expected)


@pytest.mark.parametrize(
    "analysis",
    [
        lambda own: IV2SLS.from_formula("y ~ 1 + a * b", own).fit(),
        lambda own: feols("y ~ a * b", own),
        lambda own: interaction(own.set_index("v")),
        lambda own: smf.ols("y ~ a * b + before", own.assign(before=own["a"].shift())).fit(),
    ],
)
def test_so_is_that_of_another_package_or_frame(analysis):
    data = MICEData(hide(FULL, {"b": 0.4}), method="norm", rng=1)
    result = MICE(analysis, data=data).fit(n_imputations=5)
    assert result.params["a:b"] == pytest.approx(interaction(FULL).params["a:b"], abs=0.06)


@pytest.mark.parametrize("condition", ["a > -0.5", "b > -1"])
def test_so_is_one_that_it_fits_to_some_of_the_rows(plain, condition):
    def analysis(frame):
        return interaction(frame.query(condition).sort_values("v"))

    data = MICEData(hide(FULL, {"b": 0.4}), method="norm", rng=1)
    result = MICE(analysis, data=data).fit(n_imputations=5)
    assert abs(result.params["a:b"] - analysis(FULL).params["a:b"]) < 1.5 * result.bse["a:b"]
    with pytest.raises(SettingError, match="a:b"):
        MICE(analysis, data=plain).fit()


@pytest.mark.parametrize(
    ("formula", "made"),
    [("y ~ a * C(b)", "b = b > 0"), ("y ~ a + b + c", "c = a * b"), ("c ~ a * b", "c = y + 1")],
)
def test_a_product_of_a_functions_own_columns_is_imputed_for(plain, formula, made):
    def analysis(frame):
        return smf.ols(formula, frame.eval(made)).fit()

    with pytest.raises(SettingError, match=r"without the term (a:|I\(a \* b)"):
        MICE(analysis, data=plain).fit()
    data = MICEData(hide(FULL, {"b": 0.4}), method="norm", rng=1)
    pooled, complete = MICE(analysis, data=data).fit(None, 4), analysis(FULL)
    assert pooled.params.iloc[-1] == pytest.approx(complete.params.iloc[-1], abs=0.12)
    assert MICE(analysis, data=data.generate(2, analyses=["y ~ a * b"])).fit().n_imputations == 2


@pytest.mark.parametrize("told", ["y ~ a * b", "y ~ a + b + I(a * b)"])
@pytest.mark.parametrize("factors", ["p = a\nq = b", "p = a - a.mean()\nq = b - b.mean()"])
def test_a_product_made_afterwards_is_refused_unless_it_was_imputed_for(plain, factors, told):
    def fit(sets):
        sets = sets.transform(lambda frame: frame.eval(f"{factors}\npq = p * q"))
        return MICE("y ~ p + q + pq", OLS, sets).fit()

    with pytest.raises(SettingError, match=r"Write I\(a \* b\) in the formula"):
        fit(plain)
    data = MICEData(hide(FULL, {"b": 0.4}), method="norm", rng=1)
    assert fit(data.generate(4, analyses=told)).params["pq"] > 0.9


def test_an_interaction_of_a_flag_made_afterwards_is_refused_unless_it_was_imputed_for(plain):
    def flagged(frame):
        return frame.assign(high=frame["b"] > 0)

    def fit(sets):
        return MICE("y ~ a * high", OLS, sets.transform(flagged)).fit()

    with pytest.raises(SettingError, match="a:high reads a column that was computed after"):
        fit(plain)
    with pytest.raises(SettingError, match=r"a:I\(1 \* \(b >= 0.0\)\)"):
        MICE(lambda frame: smf.ols("y ~ a * high", flagged(frame)).fit(), data=plain).fit()
    assert MICE("y ~ a + high", OLS, plain.transform(flagged)).fit().nobs == len(FULL)
    data = MICEData(hide(FULL, {"b": 0.4}), method="norm", rng=1)
    complete = smf.ols("y ~ a * high", flagged(FULL)).fit().params
    assert fit(data.generate(4, analyses="y ~ a * b")).params.to_numpy() == pytest.approx(
        complete.to_numpy(), abs=0.15
    )


def test_sets_imputed_within_groups_suit_the_groups_slopes_of_a_later_column():
    frame = hide(FULL, {"b": 0.4}).assign(side=FULL["a"] > 0, label=FULL["a"] <= 0)
    data = MICEData(frame, method="norm", rng=1)
    data.set_imputer("b", by="label")
    sets = data.generate(4).transform(lambda own: own.assign(twice=2 * own["b"]))
    complete = smf.ols("y ~ side * twice", frame.assign(twice=2 * FULL["b"])).fit().params
    pooled = MICE("y ~ side * twice", OLS, sets).fit().params
    assert pooled.to_numpy() == pytest.approx(complete.to_numpy(), abs=0.1)


def test_a_count_that_a_function_recodes_to_a_flag_is_not_taken_for_the_count(rng):
    frame = pd.DataFrame({"x": rng.poisson(2.5, 900), "z": rng.normal(size=900)})
    frame["y"] = 2 * (frame["x"] > 2) * frame["z"] + rng.normal(size=900)
    data = MICEData(hide(frame, {"x": 0.4}), method="pmm", rng=1)
    flagged = MICE(lambda d: smf.ols("y ~ x * z", d.assign(x=1.0 * (d.x > 2))).fit(), data=data)
    assert flagged.fit(None, 3).params["x:z"] == pytest.approx(2, abs=0.2)


def test_a_power_made_afterwards_is_refused(rng):
    a, errors = rng.normal(size=(2, 800))
    frame = hide(pd.DataFrame({"y": a**3 + errors, "a": a}), {"a": 0.4})
    sets = MICEData(frame, method="norm", rng=1).generate(2)
    with pytest.raises(SettingError, match=r"Write I\(a \*\* 3\) in"):
        MICE("y ~ a + p", OLS, sets.transform(lambda own: own.eval("p = a ** 3"))).fit()
    assert MICE("y ~ a", OLS, sets, compatible=np.False_).compatible is False


def test_a_product_of_a_column_that_cannot_be_read_is_refused(plain):
    with pytest.raises(SettingError, match="own making"):
        MICE(lambda d: smf.ols("y ~ a * c", d.assign(c=d.b.rank())).fit(), data=plain).fit()


@pytest.mark.parametrize(
    "fit",
    [
        lambda frame: feols("ly ~ lx | state", frame),
        lambda frame: smf.ols("ly ~ lx + C(state)", frame).fit(),
        lambda frame: PanelOLS.from_formula(
            "ly ~ lx + EntityEffects", frame.set_index(["state", np.arange(len(frame))])
        ).fit(),
    ],
)
def test_logarithms_that_a_function_takes_keep_their_fixed_effects(rng, fit):
    def analysis(frame):
        return fit(frame.assign(ly=np.log(frame["y"]), lx=np.log(frame["x"])))

    full = grouped(rng, 100).eval("y = exp(y / 2)\nx = exp(x / 2)")
    pooled = MICE(analysis, data=hide(full, {"x": 0.3}), rng=1).fit(None, 3)
    complete = MICE(analysis, data=[full, full]).fit()
    assert abs(pooled.params["lx"] - complete.params["lx"]) < 2 * complete.bse["lx"]


def test_effects_in_the_outcome_alone_refuse_sets_whose_covariate_lacks_them(rng):
    x, errors = rng.normal(size=(2, 1200))
    state = rng.permutation(1200) // 6
    full = pd.DataFrame({"y": x + 3 * rng.normal(size=200)[state] + errors, "x": x, "s": state})
    sets = MICEData(hide(full, {"x": 0.3}), method="norm", rng=1).generate(2)
    with pytest.raises(SettingError, match="x without the cluster s"):
        MICE("y ~ x | s", feols, sets).fit()
    sets = sets.transform(lambda frame: frame.assign(twice=2 * frame["x"]))
    with pytest.raises(SettingError, match="twice without the cluster s"):
        MICE("y ~ twice | s", feols, sets).fit()


def test_sets_that_lack_an_outcome_s_cut_are_refused(rng):
    treated, errors = rng.integers(2, size=3000), rng.normal(size=3000)
    y = (rng.random(3000) < 0.5 + 0.35 * treated) * np.exp(4 - 2 * treated + errors)
    data = MICEData(hide(pd.DataFrame({"y": y, "k": treated}), {"y": 0.4}, 1), rng=1)
    with pytest.raises(SettingError, match="y without the cut"):
        MICE("I(1 * (y > 0)) ~ k", OLS, data.generate(2)).fit()
    sets = data.generate(4, analyses=["I(1 * (y > 0)) ~ k", "y ~ k"])
    assert MICE("I(1 * (y > 0)) ~ k", OLS, sets).fit().params["k"] == pytest.approx(0.35, abs=0.05)


def test_grouped_sets_with_no_analysis_suit_one_in_a_skewed_column_s_own_units(rng):
    state, w = np.arange(800) // 8, rng.lognormal(size=800)
    full = pd.DataFrame({"y": w / 2 + rng.normal(size=100)[state] + rng.normal(size=800), "w": w})
    y = full["y"].mask(rng.random(800) < special.expit(np.log(w) - 0.5))
    sets = MICEData(full.assign(y=y, g=state), groups="g", rng=1).generate(5)
    assert MICE("y ~ w", OLS, sets).fit().params["w"] == pytest.approx(0.5, abs=0.09)


def test_right_sets_are_not_refused_for_a_cut_a_trend_or_groups_with_no_effect(rng):
    (x, errors), age, g = (
        rng.normal(size=(2, 2000)),
        rng.integers(18, 65, 2000),
        np.arange(2000) // 5,
    )
    full = pd.DataFrame({"y": x + (age - 40) / 15 + errors, "x": x, "age": age, "g": g})
    frame = full.assign(y=full["y"].mask(rng.random(2000) < special.expit(1.5 * x - 0.8)))
    sets = MICEData(frame, rng=1).generate(3)
    assert not MICE("I(1 * (y > 1)) ~ x + age", sm.Logit, sets).fit().notes
    assert not MICE("y ~ x + C(age)", OLS, sets).fit().notes
    assert not MICE("y ~ x + age | g", feols, sets).fit().notes


def test_a_flag_that_a_function_makes_keeps_its_direction(rng):
    x, w, errors = rng.normal(size=(3, 900))
    frame = hide(pd.DataFrame({"y": 2 * (x < 0) * w + errors, "x": x, "w": w}), {"x": 0.4})
    model = MICE(
        lambda d: smf.ols("y ~ low:w", d.assign(low=1 * (d.x < 0))).fit(), data=frame, rng=1
    )
    (asked,) = model.fit(None, 2).imputations.record.analyses
    assert "x < 0.0" in asked.formula


def test_grouped_sets_with_no_analysis_suit_one_in_logarithms(rng):
    full, formula = (
        grouped(rng, 100).eval("y = exp(y)\nx = exp(x)"),
        "np.log(y) ~ np.log(x) | state",
    )
    sets = MICEData(hide(full, {"y": 0.3}), groups="state", rng=1).generate(3)
    pooled, complete = (MICE(formula, feols, own).fit() for own in (sets, [full, full]))
    assert abs(pooled.params - complete.params).item() < 2 * complete.bse.item()


@pytest.mark.parametrize("most", [1, 6])
def test_a_function_may_top_code_a_column_that_shares_a_variable_s_name(rng, most):
    visits = np.arange(3)  # noqa: F841
    full = FULL.assign(visits=rng.poisson(2.5, len(FULL)))

    def analysis(frame):
        return smf.ols(
            "y ~ a * b + visits", frame.assign(visits=frame["visits"].clip(0, most))
        ).fit()

    pooled = MICE(analysis, data=MICEData(hide(full, {"b": 0.4}), method="norm", rng=1)).fit(
        None, 3
    )
    assert pooled.params["a:b"] == pytest.approx(analysis(full).params["a:b"], abs=0.08)


def test_a_function_s_subset_is_found_beside_a_top_coded_column(rng):
    x, z, side, other, errors = rng.normal(size=(5, 900))
    y = (1 + 1.5 * np.sign(side)) * x * z + x + errors / 2
    full = pd.DataFrame({"y": y, "x": x, "z": z, "side": side, "other": (3 * other).round()})

    def analysis(frame):
        rows = frame[frame["side"] > 0]
        return smf.ols("y ~ x * z", rows.assign(other=rows["other"].clip(upper=5))).fit()

    data = MICEData(hide(full, {"x": 0.4}), method="norm", rng=1)
    assert MICE(analysis, data=data).fit(None, 3).params["x:z"] == pytest.approx(2.5, abs=0.15)


def grouped(rng, count):
    state = rng.integers(count, size=1000)
    effects, others = rng.normal(size=(2, count))[:, state]
    x = effects + others + rng.normal(size=1000)
    y = x + 3 * effects + rng.normal(size=1000)
    return pd.DataFrame({"y": y, "x": x, "state": state, "year": np.arange(1000) % 4})


@pytest.mark.parametrize(("name", "count"), [("y", 50), ("x", 50), ("x", 200), ("y", 12)])
def test_sets_that_took_a_factor_for_a_number_are_refused(rng, name, count):
    sets = MICEData(hide(grouped(rng, count), {name: 0.3}), method="pmm", rng=1).generate(2)
    with pytest.raises(SettingError, match=f"{name} without the factor state"):
        MICE("y ~ x + C(state)", OLS, sets).fit()


@pytest.mark.parametrize("factor", ["state", "year"])
def test_a_few_levels_that_the_method_told_apart_or_that_say_nothing_are_accepted(rng, factor):
    full = grouped(rng, 4)
    sets = MICEData(hide(full, {"y": 0.3}), rng=1).generate(5)
    pooled = MICE(f"y ~ x + C({factor})", OLS, sets).fit()
    complete = smf.ols(f"y ~ x + C({factor})", full).fit()
    assert not pooled.notes
    assert ((pooled.params - complete.params).abs() < 2 * complete.bse).all()


@pytest.mark.parametrize(
    "analysis",
    [
        lambda frame: smf.ols("y ~ x + C(state)", frame).fit(),
        lambda frame: smf.gee(
            "y ~ x", "state", frame, cov_struct=sm.cov_struct.Exchangeable()
        ).fit(),
        lambda frame: feols("y ~ x | state", frame),
        lambda frame: PanelOLS.from_formula(
            "y ~ x + EntityEffects", frame.set_index(["state", np.arange(len(frame))])
        ).fit(),
    ],
)
def test_a_function_s_groups_are_read_from_its_fit(rng, analysis):
    full = grouped(rng, 60)
    pooled = MICE(analysis, data=hide(full, {"y": 0.3}), rng=1).fit(None, 4)
    complete = MICE(analysis, data=[full, full]).fit()
    assert abs(pooled.params["x"] - complete.params["x"]) < 2 * complete.bse["x"]


def test_a_function_s_clusters_and_weights_are_found_in_any_order_of_its_rows(rng):
    def analysis(frame):
        rows = frame.sort_values("size")
        model = smf.wls("y ~ x", rows, weights=rows["size"] / 7)
        return model.fit(cov_type="cluster", cov_kwds={"groups": rows["state"]})

    full = grouped(rng, 60).assign(size=rng.lognormal(size=1000))
    pooled = MICE(analysis, data=hide(full, {"y": 0.3}), rng=1).fit(None, 2)
    (asked,) = pooled.imputations.record.analyses
    assert (asked.weights, asked.groups) == (("size",), ("state",))


def test_a_function_may_compute_tiny_weights_beside_a_column_of_lists(rng):
    frame = hide(grouped(rng, 4), {"y": 0.3}).assign(
        tags=[[1]] * 1000, size=rng.gamma(9, size=1000)
    )
    sets = MICEData(frame, method="norm", rng=1, passthrough=["tags"], exclude=["x"]).generate(2, 1)
    tiny, plain = (
        MICE(lambda own, k=k: smf.wls("y ~ 1", own, weights=k / own["size"]).fit(), data=sets).fit()
        for k in (1e-9, 1)
    )
    assert tiny.params.to_numpy() == pytest.approx(plain.params.to_numpy())


def test_by_on_another_column_does_not_vouch_for_a_later_interaction(rng):
    x, w, errors = rng.normal(size=(3, 800))
    g = np.arange(800) % 2
    full = pd.DataFrame({"y": 3 * (x > 0) * g + errors, "x": x, "g": g, "w": w})
    data = MICEData(hide(full, {"x": 0.4, "w": 0.05}), method="norm", rng=1)
    data.set_imputer("w", by="g")
    sets = data.generate(2, 2).transform(lambda frame: frame.assign(h=1 * (frame["x"] > 0)))
    with pytest.raises(SettingError, match="computed after the imputation"):
        MICE("y ~ h * g", OLS, sets).fit()


def test_listwise_deletion_knows_the_gaps_of_a_centered_column(tmp_path):
    frame = hide(FULL, {"b": 0.4, "v": 0.2})
    sets = MICEData(frame, method="norm", rng=1).generate(2, 1)
    sets.transform(lambda own: own.eval("b = b - b.mean()")).save(tmp_path / "sets.smi")
    results = MICE("y ~ b", OLS, Imputations.load(tmp_path / "sets.smi")).fit()
    assert results.listwise().nobs == frame["b"].count()


def test_sets_that_were_not_made_for_a_rate_model_say_so(rng):
    frame = pd.DataFrame({"x": rng.normal(size=300), "years": rng.lognormal(size=300)})
    frame["y"] = rng.poisson(frame["years"] * np.exp(frame["x"]))
    data = MICEData(hide(frame, {"x": 0.4}), method="norm", rng=1)

    def model(source):
        return MICE("y ~ x", Poisson, source, init_kwds={"exposure": "years"}, fit_kwds={"disp": 0})

    assert "not made for this model's lags, rates" in " ".join(model(data.generate(2)).fit().notes)
    assert "not made for" not in " ".join(model(model(data).generate(2)).fit().notes)
    without_exposure = data.generate(2, analyses=[MICE("y ~ x", Poisson, data)])
    assert "not made for" in " ".join(model(without_exposure).fit().notes)


@pytest.mark.parametrize("family", ["poisson", "fepois", "binomial", "ordinal"])
def test_a_function_is_imputed_for_with_its_own_likelihood(family):
    rng, frame = np.random.default_rng(1), FULL[["a", "b"]].copy()
    index, size = 0.3 * frame.a + 0.3 * frame.b + 0.4 * frame.a * frame.b, rng.integers(1, 30, 1200)
    frame["y"] = {
        "binomial": rng.binomial(size, special.expit(index)) / size,
        "ordinal": np.digitize(3 * index + rng.logistic(size=1200), [-1, 1]),
    }.get(family, rng.poisson(size * np.exp(index)))
    frame = hide(frame.assign(n=size, log_n=np.log(size)), {"b": 0.4})
    frame = frame.drop(columns="n" if family == "fepois" else "log_n")
    model_class, fixed, columns = {
        "poisson": (GLM, {"family": families.Poisson()}, {"exposure": "n"}),
        "fepois": (fepois, {"offset": "log_n"}, {}),
        "binomial": (GLM, {"family": families.Binomial()}, {"var_weights": "n"}),
        "ordinal": (OrderedModel, {"distr": "logit"}, {}),
    }[family]

    def analysis(own):
        if model_class is fepois:
            return fepois("y ~ a * b", own, **fixed)
        given = {key: own[name] for key, name in columns.items()}
        return model_class.from_formula("y ~ a * b", own, **fixed, **given).fit(disp=False)

    ours, stated = (
        MICE(*call, data=MICEData(frame, method="norm", rng=1), **options).fit(n_imputations=8)
        for call, options in [
            ([analysis], {}),
            (["y ~ a * b", model_class], {"init_kwds": fixed | columns}),
        ]
    )
    truth = 1.2 if family == "ordinal" else 0.4
    assert abs(ours.params["a:b"] - truth) < 3 * stated.bse["a:b"]
    assert abs(ours.params["a:b"] - stated.params["a:b"]) < stated.bse["a:b"]


def test_an_outcome_s_model_has_any_function_of_a_category_that_predicts_it(rng):
    speed = rng.choice(["slow", "fast", "faster"], 400)
    y = 3.0 * (speed != "slow") + rng.normal(size=400)
    frame = pd.DataFrame({"y": np.where(rng.random(400) < 0.5, np.nan, y), "speed": speed})
    sets = MICE(
        formula := 'y ~ I((speed == "fast") | (speed == "faster"))', OLS, frame, rng=1
    ).generate(2)
    assert [term.factors for term in sets.record.columns["y"].terms] != []
    assert not MICE(formula, OLS, sets).fit().notes


def test_sets_that_lack_a_surveys_psus_or_an_exposure_are_refused():
    rng, psu = np.random.default_rng(0), np.arange(600) // 20
    time, hidden = np.exp(rng.normal(size=600)), rng.random(600) < 0.5
    counts = rng.poisson(3 * time * np.exp(0.5 * rng.normal(size=30)[psu]))
    frame = pd.DataFrame({"psu": psu, "time": time, "y": np.where(hidden, np.nan, counts)})
    rate = {"family": sm.families.Poisson(), "exposure": "time"}
    for left_out, arguments in (
        ("time", {"init_kwds": rate}),
        ("psu", {"survey": Survey(psu="psu")}),
    ):
        sets = MICEData(frame, method="pmm", exclude=left_out, rng=1).generate(2)
        with pytest.raises(SettingError, match=f"without the .* {left_out}"):
            MICE("y ~ 1", sm.GLM, sets, **arguments).fit()


def test_a_product_is_found_in_a_column_that_a_transform_wrote_over():
    x, z, noise = np.random.default_rng(0).normal(size=(3, 800))
    frame = pd.DataFrame({"x": np.where(np.arange(800) % 5 < 2, np.nan, x), "z": z, "xz": 0.0})
    sets = MICEData(frame.assign(y=x * z + noise), method="norm", rng=1).generate(2)
    with pytest.raises(SettingError, match="computed after"):
        MICE("y ~ x + z + xz", sm.OLS, sets.transform(lambda d: d.assign(xz=d.x * d.z))).fit()


def test_psus_that_are_numbered_within_strata_are_clusters_too():
    rng, unit = np.random.default_rng(0), np.arange(800) // 20
    y = np.where(rng.random(800) < 0.5, np.nan, rng.normal(size=40)[unit] + rng.normal(size=800))
    frame = pd.DataFrame({"stratum": unit // 2, "psu": unit % 2 + 1, "y": y})
    sets = MICEData(frame, method="pmm", rng=1).generate(2)
    with pytest.raises(SettingError, match="without the cluster psu"):
        MICE("y ~ 1", sm.OLS, sets, survey=Survey(strata="stratum", psu="psu")).fit()


def test_subsets_that_differ_in_a_variable_of_the_callers_are_two_subsets(rng):
    x, z, noise = rng.normal(size=(3, 1500))
    g = np.arange(1500) % 2
    frame = pd.DataFrame({"x": x, "z": z, "g": g, "y": (1.5 - 3 * g) * x * z + noise})
    frame["x"] = frame["x"].mask(rng.random(1500) < 0.4)

    def analysis(k, source=frame):
        return MICE("y ~ x * z", OLS, source, init_kwds={"subset": "g == k"})

    data = MICEData(frame, method="norm", rng=0)
    sets = data.generate(3, 5, analyses=[analysis(0), analysis(1)])
    assert analysis(1, sets).fit().params["x:z"] == pytest.approx(-1.5, abs=0.15)
    with pytest.raises(SettingError, match="would bias"):
        analysis(1, data.generate(2, 2, analyses=[analysis(0)])).fit()


def test_sets_made_without_counts_with_fixed_effects_say_so(rng):
    g, x = np.arange(180) // 6, rng.normal(size=180)
    frame = pd.DataFrame({"g": g, "x": x, "y": rng.poisson(np.exp(1 + x / 2))})
    frame["x"] = frame["x"].mask(rng.random(180) < 0.3)
    sets = MICEData(frame, groups="g", rng=1).generate(2, 2)
    assert "not imputed compatibly" in str(MICE("y ~ x | g", fepois, sets).fit().summary())


def test_an_interaction_that_shows_only_under_the_weights_is_refused(rng):
    x, z, noise = rng.normal(size=(3, 3000))
    heavy = np.arange(3000) % 4 == 0
    y = x + z + np.where(heavy, 0.6, -0.2) * x * z + noise / 2
    frame = hide(pd.DataFrame({"y": y, "x": x, "z": z, "w": 1 + 30.0 * heavy}), {"x": 0.4})
    sets = MICEData(frame, method="norm", rng=1).generate(3, 2)
    with pytest.raises(SettingError, match="without the term x:z"):
        MICE("y ~ x * z", WLS, sets, init_kwds={"weights": "w"}).fit()


def test_a_derived_logarithm_may_be_the_caller_s_own_function(rng):
    def logged(values):
        return np.log(values)

    x = rng.lognormal(size=1500)
    frame = hide(pd.DataFrame({"y": np.log(x) + rng.normal(size=1500), "x": x}), {"x": 0.4})
    data = MICEData(frame, rng=1)
    data.set_derived("lx", "logged(x)")
    assert MICE("y ~ lx", OLS, data.generate(3, 2)).fit().params["lx"] == pytest.approx(1, abs=0.1)


def test_uneven_weights_do_not_hide_an_interaction():
    for seed in range(6):
        rng = np.random.default_rng(seed)
        x, z, noise, w = rng.normal(size=(4, 1000))
        full = pd.DataFrame({"y": x + z + x * z / 4 + noise, "x": x, "z": z, "w": np.exp(1.5 * w)})
        sets = MICEData(hide(full, {"x": 0.4}), method="norm", rng=1).generate(2, 1)
        with pytest.raises(SettingError, match="without the term x:z"):
            MICE("y ~ x * z", WLS, sets, init_kwds={"weights": "w"}).fit()


def test_sets_without_the_cells_of_two_columns_are_refused(rng):
    a, b, x = np.arange(600) // 50, np.arange(600) % 3, rng.normal(size=600)
    y = x + rng.normal(0, 2, (12, 3))[a, b] + rng.normal(size=600)
    frame = hide(pd.DataFrame({"a": a, "b": b, "x": x, "y": y}), {"y": 0.4})
    sets = MICEData(frame, method="norm", rng=1).generate(2, 1)
    with pytest.raises(SettingError, match="without the cluster"):
        MICE("y ~ x | a^b", feols, sets).fit()


@pytest.mark.parametrize("term", ["g.astype('category')", "pd.Categorical(g)", "g.astype(str)"])
def test_sets_suit_a_factor_however_it_is_written(rng, term):
    g = rng.choice(list("uvw"), 300)
    frame = pd.DataFrame({"g": g, "y": 2 * (g == "u") + rng.normal(size=300)})
    sets = MICEData(hide(frame, {"g": 0.3}, 1), method="pmm", rng=1).generate(2)
    own, plain = (MICE(f"y ~ {code}", OLS, sets).fit().params for code in (term, "C(g)"))
    assert own.to_numpy() == pytest.approx(plain.to_numpy())


def test_cells_that_a_condition_fixes_do_not_count_as_imputed(rng):
    s, z = rng.random(1200) < 0.4, rng.normal(size=1200)
    x = s * rng.normal(1, 1, 1200)
    frame = pd.DataFrame({"s": s, "z": z, "x": x, "y": x * z + rng.normal(size=1200)})
    data = MICEData(frame.assign(x=frame["x"].mask(~s | (frame.index < 20))), rng=1)
    data.set_imputer("x", where="s", otherwise=0)
    own, complete = (
        MICE("y ~ x * z", OLS, data.generate(3)).fit(),
        smf.ols("y ~ x * z", frame).fit(),
    )
    assert own.params["x:z"] == pytest.approx(complete.params["x:z"], abs=complete.bse["x:z"])


def test_sets_that_blur_nearly_separated_classes_are_refused(rng):
    x, z = rng.normal(size=(2, 1200))
    frame = pd.DataFrame({"x": x, "z": z})
    for name, slope in ("sharp", 8), ("mild", 1):
        frame[name] = 1 * (rng.random(1200) < special.expit(slope * x + z))
    data = MICEData(hide(frame, {"x": 0.3}, 1), method="norm", rng=1)
    sets = data.generate(2)
    with pytest.raises(SettingError, match="near separation"):
        MICE("sharp ~ x + z", sm.Logit, sets).fit()
    assert MICE("mild ~ x + z", sm.Logit, sets).fit().params["x"] == pytest.approx(1, abs=0.25)
    idle = hide(frame.assign(w=rng.normal(size=1200)), {"w": 0.3}, 1)
    others = MICEData(idle, method="norm", rng=1).generate(2)
    assert MICE("sharp ~ x + z + w", sm.Logit, others).fit().params["x"] == pytest.approx(8, abs=2)
    told = data.generate(3, analyses=["sharp ~ x + z"])
    assert MICE("sharp ~ x + z", sm.Logit, told).fit().params["x"] == pytest.approx(8, abs=2)
