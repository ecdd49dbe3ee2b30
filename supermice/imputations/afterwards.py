"""The columns of an analysis that a transform made, and the products among them."""

from collections.abc import Hashable, Iterator
from itertools import combinations_with_replacement

import numpy as np

from supermice.engine.spec.regression import regressions_of
from supermice.formula import get_column, quote
from supermice.imputations.omissions import Omissions, OmittedTerm
from supermice.imputations.store import Store
from supermice.numerics.summaries import spread_rows, standardized

_ROWS_TRIED = 500


def later_columns(store: Store, omissions: Omissions) -> list[Hashable]:
    """List the predictors that were computed from imputed columns afterwards."""
    known, predictors = omissions.record.columns, omissions.spec.predictors.columns
    return [name for name in predictors if known and name not in known and name in store.cells]


def later_products(
    store: Store, omissions: Omissions
) -> Iterator[tuple[OmittedTerm, tuple[Hashable, Hashable]]]:
    """Yield each such term that is a product of two others, centered or not, with those two.

    A product that the imputer was told of is left out.
    """
    if not (later := later_columns(store, omissions)):
        return
    record, frame, regression = omissions.record, store.frame(0), regressions_of(omissions.spec)[-1]
    columns = {n: get_column(frame, n) for n in omissions.spec.predictors.columns}
    values = {
        name: standardized(own.to_numpy(dtype=float)[spread_rows(len(frame), _ROWS_TRIED)])[0]
        for name, own in columns.items()
        if own.dtype.kind in "fib"
    }
    terms = [t for t in regression.terms if len(t.columns) == 1 and t.columns[0] in later]
    for a, b in combinations_with_replacement([n for n in values if n in record.columns], 2):
        codes = (f"I({quote(a)} ** 2)",) if a == b else (quote(a), quote(b))
        drawn, product = omissions.imputed([a, b]), regression.modeled(codes)
        if all(product in record.columns[name].terms for name in drawn):
            continue
        X = np.column_stack([np.ones(len(values[a])), values[a], values[b], values[a] * values[b]])
        for term in (term for term in terms if term.columns[0] in values):
            y = values[term.columns[0]]
            left = [y - Z @ np.linalg.lstsq(Z, y, rcond=None)[0] for Z in (X, X[:, :3])]
            if left[0].std() < 1e-6 < left[1].std():
                yield OmittedTerm(regression, term, tuple(drawn), (), False), (a, b)
