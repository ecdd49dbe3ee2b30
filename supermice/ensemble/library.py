"""Turn a user's library into labelled learners."""

from collections.abc import Iterable
from typing import Any

from supermice.ensemble.learner import Learner
from supermice.ensemble.gam import GAM
from supermice.ensemble.linear import GLM, LDA, Mean
from supermice.ensemble.loess import Loess
from supermice.ensemble.network import Network
from supermice.exceptions import unknown

LEARNERS: dict[str, type[Learner]] = {
    cls.name: cls for cls in (Mean, GLM, Loess, GAM, Network, LDA)
}


def get_learners(library: Iterable[Any]) -> dict[str, Learner]:
    """Build each learner of a library, under a label of its own."""
    learners = {}
    for entry in library:
        if not isinstance(entry, Learner):
            if str(entry).lower() not in LEARNERS:
                raise unknown("learner", entry, LEARNERS)
            entry = LEARNERS[entry.lower()]()
        learners[entry.name] = entry
    return learners
