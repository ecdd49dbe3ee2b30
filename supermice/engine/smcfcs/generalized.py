"""Generalized linear, multinomial and ordinal outcome models."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.random import Generator
from scipy.special import log_softmax
from statsmodels.genmod import families

from supermice.arrays import Floats, class_codes
from supermice.columns.lattice import count_step
from supermice.engine.smcfcs.outcome_model import (
    DesignPrior,
    DrawnOutcomeModel,
    OutcomeArrays,
    OutcomeModel,
    by_weight,
    draw_dispersion,
    draw_parameters,
    draw_weight_power,
)
from supermice.numerics.glm import (
    count_family,
    estimate_alpha,
    fit_glm,
    null_dispersion,
    possible_means,
)
from supermice.numerics.logistic import class_scores, fit_logistic
from supermice.numerics.ordinal import fit_ordinal, log_probability


@dataclass(frozen=True)
class GLMOutcome(OutcomeModel):
    """The analysis's family and link.

    Counts may be overdispersed, as a negative binomial. Shares, rates and amounts have a
    dispersion, which follows the weights as far as the residuals show it.
    """

    family: families.Family

    def draw(
        self,
        response: OutcomeArrays,
        D: Floats,
        design_prior: DesignPrior,
        near: Floats | None,
        rng: Generator,
    ) -> DrawnOutcomeModel:
        family, y, offset = self.family, response["y"], response.get("offset", 0.0)
        link, level = family.link, np.mean(family.starting_mu(y), keepdims=True)
        binary = isinstance(family, families.Binomial) and np.isin(y, (0, 1)).all()
        counts = isinstance(family, families.Poisson | families.NegativeBinomial)
        counts = counts and count_step(y) == 1  # In other units, their variance is a multiple.
        # Log odds and logarithms have no units. Any other linear predictor is in the outcome's.
        unitless = isinstance(link, families.links.Logit | families.links.Log)
        unit = 1.0 if unitless else abs(link.deriv(level).item()) * y.std()
        fit = partial(
            fit_glm,
            y=y,
            design=D,
            precision=design_prior.precision / unit**2,
            offset=offset,
            tolerance=design_prior.tolerance,
        )
        dispersion = 1.0 if binary else null_dispersion(family, y)
        posterior = fit(family, weights=np.full(len(y), 1 / dispersion), near=near)
        power = 0.0
        if not binary:
            mean = possible_means(family, link.inverse(D @ posterior.mode + offset))
            mean = np.where(np.isnan(mean), level, mean)
            if counts:
                dispersion, family = 1.0, count_family(estimate_alpha(y, mean), link)
            else:
                pearson = (y - mean) / np.sqrt(family.variance(mean))
                power = draw_weight_power(pearson, response, rng)
                squares = pearson**2 * np.exp(-by_weight(power, response))
                dispersion = draw_dispersion(squares.sum(), D, rng)

        def precisions(response: OutcomeArrays) -> Floats:
            return np.exp(-by_weight(power, response)) / dispersion

        def log(response: OutcomeArrays, eta: Floats) -> Floats:
            mean = possible_means(family, link.inverse(eta[0] + response.get("offset", 0)))
            deviance = family.resid_dev(np.broadcast_to(response["y"], mean.shape), mean) ** 2
            return (np.log(own := precisions(response)) - own * deviance) / 2

        if not binary:
            posterior = fit(family, weights=precisions(response), near=posterior.mode)
        beta = draw_parameters(posterior, design_prior.curves, design_prior.plain, rng)
        return DrawnOutcomeModel(beta[None], log, posterior.mode)


def _recoded(classes: Floats, y: Floats) -> tuple[Floats, Floats]:
    """Number the `classes` 0, 1, ..., and give 0 or, for a class that was not learned, NaN."""
    codes = class_codes(classes, y)
    return np.nan_to_num(codes), 0 * codes


class MultinomialOutcome(OutcomeModel):
    """Multinomial logistic regression."""

    def draw(
        self,
        response: OutcomeArrays,
        D: Floats,
        design_prior: DesignPrior,
        near: Floats | None,
        rng: Generator,
    ) -> DrawnOutcomeModel:
        classes = np.unique(response["y"])
        shape = (D.shape[1], len(classes) - 1)
        model = fit_logistic(
            class_codes(classes, response["y"]),
            D[:, 1:],
            len(classes),
            penalty=design_prior.precision[1:],
            start=near if near is not None and near.shape == shape else None,
            tolerance=design_prior.tolerance,
        )
        positions = np.arange(model.coef.size).reshape(shape)
        curves = [positions[curve].ravel() for curve in design_prior.curves]
        drawn = draw_parameters(model.posterior, curves, design_prior.plain, rng).reshape(shape)

        def log(response: OutcomeArrays, eta: Floats) -> Floats:
            codes, unknown = _recoded(classes, response["y"])
            own = np.take_along_axis(log_softmax(eta, axis=0), codes.astype(np.intp)[None], axis=0)
            return own[0] + unknown

        return DrawnOutcomeModel(class_scores(drawn).T, log, model.coef)


@dataclass(frozen=True)
class OrdinalOutcome(OutcomeModel):
    """Cumulative logit or probit regression."""

    link: str

    def draw(
        self,
        response: OutcomeArrays,
        D: Floats,
        design_prior: DesignPrior,
        near: Floats | None,
        rng: Generator,
    ) -> DrawnOutcomeModel:
        classes = np.unique(response["y"])
        n_cuts = len(classes) - 1
        posterior = fit_ordinal(
            class_codes(classes, response["y"]),
            D[:, 1:],
            design_prior.precision[1:],
            link=self.link,
            offset=response.get("offset", 0.0),
            near=near if near is not None and len(near) == n_cuts + D.shape[1] - 1 else None,
            tolerance=design_prior.tolerance,
        )
        cuts, beta = design_prior.draw_without_intercept(posterior, rng, n_cuts)
        cuts = np.sort(cuts)

        def log(response: OutcomeArrays, eta: Floats) -> Floats:
            codes, unknown = _recoded(classes, response["y"])
            eta = eta[0] + response.get("offset", 0)
            return log_probability(codes, cuts, eta, self.link) + unknown

        return DrawnOutcomeModel(beta[None], log, posterior.mode)
