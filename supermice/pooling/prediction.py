"""Pooled predictions: each set predicts, and the predictions are pooled."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import patsy
from statsmodels.discrete.discrete_model import CountModel, MNLogit
from statsmodels.duration.hazard_regression import PHReg
from statsmodels.genmod.families import links
from statsmodels.miscmodels.ordinal_model import OrderedModel
from statsmodels.regression.linear_model import OLS

from supermice.arrays import Floats
from supermice.exceptions import PoolingError, SettingError
from supermice.pooling import panel_iv
from supermice.pooling.adapters import from_linearmodels
from supermice.pooling.analysis import Analysis
from supermice.pooling.estimates import jacobian
from supermice.pooling.rules import Rubin


@dataclass(frozen=True)
class Predictor:
    """One fit's prediction as a function of its parameters."""

    function: Callable[[Floats], Floats]
    params: Floats
    cov: Floats
    index: pd.Index
    levels: Sequence[Any] | None
    link: links.Link
    normal: bool


def predictors(
    fits: Sequence[Any], exog: Any, transform: bool, average: bool, options: Mapping[str, Any]
) -> Iterator[Predictor]:
    """Yield each fit's predictor, one at a time."""
    if isinstance(exog, Mapping):
        exog = pd.DataFrame(exog, index=None if any(map(np.ndim, exog.values())) else [0])
    elif isinstance(exog, pd.Series):
        exog = (
            exog.to_frame().T.infer_objects() if exog.index.dtype.kind == "O" else exog.to_frame()
        )
    options = {**_named_options(fits, exog, options), **options}
    for fit in fits:
        if not hasattr(fit, "model"):
            raise PoolingError("Estimates without a model cannot predict.")
        if from_linearmodels(fit):
            function, index = _linearmodels(fit, exog, transform, fits)
            params, cov = fit.params.to_numpy(), fit.cov.to_numpy()
        else:
            function, index = _statsmodels(fit, exog, transform, options)
            params, cov = np.asarray(fit.params).ravel(order="F"), np.asarray(fit.cov_params())
        if average:
            index = pd.Index(["average"])
            function = _averaged(function)
        link = _link(fit.model, options.get("which", "mean"))
        normal = isinstance(fit.model, OLS) and not average
        yield Predictor(function, params, cov, index, _levels(fit.model), link, normal)


def _averaged(function: Callable[[Floats], Floats]) -> Callable[[Floats], Floats]:
    return lambda params: function(params).mean(axis=0, keepdims=True)


def _named_options(fits: Sequence[Any], exog: Any, given: Mapping[str, Any]) -> dict[str, Any]:
    """Read from the new rows the offsets and the like that the model was given as columns."""
    if not isinstance(fits, Analysis) or exog is None:
        return {}
    found = {}
    for key in ["offset", "exposure", "exog_infl"]:
        names = fits.spec.init_kwds.get(key)
        if key in given or not isinstance(names, str | list) or not isinstance(names[0], str):
            continue
        try:
            values = exog[names].to_numpy(dtype=float)
        except (KeyError, IndexError) as error:
            raise SettingError(f"Give {key}=, or the column {names!r} in the new rows.") from error
        found[key] = values.reshape(len(exog), -1) if key == "exog_infl" else values
    return found


def _statsmodels(
    fit: Any, exog: Any, transform: bool, options: Mapping[str, Any]
) -> tuple[Callable[[Floats], Floats], pd.Index]:
    model, matrix = fit.model, None
    design = getattr(model.data, "model_spec", None)
    if exog is None:
        labels = model.data.row_labels
        index = pd.RangeIndex(len(model.exog)) if labels is None else labels
    else:
        if transform and design is not None:
            if not isinstance(exog, pd.DataFrame):
                raise SettingError(
                    "Give the rows as a DataFrame, or a matrix with transform=False."
                )
            matrix = np.asarray(patsy.build_design_matrices([design], exog)[0])
        else:
            matrix = np.array(exog, dtype=float, ndmin=2)
        if not np.isfinite(matrix).all() or len(matrix) < len(np.atleast_2d(exog)):
            raise SettingError(
                "The rows to predict have missing or infinite predictors. Complete them, or give "
                "no rows, to predict the imputed data."
            )
        index = exog.index if isinstance(exog, pd.DataFrame) else pd.RangeIndex(len(matrix))
    if isinstance(model, PHReg):
        if options.get("pred_type", "lhr") not in ("lhr", "hr"):
            raise PoolingError(
                "statsmodels gives the baseline hazard no variance to pool. Use pred_type='lhr' or "
                "'hr', or take survival curves from the fits in results_list."
            )
        options = {**options, "pred_only": True}

    def function(params: Floats) -> Floats:
        shaped = params.reshape(np.shape(fit.params), order="F")
        return np.asarray(model.predict(shaped, exog=matrix, **options))

    return function, index


def _linearmodels(
    fit: Any, exog: Any, transform: bool, fits: Sequence[Any]
) -> tuple[Callable[[Floats], Floats], pd.Index]:
    """Give the linear index, without panel effects, as linearmodels' own predict does."""
    ours = fits if isinstance(fits, Analysis) and isinstance(fits.spec.formula, str) else None
    if exog is None:
        matrix = panel_iv.regressors(fit.model)
        if ours and matrix.index.nlevels == 1 and not ours.sets.rows_change:
            matrix.index = ours.sets.index(0)
    elif ours and transform and isinstance(exog, pd.DataFrame):
        matrix = panel_iv.new_regressors(ours.spec, ours.sets, exog)
    else:
        matrix = pd.DataFrame(exog, columns=None if hasattr(exog, "columns") else fit.params.index)
    lacking = [term for term in fit.params.index if term not in matrix]
    if lacking:
        raise SettingError(f"The rows to predict need a column for each term, and lack {lacking}.")
    values = matrix[fit.params.index].to_numpy(dtype=float)
    return lambda params: values @ params, matrix.index


def _levels(model: Any) -> Sequence[Any] | None:
    if isinstance(model, OrderedModel):
        return list(model.labels)
    if isinstance(model, MNLogit):
        endog = model.data.orig_endog
        if np.ndim(endog) == 2 and np.shape(endog)[1] > 1:
            return None
        return list(pd.Categorical(pd.DataFrame(endog).iloc[:, 0]).categories)
    return None


def _link(model: Any, which: str) -> links.Link:
    """Give a scale on which a symmetric interval cannot leave the possible values."""
    if which not in ("mean", "prob"):
        return links.Identity()
    if isinstance(model, MNLogit | OrderedModel) or which == "prob":
        return links.Logit()
    if isinstance(model, CountModel):
        return links.Log()
    link = getattr(getattr(model, "family", model), "link", None)
    return link if isinstance(link, links.Link) else links.Identity()


def _same_rows(predictors: Iterable[Predictor]) -> Iterator[Predictor]:
    index = None
    for predictor in predictors:
        if index is not None and not predictor.index.equals(index):
            raise PoolingError("The sets' rows differ. Give the rows to predict.")
        index = predictor.index
        yield predictor


def mean_prediction(predictors: Iterable[Predictor]) -> pd.Series | pd.DataFrame:
    """Average the sets' predictions."""
    total: Any = 0.0
    count = 0
    for last in _same_rows(predictors):
        total, count = total + last.function(last.params), count + 1
    return _labelled(total / count, last)


def _labelled(values: Floats, like: Predictor) -> pd.Series | pd.DataFrame:
    if values.ndim == 1:
        return pd.Series(values, like.index)
    levels = like.levels if like.levels and len(like.levels) == values.shape[1] else None
    return pd.DataFrame(values, like.index, levels)


@dataclass(frozen=True, eq=False, repr=False)
class Prediction:
    """Pooled predictions, by row, or by (row, level) where the model predicts several."""

    _index: pd.Index
    _response: Rubin
    _linked: Rubin
    _link: links.Link
    _noise: float | None

    @property
    def predicted_mean(self) -> Floats:
        """The mean of the sets' predictions."""
        return self._response.estimate

    @property
    def se_mean(self) -> Floats:
        """The standard errors of `predicted_mean`."""
        return self._response.std_error

    # statsmodels' discrete models use these names.
    predicted, se = predicted_mean, se_mean

    def conf_int(self, obs: bool = False, alpha: float = 0.05) -> Floats:
        """Give intervals for the mean, pooled on the link's scale; with `obs`, for a new value."""
        rubin = self._linked
        if obs:
            if self._noise is None:
                raise PoolingError("Only OLS has an interval for a new observation.")
            rubin = Rubin(rubin.estimates, rubin.variances + self._noise, rubin.dfcom)
        return np.sort(self._link.inverse(np.column_stack(rubin.interval(alpha))), axis=1)

    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """Give the predictions under statsmodels' column names, with their df and fmi."""
        table = {"mean": self.predicted_mean, "mean_se": self.se_mean}
        table["mean_ci_lower"], table["mean_ci_upper"] = self.conf_int(False, alpha).T
        if self._noise is not None:
            table["obs_ci_lower"], table["obs_ci_upper"] = self.conf_int(True, alpha).T
        return pd.DataFrame({**table, "df": self._linked.df, "fmi": self._linked.fmi}, self._index)

    def __repr__(self) -> str:
        return repr(self.summary_frame())


def pool_predictions(predictors: Iterable[Predictor], dfcom: Floats, scale: float) -> Prediction:
    """Pool the sets' predictions, each with its delta-method variance."""
    predicted, variances = [], []
    for last in _same_rows(predictors):
        values = last.function(last.params)
        slopes = jacobian(last.function, last.params, last.cov)
        used = slopes.any(axis=0)
        slopes, cov = slopes[:, used], last.cov[np.ix_(used, used)]
        predicted.append(values.ravel())
        variances.append(np.maximum(((slopes @ cov) * slopes).sum(axis=1), 0))
    # As in a constraint, the df are the fewest among the terms that enter.
    dfcom = np.where(slopes != 0, dfcom[used], dfcom.max()).min(axis=1, initial=dfcom.max())
    response, link = Rubin(np.array(predicted), np.array(variances), dfcom), last.link
    slopes = link.deriv(response.estimates)
    linked = Rubin(link(response.estimates), response.variances * slopes**2, dfcom)
    labelled = _labelled(values, last)
    index = last.index if values.ndim == 1 else labelled.stack(future_stack=True).index
    return Prediction(index, response, linked, link, scale if last.normal else None)
