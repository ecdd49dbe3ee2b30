"""Methods that ignore the predictors, for teaching and comparison."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from supermice.arrays import Floats
from supermice.columns import KINDS
from supermice.methods.base import ManyFit, Method
from supermice.methods.norm import NormalFit
from supermice.methods.registry import register_method
from supermice.numerics.regression import Line


@dataclass(frozen=True)
class SampleFit(ManyFit):
    """Values with equal chances."""

    values: Floats

    def draw_many(self, X: Floats, rng: Generator, size: int) -> Floats:
        return rng.choice(self.values, (len(X), size))


@register_method("sample")
@dataclass(frozen=True)
class Sample(Method):
    """An observed value at random.

    References
    ----------
    Van Buuren (2018).

    Examples
    --------
    >>> from supermice import MICEData, Sample, example_data
    >>> data = MICEData(example_data(), rng=1)
    >>> data.set_imputer("x", method=Sample())
    >>> data.generate(1, 1).methods["x"]
    'sample'
    """

    kinds = KINDS
    proper = False
    draws_observed = True

    def fit(self, y: Floats, X: Floats, rng: Generator) -> SampleFit:
        return SampleFit(y)


@register_method("mean")
@dataclass(frozen=True)
class Mean(Method):
    """The mean of the observed values.

    References
    ----------
    Van Buuren (2018).

    Examples
    --------
    >>> from supermice import MICEData, Mean, example_data
    >>> data = MICEData(example_data(), rng=1)
    >>> data.set_imputer("x", method=Mean())
    >>> data.generate(1, 1).methods["x"]
    'mean'
    """

    proper = False
    start = "mean"
    uses_bounds = True

    def fit(self, y: Floats, X: Floats, rng: Generator, **bounds: Floats) -> NormalFit:
        return NormalFit(Line(float(y.mean()), np.zeros(X.shape[1])), 0.0)
