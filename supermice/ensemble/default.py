"""The default library: the nested smoothers, for numbers and for any number of classes."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import islice

import numpy as np
from numpy.random import Generator
from scipy.special import expit

from supermice.arrays import Bools, Floats, Ints
from supermice.ensemble.families import Family, Probability, softplus
from supermice.ensemble.inputs import Inputs, Standardiser
from supermice.ensemble.learner import Learner, Task
from supermice.ensemble.penalised import Response, Smooth
from supermice.ensemble.smoothers import NAMES, UNLIMITED, Drawn, draw_smoothers, grow
from supermice.ensemble.stack import Stack, cross_fit, losses, make_folds, weigh

#: Classes beyond this many, the rarest, are told from the rest by the linear smoother alone.
_FLEXIBLE_CLASSES = 8
#: Under proportional odds, a split within a run has about this share of the first split's slopes.
_SHARED = 0.6


@dataclass(frozen=True)
class _Means:
    """The smoothers of a number. Gives ``(learners, rows)``."""

    drawn: Drawn
    family: Family
    centre: float
    scale: float

    def from_links(self, links: Floats) -> Floats:
        return self.centre + self.scale * self.family.mean(links)

    def __call__(self, inputs: Floats) -> Floats:
        return self.from_links(self.drawn(inputs))


@dataclass(frozen=True)
class _Probabilities:
    """The smoothers of classes. Gives ``(learners, rows, classes)``.

    Stage k tells class ``order[k + 1]`` from the commoner ones. In a multinomial logit, its log
    odds are linear but for the log of the commoner classes' summed odds. That term is an offset,
    built from the earlier stages' estimates: the last row of each one's coefficients.
    """

    stages: list[Drawn]
    order: Ints

    def from_links(self, links: Floats) -> Floats:
        probabilities = np.empty((len(self.order), *links.shape[1:]))
        remaining = np.ones(links.shape[1:])
        for code, chance in zip(self.order[:0:-1], expit(links[::-1]), strict=True):
            probabilities[code] = remaining * chance
            remaining *= 1 - chance
        probabilities[self.order[0]] = remaining
        return probabilities.transpose(1, 2, 0)

    def __call__(self, inputs: Floats) -> Floats:
        links = np.array([stage(inputs) for stage in self.stages])
        odds = np.vstack([np.zeros(inputs.shape[1]), links[:-1, -1]])
        return self.from_links(links[:, :-1] - np.logaddexp.accumulate(odds, axis=0)[:, None])


@dataclass(frozen=True)
class _Grades:
    """The smoothers of ordered classes. Gives ``(learners, rows, classes)``.

    Each stage splits a run of classes in two: ``low:middle`` and ``middle:high``. A row beyond the
    data then reaches an end of the scale, which no model of one middle class would make sure of.
    Later stages have fewer rows, so they start from the first one's largest smoother.
    """

    stages: list[Drawn]
    splits: list[tuple[int, int, int]]

    def from_links(self, links: Floats) -> Floats:
        probabilities = np.ones((self.splits[0][2], *links.shape[1:]))
        for (low, middle, high), chance in zip(self.splits, expit(links), strict=True):
            probabilities[low:middle] *= 1 - chance
            probabilities[middle:high] *= chance
        return probabilities.transpose(1, 2, 0)

    def __call__(self, inputs: Floats) -> Floats:
        first, *later = (stage(inputs) for stage in self.stages)
        return self.from_links(np.array([first, *(own + _SHARED * first[-1] for own in later)]))


@dataclass(frozen=True)
class DefaultStack(Stack):
    """A stack with the default smoothers, which predict together because they share their terms."""

    standardise: Standardiser
    smoothers: _Means | _Probabilities | _Grades

    def predict(self, X: Floats) -> Floats:
        shares = np.array([self.weights[name] for name in NAMES])
        own = np.einsum("l,l...->...", shares, self.smoothers(self.standardise(X)))
        return own + super().predict(X)


def fit_default_stack(
    task: Task,
    others: Mapping[str, Learner],
    rng: Generator,
    *,
    predictors: Inputs,
    limits: tuple[float, float] = UNLIMITED,
    ordered: bool = False,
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
    predictors : Inputs
        From the rows of `task` and those to be predicted.
    limits : pair of float
        The least and greatest possible values of a number.
    ordered : bool
        Whether the classes have an order.
    n_folds, discrete, groups
        As in `fit_stack`.
    """
    folds = make_folds(task, n_folds, rng, groups)
    order = np.argsort(folds, kind="stable")
    # Clusters, and learners fitted under the weights, must feel the same noise as the smoothers.
    rows = _Rows(
        task.rows(order), folds[order], predictors, pure=bool(others) or groups is not None
    )
    smoothers: _Means | _Probabilities | _Grades
    if not task.n_classes:
        smoothers, links = rows.fit_numbers(limits, rng)
    elif ordered and task.n_classes > 2:
        smoothers, links = rows.fit_grades(rng)
    else:
        smoothers, links = rows.fit_classes(rng)
    place = np.empty_like(order)
    place[order] = np.arange(len(order))
    held_out = smoothers.from_links(links[..., place])
    fits = cross_fit(task, others, folds, rng, needed=False)
    predictions = dict(zip(NAMES, held_out, strict=True)) | {k: v[1] for k, v in fits.items()}
    weights, risks, combined = weigh(task, predictions, discrete, _outclassed(task, held_out))
    chosen = {label: fit[0] for label, fit in fits.items() if weights[label] > 0}
    return DefaultStack(chosen, weights, risks, combined, predictors.standardise, smoothers)


def _outclassed(task: Task, held_out: Floats) -> list[str]:
    """Name the smoothers that a larger one beats.

    The larger one has shrunk its terms already. Mixing in a model known to be too simple would
    shrink them again: that barely changes the risk, but it biases the analysis.
    """
    total = losses(task, held_out)[1].sum(axis=0)
    deviance = 2 * total if task.n_classes else len(task.y) * np.log(total + 1e-300)
    return [name for j, name in enumerate(NAMES) if deviance[j] > deviance[j:].min() + 1]


def _edges(folds: Ints) -> Ints:
    return np.searchsorted(folds, np.arange(folds[-1] + 2))


@dataclass(frozen=True)
class _Rows:
    """A task sorted by fold. Each fit also gives the held-out linear predictors."""

    task: Task
    folds: Ints
    predictors: Inputs
    pure: bool

    def fit_numbers(self, limits: tuple[float, float], rng: Generator) -> tuple[_Means, Floats]:
        centre, scale = self.task.y.mean(), self.task.y.std()
        response = Response((self.task.y - centre) / scale, Family(), _edges(self.folds))
        limits = ((limits[0] - centre) / scale, (limits[1] - centre) / scale)
        stages = list(
            grow(self.predictors, self.predictors.standardise(self.task.X), response, rng, limits)
        )
        drawn, links = draw_smoothers(stages, self.task.weights, rng, pure=self.pure)
        return _Means(drawn, stages[0][1].response.family, centre, scale), links

    def fit_grades(self, rng: Generator) -> tuple[_Grades, Floats]:
        y, inputs = self.task.y, self.predictors.standardise(self.task.X)
        below = np.r_[0, np.cumsum(np.bincount(y.astype(np.intp)))]
        runs, splits, drawn, offset = [(0, self.task.n_classes)], [], [], np.zeros(len(y))
        links = np.zeros((self.task.n_classes - 1, len(NAMES), len(y)))
        for k, own in enumerate(links, start=1):
            low, high = runs.pop(0)
            unevenness = np.abs(2 * below[low + 1 : high] - below[low] - below[high])
            middle = low + 1 + int(unevenness.argmin())
            splits.append((low, middle, high))
            runs += [(a, b) for a, b in ((low, middle), (middle, high)) if b - a > 1]
            rows = (low <= y) & (y < high)
            edges = _edges(self.folds[rows])
            response = Response(
                (y[rows] >= middle).astype(float), Probability(), edges, offset[rows]
            )
            estimate, stage, own[:, rows] = self._stage(k, inputs, rows, response, rng)
            if k == 1:
                offset = _SHARED * estimate.link
            drawn.append(stage)
        return _Grades(drawn, splits), links

    def _stage(
        self, number: int, inputs: Floats, rows: Bools, response: Response, rng: Generator
    ) -> tuple[Smooth, Drawn, Floats]:
        """Fit one yes-or-no outcome. Give the largest smoother, the draw and the held-out links."""
        growth = grow(self.predictors, inputs.compress(rows, axis=1), response, rng)
        stages = list(islice(growth, None if number < _FLEXIBLE_CLASSES else 1))
        return stages[-1][1], *draw_smoothers(stages, self.task.weights[rows], rng, pure=self.pure)

    def fit_classes(self, rng: Generator) -> tuple[_Probabilities, Floats]:
        inputs = self.predictors.standardise(self.task.X)
        # Commonest first, and ties in order of appearance, so that the labels do not matter.
        _, first, counts = np.unique(self.task.y, return_index=True, return_counts=True)
        order = np.lexsort((first, -counts))
        rank = np.argsort(order)[self.task.y.astype(np.intp)]
        drawn = []
        links = np.empty((len(order) - 1, len(NAMES), len(rank)))
        summed = np.zeros(len(rank))
        for k, own in enumerate(links, start=1):
            rows = rank <= k
            response = Response(
                1.0 * (rank[rows] == k), Probability(), _edges(self.folds[rows]), -summed[rows]
            )
            estimate, stage, own[:, rows] = self._stage(k, inputs, rows, response, rng)
            drawn.append(Drawn(stage.basis, np.vstack([stage.coefficients, estimate.coefficients])))
            if not rows.all():
                others, odds = drawn[-1](inputs[:, ~rows]) - summed[~rows], np.empty(len(rank))
                own[:, ~rows], odds[~rows], odds[rows] = others[:-1], others[-1], estimate.link
                summed += softplus(odds)
        return _Probabilities(drawn, order), links
