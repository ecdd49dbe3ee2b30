"""The default library: the nested smoothers, for numbers and for any number of classes."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np
from numpy.random import Generator
from scipy.special import expit

from supermice.arrays import Floats, Ints
from supermice.ensemble.learner import Learner, Task
from supermice.ensemble.penalised import Response, T
from supermice.ensemble.smoothers import NAMES, Drawn, Predictors, Standardiser, draw_smoothers, grow
from supermice.ensemble.stack import Stack, cross_fit, make_folds, weigh

#: Classes beyond this many, the rarest, are told from the rest by the linear smoother alone.
_FLEXIBLE_CLASSES = 8


@dataclass(frozen=True)
class _Means:
    """The smoothers of a number. Gives ``(learners, rows)``."""

    drawn: Drawn
    mean: float
    scale: float

    def __call__(self, inputs: Floats) -> Floats:
        return self.mean + self.scale * self.drawn(inputs)


@dataclass(frozen=True)
class _Probabilities:
    """The smoothers of classes. Gives ``(learners, rows, classes)``.

    Stage k tells class ``order[k + 1]`` from the commoner ones. In a multinomial logit, its log
    odds are linear but for the log of the commoner classes' summed odds. That term is an offset,
    built from the earlier stages' `linear` coefficients.
    """

    stages: list[Drawn]
    linear: Floats
    order: Ints

    def links(self, inputs: Floats) -> Floats:
        """Give every stage's log odds, as ``(stages, learners, rows)``."""
        links = np.array([stage(inputs) for stage in self.stages])
        odds = np.vstack([np.zeros(inputs.shape[1]), self.linear[:-1] @ inputs])
        return links - np.logaddexp.accumulate(odds, axis=0)[:, None]

    def from_links(self, links: Floats) -> Floats:
        probabilities = np.empty((len(self.order), *links.shape[1:]))
        remaining = np.ones(links.shape[1:])
        for code, link in zip(self.order[:0:-1], links[::-1], strict=True):
            chance = expit(link)
            probabilities[code] = remaining * chance
            remaining *= 1 - chance
        probabilities[self.order[0]] = remaining
        return probabilities.transpose(1, 2, 0)

    def __call__(self, inputs: Floats) -> Floats:
        return self.from_links(self.links(inputs))


@dataclass(frozen=True)
class DefaultStack(Stack):
    """A stack with the default smoothers, which predict together because they share their terms."""

    standardise: Standardiser
    smoothers: _Means | _Probabilities

    def predict(self, X: Floats) -> Floats:
        shares = np.array([self.weights[name] for name in NAMES])
        own = np.einsum("l,l...->...", shares, self.smoothers(self.standardise(X)))
        return own + super().predict(X)


def fit_default_stack(
    task: Task,
    others: Mapping[str, Learner],
    rng: Generator,
    *,
    predictors: Predictors,
    n_folds: int = 10,
    discrete: bool = False,
    groups: Ints | None = None,
) -> DefaultStack:
    """Draw the default smoothers, and stack them with any `others`.

    Parameters
    ----------
    task : Task
        Its weights are the bootstrap's. Every class must occur.
    others : mapping
    rng : Generator
    predictors : Predictors
        From the rows of `task` and those to be predicted.
    n_folds, discrete, groups
        As in `fit_stack`.
    """
    folds = make_folds(task, n_folds, rng, groups)
    order = np.argsort(folds, kind="stable")
    fit = _fit_classes if task.n_classes else _fit_numbers
    smoothers, in_order = fit(task.rows(order), folds[order], predictors, rng)
    held_out = np.empty_like(in_order)
    held_out[:, order] = in_order
    fits = cross_fit(task, others, folds, rng, needed=False)
    predictions = dict(zip(NAMES, held_out, strict=True)) | {k: v[1] for k, v in fits.items()}
    even = task if T["bbw"] else replace(task, weights=np.ones(len(task.y)))
    weights, risks, combined = weigh(even, predictions, discrete, _outclassed(task, held_out))
    chosen = {label: fit[0] for label, fit in fits.items() if weights[label] > 0}
    return DefaultStack(chosen, weights, risks, combined, predictors.standardise, smoothers)


def _outclassed(task: Task, held_out: Floats) -> tuple[str, ...]:
    """Name the smoothers that a larger one clearly beats.

    The larger one has shrunk its terms already. Mixing in a model known to be too simple would
    shrink them again: that barely changes the risk, but it biases the analysis.
    """
    if task.n_classes:
        own = held_out[:, np.arange(len(task.y)), task.y.astype(np.intp)]
        deviance = -2 * np.log(np.maximum(own, 1e-6)).sum(axis=1)
    else:
        deviance = len(task.y) * np.log(((held_out - task.y) ** 2).sum(axis=1) + 1e-300)
    return tuple(name for j, name in enumerate(NAMES) if deviance[j] > deviance[j:].min() + T["cut"])


def _edges(folds: Ints) -> Ints:
    return np.searchsorted(folds, np.arange(folds[-1] + 2))


def _fit_numbers(
    task: Task, folds: Ints, predictors: Predictors, rng: Generator
) -> tuple[_Means, Floats]:
    mean, scale = task.y.mean(), task.y.std()
    response = Response((task.y - mean) / scale, "mean", _edges(folds))
    stages = list(grow(predictors, predictors.standardise(task.X), response))
    drawn, held_out = draw_smoothers(stages, task.weights, rng)
    return _Means(drawn, mean, scale), mean + scale * held_out


def _fit_classes(
    task: Task, folds: Ints, predictors: Predictors, rng: Generator
) -> tuple[_Probabilities, Floats]:
    inputs = predictors.standardise(task.X)
    # Commonest first, and ties in order of appearance, so that the labels do not matter.
    _, first, counts = np.unique(task.y, return_index=True, return_counts=True)
    order = np.lexsort((first, -counts))
    rank = np.argsort(order)[task.y.astype(np.intp)]
    drawn, linear = [], []
    links = np.empty((len(order) - 1, len(NAMES), len(rank)))
    summed = np.zeros(len(rank))
    for k in range(1, len(order)):
        rows = rank <= k
        response = Response(1.0 * (rank[rows] == k), "probability", _edges(folds[rows]), -summed[rows])
        growth = grow(predictors, inputs.compress(rows, axis=1), response)
        stages = list(islice(growth, None if k < _FLEXIBLE_CLASSES else 1))
        stage, links[k - 1][:, rows] = draw_smoothers(stages, task.weights[rows], rng)
        if not rows.all():
            links[k - 1][:, ~rows] = stage(inputs[:, ~rows]) - summed[~rows]
        drawn.append(stage)
        linear.append(stages[0][1].coefficients)
        summed = np.logaddexp(summed, linear[-1] @ inputs)
    smoothers = _Probabilities(drawn, np.array(linear), order)
    return smoothers, smoothers.from_links(links)
