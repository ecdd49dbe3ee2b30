"""The lags that an analysis calls for, as columns of sets that are already complete."""

from dataclasses import replace

from supermice.columns import read_column
from supermice.engine.plan.derivation import shifted_column, with_shifts
from supermice.engine.plan.grouping import recorded_grouping
from supermice.engine.record import ColumnRecord, Notice, Topic
from supermice.formula import read_expression
from supermice.formula.parsing import SHIFTS
from supermice.imputations import Imputations
from supermice.models import ModelSpec


def with_lags(sets: Imputations, spec: ModelSpec) -> Imputations:
    """Compute the lags that the sets lack, and refuse those that a transform has outdated."""
    names = [name for name in spec.lagged if name not in sets.record.lags or not sets.settings]
    if not names:
        return sets
    first, record = sets[0], sets.record
    grouping, new = recorded_grouping(sets.original, record, [spec]), {}
    for name in (n for n in names if n not in first or (grouping and grouping.times is not None)):
        lag = with_shifts(read_expression(spec.lagged[name], first.columns, SHIFTS), grouping)
        shifted_column(first, name, lag)
        if name not in first:
            new[name] = lag
    if not new:
        return sets
    lagged = sets.transform(
        lambda frame: frame.assign(**{str(n): shifted_column(frame, n, new[n]) for n in new})
    )
    first, columns = lagged[0], dict(record.columns)
    for name, lag in new.items():
        own = ColumnRecord.of(read_column(first[name])[0], [Notice(Topic.ADDED)])
        columns[name] = own.derived_by(lag, lag.columns, name in lagged.methods)
    lagged.record = replace(lagged.record, columns=columns)
    lagged._before_lags = sets._before_lags or sets
    return lagged
