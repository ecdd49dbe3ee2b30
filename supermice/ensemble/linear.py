"""The mean, the generalised linear model and linear discriminant analysis."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.random import Generator
from scipy.special import softmax

from supermice.arrays import Floats, Ints
from supermice.ensemble.learner import Learner, Predictor, Task
from supermice.ensemble.sharing import (
    Scaler,
    held_out,
    no_folds,
    targets,
    training_coefs,
    training_weights,
)
from supermice.numerics.discriminant import ABSENT_SIZE, class_scatter, discriminant
from supermice.numerics.logistic import (
    fit_logistic,
    to_probabilities,
)

Basis = Callable[[Floats], Floats]


@dataclass(frozen=True)
class AllFoldsAtOnce(Learner):
    """A learner for which a plain fit is a cross-fit that holds nothing out."""

    def fit(self, task: Task, rng: Generator) -> Predictor:
        return self.cross_fit(task, no_folds(task), rng)[0]

    @abstractmethod
    def cross_fit(self, task: Task, folds: Ints, rng: Generator) -> tuple[Predictor, Floats]:
        """Fit each training set and the whole together."""


def _constant(value: Floats, X: Floats) -> Floats:
    return np.full((len(X), *np.shape(value)), value)


def predict_linear(basis: Basis, coef: Floats, X: Floats) -> Floats:
    """Give means if `coef` is a vector, or probabilities if it is a `Logistic` model's matrix."""
    scores = coef[0] + basis(X) @ coef[1:]
    return scores if coef.ndim == 1 else to_probabilities(scores)


def predict_classes(basis: Basis, coef: Floats, X: Floats) -> Floats:
    """Give probabilities from a column of coefficients for each class."""
    return softmax(coef[0] + basis(X) @ coef[1:], axis=1)


def slight_penalty(task: Task) -> float:
    """Give a ridge just large enough to settle collinear, or separating, standardized columns."""
    return 1e-2 if task.n_classes else 1e-10 * task.weights.sum()


def cross_fit_basis(
    task: Task, folds: Ints, basis: Basis, penalty: float | Floats
) -> tuple[Predictor, Floats]:
    """Cross-fit penalized least squares, or logistic regression, on ``basis(X)``."""
    design = np.column_stack([np.ones(len(task.y)), basis(task.X)])
    if task.n_classes:
        coefs = _logistic_coefs(task, folds, design, penalty)
        scores = held_out(folds, lambda fold, rows: design[rows] @ coefs[fold])
        return partial(predict_linear, basis, coefs[-1]), to_probabilities(scores)
    coefs = training_coefs(design, task.y, task.weights, folds, penalty)
    return partial(predict_linear, basis, coefs[-1]), np.einsum("ij,ij->i", design, coefs[folds])


def _logistic_coefs(task: Task, folds: Ints, design: Floats, penalty: float | Floats) -> Floats:
    """Fit each training set to convergence, starting from the fit to the whole."""
    fit = partial(fit_logistic, task.y, design[:, 1:], task.n_classes, penalty=penalty)
    whole, weights = fit(task.weights), training_weights(task.weights, folds)
    return np.array([*(fit(own, start=whole.coef).coef for own in weights[:-1]), whole.coef])


@dataclass(frozen=True)
class Mean(AllFoldsAtOnce):
    """The weighted mean, or each class's share."""

    name = "mean"

    def cross_fit(self, task: Task, folds: Ints, rng: Generator) -> tuple[Predictor, Floats]:
        weights = training_weights(task.weights, folds)
        means = weights / weights.sum(axis=1, keepdims=True) @ targets(task)
        return partial(_constant, means[-1]), means[folds]


@dataclass(frozen=True)
class GLM(AllFoldsAtOnce):
    """Least squares, or (multinomial) logistic regression, on main effects."""

    name = "glm"

    def cross_fit(self, task: Task, folds: Ints, rng: Generator) -> tuple[Predictor, Floats]:
        return cross_fit_basis(task, folds, Scaler.of(task.X), slight_penalty(task))


@dataclass(frozen=True)
class LDA(AllFoldsAtOnce):
    """Linear discriminant analysis: normal classes with one covariance, by maximum likelihood.

    That is scikit-learn's estimate. The method "lda" draws from one with a ridge instead, as it has
    no other learners to fall back on where there are many predictors.
    """

    name = "lda"

    def suits(self, task: Task) -> bool:
        return task.n_classes > 0

    def cross_fit(self, task: Task, folds: Ints, rng: Generator) -> tuple[Predictor, Floats]:
        scaler = Scaler.of(task.X)
        X = scaler(task.X)
        weights, codes = training_weights(task.weights, folds), task.y.astype(np.intp)
        moments = zip(
            *(class_scatter(codes, X, own, task.n_classes) for own in weights), strict=True
        )
        counts, means, scatter = map(np.array, moments)
        within = scatter / counts.sum(axis=1)[:, None, None] + 1e-6 * np.eye(X.shape[1])
        intercepts, slopes = discriminant(counts, means, within)
        intercepts[counts <= ABSENT_SIZE] = -np.inf
        scores = held_out(folds, lambda fold, rows: intercepts[fold] + X[rows] @ slopes[fold])
        coef = np.vstack([intercepts[-1], slopes[-1]])
        return partial(predict_classes, scaler, coef), softmax(scores, axis=1)
