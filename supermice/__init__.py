"""Multiple imputation for statsmodels."""

from statsmodels.imputation.mice import PatsyFormula

from supermice import plots
from supermice.analysis.descriptives import (
    pool_correlations,
    pool_means,
    pool_proportions,
    pool_quantiles,
    pool_ratios,
    pool_totals,
)
from supermice.data import MICEData
from supermice.diagnostics import (
    ampute,
    calibration,
    compare_fits,
    compare_imputed,
    compare_incomplete,
    convergence,
    flux,
    md_pairs,
    md_pattern,
    quickpred,
)
from supermice.ensemble.learner import Learner, Task
from supermice.imputations import Imputations
from supermice.methods.base import ClassFit, Fit, Method, Target
from supermice.methods.registry import get_method, method_names, register_method
from supermice.model import MICE
from supermice.new_rows import MICEImputer
from supermice.pooling.estimates import Estimates
from supermice.pooling.scalars import pool_scalar
from supermice.results import MICEResults, pool
from supermice.survey import Survey
from supermice.waves import add_waves

__all__ = [
    "MICE",
    "ClassFit",
    "Estimates",
    "Fit",
    "Imputations",
    "Learner",
    "MICEData",
    "MICEImputer",
    "MICEResults",
    "Method",
    "PatsyFormula",
    "Survey",
    "Target",
    "Task",
    "add_waves",
    "ampute",
    "calibration",
    "compare_fits",
    "compare_imputed",
    "compare_incomplete",
    "convergence",
    "flux",
    "get_method",
    "md_pairs",
    "md_pattern",
    "method_names",
    "plots",
    "pool",
    "pool_correlations",
    "pool_means",
    "pool_proportions",
    "pool_quantiles",
    "pool_ratios",
    "pool_scalar",
    "pool_totals",
    "quickpred",
    "register_method",
]
