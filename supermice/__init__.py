"""Multiple imputation for statsmodels."""

from statsmodels.imputation.mice import PatsyFormula

from supermice.data import MICEData
from supermice.engine.imputations import Imputations
from supermice.methods.base import ClassFit, Fit, Method
from supermice.methods.registry import get_method, method_names, register_method
from supermice.model import MICE
from supermice.pooling import (
    Estimates,
    MICEResults,
    pool,
    pool_correlations,
    pool_means,
    pool_proportions,
    pool_scalar,
)

__all__ = [
    "MICE",
    "ClassFit",
    "Estimates",
    "Fit",
    "Imputations",
    "MICEData",
    "MICEResults",
    "Method",
    "PatsyFormula",
    "get_method",
    "method_names",
    "pool",
    "pool_correlations",
    "pool_means",
    "pool_proportions",
    "pool_scalar",
    "register_method",
]
