"""The current values of one chain."""

from collections import Counter
from collections.abc import Hashable, Mapping
from functools import partial

import numpy as np
import pandas as pd
from numpy.random import Generator

from supermice.arrays import Floats, Ints
from supermice.engine.spec.table import Table
from supermice.formula import Expression


class State:
    """Numbers or codes for every cell. Complete columns are shared with the table, not copied.

    Attributes
    ----------
    versions : Counter
        How often each column has been written, so that formula terms know when they are stale.
    """

    def __init__(self, table: Table, cells: Mapping[Hashable, Floats]) -> None:
        self.table = table
        self.values = dict(table.values)
        self.versions: Counter[Hashable] = Counter()
        for name, missing in table.missing.items():
            self.values[name] = table.values[name].copy()
            if name in cells:
                self.values[name][missing] = cells[name]

    def write(self, name: Hashable, rows: Ints, values: Floats) -> None:
        """Set some cells of a column."""
        self.values[name][rows] = values
        self.versions[name] += 1

    def cells(self, name: Hashable) -> Floats:
        """Give a copy of the imputed cells of a column."""
        return self.values[name][self.table.missing[name]]

    def view(self, name: Hashable, rows: Ints | slice = slice(None)) -> pd.Series:
        """Give some rows of a column as expressions see them."""
        return self.table.columns[name].view(self.values[name][rows])

    def evaluate(self, expression: Expression, rows: Ints | slice = slice(None)) -> pd.Series:
        """Evaluate an expression on some rows."""
        return expression(partial(self.view, rows=rows))

    def evaluate_with(
        self, expression: Expression, name: Hashable, rows: Ints, candidates: Floats
    ) -> Floats:
        """Evaluate an expression with each candidate, ``(rows, size)``, in place of `name`."""
        repeated = np.repeat(rows, candidates.shape[1])
        tried = self.table.columns[name].view(candidates.ravel())
        result = expression(lambda other: tried if other == name else self.view(other, repeated))
        return result.to_numpy(dtype=float).reshape(candidates.shape)


def starting_cells(table: Table, name: Hashable, start: str, rng: Generator) -> Floats:
    """Give first values for the missing cells of a column: observed ones at random, or the mean."""
    observed, count = table.observed(name), int(table.missing[name].sum())
    column = table.columns[name]
    if not len(observed):
        return np.zeros(count)
    if start == "sample":
        return observed[rng.integers(len(observed), size=count)]
    if column.kind == "numeric":
        return column.snap(np.full(count, observed.mean()))
    return np.full(count, float(np.bincount(observed.astype(np.intp)).argmax()))
