"""The values that a column can take, judged from those observed."""

from dataclasses import dataclass

import numpy as np

from supermice.arrays import Bools, Floats, Ints
from supermice.columns.lattice import (
    is_listed,
    lattice_step,
    natural_limits,
    open_ends,
    round_to_lattice,
)
from supermice.methods.scales import Scale


@dataclass(frozen=True)
class Support:
    """A column's distinct observed values, with their counts.

    Attributes
    ----------
    step : float
        The step of the lattice that the values lie on, or 0.
    listed : bool
        Whether the column takes no other values, as a rating does.
    limits : pair of float
        What the sign of the values implies, and 1 or 100 for shares and percentages.
    """

    values: Floats
    counts: Ints
    step: float
    listed: bool
    limits: tuple[float, float]

    @classmethod
    def of(cls, y: Floats, has_zero: bool = True) -> "Support":
        """Describe `y`, which has at least two distinct values."""
        values, counts = np.unique(y, return_counts=True)
        counts = counts.astype(np.min_scalar_type(-1 - counts.max()))
        step, limits = lattice_step(values), natural_limits(y, has_zero)
        return cls(values, counts, step, is_listed(values, counts), limits)

    @property
    def atoms(self) -> Bools:
        """Flag the point masses: the values with the root of the rows, or all if listed."""
        return (self.counts >= np.sqrt(self.counts.sum())) | self.listed

    def limits_on(self, scale: Scale) -> tuple[float, float]:
        """Give the limits on a scale. A point mass at an end of the values is one."""
        ends = np.where(self.atoms[[0, -1]], self.values[[0, -1]], self.limits)
        low, high = scale.of_limits(ends)
        return float(low), float(high)

    def within(self, low: Floats, high: Floats) -> tuple[Floats, Floats]:
        """Narrow some intervals to the limits, where that leaves them any room."""
        least, most = self._reach
        has_room = np.maximum(low, least) < np.minimum(high, most)
        low, high = np.where(has_room, np.clip([low, high], least, most), [low, high])
        return low, high

    @property
    def _reach(self) -> tuple[float, float]:
        """The limits, but for one that is itself impossible."""
        (low, high), hair = self.limits, 1e-5 * self.step
        open_low, open_high = open_ends(self.limits, (self.values[0], self.values[-1]))
        return low + hair * open_low, high - hair * open_high

    def round(self, values: Floats, limits: tuple[Floats, Floats] | None = None) -> Floats:
        """Give the nearest points of the lattice, in the observed values' own digits."""
        if not self.step:
            return values
        return round_to_lattice(values, self.values, self.step, *(limits or self._reach))
