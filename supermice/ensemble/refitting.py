"""Nested regressions whose terms and penalties are settled: their estimates, and a draw of them.

To choose terms and penalties takes many times longer than to fit them. So they are chosen once for
a run, and every update fits them to its own chain's values.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from scipy.linalg import blas, lapack

from supermice.arrays import Bools, Floats, Ints
from supermice.ensemble.families import Family
from supermice.ensemble.penalized import ABSENT, Point, Smooth, descend, is_small
from supermice.ensemble.terms import Terms, evaluate, take
from supermice.numerics.newton import DenseInformation

#: The share of a draw's sampling variance that comes from the bootstrap, which is right under
#: unequal variances. The rest comes from the model, which also sees doubt where rows are few.
BOOTSTRAP_SHARE = 0.5
#: A row's leverage counts as at most this: one that a term singles out has no held-out residual.
_MOST_LEVERAGE = 0.5
#: Rows are taken so many at a time, so that their terms stay in the cache.
CHUNK = 4096
#: Terms with more cells than this are evaluated again for each pass over the rows.
_KEPT_CELLS = 2**23
_MOST_PASSES = 30


def held_out_factors(leverage: Floats) -> Floats:
    """Give the ratio of each row's leave-one-out residual to its own."""
    return 1 / (1 - np.minimum(leverage, _MOST_LEVERAGE))


def chunks(n: int) -> Iterator[slice]:
    """Split `n` rows into runs of about `CHUNK`."""
    size = -(-n // max(round(n / CHUNK), 1)) or 1
    return (slice(start, start + size) for start in range(0, max(n, 1), size))


class Noise(NamedTuple):
    """The random numbers of one draw, two for each row."""

    bootstrap: Floats
    normals: Floats

    @classmethod
    def of(cls, weights: Floats, rng: Generator, *, pure: bool = False) -> "Noise":
        """Take the noise from bootstrap `weights`: all of it if `pure`."""
        share = 1.0 if pure else BOOTSTRAP_SHARE
        normals = np.sqrt(1 - share) * rng.standard_normal(len(weights))
        return cls(np.sqrt(share) * (weights - 1), normals)


class Refit(NamedTuple):
    """Each regression's estimated and drawn coefficients, and its estimate's linear predictor."""

    estimates: Floats
    drawn: Floats
    links: Floats


@dataclass(frozen=True)
class Nested:
    """Penalized regressions, each in the first few of the same terms.

    Attributes
    ----------
    sizes : ndarray
        Each regression's number of terms, in rising order.
    coefficients : ndarray
        ``(regressions, terms)``, from the rows on which the terms were chosen.
    edf : ndarray
        Each regression's effective number of parameters.
    inflation : ndarray
        For each of those rows, its held-out residual as a multiple of its own.
    """

    terms: tuple[Terms, ...]
    family: Family
    sizes: Ints
    coefficients: Floats
    penalties: Floats
    edf: Floats
    inflation: Floats

    @classmethod
    def of(cls, terms: Sequence[Terms], fits: Sequence[Smooth]) -> "Nested":
        """Take the last set of `fits`, without the terms that only folds have."""
        largest = fits[-1]
        present = largest.penalties[-1] < ABSENT
        coefficients = np.zeros((len(fits), len(present)))
        for row, fit in zip(coefficients, fits, strict=True):
            row[: len(fit.values)] = fit.coefficients[-1]
        values, penalties = largest.values[present], largest.penalties[-1, present]
        root = DenseInformation(
            largest.grams[-1][np.ix_(present, present)] + np.diag(penalties)
        ).factor
        leverage = (lapack.dtrtrs(root, values, lower=True)[0] ** 2).sum(axis=0)
        leverage *= largest.response.family.weights(largest.links[-1])
        return cls(
            tuple(take(terms, present)),
            largest.response.family,
            np.array([present[: len(fit.values)].sum() for fit in fits]),
            coefficients[:, present],
            penalties,
            np.array([fit.edf[-1] for fit in fits]),
            held_out_factors(leverage),
        )

    def only(self, keep: Bools) -> "Nested":
        """Keep some of the regressions, and the terms that they have."""
        size = self.sizes[keep][-1]
        return replace(
            self,
            terms=tuple(take(self.terms, np.ones(size, dtype=bool))),
            sizes=self.sizes[keep],
            coefficients=self.coefficients[keep, :size],
            penalties=self.penalties[:size],
            edf=self.edf[keep],
        )

    def refit(
        self,
        inputs: Callable[[slice], Floats],
        y: Floats,
        offset: Floats,
        noise: Noise,
        rng: Generator,
    ) -> Refit:
        """Fit by Fisher scoring, and draw by solving for perturbed scores, in two steps at most.

        Each row's score is perturbed by its bootstrap noise times its held-out residual, and by its
        normal noise times the model's standard deviation: that gives the sampling variance. The
        prior's center is perturbed too, which gives uncertainty where there are no rows. The
        regressions share the noise, or their mixture would vary too little.
        """
        family, basis, n = self.family, _Basis(self.terms, inputs, len(y)), len(y)
        own = np.arange(len(self.penalties)) < self.sizes[:, None]
        estimates, links = self.coefficients, np.empty((len(self.sizes), n))
        weights, offset = np.empty(n), np.broadcast_to(offset, n)

        def scored(estimates: Floats) -> Iterator[tuple[slice, Floats, Floats]]:
            """Pass over the rows once: set their `links`, and yield their terms and scores."""
            for rows, values in basis:
                links[:, rows] = estimates @ values + offset[rows]
                yield rows, values, family.scores(y[rows], links[:, rows])

        def stepped(start: Point, step: Floats, push: Floats | float = 0.0) -> Point:
            return descend(family, y, self.penalties, start, Point(step, basis.times(step)), push)

        for _ in range(_MOST_PASSES):
            gram, gradient = np.diag(self.penalties).T, -self.penalties * estimates
            squares = np.zeros(len(links))
            for rows, values, scores in scored(estimates):
                weights[rows] = family.weights(links[-1, rows])
                gram = _add_gram(gram, values if family.linear else values * np.sqrt(weights[rows]))
                gradient += scores @ values.T
                squares += np.einsum("ij,ij->i", scores, scores)
            root = DenseInformation(gram).factor
            step = _solve(root, gradient, own)
            size, dispersion = (step * gradient).sum(axis=1), self._dispersion(squares, weights)
            if family.linear or is_small(size, dispersion, self.sizes).all():
                estimates = estimates + step
                break
            estimates, _ = stepped(Point(estimates, links), step)

        # As many rows are those on which the terms were chosen, or a resample. A resample's rows
        # then get other rows' factors, which have the same distribution.
        inflation = self.inflation if len(self.inflation) == n else self.inflation.mean()
        bootstrap, normals = noise.bootstrap * inflation, noise.normals * np.sqrt(weights)
        push, squares = np.zeros_like(estimates), np.zeros(len(links))
        by_model = np.sqrt(self.penalties) * rng.standard_normal(len(self.penalties))
        for rows, values, scores in scored(estimates):
            push += (scores * bootstrap[rows]) @ values.T
            by_model += values @ normals[rows]
            squares += np.einsum("ij,ij->i", scores, scores)
        push += np.sqrt(self._dispersion(squares, weights))[:, None] * by_model
        step = _solve(root, push, own)
        if family.linear:
            return Refit(estimates, estimates + step, links)
        drawn, moved = stepped(Point(estimates, links), step, push)
        if family.unit_dispersion:
            # A rare class gains more from a rise in its log odds than it loses from an equal fall.
            # So one step would make it commoner on average, and a second one takes that back.
            left = push - self.penalties * (drawn - estimates)
            for rows, values in basis:
                left += (family.mean(links[:, rows]) - family.mean(moved[:, rows])) @ values.T
            drawn, _ = stepped(Point(drawn, moved), _solve(root, left, own), push)
        return Refit(estimates, drawn, links)

    def _dispersion(self, squares: Floats, weights: Floats) -> Floats:
        """Give each regression's dispersion, from the sum of its squared scores."""
        return self.family.dispersion(squares / weights.mean(), len(weights) - self.edf)


class _Basis:
    """The terms of all the rows, a chunk at a time."""

    def __init__(self, terms: Sequence[Terms], inputs: Callable[[slice], Floats], n: int) -> None:
        self._terms, self._inputs, self._n = terms, inputs, n
        self._kept: list[tuple[slice, Floats]] = []
        if n * sum(map(len, terms)) <= _KEPT_CELLS:
            self._kept = list(self)

    def __iter__(self) -> Iterator[tuple[slice, Floats]]:
        fresh = ((rows, evaluate(self._terms, self._inputs(rows))) for rows in chunks(self._n))
        return iter(self._kept) if self._kept else fresh

    def times(self, coefficients: Floats) -> Floats:
        return np.concatenate([coefficients @ values for _, values in self], axis=1)


def _add_gram(gram: Floats, values: Floats) -> Floats:
    """Add the terms' sums of products to the lower triangle of `gram`."""
    if not values.size:
        return gram
    return blas.dsyrk(1.0, values.T, 1.0, gram, trans=1, lower=1, overwrite_c=1)


def _solve(root: Floats, right: Floats, own: Bools) -> Floats:
    """Solve for each regression's `own` terms. Their Cholesky factor leads that of all terms."""
    half = lapack.dtrtrs(root, right.T, lower=True)[0] * own.T
    return lapack.dtrtrs(root, half, lower=True, trans=1)[0].T
