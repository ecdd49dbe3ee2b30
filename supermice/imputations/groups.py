"""The groups and the time within which finished sets were imputed."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from supermice.engine.plan.grouping import Grouping, recorded_grouping
from supermice.formula import get_column, variables
from supermice.imputations.sets import Imputations
from supermice.models import ModelSpec
from supermice.models.arguments import cells_named


def grouping_of(sets: Imputations, specs: Sequence[ModelSpec] = ()) -> Grouping | None:
    """Give the sets' groups. Where one has no column, give those of `specs` or of the plan, if any.

    Groups that an analysis gave as values are only in the plan.
    """
    sets = sets._unlagged
    frame, record = sets.original, sets.record
    known = {*variables(frame)}
    lost = [name for name in record.groups if name not in known]
    if len(lost) < len(record.groups):
        # The cells of a term such as state^year need no column, beside groups that have one.
        lost = [name for name in lost if name in record.columns or str(name).isidentifier()]
    cells = [own for own in map(cells_named, lost) if own and known >= {*own.columns}]
    if len(cells) == len(lost):
        codes = {str(own.name): own(partial(get_column, frame)).to_numpy() for own in cells}
        return recorded_grouping(frame.assign(**codes), record, specs)
    # An analysis's lags need only the units: its own, or those whose rows the time tells apart.
    for groups in ((), record.groups) if specs else ():
        own = recorded_grouping(frame, replace(record, groups=groups), specs)
        if own and own.names and own.times is not None:
            return own
    return sets._run.plan.grouping if sets._run else None
