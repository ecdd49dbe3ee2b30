"""How far from missing at random a column must be before a conclusion changes."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from supermice.arrays import Floats
from supermice.columns import Column, Labels
from supermice.columns.numbers import UNITS, Times
from supermice.columns.reading import numbers_or_codes
from supermice.diagnostics.fits import FIELDS, chosen_terms, conclusive_terms, sides
from supermice.diagnostics.variables import (
    as_table,
    imputed_names,
    listed,
    repeatable,
)
from supermice.engine.plan.arguments import Names
from supermice.engine.plan.checks import check_delta
from supermice.engine.record import Topic
from supermice.exceptions import PoolingError, SettingError, check_share, warn
from supermice.pooling.estimates import label

_FIELDS = [*FIELDS, "p_value", "mc_error"]


@dataclass(frozen=True, eq=False)
class TippingPoint:
    """An analysis repeated under each of several shifts of one column's imputations.

    Attributes
    ----------
    table : DataFrame
        By term and delta: ``estimate``, ``std_error``, ``conf_low``, ``conf_high``, ``p_value``
        and the estimate's ``mc_error``.
    column : column name
    scale : str
        What delta is added to.
    alpha, null : float
        A conclusion is whether the interval of level ``1 - alpha`` lies above, below or about
        the value `null`.
    notes : list of str
        The deltas at which the analysis failed, and why.
    """

    table: pd.DataFrame
    column: Hashable
    scale: str
    alpha: float
    null: float
    notes: list[str]

    @property
    def deltas(self) -> Floats:
        """The deltas that were tried, in order."""
        return np.unique(self.table.index.get_level_values("delta").to_numpy(dtype=float))

    def curves(self) -> dict[Hashable, pd.DataFrame]:
        """Give each term's rows of `table`, indexed by delta."""
        terms, size = self.table.index.get_level_values("term"), len(self.deltas)
        return {
            terms[start]: self.table.iloc[start : start + size].set_axis(self.deltas)
            for start in range(0, len(self.table), size)
        }

    @property
    def points(self) -> pd.DataFrame:
        """For each term, the conclusion at delta 0 and the nearest deltas at which it changes.

        ``below`` and ``above`` are interpolated between the deltas tried, and are NaN where the
        conclusion holds to the end of the grid.
        """
        rows = []
        words = {1: f"above {self.null:g}", -1: f"below {self.null:g}", 0: "not significant"}
        for term, curve in self.curves().items():
            limits = curve[["conf_low", "conf_high"]] - self.null
            tips = _tip(limits.loc[:0.0].iloc[::-1]), _tip(limits.loc[0.0:])
            rows.append(
                (term, curve.at[0.0, "estimate"], words[sides(limits.loc[[0.0]])[0]], *tips)
            )
        return as_table(rows, ["term"], ["estimate", "conclusion", "below", "above"])

    def describe(self) -> str:
        """Say in words what was done and found."""
        text = (
            f"The imputations were repeated with a shift of {self.deltas[0]:g} to "
            f"{self.deltas[-1]:g} in {self.scale}."
        )
        tipped, held = [], []
        for term, *tips in self.points[["below", "above"]].itertuples():
            if where := " or ".join(f"{delta:.3g}" for delta in tips if not np.isnan(delta)):
                tipped.append(f"{label(term)} at a shift of about {where}")
            else:
                held.append(term)
        verdicts = [f"changed for {listed(tipped, len(tipped))}"] if tipped else []
        verdicts += [f"held throughout for {listed(held, 5)}"] if held else []
        text += f" At the {100 * self.alpha:g}% level the conclusion {', and '.join(verdicts)}."
        return " ".join([text, *self.notes])

    def __repr__(self) -> str:
        return f"{self.describe()}\n\n{self.points.to_string(float_format='{:.4g}'.format)}"


def _tip(limits: pd.DataFrame) -> float:
    """Find where a limit first crosses zero, on a path of deltas that leads away from 0."""
    found = sides(limits)
    changed = np.flatnonzero(found != found[0])
    if not len(changed):
        return np.nan
    i = changed[0]
    limit = limits["conf_low" if (found[0] or found[i]) > 0 else "conf_high"]
    (before, after), (start, end) = limit.iloc[i - 1 : i + 1], limit.index[i - 1 : i + 1]
    return float(start + (end - start) * before / (before - after))


def tipping_point(
    results: Any,
    column: Hashable,
    deltas: Iterable[float] | None,
    level: Any,
    terms: Names | None,
    alpha: float,
    null: float,
    n_jobs: int | None,
) -> TippingPoint:
    """Repeat an analysis over a grid of shifts. The method of the results describes this."""
    sets, plan = repeatable(results)
    imputed_names(sets, [column])
    if not (record := sets.record.columns[column]).is_drawn:
        raise SettingError(
            f"Column {column!r} is {record.method}. Shift a column that it follows from."
        )
    if record.has(Topic.CATEGORY):
        raise SettingError(
            f"Column {column!r} is one of a set of dummies. Impute those as one categorical "
            "column, and shift its level=."
        )
    chosen = chosen_terms(terms, results.params.index, conclusive_terms(results))
    read = plan.table.columns[column]
    scale = _scale(read, level)
    check_share("alpha", alpha)
    m, tables, notes = results.n_imputations, {}, []
    for delta in _grid(read, sets.original[column], deltas):
        shift = delta if level is None else {level: delta}
        shifted = sets._rerun(deltas={column: shift}, n_imputations=m, n_jobs=n_jobs)
        try:
            pooled = results.refit(shifted)
        except PoolingError as error:
            if not delta:
                raise
            notes.append(f"At a shift of {delta:g} the analysis failed: {error}")
            continue
        if not pooled.converged:
            notes.append(f"At a shift of {delta:g} the analysis did not converge in every set.")
        table = pooled.summary_frame(alpha)[_FIELDS]
        tables[delta] = dict(zip(table.index, table.to_numpy(), strict=True))
    if notes:
        warn(" ".join(notes))
    rows = [(term, delta, *table[term]) for term in chosen for delta, table in tables.items()]
    table = as_table(rows, ["term", "delta"], _FIELDS)
    return TippingPoint(table, column, scale, alpha, null, notes)


def _scale(column: Column, level: Any) -> str:
    name = column.name
    check_delta(column, level is not None, "level={!r}".format)
    if not isinstance(column, Labels):
        unit = f" ({UNITS[column.unit]})" if isinstance(column, Times) else ""
        return f"the imputed values of {name}{unit}"
    if level is not None:
        return f"the log odds that a missing {name} is {level}"
    return f"the log odds of each step up in a missing {name}"


def _grid(column: Column, series: pd.Series, deltas: Iterable[float] | None) -> list[float]:
    """Give the deltas in order, with 0 among them."""
    if deltas is None:
        step = 0.5
        if not isinstance(column, Labels):
            values = numbers_or_codes(series)
            step = float(f"{np.nanstd(values) / 4:.1g}") or 1.0
        return [float(f"{step * k:.6g}") for k in range(-4, 5)]
    try:
        grid = np.array(list(deltas), dtype=float)
    except (TypeError, ValueError) as error:
        raise SettingError(f"deltas must be a list of numbers, not {deltas!r}.") from error
    if grid.ndim != 1 or not np.isfinite(grid).all() or not grid.any():
        raise SettingError(f"deltas must be finite numbers, not all of them 0: {deltas!r}.")
    # A grid from arange or linspace may hold 1e-17 for 0.
    grid[np.abs(grid) < 1e-12 * np.abs(grid).max()] = 0
    return sorted({0.0, *grid.tolist()})
