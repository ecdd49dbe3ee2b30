"""Proportional hazards regression with Breslow's handling of ties, strata and late entry."""

from typing import Literal, NamedTuple

import numpy as np

from supermice.arrays import Bools, Floats, Ints
from supermice.numerics.newton import DenseInformation, Evaluation, Information, Posterior, maximize


class FollowUp(NamedTuple):
    """When each row leaves and enters observation, and the code of its stratum."""

    time: Floats
    entry: Floats | float = -np.inf
    strata: Floats | float = 0.0


class RiskSets:
    """Sums over the rows at risk at each event time of each stratum.

    Attributes
    ----------
    events : array of bool
    counts : ndarray
        The number of events at each event time.
    """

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

    def hazard(self, risk: Floats, follow_up: FollowUp | None = None) -> Floats:
        """Give Breslow's baseline hazard, cumulated over each row's follow-up or another."""
        return self.accumulate(self.counts / self.total_risk(risk), follow_up)

    def accumulate(self, steps: Floats, follow_up: FollowUp | None = None) -> Floats:
        """Sum the `steps` of the event times over each row's follow-up, or over another."""
        first, last = (self._first, self._last) if follow_up is None else self._span(follow_up)
        cumulative = np.insert(np.cumsum(steps, axis=0), 0, 0, axis=0)
        return cumulative[last] - cumulative[first]

    @property
    def event_times(self) -> Ints:
        """The place of each event among the event times."""
        return self._last[self.events] - 1


def fit_cox(
    sets: RiskSets,
    X: Floats,
    precision: Floats,
    *,
    offset: Floats | float = 0.0,
    near: Floats | None = None,
    tolerance: float = 1e-6,
) -> Posterior[Information]:
    """Maximize the log partial likelihood minus ``precision @ coef**2 / 2``."""

    def objective(coef: Floats) -> Evaluation[Information]:
        eta = X @ coef + offset
        eta = eta - eta.max()
        risk = np.exp(eta)
        totals = sets.total_risk(risk)

        def derivatives() -> tuple[Floats, Information]:
            expected = risk * sets.hazard(risk)
            means = np.array([sets.total(risk * column) for column in X.T]) / totals
            matrix = (X.T * expected) @ X - (means * sets.counts) @ means.T + np.diag(precision)
            return (sets.events - expected) @ X - precision * coef, DenseInformation(matrix)

        value = eta[sets.events].sum() - sets.counts @ np.log(totals) - precision @ coef**2 / 2
        return value, derivatives

    return maximize(objective, np.zeros(X.shape[1]), tolerance, near)
