"""The columns of an analysis that a transform made, and the products among them."""

from collections.abc import Hashable, Iterator
from itertools import combinations_with_replacement

import numpy as np

from supermice.arrays import Floats
from supermice.engine.spec.regression import regressions_of
from supermice.formula import get_column
from supermice.imputations.omissions import Omissions, OmittedTerm
from supermice.imputations.store import Store
from supermice.numerics.regression import residuals_of
from supermice.numerics.summaries import correlations, spread_rows, standardized

_ROWS_TRIED = 500


def later_columns(omissions: Omissions) -> list[Hashable]:
    """List the predictors that were computed from imputed columns afterwards."""
    record, predictors = omissions.record, omissions.spec.predictors.columns
    return [name for name in predictors if record.columns and name in record.made_afterwards]


def later_terms(omissions: Omissions) -> Iterator[OmittedTerm]:
    """Yield the interactions and curves of such columns, unless the imputer may have had them.

    It may if it had a term of as many columns, the interaction's other columns among them. Within
    the groups of ``by=``, every column had its own slope.
    """
    later, records = {*later_columns(omissions)}, omissions.record.columns
    for each in omissions.terms() if later else ():
        own = [{*records[n].by} for n in omissions.drawn_behind(later & {*each.covariates})]
        by = set.intersection(*own) if own else set()
        columns = {*omissions.varying_within(by, each.term.columns)}
        is_slope = len(columns) == 1 < len(each.term.columns)
        if later & {*each.covariates} and not (each.approximated or is_slope):
            others = {*omissions.leaves(columns)} & records.keys() - later
            modeled = omissions.modeled_columns()
            if not any(own >= others and len(own) >= len(columns) for own in modeled):
                yield each


def later_products(
    store: Store, omissions: Omissions
) -> Iterator[tuple[OmittedTerm, tuple[Hashable, Hashable]]]:
    """Yield each such term that is a product of two others, centered or not, with those two.

    A product that the imputer was told of is left out.
    """
    if not (later := later_columns(omissions)):
        return
    record, frame, regression = omissions.record, store.frame(0), regressions_of(omissions.spec)[-1]
    used = omissions.spec.predictors.columns
    numbers = {
        name: own.to_numpy(dtype=float)[spread_rows(len(frame), _ROWS_TRIED)]
        for name in dict.fromkeys([*used, *(n for n in record.columns if n in frame)])
        if (own := get_column(frame, name)).dtype.kind in "fib"
    }
    # The factors are the imputer's own columns, of which the analysis may have centered copies.
    analyzed = np.array([numbers[name] for name in used if name in numbers])
    factors = [
        name
        for name in numbers
        if name in record.columns
        and name not in later
        and analyzed.size
        and np.abs(correlations(numbers[name][None], analyzed)).max() > 1 - 1e-9
    ]
    terms = [t for t in regression.terms if t.columns in [(n,) for n in later if n in numbers]]
    for a, b in combinations_with_replacement(factors, 2):
        drawn = [name for name in omissions.imputed([a, b]) if name in record.columns]
        both = {*omissions.leaves([a, b])}
        if not all(both in omissions.modeled_columns(name) for name in drawn):
            for term in terms:
                if _is_product(numbers[term.columns[0]], numbers[a], numbers[b]):
                    yield OmittedTerm(regression, term, tuple(drawn), (), False), (a, b)


def _is_product(y: Floats, a: Floats, b: Floats) -> bool:
    """Say whether `y` is linear in `a`, `b` and their product, but not in the first two alone."""
    values = np.array([y, a, b])
    y, a, b = standardized(values[:, np.isfinite(values).all(axis=0)])[0]
    X = np.column_stack([np.ones(len(y)), a, b, a * b])
    full, additive = residuals_of(y, X)[0], residuals_of(y, X[:, :3])[0]
    return bool(full @ full < 1e-12 * len(y) < additive @ additive)
