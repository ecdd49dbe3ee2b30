"""Values of each row that a formula takes from the caller's variables, and not from the frame."""

import ast
from collections.abc import Callable, Iterable, Iterator, Sized
from contextlib import suppress
from typing import Any

import pandas as pd

from supermice.formula.names import Namespace
from supermice.formula.parsing import columns_in, syntax
from supermice.formula.rows import check_per_row, variables


def outside_values(codes: Iterable[str], names: Namespace, frame: pd.DataFrame) -> list[str]:
    """List the parts of expressions that read no column, and yet have a value for each row.

    ``other.size`` is one, and ``other.size.mean()`` is not. One in another order is refused.
    """

    def is_long(value: Any) -> bool:
        is_array = isinstance(value, Sized) and getattr(value, "ndim", isinstance(value, list))
        return bool(is_array) and len(value) == len(frame)

    def parts(node: ast.AST) -> Iterator[str]:
        value = None
        if not isinstance(node, ast.Slice | ast.Starred | ast.Tuple | ast.List):
            if not isinstance(node, ast.expr) or not columns_in([code := ast.unparse(node)], long):
                return
            value = None if reads_columns(node) else _value(code, names)
        if is_long(value):
            check_per_row(value, frame.index, repr(code))
            yield code
        elif value is None or callable(value):
            for child in _without_tables(node, reads_columns):
                yield from parts(child)

    def reads_columns(node: ast.expr) -> bool:
        return bool(columns_in([ast.unparse(node)], variables(frame)))

    def holds_long(value: Any) -> bool:
        return is_long(value) or (isinstance(value, dict) and any(map(is_long, value.values())))

    long = [name for name, value in names.items() if holds_long(value)]
    return [part for code in codes if long for part in parts(syntax(code))]


def _value(code: str, names: Namespace) -> Any:
    """Evaluate an expression, unless it needs the formula library's names or has a mistake."""
    with suppress(Exception):
        return eval(code, dict(names))
    return None


def _without_tables(node: ast.AST, reads_columns: Callable[[ast.expr], bool]) -> Iterable[ast.AST]:
    """Give the operands of an expression, but for a table in which it looks values up."""
    match node:
        case ast.Subscript(value=table, slice=key) if not reads_columns(table):
            return [key]
        case ast.Call(func=ast.Attribute(attr="searchsorted"), args=[_, keys, *_]):
            return [keys]
        case ast.Call(func=ast.Attribute(attr="interp" | "digitize"), args=[keys, *_]):
            return [keys]
        case ast.Call(func=ast.Attribute(attr="map" | "replace", value=keys)):
            return [keys]
        case ast.Call(func=function, args=args, keywords=keywords):
            return [function, *args, *(keyword.value for keyword in keywords)]
    return ast.iter_child_nodes(node)
