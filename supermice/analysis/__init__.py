"""Fit the analysis to each completed set, and derive comparisons, predictions and effects."""
