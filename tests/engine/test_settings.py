"""Settings are read as they are meant, or refused."""

import copy
import pickle

import numpy as np
import pytest
from pandas.testing import assert_frame_equal
from statsmodels.api import GLM, WLS

from supermice import MICEData
from supermice.exceptions import SettingError
from tests.engine.frames import fit, norm, simple


def test_ampersand_joins_comparisons_as_in_pandas(frame):
    condition = "age > 45 & female == 1 | z > 2"
    results = fit("y ~ x", norm(frame), init_kwds={"subset": condition})
    assert results.nobs == len(frame.query(condition))


def test_results_pickle_with_a_lambda_as_post(frame):
    data = norm(frame)
    data.set_imputer("x", post=lambda values: values.round())
    results = fit("y ~ x", data)
    assert pickle.loads(pickle.dumps(results)).params.equals(results.params)


def shifted(frame):
    data = MICEData(frame, method="norm", rng=2)
    data.set_imputer("x", delta=5)
    return data.generate(2)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda f: norm(f).set_imputer("x", where="z > 0", otherwise=np.nan), "cannot be missing"),
        (lambda f: norm(f.assign(high=f.x > 0)).set_derived("high", "x > 0"), "even where its"),
        (lambda f: norm(f).generate(2).extend(shifted(f)), "differ in their settings"),
        (lambda f: norm(f).set_imputer("x", "pmm"), "method='pmm'"),
        (lambda f: MICEData(f, method="logit"), "Did you mean 'logreg'"),
        (lambda f: fit("y ~ x", f, WLS, fit_kwds={"weights": "age"}), "belongs in init_kwds"),
        (lambda f: fit("y ~ x", f, fit_kwds={"cov_type": "cluster"}), "cov_kwds"),
        (lambda f: fit("y ~ x + I(age ^ 2)", f), "For a power"),
    ],
)
def test_a_mistake_that_would_pass_unseen_is_refused(frame, mistake, message):
    with pytest.raises(SettingError, match=message):
        mistake(frame)


def test_the_callers_dicts_are_untouched_and_later_changes_do_not_reach_us():
    frame, methods, keywords = simple(), {"y": "pmm"}, {"maxiter": 20}
    data = MICEData(frame, rng=1, method=methods)
    data.set_imputer("y", model_class=GLM, fit_kwds=keywords)
    sets = data.generate(2)
    assert (methods, keywords) == ({"y": "pmm"}, {"maxiter": 20})
    expected = copy.deepcopy(sets[0])
    frame.loc[:, "x"] = 0.0
    mine = sets[0]
    mine.loc[:, ["x", "y"]] = 0.0
    data.data.loc[:, "z"] = 0.0
    assert_frame_equal(sets[0], expected)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"endog_name": "yy"}, "Did you mean 'y'.*'x', 'z', 'y'"),
        ({"method": "pnm"}, "Did you mean 'pmm'.*'norm'"),
        ({"method": "norm", "k_pmm": 3}, "Unknown norm option 'k_pmm'"),
        ({"method": "pmm", "donors": 3}, "Unknown pmm option 'donors'.*'k_pmm'"),
        ({"libary": ["glm"]}, "Did you mean 'library'"),
        ({"method": "logreg"}, "'y' is numeric"),
        ({"method": "polyreg"}, "'y' is numeric"),
        ({"formula": "x + zz"}, "Unknown column 'zz'"),
        ({"formula": "x + y"}, "cannot predict itself"),
        ({"formula": "x ~ z"}, "only predictors"),
        ({"formula": "x +"}, "Cannot read"),
        ({"formula": "x", "model_class": "norm"}, "method="),
        ({"predictors": ["q"]}, "Unknown column 'q'"),
        ({"groups": "school"}, "Unknown column 'school'"),
        ({"perturbation_method": "bot"}, "Did you mean 'boot'"),
        ({"k_pmm": 0}, "k_pmm"),
        ({"where": "x > 0"}, "otherwise"),
        ({"bounds": 0}, r"\(low, high\)"),
        ({"delta": np.nan}, "finite"),
    ],
)
def test_a_wrong_setting_is_named(arguments, message):
    with pytest.raises(SettingError, match=message):
        MICEData(simple()).set_imputer(**{"endog_name": "y", **arguments})
