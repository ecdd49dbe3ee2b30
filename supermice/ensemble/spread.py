"""How the size of the residuals changes with the prediction and with each predictor."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator

from supermice.arrays import Floats, Ints
from supermice.ensemble.families import GammaLog
from supermice.ensemble.inputs import Inputs, Transform, trimmed_quantiles
from supermice.ensemble.penalized import FoldedTarget, extend, fit_free
from supermice.ensemble.refitting import chunks
from supermice.ensemble.search import candidates, room_for_terms
from supermice.ensemble.terms import ClippedInputs
from supermice.numerics.selection import strongest

#: The log of the spread stays within this of its mean, and of its range on the observed rows.
REACH, MARGIN = 2.0, 0.3
#: The terms together keep about this much freedom, however idle they look.
IDLE_FREEDOM = 0.6
#: This share of the mean size joins each residual's, so that exact fits have a finite logarithm.
_FLOOR = 0.05


@dataclass(frozen=True)
class Spread:
    """A log-linear model of the residuals' size, up to a constant factor.

    Its terms are some of the predictors, the standardized prediction, and their squares.

    Attributes
    ----------
    inputs : ndarray
        The inputs that the `factors` read. The prediction follows them.
    covariance : ndarray
        That of the coefficients.
    limits : pair of float
        Those of the logarithm.
    """

    transform: Transform
    inputs: Ints
    factors: ClippedInputs
    terms: Ints
    coefficients: Floats
    covariance: Floats
    limits: tuple[float, float] = (-np.inf, np.inf)

    @classmethod
    def of(cls, predictors: Inputs, X: Floats, predictions: Floats, residuals: Floats) -> "Spread":
        """Choose the terms, and fit them."""
        n, sizes = len(residuals), np.abs(residuals)
        sizes = _FLOOR + sizes / (sizes.mean() + 1e-12)
        sizes /= sizes.mean()
        grid = np.vstack([predictors.grid, trimmed_quantiles(predictions[None])])
        columns = np.append(predictors.symmetric, len(predictors.grid))
        factors = ClippedInputs.on(
            grid, columns, np.flatnonzero(np.append(predictors.curved, True))
        )
        values = factors(np.vstack([predictors.transform(X), predictions]))
        values -= values.mean(axis=1, keepdims=True)
        evidence = (values @ sizes) ** 2 / (np.einsum("ij,ij->i", values, values) + 1e-9)
        terms = np.sort(strongest(evidence, room_for_terms(n, 1)))
        ceiling, hurdle = len(terms) / IDLE_FREEDOM, max(np.log(len(values)), 1)
        entry = np.zeros((1, len(terms)))
        level = fit_free(np.ones((1, n)), FoldedTarget(sizes, GammaLog(), np.r_[0]))
        fit, _ = extend(
            level, candidates(values[terms], np.arange(len(terms)), ceiling, entry, hurdle)
        )
        information = fit.grams[0] + np.diag(fit.penalties[0])
        covariance = fit.dispersion[0] * np.linalg.inv(information)[1:, 1:]
        factors, terms = factors.only(terms)
        inputs = factors.columns[factors.columns < len(predictors.grid)]
        places = np.where(np.isin(factors.columns, inputs), np.arange(len(factors.columns)), -1)
        factors = replace(factors, columns=places)
        return cls(
            predictors.transform, inputs, factors, terms, fit.coefficients[0, 1:], covariance
        )

    def _link(self, X: Floats, predictions: Floats) -> Floats:
        coefficients = np.bincount(self.terms, self.coefficients, len(self.factors.places))
        return np.concatenate(
            [
                coefficients
                @ self.factors(
                    np.vstack([self.transform.some(X[at], self.inputs), predictions[at]])
                )
                for at in chunks(len(X))
            ]
        )

    def __call__(self, X: Floats, predictions: Floats) -> Floats:
        return np.exp(np.clip(self._link(X, predictions), *self.limits))

    def drawn(self, rng: Generator) -> "Spread":
        """Give the model at one draw of its coefficients."""
        own = rng.multivariate_normal(self.coefficients, self.covariance, method="cholesky")
        return replace(self, coefficients=own)

    def limited_to(self, X: Floats, predictions: Floats) -> tuple["Spread", Floats]:
        """Keep the model near its range on the observed rows, and give its values there."""
        link = self._link(X, predictions)
        center = link.mean()
        limits = max(link.min() - MARGIN, center - REACH), min(link.max() + MARGIN, center + REACH)
        return replace(self, limits=limits), np.exp(np.clip(link, *limits))
