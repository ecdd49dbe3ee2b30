"""Cox's proportional hazards."""

import ast
from collections.abc import Hashable, Mapping
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from statsmodels.duration.hazard_regression import PHRegResults

from supermice.arrays import Floats
from supermice.exceptions import PoolingError, SettingError
from supermice.formula import Expression, name_in, syntax
from supermice.models import options
from supermice.models.adapter import CompletedSample
from supermice.models.arguments import ArgumentReader, column
from supermice.models.discrete import Newton
from supermice.models.likelihoods import Likelihood, ProportionalHazards
from supermice.models.spec import ModelSpec, Response
from supermice.models.summaries import FitSummary
from supermice.numerics.cox import FollowUp
from supermice.survey import equations
from supermice.survey.estimation import WeightedStatistic

_CLUSTERS = 'For robust errors give fit_kwds={"groups": column}.'


class Cox(Newton):
    """PHReg."""

    fit_options = options.OPTIMIZER
    has_intercept = False
    takes_survey = True
    advice: ClassVar[Mapping[str, str]] = {
        **dict.fromkeys(["weights", "freq_weights", "var_weights"], "It has no weights."),
        **dict.fromkeys(["cov_type", "cov_kwds", "clusters"], _CLUSTERS),
    }

    def likelihood(self, spec: ModelSpec) -> Likelihood | None:
        return ProportionalHazards()

    def add_roles(self, spec: ModelSpec, reader: ArgumentReader) -> ModelSpec:
        """Read the event's code from ``"cause == 2"``, and refuse codes that may be misread."""
        if spec.status is None:
            return spec
        match syntax(spec.status.code):
            case ast.Compare(left=left, ops=[ast.Eq()], comparators=[ast.Constant(value=event)]):
                if (name := name_in(left)) in spec.variables:
                    _check_occurs(column(name), event, reader)
                    return replace(spec, status=column(name), event=event)
        codes, label = set(reader.evaluate(spec.status).dropna()), _label(spec.status)
        is_count = all(not isinstance(code, str) and code >= 0 and code % 1 == 0 for code in codes)
        if not is_count or 1 not in codes or (0 not in codes and len(codes) > 1):
            listed = sorted(codes, key=str)[:8]
            raise SettingError(
                f"The status {label} has the codes {listed}, and which is the event is ambiguous: "
                "PHReg takes 1 for the event and 0 for censoring. Name the event, as in "
                f'"status": "{label} == {listed[-1] if listed else 1!r}".'
            )
        return spec

    def constructor_arguments(
        self, spec: ModelSpec, sample: CompletedSample, init: dict[str, Any]
    ) -> dict[str, Any]:
        if spec.status is not None:
            # A competing event censors. A condition has given True for the event already.
            init["status"] = (init["status"] == 1).astype(float)
        return init

    def optimize(self, model: Any, fit_kwds: dict[str, Any]) -> Any:
        groups = fit_kwds.pop("groups", None)
        result = super().optimize(model, fit_kwds)
        if groups is None:
            return result
        if np.ndim(groups) > 1:
            raise SettingError("PHReg clusters in one way only. Give one column as groups.")
        # A row that is in no risk set adds nothing to the score. statsmodels makes it NaN.
        scores = pd.DataFrame(model.score_residuals(result.params)).groupby(groups).sum()
        influence = scores.to_numpy() @ result.cov_params()
        model.groups = groups
        return PHRegResults(model, result.params, influence.T @ influence)

    def equations(self, fit: Any) -> WeightedStatistic:
        model = fit.model
        strata = 0.0 if model.strata is None else pd.factorize(model.strata)[0].astype(float)
        follow_up = FollowUp(model.endog, -np.inf if model.entry is None else model.entry, strata)
        rows = follow_up, model.status == 1, model.exog, self.offset(model)
        return equations.CoxEquations(np.asarray(fit.params), *rows, model.ties == "efron")

    def particulars(self, fit: Any, summary: FitSummary) -> dict[str, Any]:
        dfcom, rule = (fit.model.status == 1).sum() - len(summary.params), "events - parameters"
        if fit.groups is None:
            return {"dfcom": float(dfcom), "dfcom_rule": rule}
        dfcom, rule = min((dfcom, rule), (len(set(fit.groups)) - 1, "clusters - 1"))
        return {"dfcom": float(dfcom), "dfcom_rule": rule, "cov_type": "cluster"}

    def event(self, spec: ModelSpec, response: Response, summary: FitSummary) -> str:
        if spec.status is None:
            return ""
        is_column = name_in(syntax(spec.status.code)) is not None
        return f"{_label(spec.status)} = {spec.event}" if is_column else spec.status.code

    def predict(
        self, fit: Any, params: Floats, matrix: pd.DataFrame | None, options: Mapping[str, Any]
    ) -> Floats:
        if options.get("pred_type", "lhr") not in ("lhr", "hr"):
            raise PoolingError(
                "statsmodels gives the baseline hazard no variance to pool. Use pred_type='lhr' or "
                "'hr', or take survival curves from the fits in results_list."
            )
        return super().predict(fit, params, matrix, {**options, "pred_only": True})


def _label(status: Expression) -> str:
    return status.code if status.columns else "status"


def _check_occurs(status: Expression, event: Hashable, reader: ArgumentReader) -> None:
    codes = set(reader.evaluate(status).dropna())
    if event not in codes:
        raise SettingError(
            f"No row has the status {status.code} == {event!r}. Its codes are "
            f"{sorted(codes, key=str)[:8]}."
        )
