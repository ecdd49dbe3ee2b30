"""Values of each row that a formula takes from the caller's variables."""

import numpy as np
import pandas as pd
import pytest

from supermice.formula import Namespace
from supermice.formula.outside import outside_values


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("x * w", ["w"]),
        ("x * w.mean()", []),
        ("x * box['w']", ["box['w']"]),
        ("np.c_[x, w][:, 0]", ["w"]),
        ("np.maximum(*[x, w])", ["w"]),
        ("np.select([x > 0], [w])", ["w"]),
        ("w[x]", []),
        ("np.searchsorted(w, x)", []),
        ("np.interp(x, w, w)", []),
    ],
)
def test_values_of_each_row_are_told_from_summaries_and_tables(code, expected):
    w = np.linspace(0, 1, 9)
    names = Namespace(np=np, w=w, box={"w": w})
    assert outside_values([code], names, pd.DataFrame({"x": np.arange(9)})) == expected
