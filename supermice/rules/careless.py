"""Find the flags and totals that were computed as if their sources' gaps were values.

In pandas ``x > 0`` is false where x is missing, and ``sum(axis=1)`` and ``mean(axis=1)`` skip gaps.
Such a column obeys its rule in the complete rows, and would dictate a wrong value in the others.
"""

import numpy as np

from supermice.rules.definitions import Bands, Definition, Sum
from supermice.rules.variables import is_unlikely


def ignores_gaps(rule: Definition) -> bool:
    """Say whether a derived column treats every gap alike, as chance rarely would."""
    if isinstance(rule, Bands):
        return _is_constant_over_gaps(rule)
    return isinstance(rule, Sum) and len(rule.sources) > 1 and _skips_gaps(rule)


def _is_constant_over_gaps(rule: Bands) -> bool:
    derived, (source,) = rule.derived, rule.sources
    given = derived.values[~source.seen]
    if not derived.seen.all() or not len(given) or np.ptp(given):
        return False
    # Only smokers are asked how much they smoke, so only they can fail to say.
    if len(rule.values) == 2 and rule.members[0] == 0 and given[0] == rule.values[1]:
        return False
    share = np.mean(derived.values[source.seen] == given[0])
    return bool(is_unlikely(len(given) * np.log(share + 1e-300), 1))


def _skips_gaps(rule: Sum) -> bool:
    parts, total = np.array([each.values for each in rule.sources]), rule.derived.values
    gaps, has_total = np.isnan(parts), rule.derived.seen
    whole, lacking = has_total & ~gaps.any(axis=0), has_total & gaps.any(axis=0) & ~gaps.all(axis=0)
    if not lacking.any():
        return False
    # The same gaps in complete rows show how often a true total would look like that.
    others = np.resize(np.flatnonzero(whole), lacking.sum())

    def agreement(rows: np.ndarray, as_mean: bool) -> float:
        own = np.where(gaps[:, lacking], np.nan, parts[:, rows])
        filled = np.where(np.isnan(own), np.nanmean(own, axis=0) * as_mean, own)
        return float(1 - rule.misses(total[rows], list(filled)).mean())

    return any(
        agreement(lacking, as_mean) == 1
        and is_unlikely(
            lacking.sum() * np.log(agreement(others, as_mean) + 1 / (1 + len(others))), 2
        )
        for as_mean in (False, True)
    )
