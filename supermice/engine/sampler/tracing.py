"""What is noted of a column's imputed cells after each update."""

from collections.abc import Hashable, Sequence

import numpy as np

from supermice.engine.record.record import Trace
from supermice.engine.sampler.state import State
from supermice.engine.spec.steps import Step
from supermice.engine.spec.table import Table
from supermice.numerics.summaries import correlations, spread_rows

_ROWS = 5000


def partners(table: Table, steps: Sequence[Step]) -> dict[Hashable, Hashable]:
    """Give each column the imputed predictor with which it is least often seen together.

    The data say least about that pair's association, so it is the slowest to settle. It can take
    dozens of cycles while both columns' means and spreads look steady.
    """
    place = {step.name: j for j, step in enumerate(steps)}
    if len(place) < 2:
        return {}
    rows = spread_rows(table.n_rows, _ROWS)
    seen = np.array([~table.missing[name][rows] for name in place], dtype=np.float32)
    both = seen @ seen.T
    overlap = both / np.maximum(both.diagonal()[:, None] + both.diagonal() - both, 1)
    found = {}
    for step, shares in zip(steps, overlap, strict=True):
        others = [name for name in step.predictors if name in place]
        if others:
            found[step.name] = others[shares[[place[name] for name in others]].argmin()]
    return found


def trace_of(state: State, step: Step, partner: dict[Hashable, Hashable]) -> Trace:
    """Give the imputed cells' mean, standard deviation and correlation with the partner (or 0)."""
    values = state.values[step.name][step.rows]
    correlation = 0.0
    if step.name in partner and len(values) > 2:
        other = state.values[partner[step.name]][step.rows]
        correlation = correlations(values[None], other[None]).item()
    return Trace(mean=values.mean(), sd=values.std(ddof=len(values) > 1), correlation=correlation)
