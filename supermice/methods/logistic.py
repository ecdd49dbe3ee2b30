"""Binary and multinomial logistic regression."""

from dataclasses import dataclass

from numpy.random import Generator

from supermice.arrays import Floats
from supermice.ensemble.logistic import Logistic, fit_logistic
from supermice.methods.base import ClassFit, Method
from supermice.methods.draws import bootstrap_weights
from supermice.methods.likelihood import draw_prior, slope_precision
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
    """Multinomial logistic regression with coefficients drawn by a weighted bootstrap."""

    kinds = ("binary", "nominal", "ordered")

    def fit(self, y: Floats, X: Floats, rng: Generator) -> LogisticFit:
        n_classes, weights = int(y.max()) + 1, bootstrap_weights(len(y), rng)
        penalty, centre = draw_prior(X, rng, n_classes - 1)
        return LogisticFit(fit_logistic(y, X, n_classes, weights, penalty=penalty, centre=centre))


@register_method("logreg")
@dataclass(frozen=True)
class Logreg(Method):
    """Logistic regression with drawn coefficients."""

    kinds = ("binary",)

    def fit(self, y: Floats, X: Floats, rng: Generator) -> LogisticFit:
        return LogisticFit(fit_logistic(y, X, 2, penalty=slope_precision(X)).draw(rng))


@register_method("logreg.boot")
@dataclass(frozen=True)
class LogregBoot(Polyreg):
    """Logistic regression with coefficients drawn by a weighted bootstrap."""

    kinds = ("binary",)
