"""Imputation methods, one family a file, and their registry.

Importing a family registers its methods.
"""

from supermice.methods import (  # noqa: F401
    baselines,
    cluster_level,
    counts,
    intervals,
    joint,
    lda,
    logistic,
    multilevel,
    norm,
    paper,
    pmm,
    polr,
    superlearner,
    trees,
    twopart,
)
