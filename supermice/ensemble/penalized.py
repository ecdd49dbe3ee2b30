"""Penalized regression that learns its penalties in every training set at once.

The training sets are the rows outside each fold and, last, all the rows. An array whose first axis
is the sets holds each one's own terms, penalties or coefficients, so a fold's targets have no part
in the fit that predicts them. Terms come in blocks. A block's coefficients have a normal prior
whose variance is learned by marginal likelihood (MacKay 1992).
"""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from supermice.arrays import Bools, Floats, Ints
from supermice.ensemble.families import LEAST_DISPERSION, Family
from supermice.ensemble.sharing import training_sums, training_weights
from supermice.numerics.newton import step_lengths

#: No coefficient's prior has a larger standard deviation, in the family's units. It keeps
#: estimates finite where terms are collinear or classes are separated.
WIDEST_PRIOR = 2.5
#: Updates of the penalties in one step of Fisher scoring.
UPDATES = 2
#: The median of a chi-squared variable with one degree of freedom.
_MEDIAN_SQUARE = 0.455
#: The penalty of a term that a set does not have.
ABSENT = 1e30
_MOST_STEPS = 30


@dataclass(frozen=True)
class FoldedTarget:
    """What is fitted. Rows are sorted by fold, and fold v is ``edges[v]:edges[v + 1]``.

    Attributes
    ----------
    edges : ndarray
        A single edge means that there are no folds, and one set.
    offset : ndarray or float
        One for each set and row.
    weights : ndarray or float
        The rows' case weights.
    """

    y: Floats
    family: Family
    edges: Ints
    offset: Floats | float = 0.0
    weights: Floats | float = 1.0

    @cached_property
    def folds(self) -> list[slice]:
        """The rows of each fold."""
        return [slice(*pair) for pair in pairwise(self.edges.tolist())]

    @cached_property
    def training(self) -> Floats:
        """Each row's weight in each set."""
        sizes = np.diff(self.edges)
        folds = np.repeat(np.arange(len(sizes)), sizes) if self.folds else np.full(len(self.y), -1)
        return training_weights(self.weights, folds, len(self.edges))

    def grams(self, left: Floats, right: Floats) -> Floats:
        """Give ``left @ right.T`` over the rows of each set. Each row is visited once.

        The folds are slices, so no row is copied, as ``training_grams`` must for unsorted folds.
        """
        if not self.folds:
            return (left @ right.T)[None]
        parts = np.zeros((len(self.edges), len(left), len(right)))
        for own, fold in zip(parts, self.folds, strict=False):
            np.matmul(left[:, fold], right[:, fold].T, out=own)
        return training_sums(parts)

    def held_out(self, values: Floats) -> Floats:
        """From each set's values on all rows, take each row's from the set that lacks it."""
        parts = [own[fold] for own, fold in zip(values, self.folds, strict=False)]
        return np.concatenate(parts) if parts else values[-1]


@dataclass(frozen=True)
class CandidateTerms:
    """Terms that may join a fit. Each attribute but `values` has an entry for each term.

    Attributes
    ----------
    values : ndarray
        ``(terms, rows)``. Each block has about unit variance.
    blocks : ndarray
        A label that the terms of a block share.
    ceiling : ndarray
        The greatest penalty, as a multiple of the information in the rows. However idle it looks,
        a term keeps ``1 / (1 + ceiling)`` of its freedom, and so adds to the uncertainty.
    hurdle : ndarray
        The mean squared t statistic from which the penalty falls below the ceiling.
    entry : ndarray
        For each set, the squared t statistic that a term needs for its block to join at all.
    pooled : bool
        Whether many weak terms together can lower the ceiling.
    """

    values: Floats
    blocks: Ints
    ceiling: Floats
    hurdle: Floats
    entry: Floats
    pooled: bool = False

    def take(self, keep: Bools) -> "CandidateTerms":
        """Keep some of the terms."""
        parts = self.values[keep], self.blocks[keep], self.ceiling[keep], self.hurdle[keep]
        return CandidateTerms(*parts, self.entry[:, keep], self.pooled)


@dataclass(frozen=True)
class Smooth:
    """A penalized fit in every set.

    Attributes
    ----------
    values : ndarray
        ``(terms, rows)``: the terms that any set has.
    coefficients, penalties : ndarray
        ``(sets, terms)``.
    links : ndarray
        ``(sets, rows)``: each set's linear predictor, on all rows.
    grams : ndarray
        Each set's information, without the penalties.
    edf, dispersion : ndarray
        Each set's effective number of parameters, and the variance of a score over its weight.
    """

    response: FoldedTarget
    values: Floats
    coefficients: Floats
    penalties: Floats
    links: Floats
    grams: Floats
    edf: Floats
    dispersion: Floats

    @cached_property
    def scores(self) -> Floats:
        """Each set's weighted residuals, which are 0 in its fold."""
        return self.response.training * self.response.family.scores(self.response.y, self.links)

    @cached_property
    def held_out(self) -> Floats:
        """Each row's linear predictor from the rows outside its fold."""
        return self.response.held_out(self.links)


def is_small(size: Floats, dispersion: Floats, n_terms: Ints | int) -> Bools:
    """Say whether a fit has converged: its step is within the coefficients' sampling error.

    Its `size` is its squared length in the metric of the information.
    """
    return size < dispersion * (2 + n_terms / 2)


def fit_free(values: Floats, response: FoldedTarget) -> Smooth:
    """Fit terms that are not shrunk, but for the `WIDEST_PRIOR`."""
    n_sets, none = len(response.edges), np.zeros((len(response.edges), 0))
    links = np.zeros(response.training.shape) + response.offset
    grams = np.zeros((n_sets, 0, 0))
    empty = Smooth(
        response, values[:0], none, none, links, grams, np.zeros(n_sets), np.ones(n_sets)
    )
    zeros = np.zeros(len(values))
    free = CandidateTerms(
        values, np.arange(len(values)), zeros, zeros + 1, np.zeros((n_sets, len(zeros)))
    )
    fit = extend(empty, free)[0]
    if response.family.linear:
        # The constant comes first. Its prior would outweigh the noise of an exact relation.
        fit.penalties[:, 0] = 0
    return fit


def extend(fit: Smooth, candidates: CandidateTerms) -> tuple[Smooth, Bools]:
    """Add the candidates that gain entry in any set, by penalized Fisher scoring. Say which did.

    The earlier terms keep their penalties. The rows' Fisher weights are those of the fit to all
    rows, so for a logit each fold is one Newton step from it.
    """
    if not len(candidates.values):
        return fit, np.zeros(0, dtype=bool)
    response, family = fit.response, fit.response.family
    problem = _Problem.at(fit, candidates.values, fit.links[-1])
    same = candidates.blocks[:, None] == candidates.blocks
    present = (problem.evidence(fit.dispersion) >= candidates.entry) @ same
    keep = present.any(axis=0)
    if not keep.any():
        return fit, keep
    if not keep.all():
        candidates, present, problem = candidates.take(keep), present[:, keep], problem.take(keep)
    values = np.concatenate([fit.values, candidates.values])
    current = np.append(fit.coefficients[-1], np.zeros(len(candidates.values)))
    offset, tuned = np.atleast_2d(response.offset)[-1], None
    for _ in range(_MOST_STEPS):
        tuned = problem.tune(candidates, present, fit, tuned)
        coefficients = problem.solve(tuned.solution)
        penalties = np.hstack([fit.penalties, tuned.penalties])
        step = coefficients[-1] - current
        size = step @ problem.grams[-1] @ step
        if family.linear or is_small(size, tuned.dispersion[-1], len(step)):
            break
        start = Point(current[None], (current @ values + offset)[None])
        whole = Point(step[None], (step @ values)[None])
        (current,), (link,) = descend(
            family, response.y, penalties[-1], start, whole, weights=response.training[-1]
        )
        problem = _Problem.at(fit, candidates.values, link)
    assert tuned is not None
    links = coefficients @ values + response.offset
    parts = coefficients, penalties, links, problem.grams, tuned.edf, tuned.dispersion
    return Smooth(response, values, *parts), keep


class Point(NamedTuple):
    """Some regressions' coefficients and linear predictors, or a step in both."""

    coefficients: Floats
    links: Floats


def descend(
    family: Family,
    y: Floats,
    penalties: Floats,
    start: Point,
    step: Point,
    push: Floats | float = 0.0,
    weights: Floats | float = 1.0,
) -> Point:
    """Take as much of each regression's step as lowers its penalized deviance.

    `push` is what is added to the scores. Near separation, a whole step would flip rows.
    """
    pull = (push * step.coefficients).sum(axis=1)

    def after(length: Floats) -> Point:
        return Point(*(own + length * change for own, change in zip(start, step, strict=True)))

    def loss(length: Floats) -> Floats:
        coefficients, links = after(length)
        deviance = (weights * family.deviance(y, links)).sum(axis=1)
        return deviance + coefficients**2 @ penalties - 2 * length[:, 0] * pull

    return after(step_lengths(loss, len(pull)))


@dataclass(frozen=True)
class _Tuned:
    penalties: Floats
    solution: Floats
    edf: Floats
    dispersion: Floats


@dataclass(frozen=True)
class _Problem:
    """One scoring step's least squares in new terms, with the earlier terms profiled out.

    Attributes
    ----------
    grams : ndarray
        The information of all terms.
    regressions : ndarray
        The coefficients of the earlier terms for each new term and, last, for the working response.
    sums : ndarray
        The sums of squares and products of what those regressions leave.
    mass : ndarray
        The sum of the Fisher weights.
    """

    grams: Floats
    regressions: Floats
    sums: Floats
    mass: Floats

    @classmethod
    def at(cls, fit: Smooth, new: Floats, link: Floats) -> "_Problem":
        response, family, q = fit.response, fit.response.family, len(fit.values)
        weights = family.weights(link)
        scores = family.scores(response.y, link)
        working = link + scores / weights - response.offset
        weighted = response.training * (weights * working)
        values = np.concatenate([fit.values, new])
        sums = np.empty((len(weighted), len(values) + 1, len(values) + 1))
        # With fixed weights, the earlier terms' information is known already.
        known = q if family.linear else 0
        sums[:, :known, :known] = fit.grams[:, :known, :known]
        sums[:, known:-1, :-1] = response.grams(
            values[known:] * (weights * response.weights), values
        )
        sums[:, :known, known:-1] = sums[:, known:-1, :known].transpose(0, 2, 1)
        sums[:, -1, :-1] = sums[:, :-1, -1] = weighted @ values.T
        # A row of tiny weight has a huge working residual, so the rows count by their scores.
        mass, n = response.training @ weights, response.training.sum(axis=1)
        sums[:, -1, -1] = (weighted * working).sum(axis=1) + response.training @ (
            scores**2 * (n[-1] / mass[-1] - 1 / weights)
        )
        regressions = np.linalg.solve(
            _add_diagonal(sums[:, :q, :q], fit.penalties), sums[:, :q, q:]
        )
        rest = sums[:, q:, q:] - sums[:, q:, :q] @ regressions
        return cls(sums[:, :-1, :-1], np.asarray(regressions, dtype=float), rest, mass[:, None])

    def take(self, keep: Bools) -> "_Problem":
        terms = np.append(np.ones(self.regressions.shape[1], dtype=bool), keep)
        keep = np.append(keep, True)
        grams = self.grams.compress(terms, 1).compress(terms, 2)
        sums = self.sums.compress(keep, 1).compress(keep, 2)
        return replace(self, grams=grams, regressions=self.regressions.compress(keep, 2), sums=sums)

    @cached_property
    def _information(self) -> Floats:
        return np.abs(self.sums.diagonal(0, 1, 2)[:, :-1]) + 1e-9 * (self.mass + 1)

    def evidence(self, dispersion: Floats) -> Floats:
        """Give the squared t statistic for adding each term alone."""
        return self.sums[:, -1, :-1] ** 2 / (self._information * dispersion[:, None])

    def solve(self, new: Floats) -> Floats:
        """Give the coefficients of all terms from those of the new ones."""
        earlier = (
            self.regressions[:, :, -1] - (self.regressions[:, :, :-1] @ new[..., None])[..., 0]
        )
        return np.hstack([earlier, new])

    def tune(
        self, terms: CandidateTerms, present: Bools, fit: Smooth, start: _Tuned | None
    ) -> _Tuned:
        """Move the penalties towards the greatest marginal likelihood, and solve under them.

        At that optimum, a block's penalty is the dispersion times its effective number of
        parameters, over its sum of squared coefficients. The hurdle multiplies it.
        """
        family, gram, moments = fit.response.family, self.sums[:, :-1, :-1], self.sums[:, -1, :-1]
        n = fit.response.training.sum(axis=1)
        same = 1.0 * (terms.blocks[:, None] == terms.blocks)
        sizes, most = same.sum(axis=0), terms.ceiling * self.mass
        dispersion = (start or fit).dispersion

        def allowed(penalties: Floats) -> Floats:
            least = dispersion[:, None] / (WIDEST_PRIOR * family.unit) ** 2 + 1e-10 * (
                self.mass + 1
            )
            return np.where(present, np.maximum(penalties, least), ABSENT)

        if start is None:
            # The optimum if the terms were uncorrelated.
            information = self._information @ same
            ratio = (moments**2 @ same) / (information * dispersion[:, None] * terms.hurdle)
            penalties = allowed(np.minimum(information / sizes / np.maximum(ratio - 1, 1e-9), most))
        else:
            penalties = start.penalties
        remaining = UPDATES if most.any() else 1
        while True:
            covariance = np.linalg.inv(_add_diagonal(gram, penalties))
            solution = (covariance @ moments[..., None])[..., 0]
            own = np.maximum(1 - penalties * covariance.diagonal(0, 1, 2), 1e-12)
            edf, squares, before = fit.edf + own.sum(axis=1), solution**2, dispersion
            explained = (solution * moments + penalties * squares).sum(axis=1)
            # For a fold that is far from all the rows' fit, the quadratic may fall below zero.
            floor = LEAST_DISPERSION if family.linear else before / 20
            dispersion = family.dispersion(self.sums[:, -1, -1] - explained, n - edf, floor)
            # While the noise is vanishing, as in an exact relation, the penalties follow it down.
            if not remaining and not 1e-11 < dispersion[-1] < before[-1] / 10:
                break
            remaining = max(remaining - 1, 0)
            used = own @ same
            precision = terms.hurdle / ((squares @ same) / used + 1e-30)
            if terms.pooled:
                typical = np.sort(squares / own, axis=1)[:, len(same) // 2, None] + 1e-30
                precision = np.minimum(precision, _MEDIAN_SQUARE / typical)
            penalties = allowed(np.minimum(dispersion[:, None] * precision, most))
        return _Tuned(penalties, solution, edf, dispersion)


def _add_diagonal(matrices: Floats, diagonals: Floats) -> Floats:
    total = matrices.copy()
    np.einsum("sii->si", total)[...] += diagonals
    return total
