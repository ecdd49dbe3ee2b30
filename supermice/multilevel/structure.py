"""Which rows belong together: nested groups, crossed factors and time."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.linalg import solve_banded

from supermice.arrays import Bools, Floats, Ints, copy_numbers
from supermice.numerics.regression import least_squares
from supermice.numerics.summaries import standardized

_FEWEST_CLUSTERS = 10


@dataclass(frozen=True, eq=False)
class Groups:
    """A grouping of the rows, as codes 0, 1, ... in order of appearance."""

    name: Hashable
    codes: Ints

    @classmethod
    def of(cls, name: Hashable, values: object) -> "Groups":
        return cls(name, pd.factorize(values)[0].astype(np.int32))

    @classmethod
    def combining(cls, columns: Iterable[Any], n_rows: int) -> "Groups":
        """Give the combinations of values that occur. With no columns there is one group."""
        one = cls("", np.zeros(n_rows, np.int32))
        return reduce(cls.by, (cls.of("", values) for values in columns), one)

    @cached_property
    def count(self) -> int:
        """The number of groups."""
        return int(self.codes.max(initial=-1)) + 1

    def by(self, other: "Groups") -> "Groups":
        """Give the combinations of two factors. A missing label, coded -1, counts as one."""
        combined = self.codes.astype(np.int64) * (other.count + 1) + other.codes
        return Groups.of(f"{other.name} within {self.name}", combined)

    def copies(self, rows: Ints) -> "Groups":
        """Make each copy of a group a group of its own, in the `rows` of a resample."""
        return self.by(Groups.of("", copy_numbers(rows)))

    def refines(self, other: "Groups") -> bool:
        """Say whether each of its groups lies within one of the other's."""
        return bool((self.group_values(other.codes)[self.codes] == other.codes).all())

    def equals(self, other: "Groups") -> bool:
        """Say whether two factors make the same groups."""
        return self.count == other.count and self.refines(other)

    def group_values(self, values: NDArray[Any]) -> NDArray[Any]:
        """Give each group the value of one of its rows."""
        own = np.empty(self.count, dtype=values.dtype)
        own[self.codes] = values
        return own

    def means(self, values: Floats) -> Floats:
        """Give each row its group's mean."""
        return self.group_means(values).take(self.codes)

    def known_means(self, values: Floats, known: Bools) -> tuple[Floats, Ints]:
        """Give each row the mean of its group's `known` rows, or 0, and their number."""
        counts = np.bincount(self.codes[known], minlength=self.count)
        means = np.bincount(self.codes, np.where(known, values, 0)) / np.maximum(counts, 1)
        return means[self.codes], counts[self.codes]

    def centered(self, X: Floats) -> Floats:
        """Take the groups' means out of each column. One that is constant in them becomes zero."""
        return np.reshape([(x - self.means(x)) * self.differ(x).any() for x in X.T], X.T.shape).T

    def within_slopes(self, Y: Floats, X: Floats) -> Floats:
        """Regress within the groups."""
        return least_squares(self.centered(Y), self.centered(X))[0]

    def differ(self, values: Floats) -> Bools:
        """Flag the rows that differ from one row of their group by more than rounding."""
        return np.abs(values - self.group_values(values)[self.codes]) > 1e-9 * np.ptp(values)

    def group_means(self, values: Floats) -> Floats:
        """Give each group's mean."""
        return np.bincount(self.codes, values) / self.sizes

    @cached_property
    def sizes(self) -> Ints:
        """The number of each group's rows."""
        return np.bincount(self.codes)

    @property
    def first_rows(self) -> Ints:
        """The place of each group's first row."""
        return np.unique(self.codes, return_index=True)[1]

    def changes(self, values: Floats, order: Ints | slice = slice(None)) -> Floats:
        """Give the differences between each group's rows, which `order` puts together."""
        return np.diff(values[order])[np.diff(self.codes[order]) == 0]

    def take(self, rows: Ints) -> "Groups":
        """Keep some rows."""
        return Groups.of(self.name, self.codes[rows])


@dataclass(frozen=True, eq=False)
class Structure:
    """The structure of some rows of a table, which are sorted by group and then by time.

    Attributes
    ----------
    rows : ndarray
        The positions in the table. Every other array follows their order.
    nested : tuple of Groups
        Innermost first. Its groups are the *units*.
    crossed : tuple of Groups
    times : ndarray, optional
        In steps of the usual gap. No two rows of a unit have the same.
    waves : Groups, optional
        The times that units share.
    """

    rows: Ints
    nested: tuple[Groups, ...]
    crossed: tuple[Groups, ...] = ()
    times: Floats | None = None
    waves: Groups | None = None

    @classmethod
    def of(
        cls,
        nested: Sequence[Groups],
        crossed: Sequence[Groups] = (),
        times: Floats | None = None,
        waves: Groups | None = None,
    ) -> "Structure":
        """Sort all the rows of a table."""
        keys = [factor.codes for factor in nested]
        order = np.lexsort(keys if times is None else [times, *keys]).astype(np.int32)
        rows = np.arange(len(order), dtype=np.int32)
        return cls(rows, tuple(nested), tuple(crossed), times, waves).take(order)

    def take(self, places: Ints) -> "Structure":
        """Keep the rows at some places."""
        nested, crossed = (
            tuple(f.take(places) for f in own) for own in (self.nested, self.crossed)
        )
        times = None if self.times is None else self.times[places]
        return Structure(
            self.rows[places], nested, crossed, times, self.waves and self.waves.take(places)
        )

    def above(self, level: int, rows: Ints) -> "Structure | None":
        """Give the structure of `rows`, one for each group of a nested level, if they have any."""
        if level + 1 == len(self.nested):
            return None
        places = np.flatnonzero(np.isin(self.rows, rows))
        return Structure(self.rows, self.nested[level + 1 :]).take(places)

    @cached_property
    def starts(self) -> tuple[Ints, ...]:
        """The place of each group's first row, for each nested level."""
        return tuple(np.flatnonzero(np.diff(f.codes, prepend=-1)) for f in self.nested)

    @cached_property
    def sizes(self) -> tuple[Ints, ...]:
        """The number of each group's rows, for each nested level."""
        return tuple(factor.sizes for factor in self.nested)

    def sums(self, level: int, values: Floats) -> Floats:
        """Add up the rows of each group of a nested level, along the last axis."""
        return np.add.reduceat(values, self.starts[level], axis=-1)

    def repeated(self, level: int, values: Floats) -> Floats:
        """Give each row the value of its group of a nested level, along the last axis."""
        return np.repeat(values, self.sizes[level], axis=-1)

    @cached_property
    def gaps(self) -> tuple[Floats, Ints]:
        """The distinct times since a unit's last row, infinite for its first, and each row's."""
        assert self.times is not None
        gaps = np.full(len(self.rows), np.inf)
        gaps[self.positions() > 0] = self.nested[0].changes(self.times)
        distinct, which = np.unique(gaps, return_inverse=True)
        return distinct, which.astype(np.int32)

    def discounted(self, values: Floats, decay: float) -> Floats:
        """Add up each unit's values so far, of which each step of time keeps a share `decay`."""
        gaps, which = self.gaps
        below = np.append(-(decay**gaps)[which[1:]], 0)
        return solve_banded((1, 0), np.array([np.ones(len(values)), below]), values)

    @property
    def is_long(self) -> bool:
        """Whether it is a panel of three waves or more, which can show trends and serial errors."""
        return self.times is not None and bool(self.sizes[0].max() > 2)

    def moves(self, values: Floats) -> bool:
        """Say whether a column has lags of its own: it varies within the units and the waves."""
        return all(way.differ(values).any() for way in (self.nested[0], self.waves) if way)

    def trend(self) -> Floats | None:
        """Give the standardized time, if each unit can have a trend of its own."""
        return standardized(self.times)[0] if self.times is not None and self.is_long else None

    def unsorted(self, values: Any) -> Any:
        """Put a value for each row back in the order of the table, whose rows it must all have."""
        out = np.empty(len(self.rows), np.result_type(values))
        out[self.rows] = values
        return out

    def positions(self) -> Ints:
        """Count each row's place in its unit, from 0."""
        return np.arange(len(self.rows)) - np.repeat(self.starts[0], self.sizes[0])

    def neighbors(self, steps: int) -> tuple[Ints, Bools]:
        """Give the place of each row's unit `steps` later, and whether it has such a row."""
        assert self.times is not None
        # A unit's times are set apart from the next one's by more than any step.
        span = np.ptp(self.times) + abs(steps) + 2
        keys = self.nested[0].codes * span + self.times
        places = np.searchsorted(keys, keys + steps - 0.25).clip(max=len(keys) - 1)
        return places, np.abs(keys[places] - keys - steps) <= 0.25

    def rows_at(self, steps: int) -> Ints:
        """Give each row of the table its unit's row `steps` later, or -1 if there is none."""
        places, found = self.neighbors(steps)
        return self.unsorted(np.where(found, self.rows[places], -1))


def sampled_level(nested: Sequence[Groups]) -> Groups | None:
    """Choose which of some nested levels, innermost first, was sampled.

    It is the widest with ten groups or more, as fewer are mostly regions that cover the population.
    If there is none, it is the innermost.
    """
    enough = [level for level in nested if level.count >= _FEWEST_CLUSTERS]
    return next(iter(enough[::-1] or nested), None)
