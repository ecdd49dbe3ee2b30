"""Weighted multinomial logistic regression with a ridge penalty, by Newton's method.

Coefficients act on orthogonal contrasts of the classes, so no class is the reference and
relabelling changes nothing. With two classes they are the usual log odds ratios of class 1.
"""

from dataclasses import dataclass, field, replace
from functools import cache, cached_property

import numpy as np
from numpy.random import Generator
from scipy.linalg import cholesky, helmert
from scipy.optimize import brentq
from scipy.sparse.linalg import LinearOperator, cg
from scipy.special import expit, logit

from supermice.arrays import Floats
from supermice.numerics.newton import Evaluation, Information, Posterior, maximize
from supermice.numerics.summaries import standardized

#: Keeps the intercept of an absent class finite, and is negligible otherwise.
INTERCEPT_PENALTY = 1e-4
_TOLERANCE = 1e-4
#: With several classes and more coefficients than this, the Hessian is never formed.
DENSE_LIMIT = 150
_CHUNK = 8192


@cache
def _contrasts(n_classes: int) -> Floats:
    return -helmert(n_classes) / np.sqrt(2)


def to_probabilities(scores: Floats) -> Floats:
    """Turn scores on the contrasts, ``(rows, classes - 1)``, into probabilities."""
    # Classes go down the first axis, where NumPy reduces several times as fast.
    odds = _contrasts(scores.shape[1] + 1).T @ scores.T
    odds = np.exp(odds - odds.max(axis=0))
    return (odds / odds.sum(axis=0)).T


def class_scores(coef: Floats) -> Floats:
    """Turn coefficients on the contrasts into a column for each class, whose softmax they are."""
    return coef @ _contrasts(coef.shape[1] + 1)


def intercept_for(share: float, log_odds: Floats, weights: Floats) -> float:
    """Give the shift of the log odds at which the weighted mean of the chances is `share`."""
    # At one limit every row's chance is below the share, and at the other above.
    limits = logit(share) - np.array([log_odds.max() + 1, log_odds.min() - 1])
    events = share * weights.sum()
    return brentq(lambda a: weights @ expit(a + log_odds) - events, *limits, xtol=1e-6)


@dataclass(frozen=True)
class Hessian(Information):
    """The penalized information at given probabilities, for coefficients raveled by rows."""

    design: Floats
    weights: Floats
    fitted: Floats
    penalty: Floats

    @property
    def _contrasts(self) -> Floats:
        return _contrasts(self.fitted.shape[1])

    @property
    def _dense(self) -> bool:
        free = len(self._contrasts)
        return free == 1 or free * len(self.penalty) <= DENSE_LIMIT

    def curvature(self, rows: slice = slice(None)) -> Floats:
        """Give each row's information about its log odds, if there are two classes."""
        return self.weights[rows] * self.fitted[rows, 0] * self.fitted[rows, 1]

    @cached_property
    def factor(self) -> Floats:  # type: ignore[override]
        """The lower Cholesky factor."""
        contrasts, width = self._contrasts, len(self.penalty)
        free = len(contrasts)
        matrix = np.diag(np.repeat(self.penalty, free))
        for first in range(0, len(self.design), _CHUNK):
            rows = slice(first, first + _CHUNK)
            design, fitted = self.design[rows], self.fitted[rows]
            if free == 1:
                root = design * np.sqrt(self.curvature(rows))[:, None]
                matrix += root.T @ root
                continue
            design = design * np.sqrt(self.weights[rows, None])
            by_class = np.stack([(design.T * share) @ design for share in fitted.T], axis=2)
            blocks = np.tensordot(by_class, contrasts[:, None] * contrasts, (2, 2))
            root = (design[:, :, None] * (fitted @ contrasts.T)[:, None]).reshape(len(design), -1)
            matrix += blocks.transpose(0, 2, 1, 3).reshape(width * free, -1) - root.T @ root
        return cholesky(matrix, lower=True, check_finite=False)

    def solve(self, right: Floats) -> Floats:
        """Multiply by the inverse: exactly if small, or else by conjugate gradients."""
        if self._dense:
            return super().solve(right)
        grid = (len(self.penalty), len(self._contrasts))
        contrasts, fitted = self._contrasts, self.fitted
        weighted = fitted * self.weights[:, None]

        def times(flat: Floats) -> Floats:
            step = flat.reshape(grid)
            change = self.design @ step @ contrasts
            change -= np.einsum("ik,ik->i", change, fitted)[:, None]
            moved = self.design.T @ (weighted * change) @ contrasts.T
            return (moved + self.penalty[:, None] * step).ravel()

        # Were every row's probabilities alike, the Hessian would be a Kronecker product.
        spread = contrasts @ (np.diag(weighted.sum(axis=0)) - weighted.T @ fitted) @ contrasts.T
        class_sizes, class_axes = np.linalg.eigh(spread / self.weights.sum())
        scale = self.penalty[:, None] ** -0.5
        root = self.design * np.sqrt(self.weights[:, None]) * scale.T
        _, sizes, axes = np.linalg.svd(root.T @ root, hermitian=True)
        axes = axes.T * scale
        divisor = 1 + np.outer(sizes, class_sizes.clip(0))

        def approximate(flat: Floats) -> Floats:
            rotated = axes.T @ flat.reshape(grid) @ class_axes
            return (axes @ (rotated / divisor) @ class_axes.T).ravel()

        shape = (right.size, right.size)
        flat, _ = cg(
            LinearOperator(shape, times, dtype=float),
            right,
            rtol=1e-2,
            M=LinearOperator(shape, approximate, dtype=float),
        )
        return flat


@dataclass(frozen=True)
class Logistic:
    """A fitted model. `coef` is ``(1 + predictors, classes - 1)``, with the intercepts first."""

    coef: Floats
    hessian: Hessian = field(repr=False)

    def probabilities(self, X: Floats) -> Floats:
        """Give each class's probability, as ``(rows, classes)``."""
        return to_probabilities(self.coef[0] + X @ self.coef[1:])

    @property
    def posterior(self) -> Posterior[Hessian]:
        """The normal approximation, for the coefficients raveled by rows."""
        return Posterior(self.coef.ravel(), self.hessian)

    def draw(self, rng: Generator) -> "Logistic":
        """Draw the coefficients from the normal approximation to their posterior."""
        return replace(self, coef=self.posterior.draw(rng).reshape(self.coef.shape))


def fit_logistic(
    y: Floats,
    X: Floats,
    n_classes: int,
    weights: Floats | None = None,
    *,
    penalty: float | Floats = 1e-2,
    center: Floats | None = None,
    start: Floats | None = None,
    tolerance: float = _TOLERANCE,
) -> Logistic:
    """Minimise the weighted negative log likelihood plus ``penalty * (coef - center)**2 / 2``.

    Parameters
    ----------
    y : ndarray
        Class codes. A class may be absent.
    X : ndarray
        Predictors with no intercept; they may be constant, collinear or separating.
    n_classes : int
        At least 2.
    weights : ndarray, optional
        Case weights, which may be zero.
    penalty : float or ndarray
        Positive: the precision of a normal prior on the slopes, for all or for each predictor.
    center : ndarray, optional
        The prior's mean, ``(predictors, classes - 1)``; zero by default.
    start : ndarray, optional
        The `coef` of a similar fit.
    tolerance : float
        The last step is the one that gains less than this in log likelihood.
    """
    weights = np.ones(len(y)) if weights is None else weights
    design = np.column_stack([np.ones(len(y)), X])
    ridge = np.append(INTERCEPT_PENALTY, np.broadcast_to(penalty, X.shape[1]))
    contrasts, codes, rows = _contrasts(n_classes), y.astype(np.intp), np.arange(len(y))
    observed = design.T @ (weights[:, None] * contrasts.T[codes])
    prior = np.zeros_like(observed)
    if center is not None:
        prior[1:] = center

    def objective(flat: Floats) -> Evaluation[Hessian]:
        coef = flat.reshape(prior.shape)
        fitted = to_probabilities(design @ coef)
        likelihood = weights @ np.log(np.maximum(fitted[rows, codes], 1e-300))

        def derivatives() -> tuple[Floats, Hessian]:
            expected = design.T @ (weights[:, None] * (fitted @ contrasts.T))
            score = observed - expected - ridge[:, None] * (coef - prior)
            return score.ravel(), Hessian(design, weights, fitted, ridge)

        return likelihood - (ridge @ (coef - prior) ** 2).sum() / 2, derivatives

    if start is None:
        start = np.zeros_like(observed)
        start[0] = 2 * contrasts @ np.log(np.bincount(codes, weights, n_classes) + 0.01)
    posterior = maximize(objective, start.ravel(), tolerance)
    return Logistic(posterior.mode.reshape(prior.shape), posterior.information)


def explained_deviance(classes: Floats, terms: Floats) -> float:
    """Give McFadden's adjusted R² of a multinomial logit on `terms`, ``(terms, rows)``.

    It is 0 unless the rows outside the largest class outnumber the coefficients.
    """
    _, y, counts = np.unique(classes, return_inverse=True, return_counts=True)
    size = len(terms) * (len(counts) - 1)
    if len(y) - counts.max(initial=0) <= size:
        return 0.0
    X = standardized(terms)[0].T
    fit = fit_logistic(y.astype(float), X, len(counts), tolerance=1)
    fitted = np.log(fit.probabilities(X)[np.arange(len(y)), y] + 1e-300).sum()
    return float(1 - (fitted - size) / (counts @ np.log(counts / len(y))))
