"""Binary and multinomial logistic regression."""

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
from numpy.random import Generator

from supermice.arrays import Floats
from supermice.columns import Kind
from supermice.methods.base import ClassFit, Method, count_classes
from supermice.methods.draws import bootstrap_weights
from supermice.methods.registry import register_method
from supermice.numerics.logistic import Logistic, fit_logistic, intercept_for
from supermice.numerics.priors import draw_prior, slope_precision

#: The most weight that "logreg" gives its added rows. More would swamp a rare class.
MOST_ADDED = 4


@dataclass(frozen=True)
class LogisticFit(ClassFit):
    """Class probabilities from drawn coefficients."""

    model: Logistic

    def probabilities(self, X: Floats) -> Floats:
        return self.model.probabilities(X)


@register_method("polyreg")
@dataclass(frozen=True)
class Polyreg(Method):
    """Multinomial logistic regression with coefficients drawn by a weighted bootstrap.

    References
    ----------
    Rubin (1981); van Buuren (2018).

    Examples
    --------
    >>> from supermice import MICEData, Polyreg, example_data
    >>> data = MICEData(example_data(), rng=1)
    >>> data.set_imputer("job", method=Polyreg())
    >>> data.generate(1, 1).methods["job"]
    'polyreg'
    """

    kinds: ClassVar[tuple[Kind, ...]] = ("binary", "nominal", "ordered")

    def fit(self, y: Floats, X: Floats, rng: Generator) -> LogisticFit:
        n_classes, weights = count_classes(y), bootstrap_weights(len(y), rng)
        penalty, center = draw_prior(X, rng, n_classes - 1)
        return LogisticFit(fit_logistic(y, X, n_classes, weights, penalty=penalty, center=center))


@register_method("logreg")
@dataclass(frozen=True)
class Logreg(Method):
    """Logistic regression, with slopes drawn from their normal approximation.

    One row of each class is added at the predictors' means. As in White, Daniel and Royston
    (2010), they weigh as much as there are coefficients, but here only up to `MOST_ADDED`.

    The intercept is drawn given the slopes. Left to the approximation, it would not make up
    for their noise, and a rare class would be drawn several times too often.

    References
    ----------
    White, Daniel and Royston (2010).

    Examples
    --------
    >>> from supermice import Logreg, MICEData, example_data
    >>> frame = example_data().replace({"job": {"mill": "shop"}})
    >>> data = MICEData(frame, rng=1)
    >>> data.set_imputer("job", method=Logreg())
    >>> data.generate(1, 1).methods["job"]
    'logreg'
    """

    kinds = ("binary",)

    def fit(self, y: Floats, X: Floats, rng: Generator) -> LogisticFit:
        penalty, added = slope_precision(X), min(X.shape[1] + 1, MOST_ADDED) / 2
        counts = np.append(np.ones(len(y)), [added, added])
        y, X = np.append(y, [0, 1]), np.vstack([X, np.tile(X.mean(axis=0), (2, 1))])
        model = fit_logistic(y, X, 2, counts, penalty=penalty).draw(rng)
        score, weights = X @ model.coef[1:, 0], rng.gamma(counts)
        intercept = intercept_for(weights @ y / weights.sum(), score, weights)
        return LogisticFit(replace(model, coef=np.vstack([[intercept], model.coef[1:]])))


@register_method("logreg.boot")
@dataclass(frozen=True)
class LogregBoot(Polyreg):
    """Logistic regression with coefficients drawn by a weighted bootstrap.

    References
    ----------
    Rubin (1981); van Buuren (2018).

    Examples
    --------
    >>> from supermice import LogregBoot, MICEData, example_data
    >>> frame = example_data().replace({"job": {"mill": "shop"}})
    >>> data = MICEData(frame, rng=1)
    >>> data.set_imputer("job", method=LogregBoot())
    >>> data.generate(1, 1).methods["job"]
    'logreg.boot'
    """

    kinds = ("binary",)
