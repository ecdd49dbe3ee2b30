"""How the size of the residuals changes with the prediction and with each predictor."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from supermice.arrays import Floats, Ints
from supermice.ensemble.families import Size
from supermice.ensemble.inputs import Inputs, Transform, bulk
from supermice.ensemble.penalized import Candidates, Response, extend, fit_free
from supermice.ensemble.search import MOST_TERMS, ROWS_A_TERM, strongest
from supermice.ensemble.smoothers import Noise
from supermice.ensemble.terms import Factors

#: The log of the spread stays within this of its mean, and of its range on the observed rows.
REACH, MARGIN = 2.0, 0.3
#: The terms together keep about this much freedom, however idle they look.
IDLE_FREEDOM = 0.6
#: This share of the mean size joins each residual's, so that exact fits have a finite logarithm.
_FLOOR = 0.05


@dataclass(frozen=True)
class Spread:
    """A log-linear model of the residuals' size, up to a constant factor."""

    transform: Transform
    factors: Factors
    terms: Ints
    coefficients: Floats
    limits: tuple[float, float]

    def __call__(self, X: Floats, predictions: Floats) -> Floats:
        values = self.factors(np.vstack([self.transform(X), predictions]))
        return np.exp(np.clip(self.coefficients @ values[self.terms], *self.limits))


def draw_spread(
    predictors: Inputs,
    X: Floats,
    predictions: Floats,
    residuals: Floats,
    bootstrap: Floats,
    rng: Generator,
) -> tuple[Spread, Floats, Floats]:
    """Fit and draw the model, and give it with its drawn and estimated values on these rows.

    The `predictions` are standardized. The terms are they, the predictors, and their squares.
    """
    n, sizes = len(residuals), np.abs(residuals)
    sizes = _FLOOR + sizes / (sizes.mean() + 1e-12)
    sizes /= sizes.mean()
    inputs = np.vstack([predictors.transform(X), predictions])
    grid = np.vstack([predictors.grid, bulk(predictions[None])])
    columns = np.append(predictors.symmetric, len(predictors.grid))
    factors = Factors.on(grid, columns, np.flatnonzero(np.append(predictors.curved, True)))
    values = factors(inputs)
    means = values.mean(axis=1)
    values -= means[:, None]
    evidence = (values @ sizes) ** 2 / (np.einsum("ij,ij->i", values, values) + 1e-9)
    terms = np.sort(strongest(evidence, max(1, min(n // ROWS_A_TERM, MOST_TERMS))))
    ones = np.ones(len(terms))
    ceiling, hurdle = len(terms) / IDLE_FREEDOM, max(np.log(len(values)), 1)
    candidates = Candidates(
        values[terms], np.arange(len(terms)), ceiling * ones, hurdle * ones, 0 * ones[None]
    )
    fit = extend(fit_free(np.ones((1, n)), Response(sizes, Size(), np.r_[0])), candidates)[0]
    noise = *Noise.of(bootstrap, rng), rng.standard_normal(len(terms) + 1)
    coefficients = (fit.coefficients[0] + fit.deviation(*noise))[1:]
    link = coefficients @ candidates.values + coefficients @ means[terms]
    center = link.mean()
    limits = max(link.min() - MARGIN, center - REACH), min(link.max() + MARGIN, center + REACH)
    spread = Spread(predictors.transform, factors, terms, coefficients, limits)
    estimate = fit.links[0] - fit.links[0].mean()
    return spread, np.exp(np.clip(link, *limits)), np.exp(np.clip(estimate, -REACH, REACH))
