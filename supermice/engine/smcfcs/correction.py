"""Correct compatible draws by what they make of the rows in which the covariate is observed.

Working models that are wrong, as for an outcome with a floor, bend the analysis. So observed values
are hidden and get candidates too. If the analysis's scores at the candidates differ from those at
the true values, all candidates are tilted by ``exp(tilt @ scores)``. The tilt is the coefficient
of a conditional logit that tells each true value from its candidates.
"""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator
from scipy.special import log_softmax

from supermice.arrays import Floats, Ints
from supermice.columns import Labels
from supermice.engine.sampler.drawing import Sampler
from supermice.engine.smcfcs.candidates import Candidates, propose
from supermice.engine.smcfcs.equation import Equation, EquationSampler
from supermice.numerics.newton import DenseInformation, Evaluation, Information, maximize

#: So many observed values are hidden for each missing one, and get so many candidates.
_HIDDEN, _CANDIDATES = 3, 8
#: Each score takes so many hidden values, and an equation has at most so many scores.
_ROWS_PER_SCORE, _MOST_SCORES = 25, 20


def _scores(
    pool: Candidates, equations: Sequence[EquationSampler], counts: Sequence[int]
) -> Floats:
    """Give so many of each equation's scores, as ``(scores, rows, size)``."""
    blocks = [np.empty((0, *pool.values.shape))]
    for j, (equation, count) in enumerate(zip(equations, counts, strict=True)):
        if count and (tried := [own for k, own in pool.tried if k == j]):
            blocks.append(equation.scores(tried, count))
    return np.concatenate(blocks)


@dataclass(frozen=True, eq=False)
class Tilt:
    """The coefficient of each score, and its range at the true values.

    The tilt ends there. Beyond, it could outweigh the likelihood of an absurd candidate.
    """

    counts: list[int]
    coefficients: Floats
    low: Floats
    high: Floats

    def __call__(self, pool: Candidates, equations: Sequence[EquationSampler]) -> Floats:
        scores = np.clip(_scores(pool, equations, self.counts), self.low, self.high)
        return np.tensordot(self.coefficients, scores, 1)


@dataclass(frozen=True, eq=False)
class Hidden:
    """Candidates for observed cells, the place of each true value, and each equation's scores."""

    pool: Candidates
    truth: Ints
    counts: list[int]

    @classmethod
    def of(
        cls, samplers: Sequence[Sampler], equations: Sequence[Equation], rng: Generator
    ) -> "Hidden | None":
        """Hide some of the rows from which each fit has learned."""
        if not (n_scored := sum(equation.family is not None for equation in equations)):
            return None
        state, step = copy(samplers[0].state), samplers[0].step
        free = state.table.seen(step.name) & np.any([each.known for each in equations], axis=0)
        chosen = []
        for fitted in (sampler.fitted for sampler in samplers):
            own = rng.permutation(fitted.training[free[fitted.training]])
            chosen.append(np.sort(own[: _HIDDEN * len(fitted.rows)]))
            free[chosen[-1]] = False
        rows = np.concatenate(chosen)
        if not (count := min(len(rows) // _ROWS_PER_SCORE // n_scored, _MOST_SCORES)):
            return None
        state.table = state.table.hiding(step.name, rows, step.derived)
        samplers = [
            replace(sampler, state=state, fitted=replace(sampler.fitted, rows=own))
            for sampler, own in zip(samplers, chosen, strict=True)
        ]
        pool = propose(samplers, equations, rows, _CANDIDATES, rng)
        # A number's own value is its first candidate, and a category's candidates are its levels.
        is_labels = isinstance(samplers[0].column, Labels)
        truth = state.values[step.name][pool.rows] * is_labels
        return cls(pool, truth.astype(np.intp), [count * bool(e.family) for e in equations])

    def draw_tilt(self, equations: Sequence[EquationSampler], rng: Generator) -> Tilt | None:
        """Draw the tilt by the Bayesian bootstrap, unless the rows are too few."""
        weights, scores = self.pool.weigh(equations), _scores(self.pool, equations, self.counts)
        usable = weights[np.arange(len(weights)), self.truth] > 0
        count, k = int(usable.sum()), len(scores)
        if not k or count < _ROWS_PER_SCORE:
            return None
        at = np.arange(count), self.truth[usable]
        logs, scores = np.log(weights[usable]), scores[:, usable]
        true = scores[:, at[0], at[1], None]
        low, high = true.min(axis=1, keepdims=True), true.max(axis=1, keepdims=True)
        scores = np.clip(scores, low, high) - true
        unit = np.sqrt(np.mean(scores**2, axis=(1, 2))) + 1e-300
        scores = scores / unit[:, None, None]
        bootstrap = rng.standard_exponential(count)

        def objective(tilt: Floats) -> Evaluation[Information]:
            own = log_softmax(logs + np.tensordot(tilt, scores, 1), axis=1)

            def derivatives() -> tuple[Floats, Information]:
                shares = np.exp(own)
                means = np.einsum("kij,ij->ki", scores, shares)
                centered = (scores - means[..., None]).reshape(k, -1).T
                each = (shares * bootstrap[:, None]).ravel()
                return -means @ bootstrap - tilt, DenseInformation.of_rows(
                    centered, each, np.ones(k)
                )

            return float(bootstrap @ own[at] - tilt @ tilt / 2), derivatives

        return Tilt(
            self.counts, maximize(objective, np.zeros(k), tolerance=0.1).mode / unit, low, high
        )
