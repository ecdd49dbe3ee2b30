"""Numbers that surveys write for a missing value."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from supermice import MICEData
from supermice.columns.sentinels import check_sentinels
from supermice.exceptions import DataError

rng = np.random.default_rng(0)
REAL = {
    "age": rng.integers(18, 90, 300),
    "schooling": rng.integers(0, 20, 300),
    "income": np.rint(np.exp(rng.normal(10, 1, 300))) * (rng.random(300) < 0.8),
    "rating": rng.integers(1, 6, 300),
    "answer": rng.integers(0, 2, 300),
    "score": rng.normal(size=300),
}


@pytest.mark.parametrize(
    ("name", "codes"),
    [
        ("age", [999]),
        ("age", [-1]),
        ("age", [-99, 999]),
        ("schooling", [98, 99]),
        ("schooling", [-9]),
        ("income", [-2, -1]),
        ("income", [-999]),
        ("income", [9999999]),
        ("schooling", [77, 99]),
        ("age", [888]),
        ("score", [99.9]),
        ("rating", [8, 9]),
        ("answer", [9]),
        ("score", [-99]),
    ],
)
def test_codes_are_refused_by_name_unless_they_are_literal(name, codes):
    values = REAL[name].astype(float)
    values[:20] = np.resize(codes, 20)
    frame = pd.DataFrame({name: values, "y": np.r_[REAL["score"][1:], np.nan]})
    with pytest.raises(DataError, match=f"'{name}' has {', '.join(map(str, codes))}, apart"):
        MICEData(frame)
    assert MICEData(frame, literal=name).next_sample()[name].equals(frame[name])
    assert MICEData(frame, passthrough=name).next_sample()[name].equals(frame[name])


@given(st.integers(0, 10**6), st.integers(10, 500), st.floats(-20, 100), st.floats(0.5, 30))
def test_rounded_numbers_that_merely_reach_a_code_pass(seed, n, mean, spread):
    rng = np.random.default_rng(seed)
    for values in np.rint(rng.normal(mean, spread, n)), 1.0 * rng.poisson(spread, n):
        assert check_sentinels("x", values) is None


@pytest.mark.parametrize("values", [range(100), range(-9, 10), [0, 99], [1, 2, 3, 99]])
def test_full_scales_two_levels_and_one_outlier_pass(values):
    assert check_sentinels("x", np.array([*values, *values[:-1]], dtype=float)) is None
