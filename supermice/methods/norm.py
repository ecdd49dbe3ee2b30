"""Draws from a normal linear regression."""

from dataclasses import dataclass

from numpy.random import Generator

from supermice.arrays import Floats
from supermice.methods.base import Method
from supermice.methods.draws import ManyFit, draw_normal
from supermice.methods.registry import register_method
from supermice.methods.regression import Line, regress


@dataclass(frozen=True)
class NormalFit(ManyFit):
    """Normal noise around a line."""

    line: Line
    sigma: float

    def draw_many(
        self,
        X: Floats,
        rng: Generator,
        size: int,
        low: Floats | None = None,
        high: Floats | None = None,
    ) -> Floats:
        return draw_normal(self.line(X), self.sigma, rng, size, low, high)


@register_method("norm")
@dataclass(frozen=True)
class Norm(Method):
    """Bayesian linear regression: draw the variance, then the coefficients, then normal noise."""

    uses_bounds = True

    def fit(self, y: Floats, X: Floats, rng: Generator, **bounds: Floats) -> NormalFit:
        regression = regress(y, X, rng)
        return NormalFit(regression.drawn, regression.drawn_sigma)
