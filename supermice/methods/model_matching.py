"""Predictive mean matching on any statsmodels model, as statsmodels' own arguments ask for."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.linalg import LinAlgError
from numpy.random import Generator
from statsmodels.imputation.mice import PatsyFormula
from statsmodels.regression.linear_model import OLS
from statsmodels.tools.sm_exceptions import ModelWarning

from supermice.arrays import Floats, Ints
from supermice.exceptions import SettingError, check_count, report_fallback, unknown
from supermice.methods.base import ManyFit, Method
from supermice.methods.pmm import PMM, Donors
from supermice.numerics.summaries import units_of

PERTURBATIONS = ("gaussian", "boot")
KEYWORD_GROUPS = ("init_kwds", "fit_kwds", "predict_kwds")


@dataclass(frozen=True)
class ModelFit(ManyFit):
    """A statsmodels fit, a draw of its parameters, and the donors."""

    method: "ModelMatching"
    results: Any
    params: Floats
    values: Floats
    donors: Donors

    def draw_many(self, X: Floats, rng: Generator, size: int, **inputs: Any) -> Floats:
        predictions = self.method.predict(self.results.model, self.params, X, inputs)
        return self.values[self.donors.match(predictions, rng, size)]


@dataclass(frozen=True)
class ModelMatching(Method):
    """Type 1 matching on the predictions of a statsmodels model.

    The fields are the arguments of statsmodels' ``MICEData.set_imputer``. The model gets ``X`` in
    the columns' own units, with the formula's intercept. A regularized fit has no covariance, so
    its parameters are always drawn by bootstrap.
    """

    model_class: Any = None
    init_kwds: Mapping[str, Any] = field(default_factory=dict)
    fit_kwds: Mapping[str, Any] = field(default_factory=dict)
    predict_kwds: Mapping[str, Any] = field(default_factory=dict)
    k_pmm: int = PMM.k_pmm
    perturbation_method: str = "gaussian"
    regularized: bool = False

    draws_observed = True

    def __post_init__(self) -> None:
        check_count("k_pmm", self.k_pmm)
        if self.perturbation_method not in PERTURBATIONS:
            raise unknown("perturbation_method", self.perturbation_method, PERTURBATIONS)
        if not hasattr(self.model_class or OLS, "fit"):
            raise SettingError(
                f"model_class must be a statsmodels model class, not {self.model_class!r}. "
                "Give a method's name as method=."
            )

    def display_name(self) -> str:
        return f"pmm on {(self.model_class or OLS).__name__}"

    def inputs(self) -> Mapping[str, Any]:
        return {
            f"{group}.{key}": value
            for group in KEYWORD_GROUPS
            for key, value in getattr(self, group).items()
            if isinstance(value, PatsyFormula)
        }

    def keywords(self, group: str, inputs: Mapping[str, Any]) -> dict[str, Any]:
        """Give one of the three groups of keywords, with its formulas evaluated."""
        return {k: inputs.get(f"{group}.{k}", v) for k, v in getattr(self, group).items()}

    def fit(self, y: Floats, X: Floats, rng: Generator, **inputs: Any) -> ModelFit:
        results = self._estimate(y, X, inputs, np.arange(len(y)))
        if self.regularized or self.perturbation_method == "boot":
            params = self._estimate(y, X, inputs, rng.integers(len(y), size=len(y))).params
        else:
            params = _normal_draw(results.params, results.cov_params(), rng)
        predictions = self.predict(results.model, results.params, X, inputs)
        return ModelFit(self, results, params, y, Donors(predictions, self.k_pmm, rng))

    def _estimate(self, y: Floats, X: Floats, inputs: Mapping[str, Any], rows: Ints) -> Any:
        def resampled(group: str) -> dict[str, Any]:
            return {
                key: v[rows] if isinstance(v, np.ndarray) and v.shape[:1] == y.shape else v
                for key, v in self.keywords(group, inputs).items()
            }

        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            model = (self.model_class or OLS)(y[rows], X[rows], **resampled("init_kwds"))
            fit = model.fit_regularized if self.regularized else model.fit
            results = fit(**resampled("fit_kwds"))
        for category in {w.category for w in caught if issubclass(w.category, ModelWarning)}:
            report_fallback(f"{type(model).__name__} gave a {category.__name__}; its fit was used")
        return results

    def predict(self, model: Any, params: Floats, X: Floats, inputs: Mapping[str, Any]) -> Floats:
        """Give the one number a row on which rows are matched."""
        predicted = model.predict(params, X, **self.keywords("predict_kwds", inputs))
        predicted = np.asarray(getattr(predicted, "predicted_values", predicted), dtype=float)
        if predicted.shape != (len(X),):
            raise SettingError(
                f"{type(model).__name__} does not predict one number a row, so rows cannot be "
                'matched on it. For categories use method="polyreg" or "polr".'
            )
        if not np.isfinite(predicted).all():
            raise LinAlgError("the predictions are not finite")
        return predicted


def _normal_draw(mean: Floats, cov: Floats, rng: Generator) -> Floats:
    """Draw on the scale of correlations, which does not depend on the predictors' units."""
    if not np.isfinite(cov).all():
        raise LinAlgError("the covariance is not finite")
    unit = units_of(cov)
    correlation, spread = cov / np.outer(unit, unit), unit * (np.diag(cov) != 0)
    return mean + spread * rng.multivariate_normal(0 * spread, correlation, check_valid="ignore")
