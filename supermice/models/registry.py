"""The adapter of each model class."""

from dataclasses import replace
from functools import lru_cache
from typing import Any

from supermice.models import categorical, discrete, gee, glm, linear, panel_iv
from supermice.models.adapter import Adapter
from supermice.models.fixest import Fixest, FixestPoisson
from supermice.models.mixed import Mixed
from supermice.models.summaries import (
    FitSummary,
    is_estimates,
    is_pair,
    summarize_estimates,
    summarize_pair,
)
from supermice.models.survival import Cox
from supermice.models.treatment import Treatment

#: The adapter of each class, by package and name, so that no optional package is imported.
ADAPTERS: dict[str, dict[str, type[Adapter]]] = {
    "statsmodels": {
        "Model": Adapter,
        **dict.fromkeys(["OLS", "WLS", "GLS", "GLSAR"], linear.LeastSquares),
        "QuantReg": linear.Quantile,
        "RLM": linear.Robust,
        "GLM": glm.GLMAdapter,
        "GLMGam": glm.Additive,
        "BetaModel": glm.Beta,
        "GEE": gee.Marginal,
        "OrdinalGEE": gee.MarginalOrdinal,
        "NominalGEE": gee.MarginalNominal,
        "DiscreteModel": discrete.Newton,
        "Logit": discrete.LogitAdapter,
        "Probit": discrete.Probit,
        "CountModel": discrete.Count,
        "ZeroInflatedPoisson": discrete.Inflated,
        "ZeroInflatedNegativeBinomialP": discrete.Inflated,
        "ZeroInflatedGeneralizedPoisson": discrete.Inflated,
        "Poisson": discrete.PoissonMixture,
        "NegativeBinomial": discrete.PoissonMixture,
        "NegativeBinomialP": discrete.PoissonMixture,
        "GeneralizedPoisson": discrete.LogLinear,
        "TruncatedLFGeneric": discrete.Truncated,
        "TruncatedLFPoisson": discrete.Truncated,
        "TruncatedLFNegativeBinomialP": discrete.Truncated,
        "HurdleCountModel": discrete.Hurdle,
        "_ConditionalModel": discrete.Conditional,
        "ConditionalLogit": discrete.Conditional,
        "ConditionalPoisson": discrete.Conditional,
        "ConditionalMNLogit": discrete.ConditionalMultinomial,
        "MNLogit": categorical.MultinomialLogit,
        "OrderedModel": categorical.Ordered,
        "PHReg": Cox,
        "MixedLM": Mixed,
        "TreatmentEffectResults": Treatment,
    },
    "linearmodels": {
        **dict.fromkeys(
            ["IV2SLS", "IVLIML", "IVGMM", "IVGMMCUE", "OLS"], panel_iv.InstrumentalVariables
        ),
        **dict.fromkeys(
            [
                *("_PanelModelBase", "PanelOLS", "PooledOLS", "RandomEffects"),
                *("BetweenOLS", "FirstDifferenceOLS", "FamaMacBeth"),
            ],
            panel_iv.Panel,
        ),
    },
    "pyfixest": {
        "feols": Fixest,
        "Feols": Fixest,
        "fepois": FixestPoisson,
        "Fepois": FixestPoisson,
    },
}


def package_of(cls: type) -> str:
    """Name the package that a class is from."""
    return cls.__module__.partition(".")[0]


def _listed(cls: type) -> type[Adapter] | None:
    return ADAPTERS.get(package_of(cls), {}).get(cls.__name__)


@lru_cache
def adapter_for(model_class: type) -> Adapter:
    """Give the adapter of the nearest class that has one."""
    classes = getattr(model_class, "__mro__", (model_class,))
    fallback = panel_iv.LinearModels if "linearmodels" in map(package_of, classes) else Adapter
    adapter = next(filter(None, map(_listed, classes)), fallback)
    builder = next((cls for cls in classes if "from_formula" in vars(cls)), object)
    return adapter(model_class, _listed(model_class) is not None, _listed(builder) is None)


def is_model(model_class: Any) -> bool:
    """Say whether something fits a formula: a class with ``from_formula``, or a known function."""
    named = hasattr(model_class, "__module__") and hasattr(model_class, "__name__")
    return hasattr(model_class, "from_formula") or (named and _listed(model_class) is not None)


def model_of(fit: Any) -> Any:
    """Give a fit's model, or the fit itself if it keeps none."""
    model = getattr(fit, "model", None)
    return fit if model is None else model


def adapter_of(fit: Any) -> Adapter:
    """Give the adapter of a fit's model."""
    cls: type = type(model_of(fit))
    return adapter_for(cls)


def summarize(fit: Any) -> FitSummary:
    """Read a fit, or a pair of estimates and their covariance."""
    if is_pair(fit):
        return summarize_pair(*fit)
    if isinstance(fit, FitSummary) or hasattr(fit, "fit_summary"):
        return getattr(fit, "fit_summary", fit)
    summary = (adapter := adapter_of(fit)).summarize(fit)
    serial = adapter.fitted_covariance(fit, summary) in adapter.serial_covariances
    return replace(summary, serial=True) if serial else summary


def summarize_any(result: Any) -> FitSummary:
    """Read what a function gave, which may also be estimates alone."""
    return summarize_estimates(result) if is_estimates(result) else summarize(result)
