"""Make values missing by a known mechanism, for simulations."""

from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from supermice.arrays import Floats
from supermice.columns import copy_frame
from supermice.columns.cells import blank_in
from supermice.diagnostics.variables import read_variables
from supermice.engine.plan.arguments import Names, read_names
from supermice.engine.spec.table import read_frame
from supermice.exceptions import SettingError, check_share, unknown
from supermice.formula.rows import one_or_several
from supermice.numerics.logistic import intercept_for
from supermice.numerics.summaries import standardized

_MECHANISMS = ("MCAR", "MAR", "MNAR")
_TAILS: dict[str, Callable[[Floats], Floats]] = {
    "right": lambda score: score,
    "left": lambda score: -score,
    "middle": lambda score: -np.abs(score),
    "both": np.abs,
}


def ampute(
    data: pd.DataFrame,
    rate: float = 0.5,
    mechanism: str = "MAR",
    *,
    patterns: Iterable[Names] | Hashable | None = None,
    weights: Mapping[Hashable, float] | None = None,
    tail: str = "right",
    rng: Any = None,
) -> pd.DataFrame:
    """Give a copy of the data with values missing by a chosen mechanism.

    Each row is dealt one of the patterns at random. Its log odds of losing that pattern's columns
    are a standardized, weighted sum of its standardized values, plus a constant that gives `rate`.

    Parameters
    ----------
    data : DataFrame
        Categories count as their codes, and cells that are already missing as the column's mean.
    rate : float
        The expected share of rows that lose values.
    mechanism : {"MAR", "MCAR", "MNAR"}
        What the sum is of: the columns that the row keeps, nothing, or those that it loses.
    patterns : list, optional
        Each entry is a column, or a list of columns that go missing together. By default, every
        column on its own, identifiers aside.
    weights : mapping, optional
        The columns of the sum and their weights, in place of the mechanism's. Under MAR, a
        pattern's own columns are left out of its sum.
    tail : {"right", "left", "middle", "both"}
        Where in the sum's distribution values go missing most.
    rng : int or Generator, optional

    Returns
    -------
    DataFrame
        NumPy integer and boolean columns that lose values :ref:`change their dtype <gaps>`.

    References
    ----------
    Schouten, Lugtig and Vink (2018).

    Examples
    --------
    >>> from supermice import ampute, example_data
    >>> holes = ampute(example_data()[["y", "z"]], 0.3, patterns=["y"], rng=1)
    >>> holes.isna().any().to_dict()
    {'y': True, 'z': False}
    """
    check_share("rate", rate)
    if str(mechanism).upper() not in _MECHANISMS:
        raise unknown("mechanism", mechanism, _MECHANISMS)
    if tail not in _TAILS:
        raise unknown("tail", tail, _TAILS)
    mechanism, rng = mechanism.upper(), np.random.default_rng(rng)
    data = read_frame(data)
    variables = read_variables(data, weights or ())
    scores = {name: standardized(own.values)[0] for name, own in variables.items()}
    if weights is not None and mechanism == "MCAR":
        raise SettingError("Under MCAR no column decides what is missing, so it takes no weights.")
    read_names(list(weights or ()), scores)
    listed = _read_patterns(list(scores) if patterns is None else patterns, data.columns)
    dealt, chance = rng.integers(len(listed), size=len(data)), np.full(len(data), rate)
    for i, pattern in enumerate(listed if mechanism != "MCAR" else ()):
        drivers = dict.fromkeys(scores if mechanism == "MAR" else pattern, 1.0)
        total = np.zeros(len(data))
        for name, weight in (drivers if weights is None else weights).items():
            if name in scores and not (mechanism == "MAR" and name in pattern):
                total += weight * scores[name]
        if not total.std() > 1e-8:
            raise SettingError(
                f"Under {mechanism}, no column that varies is left to decide where {list(pattern)} "
                "is missing. Change patterns= or weights=, or use MCAR."
            )
        chance[dealt == i] = _chances(_TAILS[tail](total / total.std()), rate)[dealt == i]
    hit, result = rng.random(len(data)) < chance, copy_frame(data)
    for name in data.columns:
        rows = np.flatnonzero(hit & np.array([name in pattern for pattern in listed])[dealt])
        if len(rows):
            blank_in(result, name, rows)
    return result


def _read_patterns(patterns: Any, columns: pd.Index) -> list[tuple[Hashable, ...]]:
    listed = [read_names(each, columns) for each in one_or_several(patterns, columns)]
    if not listed or not all(listed):
        raise SettingError("patterns= must list columns, or lists of columns, to make missing.")
    return listed


def _chances(log_odds: Floats, rate: float) -> Floats:
    """Shift the log odds until the chances average `rate`."""
    shift = intercept_for(rate, log_odds, np.ones(len(log_odds)))
    return special.expit(log_odds + shift)
