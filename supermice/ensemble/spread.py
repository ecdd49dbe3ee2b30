"""How the size of the residuals changes with the prediction and with each predictor."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from supermice.arrays import Floats
from supermice.ensemble.penalised import Design, Response, fit_smooth, T
from supermice.ensemble.search import strongest
from supermice.ensemble.smoothers import Predictors, Standardiser
from supermice.ensemble.terms import Factors, quantiles


@dataclass(frozen=True)
class Spread:
    """A log-linear model of the absolute residual, up to a constant factor."""

    standardise: Standardiser
    factors: Factors
    terms: np.ndarray
    coefficients: Floats
    limits: tuple[float, float]

    def __call__(self, X: Floats, predictions: Floats) -> Floats:
        values = self.factors(np.vstack([self.standardise(X), predictions]))[self.terms]
        return np.exp(np.clip(self.coefficients @ values, *self.limits))


def draw_spread(
    predictors: Predictors,
    X: Floats,
    predictions: Floats,
    residuals: Floats,
    bootstrap: Floats,
    rng: Generator,
) -> tuple[Spread, Floats]:
    """Fit and draw the model, and give it with its values on these rows.

    `predictions` must be in units of the target's standard deviation. Absolute residuals stand in
    for squared ones, which a few outliers would rule.
    """
    n = len(residuals)
    size = np.abs(residuals)
    size = 0.05 + 0.95 * size / (size.mean() + 1e-300)
    inputs = np.vstack([predictors.standardise(X), predictions])
    grid = np.vstack([predictors.grid, quantiles(inputs[-1:])])
    curved = np.append(predictors.curved, len(inputs) - 1)
    columns = np.concatenate([curved, np.setdiff1d(np.arange(1, len(inputs)), curved, True)])
    factors = Factors.on(grid, columns, len(curved))
    values = factors(inputs)
    centred = values - values.mean(axis=1, keepdims=True)
    evidence = (centred @ size) ** 2 / (np.einsum("ij,ij->i", centred, centred) + 1e-9)
    terms = np.sort(strongest(evidence, int(np.clip(n // 12, 1, 12))))
    hurdle = max(np.log(len(values)), 1)*T["sgamma"]/2
    design = Design.of(np.ones((1, n)), np.zeros(1, np.intp), 0, 1) + Design.of(
        centred[terms], np.arange(len(terms)), len(terms)/6/T["sfloor"], hurdle
    )
    fit = fit_smooth(design, Response(size, "spread", np.array([0, n])))
    coefficients = fit.draw(bootstrap, rng.standard_normal(len(terms) + 1))[1:]
    link = coefficients @ values[terms]
    limits = (link.min() - 0.3, link.max() + 0.3)
    return Spread(predictors.standardise, factors, terms, coefficients, limits), np.exp(link)
