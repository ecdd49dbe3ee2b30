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
        case ast.Call(func=ast.Attribute(value=values, attr="groupby"), keywords=keywords):
            return next(((values, own.value) for own in keywords if own.arg == "by"), None)
    return None


def _keys(code: str) -> Iterator[ast.expr]:
    for _, key in filter(None, map(_grouped, ast.walk(syntax(code)))):
        yield from key.elts if isinstance(key, ast.List) else [key]


def grouped_by(code: str) -> Iterator[Hashable | None]:
    """Yield the names within whose values an expression computes."""
    return map(name_in, _keys(code))


def computed_keys(code: str) -> list[str]:
    """List the keys of an expression's groups that are more than a name, as ``age // 10`` is."""
    return [ast.unparse(key) for key in _keys(code) if name_in(key) is None]


def reads_values(code: str, name: Hashable) -> bool:
    """Say whether an expression reads a column other than as the key of its groups."""
    uses = sum(name_in(node) == name for node in ast.walk(syntax(code)))
    return [*grouped_by(code)].count(name) < uses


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
