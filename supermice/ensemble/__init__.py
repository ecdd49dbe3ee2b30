"""Learners, screeners, cross-validation and stacking. Nothing here knows of missing data."""
