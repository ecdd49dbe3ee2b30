"""Two groups of values side by side: complete and incomplete rows, observed and imputed cells."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pandas as pd

from supermice.analysis.stacked import imputations_of
from supermice.arrays import Bools
from supermice.diagnostics.variables import (
    Variable,
    as_table,
    imputed_names,
    missing_cells,
    read_filled,
    read_variables,
)
from supermice.engine.plan.arguments import Names, read_names
from supermice.engine.spec.table import read_frame

_YEAR = 365.2425


def compare_incomplete(data: pd.DataFrame, columns: Names | None = None) -> pd.DataFrame:
    """Compare the complete rows, which listwise deletion keeps, with the incomplete ones.

    Large differences speak against values being missing completely at random.

    Parameters
    ----------
    data : DataFrame
    columns : list, optional
        A row is incomplete if it lacks one of these. By default, any column.

    Returns
    -------
    DataFrame
        A row for each numeric column and for each level of the others, with the mean or share
        among the observed values of each group (``complete``, ``incomplete``), their standard
        deviations and counts, and ``std_difference``: the second less the first, over the root
        of their mean variance. Dates are in years and durations in days. Identifiers and free
        text are left out.

    Examples
    --------
    >>> from supermice import compare_incomplete, example_data
    >>> compare_incomplete(example_data(), "x").loc["z", "std_difference"].gt(0).tolist()
    [True]
    """
    data = read_frame(data)
    variables = read_variables(data)
    chosen = data if columns is None else data[list(read_names(columns, data.columns))]
    return compare_rows(variables.values(), np.asarray(missing_cells(chosen).any(axis=1)))


def compare_rows(variables: Iterable[Variable], lacking: Bools) -> pd.DataFrame:
    """Compare the complete rows with those that are flagged as `lacking` a value."""
    pairs = ((variable.take(~lacking), variable.take(lacking)) for variable in variables)
    return _table(pairs, "complete", "incomplete")


def compare_imputed(imputations: Any, columns: Names | None = None) -> pd.DataFrame:
    """Compare the observed values of each imputed column with its imputed ones, over all sets.

    Unless values are missing completely at random, the two should differ. Ask whether the
    difference is what the other columns would lead one to expect. All cells count, even those that
    a rule fixes or that are under ``ignore=``.

    Parameters
    ----------
    imputations : Imputations or MICEResults
    columns : list, optional

    Returns
    -------
    DataFrame
        As from `compare_incomplete`, with the groups ``observed`` and ``imputed``. For
        categories these are the shares of each level.

    Examples
    --------
    >>> from supermice import MICEData, compare_imputed, example_data
    >>> sets = MICEData(example_data(), method="pmm", rng=1).generate(4)
    >>> compare_imputed(sets).loc["job"].index.tolist()
    ['farm', 'mill', 'shop']
    """
    sets = imputations_of(imputations)
    filled = read_filled(sets, imputed_names(sets, columns))
    table = _table(((each.original, each.imputed) for each in filled), "observed", "imputed")
    return table.assign(n_imputed=table["n_imputed"] // len(sets))


def _table(pairs: Iterator[tuple[Variable, Variable]], first: str, second: str) -> pd.DataFrame:
    rows = [
        (a.name, level, mean_a, mean_b, sd_a, sd_b, len(a.present), len(b.present))
        for a, b in pairs
        for (level, mean_a, sd_a), (_, mean_b, sd_b) in zip(_moments(a), _moments(b), strict=True)
    ]
    fields = [f"{prefix}{group}" for prefix in ("", "sd_", "n_") for group in (first, second)]
    table = as_table(rows, ["column", "level"], fields)
    table = table.astype(dict.fromkeys(fields[:4], float) | dict.fromkeys(fields[4:], int))
    spread = np.sqrt((table[fields[2:4]] ** 2).mean(axis=1))
    table.insert(2, "std_difference", (table[second] - table[first]) / spread)
    return table


def _moments(variable: Variable) -> list[tuple[str, float, float]]:
    if variable.levels:
        shares = variable.shares()
        return list(zip(variable.levels, shares, np.sqrt(shares * (1 - shares)), strict=True))
    values = 1970 + variable.present / _YEAR if variable.unit == "date" else variable.present
    relative = values - values[:1]  # Equal values have no spread at all.
    mean = values[0] + relative.mean() if len(values) else np.nan
    return [("", mean, relative.std(ddof=1) if len(values) > 1 else np.nan)]
