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
from scipy.stats import rankdata

from supermice.arrays import Floats, Ints, indicators
from supermice.engine.sampler.constraints import allowed
from supermice.engine.sampler.drawing import Sampler
from supermice.engine.smcfcs.candidates import Candidates, propose
from supermice.engine.smcfcs.equation import EquationSampler
from supermice.engine.smcfcs.influence import Influence
from supermice.formula.shifts import Shifted
from supermice.numerics.cox import RiskSets, fit_cox
from supermice.numerics.logistic import fit_logistic
from supermice.numerics.summaries import effective_size, standardized

#: So many observed values are hidden for each missing one, and get so many candidates.
_HIDDEN, _CANDIDATES = 3, 8
#: Each score takes so many hidden values, and an estimator has at most so many scores.
_ROWS_PER_SCORE, _MOST_SCORES = 25, 20
#: No row's odds exceed this quantile of them.
_CAPPED_AT = 0.95
#: Of the tilt for a score in standard units. Where few rows resemble the missing ones, it leaves
#: the working model nearly as it is.
_PRIOR_SD = 0.25


def _scores(pool: Candidates, influences: Sequence[tuple[int, Influence]]) -> Floats:
    """Stack the scores of some equations, by their numbers, as ``(scores, rows, size)``."""
    blocks = (own(pool.in_equation(j)) for j, own in influences)
    return np.concatenate([np.empty((0, *pool.values.shape)), *blocks])


def _odds(pool: Candidates, missing: Ints, equations: Sequence[EquationSampler]) -> Floats:
    """Give the odds that a row like each of the pool's is missing, by a logit on all the rest.

    They add up to the effective number of rows.
    """
    rows, blocks = np.r_[pool.rows, missing], []
    for j, equation in enumerate(equations):
        moving = {int(column) for own in pool.in_equation(j) for column in own.columns}
        kept = [k for k in range(1, len(equation.design)) if k not in moving]
        ranks = rankdata(np.nan_to_num(equation.response["y"][rows]))
        blocks += [equation.design[kept][:, rows], standardized(ranks)[0]]
    X, count = np.vstack(blocks).T, len(pool.rows)
    model = fit_logistic(
        np.repeat([0.0, 1.0], [count, len(missing)]), X, 2, penalty=5.0, tolerance=1
    )
    seen, lacking = model.probabilities(X[:count]).T
    odds = lacking / (seen + 1e-12)
    odds = np.minimum(odds, np.quantile(odds, _CAPPED_AT))
    return odds / odds.sum() * effective_size(odds)


@dataclass(frozen=True, eq=False)
class Tilt:
    """The coefficient of each score, and its range at the true values.

    The tilt ends there. Beyond, it could outweigh the likelihood of an absurd candidate.
    """

    influences: Sequence[tuple[int, Influence]]
    coefficients: Floats
    low: Floats
    high: Floats

    def __call__(self, pool: Candidates) -> Floats:
        scores = np.clip(_scores(pool, self.influences), self.low, self.high)
        return np.tensordot(self.coefficients, scores, 1)


@dataclass(frozen=True, eq=False)
class Hidden:
    """Candidates for observed cells.

    Attributes
    ----------
    truth : ndarray
        The place of each true value among its candidates.
    count : int
        The number of scores of each estimator.
    odds : ndarray
        Those of being missing, which make the rows stand for the missing ones.
    """

    pool: Candidates
    truth: Ints
    count: int
    odds: Floats

    @classmethod
    def of(
        cls, samplers: Sequence[Sampler], equations: Sequence[EquationSampler], rng: Generator
    ) -> "Hidden | None":
        """Hide some of the rows from which each fit has learned, if they keep its bounds.

        An outcome that is computed from the covariate would not be hidden with it.
        """
        specified = [each.equation for each in equations]
        n_scored = sum(len(each.estimators) for each in specified)
        if not n_scored or any("log_jacobian" in each.response for each in specified):
            return None
        state, step = copy(samplers[0].state), samplers[0].step
        known = np.any([each.known for each in equations], axis=0)
        # Through a lag, a row bears on the outcomes of other waves.
        known |= any(isinstance(each, Shifted) for each in step.derived.values())
        rows = np.flatnonzero(free := state.table.seen(step.name) & known)
        state.table = state.table.hiding(step.name, rows, step.derived)
        if step.is_constrained:
            free[rows] = allowed(state, step, rows, state.values[step.name][rows, None])[:, 0]
        chosen = []
        for fitted in (sampler.fitted for sampler in samplers):
            own = rng.permutation(fitted.training[free[fitted.training]])
            chosen.append(np.sort(own[: _HIDDEN * len(fitted.rows)]))
            free[chosen[-1]] = False
        rows, missing = np.concatenate(chosen), step.rows[known[step.rows]]
        count = min(len(rows) // _ROWS_PER_SCORE // n_scored, _MOST_SCORES)
        if not (count and len(missing)):
            return None
        samplers = [
            replace(sampler, state=state, fitted=replace(sampler.fitted, rows=own))
            for sampler, own in zip(samplers, chosen, strict=True)
        ]
        pool = propose(samplers, specified, rows, _CANDIDATES, rng)
        if step.rules:  # A value that its row's other cells give away shows nothing of the draws.
            others = ~np.isclose(pool.values, state.values[step.name][pool.rows, None], 1e-6, 0)
            pool = pool.only(np.asarray((pool.prior * others).any(axis=1)))
            if len(pool.rows) < _ROWS_PER_SCORE:
                return None
        truth = (pool.values == state.values[step.name][pool.rows, None]).argmax(axis=1)
        return cls(pool, truth, count, _odds(pool, missing, equations))

    def draw_tilt(self, equations: Sequence[EquationSampler], rng: Generator) -> Tilt | None:
        """Draw the tilt by the Bayesian bootstrap, unless the rows are too few."""
        influences = [
            (j, Influence.of(sampler, estimator, tried, self.count))
            for j, sampler in enumerate(equations)
            if (tried := self.pool.in_equation(j))
            for estimator in sampler.equation.estimators
        ]
        weights, scores = self.pool.weigh(equations), _scores(self.pool, influences)
        usable = weights[np.arange(len(weights)), self.truth] > 0
        if not len(scores) or usable.sum() < _ROWS_PER_SCORE:
            return None
        scores, truth = scores[:, usable], self.truth[usable]
        true = scores[:, np.arange(len(truth)), truth, None]
        low, high = true.min(axis=1, keepdims=True), true.max(axis=1, keepdims=True)
        scores = np.clip(scores, low, high) - true
        # A score that these candidates hardly move may still move in the missing rows.
        unit = np.maximum(np.sqrt(np.mean(scores**2, axis=(1, 2))), true.std(axis=(1, 2)) / 10)
        unit[unit == 0] = np.inf
        rows = self.odds[usable] * rng.standard_exponential(len(truth))
        center = rng.normal(0, _PRIOR_SD, len(scores))
        offsets, standard = np.log(weights[usable]), scores / unit[:, None, None]
        tilt = _conditional_logit(offsets, standard, truth, rows, center)
        return Tilt(influences, tilt / unit, low, high)


def _conditional_logit(
    offsets: Floats, X: Floats, chosen: Ints, weights: Floats, center: Floats
) -> Floats:
    """Give the posterior mode. `X` is ``(columns, rows, choices)``, and zero at the `chosen`."""
    count, size = offsets.shape
    rows = np.repeat(np.arange(count, dtype=float), size)
    sets = RiskSets.of_choices(rows, indicators(chosen, size).ravel() > 0)
    D = X.reshape(len(X), -1).T
    fit = fit_cox(
        sets,
        D,
        np.full(len(X), _PRIOR_SD**-2),
        offset=offsets.ravel() + D @ center,
        near=-center,
        tolerance=0.1,
        multiples=np.repeat(weights, size),
    )
    return center + fit.mode
