"""How a set of imputations was made."""

import warnings
from collections import Counter
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from supermice.arrays import Floats
from supermice.exceptions import FallbackWarning

LEARNER_FIELDS = ["imputation", "column", "learner", "weight", "risk"]
EVENT_FIELDS = ["imputation", "column", "message", "count"]
PLAN_FIELDS = ["column", "kind", "missing", "method", "predictors", "remarks"]


@dataclass(frozen=True, eq=False)
class Record:
    """The provenance of imputations, in plain values. Imputations made elsewhere have little.

    Attributes
    ----------
    methods : mapping
        The method of each column that differs between the sets.
    plan, learners, events : list of tuple
        Rows with the fields of `PLAN_FIELDS`, `LEARNER_FIELDS` and `EVENT_FIELDS`.
    traced, traces
        The columns in the order of their updates, and the mean and standard deviation of their
        imputed cells as ``(imputations, cycles, columns, 2)``.
    one_pass : bool
        True if one cycle was exact, so that no more were run.
    compatible_with : str
        The analysis formula that the imputations were made compatible with, if any.
    notes : list of str
        What a summary must say of the run.
    seed : str
        The number from which all the chains' random streams came.
    version : str
        The release of supermice that ran the chains.
    """

    methods: Mapping[Hashable, str]
    plan: list[tuple[Hashable, str, int, str, str, str]] = field(default_factory=list)
    learners: list[tuple[int, Hashable, str, float, float]] = field(default_factory=list)
    events: list[tuple[int, Hashable, str, int]] = field(default_factory=list)
    traced: tuple[Hashable, ...] = ()
    traces: Floats = field(default_factory=lambda: np.empty((0, 0, 0, 2)))
    one_pass: bool = False
    compatible_with: str = ""
    notes: list[str] = field(default_factory=list)
    seed: str = ""
    version: str = ""

    def fallbacks(self) -> Counter[tuple[Hashable, str]]:
        """Count the fallbacks of all the chains, by column and message."""
        counts: Counter[tuple[Hashable, str]] = Counter()
        for _, column, message, count in self.events:
            counts[column, message] += count
        return counts


def as_frame(rows: list, fields: list[str]) -> pd.DataFrame:
    """Give rows as a frame, with the columns' names kept as they are."""
    frame = pd.DataFrame(rows, columns=fields)
    return frame.assign(
        column=pd.Series([row[fields.index("column")] for row in rows], dtype=object)
    )


def tell(counts: Mapping[tuple[Hashable, str], int]) -> str:
    """Put counted fallbacks in one sentence."""
    told = [
        f"{column}: {message.rstrip('.')} ({'once' if count == 1 else f'{count} times'})"
        for (column, message), count in counts.items()
    ]
    return f"Some imputation models fell back. {'; '.join(told)}."


def warn_of(counts: Mapping[tuple[Hashable, str], int]) -> None:
    """Give one warning for all the fallbacks of a run."""
    if counts:
        warnings.warn(tell(counts), FallbackWarning, stacklevel=4)
