"""One expression of a formula, with what it has learned: its knots, center or levels."""

import ast
import copy
import numbers
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any, TypeAlias, TypeVar

import numpy as np
import pandas as pd

from supermice.arrays import Floats, Ints
from supermice.exceptions import PoolingError, SettingError, SupermiceError, unknown
from supermice.formula.digits import check_digits
from supermice.formula.names import Namespace
from supermice.formula.parsing import columns_in
from supermice.formula.rows import (
    Columns,
    Rows,
    count_rows,
    for_library,
    get_column,
    operand,
    plain,
)
from supermice.formula.rowwise import is_rowwise

#: A factor in some rows: a vector or matrix of floats, or a Categorical.
Value: TypeAlias = Floats | pd.Categorical
#: Takes the columns that a factor reads, and gives the samples that it is to learn from.
Samples = Callable[[Sequence[Hashable]], Iterable[Rows]]
FactorT = TypeVar("FactorT", bound="Factor")


class Factor(ABC):
    """An expression that can be evaluated on any rows. Each formula engine has a subclass.

    Attributes
    ----------
    label : str
        Its name in the engine's column names.
    code : str
        The expression in Python.
    columns : tuple
        The columns that it reads.
    levels : Index or None
        Those of a categorical factor.
    is_boolean : bool
        Whether its values were True and False.
    """

    #: The first complete rows, which it is compiled or fitted on, settle whether rounding matters.
    _digits_checked = False

    def __init__(
        self, label: str, code: str, names: Namespace, variables: Sequence[Hashable]
    ) -> None:
        self.label, self.code, self._variables = label, code, variables
        self.names = names.seen_by([code])
        self.columns = tuple(columns_in([code], variables))
        self.levels: pd.Index | None = None
        self.is_boolean = False

    def __repr__(self) -> str:
        return f"<Factor {self.label}>"

    @abstractmethod
    def _evaluate(self, columns: Columns) -> Value:
        """Run the expression, and pass its result through `_numbers` or `_categories`."""

    @property
    @abstractmethod
    def running(self) -> str:
        """The Python that is run, in which transforms may be renamed and summaries held."""

    @abstractmethod
    def _run(self, code: str, columns: Columns) -> Any:
        """Evaluate `running`, or a part of it."""

    @abstractmethod
    def _scope(self, columns: Columns) -> dict[Any, Any]:
        """Give the names that the expression sees."""

    @abstractmethod
    def _rewrite(self, rewrite: Callable[[str], str]) -> None:
        """Replace the code that is run, without touching what a copy shares."""

    @abstractmethod
    def learn(self, samples: Samples) -> None:
        """Fix the knots and centers of its stateful transforms."""

    @property
    @abstractmethod
    def basis(self) -> bytes:
        """What its stateful transforms have learned, as bytes; empty if there are none."""

    def __call__(self, data: Rows) -> Value:
        """Evaluate on any rows. Undefined values are NaN; an unknown level is an error."""
        with self._explained():
            return self._evaluate(self._read(data))

    def part(self, code: str, data: Rows) -> pd.Series:
        """Evaluate a part of `running` as the whole would. `data` need have only its columns."""
        with self._explained():
            return pd.Series(
                self._run(code, self._read(data, [n for n in self.columns if n in data]))
            )

    def _read(self, data: Rows, names: Iterable[Hashable] | None = None) -> Columns:
        names = self.columns if names is None else names
        given = {name: get_column(data, name) for name in names}
        used = {name: operand([self.code], name, column) for name, column in given.items()}
        if not self._digits_checked:
            self.check_digits(given, used)
            self._digits_checked = all(n in given and not given[n].hasnans for n in self.columns)
        return used

    def check_digits(self, given: Columns, used: Columns) -> None:
        """Refuse to read long integers as floats if that changes the result."""
        check_digits(self.code, given, used, lambda part, own: eval(part, self._plain_scope(own)))

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            with np.errstate(all="ignore"):
                yield
        except SupermiceError:
            raise
        except Exception as error:
            cause = error.__cause__ or error
            if isinstance(cause, NameError) and cause.name:
                known = [*self._variables] + [f"np.{cause.name}"] * hasattr(np, cause.name)
                raise unknown("name in the formula", cause.name, known) from error
            raise SettingError(f"Cannot evaluate {self.label} in the formula: {cause}") from error

    def _vector(self, value: Any) -> pd.Series:
        if not isinstance(value, pd.Series):
            value = pd.Series(value if np.ndim(value) == 1 else np.ravel(value), copy=False)
        value = plain(value)
        self.is_boolean |= value.dtype.kind == "b"
        return value

    def _numbers(self, value: pd.Series) -> Floats:
        if value.dtype.kind in "mM":
            raise SettingError(
                f"{self.label} holds dates or durations. Write it as a number, such as "
                f"{self.label}.dt.year or {self.label}.dt.days, or as C({self.label})."
            )
        return value.to_numpy(dtype=float)

    def _categories(self, value: pd.Series) -> pd.Categorical:
        found = pd.Categorical(value)
        if self.levels is None:
            self.levels = pd.Index([False, True]) if self.is_boolean else found.categories
        # Matched as Python objects, so that 1, 1.0 and True are one level.
        position = {level: j for j, level in enumerate(self.levels)}
        new = [level for level in found.categories if level not in position]
        if new:
            raise self.level_error(new, f"are not among its levels {list(self.levels)}")
        codes = np.array([*(position[level] for level in found.categories), -1])[found.codes]
        return pd.Categorical.from_codes(codes, self.levels, found.ordered, validate=False)

    def level_error(self, levels: Iterable[Hashable], what: str) -> PoolingError:
        """Build the error for levels that some rows have and others lack."""
        return PoolingError(
            f"The values {list(levels)} of {self.label} {what}. Every set must have the same "
            "levels: merge rare ones, or give the column a categorical dtype before imputing."
        )

    def holding(self, data: Rows) -> "Factor":
        """Give a copy in which summaries, as in ``x - x.mean()``, keep their values in `data`."""
        return self._rewritten(_Summaries(self._scope_in(data), self.columns))

    def clipped(self: FactorT, data: Rows) -> FactorT:
        """Give a copy whose B-splines level off where their arguments leave the range of `data`."""
        return self._rewritten(_Splines(self._scope_in(data)))

    def _scope_in(self, data: Rows) -> dict[Any, Any]:
        return self._plain_scope(self._read(data))

    def _plain_scope(self, columns: Columns) -> dict[Any, Any]:
        return self._scope(columns) | {"Q": columns.__getitem__}

    def reading(self, names: Mapping[str, str]) -> "Factor":
        """Give a copy that reads some parts of its code from columns, whose `names` they have."""
        parts = _Parts(names)
        own = self._rewritten(parts)
        own.columns = (*self.columns, *parts.found)
        return own

    def _rewritten(self: FactorT, visitor: ast.NodeTransformer) -> FactorT:
        own = copy.copy(self)
        own._rewrite(lambda code: ast.unparse(visitor.visit(ast.parse(code.strip(), mode="eval"))))
        return own

    def is_rowwise(self, data: Rows) -> bool:
        """Say whether a row's value rests on that row alone. Ranks and lags do not."""
        columns = self._read(data)

        def evaluate(rows: Ints) -> Floats | Ints:
            value = self({name: column.iloc[rows] for name, column in columns.items()})
            return value.codes if isinstance(value, pd.Categorical) else value

        try:
            return is_rowwise(evaluate, count_rows(data))
        except SupermiceError:
            return False


def library_frame(
    given: Columns, codes: Sequence[str], factors: Iterable[Factor], index: pd.Index
) -> pd.DataFrame:
    """Give a formula library its one frame, in which a product makes floats for every term."""
    used = {name: for_library(column.rename(name), codes) for name, column in given.items()}
    for factor in factors:
        factor.check_digits(given, used)
    return pd.DataFrame({name: column.array for name, column in used.items()}, index)


class _Parts(ast.NodeTransformer):
    """Put names in the place of some calls."""

    def __init__(self, names: Mapping[str, str]) -> None:
        self._names, self.found = names, dict[str, None]()

    def visit_Call(self, node: ast.Call) -> ast.AST:
        if (name := self._names.get(ast.unparse(node))) is None:
            return self.generic_visit(node)
        self.found[name] = None
        return ast.Name(name)


class _Splines(ast.NodeTransformer):
    """Clip the argument of each ``bs``, which patsy has renamed, to its bounds or its range."""

    def __init__(self, scope: dict[str, Any]) -> None:
        self._scope = scope

    def visit_Call(self, node: ast.Call) -> ast.AST:
        if not re.fullmatch(r"bs|\w+__bs__\.transform", ast.unparse(node.func)):
            return self.generic_visit(node)
        node.args = node.args or [own.value for own in node.keywords if own.arg == "x"]
        node.keywords = [own for own in node.keywords if own.arg != "x"]
        code = ast.unparse(node.args[0])
        with np.errstate(all="ignore"):
            values = np.asarray(eval(code, self._scope), dtype=float)
        low, high = (float(end(values[np.isfinite(values)])) for end in (np.min, np.max))
        given = {own.arg: eval(ast.unparse(own.value), self._scope) for own in node.keywords}
        bounds = given.get("lower_bound"), given.get("upper_bound")
        low, high = (
            end if own is None else float(own) for own, end in zip(bounds, (low, high), strict=True)
        )
        node.args[0] = ast.parse(f"({code}).clip({low!r}, {high!r})", mode="eval").body
        return node


class _Summaries(ast.NodeTransformer):
    """Put a number in the place of each call that reduces columns to one."""

    def __init__(self, scope: dict[str, Any], columns: Sequence[Hashable]) -> None:
        self._scope, self._columns = scope, columns

    def visit_Call(self, node: ast.Call) -> ast.AST:
        code = ast.unparse(node)
        # A call that cannot be made by itself is no summary.
        with suppress(Exception), np.errstate(all="ignore"):
            result = eval(code, self._scope) if columns_in([code], self._columns) else None
            if isinstance(result, numbers.Real):
                # The sign keeps a negative number in brackets when it is written out.
                return ast.UnaryOp(ast.UAdd(), ast.Constant(np.asarray(result).item()))
        return self.generic_visit(node)
