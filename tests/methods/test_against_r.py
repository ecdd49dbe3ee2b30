"""The classic methods against long runs of R mice, within simulation error."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

import supermice
from tests.reference.cases import cases, incomplete

#: Standard errors allowed. A case compares up to 40 figures.
LIMIT = 4


def distance(ours, value, mc_error):
    """Give the difference between our mean and R's, in standard errors."""
    error = np.hypot(np.std(ours, ddof=1) / np.sqrt(len(ours)), mc_error)
    return (np.mean(ours) - value) / (error or 1)


def distances(case, m):
    frame = incomplete(case["data"])
    sets = supermice.MICEData(frame, method=case["method"], rng=1).generate(m, case["maxit"])
    completed, found = list(sets), {}
    for column, figures in case["imputed"].items():
        cells = [one[column][frame[column].isna()] for one in completed]
        for level, share in figures.get("share", {}).items():
            found[column, level] = distance([(c == level).mean() for c in cells], **share)
        for key, statistic in (("mean", "mean"), ("sd", "std")):
            if key in figures:
                found[column, key] = distance([c.agg(statistic) for c in cells], **figures[key])
    for analysis in case["analyses"]:
        model = {"ols": sm.OLS, "logit": sm.Logit}[analysis["model"]]
        table = supermice.MICE(analysis["formula"], model, sets).fit().summary_frame()
        for term, theirs in analysis["terms"].items():
            ours = table.loc[term]
            error = np.hypot(ours["mc_error"], theirs["mc_error"])
            found[analysis["formula"], term, "estimate"] = (
                ours["estimate"] - theirs["estimate"]
            ) / error
            error = np.sqrt(2 / (m - 1) + 2 / (case["m"] - 1))
            found[analysis["formula"], term, "b"] = np.log(ours["b"] / theirs["b"]) / error
    return found


def reference(case):
    """R's polr adds rows that flatten its fit: in boys, 30% of infants are then in puberty."""
    differs = pytest.mark.xfail(case["data"] == "boys", reason=reference.__doc__, strict=True)
    return pytest.param(case, id=case["name"], marks=differs)


@pytest.mark.parametrize("case", [reference(case) for case in cases("imputation")])
def test_imputed_values_and_pooled_estimates_agree(case):
    found = distances(case, m=case["m"] // 4)
    assert {key: z for key, z in found.items() if not abs(z) < LIMIT} == {}


@pytest.mark.parametrize("case", [c for c in cases("imputation") if c["data"] == "boys"])
def test_polr_agrees_with_r_without_the_added_rows(case):
    """The shares are from R mice (m=15, maxit=10) with MASS::polr on the observed rows alone."""
    frame = incomplete("boys")
    sets = supermice.MICEData(frame, method=case["method"], rng=1).generate(4, 10)
    stacked = pd.concat(one[frame["gen"].isna()] for one in sets)
    shares = stacked["gen"].value_counts(normalize=True, sort=False)
    np.testing.assert_allclose(shares, [0.671, 0.050, 0.030, 0.080, 0.169], atol=0.02)
    assert (stacked["gen"][stacked["age"] < 2] == "G1").mean() > 0.98
