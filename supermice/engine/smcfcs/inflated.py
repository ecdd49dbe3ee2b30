"""The outcome model of counts with excess zeros."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from scipy.special import expit, log_expit, ndtr

from supermice.arrays import Bools, Floats
from supermice.columns.lattice import count_unit
from supermice.engine.smcfcs.outcome_model import (
    TEST_LEVEL,
    DesignPrior,
    DrawnOutcomeModel,
    OutcomeArrays,
    OutcomeModel,
    draw_parameters,
)
from supermice.numerics.logistic import fit_logistic

#: Rounds of data augmentation, from an even split of the zeros.
_ROUNDS = 8
#: This joins each chance of a zero, so that no single row decides the test.
_LEAST_CHANCE = 0.1


@dataclass(frozen=True)
class InflatedOutcome(OutcomeModel):
    """A count, or with a chance that is logistic in the same terms, a zero (Lambert 1992).

    Which zeros are structural is drawn in turn with the two models. Unless the analysis states
    them, there are such zeros, and their chance varies, only if the data ask for it.
    """

    counts: OutcomeModel
    is_stated: bool = True

    def draw(
        self,
        response: OutcomeArrays,
        D: Floats,
        design_prior: DesignPrior,
        near: Floats | None,
        rng: Generator,
    ) -> DrawnOutcomeModel:
        unit = count_unit(response["y"]) if self.is_stated else None
        response = _in_counts(response, unit)
        is_zero, log_odds = response["y"] == 0, np.zeros(len(D))
        curves = design_prior.curves if self.is_stated else [np.arange(1, D.shape[1])]
        if not self.is_stated:
            counts = self.counts.draw(response, D, design_prior, near, rng)
            if not _are_in_excess(is_zero, np.exp(_log_zero(counts, response, D))):
                return counts
        for _ in range(_ROUNDS):
            structural = is_zero & (rng.random(len(D)) < expit(log_odds))
            rest = {role: values[~structural] for role, values in response.items()}
            counts = self.counts.draw(rest, D[~structural], design_prior, near, rng)
            zeros = fit_logistic(1.0 * structural, D[:, 1:], 2, penalty=design_prior.precision[1:])
            gamma = draw_parameters(zeros.posterior, curves, design_prior.plain, rng)
            log_odds, near = D @ gamma - _log_zero(counts, response, D), counts.mode

        def log(response: OutcomeArrays, eta: Floats) -> Floats:
            as_count = log_expit(-eta[1]) + counts.log(_in_counts(response, unit), eta[:1])
            return np.where(response["y"] == 0, np.logaddexp(log_expit(eta[1]), as_count), as_count)

        return DrawnOutcomeModel(np.vstack([counts.coefficients, gamma]), log, counts.mode)


def _in_counts(response: OutcomeArrays, unit: float | None) -> OutcomeArrays:
    """Count the outcome in steps of any `unit`. A GLM gives only a count a chance of being zero."""
    return {**response, "y": np.abs(np.ceil(response["y"] / unit - 1e-6))} if unit else response


def _log_zero(counts: DrawnOutcomeModel, response: OutcomeArrays, D: Floats) -> Floats:
    """Give each row's log chance of a zero, at which a count's log likelihood lacks no constant."""
    return counts.log({**response, "y": np.zeros(len(D))}, counts.coefficients @ D.T)


def _are_in_excess(is_zero: Bools, chances: Floats) -> bool:
    """Test for more zeros than their `chances` allow, by the score (van den Broek 1995)."""
    weights = 1 / (chances + _LEAST_CHANCE)
    spread = np.sqrt(1 + weights**2 @ (chances * (1 - chances)))
    return bool(ndtr(weights @ (chances - is_zero) / spread) < TEST_LEVEL)
