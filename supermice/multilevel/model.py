"""One draw of a linear mixed model from its posterior given the observed rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.random import Generator

from supermice.arrays import Bools, Floats, Ints
from supermice.multilevel.coefficients import MixedDesign
from supermice.multilevel.covariance import Covariance
from supermice.multilevel.structure import Structure
from supermice.multilevel.variances import MOST_ROWS, Parameters, SliceSampler, Slope

#: The prior standard deviation of a standardized coefficient that is not shrunk.
_WIDE_PRIOR = 5.0
#: A crossed factor's variance is at least that of the mean of a level's rows, or of so many rows.
#: Its effects then keep about half their freedom, however idle they look.
_LEAST_ROWS = 20
#: The variances' mode is found again in this many of a chain's first draws.
_ADAPTING_DRAWS = 3


@dataclass(frozen=True)
class Position:
    """Where a chain's last draw left the variances, the crossed ones, and the coefficients.

    A model with the response's own lags keeps the `completed` response too.
    """

    walker: SliceSampler
    crossed: Floats
    coefficients: Floats
    draws: int
    completed: Floats | None = None


@dataclass(frozen=True)
class MixedDraw:
    """Drawn parameters. The responses are standardized, and share their variances.

    Attributes
    ----------
    mean : ndarray
        ``(responses, rows)``: the part of the columns and of the effects that are drawn.
    components : int, optional
        How many of the variance components are left to the covariance, if not all.
    """

    coefficients: Floats
    mean: Floats
    parameters: Parameters
    position: Position
    components: int | None = None

    def covariance(self, seen: Bools) -> Covariance:
        """Give the covariance of some rows around the mean."""
        variances = self.parameters.variances(self.position.walker.point)
        variances = replace(variances, components=variances.components[: self.components])
        return Covariance(self.parameters.structure, variances, seen)

    def with_effects(self, level: int, y: Floats, seen: Bools, rng: Generator) -> "MixedDraw":
        """Draw the effects of the nested levels from `level` outwards, and add them to the mean."""
        return self.given(self.covariance(seen).draw_effects(y - self.mean, rng), level)

    def given(self, effects: Sequence[Floats], level: int) -> "MixedDraw":
        """Move those of all the components' `effects` from `level` outwards into the mean."""
        components = self.parameters.variances(self.position.walker.point).components
        pairs = zip(components, effects, strict=True)
        outer = [loading * each for (own, loading), each in pairs if own >= level]
        return replace(self, mean=self.mean + sum(outer), components=len(effects) - len(outer))


def draw_mixed(
    y: Floats,
    seen: Bools,
    design: MixedDesign,
    structure: Structure,
    slopes: Sequence[Slope],
    last: Position | None,
    rng: Generator,
    serial: bool = True,
    counts: Ints | None = None,
) -> MixedDraw:
    """Draw the variances, and then the coefficients given them.

    The likelihood is that of the `seen` rows alone, which is the right one if the others are
    missing at random. So a unit's effect is learned with the slopes, and dropout biases neither.

    Parameters
    ----------
    y : ndarray
        ``(responses, rows)``, standardized, and finite in every row.
    last : Position, optional
        That of the chain's last draw.
    serial : bool
        Whether a panel's errors are serially correlated.
    counts : ndarray, optional
        How often a resample of whole groups has each row of the table. They weigh the coefficients.
    """
    serial = serial and structure.is_long
    parameters = Parameters(structure, slopes, serial)
    point = parameters.start() if last is None else last.walker.point
    crossed = np.ones(len(design.factors)) if last is None else last.crossed
    weights: Any = 1.0 if counts is None else counts[structure.rows] + 1e-9
    levels, draws = np.diff(design.edges), 0 if last is None else last.draws
    own = np.where(design.shrunk, design.shrunk.sum(), _WIDE_PRIOR**-2)

    def solve() -> Floats:
        covariance = Covariance(structure, parameters.variances(point), seen)
        precisions = np.append(own, np.repeat(1 / crossed, levels))
        return design.solve(y, covariance, precisions, weights, rng)

    walker = None if last is None else last.walker
    for _ in range(1 if last else 2):
        # On many rows, the other columns' new values hardly move the coefficients.
        is_tall = np.count_nonzero(seen) > MOST_ROWS
        coefficients = last.coefficients if last and is_tall else solve()
        noise = parameters.variances(point).within
        density = parameters.log_posterior(y - design.times(coefficients), seen)
        if walker is None or draws < _ADAPTING_DRAWS:
            walker = SliceSampler.at_mode(density, point, parameters.bounds())
        walker = walker.step(density, rng)
        point = walker.point
        effects = np.split(coefficients, design.edges, axis=1)[1:-1]
        squares = np.array([np.sum(each**2) / len(y) for each in effects])
        least = noise / np.maximum(np.count_nonzero(seen) / levels, _LEAST_ROWS)
        crossed = np.maximum(squares / rng.chisquare(levels), least)
    assert walker is not None
    coefficients = solve()
    position = Position(walker, crossed, coefficients, draws + 1)
    return MixedDraw(coefficients, design.times(coefficients), parameters, position)
