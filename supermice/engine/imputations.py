"""Completed data sets, stored as their imputed cells."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import overload

import numpy as np
import pandas as pd

from supermice.arrays import Ints
from supermice.columns import copy_frame, fill
from supermice.engine.record import (
    EVENT_FIELDS,
    LEARNER_FIELDS,
    PLAN_FIELDS,
    Record,
    as_frame,
    tell,
)
from supermice.engine.sampling.run import Run
from supermice.engine.substantive import Substantive
from supermice.exceptions import SettingError, unknown
from supermice.methods.options import check_count


class Imputations(Sequence[pd.DataFrame]):
    """A sequence of completed frames, as ``MICEData.generate`` returns it.

    Only the imputed cells are stored. Each frame is built when it is asked for, and is the
    caller's own to change.

    Attributes
    ----------
    record : Record
        How the imputations were made.
    """

    def __init__(
        self,
        original: pd.DataFrame,
        rows: Mapping[Hashable, Ints],
        cells: Mapping[Hashable, pd.Series],
        count: int,
        record: Record,
        run: Run | None = None,
    ) -> None:
        self._original, self._rows, self._cells, self._count = original, rows, cells, count
        self.record, self._run = record, run

    def __len__(self) -> int:
        return self._count

    @overload
    def __getitem__(self, i: int) -> pd.DataFrame: ...
    @overload
    def __getitem__(self, i: slice) -> list[pd.DataFrame]: ...
    def __getitem__(self, i: int | slice) -> pd.DataFrame | list[pd.DataFrame]:
        if isinstance(i, slice):
            return [self[j] for j in range(len(self))[i]]
        i = range(len(self))[i]
        frame = self.original
        for name in self._cells:
            frame.isetitem(frame.columns.get_loc(name), self.column(name, i))
        return frame

    def __iter__(self) -> Iterator[pd.DataFrame]:
        return (self[i] for i in range(len(self)))

    def __repr__(self) -> str:
        rows, columns = self._original.shape
        methods = ", ".join(f"{name} ({method})" for name, method in self.methods.items())
        return (
            f"<Imputations: {len(self)} sets of {rows} x {columns}; imputed: {methods or 'none'}>"
        )

    @property
    def original(self) -> pd.DataFrame:
        """The incomplete frame."""
        return copy_frame(self._original)

    @property
    def methods(self) -> dict[Hashable, str]:
        """The method of each column that differs between the sets."""
        return dict(self.record.methods)

    def column(self, name: Hashable, i: int) -> pd.Series:
        """Give one column of set `i`, without building the frame."""
        if name not in self._cells:
            return self._original[name].copy()
        rows = self._rows[name]
        start = range(len(self))[i] * len(rows)
        return fill(self._original[name], rows, self._cells[name].iloc[start : start + len(rows)])

    def imputed(self, name: Hashable) -> pd.DataFrame:
        """Give the imputed cells of a column: a row for each cell, and a column for each set."""
        if name not in self._cells:
            raise unknown("imputed column", name, self._cells)
        rows = self._rows[name]
        sets = {i: self.column(name, i).iloc[rows] for i in range(len(self))}
        return pd.DataFrame(sets).rename_axis(columns="imputation")

    @property
    def plan(self) -> pd.DataFrame:
        """Each column's kind, missing count, method, predictors and remarks."""
        return as_frame(self.record.plan, PLAN_FIELDS).set_index("column")

    @property
    def events(self) -> pd.DataFrame:
        """How often a learner or a fit failed and was replaced, by imputation and column."""
        return as_frame(self.record.events, EVENT_FIELDS)

    @property
    def traces(self) -> pd.DataFrame:
        """The mean and standard deviation of the imputed cells, by imputation, cycle and column.

        Those of a categorical column are of its codes.
        """
        traces = self.record.traces
        traced = pd.Index(self.record.traced, dtype=object, tupleize_cols=False)
        index = pd.MultiIndex.from_product(
            [range(traces.shape[0]), range(1, traces.shape[1] + 1), traced],
            names=["imputation", "cycle", "column"],
        )
        return pd.DataFrame(traces.reshape(-1, 2), index, ["mean", "sd"], copy=True)

    def learner_weights(self) -> pd.DataFrame:
        """Give each learner's weight and cross-validated risk, averaged over the imputations.

        The risk is the mean squared error for numbers and the log loss for classes.
        """
        learners = as_frame(self.record.learners, LEARNER_FIELDS)
        return learners.groupby(["column", "learner"], sort=False)[["weight", "risk"]].mean()

    def notes(self, analysis: Substantive | None = None) -> list[str]:
        """Give what a summary of `analysis` must say about these imputations."""
        fallbacks = self.record.fallbacks()
        return [*self.record.notes, *([tell(fallbacks)] if fallbacks else [])]

    def extend(
        self, n_imputations: int, *, n_jobs: int | None = None, progress: bool | None = None
    ) -> "Imputations":
        """Give these sets and `n_imputations` more, from new chains of the same length."""
        check_count("n_imputations", n_imputations)
        if self._run is None:
            raise SettingError(
                "These imputations were loaded or transformed, so their models are not at hand. "
                "Generate more from a MICEData, and add them with join()."
            )
        run = replace(self._run, n_iter=self.record.traces.shape[1])
        cells, record = run(range(len(self), len(self) + n_imputations), n_jobs, progress)
        joined = replace(
            self.record,
            learners=self.record.learners + record.learners,
            events=self.record.events + record.events,
            traces=np.concatenate([self.record.traces, record.traces]),
        )
        cells = {n: pd.concat([self._cells[n], cells[n]], ignore_index=True) for n in cells}
        count = len(self) + n_imputations
        return Imputations(self._original, self._rows, cells, count, joined, self._run)
