"""The effects that the units of a panel share in a wave."""

from collections.abc import Hashable, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from supermice.arrays import Floats
from supermice.engine.plan.grouping import Grouping, distinct
from supermice.multilevel.structure import Groups


def with_shared_shocks(
    grouping: Grouping, treatments: Sequence[tuple[Hashable, Floats]]
) -> Grouping:
    """Add effects for each wave in each cohort of a treatment, and in each outermost group.

    Without the first, effects shrink and false pre-trends appear. Without the second, errors that
    are clustered by those groups are too small.
    """
    waves, added = grouping.waves, []
    if waves is None or grouping.times is None:
        return grouping
    cohorts = (_cohorts(grouping, name, values) for name, values in treatments)
    for factor in distinct([*filter(None, cohorts), *grouping.nested[1:][-1:]]):
        if factor.count <= grouping.nested[0].count / 2:
            added.append(factor.by(waves))
    return replace(grouping, crossed=(*grouping.crossed, *added[-3:]))


def _cohorts(grouping: Grouping, name: Hashable, values: Floats) -> Groups | None:
    """Group the units by their arm, or by when a treatment or a time to an event sets in."""
    structure, unit = grouping.structure, grouping.nested[0]
    assert grouping.times is not None and grouping.waves is not None
    levels = Groups.of(name, values)
    if levels.count > 2 * grouping.waves.count or grouping.waves.refines(levels):
        return None
    if not unit.differ(values).any():
        return levels if levels.count <= 4 else None
    if unit.changes(values, structure.rows).min() < 0:
        return None
    treated = values >= 0 if values.min() < 0 else values > values.min()
    onset = (
        pd.Series(np.where(treated, grouping.times, np.inf)).groupby(unit.codes).transform("min")
    )
    return Groups.of(name, onset)
