"""The caller's names in an expression."""

import numpy as np
import pandas as pd
import patsy.builtins
import pytest

from supermice.formula import Expression

FRAME = pd.DataFrame({"x": [1.0, 2.0], "lo w": [3.0, 4.0]})


@pytest.mark.parametrize(
    ("code", "names", "expected"),
    [
        ("Q('lo w')", {"Q": np.eye(2)}, [3, 4]),
        ("Q('lo w') + Q('x')", {"Q": patsy.builtins.Q}, [4, 6]),
        ("I(2 * x)", {"I": np.eye(2)}, [2, 4]),
        ("I(x > Q)", {"Q": 1.5, "I": 0}, [False, True]),
        ("I(x)", {"I": np.negative}, [-1, -2]),
    ],
)
def test_a_variable_hides_no_function_and_keeps_its_value(code, names, expected):
    assert Expression.of(code, FRAME.columns, names)(FRAME.__getitem__).tolist() == expected
