"""Everything that a report tells, computed once for its text and its page."""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from supermice.analysis.stacked import imputations_of
from supermice.arrays import Bools
from supermice.diagnostics.chains import convergence, why_unjudged
from supermice.diagnostics.comparison import compare_imputed, compare_rows
from supermice.diagnostics.fits import beside_listwise
from supermice.diagnostics.holdout import Calibration
from supermice.diagnostics.sensitivity import TippingPoint
from supermice.diagnostics.variables import read_variables
from supermice.exceptions import PoolingError
from supermice.imputations import Imputations
from supermice.models import FitSummary, summarize

#: A report shows no figure of fewer rows, nor the share of a level with under half as many.
SMALL_GROUP = 10


def _suppressed(table: pd.DataFrame, *groups: str) -> pd.DataFrame:
    """Blank what could disclose a record."""
    table, is_share = table.copy(), table.index.get_level_values("level") != ""
    for group in groups:
        sizes = table[f"n_{group}"]
        fewer = (np.minimum(table[group], 1 - table[group]) * sizes).round(6)
        small = (sizes < SMALL_GROUP) | (is_share & (fewer > 0) & (fewer < SMALL_GROUP / 2))
        # One level's share follows from those of the others.
        small = small.groupby(level=0, sort=False).transform(lambda own: own | (own.sum() == 1))
        table.loc[small, [group, f"sd_{group}", "std_difference"]] = np.nan
    return table


@dataclass(frozen=True, eq=False)
class Facts:
    """The results of ``MICE.fit``, and the further checks that the user ran."""

    results: Any
    sensitivity: list[TippingPoint]
    calibration: Calibration | None
    alpha: float

    @cached_property
    def sets(self) -> Imputations:
        return imputations_of(self.results)

    @cached_property
    def summary(self) -> FitSummary:
        """What the fit to the first set says of the model."""
        return self.results._summaries[0]

    @cached_property
    def formula(self) -> str:
        """The analysis formula; empty if the analysis is a function."""
        return self.results.results_list.spec.written

    @cached_property
    def analysed(self) -> list[Hashable]:
        return self.results.results_list.columns

    @cached_property
    def data(self) -> pd.DataFrame:
        """The incomplete frame, without lags and columns that were only carried along."""
        original, records = self.sets.original, self.sets.record.columns
        aside = {name for name, own in records.items() if not own.kind} - {*self.analysed}
        used = [name not in aside for name in original.columns]
        return original.loc[:, used].drop(columns=[*self.sets.record.lags], errors="ignore")

    @cached_property
    def missing(self) -> pd.DataFrame:
        """A frame like `data`, with gaps where a cell is missing but could have had a value."""
        return pd.DataFrame(
            np.where(self.sets._lacks(self.data), np.nan, 0), columns=self.data.columns
        )

    @cached_property
    def gaps(self) -> pd.Series:
        """The number of missing values of each incomplete column, most first."""
        counts = self.missing.isna().sum()
        return counts[counts > 0].sort_values(ascending=False, kind="stable")

    @cached_property
    def lacking(self) -> Bools:
        """Flag which of the rows that are analyzed listwise deletion drops."""
        fits = self.results.results_list
        return ~np.isin(fits.sets.positions(0), fits.complete_rows())

    @cached_property
    def differences(self) -> pd.DataFrame | None:
        """Rows that are complete for the analysis against the rest, if there are both."""
        if self.lacking.all() or not self.lacking.any():
            return None
        rows = self.results.results_list.sets.take(self.data, 0)
        variables = read_variables(rows, rows.columns, self.sets.record.coded)
        return _suppressed(compare_rows(variables.values(), self.lacking), "complete", "incomplete")

    @cached_property
    def imputed(self) -> pd.DataFrame:
        return _suppressed(compare_imputed(self.sets), "observed", "imputed")

    @cached_property
    def shown(self) -> list[Hashable]:
        """The imputed columns whose values are many enough to be plotted."""
        counts = self.imputed[["n_observed", "n_imputed"]].min(axis=1)
        return list(counts[counts >= SMALL_GROUP].index.get_level_values(0).unique())

    @cached_property
    def mixing(self) -> pd.DataFrame | None:
        return None if why_unjudged(self.sets) else convergence(self.sets)

    @cached_property
    def listwise(self) -> Any:
        """The fit to the complete rows, or as text the reason why there is none."""
        try:
            fit = self.results.listwise()
            summary = summarize(fit)
        except PoolingError as error:
            return str(error)
        if not summary.dfcom > 0:
            return f"{summary.nobs:.0f} complete rows are too few for this model."
        return fit

    @cached_property
    def fits(self) -> dict[Hashable, Any]:
        return beside_listwise(self.results, self.listwise)
