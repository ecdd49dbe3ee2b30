"""Poisson and negative binomial regression."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from supermice.arrays import Floats
from supermice.exceptions import SettingError
from supermice.methods.base import ManyFit, Method, Target
from supermice.methods.draws import bootstrap_weights
from supermice.methods.registry import name_of, register_method
from supermice.numerics.glm import count_family, estimate_alpha, fit_glm
from supermice.numerics.priors import draw_prior

#: No mean exceeds this multiple of the largest count: a log link extrapolates explosively.
MEAN_LIMIT = 10


@dataclass(frozen=True)
class CountFit(ManyFit):
    """Counts with a log-linear mean and variance ``mean + alpha * mean**2``."""

    coef: Floats
    alpha: float
    largest: float

    def expected(self, X: Floats, **inputs: Floats) -> Floats:
        log_mean = self.coef[0] + X @ self.coef[1:]
        return np.exp(np.minimum(log_mean, np.log(MEAN_LIMIT * self.largest)))

    def draw_many(self, X: Floats, rng: Generator, size: int) -> Floats:
        mean, shape = self.expected(X)[:, None], (len(X), size)
        if self.alpha:
            mean = mean * rng.gamma(1 / self.alpha, self.alpha, shape)
        return rng.poisson(mean, shape).astype(float)


class CountModel:
    """A posterior whose weights and prior mean are drawn, so that its mode is a random draw."""

    def __init__(self, y: Floats, X: Floats, rng: Generator) -> None:
        self._y, self._design = y, np.column_stack([np.ones(len(y)), X])
        self._weights = bootstrap_weights(len(y), rng)
        precision, center = draw_prior(X, rng)
        # Effects on a log mean are smaller than those on log odds: a third of the spread.
        self._precision, self._centre = np.append(0, 9 * precision), np.append(0, center / 3)

    def mode(self, alpha: float = 0.0, start: CountFit | None = None) -> CountFit:
        """Find the coefficients at a given alpha."""
        posterior = fit_glm(
            count_family(alpha),
            self._y,
            self._design,
            self._precision,
            weights=self._weights,
            center=self._centre,
            near=start.coef if start else None,
        )
        return CountFit(posterior.mode, alpha, self._y.max())

    def alpha(self, mean: Floats) -> float:
        """Find alpha at given means."""
        return estimate_alpha(self._y, mean, self._weights)


@register_method("poisson")
@dataclass(frozen=True)
class Poisson(Method):
    """Poisson regression, with coefficients drawn by a weighted bootstrap.

    References
    ----------
    Raghunathan, Lepkowski, Van Hoewyk and Solenberger (2001); Rubin (1981).

    Examples
    --------
    >>> from supermice import MICEData, Poisson, example_data
    >>> data = MICEData(example_data(), rng=1)
    >>> data.set_imputer("visits", method=Poisson())
    >>> data.generate(1, 1).methods["visits"]
    'poisson'
    """

    def adapt(self, target: Target, observed: Floats) -> Method:
        wrong = observed[(observed < 0) | (observed % 1 != 0) | (observed > 1e12)]
        if len(wrong):
            raise SettingError(
                f"Method {name_of(self)!r} is for counts, whole numbers from 0 to 1e12, and "
                f"{wrong[0]:g} is not one. Use 'pmm' or 'twopart' instead."
            )
        return self

    def fit(self, y: Floats, X: Floats, rng: Generator) -> CountFit:
        return CountModel(y, X, rng).mode()


@register_method("negbin")
@dataclass(frozen=True)
class NegativeBinomial(Poisson):
    """Negative binomial regression, with coefficients and dispersion from a weighted bootstrap.

    References
    ----------
    Raghunathan, Lepkowski, Van Hoewyk and Solenberger (2001); Rubin (1981).

    Examples
    --------
    >>> from supermice import MICEData, NegativeBinomial, example_data
    >>> data = MICEData(example_data(), rng=1)
    >>> data.set_imputer("visits", method=NegativeBinomial())
    >>> data.generate(1, 1).methods["visits"]
    'negbin'
    """

    def fit(self, y: Floats, X: Floats, rng: Generator) -> CountFit:
        model = CountModel(y, X, rng)
        fit = model.mode(1.0)
        # The two kinds of parameter are orthogonal, so taking turns converges at once.
        for _ in range(2):
            fit = model.mode(model.alpha(fit.expected(X)), fit)
        return fit
