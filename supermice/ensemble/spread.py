"""How the residuals' variance changes with the prediction and with each predictor."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from supermice.arrays import Floats, Ints
from supermice.ensemble.families import Variance
from supermice.ensemble.inputs import Inputs, Standardiser
from supermice.ensemble.penalised import Design, Noise, Prior, Response, fit_smooth
from supermice.ensemble.search import strongest
from supermice.ensemble.terms import Factors, quantiles

#: Squared residuals count for at most this multiple of their mean, so that outliers do not rule.
_LARGEST = 12
#: Residuals so capped cannot show a log standard deviation further than this from its mean.
_REACH = 2.0


@dataclass(frozen=True)
class Spread:
    """A log-linear model of the residual standard deviation, up to a constant factor.

    It never goes far beyond the range that it has on the observed rows.
    """

    standardise: Standardiser
    unit: float
    factors: Factors
    terms: Ints
    coefficients: Floats
    limits: tuple[float, float]

    def __call__(self, X: Floats, predictions: Floats) -> Floats:
        values = self.factors(np.vstack([self.standardise(X), predictions / self.unit]))
        return np.exp(np.clip(self.coefficients @ values[self.terms], *self.limits))


def draw_spread(
    predictors: Inputs,
    X: Floats,
    predictions: Floats,
    residuals: Floats,
    bootstrap: Floats,
    rng: Generator,
) -> tuple[Spread, Floats]:
    """Fit and draw the model, and give it with its values on these rows."""
    n, unit = len(residuals), float((predictions + residuals).std())
    squares = (residuals / unit) ** 2
    squares = 0.02 + np.minimum(squares / (squares.mean() + 1e-12), _LARGEST)
    squares /= squares.mean()
    inputs = np.vstack([predictors.standardise(X), predictions / unit])
    grid = np.vstack([predictors.grid, quantiles(inputs[-1:])])
    curved = [*predictors.curved.tolist(), len(inputs) - 1]
    columns = np.array(list(dict.fromkeys([*curved, *range(1, len(inputs))])))
    factors = Factors.on(grid, columns, len(curved))
    values = factors(inputs)
    means = values.mean(axis=1)
    values -= means[:, None]
    evidence = (values @ squares) ** 2 / (np.einsum("ij,ij->i", values, values) + 1e-9)
    terms = np.sort(strongest(evidence, max(1, min(n // 12, 12))))
    prior = Prior(ceiling=len(terms) / 0.6, hurdle=max(np.log(len(values)), 1), caution=6)
    design = Design.of(np.ones((1, n)), Prior(0, 1, 0)) + Design.of(values[terms], prior)
    fit = fit_smooth(design, Response(squares, Variance(), np.array([0, n])))
    coefficients = fit.draw(Noise.of(bootstrap, len(terms) + 1, rng, pure=False))[1:] / 2
    link = coefficients @ design.values[1:] + coefficients @ means[terms]
    centre = link.mean()
    limits = (max(link.min() - 0.3, centre - _REACH), min(link.max() + 0.3, centre + _REACH))
    sizes = np.exp(np.clip(link, *limits))
    return Spread(predictors.standardise, unit, factors, terms, coefficients, limits), sizes
