"""What the methods for clustered data share."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from supermice.arrays import Floats, Ints
from supermice.exceptions import SettingError
from supermice.methods.base import Method, Target
from supermice.methods.registry import name_of


def cluster_means(X: Floats, cluster: Ints) -> Floats:
    """Average the rows of each cluster. Codes are 0, 1, ..., each of which occurs."""
    counts = np.bincount(cluster)
    places = (cluster, np.arange(len(X)))
    return csr_array((1 / counts[cluster], places), shape=(len(counts), len(X))) @ X


def look_up(labels: Floats, table: Floats, wanted: Floats, otherwise: Floats) -> Floats:
    """Give the row of `table` for each wanted label, or its row of `otherwise` if it has none."""
    at = np.searchsorted(labels, wanted).clip(max=len(labels) - 1)
    return np.where((labels[at] == wanted)[:, None], table[at], otherwise)


@dataclass(frozen=True)
class Clustered(Method):
    """A method that takes each row's cluster, and sees the predictors of all rows."""

    groups: Hashable | None = None

    learns_from_missing = True

    def __post_init__(self) -> None:
        if not isinstance(self.groups, Hashable):
            raise SettingError(f"groups must be the name of one column, not {self.groups!r}.")

    def adapt(self, target: Target, observed: Floats) -> Method:
        if self.groups is None:
            raise SettingError(
                f"Method {name_of(self)!r} needs groups=, the column that names each row's cluster."
            )
        return self

    def inputs(self) -> Mapping[str, Any]:
        return {} if self.groups is None else {"groups": self.groups}
