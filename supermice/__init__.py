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
from supermice.analysis_results import AnalysisResults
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
    overlap,
    quickpred,
)
from supermice.engine.plan.plan import Plan
from supermice.engine.run import VERSION as __version__
from supermice.ensemble.learner import Learner, Task
from supermice.example import example_data
from supermice.exceptions import (
    DataError,
    FallbackWarning,
    ImputationError,
    PoolingError,
    SettingError,
    SupermiceError,
    SupermiceWarning,
)
from supermice.imputations import Imputations
from supermice.methods.base import ClassFit, Fit, Method, Target
from supermice.methods.baselines import Mean, Sample
from supermice.methods.cluster_level import ClusterNorm, ClusterPMM, ClusterPolyreg
from supermice.methods.counts import NegativeBinomial, Poisson
from supermice.methods.intervals import IntervalRegression, TruncatedRegression
from supermice.methods.joint import JointNormal
from supermice.methods.lda import LDA
from supermice.methods.logistic import Logreg, LogregBoot, Polyreg
from supermice.methods.multilevel import TwoLevelBinary, TwoLevelNorm, TwoLevelPMM
from supermice.methods.norm import Norm, NormBoot, NormNob, NormPredict
from supermice.methods.paper import PaperSuperLearner
from supermice.methods.pmm import PMM
from supermice.methods.polr import Polr
from supermice.methods.registry import get_method, method_names, register_method
from supermice.methods.superlearner import SuperLearner
from supermice.methods.trees import Cart, Forest
from supermice.methods.twopart import TwoPart
from supermice.model import MICE
from supermice.new_rows import MICEImputer
from supermice.pooling.estimates import Estimates
from supermice.pooling.scalars import pool_scalar
from supermice.results import MICEResults, pool
from supermice.survey import Survey
from supermice.waves import add_waves

__all__ = [
    "LDA",
    "MICE",
    "PMM",
    "AnalysisResults",
    "Cart",
    "ClassFit",
    "ClusterNorm",
    "ClusterPMM",
    "ClusterPolyreg",
    "DataError",
    "Estimates",
    "FallbackWarning",
    "Fit",
    "Forest",
    "ImputationError",
    "Imputations",
    "IntervalRegression",
    "JointNormal",
    "Learner",
    "Logreg",
    "LogregBoot",
    "MICEData",
    "MICEImputer",
    "MICEResults",
    "Mean",
    "Method",
    "NegativeBinomial",
    "Norm",
    "NormBoot",
    "NormNob",
    "NormPredict",
    "PaperSuperLearner",
    "PatsyFormula",
    "Plan",
    "Poisson",
    "Polr",
    "Polyreg",
    "PoolingError",
    "Sample",
    "SettingError",
    "SuperLearner",
    "SupermiceError",
    "SupermiceWarning",
    "Survey",
    "Target",
    "Task",
    "TruncatedRegression",
    "TwoLevelBinary",
    "TwoLevelNorm",
    "TwoLevelPMM",
    "TwoPart",
    "__version__",
    "add_waves",
    "ampute",
    "calibration",
    "compare_fits",
    "compare_imputed",
    "compare_incomplete",
    "convergence",
    "example_data",
    "flux",
    "get_method",
    "md_pairs",
    "md_pattern",
    "method_names",
    "overlap",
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
