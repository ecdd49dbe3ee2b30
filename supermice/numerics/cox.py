"""Proportional hazards regression with ties, strata, weights and late entry."""

from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import exprel

from supermice.arrays import Bools, Floats, Ints, copy_numbers
from supermice.numerics.newton import DenseInformation, Evaluation, Information, Posterior, maximize
from supermice.numerics.summaries import group_sums

#: Rounds between the tied events' multiples and the hazard's steps, at given relative risks.
_EM_STEPS = 20


class FollowUp(NamedTuple):
    """When each row leaves and enters observation, and the code of its stratum."""

    time: Floats
    entry: Floats | float = -np.inf
    strata: Floats | float = 0.0

    @classmethod
    def of(cls, time: Floats, entry: Any, strata: Any) -> "FollowUp":
        """Take the entry times and the labels of the strata, either of which may be None."""
        return cls(
            time,
            -np.inf if entry is None else np.asarray(entry, dtype=float),
            0.0 if strata is None else pd.factorize(strata)[0].astype(float),
        )


class RiskSets:
    """Sums over the rows at risk at each event time of each stratum.

    Attributes
    ----------
    events : array of bool
    counts : ndarray
        The number of events at each event time.
    """

    @classmethod
    def of_choices(cls, sets: Floats, chosen: Bools) -> "RiskSets":
        """Give those of a conditional logit: one time, and a stratum for each of the `sets`."""
        return cls(FollowUp(np.ones(len(sets)), strata=sets), chosen)

    def __init__(self, follow_up: FollowUp, events: Bools) -> None:
        self._times, self.events = np.unique(follow_up.time), events
        ends = self._key(follow_up, follow_up.time, "right")
        self._keys, self.counts = np.unique(ends[events], return_counts=True)
        self._first, self._last = self._span(follow_up)

    def _key(
        self, follow_up: FollowUp, at: Floats | float, side: Literal["left", "right"]
    ) -> Floats:
        ranks = np.searchsorted(self._times, np.broadcast_to(at, follow_up.time.shape), side)
        return np.asarray(follow_up.strata * (len(self._times) + 1) + ranks, dtype=float)

    def _span(self, follow_up: FollowUp) -> tuple[Ints, Ints]:
        """Give, for each row, the range of the event times at which it is at risk."""
        first = np.searchsorted(self._keys, self._key(follow_up, follow_up.entry, "left"), "right")
        last = np.searchsorted(self._keys, self._key(follow_up, follow_up.time, "right"), "right")
        return first, last

    def total(self, values: Floats) -> Floats:
        """Sum the values of the rows at risk at each event time."""
        size = len(self._keys) + 1
        steps = np.bincount(self._last, values, size) - np.bincount(self._first, values, size)
        return np.cumsum(steps[::-1])[::-1][1:]

    def total_risk(self, risk: Floats) -> Floats:
        """Give `total` of relative risks, kept positive where its differences have cancelled."""
        return np.maximum(self.total(risk), 1e-12 * risk.max())

    def steps(self, risk: Floats, counts: Floats | None = None) -> Floats:
        """Give the steps of Breslow's baseline hazard, for the events or for drawn `counts`."""
        return (self.counts if counts is None else counts) / self.total_risk(risk)

    def hazard(self, risk: Floats, follow_up: FollowUp | None = None) -> Floats:
        """Cumulate the `steps` over each row's follow-up, or over another."""
        return self.accumulate(self.steps(risk), follow_up)

    def multiples(self, risk: Floats) -> Floats:
        """Give how many events each tied one stands for, if the times are grouped; or else 1.

        In an interval, a Poisson process would have gone on after its first event. With those
        counts, Breslow's likelihood is an EM step for Prentice and Gloeckler's (1978).
        """
        times, multiples = self.event_times, np.ones(len(risk))
        shares = (self.counts > 1)[times] * risk[self.events] / self.total_risk(risk)[times]
        for _ in range(_EM_STEPS if shares.any() else 0):
            expected = np.bincount(times, multiples[self.events])[times] * shares
            multiples[self.events] = 1 / exprel(-expected)
        return multiples

    def log_partial(self, eta: Floats) -> Floats:
        """Give each event's term of Breslow's log partial likelihood."""
        eta = eta - eta.max()
        return eta[self.events] - np.log(self.total_risk(np.exp(eta)))[self.event_times]

    def accumulate(self, steps: Floats, follow_up: FollowUp | None = None) -> Floats:
        """Sum the `steps` of the event times over each row's follow-up, or over another."""
        first, last = (self._first, self._last) if follow_up is None else self._span(follow_up)
        cumulative = np.insert(np.cumsum(steps, axis=0), 0, 0, axis=0)
        return cumulative[last] - cumulative[first]

    @property
    def event_times(self) -> Ints:
        """The place of each event among the event times."""
        return self._last[self.events] - 1


class Derivatives:
    """Those of the weighted log partial likelihood (Binder 1992), at some relative risks.

    Each event is a step of the hazard. Under Efron's rule, tied events leave the risk set by
    degrees; under Breslow's, they all stay in it.
    """

    def __init__(
        self, sets: RiskSets, X: Floats, risk: Floats, weights: Floats, *, efron: bool = False
    ) -> None:
        times, counts, weighted = sets.event_times, sets.counts, weights * risk
        self._sets, self._X, self._risk, self._gone = sets, X, risk, None
        moments = [sets.total(weighted * column) for column in X.T]
        totals = np.column_stack([sets.total_risk(weighted), *moments])[times]
        if efron:
            self._gone = (copy_numbers(times) / counts[times])[:, None]
            tied = np.column_stack([weighted, weighted[:, None] * X])[sets.events]
            totals -= self._gone * group_sums(times, tied)[times]
        shares = (np.bincount(times, weights[sets.events]) / counts)[times, None]
        self._means, self._steps = totals[:, 1:] / totals[:, :1], shares / totals[:, :1]
        self._hazard = self._cumulated(self._steps)
        expected = weighted * self._hazard[:, 0]
        self.gradient = (weights * sets.events - expected) @ X
        self.information = (X.T * expected) @ X - (shares * self._means).T @ self._means

    def _cumulated(self, steps: Floats) -> Floats:
        """Sum the events' `steps` over each row's follow-up."""
        sets, times = self._sets, self._sets.event_times
        total = sets.accumulate(group_sums(times, steps))
        if self._gone is not None:
            total[sets.events] -= group_sums(times, self._gone * steps)[times]
        return total

    def scores(self) -> Floats:
        """Give each row's score residual. Their weighted sum is the gradient."""
        sets, X, times = self._sets, self._X, self._sets.event_times
        expected = X * self._hazard - self._cumulated(self._steps * self._means)
        scores = -self._risk[:, None] * expected
        means = group_sums(times, self._means) / sets.counts[:, None]
        scores[sets.events] += X[sets.events] - means[times]
        return scores


def fit_cox(
    sets: RiskSets,
    X: Floats,
    precision: Floats,
    *,
    offset: Floats | float = 0.0,
    near: Floats | None = None,
    tolerance: float = 1e-6,
    multiples: Floats | None = None,
) -> Posterior[Information]:
    """Maximize Breslow's log partial likelihood minus ``precision @ coef**2 / 2``.

    Each row's event counts as often as its `multiples` say.
    """
    weights = np.ones(len(X)) if multiples is None else multiples

    def objective(coef: Floats) -> Evaluation[Information]:
        eta = X @ coef + offset

        def derivatives() -> tuple[Floats, Information]:
            own = Derivatives(sets, X, np.exp(eta - eta.max()) / weights, weights)
            matrix = own.information + np.diag(precision)
            return own.gradient - precision * coef, DenseInformation(matrix)

        log = sets.log_partial(eta) @ weights[sets.events]
        return float(log - precision @ coef**2 / 2), derivatives

    return maximize(objective, np.zeros(X.shape[1]), tolerance, near)
