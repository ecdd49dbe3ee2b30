"""Plots of missing values, chains, imputations and fits. They need matplotlib.

Each returns its figure, and changes neither the data nor any random stream.
"""

from supermice.diagnostics.plots.fits import coefficients, tipping_point
from supermice.diagnostics.plots.missingness import flux, md_pattern
from supermice.diagnostics.plots.models import calibration, learner_weights, traces
from supermice.diagnostics.plots.points import stripplot, xyplot
from supermice.diagnostics.plots.spreads import bwplot, densityplot, shares

__all__ = [
    "bwplot",
    "calibration",
    "coefficients",
    "densityplot",
    "flux",
    "learner_weights",
    "md_pattern",
    "shares",
    "stripplot",
    "tipping_point",
    "traces",
    "xyplot",
]
