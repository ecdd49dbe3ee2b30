"""`ModelSpec`, which describes an analysis, and one adapter for each family of models."""

from supermice.models.adapter import Adapter, CompletedSample
from supermice.models.likelihoods import (
    Generalized,
    Instrumented,
    Likelihood,
    Linear,
    Multinomial,
    Ordinal,
    ProportionalHazards,
)
from supermice.models.reading import specify
from supermice.models.registry import adapter_for, adapter_of, summarize
from supermice.models.spec import ModelSpec, Response, WeightKind
from supermice.models.summaries import FitSummary

__all__ = [
    "Adapter",
    "CompletedSample",
    "FitSummary",
    "Generalized",
    "Instrumented",
    "Likelihood",
    "Linear",
    "ModelSpec",
    "Multinomial",
    "Ordinal",
    "ProportionalHazards",
    "Response",
    "WeightKind",
    "adapter_for",
    "adapter_of",
    "specify",
    "summarize",
]
