"""Analyses under a survey's design: of a model, and of any function of the weights."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from supermice.analysis.sets import Sets
from supermice.arrays import Floats
from supermice.exceptions import SettingError
from supermice.formula.names import takes_two
from supermice.models import FitSummary, ModelSpec, adapter_for, summarize
from supermice.models.summaries import is_estimates, summarize_estimates
from supermice.survey import Survey


@dataclass(frozen=True, eq=False)
class SurveyFit:
    """A model's estimates under a survey's weights, with the design's covariance.

    Attributes
    ----------
    model
        The statsmodels model, which itself has no weights.
    params : Series or DataFrame
        Shaped as the model's own fit would have them.
    weights : ndarray
        Those of the rows that are analyzed.
    """

    model: Any
    params: Any
    weights: Floats
    fit_summary: FitSummary

    def cov_params(self) -> pd.DataFrame:
        """Give the design's covariance of the estimates."""
        names = pd.Index(self.fit_summary.names)
        return pd.DataFrame(self.fit_summary.cov, names, names)

    @property
    def bse(self) -> pd.Series:
        """The design's standard errors."""
        return pd.Series(np.sqrt(self.fit_summary.cov.diagonal()), pd.Index(self.fit_summary.names))

    @property
    def fittedvalues(self) -> Any:
        """The predictions for the rows that are analyzed."""
        params = np.ravel(self.params, order="F")
        return adapter_for(self.model.__class__).predict(self, params, None, {})


def fit_with_survey(spec: ModelSpec, plain: Any, sets: Sets, i: int) -> SurveyFit:
    """Weigh the `plain` fit to set `i`, which gives the model, the names and a start."""
    adapter, estimation = adapter_for(spec.model_class), sets.estimation(spec.survey, i)
    equations, rows = adapter.equations(plain), sets.positions(i)
    weights = sets.weights(spec.survey, i)
    if sets.resamples is None:
        dfcom, (params, cov) = estimation.df(rows), estimation(equations, rows)
    else:
        dfcom, params, cov = np.inf, equations.estimate(weights), np.asarray(plain.cov_params())
    summary = replace(
        summarize(plain),
        params=params,
        cov=cov,
        dfcom=float(dfcom),
        dfcom_rule=estimation.df_rule,
        cov_type="survey",
        **_residual_figures(plain, params, weights),
        rsquared_adj=np.nan,
        converged=True,
    )
    shaped = pd.DataFrame if np.ndim(plain.params) > 1 else pd.Series
    labeled = shaped(
        params.reshape(np.shape(plain.params), order="F"), getattr(plain.params, "index", None)
    )
    return SurveyFit(plain.model, labeled, weights, summary)


def _residual_figures(plain: Any, params: Floats, weights: Floats) -> dict[str, Any]:
    """Give the residual variance and R-squared of OLS. With equal weights they are its own."""
    model = plain.model
    if not adapter_for(model.__class__).has_normal_errors(model):
        return {"scale": 1.0, "rsquared": np.nan}
    square = np.average((model.endog - model.exog @ params) ** 2, weights=weights)
    n, total = np.count_nonzero(weights), np.cov(model.endog, aweights=weights, ddof=0)
    return {
        "scale": float(square * n / max(n - model.rank, 1)),
        "rsquared": float(1 - square / total) if model.k_constant else np.nan,
    }


def call_with_weights(function: Any, survey: Survey, frame: pd.DataFrame, weights: Floats) -> Any:
    """Call a function with `weights` as its second argument, and in the frame's own column."""
    frame, series = frame.copy(deep=False), pd.Series(weights, frame.index, name=survey.weights)
    if survey.weights in frame.columns:
        frame[survey.weights] = series
    return function(frame, series) if takes_two(function.original) else function(frame)


def replicated(spec: ModelSpec, sets: Sets, i: int) -> FitSummary:
    """Give a function's estimates in set `i`, with their covariance over the replicates."""
    survey, frame, estimation = spec.survey, sets.whole_frame(i), sets.estimation(spec.survey, i)
    assert survey is not None

    def call(weights: Floats) -> FitSummary:
        result = call_with_weights(spec.function, survey, frame, weights)
        return summarize_estimates(result) if is_estimates(result) else summarize(result)

    whole = call(sets.weights(survey, i))
    if sets.resamples is not None:
        return whole

    def estimates(weights: Floats) -> Floats:
        own = call(sets.take(weights, i))
        return pd.Series(own.params, pd.Index(own.names)).reindex(pd.Index(whole.names)).to_numpy()

    cov = estimation.replicates.variance(estimates, whole.params)
    if (np.sqrt(cov.diagonal()) <= 1e-12 * np.abs(whole.params)).all():
        raise SettingError(
            "The function's estimates do not change with the survey's weights. Write it as "
            "function(frame, weights); or give survey=False to take its own variances."
        )
    return replace(
        whole, cov=cov, dfcom=estimation.df(), dfcom_rule=estimation.df_rule, cov_type="survey"
    )
