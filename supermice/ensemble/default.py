"""The default library: the nested smoothers, for numbers and for any number of classes."""

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
from numpy.random import Generator
from scipy.special import expit

from supermice.arrays import Floats, Ints
from supermice.ensemble.families import Family, Limited
from supermice.ensemble.inputs import Inputs, Transform
from supermice.ensemble.learner import Learner, Predictor, Task
from supermice.ensemble.mixture import Chosen
from supermice.ensemble.penalized import FoldedTarget
from supermice.ensemble.smoothers import NAMES, Smoothers
from supermice.ensemble.splits import NestedDichotomies, fit_splits
from supermice.ensemble.stack import errors_of, floored
from supermice.numerics.summaries import center_and_unit

UNLIMITED = (-np.inf, np.inf)
#: A mean levels off at a limit over this many residual standard deviations. If observed values
#: reach the limit the mean may too, so the link is then nearly hard.
SOFTNESS, SOFTNESS_IF_REACHED = 0.6, 0.15


def _family(
    predictors: Inputs, inputs: Floats, response: FoldedTarget, low: float, high: float
) -> Family:
    """Give a link that keeps to the limits, if a linear fit comes near them."""
    pilot = Smoothers.fit(predictors, inputs, replace(response, edges=np.r_[0]), 1).fits[0]
    noise, link = np.sqrt(pilot.dispersion[0]), pilot.links[0]
    reached = min(response.y.min() - low, high - response.y.max()) < 1e-8
    softness = SOFTNESS_IF_REACHED if reached else SOFTNESS
    family = Limited(low, high, min(softness * noise, (high - low) / 8))
    return family if np.abs(family.mean(link) - link).mean() > 0.01 * noise else Family()


@dataclass(frozen=True)
class DefaultFits:
    """The first few smoothers of a task, fitted together because they share their terms.

    Attributes
    ----------
    parts : list
        The rows and the smoothers of a number, or of each split of the classes in `line`.
    center, scale : float
        Those of a number.
    """

    transform: Transform
    n_rows: int
    parts: list[tuple[Ints, Smoothers]]
    line: NestedDichotomies | None
    center: float = 0.0
    scale: float = 1.0

    @classmethod
    def of(
        cls,
        task: Task,
        predictors: Inputs,
        depth: int,
        folds: Ints | None,
        ordered: bool = False,
        limits: tuple[float, float] = UNLIMITED,
    ) -> "DefaultFits":
        """Fit `depth` smoothers to all rows and, given `folds`, to the rows outside each."""
        n = len(task.y)
        order = np.arange(n) if folds is None else np.argsort(folds, kind="stable")
        edges = np.r_[0] if folds is None else np.r_[0, np.cumsum(np.bincount(folds))]
        inputs = predictors.transform(task.X[order])
        response = FoldedTarget(task.y[order], Family(), edges, weights=task.weights[order])
        if task.n_classes:
            line = NestedDichotomies.of(task.y, task.n_classes, ordered)
            line = line.centered(response, inputs, predictors.main[predictors.curved])
            splits = fit_splits(line, predictors, inputs, response, depth)
            return cls(predictors.transform, n, [(order[rows], fit) for rows, fit in splits], line)
        center, scale = np.ravel(center_and_unit(task.y))
        response = replace(response, y=(response.y - center) / scale)
        if limits != UNLIMITED:
            low, high = (np.array(limits) - center) / scale
            response = replace(response, family=_family(predictors, inputs, response, low, high))
        parts = [(order, Smoothers.fit(predictors, inputs, response, depth))]
        return cls(predictors.transform, n, parts, None, center, scale)

    def _by_row(self, links: list[Floats]) -> Floats:
        values = np.empty((len(links), self.n_rows))
        values[:, self.parts[0][0]] = links
        return values

    def held_out_fit(self) -> Floats:
        """Give each smoother's held-out errors, or probabilities of the rows' own classes."""
        if self.line is None:
            fits = self.parts[0][1].fits
            return self.scale * self._by_row(
                [errors_of(fit.response.family.mean(fit.held_out), fit.response.y) for fit in fits]
            )
        # A split's held-out links include its baseline, and exist only in its own rows. That is
        # enough for a row's own class, though not for the line's `probabilities` of all classes.
        likelihoods = np.ones((len(self.parts[0][1].fits), self.n_rows))
        for rows, smoothers in self.parts:
            links = np.array([fit.held_out for fit in smoothers.fits])
            likelihoods[:, rows] *= expit(links * (2 * smoothers.fits[0].response.y - 1))
        return floored(likelihoods)

    def optimism(self) -> Floats:
        """Give the size of each smoother's held-out errors over that of its own, for a number."""
        if self.line is not None:
            return np.zeros(0)
        fits = self.parts[0][1].fits
        y, family = fits[0].response.y, fits[0].response.family
        held_out, own = (
            np.abs(y - family.mean(np.array(links))).mean(axis=1) + 1e-9
            for links in ([fit.held_out for fit in fits], [fit.links[-1] for fit in fits])
        )
        return held_out / own

    def chosen(self) -> Chosen:
        """Give the terms and penalties that all the rows chose, without the rows."""
        parts = tuple(smoothers.chosen() for _, smoothers in self.parts)
        # Each row's inflation returns to the row's place in the task.
        parts = tuple(
            replace(part, inflation=part.inflation[np.argsort(rows)])
            for part, (rows, _) in zip(parts, self.parts, strict=True)
        )
        return Chosen(self.transform, parts, self.line, self.center, self.scale)


@dataclass(frozen=True)
class Smoother(Learner):
    """One of the default smoothers, as a learner like any other."""

    name: ClassVar[str]

    @property
    def depth(self) -> int:
        """Its place among the nested smoothers, from 1."""
        return NAMES.index(self.name) + 1

    def fit(self, task: Task, rng: Generator) -> Predictor:
        fits = DefaultFits.of(task, Inputs.of(task.X), self.depth, None)
        return fits.chosen().estimate(np.eye(self.depth)[-1])


@dataclass(frozen=True)
class Linear(Smoother):
    """Main effects, shrunk only as the predictors crowd the rows."""

    name = "linear"


@dataclass(frozen=True)
class Splines(Smoother):
    """Main effects, and curves in the predictors that matter."""

    name = "splines"


@dataclass(frozen=True)
class Interactions(Smoother):
    """Main effects, curves, and products of predictors or of their squares."""

    name = "interactions"


@dataclass(frozen=True)
class Thresholds(Smoother):
    """Main effects, curves, products, and jumps in one predictor or at a corner of two."""

    name = "thresholds"
