"""What a patsy formula or a Python expression refers to: columns, and the caller's own names."""

import ast
import builtins
from collections.abc import Collection, Hashable, Iterable, Iterator
from functools import lru_cache
from typing import Any

import cloudpickle
import numpy as np
import patsy
import patsy.builtins

from supermice.exceptions import SettingError, unknown, user_frame


class Namespace(dict[str, Any]):
    """The caller's names that some code uses. It pickles even with modules and lambdas in it."""

    def __reduce__(self) -> tuple[Any, ...]:
        return _load_namespace, (cloudpickle.dumps(dict(self)),)

    def environment(self) -> patsy.EvalEnvironment:
        """Give the names in the form that patsy and ``from_formula(eval_env=)`` take."""
        return patsy.EvalEnvironment([self])


def _load_namespace(pickled: bytes) -> Namespace:
    return Namespace(cloudpickle.loads(pickled))


@lru_cache
def parse(formula: str) -> patsy.ModelDesc:
    """Split a formula into its terms."""
    try:
        return patsy.ModelDesc.from_formula(formula)
    except patsy.PatsyError as error:
        raise SettingError(f"Cannot read the formula {formula!r}: {error}") from error


def factor_codes(formula: str) -> list[str]:
    """List the Python expressions of a formula, from both its sides."""
    description = parse(formula)
    terms = description.lhs_termlist + description.rhs_termlist
    return list(dict.fromkeys(factor.code for term in terms for factor in term.factors))


def syntax(code: str) -> ast.expr:
    """Parse one Python expression."""
    try:
        tree = ast.parse(code.strip(), mode="eval").body
    except SyntaxError as error:
        advice = 'Write an unusual column name as Q("name").'
        if code.strip() == ".":
            advice = "There is no dot for all the columns: list them."
        raise SettingError(f"Cannot read the expression {code!r}. {advice}") from error
    for node in ast.walk(tree) if "^" in code else ():
        match node:
            case ast.BinOp(op=ast.BitXor(), right=ast.Constant()):
                raise SettingError(f"In {code!r}, ^ is Python's exclusive or. For a power use **.")
    return tree


def name_in(node: ast.AST) -> Hashable | None:
    """Give the name if `node` is a bare name or ``Q("name")``."""
    match node:
        case ast.Name(id=name):
            return name
        case ast.Call(func=ast.Name(id="Q"), args=[ast.Constant(value=name)]):
            return name
    return None


def _names(node: ast.AST) -> Iterator[Hashable]:
    """Yield the names that are used as values. A function that is called is not one."""
    name = name_in(node)
    if name is not None:
        yield name
        return
    for child in ast.iter_child_nodes(node):
        if not (isinstance(node, ast.Call) and child is node.func and isinstance(child, ast.Name)):
            yield from _names(child)


def columns_in(codes: Iterable[str], columns: Collection[Hashable]) -> list[Hashable]:
    """List the columns that the expressions read, in order of appearance."""
    found = (name for code in codes for name in _names(syntax(code)) if name in columns)
    return list(dict.fromkeys(found))


def categorised(code: str) -> Hashable | None:
    """Give the column's name if the expression is ``C(column, ...)``."""
    match syntax(code):
        case ast.Call(func=ast.Name(id="C"), args=[first, *_]):
            return name_in(first)
    return None


def quote(name: Hashable) -> str:
    """Write a column's name so that a formula reads it as that column and never as code."""
    try:
        plain = isinstance(name, str) and name.isidentifier() and name_in(syntax(name)) == name
    except SettingError:
        plain = False
    return str(name) if plain else f"Q({name!r})"


def caller_names(codes: Iterable[str], columns: Collection[Hashable]) -> Namespace:
    """Capture what the expressions use from the nearest caller outside this package.

    ``np`` is always there. Columns win over the caller's names, as in patsy.
    """
    frame, _ = user_frame()
    visible = {"np": np, **frame.f_globals, **frame.f_locals}
    used = {name_in(node) for code in codes for node in ast.walk(syntax(code))}
    return Namespace({n: v for n, v in visible.items() if n in used and n not in columns})


def check_known(codes: list[str], columns: Collection[Hashable]) -> None:
    """Refuse a name that is neither a column nor known to the caller, Python or patsy."""
    known = {*caller_names(codes, columns), *dir(builtins), *patsy.builtins.__all__}
    for code in codes:
        tree = syntax(code)
        bound = {node.arg for node in ast.walk(tree) if isinstance(node, ast.arg)}
        for name in _names(tree):
            if name not in columns and name not in known | bound:
                raise unknown("column", name, columns)
