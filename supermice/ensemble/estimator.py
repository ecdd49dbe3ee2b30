"""Any scikit-learn estimator or pipeline as a learner."""

import warnings
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.random import Generator
from sklearn.base import clone, is_classifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter

from supermice.arrays import Floats, Ints
from supermice.ensemble.learner import Learner, Predictor, Task
from supermice.ensemble.linear import Mean
from supermice.ensemble.sharing import targets
from supermice.exceptions import SettingError


def _weight_keyword(model: Any) -> str | None:
    """Name the argument of ``fit`` that carries weights to the last step, if there is one."""
    if isinstance(model, Pipeline):
        name, last = model.steps[-1]
        inner = _weight_keyword(last)
        return inner and f"{name}__{inner}"
    return "sample_weight" if has_fit_parameter(model, "sample_weight") else None


def _predict_numbers(model: Any, centre: float, scale: float, X: Floats) -> Floats:
    return centre + scale * np.asarray(model.predict(X), dtype=float).reshape(len(X))


def _predict_classes(model: Any, present: Ints, n_classes: int, X: Floats) -> Floats:
    probabilities = np.zeros((len(X), n_classes))
    probabilities[:, present] = model.predict_proba(X)
    return probabilities / probabilities.sum(axis=1, keepdims=True)


def _predict_indicators(predictors: list[Predictor], X: Floats) -> Floats:
    shares = np.column_stack([predict(X) for predict in predictors])
    if len(predictors) == 1:
        shares = np.column_stack([1 - shares, shares])
    shares = shares.clip(1e-6, 1)
    return shares / shares.sum(axis=1, keepdims=True)


@dataclass(frozen=True)
class Estimator(Learner):
    """A scikit-learn estimator, cloned and seeded for each fit.

    It gets the rows' weights if its ``fit`` takes them, and otherwise a weighted resample of the
    training rows. A classifier suits class targets only. A regressor suits any: for classes it
    predicts each one's indicator, and the predictions are clipped and scaled to add up to 1.

    Parameters
    ----------
    model : estimator
        A regressor, or a classifier with ``predict_proba``.
    standardise : bool
        Give a regressor the standardised target, so that its units do not matter. Turn this off
        for a model that needs the target as it is, as one with a Poisson loss does.
    """

    name = "estimator"
    model: Any
    standardise: bool = True

    def __post_init__(self) -> None:
        label = type(self.model).__name__
        if isinstance(self.model, type):
            raise SettingError(f"Give an estimator, not its class: {self.model.__name__}().")
        for needed in ("fit", "get_params", "predict"):
            if not hasattr(self.model, needed):
                raise SettingError(f"{label} cannot be a learner: it has no {needed} method.")
        if is_classifier(self.model) and not hasattr(self.model, "predict_proba"):
            raise SettingError(
                f"{label} gives no probabilities to draw from. Wrap it in CalibratedClassifierCV."
            )

    def suits(self, task: Task) -> bool:
        return task.n_classes > 0 or not is_classifier(self.model)

    def fit(self, task: Task, rng: Generator) -> Predictor:
        if task.n_classes and not is_classifier(self.model):
            indicators = targets(task).T[1 if task.n_classes == 2 else 0 :]
            fits = [self.fit(replace(task, y=y, n_classes=0), rng) for y in indicators]
            return partial(_predict_indicators, fits)
        keyword, n = _weight_keyword(self.model), len(task.y)
        equal = np.ptp(task.weights) == 0
        if not (keyword or equal):
            # Systematic resampling: a row's count is within one of its weight.
            edges = np.cumsum(task.weights)[:-1] * n / task.weights.sum()
            rows = rng.permutation(np.searchsorted(edges, np.arange(n) + rng.random()))
            task = replace(task.rows(rows), weights=np.ones(n))
        if not task.X.shape[1] or np.ptp(task.y) == 0:
            return Mean().fit(task, rng)

        model = clone(self.model)
        seeds = [key for key in model.get_params() if key.split("__")[-1] == "random_state"]
        model.set_params(**{key: int(rng.integers(2**31)) for key in seeds})
        fit = partial(model.fit, **({keyword: task.weights} if keyword and not equal else {}))
        with warnings.catch_warnings():
            # Cross-validation judges a fit that stopped early, and there are thousands of fits.
            warnings.simplefilter("ignore", ConvergenceWarning)
            if task.n_classes:
                present, codes = np.unique(task.y.astype(np.intp), return_inverse=True)
                fit(task.X, codes)
                return partial(_predict_classes, model, present, task.n_classes)
            if not self.standardise:
                fit(task.X, task.y)
                return partial(_predict_numbers, model, 0.0, 1.0)
            centre, scale = task.y.mean(), task.y.std()
            # Rounding keeps the last bits, which change with the units, from breaking ties.
            fit(task.X, np.round((task.y - centre) / scale * 2**30) / 2**30)
            return partial(_predict_numbers, model, centre, scale)
