"""The columns that a function or a transform makes, written as expressions in the data's own."""

import ast
from collections.abc import Iterator
from itertools import combinations_with_replacement

import numpy as np
import pandas as pd

from supermice.columns import read_column
from supermice.engine.plan.ruling import rule_column
from supermice.formula import quote, syntax
from supermice.formula.lineage import expanded
from supermice.numerics.regression import residuals_of
from supermice.numerics.summaries import spread_rows, standardized
from supermice.rules.definitions import Bands, Definition, SmoothDefinition
from supermice.rules.search import RuleSearch
from supermice.rules.variables import RuleColumn

_MADE = "made afterwards: "
#: An expression is sought in this many rows, and a centered product among this many sources.
ROWS_TRIED, _SOURCES_TRIED = 500, 40


def expressions_of(made: pd.DataFrame, sources: pd.DataFrame) -> dict[str, str]:
    """Find those of the `made` columns that are a curve, a sum, a product or a flag of `sources`.

    The two frames have the same rows.
    """
    own, given = _variables(made.add_prefix(_MADE)), _variables(sources)
    search = RuleSearch([*given, *own], [v.name for v in own], [v.name for v in given], (), ())
    if own and given:
        search.find_definitions([])
    found = {name: code for name, rule in search.definitions.items() if (code := _code(rule))}
    for column in (column for column in own if column.name not in found):
        if code := next(_centered_products(column, given), None):
            found[column.name] = code
    written = {str(n): ast.unparse(expanded(syntax(code), found)) for n, code in found.items()}
    return {n.removeprefix(_MADE): code for n, code in written.items() if _MADE not in code}


def _centered_products(made: RuleColumn, sources: list[RuleColumn]) -> Iterator[str]:
    """Yield each product of two sources in which, with those two, a column is linear."""
    rows = spread_rows(len(made.values), ROWS_TRIED)
    for pair in combinations_with_replacement(sources[:_SOURCES_TRIED], 2):
        values = np.array([own.values[rows] for own in (made, *pair)])
        y, a, b = standardized(values[:, np.isfinite(values).all(axis=0)])[0]
        X = np.column_stack([np.ones(len(y)), a, b, a * b])
        full, additive = residuals_of(y, X)[0], residuals_of(y, X[:, :3])[0]
        if full @ full < 1e-12 * len(y) < additive @ additive:
            first, second = (quote(own.name) for own in pair)
            yield f"{first} ** 2" if first == second else f"{first} * {second}"


def _variables(frame: pd.DataFrame) -> list[RuleColumn]:
    numbers = (own for _, own in frame.items() if own.dtype.kind in "fiub" and own.nunique() > 1)
    numbers = (own for own in numbers if not np.isinf(own.to_numpy(float, na_value=0)).any())
    everyone = np.ones(len(frame), dtype=bool)
    return [rule_column(*read_column(own), everyone) for own in numbers]


def _code(rule: Definition) -> str | None:
    if isinstance(rule, SmoothDefinition):
        return rule.code
    if not isinstance(rule, Bands) or len(rule.cuts) > 1 or rule.sources[0].is_labels:
        return None
    # A cut that lies just above a round number has many more digits.
    cut, below = (str(own + 0.0) for own in (rule.cuts[0], np.nextafter(rule.cuts[0], -np.inf)))
    sides = (f"> {below}", f"<= {below}") if len(below) < len(cut) else (f">= {cut}", f"< {cut}")
    return f"1 * ({quote(rule.columns[1])} {sides[bool(rule.values[0] > rule.values[1])]})"
