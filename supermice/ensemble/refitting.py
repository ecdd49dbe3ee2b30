"""Nested regressions whose terms and penalties are settled: their estimates, and a draw of them.

To choose terms and penalties takes many times longer than to fit them. So they are chosen once for
a run, and every update fits them to its own chain's values.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.linalg import LinAlgError
from numpy.random import Generator
from scipy.linalg import blas, lapack

from supermice.arrays import Bools, Floats, Ints
from supermice.ensemble.families import Family
from supermice.ensemble.penalized import ABSENT, Smooth, is_small
from supermice.ensemble.terms import Terms, evaluate, take

#: The share of a draw's sampling variance that comes from the bootstrap, which is right under
#: unequal variances. The rest comes from the model, which also sees doubt where rows are few.
BOOTSTRAP_SHARE = 0.5
#: A row's leverage counts as at most this: one that a term singles out has no held-out residual.
MOST_LEVERAGE = 0.5
#: Rows are taken so many at a time, so that their terms stay in the cache.
CHUNK = 4096
#: Terms with more cells than this are evaluated again for each pass over the rows.
_KEPT_CELLS = 2**23
_MOST_PASSES = 30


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
        root = _cholesky(largest.grams[-1][np.ix_(present, present)] + np.diag(penalties))
        leverage = (lapack.dtrtrs(root, values, lower=True)[0] ** 2).sum(axis=0)
        leverage *= largest.response.family.weights(largest.links[-1])
        return cls(
            tuple(take(terms, present)),
            largest.response.family,
            np.array([present[: len(fit.values)].sum() for fit in fits]),
            coefficients[:, present],
            penalties,
            np.array([fit.edf[-1] for fit in fits]),
            1 / (1 - np.minimum(leverage, MOST_LEVERAGE)),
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
        """Fit by Fisher scoring, and draw by one more step from perturbed scores.

        Each row's score is perturbed by its bootstrap noise times its held-out residual, and by its
        normal noise times the model's standard deviation: that gives the sampling variance. The
        prior's center is perturbed too, which gives uncertainty where there are no rows. The
        regressions share the noise, or their mixture would vary too little.
        """
        family, basis = self.family, _Basis(self.terms, inputs, len(y))
        own = np.arange(len(self.penalties)) < self.sizes[:, None]
        estimates, links = self.coefficients, basis.times(self.coefficients) + offset
        for _ in range(_MOST_PASSES):
            scores, weights = family.scores(y, links), family.weights(links[-1])
            root = _cholesky(basis.gram(None if family.linear else weights, self.penalties))
            gradient = basis.against(scores) - self.penalties * estimates
            step = _solve(root, gradient, own)
            size, dispersion = (step * gradient).sum(axis=1), self._dispersion(scores, weights)
            if family.linear or is_small(size, dispersion, self.sizes).all():
                estimates, links = estimates + step, links + basis.times(step)
                break
            estimates, links = self._descend(y, estimates, links, step, basis.times(step))
        scores = family.scores(y, links)
        spread = np.sqrt(self._dispersion(scores, weights))[:, None]
        # The rows are those on which the terms were chosen, unless there are more or fewer.
        inflation = self.inflation if len(self.inflation) == len(y) else self.inflation.mean()
        push = basis.against(
            scores * (noise.bootstrap * inflation) + spread * (noise.normals * np.sqrt(weights))
        )
        push += spread * np.sqrt(self.penalties) * rng.standard_normal(len(self.penalties))
        step = _solve(root, push, own)
        if family.linear:
            return Refit(estimates, estimates + step, links)
        # Near separation the likelihood is far from quadratic, and a whole step would flip rows.
        drawn = self._descend(
            y, estimates, links, step, basis.times(step), (push * step).sum(axis=1)
        )
        return Refit(estimates, drawn[0], links)

    def _dispersion(self, scores: Floats, weights: Floats) -> Floats:
        if self.family.unit_dispersion:
            return np.ones(len(scores))
        squares = np.einsum("ij,ij->i", scores, scores) / weights.mean()
        return np.maximum(squares / np.maximum(len(weights) - self.edf, 1), 1e-12)

    def _descend(
        self,
        y: Floats,
        estimates: Floats,
        links: Floats,
        step: Floats,
        change: Floats,
        pull: Floats | float = 0.0,
    ) -> tuple[Floats, Floats]:
        """Take as much of each regression's step as lowers its penalized deviance.

        `pull` is what a whole step gains in the log likelihood from perturbed scores.
        """

        def loss(length: Floats) -> Floats:
            deviance = self.family.deviance(y, links + length * change).sum(axis=1)
            penalty = (estimates + length * step) ** 2 @ self.penalties
            return deviance + penalty - 2 * length[:, 0] * pull

        length = np.ones((len(step), 1))
        before = loss(0 * length)
        for _ in range(_MOST_PASSES):
            worse = loss(length) > before
            if not worse.any():
                break
            length[worse] /= 2
        return estimates + length * step, links + length * change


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

    def against(self, scores: Floats) -> Floats:
        return np.sum([scores[:, rows] @ values.T for rows, values in self], axis=0)

    def gram(self, weights: Floats | None, penalties: Floats) -> Floats:
        """Give the lower triangle of the penalized information."""
        gram = np.diag(penalties).T
        for rows, values in self:
            if values.size:
                root = values if weights is None else values * np.sqrt(weights[rows])
                gram = blas.dsyrk(1.0, root.T, 1.0, gram, trans=1, lower=1, overwrite_c=1)
        return gram


def _cholesky(information: Floats) -> Floats:
    root, failed = lapack.dpotrf(information, lower=True)
    if failed:
        raise LinAlgError("The information is not positive definite.")
    return root


def _solve(root: Floats, right: Floats, own: Bools) -> Floats:
    """Solve for each regression's `own` terms. Their Cholesky factor leads that of all terms."""
    half = lapack.dtrtrs(root, right.T, lower=True)[0] * own.T
    return lapack.dtrtrs(root, half, lower=True, trans=1)[0].T
