"""Linear discriminant analysis."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from scipy.special import softmax

from supermice.arrays import Floats
from supermice.methods.base import ClassFit, Method
from supermice.methods.draws import bootstrap_weights
from supermice.methods.registry import register_method
from supermice.numerics.discriminant import discriminant
from supermice.numerics.summaries import group_sums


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
        (n, width), codes = X.shape, y.astype(np.intp)
        weights = bootstrap_weights(n, rng)
        totals = np.asarray(np.bincount(codes, weights), dtype=float)
        means = group_sums(codes, X, weights) / totals[:, None]
        center = totals @ means / n
        root = (X - means[codes]) * np.sqrt(weights)[:, None]
        df = max(n - len(totals), 1)
        # Keeps wide and separated fits finite, and vanishes quickly as rows are added.
        ridge = ((width / df) ** 2 + 1e-8) * X.var(axis=0) + 1e-12
        within = root.T @ root / df + np.diag(ridge)
        intercepts, slopes = discriminant(totals, (means - center).T, within)
        return DiscriminantFit(intercepts - center @ slopes, slopes)
