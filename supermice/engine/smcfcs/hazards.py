"""The outcome model of a Cox analysis: a proportional hazard for every way of leaving."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from scipy.special import exprel

from supermice.arrays import Bools, Floats, Ints
from supermice.engine.smcfcs.outcome_model import (
    DesignPrior,
    DrawnOutcomeModel,
    OutcomeArrays,
    OutcomeModel,
)
from supermice.engine.smcfcs.strata import PiecewiseBaseline
from supermice.engine.spec.terms import ALL, DesignTerm, Values
from supermice.numerics.cox import FollowUp, RiskSets, fit_cox

#: The code of the event that is analyzed, as in statsmodels.
EVENT = 1.0
#: A rarer cause gets no hazard of its own: the usual ten events for one coefficient.
_LEAST_EVENTS = 10
#: The slopes and the multiples of tied events are fitted in turn, unless those average below this.
_ROUNDS, _HARDLY_TIED = 3, 1.05

#: Gives the baseline hazard over each row's follow-up.
Baseline = Callable[[FollowUp], Floats]


def _follow_up(response: OutcomeArrays) -> FollowUp:
    roles = {role: response[role] for role in ("entry", "strata") if role in response}
    own = FollowUp(response["y"], **roles)
    return FollowUp(*np.broadcast_arrays(*own))


def _baseline(
    sets: RiskSets, learned: FollowUp, risk: Floats, counts: Floats | None = None
) -> Baseline:
    """Cumulate the hazard's steps. An unlearned stratum gets the pooled hazard."""
    steps = sets.steps(risk, counts)

    def hazard(at: FollowUp) -> Floats:
        own = sets.accumulate(steps, at)
        if not (is_new := ~np.isin(at.strata, learned.strata)).any():
            return own
        pooled = RiskSets(learned._replace(strata=0.0), sets.events)
        return np.where(is_new, pooled.hazard(risk, at._replace(strata=0.0)), own)

    return hazard


def common_causes(cause: Floats) -> tuple[float, ...]:
    """List the analyzed event, and then the other causes that are common enough for a hazard."""
    codes, counts = np.unique(cause, return_counts=True)
    return EVENT, *codes[(counts >= _LEAST_EVENTS) & (codes != EVENT)].tolist()


@dataclass(frozen=True)
class Hazards(OutcomeModel):
    """Cause-specific hazards, with baselines that are drawn around Breslow's.

    Each step is a gamma variable. Averaged over those, the likelihood is Cox's partial one, which
    holds in strata as small as pairs.

    A row's likelihood is the product over the causes k of ``exp(-H_k(t) exp(eta_k))``, times
    ``exp(eta_k)`` for its own cause (Bartlett and Taylor 2016). Censoring counts as a cause,
    since an analysis of one cause codes the competing ones as censored. Tied events lie anywhere in
    an interval, and have the chance ``1 - exp(-h exp(eta))`` of its step h.

    If the `strata_move` with the imputations, the baselines are piecewise constant instead.
    """

    causes: tuple[float, ...]
    strata_move: bool = False

    def _as_times(self, response: OutcomeArrays) -> OutcomeArrays:
        return response

    def _at_risk(self, response: OutcomeArrays, k: int) -> FollowUp:
        """Give the follow-up for a cause. At a shared time, the causes come in their order."""
        own, is_gone = _follow_up(response), np.isin(response["cause"], self.causes[:k])
        return own._replace(time=np.where(is_gone, np.nextafter(own.time, -np.inf), own.time))

    def draw(
        self,
        response: OutcomeArrays,
        D: Floats,
        design_prior: DesignPrior,
        near: Floats | None,
        rng: Generator,
    ) -> DrawnOutcomeModel:
        response = self._as_times(response)
        X = D[:, 1:]  # The baseline absorbs the intercept.
        modes, slopes, baselines, smooth = [], [], {}, {}
        for k, cause in enumerate(self.causes):
            follow_up = self._at_risk(response, k)
            sets = RiskSets(follow_up, response["cause"] == cause)
            offset = response.get("offset", 0.0) if cause == EVENT else 0.0
            mode = np.zeros(X.shape[1]) if near is None else near[k]
            for _ in range(_ROUNDS):
                multiples = sets.multiples(np.exp(X @ mode + offset))
                posterior = fit_cox(
                    sets,
                    X,
                    design_prior.precision[1:],
                    offset=offset,
                    near=mode,
                    tolerance=design_prior.tolerance,
                    multiples=multiples,
                )
                mode = posterior.mode
                if multiples[sets.events].sum() <= _HARDLY_TIED * sets.counts.sum():
                    break
            modes.append(mode)
            slopes.append(design_prior.draw_without_intercept(posterior, rng)[1])
            risk = np.exp(D @ slopes[-1] + offset)
            if self.strata_move and sets.events.any():
                smooth[k] = PiecewiseBaseline(follow_up, sets.events, risk, rng)
                continue
            events = sets.multiples(risk)[sets.events]
            counts = rng.standard_gamma(np.bincount(sets.event_times, events))
            shared = sets.counts > 1
            tied = _baseline(sets, follow_up, risk, counts * shared) if shared.any() else None
            baselines[k] = _baseline(sets, follow_up, risk, counts), tied

        def log(response: OutcomeArrays, eta: Floats) -> Floats:
            follow_up = _follow_up(response := self._as_times(response))
            total = np.where(follow_up.entry > follow_up.time, -np.inf, np.zeros(eta.shape[1:]))
            for k, cause in enumerate(self.causes):
                own = eta[k] + (response.get("offset", 0.0) if cause == EVENT else 0.0)
                at, risk = self._at_risk(response, k), np.exp(own)
                is_own = response["cause"] == cause
                if k in smooth:
                    total += smooth[k].log_likelihood(at, is_own, own)
                    continue
                hazard, tied = baselines[k]
                total += is_own * own - hazard(at) * risk
                if tied and (steps := is_own * tied(at._replace(entry=at.time))).any():
                    total += steps * risk + np.log(exprel(-steps * risk))
            return total

        return DrawnOutcomeModel(np.array(slopes), log, np.array(modes))


@dataclass(frozen=True)
class MatchedSets(Hazards):
    """The conditional logit of one case in each stratum. It is Cox's model with a single time."""

    causes: tuple[float, ...] = (EVENT,)

    def _as_times(self, response: OutcomeArrays) -> OutcomeArrays:
        return {
            **response,
            "y": np.ones_like(response["y"]),
            "cause": np.where(response["y"] > 0, EVENT, 0.0),
        }

    def conditional_log(self, response: OutcomeArrays, eta: Floats) -> Floats:
        """Give each case the log likelihood of its set, where the rows are whole sets."""
        eta = eta + response.get("offset", 0.0)
        sets = RiskSets.of_choices(response["strata"], response["y"] > 0)
        log = np.zeros(len(eta))
        log[sets.events] = sets.log_partial(eta)
        return log


@dataclass(frozen=True, eq=False)
class CumulativeHazards(DesignTerm):
    """The Nelson-Aalen hazard of each cause at a row's time. It is not for candidates.

    A covariate's mean or log odds is nearly linear in it (White and Royston 2009).
    """

    response: Mapping[str, DesignTerm]
    causes: tuple[float, ...]
    learn: Bools

    @classmethod
    def of(
        cls, response: Mapping[str, DesignTerm], causes: tuple[float, ...], learn: Bools
    ) -> "CumulativeHazards":
        columns = tuple(dict.fromkeys(name for term in response.values() for name in term.columns))
        labels = tuple(f"hazard of {columns} {cause}" for cause in causes)
        return cls("the cumulative hazard", columns, labels, response, causes, learn)

    def __call__(self, values: Values, rows: Ints | slice = ALL) -> Floats:
        response = {key: term(values)[0] for key, term in self.response.items()}
        learned = {key: own[self.learn] for key, own in response.items()}
        known, at, risk = _follow_up(learned), _follow_up(response), np.ones(self.learn.sum())
        sets = (RiskSets(known, learned["cause"] == cause) for cause in self.causes)
        return np.array([_baseline(own, known, risk)(at) for own in sets])
