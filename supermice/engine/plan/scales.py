"""Which scale a column is drawn on: the user's, the analysis's, or the one its data support."""

import ast
from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
import pandas as pd

from supermice.arrays import Floats, commonest
from supermice.columns import Labels
from supermice.engine.spec.shapes import scale_of, with_names_of
from supermice.engine.spec.table import Table
from supermice.formula import Expression, Namespace, columns_in, name_in, syntax
from supermice.formula.lineage import expanded
from supermice.methods.scale_choice import can_choose, censored_scale, supported_scale
from supermice.methods.scales import IDENTITY, Scale
from supermice.numerics.summaries import normal_scores, standardized

#: The commonest levels of a nominal column that help to judge another column's scale.
_LEVELS = 10


@dataclass(frozen=True)
class ChosenScale:
    """A column's scale, and what decided it."""

    scale: Scale
    source: Literal["user", "analysis", "counts", "ratio", "data"]


def scale_in_formula(
    name: Hashable,
    codes: Iterable[str],
    table: Table,
    names: Namespace,
    derived: Mapping[Hashable, Expression],
) -> Scale | None:
    """Give the scale on which a formula's expressions use a column, if they use it.

    Expressions are recognized by their values, so a user's own function, another base or a ratio
    inside a logarithm are found too. Of ``x`` and ``log(x)`` together, the logarithm counts. A
    threshold says nothing of the scale, and nor does a clip.
    """
    observed = table.observed(name)
    if not len(observed):
        return None

    def greatest(other: Hashable) -> pd.Series:
        seen = table.observed(other)
        return table.columns[other].view(seen.max(keepdims=True)) if len(seen) else pd.Series([1.0])

    others = {n: own for n, own in derived.items() if n != name}
    scope = with_names_of(others.values(), names)

    def search(node: ast.AST) -> Iterator[Scale]:
        own = name_in(node)
        if own == name:
            yield IDENTITY
        elif own is None and not isinstance(node, ast.Compare):
            code = ast.unparse(node)
            is_computed = isinstance(node, ast.Call | ast.BinOp)
            columns = tuple(columns_in([code], table.columns)) if is_computed else ()
            held = {other: greatest(other) for other in columns if other != name}
            if name in columns and (found := scale_of(code, scope, name, observed, held)):
                yield found
                return
            function = ast.unparse(node.func) if isinstance(node, ast.Call) else ""
            clips = function.endswith(("clip", "winsorize"))
            for child in ast.iter_child_nodes(node):
                yield from (scale for scale in search(child) if not clips or scale != IDENTITY)

    written = {n: own.code for n, own in others.items()}
    trees = (expanded(syntax(code), written) for code in codes)
    return leading_scale(scale for tree in trees for scale in search(tree))


def leading_scale(scales: Iterable[Scale | None]) -> Scale | None:
    """Choose among the scales on which a column is used. Any other wins over the identity."""
    return min(filter(None, scales), key=lambda scale: scale == IDENTITY, default=None)


@dataclass(frozen=True, eq=False)
class ScaleEvidence:
    """A sample of the frame, from which each column's scale is judged once."""

    table: Table

    @cached_property
    def _terms(self) -> tuple[list[Hashable], Floats]:
        """Give standardized predictors, 0 where missing, and the column that each is made from."""
        table, owners, terms = self.table, [], []
        for name in table.in_use:
            values = table.values[name][self.table.sampled_rows]
            seen = values[~np.isnan(values)]
            if isinstance(table.columns[name], Labels):
                own = [*commonest(seen, _LEVELS).T[1:]]
            else:
                scores = normal_scores(seen)
                own = [seen, scores, scores**2]
                own += [np.log(seen)] if len(seen) and seen.min() > 0 else []
            for term in own:
                if len(term) and np.ptp(term):
                    owners.append(name)
                    terms.append(np.zeros(len(values)))
                    terms[-1][~np.isnan(values)] = standardized(term)[0]
        return owners, np.array(terms).reshape(len(terms), len(self.table.sampled_rows))

    def scale(self, name: Hashable, barred: Collection[Hashable], bounds: Floats | None) -> Scale:
        """Give the scale that the data support, given all columns but the `barred` ones.

        `bounds` are those of each row, if the column is censored.
        """
        values = self.table.seen_values(name, self.table.sampled_rows)
        observed = self.table.observed(name)
        if not can_choose(observed):
            return IDENTITY
        owners, terms = self._terms
        terms = terms[[owner != name and owner not in barred for owner in owners]]
        if bounds is not None:
            known = np.where(np.isnan(values), bounds[:, self.table.sampled_rows], values)
            return censored_scale(known, terms, observed)
        seen = ~np.isnan(values)
        return supported_scale(values[seen], terms[:, seen], observed)
