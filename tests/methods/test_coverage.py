"""Intervals cover, and would not if the Super Learner's own uncertainty were not drawn."""

import numpy as np
import pandas as pd
from statsmodels.api import OLS

from supermice import MICE, MICEData, pool
from supermice.ensemble.refitting import Nested
from supermice.methods import extrapolation
from tests.validation.populations import lognormal, quadratic


def coverage(replicates):
    """Give the share of intervals that cover, when a curve has to be followed into a gap."""
    covered = []
    for seed in range(replicates):
        rng = np.random.default_rng(seed)
        columns, gaps = quadratic(300, 0.6, rng)
        frame = pd.DataFrame(columns | {"x2": np.where(gaps["x2"], np.nan, columns["x2"])})
        low, high = MICE("y ~ x1 + x2", OLS, frame, rng=rng).fit(1, 6).conf_int().loc["x2"]
        covered.append(low < 1 < high)
    return np.mean(covered)


def test_intervals_cover():
    assert coverage(120) >= 0.9


def test_they_would_not_without_the_draw(monkeypatch):
    def undrawn(*arguments, refit=Nested.refit):
        fit = refit(*arguments)
        return fit._replace(drawn=fit.estimates)

    monkeypatch.setattr(Nested, "refit", undrawn)
    monkeypatch.setattr(extrapolation, "EXTRAPOLATION_SD", 0)
    assert coverage(60) < 0.85


def test_one_far_out_missing_value_does_not_take_all_the_degrees_of_freedom():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(lognormal(100, 0.5, rng)[0])
    frame.loc[0, "y"], frame.loc[:49, "x2"] = 3000, np.nan
    results = MICE("y ~ x1 + x2", OLS, MICEData(frame, method="norm", rng=1)).fit()
    lambda_ = results.lambda_["x2"]
    assert pool(list(results.results_list)).df["x2"] < 0.1
    np.testing.assert_allclose(results.df["x2"], 1 / (lambda_**2 / 19 + 1 / 3))
    assert results.t_test("x2 = 0").df_denom == results.df["x2"]
    assert "Over 95% of the variance of" in results.notes[-1]
