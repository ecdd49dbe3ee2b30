"""Imputation methods, one family a file, and their registry.

Importing a family registers its methods.
"""

from supermice.methods import logistic, norm, pmm, polr

__all__ = ["logistic", "norm", "pmm", "polr"]
