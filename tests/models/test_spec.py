"""The roles and the likelihood that the imputer is told."""

import pickle

import numpy as np
import patsy
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import stats
from statsmodels.miscmodels.ordinal_model import OrderedModel

from supermice import MICE, models
from supermice.models import specify
from tests.pooling.helpers import make_sets

FRAME = make_sets(m=1)[0]
BINOMIAL = {"family": sm.families.Binomial()}


class Cauchit(sm.Logit):
    def cdf(self, x):
        return stats.cauchy.cdf(x)


@pytest.mark.parametrize(
    ("model_class", "init_kwds", "likelihood"),
    [
        (sm.GLM, {}, models.Continuous()),
        (sm.QuantReg, {}, models.Continuous(0.5)),
        (sm.MNLogit, {}, models.Multinomial()),
        (sm.NominalGEE, {"groups": "school"}, models.Multinomial()),
        (sm.OrdinalGEE, {"groups": "school", **BINOMIAL}, models.Ordinal("logit")),
        (OrderedModel, {}, models.Ordinal("probit")),
        (OrderedModel, {"distr": stats.logistic}, models.Ordinal("logit")),
        (OrderedModel, {"distr": stats.gumbel_l}, models.Ordinal(None)),
        (sm.PHReg, {}, models.ProportionalHazards()),
        (sm.ConditionalLogit, {"groups": "school"}, models.Multinomial()),
        (Cauchit, {}, None),
        (None, {}, None),
    ],
)
def test_the_likelihood(model_class, init_kwds, likelihood):
    assert specify("b ~ x", model_class, FRAME, init_kwds).likelihood == likelihood


@pytest.mark.parametrize(
    "name",
    ["PanelOLS", "PooledOLS", "RandomEffects", "BetweenOLS", "FirstDifferenceOLS", "FamaMacBeth"],
)
def test_panel_models_are_linear(name):
    model_class = getattr(pytest.importorskip("linearmodels"), name)
    frame = FRAME.assign(wave=FRAME.groupby("school").cumcount())
    spec = specify("y ~ x", model_class, frame, {"index": ["school", "wave"]})
    assert spec.likelihood == models.Continuous()


@pytest.mark.parametrize(
    ("outcome", "model_class", "init_kwds", "fit_kwds"),
    [
        ("y", sm.WLS, {"weights": "w"}, {}),
        ("y", sm.WLS, {"weights": FRAME.w}, {"cov_type": "HC1"}),
        ("y", sm.GLM, {"freq_weights": "w"}, {}),
        ("b", sm.GLM, {"var_weights": "w", **BINOMIAL}, {}),
        ("y", sm.GEE, {"weights": "w", "groups": "school"}, {}),
    ],
)
def test_each_familys_weights_are_found(outcome, model_class, init_kwds, fit_kwds):
    spec = specify(f"{outcome} ~ x", model_class, FRAME, init_kwds, fit_kwds)
    assert [weights.columns for weights in spec.weights] == [("w",)]


def test_both_ways_to_give_trials_agree():
    frame = FRAME.assign(lost=FRAME.zeros + 1, n=FRAME["count"] + FRAME.zeros + 1)
    pair = specify("count + lost ~ x", sm.GLM, frame, BINOMIAL)
    share = specify("I(count / n) ~ x", sm.GLM, frame, {"var_weights": "n", **BINOMIAL})
    matrix = specify("np.column_stack([count, lost]) ~ x", sm.GLM, frame, BINOMIAL)
    for spec in pair, share, matrix:
        assert not spec.weights
        assert_allclose(spec.trials(frame.get), frame.n)
        assert_allclose(spec.response(frame).numbers(frame), frame["count"] / frame.n)


def test_roles_survive_pickling():
    init_kwds = {"offset": np.ones(len(FRAME)), "exposure": "w", "subset": "z > 0 and b == 1"}
    fit_kwds = {"cov_type": "cluster", "cov_kwds": {"groups": ["school", "year"]}}
    spec = specify("count ~ np.exp(x)", sm.Poisson, FRAME, init_kwds, fit_kwds)
    spec = pickle.loads(pickle.dumps(spec))
    assert_allclose(spec.offset(FRAME.get), 1 + np.log(FRAME.w))
    assert_allclose(spec.subset(FRAME.get), (FRAME.z > 0) & (FRAME.b == 1))
    assert set(spec.columns) == {"count", "x", "w", "z", "b", "school", "year"}


def test_instruments_and_panels():
    lm = pytest.importorskip("linearmodels")
    spec = specify("y ~ 1 + [x ~ instrument + {w ** 2}] + C(g)", lm.IV2SLS, FRAME)
    parts = spec.exogenous, spec.endogenous, spec.instruments, spec.predictors
    assert [part.columns for part in parts] == [("g",), ("x",), ("instrument", "w"), ("g", "x")]
    assert spec.likelihood == models.Instrumented()
    spec = specify("y ~ x + EntityEffects", lm.PanelOLS, FRAME.set_index(["school", "year"]))
    assert (spec.groups[0].columns, spec.time.columns) == (("school",), ("year",))


@pytest.mark.parametrize("wrap", [dict, lambda names: patsy.EvalEnvironment([names])])
def test_eval_env(wrap):
    init_kwds = {"eval_env": wrap({"twice": lambda values: 2 * values})}
    results = MICE("y ~ twice(z)", sm.OLS, [FRAME] * 2, init_kwds=init_kwds).fit()
    again = pickle.loads(pickle.dumps(results))
    assert again.get_margeff().params["z"] == pytest.approx(np.polyfit(FRAME.z, FRAME.y, 1)[0])
