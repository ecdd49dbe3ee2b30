"""The lags that an analysis calls for, as columns of sets that are already complete."""

from collections.abc import Hashable
from dataclasses import replace
from functools import partial

import numpy as np

from supermice.analysis.sets import undefined_rows_error
from supermice.arrays import Bools
from supermice.columns import read_column
from supermice.engine.plan.derivation import shifted_column, with_shifts
from supermice.engine.record import ColumnRecord, Notice, Topic
from supermice.formula import get_column, quote
from supermice.formula.shifts import Shifted
from supermice.formula.subsets import membership
from supermice.imputations import Imputations
from supermice.imputations.groups import grouping_of
from supermice.models import ModelSpec


def with_lags(sets: Imputations, spec: ModelSpec) -> Imputations:
    """Compute the lags that the sets lack, and refuse those that a transform has outdated."""
    names = [name for name in spec.lagged if name not in sets.record.lags or not sets.settings]
    if not names:
        return sets
    first, record = sets[0], sets.record
    grouping, new = grouping_of(sets, [spec]), {}
    for name in (n for n in names if n not in first or (grouping and grouping.times is not None)):
        lag = with_shifts(spec.lag(name, first.columns), grouping)
        shifted_column(first, name, lag)
        if name not in first:
            new[name] = lag
    if not new:
        return sets
    lagged = sets.transform(
        lambda frame: frame.assign(**{str(n): shifted_column(frame, n, new[n]) for n in new})
    )
    first, columns = lagged[0], dict(record.columns)
    has_waves = np.all([lag.defined for lag in new.values()], axis=0)
    for name, lag in new.items():
        _check_has_values(lagged, name, lag, spec, has_waves)
        own = ColumnRecord.of(read_column(first[name])[0], [Notice(Topic.ADDED)])
        columns[name] = own.derived_by(lag, lag.columns, name in lagged.methods)
    lagged.record = replace(lagged.record, columns=columns)
    lagged._before_lags = sets._unlagged
    return lagged


def _check_has_values(
    sets: Imputations, name: Hashable, lag: Shifted, spec: ModelSpec, has_waves: Bools
) -> None:
    """Refuse a lag that is missing though its wave is there, as the row would be left out."""
    records = sets.record.columns
    known = (other for other in lag.columns if other in records)
    excused = [n for n in known if records[n].has(Topic.ABSENT) or records[n].has(Topic.LAGGED)]
    for i in range(len(sets) if name in sets.methods else 1):
        blank = {other: sets.column(other, i).isna().to_numpy() for other in excused}
        rows = sets.column(name, i).isna().to_numpy() & lag.shifts.defined(lag.code, blank)
        if (rows := rows & has_waves).any():
            rows &= membership(spec.subset, (), partial(get_column, sets[i]), len(rows)) > 0
        if rows.any():
            subset = {"subset": f"{quote(name)}.notna()"}
            advice = (
                f"They have the wave. Mend {list(lag.columns)} in it, or leave the rows out with "
                f"init_kwds={subset}."
            )
            raise undefined_rows_error(f"{lag.code} has no value", sets[i].index[rows], i, advice)
