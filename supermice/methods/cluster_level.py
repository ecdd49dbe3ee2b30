"""Columns that have one value for each cluster."""

from abc import abstractmethod
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from supermice.arrays import Floats
from supermice.exceptions import DataError
from supermice.methods.base import Fit, Method
from supermice.methods.clusters import Clustered, cluster_means, look_up
from supermice.methods.draws import ManyFit
from supermice.methods.logistic import Polyreg
from supermice.methods.norm import Norm
from supermice.methods.options import check_count
from supermice.methods.pmm import PMM
from supermice.methods.registry import name_of, register_method


@dataclass(frozen=True)
class ClusterFit(ManyFit):
    """A fit to the clusters, with their labels, mean predictors and values (NaN if unknown)."""

    fit: Fit
    labels: Floats
    means: Floats
    values: Floats

    def draw_many(self, X: Floats, rng: Generator, size: int, groups: Floats) -> Floats:
        labels, cluster = np.unique(groups, return_inverse=True)
        means = look_up(self.labels, self.means, labels, cluster_means(X, cluster))
        known = ~np.isnan(self.values)
        drawn = self.fit.draw_many(means, rng, size)
        return look_up(self.labels[known], self.values[known, None], labels, drawn)[cluster]


@dataclass(frozen=True)
class ClusterLevel(Clustered):
    """Another method, run on one row for each cluster: its value and its mean predictors."""

    one_per_cluster = True

    @abstractmethod
    def _method(self) -> Method:
        """Give the method for the clusters."""

    def fit(self, y: Floats, X: Floats, rng: Generator, groups: Floats) -> ClusterFit:
        labels, cluster = np.unique(groups, return_inverse=True)
        seen = ~np.isnan(y)
        values = np.full(len(labels), np.nan)
        values[cluster[seen]] = y[seen]
        clashes = np.abs(values[cluster] - y) > 1e-9 * np.ptp(y[seen])
        if clashes.any():
            raise DataError(
                f"Method {name_of(self)!r} is for a column with one value in each cluster, but the "
                f"observed values conflict in {len(np.unique(cluster[clashes]))} of the clusters "
                f"of {self.groups!r}. Correct them, or use '2l.pmm'."
            )
        means, known = cluster_means(X, cluster), ~np.isnan(values)
        return ClusterFit(
            self._method().fit(values[known], means[known], rng), labels, means, values
        )


@register_method("2lonly.norm")
@dataclass(frozen=True)
class ClusterNorm(ClusterLevel):
    """Bayesian linear regression on the clusters' mean predictors.

    Parameters
    ----------
    groups : column name
        The clusters. One with an observed value keeps it in all its rows.
    """

    def _method(self) -> Method:
        return Norm()


@register_method("2lonly.pmm")
@dataclass(frozen=True)
class ClusterPMM(ClusterLevel):
    """Predictive mean matching of whole clusters.

    Parameters
    ----------
    groups : column name
        The clusters. One with an observed value keeps it in all its rows.
    k_pmm : int
        The number of nearest clusters, one of which gives its value.
    """

    k_pmm: int = 5

    draws_observed = True

    def __post_init__(self) -> None:
        super().__post_init__()
        check_count("k_pmm", self.k_pmm)

    def _method(self) -> Method:
        return PMM(self.k_pmm)


@register_method("2lonly.polyreg")
@dataclass(frozen=True)
class ClusterPolyreg(ClusterLevel):
    """Binary or multinomial logistic regression on the clusters' mean predictors.

    Parameters
    ----------
    groups : column name
        The clusters. One with an observed value keeps it in all its rows.
    """

    kinds = Polyreg.kinds

    def _method(self) -> Method:
        return Polyreg()
