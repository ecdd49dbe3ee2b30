import pickle

import numpy as np
import pandas as pd
import pytest
from statsmodels.api import OLS, MNLogit, NegativeBinomial

from supermice import MICE, MICEData, compare_fits
from supermice.exceptions import SettingError, SupermiceWarning
from tests.diagnostics.frames import linear
from tests.pooling.helpers import make_sets


def fit(formula, data, model=OLS, method="norm"):
    return MICE(formula, model, MICEData(data, method=method, rng=0)).fit(n_imputations=5)


def with_colour(n=400):
    rng, data = np.random.default_rng(0), linear(n).drop(columns="x")
    colour = pd.Series(rng.choice(["red", "green", "blue"], n)).mask(np.arange(n) % 2 == 0)
    return data.assign(colour=colour, red=(colour == "red").astype(float).where(colour.notna()))


def test_a_mean_moves_by_exactly_delta_times_the_share_missing():
    data = linear()
    results = fit("x ~ 1", data)
    curve = results.tipping_point("x", [-1, 0.5, 2]).curves()["Intercept"]
    assert list(curve.index) == [-1, 0, 0.5, 2]
    expected = results.params.iloc[0] + curve.index * data["x"].isna().mean()
    assert np.allclose(curve["estimate"], expected, rtol=0, atol=1e-12)


def test_at_the_tipping_point_the_p_value_is_alpha():
    results = fit("x ~ 1", linear().eval("x = x + 0.3"))
    analysis = results.tipping_point("x", alpha=0.1)
    point = pickle.loads(pickle.dumps(analysis)).points.loc["Intercept"]
    assert point["conclusion"] == "above 0" and np.isnan(point["above"])
    there = results.tipping_point("x", [point["below"]]).curves()["Intercept"]
    assert there.at[point["below"], "p_value"] == pytest.approx(0.1, abs=0.005)
    assert f"{point['below']:.3g}" in str(analysis)


def test_a_null_result_tips_both_ways():
    results = fit("x ~ 1", linear())
    point = results.tipping_point("x", null=results.params.iloc[0]).points.iloc[0]
    assert point["conclusion"] == "not significant"
    assert point["below"] == pytest.approx(-point["above"], rel=0.3) and point["above"] > 0


def test_the_other_settings_and_the_results_stay():
    data = MICEData(linear(), rng=0)
    data.set_imputer("x", method="norm", bounds=(-5, 0.5), delta=-3)
    results = MICE("x ~ 1", OLS, data).fit(n_imputations=3)
    before = results.params.copy()
    estimates = results.tipping_point("x", [-3, 50]).curves()["Intercept"]["estimate"]
    assert estimates[-3] == before.iloc[0] == results.params.iloc[0]
    assert estimates[0] < estimates[50] < 0.5


@pytest.mark.parametrize(("name", "level"), [("red", None), ("colour", "red")])
def test_log_odds_shift(name, level):
    data = with_colour(4000)[["z", name]]
    outcome = "red" if level is None else "I(1.0 * (colour == 'red'))"
    analysis = fit(f"{outcome} ~ 1", data).tipping_point(name, [np.log(2)], level=level)
    # Doubled odds take the missing half from a third to a half.
    assert analysis.table["estimate"].diff().iloc[1] == pytest.approx(1 / 12, abs=0.01)


def test_multinomial_terms_keep_their_levels():
    results = fit("colour ~ z", with_colour().drop(columns="red"), MNLogit)
    assert list(results.tipping_point("colour", [1], level="red").curves()) == [
        ("green", "z"),
        ("red", "z"),
    ]
    listwise = compare_fits(results).xs("Listwise deletion", level="fit")
    assert np.allclose(listwise[["conf_low", "conf_high"]], results.listwise().conf_int())


def test_a_delta_at_which_the_analysis_fails_is_told():
    results = fit("np.log(x) ~ z", linear().eval("x = x + 10"))
    with pytest.warns(SupermiceWarning, match="shift of -20"):
        analysis = results.tipping_point("x", [-20, 1])
    assert list(analysis.deltas) == [0, 1] and "failed" in analysis.describe()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"column": "z"}, "Unknown imputed column"),
        ({"column": "colour"}, "no order"),
        ({"column": "colour", "level": "pink"}, "Unknown level"),
        ({"column": "red"}, "is derived"),
        ({"column": "colour", "level": "red", "deltas": 2}, "list of numbers"),
        ({"column": "colour", "level": "red", "deltas": [np.nan]}, "finite"),
        ({"column": "colour", "level": "red", "terms": "zz"}, "Did you mean 'z'"),
    ],
)
def test_refusals(arguments, message):
    with pytest.raises(SettingError, match=message):
        fit("y ~ z", with_colour(40)).tipping_point(**arguments)


def test_fits_are_compared_with_their_own_intervals():
    results = fit("y ~ x + z", linear())
    table, limits = compare_fits(results, 0.1), ["conf_low", "conf_high"]
    listwise = OLS.from_formula("y ~ x + z", linear()).fit()
    assert np.allclose(table.xs("Listwise deletion", level="fit")[limits], listwise.conf_int(0.1))
    assert np.allclose(table.xs("Multiple imputation", level="fit")[limits], results.conf_int(0.1))


def test_a_dispersion_is_no_conclusion():
    frame = make_sets()[0][["count", "x"]]
    data = MICEData(frame.assign(x=frame.x.mask(frame.index < 20)), method="norm", rng=1)
    results = MICE("count ~ x", NegativeBinomial, data).fit(2, 2)
    assert list(results.tipping_point("x", [1]).points.index) == ["x"]
