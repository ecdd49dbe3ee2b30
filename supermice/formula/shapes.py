"""Which terms of a formula are not straight lines in their columns."""

import ast
from collections import Counter
from collections.abc import Collection, Hashable, Mapping, Sequence

from supermice.formula.formula import Term
from supermice.formula.lineage import leaves
from supermice.formula.parsing import columns_in, name_in, syntax

_LOGS = {"log", "log2", "log10"}
_SCALES = {*_LOGS, "log1p", "sqrt", "arcsinh", "asinh", "logit"}
_COPIES = {"I", "lag", "lead"}
_LINEAR = {*_COPIES, "C", "center", "standardize", "scale", "recode", "diff"}


def _call(node: ast.AST) -> tuple[str, ast.expr] | None:
    """Give a call's function and first argument, taking a power of one half for a root."""
    match node:
        case ast.Call(func=ast.Name(id=name) | ast.Attribute(attr=name), args=[first, *_]):
            return name, first
        case ast.BinOp(left=base, op=ast.Pow(), right=ast.Constant(value=0.5)):
            return "sqrt", base
    return None


def curved_terms(
    terms: Sequence[Term], columns: Collection[Hashable], derived: Mapping[Hashable, str]
) -> dict[str, list[Hashable]]:
    """Find the interactions, polynomials and splines, and the columns that each rests on.

    `derived` gives the expression of each derived column. A logarithm or a root is only a change
    of scale, unless its column is in another term too.
    """

    def is_constant(node: ast.expr) -> bool:
        return not columns_in([ast.unparse(node)], columns)

    def is_column(node: ast.expr) -> bool:
        if (name := name_in(node)) is not None:
            return name not in derived or is_column(syntax(derived[name]))
        function, argument = _call(node) or ("", node)
        return function in _COPIES and is_column(argument)

    def is_scale(function: str, argument: ast.expr) -> bool:
        """Say whether a column can be drawn on this function of it. Any doubt makes a curve."""
        match argument:
            case (
                ast.BinOp(left=inner, op=ast.Add() | ast.Sub(), right=ast.Constant())
                | ast.BinOp(left=ast.Constant(), op=ast.Add(), right=inner)
            ):
                return function in _LOGS and is_column(inner)
            case (
                ast.BinOp(left=inner, op=ast.Mult() | ast.Div(), right=ast.Constant())
                | ast.BinOp(left=ast.Constant(), op=ast.Mult(), right=inner)
            ):
                argument = inner
        return function in _SCALES and is_column(argument)

    def is_straight(node: ast.expr, rescaled: bool) -> bool:
        if (name := name_in(node)) is not None:
            return name not in derived or is_straight(syntax(derived[name]), rescaled)
        function, argument = _call(node) or ("", node)
        if function in _LINEAR:
            return is_straight(argument, rescaled)
        if rescaled and is_scale(function, argument):
            return True
        match node:
            case ast.UnaryOp(operand=inner):
                return is_straight(inner, rescaled)
            case ast.BinOp(left=a, op=ast.Add() | ast.Sub(), right=b):
                return is_straight(a, False) and is_straight(b, False)
            case ast.BinOp(left=a, op=ast.Mult() | ast.Div(), right=b) if is_constant(b):
                return is_straight(a, rescaled)
            case ast.BinOp(left=a, op=ast.Mult(), right=b) if is_constant(a):
                return is_straight(b, rescaled)
        return is_constant(node)

    sources = {name: columns_in([code], columns) for name, code in derived.items()}
    rests = {term.name: leaves(columns_in(term.codes, columns), sources) for term in terms}
    uses = Counter(name for names in rests.values() for name in names)
    return {
        name: rests[name]
        for name, codes, _ in terms
        if len(codes) > 1
        or not is_straight(syntax(codes[0]), all(uses[column] == 1 for column in rests[name]))
    }
