"""R's names for the methods of columns that have one value for each cluster.

The engine does the work, as it does for any method where it finds such a column.
"""

from collections.abc import Hashable
from dataclasses import dataclass

from supermice.methods.logistic import Polyreg
from supermice.methods.norm import Norm
from supermice.methods.pmm import PMM
from supermice.methods.registry import register_method


@register_method("2lonly.norm")
@dataclass(frozen=True)
class ClusterNorm(Norm):
    """Bayesian linear regression on the clusters' mean predictors."""

    one_per_cluster = True

    groups: Hashable | None = None


@register_method("2lonly.pmm")
@dataclass(frozen=True)
class ClusterPMM(PMM):
    """Predictive mean matching of whole clusters.

    Parameters
    ----------
    k_pmm : int
        The number of nearest clusters, one of which gives its value.
    """

    one_per_cluster = True

    groups: Hashable | None = None


@register_method("2lonly.polyreg")
@dataclass(frozen=True)
class ClusterPolyreg(Polyreg):
    """Binary or multinomial logistic regression on the clusters' mean predictors."""

    one_per_cluster = True

    groups: Hashable | None = None
