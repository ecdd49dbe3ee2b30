"""What a formula computes within groups, as ``x - x.groupby(g).transform("mean")`` does."""

import ast
from collections.abc import Collection, Hashable, Iterable, Iterator
from typing import NamedTuple

from supermice.formula.parsing import columns_in, name_in, syntax

#: The transforms that give all the rows of a group one value.
_SUMMARIES = {"mean", "median", "sum", "min", "max", "std", "var", "first", "last", "size", "count"}


class GroupSummary(NamedTuple):
    """The call ``values.groupby(key).transform(function)``."""

    values: ast.expr
    key: ast.expr
    function: str


def _grouped(node: ast.AST) -> tuple[ast.expr, ast.expr] | None:
    match node:
        case ast.Call(func=ast.Attribute(value=values, attr="groupby"), args=[key, *_]):
            return values, key
    return None


def grouped_by(code: str) -> Iterator[Hashable | None]:
    """Yield the names within whose values an expression computes."""
    for _, key in filter(None, map(_grouped, ast.walk(syntax(code)))):
        yield from map(name_in, key.elts if isinstance(key, ast.List) else [key])


def group_summary(node: ast.AST) -> GroupSummary | None:
    """Read a call that gives each row a summary of its group."""
    match node:
        case ast.Call(
            func=ast.Attribute(value=owner, attr="transform"),
            args=[ast.Constant(value=str(function)) | ast.Attribute(attr=function)],
        ) if function in _SUMMARIES and (grouped := _grouped(owner)):
            return GroupSummary(*grouped, function)
    return None


def summaries_in(codes: Iterable[str], changing: Collection[Hashable]) -> list[str]:
    """List the summaries in some expressions, but for those of groups that are `changing`."""
    nodes = (node for code in codes for node in ast.walk(syntax(code)))
    found = (
        ast.unparse(node)
        for node in nodes
        if (own := group_summary(node)) and not columns_in([ast.unparse(own.key)], changing)
    )
    return list(dict.fromkeys(found))
