"""The constraints that test whole terms of a formula."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from statsmodels.stats.contrast import MultiCompResult, t_test_multi

from supermice.arrays import Floats
from supermice.exceptions import PoolingError, SettingError, unknown
from supermice.formula import Design
from supermice.models import FitSummary
from supermice.pooling.estimates import Estimates


def _selectors(summary: FitSummary) -> dict[str, Floats]:
    """Give the rows of the identity that pick each term, in every equation of the model."""
    columns, identity = summary.columns, np.eye(len(summary.names))
    picked = {term: identity[np.isin(columns, own)] for term, own in summary.term_columns.items()}
    return {term: rows for term, rows in picked.items() if len(rows)}


def constraints(
    summary: FitSummary, skip_single: bool, combine: Sequence[str]
) -> list[tuple[str, Floats]]:
    """List a constraint for each term, and one for all terms that contain each of `combine`."""
    selectors = _selectors(summary)
    listed = [(term, rows) for term, rows in selectors.items() if len(rows) > skip_single]
    for part in combine:
        matching = [rows for term, rows in selectors.items() if part in term]
        if not matching:
            raise unknown("term", part, selectors)
        listed.append((part, np.vstack(matching)))
    return listed


def slopes(summary: FitSummary) -> Floats:
    """Give the constraint that all terms but the intercept are zero.

    Where a factor's levels stand for the intercept, they are equal instead.
    """
    if not summary.is_slope.any():
        raise PoolingError("The model has no term besides its intercept.")
    rows, levels = np.eye(len(summary.names)), np.isin(summary.columns, summary.constant)
    equal = np.diff(rows[levels].reshape(-1, max(len(summary.constant), 1), len(rows)), axis=1)
    return np.vstack([rows[summary.is_slope & ~levels], equal.reshape(-1, len(rows))])


def pairwise(
    pooled: Estimates, design: Design | None, term: str, method: Any, alpha: float, labels: Any
) -> MultiCompResult:
    """Test the difference between each pair of a factor's levels, as statsmodels lays it out."""
    if design is None or not set(design.column_names) <= set(pooled.params.index):
        raise PoolingError("Pairwise tests need one equation with a formula. Use t_test().")
    factors = {
        each.name: each
        for each in design.terms
        if len(each.factors) == 1 and each.factors[0].levels is not None
    }
    if term not in factors:
        raise unknown("categorical term", term, factors)
    (factor,), columns = factors[term].factors, factors[term].column_names
    levels: Any = factor.levels
    if labels is not None and len(labels) != len(levels):
        raise SettingError(f"factor_labels must have {len(levels)} labels, one for each level.")
    coding = np.zeros((len(levels), len(pooled.params)))
    coded = design.subset([factors[term]]).assemble({factor: np.eye(len(levels))}, len(levels))
    coding[:, pooled.params.index.get_indexer(columns)] = coded
    labels, (low, high) = levels if labels is None else labels, np.triu_indices(len(levels), 1)
    names = [f"{labels[j]}-{labels[i]}" for i, j in zip(low, high, strict=True)]
    contrasts = coding[high] - coding[low]
    table = t_test_multi(pooled, contrasts, method, alpha, contrast_names=names)
    return MultiCompResult(
        result_frame=table,
        contrasts=contrasts,
        term=term,
        contrast_labels=names,
        term_encoding_matrix=coded,
    )
