"""`ModelSpec`, which describes an analysis, and one adapter for each family of models."""

from supermice.models.adapter import Adapter, CompletedSample
from supermice.models.likelihoods import (
    Continuous,
    Generalized,
    Instrumented,
    Likelihood,
    Multinomial,
    Ordinal,
    ProportionalHazards,
)
from supermice.models.reading import specify
from supermice.models.registry import adapter_for, adapter_of, summarize
from supermice.models.spec import ModelSpec, Response
from supermice.models.summaries import FitSummary

__all__ = [
    "Adapter",
    "CompletedSample",
    "Continuous",
    "FitSummary",
    "Generalized",
    "Instrumented",
    "Likelihood",
    "ModelSpec",
    "Multinomial",
    "Ordinal",
    "ProportionalHazards",
    "Response",
    "adapter_for",
    "adapter_of",
    "specify",
    "summarize",
]
