"""Linear discriminant analysis."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from scipy.special import softmax

from supermice.arrays import Floats
from supermice.methods.base import ClassFit, Method
from supermice.methods.draws import bootstrap_weights
from supermice.methods.registry import register_method
from supermice.numerics.discriminant import class_moments, discriminant


@dataclass(frozen=True)
class DiscriminantFit(ClassFit):
    """One linear score for each class."""

    intercepts: Floats
    slopes: Floats

    def probabilities(self, X: Floats) -> Floats:
        return softmax(self.intercepts + X @ self.slopes, axis=1)


@register_method("lda")
@dataclass(frozen=True)
class LDA(Method):
    """Bayes' rule for predictors that are normal in each class, with one covariance matrix.

    Class shares, means and the covariance are estimated under Bayesian-bootstrap weights, which
    scikit-learn's estimator does not take.

    References
    ----------
    Van Buuren (2018).

    Examples
    --------
    >>> from supermice import LDA, MICEData, example_data
    >>> data = MICEData(example_data(), rng=1)
    >>> data.set_imputer("job", method=LDA())
    >>> data.generate(1, 1).methods["job"]
    'lda'
    """

    kinds = ("binary", "nominal", "ordered")

    def fit(self, y: Floats, X: Floats, rng: Generator) -> DiscriminantFit:
        sizes, means, within = class_moments(y.astype(np.intp), X, bootstrap_weights(len(y), rng))
        center = means @ sizes / len(y)
        intercepts, slopes = discriminant(sizes, means - center[:, None], within)
        return DiscriminantFit(intercepts - center @ slopes, slopes)
