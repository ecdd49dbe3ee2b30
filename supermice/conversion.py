"""To and from statsmodels' own ``MICEData``."""

import copy
from collections.abc import Hashable, Mapping
from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd
from statsmodels.imputation import mice
from statsmodels.regression.linear_model import OLS

from supermice.arrays import Floats
from supermice.columns import blank
from supermice.columns.reading import numbers_or_codes
from supermice.formula import quote
from supermice.methods.model_matching import KEYWORD_GROUPS


def incomplete_frame(theirs: mice.MICEData) -> pd.DataFrame:
    """Give the frame of statsmodels' ``MICEData`` with its missing cells empty again."""
    frame = theirs.data.copy()
    for name, rows in theirs.ix_miss.items():
        frame[name] = blank(frame[name], rows)
    return frame


def imputer_arguments(theirs: mice.MICEData, name: str) -> dict[str, Any]:
    """Give the arguments of ``set_imputer`` that repeat a column's settings in statsmodels."""
    formula = theirs.conditional_formula[name].removeprefix(f"{name} ~ ")
    main_effects = " + ".join(other for other in theirs.ix_miss if other != name)
    return {
        "formula": None if formula == main_effects else formula,
        "model_class": None if theirs.model_class[name] is OLS else theirs.model_class[name],
        "perturbation_method": theirs.perturbation_method[name],
        "regularized": theirs.regularized[name],
        **{group: getattr(theirs, group).get(name) or None for group in KEYWORD_GROUPS},
    }


def stand_in(
    data: pd.DataFrame, ix_miss: Mapping[Hashable, Any], fitted: Floats | None = None
) -> mice.MICEData:
    """Give a statsmodels ``MICEData`` for its plots to draw.

    They need numbers and text names, write their jitter into the data and use the random stream,
    so they get copies. Categories are drawn at their codes.
    """
    other = mice.MICEData.__new__(mice.MICEData)
    other.rng = np.random.default_rng(0)
    other.data = pd.DataFrame(
        {str(name): numbers_or_codes(series) for name, series in data.items()}
    )
    other.ix_miss = {str(name): ix_miss[name] for name in data}
    everything = np.arange(len(data))
    other.ix_obs = {name: np.setdiff1d(everything, rows) for name, rows in other.ix_miss.items()}
    other.conditional_formula = {name: f"{quote(name)} ~ 1" for name in other.data}
    predictor = SimpleNamespace(predict=lambda exog: copy.copy(fitted))
    other.results = dict.fromkeys(other.data, predictor)
    return other
