"""Binary and multinomial logistic regression."""

from dataclasses import dataclass

from numpy.random import Generator

from supermice.arrays import Floats
from supermice.ensemble.logistic import Logistic, fit_logistic
from supermice.methods.base import ClassFit, Method
from supermice.methods.draws import bootstrap_weights
from supermice.methods.likelihood import slope_precision
from supermice.methods.registry import register_method


@dataclass(frozen=True)
class LogisticFit(ClassFit):
    """Class probabilities from drawn coefficients."""

    model: Logistic

    def probabilities(self, X: Floats) -> Floats:
        return self.model.probabilities(X)


@register_method("polyreg")
@dataclass(frozen=True)
class Polyreg(Method):
    """Multinomial logistic regression with drawn coefficients."""

    kinds = ("binary", "nominal", "ordered")

    def fit(self, y: Floats, X: Floats, rng: Generator) -> LogisticFit:
        weights = bootstrap_weights(len(y), rng)
        return LogisticFit(
            fit_logistic(y, X, int(y.max()) + 1, weights, penalty=slope_precision(X))
        )


@register_method("logreg")
@dataclass(frozen=True)
class Logreg(Method):
    """Logistic regression with drawn coefficients."""

    kinds = ("binary",)

    def fit(self, y: Floats, X: Floats, rng: Generator) -> LogisticFit:
        return LogisticFit(fit_logistic(y, X, 2, penalty=slope_precision(X)).draw(rng))
