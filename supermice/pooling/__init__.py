"""Rubin's rules, the tests built on them, and the pooled results of models."""

from supermice.pooling.describe import pool_correlations, pool_means, pool_proportions, pool_scalar
from supermice.pooling.estimates import Estimates
from supermice.pooling.results import MICEResults, pool

__all__ = [
    "Estimates",
    "MICEResults",
    "pool",
    "pool_correlations",
    "pool_means",
    "pool_proportions",
    "pool_scalar",
]
