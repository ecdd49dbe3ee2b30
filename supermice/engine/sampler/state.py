"""The whole state of one chain."""

from collections import Counter
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import pandas as pd
from numpy.random import Generator

from supermice.arrays import Floats, Ints
from supermice.engine.spec.table import Table
from supermice.engine.spec.terms import SomeRows, Values
from supermice.formula import Expression
from supermice.multilevel.model import Position


@dataclass
class Memory:
    """What a chain carries from one update to the next, besides its imputed cells.

    Attributes
    ----------
    cycles : int
        How many it has finished.
    unshifted : dict
        The compatible draws of each column with a delta, before the shift. Their models learn from
        imputed values, so the shift would otherwise grow from cycle to cycle.
    estimates : dict
        The last estimate of each outcome model, from which its next fit starts.
    positions : dict
        The last draw of the variances of each mixed model.
    events : Counter
        The fallbacks so far, by column and message.
    broken : dict
        The rows that now break a rule, by column and message.
    """

    cycles: int = 0
    unshifted: dict[Hashable, Floats] = field(default_factory=dict)
    estimates: dict[Hashable, Floats] = field(default_factory=dict)
    positions: dict[Hashable, Position] = field(default_factory=dict)
    events: Counter[tuple[Hashable, str]] = field(default_factory=Counter)
    broken: dict[tuple[Hashable, str], int] = field(default_factory=dict)

    @property
    def fallbacks(self) -> dict[tuple[Hashable, str], int]:
        """All that the user must be warned of."""
        return {**self.events, **self.broken}


@dataclass(frozen=True)
class Checkpoint:
    """A `State` without the observed cells. A chain goes on from it as if it had never stopped."""

    cells: dict[Hashable, Floats] = field(default_factory=dict)
    memory: Memory = field(default_factory=Memory)


def narrowed(rows: Ints, wanted: Ints, y: Floats, least: float = 3) -> Ints:
    """Give the `wanted` among some training `rows`, or else all if those cannot teach a model.

    They can if there are at `least` so many different ones, and `y` varies in them.
    """
    is_enough = np.count_nonzero(np.bincount(wanted)) >= max(least, 1) and np.ptp(y[wanted])
    return wanted if is_enough else rows


class State:
    """Numbers or codes for every cell, and the chain's memory.

    Complete columns are shared with the table, not copied.

    Attributes
    ----------
    versions : Counter
        How often each column has been written, so that formula terms know when they are stale.
    at_start : set
        The columns that still have their starting values.
    counts : ndarray, optional
        How often each row is in a bootstrap resample. Models then learn from the resample.
    """

    def __init__(
        self,
        table: Table,
        cells: Mapping[Hashable, Floats],
        memory: Memory | None = None,
        counts: Ints | None = None,
    ) -> None:
        self.table, self.memory, self.counts = table, memory or Memory(), counts
        self.values = dict(table.values)
        self.versions: Counter[Hashable] = Counter()
        self._out_of_range: set[Hashable] = set()
        self.at_start: set[Hashable] = set()
        for name, missing in table.missing.items():
            self.values[name] = table.values[name].copy()
            if name in cells:
                self.write(name, np.flatnonzero(missing), cells[name])

    def write(self, name: Hashable, rows: Ints, values: Floats) -> None:
        """Set some cells of a column."""
        self.values[name][rows] = values
        self.versions[name] += 1
        self.at_start.discard(name)
        low, high = self.table.reach.get(name, (0, 0))
        if low < high and len(rows) and (np.min(values) < low or np.max(values) > high):
            self._out_of_range.add(name)

    def version(self, name: Hashable) -> int:
        """Count the writes that may have changed a column `as_predictor`."""
        return sum(self.versions[own] for own in self.table.with_gates([name]))

    def as_predictor(self, name: Hashable) -> Floats:
        """Give a column with its wild draws pulled in, and a typical value where it has none.

        In a row that lacks two columns, each could otherwise drive the other ever further out.
        """
        values = self.table.typical_if_absent(name, self.values.__getitem__)
        if name not in self._out_of_range:
            return values
        return np.where(self.table.missing[name], np.clip(values, *self.table.reach[name]), values)

    def denominators(self, name: Hashable | None, rows: Ints) -> Floats:
        """Give the size per unit of which an amount is drawn, or ones if it has none."""
        if name is None:
            return np.ones(len(rows))
        sizes = self.values[name][rows]
        return np.where(sizes > 0, sizes, self.table.observed(name).min())

    def per_unit(self, name: Hashable, denominator: Hashable | None, rows: Ints) -> Floats:
        """Give the values of a column that its model learns: each over its size, if it has one."""
        return self.values[name][rows] / self.denominators(denominator, rows)

    def resampled(self, rows: Ints) -> Ints:
        """Repeat some rows as often as the resample has them."""
        return rows if self.counts is None else np.repeat(rows, self.counts[rows])

    def cells(self, name: Hashable) -> Floats:
        """Give a copy of the imputed cells of a column."""
        return self.values[name][self.table.missing[name]]

    def checkpoint(self) -> Checkpoint:
        """Give all that is needed to go on from here."""
        return Checkpoint({name: self.cells(name) for name in self.table.missing}, self.memory)

    def values_with(self, rows: Ints | slice, changed: Mapping[Hashable, Floats]) -> Values:
        """Give a reader of some rows, with the `changed` columns in the place of their own."""
        return SomeRows(self.values.__getitem__, rows, changed)

    def with_gaps(
        self, rows: Ints | slice, changed: Mapping[Hashable, Floats]
    ) -> Callable[[Hashable], Floats]:
        """Read as `values_with` does, with NaN in the cells that now have no value."""
        values = self.values_with(rows, changed)
        return lambda name: self.table.with_gaps(name, values, rows, self.values.__getitem__)

    def reader(
        self, rows: Ints, changed: Mapping[Hashable, Floats]
    ) -> Callable[[Hashable], pd.Series]:
        """Give columns `with_gaps`, as a user's limits, conditions and functions see them."""
        values = self.with_gaps(rows, changed)
        return lambda name: self.table.columns[name].view(values(name))

    def view(self, name: Hashable, rows: Ints | slice = slice(None)) -> pd.Series:
        """Give some rows of a column as expressions see them."""
        return self.table.columns[name].view(self.values[name][rows])

    def evaluate(self, expression: Expression) -> pd.Series:
        """Evaluate an expression on the current values."""
        return self.table.evaluate(expression, self.values.__getitem__)


def filled_cells(table: Table, cells: Mapping[Hashable, Floats]) -> dict[Hashable, Floats]:
    """Give the `filled` cells of the frame from a chain's `cells`, NaN where they have no value."""
    whole = partial(table.completed, cells=cells)
    found = {
        n: whole(n)[rows] if n in table.deduced else cells[n] for n, rows in table.filled.items()
    }
    for name, values in found.items():
        if (absent := table.comes_out_absent(name, whole)).any():
            found[name] = np.where(absent[table.filled[name]], np.nan, values)
    return found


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
    return np.full(count, table.typical(name))
