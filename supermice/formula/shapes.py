"""How a formula uses its columns: on which scale, and whether in a straight line."""

import ast
from collections import Counter
from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from typing import Literal, NamedTuple

from supermice.formula.formula import Term
from supermice.formula.parsing import columns_in, name_in, syntax

ScaleName = Literal["identity", "log", "log1p", "sqrt", "asinh", "logit"]

_SCALES: dict[str, ScaleName] = {
    **dict.fromkeys(["log", "log2", "log10", "ln"], "log"),
    **dict.fromkeys(["arcsinh", "asinh"], "asinh"),
    **{"log1p": "log1p", "sqrt": "sqrt", "logit": "logit"},
}
_LINEAR = {"I", "C", "center", "standardize", "scale"}
_DISCRETE = {"C", "cut", "qcut", "digitize"}


class Scale(NamedTuple):
    """A monotone map of a column x: the function `name` of ``multiplier * x + shift``.

    A logarithm has no multiplier but -1, since another only adds a constant.
    """

    name: ScaleName
    multiplier: float = 1.0
    shift: float = 0.0


def _call(node: ast.AST) -> tuple[str, ast.expr] | None:
    """Give a call's function and first argument, taking a power of one half for a root."""
    match node:
        case ast.Call(func=ast.Name(id=name) | ast.Attribute(attr=name), args=[first, *_]):
            return name, first
        case ast.BinOp(left=base, op=ast.Pow(), right=ast.Constant(value=0.5)):
            return "sqrt", base
    return None


def _affine(node: ast.expr) -> tuple[Hashable | None, float, float] | None:
    """Read ``a * name + b`` as (name, a, b), where a and b are written as numbers."""
    if (name := name_in(node)) is not None:
        return name, 1.0, 0.0
    match node:
        case ast.Constant(value=int() | float() as number):
            return None, 0.0, float(number)
        case ast.UnaryOp(op=ast.USub(), operand=inner):
            return _affine(ast.BinOp(ast.Constant(0), ast.Sub(), inner))
        case ast.BinOp(left=left, op=op, right=right):
            sides = _affine(left), _affine(right)
            if sides[0] is None or sides[1] is None or None not in (sides[0][0], sides[1][0]):
                return None
            (x, a, b), (y, c, d) = sides[0], sides[1]
            name = y if x is None else x
            if isinstance(op, ast.Add | ast.Sub):
                sign = 1 if isinstance(op, ast.Add) else -1
                return name, a + sign * c, b + sign * d
            if isinstance(op, ast.Mult):
                return name, a * d + b * c, b * d
            if isinstance(op, ast.Div) and y is None and d:
                return name, a / d, b / d
    return None


def _inside(function: ScaleName, node: ast.expr) -> Iterator[tuple[Hashable, Scale]]:
    """Yield the scale of each name in the argument of a monotone function."""
    name, a, b = _affine(node) or (None, 0.0, 0.0)
    if name is not None and a:
        if function in ("log", "log1p"):
            a, b = a / abs(a), (b + (function == "log1p")) / abs(a)
            function, b = ("log1p", 0.0) if a == b == 1 else ("log", b)
        yield name, Scale(function, a, b)
    elif function == "log" and isinstance(node, ast.BinOp):
        top, bottom = _affine(node.left), _affine(node.right)
        if isinstance(node.op, ast.Div) and top and bottom and top[0] == bottom[0] is not None:
            if top[1] == -bottom[1] > 0 and top[2] == 0 < bottom[2]:
                yield top[0], Scale("logit", top[1] / bottom[2])
        elif isinstance(node.op, ast.Mult | ast.Div):
            yield from _inside("log", node.left)
            yield from _inside("log", node.right)
        elif isinstance(node.op, ast.Pow):
            yield from _inside("log", node.left)


def scales_in(node: ast.AST) -> Iterator[tuple[Hashable, Scale]]:
    """Yield each name with the scale of each of its uses. A use as a category has none."""
    function, argument = _call(node) or ("", None)
    if (name := name_in(node)) is not None:
        yield name, Scale("identity")
    elif function in _SCALES and argument is not None:
        yield from _inside(_SCALES[function], argument)
    elif function not in _DISCRETE and not isinstance(node, ast.Compare):
        for child in ast.iter_child_nodes(node):
            if not (isinstance(child, ast.Name) and child is getattr(node, "func", None)):
                yield from scales_in(child)


def curved_terms(
    terms: Sequence[Term], columns: Collection[Hashable], derived: Mapping[Hashable, str]
) -> dict[str, list[Hashable]]:
    """Find the interactions, polynomials and splines, and the columns that each rests on.

    `derived` gives the expression of each derived column. A logarithm or a root is only a change
    of scale, unless its column is in another term too.
    """

    def roots(codes: Sequence[str]) -> list[Hashable]:
        found = (roots([derived[n]]) if n in derived else [n] for n in columns_in(codes, columns))
        return list(dict.fromkeys(name for names in found for name in names))

    def is_constant(node: ast.expr) -> bool:
        return not columns_in([ast.unparse(node)], columns)

    def is_straight(node: ast.expr, rescaled: bool) -> bool:
        if (name := name_in(node)) is not None:
            return name not in derived or is_straight(syntax(derived[name]), rescaled)
        function, argument = _call(node) or ("", node)
        if function in _LINEAR or (rescaled and function in [*_SCALES, "exp"]):
            return is_straight(argument, rescaled)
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

    rests = {term.name: roots(term.codes) for term in terms}
    uses = Counter(name for names in rests.values() for name in names)
    return {
        name: rests[name]
        for name, codes, _ in terms
        if len(codes) > 1
        or not is_straight(syntax(codes[0]), all(uses[column] == 1 for column in rests[name]))
    }
