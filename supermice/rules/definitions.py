"""Columns that are made from others."""

from abc import abstractmethod
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import NamedTuple

import numpy as np

from supermice.arrays import Bools, Floats
from supermice.columns.numbers import widened_range
from supermice.formula import quote
from supermice.rules.base import Cells, Rule
from supermice.rules.variables import RuleColumn

#: A ratio may pass its observed values by this share of their span.
_RATIO_ROOM = 0.1


@dataclass(frozen=True, eq=False, repr=False)
class Definition(Rule):
    """The first of the `variables` is a function of the others, which `code` writes in Python."""

    code: str

    @property
    def derived(self) -> RuleColumn:
        return self.variables[0]

    @property
    def sources(self) -> tuple[RuleColumn, ...]:
        return self.variables[1:]

    @abstractmethod
    def compute(self, sources: Sequence[Floats]) -> Floats:
        """Give the derived column from its sources' values."""

    def _values(self, cells: Cells) -> list[Floats]:
        return [cells[each.name] for each in self.sources]

    @property
    def is_invertible(self) -> bool:
        """Whether a source follows from the other columns, whatever their values."""
        return True

    def may_give(self, variable: RuleColumn, values: Floats) -> Bools:
        """Flag the values that it may put in a column. A derived number can be any."""
        is_free = variable is self.derived and not variable.is_labels
        return np.isfinite(values) & (variable.is_possible(values) | is_free)


@dataclass(frozen=True, eq=False, repr=False)
class SmoothDefinition(Definition):
    """A smooth function.

    Attributes
    ----------
    rounding : int
        0 if it is exact; 1 if the derived column was rounded; 2 if its sources were rounded after.
    """

    rounding: int

    @cached_property
    def looseness(self) -> float:
        rounded = self.variables[: (0, 1, None)[self.rounding]]
        return sum(
            each.last_place / np.ptp(each.extremes) for each in rounded if not each.is_labels
        )

    @abstractmethod
    def exact(self, sources: Sequence[Floats]) -> Floats:
        """Give the function before any rounding."""

    @abstractmethod
    def solve(
        self, j: int, derived: Floats, sources: Sequence[Floats], hint: Floats | None
    ) -> Floats:
        """Give source `j` from the other columns."""

    def compute(self, sources: Sequence[Floats]) -> Floats:
        exact = self.exact(sources)
        rounded = self.derived.rounded(exact)
        for mass in self.derived.heaps if self.rounding == 2 else ():
            rounded = np.where(self._surely_gives(mass, sources), mass, rounded)
        # A sum of decimals is a decimal, though floats miss it.
        error = 1e-12 + max(each.relative_error * each.is_single for each in self.variables)
        near = np.abs(rounded - exact) <= error * sum(map(np.abs, [exact, *sources]))
        return rounded if self.rounding else np.where(near, rounded, exact)

    def tolerance(self, sources: Sequence[Floats]) -> Floats:
        """Give how far the stored digits let the derived column be from the function."""
        exact, own = self.exact(sources), self.derived
        tolerance = own.error(exact) + 0.52 * own.last_place * bool(self.rounding)
        for j, source in enumerate(self.sources):
            error = source.error(sources[j])
            if self.rounding == 2 and not source.is_labels:
                error = error + 0.52 * source.last_place * (sources[j] != 0)
            moved = (
                self.exact([*sources[:j], sources[j] + e, *sources[j + 1 :]])
                for e in (error, -error)
            )
            tolerance = tolerance + reduce(np.fmax, (np.abs(each - exact) for each in moved))
        return tolerance + 1e-300

    def misses(self, derived: Floats, sources: Sequence[Floats]) -> Bools:
        """Flag the rows that have all the columns, and are off."""
        return np.abs(derived - self.exact(sources)) > self.tolerance(sources)

    def _surely_gives(self, derived: Floats, sources: Sequence[Floats]) -> Bools:
        """Flag the rows that keep it, and in which it is defined: a logarithm of 0 is not."""
        tolerance = self.tolerance(sources)
        return (np.abs(derived - self.exact(sources)) <= tolerance) & np.isfinite(tolerance)

    def is_broken(self, cells: Cells) -> Bools:
        return self.misses(cells[self.derived.name], self._values(cells))

    def misfit(self, cells: Cells) -> Floats:
        derived, sources = cells[self.derived.name], self._values(cells)
        return np.where(self.misses(derived, sources), derived - self.exact(sources), 0)

    def runs_away(self, cells: Cells) -> Bools:
        # Parts that are each plausible can still make a wild ratio or difference.
        far = np.zeros((), bool)
        for each in self.variables if len(self.sources) > 1 else ():
            far = far | (cells[each.name] < each.reach[0]) | (cells[each.name] > each.reach[1])
        return far

    def implied(self, cells: Cells) -> Iterator[tuple[RuleColumn, Floats]]:
        derived, sources = cells[self.derived.name], self._values(cells)
        if np.isnan(derived).any():
            yield self.derived, self.compute(sources)
        for j, source in enumerate(self.sources):
            if (np.isnan(sources[j]) & ~np.isnan(derived)).any():
                solved = self.solve(j, derived, sources, cells.hints.get(source.name))
                # Where the stored digits allow it, the source keeps to its own, and to its limits.
                within = np.clip(solved, *source.limits)
                for plain in within, source.rounded(solved), source.on_lattice(solved):
                    fits = ~self.misses(derived, [*sources[:j], plain, *sources[j + 1 :]])
                    solved = np.where(fits & np.isfinite(solved), plain, solved)
                for mass in source.heaps:
                    tried = [*sources[:j], np.full(solved.shape, mass), *sources[j + 1 :]]
                    fits = self._surely_gives(derived, tried) & np.isfinite(solved)
                    solved = np.where(fits, mass, solved)
                yield source, solved


@dataclass(frozen=True, eq=False, repr=False)
class Sum(SmoothDefinition):
    """A constant plus multiples of the sources, to within `slack` more than their digits allow."""

    constant: float
    multiples: tuple[float, ...]
    slack: float = 0.0

    def tolerance(self, sources: Sequence[Floats]) -> Floats:
        return super().tolerance(sources) + self.slack

    def exact(self, sources: Sequence[Floats]) -> Floats:
        return sum(
            (k * x for k, x in zip(self.multiples, sources, strict=True)), np.array(self.constant)
        )

    def solve(
        self, j: int, derived: Floats, sources: Sequence[Floats], hint: Floats | None
    ) -> Floats:
        others = self.exact([*sources[:j], np.zeros(1), *sources[j + 1 :]])
        return (derived - others) / self.multiples[j]

    def _range(self, cells: Cells, without: Hashable = None) -> tuple[Floats, Floats]:
        """Give the least and greatest that the function less the derived column can become."""
        low = high = np.array(self.constant)
        for k, variable in zip((-1, *self.multiples), self.variables, strict=True):
            if variable.name != without:
                own, (least, most) = k * cells[variable.name], sorted(k * np.array(variable.limits))
                low = low + np.where(np.isnan(own), least, own)
                high = high + np.where(np.isnan(own), most, own)
        return low, high

    def _slack(self, cells: Cells) -> Floats:
        return self.tolerance([np.nan_to_num(values) for values in self._values(cells)]) + 1e-9

    def is_broken(self, cells: Cells) -> Bools:
        (low, high), slack = self._range(cells), self._slack(cells)
        return (low > slack) | (high < -slack)

    def bounds(self, name: Hashable, cells: Cells) -> tuple[Floats, Floats]:
        k = (-1, *self.multiples)[self.columns.index(name)]
        a, b = (-end / k for end in self._range(cells, name))
        room = self.derived.last_place / abs(k) / 2 * self.leaves_a_choice
        return np.minimum(a, b) - room, np.maximum(a, b) + room

    @property
    def _is_copy(self) -> bool:
        """Whether it repeats its source, whose digits it then keeps."""
        return self.multiples == (1,) and not (self.constant or self.rounding)

    def compute(self, sources: Sequence[Floats]) -> Floats:
        return sources[0] if self._is_copy else super().compute(sources)

    @cached_property
    def leaves_a_choice(self) -> bool:
        """Whether each column has two values to choose from, as an age gives a year of birth."""
        steps = {
            abs(k) * v.last_place for k, v in zip((1, *self.multiples), self.variables, strict=True)
        }
        step = self.derived.last_place
        return bool(step) and steps == {step} and abs(self.constant / step % 1 - 0.5) < 0.02

    def implied(self, cells: Cells) -> Iterator[tuple[RuleColumn, Floats]]:
        if self.leaves_a_choice:
            return
        if self._is_copy:
            yield self.sources[0], cells[self.derived.name]
        yield from super().implied(cells)
        # If the known parts use up the total, all the others are at their limits.
        (low, high), slack = self._range(cells), self._slack(cells)
        for k, variable in zip((-1, *self.multiples), self.variables, strict=True):
            ends = variable.limits[:: 1 if k > 0 else -1]
            if np.isnan(cells[variable.name]).any():
                yield (
                    variable,
                    np.select([np.abs(low) <= slack, np.abs(high) <= slack], ends, np.nan),
                )


@dataclass(frozen=True, eq=False, repr=False)
class ProductRule(SmoothDefinition):
    """A factor times whole powers of the sources, such as a ratio."""

    factor: float
    powers: tuple[int, ...]

    def exact(self, sources: Sequence[Floats]) -> Floats:
        return product_of_powers(sources, self.powers, self.factor)

    def solve(
        self, j: int, derived: Floats, sources: Sequence[Floats], hint: Floats | None
    ) -> Floats:
        others = self.exact([*sources[:j], np.ones(1), *sources[j + 1 :]])
        return (derived / others) ** (1 / self.powers[j])

    def runs_away(self, cells: Cells) -> Bools:
        # A small error in a denominator is a large one in the ratio, so that gets less room.
        low, high = widened_range(np.array(self.derived.extremes), _RATIO_ROOM)
        is_far = (cells[self.derived.name] < low) | (cells[self.derived.name] > high)
        return super().runs_away(cells) | (is_far & (min(self.powers) < 0))

    def bounds(self, name: Hashable, cells: Cells) -> tuple[Floats | float, Floats | float]:
        """Give the values of a source that keep the derived column among its observed values."""
        if name == self.derived.name:
            return -np.inf, np.inf
        j, sources = self.columns.index(name) - 1, self._values(cells)
        a, b = (self.solve(j, np.array(end), sources, None) for end in self.derived.extremes)
        return np.minimum(a, b), np.maximum(a, b)


def product_of_powers(
    sources: Sequence[Floats], powers: Sequence[int], factor: float = 1.0
) -> Floats:
    """Multiply a factor by a power of each source."""
    terms = (x ** float(k) for x, k in zip(sources, powers, strict=True))
    return reduce(np.multiply, terms, np.array(factor))


class Transformation(NamedTuple):
    """A function of one column, its inverse, and its code with braces for the column."""

    apply: Callable[[Floats], Floats]
    undo: Callable[[Floats], Floats]
    code: str


def _cube(x: Floats) -> Floats:
    return x * x * x


def _root(x: Floats) -> Floats:
    return np.sqrt(np.maximum(x, 0))


SQUARE = Transformation(np.square, _root, "{} ** 2")
FUNCTIONS = (
    Transformation(np.log, np.exp, "np.log({})"),
    Transformation(np.log1p, np.expm1, "np.log1p({})"),
    SQUARE,
    Transformation(_cube, np.cbrt, "{} ** 3"),
    Transformation(np.sqrt, np.square, "np.sqrt({})"),
    Transformation(np.reciprocal, np.reciprocal, "{} ** -1.0"),
    Transformation(np.arcsinh, np.sinh, "np.arcsinh({})"),
)


@dataclass(frozen=True, eq=False, repr=False)
class CurveRule(SmoothDefinition):
    """``constant + multiple * function(source - center)``.

    Attributes
    ----------
    side : int
        For a square, the sign of the source less its center; 0 if it has both.
    at_zero : float, optional
        What stands in for the logarithm or the reciprocal of zero, if zero is observed.
    """

    function: Transformation
    constant: float
    multiple: float
    center: float
    side: int
    at_zero: float | None

    def exact(self, sources: Sequence[Floats]) -> Floats:
        return self.constant + self.multiple * self.function.apply(sources[0] - self.center)

    def compute(self, sources: Sequence[Floats]) -> Floats:
        values = super().compute(sources)
        # A source that is out of the function's reach must not pass for an unknown one.
        values = np.where(np.isnan(values) & ~np.isnan(sources[0]), np.inf, values)
        return values if self.at_zero is None else np.where(sources[0] == 0, self.at_zero, values)

    def misses(self, derived: Floats, sources: Sequence[Floats]) -> Bools:
        return super().misses(derived, sources) & ((self.at_zero is None) | (sources[0] != 0))

    def solve(
        self, j: int, derived: Floats, sources: Sequence[Floats], hint: Floats | None
    ) -> Floats:
        either = np.nan if hint is None else np.where(hint < self.center, -1, 1)
        root = self.function.undo((derived - self.constant) / self.multiple)
        return self.center + (self.side or either) * root

    @property
    def is_invertible(self) -> bool:
        return bool(self.side)


#: How the code of a rule writes a function of labels.
RECODE = "recode"
#: A rule's text shows at most so many cuts or cases.
MOST_SHOWN = 4


@dataclass(frozen=True, eq=False, repr=False)
class Bands(Definition):
    """A flag, a band or a recode: the source's `k`-th interval gives the `k`-th of the `values`.

    Attributes
    ----------
    cuts : ndarray
        The lowest value of each interval but the first.
    members : ndarray
        Each interval's only value of the source, or NaN if it has more.
    """

    cuts: Floats
    values: Floats
    members: Floats

    @classmethod
    def of(
        cls, derived: RuleColumn, source: RuleColumn, cuts: Floats, values: Floats, members: Floats
    ) -> "Bands":
        name = quote(source.name)
        shown = ", ".join(map(source.show, cuts.round(15))) if len(cuts) <= MOST_SHOWN else "..."
        code = f"{RECODE}({name})" if source.is_labels else f"cut({name}, [{shown}])"
        return cls((derived, source), f"{derived.name} = {code}", code, cuts, values, members)

    def compute(self, sources: Sequence[Floats]) -> Floats:
        found = self.values[np.searchsorted(self.cuts, sources[0], side="right")]
        return np.where(np.isnan(sources[0]), np.nan, found)

    def is_broken(self, cells: Cells) -> Bools:
        return np.abs(cells[self.derived.name] - self.compute(self._values(cells))) > 0

    def implied(self, cells: Cells) -> Iterator[tuple[RuleColumn, Floats]]:
        yield self.derived, self.compute(self._values(cells))
        derived, source = cells[self.derived.name], np.full(cells[self.derived.name].shape, np.nan)
        for value, member in zip(self.values, self.members, strict=True):
            if (self.values == value).sum() == 1:
                source[derived == value] = member
        yield self.sources[0], source

    def bounds(self, name: Hashable, cells: Cells) -> tuple[Floats | float, Floats | float]:
        if name == self.derived.name:
            return -np.inf, np.inf
        own = cells[self.derived.name][..., None] == self.values
        edges = np.r_[-np.inf, self.cuts, np.inf]
        first = own.argmax(axis=-1)  # Between two intervals of one value, a number would break it.
        high = np.nextafter(edges[first + 1], -np.inf)
        return edges[first], np.where(own.any(axis=-1), high, np.inf)

    @property
    def is_invertible(self) -> bool:
        return len(set(self.values)) == len(self.values) and not np.isnan(self.members).any()
