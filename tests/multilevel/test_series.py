"""A single time series, against the complete data's fit."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from linearmodels import IV2SLS
from scipy import sparse
from scipy.signal import lfilter
from statsmodels.api import GLSAR, OLS

from supermice import MICE, MICEData
from supermice.exceptions import DataError, SettingError
from supermice.multilevel.dynamics import Dynamics
from supermice.multilevel.structure import Groups, Structure
from tests.engine.frames import hide

N = 600
HAC = {"fit_kwds": {"cov_type": "HAC", "cov_kwds": {"maxlags": 20}}}


def persistent(values, rho=0.85):
    return lfilter([1], [1, -rho], values)


def blanked(full, name, rng, first=False):
    return full.assign(**{name: full[name].mask(np.r_[first, True, rng.random(N - 2) < 0.3])})


@pytest.fixture
def series(rng):
    x, z, errors = persistent(rng.normal(size=(3, N)))
    return pd.DataFrame({"y": x + z + errors, "x": x, "z": z})


@pytest.mark.parametrize("name", ["x", "y"])
@pytest.mark.parametrize(
    ("model", "options"),
    [
        (GLSAR, {"init_kwds": {"rho": 0.85}}),
        (OLS, HAC),
        (IV2SLS, {"fit_kwds": {"cov_type": "kernel"}}),
    ],
)
def test_serial_errors_make_the_order_of_the_rows_the_time(series, rng, name, model, options):
    pooled = MICE("y ~ x + z", model, blanked(series, name, rng), rng=1, **options).fit(None, 8)
    complete = MICE("y ~ x + z", model, [series, series], **options).fit()
    assert ((pooled.params - complete.params).abs() < 2 * complete.bse).all()
    assert (pooled.bse / complete.bse).between(0.93, 1.8).all()
    assert pooled.notes == ["Imputed as a time series, in the order of the rows."]


@pytest.mark.parametrize("seed", range(3))
def test_a_series_that_lacks_both_its_ends_gets_no_wild_values(seed):
    x, errors = persistent((rng := np.random.default_rng(seed)).normal(size=(2, N)))
    frame = blanked(pd.DataFrame({"y": x + errors, "x": x}), "x", rng, first=True)
    frame.loc[N - 1, "x"] = np.nan
    sets = MICE("y ~ x", OLS, frame, rng=1, **HAC).generate(4)
    assert max((own["x"] - x).abs().max() for own in sets) < 7


def test_sets_without_the_serial_correlation_are_refused_if_there_is_any(series, rng):
    def fit(frame):
        sets = MICEData(blanked(frame, "x", rng), method="norm", rng=1).generate(2)
        return MICE("y ~ x + z", OLS, sets, **HAC).fit()

    with pytest.raises(SettingError, match="x without the serial correlation"):
        fit(series)
    assert not fit(series.sample(frac=1, random_state=0)).notes


@pytest.mark.parametrize("first", [True, False])
@pytest.mark.parametrize("name", ["x", "y"])
def test_the_row_that_has_no_lag_gives_no_wild_value(rng, name, first):
    steps, errors = rng.normal(size=(2, N))
    full = pd.DataFrame({"t": np.arange(N), "x": steps.cumsum(), "y": (steps + errors).cumsum()})
    data = MICEData(blanked(full, name, rng, first), time="t", rng=1)
    pooled = MICE("diff(y) ~ diff(x)", OLS, data).fit(n_imputations=2)
    assert max((own[name] - full[name]).abs().max() for own in pooled.imputations) < 8
    assert pooled.params["diff_x"] == pytest.approx(1, abs=0.15)
    assert not any("biased" in note for note in pooled.notes)


@pytest.mark.parametrize(
    ("formula", "polynomial", "length"),
    [
        ("y ~ lag(y) + x", [1, -0.8], N),
        ("y ~ lag(y) + x", [1, -0.8], 20),
        ("y ~ lag(y) + x", [1, 0.8], N),
        ("y ~ lag(y) + lag(y, 2) + x", [1, -1.2, 0.7], N),
        ("y ~ lag(y) + lag(y, 2) + x", [1, -0.2, -0.6], 10),
        ("y ~ lag(y, 8) + x", [1, *[0] * 7, -0.8], N),
        ("diff(y, 4) ~ x", [1, 0, 0, 0, -1], N),
    ],
)
def test_an_outcome_keeps_its_dynamics(rng, formula, polynomial, length):
    x, errors = rng.normal(size=(2, N))
    y = lfilter([1], polynomial, (2 * x + errors).reshape(-1, length)).ravel()
    full = pd.DataFrame({"g": np.arange(N) // length, "t": np.arange(N) % length, "x": x, "y": y})
    layout = {"time": "t", "groups": ["g"] * (length < N)}
    pooled = MICE(formula, OLS, MICEData(blanked(full, "y", rng), rng=1, **layout)).fit(None, 4)
    complete = MICE(formula, OLS, MICEData(full, **layout)).fit(None, 2)
    assert ((pooled.params - complete.params).abs() < 2.5 * complete.bse).all()
    assert pooled.scale == pytest.approx(complete.scale, rel=0.2)


def two_lags(rng, waves):
    x, effects = rng.normal(size=(300, 20)), rng.normal(size=(300, 1))
    y = lfilter([1], [1, -0.5, -0.3], x + effects / 3 + rng.normal(size=(300, 20)))
    g, t = np.divmod(np.arange(300 * waves), waves)
    return pd.DataFrame({"g": g, "t": t, "x": x[:, -waves:].ravel(), "y": y[:, -waves:].ravel()})


@pytest.mark.parametrize(("waves", "gaps"), [(4, "t < 2 and g % 3 == t"), (8, "t == 3")])
def test_a_short_panel_s_first_waves_or_a_whole_wave_may_be_missing(rng, waves, gaps):
    full = two_lags(rng, waves)
    frame = full.assign(y=full["y"].mask(full.eval(gaps)))
    pooled, complete = (
        MICE("y ~ lag(y) + lag(y, 2) + x", OLS, MICEData(own, groups="g", time="t", rng=1)).fit(
            None, 4
        )
        for own in (frame, full)
    )
    assert ((pooled.params - complete.params).abs() < 2.5 * pooled.bse).all()


def test_the_joint_draw_of_an_autoregression_has_the_known_moments(rng):
    rho, seen = 0.6, np.array([True, False, True])
    operator = sparse.csc_array(np.eye(3) - rho * np.eye(3, k=-1))
    model = Dynamics(operator, np.zeros(3), np.ones(3), seen)
    draws = [model.draw_unseen(np.array([[1.0, 0, 3]]), rng)[0, 1] for _ in range(1000)]
    assert np.mean(draws) == pytest.approx(4 * rho / (1 + rho**2), abs=0.08)
    assert np.var(draws) == pytest.approx(1 / model.precisions()[1], rel=0.15)
    assert model.precisions()[1] == pytest.approx(1 + rho**2)


def test_a_discounted_sum_goes_by_the_time_and_starts_anew_in_each_unit():
    structure = Structure.of([Groups.of("", np.array([0, 0, 0, 1, 1]))], (), np.r_[0.0, 1, 3, 0, 1])
    assert structure.discounted(np.r_[8.0, 0, 1, 4, 1], 0.5) == pytest.approx([8, 4, 2, 4, 3])


def test_serial_errors_are_read_from_a_function_s_fit(series, rng):
    def analysis(frame):
        return smf.ols("y ~ x + z", frame).fit(**HAC["fit_kwds"])

    pooled = MICE(analysis, data=blanked(series, "y", rng), rng=1).fit(None, 8)
    assert "Imputed as a time series, in the order of the rows." in pooled.notes
    assert (pooled.bse / analysis(series).bse).between(0.93, 1.3).all()


def test_a_lag_that_only_ignored_rows_have_is_refused(rng):
    frame = two_lags(rng, 4)
    data = MICEData(hide(frame, {"y": 0.2}), groups="g", time="t", ignore="t >= 2")
    with pytest.raises(DataError, match="'lag2_y' has no value in the rows that are not ignored"):
        MICE("y ~ lag(y) + lag(y, 2)", OLS, data).fit()
