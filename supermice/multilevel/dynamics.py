"""A response that is regressed on its own lags: ``A y = c + e``, with a sparse triangular A.

The mixed model's serial process has one positive autocorrelation. This model also takes cycles,
seasons and unit roots.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator
from scipy import sparse
from scipy.sparse.linalg import spsolve

from supermice.arrays import Bools, Floats, Ints
from supermice.multilevel.coefficients import MixedDesign
from supermice.multilevel.model import Position, draw_mixed
from supermice.multilevel.structure import Groups, Structure
from supermice.multilevel.variances import Slope
from supermice.numerics.regression import regress
from supermice.numerics.summaries import patterns

#: Rounds of data augmentation in a chain's first draw, and in each later one.
_FIRST_ROUNDS, _ROUNDS = 8, 2
#: A regression on some of the rows needs so many for each column.
_ROWS_A_COLUMN = 3


@dataclass(frozen=True, eq=False)
class Dynamics:
    """Drawn parameters and effects. It serves as a `Covariance` does, for values around zero.

    Attributes
    ----------
    operator, shifts : sparse array, ndarray
        A and c.
    weights : ndarray
        The precision of each row's error.
    """

    operator: sparse.csc_array
    shifts: Floats
    weights: Floats
    seen: Bools

    def solve(self, y: Floats) -> Floats:
        """Give the slope of minus the log density."""
        return (self.weights * (self.operator @ y[0] - self.shifts) @ self.operator)[None]

    def precisions(self) -> Floats:
        """Give each row's precision given the others."""
        return self.weights @ self.operator.power(2)

    def draw_unseen(self, y: Floats, rng: Generator) -> Floats:
        """Give `y`, with a joint draw in the rows that are not `seen`."""
        drawn, free = np.where(self.seen, y[0], 0), self.operator[:, ~self.seen]
        if not self.seen.all():
            noise = rng.standard_normal(len(drawn)) / np.sqrt(self.weights)
            weighted = (free.T * self.weights).tocsr()
            right = weighted @ (self.shifts + noise - self.operator @ drawn)
            drawn[~self.seen] = spsolve((weighted @ free).tocsc(), right)
        return drawn[None]


def _levels(y: Floats, known: Bools, units: Groups) -> tuple[Floats, Floats]:
    """Give each row its unit's mean and the variance around that: a model for a few first rows."""
    level, counts = units.known_means(y, known)
    within = np.sum((y - level)[known] ** 2) / max(np.sum(1 - 1 / counts[known]), 1)
    return level, np.where(counts > 0, (within + 1e-9) * (1 + 1 / np.maximum(counts, 1)), 1.0)


def draw_dynamics(
    y: Floats,
    known: Bools,
    learn: Bools,
    lags: Sequence[int],
    design_with: Callable[[Floats], MixedDesign],
    structure: Structure,
    slopes: Sequence[Slope],
    last: Position | None,
    rng: Generator,
    counts: Ints | None = None,
) -> tuple[Dynamics, Position]:
    """Draw the model and the rows that are not `known`, in turn.

    Parameters
    ----------
    y : ndarray
        ``(1, rows)``, standardized, and finite in every row.
    learn : array of bool
        The rows whose errors count.
    design_with : callable
        Gives the design with some lags of `y` as its first columns after the constant.
    counts : ndarray, optional
        As in `draw_mixed`.
    """
    places, found = map(np.array, zip(*(structure.neighbors(-k) for k in lags), strict=True))
    has_lags, rows = found.all(axis=0), np.arange(len(known))
    # A chain starts from the rows that are observed with all their lags.
    whole = has_lags & learn & known & known[places].all(axis=0)
    if structure.waves and {*structure.waves.codes[has_lags]} - {*structure.waves.codes[whole]}:
        whole[:] = False  # They would leave a wave's effect to an extrapolation.
    level, spread = _levels(y[0], known, structure.nested[0])
    distinct, which = patterns(found)
    first_rows = [
        (own, np.flatnonzero(which == j)) for j, own in enumerate(distinct) if not own.all()
    ]
    if last is not None and last.completed is not None:
        y = np.where(known, y, last.completed)
    for _ in range(_ROUNDS if last else _FIRST_ROUNDS):
        design, seen = design_with(y[0][places] * has_lags), has_lags & learn
        if last is None and whole.sum() >= _ROWS_A_COLUMN * len(design.columns):
            seen = whole
        drawn = draw_mixed(
            y, seen, design, structure, slopes, last, rng, serial=False, counts=counts
        )
        drawn, last = drawn.with_effects(0, y, seen, rng), drawn.position
        coefficients = drawn.coefficients[0, : len(design.columns)]
        slopes_of_lags = coefficients[1 : 1 + len(lags), None] * has_lags
        shifts = np.where(has_lags, drawn.mean[0] - (slopes_of_lags * y[0][places]).sum(0), level)
        variances = np.where(has_lags, drawn.parameters.variances(last.walker.point).noise, spread)
        effects = drawn.mean - coefficients @ design.columns
        for pattern, own in first_rows:
            # A unit's first rows have a regression of their own, which holds its effect.
            others = np.delete(design.columns[:, own], np.s_[: 1 + len(lags)], axis=0)
            X = np.vstack([y[0][places[pattern][:, own]], others, effects[:, own]]).T
            if learn[own].sum() >= _ROWS_A_COLUMN * X.shape[1]:
                fit = regress(y[0, own][learn[own]], X[learn[own]], rng)
                line, k = fit.drawn, pattern.sum()
                slopes_of_lags[np.ix_(pattern, own)] = line.slopes[:k, None]
                shifts[own] = line.intercept + X[:, k:] @ line.slopes[k:]
                variances[own] = fit.drawn_sigma**2 + 1e-9
        at = np.tile(rows, len(lags)), places.ravel()
        lagging = sparse.csc_array((slopes_of_lags.ravel(), at), shape=(len(rows), len(rows)))
        operator = sparse.csc_array(sparse.identity(len(rows)) - lagging)
        dynamics = Dynamics(operator, shifts, 1 / variances, known)
        y = dynamics.draw_unseen(y, rng)
    assert last is not None
    return dynamics, replace(last, completed=y)
