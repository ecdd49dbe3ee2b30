"""Where the values are missing (van Buuren, *Flexible Imputation of Missing Data*, ch. 4)."""

import numpy as np
import pandas as pd

from supermice.arrays import Bools, Floats, Ints, as_index
from supermice.diagnostics.variables import missing_cells
from supermice.engine.spec.table import read_frame
from supermice.numerics.summaries import patterns

_CHUNK = 20_000


def distinct_patterns(missing: Bools) -> tuple[Ints, Bools, Ints]:
    """Give the columns' order, fewest missing first, and the patterns in it with their counts."""
    order = np.argsort(missing.sum(axis=0), kind="stable")
    distinct, which = patterns(missing[:, order].T)
    return order, distinct, np.bincount(which)


def md_pattern(data: pd.DataFrame) -> pd.DataFrame:
    """List the patterns of missing values.

    Parameters
    ----------
    data : DataFrame
        With missing values.

    Returns
    -------
    DataFrame
        A row for each pattern. The data's columns, fewest missing first, hold 1 for observed and
        0 for missing. ``count`` is the number of rows with the pattern, and ``n_missing`` the
        number of columns that it lacks. A column of the data that has one of those two names
        appears with " (column)" after it.

    Examples
    --------
    >>> from supermice import example_data, md_pattern
    >>> md_pattern(example_data()[["y", "x"]])["n_missing"].tolist()
    [0, 1]
    """
    data = read_frame(data)
    order, patterns, counts = distinct_patterns(missing_cells(data))
    own = {"count": counts, "n_missing": patterns.sum(axis=1)}
    names = [f"{name} (column)" if name in own else name for name in data.columns[order]]
    table = np.column_stack([~patterns, *own.values()])
    return pd.DataFrame(table, columns=as_index([*names, *own])).rename_axis("pattern")


def pair_counts(missing: Bools) -> dict[str, Ints]:
    """Count the rows in which each pair of columns is observed (r) or missing (m)."""
    both = np.zeros((missing.shape[1],) * 2, dtype=np.intp)
    for start in range(0, len(missing), _CHUNK):
        block = missing[start : start + _CHUNK].astype(np.float32)
        both += (block.T @ block).astype(np.intp)
    only_first = both.diagonal()[:, None] - both
    neither = len(missing) - both - only_first - only_first.T
    return {"rr": neither, "rm": only_first.T, "mr": only_first, "mm": both}


def md_pairs(data: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """Count, for each pair of columns, the rows in which each is observed or missing.

    Parameters
    ----------
    data : DataFrame
        With missing values.

    Returns
    -------
    dict
        The tables "rr", "rm", "mr" and "mm". The first letter is the state of the row's variable
        and the second that of the column's: r for observed and m for missing.

    Examples
    --------
    >>> from supermice import example_data, md_pairs
    >>> int(md_pairs(example_data())["rr"].loc["y", "z"])
    200
    """
    data = read_frame(data)
    counts = pair_counts(missing_cells(data))
    return {
        key: pd.DataFrame(n, data.columns, data.columns, copy=True) for key, n in counts.items()
    }


def flux(data: pd.DataFrame) -> pd.DataFrame:
    """Measure how well each column is connected to the others.

    Parameters
    ----------
    data : DataFrame
        With missing values.

    Returns
    -------
    DataFrame
        A row for each column.

        pobs
            The share of its values that are observed.
        influx
            Pairs of its missing and any observed cell in one row, over all observed cells. Of two
            equally incomplete columns, that with more influx is the easier to impute.
        outflux
            Pairs of its observed and any missing cell in one row, over all missing cells. It is 1
            for a complete column; a column near 0 is of little use in imputing others.
        ainb, aout
            The share of the other columns that are observed where it is missing, and that are
            missing where it is observed.
        fico
            The share of its observed values that lie in incomplete rows.

    References
    ----------
    Van Buuren (2018).

    Examples
    --------
    >>> from supermice import example_data, flux
    >>> float(flux(example_data()).loc["y", "outflux"])
    1.0
    """
    data = read_frame(data)
    missing = missing_cells(data)
    pairs, others = pair_counts(missing), missing.shape[1] - 1
    lacking, seen = pairs["mm"].diagonal(), pairs["rr"].diagonal()
    inbound, outbound = pairs["mr"].sum(axis=1), pairs["rm"].sum(axis=1)
    table = {
        "pobs": seen / len(missing),
        "influx": _share(inbound, seen.sum(), 1),
        "outflux": _share(outbound, lacking.sum(), 1),
        "ainb": _share(inbound, lacking * others, 0),
        "aout": _share(outbound, seen * others, 0),
        "fico": _share(seen - (~missing.any(axis=1)).sum(), seen, np.nan),
    }
    return pd.DataFrame(table, data.columns)


def _share(part: Ints, whole: Ints, of_nothing: float) -> Floats:
    return np.where(whole > 0, part / np.maximum(whole, 1), of_nothing)
