"""The Super Learner: cross-validate a library and combine it with the weights of least risk."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from supermice.arrays import Floats, Ints
from supermice.ensemble.learner import Learner, Predictor, Task
from supermice.ensemble.simplex import least_squares_weights, log_loss_weights
from supermice.exceptions import ImputationError, report_fallback

#: The least probability that log loss counts, so that one surprise cannot make a risk infinite.
LEAST_PROBABILITY = 1e-6


@dataclass(frozen=True)
class Stack:
    """A fitted ensemble.

    Attributes
    ----------
    parts : list
        The fitted learners, each with the factor of its predictions.
    weights, risks : mapping
        Each learner's weight and cross-validated risk (mean squared error or log loss).
    """

    parts: list[tuple[float, Predictor]]
    weights: Mapping[str, float]
    risks: Mapping[str, float]

    @property
    def table(self) -> dict[str, tuple[float, float]]:
        """Each learner's weight and risk."""
        return {label: (self.weights[label], risk) for label, risk in self.risks.items()}

    def predict(self, X: Floats) -> Floats:
        """Give means, ``(rows,)``, or class probabilities, ``(rows, classes)``."""
        return np.sum([factor * predict(X) for factor, predict in self.parts], axis=0)


def make_folds(task: Task, n_folds: int, rng: Generator) -> Ints:
    """Deal the rows into at most `n_folds` folds, evenly within each class.

    A run of equal rows, as a resample has them, shares a fold: one would give the others away.
    """
    order = rng.permutation(len(task.y))
    if task.n_classes:
        # Classes are taken in order of their first shuffled row, so their labels do not matter.
        _, first, codes = np.unique(task.y[order], return_index=True, return_inverse=True)
        order = order[np.argsort(first[codes], kind="stable")]
    folds = np.empty(len(order), dtype=np.intp)
    folds[order] = np.arange(len(order)) % n_folds
    is_new = np.r_[True, (np.diff(task.y) != 0) | (np.diff(task.X, axis=0) != 0).any(axis=1)]
    # Where the values are few, as in sorted counts, rows are equal by chance.
    if 0.4 < is_new.mean() < 0.8 and len(np.unique(shared := folds[is_new])) == n_folds:
        return shared[np.cumsum(is_new) - 1]
    return folds


def fit_stack(
    task: Task,
    learners: Mapping[str, Learner],
    rng: Generator,
    *,
    n_folds: int = 10,
    discrete: bool = False,
) -> Stack:
    """Cross-validate the learners that suit `task`, and combine them.

    Parameters
    ----------
    task : Task
    learners : mapping
        Learners by label. One that fails or predicts a non-finite value is dropped and reported.
    rng : Generator
    n_folds : int
    discrete : bool
        Give all the weight to the learner of least risk.
    """
    fits = cross_fit(task, learners, make_folds(task, n_folds, rng), rng, needed=True)
    held_out_fit = {label: own.held_out_fit for label, own in fits.items()}
    weights, risks = weigh(task, held_out_fit, discrete), risks_of(task, held_out_fit)
    parts = [(weights[label], fit.predictor) for label, fit in fits.items() if weights[label] > 0]
    return Stack(parts, weights, risks)


class CrossFit(NamedTuple):
    """A learner's fit to all the rows, its held-out predictions, and how well those fit."""

    predictor: Predictor
    held_out: Floats
    held_out_fit: Floats


def cross_fit(
    task: Task, learners: Mapping[str, Learner], folds: Ints, rng: Generator, *, needed: bool
) -> dict[str, CrossFit]:
    """Give the fit and held-out predictions of each learner that works; one must, if `needed`."""
    fits = {}
    failure = None
    for label, learner in learners.items():
        if not learner.suits(task):
            continue
        try:
            predictor, held_out = learner.cross_fit(task, folds, rng)
            if not np.isfinite(held_out).all():
                raise FloatingPointError("it predicted a value that is not finite")
        except Exception as error:  # A user's estimator may raise anything.
            failure = error
            report_fallback(f"Learner {label!r} failed ({type(error).__name__}) and was left out.")
        else:
            fits[label] = CrossFit(predictor, held_out, held_out_fit_of(task, held_out))
    if needed and not fits:
        raise ImputationError(f"Every learner failed; the last said: {failure}") from failure
    return fits


def held_out_fit_of(task: Task, held_out: Floats) -> Floats:
    """Give each row's error, or the probability that was given to its own class."""
    if not task.n_classes:
        return errors_of(held_out, task.y)
    return floored(held_out[np.arange(len(task.y)), task.y.astype(np.intp)])


def errors_of(predictions: Floats, y: Floats) -> Floats:
    """Give errors with the sign that all the learners of a stack must share."""
    return predictions - y


def floored(probabilities: Floats) -> Floats:
    """Keep one confident mistake from ruling a learner out."""
    return np.maximum(probabilities, LEAST_PROBABILITY)


def losses(task: Task, held_out_fit: Floats) -> Floats:
    """Give each row's squared error or log loss."""
    return -np.log(held_out_fit) if task.n_classes else held_out_fit**2


def risks_of(task: Task, held_out_fit: Mapping[str, Floats]) -> dict[str, float]:
    """Give each learner's mean squared error or log loss, whatever the rows' weights."""
    return {label: float(losses(task, own).mean()) for label, own in held_out_fit.items()}


def weigh(task: Task, held_out_fit: Mapping[str, Floats], discrete: bool) -> dict[str, float]:
    """Give the learners the weights of least risk under the rows' weights."""
    if len(held_out_fit) == 1:
        return dict.fromkeys(held_out_fit, 1.0)
    table = np.array(list(held_out_fit.values())).T
    risks = task.weights @ losses(task, table)
    # Of learners that agree exactly, the first takes the weight.
    eligible = [j for j, risk in enumerate(risks) if (abs(risks[:j] - risk) > 1e-12 * risk).all()]
    shares = np.zeros(len(risks))
    if discrete or len(eligible) == 1:
        shares[eligible[risks[eligible].argmin()]] = 1
    else:
        solve = log_loss_weights if task.n_classes else least_squares_weights
        shares[eligible] = solve(table[:, eligible], task.weights)
    return dict(zip(held_out_fit, shares.tolist(), strict=True))
