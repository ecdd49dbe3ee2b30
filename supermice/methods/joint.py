"""The joint normal model, one column at a time."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from supermice.arrays import Floats
from supermice.methods.base import Method
from supermice.methods.norm import NormalFit
from supermice.methods.registry import register_method
from supermice.numerics.regression import SINGULAR, Line, along_axes


@register_method("joint")
@dataclass(frozen=True)
class JointNormal(Method):
    """A Gibbs step of one multivariate normal model for the column and its predictors.

    The means have a flat prior. The covariance of the ``d`` standardized columns is inverse
    Wishart, with ``c`` degrees of freedom and scale ``c * I``, where ``c = d * (d / rows)**2``.
    The regression of one column on the others is then independent of their own distribution, with
    ``sigma**2 ~ c / chi2(c)`` and ``slopes ~ N(0, sigma**2 / c)``. So drawing it from the rows
    where the column is observed, and then the missing values, leaves the joint posterior unchanged.

    References
    ----------
    Schafer (1997).

    Examples
    --------
    >>> from supermice import JointNormal, MICEData, example_data
    >>> data = MICEData(example_data(), rng=1)
    >>> data.set_imputer("x", method=JointNormal())
    >>> data.generate(1, 1).methods["x"]
    'joint'
    """

    uses_bounds = True
    # All columns must share the prior, so it depends on all rows and not on the observed ones.
    learns_from_missing = True

    def fit(self, y: Floats, X: Floats, rng: Generator, **bounds: Floats) -> NormalFit:
        d, seen = X.shape[1] + 1, ~np.isnan(y)
        prior = d * (d / len(y)) ** 2
        y, X = y[seen], X[seen]
        n, unit, center = len(y), y.std(), X.mean(axis=0)
        X -= center
        standard = (y - y.mean()) / unit
        sizes, axes = np.linalg.eigh(X.T @ X)
        # Where the rows say nothing, as of a level that none has, so weak a prior would be absurd.
        sizes = np.where(sizes > SINGULAR * n, sizes + prior, max(prior, d))
        squares = rng.chisquare(prior + n - 1)
        slopes, noise = along_axes(axes, sizes, standard @ X @ axes, rng.standard_normal(d - 1))
        rss = np.sum((standard - X @ slopes) ** 2) + prior * (1 + slopes @ slopes)
        sigma = unit * np.sqrt(rss / squares)
        slopes = unit * slopes + sigma * noise
        mean = y.mean() + sigma * rng.standard_normal() / np.sqrt(n)
        return NormalFit(Line(mean - center @ slopes, slopes), sigma)
