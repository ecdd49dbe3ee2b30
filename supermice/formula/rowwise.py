"""Test whether an expression computes each row from that row alone."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from supermice.arrays import Ints
from supermice.exceptions import SupermiceError
from supermice.numerics.summaries import shuffled_rows

_ROWS_TRIED = 400


def is_rowwise(evaluate: Callable[[Ints], Any], n_rows: int) -> bool:
    """Say whether rows keep their results when they are evaluated apart from the others.

    The rows are split by their results, so that a mean or a quantile differs between the parts.
    """
    rows = shuffled_rows(n_rows, _ROWS_TRIED)
    whole = np.asarray(evaluate(rows))
    if whole.shape[:1] != rows.shape:
        return False
    ranks = pd.factorize(whole if whole.ndim == 1 else whole[:, 0], sort=True)[0]
    for part in np.array_split(np.argsort(ranks), min(len(rows), 2)):
        try:
            own, expected = np.asarray(evaluate(rows[part])), whole[part]
        except SupermiceError:  # It may name a level that this part lacks.
            continue
        if own.shape != expected.shape:
            return False
        if own.dtype.kind == expected.dtype.kind == "f":
            finite = whole[np.isfinite(whole)]
            room = 1e-7 * np.ptp(finite) if len(finite) else 0
            same = np.isclose(own, expected, rtol=1e-12, atol=room, equal_nan=True)
        else:
            same = (own == expected) | (pd.isna(own) & pd.isna(expected))
        if not same.all():
            return False
    return True
