"""A quick choice of predictors for wide data."""

from collections.abc import Container, Hashable

import numpy as np
import pandas as pd

from supermice.arrays import Bools
from supermice.diagnostics.patterns import pair_counts
from supermice.diagnostics.variables import missing_cells, read_variables
from supermice.engine.plan.arguments import Names, read_names
from supermice.engine.spec.table import read_frame
from supermice.exceptions import SettingError
from supermice.numerics.summaries import correlations


def quickpred(
    data: pd.DataFrame,
    mincor: float = 0.1,
    minpuc: float = 0.0,
    *,
    include: Names | None = None,
    exclude: Names | None = None,
) -> pd.DataFrame:
    """Choose each incomplete column's predictors by their correlations.

    Only straight-line relations are seen, and categories count as their codes (text in sorted
    order). So list every variable of the analysis model, the outcome too, in `include`.

    Parameters
    ----------
    data : DataFrame
    mincor : float
        A predictor's absolute correlation with the target, or with the target's being missing,
        must exceed this.
    minpuc : float
        It must be observed in at least this share of the rows where the target is missing.
    include, exclude : list, optional
        Columns that predict every incomplete column, and that predict none.

    Returns
    -------
    DataFrame
        0 and 1, with a row for each target, for ``MICEData(data, predictors=...)``. Complete
        columns get no predictors. Identifiers and free text neither get nor are any.

    Examples
    --------
    >>> from supermice import example_data, quickpred
    >>> quickpred(example_data(), mincor=0.5).loc["x"].idxmax()
    'y'
    """
    for name, value in {"mincor": mincor, "minpuc": minpuc}.items():
        if np.ndim(value) or not 0 <= value <= 1:
            raise SettingError(f"{name} must be a number from 0 to 1, not {value!r}.")
    data = read_frame(data)
    included, excluded = (read_names(names, data.columns) for names in (include, exclude))
    variables = read_variables(data, included)
    if both := [name for name in included if name in excluded]:
        raise SettingError(f"The columns {both} are in both include= and exclude=.")
    if unusable := [name for name in included if name not in variables]:
        raise SettingError(f"The columns {unusable} are identifiers or text that cannot predict.")
    missing = missing_cells(data)
    values = np.full(data.shape, np.nan, order="F")
    for j, name in enumerate(data.columns):
        if name in variables:
            values[:, j] = variables[name].values

    def among(names: Container[Hashable]) -> Bools:
        return np.array([name in names for name in data.columns])

    targets = np.flatnonzero(missing.any(axis=0) & among(variables))
    pair = values[:, targets], missing[:, targets].astype(float)
    strength = np.max([np.abs(correlations(own.T, values.T)) for own in pair], axis=0)
    usable = pair_counts(missing)["mr"][targets] / missing.sum(axis=0)[targets, None]
    matrix = np.zeros((data.shape[1],) * 2, dtype=int)
    matrix[targets] = (strength > mincor) & (usable >= minpuc) & ~among(excluded) | among(included)
    np.fill_diagonal(matrix, 0)
    return pd.DataFrame(matrix, data.columns, data.columns)
