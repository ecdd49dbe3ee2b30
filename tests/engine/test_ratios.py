"""Ratios and other expressions in wide-ranging amounts, against the complete data's fit."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy.special import softmax
from statsmodels.api import OLS

from supermice import MICE, MICEData, MICEImputer
from supermice.engine.plan.ratios import quotients
from supermice.exceptions import SettingError
from tests.engine.frames import hide

N = 1200


@pytest.fixture
def firms(rng):
    x, sizes, errors = rng.normal(size=(3, N))
    assets = np.exp(8 + 1.5 * sizes)
    return pd.DataFrame({"profit": assets * (1 + x + errors) / 25, "assets": assets, "x": x})


def assert_agrees(formula, full, frame, **options):
    pooled = MICE(formula, OLS, MICEData(frame, rng=1, **options)).fit(None, 5)
    complete = smf.ols(formula, full).fit()
    assert ((pooled.params - complete.params).abs() < 2.5 * complete.bse).all()
    assert (pooled.bse < 2 * complete.bse).all()
    return pooled


@pytest.mark.parametrize("name", ["profit", "assets"])
@pytest.mark.parametrize("formula", ["I(profit / assets) ~ x", "x ~ I(100 * profit / assets)"])
def test_a_signed_ratio_keeps_its_slope(firms, formula, name):
    assert_agrees(formula, firms, hide(firms, {name: 0.3}))


@pytest.mark.parametrize("name", ["later", "assets"])
def test_growth_keeps_its_slope(firms, name):
    full = firms.assign(later=firms.pop("profit") + firms["assets"])
    assert_agrees("I((later - assets) / assets) ~ x", full, hide(full, {name: 0.3}))


@pytest.mark.parametrize("name", ["debt", "assets"])
def test_a_share_of_a_sum_keeps_its_slope(firms, name):
    full = firms.assign(debt=firms["assets"] * np.exp(10 * firms.pop("profit") / firms["assets"]))
    assert_agrees("I(debt / (debt + assets)) ~ x", full, hide(full, {name: 0.3}))


def test_a_small_difference_of_two_incomplete_amounts_keeps_its_slope(firms, rng):
    base = rng.lognormal(8, 0.7, N)
    full = pd.DataFrame(
        {"a": base + 30 * firms["x"], "b": base, "y": firms["x"] + rng.normal(size=N)}
    )
    assert_agrees("y ~ I(a - b)", full, hide(full, {"a": 0.3, "b": 0.3}))


def test_a_clipped_outcome_is_drawn_on_the_scale_of_its_tails(firms, rng):
    full = firms[["x"]].assign(y=np.sinh(1.5 * firms["x"] + 1.5 * rng.normal(size=N)))
    assert_agrees("y.clip(-3, 3) ~ x", full, hide(full, {"y": 0.3}))


def test_a_ratio_that_is_a_column_needs_no_analysis(firms):
    full = firms.eval("roa = profit / assets")
    frame = hide(firms, {"profit": 0.3}).eval("roa = profit / assets")
    sets = MICEData(frame, rng=1).generate(3)
    for each in sets:
        assert each["roa"].std() == pytest.approx(full["roa"].std(), rel=0.07)


@pytest.mark.parametrize("outcomes", [0, 0.1])
def test_the_shares_of_a_known_total_keep_their_slope(firms, rng, outcomes):
    logits = np.column_stack([firms["x"], -firms["x"], 0 * firms["x"]]) + rng.normal(size=(N, 3))
    shares = softmax(logits / 3, axis=1)
    counts = pd.DataFrame(shares * firms[["assets"]].to_numpy(), columns=[*"abc"])
    full = counts.assign(total=firms["assets"], p=shares[:, 0], q=shares[:, 1])
    full["y"] = 10 * full["p"] + rng.normal(size=N)
    frame = hide(full, {"y": outcomes}, 1)
    frame.loc[rng.random(N) < 0.3, [*"abcpq"]] = np.nan
    pooled = assert_agrees("y ~ p", full, frame)
    assert pooled.notes == ["Imputed compatibly with the model y ~ p: a."]
    np.testing.assert_allclose(pooled.imputations[0][[*"abc"]].sum(axis=1), full["total"])


def test_a_panel_s_effects_are_those_of_the_ratio(firms, rng):
    firm = np.arange(N) // 6
    effects = firms["assets"] * rng.normal(size=200)[firm] / 9
    full = firms.assign(firm=firm, profit=firms["profit"] + effects)
    assert_agrees("I(profit / assets) ~ x", full, hide(full, {"profit": 0.3}), groups="firm")


def test_rare_counts_stay_whole_and_keep_their_mean_rate(rng):
    people = np.exp(8 + 1.3 * rng.normal(size=4000)).round()
    full = pd.DataFrame({"deaths": rng.poisson(people / 4000), "people": people})
    pooled = assert_agrees("I(deaths / people) ~ 1", full, hide(full, {"deaths": 0.3}, 1))
    drawn = pooled.imputations.imputed("deaths").to_numpy()
    assert (drawn >= 0).all()
    assert (drawn == drawn.round()).all()


def test_new_rows_get_an_amount_in_proportion_to_their_size(firms):
    frame = hide(firms, {"profit": 0.3}).eval("roa = profit / assets")
    new = pd.DataFrame({"profit": np.nan, "assets": [100.0, 1e5], "x": 1.0, "roa": np.nan})
    filled = MICEImputer(n_imputations=3, random_state=0).fit(frame).transform(new)
    np.testing.assert_allclose(pd.DataFrame(filled).iloc[:, 0] / new["assets"], 0.08, atol=0.012)


def test_sets_that_did_not_know_the_ratio_are_refused_or_made_again(firms):
    frame, formula = hide(firms, {"profit": 0.3}), "I(profit / assets) ~ x"
    with pytest.raises(SettingError, match="profit without the denominator assets"):
        MICE(formula, OLS, MICEData(frame, rng=1).generate(2)).fit()
    pooled = MICE(lambda own: smf.ols(formula, own).fit(), data=frame, rng=1).fit(None, 4)
    assert (pooled.bse < 2 * smf.ols(formula, firms).fit().bse).all()


def test_an_amount_keeps_its_cap(firms):
    full = firms.assign(benefit=(firms["assets"] * np.exp(firms["x"] / 4)).clip(upper=10_000))
    frame = hide(full[["benefit", "assets", "x"]], {"benefit": 0.3})
    sets = MICEData(frame, rng=1).generate(2, analyses=["I(benefit / assets) ~ x"])
    drawn, true = sets.imputed("benefit"), full["benefit"][frame["benefit"].isna()]
    assert drawn.max(axis=None) == 10_000
    assert (drawn == 10_000).mean(axis=None) == pytest.approx((true == 10_000).mean(), abs=0.03)


def test_a_ratio_that_the_analysis_does_not_read_leaves_it_its_scale(firms):
    frame = hide(firms, {"assets": 0.3}).eval("roa = profit / assets")
    sets = MICEData(frame, rng=1)
    assert sets.generate(1, 1, analyses=["x ~ assets"]).record.columns["assets"].scale == "identity"


def test_a_size_that_is_imputed_as_zero_leaves_the_amounts_finite(firms):
    full = firms.assign(staff=np.ceil(firms.pop("assets") / 3000))
    data = MICEData(hide(full, {"staff": 0.3, "profit": 0.3}), rng=1)
    data.set_imputer("staff", method="poisson")
    sets = data.generate(2, 2, analyses=["I(profit / (staff + 1)) ~ x"])
    assert (sets.imputed("staff") == 0).any(axis=None)
    assert sets.imputed("profit").abs().max(axis=None) < 100 * full["profit"].max()


@pytest.mark.parametrize(
    ("code", "pairs"),
    [
        ("I(1000 * a / c)", [("a", "c")]),
        ("I((a - b) / c ** 2)", [("a", "c"), ("b", "c")]),
        ("I(a / 12)", []),
        ("I(a / (b + c))", [("a", "b"), ("a", "c")]),
        ("a.div(c)", [("a", "c")]),
        ("np.divide(a, c)", [("a", "c")]),
        ("np.log(a / c)", []),
        ("ln(a / c)", []),
        ("np.logical_not(a / c)", [("a", "c")]),
    ],
)
def test_the_sides_of_a_fraction_are_read(code, pairs):
    assert [own[:2] for own in quotients([code], "abc", {"ln": np.log})] == pairs
