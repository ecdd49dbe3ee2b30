"""Analyses under a survey's design: of a model, and of any function of the weights."""

from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd
from statsmodels.discrete.discrete_model import DiscreteModel
from statsmodels.iolib.summary2 import Summary, summary_params

from supermice.analysis.sets import Sets
from supermice.arrays import Floats
from supermice.columns import copy_frame
from supermice.exceptions import SettingError, quietly
from supermice.formula.names import takes_two
from supermice.models import FitSummary, ModelSpec, adapter_for, summarize
from supermice.models.registry import summarize_any
from supermice.models.summaries import flat, shaped
from supermice.pooling.rules import t_interval, t_p_value
from supermice.survey.estimation import Estimation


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
    def nobs(self) -> float:
        return self.fit_summary.nobs

    @property
    def tvalues(self) -> pd.Series:
        return self.fit_summary.params / self.bse

    @property
    def pvalues(self) -> pd.Series:
        """On the design's degrees of freedom."""
        return pd.Series(t_p_value(self.tvalues.to_numpy(), self.fit_summary.dfcom), self.bse.index)

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """Give t intervals, on the design's degrees of freedom."""
        own = self.fit_summary
        return pd.DataFrame(dict(enumerate(t_interval(own.params, self.bse, own.dfcom, alpha))))

    def summary(self, alpha: float = 0.05) -> Summary:
        """Give the table of the estimates."""
        columns = self.fit_summary.params, self.bse, self.tvalues, self.pvalues
        table = (self, *map(np.asarray, columns), self.conf_int(alpha).to_numpy())
        summary = Summary()
        summary.add_df(summary_params(table, xname=self.fit_summary.names, alpha=alpha))
        summary.add_text(f"Design: {self.fit_summary.design}.")
        return summary

    @property
    def fittedvalues(self) -> Any:
        """As in statsmodels: a discrete model's linear predictors, or else the predictions."""
        if isinstance(self.model, DiscreteModel):
            return self.model.exog @ np.asarray(self.params)[: self.model.exog.shape[1]]
        return adapter_for(self.model.__class__).predict(self, flat(self.params), None, {})


def describe_survey(spec: ModelSpec, method: str | None = None) -> str:
    """Describe an analysis's design, if it has one, with the way in which its errors are found."""
    return replace(spec.survey, method=method or spec.replication).describe() if spec.survey else ""


def _of_design(
    spec: ModelSpec, estimation: Estimation, cov: Floats, dfcom: float
) -> dict[str, Any]:
    """Give the fields of a fit's summary that the design decides."""
    return {
        "cov": cov,
        "dfcom": float(dfcom),
        "dfcom_rule": estimation.df_rule,
        "cov_type": "survey",
        "design": describe_survey(spec),
    }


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
        **_of_design(spec, estimation, cov, dfcom),
        **_residual_figures(plain, params, weights, estimation.design.in_sample[rows].sum()),
        rsquared_adj=np.nan,
        converged=True,
    )
    table = pd.DataFrame if np.ndim(plain.params) > 1 else pd.Series
    labeled = table(shaped(params, plain), getattr(plain.params, "index", None))
    return SurveyFit(plain.model, labeled, weights, summary)


def _residual_figures(plain: Any, params: Floats, weights: Floats, n: int) -> dict[str, Any]:
    """Give the residual variance and R-squared of OLS, with `n` rows in the sample.

    With equal weights they are its own.
    """
    model = plain.model
    if not adapter_for(model.__class__).has_normal_errors(model):
        return {"scale": 1.0, "rsquared": np.nan}
    square = np.average((model.endog - model.exog @ params) ** 2, weights=weights)
    total = np.cov(model.endog, aweights=weights, ddof=0)
    return {
        "scale": float(square * n / max(n - model.rank, 1)),
        "rsquared": float(1 - square / total) if model.k_constant else np.nan,
    }


def call(spec: ModelSpec, frame: pd.DataFrame, weights: Floats) -> FitSummary:
    """Call the function. A survey's `weights` are its second argument, and in their own column."""
    assert spec.function is not None
    frame, more = copy_frame(frame), []
    if spec.survey is not None:
        series = pd.Series(weights, frame.index, name=spec.survey.weights)
        if series.name in frame.columns:
            frame[series.name] = series
        more = [series] * takes_two(spec.function.original)
    return summarize_any(spec.function(frame, *more))


def estimates_like(whole: FitSummary, own: FitSummary) -> Floats:
    """Give some estimates in the order of others, with NaN for those that they lack."""
    return np.append(own.params, np.nan)[own.positions(whole.names)]


def check_weighted(
    spec: ModelSpec, frame: pd.DataFrame, weights: Floats, whole: FitSummary
) -> None:
    """Refuse the estimates that no weights change.

    A median moves only under very unequal ones. An estimate of zero, such as that of a reference
    level, may be constant beside others.
    """
    rng, still = np.random.default_rng(0), np.isfinite(whole.params)
    if whole.params.any():
        still &= whole.params != 0
    for spread in np.linspace(0.2, 10, 50):
        if not still.any():
            return
        with suppress(Exception), quietly():  # It need not take such weights.
            own = call(spec, frame, weights * rng.lognormal(0, spread, len(weights)))
            still &= np.isclose(estimates_like(whole, own), whole.params, rtol=1e-12, atol=0)
    if still.any():
        raise SettingError(
            f"The function's estimates {list(compress(whole.names, still))} do not change with "
            "the survey's weights. Write it as function(frame, weights) and weigh each estimate, "
            "or leave those out; or give survey=False."
        )


def replicated(spec: ModelSpec, sets: Sets, i: int) -> FitSummary:
    """Give a function's estimates in set `i`, with their covariance over the replicates."""
    frame, estimation = sets.whole_frame(i), sets.estimation(spec.survey, i)
    whole = call(spec, frame, weights := sets.weights(spec.survey, i))
    if sets.resamples is not None:
        return whole
    cov = estimation.replicates.variance(
        lambda own: estimates_like(whole, call(spec, frame, sets.take(own, i))), whole.params
    )
    if (np.sqrt(cov.diagonal()) <= 1e-12 * np.abs(whole.params)).any():
        check_weighted(spec, frame, weights, whole)
    return replace(whole, **_of_design(spec, estimation, cov, estimation.df()))
