"""Baseline hazards that can weigh a row whose stratum is unknown.

Breslow's has steps only at a stratum's own events, so it would rule out any other row's event.
"""

import numpy as np
import pandas as pd
from numpy.random import Generator

from supermice.arrays import Bools, Floats, Ints
from supermice.numerics.cox import FollowUp, RiskSets
from supermice.numerics.factors import FreeFactors
from supermice.numerics.summaries import group_sums

#: The prior of a stratum's rate in a window is worth so many events. It is centered on hazards that
#: are proportional between the strata.
_PRIOR_EVENTS = 3.0


def _proportional_rates(counts: Floats, exposures: Floats, rng: Generator) -> Floats:
    """Draw a table's rates as a row's factor times a column's. Each row gets half an event more."""
    y = counts + 0.5 * exposures / exposures.sum(axis=1, keepdims=True)
    ways = [own.ravel() for own in np.indices(y.shape)]
    model = FreeFactors(y.ravel(), ways, np.ones(y.size))
    rows, columns = model.draw(np.log(exposures).ravel(), rng)
    return np.exp(rows[:-1, None] + columns[:-1])


class PiecewiseBaseline:
    """Drawn rates for each stratum in a few windows of time, which share the events evenly.

    Time is measured by the Nelson-Aalen hazard of all the rows, on which rates change slowly.
    """

    def __init__(self, learned: FollowUp, events: Bools, risk: Floats, rng: Generator) -> None:
        self._pooled = RiskSets(learned._replace(strata=0.0), events)
        self._steps = self._pooled.steps(np.ones(len(risk)))
        times = self._clock(learned.time[events])
        shares = np.linspace(0, 1, int(np.cbrt(len(times))) + 2)[1:-1]
        inner = np.unique(np.quantile(times, shares, method="lower"))
        self._edges = np.r_[0, inner[inner < times.max()], times.max()]
        codes, self._strata = pd.factorize(learned.strata)
        size = len(self._strata)
        in_window = np.eye(len(self._edges) - 1)[self._window(learned.time)]
        counts = group_sums(codes, in_window, events.astype(float), size)
        exposures = group_sums(codes, self._exposures(learned), risk, size)
        exposures += 1e-12 * exposures.max()
        prior = _PRIOR_EVENTS / _proportional_rates(counts, exposures, rng)
        rates = rng.standard_gamma(counts + _PRIOR_EVENTS) / (exposures + prior)
        # A stratum that has no learned row takes the last, which is that of all the rows.
        self._rates = np.vstack([rates, counts.sum(axis=0) / exposures.sum(axis=0)])

    def _clock(self, time: Floats) -> Floats:
        return self._pooled.accumulate(self._steps, FollowUp(time))

    def _window(self, time: Floats) -> Ints:
        return np.searchsorted(self._edges[1:-1], self._clock(time))

    def _exposures(self, at: FollowUp) -> Floats:
        ends = self._clock(at.time)
        starts = ends - self._pooled.accumulate(self._steps, at._replace(strata=0.0))
        low, high = (
            np.clip(own[..., None], self._edges[:-1], self._edges[1:]) for own in (starts, ends)
        )
        return high - low

    def log_likelihood(self, at: FollowUp, events: Bools, eta: Floats) -> Floats:
        """Give that of some follow-up, at the log relative risks `eta`."""
        places = pd.Index(self._strata).get_indexer(np.ravel(at.strata)).reshape(at.time.shape)
        hazard = np.sum(self._rates[places] * self._exposures(at), axis=-1)
        rate = self._rates[places, self._window(at.time)]
        return events * (np.log(rate + 1e-300) + eta) - hazard * np.exp(eta)
