"""The linear-time covariance of a mixed model, against the dense matrix."""

import numpy as np
import pandas as pd
from hypothesis import given
from hypothesis import strategies as st

from supermice import MICEData
from supermice.multilevel.covariance import Component, Covariance, Variances


def problem(seed):
    """Give a ragged panel within schools, some variances, and their dense covariance."""
    rng = np.random.default_rng(seed)
    pupil, wave = np.divmod(np.flatnonzero(rng.random(60) < 0.8), 5)
    frame = pd.DataFrame({"school": pupil // 4, "pupil": pupil, "wave": wave})
    frame["y"] = np.where(np.arange(len(frame)) == 3, np.nan, rng.normal(size=len(frame)))
    plan = MICEData(frame, groups=["school", "pupil"], time="wave").plan
    structure = plan.grouping.structure
    school, pupil, wave = frame.to_numpy()[structure.rows, :3].T
    noise, serial, rho, *sizes = rng.uniform(0.1, 0.9, 5)
    slope = rng.normal(size=len(frame))
    components = Component(0, sizes[0]), Component(0, slope), Component(1, sizes[1])
    dense = sizes[0] ** 2 + np.outer(slope, slope) + serial * rho ** abs(wave[:, None] - wave)
    dense = dense * (pupil[:, None] == pupil) + sizes[1] ** 2 * (school[:, None] == school)
    dense += noise * np.eye(len(frame))
    return structure, Variances(noise, components, serial, rho), dense, rng.random(len(frame)) < 0.7


@given(st.integers(0, 1000))
def test_the_inverse_and_the_determinant(seed):
    structure, variances, dense, seen = problem(seed)
    covariance, inverse = Covariance(structure, variances, seen), np.zeros_like(dense)
    inverse[np.ix_(seen, seen)] = np.linalg.inv(dense[np.ix_(seen, seen)])
    np.testing.assert_allclose(covariance.solve(np.eye(len(seen))), inverse, atol=1e-9)
    np.testing.assert_allclose(covariance.precisions(), inverse.diagonal(), atol=1e-9)
    expected = np.linalg.slogdet(dense[np.ix_(seen, seen)])[1]
    np.testing.assert_allclose(covariance.log_determinant, expected, atol=1e-9)


def test_unseen_rows_are_drawn_from_their_conditional_distribution():
    structure, variances, dense, seen = problem(0)
    rng = np.random.default_rng(0)
    y = rng.normal(size=len(seen))
    drawn = Covariance(structure, variances, seen).draw_unseen(np.tile(y, (40_000, 1)), rng)
    slopes = np.linalg.solve(dense[np.ix_(seen, seen)], dense[np.ix_(seen, ~seen)]).T
    left = dense[np.ix_(~seen, ~seen)] - slopes @ dense[np.ix_(seen, ~seen)]
    np.testing.assert_allclose(drawn[:, ~seen].mean(axis=0), slopes @ y[seen], atol=0.04)
    np.testing.assert_allclose(np.cov(drawn[:, ~seen].T), left, atol=0.08)
