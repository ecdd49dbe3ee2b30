"""Proportional-odds regression for ordered categories."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from supermice.arrays import Floats
from supermice.methods.base import ClassFit, Method, count_classes
from supermice.methods.draws import bootstrap_weights
from supermice.methods.registry import register_method
from supermice.numerics.ordinal import fit_ordinal, log_probability
from supermice.numerics.priors import draw_prior


@dataclass(frozen=True)
class OrderedFit(ClassFit):
    """The model ``P(y <= k) = expit(cuts[k] - X @ slopes)``."""

    cuts: Floats
    slopes: Floats

    def probabilities(self, X: Floats) -> Floats:
        codes, eta = np.arange(len(self.cuts) + 1.0), (X @ self.slopes)[:, None]
        return np.exp(log_probability(codes, self.cuts, eta, "logit"))


@register_method("polr")
@dataclass(frozen=True)
class Polr(Method):
    """Proportional-odds regression, with cut points and slopes drawn by a weighted bootstrap.

    References
    ----------
    McCullagh (1980).

    Examples
    --------
    >>> from supermice import MICEData, Polr, example_data
    >>> frame = example_data()
    >>> frame["job"] = frame["job"].astype("category").cat.as_ordered()
    >>> data = MICEData(frame, rng=1)
    >>> data.set_imputer("job", method=Polr())
    >>> data.generate(1, 1).methods["job"]
    'polr'
    """

    kinds = ("binary", "ordered")

    def fit(self, y: Floats, X: Floats, rng: Generator) -> OrderedFit:
        weights, (precision, center) = bootstrap_weights(len(y), rng), draw_prior(X, rng)
        mode = fit_ordinal(y, X, precision, weights=weights, center=center).mode
        return OrderedFit(*np.split(mode, [count_classes(y) - 1]))
