"""The rows that a condition selects, in three-valued logic: a missing cell may leave it open."""

import ast
from collections.abc import Callable, Hashable, Iterable
from functools import reduce

import numpy as np
import pandas as pd

from supermice.arrays import Bools, Floats
from supermice.formula.expressions import Expression, tree_of
from supermice.formula.parsing import about_gaps, columns_in
from supermice.formula.rows import as_mask, check_length

#: Between false and true, so that "and" is the least of its parts and "or" the greatest.
UNKNOWN = 0.5

Reader = Callable[[Hashable], pd.Series]


def membership(
    subset: Expression | None, lags: Iterable[Hashable], read: Reader, n_rows: int | None = None
) -> Floats:
    """Give 1 for the rows that are analyzed, 0 for those that are not, and else `UNKNOWN`.

    A row that has no value for one of the `lags` lacks that wave, and is not analyzed.
    """
    truth = np.ones(n_rows or 0) if subset is None else _truth_of(subset, read, "subset")
    if subset is not None and n_rows is not None:
        check_length(subset.code, truth, n_rows)
    for name in lags:
        truth = truth * read(name).notna().to_numpy()
    return truth


def meets(condition: Expression, read: Reader) -> Bools:
    """Flag the rows in which a condition is true. Where a gap leaves it open, it is not."""
    return _truth_of(condition, read, f"The condition {condition.code!r}") == 1


def _truth_of(condition: Expression, read: Reader, what: str) -> Floats:
    read = {name: read(name) for name in condition.columns}.__getitem__
    flags, has_gaps = condition(read), any(read(name).hasnans for name in condition.columns)
    truth = as_mask(flags.dropna() if has_gaps else flags, what).astype(float)
    return _truth(tree_of(condition.code), condition, read) if has_gaps else truth


def _truth(node: ast.expr, whole: Expression, read: Reader) -> Floats:
    """Evaluate a part of a condition. One that does not ask about gaps is unknown in them."""
    match node:
        case ast.BoolOp(op=operator, values=parts):
            join = np.minimum if isinstance(operator, ast.And) else np.maximum
            return reduce(join, (_truth(part, whole, read) for part in parts))
        case ast.UnaryOp(op=ast.Not(), operand=part):
            return 1 - _truth(part, whole, read)
    code = ast.unparse(node)
    columns = tuple(columns_in([code], whole.columns))
    truth = (Expression(code, columns, whole.names)(read) != 0).to_numpy(dtype=float)
    for name in () if any(about_gaps(node)) else columns:
        truth = np.where(read(name).isna(), UNKNOWN, truth)
    return truth
