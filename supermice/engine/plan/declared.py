"""Rules for the columns of ``set_derived``, by which their observed cells limit the sources."""

from collections.abc import Hashable, Sequence
from dataclasses import replace

import numpy as np

from supermice.arrays import Floats
from supermice.engine.sampler.passive import derived_values
from supermice.engine.spec.settings import Settings
from supermice.engine.spec.table import Table
from supermice.formula import Expression
from supermice.numerics.newton import bisect
from supermice.rules.base import Cells
from supermice.rules.definitions import Bands, Definition

#: Enough to part two neighboring floats.
_BISECTIONS = 64


def limiting(table: Table, settings: Settings) -> dict[Hashable, Expression]:
    """Give the derived columns that are observed in rows where a source is not."""
    lags = settings.lags
    return {
        name: own
        for name, own in settings.derived.items()
        if name not in lags and (table.seen(name) & table.lacks_any(own.columns)).any()
    }


def as_declared(table: Table, expression: Expression, rule: Definition) -> Definition | None:
    """Give a rule that was found, if it can be made to say just what the `expression` does."""
    name, *names = rule.columns
    if {*names} != {*expression.columns}:
        return None

    def compute(sources: Sequence[Floats]) -> Floats:
        values = dict(zip(names, sources, strict=True))
        return derived_values(table, name, expression, values.__getitem__)

    rows = np.all([table.seen(other) for other in names], axis=0)
    sources = [table.values[other][rows] for other in names]
    if isinstance(rule, Bands) and not rule.sources[0].is_labels:
        # The data show only the gap in which each cut lies.
        results = compute([distinct := np.unique(sources[0])])
        ends = np.flatnonzero(np.diff(results))
        if len(ends) != len(rule.cuts):
            return None

        def side(values: Floats) -> Floats:
            return np.where(compute([values]) == results[ends], 1.0, -1.0)

        rule = replace(rule, cuts=bisect(side, distinct[ends], distinct[ends + 1], _BISECTIONS)[1])
    values = dict(zip(rule.columns, [compute(sources), *sources], strict=True))
    if rule.is_broken(Cells(values.__getitem__, lambda _: np.ones((), bool))).any():
        return None
    return replace(rule, text=f"{name} = {expression.code}")
