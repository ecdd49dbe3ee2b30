"""Fitters and posterior draws on arrays. They know nothing of missing data."""
