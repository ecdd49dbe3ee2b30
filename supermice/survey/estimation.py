"""Estimates with the variances of a design: by linearization, or by replication."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

from supermice.arrays import Floats, Ints
from supermice.exceptions import PoolingError
from supermice.survey.design import SurveyDesign
from supermice.survey.replicates import Replicates


class WeightedStatistic(ABC):
    """A statistic of some rows and their weights.

    Attributes
    ----------
    is_smooth : bool
        False for a quantile, for which a jackknife must replicate the influence and not the fit.
    """

    is_smooth: ClassVar[bool] = True

    @abstractmethod
    def estimate(self, weights: Floats, near: Floats | None = None) -> Floats:
        """Give the estimates, which may be searched for from some that are `near`."""

    @abstractmethod
    def influence(self, weights: Floats, estimate: Floats) -> Floats:
        """Give the estimates' derivatives by each row's weight, as ``(rows, estimates)``."""


@dataclass(frozen=True, eq=False)
class Estimation:
    """A design, and the way to its variances."""

    design: SurveyDesign

    @cached_property
    def replicates(self) -> Replicates:
        return Replicates(self.design)

    def df(self, rows: Ints | None = None, what: str | None = "The subset") -> float:
        """Give the df of the design, or of a domain's `rows`: from the PSUs that they reach.

        A domain in one PSU has no variance, but for its totals. It is refused by the name `what`.
        """
        if rows is None or len(rows) == self.design.n_rows:
            return self._whole_df
        return self._df(rows, what)

    @cached_property
    def _whole_df(self) -> float:
        return float(self._df(np.arange(self.design.n_rows), None))

    def _df(self, rows: Ints, what: str | None) -> int:
        design, rows = self.design, rows[self.design.in_sample[rows]]
        df = design.stages[0].df(rows, what)
        if not self.replicates.given:
            return df
        rank = self.replicates.rank(rows)
        if what and rank < 2:
            raise PoolingError(
                f"{what} lies within one PSU of the replicate weights, which then say nothing of "
                "its sampling variance. Widen it, or give survey=False."
            )
        return max(rank - 1, 1)

    @property
    def df_rule(self) -> str:
        units = "PSUs" if self.design.units else "rows"
        strata = "strata" if self.design.strata.count > 1 else "1"
        return "rank of the replicates - 1" if self.replicates.given else f"{units} - {strata}"

    def __call__(
        self, estimator: WeightedStatistic, rows: Ints | None = None
    ) -> tuple[Floats, Floats]:
        """Give estimates and their covariance. The estimator has only `rows`: a domain.

        The other rows count as zeros, so every PSU keeps its place in the design.
        """
        design, own = self.design, slice(None) if rows is None else rows
        estimate = estimator.estimate(design.weights[own])
        method = design.survey and design.survey.method
        if method and (estimator.is_smooth or not self.replicates.is_jackknife):
            with np.errstate(divide="ignore", invalid="ignore"):
                return estimate, self.replicates.variance(
                    lambda w: estimator.estimate(w[own], estimate), estimate
                )
        influence = np.zeros((design.n_rows, len(estimate)))
        influence[own] = estimator.influence(design.weights[own], estimate)
        if method:
            return estimate, self.replicates.variance(influence.T.dot, design.weights @ influence)
        return estimate, design.variance(design.weights[:, None] * influence)


@dataclass(frozen=True, eq=False)
class Ratios(WeightedStatistic):
    """The weighted sums of some columns over those of others. With none, the sums themselves."""

    numerators: Floats
    denominators: Floats | None = None

    def estimate(self, weights: Floats, near: Floats | None = None) -> Floats:
        totals = weights @ self.numerators
        return totals if self.denominators is None else totals / (weights @ self.denominators)

    def influence(self, weights: Floats, estimate: Floats) -> Floats:
        if self.denominators is None:
            return self.numerators
        return (self.numerators - estimate * self.denominators) / (weights @ self.denominators)
