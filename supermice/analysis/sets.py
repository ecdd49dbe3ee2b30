"""The completed sets, read a column at a time and in the plain dtypes that formulas understand."""

from collections.abc import Collection, Hashable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from supermice.analysis.resamples import Resamples
from supermice.analysis.stacked import completed_sets, imputations_of
from supermice.arrays import Bools, Floats, Ints
from supermice.engine.record.notices import Topic, absence_error
from supermice.exceptions import DataError, PoolingError, SettingError
from supermice.formula import Expression, get_column, plain, quote, variables
from supermice.formula.rows import check_length
from supermice.formula.subsets import UNKNOWN, membership
from supermice.imputations import Imputations
from supermice.imputations.materiality import LEAST_SHARE
from supermice.imputations.stale import stale_cells
from supermice.multilevel.structure import Groups
from supermice.survey import Survey
from supermice.survey.design import SurveyDesign
from supermice.survey.estimation import Estimation


@dataclass(frozen=True, eq=False)
class Sets:
    """The completed sets of one analysis.

    Attributes
    ----------
    source : Imputations
    count : int
        How many of the source's sets are used.
    rows : sequence of ndarray, optional
        The positions of the rows that are analyzed in each set; all by default.
    resamples : Resamples, optional
        The bootstrap from which the rows come, if they repeat.
    clusters : Groups, optional
        They are read as a column, though the frame may have none, as for rooms within schools.
    """

    source: Imputations
    count: int
    rows: Sequence[Ints] | None = None
    resamples: Resamples | None = None
    clusters: Groups | None = None
    _estimations: dict[Hashable, Estimation] = field(default_factory=dict)

    def __reduce__(self) -> tuple[Any, ...]:
        return Sets, (self.source, self.count, self.rows, self.resamples, self.clusters)

    @classmethod
    def of(cls, data: Any) -> "Sets":
        """Wrap `Imputations`, those of some results, or any sequence of completed frames."""
        are_results = hasattr(data, "imputations") and not isinstance(data, pd.DataFrame)
        source = completed_sets(imputations_of(data) if are_results else data)
        return cls(source, len(source))

    @property
    def imputations(self) -> Imputations | None:
        """The source, unless it is a list of frames, which does not show what was missing."""
        return None if self.source.record.from_frames else self.source

    @cached_property
    def template(self) -> pd.DataFrame:
        """A frame with the sets' index and columns."""
        return self.source[0] if self.imputations is None else self.source.original

    @cached_property
    def _whole(self) -> "Sets":
        return replace(self, rows=None, resamples=None)

    @cached_property
    def variables(self) -> list[Hashable]:
        return variables(self.template)

    @cached_property
    def rows_change(self) -> bool:
        """Whether the rows that are analyzed differ between sets."""
        return bool(self.rows and any(not np.array_equal(r, self.rows[0]) for r in self.rows))

    @cached_property
    def changing(self) -> Collection[Hashable]:
        """The columns that differ between sets."""
        return set(self.variables if self.rows_change else self.source.methods)

    def vary(self, names: Iterable[Hashable]) -> bool:
        """Say whether any of these columns differs between sets, or the rows do."""
        return self.rows_change or any(name in self.changing for name in names)

    def distinct(self, names: Iterable[Hashable]) -> int:
        """Count the sets that must be read to see all the values of these columns."""
        return self.count if self.vary(names) else 1

    @property
    def sizes(self) -> Ints:
        """The number of rows that are analyzed in each set."""
        return np.array([len(self.positions(i)) for i in range(self.count)])

    def where(self, subset: Expression | None, lags: Collection[Hashable] = ()) -> "Sets":
        """Keep the rows of each set that are in a subset, and have the waves for some lags."""
        if subset is None and not lags:
            return self
        columns, rows = subset.columns if subset else (), []
        for i in range(self.distinct([*columns, *lags])):
            truth = membership(subset, lags, partial(self.column, i=i), len(self.template))
            if (truth == UNKNOWN).any():
                raise self.gap_error("subset", columns, truth == UNKNOWN, i)
            if not truth.any():
                raise SettingError("subset must be true or false for each row, and true for some.")
            rows.append(np.flatnonzero(truth))
        return replace(self, rows=rows * (self.count // len(rows)))

    def doubled(self, resamples: Resamples) -> "Sets":
        """Give the first set twice over, as a resample in which each group has a copy."""
        return replace(self, count=1, rows=[np.tile(self.positions(0), 2)], resamples=resamples)

    def gap_error(self, what: str, names: Iterable[Hashable], rows: Bools, i: int) -> ValueError:
        """Build the error for `what`, which reads some columns and has no value in some rows."""
        left = [name for name in names if self.column(name, i)[rows].hasnans]
        records = self.source.record.columns
        for name in (name for name in left if name in records):
            for remark in (own for own in records[name].remarks if own.topic is Topic.ABSENT):
                return absence_error(name, remark)
        advice = (
            f"The columns {left} were not imputed there. To leave those rows out, give a subset "
            f"that says so, such as {quote(left[0]) + '.notna()'!r}."
            if left
            else "Impute the transformed column, keep imputations in range with bounds=, or leave "
            'rows out with init_kwds={"subset": ...}.'
        )
        lacking = f"{what} has missing values{' or infinite ones' * (not left)}"
        return undefined_rows_error(lacking, self.index(i)[rows], i, advice)

    def check_computed(self, names: Collection[Hashable]) -> None:
        """Refuse a column that was computed over gaps, if enough of these rows had such a gap."""
        store, notices = self.source._store, self.source.record.notices
        for notice in (own for own in notices if own.topic is Topic.COMPUTED_OVER_GAPS):
            (heirs, rows), name = stale_cells(store, notice), notice.facts["column"]
            for used in (own for own in heirs if own in names and own in self.variables):
                stale = self.take(rows, 0)
                if stale.mean() < LEAST_SHARE:
                    continue
                raise DataError(
                    f"The analysis needs {f'{used!r}, and so ' * (used != name)}{name!r}, which "
                    f"seems computed over the gaps in {notice.facts['sources']}, as x > 0 and "
                    f"sum(axis=1) are in pandas. So it may be wrong in {stale.sum()} rows. "
                    "Compute it in the formula instead, as in I(x > 0) or "
                    "x.groupby(g).transform('mean'). If it follows from its own row, you can also "
                    "blank it in those rows before imputing, and it is derived. If its values are "
                    f"real, give MICEData(..., rules=[{name!r}])."
                )

    def evaluate(self, expression: Expression, i: int) -> pd.Series:
        """Give an expression's values in the rows of set `i`."""
        values = expression(partial((self._whole if self.rows else self).column, i=i))
        check_length(expression.code, values, len(self.template))
        return self._distinct(expression, plain(self.take(values, i)).set_axis(self.index(i)), i)

    def _distinct(self, role: Expression | Hashable, values: pd.Series, i: int) -> pd.Series:
        """Tell the copies of a resampled cluster apart."""
        if self.resamples is None or self.rows is None or not self.resamples.names_clusters(role):
            return values
        as_levels = not isinstance(role, Expression) and role in self.resamples.leveled
        return self.resamples.distinct(values, self.rows[i], as_levels)

    def have_own_levels(self, names: Iterable[Hashable]) -> bool:
        """Say whether each set has other levels of any of these columns: its resampled groups."""
        return self.resamples is not None and not self.resamples.leveled.isdisjoint(names)

    def positions(self, i: int) -> Ints:
        """Give the places of the rows of set `i` among all the rows."""
        return self.take(np.arange(len(self.template)), i)

    def take(self, values: Any, i: int) -> Any:
        """Keep the rows of set `i` from an array, index or Series that has all the rows."""
        return values if self.rows is None else values.take(self.rows[i], axis=0)

    def estimation(self, survey: Survey | None, i: int) -> Estimation:
        """Give the design of all the rows of set `i`. Most designs are the same in every set."""
        own = i if survey and self._whole.vary(survey.columns) else 0
        if (survey, own) not in self._estimations:
            self._estimations.clear()
            design = SurveyDesign(survey, partial(self._whole.column, i=own), len(self.template))
            self._estimations[survey, own] = Estimation(design)
        return self._estimations[survey, own]

    def weights(self, survey: Survey | None, i: int) -> Floats:
        """Give the weights of the rows of set `i`."""
        weights = self.estimation(survey, i).design.weights
        return self.take(weights * self.resamples.factors if self.resamples else weights, i)

    def whole_frame(self, i: int) -> pd.DataFrame:
        """Give the rows of set `i` with every column, as the user's own function takes them."""
        frame = self.take(self.source[i], i)
        if self.resamples is None:
            return frame
        return self.resamples.relabeled(frame, self.rows[i] if self.rows else np.zeros(0, int))

    def index(self, i: int) -> pd.Index:
        return self.take(self.template.index, i)

    def column(self, name: Hashable, i: int) -> pd.Series:
        """Give a column of set `i`, or a level of the index, as `get_column` does."""
        if self.clusters and name == self.clusters.name and name not in self.template.columns:
            return pd.Series(self.take(self.clusters.codes, i), self.index(i), name=name)
        own = (
            self.source.column(name, i)
            if name in self.template
            else get_column(self.template, name)
        )
        # Gaps in other rows must not change the dtype, so the rows are taken first.
        return self._distinct(name, get_column({name: self.take(own, i)}, name), i)

    def columns(self, names: Iterable[Hashable], i: int) -> dict[Hashable, pd.Series]:
        return {name: self.column(name, i) for name in names}

    def frame(self, names: Iterable[Hashable], i: int) -> pd.DataFrame:
        arrays = {name: column.array for name, column in self.columns(names, i).items()}
        return pd.DataFrame(arrays, index=self.index(i))

    def complete(self, names: Iterable[Hashable], i: int) -> pd.DataFrame:
        """Give some columns of set `i`, or refuse if cells of them were left missing."""
        frame = self.frame(names, i)
        if i == 0:  # The answer is the same for every set.
            self.check_computed(frame.columns)
        if (rows := frame.isna().any(axis=1).to_numpy()).any():
            raise self.gap_error("The figure", frame.columns, rows, i)
        return frame


def undefined_rows_error(lacking: str, labels: pd.Index, i: int, advice: str) -> PoolingError:
    """Build the refusal to leave out the rows of set `i` in which something has no value."""
    return PoolingError(
        f"{lacking} in {len(labels)} rows of imputation {i + 1}, among them {list(labels[:3])}, "
        f"and rows are never dropped. {advice}"
    )
