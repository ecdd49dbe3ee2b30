"""Python expressions in a frame's columns: conditions, limits and derived variables."""

import ast
import copy
import inspect
import io
import tokenize
import zlib
from collections.abc import Callable, Collection, Hashable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, cached_property, reduce
from types import CodeType, ModuleType
from typing import Any, cast

import numpy as np
import pandas as pd

from supermice.arrays import contents, counted
from supermice.exceptions import SettingError, unknown
from supermice.formula.digits import check_digits
from supermice.formula.names import Namespace, caller_names, check_known
from supermice.formula.parsing import columns_in, quote, syntax
from supermice.formula.rows import Columns, operand


class _Elementwise(ast.NodeTransformer):
    """Make ``and``, ``or``, ``not``, ``in`` and their sums work row by row."""

    def visit_BinOp(self, node: ast.BinOp) -> ast.expr:
        sides = [self.visit(node.left), self.visit(node.right)]
        if isinstance(node.op, ast.Add | ast.Sub):
            sides = [ast.Call(ast.Name("_counted", ast.Load()), [side], []) for side in sides]
        return ast.BinOp(sides[0], node.op, sides[1])

    def visit_BoolOp(self, node: ast.BoolOp) -> ast.expr:
        operator = ast.BitAnd() if isinstance(node.op, ast.And) else ast.BitOr()
        values = [_as_bool(self.visit(value)) for value in node.values]
        return reduce(lambda a, b: ast.BinOp(a, operator, b), values)

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.expr:
        operand = self.visit(node.operand)
        if isinstance(node.op, ast.Not):
            return ast.UnaryOp(ast.Invert(), _as_bool(operand))
        return ast.UnaryOp(node.op, operand)

    def visit_Compare(self, node: ast.Compare) -> ast.expr:
        left, (operator,), right = self.visit(node.left), node.ops, self.visit(node.comparators[0])
        if not isinstance(operator, ast.In | ast.NotIn):
            return ast.Compare(left, [operator], [right])
        isin = ast.Call(ast.Attribute(left, "isin", ast.Load()), [right], [])
        return isin if isinstance(operator, ast.In) else ast.UnaryOp(ast.Invert(), isin)


class _Logic(ast.NodeTransformer):
    """Write ``~``, ``a < b < c`` and NumPy's logical functions with ``and``, ``or`` and ``not``."""

    def visit(self, node: ast.AST) -> ast.AST:
        match node := self.generic_visit(node):
            case ast.Call(args=[ast.Starred(), *_]):
                return node
            case ast.UnaryOp(op=ast.Invert(), operand=part):
                return ast.UnaryOp(ast.Not(), part)
            case ast.Call(func=ast.Attribute(attr="logical_not"), args=[part]):
                return ast.UnaryOp(ast.Not(), part)
            case ast.Call(
                func=ast.Attribute(attr="logical_and" | "logical_or" as name), args=parts
            ):
                return ast.BoolOp(ast.And() if name == "logical_and" else ast.Or(), parts)
            case ast.Compare(left=first, ops=[_, _, *_] as operators, comparators=others):
                links = zip([first, *others], operators, others, strict=False)
                pairs = [ast.Compare(copy.deepcopy(a), [op], [b]) for a, op, b in links]
                return ast.BoolOp(ast.And(), [*pairs])
        return node


def _as_bool(node: ast.expr) -> ast.expr:
    return ast.Compare(node, [ast.NotEq()], [ast.Constant(0)])


def tree_of(code: str) -> ast.expr:
    """Parse an expression. As in R and Stata, ``a > 1 & b > 2`` compares first, and ``~0`` is 1."""
    tokens = tokenize.generate_tokens(io.StringIO(code.strip()).readline)
    words = {"&": "and", "|": "or"}
    code = tokenize.untokenize(
        (tokenize.NAME, words[text]) if text in words else (kind, text) for kind, text, *_ in tokens
    )
    return cast(ast.expr, _Logic().visit(copy.deepcopy(syntax(code))))


def written_out(code: str) -> str:
    """Give an expression in a standard spelling, which `tree_of` reads the same."""
    return ast.unparse(tree_of(code))


@cache
def _compiled(code: str) -> CodeType:
    tree = ast.Expression(_Elementwise().visit(tree_of(code)))
    return compile(ast.fix_missing_locations(tree), "<expression>", "eval")


def _digest(value: Any) -> str:
    """Give a checksum of a value's contents, as far as its text or its attributes show them."""
    if type(value).__repr__ is object.__repr__ and not getattr(value, "__slots__", ()):
        # Its text holds only its address.
        state = ((key, inspect.getattr_static(value, key)) for key in dir(value) if key[:2] != "__")
        value = [(key, own) for key, own in state if not hasattr(own, "__get__")]
    return f"{zlib.crc32(str(contents(value)).encode()):08x}"


_CONTAINERS = (np.ndarray, pd.Series, pd.DataFrame, pd.Index, list, tuple, dict, set)


def _values_read(node: ast.AST, names: Mapping[str, Any]) -> Iterator[Any]:
    """Yield the caller's values in some code: of ``frame.age.mean()``, that column alone."""
    root = node
    while isinstance(root, ast.Attribute | ast.Subscript):
        root = root.value
    is_given = isinstance(root, ast.Name) and root.id in names
    if is_given and not any(isinstance(own, ast.Call) for own in ast.walk(node)):
        with suppress(Exception):  # Its subscript may read a column.
            value = eval(ast.unparse(node), dict(names))
            # Any other part, such as one of a groupby, may be a new object at each reading.
            is_data = (
                pd.api.types.is_scalar(value) or isinstance(value, _CONTAINERS) or node is root
            )
            is_code = callable(value) or isinstance(names[cast(ast.Name, root).id], ModuleType)
            if is_data and not is_code:
                yield value
                return
    for child in ast.iter_child_nodes(node):
        yield from _values_read(child, names)


def keyed(code: str, names: Mapping[str, Any]) -> str:
    """Give what tells some code from others: itself, and a digest of each of the caller's values.

    The digests are a comment, so the key still reads as the code.
    """
    digests = [*map(_digest, _values_read(syntax(code), names))] if names else []
    return f"{code}  # {' '.join(digests)}" if digests else code


@dataclass(frozen=True)
class Expression:
    """A user's expression, the columns it reads and the caller's names it uses."""

    code: str
    columns: tuple[Hashable, ...]
    names: Namespace

    @staticmethod
    def of(
        code: str,
        columns: Collection[Hashable],
        eval_env: Any = None,
        names: Mapping[str, Any] | None = None,
    ) -> "Expression":
        """Find its columns and capture the caller's names, without checking either."""
        used = tuple(columns_in([code], columns))
        return Expression(code, used, caller_names([code], columns, eval_env, names))

    @staticmethod
    def checked(
        code: Hashable,
        columns: Collection[Hashable],
        eval_env: Any = None,
        names: Mapping[str, Any] | None = None,
        functions: Collection[str] = (),
        what: str = "column",
    ) -> "Expression":
        """Read code or a column's name, and refuse unknown names. `functions` will be supplied."""
        if code in columns:
            code = quote(code)
        if not isinstance(code, str):
            raise unknown(what, code, columns)
        expression = Expression.of(code, columns, eval_env, names)
        check_known([code], columns, expression.names, what, ("I", "Q", *functions))
        return expression

    @property
    def name(self) -> Hashable:
        """Its one column, or else its code."""
        return self.columns[0] if len(self.columns) == 1 else self.code.strip("_")

    @cached_property
    def key(self) -> str:
        """What tells it from others, as `keyed` gives it."""
        return keyed(written_out(self.code), self.names)

    def __call__(self, view: Callable[[Hashable], pd.Series]) -> pd.Series:
        """Evaluate on the Series that `view` gives for each column."""
        given = {name: view(name) for name in self.columns}
        data = {name: operand([self.code], name, column) for name, column in given.items()}
        check_digits(self.code, given, data, self._run)
        try:
            return pd.Series(self._run(self.code, data))
        except Exception as error:
            raise SettingError(f"Cannot evaluate {self.code!r}: {error}") from error

    def check_alike(self, given: Columns, rounded: Columns) -> None:
        """Refuse it if it has other values in columns whose long integers are `rounded`."""
        check_digits(self.code, given, rounded, self._run)

    def _run(self, code: str, data: Columns) -> Any:
        ours = {"I": lambda x: x, "Q": data.__getitem__, "_counted": counted}
        scope: dict[Any, Any] = {**self.names.over(ours, self.code), **data}
        return eval(_compiled(code), scope)


def read_expression(
    code: Hashable,
    columns: Collection[Hashable],
    functions: Collection[str] = (),
    names: Mapping[str, Any] | None = None,
) -> Expression:
    """Read an expression that must use some of the frame's columns."""
    expression = Expression.checked(code, columns, names=names, functions=functions)
    if not expression.columns:
        raise SettingError(f"The expression {expression.code!r} uses no column.")
    return expression
