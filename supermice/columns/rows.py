"""Notice rows that are no observations: a title, a line of units, a line of totals."""

import re

import numpy as np
import pandas as pd

from supermice.arrays import has_labels, is_category
from supermice.columns.numbers import Periods
from supermice.columns.reading import read_numbers
from supermice.columns.text import is_word
from supermice.exceptions import DataError

#: So many rows at the top may be a title, a second header or units.
_TOP_ROWS = 3
_TOTAL = re.compile(r"\s*(grand |sub)?(totals?|sum|all)\W*", re.IGNORECASE)


def check_rows(frame: pd.DataFrame) -> None:
    """Refuse a frame in which a row is plainly not one of the sample."""
    if len(frame) > 2 * _TOP_ROWS:
        _check_top(frame)
        _check_totals(frame)


def is_unnamed(name: object) -> bool:
    """Say whether a column had no name in its file."""
    return bool(re.fullmatch(r"Unnamed: \d+(_level_\d+)?|", str(name)))


def _check_top(frame: pd.DataFrame) -> None:
    """Refuse words at the top of columns that go on as numbers."""
    found: dict[int, list[tuple[object, object]]] = {}
    for name, series in frame.iloc[:200].items():
        if has_labels(series) and not is_category(series):
            text = series.map(str).where(series.notna()).astype(object)
            words = np.flatnonzero(text.map(is_word).astype(bool) & text.notna())
            if len(words) and words[-1] < _TOP_ROWS and text.iloc[_TOP_ROWS:].nunique() > 2:
                found.setdefault(int(words[-1]), []).append((name, series.iloc[words[-1]]))
    unnamed = sum(map(is_unnamed, frame.columns))
    for row, cells in found.items():
        if unnamed > frame.shape[1] / 3 and frame.shape[1] > 1 < unnamed + (len(cells) > 1):
            raise DataError(
                f"The file seems to start with a title: {unnamed} columns have no name, and row "
                f"{frame.index[row]!r} has such names as {cells[0][1]!r}. "
                "Read it with skiprows= or header=."
            )
        if len(cells) > 1:
            shown = ", ".join(f"{value!r} in column {name!r}" for name, value in cells[:3])
            raise DataError(
                f"Row {frame.index[row]!r} seems to hold units or a second header: it has {shown}, "
                "above numbers. Read the file with skiprows=."
            )


def _check_totals(frame: pd.DataFrame) -> None:
    """Refuse a row that is the sum of the others in two columns, or in one and says so."""
    found, largest = dict[int, list[object]](), set[int]()
    for name, series in frame.items():
        if (
            series.notna().any()
            and (column := read_numbers(series))
            and not isinstance(column, Periods)
        ):
            values = np.nan_to_num(column.encode(series), posinf=0, neginf=0)
            half = values.sum() / 2
            rows = np.flatnonzero(np.abs(values - half) <= 2e-5 * abs(half))
            if half and len(rows) == 1 and np.count_nonzero(values) > 2 * _TOP_ROWS:
                found.setdefault(row := int(rows[0]), []).append(name)
                if row == np.abs(values).argmax():
                    largest.add(row)
    for row, names in found.items():
        labels = [frame.index[row], *frame.iloc[row]]
        # Among values of either sign, one that is not the largest may be the others' sum by chance.
        is_plain = len(names) > 1 and row in largest
        if is_plain or any(isinstance(v, str) and _TOTAL.fullmatch(v) for v in labels):
            raise DataError(
                f"Row {frame.index[row]!r} seems to be a row of totals: in {names} it is the sum "
                "of the other rows. Drop it."
            )
