"""Penalised regression that learns its penalties, cross-validates without refits and is drawn.

Terms come in blocks. Each block's coefficients have a normal prior whose variance is chosen by
marginal likelihood, so a strong term is hardly shrunk and an idle one costs little.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.linalg import lapack
from scipy.special import expit

from supermice.arrays import Floats, Ints

#: A mean with the identity link, a probability with the logit link, or a spread with the log link.
Family = Literal["mean", "probability", "spread"]

#: The least penalty on a log odds: it keeps coefficients finite when the classes are separated.
_LEAST_LOGIT_PENALTY = 0.01
T=dict(cut=6,bbw=0,rounds=4,hc=1.0,floor=1.0,gamma=1.0,idx=1,top=3,lo=0.01,sfloor=0.1,sgamma=2.0,prior=1.0,win=4.0)


@dataclass(frozen=True)
class Design:
    """Terms evaluated on the rows, and their priors.

    Attributes
    ----------
    values : ndarray
        ``(terms, rows)``, each of about unit variance.
    blocks : ndarray
        For each term, its block: 0, 1, ...
    ceilings : ndarray
        For each block, the greatest penalty, as a multiple of the information in the rows.
        However idle it looks, a block keeps ``1 / (1 + ceiling)`` of its freedom.
    hurdles : ndarray
        For each block, the squared t statistic from which its penalty falls below the ceiling.
    """

    values: Floats
    blocks: Ints
    ceilings: Floats
    hurdles: Floats

    @classmethod
    def of(cls, values: Floats, blocks: Ints, ceiling: float, hurdle: float) -> "Design":
        """Give all the blocks one prior."""
        ones = np.ones(blocks.max(initial=-1) + 1)
        return cls(values, blocks, ceiling * ones, hurdle * ones)

    def __add__(self, other: "Design") -> "Design":
        return Design(
            np.concatenate([self.values, other.values]),
            np.concatenate([self.blocks, other.blocks + len(self.ceilings)]),
            np.concatenate([self.ceilings, other.ceilings]),
            np.concatenate([self.hurdles, other.hurdles]),
        )


@dataclass(frozen=True)
class Response:
    """What is fitted. Rows are sorted by fold, and fold v is ``edges[v]:edges[v + 1]``."""

    y: Floats
    family: Family
    edges: Ints
    offset: Floats | float = 0.0

    def working(self, link: Floats) -> tuple[Floats | None, Floats]:
        """Give the rows' Fisher weights (None if all are 1) and scores."""
        if self.family == "mean":
            return None, self.y - link
        if self.family == "spread":
            return None, self.y * np.exp(-np.clip(link, -30, 30)) - 1
        probability = expit(link)
        return probability * (1 - probability) + 1e-10, self.y - probability

    def deviance(self, link: Floats) -> float:
        """Give minus twice the log likelihood of a probability or a spread, up to a constant."""
        if self.family == "spread":
            return 2 * float((self.y * np.exp(-np.clip(link, -30, 30)) + link).sum())
        return 2 * float((np.log1p(np.exp(-np.abs(link))) + np.maximum(link, 0)).sum() - self.y @ link)


@dataclass(frozen=True)
class Smooth:
    """A penalised fit.

    Attributes
    ----------
    coefficients, penalties : ndarray
        One for each term, and one for each block.
    link, held_out : ndarray
        The linear predictor from all rows, and from the rows outside each row's fold.
    root : ndarray
        ``root.T @ root`` is the inverse of the penalised information.
    dispersion : float
        The variance of a score, over its Fisher weight.
    """

    design: Design
    response: Response
    coefficients: Floats
    penalties: Floats
    link: Floats
    held_out: Floats
    root: Floats
    dispersion: float

    def draw(self, bootstrap: Floats, normals: Floats) -> Floats:
        """Draw the coefficients, by one Newton step on a randomly perturbed problem.

        The rows' scores are reweighted by `bootstrap` (mean 1, variance 1), which gives the
        sandwich variance; the prior's centre moves by `normals`, which gives uncertainty where
        there are no rows. If the model is right, the two add up to the posterior variance.
        """
        inside = self.response.working(self.link)[1]
        outside = self.response.working(self.held_out)[1]
        scores = inside + T["hc"]/2*(outside-inside)
        prior = np.sqrt(self.dispersion * self.penalties[self.design.blocks])*T["prior"]
        push = self.design.values @ (scores * (bootstrap - 1)) + prior * normals[: len(prior)]
        return self.coefficients + self.root.T @ (self.root @ push)

    def evidence(self, candidates: Floats) -> Floats:
        """Give the squared score statistic for adding each row of `candidates` as a term."""
        weights, scores = self.response.working(self.link)
        weighted = candidates if weights is None else candidates * weights
        explained = self.root @ (self.design.values @ weighted.T)
        new = candidates - (self.root.T @ explained).T @ self.design.values
        squares = new**2
        # The larger of the model's and the sandwich variance: each alone is fooled by outliers.
        model = self.dispersion * (squares.sum(axis=1) if weights is None else squares @ weights)
        return (candidates @ scores) ** 2 / (np.maximum(model, squares @ scores**2) + 1e-9)


def fit_smooth(design: Design, response: Response, start: Smooth | None = None) -> Smooth:
    """Fit by penalised Fisher scoring. `start` is a fit of the design's leading terms."""
    values, blocks = design.values, design.blocks
    coefficients = np.zeros(len(values))
    penalties = np.maximum(design.ceilings * len(response.y) / 30, 1e-3)
    link = np.zeros(len(response.y)) + response.offset
    if start is not None:
        coefficients[: len(start.coefficients)] = start.coefficients
        penalties[: len(start.penalties)] = start.penalties
        link = start.link
    folds = [slice(*pair) for pair in zip(response.edges[:-1], response.edges[1:], strict=True)]
    linear = response.family == "mean"
    deviance = 0.0 if linear else response.deviance(link)
    for step in range(30):
        weights, scores = response.working(link)
        if weights is not None or step == 0:
            scaled = values if weights is None else values * np.sqrt(weights)
            grams = np.array([scaled[:, fold] @ scaled[:, fold].T for fold in folds])
            gram = grams.sum(axis=0)
        working = scores + (link - response.offset) * (1 if weights is None else weights)
        penalties, root, solution, dispersion = _tune(
            design, gram, working, weights, penalties, rounds=T["rounds"] if linear else 2
        )
        change = solution - coefficients
        link = solution @ values + response.offset
        if linear or change @ gram @ change < dispersion * (1 + len(values) / 10):
            break
        before = deviance + penalties[blocks] @ coefficients**2
        for _ in range(20):
            deviance = response.deviance(link)
            if deviance + penalties[blocks] @ solution**2 <= before:
                break
            solution = (solution + coefficients) / 2
            link = solution @ values + response.offset
        coefficients = solution

    held_out = link
    if len(folds) > 1:
        moments = np.array([values[:, fold] @ working[fold] for fold in folds])
        others = gram + np.diag(penalties[blocks]) - grams
        without = np.linalg.solve(others, (moments.sum(axis=0) - moments)[:, :, None])[:, :, 0]
        parts = [beta @ values[:, fold] for beta, fold in zip(without, folds, strict=True)]
        held_out = np.concatenate(parts) + response.offset
    return Smooth(design, response, solution, penalties, link, held_out, root, dispersion)


def _tune(
    design: Design,
    gram: Floats,
    working: Floats,
    weights: Floats | None,
    penalties: Floats,
    rounds: int,
) -> tuple[Floats, Floats, Floats, float]:
    """Move the penalties towards the greatest marginal likelihood, and solve under them.

    At the optimum, a block's penalty is the dispersion times its effective number of parameters
    over its sum of squared coefficients.
    """
    blocks, n = design.blocks, len(working)
    moments, total = design.values @ working, working @ working
    least = 1e-10 * n if weights is None else _LEAST_LOGIT_PENALTY
    if weights is None:
        most = np.maximum(design.ceilings * n, least)
    else:
        most = np.maximum(design.ceilings * weights.sum(), 0.4)
    dispersion = 1.0
    for remaining in range(rounds, -1, -1):
        diagonal = penalties[blocks]
        information = gram.copy()
        information.flat[:: len(gram) + 1] += diagonal
        factor, failed = lapack.dpotrf(information.T, lower=True, overwrite_a=True)
        if failed:
            raise np.linalg.LinAlgError("The penalised information is not positive definite.")
        root = lapack.dtrtri(factor, lower=True, overwrite_c=True)[0]
        solution = (root @ moments) @ root
        freedom = 1 - diagonal * np.einsum("ij,ij->j", root, root)
        squares = solution**2
        if weights is None:
            residual = total - solution @ moments - diagonal @ squares
            dispersion = max(residual, 1e-12 * n) / max(n - freedom.sum(), 1)
        if remaining:
            used = np.bincount(blocks, freedom) + 1e-9
            wanted = design.hurdles * dispersion * used / (np.bincount(blocks, squares) + 1e-30)
            penalties = np.minimum(np.maximum(wanted, least), most)
    return penalties, root, solution, dispersion
