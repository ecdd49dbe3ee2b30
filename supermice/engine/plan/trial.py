"""A completed table that needs no seed, on which formulas are compiled and settings are tried."""

from collections.abc import Hashable, Mapping
from contextlib import suppress

import numpy as np
import pandas as pd

from supermice.columns import Labels
from supermice.engine.plan.censoring import row_bounds
from supermice.engine.sampler.passive import derive_all, encode_result
from supermice.engine.sampler.state import State
from supermice.engine.spec.settings import Settings
from supermice.engine.spec.table import Table
from supermice.exceptions import SettingError
from supermice.methods.base import Method


def otherwise_value(table: Table, name: Hashable, settings: Settings) -> float:
    """Give the number or code of the rows in which a column's ``where`` is false."""
    imputer, column = settings.imputer(name), table.columns[name]
    if imputer.where is None:
        return np.nan
    if isinstance(column, Labels):
        return column.code(imputer.otherwise)
    with suppress(TypeError, ValueError):
        value = encode_result(column, pd.Series([imputer.otherwise]), None)
        if np.allclose(held := column.snap(value), value, rtol=1e-3) or pd.isna(imputer.otherwise):
            return float(held[0])
    raise SettingError(f"Column {name!r} cannot hold {imputer.otherwise!r}.")


def trial_state(table: Table, settings: Settings, methods: Mapping[Hashable, Method]) -> State:
    """Fill every cell, so that each column has the levels and about the range that it will have."""
    cells = {n: np.resize(table.observed(n), gaps.sum()) for n, gaps in table.missing.items()}
    for name, method in methods.items():
        imputer, own = settings.imputer(name), cells[name]
        if method.needs_bounds and table.columns[name].kind == "numeric":
            low, high = row_bounds(table, name, imputer)[:, table.missing[name]]
            closed = np.isfinite(low) & np.isfinite(high) & ((own < low) | (own > high))
            own[closed] = (low[closed] + high[closed]) / 2
            np.clip(own, low, high, out=own)
        if imputer.where is not None:
            own[0] = otherwise_value(table, name, settings)
    state = State(table, cells)
    derive_all(state, settings.derived)
    return state
