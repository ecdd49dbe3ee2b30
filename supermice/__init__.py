"""Multiple imputation for statsmodels."""

from statsmodels.imputation.mice import PatsyFormula

from supermice.data import MICEData
from supermice.engine.imputations import Imputations
from supermice.methods.base import ClassFit, Fit, Method
from supermice.methods.registry import get_method, method_names, register_method

__all__ = [
    "ClassFit",
    "Fit",
    "Imputations",
    "MICEData",
    "Method",
    "PatsyFormula",
    "get_method",
    "method_names",
    "register_method",
]
