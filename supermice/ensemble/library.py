"""Turn a user's library into labelled learners."""

from collections.abc import Mapping
from typing import Any, TypeVar

from supermice.ensemble.default import Interactions, Linear, Splines, Thresholds
from supermice.ensemble.estimator import Estimator
from supermice.ensemble.gam import GAM
from supermice.ensemble.learner import Learner
from supermice.ensemble.linear import GLM, LDA, Mean
from supermice.ensemble.loess import Loess
from supermice.ensemble.network import Network
from supermice.ensemble.screeners import CorrelationScreener, LassoScreener, Screened, Screener
from supermice.ensemble.shrinkage import Lasso, Ridge
from supermice.ensemble.smoothers import NAMES
from supermice.ensemble.trees import Boosting, Cart, Forest
from supermice.exceptions import SettingError, unknown

T = TypeVar("T")

_NAMED = (
    Linear,
    Splines,
    Interactions,
    Thresholds,
    Mean,
    GLM,
    Loess,
    GAM,
    Network,
    LDA,
    Lasso,
    Ridge,
    Cart,
    Forest,
    Boosting,
)
LEARNERS: dict[str, type[Learner]] = {cls.name: cls for cls in _NAMED}
SCREENERS: dict[str, type[Screener]] = {"lasso": LassoScreener, "correlation": CorrelationScreener}


def get_learners(library: Any) -> dict[str, Learner]:
    """Build each learner of a library, under a label of its own.

    Parameters
    ----------
    library : list, tuple or dict
        An entry is a name in any letter case, a `Learner`, a scikit-learn estimator, or a pair of
        one of those and a screener. A dict's keys are the labels. One entry may come alone.
        The entry "default" stands for the four default smoothers, under their own names.
    """
    if isinstance(library, Mapping):
        labeled: list[tuple[str | None, Any]] = [(str(k), entry) for k, entry in library.items()]
    else:
        labeled = [(None, e) for e in (library if isinstance(library, list | tuple) else [library])]
    entries: list[tuple[str, Learner]] = []
    for given, entry in labeled:
        if isinstance(entry, str) and entry.lower() == "default":
            entries += [(name, LEARNERS[name]()) for name in NAMES]
        else:
            own, learner = _build(entry)
            entries.append((own if given is None else given, learner))
    if not entries:
        raise SettingError("The library is empty: name at least one learner.")
    learners: dict[str, Learner] = {}
    for stem, learner in entries:
        label, count = stem, 1
        while label in learners:
            count += 1
            label = f"{stem} {count}"
        learners[label] = learner
    return learners


def _build(entry: Any) -> tuple[str, Learner]:
    if isinstance(entry, list | tuple):
        if len(entry) != 2:
            raise SettingError(f"A pair in a library is (learner, screener), not {entry!r}.")
        (label, learner), screener = _build(entry[0]), entry[1]
        if not isinstance(screener, Screener):
            screener = _look_up("screener", screener, SCREENERS)()
        return f"{label} ({screener.name} screen)", Screened(learner, screener)
    if isinstance(entry, str):
        entry = _look_up("learner", entry, LEARNERS)()
    elif not isinstance(entry, Learner):
        entry = Estimator(entry)
    if isinstance(entry, Estimator):
        return entry.label, entry
    return getattr(entry, "name", type(entry).__name__), entry


def _look_up(what: str, name: Any, known: Mapping[str, T]) -> T:
    key = str(name).lower()
    if key in ("random forest", "random_forest", "randomforest"):
        key = "rf"
    if key not in known:
        raise unknown(what, name, known)
    return known[key]
