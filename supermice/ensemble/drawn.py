"""A Super Learner that has been cross-validated, and draws of its learners and their weights."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator

from supermice.arrays import Floats
from supermice.ensemble.default import UNLIMITED, DefaultFits, Smoother
from supermice.ensemble.inputs import Inputs
from supermice.ensemble.learner import Learner, Task
from supermice.ensemble.mixture import Chosen
from supermice.ensemble.refitting import Noise
from supermice.ensemble.stack import Stack, cross_fit, make_folds, risks_of, weigh

#: Set by simulation, not theory. The manual's ablation table shows the effect of changing it.
DEVIANCE_MARGIN = 1.0


@dataclass(frozen=True)
class Residuals:
    """A number's estimate on the observed rows, and the errors that new rows would have.

    If the errors were winsorized, `excess` is what that took off them.
    """

    fitted: Floats
    errors: Floats
    excess: Floats | float = 0.0


@dataclass(frozen=True)
class Validated:
    """What cross-validation showed of a library.

    Attributes
    ----------
    depths : mapping
        The place of each default smoother among the nested ones. `chosen` has their terms.
    others : mapping
        Each other learner, with its held-out predictions. Those tie the library to its rows.
    held_out_fit : mapping
        Each row's held-out error or likelihood, for the learners that may get weight.
    optimism : ndarray
        For each smoother of a number, the size of its held-out errors over that of its own.
    """

    depths: Mapping[str, int]
    chosen: Chosen | None
    others: Mapping[str, tuple[Learner, Floats]]
    held_out_fit: Mapping[str, Floats]
    risks: Mapping[str, float]
    optimism: Floats
    discrete: bool

    @classmethod
    def of(
        cls,
        task: Task,
        learners: Mapping[str, Learner],
        predictors: Inputs,
        rng: Generator,
        *,
        ordered: bool = False,
        limits: tuple[float, float] = UNLIMITED,
        n_folds: int = 5,
        discrete: bool = False,
    ) -> "Validated":
        """Cross-validate the learners.

        Parameters
        ----------
        task : Task
        learners : mapping
            By label. One that fails or predicts a non-finite value is dropped and reported.
        predictors : Inputs
            From the rows of `task` and those to be predicted.
        rng : Generator
        ordered : bool
            Whether the classes have an order.
        limits : pair of float
            Those of a number's mean.
        n_folds : int
        discrete : bool
            Give all the weight to the learner of least risk.
        """
        folds, chosen, optimism = make_folds(task, n_folds, rng), None, np.zeros(0)
        depths = {k: each.depth for k, each in learners.items() if isinstance(each, Smoother)}
        rest = {label: each for label, each in learners.items() if label not in depths}
        fits = cross_fit(task, rest, folds, rng, needed=not depths)
        held_out_fit = {label: each.held_out_fit for label, each in fits.items()}
        if depths:
            default = DefaultFits.of(task, predictors, max(depths.values()), folds, ordered, limits)
            own, chosen, optimism = default.held_out_fit(), default.chosen(), default.optimism()
            held_out_fit |= {label: own[depth - 1] for label, depth in depths.items()}
        held_out_fit = {label: held_out_fit[label] for label in learners if label in held_out_fit}
        risks = risks_of(task, held_out_fit)
        dominated = dominated_learners(task, depths, risks)
        eligible = {label: each for label, each in held_out_fit.items() if label not in dominated}
        others = {label: (rest[label], each.held_out) for label, each in fits.items()}
        return cls(depths, chosen, others, eligible, risks, optimism, discrete)

    def draw(self, task: Task, rng: Generator) -> tuple[Stack, Residuals | None]:
        """Draw the weights and the learners under the bootstrap weights of `task`."""
        n = len(next(iter(self.held_out_fit.values())))
        validated = replace(task, weights=np.resize(task.weights, n))
        weights = dict.fromkeys(self.risks, 0.0) | weigh(
            validated, self.held_out_fit, self.discrete
        )
        used = {label: each for label, each in self.others.items() if weights[label] > 0}
        parts = [(weights[label], learner.fit(task, rng)) for label, (learner, _) in used.items()]
        # Another learner's fit to its own rows may say nothing, as a forest's does.
        fitted = sum(
            (weights[label] * held_out for label, (_, held_out) in used.items()), np.zeros(1)
        )
        inflation = 1.0
        if self.chosen is not None and any(weights[label] for label in self.depths):
            places = np.array([*self.depths.values()]) - 1
            shares = np.bincount(places, [weights[label] for label in self.depths]).astype(float)
            # With other learners, use only the bootstrap weights under which those are fitted.
            noise = Noise.of(task.weights, rng, pure=bool(used))
            mixture, own = self.chosen.draw(task.y, task.X, shares, noise, rng)
            parts.append((1.0, mixture))
            if not task.n_classes:
                # Residuals in the sample are too small and held-out ones too large: take the mean.
                fitted, inflation = fitted + own, 1 + shares @ (self.optimism - 1) / 2
        residuals = None if task.n_classes else Residuals(fitted, (task.y - fitted) * inflation)
        return Stack(parts, weights, self.risks), residuals


def dominated_learners(
    task: Task, depths: Mapping[str, int], risks: Mapping[str, float]
) -> set[str]:
    """Name each nested smoother whose deviance is not below a larger one's by the margin.

    The bootstrap would otherwise give it weight now and then, which leaves part of its bias. A
    larger smoother that adds nothing to the smaller has the same risk, and does not count.
    """
    per_row = {k: 2 * risks[k] if task.n_classes else np.log(risks[k] + 1e-300) for k in depths}
    return {
        label
        for label, depth in depths.items()
        for other in depths
        if depths[other] > depth
        and risks[label] != risks[other]
        and len(task.y) * (per_row[other] - per_row[label]) < DEVIANCE_MARGIN
    }
