"""MICE from the incomplete frame to the pooled result."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import special
from statsmodels.imputation import mice

from supermice import MICE, MICEData, MICEResults, pool, pool_means
from supermice.exceptions import PoolingError, SettingError
from tests.pooling.helpers import assert_pools_fits, make_incomplete

FRAME = make_incomplete()
N = len(FRAME)


def data(frame=FRAME, rng=1):
    return MICEData(frame, method="norm", rng=rng)


def test_from_a_frame_to_a_summary():
    results = MICE("y ~ x + z", sm.OLS, FRAME, rng=1).fit(n_imputations=3)
    assert isinstance(results, mice.MICEResults)
    assert isinstance(results, MICEResults)
    assert_pools_fits(results, [smf.ols("y ~ x + z", d).fit() for d in results.imputations], N - 3)
    text = results.summary().as_text()
    for expected in ["superlearner (x)", "OLS", str(N), "FMI", "lambda", "117 (residual)"]:
        assert expected in text


def test_statsmodels_own_data():
    theirs = mice.MICEData(FRAME[["y", "x", "z"]], rng=np.random.default_rng(1))
    results = MICE("y ~ x", sm.OLS, theirs).fit(2, 3)
    assert results.n_imputations == 3
    assert results.lambda_["x"] > 0


def test_sets_that_are_given_are_used_as_they_are():
    sets = data().generate(4)
    model = MICE("y ~ x", sm.OLS, sets)
    fits = [smf.ols("y ~ x", frame).fit() for frame in sets]
    assert model.fit().imputations is sets
    assert_pools_fits(model.combine(), fits, N - 2)
    assert_pools_fits(model.fit(n_imputations=3), fits[:3], N - 2)
    assert len(model.fit(n_imputations=6).imputations) == 6
    assert_pools_fits(model.fit().refit(sets[1:]), fits[1:], N - 2)
    with pytest.raises(SettingError, match="needs 6 imputations, and there are 4"):
        MICE("y ~ x", sm.OLS, list(sets)).fit(n_imputations=6)


def test_samples_of_one_chain_can_be_combined():
    model = MICE("y ~ x", sm.OLS, data())
    with pytest.raises(PoolingError, match="Call fit"):
        model.combine()
    model.results_list = [model.next_sample() for _ in range(3)]
    assert len({fit.params["x"] for fit in model.results_list}) == 3
    assert_pools_fits(model.combine(), model.results_list, N - 2)


def test_an_old_result_does_not_change():
    weights = FRAME.w.to_numpy(copy=True)
    model = MICE("y ~ x", sm.WLS, data(), init_kwds={"weights": weights})
    old = model.fit(n_imputations=3)
    text, predicted = str(old.summary()), old.predict()
    weights[:10] = 100
    model.model_formula = "y ~ x + z"
    model.data.data["z"] += 1
    assert len(model.fit(n_imputations=4).params) == 3
    for results in old, pickle.loads(pickle.dumps(old)):
        assert str(results.summary()) == text
        assert len(results.model.results_list) == 3
        pd.testing.assert_series_equal(results.predict(), predicted)


def test_a_seed_fixes_the_result():
    first, second = (MICE("y ~ x", sm.OLS, FRAME, rng=5).fit(2, 2).params for _ in range(2))
    pd.testing.assert_series_equal(first, second, check_exact=True)
    with pytest.raises(SettingError, match="Give it to MICEData"):
        MICE("y ~ x", sm.OLS, data(), rng=5)


@pytest.mark.parametrize("model_class", [sm.OLS, sm.Logit])
def test_with_nothing_missing_the_fit_is_the_plain_one(model_class):
    complete, formula = FRAME.dropna(), "b ~ bs(x, df=4) + g"
    results = MICE(formula, model_class, complete).fit()
    fit = model_class.from_formula(formula, complete).fit(disp=0)
    pd.testing.assert_series_equal(results.params, fit.params, rtol=1e-9)
    pd.testing.assert_series_equal(results.bse, fit.bse, rtol=1e-9)
    assert (results.lambda_ == 0).all()


def test_one_imputation_is_refused_before_imputing():
    calls = []
    model = MICE("y ~ x", sm.OLS, MICEData(FRAME, history_callback=calls.append))
    with pytest.raises(PoolingError, match="n_imputations of 2 or more"):
        model.fit(n_imputations=1)
    assert not calls
    with pytest.raises(PoolingError, match="2 or more"):
        pool([smf.ols("y ~ x", FRAME).fit()])


def test_an_endless_chain_is_not_taken_for_the_sets():
    with pytest.raises(PoolingError, match="generate"):
        pool_means(data())
    with pytest.raises(PoolingError, match="Cannot pool a DataFrame"):
        pool(data())


def test_listwise_deletion():
    frame = FRAME.assign(z=FRAME.z.where(FRAME.index % 5 > 0))
    fit_kwds = {"cov_type": "cluster", "cov_kwds": {"groups": "school"}}
    fit = MICE("y ~ x + g", sm.OLS, data(frame), fit_kwds=fit_kwds).fit(2, 2).listwise()
    kept = frame.dropna(subset="x")
    plain = smf.ols("y ~ x + g", kept).fit(cov_type="cluster", cov_kwds={"groups": kept.school})
    pd.testing.assert_series_equal(fit.bse, plain.bse)
    pd.testing.assert_series_equal(fit.resid, plain.resid)


def test_auto_adds_imputations_until_the_errors_would_replicate():
    frame = FRAME[["y", "x"]].assign(x=FRAME.x.where(FRAME.index % 2 == 1))
    runs = [MICE("y ~ x", sm.OLS, data(frame, seed)).fit(1, "auto") for seed in range(8)]
    for results in runs:
        m = results.n_imputations
        upper = special.expit(special.logit(results.lambda_.max()) + 1.959 * np.sqrt(2 / m))
        assert m == len(results.imputations) > 20
        assert 1 + (upper / 0.05) ** 2 / 2 <= m
    errors = np.array([results.bse["x"] for results in runs])
    assert errors.std(ddof=1) / errors.mean() < 0.075
    assert MICE("y ~ z", sm.OLS, data()).fit(1, "auto").n_imputations == 20


@pytest.mark.parametrize("fit_kwds", [{}, {"cov_type": "HC1"}])
def test_memory_is_flat_in_the_number_of_imputations(fit_kwds):
    frame = make_incomplete(n=12000)[["y", "x", "z", "w"]]
    sets, peaks = data(frame).generate(12, 1), []
    for m in 3, 12:
        tracemalloc.start()
        MICE("y ~ x + z + w", sm.OLS, sets, fit_kwds=fit_kwds).fit(n_imputations=m)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert_allclose(peaks[1], peaks[0], rtol=0.1)
