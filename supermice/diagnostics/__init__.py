"""Patterns, convergence, plausibility, sensitivity and the report. `plots` draws their numbers."""

from supermice.diagnostics.amputation import ampute
from supermice.diagnostics.chains import convergence
from supermice.diagnostics.comparison import compare_imputed, compare_incomplete
from supermice.diagnostics.fits import compare_fits
from supermice.diagnostics.holdout import calibration
from supermice.diagnostics.patterns import flux, md_pairs, md_pattern
from supermice.diagnostics.propensity import overlap
from supermice.diagnostics.selection import quickpred

__all__ = [
    "ampute",
    "calibration",
    "compare_fits",
    "compare_imputed",
    "compare_incomplete",
    "convergence",
    "flux",
    "md_pairs",
    "md_pattern",
    "overlap",
    "quickpred",
]
