"""The domains of a descriptive figure: their rows, design and df in each set."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pandas as pd

from supermice.analysis.sets import Sets
from supermice.arrays import Bools, Floats, Ints
from supermice.engine.plan.arguments import read_names
from supermice.exceptions import PoolingError
from supermice.imputations.groups import grouping_of
from supermice.models.arguments import ArgumentReader
from supermice.multilevel.structure import Groups, sampled_level
from supermice.pooling.alignment import DESIGN_NOTE
from supermice.pooling.estimates import Estimates
from supermice.pooling.rules import Repeats, check_poolable
from supermice.survey import Survey, inherited_survey
from supermice.survey.estimation import Ratios

Frames = Sequence[pd.DataFrame]
Given = Survey | Literal[False] | None


@dataclass(frozen=True, eq=False)
class Domains:
    """The sets, their design and their domains."""

    sets: Sets
    survey: Survey | None
    by: list[Hashable]
    totals: bool = False

    @classmethod
    def of(cls, frames: Frames, survey: Given, by: Any, subset: str | None) -> "Domains":
        sets = Sets.of(frames)
        check_poolable(sets.count)
        kept = sets.where(ArgumentReader(sets.template, sets.changing).subset(subset))
        names = column_names(sets, [] if by is None else by, numeric=False)
        own = inherited_survey(survey, sets.source.record.survey)
        if own is not None:
            own = own._among(sets.variables)
        elif survey is None and (clusters := _clusters(sets, kept, names)):
            kept, own = replace(kept, clusters=clusters), Survey(psu=[clusters.name])
        return cls(kept, own, names)

    def numbers(self, columns: Any) -> list[Hashable]:
        """Read some numeric columns: by default, all that are no lags and no part of the design."""
        if columns is not None:
            return column_names(self.sets, columns, numeric=True)
        taken = [
            *self.by,
            *self.sets.source.record.lags,
            *(self.survey.columns if self.survey else ()),
        ]
        names = (name for name in self.sets.template.columns if name not in taken)
        return [name for name in names if self.sets.column(name, 0).dtype.kind in "fib"]

    def levels(self, names: Sequence[Hashable]) -> pd.MultiIndex:
        """Give the combinations of some columns' values that any set has, in order."""
        frames = (
            self.sets.complete(names, i).drop_duplicates() for i in range(self.sets.distinct(names))
        )
        return pd.MultiIndex.from_frame(
            pd.concat(frames, ignore_index=True).drop_duplicates().sort_values(list(names))
        )

    def flags(self, levels: pd.MultiIndex, i: int) -> Bools:
        """Flag the rows of set `i` that have each of the `levels`, as ``(rows, levels)``."""
        rows = pd.MultiIndex.from_frame(self.sets.complete(levels.names, i))
        return levels.get_indexer(rows)[:, None] == np.arange(len(levels))

    @cached_property
    def domains(self) -> pd.MultiIndex | None:
        return self.levels(self.by) if self.by else None

    def in_domains(self, i: int) -> Bools:
        """Flag the rows of each domain in set `i`."""
        if self.domains is None:
            return np.ones((len(self.sets.index(i)), 1), dtype=bool)
        flags = self.flags(self.domains, i)
        empty = self._count(flags, i) == 0
        if empty.any():
            raise PoolingError(
                f"The domains {list(self.domains[empty])} of {self.by} have no row in "
                f"imputation {i + 1}. Merge rare levels."
            )
        return flags

    def _count(self, flags: Bools, i: int) -> Ints:
        """Count the rows in the sample that each column flags in set `i`."""
        in_sample = self.sets.estimation(self.survey, i).design.in_sample
        return flags[self.sets.take(in_sample, i)].sum(axis=0)

    @property
    def _distinct(self) -> int:
        """The number of sets that must be read to see all the domains and designs."""
        return self.sets.distinct([*self.by, *(self.survey.columns if self.survey else ())])

    @cached_property
    def df(self) -> Floats:
        """Each domain's complete-data df: the fewest that it has in any set."""
        sets, names = self.sets, ["The subset"]
        if self.domains is not None:
            names = [f"The domain {list(own)} of {self.by}" for own in self.domains]

        def of_set(i: int) -> list[float]:
            estimation, rows = sets.estimation(self.survey, i), sets.positions(i)
            pairs = zip(self.in_domains(i).T, names, strict=True)
            return [estimation.df(rows[own], None if self.totals else name) for own, name in pairs]

        return np.array([of_set(i) for i in range(self._distinct)], dtype=float).min(axis=0)

    def labels(self, names: Sequence[Any]) -> list[Hashable]:
        """Label each domain's quantities."""
        if self.domains is None:
            return list(names)
        return [
            (*own, *(n if isinstance(n, tuple) else [n])) for own in self.domains for n in names
        ]

    def ratios(self, i: int, above: Floats, below: Floats | None) -> tuple[Floats, Floats]:
        """Estimate each domain's ratios of two matrices' columns, or the first one's totals."""
        flags = self.in_domains(i)[:, :, None]

        def spread(values: Floats) -> Floats:
            return (flags * np.broadcast_to(values, above.shape)[:, None]).reshape(len(flags), -1)

        return self.estimate(i, Ratios(spread(above), None if below is None else spread(below)))

    def estimate(self, i: int, ratios: Ratios) -> tuple[Floats, Floats]:
        return self.sets.estimation(self.survey, i)(ratios, self.sets.rows and self.sets.rows[i])  # type: ignore[arg-type]

    def values(self, names: Sequence[Hashable], i: int) -> Floats:
        frame = self.sets.complete(names, i)
        return np.column_stack([frame[name].to_numpy(dtype=float) for name in names])

    def stack(self, estimate: Callable[[int], tuple[Floats, Floats]], ddof: int = 1) -> Repeats:
        """Stack every set's estimates and their covariance.

        In a simple random sample, a domain is a sample of its own size, less `ddof`.
        """
        df = self.df
        estimates, covariances = map(
            np.array, zip(*map(estimate, range(self.sets.count)), strict=True)
        )
        if not np.isfinite(estimates).all():
            raise PoolingError("An estimate is not finite: a denominator adds up to zero.")
        if self.survey is None and not self.totals:
            own, n = self.sizes(estimates.shape[1]), len(self.sets.template)
            factors = np.sqrt(own / np.maximum(own - ddof, 1) * (n - 1) / n)
            covariances = covariances * (factors[:, :, None] * factors[:, None])
        return Repeats(estimates, covariances, df.repeat(estimates.shape[1] // len(df)))

    def sizes(self, count: int) -> Ints:
        """Count the rows of the domain of each of `count` quantities, in each set that differs."""
        sizes = np.array([self._count(self.in_domains(i), i) for i in range(self._distinct)])
        return np.repeat(sizes, count // sizes.shape[1], axis=1)

    def pooled(self, what: str, names: Sequence[Any], estimate: Callable[[int], Any]) -> Estimates:
        notes = [DESIGN_NOTE.format(self.survey.describe())] if self.survey else []
        facts = {"Sample size:": f"{self.sets.sizes.mean():.0f}"}
        repeats = self.stack(estimate)
        if self.by:
            facts["By:"] = ", ".join(map(str, self.by))
        return Estimates(self.labels(names), repeats, f"Pooled {what}", facts, notes)


def _clusters(sets: Sets, kept: Sets, by: list[Hashable]) -> Groups | None:
    """Choose the clusters among the imputations' groups.

    Groups that each hold whole domains of the `kept` rows are described, and not sampled.
    """
    rows = kept.positions(0)
    domains = Groups.combining(kept.columns(by, 0).values(), len(rows))
    record = sets.source.record
    if not record.groups and record.time is None:
        return None
    grouping = grouping_of(sets.source)
    if grouping is None and (lost := [n for n in record.groups if n not in sets.variables]):
        raise PoolingError(
            f"The sets were imputed within the groups {lost[0]!r}, and have no such column. Keep "
            "them in one. Where survey= is taken, Survey(psu=...) names the clusters, and False "
            "has none."
        )
    nested = grouping.nested if grouping else ()
    return sampled_level([level for level in nested if not domains.refines(level.take(rows))])


def column_names(sets: Sets, columns: Any, numeric: bool) -> list[Hashable]:
    names = list(read_names(columns, sets.variables))
    for name in names:
        if numeric and sets.column(name, 0).dtype.kind not in "fib":
            raise PoolingError(f"The column {name!r} is not numeric. Use pool_proportions().")
    return names
