"""Patterns, convergence, plausibility and sensitivity: numbers apart from their plots."""
