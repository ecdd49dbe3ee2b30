"""Decide from a column's dtype and values what kind it is."""

from collections.abc import Hashable

import numpy as np
import pandas as pd
from pandas.io.stata import StataMissingValue

from supermice.arrays import OBJECT_KINDS, Bools, Floats, as_category, inferred_type, is_category
from supermice.columns.kinds import Kind
from supermice.columns.labels import Labels, is_boolean, read_labels
from supermice.columns.numbers import Decimals, Numbers, Periods, read_times, read_written_dates
from supermice.columns.text import check_categories, check_text, is_identifier
from supermice.exceptions import DataError

Column = Numbers | Labels


def read_numbers(series: pd.Series) -> Numbers | None:
    """Describe a column that is stored as numbers, dates or durations."""
    name, dtype = series.name, series.dtype
    if is_category(series):
        return None
    if dtype.kind in "fiu":
        return Numbers(name, dtype)
    if isinstance(dtype, pd.PeriodDtype):
        return Periods(name, dtype)
    observed = series.dropna()
    inferred = inferred_type(observed)
    if inferred == "decimal":
        return Decimals(name, dtype, max(0, *(-v.as_tuple().exponent for v in observed)))
    if (kind := OBJECT_KINDS.get(inferred, "O")) in "fi":
        # A gap among integers will be filled with a float.
        return Numbers(name, dtype, integer_objects=kind == "i" and not series.hasnans)
    if kind in "mM" or inferred == "date":
        return read_times(name, observed, inferred)
    if inferred == "complex":
        raise DataError(f"Column {name!r} holds complex numbers. List it in passthrough=.")
    if inferred == "string" and len(observed):
        return read_written_dates(name, observed)
    return None


def read_column(
    series: pd.Series, *, codes: Kind | None = None, learn: Bools | None = None
) -> tuple[Column, Floats]:
    """Describe a column and give its values as floats, NaN where missing.

    Parameters
    ----------
    codes : {"nominal", "ordered"}, optional
        Take numbers as codes of such categories. Numbers with two distinct values always are.
    learn : array of bool, optional
        The rows whose frequencies decide the order of the codes. Others only add levels.
    """
    numbers = read_numbers(series)
    if numbers is None:
        present = series.notna().to_numpy()
        ordered = getattr(as_category(series).dtype, "ordered", False) or (
            is_boolean(series[present])
        )
    else:
        values = numbers.encode(series)
        ordered = codes == "ordered" or _has_two_values(values)
        if not (ordered or codes):
            return numbers, values
        present = ~np.isnan(values)
        # A gap among labels will be filled with one of them, so integers stay integers.
        numbers = read_numbers(series[present]) or numbers
    observed = series[present]
    if learn is not None:
        observed = pd.concat([series[present & learn], series[present & ~learn].drop_duplicates()])
    labels = read_labels(series.name, observed, ordered, numbers)
    return labels, labels.encode(series)


def _has_two_values(values: Floats) -> bool:
    head = values[:50]
    if len(set(head[~np.isnan(head)].tolist())) > 2:
        return False
    return len(np.unique(values[~np.isnan(values)])) == 2


def is_usable(series: pd.Series) -> bool:
    """Say whether a column can enter a model, which an identifier cannot.

    Raises
    ------
    DataError
        If the values are ambiguous.
    """
    name: Hashable = series.name
    if read_numbers(series) is not None:
        return True
    try:
        codes, distinct = pd.factorize(series)
    except (TypeError, NotImplementedError) as error:
        if any(isinstance(value, StataMissingValue) for value in series):
            raise DataError(
                f"Column {name!r} holds Stata's missing values as objects. Read the file without "
                "convert_missing=True, and they become NaN."
            ) from error
        raise DataError(
            f"Column {name!r} holds lists or other compound values. List it in passthrough=."
        ) from error
    counts = pd.Series(np.bincount(codes[codes >= 0]), index=pd.Index(list(distinct), dtype=object))
    declared = is_category(series)
    if declared:
        check_categories(name, list(counts.index))
    else:
        check_text(name, counts)
    return not is_identifier(counts) or (declared and bool((codes < 0).any()))


def numbers_or_codes(series: pd.Series) -> Floats:
    """Give a column's own numbers if it has any, even just two, and otherwise its codes."""
    column, values = read_column(series)
    return (own.encode(series) if (own := stored_numbers(column)) else values).copy()


def stored_numbers(column: Column) -> Numbers | None:
    """Give a column as numbers if it is stored as such, though it has few values."""
    return column.numbers if isinstance(column, Labels) else column
