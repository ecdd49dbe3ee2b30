"""Cox models whose times are grouped, split into intervals, or in strata that are missing."""

import numpy as np
import pandas as pd
import pytest
from statsmodels.api import PHReg

from supermice import MICE, MICEData
from supermice.numerics.cox import FollowUp, RiskSets
from tests.engine.frames import hide


@pytest.mark.parametrize("formula", ["y ~ x + z", "y ~ x * z"])
def test_yearly_times_keep_their_hazard_ratio(rng, formula):
    x, z = rng.normal(size=(2, 1200))
    years = np.ceil(rng.exponential(1.5 * np.exp(-x - z / 2)))
    full = pd.DataFrame({"y": np.minimum(years, 4), "dead": 1 * (years <= 4), "x": x, "z": z})
    options = {"init_kwds": {"status": "dead"}}
    pooled = MICE(formula, PHReg, hide(full, {"x": 0.4}), rng=1, **options).fit(None, 3)
    complete = MICE(formula, PHReg, [full, full], **options).fit()
    assert ((pooled.params - complete.params).abs() < 1.5 * complete.bse).all()


def test_tied_events_stand_for_those_of_a_poisson_process():
    events = np.arange(100) < 60
    multiples = RiskSets(FollowUp(np.ones(100)), events).multiples(np.ones(100))
    assert multiples[events].sum() / 100 == pytest.approx(-np.log(1 - 0.6))
    assert (RiskSets(FollowUp(np.arange(100.0)), events).multiples(np.ones(100)) == 1).all()


def test_a_covariate_that_varies_over_a_subject_s_rows_keeps_its_hazard_ratio(rng):
    x = rng.normal(size=(500, 1)) + 0.6 * rng.normal(size=(500, 6)).cumsum(axis=1)
    wait, (subject, start) = rng.exponential(6 * np.exp(-x)).ravel(), np.divmod(np.arange(3000), 6)
    rows = {"id": subject, "start": start, "stop": start + np.minimum(wait, 0.999), "x": x.ravel()}
    full = pd.DataFrame(rows).assign(dead=1 * (wait < 0.999))
    full = full[full.groupby("id")["dead"].cumsum() == full["dead"]]
    options = {"init_kwds": {"status": "dead", "entry": "start"}}
    data = MICEData(hide(full, {"x": 0.35}, seed=1), groups="id", rng=1)
    pooled = MICE("stop ~ x", PHReg, data, **options).fit(None, 3)
    complete = MICE("stop ~ x", PHReg, [full, full], **options).fit()
    assert abs(pooled.params["x"] - complete.params["x"]) < 1.5 * complete.bse["x"]


@pytest.mark.parametrize("labels", [[0, 1, 2], ["early", "late", "other"]])
def test_a_missing_stratum_is_told_by_its_baseline_hazard(rng, labels):
    stage = rng.integers(3, size=900)
    x = stage + rng.normal(size=900)
    times = rng.exponential(np.exp(stage - x)) ** np.array([0.25, 1, 2])[stage] * 3.0**stage
    full = pd.DataFrame({"y": np.minimum(times, 20), "dead": 1 * (times < 20), "x": x})
    full["stage"] = np.array(labels)[stage]
    options = {"init_kwds": {"status": "dead", "strata": "stage"}}
    pooled = MICE("y ~ x", PHReg, hide(full, {"stage": 0.4}, 1), rng=1, **options).fit(None, 3)
    complete = MICE("y ~ x", PHReg, [full, full], **options).fit()
    assert abs(pooled.params["x"] - complete.params["x"]) < complete.bse["x"]
