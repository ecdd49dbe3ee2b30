"""The joint normal model, against statsmodels' sampler of the whole covariance matrix."""

import numpy as np
import pandas as pd
import pytest
from statsmodels.imputation.bayes_mi import BayesGaussMI

from supermice import MICEData


@pytest.fixture
def frame():
    rng = np.random.default_rng(0)
    values = rng.normal(size=(60, 3)) + rng.normal(size=(60, 1))
    frame = pd.DataFrame(values, columns=list("abc")).mask(rng.random((60, 3)) < 0.2)
    return (frame - frame.mean()) / frame.std()


def test_the_posterior_of_each_cell_is_that_of_bayes_gauss_mi(frame):
    gaps, ours, theirs = frame.isna().to_numpy(), [], []
    data = MICEData(frame, method="joint", rng=1)
    priors = {"mean_prior": 1e4 * np.eye(3), "cov_prior": 0.01 * np.eye(3), "cov_prior_df": 0}
    sampler = BayesGaussMI(frame.to_numpy(copy=True), rng=np.random.default_rng(1), **priors)
    for _ in range(410):
        ours.append(data.next_sample().to_numpy()[gaps])
        sampler.update()
        theirs.append(sampler.data[gaps])
    ours, theirs = np.array(ours[10:]), np.array(theirs[10:])
    np.testing.assert_allclose(ours.mean(axis=0), theirs.mean(axis=0), atol=0.25)
    assert ours.var(axis=0).mean() == pytest.approx(theirs.var(axis=0).mean(), rel=0.06)


def test_the_units_of_every_column_only_rescale(frame):
    units = [1e-6, 1, 1e6]
    scaled = MICEData(frame * units, method="joint", rng=1).generate(1, 5)[0]
    pd.testing.assert_frame_equal(
        scaled / units, MICEData(frame, method="joint", rng=1).generate(1, 5)[0]
    )
