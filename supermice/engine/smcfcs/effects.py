"""The groups' effects on an outcome, drawn from a linear mixed model of it.

Given them the rows are independent, so candidates are weighed row by row as in a cross-section
(Enders, Du and Keller 2020). They enter the outcome model as one more column.
"""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.random import Generator

from supermice.arrays import Bools, Floats, Ints
from supermice.engine.sampler.context import mixed_design, with_trend
from supermice.multilevel.model import Position, draw_mixed
from supermice.multilevel.structure import Groups, Structure
from supermice.multilevel.variances import Slope
from supermice.numerics.summaries import center_and_unit

#: The intercepts' variance counts as at least this share of that of a unit's mean error. A smaller
#: one would hold the candidates in place.
_LEAST_SHARE = 0.25


@dataclass(frozen=True, eq=False)
class RandomEffects:
    """The groups of an equation.

    Attributes
    ----------
    slopes : tuple
        The nested level, the design column and whether it is correlated, for each random slope.
    logged : bool
        Whether the effects multiply the outcome.
    predetermined : tuple
        The design columns that hold earlier outcomes. Their means would hold the present one.
    """

    structure: Structure
    slopes: tuple[tuple[int, int, bool], ...]
    logged: bool
    predetermined: tuple[int, ...]


@dataclass(frozen=True, eq=False)
class Intercepts:
    """The units' effects, as a line in their means of the design columns and a deviation from it.

    An effect is held fixed, so a candidate that moves its unit's means moves the deviation. That
    is how the unit's other outcomes bear on a covariate.

    Attributes
    ----------
    units : Groups
        In the order of the table.
    slopes, deviations : ndarray
        For each design column, and for each unit, in standard deviations of the deviations.
    """

    units: Groups
    slopes: Floats
    deviations: Floats

    def _shift(self, rows: Ints, columns: Ints, change: Floats) -> Floats:
        shift = np.tensordot(self.slopes[columns], change, 1)
        return (shift.T / self.units.sizes[self.units.codes[rows]]).T

    def log_density(self, rows: Ints, columns: Ints, change: Floats) -> Floats:
        """Weigh each `change` of some design `columns`, ``(columns, rows, size)``."""
        own = self.deviations[self.units.codes[rows], None]
        return -((own - self._shift(rows, columns, change)) ** 2) / 2

    def move(self, rows: Ints, columns: Ints, change: Floats) -> None:
        """Take up the changes that were picked."""
        np.subtract.at(self.deviations, self.units.codes[rows], self._shift(rows, columns, change))


class DrawnEffects:
    """One draw of the mixed model and of its effects.

    Parameters
    ----------
    design : ndarray
        ``(columns, rows)``, with the constant first. The first `n_analyzed` are not shrunk.
    moving : collection
        Columns whose group means are left out, since a whole group's candidates change them.

    Attributes
    ----------
    total : ndarray
        What the groups add to each row of the table, in the outcome's standard deviations.
    slopes : dict
        What they add to the slope of each design column that has a random one.
    """

    def __init__(
        self,
        effects: RandomEffects,
        y: Floats,
        seen: Bools,
        design: Floats,
        n_analyzed: int,
        moving: Collection[int],
        last: Position | None,
        counts: Ints | None,
        rng: Generator,
    ) -> None:
        structure = self._structure = effects.structure
        seen, X = seen[structure.rows], design[:, structure.rows]
        y = y[structure.rows]
        center, self._unit = center_and_unit(y[seen])
        y = np.where(seen, (y - center) / self._unit, 0)[None]
        slopes = [Slope(level, X[column], joint) for level, column, joint in effects.slopes]
        # An analysis that names its random slopes is taken at its word.
        slopes = slopes or with_trend(structure)
        plain = {*moving, *effects.predetermined}
        analyzed = [j < n_analyzed for j in range(1, len(X))]
        mixed = mixed_design(structure, X[1:], analyzed, plain=[j - 1 for j in plain])
        # Given a serial process too, the outcome would hold a candidate almost in place.
        drawn = draw_mixed(
            y, seen, mixed, structure, slopes, last, rng, serial=False, counts=counts
        )
        self.position, covariance = drawn.position, drawn.covariance(seen)
        self._coefficients = drawn.coefficients[0, : len(X)]
        own = covariance.draw_effects((y - drawn.mean)[0], rng)
        self._given, self._y, self._seen = partial(drawn.given, own), y[0], seen
        components = covariance.variances.components
        self.total = structure.unsorted(self._given(0).mean[0] - self._coefficients @ X)
        factors = drawn.parameters.factors(drawn.position.walker.point)
        self.slopes = {
            column: structure.unsorted(
                sum(f.get(j, 0.0) * each for f, each in zip(factors, own, strict=True))
            )
            for j, (_, column, _) in enumerate(effects.slopes)
        }
        inner = [k for k, (level, _) in enumerate(components) if level == 0]
        deviations = sum(factors[k].get(-1, 0.0) * own[k][structure.starts[0]] for k in inner)
        least = _LEAST_SHARE * covariance.variances.noise / structure.sizes[0].mean()
        spread = np.sqrt(max(sum(factors[k].get(-1, 0.0) ** 2 for k in inner), least))
        line = np.zeros(len(X))
        for column, (at, unit) in mixed.unit_means.items():
            line[column] = drawn.coefficients[0, at] / unit
        units = Groups("", structure.unsorted(structure.nested[0].codes))
        self.intercepts = Intercepts(units, line / spread, deviations / spread)

    def group_log_likelihood(self, level: int) -> Callable[[Ints, Floats, Floats, Floats], Floats]:
        """Give each row's group's log likelihood as a function of some design columns, the change
        in them, the shift in the outcome, and the log Jacobian.

        The effects of that level and those within it are integrated out. Given them, the group's
        value could hardly move.
        """
        structure, outer = self._structure, self._given(level + 1)
        covariance, current = outer.covariance(self._seen), self._y - outer.mean[0]

        def log(columns: Ints, change: Floats, shift: Floats, log_jacobian: Floats) -> Floats:
            moved = shift / self._unit - self._coefficients[columns] @ change
            residuals = current + moved[structure.rows]
            squares = residuals * covariance.solve(residuals)
            sums = structure.sums(level, log_jacobian[structure.rows] - squares / 2)
            return structure.unsorted(structure.repeated(level, sums))

        return log
