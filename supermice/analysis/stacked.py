"""Tell completed sets that are stacked in one frame from a sample."""

from collections.abc import Hashable, Mapping, Sequence

import numpy as np
import pandas as pd

from supermice.arrays import Ints
from supermice.exceptions import DataError
from supermice.formula import get_column, variables

#: The column that numbers the sets in R's mice, Stata's mi and ice, SAS and SPSS.
_SET_NUMBERS = (".imp", "_mi_m", "_mj", "_Imputation_", "Imputation_")
#: The most sets that are looked for, and the least share of rows that were complete.
_MOST_SETS, _LEAST_COMPLETE = 200, 0.1
_WAY_OUT = (
    "As one sample they would give standard errors that are far too small. Give MICE a list with "
    "a frame for each set, or Imputations.from_long(frame)."
)


def refuse_numbered(frame: pd.DataFrame) -> None:
    """Refuse a frame in which a column numbers several sets."""
    for name in _SET_NUMBERS:
        if name in variables(frame) and get_column(frame, name).nunique() > 1:
            raise DataError(f"The frame stacks completed sets, numbered by {name!r}. {_WAY_OUT}")


def refuse_repeated(
    frame: pd.DataFrame, analyzed: Sequence[Hashable], gaps: Mapping[Hashable, Ints]
) -> None:
    """Refuse a frame with nothing to impute that is several near copies of one sample.

    The copies lie one below the other, or row by row as in the Survey of Consumer Finances.
    `gaps` has the positions of each column's missing cells. A first copy may still have some.
    """
    columns = [name for name in analyzed if name in frame.columns] or list(frame.columns)
    counts = [m for m in range(_MOST_SETS, 1, -1) if len(frame) % m == 0 and len(frame) >= 20 * m]
    if not counts or any(max(gaps.get(name, ()), default=0) >= len(frame) / 2 for name in columns):
        return
    measured = frame.select_dtypes("number")
    # Chance repeats rows of a few levels, and frequency expansions repeat all rows exactly.
    codes = np.array([pd.factorize(column)[0] for _, column in measured.items()], dtype=np.int32)
    codes = codes.reshape(-1, len(frame))
    for m in counts:
        for sets in (
            codes.reshape(len(codes), m, -1),
            codes.reshape(len(codes), -1, m).swapaxes(1, 2),
        ):
            if len(codes) and _are_imputations(sets):
                raise DataError(
                    f"The frame seems to stack {m} completed sets: it has {m} copies of each row, "
                    f"which differ only where values may have been imputed. {_WAY_OUT}"
                )


def _are_imputations(sets: np.ndarray) -> bool:
    """Judge codes of shape (columns, sets, rows)."""
    agree = (sets == sets[:, :1]).all(axis=1)
    # A column that never agrees numbers the sets or the rows, if it is the only one or two.
    data = agree.any(axis=1)
    if data.sum() < 2 or (~data).sum() > 2:
        return False
    counters = sets[~data]
    in_sets, in_rows = np.diff(counters, axis=1), np.diff(counters, axis=2)
    if not all(np.ptp(a) == 0 and np.ptp(b) == 0 for a, b in zip(in_sets, in_rows, strict=True)):
        return False
    complete = agree[data].all(axis=0)
    if not _LEAST_COMPLETE <= complete.mean() < 1:
        return False
    # Some column must be a measurement: nearly distinct between rows, and yet not a mere key.
    first = sets[data, 0]
    varied = np.array([len(np.unique(column)) for column in first]) > 10
    return bool((varied & ~agree[data].all(axis=1)).any() or varied.sum() > 1)
