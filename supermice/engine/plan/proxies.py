"""Find the columns that give an outcome away.

A compatible draw takes a covariate from a model without the outcome, and weighs it by the outcome's
likelihood. A column that stands in for the outcome would bring it back into that model, and leave
the likelihood nothing to say.
"""

from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy.linalg import orth

from supermice.arrays import Bools, Floats, Ints
from supermice.engine.plan.coupling import repeating
from supermice.engine.spec.table import Table
from supermice.formula.lineage import after_needs
from supermice.multilevel.structure import Structure
from supermice.numerics.summaries import correlations, logarithms, standardized
from supermice.rules.subsets import determinants, unexplained_by

#: Columns stand in for an outcome if they leave less than this share of what its covariates leave.
_LEFT = 0.1
#: A column with this correlation is an outcome's lag. So many lags and rows are tried.
_COPY, _LAGS, _ROWS = 0.9999, 3, 3000


def _seen(table: Table, names: Sequence[Hashable], rows: Ints) -> Floats:
    own = [table.seen_values(name, rows) for name in names]
    return np.reshape(own, (len(names), len(rows)))


def _with_logarithms(values: Floats) -> Floats:
    return np.vstack([values, logarithms(values)])


def proxies(
    table: Table, outcome: Sequence[Hashable], design: Floats, others: Sequence[Hashable]
) -> list[Hashable]:
    """List the `others` that repeat an outcome, or that nearly give it with its covariates.

    A nominal price does so with the year for a real one, and earnings do with hours for a wage.
    Of such a set only the first is listed, since the rest say too little without it.
    `design` has the covariates' terms in the table's sampled rows, NaN where they are missing.
    """
    values = _seen(table, [*outcome, *others], table.sampled_rows)
    found = repeating(table, outcome, others)
    known = np.isfinite(design).all(axis=0)
    if not known.any():
        return found
    names = [*outcome, *others] * 2
    values, seen = standardized(_with_logarithms(values)[:, known])
    axes = orth(np.vstack([np.ones(known.sum()), standardized(design[:, known])[0]]).T)
    if 2 * axes.shape[1] > known.sum():
        return found
    values = unexplained_by(values, seen, axes)
    for target in (j for j, name in enumerate(names) if name in outcome and values[j].any()):
        while True:
            pool = np.array([name not in (*outcome, *found) for name in names], dtype=float)
            parts = next(filter(None, determinants(values, seen, target, pool, _LEFT)), None)
            if parts is None:
                break
            found.append(names[parts[0]])
    return found


class HandMadeLag(NamedTuple):
    """A column that is a lag or a difference of its `source`, and if they have gaps in common.

    It looks back so many `steps`.
    """

    name: Hashable
    source: Hashable
    is_difference: bool
    shares_gaps: bool
    steps: int


def hand_made_lags(
    table: Table, structure: Structure, sources: Sequence[Hashable], names: Sequence[Hashable]
) -> Iterator[HandMadeLag]:
    """Yield the `names` that repeat a source or its logarithm in an earlier wave, or its change."""
    for steps in range(1, _LAGS + 1):
        earlier_rows = structure.rows_at(-steps)
        now = structure.rows[earlier_rows[structure.rows] >= 0][:_ROWS]
        if not (len(now) and sources and names):
            return
        earlier, present = (_seen(table, sources, rows) for rows in (earlier_rows[now], now))
        earlier, present = np.hsplit(_with_logarithms(np.hstack([earlier, present])), 2)
        others = _seen(table, names, now)
        with np.errstate(all="ignore"):
            forms = earlier, present - earlier, present / earlier, present
        then, change, growth, same = (np.abs(correlations(own, others)) for own in forms)
        for is_difference, found in enumerate((then, np.maximum(change, growth))):
            for j, k in np.argwhere((found > _COPY) & (found > same)).tolist():
                shares_gaps = bool((np.isnan(earlier[j]) & np.isnan(others[k])).any())
                source = sources[j % len(sources)]
                yield HandMadeLag(names[k], source, bool(is_difference), shares_gaps, steps)


def first_waves(
    table: Table, structure: Structure, names: Sequence[Hashable]
) -> dict[Hashable, Bools]:
    """Flag the rows in which hand-made lags have no value, since an earlier wave has none.

    One that was shifted by rows, and not by the time, lacks only a unit's first rows.
    """
    ranks = structure.unsorted(structure.positions())
    empty = [name for name in names if table.missing[name][ranks == 0].all()]
    lags, found = [*hand_made_lags(table, structure, table.in_use, empty)], dict[Hashable, Bools]()
    needs = {
        j: [k for k, own in enumerate(lags) if own.name == lag.source] for j, lag in enumerate(lags)
    }
    for lag in (lags[j] for j in after_needs(list(needs), needs)):
        earlier, none = structure.rows_at(-lag.steps), np.zeros(table.n_rows, dtype=bool)
        inherited = found.get(lag.source, none)[earlier] & (earlier >= 0)
        for rows in ranks < lag.steps, earlier < 0, inherited:
            if rows.any() and table.missing[lag.name][rows].all():
                found[lag.name] = found.get(lag.name, none) | rows
    return found
