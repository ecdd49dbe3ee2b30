"""Multiple imputation for statsmodels."""
