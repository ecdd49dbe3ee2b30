"""Draw a covariate compatibly with the analysis model.

A missing covariate has the density p(x | other covariates) p(outcome | x, other covariates)
(Bartlett, Seaman, White and Carpenter 2015). The column's own method, fitted without the outcome,
proposes candidates. One of them, or the current value, is picked by the outcome's likelihood.
"""

from collections.abc import Hashable
from dataclasses import replace

import numpy as np
from numpy.random import Generator

from supermice.arrays import Floats, Ints
from supermice.columns import Labels
from supermice.engine.sampling import likelihoods
from supermice.engine.sampling.constraints import allowed
from supermice.engine.sampling.design import Designs
from supermice.engine.sampling.drawing import Sampler, log_odds_shifts, shifted
from supermice.engine.sampling.fitting import Fitted
from supermice.engine.sampling.likelihoods import Likelihood, Response
from supermice.engine.sampling.outcome_design import OutcomeDesign
from supermice.engine.sampling.state import State
from supermice.engine.spec.plan import Outcome, Plan, Predictors, Step
from supermice.methods.base import draw_classes

N_CANDIDATES = 40
#: The outcome model is cheap beside the covariate's, so it is drawn this often for each proposal.
N_SWEEPS = 3
_AUXILIARY_PENALTY = 1.0


def without_delta(step: Step) -> Step:
    """Give the step as it would be under missing at random."""
    return replace(step, imputer=replace(step.imputer, delta=None))


class Compatible:
    """The outcome model of one chain, and the draws that it weighs.

    Attributes
    ----------
    unshifted : dict
        The draws of each column with a delta, before the shift. Both models learn from imputed
        values, so the shift would otherwise grow from cycle to cycle.
    """

    def __init__(self, plan: Plan, outcome: Outcome, state: State, designs: Designs) -> None:
        if OutcomeDesign not in plan.cache:
            plan.cache[OutcomeDesign] = OutcomeDesign(plan, outcome)
        self._design: OutcomeDesign = plan.cache[OutcomeDesign]
        self._outcome, self._state, self._designs = outcome, state, designs
        self._modes: dict[Hashable, Floats | None] = {}
        self.unshifted: dict[Hashable, Floats] = {}

    def draw(self, step: Step, fits: list[Fitted], rng: Generator) -> None:
        """Draw a column's missing cells from the fits of its covariate model."""
        state, outcome, everything = self._state, self._outcome, np.arange(self._state.table.n_rows)
        rows = np.concatenate([fitted.rows for fitted in fits])
        pools = [self._pool(without_delta(step), fitted, rng) for fitted in fits]
        candidates, prior = (np.concatenate(side) for side in zip(*pools, strict=True))
        columns, tried = self._design.tried(state, step.name, rows, candidates)
        defined = np.isfinite(tried).all(axis=0)
        tried[:, ~defined] = 0
        prior[~defined & defined.any(axis=1, keepdims=True)] = 0
        assert step.auxiliaries is not None
        auxiliaries = self._designs[step.auxiliaries].matrix(everything).T
        design = np.vstack([self._design.current(state), auxiliaries])
        # Rows with a term that is not defined yet, such as the logarithm of a negative draw.
        learn = outcome.rows[np.isfinite(design[:, outcome.rows]).all(axis=0)]
        design[~np.isfinite(design)] = 0
        others = design[:, rows]
        others[columns] = 0
        response = {
            key: self._designs[v].matrix(everything)[:, 0] if isinstance(v, Predictors) else v
            for key, v in outcome.response.items()
        }
        learnt = {key: values[learn] for key, values in response.items()}
        own = {key: values[rows, None] for key, values in response.items()}
        for _ in range(N_SWEEPS):
            with np.errstate(all="ignore"):
                model = self._draw_model(step.name, learnt, design[:, learn].T, rng)
                eta = np.tensordot(model.coefficients[:, columns], tried, 1)
                log = model.log(own, eta + (model.coefficients @ others)[:, :, None])
                weights = _posterior(prior, log, outcome.known[rows])
            picked = np.arange(len(rows)), draw_classes(weights, rng)[:, 0].astype(np.intp)
            design[np.ix_(columns, rows)] = tried[(slice(None), *picked)]
        state.write(step.name, rows, candidates[picked])
        if step.imputer.delta is not None:
            self._shift(step, rows, candidates, weights, rng)

    def _pool(self, step: Step, fitted: Fitted, rng: Generator) -> tuple[Floats, Floats]:
        """Give each row's candidates and their prior weights."""
        state, rows = self._state, fitted.rows
        sampler = Sampler(state, self._designs, step, fitted)
        if isinstance(sampler.column, Labels):
            prior = sampler.probabilities(rows, rng)
            return np.tile(np.arange(prior.shape[1], dtype=float), (len(rows), 1)), prior
        # With the current value among them, any number of candidates makes an exact Gibbs step.
        fresh = sampler.candidates(rows, rng, N_CANDIDATES)
        candidates = np.column_stack([state.values[step.name][rows], fresh])
        if step.imputer.bounds is None:
            return candidates, np.ones(candidates.shape)
        fine = allowed(state, step, rows, candidates)
        if not fine[:, 0].all():
            candidates[~fine[:, 0], 0] = sampler.draw(rows[~fine[:, 0]], rng)
            fine[:, 0] = True
        return candidates, fine.astype(float)

    def _draw_model(
        self, name: Hashable, response: Response, D: Floats, rng: Generator
    ) -> Likelihood:
        family, own = self._outcome.family, self._design.penalty
        penalty = np.r_[own, np.full(D.shape[1] - len(own), _AUXILIARY_PENALTY)]
        if family == "linear":
            return likelihoods.linear(response, D, penalty, len(own), rng)
        # On a log scale, a coefficient far beyond 3 for each standard deviation is separation.
        penalty[1:] = np.maximum(penalty[1:], 0.1)
        if family == "cox":
            model = likelihoods.cox(response, D, penalty, self._modes.get(name), rng)
        else:
            model = likelihoods.glm(family, response, D, penalty, self._modes.get(name), rng)
        self._modes[name] = model.mode
        return model

    def _shift(
        self, step: Step, rows: Ints, candidates: Floats, weights: Floats, rng: Generator
    ) -> None:
        state, delta = self._state, step.imputer.delta
        column, drawn = state.table.columns[step.name], state.values[step.name][rows]
        assert delta is not None
        self.unshifted[step.name] = state.cells(step.name)
        if isinstance(column, Labels):
            shifts = log_odds_shifts(column, delta)
            values = draw_classes(weights * np.exp(shifts - shifts.max()), rng)[:, 0]
        else:
            moved = shifted(column, candidates, delta, rng)
            weights = weights * allowed(state, step, rows, moved)
            values = moved[np.arange(len(rows)), draw_classes(weights, rng)[:, 0].astype(np.intp)]
            values = np.where(weights.any(axis=1), values, drawn)
        state.write(step.name, rows, values)


def _posterior(prior: Floats, log: Floats, known: np.ndarray) -> Floats:
    """Weigh candidates by the likelihood, in the rows that have an outcome to speak for them."""
    log = np.where((prior > 0) & ~np.isnan(log), log, -np.inf)
    best = log.max(axis=1, keepdims=True)
    return np.where(known[:, None] & np.isfinite(best), prior * np.exp(log - best), prior)
