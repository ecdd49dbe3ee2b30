"""A survey's design in one frame, and the variance that it gives a weighted total."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
import pandas as pd
from numpy.random import Generator

from supermice.arrays import Bools, Floats, Ints
from supermice.exceptions import DataError, PoolingError, SettingError
from supermice.formula import get_column
from supermice.formula.rows import are_weights, complete
from supermice.multilevel.structure import Groups
from supermice.numerics.summaries import group_sums
from supermice.survey.description import Survey


@dataclass(frozen=True, eq=False)
class Stage:
    """The units of one stage of sampling, within their strata or the earlier stage's units.

    Attributes
    ----------
    stratum : ndarray
        Each unit's.
    counts, sampled : ndarray
        Each stratum's number of units, and the share of the population's that they are.
    """

    units: Groups
    stratum: Ints
    counts: Ints
    sampled: Floats

    @classmethod
    def of(cls, units: Groups, outer: Groups | None = None) -> "Stage":
        """Give that of units which are drawn with replacement, within any `outer` groups."""
        stratum = units.group_values(outer.codes if outer else 0 * units.codes).astype(np.intp)
        counts = np.bincount(stratum)
        return cls(units, stratum, counts, np.zeros(len(counts)))

    @classmethod
    def of_rows(cls, n_rows: int, outer: Groups | None = None) -> "Stage":
        """Give that in which each row is a unit."""
        return cls.of(Groups.of("rows", np.arange(n_rows)), outer)

    @property
    def is_lonely(self) -> np.ndarray:
        """Flag the strata whose one unit says nothing of their variance."""
        return (self.counts == 1) & (self.sampled < 1)

    @property
    def inflation(self) -> Floats:
        """Each stratum's ``n / (n - 1)``, or 1 if it has one unit. It makes up for a lost unit."""
        return self.counts / np.maximum(self.counts - 1, 1)

    def in_rows(self, values: np.ndarray) -> np.ndarray:
        """Give each row the value of its stratum."""
        return values[self.stratum[self.units.codes]]

    def resample(self, rng: Generator) -> Ints:
        """Draw one unit fewer than each stratum has, and count each unit. A lone unit is kept."""
        order, starts = np.argsort(self.stratum, kind="stable"), self.counts.cumsum() - self.counts
        strata = np.repeat(np.arange(len(starts)), np.maximum(self.counts - 1, 1))
        drawn = order[starts[strata] + rng.integers(self.counts[strata])]
        return np.bincount(drawn, minlength=len(order))

    def df(self, rows: Ints, what: str | None = None) -> int:
        """Count the units that have any of some rows, less their strata. It is at least 1.

        The scores within one sampled unit add up to zero. Such rows are refused by the name `what`.
        """
        units = np.unique(self.units.codes[rows])
        if what and len(units) == 1 and self.sampled[self.stratum[units[0]]] < 1:
            if self.units.count == len(self.units.codes):
                raise PoolingError(f"{what} has one row, so it has no sampling variance.")
            raise PoolingError(
                f"{what} lies within one cluster of {self.units.name!r}, so the clusters say "
                "nothing of its sampling variance. Widen it, or analyze it without the clusters: "
                "survey=False, and no bootstrap=."
            )
        return max(len(units) - len(np.unique(self.stratum[units])), 1)


@dataclass(frozen=True, eq=False)
class SurveyDesign:
    """A `Survey` with its columns. With no survey, the rows are a simple random sample.

    Attributes
    ----------
    column : callable
        Gives a column by its name.
    """

    survey: Survey | None
    column: Callable[[Hashable], pd.Series]
    n_rows: int

    @classmethod
    def of(cls, survey: Survey | None, frame: pd.DataFrame) -> "SurveyDesign":
        return cls(survey, partial(get_column, frame), len(frame))

    def _complete(self, name: Hashable) -> pd.Series:
        advice = "Give a row outside the sample the weight 0, or drop it."
        return complete(self.column(name), f"{name!r} of the survey's design", advice)

    def numbers(self, name: Hashable) -> Floats:
        """Give a column of weights or corrections."""
        series = self._complete(name)
        if not are_weights(series):
            raise DataError(
                f"Column {name!r} of the survey's design must hold numbers of zero or more."
            )
        return series.to_numpy(dtype=float)

    @cached_property
    def strata(self) -> Groups:
        name = self.survey and self.survey.strata
        return Groups.of(name, np.zeros(self.n_rows) if name is None else self._complete(name))

    @cached_property
    def units(self) -> list[Groups]:
        """Those of each named stage. A label counts within its stratum and the earlier stages."""
        found = [self.strata]
        for name in self.survey.stages if self.survey else ():
            found.append(Groups(name, found[-1].by(Groups.of("", self._complete(name))).codes))
        return found[1:]

    @cached_property
    def stages(self) -> list[Stage]:
        """The first stage, and each later one that has a correction."""
        corrections = self.survey.corrections if self.survey else ()
        outer, stages = self.strata, []
        for j in range(max(len(corrections), 1)):
            stage = (
                Stage.of(self.units[j], outer) if self.units else Stage.of_rows(self.n_rows, outer)
            )
            if corrections:
                stage = replace(stage, sampled=self._sampled(corrections[j], outer, stage.counts))
            stages.append(stage)
            outer = stage.units
        return stages

    def _sampled(self, name: Hashable, strata: Groups, counts: Ints) -> Floats:
        values = self.numbers(name)
        own = strata.group_values(values)
        sampled = own if values.max() <= 1 else counts / np.maximum(own, 1e-300)
        if not np.allclose(own[strata.codes], values) or sampled.max() > 1 + 1e-9:
            raise DataError(
                f"Column {name!r}, the fpc, must have one value in each stratum: its number of "
                "units in the population, which is at least that in the sample, or the share "
                "sampled."
            )
        return sampled

    @cached_property
    def weights(self) -> Floats:
        if self.survey and self.survey.weighs_by_fpc:
            return 1 / np.prod([s.in_rows(s.sampled) for s in self.stages], axis=0)
        name = self.survey and self.survey.weights
        return np.ones(self.n_rows) if name is None else self.numbers(name)

    @cached_property
    def in_sample(self) -> Bools:
        """Flag the rows that count. One of weight 0 is outside the sample."""
        return self.weights > 0

    def check_lonely(self) -> None:
        """Refuse a stratum with one PSU, unless the survey says what to do."""
        for j, stage in enumerate(self.stages):
            if self.survey and self.survey.lonely_psu == "fail" and stage.is_lonely.any():
                name = self.survey.stages[j - 1] if j else self.survey.strata
                rows = stage.in_rows(stage.is_lonely)
                shown = [] if name is None else self.column(name)[rows].unique()[:5].tolist()
                raise DataError(
                    f"There is only one {'unit' if j else 'PSU'} in {name!r} {shown}, which says "
                    "nothing of the variance there. Merge such strata, or give "
                    'Survey(lonely_psu=): "certainty", "adjust" or "average". To analyze some of '
                    "the rows, keep them all and give a subset."
                )

    def check_replicable(self) -> None:
        """Refuse the parts of a design that only linearized errors take into account."""
        if self.survey is None:
            return
        survey, (first, *later) = self.survey, self.stages
        if not survey.replicates:
            self.check_lonely()
        linearized = "or take linearized errors: a formula or pool_* with no method= or bootstrap="
        if survey.lonely_psu in ("adjust", "average") and first.is_lonely.any():
            raise SettingError(
                f"A stratum of {survey.strata!r} has one PSU, and replicates cannot follow "
                f"lonely_psu={survey.lonely_psu!r}. Merge such strata, {linearized}."
            )
        if any((stage.sampled < 1).any() for stage in later):
            raise SettingError(
                f"Replicates vary whole PSUs, and leave out the variance of the later stage that "
                f"has the fpc {survey.corrections[1]!r}. Give weights= and no fpc=, {linearized}."
            )

    def variance(self, values: Floats) -> Floats:
        """Give the covariance of the sums of `values`, ``(rows, quantities)``, weights included."""
        self.check_lonely()
        lonely, total = self.survey and self.survey.lonely_psu, np.zeros((values.shape[1],) * 2)
        reached = np.ones(self.strata.count)
        for stage in self.stages:
            totals, counts = group_sums(stage.units.codes, values), stage.counts
            centers = group_sums(stage.stratum, totals) / counts[:, None]
            if lonely == "adjust":
                centers[stage.is_lonely] = totals.mean(axis=0)
            factors = reached * (1 - stage.sampled) * stage.inflation
            if lonely == "average":
                factors /= max(1 - stage.is_lonely.mean(), 1e-300)
            totals -= centers[stage.stratum]
            total += (totals.T * factors[stage.stratum]) @ totals
            reached = (reached * stage.sampled)[stage.stratum]
        return total
