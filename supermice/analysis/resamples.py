"""Bootstrap resamples of rows, of whole clusters, or of a survey's PSUs."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.random import Generator

from supermice.arrays import Floats, Ints
from supermice.formula import Expression
from supermice.formula.rows import columns_as_levels, levels_as_columns
from supermice.models.summaries import BY_CLUSTERS
from supermice.multilevel.structure import Groups
from supermice.survey.design import Stage


@dataclass(frozen=True, eq=False)
class Resamples:
    """A way to resample.

    Attributes
    ----------
    stage : Stage, optional
        The clusters within their strata. Each stratum gives one fewer than it has, which keeps the
        variance unbiased where they are few (Rao and Wu 1988). With none, rows are drawn.
    identifiers : frozenset
        The columns and the arguments whose values must differ between a cluster's copies.
    leveled : frozenset
        Those of the columns that a formula takes by their levels. Each resample has its own.
    turn : int
        How far the identifiers' numbers are rotated.
    """

    n_rows: int
    stage: Stage | None = None
    identifiers: frozenset[Hashable] = frozenset()
    leveled: frozenset[Hashable] = frozenset()
    turn: int = 0

    def holds(self, groups: Groups) -> bool:
        """Say whether each of some groups lies within one of the clusters that are drawn."""
        return bool(self.stage and groups.codes.min() >= 0 and groups.refines(self.stage.units))

    def turns(self) -> list["Resamples"]:
        """Give two numberings of the sample's own rows. Each group's label changes in one."""
        return [replace(self, stage=None, turn=turn) for turn in (1, 2)]

    @property
    def what(self) -> str:
        """Name what is drawn."""
        if self.stage is None or self.stage.units.count == self.n_rows:
            return (
                "rows"
                if self.stage is None or len(self.stage.counts) == 1
                else "rows within strata"
            )
        return f"whole {self.stage.units.name}" + " within strata" * (len(self.stage.counts) > 1)

    def df(self, rows: Ints) -> float:
        """Count the clusters of the rows that are analyzed, less their strata. One is too few."""
        return (self.stage or Stage.of_rows(self.n_rows)).df(rows, "The subset")

    @property
    def df_rule(self) -> str:
        return "rows - 1" if self.stage is None else BY_CLUSTERS

    @property
    def factors(self) -> Floats | float:
        """What each row's sampling weight is multiplied by."""
        return self.stage.in_rows(self.stage.inflation) if self.stage else 1.0

    def counts(self, rng: Generator) -> Ints:
        """Draw how often each row is in a resample."""
        if self.stage is None:
            return np.bincount(rng.integers(self.n_rows, size=self.n_rows), minlength=self.n_rows)
        return self.stage.resample(rng)[self.stage.units.codes]

    def names_clusters(self, role: Expression | Hashable) -> bool:
        """Say whether a column or an argument is one of the `identifiers`."""
        return (role.name if isinstance(role, Expression) else role) in self.identifiers

    def distinct(self, values: pd.Series, rows: Ints, as_levels: bool = False) -> pd.Series:
        """Number the groups anew, so that each copy of one is a group of its own."""
        groups = Groups.of("", values).copies(rows)
        codes: Any = (groups.codes.astype(np.int64) + self.turn) % groups.count
        if as_levels:  # They must stay labels in a formula, and pass for none of the sample's.
            levels = [f"#{j}" for j in range(groups.count)]
            codes = pd.Categorical.from_codes(codes, levels)
        return pd.Series(codes, values.index, name=values.name)

    def relabeled(self, frame: pd.DataFrame, rows: Ints) -> pd.DataFrame:
        """Give a resample distinct identifiers and, but for its named levels, a new index."""
        flat = levels_as_columns(frame)
        for name in self.identifiers.intersection(flat.columns):
            flat[name] = self.distinct(flat[name], rows)
        return columns_as_levels(flat, frame)
