"""Recognize a censored column: one whose observed values lie outside its bounds."""

from collections.abc import Hashable

import numpy as np

from supermice.arrays import Floats
from supermice.engine.sampler.constraints import limits
from supermice.engine.sampler.state import State
from supermice.engine.spec.settings import ColumnSettings
from supermice.engine.spec.table import Table
from supermice.methods.base import Method
from supermice.methods.intervals import IntervalRegression
from supermice.methods.superlearner import SuperLearner

#: With a smaller share outside, they are strays. The censored model and a draw within the bounds
#: then agree, and the default method keeps the column's shape better.
STRAYS = 0.05


def row_bounds(table: Table, name: Hashable, imputer: ColumnSettings) -> Floats:
    """Give each row's lowest and highest value, as far as observed columns state them."""
    return np.array(limits(State(table, {}), name, imputer, np.arange(table.n_rows)))


def allowing_for_censoring(
    method: Method, table: Table, name: Hashable, imputer: ColumnSettings
) -> Method:
    """Give interval regression in place of the default method if the column is censored."""
    if not isinstance(method, SuperLearner) or imputer.bounds is None or imputer.where is not None:
        return method
    missing = table.missing[name]
    rows = np.flatnonzero(table.learned(name))
    values = table.values[name][rows]
    if any(column in table.set_aside for column in imputer.limit_columns):
        # Such limits say nothing of the observed rows, so hold those to the missing rows' limits.
        rows = np.resize(np.flatnonzero(missing), len(rows))
    low, high = row_bounds(table, name, imputer)[:, rows]
    outside = np.sum((values < low) | (values > high))
    return IntervalRegression(method.scale) if outside > STRAYS * len(rows) else method
