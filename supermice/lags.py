"""The lags that an analysis formula calls for, as derived columns of its data."""

from collections.abc import Hashable, Mapping
from dataclasses import replace
from functools import partial

import pandas as pd

from supermice.data import MICEData
from supermice.engine.plan.derivation import shifted_column, with_shifts
from supermice.engine.plan.grouping import recorded_grouping
from supermice.engine.record import ColumnRecord, Notice, Topic
from supermice.formula import read_expression, spelled
from supermice.formula.shifts import FUNCTIONS, Shifted
from supermice.imputations import Imputations
from supermice.models import ModelSpec


def lagged_columns(data: MICEData | Imputations) -> dict[Hashable, str]:
    """Give the code of each derived column that has no value where a wave is absent."""
    if isinstance(data, Imputations):
        return data.record.lags
    derived = data._space.settings.derived
    return {n: spelled(own.code) for n, own in derived.items() if isinstance(own, Shifted)}


def with_lags(
    data: MICEData | Imputations, calls: Mapping[str, str], spec: ModelSpec
) -> MICEData | Imputations:
    """Give the data with a column for each call, on the panel that they or the analysis state."""
    if isinstance(data, MICEData):
        data._space.take_edits(data.data)
        for name, code in calls.items():
            expression = read_expression(code, data.data.columns, FUNCTIONS)
            data._space.set_derived(data.data, name, expression, (spec,))
        return data
    frame, record = data.original, data.record
    grouping = recorded_grouping(frame, record, [spec])
    lags = {
        n: with_shifts(read_expression(c, frame.columns, FUNCTIONS), grouping)
        for n, c in calls.items()
    }
    sets = data.transform(partial(_assign, lags))
    remarks = (Notice(Topic.LAGGED),)
    added = {
        name: ColumnRecord(
            "numeric", method="derived", formula=own.code, predictors=own.columns, remarks=remarks
        )
        for name, own in lags.items()
    }
    sets.record = replace(sets.record, columns={**record.columns, **added})
    return sets


def _assign(lags: Mapping[str, Shifted], frame: pd.DataFrame) -> pd.DataFrame:
    return frame.assign(**{name: shifted_column(frame, name, own) for name, own in lags.items()})
