"""Columns as the search for rules sees them."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from supermice.arrays import Bools, Floats, Ints
from supermice.columns.lattice import (
    in_single_precision,
    is_listed,
    lattice_places,
    lattice_step,
    natural_limits,
    open_ends,
    round_to_lattice,
)
from supermice.columns.numbers import widened_range
from supermice.numerics.summaries import spread_rows

#: A rule is taken if chance would give one like it, among all those tried, less often than this.
CHANCE = 1e-3
#: A band or a recode has at most so many values.
MOST_BANDS = 30
#: Rules are looked for in so many rows, and then checked in all.
_SEARCHED_ROWS = 1500
#: Single precision, which most files that hold computed columns have.
_LEAST_ERROR = 1e-6
#: A rule must never pass a limit, so the end of a rating counts as one only with so many rows.
_ROWS_AT_A_LIMIT = 5
#: A heap has so many times the rows of the values within two of the last place.
_HEAP = 5


def is_unlikely(log_chance: Floats | float, n_tried: int) -> Bools:
    """Say whether chance would rarely give any of so many candidates this much evidence."""
    return np.asarray(log_chance < np.log(CHANCE / max(n_tried, 1)))


@dataclass(frozen=True, eq=False)
class RuleColumn:
    """A column's numbers or codes in the rows that are learned from, NaN where missing.

    Attributes
    ----------
    is_labels : bool
        Whether the values are codes.
    family : str
        What it can be compared or computed with: "number", "date" or "duration". It is empty for
        codes, unless they are 0 and 1 and stand for those.
    seconds : float
        The length of a date's or duration's unit.
    show : callable
        Writes a value as the data have it.
    has_zero : bool
        False for dates and periods.
    """

    name: Hashable
    values: Floats
    is_labels: bool
    family: str
    seconds: float = 1.0
    show: Callable[[float], str] = "{:.10g}".format
    has_zero: bool = True

    def __getstate__(self) -> dict[str, object]:
        """A rule needs only the summaries of its variables."""
        summaries = (n for n, own in vars(RuleColumn).items() if isinstance(own, cached_property))
        kept = {name: getattr(self, name) for name in summaries}
        return {
            **vars(self),
            **kept,
            "values": np.empty(0),
            "seen": None,
            "counted": None,
            "show": str,
        }

    @cached_property
    def seen(self) -> Bools:
        return ~np.isnan(self.values)

    @cached_property
    def counted(self) -> tuple[Floats, Ints]:
        """The distinct values of some of the rows if they are many, or else of all, with counts."""
        head = np.unique(
            self.values[spread_rows(len(self.values), _SEARCHED_ROWS)], return_counts=True
        )
        values, counts = head if len(head[0]) > 200 else np.unique(self.values, return_counts=True)
        return values[~np.isnan(values)], counts[~np.isnan(values)]

    @cached_property
    def n_values(self) -> int:
        return len(self.counted[0])

    @property
    def is_flag(self) -> bool:
        """Whether it is 0 or 1, as codes or as numbers."""
        return self.limits == (0, 1) if self.is_labels else [*self.counted[0]] == [0, 1]

    @cached_property
    def point_masses(self) -> Floats:
        """The numbers at which so many rows heap up that a rule may turn on them, as on a zero.

        Each is a candidate to test, so but for zero the bar is a fifth of the rows. The atoms of a
        method's ``Support`` need only be common enough to be drawn.
        """
        values, counts = self.counted
        least = np.where(values == 0, 2 * counts.mean(), counts.sum() / 5)
        return values[(counts > least) & (not self.is_labels)]

    @cached_property
    def heaps(self) -> Floats:
        """The `point_masses` that rounding must not move: those far above their neighbors."""
        (values, counts), masses = self.counted, self.point_masses[:, None]
        near = (values != masses) & (np.abs(values - masses) <= 2.5 * self.last_place)
        towers = (values == masses) @ counts > _HEAP * (near @ counts)
        return self.point_masses[towers & (self.n_values > MOST_BANDS)]

    @cached_property
    def last_place(self) -> float:
        """The last decimal place that the values use, or 0 if they use all that they can."""
        places = lattice_places(self.counted[0])
        return 0.0 if places is None else 10.0**-places

    @cached_property
    def is_single(self) -> bool:
        """Whether the values were once stored in single precision, as Stata's are."""
        values = self.counted[0]
        return bool(in_single_precision(values).all() and (values % 2**-10).any())

    @cached_property
    def relative_error(self) -> float:
        """That of numbers which were written with five or six digits, or with single precision."""
        values = np.abs(self.counted[0][self.counted[0] != 0])
        leading = values / 10 ** np.floor(np.log10(values))
        for digits in (5, 6) if self.last_place < 1e-3 else ():
            if np.allclose(leading, leading.round(digits - 1), rtol=2e-7, atol=0):
                return 5 * 10.0**-digits
        return _LEAST_ERROR * (self.last_place < 1)

    def error(self, values: Floats) -> Floats:
        """Give how far some numbers may be off from the way in which this column is stored."""
        return (self.relative_error + 1e-12) * np.abs(values)

    @cached_property
    def extremes(self) -> tuple[float, float]:
        return float(np.nanmin(self.values)), float(np.nanmax(self.values))

    @cached_property
    def _natural_limits(self) -> tuple[float, float]:
        return natural_limits(self.values[self.seen], self.has_zero)

    @cached_property
    def limits(self) -> tuple[float, float]:
        """What is certain: the range of codes or of a rating, or else that none is negative."""
        low, high = self.extremes
        if self.is_labels or (
            is_listed(*self.counted) and self.counted[1][[0, -1]].min() >= _ROWS_AT_A_LIMIT
        ):
            return low, high
        if self._natural_limits[0] < 0:
            return -np.inf, np.inf
        is_open, _ = open_ends(self._natural_limits, self.extremes)
        return (min(self.last_place, low) or low * 1e-6) if is_open else 0.0, np.inf

    @cached_property
    def reach(self) -> tuple[float, float]:
        """The values that are plausible. One beyond them is avoided, and breaks no rule."""
        low, high = widened_range(np.array(self.extremes))
        return low, min(high, self._natural_limits[1])

    def widen(self, low: float, high: float) -> None:
        """Set the `limits`, where more is known than the column's own values show."""
        vars(self)["limits"] = (low, high)

    def is_possible(self, values: Floats) -> Bools:
        """Say which values the column could take. NaN is an unknown value, and so possible."""
        low, high = self.limits
        slack = 1e-9 * abs(low if low > -np.inf else 0)
        wrong = np.isinf(values) | (values < low - slack) | (values > high)
        return ~(wrong | (self.is_labels & (np.floor(values) < values)))

    def on_lattice(self, values: Floats) -> Floats:
        """Round to the values' step, if that is coarser than their last place, as thousands are."""
        if not self.last_place or self._step < 1.5 * self.last_place:
            return self.rounded(values)
        return round_to_lattice(values, self.counted[0], self._step, -np.inf, np.inf)

    @cached_property
    def _step(self) -> float:
        return lattice_step(self.counted[0]) if self.n_values > MOST_BANDS else 0.0

    def rounded(self, values: Floats) -> Floats:
        """Round to the last decimal place, and to single precision if the values have that."""
        values = np.round(values, round(-np.log10(self.last_place))) if self.last_place else values
        return np.asarray(values, np.float32).astype(float) if self.is_single else values


def sample(variables: Sequence[RuleColumn]) -> Floats:
    """Give the searched rows, as ``(variables, rows)``."""
    return np.array(
        [each.values[spread_rows(len(each.values), _SEARCHED_ROWS)] for each in variables]
    )


def together(variables: Sequence[RuleColumn]) -> list[Floats]:
    """Give each variable's values in all the rows that have them all."""
    seen = np.all([each.seen for each in variables], axis=0)
    return [each.values[seen] for each in variables]
