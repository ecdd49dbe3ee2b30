"""Rows for the waves that a panel's units lack."""

from collections.abc import Hashable

import pandas as pd

from supermice.columns import as_frame
from supermice.columns.cells import allowing_gaps
from supermice.engine.plan.arguments import Names, read_names
from supermice.exceptions import DataError
from supermice.formula import variables
from supermice.formula.rows import columns_as_levels, levels_as_columns


def add_waves(data: pd.DataFrame, *, groups: Names, time: Hashable) -> pd.DataFrame:
    """Give every unit of a panel a row for every wave, so that absent waves can be imputed.

    Parameters
    ----------
    data : DataFrame
    groups : column name or list
        The columns or levels of the index that identify a unit.
    time : column name

    Returns
    -------
    DataFrame
        Sorted by unit and time. A new row has its unit and its time, and is otherwise missing. The
        index keeps its named levels; any other is numbered anew. NumPy's integers and booleans
        :ref:`change their dtype <gaps>`.

    Examples
    --------
    >>> import pandas as pd
    >>> from supermice import add_waves
    >>> frame = pd.DataFrame({"id": [1, 1, 2], "year": [2001, 2002, 2001], "y": [3.0, 4.0, 5.0]})
    >>> add_waves(frame, groups="id", time="year")["y"].tolist()
    [3.0, 4.0, 5.0, nan]
    """
    data = as_frame(data)
    keys = read_names([*read_names(groups, variables(data)), time], variables(data))
    units = [name for name in keys if name != time]
    flat = levels_as_columns(data)
    if flat[list(keys)].isna().any(axis=None) or flat.duplicated(list(keys)).any():
        raise DataError(f"The columns {list(keys)} must be complete, and tell the rows apart.")
    waves = flat[[time]].drop_duplicates().sort_values(time)
    grid = flat[units].drop_duplicates().sort_values(units).merge(waves, how="cross")
    if len(grid) > len(flat):
        others = flat.drop(columns=list(keys)).items()
        flat = flat.astype({n: allowing_gaps(c, nullable_booleans=True).dtype for n, c in others})
    whole = grid.merge(flat, how="left", on=list(keys))[flat.columns]
    return columns_as_levels(whole, data)
