"""Methods without a closed form, against statsmodels' fits and known parameters."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import stats
from scipy.special import expit, softmax
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from statsmodels.miscmodels.ordinal_model import OrderedModel

import supermice
from supermice.exceptions import SupermiceError
from supermice.methods.base import draw_classes
from supermice.methods.registry import get_method

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


@pytest.fixture
def rng():
    return np.random.default_rng(1)


def fits(name, y, X, rng, count=100, **inputs):
    return [get_method(name).fit(y.astype(float), X, rng, **inputs) for _ in range(count)]


def assert_posterior(draws, result):
    """The draws center on the maximum likelihood estimate, and have its standard errors."""
    np.testing.assert_allclose((np.mean(draws, axis=0) - result.params) / result.bse, 0, atol=0.4)
    np.testing.assert_allclose(np.std(draws, axis=0), result.bse, rtol=0.25)


@pytest.mark.parametrize("name", ["logreg", "logreg.boot", "polyreg"])
def test_logistic_coefficients(rng, name):
    X = rng.normal(size=(500, 2))
    y = rng.random(500) < expit(X @ [1, -0.5] - 1)
    draws = [fit.model.coef[:, 0] for fit in fits(name, y, X, rng)]
    assert_posterior(draws, sm.Logit(y, sm.add_constant(X)).fit(disp=0))


@pytest.mark.parametrize("name", ["polyreg", "lda"])
def test_multinomial_probabilities(rng, name):
    X = rng.normal(size=(600, 2))
    y = draw_classes(softmax(X @ [[0, 1, -1], [0, 0.5, 0.5]] + [0, 1, 0], axis=1), rng)[:, 0]
    design = sm.add_constant(X)
    exact = sm.MNLogit(y, design).fit(disp=0).predict(design)
    exact = LinearDiscriminantAnalysis().fit(X, y).predict_proba(X) if name == "lda" else exact
    ours = np.mean([fit.probabilities(X) for fit in fits(name, y, X, rng)], axis=0)
    np.testing.assert_allclose(ours, exact, atol=0.03)


def test_polr_coefficients(rng):
    X = rng.normal(size=(500, 2))
    y = np.digitize(X @ [1, -0.5] + rng.logistic(size=500), [-1, 0, 2])
    draws = [[*f.slopes, f.cuts[0], *np.log(np.diff(f.cuts))] for f in fits("polr", y, X, rng)]
    assert_posterior(draws, OrderedModel(y, X, distr="logit").fit(method="bfgs", disp=0))


@pytest.mark.parametrize("name", ["logreg", "logreg.boot", "polyreg", "polr"])
def test_an_empty_cell_stays_nearly_empty(rng, name):
    X = np.c_[np.arange(300) < 60, rng.normal(size=(300, 2))]
    y = (rng.random(300) < 0.4) & (X[:, 0] == 0)
    assert np.mean([fit.probabilities(X[:60])[:, 1] for fit in fits(name, y, X, rng, 30)]) < 0.025


@pytest.mark.parametrize("name", ["norm", "pmm", "logreg", "polr"])
def test_a_predictor_with_500_levels_keeps_the_margin(rng, name):
    X = 2.0 * (rng.integers(500, size=(1500, 1)) == np.arange(1, 500))
    y = (rng.random(1000) < 0.2).astype(float)
    draws = get_method(name).fit(y, X[:1000], rng).draw_many(X[1000:], rng, 5)
    assert draws.mean() == pytest.approx(0.2, abs=0.07)


def test_poisson_coefficients(rng):
    X = rng.normal(size=(500, 2))
    y = rng.poisson(np.exp(0.5 + X @ [0.5, -0.2]))
    draws = [fit.coef for fit in fits("poisson", y, X, rng)]
    assert_posterior(draws, sm.Poisson(y, sm.add_constant(X)).fit(disp=0))


def test_negbin_coefficients_dispersion_and_draws(rng):
    X = rng.normal(size=(800, 2))
    y = rng.negative_binomial(2, 2 / (2 + np.exp(1 + X @ [0.5, -0.2])))
    drawn = fits("negbin", y, X, rng, 60)
    exact = sm.NegativeBinomial(y, sm.add_constant(X)).fit(disp=0)
    assert_posterior([[*fit.coef, fit.alpha] for fit in drawn], exact)
    values, mean = drawn[0].draw_many(0 * X[:1], rng, 20_000), np.exp(drawn[0].coef[0])
    expected = mean, mean + drawn[0].alpha * mean**2
    np.testing.assert_allclose((values.mean(), values.var()), expected, rtol=0.06)


@pytest.mark.parametrize("amount", ["pmm", "lognormal"])
def test_twopart_keeps_the_zeros_and_the_amounts(rng, amount):
    X = rng.normal(size=(3000, 1))
    y = (rng.random(3000) < expit(-X[:, 0])) * np.exp(3 + X[:, 0] + rng.normal(size=3000))
    draws = get_method("twopart", amount=amount).fit(y, X, rng).draw(X, rng)
    positive = draws > 0
    logit = sm.Logit(positive, sm.add_constant(X)).fit(disp=0)
    np.testing.assert_allclose(logit.params, [0, -1], atol=0.2)
    np.testing.assert_allclose(
        np.polyfit(X[positive, 0], np.log(draws[positive]), 1), [1, 3], atol=0.15
    )
    assert np.isin(draws, y).all() == (amount == "pmm")


@pytest.mark.parametrize("name", ["cart", "rf"])
def test_trees_find_an_interaction_among_nominal_classes(rng, name):
    X = rng.normal(size=(1000, 3))
    y = np.where(X[:, 0] > 0, np.where(X[:, 1] > 0, "a", "c"), "b")
    frame = pd.DataFrame(X).assign(y=np.where(np.arange(1000) < 200, None, y))
    assert (supermice.MICEData(frame, method=name, rng=0).next_sample()["y"] == y)[
        :200
    ].mean() > 0.93


def assert_normal_model(fit, intercept, slope, sigma):
    found = fit.line.intercept, fit.line.slopes[0], fit.sigma
    np.testing.assert_allclose(found, (intercept, slope, sigma), atol=0.15)


def test_truncreg_recovers_the_untruncated_line(rng):
    x = rng.normal(size=20_000)
    y = 1 + 2 * x + 1.5 * rng.normal(size=20_000)
    low, high = rng.uniform(-1, 1, 20_000), np.full(20_000, 6.0)
    kept = (low < y) & (y < high)
    (fit,) = fits("truncreg", y[kept], x[kept, None], rng, 1, low=low[kept], high=high[kept])
    assert_normal_model(fit, 1, 2, 1.5)


def test_truncreg_survives_a_tail_heavier_than_any_truncated_normal(rng):
    y, X = rng.lognormal(size=2000), rng.normal(size=(2000, 1))
    bounds = {"low": np.zeros(2000), "high": np.full(2000, np.inf)}
    draws = fits("truncreg", y, X, rng, 1, **bounds)[0].draw(X, rng, **bounds)
    assert draws.mean() == pytest.approx(y.mean(), rel=0.15)


@pytest.mark.parametrize(
    "coarsening", ["top-coded", "bands", "one threshold each", "some unknown", "far limit"]
)
def test_intreg_recovers_the_line(rng, coarsening):
    x = rng.normal(size=6000)
    y = 1 + 2 * x + 1.5 * rng.normal(size=6000)
    cut, edges = rng.normal(1, 2, 6000), np.array([-np.inf, -1, 1, 4, np.inf])
    band = np.digitize(y, edges)
    hidden, low, high = {
        "top-coded": (y > 0, 0 * y, np.inf + y),
        "far limit": (y > 0, 0 * y, 1e9 + 0 * y),
        "bands": (True, edges[band - 1], edges[band]),
        "one threshold each": (
            True,
            np.where(y > cut, cut, -np.inf),
            np.where(y > cut, np.inf, cut),
        ),
        "some unknown": ((y > 2) | (x < 0), np.where(x < 0, -np.inf, 2), np.inf + y),
    }[coarsening]
    (fit,) = fits("intreg", np.where(hidden, np.nan, y), x[:, None], rng, 1, low=low, high=high)
    assert_normal_model(fit, 1, 2, 1.5)


def test_intreg_imputes_a_column_with_no_exact_value(rng):
    x = rng.normal(size=2000)
    y = x + rng.normal(size=2000)
    low = 2 * np.floor(y / 2)
    frame = pd.DataFrame(
        {"x": x, "y": np.nan, "lo": low, "hi": np.where(low >= 2, np.nan, low + 2)}
    )
    data = supermice.MICEData(frame, method={"y": "intreg"}, rng=0)
    data.set_imputer("y", method="intreg", bounds=("lo", "hi"))
    drawn = data.next_sample()["y"]
    assert ((drawn > frame["lo"]) & ~(drawn > frame["hi"])).all()
    assert stats.kstest(drawn - x, "norm").statistic < 0.04


@pytest.mark.parametrize(
    ("name", "values", "options", "cause"),
    [
        ("poisson", [0, 1, 2.5], {}, "2.5"),
        ("negbin", [0, 1, -2], {}, "-2"),
        ("twopart", [0, 1, -2], {}, "negative"),
        ("truncreg", [0, 1, 7], {}, "bounds"),
        ("intreg", [0, 1, 7], {}, "bounds"),
        ("truncreg", [0, 1, 7], {"bounds": (0, 5)}, "7 is outside"),
        ("intreg", [np.nan] * 3, {"bounds": (0, None)}, "scale"),
    ],
)
def test_a_column_that_the_model_cannot_describe_is_refused(name, values, options, cause):
    frame = pd.DataFrame({"odd": [*values, np.nan] * 5, "x": range(20)})
    with pytest.raises(SupermiceError, match=cause) as error:
        data = supermice.MICEData(frame, method={"odd": name})
        data.set_imputer("odd", method=name, **options)
        data.next_sample()
    assert "odd" in str(error.value)


def test_brackets_alone_are_imputed_on_the_scale_that_is_asked_for(rng):
    incomes, edges = rng.lognormal(3, 1, 2000), np.array([0, 10, 20, 40, np.inf])
    bracket = np.digitize(incomes, edges)
    frame = pd.DataFrame({"y": np.nan, "low": edges[bracket - 1], "high": edges[bracket]})
    data = supermice.MICEData(frame.replace(np.inf, np.nan), rng=1, passthrough=["low", "high"])
    data.set_imputer("y", method="intreg", scale="log", bounds=("low", "high"))
    drawn = data.generate(5).imputed("y").to_numpy()
    assert drawn[bracket == 4].mean() == pytest.approx(incomes[bracket == 4].mean(), rel=0.15)
