"""Values of each row that a formula takes from the caller's variables."""

import numpy as np
import pandas as pd
import pytest
from statsmodels.api import OLS

from supermice import MICE, MICEData
from supermice.exceptions import SettingError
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


@pytest.mark.parametrize("entry", ["model", "formula", "model of sets"])
def test_a_product_of_the_callers_values_and_an_incomplete_column_is_refused(rng, entry):
    x, w, e = rng.normal(size=(3, 60))
    frame = pd.DataFrame({"y": x * w + e, "x": np.where(e > 0.5, np.nan, x)})
    data, formula = MICEData(frame, method="norm", rng=1), "y ~ x + x:w"
    with pytest.raises(SettingError, match="combines the incomplete 'x' with 'w'"):
        if entry == "model":
            MICE(formula, OLS, data)
        elif entry == "formula":
            data.generate(2, analyses=[formula])
        else:
            data.generate(2, analyses=[MICE(formula, OLS, data.generate(2))])
    assert len(data.generate(2, analyses=["y ~ x + w"])) == 2
