"""Generalized linear and additive models, and beta regression."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from statsmodels.genmod import families

from supermice.arrays import Floats
from supermice.exceptions import PoolingError, SettingError
from supermice.formula import Expression
from supermice.models.adapter import Adapter, CompletedSample, WithoutLikelihood
from supermice.models.likelihoods import Continuous, Generalized, Likelihood
from supermice.models.linear import normal_log_likelihood
from supermice.models.means import MeanModel, single_index
from supermice.models.spec import ModelSpec, Response
from supermice.models.summaries import FitSummary
from supermice.survey import equations
from supermice.survey.estimation import WeightedStatistic


def _is_binomial(spec: ModelSpec) -> bool:
    return isinstance(spec.init_kwds.get("family"), families.Binomial)


def _is_binary(outcome: Floats) -> bool:
    return bool(np.isin(outcome, (0, 1)).all())


def _weights_are_trials(family: Any, outcome: Floats) -> bool:
    """Say whether ``var_weights`` count trials, as a binomial's do unless its outcome is 0 or 1."""
    return isinstance(family, families.Binomial) and not _is_binary(outcome)


def binary_event(model: Any) -> str:
    """Name the event of a model whose outcome is 0 or 1."""
    return f"{model.endog_names} = 1" if _is_binary(model.endog) else ""


class GLMAdapter(Adapter):
    """GLM."""

    takes_survey = True
    family_arguments: ClassVar[tuple[str, ...]] = ("family",)
    fits_collinear = True

    def equations(self, fit: Any) -> WeightedStatistic:
        model, start = fit.model, np.asarray(fit.params)
        rows = model.endog, model.exog, self.offset(model), self.weights(model)
        return equations.GLMEquations(start, model.family, *rows)

    def check(self, init_kwds: Mapping[str, Any], fit_kwds: Mapping[str, Any]) -> None:
        super().check(init_kwds, fit_kwds)
        if isinstance(init_kwds.get("family"), str | type):
            raise SettingError("family takes an object, such as sm.families.Binomial().")

    def likelihood(self, spec: ModelSpec) -> Likelihood | None:
        family = spec.init_kwds.get("family") or families.Gaussian()
        if type(family).__module__ != families.Family.__module__:
            return None
        if isinstance(family, families.Gaussian) and type(family.link) is families.links.Identity:
            return Continuous()
        return Generalized(family)

    def with_likelihood(self, spec: ModelSpec, frame: pd.DataFrame) -> ModelSpec:
        """Add a binomial's trials too: successes plus failures, or the weights of a share."""
        spec = super().with_likelihood(spec, frame)
        if not _is_binomial(spec):
            return spec
        if spec.has_failures(frame):
            parts = [f"({code})" for code in spec.outcome.codes]
            total = " + ".join(parts) if len(parts) > 1 else f"{parts[0]}.sum(axis=1)"
            return replace(spec, trials=Expression(total, spec.outcome.columns, spec.names))
        if "var_weights" not in spec.arguments:
            return spec
        (given,) = spec.arguments["var_weights"]
        if not _weights_are_trials(spec.init_kwds["family"], spec.observed_outcomes(frame)):
            return spec
        others = tuple(weight for weight in spec.weights if weight is not given)
        return replace(spec, weights=others, trials=given)

    def endog(self, spec: ModelSpec, sample: CompletedSample) -> pd.DataFrame | pd.Series:
        response = Response(sample.design(spec.outcome))
        if _is_binomial(spec) and response.event is not None and not response.is_flag:
            return sample.matrix(spec.outcome)
        endog = super().endog(spec, sample)
        if endog.shape[1] > 1 and not _is_binomial(spec):
            raise SettingError(f"Only a binomial model takes two outcomes, {list(endog.columns)}.")
        return endog

    def particulars(self, fit: Any, summary: FitSummary) -> dict[str, Any]:
        model, family = fit.model, fit.model.family
        counts = getattr(model, "freq_weights", 1)
        warnings = list(summary.warnings)
        event = ""
        if isinstance(model.endog_names, list):
            event = model.endog_names[0]
            warnings.append(f"The model is for the probability of {event}.")
        elif isinstance(family, families.Binomial):
            event = binary_event(model)
        return {
            "event": event,
            "has_frequencies": bool(np.any(counts != 1) and not np.any(counts % 1)),
            "warnings": tuple(warnings),
        }

    def likelihood_arguments(self, model: Any) -> dict[str, Any]:
        arguments = super().likelihood_arguments(model)
        if _weights_are_trials(model.family, model.endog):
            arguments |= {"var_weights": getattr(model, "var_weights", 1.0), "weights": 1.0}
        return arguments

    def weights(self, model: Any) -> Floats | float:
        """An outcome of successes and failures weighs a row by their sum too."""
        return super().weights(model) * getattr(model, "n_trials", 1.0)

    def dispersion(self, fit: Any) -> tuple[float, bool]:
        """Give a normal model's maximum-likelihood variance, or else the fit's own dispersion.

        Pearson's estimate does not maximize the likelihood, so two models' likelihoods at their own
        estimates have no ratio. The difference of deviances over one dispersion is used instead.
        """
        if self._is_normal(fit.model):
            return fit.deviance / fit.model.wnobs, False
        return fit.scale, True

    def _is_normal(self, model: Any) -> bool:
        fixed = isinstance(model.scaletype, float | int)
        return isinstance(model.family, families.Gaussian) and not fixed

    def log_likelihood(self, model: Any, params: Floats, dispersion: float) -> float:
        mu = model.predict(params)
        deviance = model.family.deviance(model.endog, mu, model.var_weights, model.freq_weights)
        if self._is_normal(model):
            return normal_log_likelihood(deviance, model.wnobs, dispersion)
        return -deviance / dispersion / 2

    def mean_model(self, fit: Any, columns: Sequence[str]) -> MeanModel | None:
        return single_index(fit.model.family.link, range(len(columns)))


_GLM_WEIGHTS = ("freq_weights", "var_weights")


class Additive(WithoutLikelihood, GLMAdapter):
    """GLMGam. Its smooth terms are a fixed basis, outside the formula."""

    takes_survey = False
    fits_collinear = False
    unlisted = GLMAdapter.unlisted | {*_GLM_WEIGHTS}

    def likelihood(self, spec: ModelSpec) -> Likelihood | None:
        return None

    def fixed_to_rows(self, spec: ModelSpec) -> str | None:
        return "smoother"

    def check(self, init_kwds: Mapping[str, Any], fit_kwds: Mapping[str, Any]) -> None:
        super().check(init_kwds, fit_kwds)
        given = [key for key in _GLM_WEIGHTS if init_kwds.get(key) is not None]
        if given and fit_kwds.get("method", "pirls").lower() in ("pirls", "irls"):
            raise SettingError(
                f"{self.name} ignores {given} under its default method. Give "
                'fit_kwds={"method": "newton"}.'
            )

    def particulars(self, fit: Any, summary: FitSummary) -> dict[str, Any]:
        return super().particulars(fit, summary) | {"penalized": True}

    def predict(
        self, fit: Any, params: Floats, matrix: pd.DataFrame | None, options: Mapping[str, Any]
    ) -> Floats:
        if matrix is not None and matrix.shape[1] != len(params):
            raise PoolingError(
                "The smooth terms are not in the formula. Give the whole matrix with "
                "transform=False, or write them as bs(x, df=) in a GLM."
            )
        return super().predict(fit, params, matrix, options)

    def mean_model(self, fit: Any, columns: Sequence[str]) -> MeanModel | None:
        return None


class Beta(Adapter):
    """BetaModel."""

    unlisted = frozenset({"exog_precision_formula"})
    formula_arguments = ("exog_precision_formula",)
    family_arguments = ("link", "link_precision")

    def likelihood(self, spec: ModelSpec) -> Likelihood | None:
        return Generalized(families.Binomial(spec.init_kwds.get("link"), check_link=False))

    def constructor_arguments(
        self, spec: ModelSpec, sample: CompletedSample, init: dict[str, Any]
    ) -> dict[str, Any]:
        if init.pop("exog_precision_formula", None):
            formula = spec.auxiliary["exog_precision_formula"]
            init["exog_precision"] = sample.matrix(formula).to_numpy()
        return init

    def predict(
        self, fit: Any, params: Floats, matrix: pd.DataFrame | None, options: Mapping[str, Any]
    ) -> Floats:
        """For new rows, statsmodels would take the precision's covariates from the fitted ones."""
        is_mean = options.get("which", "mean") in ("mean", "linear", "linpred")
        if not (matrix is None or is_mean or "exog_precision" in options):
            own = np.unique(fit.model.exog_precision, axis=0)
            if len(own) > 1:
                raise SettingError("Give exog_precision=, the precision's design in the new rows.")
            options = {**options, "exog_precision": own.repeat(len(matrix), axis=0)}
        return super().predict(fit, params, matrix, options)

    def mean_model(self, fit: Any, columns: Sequence[str]) -> MeanModel | None:
        return single_index(fit.model.link, range(len(columns)))
