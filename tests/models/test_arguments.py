"""An argument is honored at both stages, or refused by name."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from linearmodels.iv import AbsorbingLS
from numpy.testing import assert_allclose
from scipy import special
from statsmodels.base.model import GenericLikelihoodModel
from statsmodels.discrete import conditional_models as conditional
from statsmodels.discrete import truncated_model as truncated
from statsmodels.miscmodels.ordinal_model import OrderedModel
from statsmodels.miscmodels.tmodel import TLinearModel
from statsmodels.othermod.betareg import BetaModel

from supermice import MICE, MICEData, pool
from supermice.exceptions import SettingError
from tests.pooling.helpers import assert_pools_fits, make_incomplete, make_sets

SETS = [
    frame.assign(
        rank=frame.grade.cat.codes,
        share=special.expit(frame.y),
        positive=frame["count"] + 1,
        k=frame.year % 3 + 1,
        log_k=np.log(frame.year % 3 + 1),
        cause=frame.b * (1 + frame.treated),
    )
    for frame in make_sets(n=96, m=2)
]
FRAME, N = SETS[0], len(SETS[0])
GROUPS = {"groups": "school"}
MODELS = [
    *[(cls, "y", {}) for cls in (sm.OLS, sm.WLS, sm.GLS, sm.QuantReg, sm.RLM, TLinearModel)],
    *[(cls, "b", {}) for cls in (sm.Logit, sm.Probit)],
    *[(cls, "count", {}) for cls in (sm.Poisson, sm.NegativeBinomial, sm.GeneralizedPoisson)],
    *[(cls, "zeros", {}) for cls in (sm.ZeroInflatedPoisson, truncated.HurdleCountModel)],
    *[(cls, "rank", {}) for cls in (sm.MNLogit, OrderedModel)],
    *[(cls, "rank", GROUPS) for cls in (sm.OrdinalGEE, sm.NominalGEE)],
    (truncated.TruncatedLFPoisson, "positive", {}),
    (sm.GLM, "count", {"family": sm.families.Poisson()}),
    (sm.GEE, "count", {"family": sm.families.Poisson(), **GROUPS}),
    (sm.MixedLM, "y", GROUPS),
    (conditional.ConditionalLogit, "b", GROUPS),
    (conditional.ConditionalPoisson, "count", GROUPS),
    (BetaModel, "share", {}),
    (sm.PHReg, "time", {}),
]
ARGUMENTS = [
    *[({key: "k"}, {}) for key in ("weights", "var_weights", "freq_weights", "exposure", "strata")],
    ({"offset": "log_k"}, {}),
    ({"groups": "year"}, {}),
    ({}, {"weights": "k"}),
    ({}, {"groups": "year"}),
    ({}, {"cov_type": "HC0"}),
    ({}, {"cov_type": "cluster", "cov_kwds": {"groups": "year"}}),
]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(("model_class", "outcome", "needed"), MODELS)
def test_no_argument_is_dropped(model_class, outcome, needed):
    def figures(init_kwds, fit_kwds):
        model = MICE(f"{outcome} ~ x", model_class, [FRAME] * 2, 3, needed | init_kwds, fit_kwds)
        results = model.fit()
        assert {*init_kwds.values()} <= {*model._model_spec().columns}
        return np.r_[results.params, results.bse]

    plain = figures({}, {})
    for init_kwds, fit_kwds in ARGUMENTS:
        try:
            found = figures(init_kwds, fit_kwds)
            assert not np.allclose(found, plain), (init_kwds, fit_kwds)
            if "exposure" in init_kwds:
                assert_allclose(found, figures({"offset": "log_k"}, {}), rtol=1e-4)
        except SettingError as error:
            assert any(key in str(error) for key in init_kwds | fit_kwds)


@pytest.mark.parametrize(
    ("model_class", "init_kwds", "fit_kwds", "message"),
    [
        (sm.OLS, {}, {"cov_type": "HC1", "cov_kwds": GROUPS}, r"'HC1' ignores \['groups'\]"),
        (sm.PHReg, GROUPS, {}, "groups belongs in fit_kwds"),
        (sm.MixedLM, {"exog_re": ["x", "z"], **GROUPS}, {}, "re_formula"),
        (sm.MixedLM, {}, {}, "needs one column of groups"),
        (sm.GLM, {"famly": sm.families.Gamma()}, {}, "Did you mean 'family'"),
        (sm.WLS, {"weights": "z"}, {}, "the column 'z' has other values"),
        (sm.Poisson, {"exposure": "b"}, {}, "above zero"),
        (sm.OLS, {"subset": "yaer > 2"}, {}, "Did you mean 'year'"),
        (sm.OLS, {"subset": [0, 1, 1]}, {}, "repeats labels"),
        (sm.OLS, {"subset": [0, 1, -5]}, {}, "no row has"),
    ],
)
def test_refusals_come_before_any_fit(model_class, init_kwds, fit_kwds, message):
    with pytest.raises(SettingError, match=message):
        MICE("time ~ x", model_class, SETS, 3, init_kwds, fit_kwds)


def test_linearmodels_clusters_need_their_covariance():
    lm = pytest.importorskip("linearmodels")
    with pytest.raises(SettingError, match=r"ignores \['cluster_entity'\]"):
        MICE("y ~ x", lm.PanelOLS, SETS, 3, {"index": ["school", "year"]}, {"cluster_entity": True})
    with pytest.raises(SettingError, match=r"ignores \['clusters'\]"):
        MICE("y ~ [x ~ instrument]", lm.IV2SLS, SETS, fit_kwds={"clusters": "school"})


def test_a_users_model_gets_its_own_arguments_and_no_likelihood():
    class Weighted(GenericLikelihoodModel):
        def loglikeobs(self, params):
            eta = self.exog @ params
            return self.weights * (self.endog * eta - np.exp(eta))

        def loglike(self, params):
            return self.loglikeobs(params).sum()

    model = MICE("count ~ x", Weighted, SETS, 3, {"weights": "k"}, {"method": "newton"})
    family = sm.families.Poisson()
    fits = [smf.glm("count ~ x", d, family=family, var_weights=d.k).fit() for d in SETS]
    assert_allclose(model.fit().params, pool(fits).params, rtol=1e-5)
    assert model._model_spec().likelihood is None


def test_a_model_with_its_own_from_formula_shares_the_basis():
    class Doubled(sm.OLS):
        @classmethod
        def from_formula(cls, formula, data, factor=1, **kwargs):
            return super().from_formula(formula, data.assign(y=data.y * factor), **kwargs)

    found = MICE("y ~ center(x)", Doubled, SETS, init_kwds={"factor": 2}).fit()
    assert_allclose(found.params, 2 * MICE("y ~ center(x)", sm.OLS, SETS).fit().params)


class TestStatus:
    def cox(self, status, frames=SETS, **fit_kwds):
        return MICE("time ~ x", sm.PHReg, frames, 3, {"status": status}, fit_kwds)

    @pytest.mark.parametrize("codes", [[1, 2], [0, 2], ["alive", "dead"], [-1, 1]])
    def test_ambiguous_codes_are_refused_and_can_be_named(self, codes):
        frames = [d.assign(vital=np.take(codes, d.b)) for d in SETS]
        with pytest.raises(SettingError, match=r"vital has the codes.*ambiguous"):
            self.cox("vital", frames)
        results = self.cox(f"vital == {codes[1]!r}", frames).fit()
        pd.testing.assert_frame_equal(results.summary_frame(), self.cox("b").fit().summary_frame())
        assert f"vital = {codes[1]}" in str(results.summary())

    @pytest.mark.parametrize(("status", "event"), [("cause", 1), ("cause == 2", 2)])
    def test_a_competing_event_censors(self, status, event):
        fits = [smf.phreg("time ~ x", d, status=1 * (d.cause == event)).fit() for d in SETS]
        model = self.cox(status)
        assert_pools_fits(model.fit(), fits, (FRAME.cause == event).sum() - 1)
        assert (model._model_spec().status.columns, model._model_spec().event) == (
            ("cause",),
            event,
        )

    def test_a_row_in_no_risk_set_leaves_clustered_errors_as_they_are(self):
        first = FRAME.time == FRAME.time.min()
        frames = [d.assign(b=d.b.mask(first, 0)) for d in SETS]
        kept = [d[~first] for d in frames]
        fits = [smf.phreg("time ~ x", d, status="b").fit(groups=d.school) for d in kept]
        assert_pools_fits(self.cox("b", frames, groups="school").fit(), fits, 11)


class TestEvent:
    @pytest.mark.parametrize("dtype", [bool, "boolean", object, "category"])
    @pytest.mark.parametrize(
        ("model_class", "init_kwds"),
        [
            (sm.OLS, {}),
            (sm.Logit, {}),
            (sm.Poisson, {}),
            (sm.GLM, {"family": sm.families.Binomial()}),
            (sm.GEE, {"family": sm.families.Binomial(), **GROUPS}),
            (sm.MNLogit, {}),
            (OrderedModel, {}),
        ],
    )
    def test_true_is_the_event(self, model_class, init_kwds, dtype):
        flags = [d.assign(b=(d.b == 1).astype(dtype)) for d in SETS]
        found, expected = (MICE("b ~ x", model_class, s, 3, init_kwds).fit() for s in (flags, SETS))
        assert_allclose(found.params, expected.params, rtol=1e-6)
        if dtype != "category":
            assert ("b = False" if model_class is sm.MNLogit else "b = True") in str(
                found.summary()
            )

    def test_the_summary_names_the_level_of_text(self):
        frames = [d.assign(b=d.b.map({0: "no", 1: "yes"})) for d in SETS]
        model = MICE("b ~ x", sm.GLM, frames, init_kwds={"family": sm.families.Binomial()})
        results = model.fit()
        assert_allclose(-results.params, MICE("b ~ x", sm.Logit, SETS).fit().params, rtol=1e-6)
        assert results.notes == ["The model is for the probability of b[no]."]
        response = model._model_spec().response(frames[0])
        assert_allclose(response.numbers(frames[0]), results.results_list[0].model.endog)


class TestMasksOfIncompleteColumns:
    frame = make_incomplete().assign(cause=lambda f: f.b.where(f.index % 5 > 0))

    @pytest.mark.parametrize("imputed", [False, True])
    def test_a_comparison_is_refused(self, imputed):
        frame = self.frame
        data = MICEData(frame, method="pmm", rng=1).generate(2) if imputed else frame
        with pytest.raises(SettingError, match=r"subset was .* 'x', which has 30 .*'x > 0'"):
            MICE("y ~ z", sm.OLS, data, init_kwds={"subset": frame.x > 0})
        for status in frame.cause == 1, (frame.cause == 1).astype(int):
            with pytest.raises(SettingError, match=r"status was .* 'cause'.*'cause == 1'"):
                MICE("w ~ z", sm.PHReg, data, init_kwds={"status": status})

    @pytest.mark.parametrize("mask", [frame.x.notna(), frame.x.isna(), frame.z > 0])
    def test_a_mask_that_is_known_in_every_row_is_taken(self, mask):
        data = MICEData(self.frame, method="pmm", rng=1)
        results = MICE("y ~ z", sm.OLS, data, init_kwds={"subset": mask}).fit(n_imputations=2)
        assert_allclose(results.params, smf.ols("y ~ z", self.frame[mask]).fit().params)


def test_fits_with_absorbed_effects_are_pooled(rng):
    x, y = rng.normal(size=(2, 200))
    absorb = pd.DataFrame({"g": pd.Categorical(np.arange(200) % 10)})
    fit = AbsorbingLS(pd.Series(y, name="y"), pd.DataFrame({"x": x}), absorb=absorb).fit()
    assert pool([fit] * 2).params["x"] == pytest.approx(fit.params["x"])
