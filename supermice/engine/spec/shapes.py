"""Whether a formula's terms are straight lines in their columns, scales of them, or curves."""

import ast
from collections import Counter
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from supermice.arrays import Floats
from supermice.columns.lattice import CEILINGS
from supermice.exceptions import SettingError
from supermice.formula import (
    Expression,
    Namespace,
    Term,
    columns_in,
    factor_of,
    name_in,
    quote,
    syntax,
)
from supermice.formula.lineage import expanded, leaves
from supermice.formula.names import is_callers, merged
from supermice.formula.parsing import SHIFTS, as_operator, conversions
from supermice.formula.shifts import COPIES, steps_read
from supermice.formula.within import group_summary
from supermice.methods.scales import IDENTITY, Scale, scale_for, shifted_log
from supermice.numerics.summaries import correlations
from supermice.rules.definitions import RECODE

_LINEAR = {*SHIFTS, "center", "standardize", "scale", RECODE}
#: A record has a derived column's code, and not the names that its author had imported.
_NUMPY = {"np": np} | {name: own for name, own in vars(np).items() if isinstance(own, np.ufunc)}
#: The values at which an expression is compared with a scale.
_POINTS = 20
#: The powers that are scales, besides the square root. A covariate under one is a curve too.
_EXPONENTS = (1 / 3, 1 / 4, -1 / 2, -1, -2)


def with_names_of(derived: Iterable[Expression], names: Namespace) -> Namespace:
    """Add the names that some derived columns use, unless two of them mean different things.

    Their lags are left out too, since those take whole columns.
    """
    agreed, _ = merged((own.names for own in derived), COPIES)
    return Namespace(agreed | names)


def scale_of(
    code: str,
    names: Mapping[str, Any],
    name: Hashable,
    observed: Floats,
    others: Mapping[Hashable, pd.Series],
) -> Scale | None:
    """Give the scale that an expression is of a column, with one value of each of the `others`."""
    if not len(observed):
        return None
    scope = Namespace({**_NUMPY, **names}).over(COPIES, code)
    expression = Expression(code, (name, *others), scope)
    points = np.unique(np.quantile(np.unique(observed), np.linspace(0, 1, _POINTS)))
    view = {n: own.repeat(len(points)).reset_index(drop=True) for n, own in others.items()}
    with suppress(SettingError, TypeError, ValueError), np.errstate(all="ignore"):
        result = expression((view | {name: pd.Series(points)}).__getitem__).to_numpy(dtype=float)
        return _matching(points, result, _scales_in(syntax(code), observed))
    return None


def _scales_in(node: ast.AST, observed: Floats) -> Iterator[tuple[Scale, Scale]]:
    """Yield the scales that an expression may be: each as it is written, and as it can be used."""
    if observed.min() >= 0:
        for name, unit in ("log", 1.0), ("sqrt", 1.0), *(("logit", top) for top in CEILINGS):
            yield Scale(name, 0.0, unit), scale_for(name, observed, unit)
        root = scale_for("sqrt", observed)
        for exponent in (p for p in _EXPONENTS if p > 0 or observed.min() > 0):
            yield (replace(root, name="power", exponent=exponent),) * 2
    written = (getattr(each, "value", None) for each in ast.walk(node))
    for number in dict.fromkeys([1, *(v for v in written if isinstance(v, int | float) and v)]):
        scales = [Scale("asinh", 0.0, number), Scale("asinh", 0.0, 1 / number)]
        for origin in (-number, number, -1 / number):
            if observed.min() > origin:
                scales.append(shifted_log(observed, origin))
        if observed.min() > 0 and observed.max() < number:
            scales.append(Scale("logit", 0.0, number))
        yield from zip(scales, scales, strict=True)


def is_line(y: Floats, x: Floats) -> bool:
    """Say whether `y` is a sloping line in `x`, wherever both have a value."""
    return bool(len(y) and abs(correlations(x[None], y[None]).item()) > 1 - 1e-12)


def _matching(
    points: Floats, result: Floats, scales: Iterable[tuple[Scale, Scale]]
) -> Scale | None:
    """Give the first scale of which `result` is a linear function."""
    if result.shape != points.shape or np.isfinite(result).sum() < 3:
        return None
    for written, usable in [(IDENTITY, IDENTITY), *scales]:
        if is_line(result, written(points)):
            return replace(usable, is_analyzed=True)
    return None


def _call(node: ast.AST, names: Namespace) -> tuple[str, ast.expr] | None:
    """Give a call's function and first argument. The caller's own are judged by values."""
    match node:
        case ast.Call(func=ast.Name(id=name), args=[first, *_]) if not is_callers(name, names):
            return name, first
    return None


def _reads_one_wave(code: str, name: Hashable) -> bool:
    with suppress(SettingError):  # A function of the user's own may have a lag's name.
        return len(steps_read(code, {name: (0,)})) == 1
    return True


def curved_terms(
    terms: Sequence[Term],
    columns: Collection[Hashable],
    derived: Mapping[Hashable, str],
    names: Namespace,
    read: Callable[[Hashable], pd.Series],
    shapes: Mapping[Hashable, str] | None = None,
) -> dict[str, list[Hashable]]:
    """Find the interactions, polynomials and splines, and the columns that each rests on.

    `derived` gives the expression of each derived column, `names` are the caller's, and `read`
    gives a column. A logarithm or a square root is only a change of scale, unless its column is in
    another term too. A derived column with one of the recorded `shapes` is not judged again.
    """

    def is_constant(node: ast.expr) -> bool:
        return not columns_in([ast.unparse(node)], columns)

    def scale(node: ast.expr) -> Scale | None:
        own = tuple(columns_in([code := ast.unparse(expanded(node, derived))], columns))
        if len(own) != 1 or not _reads_one_wave(code, own[0]):
            return None
        values = read(own[0])
        if values.dtype.kind not in "fiu":
            return None
        return scale_of(code, names, own[0], values.dropna().to_numpy(dtype=float), {})

    def is_factor(node: ast.expr, core: ast.AST) -> bool:
        name = name_in(core)
        return name in columns and factor_of(ast.unparse(node), read(name).to_frame(name)) == name

    def is_straight(node: ast.expr, rescaled: bool) -> bool:
        if (name := name_in(node)) is not None:
            if shape := shapes and shapes.get(name):
                return shape == "line" or (shape == "scale" and rescaled)
            return name not in derived or is_straight(syntax(derived[name]), rescaled)
        core, dtypes = conversions(node)
        if core is not node and ({*dtypes} <= {"category"} or is_factor(node, core)):
            assert isinstance(core, ast.expr)
            if is_straight(core, rescaled):
                return True
        function, argument = _call(node, names) or ("", node)
        if function in _LINEAR and is_straight(argument, rescaled):
            return True
        if (summary := group_summary(node)) and summary.function in ("mean", "sum"):
            return is_straight(summary.values, rescaled)
        if (found := scale(node)) and (found == IDENTITY or (rescaled and found.name != "power")):
            return True
        match as_operator(node):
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
    uses = Counter(name for own in rests.values() for name in own)
    return {
        name: rests[name]
        for name, codes, _ in terms
        if len(codes) > 1
        or not is_straight(syntax(codes[0]), all(uses[column] == 1 for column in rests[name]))
    }


def shape_of(
    name: Hashable,
    columns: Collection[Hashable],
    derived: Mapping[Hashable, Expression],
    read: Callable[[Hashable], pd.Series],
) -> str:
    """Say whether a derived column is a "line", a "scale" or a "curve" of its sources.

    A record needs that only of one that uses the caller's names, which it cannot keep.
    """
    if all(key in _NUMPY or key in SHIFTS for key in derived[name].names):
        return ""
    codes = {n: own.code for n, own in derived.items()}
    names = with_names_of(derived.values(), Namespace())
    # Beside another term in its columns, a scale counts as a curve.
    terms = [Term(label, (quote(name),), (name,)) for label in ("alone", "another")]
    curved = (curved_terms(own, columns, codes, names, read) for own in (terms[:1], terms))
    return ("line", "scale", "curve")[sum(map(bool, curved))]
