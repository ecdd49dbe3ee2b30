"""Lags, leads and differences within the units of a panel."""

import ast
import re
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from supermice.arrays import Bools, Ints, counted
from supermice.exceptions import SettingError
from supermice.formula.expressions import Expression, written_out
from supermice.formula.names import Namespace, caller_names, is_callers
from supermice.formula.outside import outside_values
from supermice.formula.parsing import (
    SHIFTS,
    about_gaps,
    columns_in,
    depths,
    name_in,
    python_in,
    quote,
    syntax,
    value_names,
)

#: Those that only copy a value, with stand-ins that keep to their own rows.
COPIES = dict.fromkeys(("lag", "lead"), lambda values, steps=1: pd.Series(values))
_CALL = re.compile(rf"(?<![\w.])({'|'.join(SHIFTS)})\s*\(")


def _calls(code: str) -> Iterator[ast.Call]:
    for node in ast.walk(syntax(code)):
        if (
            isinstance(node, ast.Call)
            and isinstance(node.func, ast.Name)
            and node.func.id in SHIFTS
        ):
            yield node


def _steps(call: ast.Call) -> int:
    match call.args[1:], call.keywords:
        case [], [] if call.args:
            return 1
        case [ast.Constant(value=int(steps))], [] if steps > 0:
            return steps
    raise SettingError(f"Write {ast.unparse(call)} as lag(x) or lag(x, 2), with a whole number.")


def _signed_steps(call: ast.Call) -> int:
    """Give how many steps later the row is that a call reads."""
    return _steps(call) * (1 if name_in(call.func) == "lead" else -1)


def _offsets(node: ast.AST) -> list[int]:
    """Give the steps at which a node reads its arguments: its own row, unless it is a lag."""
    if not (isinstance(node, ast.Call) and (name := name_in(node.func)) in SHIFTS):
        return [0]
    return [_signed_steps(node), *[0] * (name not in COPIES)]


def _steps_from(node: ast.AST, own: Callable[[ast.AST], Collection[int]]) -> set[int]:
    """Move the `own` steps of each node by the lags and leads around it."""
    inner = {*own(node)}.union(*(_steps_from(child, own) for child in ast.iter_child_nodes(node)))
    return {step + offset for step in inner for offset in _offsets(node)}


def steps_in_all(code: str) -> set[int]:
    """Give the steps of all the rows that an expression reads, or passes on the way to them."""
    return _steps_from(syntax(code), lambda _: (0,))


def longest_lag_in(code: str) -> int:
    """Give how far an expression looks in time: 0 if it keeps to its own row."""
    return max(map(abs, steps_in_all(code)))


def copied_by(code: str) -> Hashable | None:
    """Give the name if an expression is just one, in any number of lags and leads."""
    node = syntax(code)
    while isinstance(node, ast.Call) and name_in(node.func) in COPIES and node.args:
        node = node.args[0]
    return name_in(node)


def window_of(code: str) -> range:
    """Give the steps that are read by every row which may itself read a given row."""
    return range(-2 * (reach := longest_lag_in(code)), 2 * reach + 1)


def steps_read(code: str, sources: Mapping[Hashable, Collection[int]]) -> set[int]:
    """Give the steps at which an expression reads something that its `sources` read at theirs."""
    return _steps_from(syntax(code), lambda node: sources.get(name_in(node), ()))


def steps_through(
    derived: Mapping[Hashable, Expression], sources: Mapping[Hashable, set[int]]
) -> dict[Hashable, set[int]]:
    """Add to the `sources` the steps at which each derived column reads what they read."""
    steps = dict(sources)
    for name, own in derived.items():
        if name not in steps:
            within = {step for source in own.columns for step in steps.get(source, ())}
            steps[name] = steps_read(own.code, steps) if isinstance(own, Shifted) else within
    return steps


def _whose(expression: Expression) -> set[bool]:
    """Say of each call to one of the `SHIFTS` whether it is ours, and not the caller's."""
    return {not is_callers(ast.unparse(c.func), expression.names) for c in _calls(expression.code)}


def has_shifts(expression: Expression) -> bool:
    """Say whether an expression reads other waves."""
    return any(_whose(expression))


def check_shifts(expression: Expression) -> None:
    """Refuse a caller's function with the name of one of ours, and filling an absent wave."""
    if not all(_whose(expression)):
        raise SettingError(
            f"{expression.code} takes a panel's lags, and calls a function of your own that is "
            f"named as one of {list(SHIFTS)}. Rename that function."
        )
    _check_unfilled(syntax(expression.code), (), with_calls=True)


def _check_unfilled(tree: ast.AST, blank: Collection[Hashable], with_calls: bool = False) -> None:
    """Refuse a part that is `about_gaps` which stay: those of `blank` columns, or of lags' calls.

    Such a row has no value whatever the expression, so the part would do nothing.
    """
    for part in about_gaps(tree):
        code = ast.unparse(part)
        if any(name in blank for name in value_names(part)) or (with_calls and any(_calls(code))):
            raise SettingError(
                f"{code} cannot fill or find the gaps of an absent wave, or of a question that "
                "does not apply: those rows stay without a value. Compute the column in pandas, "
                "before imputing if its sources are complete, or else with Imputations.transform. "
                "For a plain limit, write np.maximum or np.minimum."
            )


def reach_for(codes: Iterable[str]) -> int:
    """Give the waves, each way, from which a cell is imputed where these are the lags."""
    return 1 + max(map(longest_lag_in, codes), default=0)


@dataclass(frozen=True, eq=False)
class Shifts:
    """The functions, for whole columns. `rows` has each row's row so many steps later, or -1.

    Given the columns' `index`, they make a Series of an array, which then aligns with the columns.
    """

    rows: Mapping[int, Ints]
    index: pd.Index | None = None

    @staticmethod
    def steps_in(code: str) -> set[int]:
        """Give the steps that an expression needs."""
        return set(map(_signed_steps, _calls(code)))

    def names(self) -> Namespace:
        return Namespace({name: getattr(self, name) for name in SHIFTS})

    def lead(self, values: pd.Series, steps: int = 1) -> pd.Series:
        if not isinstance(values, pd.Series):
            moved = self.lead(pd.Series(values), steps)
            return moved.to_numpy() if self.index is None else moved.set_axis(self.index)
        rows = self.rows[steps]
        if len(values) != len(rows):
            raise SettingError("a lag needs all the rows of the panel")
        return values.iloc[rows].set_axis(values.index).where(rows >= 0)

    def lag(self, values: pd.Series, steps: int = 1) -> pd.Series:
        return self.lead(values, -steps)

    def diff(self, values: pd.Series, steps: int = 1) -> pd.Series:
        values = counted(values)
        return values - self.lag(values, steps)

    def defined(self, code: str, blank: Mapping[Hashable, Bools]) -> Bools:
        """Flag the rows that have every wave that an expression reads, and no `blank` cell."""

        def visit(node: ast.AST) -> Bools:
            defined = np.ones(len(next(iter(self.rows.values()))), dtype=bool)
            if (column := name_in(node)) in blank:
                return ~blank[column]
            for child in ast.iter_child_nodes(node):
                defined &= visit(child)
            read = (
                (self.rows[k] >= 0) & defined[self.rows[k]] if k else defined
                for k in _offsets(node)
            )
            return np.all(list(read), axis=0)

        return visit(syntax(code))


@dataclass(frozen=True)
class Shifted(Expression):
    """An expression with lags. It takes whole columns, and has a value in the `defined` rows.

    `shifts` reaches twice as far as the expression, and both ways. If it reads other lags, `whole`
    is the same in terms of their sources.
    """

    defined: Bools = field(compare=False)
    shifts: Shifts = field(compare=False)
    whole: "Shifted | None" = field(default=None, compare=False)

    def __call__(self, view: Callable[[Hashable], pd.Series]) -> pd.Series:
        """Evaluate with one index for the columns, the lags and the caller's values of each row."""
        data = {name: view(name) for name in self.columns}
        index = data[self.columns[0]].index if data else pd.RangeIndex(len(self.defined))
        names = self.names | Shifts(self.shifts.rows, index).names()
        tables = {n: own for n, own in names.items() if isinstance(own, pd.Series | pd.DataFrame)}
        if long := Namespace({n: own for n, own in tables.items() if len(own) == len(index)}):
            parts = outside_values([self.code], Namespace(names), pd.DataFrame(index=index))
            names |= {n: own.set_axis(index) for n, own in long.items() if columns_in(parts, [n])}
        return Expression(self.code, self.columns, Namespace(names))(data.__getitem__)

    def around(
        self, rows: Ints, view: Callable[[Hashable, Ints, int], pd.Series]
    ) -> Iterator[tuple[int, pd.Series]]:
        """Evaluate it some steps from each of `rows`, for every number of steps that may read them.

        Each row has a window of its own. `view` takes a column, the windows as ``(steps, rows)``
        and the place of `rows` among those steps. It gives the windows' values end to end.
        """
        reach, size, steps = longest_lag_in(self.code), len(rows), Shifts.steps_in(self.code)
        window = window_of(self.code)
        windows = np.array([self.shifts.rows[k][rows] for k in window])
        places = np.arange(windows.size)
        inner = Shifts(
            {k: (places + k * size) % windows.size for k in steps}, pd.RangeIndex(windows.size)
        )
        own = Expression(self.code, self.columns, Namespace(self.names | inner.names()))
        result = own(lambda name: view(name, windows, window.index(0)))
        for k in range(-reach * (max(steps) > 0), reach * (min(steps) < 0) + 1):
            yield k, result.iloc[window.index(k) * size :][:size]


def carried(
    blank: Mapping[Hashable, Bools], derived: Mapping[Hashable, Expression]
) -> dict[Hashable, Bools]:
    """Add to some cells that have no value those that are `derived` from them, in any wave."""
    blank = dict(blank)
    for name, own in derived.items():
        if sources := [blank[source] for source in own.columns if source in blank]:
            if type(own) in (Expression, Shifted):  # The code of a rule need not be Python.
                _check_unfilled(syntax(own.code), blank)
            lost = (
                ~own.shifts.defined(own.code, blank)
                if isinstance(own, Shifted)
                else np.any(sources, axis=0)
            )
            blank[name] = blank.get(name, False) | lost
    return blank


def named_shifts(
    formula: Any, columns: Mapping[Hashable, str], names: Mapping[str, Any], eval_env: Any
) -> tuple[Any, dict[str, Expression]]:
    """Put a column's name, such as ``lag2_x``, in the place of each call. Give those calls too.

    `columns` has the names that are taken, each with its call's key if it is one. The `names` win
    over the present caller's. A function of the caller's own by such a name is left alone, and so
    are quoted text and what is no formula.
    """
    found, taken, start = dict[str, Expression](), dict(columns), 0
    while isinstance(formula, str) and (match := _CALL.search(formula, start)):
        start, depth = match.end(), depths(formula)
        visible = caller_names([match[1]], (), eval_env, names)
        if match.start() not in depth or is_callers(match[1], visible):
            continue
        closed = (at + 1 for at in depth if at >= start and depth[at] < depth[start - 1])
        end = next(closed, len(formula))
        call = syntax(formula[match.start() : end])
        assert isinstance(call, ast.Call)
        steps, inner = _steps(call), ast.unparse(call.args[0])
        words = (word for word in re.findall(r"\w+", inner) if word not in ("np", "Q", "I"))
        name = "_".join([match[1] + str(steps) * (steps > 1), *words])
        own = Expression.of(written_out(formula[match.start() : end]), columns, eval_env, names)
        while taken.setdefault(name, own.key) != own.key:
            name += "_"
        found[name] = own
        formula = formula[: match.start()] + quote(name) + formula[end:]
        start = match.start()
    lags = {name for name, key in taken.items() if key}
    for tree in python_in(formula) if lags and isinstance(formula, str) else ():
        _check_unfilled(tree, lags)
    return formula, found
