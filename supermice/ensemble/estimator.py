"""Any scikit-learn estimator or pipeline as a learner."""

import warnings
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.random import Generator
from sklearn.base import BaseEstimator, clone, is_classifier
from sklearn.compose import TransformedTargetRegressor
from sklearn.dummy import DummyRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter

from supermice.arrays import Floats, Ints
from supermice.ensemble.learner import Learner, Predictor, Task
from supermice.ensemble.linear import Mean
from supermice.ensemble.sharing import class_indicators, standardize
from supermice.ensemble.stack import LEAST_PROBABILITY
from supermice.exceptions import SettingError


def _last_step(model: Any, prefix: str = "") -> tuple[str, Any]:
    """Give the estimator that ends any pipelines, and the prefix of its arguments."""
    if isinstance(model, Pipeline):
        name, last = model.steps[-1]
        return _last_step(last, f"{prefix}{name}__")
    return prefix, model


def _seeded_clone(model: Any, rng: Generator) -> Any:
    model = clone(model, safe=False)
    for key, value in model.get_params().items() if hasattr(model, "get_params") else ():
        if key.split("__")[-1] == "random_state":
            model.set_params(**{key: int(rng.integers(2**31))})
        elif hasattr(value, "split") and hasattr(value, "random_state"):
            value.random_state = int(rng.integers(2**31))  # A splitter has no set_params.
    return model


def _resample(task: Task, rng: Generator) -> Task:
    """Resample systematically, so that a row's count is within one of its weight."""
    n = len(task.y)
    edges = np.cumsum(task.weights)[:-1] * n / task.weights.sum()
    rows = rng.permutation(np.searchsorted(edges, np.arange(n) + rng.random()))
    return replace(task.rows(rows), weights=np.ones(n))


def _predict_numbers(model: Any, center: float, scale: float, X: Floats) -> Floats:
    return center + scale * np.asarray(model.predict(X.copy()), dtype=float).reshape(len(X))


def _predict_classes(model: Any, present: Ints, n_classes: int, X: Floats) -> Floats:
    probabilities = np.zeros((len(X), n_classes))
    probabilities[:, present] = model.predict_proba(X.copy())
    return probabilities / probabilities.sum(axis=1, keepdims=True)


def _predict_indicators(predictors: list[Predictor], X: Floats) -> Floats:
    shares = np.column_stack([predict(X) for predict in predictors])
    if len(predictors) == 1:
        shares = np.column_stack([1 - shares, shares])
    shares = shares.clip(LEAST_PROBABILITY, 1)
    return shares / shares.sum(axis=1, keepdims=True)


@dataclass(frozen=True)
class Estimator(Learner):
    """A scikit-learn estimator, cloned and seeded for each fit.

    It gets the rows' weights if its ``fit`` takes them, and otherwise a weighted resample of the
    training rows. A classifier suits class targets only. A regressor suits any: for classes it
    predicts each one's indicator, and the predictions are clipped and scaled to add up to 1.

    A regressor gets the standardized target, so that units do not matter, or the target over its
    mean if it refuses negative values. A ``TransformedTargetRegressor`` gets the target as it is.

    Parameters
    ----------
    model : estimator
        A regressor, or a classifier with ``predict_proba``.
    """

    name = "estimator"
    model: Any

    def __post_init__(self) -> None:
        if isinstance(self.model, type):
            raise SettingError(f"Give an estimator, not its class: {self.model.__name__}().")
        for needed in ("fit", "predict"):
            if not hasattr(self.model, needed):
                raise SettingError(f"{self.label} cannot be a learner: it has no {needed} method.")
        classifier = isinstance(self.model, BaseEstimator) and is_classifier(self.model)
        if classifier and not self._classifies:
            raise SettingError(
                f"{self.label} gives no probabilities. Wrap it in CalibratedClassifierCV."
            )

    @property
    def label(self) -> str:
        """The name of the estimator's class, or of a pipeline's last step's."""
        return type(_last_step(self.model)[1]).__name__

    @property
    def _classifies(self) -> bool:
        return hasattr(self.model, "predict_proba")

    def suits(self, task: Task) -> bool:
        return task.n_classes > 0 or not self._classifies

    def fit(self, task: Task, rng: Generator) -> Predictor:
        if task.n_classes and not self._classifies:
            indicators = class_indicators(task).T
            fits = [self.fit(replace(task, y=y, n_classes=0), rng) for y in indicators]
            return partial(_predict_indicators, fits)
        last = _last_step(self.model)[1]
        if np.ptp(task.weights) > 0 and not has_fit_parameter(last, "sample_weight"):
            task = _resample(task, rng)
        if not task.X.shape[1] or np.ptp(task.y) == 0:
            return Mean().fit(task, rng)
        if task.n_classes:
            present, codes = np.unique(task.y.astype(np.intp), return_inverse=True)
            return partial(_predict_classes, self._fit(task, codes, rng), present, task.n_classes)
        if isinstance(last, TransformedTargetRegressor | DummyRegressor):
            return partial(_predict_numbers, self._fit(task, task.y, rng), 0, 1)
        y, center, scale = standardize(task.y)
        try:
            return partial(_predict_numbers, self._fit(task, y, rng), center, scale)
        except ValueError:  # Poisson and gamma losses say in no other way that they need y >= 0.
            if task.y.min() < 0:
                raise
            return partial(_predict_numbers, self._fit(task, task.y / center, rng), 0, center)

    def _fit(self, task: Task, y: Floats | Ints, rng: Generator) -> Any:
        model = _seeded_clone(self.model, rng)
        keyword = _last_step(model)[0] + "sample_weight"
        weights = {keyword: task.weights.copy()} if np.ptp(task.weights) > 0 else {}
        with warnings.catch_warnings():
            # Cross-validation judges a fit that stopped early, and there are thousands of fits.
            warnings.simplefilter("ignore", ConvergenceWarning)
            model.fit(task.X.copy(), y.copy(), **weights)
        return model
