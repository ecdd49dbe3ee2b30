"""Linear models: least squares, quantile and robust regression."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
from statsmodels.genmod.families import Gaussian, links
from statsmodels.regression.linear_model import GLSAR, OLS

from supermice.arrays import Floats
from supermice.exceptions import check_share
from supermice.models.adapter import Adapter, WithoutLikelihood
from supermice.models.arguments import ArgumentReader
from supermice.models.likelihoods import Continuous, Likelihood
from supermice.models.means import MeanModel, single_index
from supermice.models.spec import ModelSpec
from supermice.models.summaries import FitSummary
from supermice.survey import equations
from supermice.survey.estimation import WeightedStatistic


def normal_log_likelihood(squares: float, n: float, variance: float) -> float:
    """Give that of `n` residuals from their sum of `squares`, up to a constant."""
    return -(n * np.log(variance) + squares / variance) / 2


class LinearMean(Adapter):
    """A family whose prediction is its linear predictor."""

    def likelihood(self, spec: ModelSpec) -> Likelihood | None:
        return Continuous()

    def mean_model(self, fit: Any, columns: Sequence[str]) -> MeanModel | None:
        return single_index(links.Identity(), range(len(columns)))


class LeastSquares(LinearMean):
    """OLS, WLS, GLS and GLSAR."""

    weight_arguments: ClassVar[Mapping[str, int]] = {**Adapter.weight_arguments, "sigma": -1}
    takes_survey = True
    fits_collinear = True

    def equations(self, fit: Any) -> WeightedStatistic:
        return equations.GLMEquations(
            np.asarray(fit.params), Gaussian(), fit.model.endog, fit.model.exog
        )

    def likelihood(self, spec: ModelSpec) -> Likelihood | None:
        return None if np.ndim(spec.init_kwds.get("sigma", 1)) == 2 else Continuous()

    def add_roles(self, spec: ModelSpec, reader: ArgumentReader) -> ModelSpec:
        variances = spec.init_kwds.get("sigma", 1)
        if np.ndim(variances) != 1 or len(np.asarray(variances)) != len(reader.frame):
            return spec
        arguments = {**spec.arguments, "sigma": tuple(reader.read("sigma", np.asarray(variances)))}
        return replace(spec, arguments=arguments)

    def is_serial(self, spec: ModelSpec) -> bool:
        return issubclass(self.model_class, GLSAR) or super().is_serial(spec)

    def fixed_to_rows(self, spec: ModelSpec) -> str | None:
        return "sigma" if np.ndim(spec.init_kwds.get("sigma", 1)) == 2 else None

    def particulars(self, fit: Any, summary: FitSummary) -> dict[str, Any]:
        serial = bool(np.any(getattr(fit.model, "rho", 0)))
        return {"rsquared": fit.rsquared, "rsquared_adj": fit.rsquared_adj, "serial": serial}

    def dispersion(self, fit: Any) -> tuple[float, bool]:
        return fit.ssr / fit.nobs, False

    def log_likelihood(self, model: Any, params: Floats, dispersion: float) -> float:
        residuals = model.wendog - model.wexog @ params
        return normal_log_likelihood(residuals @ residuals, len(residuals), dispersion)

    def has_normal_errors(self, model: Any) -> bool:
        return isinstance(model, OLS)


class Quantile(LinearMean, WithoutLikelihood):
    """QuantReg."""

    takes_survey = True
    fits_collinear = True
    fit_options = frozenset({"disp"})
    advice: ClassVar[Mapping[str, str]] = {
        "cov_type": 'It ignores cov_type, and takes vcov="robust" or "iid".',
        "maxiter": "It takes max_iter.",
        "groups": "It has no clustered errors.",
    }

    def likelihood(self, spec: ModelSpec) -> Likelihood | None:
        check_share("q", q := float(spec.fit_kwds.get("q", 0.5)))
        return Continuous(q)

    def equations(self, fit: Any) -> WeightedStatistic:
        return equations.QuantileEquations(
            np.asarray(fit.params), fit.q, fit.model.endog, fit.model.exog
        )

    def particulars(self, fit: Any, summary: FitSummary) -> dict[str, Any]:
        return {"family": f"q = {fit.q:g}", "cov_type": "kernel"}


class Robust(LinearMean, WithoutLikelihood):
    """RLM."""

    fits_collinear = True
    advice: ClassVar[Mapping[str, str]] = {"groups": "It has no clustered errors."}

    def likelihood(self, spec: ModelSpec) -> Likelihood | None:
        return Continuous(0.5)  # Like the median, it gives outliers little weight.

    def particulars(self, fit: Any, summary: FitSummary) -> dict[str, Any]:
        return {"family": fit.fit_options["norm"], "cov_type": fit.fit_options["cov"]}
