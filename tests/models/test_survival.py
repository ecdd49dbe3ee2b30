"""Ties in Cox's model, against statsmodels' own fits and R's survival package."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

from supermice import MICE
from supermice.exceptions import SettingError

SCHOOLS = pd.read_csv(Path(__file__).parents[1] / "survey" / "reference" / "clus1.csv")
FRAME = SCHOOLS[["meals", "event", "dnum"]].assign(time=SCHOOLS["api00"] // 100 - 3)


def cox(frame, fit_kwds=None, **init_kwds):
    init_kwds = {"status": "event", **init_kwds}
    return MICE("time ~ meals", sm.PHReg, [frame] * 2, 3, init_kwds, fit_kwds).fit()


@pytest.mark.parametrize(
    ("ties", "error"), [("breslow", 0.005780656857), ("efron", 0.006250180575)]
)
def test_clustered_errors_follow_the_rule_for_ties(ties, error):
    """R: ``coxph(Surv(time, event) ~ meals, cluster = dnum, ties = ties)``."""
    assert_allclose(cox(FRAME, {"groups": "dnum"}, ties=ties).bse, error, rtol=1e-6)


def test_start_stop_rows_do_not_count_a_subject_twice():
    rows = FRAME.loc[FRAME.index.repeat(FRAME["time"])]
    start = rows.groupby(level=0).cumcount()
    rows = rows.assign(start=start, time=start + 1, event=rows.event * (start + 1 == rows.time))
    rows = rows.reset_index(drop=True)
    with pytest.raises(SettingError, match=r"entry start .* risk set twice"):
        cox(rows, entry="start")
    split = cox(rows.assign(start=rows["start"] + 1e-6), entry="start")
    assert_allclose(split.params, smf.phreg("time ~ meals", FRAME, status="event").fit().params)
    assert not split.notes


def test_late_entry_at_an_event_is_as_in_statsmodels_and_is_noted():
    frame = FRAME.assign(entry=np.minimum(FRAME.index % 3, FRAME["time"] - 1))
    results = cox(frame, entry="entry")
    expected = smf.phreg("time ~ meals", frame, status="event", entry="entry").fit()
    assert_allclose([results.params, results.bse], [expected.params, expected.bse])
    assert "enter at the time of an event" in results.notes[0]
