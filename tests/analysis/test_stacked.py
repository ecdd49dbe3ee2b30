"""Completed sets in one frame are never analyzed as one sample."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

from supermice import MICE, MICEData, example_data, pool_means
from supermice.exceptions import DataError
from tests.pooling.helpers import make_incomplete

FRAME = make_incomplete()
SETS = MICEData(FRAME, method="norm", rng=1).generate(4)
LONG = SETS.to_long()


@pytest.mark.parametrize("include_original", [False, True])
def test_the_long_form_is_its_sets(include_original):
    ours, theirs = (MICE("y ~ x", sm.OLS, d).fit() for d in (SETS.to_long(include_original), SETS))
    pd.testing.assert_frame_equal(ours.summary_frame(), theirs.summary_frame())


STACKS = {
    "no ids": lambda: LONG.drop(columns=".id"),
    "stata": lambda: LONG.rename(columns={".imp": "_mi_m", ".id": "_mi_id"}),
    "in the index": lambda: LONG.set_index([".imp", ".id"]),
    "to be imputed": lambda: MICEData(SETS.to_long(True)),
    "as a set": lambda: [LONG, LONG],
    "concatenated": lambda: pd.concat(list(SETS)),
    "below the original": lambda: pd.concat([FRAME, *SETS], ignore_index=True),
    "other names": lambda: LONG.rename(columns={".imp": "copy", ".id": "row"}).reset_index(),
    "row by row": lambda: LONG.sort_values([".id", ".imp"]).rename(columns={".imp": "implicate"}),
}


@pytest.mark.parametrize("name", STACKS)
def test_other_stacks_are_refused(name):
    with pytest.raises(DataError, match=r"stacks? .*completed sets"):
        MICE("y ~ x", sm.OLS, STACKS[name]())


def test_samples_with_repeats_are_samples():
    rng, complete = np.random.default_rng(0), SETS[0]
    waves = [complete.assign(wave=t, y=complete.y + rng.normal(size=len(FRAME))) for t in range(3)]
    answers = pd.DataFrame(rng.integers(0, 2, (600, 2)), columns=["x", "y"])
    table = pd.DataFrame(rng.integers(0, 12, (3000, 2)), columns=["x", "y"]).sort_values(["x", "y"])
    for frame in pd.concat(waves), pd.concat([complete] * 3), answers, table:
        assert MICE("y ~ x", sm.OLS, frame).fit().nobs == len(frame)
    assert MICE("y ~ x", sm.OLS, answers.astype(bool)).fit().nobs == len(answers)


def test_descriptive_figures_read_and_refuse_stacks_as_a_model_does():
    sets = MICEData(example_data(), method="pmm", rng=1).generate(2)
    long = sets.to_long()
    assert pool_means(long, "x").bse.equals(pool_means(sets, "x").bse)
    with pytest.raises(DataError, match="stacks"):
        pool_means([long, long], "x")
