"""Bootstrap, then impute."""

import numpy as np
import pandas as pd
import pyfixest
import pytest
import statsmodels.formula.api as smf
from linearmodels import IV2SLS, FamaMacBeth, PanelOLS
from statsmodels.api import GEE, GLM, GLS, OLS, WLS, MixedLM, PHReg, ZeroInflatedPoisson

from supermice import MICE, MICEData, Survey, pool, pool_means
from supermice.analysis.resamples import Resamples
from supermice.exceptions import PoolingError, SettingError, SupermiceWarning
from supermice.pooling.bootstrap import covariance
from tests.engine.frames import simple


def mean(frame):
    return frame["y"].mean()


def test_the_rule_recovers_the_variance_between_resamples():
    rng = np.random.default_rng(0)
    between = np.array([[4.0, 1.0], [1.0, 1.0]])
    estimates = np.repeat(rng.multivariate_normal([0, 0], between, 20_000), 2, axis=0)
    noisy = estimates + 2 * rng.normal(size=estimates.shape)
    np.testing.assert_allclose(covariance(noisy), between, atol=0.15)


def test_a_constant_estimate_leaves_the_others_their_covariance():
    estimates = np.random.default_rng(0).normal(size=(40, 2))
    own = covariance(np.c_[estimates, np.zeros(40)])
    np.testing.assert_allclose(own, np.pad(covariance(estimates), (0, 1)), atol=1e-12)


@pytest.mark.parametrize("method", ["superlearner", "pmm", "norm"])
def test_a_mean_has_the_error_of_the_regression_estimator(method):
    frame = simple(400, 200)
    result = MICE(mean, data=MICEData(frame, method=method, rng=1)).fit(bootstrap=150)
    assert result.bse.iloc[0] == pytest.approx(np.sqrt(1 / 400 + 1 / 200), rel=0.25)
    assert result.lambda_.iloc[0] == pytest.approx(1 / 3, abs=0.15)
    assert "von Hippel and Bartlett" in " ".join(str(result.summary()).split())


def test_a_formula_gets_a_full_covariance_and_tests():
    frame = simple(300, 60)
    resampled, rubin = (MICE("y ~ x + z", OLS, frame, rng=1).fit(bootstrap=b) for b in (150, None))
    np.testing.assert_allclose(resampled.bse, rubin.bse, rtol=0.3)
    np.testing.assert_allclose(np.diag(resampled.cov_params()), resampled.bse**2)
    assert resampled.f_test("x, z").pvalue < 1e-6 < resampled.t_test("x = 1").pvalue


def test_processes_do_not_change_the_result():
    one, two = (MICE(mean, data=simple(), rng=1).fit(bootstrap=10, n_jobs=k) for k in (1, 2))
    assert one.summary_frame().equals(two.summary_frame())


@pytest.mark.parametrize("design", ["groups", "survey"])
def test_whole_clusters_are_resampled(design):
    rng = np.random.default_rng(0)
    school = np.repeat(np.arange(40), 10)
    y = 2 * rng.normal(size=40)[school] + rng.normal(size=400)
    full = pd.DataFrame({"y": y, "x": rng.normal(size=400), "school": school})
    stated = {design: "school" if design == "groups" else Survey(psu="school")}
    data = MICEData(full.assign(y=full["y"].mask(full.index % 7 == 0)), rng=1, **stated)
    result = MICE("y ~ 1", OLS, data).fit(bootstrap=60)
    expected = pool_means([full] * 2, "y", survey=Survey(psu="school")).bse.iloc[0]
    assert result.bse.iloc[0] == pytest.approx(expected, rel=0.3)
    assert "whole school" in " ".join(str(result.summary()).split())


def workers():
    """Workers who change firms. The outcome and x share each firm's shocks."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"worker": np.arange(600) // 6, "year": np.arange(600) % 6})
    firm = rng.integers(30, size=600)
    x, y = rng.normal(size=(2, 30))[:, firm] + 0.4 * rng.normal(size=(2, 600))
    return frame.assign(firm=firm, x=x, y=x + y)


BY_FIRM = {"cov_type": "clustered", "clusters": "firm"}


@pytest.mark.parametrize(
    ("formula", "model", "init_kwds", "fit_kwds"),
    [
        ("y ~ x | worker + year", pyfixest.feols, {}, {"vcov": {"CRV1": "firm"}}),
        ("y ~ x + EntityEffects", PanelOLS, {"index": ["firm", "row"]}, BY_FIRM),
        (
            "y ~ x",
            OLS,
            {},
            {"cov_type": "cluster", "cov_kwds": {"groups": workers()["firm"].values}},
        ),
        ("y ~ x", GEE, {"groups": "firm"}, {}),
    ],
)
def test_the_clusters_of_the_covariance_are_resampled(formula, model, init_kwds, fit_kwds):
    frame = workers().assign(row=lambda f: f.groupby("firm").cumcount())
    expected = MICE(formula, model, [frame] * 2, 3, init_kwds, fit_kwds).fit().bse["x"]
    data = MICEData(frame.assign(y=frame["y"][12:]), groups="worker", method="norm", rng=1)
    result = MICE(formula, model, data, 3, init_kwds, fit_kwds).fit(2, bootstrap=80)
    assert result.dfcom == 29
    assert result.bse["x"] == pytest.approx(expected, rel=0.3)


def test_crossed_clusters_are_refused():
    both = {"cov_type": "clustered", "cluster_entity": True, "cluster_time": True}
    for model in (
        MICE("y ~ x", pyfixest.feols, workers(), fit_kwds={"vcov": {"CRV1": "worker + year"}}),
        MICE("y ~ x", PanelOLS, workers().set_index(["worker", "year"]), fit_kwds=both),
    ):
        with pytest.raises(SettingError, match=r"\['worker', 'year'\] cross"):
            model.fit(bootstrap=10)
    with pytest.raises(SettingError, match="'firm' split the entities 'worker'"):
        MICE("y ~ x", PanelOLS, workers(), 3, {"index": ["worker", "year"]}, BY_FIRM).fit(
            bootstrap=10
        )


@pytest.mark.parametrize("indexed", [False, True])
def test_a_function_may_group_by_the_clusters_but_not_read_their_labels(indexed):
    frame = workers()[["worker", "y"]]
    data = MICEData(frame.set_index("worker") if indexed else frame, groups="worker", rng=1)
    with pytest.raises(SettingError, match="rest on the labels in 'worker'"):
        MICE(lambda f: f.query("worker in [6, 36]")["y"].mean(), data=data).fit(bootstrap=10)
    largest = MICE(lambda f: f.groupby("worker").size().max(), data=data).fit(bootstrap=10)
    assert largest.params.iloc[0] == 6


def test_a_function_must_use_a_surveys_weights():
    frame, survey = workers().assign(w=lambda f: np.exp(f.y / 2)), Survey(weights="w")
    with pytest.raises(SettingError, match="do not change with the survey's weights"):
        MICE(mean, data=frame, survey=survey).fit(bootstrap=10)
    weighted = MICE(lambda f, w: np.average(f["y"], weights=w), data=frame, survey=survey, rng=1)
    expected = np.average(frame["y"], weights=frame["w"])
    assert weighted.fit(bootstrap=20).params.iloc[0] == pytest.approx(expected, abs=0.1)
    assert MICE(mean, data=frame, survey=Survey(psu="firm")).fit(bootstrap=10).dfcom == 29


def test_failed_resamples_are_counted():
    frame = simple()

    def fragile(own):
        if own["x"].max() < frame["x"].max():
            raise ValueError("the largest row is lost")
        return {"mean": mean(own)}

    with pytest.warns(SupermiceWarning, match=r"\d+ of 40 resamples failed.*largest row"):
        result = MICE(fragile, data=frame, rng=1).fit(bootstrap=40)
    assert "of 40 resamples failed" in " ".join(str(result.summary()).split())
    with pytest.raises(PoolingError, match="10 of 10 resamples failed"):
        MICE(lambda own: np.nan, data=frame, rng=1).fit(bootstrap=10)


def test_standard_errors_do_not_pass_for_variances():
    def errors(frame):
        fit = smf.ols("y ~ x", frame).fit()
        return fit.params, fit.bse

    def variances(frame):
        return errors(frame)[0], errors(frame)[1] ** 2

    sets = MICEData(simple(), rng=1).generate(3)
    with pytest.raises(PoolingError, match="standard errors"):
        MICE(errors, data=sets).fit()
    expected = MICE("y ~ x", OLS, sets).fit().bse
    np.testing.assert_allclose(MICE(variances, data=sets).fit().bse, expected)


def test_completed_sets_cannot_be_resampled():
    with pytest.raises(SettingError, match="needs the incomplete frame"):
        MICE(mean, data=MICEData(simple(), rng=1).generate(2)).fit(bootstrap=20)


def test_the_sizes_are_those_of_the_sample():
    frame = workers().assign(pair=lambda f: f.worker // 2)
    survey, early = Survey(strata="pair", psu="worker"), {"subset": "worker < 80"}
    result = MICE("y ~ x", OLS, frame, init_kwds=early, survey=survey, rng=1).fit(bootstrap=10)
    assert (result.nobs, result.df_resid, result.dfcom) == (480, 478, 40)
    with pytest.raises(PoolingError, match="within one cluster of 'worker'"):
        MICE("y ~ x", OLS, frame, 3, {"subset": "worker == 3"}, survey=survey).fit(bootstrap=10)


def test_r_squared_has_the_interval_of_fishers_z():
    frame = simple(300, 60).dropna()
    own = MICE("y ~ x", OLS, frame, rng=1).fit(bootstrap=300).r_squared()
    z, half = np.arctanh(frame["y"].corr(frame["x"])), 1.96 / np.sqrt(len(frame) - 3)
    width = np.tanh(z + half) ** 2 - np.tanh(z - half) ** 2
    assert own.conf_high - own.conf_low == pytest.approx(width, rel=0.15)
    assert own.fmi < 0.05


class TestAfterTheFit:
    @pytest.fixture(scope="class")
    @classmethod
    def result(cls):
        return MICE("y ~ x + z", OLS, simple(200, 40), rng=1).fit(bootstrap=40)

    def test_a_prediction_follows_the_same_rule(self, result):
        row = result.get_prediction({"x": [0], "z": [0]}).summary_frame().iloc[0]
        assert row["mean_se"] == pytest.approx(result.bse["Intercept"], rel=1e-6)
        assert row["obs_ci_upper"] - row["mean"] == pytest.approx(2 * result.scale**0.5, rel=0.05)
        np.testing.assert_allclose(result.get_margeff().bse, result.bse[1:], rtol=1e-4)

    def test_listwise_deletion_is_of_the_sample_itself(self, result):
        expected = smf.ols("y ~ x + z", simple(200, 40)).fit()
        np.testing.assert_allclose(result.listwise().params, expected.params)

    def test_what_needs_one_sample_is_refused(self, result):
        for use in (
            lambda: result.fittedvalues,
            lambda: pool(result.results_list),
            lambda: result.compare("y ~ x", "D3"),
            lambda: result.first_stage,
            result.model.combine,
        ):
            with pytest.raises(PoolingError, match="no bootstrap="):
                use()


@pytest.mark.parametrize("design", [{"groups": "school"}, {"survey": Survey(psu="school")}])
def test_a_functions_totals_are_those_of_the_whole_sample(design):
    frame = simple(200).assign(school=np.arange(200) // 20)
    data = MICEData(frame, method="norm", rng=1, **design)
    results = MICE(lambda own: {"n": len(own), "one": 1.0}, data=data).fit(bootstrap=10)
    np.testing.assert_allclose(results.params, [200, 1])


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"fit_kwds": {"cov_type": "HAC", "cov_kwds": {"maxlags": 2}}}, "one series"),
        (
            {"fit_kwds": {"cov_type": "hac-panel", "cov_kwds": {"time": "wave", "maxlags": 1}}},
            "wider clusters",
        ),
        ({"init_kwds": {"freq_weights": "count"}}, "several cases"),
    ],
)
def test_rows_that_are_not_single_independent_cases_are_refused(rng, arguments, cause):
    frame = pd.DataFrame({"y": rng.normal(size=50), "count": rng.integers(1, 9, 50)})
    frame["wave"] = np.arange(50) % 5
    with pytest.raises(SettingError, match=cause):
        MICE("y ~ 1", GLM, frame, **arguments).fit(bootstrap=20)


def test_a_smaller_formula_is_compared_where_resamples_are_smaller_than_the_sample():
    data = MICEData(workers(), method="norm", groups="worker", rng=1)
    results = MICE("y ~ x + year", OLS, data).fit(bootstrap=10)
    assert results.compare("y ~ x").pvalue == pytest.approx(results.pvalues["year"])


def test_a_comparisons_method_may_be_in_lower_case():
    results = MICE("y ~ x", OLS, MICEData(simple(), method="norm", rng=1)).fit(bootstrap=10)
    assert results.compare("y ~ 1", "d1").pvalue == pytest.approx(results.pvalues["x"])


@pytest.mark.parametrize("name", ["driscoll-kraay", "dk", "kernel", "ac"])
def test_each_name_of_serial_errors_is_refused(name):
    kwds = {"index": ["worker", "year"]}, {"cov_type": name}
    with pytest.raises(SettingError, match="nearby times"):
        MICE("y ~ x + EntityEffects", PanelOLS, workers(), 3, *kwds).fit(bootstrap=10)


def test_a_function_whose_errors_resamples_would_lose_is_refused():
    def clustered(frame):
        return smf.ols("y ~ x", frame).fit(cov_type="cluster", cov_kwds={"groups": frame["firm"]})

    def serial(frame):
        return smf.ols("y ~ x", frame).fit(cov_type="HAC", cov_kwds={"maxlags": 3})

    frame = workers()[["firm", "x", "y"]]
    for function, message in (clustered, "Name them"), (serial, "nearby times"):
        with pytest.raises(SettingError, match=message):
            MICE(function, data=frame, rng=1).fit(bootstrap=10)
    results = MICE(clustered, data=MICEData(frame, groups="firm", rng=1)).fit(bootstrap=40)
    assert results.bse["x"] == pytest.approx(clustered(frame).bse["x"], rel=0.3)


def test_a_resample_that_lacks_a_cell_is_left_out():
    a, c = np.arange(120) < 40, np.arange(120) >= 38
    y = 10 * (a & c) + np.random.default_rng(0).normal(0, 0.1, 120)
    frame = pd.DataFrame({"a": 1.0 * a, "c": 1.0 * c * (np.arange(120) < 80), "y": y})
    with pytest.warns(SupermiceWarning, match="no row has that"):
        results = MICE("y ~ a * c", OLS, frame, rng=1).fit(bootstrap=60)
    assert abs(results.params["a:c"] - 10) < 0.3 > results.bse["a:c"]


def test_a_resample_that_lacks_the_reference_of_some_dummies_is_left_out():
    level, rng = np.r_[0, 0, 1 + np.arange(198) % 2], np.random.default_rng(0)
    frame = pd.DataFrame({"one": 1.0 * (level == 1), "two": 1.0 * (level == 2)})
    frame["y"] = 100 + 2 * frame["one"] + rng.normal(0, 0.1, 200)
    with pytest.warns(SupermiceWarning, match="collinear"):
        results = MICE("y ~ one + two", OLS, frame, rng=1).fit(bootstrap=60)
    assert abs(results.params["one"] - 2) < 0.3 > results.bse["one"]


def test_a_functions_formula_is_imputed_for_in_the_resamples_too():
    x, z, noise = np.random.default_rng(0).normal(size=(3, 600))
    frame = pd.DataFrame({"x": np.where(np.arange(600) % 5 < 2, np.nan, x), "z": z})
    data = MICEData(frame.assign(y=x + z + x * z + noise), method="norm", rng=1)
    results = MICE(lambda own: smf.ols("y ~ x * z", own).fit(), data=data).fit(bootstrap=10)
    assert abs(results.params["x:z"] - 1) < 0.12


def test_clustered_errors_are_not_taken_for_variances():
    def errors(frame):
        fit = smf.ols("y ~ x", frame).fit(cov_type="cluster", cov_kwds={"groups": frame["firm"]})
        return fit.params, fit.bse

    with pytest.raises(PoolingError, match="standard errors"):
        MICE(errors, data=MICEData(workers()[["firm", "x", "y"]], groups="firm")).fit()


def test_a_function_is_vetted_as_it_is_without_the_bootstrap():
    x, noise = np.random.default_rng(0).normal(size=(2, 400))
    frame = pd.DataFrame({"x": np.where(np.arange(400) % 5 < 2, np.nan, x), "y": x**2 + noise})
    data = MICEData(frame, method="norm", rng=1)
    squared = MICE(lambda d: smf.ols("y ~ x + s", d.assign(s=d.x**2)).fit(), data=data)
    assert squared.fit(bootstrap=10).params["s"] == pytest.approx(1, abs=0.15)
    unread = MICE(lambda d: smf.ols("y ~ x * s", d.assign(s=d.x.rank())).fit(), data=data)
    with pytest.raises(SettingError, match="its own making"):
        unread.fit(bootstrap=10)
    results = MICE(lambda d: smf.ols("y ~ x", d).fit(), data=data, compatible=False)
    with pytest.raises(PoolingError, match="one sample"):
        results.fit(bootstrap=10).predict()


def test_a_function_with_wider_clusters_than_the_groups_is_refused():
    def by_team(frame):
        return smf.ols("y ~ x", frame).fit(cov_type="cluster", cov_kwds={"groups": frame["team"]})

    frame = workers().assign(team=lambda own: own["worker"] // 5)
    with pytest.raises(SettingError, match="wider clusters"):
        MICE(by_team, data=MICEData(frame, groups="worker")).fit(bootstrap=10)


def test_variances_are_resampled_with_their_rows_and_a_correlation_is_refused():
    rng = np.random.default_rng(0)
    x, variances = rng.normal(size=200), np.exp(2 * rng.normal(size=200))
    frame = pd.DataFrame({"x": x, "y": x + rng.normal(0, np.sqrt(variances)), "w": 1 / variances})
    by_variance, by_weight = (
        MICE("y ~ x", model, frame, init_kwds=kwds, rng=1).fit(bootstrap=10)
        for model, kwds in [(GLS, {"sigma": variances}), (WLS, {"weights": "w"})]
    )
    np.testing.assert_allclose(by_variance.bse, by_weight.bse)
    with pytest.raises(SettingError, match="in their order"):
        MICE("y ~ x", GLS, frame, init_kwds={"sigma": np.eye(200)}).fit(bootstrap=10)


class TestATermForEachCluster:
    @staticmethod
    def fit(formula, model=OLS):
        frame = workers()[:240].assign(name=lambda own: "w" + own["worker"].astype(str))
        frame = frame.assign(x=frame["x"].mask(frame.index % 7 == 0)).drop(columns="firm")
        data = MICEData(frame, method="norm", groups="worker", exclude="name", rng=1)
        return MICE(formula, model, data).fit(2, bootstrap=12)

    @pytest.mark.parametrize(
        ("formula", "model"),
        [
            ("y ~ x + C(worker)", OLS),
            ("y ~ 0 + C(worker) + x", GLM),
            ("y ~ C(worker, Sum) + x", OLS),
            ("y ~ x + C(worker)", pyfixest.feols),
            ("y ~ 1 + x + C(worker)", IV2SLS),
        ],
    )
    def test_the_slopes_are_those_of_absorbed_effects(self, formula, model):
        absorbed = self.fit("y ~ x | worker", pyfixest.feols)
        own = self.fit(formula, model)
        pd.testing.assert_frame_equal(own.summary_frame(), absorbed.summary_frame(), rtol=1e-5)
        assert own.nobs == 240 and "their coefficients are left out" in " ".join(own.notes)

    @pytest.mark.parametrize("terms", ["name", "C(worker) * year", "0 + C(year) + C(worker)"])
    def test_what_rests_on_the_reference_is_left_out(self, terms):
        assert list(self.fit(f"y ~ {terms} + x").params.index) == ["x"]

    def test_other_factors_keep_their_coefficients_and_tests(self):
        own = self.fit("y ~ x + C(year) + C(worker)")
        assert list(own.wald_test_terms().table["df_constraint"]) == [5, 1]
        assert len(own.listwise().params) == 1 + 1 + 5 + 39
        for use in own.get_margeff, lambda: own.predict(workers()), lambda: own.compare("y ~ x"):
            with pytest.raises(PoolingError, match="a term for each resampled group"):
                use()

    def test_a_surveys_strata_may_differ_in_size(self):
        frame = workers()[:240].assign(stratum=lambda own: np.digitize(own["worker"], [2, 4, 7]))
        frame["y"] += 3 * frame["x"] * (frame["stratum"] < 3)
        model = MICE(
            "y ~ x + C(worker)", OLS, frame, survey=Survey(strata="stratum", psu="worker"), rng=1
        )
        own, linearized = model.fit(bootstrap=100), model.fit(n_imputations=2)
        assert abs(own.params["x"] - linearized.params["x"]) < linearized.bse["x"] / 2
        assert own.bse["x"] == pytest.approx(linearized.bse["x"], rel=0.3)

    @pytest.mark.parametrize(
        ("terms", "message"),
        [
            ("x * C(worker)", "Every coefficient belongs"),
            ("C(worker) + I(x * (worker > 9))", "reads the labels in 'worker'"),
            ("x + C(name, Treatment('w3'))", "may name none of them"),
        ],
    )
    def test_what_needs_the_clusters_labels_is_refused(self, terms, message):
        with pytest.raises(SettingError, match=message):
            self.fit(f"y ~ {terms}")


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (lambda own: smf.glm("y ~ x", own, freq_weights=np.full(len(own), 3)).fit(), "several"),
        (lambda own: smf.glsar("y ~ x", own, rho=0.8).fit(), "nearby times"),
    ],
)
def test_a_function_is_refused_where_its_formula_would_be(function, cause):
    with pytest.raises(SettingError, match=cause):
        MICE(function, data=MICEData(simple(), method="norm")).fit(bootstrap=10)


def test_households_in_two_copies_of_a_psu_stay_apart():
    frame = simple(240).assign(psu=np.arange(240) // 12, household=np.arange(240) // 3)
    data = MICEData(frame, method="norm", groups="household", survey=Survey(psu="psu"), rng=1)
    results = MICE(lambda own: own.groupby("household").size().mean(), data=data).fit(bootstrap=10)
    np.testing.assert_allclose(results.params, 3)


def test_the_copies_of_a_cluster_stay_apart_when_its_column_is_a_groupby_key(rng):
    frame = pd.DataFrame(rng.normal(size=(90, 3)), columns=["y", "x", "z"])
    frame = frame.assign(g=np.arange(90) // 3, z=frame.z.shift())
    frame["y"] += rng.normal(size=30)[frame.g]
    data = MICEData(frame, method="norm", groups="g", rng=1)
    formula = "y ~ x + x.groupby(g).transform('mean')"
    results = MICE(formula, MixedLM, data, init_kwds={"groups": "g"}).fit(1, bootstrap=10)
    assert results.results_list[0].model.n_groups == 29


@pytest.mark.parametrize(
    ("formula", "model", "arguments"),
    [
        ("y ~ x + g", OLS, {"survey": Survey(psu="g")}),
        ("I(y - g) ~ x", OLS, {"survey": Survey(psu="g")}),
        ("y ~ x", GEE, {"init_kwds": {"groups": "g", "offset": "g"}}),
        ("y ~ 1 + [x ~ g]", IV2SLS, {"fit_kwds": {"cov_type": "clustered", "clusters": "g"}}),
    ],
)
def test_clusters_whose_numbers_the_analysis_reads_keep_them(rng, formula, model, arguments):
    g = np.repeat(rng.permutation(40) * 10.0, 4)
    x = g / 100 + rng.normal(size=160) / 10
    frame = pd.DataFrame({"g": g, "x": x, "y": g + x + rng.normal(size=160), "z": np.nan})
    frame.loc[1:, "z"] = rng.normal(size=159)
    analysis = MICE(formula, model, MICEData(frame, method="norm", rng=1), **arguments)
    whole, resampled = analysis.fit(1, 2), analysis.fit(1, bootstrap=20)
    assert (abs(resampled.params - whole.params) < 1.5 * whole.bse).all()
    np.testing.assert_allclose(resampled.bse, whole.bse, rtol=0.6)


def test_the_copies_of_a_cluster_stay_apart_in_an_outcome_that_groups_by_a_list(rng):
    frame = pd.DataFrame({"g": np.arange(120) // 4, "h": np.arange(120) % 2, "y": 1.0})
    data = MICEData(frame.assign(z=np.r_[np.nan, rng.normal(size=119)]), groups="g", method="norm")
    results = MICE("I(z + y.groupby([g, h]).transform('sum')) ~ z", OLS, data).fit(1, bootstrap=10)
    np.testing.assert_allclose(results.params, [2, 1])


def test_a_resample_keeps_a_level_of_the_index_that_is_a_column_too():
    frame = pd.DataFrame({"g": [7, 7, 9]}).set_index("g", drop=False)
    rows = np.array([0, 1, 0, 1])
    own = Resamples(3, identifiers=frozenset("g")).relabeled(frame.take(rows), rows)
    assert list(own.index.get_level_values("g")) == list(own["g"]) == [0, 0, 1, 1]


def test_clusters_keep_their_values_where_a_model_s_argument_reads_them(rng):
    dose = np.repeat(np.linspace(-1, 1, 30), 30)
    y = rng.poisson(4, 900) * (rng.random(900) > 1 / (1 + np.exp(-2 * dose)))
    frame = pd.DataFrame({"y": y, "dose": dose, "x": np.r_[np.nan, rng.normal(size=899)]})
    data = MICEData(frame, groups="dose", method="norm", rng=1)
    arguments = {"init_kwds": {"exog_infl": ["dose"]}, "fit_kwds": {"disp": 0}}
    pooled = MICE("y ~ x", ZeroInflatedPoisson, data, **arguments).fit(1, bootstrap=10)
    assert pooled.params["inflate_dose"] == pytest.approx(2, abs=0.4)


def test_copies_of_a_cluster_are_groups_of_their_own_or_refused(rng):
    frame = pd.DataFrame({"g": np.arange(120) // 4, "one": 1.0, "z": rng.normal(size=120)})
    data = MICEData(frame.assign(z=frame["z"].shift()), groups="g", method="norm", rng=1)

    def fit(key):
        formula = f"I(z + one.groupby({key}).transform('sum')) ~ z"
        return MICE(formula, OLS, data).fit(1, bootstrap=10)

    assert fit("by=g").params["Intercept"] == pytest.approx(4)
    with pytest.raises(SettingError, match="column of their own"):
        fit("g * 10")


def test_a_fama_macbeth_regression_is_not_resampled_by_its_units(rng):
    index = pd.MultiIndex.from_product([range(40), range(12)], names=["firm", "year"])
    x, slopes = rng.normal(size=480), np.tile(rng.normal(size=12), 40)
    frame = pd.DataFrame({"y": slopes * x + rng.normal(size=480), "x": x}, index)
    frame.iloc[0, 0] = np.nan
    with pytest.raises(SettingError, match="bootstrap"):
        MICE("y ~ 1 + x", FamaMacBeth, frame, rng=1).fit(1, bootstrap=10)


def test_groups_that_are_given_as_values_are_resampled_as_a_column_is():
    frame = workers()[["firm", "x", "y"]]
    named, given = (
        MICE("y ~ x", GEE, MICEData(frame, rng=1), init_kwds={"groups": own}).fit(2, bootstrap=10)
        for own in ("firm", frame["firm"].to_numpy())
    )
    assert given.results_list[0].model.num_group == named.results_list[0].model.num_group > 25


def test_a_stratified_cox_model_keeps_each_stratum_s_hazard(rng):
    site, x = np.arange(900) // 30, rng.normal(size=900)
    time = rng.exponential(np.exp(-x - 1.5 * rng.normal(size=30)[site]))
    full = pd.DataFrame({"time": time, "x": x, "site": site})
    data = MICEData(
        full.assign(x=full["x"].mask(full.index % 2 == 0)), method="norm", groups="site", rng=1
    )
    results = MICE("time ~ x", PHReg, data, init_kwds={"strata": "site"}).fit(5, bootstrap=10)
    whole = PHReg(time, x[:, None], strata=site).fit()
    assert results.params["x"] == pytest.approx(whole.params[0], abs=0.15)


def test_copies_of_a_stratum_within_a_cluster_make_no_ties(rng):
    pair, x = np.arange(180) // 2, rng.normal(size=180)
    frame = pd.DataFrame({"t": rng.exponential(np.exp(-x)), "x": x, "s": pair, "h": pair // 6})
    breslow, efron = (
        MICE(
            "t ~ x",
            PHReg,
            frame,
            rng=1,
            init_kwds={"strata": "s", "ties": ties},
            fit_kwds={"groups": "h"},
        ).fit(bootstrap=10)
        for ties in ("breslow", "efron")
    )
    assert breslow.params["x"] == pytest.approx(efron.params["x"])
