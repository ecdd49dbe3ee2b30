"""Draw a covariate compatibly with the analysis model.

A missing covariate has the density p(x | other covariates) p(outcome | x, other covariates)
(Bartlett, Seaman, White and Carpenter 2015). The column's own method, fitted without the outcome,
proposes candidates. One of them, or the current value, is picked by the outcome's likelihood.
"""

from collections.abc import Hashable
from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator

from supermice.arrays import Bools, Floats, Ints
from supermice.columns import Labels
from supermice.engine.sampler import likelihoods
from supermice.engine.sampler.constraints import allowed
from supermice.engine.sampler.design import Designs
from supermice.engine.sampler.drawing import Sampler, log_odds_shifts, shifted
from supermice.engine.sampler.fitting import Fitted
from supermice.engine.sampler.likelihoods import Likelihood, Response, Terms
from supermice.engine.sampler.outcome_design import OutcomeDesign
from supermice.engine.spec.plan import Outcome, Plan, Predictors, Step
from supermice.methods.base import draw_classes
from supermice.methods.cluster_effects import draw_mean_effects

N_CANDIDATES = 16
#: The share of rows that get more candidates, and how many. Their outcomes call for a value that
#: is rare in the covariate model, and such rows weigh most in the analysis.
HARD_SHARE = 0.1
N_HARD_CANDIDATES = 160
#: The outcome model is cheap beside the covariate's, so it is drawn this often for each proposal.
N_SWEEPS = 4


def without_delta(step: Step) -> Step:
    """Give the step as it would be under missing at random."""
    return replace(step, imputer=replace(step.imputer, delta=None))


@dataclass(frozen=True)
class _Pool:
    """Candidates for some rows, ``(rows, size)``, with their weights before the outcome is seen.

    Attributes
    ----------
    columns, tried
        The design columns that depend on the covariate, and their values for each candidate.
    """

    rows: Ints
    candidates: Floats
    prior: Floats
    columns: Ints
    tried: Floats

    def only(self, keep: Bools) -> "_Pool":
        rows, candidates, prior = self.rows[keep], self.candidates[keep], self.prior[keep]
        return _Pool(rows, candidates, prior, self.columns, self.tried[:, keep])

    def weigh(self, model: Likelihood, design: Floats, response: Response, known: Bools) -> Floats:
        """Multiply the prior by the likelihood, in the rows that have an outcome."""
        others = design[:, self.rows]
        others[self.columns] = 0
        eta = np.tensordot(model.coefficients[:, self.columns], self.tried, 1)
        eta += (model.coefficients @ others)[:, :, None]
        log = model.log({key: values[self.rows, None] for key, values in response.items()}, eta)
        log[(self.prior == 0) | np.isnan(log)] = -np.inf
        best = log.max(axis=1, keepdims=True)
        speaks = known[self.rows, None] & np.isfinite(best)
        return np.where(speaks, self.prior * np.exp(log - best), self.prior)


def _pick(weights: Floats, rng: Generator) -> tuple[Ints, Ints]:
    return np.arange(len(weights)), draw_classes(weights, rng)[:, 0].astype(np.intp)


class Compatible:
    """The outcome model of one chain, and the draws that it weighs.

    Attributes
    ----------
    fresh : bool
        True while the imputations are the ordinary ones, which understate curves and interactions.
        The outcome model then starts from the complete rows, and keeps to the analysis model.
    unshifted : dict
        The draws of each column with a delta, before the shift. Both models learn from imputed
        values, so the shift would otherwise grow from cycle to cycle.
    """

    def __init__(self, plan: Plan, outcome: Outcome, designs: Designs) -> None:
        if OutcomeDesign not in plan.cache:
            plan.cache[OutcomeDesign] = OutcomeDesign(plan, outcome)
        self._design: OutcomeDesign = plan.cache[OutcomeDesign]
        self._outcome, self._state, self._designs = outcome, designs.state, designs
        self._modes: dict[Hashable, Floats | None] = {}
        self.fresh = False
        self.unshifted: dict[Hashable, Floats] = {}

    def draw(self, step: Step, fits: list[Fitted], rng: Generator) -> None:
        """Draw a column's missing cells from the fits of its covariate model."""
        state, outcome, everything = self._state, self._outcome, np.arange(self._state.table.n_rows)
        assert step.auxiliaries is not None
        auxiliaries = self._designs[step.auxiliaries].matrix(everything).T
        design = np.vstack([self._design.current(state), auxiliaries])
        terms = self._design.terms(len(auxiliaries), self.fresh)
        # A term may not be defined yet, such as the logarithm of a negative ordinary draw.
        learn = outcome.rows[np.isfinite(design[:, outcome.rows]).all(axis=0)]
        design[~np.isfinite(design)] = 0
        complete = learn[outcome.complete[learn]]
        response = {
            key: self._designs[v].matrix(everything)[:, 0] if isinstance(v, Predictors) else v
            for key, v in outcome.response.items()
        }
        pools = [self._pool(step, fits, step.rows, N_CANDIDATES, rng)]
        model, offset = None, response.get("offset", np.zeros(len(everything)))
        for sweep in range(N_SWEEPS):
            start = self.fresh and not sweep and len(complete) >= 10 * len(design)
            rows = complete if start else learn
            if outcome.clusters is not None:
                y, D = (response["y"] - offset)[rows], design[:, rows].T
                beta = model.coefficients[0] if model else np.linalg.lstsq(D, y, rcond=None)[0]
                effects = draw_mean_effects(y - D @ beta, outcome.clusters[rows], rng)
                response["offset"] = offset + effects(outcome.clusters)[:, 0]
            with np.errstate(all="ignore"):
                learnt = {key: values[rows] for key, values in response.items()}
                model = self._draw_model(step.name, learnt, design[:, rows].T, terms, rng)
                weights = [pool.weigh(model, design, response, outcome.known) for pool in pools]
                if not sweep and state.table.columns[step.name].kind == "numeric":
                    pools = self._widen(step, fits, pools[0], weights[0], rng)
                    weights = [pool.weigh(model, design, response, outcome.known) for pool in pools]
            for pool, own in zip(pools, weights, strict=True):
                picked = _pick(own, rng)
                design[np.ix_(pool.columns, pool.rows)] = pool.tried[(slice(None), *picked)]
                state.write(step.name, pool.rows, pool.candidates[picked])
        self.fresh = False
        if step.imputer.delta is not None:
            self.unshifted[step.name] = state.values[step.name][step.rows]
            for pool, own in zip(pools, weights, strict=True):
                self._shift(step, pool, own, rng)

    def _widen(
        self, step: Step, fits: list[Fitted], pool: _Pool, weights: Floats, rng: Generator
    ) -> list[_Pool]:
        """Give more candidates to the rows whose weight is on the fewest."""
        effective = weights.sum(axis=1) ** 2 / (weights**2).sum(axis=1)
        hard = effective < np.quantile(effective, HARD_SHARE)
        if not hard.any():
            return [pool]
        return [pool.only(~hard), self._pool(step, fits, pool.rows[hard], N_HARD_CANDIDATES, rng)]

    def _pool(self, step: Step, fits: list[Fitted], rows: Ints, size: int, rng: Generator) -> _Pool:
        shares = [(f, own) for f in fits if len(own := f.rows[np.isin(f.rows, rows, kind="table")])]
        proposed = [self._propose(without_delta(step), *share, size, rng) for share in shares]
        candidates, prior = (np.concatenate(side) for side in zip(*proposed, strict=True))
        rows = np.concatenate([own for _, own in shares])
        columns, tried = self._design.tried(self._state, step.name, rows, candidates)
        defined = np.isfinite(tried).all(axis=0)
        if not defined.all():
            tried[:, ~defined] = 0
            prior[~defined & (prior * defined).any(axis=1, keepdims=True)] = 0
        return _Pool(rows, candidates, prior, columns, tried)

    def _propose(
        self, step: Step, fitted: Fitted, rows: Ints, size: int, rng: Generator
    ) -> tuple[Floats, Floats]:
        """Give each row's candidates and their prior weights: every level, or `size` draws."""
        sampler = Sampler(self._state, self._designs, step, fitted)
        if isinstance(sampler.column, Labels):
            prior = sampler.probabilities(rows, rng)
            return np.tile(np.arange(prior.shape[1], dtype=float), (len(rows), 1)), prior
        # With the current value among them, any number of candidates makes an exact Gibbs step.
        current = self._state.values[step.name][rows]
        candidates = np.column_stack([current, sampler.candidates(rows, rng, size)])
        if step.imputer.bounds is None:
            return candidates, np.ones(candidates.shape)
        fine = allowed(self._state, step, rows, candidates)
        if not fine[:, 0].all():
            candidates[~fine[:, 0], 0] = sampler.draw(rows[~fine[:, 0]], rng)
            fine[:, 0] = True
        return candidates, fine.astype(float)

    def _draw_model(
        self, name: Hashable, response: Response, D: Floats, terms: Terms, rng: Generator
    ) -> Likelihood:
        family, start = self._outcome.family, self._modes.get(name)
        if family == "linear":
            return likelihoods.linear(response, D, terms, rng)
        if family == "cox":
            model = likelihoods.cox(response, D, terms, start, rng)
        else:
            model = likelihoods.glm(family, response, D, terms, start, rng)
        self._modes[name] = model.mode
        return model

    def _shift(self, step: Step, pool: _Pool, weights: Floats, rng: Generator) -> None:
        state, delta, values = self._state, step.imputer.delta, pool.candidates
        column = state.table.columns[step.name]
        assert delta is not None
        if isinstance(column, Labels):
            shifts = log_odds_shifts(column, delta)
            weights = weights * np.exp(shifts - shifts.max())
        else:
            values = shifted(column, values, delta, rng)
            weights = weights * allowed(state, step, pool.rows, values)
        possible = weights.any(axis=1)
        state.write(step.name, pool.rows[possible], values[_pick(weights, rng)][possible])
