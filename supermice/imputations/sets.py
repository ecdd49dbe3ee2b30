"""Completed data sets, stored as their imputed cells."""

import os
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, overload

import numpy as np
import pandas as pd

from supermice.arrays import Bools, as_index
from supermice.columns import as_frame
from supermice.engine.plan.arguments import read_delta
from supermice.engine.plan.planner import make_plan
from supermice.engine.record import Notice, Record, Topic
from supermice.engine.record.notices import describe_fallbacks
from supermice.engine.record.record import (
    DERIVED,
    EVENT_FIELDS,
    LEARNER_FIELDS,
    STATISTICS,
    plan_table,
    rows_as_frame,
)
from supermice.engine.run import Run
from supermice.engine.spec.settings import Settings
from supermice.engine.spec.table import check_frame, read_table
from supermice.exceptions import SettingError, check_count, unknown
from supermice.imputations import archive, long, stata, suitability, wide
from supermice.imputations.gaps import transformed_gaps
from supermice.imputations.stale import after_transform
from supermice.imputations.store import Store, aligned, store_frames
from supermice.models import ModelSpec


class Imputations(Sequence[pd.DataFrame]):
    """A sequence of completed frames, as ``MICEData.generate`` returns it.

    Only the imputed cells are stored. Each frame is built when it is asked for, and is the
    caller's own to change. A slice is `Imputations` too, with the record of its sets.

    Attributes
    ----------
    record : Record
        How the imputations were made.

    Examples
    --------
    >>> from supermice import MICEData, example_data
    >>> sets = MICEData(example_data(), method="pmm", rng=1).generate(4)
    >>> len(sets), sets[0].shape
    (4, (200, 6))
    """

    #: The sets from which these came, if only an analysis's lags were added.
    _before_lags: "Imputations | None" = None

    def __init__(self, store: Store, record: Record, run: Run | None = None) -> None:
        self._store, self.record, self._run = store, record, run

    @property
    def _unlagged(self) -> "Imputations":
        """These sets without an analysis's own lags, as their run made them."""
        return self._before_lags or self

    def __len__(self) -> int:
        return self._store.count

    @overload
    def __getitem__(self, i: int) -> pd.DataFrame: ...
    @overload
    def __getitem__(self, i: slice) -> "Imputations": ...
    def __getitem__(self, i: int | slice) -> "pd.DataFrame | Imputations":
        if isinstance(i, slice):
            numbers = range(len(self))[i]
            # New chains are numbered from the count, so only the first sets can be extended.
            taken = self.take(numbers)
            taken._run = self._run if numbers == range(len(numbers)) and numbers else None
            return taken
        if isinstance(i, str):
            raise SettingError(f"Sets are numbered. For a column's cells, call imputed({i!r}).")
        return self._store.frame(range(len(self))[i])

    def take(self, numbers: Sequence[int]) -> "Imputations":
        """Give some of the sets, by their `numbers` from 0, with their record.

        Parameters
        ----------
        numbers : list of int

        Returns
        -------
        Imputations

        Examples
        --------
        >>> from supermice import MICEData, example_data
        >>> sets = MICEData(example_data(), method="pmm", rng=1).generate(4)
        >>> sets.take([3, 0])[1].equals(sets[0])
        True
        """
        numbers = [range(len(self))[number] for number in numbers]
        return Imputations(self._store.take(numbers), self.record.take(numbers))

    def __iter__(self) -> Iterator[pd.DataFrame]:
        return (self[i] for i in range(len(self)))

    def __repr__(self) -> str:
        rows, columns = self._store.base.shape
        methods = ", ".join(f"{name} ({method})" for name, method in self.methods.items())
        return (
            f"<Imputations: {len(self)} sets of {rows} x {columns}; imputed: {methods or 'none'}>"
        )

    @property
    def original(self) -> pd.DataFrame:
        """The incomplete frame."""
        return self._store.original()

    @property
    def methods(self) -> dict[Hashable, str]:
        """The method of each column that differs between the sets."""
        return dict(self.record.methods)

    def column(self, name: Hashable, i: int) -> pd.Series:
        """Give one column of set `i`, without building the frame.

        Parameters
        ----------
        name : column name
        i : int

        Returns
        -------
        Series

        Examples
        --------
        >>> from supermice import MICEData, example_data
        >>> sets = MICEData(example_data(), method="pmm", rng=1).generate(4)
        >>> sets.column("x", 2).equals(sets[2]["x"])
        True
        """
        return self._store.column(name, i)

    def imputed(self, name: Hashable) -> pd.DataFrame:
        """Give the imputed cells of a column: a row for each cell, and a column for each set.

        Parameters
        ----------
        name : column name

        Returns
        -------
        DataFrame

        Examples
        --------
        >>> from supermice import MICEData, example_data
        >>> sets = MICEData(example_data(), method="pmm", rng=1).generate(4)
        >>> sets.imputed("x").columns.tolist()
        [0, 1, 2, 3]
        """
        store = self._store
        if name not in store.cells:
            raise unknown("imputed column", name, store.cells)
        rows, cells = store.filled(name)
        sets = dict(enumerate(own.reset_index(drop=True) for own in cells))
        index = store.base.index[rows]
        return pd.DataFrame(sets).set_axis(index).rename_axis(columns="imputation")

    @property
    def plan(self) -> pd.DataFrame:
        """Each column's kind, missing count, method, scale, predictors and remarks."""
        return plan_table(self.record.columns)

    @property
    def events(self) -> pd.DataFrame:
        """How often a learner or a fit failed and was replaced, by imputation and column."""
        return rows_as_frame(self.record.events, EVENT_FIELDS)

    @property
    def traces(self) -> pd.DataFrame:
        """Statistics of the imputed cells, by imputation, cycle and column.

        They are the mean, the standard deviation, and the correlation with the incomplete predictor
        that is least often observed with the column.
        Those of a categorical column are of its codes.
        """
        traces = self.record.traces
        traced = as_index(self.record.traced)
        index = pd.MultiIndex.from_product(
            [range(traces.shape[0]), range(1, traces.shape[1] + 1), traced],
            names=["imputation", "cycle", "column"],
        )
        return pd.DataFrame(traces.reshape(-1, len(STATISTICS)), index, [*STATISTICS], copy=True)

    def learner_weights(self) -> pd.DataFrame:
        """Give each learner's weight and cross-validated risk, averaged over the imputations.

        The risk is the mean squared error for numbers and the log loss for classes.

        Returns
        -------
        DataFrame
            ``weight`` and ``risk``, by column and learner.

        Examples
        --------
        >>> from supermice import MICEData, example_data
        >>> data = MICEData(example_data(), rng=1)
        >>> data.generate(2).learner_weights().loc["x"].index.tolist()
        ['linear', 'splines', 'interactions', 'thresholds']
        """
        learners = rows_as_frame(self.record.learners, LEARNER_FIELDS)
        return learners.groupby(["column", "learner"], sort=False)[["weight", "risk"]].mean()

    def notes(self) -> list[str]:
        """Give what any summary must say about these imputations.

        Returns
        -------
        list of str

        Examples
        --------
        >>> from supermice import MICEData, example_data
        >>> sets = MICEData(example_data(), method="pmm", rng=1).generate(4)
        >>> sets.notes()
        []
        """
        return self._notes_for(None)

    def _notes_for(self, analysis: ModelSpec | None) -> list[str]:
        """Give what a summary of `analysis` must say about these imputations."""
        notices, fallbacks = list(self.record.notices), self.record.fallbacks()
        if not self.record.methods:
            notices.append(Notice(Topic.NOTHING_MISSING))
        if analysis is not None:
            notices += suitability.notices(self._store, self.record, analysis)
        return [
            *dict.fromkeys(map(str, notices)),
            *[describe_fallbacks(fallbacks)] * bool(fallbacks),
        ]

    def _lacks(self, names: Iterable[Hashable]) -> Bools:
        """Flag some columns' cells that were missing, but not those that can have no value."""
        store, records = self._store, self.record.columns
        absent = {name for name, own in records.items() if own.has(Topic.ABSENT)}
        cells = []
        for name in names:
            # A transform may have made a new column from one with absent cells.
            is_excused = name in absent or (absent and name not in records)
            left = False if is_excused else store.base[name].isna().to_numpy()
            cells.append(store.imputed([name]) | left)
        return np.reshape(cells, (-1, len(store.base))).T.astype(bool)

    def _check_suits(self, analysis: ModelSpec) -> None:
        """Refuse an analysis that the record shows these sets would bias materially."""
        suitability.check(self._store, self.record, analysis)

    @property
    def settings(self) -> Settings | None:
        """The settings that made these sets, unless they were loaded, joined or transformed."""
        return self._run.plan.settings if self._run else None

    def _own_run(self, way_out: str) -> Run:
        """Give the run, with as many cycles as these chains had. One pass stands for any."""
        if self._run is None:
            raise SettingError(
                "These imputations were loaded, joined, sliced or transformed, so their models are "
                f"not at hand. {way_out}"
            )
        cycles = self._run.n_iter if self.record.one_pass else self.record.traces.shape[1]
        return replace(self._run, n_iter=cycles)

    def _rerun(
        self,
        frame: pd.DataFrame | None = None,
        *,
        deltas: Mapping[Hashable, Any] | None = None,
        n_imputations: int | None = None,
        n_jobs: int | None = None,
    ) -> "Imputations":
        """Impute again with the same settings, seed and number of cycles.

        Parameters
        ----------
        frame : DataFrame, optional
            The incomplete frame with other cells missing.
        deltas : mapping
            Takes the place of these columns' ``delta``.
        """
        run = self._own_run("Generate them again from a MICEData.")
        frame, plan = self.original if frame is None else frame.copy(), run.plan
        imputers = dict(plan.settings.imputers)
        for name, delta in (deltas or {}).items():
            imputers[name] = replace(plan.settings.imputer(name), delta=read_delta(delta))
        settings = replace(plan.settings, imputers=imputers)
        table = read_table(frame, settings, plan.table.learn)
        again = Run(make_plan(frame, table, settings, plan.analyses), run.seed, run.n_iter)
        return Imputations._of_run(again, frame, n_imputations or len(self), n_jobs, None)

    @classmethod
    def _of_run(
        cls, run: Run, frame: pd.DataFrame, count: int, n_jobs: int | None, progress: bool | None
    ) -> "Imputations":
        """Run `count` chains on the frame that the plan was made for."""
        check_count("n_imputations", count)
        cells, record = run(range(count), n_jobs, progress)
        rows = {name: np.flatnonzero(run.plan.table.filled[name]) for name in cells}
        return cls(Store(frame, rows, cells, count), record, run)

    def extend(
        self, more: "int | Imputations", *, n_jobs: int | None = None, progress: bool | None = None
    ) -> "Imputations":
        """Give these sets followed by more.

        Parameters
        ----------
        more : int or Imputations
            How many new chains to run, each as long as the others. Or other imputations of the
            same frame, by the same methods: the way to extend sets that were loaded from a file.
        n_jobs : int, optional
            The number of processes. The result does not depend on it.
        progress : bool, optional
            Whether to show a bar. By default it appears on long interactive runs.

        Returns
        -------
        Imputations

        Examples
        --------
        >>> from supermice import MICEData, example_data
        >>> sets = MICEData(example_data(), method="pmm", rng=1).generate(4)
        >>> len(sets.extend(2))
        6
        """
        if isinstance(more, Imputations):
            self._check_joinable(more)
            cells, count, record, run = more._store.cells, len(more), more.record, None
        else:
            run = self._own_run("Generate more with another rng, and pass those to extend.")
            check_count("The number of imputations", more)
            count = more
            cells, record = run(range(len(self), len(self) + more), n_jobs, progress)
        store = self._store.followed_by(cells, count)
        return Imputations(store, self.record.followed_by(record, len(self)), run)

    def _check_joinable(self, other: "Imputations") -> None:
        ours, theirs = self.record, other.record
        if not (self.original.equals(other.original) and self._store.has_cells_of(other._store)):
            raise SettingError(
                "Imputations can be joined only if they are of the same frame and cells."
            )
        if ours.methods != theirs.methods or _joinable_settings(ours, theirs) != _joinable_settings(
            theirs, ours
        ):
            raise SettingError(
                f"Imputations by different methods cannot be joined: {self.methods} and "
                f"{other.methods}, or they differ in their settings or their analysis formulas."
            )
        if self is other or set(ours.seeds) & set(theirs.seeds):
            raise SettingError("These imputations come from the same seed, so they would repeat.")

    def transform(self, function: Callable[[pd.DataFrame], pd.DataFrame]) -> "Imputations":
        """Apply a function to every set, to derive columns or select rows after imputation.

        It takes a frame and returns one. Every set must end up with the same rows and columns.

        Parameters
        ----------
        function : callable

        Returns
        -------
        Imputations

        Examples
        --------
        >>> from supermice import MICEData, example_data
        >>> sets = MICEData(example_data(), method="pmm", rng=1).generate(4)
        >>> sets.transform(lambda frame: frame.assign(high=frame["x"] > 0)).methods["high"]
        'derived'
        """

        def apply(frame: pd.DataFrame) -> pd.DataFrame:
            result = function(frame)
            check_frame(result)
            if self.record.survey and len(result) < len(frame):
                raise SettingError(
                    "A survey's errors need all its rows. Keep them, and give the analysis a "
                    'subset, as in init_kwds={"subset": "age >= 18"}.'
                )
            return result

        store = store_frames(map(apply, self), transformed_gaps(self._store, apply))
        methods = {name: self.methods.get(name, DERIVED) for name in store.cells}
        kept = (after_transform(own, self._store, store, apply) for own in self.record.notices)
        notices = tuple(notice for own in kept for notice in own)
        return Imputations(store, replace(self.record, methods=methods, notices=notices))

    def to_long(self, include_original: bool = False) -> pd.DataFrame:
        """Stack the sets as R does: ``.imp`` numbers them, and ``.id`` their rows, both from 1.

        With `include_original`, the incomplete frame comes first as ``.imp == 0``. It has only the
        cells that all the sets share, so a column that `transform` centered is empty there.

        Parameters
        ----------
        include_original : bool

        Returns
        -------
        DataFrame

        Examples
        --------
        >>> from supermice import MICEData, example_data
        >>> sets = MICEData(example_data(), method="pmm", rng=1).generate(4)
        >>> sets.to_long().shape
        (800, 8)
        """
        return long.to_long(self._store, include_original)

    def to_stata(self, path: str | os.PathLike[str]) -> None:
        """Write the incomplete data and the sets as a .dta, for ``mi import ice, automatic``.

        ``_mj`` numbers the sets, with 0 for the incomplete data, and ``_mi`` the rows. Imputed text
        becomes labeled numbers, and durations become days.

        Parameters
        ----------
        path : path

        Examples
        --------
        >>> import tempfile
        >>> from supermice import MICEData, example_data
        >>> sets = MICEData(example_data(), method="pmm", rng=1).generate(4)
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     sets.to_stata(f"{folder}/sets.dta")
        """
        stata.to_stata(self._store, path)

    @classmethod
    def from_long(
        cls, frame: pd.DataFrame, *, imputation: Hashable | None = None, id: Hashable | None = None
    ) -> "Imputations":
        """Read sets that are stacked in one frame, whatever made them.

        Set 0 is the incomplete data. Without it, the cells that vary count as imputed. With it, the
        other sets may have only the incomplete rows, as in Stata's mlong style.

        Parameters
        ----------
        frame : DataFrame
        imputation : column name or expression, optional
            Each row's set, such as ``"y1 % 10"``. By default the column of R, Stata, SAS or SPSS.
        id : column name, optional
            What a row has in common with its copies. By default the column of R or Stata, or else
            the row's place in its set.

        Returns
        -------
        Imputations

        Examples
        --------
        >>> import pandas as pd
        >>> from supermice import Imputations
        >>> frame = pd.DataFrame({"set": [1, 2, 1, 2], "home": [7, 7, 8, 8], "x": [1, 1, 4, 6]})
        >>> Imputations.from_long(frame, imputation="set", id="home").imputed("x").to_numpy()
        array([[4, 6]])
        """
        return cls._made_elsewhere(*long.from_long(as_frame(frame), imputation, id))

    @classmethod
    def from_wide(
        cls, frame: pd.DataFrame, columns: Mapping[Hashable, Sequence[Hashable] | str] | None = None
    ) -> "Imputations":
        """Read a frame in which a variable has a column for each set, as plausible values do.

        Parameters
        ----------
        frame : DataFrame
        columns : mapping, optional
            Each variable's columns, as a list or with braces for the number: ``{"math":
            "PV{}MATH"}``. By default those named like that, or like Stata's ``_1_math``. If the
            frame has the variable itself too, that is the incomplete data.

        Returns
        -------
        Imputations

        Examples
        --------
        >>> import pandas as pd
        >>> from supermice import Imputations
        >>> frame = pd.DataFrame({"PV1MATH": [480, 510], "PV2MATH": [495, 502], "girl": [0, 1]})
        >>> Imputations.from_wide(frame)[1].to_dict("list")
        {'girl': [0, 1], 'MATH': [495, 502]}
        """
        return cls._made_elsewhere(*wide.from_wide(as_frame(frame), columns))

    @classmethod
    def _made_elsewhere(
        cls, store: Store, had_original: bool, from_frames: bool = False
    ) -> "Imputations":
        notices = () if had_original or from_frames else (Notice(Topic.NO_ORIGINAL),)
        methods = dict.fromkeys(store.cells, "unknown")
        return cls(store, Record(methods, notices=notices, from_frames=from_frames))

    @classmethod
    def from_frames(cls, frames: Sequence[pd.DataFrame]) -> "Imputations":
        """Keep completed frames that were made anywhere. Cells that vary count as imputed.

        Parameters
        ----------
        frames : sequence of DataFrame
            With the same columns and rows. Rows are matched by their labels if the frames share
            those, and else by their places.

        Returns
        -------
        Imputations

        Examples
        --------
        >>> import pandas as pd
        >>> from supermice import Imputations
        >>> frames = [pd.DataFrame({"x": [1.0, drawn], "z": [3, 4]}) for drawn in (2.5, 0.5)]
        >>> Imputations.from_frames(frames).imputed("x").to_numpy()
        array([[2.5, 0.5]])
        """
        store = store_frames(
            aligned([*map(as_frame, frames)] if isinstance(frames, list | tuple) else frames), None
        )
        return cls._made_elsewhere(store, False, from_frames=True)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the sets and their record to one file, which holds no pickle.

        A failed write leaves any earlier file as it was.

        Parameters
        ----------
        path : path

        Examples
        --------
        >>> import tempfile
        >>> from supermice import Imputations, MICEData, example_data
        >>> sets = MICEData(example_data(), method="pmm", rng=1).generate(4)
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     sets.save(f"{folder}/sets.smi")
        ...     again = Imputations.load(f"{folder}/sets.smi")
        >>> again[3].equals(sets[3])
        True
        """
        archive.save(self._store, self.record, path)

    @classmethod
    def load(cls, path: str | os.PathLike[str], *, max_bytes: int | None = None) -> "Imputations":
        """Read a file that `save` wrote, in this or any earlier release.

        Parameters
        ----------
        path : path
        max_bytes : int, optional
            The most to which the file may expand: by default 128 MiB, or 200 times its size.

        Returns
        -------
        Imputations

        Examples
        --------
        >>> import tempfile
        >>> from supermice import Imputations, MICEData, example_data
        >>> sets = MICEData(example_data(), method="pmm", rng=1).generate(4)
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     sets.save(f"{folder}/sets.smi")
        ...     again = Imputations.load(f"{folder}/sets.smi")
        >>> again[3].equals(sets[3])
        True
        """
        return cls(*archive.load(path, max_bytes))


def _joinable_settings(record: Record, other: Record) -> object:
    """Give what two records must share to be joined. Defaults may differ between releases."""
    if record.version == other.version:
        return record.columns
    return {
        name: (
            own.compatible,
            own.by,
            own.groups,
            [r for r in own.remarks if r.topic is Topic.DELTA],
        )
        for name, own in record.columns.items()
    }
