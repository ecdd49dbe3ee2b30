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
from supermice.models.arguments import WEIGHTS, ArgumentReader, column
from supermice.models.discrete import Newton
from supermice.models.likelihoods import Likelihood, ProportionalHazards
from supermice.models.spec import ModelSpec, Response
from supermice.models.summaries import FitSummary, clustered_df
from supermice.numerics.cox import FollowUp
from supermice.survey import equations
from supermice.survey.estimation import WeightedStatistic

_CLUSTERS = 'For robust errors give fit_kwds={"groups": column}.'

_TIED_ENTRY = (
    "Some rows enter at the time of an event. PHReg counts them as at risk of it, and R and Stata "
    "do not. For their rule, add a small amount to the entry times."
)


class Cox(Newton):
    """PHReg."""

    fit_options = options.OPTIMIZER
    has_intercept = False
    takes_survey = True
    advice: ClassVar[Mapping[str, str]] = {
        **dict.fromkeys(WEIGHTS, "It has no weights."),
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
                    arguments = {**spec.arguments, "status": (column(name),)}
                    return replace(spec, status=column(name), event=event, arguments=arguments)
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
            # A competing event censors.
            init["status"] = spec.is_event(init["status"]).astype(float)
        return init

    def build(self, spec: ModelSpec, sample: CompletedSample, init: dict[str, Any]) -> Any:
        model = super().build(spec, sample, init)
        if spec.entry is not None and _has_tied_entries(model) and _is_start_stop(model):
            label = spec.entry.code if spec.entry.columns else "that was given"
            raise SettingError(
                f"The entry {label} starts each later row where another ends, as start-stop rows "
                "do. PHReg counts a row as at risk at its entry, so a subject would be in an "
                "event's risk set twice. Add a small amount, such as 1e-6, to the entry times; or "
                "subtract it, if the rows are different subjects who are at risk on entry."
            )
        return model

    def optimize(self, model: Any, fit_kwds: dict[str, Any]) -> Any:
        groups = fit_kwds.pop("groups", None)
        result = super().optimize(model, fit_kwds)
        if groups is None:
            return result
        if np.ndim(groups) > 1:
            raise SettingError("PHReg clusters in one way only. Give one column as groups.")
        # statsmodels' score residuals are Breslow's under either rule for ties.
        rows = self.equations(result).influence(np.ones(len(groups)), result.params)
        influence = pd.DataFrame(rows).groupby(groups).sum().to_numpy()
        model.groups = groups
        return PHRegResults(model, result.params, influence.T @ influence)

    def equations(self, fit: Any) -> WeightedStatistic:
        model = fit.model
        follow_up = FollowUp.of(model.endog, model.entry, model.strata)
        rows = follow_up, model.status == 1, model.exog, self.offset(model)
        return equations.CoxEquations(np.asarray(fit.params), *rows, model.ties == "efron")

    def particulars(self, fit: Any, summary: FitSummary) -> dict[str, Any]:
        dfcom, rule = (fit.model.status == 1).sum() - len(summary.params), "events - parameters"
        notes = {"warnings": (_TIED_ENTRY,) * _has_tied_entries(fit.model), "response": ""}
        if fit.groups is None:
            return {"dfcom": float(dfcom), "dfcom_rule": rule, **notes}
        return clustered_df(len(set(fit.groups)), dfcom, rule) | {"cov_type": "cluster", **notes}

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


def _has_tied_entries(model: Any) -> bool:
    """Say whether a row enters late, and just at an event of its stratum."""
    if model.entry is None:
        return False
    strata = np.zeros(len(model.endog)) if model.strata is None else model.strata
    entries, exits = (pd.MultiIndex.from_arrays([strata, at]) for at in (model.entry, model.endog))
    return bool(entries[model.entry > model.entry.min()].isin(exits[model.status == 1]).any())


def _is_start_stop(model: Any) -> bool:
    """Say whether each row that enters late can continue a row that ends then."""
    entries = pd.Series(model.entry[model.entry > model.entry.min()]).value_counts()
    exits = pd.Series(model.endog).value_counts().reindex(entries.index, fill_value=0)
    return bool((entries <= exits).all())


def _label(status: Expression) -> str:
    return status.code if status.columns else "status"


def _check_occurs(status: Expression, event: Hashable, reader: ArgumentReader) -> None:
    codes = set(reader.evaluate(status).dropna())
    if event not in codes:
        raise SettingError(
            f"No row has the status {status.code} == {event!r}. Its codes are "
            f"{sorted(codes, key=str)[:8]}."
        )
