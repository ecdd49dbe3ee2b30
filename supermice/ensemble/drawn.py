"""One draw of a Super Learner: of its learners, and of their weights."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator

from supermice.arrays import Floats, Ints
from supermice.ensemble.default import UNLIMITED, DefaultFits, Smoother
from supermice.ensemble.inputs import Inputs
from supermice.ensemble.learner import Learner, Predictor, Task
from supermice.ensemble.smoothers import Noise
from supermice.ensemble.stack import cross_fit, evidence_of, make_folds, risks_of, weigh

#: Set by simulation, not theory. The manual's ablation table shows the effect of changing it.
DEVIANCE_MARGIN = 1.0


@dataclass(frozen=True)
class DrawnStack:
    """The sum of some `parts`, each with its factor, and each learner's weight and risk."""

    parts: list[tuple[float, Predictor]]
    table: Mapping[str, tuple[float, float]]

    def predict(self, X: Floats) -> Floats:
        """Give means, ``(rows,)``, or class probabilities, ``(rows, classes)``."""
        return np.sum([factor * predict(X) for factor, predict in self.parts], axis=0)


@dataclass(frozen=True)
class Residuals:
    """A number's estimate on the observed rows, and the errors that new rows would have."""

    fitted: Floats
    errors: Floats


def draw_stack(
    task: Task,
    learners: Mapping[str, Learner],
    predictors: Inputs,
    rng: Generator,
    *,
    ordered: bool = False,
    limits: tuple[float, float] = UNLIMITED,
    n_folds: int = 5,
    discrete: bool = False,
    groups: Ints | None = None,
) -> tuple[DrawnStack, Residuals | None]:
    """Cross-validate the learners on the rows as they are, and draw them under the bootstrap.

    Parameters
    ----------
    task : Task
        Its weights are the bootstrap's.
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
    groups : ndarray, optional
        Cluster codes. A cluster's rows share a fold.
    """
    folds, plain = (
        make_folds(task, n_folds, rng, groups),
        replace(task, weights=np.ones(len(task.y))),
    )
    depths = {label: each.depth for label, each in learners.items() if isinstance(each, Smoother)}
    others = {label: each for label, each in learners.items() if label not in depths}
    fits = cross_fit(plain, others, folds, rng, needed=not depths)
    evidence = {label: evidence_of(task, held_out) for label, (_, held_out) in fits.items()}
    if depths:
        default = DefaultFits.of(plain, predictors, max(depths.values()), folds, ordered, limits)
        own = default.evidence()
        evidence |= {label: own[depth - 1] for label, depth in depths.items()}
    evidence = {label: evidence[label] for label in learners if label in evidence}
    risks = risks_of(task, evidence)
    dominated = _dominated(task, depths, risks)
    eligible = {label: each for label, each in evidence.items() if label not in dominated}
    weights = dict.fromkeys(evidence, 0.0) | weigh(task, eligible, discrete)

    chosen = [label for label in fits if weights[label] > 0]
    parts = [(weights[label], others[label].fit(task, rng)) for label in chosen]
    # Another learner's fit to its own rows may say nothing, as a forest's does.
    fitted = sum((weights[label] * fits[label][1] for label in chosen), np.zeros(1))
    if any(weights[label] for label in depths):
        shares = np.bincount(list(depths.values()), [weights[label] for label in depths])[
            1:
        ].astype(float)
        # Clusters, and learners fitted under the bootstrap, must feel the same noise as these.
        noise = Noise.of(task.weights, rng, pure=bool(chosen) or groups is not None)
        parts.append((1.0, default.draw(shares, noise, rng)))
        if not task.n_classes:
            fitted = fitted + shares @ default.fitted()
    stack = DrawnStack(parts, {label: (weights[label], risks[label]) for label in evidence})
    if task.n_classes:
        return stack, None
    # Residuals in the sample are too small and held-out ones too large, so take their mean.
    held_out = sum(weights[label] * evidence[label] for label in evidence)
    return stack, Residuals(fitted, (task.y - fitted - held_out) / 2)


def _dominated(task: Task, depths: Mapping[str, int], risks: Mapping[str, float]) -> set[str]:
    """Name each nested smoother whose deviance exceeds that of a larger one by the margin.

    The bootstrap would otherwise give it weight now and then, which leaves part of its bias.
    """
    per_row = {k: 2 * risks[k] if task.n_classes else np.log(risks[k] + 1e-300) for k in depths}
    return {
        label
        for label, depth in depths.items()
        for other in depths
        if depths[other] > depth
        and len(task.y) * (per_row[label] - per_row[other]) > DEVIANCE_MARGIN
    }
