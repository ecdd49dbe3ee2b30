"""The analysis model, as far as imputation needs to know it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from supermice.formulas import Namespace


@dataclass(frozen=True)
class Substantive:
    """The model that the imputations are made for (the "substantive model" of the literature).

    Attributes
    ----------
    formula : str
    model_class : type
    init_kwds : mapping
        As the user gave them, with column names unresolved.
    names : Namespace
        The caller's names that the formula uses.
    compatible : "auto" or bool
        Whether to impute covariates compatibly with this model.
    """

    formula: str
    model_class: Any
    init_kwds: Mapping[str, Any] = field(default_factory=dict)
    names: Namespace = field(default_factory=Namespace)
    compatible: Literal["auto"] | bool = "auto"
