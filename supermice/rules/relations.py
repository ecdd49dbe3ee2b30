"""Rules that limit a column without defining it: orders, fixed values and absent values."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass

import numpy as np

from supermice.arrays import Bools, Floats
from supermice.rules.base import Cells, Rule
from supermice.rules.variables import RuleColumn

#: A value that is deduced from rounded ones may be off by this share.
_BLUR = 0.005


@dataclass(frozen=True, eq=False, repr=False)
class Order(Rule):
    """The first variable never exceeds the second. If `strict`, it never equals it either."""

    strict: bool

    @classmethod
    def of(cls, first: RuleColumn, second: RuleColumn, strict: bool) -> "Order":
        return cls((first, second), f"{first.name} {'<' if strict else '<='} {second.name}", strict)

    def is_broken(self, cells: Cells) -> Bools:
        # An unsettled cell can still go to its limit.
        a, b = (
            each.seconds * np.where(np.isnan(cells[each.name]), each.limits[end], cells[each.name])
            for end, each in enumerate(self.variables)
        )
        return a >= b if self.strict else a > b

    def is_refuted(self, cells: Cells) -> Bools:
        a, b = (each.seconds * cells[each.name] for each in self.variables)
        return a - b > _BLUR * np.maximum(np.abs(a), np.abs(b)) * self.variables[0].has_zero

    def bounds(self, name: Hashable, cells: Cells) -> tuple[Floats | float, Floats | float]:
        is_later = name == self.columns[1]
        own, other = self.variables[is_later], self.variables[not is_later]
        far = np.inf if is_later else -np.inf
        limit = np.nan_to_num(
            cells[other.name] * other.seconds / own.seconds, nan=-far, posinf=np.inf, neginf=-np.inf
        )
        if self.strict:
            limit = limit + np.sign(far) * (own.last_place or 1e-9 * np.abs(np.nan_to_num(limit)))
        return (limit, far) if is_later else (far, limit)


@dataclass(frozen=True, eq=False, repr=False)
class FixedValueRule(Rule):
    """Where the first variable has one of the `levels`, the second has that level's `value`."""

    levels: Floats
    values: Floats

    @property
    def is_binary(self) -> bool:
        """Whether the first variable has two levels, so that the second may fix it in turn."""
        return self.variables[0].is_flag

    def value(self, source: Floats) -> Floats:
        """Give the fixed values, and NaN elsewhere."""
        at = np.searchsorted(self.levels[:-1], source)
        return np.where(self.levels[at] == source, self.values[at], np.nan)

    def is_broken(self, cells: Cells) -> Bools:
        return np.abs(self.value(cells[self.columns[0]]) - cells[self.columns[1]]) > 0

    def is_refuted(self, cells: Cells) -> Bools:
        fixed, target = self.value(cells[self.columns[0]]), self.variables[1]
        return np.abs(fixed - cells[target.name]) > min(_BLUR * np.ptp(target.extremes), 0.5)

    def implied(self, cells: Cells) -> Iterator[tuple[RuleColumn, Floats]]:
        source, target = self.variables
        yield target, self.value(cells[source.name])
        if self.is_binary and len(self.levels) == 1:
            differs = np.abs(cells[target.name] - self.values[0]) > 0
            yield source, np.where(differs, 1 - self.levels[0], np.nan)


@dataclass(frozen=True, eq=False, repr=False)
class Inapplicable(Rule):
    """Where the first variable has one of the `levels`, the second has no value."""

    levels: Floats
    condition: str

    def applies(self, source: Floats) -> Bools:
        """Flag the rows in which the second variable has no value."""
        return np.isin(source, self.levels)

    def is_broken(self, cells: Cells) -> Bools:
        return self.applies(cells[self.columns[0]]) & cells.is_in_frame(self.columns[1])

    def leaves_absent(self, name: Hashable, cells: Cells) -> Bools:
        return self.applies(cells[self.columns[0]]) & (name == self.columns[1])


@dataclass(frozen=True, eq=False, repr=False)
class Dummies(Rule):
    """At most one of the variables is 1 or, if they are `exhaustive`, exactly one."""

    exhaustive: bool

    def is_broken(self, cells: Cells) -> Bools:
        values = np.array(np.broadcast_arrays(*(cells[name] for name in self.columns)))
        return (np.nansum(values, axis=0) > 1) | (self.exhaustive & (values.sum(axis=0) == 0))

    def category(self, values: Floats) -> Floats:
        """Give the place of the dummy that is 1, or their count for none; NaN where it is open."""
        reference = np.full((1 - self.exhaustive, values.shape[1]), np.nan)
        values = np.vstack([values, reference])
        possible = np.where((values == 1).any(axis=0), values == 1, values != 0)
        return np.where(possible.sum(axis=0) == 1, possible.argmax(axis=0), np.nan)
