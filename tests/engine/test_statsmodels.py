"""A script written for statsmodels runs with only its import changed."""

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from statsmodels.api import GLM, OLS, families
from statsmodels.imputation import mice

import supermice
from supermice import MICEData, PatsyFormula
from supermice.exceptions import SettingError
from tests.columns.dtypes import EXAMPLES
from tests.engine.frames import draws, hide, simple, tangled


def test_a_script_for_statsmodels_gives_its_results():
    frame, results = tangled(600), []
    for module in mice, supermice:
        data = module.MICEData(frame, k_pmm=5, rng=1, history_callback=lambda own: own.data.shape)
        data.set_imputer("a", "b + c", perturbation_method="boot")
        data.update_all(2)
        assert data.next_sample().notna().all(axis=None) and len(data.history) == 2
        results.append(module.MICE("a ~ b + c", OLS, data).fit(5, 20))
        assert "Intercept" in str(results[-1].summary())
    theirs, ours = results
    np.testing.assert_allclose(ours.params, theirs.params, atol=0.5 * theirs.bse.min())
    np.testing.assert_allclose(ours.bse, theirs.bse, rtol=0.15)


def test_it_is_a_subclass_and_their_arguments_ask_for_matching():
    assert isinstance(MICEData(simple()), mice.MICEData)
    assert MICEData(simple(), "gaussian").plan.methods == {"y": "pmm"}
    assert MICEData(simple(), "boot", 7).plan._step_of("y").method.k_pmm == 7
    data = MICEData(simple())
    data.set_imputer("y", "x", OLS)
    assert data.plan.methods == {"y": "pmm on OLS"}


def test_a_model_class_is_fitted_as_statsmodels_would():
    frame = simple(300).assign(t=np.linspace(1, 2, 300))
    frame["y"] = np.round(frame["t"] * np.exp(frame["y"] / 2))
    data = MICEData(frame, rng=1)
    offset = {"offset": PatsyFormula("np.log(t)")}
    family = families.Poisson()
    data.set_imputer("y", "x + I(z ** 2)", GLM, {"family": family, **offset}, predict_kwds=offset)
    data.update_all()
    seen = frame.dropna()
    expected = GLM.from_formula("y ~ x + I(z ** 2)", seen, family=family, offset=np.log(seen["t"]))
    np.testing.assert_allclose(data.results["y"].params, expected.fit().params)
    assert data.models["y"].family is family
    assert not np.allclose(data.params["y"], data.results["y"].params)


def test_a_regularized_fit_is_used():
    data = MICEData(simple(noise=0.1), rng=1)
    data.set_imputer("y", model_class=OLS, fit_kwds={"alpha": 0.2}, regularized=True)
    data.update_all()
    assert data.params["y"][2] == 0
    assert 0.5 < data.params["y"][1] < 0.95


@pytest.mark.parametrize("perturbation", ["gaussian", "boot"])
def test_the_drawn_parameters_have_the_sampling_variance(perturbation):
    data = MICEData(simple(400), rng=1)
    data.set_imputer("y", model_class=OLS, perturbation_method=perturbation)
    drawn = []
    for _ in range(150):
        data.perturb_params("y")
        drawn.append(data.params["y"])
    np.testing.assert_allclose(np.std(drawn, axis=0), data.results["y"].bse, rtol=0.25)


def test_their_attributes_can_be_set():
    data = MICEData(simple(noise=0.01), rng=1)
    data.k_pmm = 1
    data.conditional_formula["y"] = "y ~ z"
    data.model_class["y"] = GLM
    step = data.plan._step_of("y")
    assert (step.method.k_pmm, step.method.model_class, step.predictors) == (1, GLM, ["z"])
    with pytest.raises(TypeError):
        data.ix_miss["y"] = [0]


def test_the_steps_of_an_update_can_be_taken_apart():
    data = MICEData(tangled(), rng=1)
    before = data.data.copy()
    data.perturb_params("a")
    assert_frame_equal(data.data, before)
    data.impute("a")
    assert list((data.data != before).any()) == [True, False, False]
    data.impute_pmm("a")
    assert set(data.data["a"]) == set(tangled()["a"].dropna())


def test_the_history_callback_sees_each_set():
    data = MICEData(tangled(), history_callback=lambda d: d.data["a"].mean(), rng=1, method="pmm")
    data.update_all(2)
    sets = data.generate(3, 2)
    assert data.history[1:] == [frame["a"].mean() for frame in sets]
    data.history_callback = lambda d: d.data.insert(0, "new", 1)
    with pytest.raises(SettingError, match="set_derived"):
        data.generate(1, 1)


def test_their_data_object_is_taken_over_with_its_settings():
    original = mice.MICEData(simple(noise=0.05), rng=1)
    original.set_imputer("y", "z", k_pmm=3)
    original.update_all()
    sets = MICEData.from_statsmodels(original).generate(5)
    assert_frame_equal(sets.original, simple(noise=0.05))
    assert abs(np.corrcoef(draws(sets, "y").mean(axis=1), simple()["x"][:20])[0, 1]) < 0.6


def test_plots_touch_neither_the_data_nor_the_random_stream():
    frame = hide(simple(60).assign(g=EXAMPLES["category"]), {"x": 0.2}).rename(columns={"x": "a b"})
    data, twin = (MICEData(frame, rng=1) for _ in range(2))
    figures = [
        data.plot_bivariate("a b", "g", jitter=0.1),
        data.plot_fit_obs("a b", jitter=0.1),
        data.plot_imputed_hist("g"),
        data.plot_missing_pattern(),
    ]
    assert sum(len(line.get_xdata()) for line in figures[0].axes[0].lines[:4]) == 60
    assert_frame_equal(data.next_sample(), twin.next_sample())


def test_an_attribute_takes_what_set_imputer_takes():
    def half(values):
        return 0 * values + 0.5

    data = MICEData(supermice.example_data(), rng=1)
    data.regularized["x"] = False
    data.model_class["visits"] = GLM
    data.init_kwds["visits"] = {"offset": PatsyFormula("0 + half(z)")}
    assert data.plan.methods["x"] == "superlearner"
    assert data.next_sample()["visits"].notna().all()


def test_setting_an_option_keeps_the_names_of_an_earlier_formula():
    x = np.linspace(-2, 2, 200)
    data, power = (
        MICEData(pd.DataFrame({"x": x, "y": np.where(np.arange(200) % 4, x**2, np.nan)})),
        2,
    )
    data.set_imputer("y", "I(x ** power)")
    power = 3  # noqa: F841
    data.perturbation_method["y"] = "boot"
    assert np.abs(data.next_sample()["y"] - x**2).max() < 0.5


def test_the_constructors_method_takes_donors_if_it_has_them():
    data = MICEData(supermice.example_data(), method={"visits": "twopart", "x": "norm"})
    for name in "visits", "x":
        data.set_imputer(name, k_pmm=10)
    assert (data.plan.methods["visits"], data.plan.methods["x"]) == ("twopart", "pmm")


def test_fitted_values_of_labels_rise_with_the_labels():
    x = np.linspace(-3, 3, 400)
    labels = pd.Series(np.where(x + np.sin(np.arange(400)) > -0.5, "high", "low")).mask(
        (x > 0.5) & (np.arange(400) % 4 > 0)
    )
    data = MICEData(pd.DataFrame({"x": x, "label": labels}), rng=1)
    data.update_all(2)
    lines = data.plot_fit_obs("label", lowess_min_n=1000).axes[0].lines
    assert np.corrcoef(np.vstack([line.get_xydata() for line in lines]).T)[0, 1] > 0.8
