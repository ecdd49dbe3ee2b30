"""The columns of an analysis that a transform made, and the products among them."""

from collections.abc import Hashable, Iterator

import numpy as np

from supermice.engine.spec.regression import regressions_of
from supermice.engine.spec.shapes import curved_terms, is_line
from supermice.formula import Namespace, Term, columns_in
from supermice.imputations.made import ROWS_TRIED, expressions_of
from supermice.imputations.omissions import Omissions, OmittedTerm
from supermice.imputations.store import Store
from supermice.numerics.summaries import spread_rows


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


def later_products(store: Store, omissions: Omissions) -> Iterator[tuple[OmittedTerm, str]]:
    """Yield each such term that is a product or a curve of other terms, with its expression.

    One that the imputer was told of is left out.
    """
    if not (later := later_columns(omissions)):
        return
    record, frame, regression = omissions.record, store.frame(0), regressions_of(omissions.spec)[-1]
    numbers = frame.iloc[spread_rows(len(frame), ROWS_TRIED)].select_dtypes(["number", "bool"])
    values = {name: own.to_numpy(dtype=float) for name, own in numbers.items()}
    # The factors are the imputer's own columns, of which the analysis may have centered copies.
    analyzed = [values[name] for name in omissions.spec.predictors.columns if name in values]
    given = (name for name in values if name in record.columns and name not in later)
    factors = [name for name in given if any(is_line(own, values[name]) for own in analyzed)]
    codes = expressions_of(numbers[[name for name in later if name in values]], numbers[factors])
    for term in (t for t in regression.terms if len(t.columns) == 1 and t.columns[0] in codes):
        sources = columns_in([code := codes[str(term.columns[0])]], factors)
        drawn = [name for name in omissions.imputed(sources) if name in record.columns]
        is_told = all({*omissions.leaves(sources)} in omissions.modeled_columns(n) for n in drawn)
        own = [Term(code, (code,), tuple(sources))]
        if not is_told and curved_terms(own, sources, {}, Namespace(np=np), numbers.__getitem__):
            yield OmittedTerm(regression, term, tuple(drawn), (), False), code
