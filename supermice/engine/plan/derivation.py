"""Check a new derived column, or a composition, against the data."""

import ast
from collections.abc import Callable, Hashable, Mapping
from dataclasses import replace
from functools import partial
from numbers import Real

import numpy as np
import pandas as pd

from supermice.arrays import Ints, are_long, counted
from supermice.columns import blank, read_column
from supermice.columns.cells import allowing_gaps
from supermice.columns.reading import stored_numbers
from supermice.engine.plan.grouping import Grouping
from supermice.engine.sampler.passive import descendants, sources_of
from supermice.engine.spec.settings import Composition, Settings
from supermice.engine.spec.table import Table
from supermice.exceptions import SettingError
from supermice.formula import Expression, Namespace, get_column, plain, read_expression
from supermice.formula.expressions import tree_of
from supermice.formula.lineage import expanded, leaves, lineage
from supermice.formula.names import merged
from supermice.formula.outside import outside_values
from supermice.formula.parsing import SHIFTS
from supermice.formula.rowwise import is_rowwise
from supermice.formula.shifts import (
    COPIES,
    Shifted,
    Shifts,
    check_shifts,
    copied_by,
    window_of,
)

#: Stand-ins that keep to their own rows. A difference of dates is a duration.
_IN_PLACE = COPIES | {
    "diff": lambda values, steps=1: pd.Series(
        counted(values) if values.dtype.kind in "fiub" else values - values
    )
}


def _exact(view: pd.Series, cells: pd.Series) -> pd.Series:
    """Give a column's `view` what floats lose of its `cells`: digits, or which repeated hour."""
    cells = cells.set_axis(view.index)
    if view.dtype.kind in "mM":
        return cells.astype(view.dtype)
    return plain(cells) if view.dtype.kind in "fi" and are_long(cells) else view


def _in_whole_rows(
    frame: pd.DataFrame, name: Hashable, expression: Expression
) -> tuple[Ints, pd.Series]:
    """Evaluate an expression in the rows that have its columns, if it takes each row by itself."""
    sources = {other: read_column(frame[other]) for other in expression.columns}
    rows = np.flatnonzero(~np.any([np.isnan(values) for _, values in sources.values()], axis=0))

    def view(other: Hashable, some: Ints) -> pd.Series:
        column, values = sources[other]
        return _exact(column.view(values[some]), frame[other].iloc[some])

    def in_rows(some: Ints) -> pd.Series:
        with np.errstate(all="ignore"):
            return expression(partial(view, some=some))

    if not len(rows):
        raise SettingError(f"No row has all of {list(expression.columns)}, so {name!r} is empty.")
    result = in_rows(rows)
    if len(result) != len(rows) or not is_rowwise(lambda at: in_rows(rows[at]), len(rows)):
        raise SettingError(
            f"The expression {expression.code!r} must compute each row from that row alone. "
            "Write a mean or a quantile as a number, or compute the column afterwards with "
            "Imputations.transform."
        )
    return rows, result


def _check_defined(result: pd.Series, index: pd.Index, expression: Expression) -> None:
    undefined = result.isna() | result.isin([np.inf, -np.inf])
    if undefined.any():
        raise SettingError(
            f"The expression {expression.code!r} is NaN or infinite in {undefined.sum()} observed "
            f"rows, first at index {index[undefined].tolist()[0]!r}."
        )


def _as_numbers(result: pd.Series) -> pd.Series:
    return result.astype(float) if result.dtype.kind == "b" else result


def derived_column(frame: pd.DataFrame, name: Hashable, expression: Expression) -> pd.Series:
    """Give a derived column before imputation: the frame's own, or else the expression's values.

    These are missing wherever one of the expression's columns is. A condition gives 0 and 1.
    """
    rows, result = _in_whole_rows(frame, name, expression)
    _check_defined(result, frame.index[rows], expression)
    if name in frame.columns:
        _check_agrees(frame[name].iloc[rows], result, expression)
        _check_has_gaps(frame[name], len(rows) < len(frame))
        return frame[name]
    result = allowing_gaps(_as_numbers(result))
    source = np.zeros(len(frame), dtype=np.intp)
    source[rows] = np.arange(len(rows))
    full = result.iloc[source].set_axis(frame.index).rename(name)
    return blank(full, np.setdiff1d(np.arange(len(frame)), rows))


def _check_has_gaps(own: pd.Series, sources_have_gaps: bool) -> None:
    if sources_have_gaps and own.notna().all():
        raise computed_over_gaps(own.name)


def computed_over_gaps(name: Hashable) -> SettingError:
    """Build the error for a column of ``set_derived`` that takes no notice of its sources' gaps."""
    return SettingError(
        f"Column {name!r} has a value even where its sources are missing, as x > 0 and "
        "sum(axis=1) give in pandas. Drop the column to have it computed afresh. If those "
        "values are real, it needs no set_derived."
    )


def with_shifts(expression: Expression, grouping: Grouping | None) -> Shifted:
    """Give an expression the functions ``lag``, ``lead`` and ``diff`` of a panel."""
    check_shifts(expression)
    if grouping is None or grouping.times is None:
        raise SettingError(
            f"{expression.code} needs a panel: a time in numbers, dates or ordered categories that "
            "tells each unit's rows apart. Give MICEData(data, groups=..., time=...)."
        )
    shifts = Shifts({k: grouping.structure.rows_at(k) for k in window_of(expression.code)})
    names = Namespace(expression.names | shifts.names())
    defined = shifts.defined(expression.code, {})
    return Shifted(expression.code, expression.columns, names, defined, shifts)


def with_whole(
    expression: Shifted, derived: Mapping[Hashable, Expression], grouping: Grouping | None
) -> Shifted:
    """Give a lag of other lags its `whole`, by which a candidate is followed through them all."""
    lags = [name for name, own in derived.items() if isinstance(own, Shifted)]
    inner = {name: derived[name] for name in (*lags, *descendants(lags, derived))}
    if inner.keys().isdisjoint(expression.columns):
        return expression
    code = ast.unparse(expanded(tree_of(expression.code), {n: e.code for n, e in inner.items()}))
    read = (inner[name] for name in lineage(expression.columns, sources_of(inner)) if name in inner)
    own, unclear = merged((each.names for each in (*read, expression)), SHIFTS)
    if unclear:
        raise SettingError(
            f"{min(unclear)!r} had another value in a column that {expression.code} reads. Write "
            "the value out, or give it another name."
        )
    columns = tuple(leaves(expression.columns, sources_of(inner)))
    return replace(expression, whole=with_shifts(Expression(code, columns, own), grouping))


def shifted_column(
    frame: pd.DataFrame, name: Hashable, expression: Shifted, *, is_imputed: bool = False
) -> pd.Series:
    """Give a column of lags: the frame's own, or else the expression's values.

    If the frame `is_imputed` later, the expression must suit that as any derived column's does.
    """
    outside_values([expression.code], expression.names, frame)  # This checks their order.
    read: Callable[[Hashable], pd.Series] = partial(get_column, frame)
    if (source := copied_by(expression.code)) in frame.columns and are_long(frame[source]):
        read = {source: allowing_gaps(frame[source])}.__getitem__
    result = expression(read).set_axis(frame.index).rename(name)
    gaps = {other: get_column(frame, other).isna().to_numpy() for other in expression.columns}
    if not (defined := expression.shifts.defined(expression.code, gaps)).any():
        raise SettingError(f"No row has the waves that {expression.code} needs.")
    if is_imputed and any(own.any() for own in gaps.values()):
        if not np.any(list(gaps.values()), axis=0).all():
            names = Namespace(expression.names | _IN_PLACE)
            _in_whole_rows(frame, name, Expression(expression.code, expression.columns, names))
        _check_defined(result[defined], frame.index[defined], expression)
    result = blank(result if source else _as_numbers(result), np.flatnonzero(~defined))
    if name in frame.columns:
        _check_agrees(frame[name], result, expression)
        _check_has_gaps(frame[name], is_imputed and bool((expression.defined & ~defined).any()))
    return frame.get(name, result)


def _check_agrees(own: pd.Series, computed: pd.Series, expression: Expression) -> None:
    if not _agree(own, computed):
        raise SettingError(
            f"The observed values of {own.name!r} do not agree with {expression.code!r}. Mend the "
            "expression, or drop the column to have it computed afresh."
        )


def _agree(own: pd.Series, computed: pd.Series) -> bool:
    """Say whether nine rows in ten agree, to within 5% of the spread or a rounding."""
    seen = own.notna().to_numpy() & computed.notna().to_numpy()
    if not seen.any():
        return True
    column, values = read_column(own[seen])
    slack = 0.0
    if numbers := stored_numbers(column):
        column, values = numbers, numbers.encode(own[seen])
        with np.errstate(invalid="ignore"):
            rounding = 0 if (values % 1).any() else 0.5
            slack = max(0.05 * values.std(), rounding, 1e-9 * np.abs(values).max())
    with np.errstate(invalid="ignore"):
        return bool(np.mean(np.abs(column.encode(computed[seen]) - values) > slack) <= 0.1)


def read_composition(
    table: Table, settings: Settings, parts: tuple[Hashable, ...], total: float | str
) -> Composition:
    """Read the arguments of ``set_composition``."""
    if len(parts) < 2:
        raise SettingError("A composition has at least two parts.")
    taken = {*settings.derived, *settings.parts}
    for name in parts:
        column = table.columns[name] if name in table.in_use and name not in taken else None
        if not (column and stored_numbers(column)):
            raise SettingError(
                f"Column {name!r} cannot be a part: it must be numeric, and not set aside, "
                "derived or in another composition."
            )
    if isinstance(total, Real):
        return Composition(parts, float(total))
    expression = read_expression(total, table.in_use)
    for name in expression.columns:
        if name in table.missing and name not in settings.derived:
            raise SettingError(
                f"The total {name!r} has missing values. First make it the sum of the parts with "
                "set_derived; the rows that have a total will keep it."
            )
    return Composition(parts, expression)
