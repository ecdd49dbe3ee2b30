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
    """Bayesian linear regression on the clusters' mean predictors.

    Parameters
    ----------
    groups : column name, optional
        The clusters. By default, the frame's.

    References
    ----------
    Van Buuren (2018).

    Examples
    --------
    >>> from supermice import ClusterNorm, MICEData, example_data
    >>> frame = example_data().eval("size = school % 7").astype({"size": float})
    >>> frame.loc[frame["school"] > 15, "size"] = None
    >>> data = MICEData(frame, rng=1)
    >>> data.set_imputer("size", method=ClusterNorm(groups="school"))
    >>> data.generate(1, 1).methods["size"]
    '2lonly.norm'
    """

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
    groups : column name, optional
        The clusters. By default, the frame's.

    References
    ----------
    Van Buuren (2018).

    Examples
    --------
    >>> from supermice import ClusterPMM, MICEData, example_data
    >>> frame = example_data().eval("size = school % 7").astype({"size": float})
    >>> frame.loc[frame["school"] > 15, "size"] = None
    >>> data = MICEData(frame, rng=1)
    >>> data.set_imputer("size", method=ClusterPMM(groups="school"))
    >>> data.generate(1, 1).methods["size"]
    '2lonly.pmm'
    """

    one_per_cluster = True

    groups: Hashable | None = None


@register_method("2lonly.polyreg")
@dataclass(frozen=True)
class ClusterPolyreg(Polyreg):
    """Binary or multinomial logistic regression on the clusters' mean predictors.

    Parameters
    ----------
    groups : column name, optional
        The clusters. By default, the frame's.

    References
    ----------
    Van Buuren (2018).

    Examples
    --------
    >>> from supermice import ClusterPolyreg, MICEData, example_data
    >>> frame = example_data().eval("size = school % 2").astype({"size": float})
    >>> frame.loc[frame["school"] > 15, "size"] = None
    >>> data = MICEData(frame, rng=1)
    >>> data.set_imputer("size", method=ClusterPolyreg(groups="school"))
    >>> data.generate(1, 1).methods["size"]
    '2lonly.polyreg'
    """

    one_per_cluster = True

    groups: Hashable | None = None
