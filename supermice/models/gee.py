"""Generalized estimating equations. The imputer is told their marginal models."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from statsmodels.genmod.cov_struct import Nested
from statsmodels.genmod.families import links

from supermice.arrays import Floats
from supermice.exceptions import SettingError
from supermice.models.adapter import Adapter, CompletedSample, WithoutLikelihood
from supermice.models.arguments import ArgumentReader, column
from supermice.models.glm import GLMAdapter
from supermice.models.likelihoods import ORDINALS, Likelihood, Multinomial
from supermice.models.means import MeanModel, cumulative, level_name, multinomial
from supermice.models.spec import ModelSpec, Response
from supermice.models.summaries import FitSummary, clustered_df, group_columns


class Marginal(WithoutLikelihood, GLMAdapter):
    """GEE."""

    takes_survey = False
    cov_types = ("robust", "naive", "bias_reduced")
    formula_arguments = ("dep_data",)

    def add_roles(self, spec: ModelSpec, reader: ArgumentReader) -> ModelSpec:
        nested = spec.init_kwds.get("dep_data")
        if nested is None:
            return spec
        if isinstance(nested, str):
            columns = tuple(map(column, spec.auxiliary["dep_data"].columns))
        else:
            columns = tuple(reader.read("dep_data", nested))
            spec = replace(spec, arguments={**spec.arguments, "dep_data": columns})
        is_nested = isinstance(spec.init_kwds.get("cov_struct"), Nested)
        return replace(spec, groups=(*spec.groups, *columns)) if is_nested else spec

    def constructor_arguments(
        self, spec: ModelSpec, sample: CompletedSample, init: dict[str, Any]
    ) -> dict[str, Any]:
        if "dep_data" in spec.auxiliary:
            init["dep_data"] = sample.matrix(spec.auxiliary["dep_data"]).to_numpy()
        # GEE keeps its working correlation there, and would start from the last set's.
        return init | {"cov_struct": copy.deepcopy(init.get("cov_struct"))}

    def particulars(self, fit: Any, summary: FitSummary) -> dict[str, Any]:
        fields = super().particulars(fit, summary)
        if summary.cov_type == "naive":
            return fields | {"n_clusters": fit.model.num_group}
        return fields | clustered_df(fit.model.num_group, fit.df_resid)


class _Expanded(Marginal):
    """A model that statsmodels fits to a row for each row and each level but the last."""

    def endog(self, spec: ModelSpec, sample: CompletedSample) -> pd.DataFrame | pd.Series:
        levels = Response(sample.design(spec.outcome)).levels
        if levels is not None and len(levels) > 2:
            raise SettingError(f"{self.name} needs the levels {list(levels)} coded as numbers.")
        return Adapter.endog(self, spec, sample).iloc[:, 0]

    def constructor_arguments(
        self, spec: ModelSpec, sample: CompletedSample, init: dict[str, Any]
    ) -> dict[str, Any]:
        if init.get("time") is not None:
            init["time"] = np.reshape(init["time"], (len(sample.index), -1))
        return super().constructor_arguments(spec, sample, init)

    def particulars(self, fit: Any, summary: FitSummary) -> dict[str, Any]:
        rows = float(len(fit.model.endog_orig))
        return super().particulars(fit, summary) | {"nobs": rows, "event": ""}

    def regressors(self, model: Any) -> pd.DataFrame:
        return pd.DataFrame(model.exog_orig)

    def weights(self, model: Any) -> Floats | float:
        return Adapter.weights(self, model)  # Its trials are those of the expanded rows.

    def offset(self, model: Any) -> Floats | float:
        return 0.0 if model.offset_orig is None else np.asarray(model.offset_orig)

    def predict(
        self, fit: Any, params: Floats, matrix: pd.DataFrame | None, options: Mapping[str, Any]
    ) -> Floats:
        for key in options.keys() - {"offset"}:
            raise SettingError(f"{self.name} predicts probabilities, and takes no {key}.")
        offset = options.get("offset", self.offset(fit.model) if matrix is None else 0.0)
        matrix = self.regressors(fit.model) if matrix is None else matrix
        return self.mean_model(fit, matrix.columns)(params, matrix.to_numpy(), offset).values

    def interval_link(self, model: Any, which: str) -> links.Link:
        return links.Logit()

    def mean_model(self, fit: Any, columns: Sequence[str]) -> MeanModel:
        raise NotImplementedError


class MarginalOrdinal(_Expanded):
    """OrdinalGEE."""

    has_intercept = False

    def likelihood(self, spec: ModelSpec) -> Likelihood | None:
        family = spec.init_kwds.get("family")
        link = links.Logit if family is None else type(family.link)
        return ORDINALS.get(link)

    def particulars(self, fit: Any, summary: FitSummary) -> dict[str, Any]:
        # The thresholds come first, and are no terms.
        terms = group_columns(summary.names[len(fit.model.endog_values) - 1 :])
        return super().particulars(fit, summary) | {"terms": terms}

    def mean_model(self, fit: Any, columns: Sequence[str]) -> MeanModel:
        link, levels = fit.model.family.link, list(fit.model.endog_values)
        cuts = len(levels) - 1
        return cumulative(link.inverse, link.inverse_deriv, lambda p: (p[cuts:], p[:cuts]), levels)


class MarginalNominal(_Expanded):
    """NominalGEE. Its reference is the last level."""

    family_arguments = ()

    def likelihood(self, spec: ModelSpec) -> Likelihood | None:
        plain = spec.init_kwds.get("family") is None and spec.offset is None
        return Multinomial() if plain else None

    def endog(self, spec: ModelSpec, sample: CompletedSample) -> pd.DataFrame | pd.Series:
        if sample.design(spec.outcome).factors[0].is_boolean:
            raise SettingError("NominalGEE would model False. Use GEE with a Binomial family.")
        return super().endog(spec, sample)

    def particulars(self, fit: Any, summary: FitSummary) -> dict[str, Any]:
        reference = f"{summary.outcome} = {level_name(fit.model.endog_values[-1])}"
        return super().particulars(fit, summary) | {"reference": reference}

    def mean_model(self, fit: Any, columns: Sequence[str]) -> MeanModel:
        return multinomial(len(columns), list(fit.model.endog_values), reference=-1)
