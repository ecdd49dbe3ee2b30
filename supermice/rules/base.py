"""What a rule can tell of a row in which some cells are known."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from operator import attrgetter

import numpy as np

from supermice.arrays import Bools, Floats
from supermice.numerics.newton import bisect
from supermice.rules.variables import RuleColumn

_BISECTIONS = 40


class Cells(dict[Hashable, Floats]):
    """Some rows' values by column, NaN where they are not settled. The arrays broadcast.

    Parameters
    ----------
    read : callable
        Gives a column that has not been set.
    is_in_frame : callable
        Says in which of the rows the frame itself has a column's value.
    """

    def __init__(
        self, read: Callable[[Hashable], Floats], is_in_frame: Callable[[Hashable], Bools]
    ) -> None:
        self._read, self.is_in_frame = read, is_in_frame
        #: Draws that choose between the roots of an equation.
        self.hints: dict[Hashable, Floats] = {}

    def __missing__(self, name: Hashable) -> Floats:
        self[name] = self._read(name)
        return self[name]

    def fork(self) -> "Cells":
        """Give cells that start as these, and can be set without changing them."""
        return Cells(self.__getitem__, self.is_in_frame)


@dataclass(frozen=True, eq=False, repr=False)
class Rule(ABC):
    """A relation between columns that holds in every observed row. Print it to read it."""

    variables: tuple[RuleColumn, ...]
    text: str

    def __repr__(self) -> str:
        return self.text

    @cached_property
    def columns(self) -> tuple[Hashable, ...]:
        """The columns that it relates."""
        return tuple(each.name for each in self.variables)

    @cached_property
    def looseness(self) -> float:
        """How much rounding blurs what it implies. The sharpest rule speaks first."""
        return 0.0

    @abstractmethod
    def is_broken(self, cells: Cells) -> Bools:
        """Flag the rows that break it, whatever their unsettled cells become."""

    def is_refuted(self, cells: Cells) -> Bools:
        """Flag the rows whose deduced cells show that it is no rule."""
        return np.zeros((), bool)

    def misfit(self, cells: Cells) -> Floats:
        """Give the signed amount by which rows miss it, if it is an equation."""
        return np.zeros(())

    def runs_away(self, cells: Cells) -> Bools:
        """Flag the rows that keep it only by a value far from any that is observed."""
        return np.zeros((), bool)

    def leaves_absent(self, name: Hashable, cells: Cells) -> Bools:
        """Flag the rows in which it says that a column has no value."""
        return np.zeros((), bool)

    def implied(self, cells: Cells) -> Iterator[tuple[RuleColumn, Floats]]:
        """Yield the values that settled cells leave a column, NaN where they leave a choice."""
        yield from ()

    def bounds(self, name: Hashable, cells: Cells) -> tuple[Floats | float, Floats | float]:
        """Give an interval in which a number can keep it. Of several, give the first."""
        return -np.inf, np.inf


@dataclass(frozen=True, eq=False)
class RuleSet:
    """Rules, which pass what they imply on to each other."""

    rules: Sequence[Rule]

    @cached_property
    def by_column(self) -> Mapping[Hashable, list[Rule]]:
        found: dict[Hashable, list[Rule]] = {}
        for rule in self.rules:
            for name in rule.columns:
                found.setdefault(name, []).append(rule)
        return found

    def variable(self, name: Hashable) -> RuleColumn:
        """Give a column as the rules see it."""
        rule = self.by_column[name][0]
        return rule.variables[rule.columns.index(name)]

    def around(self, name: Hashable, steps: int = 3) -> "RuleSet":
        """Keep the rules that are within some steps of a column."""
        names, rules = {name}, dict[Rule, None]()
        for _ in range(steps):
            rules |= {rule: None for each in names for rule in self.by_column.get(each, ())}
            names = {each for rule in rules for each in rule.columns}
        return RuleSet([rule for rule in self.rules if rule in rules])

    def propagate(
        self, rules: Sequence[Rule], fill: Callable[[Rule], Iterator[Hashable]]
    ) -> list[Rule]:
        """Apply `fill` to `rules`, sharpest first, and again to the rules of each column that it
        yields. Give the rules tried.
        """
        waiting, tried = dict.fromkeys(rules), dict[Rule, None]()
        with np.errstate(all="ignore"):
            while waiting:
                del waiting[rule := min(waiting, key=attrgetter("looseness"))]
                tried[rule] = None
                for name in fill(rule):
                    waiting |= dict.fromkeys(self.by_column[name])
        return list(tried)

    def settle(self, cells: Cells, rules: Sequence[Rule]) -> tuple[list[Rule], Bools]:
        """Fill in what `rules` imply, and so on. Give the rules tried, and the impossible rows."""
        impossible = np.zeros((), bool)

        def fill(rule: Rule) -> Iterator[Hashable]:
            nonlocal impossible
            for variable, values in rule.implied(cells):
                new = np.isnan(cells[variable.name]) & ~np.isnan(values)
                for other in self.by_column[variable.name] if new.any() else ():
                    new = new & ~other.leaves_absent(variable.name, cells)
                if new.any():
                    cells[variable.name] = np.where(new, values, cells[variable.name])
                    impossible = impossible | (new & ~variable.is_possible(values))
                    yield variable.name

        return self.propagate(rules, fill), impossible

    def allowed(self, cells: Cells, name: Hashable, candidates: Floats) -> Bools:
        """Say which candidates leave their rows a way to keep every rule."""
        cells = cells.fork()
        cells[name] = candidates
        rules, broken = self.settle(cells, self.by_column[name])
        with np.errstate(all="ignore"):
            for rule in rules:
                broken = broken | rule.is_broken(cells) | rule.runs_away(cells)
        return ~np.broadcast_to(broken, candidates.shape)

    def solve(self, cells: Cells, name: Hashable, grid: Floats, near: Floats) -> Floats:
        """Find by bisection a value that keeps several equations at once, or else give NaN.

        Of the roots between points of the sorted `grid`, each row takes the one nearest to `near`.
        """

        def signs(values: Floats) -> Floats:
            own = cells.fork()
            own[name] = values
            rules, _ = self.settle(own, self.by_column[name])
            with np.errstate(all="ignore"):
                return np.sign(sum((rule.misfit(own) for rule in rules), 0 * values))

        found = signs(np.tile(grid, (len(near), 1)))
        changes = found[:, :-1] * found[:, 1:] < 0
        if not changes.any():
            return np.full(len(near), np.nan)
        at = np.where(changes, np.abs(grid[:-1] - near[:, None]), np.inf).argmin(axis=1)[:, None]
        low, high, first = grid[at], grid[at + 1], np.take_along_axis(found, at, axis=1)
        low, _ = bisect(lambda values: first * signs(values), low, high, _BISECTIONS)
        return np.where(changes.any(axis=1), low[:, 0], np.nan)
