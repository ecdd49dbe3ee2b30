"""Pooled predictions: each set predicts, and the predictions are pooled."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeVar

import numpy as np
import pandas as pd
from statsmodels.genmod.families import links

from supermice.analysis.fits import Analysis, refuse_resamples
from supermice.analysis.regressors import DesignedFit, designed
from supermice.analysis.sets import Sets
from supermice.arrays import Floats, Ints
from supermice.exceptions import PoolingError, SettingError
from supermice.formula import Expression, get_column, variables
from supermice.imputations.gaps import matched_rows
from supermice.models import FitSummary
from supermice.numerics.derivatives import jacobian
from supermice.pooling.rules import Repeats, Rubin, delta_method

_Indexed = TypeVar("_Indexed", "PredictionFunction", pd.Series, pd.DataFrame)


@dataclass(frozen=True)
class PredictionFunction:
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
) -> Iterator[PredictionFunction]:
    """Yield each fit's predictor, one at a time."""
    if isinstance(exog, Mapping):
        exog = pd.DataFrame(exog, index=None if any(map(np.ndim, exog.values())) else [0])
    elif isinstance(exog, pd.Series):
        exog = (
            exog.to_frame().T.infer_objects() if exog.index.dtype.kind == "O" else exog.to_frame()
        )
    if exog is None and not average:
        refuse_resamples(fits, "A prediction for the fit's own rows")
    options = {**_named_options(fits, exog, options), **options}
    for i, fitted in enumerate(designed(fits)):
        fit, adapter = fitted.fit, fitted.adapter
        own = adapter.regressors(fit.model)
        matrix = None if exog is None else _coded(fitted, exog, transform)
        index = _own_rows(fits, i, own.index) if matrix is None else matrix.index
        function = partial(adapter.predict, fit, matrix=matrix, options=options)
        if average:
            weights = fitted.weights() if exog is None else _weights_of(fits, i, fitted, exog)
            function = partial(_average, function, np.broadcast_to(weights, len(index)))
            index = pd.Index(["average"])
        mean = adapter.mean_model(fit, list(own.columns))
        link = adapter.interval_link(
            fit.model, options.get("which", options.get("pred_type", "mean"))
        )
        normal = adapter.has_normal_errors(fit.model) and not average
        levels = mean.levels if mean else None
        yield PredictionFunction(function, *adapter.estimates(fit), index, levels, link, normal)


def _own_rows(fits: Sequence[Any], i: int, index: pd.Index) -> pd.Index:
    """Give the labels of the rows of fit `i`, which its model may have numbered anew."""
    if isinstance(fits, Analysis) and fits.spec.formula and index.nlevels == 1:
        # A categorical GEE has several rows for each of the data's.
        return own if len(own := fits.sets.index(i)) == len(index) else index
    return index


def mean_fitted(fits: Sequence[Any]) -> pd.Series | pd.DataFrame:
    """Average the fits' own fitted values. Those of a discrete model are not its predictions."""

    def labeled() -> Iterator[Any]:
        for i, fit in enumerate(fits):
            own = fit.fittedvalues if hasattr(fit, "fittedvalues") else fit.fitted_values
            own = pd.Series(own) if np.ndim(own) == 1 else pd.DataFrame(own)
            yield own.set_axis(_own_rows(fits, i, own.index))

    return sum(_same_rows(labeled())) / len(fits)


def _average(function: Callable[[Floats], Floats], weights: Floats, params: Floats) -> Floats:
    return np.average(function(params), axis=0, weights=weights, keepdims=True)


def _coded(fitted: DesignedFit, exog: Any, transform: bool) -> pd.DataFrame:
    if transform and fitted.design is not None:
        if not isinstance(exog, pd.DataFrame):
            raise SettingError("Give the rows as a DataFrame, or a matrix with transform=False.")
        exog = fitted.code(exog)
    matrix = exog if isinstance(exog, pd.DataFrame) else pd.DataFrame(np.array(exog, ndmin=2))
    if not np.isfinite(matrix.select_dtypes("number")).all(axis=None):
        raise SettingError(
            "The rows to predict have missing or infinite predictors. Complete them, or give "
            "no rows, to predict the imputed data."
        )
    return matrix


def _in_rows(expression: Expression, rows: Any) -> Floats | None:
    """Evaluate a role in new rows, if it names columns and they have them."""
    known = variables(rows) if isinstance(rows, pd.DataFrame) else []
    if not expression.columns or not set(expression.columns) <= set(known):
        return None
    return expression(partial(get_column, rows)).to_numpy(dtype=float)


def _weights_of(fits: Sequence[Any], i: int, fitted: DesignedFit, rows: Any) -> Floats | float:
    """Read the weights of given rows from their columns. Other weights are for the fit's rows."""
    if not isinstance(rows, pd.DataFrame):
        return 1.0
    if isinstance(fits, Analysis) and (fits.spec.formula or fits.spec.survey):
        spec, roles = fits.spec, fits.spec.row_weights
        is_unnamed = not all(role.columns for role in roles)
        columns = {*spec.weight_columns} if spec.survey else {*fits.sets.variables} - {*spec.lagged}
        are_own = partial(_are_rows_of_set, fits.sets, i)
    elif fitted.design is not None and np.ptp(fitted.weights()):
        roles, is_unnamed, own = [], True, fitted.rows()
        columns = {*own} & {*(fits.sets.variables if isinstance(fits, Analysis) else ())} or {*own}
        are_own = partial(_are_rows_of_fit, fits, i, own)
    else:
        return 1.0
    if is_unnamed and columns <= set(variables(rows)):
        if not are_own(rows):
            raise SettingError(
                "The weights are those of the fit's own rows. To average over others of the data, "
                "give MICE a formula, and the weights as the name of a column."
            )
        return fitted.weights()
    found = [_in_rows(role, rows) for role in roles]
    return np.prod([each for each in found if each is not None], axis=0)


def _are_rows_of_set(sets: Sets, i: int, rows: pd.DataFrame) -> bool:
    """Say whether rows have the labels of set `i`, and do not show that they were moved."""
    own = sets.frame([name for name in sets.variables if name not in sets.changing], i)
    places = matched_rows(own, rows, ties=True)
    return rows.index.equals(own.index) and (places is None or _are_in_order(places, own))


def _are_rows_of_fit(fits: Sequence[Any], i: int, own: pd.DataFrame, rows: pd.DataFrame) -> bool:
    """Say whether rows are a fit's `own`, which a function may have sorted and numbered anew."""
    if _are_in_order(matched_rows(own, rows, ties=rows.index.equals(own.index)), own):
        return True
    if not isinstance(fits, Analysis):
        return False
    # The given rows may have other imputed cells, so the function must have kept the set's order.
    has_order = _are_in_order(matched_rows(fits.sets.whole_frame(i), own), own)
    return has_order and _are_rows_of_set(fits.sets, i, rows)


def _are_in_order(places: Ints | None, own: pd.DataFrame) -> bool:
    return places is not None and np.array_equal(places, np.arange(len(own)))


def _named_options(fits: Sequence[Any], exog: Any, given: Mapping[str, Any]) -> dict[str, Any]:
    """Read from the new rows the offsets and the like that the model was given as columns."""
    if not isinstance(fits, Analysis) or exog is None:
        return {}
    found = {}
    for key in sorted({"offset", "exposure", "exog_infl"} & fits.spec.arguments.keys() - {*given}):
        parts = fits.spec.arguments[key]
        columns = [each for part in parts if (each := _in_rows(part, exog)) is not None]
        if len(columns) == len(parts):
            found[key] = np.column_stack(columns) if key == "exog_infl" else columns[0]
        else:
            names = [name for part in parts for name in part.columns]
            in_rows = (
                f", or the column {names[0]!r} in the new rows" if names else " for the new rows"
            )
            raise SettingError(f"Give {key}={in_rows}.")
    return found


def _same_rows(predictors: Iterable[_Indexed]) -> Iterator[_Indexed]:
    index = None
    for predictor in predictors:
        if index is not None and not predictor.index.equals(index):
            raise PoolingError("The sets' rows differ. Give the rows to predict.")
        index = predictor.index
        yield predictor


def mean_prediction(predictors: Iterable[PredictionFunction]) -> pd.Series | pd.DataFrame:
    """Average the sets' predictions."""
    total: Any = 0.0
    count = 0
    for last in _same_rows(predictors):
        total, count = total + last.function(last.params), count + 1
    return _labeled(total / count, last)


def _labeled(values: Floats, like: PredictionFunction) -> pd.Series | pd.DataFrame:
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
            rubin = rubin.with_noise(self._noise)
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


def pool_predictions(
    predictors: Iterable[PredictionFunction],
    summaries: Sequence[FitSummary],
    repeats: Repeats,
    scale: float,
) -> Prediction:
    """Pool the sets' predictions, each with its delta-method variance."""
    predicted, variances, dfcom = [], [], np.array(np.inf)
    for last, summary in zip(_same_rows(predictors), summaries, strict=True):
        values = last.function(last.params)
        slopes = jacobian(last.function, last.params, last.cov)
        dfcom = np.minimum(
            dfcom, repeats.dfcom_of(slopes[:, summary.positions(summaries[0].names)] != 0)
        )
        predicted.append(values.ravel())
        variances.append(np.maximum(delta_method(slopes, last.cov, diagonal=True), 0))
    figures = {"estimates": np.array(predicted), "variances": np.array(variances), "dfcom": dfcom}
    response, link = replace(repeats.rubin, **figures), last.link  # type: ignore[arg-type]
    slopes = link.deriv(response.estimates)
    linked = replace(
        response, estimates=link(response.estimates), variances=response.variances * slopes**2
    )
    labelled = _labeled(values, last)
    index = last.index if values.ndim == 1 else labelled.stack(future_stack=True).index
    return Prediction(index, response, linked, link, scale if last.normal else None)
