"""The outcome model of counts with excess zeros."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from scipy.special import expit, log_expit

from supermice.arrays import Floats
from supermice.engine.smcfcs.generalized import GLMOutcome
from supermice.engine.smcfcs.outcome_model import (
    DesignPrior,
    DrawnOutcomeModel,
    OutcomeArrays,
    draw_parameters,
)
from supermice.numerics.logistic import fit_logistic

#: Rounds of data augmentation, from an even split of the zeros.
_ROUNDS = 8


@dataclass(frozen=True)
class InflatedOutcome(GLMOutcome):
    """A count, or with a chance that is logistic in the same terms, a zero (Lambert 1992).

    Which zeros are structural is drawn in turn with the two models.
    """

    def draw(
        self,
        response: OutcomeArrays,
        D: Floats,
        design_prior: DesignPrior,
        near: Floats | None,
        rng: Generator,
    ) -> DrawnOutcomeModel:
        is_zero, log_odds = response["y"] == 0, np.zeros(len(D))
        for _ in range(_ROUNDS):
            structural = is_zero & (rng.random(len(D)) < expit(log_odds))
            rest = {role: values[~structural] for role, values in response.items()}
            counts = super().draw(rest, D[~structural], design_prior, near, rng)
            zeros = fit_logistic(1.0 * structural, D[:, 1:], 2, penalty=design_prior.precision[1:])
            gamma = draw_parameters(zeros.posterior, design_prior.curves, design_prior.plain, rng)
            # At a zero, the log likelihood of a count lacks no constant.
            log_odds, near = (
                D @ gamma - counts.log(response, counts.coefficients @ D.T),
                counts.mode,
            )

        def log(response: OutcomeArrays, eta: Floats) -> Floats:
            as_count = log_expit(-eta[1]) + counts.log(response, eta[:1])
            return np.where(response["y"] == 0, np.logaddexp(log_expit(eta[1]), as_count), as_count)

        return DrawnOutcomeModel(np.vstack([counts.coefficients, gamma]), log, counts.mode)
