"""Draws from a normal linear regression."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from supermice.arrays import Floats
from supermice.methods.base import ManyFit, Method
from supermice.methods.draws import bootstrap_weights, draw_normal
from supermice.methods.registry import register_method
from supermice.numerics.regression import Line, LinearPosterior, regress


@dataclass(frozen=True)
class NormalFit(ManyFit):
    """Normal noise around a line."""

    line: Line
    sigma: float

    @classmethod
    def without_bootstrap(cls, regression: LinearPosterior) -> "NormalFit":
        """Take the posterior's draw, where bootstrap weights would leave out uncertainty.

        They cannot move a shrunk line in the directions that the rows do not span.
        """
        return cls(regression.drawn, regression.drawn_sigma)

    def expected(self, X: Floats, **inputs: Floats) -> Floats:
        return super().expected(X, **inputs) if "low" in inputs else self.line(X)

    def draw_many(
        self,
        X: Floats,
        rng: Generator,
        size: int,
        low: Floats | None = None,
        high: Floats | None = None,
        spread: Floats | float = 1.0,
    ) -> Floats:
        return draw_normal(self.line(X), self.sigma * spread, rng, size, low, high)


@register_method("norm")
@dataclass(frozen=True)
class Norm(Method):
    """Bayesian linear regression: draw the variance, then the coefficients, then normal noise.

    References
    ----------
    Rubin (1987).

    Examples
    --------
    >>> from supermice import MICEData, Norm, example_data
    >>> data = MICEData(example_data(), rng=1)
    >>> data.set_imputer("x", method=Norm())
    >>> data.generate(1, 1).methods["x"]
    'norm'
    """

    uses_bounds = True
    uses_spread = True

    def fit(
        self, y: Floats, X: Floats, rng: Generator, spread: Floats | None = None, **bounds: Floats
    ) -> NormalFit:
        typical = 1.0 if spread is None else np.mean(spread**-2)
        regression = regress(y, X, rng, None if spread is None else spread**-2 / typical)
        return NormalFit(regression.drawn, regression.drawn_sigma * typical**0.5)


@register_method("norm.boot")
@dataclass(frozen=True)
class NormBoot(Method):
    """Least squares under Bayesian-bootstrap weights, then normal noise.

    References
    ----------
    Rubin (1981); van Buuren (2018).

    Examples
    --------
    >>> from supermice import MICEData, NormBoot, example_data
    >>> data = MICEData(example_data(), rng=1)
    >>> data.set_imputer("x", method=NormBoot())
    >>> data.generate(1, 1).methods["x"]
    'norm.boot'
    """

    uses_bounds = True

    def fit(self, y: Floats, X: Floats, rng: Generator, **bounds: Floats) -> NormalFit:
        regression = regress(y, X, rng, bootstrap_weights(len(y), rng))
        if regression.shrunk:
            return NormalFit.without_bootstrap(regression)
        return NormalFit(regression.estimate, regression.sigma * regression.weights_cost(len(y)))


@register_method("norm.nob")
@dataclass(frozen=True)
class NormNob(Method):
    """Normal noise around the least-squares line, which is taken as known.

    References
    ----------
    Van Buuren (2018).

    Examples
    --------
    >>> from supermice import MICEData, NormNob, example_data
    >>> data = MICEData(example_data(), rng=1)
    >>> data.set_imputer("x", method=NormNob())
    >>> data.generate(1, 1).methods["x"]
    'norm.nob'
    """

    proper = False
    uses_bounds = True

    def fit(self, y: Floats, X: Floats, rng: Generator, **bounds: Floats) -> NormalFit:
        regression = regress(y, X, rng)
        return NormalFit(regression.estimate, regression.sigma)


@register_method("norm.predict")
@dataclass(frozen=True)
class NormPredict(Method):
    """The least-squares prediction, with no noise.

    References
    ----------
    Van Buuren (2018).

    Examples
    --------
    >>> from supermice import MICEData, NormPredict, example_data
    >>> data = MICEData(example_data(), rng=1)
    >>> data.set_imputer("x", method=NormPredict())
    >>> data.generate(1, 1).methods["x"]
    'norm.predict'
    """

    proper = False
    uses_bounds = True

    def fit(self, y: Floats, X: Floats, rng: Generator, **bounds: Floats) -> NormalFit:
        return NormalFit(regress(y, X, rng).estimate, 0.0)
