"""How a column's update uses the structure of the rows."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import count
from typing import NamedTuple

import numpy as np

from supermice.arrays import Bools, Floats, Ints
from supermice.engine.spec.terms import DesignTerm
from supermice.methods.scales import Scale
from supermice.multilevel.structure import Groups, Structure

#: A unit's rows are drawn in about so many turns. Those of one turn are this far apart in time.
TURNS = 8


class RandomSlope(NamedTuple):
    """A term whose slope differs between the groups of a nested level.

    If it is `centered` within them, the slope does not move a group's mean.
    """

    level: int
    term: DesignTerm
    correlated: bool
    centered: bool = False


@dataclass(frozen=True, eq=False)
class Context:
    """What the other rows say of each cell of a column, under a linear mixed model.

    The column's own method gets that as a predictor: the mean given all the other rows.

    Attributes
    ----------
    scale : Scale
        That of a number.
    classes : tuple of float
        The codes of a nominal column that have a model of their own.
    shifts : tuple of int
        The lags and leads of the predictors that enter the model.
    lags_all : bool
        Whether auxiliary predictors have those too.
    sweeps : int
        The draws of the model in one update.
    decays : tuple of float
        Those of the sums of the analyzed predictors' lags.
    own_lags : tuple of int
        The column's own, if they take the place of the serial process.
    has_spread : bool
        Whether the standard deviation is given too, or a constant in its place.
    denominator : hashable, optional
        The column per unit of which it models an amount.
    """

    name: Hashable
    structure: Structure
    scale: Scale
    classes: tuple[float, ...]
    slopes: tuple[RandomSlope, ...]
    shifts: tuple[int, ...]
    lags_all: bool = True
    sweeps: int = 1
    decays: tuple[float, ...] = ()
    own_lags: tuple[int, ...] = ()
    has_spread: bool = True
    denominator: Hashable | None = None

    @property
    def widths(self) -> tuple[int, int]:
        """The numbers of predictors that it gives: the means, and the standard deviation's log."""
        return max(len(self.classes), 1), 1

    @property
    def width(self) -> int:
        return sum(self.widths)

    def split(self, predictors: Floats) -> tuple[Floats, Floats]:
        """Give views of the means and of the standard deviation's log in its `predictors`."""
        means, (logs,) = np.split(predictors, self.widths[:1])
        return means, logs

    def turns(self, n_rows: int) -> Ints:
        """Give the turn in which each row of the table is drawn."""
        turns = np.zeros(n_rows, dtype=np.int8)
        apart = {abs(a - b) for a in (0, *self.own_lags) for b in self.own_lags} - {0}
        period = next(k for k in count(TURNS) if all(steps % k for steps in apart))
        turns[self.structure.rows] = self.structure.positions() % period
        return turns


@dataclass(frozen=True, eq=False)
class ClusterLevel:
    """The groups within which a column is constant.

    Attributes
    ----------
    factor : Groups
        In the order of the table.
    sources : ndarray
        For each group, the row that stands for it: an observed one if it has any.
    nested : int, optional
        Its place among the structure's nested levels.
    """

    factor: Groups
    sources: Ints
    nested: int | None

    @classmethod
    def of(cls, factor: Groups, preferred: Sequence[Bools], nested: int | None) -> "ClusterLevel":
        """Choose each group's row by some masks, of which the first counts most."""
        order = np.lexsort([~mask for mask in preferred[::-1]])
        return cls(factor, order[np.unique(factor.codes[order], return_index=True)[1]], nested)

    def members(self, rows: Ints) -> tuple[Ints, Ints]:
        """Give all the rows of the groups of `rows`, and the place of each one's group in those."""
        places = np.full(self.factor.count, -1)
        places[self.factor.codes[rows]] = np.arange(len(rows))
        members = np.flatnonzero(places[self.factor.codes] >= 0)
        return members, places[self.factor.codes[members]]

    @cached_property
    def is_source(self) -> Bools:
        """Flag the rows that stand for their groups."""
        return self.sources[self.factor.codes] == np.arange(len(self.factor.codes))
