"""Penalised regression that learns its penalties, cross-validates without refits and is drawn.

Terms come in blocks. Each block's coefficients have a normal prior whose variance is chosen by
marginal likelihood, so a strong term is hardly shrunk and an idle one costs little.
"""

from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from scipy.linalg import lapack

from supermice.arrays import Floats, Ints
from supermice.ensemble.families import Family

#: The penalty that predicts best biases an analysis, which averages over many predictions and so
#: gains little from their lower variance. A clearly active block gets this share of it, and one
#: that the rows determine well gets less still.
_UNDERSMOOTHING = 1 / 4
#: Penalties, over the dispersion, that any block may have and that every block has. They keep
#: coefficients finite where terms are collinear or classes are separated.
_WEAK, _LEAST = 0.7, 0.01
#: A perturbed estimate has twice the variance, so chance alone would clear the usual hurdles.
_RAISED_HURDLES = np.array([[1], [1.7], [1]])


class Prior(NamedTuple):
    """How readily a block of terms takes a part in the fit.

    Attributes
    ----------
    ceiling : float
        The greatest penalty, as a multiple of the information in the rows. However idle it looks,
        a term keeps ``1 / (1 + ceiling)`` of its freedom, and so adds to the uncertainty.
    hurdle : float
        The squared t statistic from which the penalty falls below the ceiling.
    caution : float
        What the hurdle gains for each unit of effect. It stops a term that the observed rows
        hardly determine from taking a huge coefficient by chance.
    """

    ceiling: float
    hurdle: float
    caution: float


@dataclass(frozen=True)
class Design:
    """Terms evaluated on the rows.

    Attributes
    ----------
    values : ndarray
        ``(terms, rows)``. Each block has about unit variance.
    blocks : ndarray
        For each term, its block: 0, 1, ...
    priors : tuple of Prior
        One for each block.
    """

    values: Floats
    blocks: Ints
    priors: tuple[Prior, ...]

    @classmethod
    def of(cls, values: Floats, prior: Prior) -> "Design":
        """Make each term a block of its own."""
        return cls(values, np.arange(len(values)), (prior,) * len(values))

    def __add__(self, other: "Design") -> "Design":
        return Design(
            np.concatenate([self.values, other.values]),
            np.concatenate([self.blocks, other.blocks + len(self.priors)]),
            self.priors + other.priors,
        )


@dataclass(frozen=True)
class Response:
    """What is fitted. Rows are sorted by fold, and fold v is ``edges[v]:edges[v + 1]``."""

    y: Floats
    family: Family
    edges: Ints
    offset: Floats | float = 0.0


class Noise(NamedTuple):
    """The random numbers of one draw: two for each row and one for each term."""

    bootstrap: Floats
    model: Floats
    prior: Floats

    @classmethod
    def of(cls, weights: Floats, n_terms: int, rng: Generator, *, pure: bool) -> "Noise":
        """Take the rows' noise from bootstrap `weights`: all of it if `pure`, or else half.

        The bootstrap is right under unequal variances, but sees no noise in a sparse region whose
        few residuals happen to be small. The other half has the variance that the model expects.
        """
        share = 1.0 if pure else 0.5
        model = np.sqrt(1 - share) * rng.standard_normal(len(weights))
        return cls(np.sqrt(share) * (weights - 1), model, rng.standard_normal(n_terms))


@dataclass(frozen=True)
class Smooth:
    """A penalised fit.

    Attributes
    ----------
    coefficients, penalties : ndarray
        One for each term, and one for each block.
    link, held_out : ndarray
        The linear predictor from all rows, and from the rows outside each row's fold.
    weights, scores : ndarray
        The rows' Fisher weights (None if all are 1) and scores at `link`.
    root : ndarray
        ``root.T @ root`` is the inverse of the penalised information.
    dispersion : float
        The variance of a score, over its Fisher weight.
    problem : _LeastSquares
        The sums of the last scoring step.
    """

    design: Design
    response: Response
    coefficients: Floats
    penalties: Floats
    link: Floats
    held_out: Floats
    weights: Floats | None
    scores: Floats
    root: Floats
    dispersion: float
    problem: "_LeastSquares"

    def draw(self, noise: Noise) -> Floats:
        """Draw the coefficients, by one Newton step on a randomly perturbed problem.

        Perturbing the rows' scores gives the sampling variance. Moving the prior's centre gives
        uncertainty where there are no rows. The penalties are chosen again for the perturbed rows:
        were they kept, a term that narrowly missed its hurdle would be known to be absent.
        """
        residuals = self.response.y - self.response.family.mean(self.held_out)
        scores = self.scores if self.held_out is self.link else residuals
        variances = self.dispersion * (1 if self.weights is None else self.weights)
        push = self.design.values @ (scores * noise.bootstrap + np.sqrt(variances) * noise.model)
        blocks, problem = self.design.blocks, self.problem
        push += problem.gram @ self.coefficients + self.penalties[blocks] * self.coefficients
        priors = np.array(self.design.priors).T * _RAISED_HURDLES
        perturbed = problem._replace(moments=push)
        penalties, root, solution, _ = perturbed.tune(
            blocks, priors, self.penalties, self.dispersion
        )
        doubt = np.sqrt(self.dispersion * penalties[blocks]) * noise.prior[: len(push)]
        return solution + (root @ doubt) @ root

    def evidence(self, candidates: Floats) -> Floats:
        """Give the squared score statistic for adding each row of `candidates` as a term."""
        weights = np.ones(len(self.link)) if self.weights is None else self.weights
        explained = (candidates * weights) @ self.design.values.T @ self.root.T @ self.root
        squares = explained @ self.design.values
        squares -= candidates
        squares *= squares
        # The larger of the model's and the sandwich variance: each alone is fooled by outliers.
        variance = np.maximum(self.dispersion * (squares @ weights), squares @ self.scores**2)
        # What shrinkage has left in the residuals is no evidence for a new term.
        variance += self.dispersion * (explained**2 @ self.penalties[self.design.blocks])
        return (candidates @ self.scores) ** 2 / (variance + 1e-9)


def fit_smooth(design: Design, response: Response, start: Smooth | None = None) -> Smooth:
    """Fit by penalised Fisher scoring. `start` is a fit of the design's leading terms."""
    values, blocks, family, y = design.values, design.blocks, response.family, response.y
    priors = np.array(design.priors).T
    coefficients = np.zeros(len(values))
    penalties = np.maximum(priors[0] * len(y) / 30, 1e-3)
    link = np.zeros(len(y)) + response.offset
    if start is not None:
        coefficients[: len(start.coefficients)] = start.coefficients
        penalties[: len(start.penalties)] = start.penalties
        link = start.link
    folds = [slice(*pair) for pair in pairwise(response.edges.tolist())]
    grams = np.empty((len(folds), len(values), len(values)))
    deviance = None
    for step in range(30):
        weights, scores = family.working(y, link)
        if weights is not None or step == 0:
            for fold, own in zip(folds, grams, strict=True):
                scaled = (
                    values[:, fold] if weights is None else values[:, fold] * np.sqrt(weights[fold])
                )
                np.matmul(scaled, scaled.T, out=own)
            gram = grams.sum(axis=0)
        working = scores + (link - response.offset) * (1 if weights is None else weights)
        moments = values @ working
        mass = len(y) if weights is None else weights.sum()
        total = scores @ scores * len(y) / mass + coefficients @ (2 * moments - gram @ coefficients)
        problem = _LeastSquares(gram, moments, total, mass, len(y), family)
        penalties, root, solution, dispersion = problem.tune(blocks, priors, penalties)
        change = solution - coefficients
        previous, link = link, solution @ values + response.offset
        if family.linear or change @ gram @ change < dispersion * (2 + len(values) / 5):
            break
        if deviance is None:
            deviance = family.deviance(y, previous)
        before = deviance + penalties[blocks] @ coefficients**2
        for _ in range(20):
            deviance = family.deviance(y, link)
            if deviance + penalties[blocks] @ solution**2 <= before:
                break
            solution, link = (solution + coefficients) / 2, (link + previous) / 2
        coefficients = solution

    held_out = link
    if len(folds) > 1:
        # A fold's own sums are taken from the totals. The penalties and weights stay as they are.
        held_out, information = np.empty(len(y)), gram + np.diag(penalties[blocks])
        for fold, own in zip(folds, grams, strict=True):
            rest = moments - values[:, fold] @ working[fold]
            without = lapack.dpotrs(_cholesky(information - own), rest, lower=True)[0]
            held_out[fold] = without @ values[:, fold]
        held_out += response.offset
    return Smooth(
        design,
        response,
        solution,
        penalties,
        link,
        held_out,
        *family.working(y, link),
        root,
        dispersion,
        problem,
    )


def _cholesky(information: Floats) -> Floats:
    """Factor in place. SciPy's checked wrapper costs more than the work at these sizes."""
    factor, failed = lapack.dpotrf(information.T, lower=True, overwrite_a=True)
    if failed:
        raise np.linalg.LinAlgError("The penalised information is not positive definite.")
    return factor


class _LeastSquares(NamedTuple):
    """One scoring step's sums: X'WX, X'Wz, z'Wz, the weights and the rows."""

    gram: Floats
    moments: Floats
    total: float
    mass: float
    n: int
    family: Family

    def tune(
        self, blocks: Ints, priors: Floats, penalties: Floats, known: float | None = None
    ) -> tuple[Floats, Floats, Floats, float]:
        """Move the penalties towards the greatest marginal likelihood, and solve under them.

        At that optimum, a block's penalty is the dispersion times its effective number of
        parameters, over its sum of squared coefficients. The dispersion is estimated too, unless it
        is `known`.
        """
        ceilings, hurdles, cautions = priors
        dispersion = known or 1.0
        for remaining in range(4 if self.family.linear else 2, -1, -1):
            diagonal = penalties[blocks]
            information = self.gram.copy()
            information.reshape(-1)[:: len(blocks) + 1] += diagonal
            root = lapack.dtrtri(_cholesky(information), lower=True, overwrite_c=True)[0]
            solution = (root @ self.moments) @ root
            freedom = 1 - diagonal * np.einsum("ij,ij->j", root, root)
            squares = solution**2
            if not (known or self.family.unit_dispersion):
                residual = self.total - solution @ self.moments - diagonal @ squares
                dispersion = max(residual, 1e-12 * self.n) / max(self.n - freedom.sum(), 1)
            if not remaining:
                break
            used = np.maximum(np.bincount(blocks, freedom), 1e-9)
            variance = np.bincount(blocks, squares) / used + 1e-30
            effect = np.sqrt(variance) / self.family.unit / np.maximum(used, 1)
            most = np.maximum(ceilings * self.mass, _WEAK * dispersion)
            penalties = np.minimum(dispersion * (hurdles + cautions * effect) / variance, most)
            if remaining == 1:
                shrunk = 1 - used / np.bincount(blocks)
                share = np.maximum(penalties / most, _UNDERSMOOTHING)
                penalties *= np.minimum(share, 3 * shrunk**2)
            penalties = np.maximum(penalties, _LEAST * dispersion + 1e-10 * self.n)
        return penalties, root, solution, dispersion
