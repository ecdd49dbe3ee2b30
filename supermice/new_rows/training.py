"""Run chains on a frame, and keep each one's drawn model of every column."""

from collections import Counter
from collections.abc import Collection, Hashable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.random import Generator

from supermice.arrays import Floats
from supermice.columns.cells import blank_in
from supermice.data import MICEData
from supermice.engine.plan.plan import Plan
from supermice.engine.record.notices import warn_of_fallbacks
from supermice.engine.run import Run
from supermice.engine.sampler.chain import Chain, Transition, cycle_streams, stream
from supermice.engine.sampler.drawing import Sampler
from supermice.engine.sampler.fitting import Fitted, main_fit
from supermice.engine.sampler.state import Checkpoint
from supermice.engine.spec.steps import Step
from supermice.engine.workers import Tick, Workers
from supermice.multilevel.structure import Groups
from supermice.numerics.regression import regress


@dataclass(frozen=True, eq=False)
class GroupModel:
    """A column's context for a new row: a line in its predictors, plus what its group adds.

    Attributes
    ----------
    slopes, offsets : ndarray
        ``(context's predictors, predictors)`` and ``(context's predictors, groups)``.
    """

    slopes: Floats
    offsets: Floats


@dataclass(frozen=True, eq=False)
class ColumnModel:
    """One chain's draw for one column: a fit for each set of predictors that a row may lack.

    Attributes
    ----------
    values : ndarray, optional
        Each group's value, if the column is constant within groups.
    silences : list of float
        As in `Sampler`.
    """

    fits: list[Fitted]
    context: GroupModel | None
    values: Floats | None
    silences: list[float]


def with_probes(frame: pd.DataFrame, groups: Collection[Hashable]) -> pd.DataFrame:
    """Add a row that lacks every column, and for each column the fullest row without it.

    The plan then has the models for any row, and no other use for these.
    """
    n, width = frame.shape
    fullest = int(frame.notna().sum(axis=1).to_numpy().argmax())
    longer = frame.iloc[np.r_[np.arange(n), np.full(width + 1, fullest)]].reset_index(drop=True)
    for j, name in enumerate(longer.columns):
        if name not in groups:
            blank_in(longer, name, np.array([n + j, n + width]))
    return longer


def train(
    frame: pd.DataFrame, count: int, n_iter: int | None, n_jobs: int | None, **settings: Any
) -> tuple[Plan, list[Mapping[Hashable, ColumnModel]]]:
    """Give the plan, and each of `count` chains' models. `settings` are those of `MICEData`."""
    longer = with_probes(frame, settings["groups"])
    data = MICEData(longer, ignore=np.arange(len(longer)) >= len(frame), **settings)
    run = data._run((), n_iter)
    with Workers(n_jobs, False) as workers:
        transition, start = run.start(workers)
        table, updates = transition.table, transition.updates
        moving = tuple(u for u in updates if (table.missing[u.step.name] & table.learn).any())
        starts = {
            number: Chain(transition, start, stream(run.seed, number)).state.checkpoint()
            for number in range(count)
        }
        ends = run.to_the_end(replace(transition, updates=moving), starts, workers)
        # The probes are not drawn, so the rules that they break say nothing.
        warn_of_fallbacks(sum((Counter(end.memory.events) for end in ends.checkpoints), Counter()))
        tasks = [(run, transition, end, number) for number, end in enumerate(ends.checkpoints)]
        return run.plan, list(workers.map(_models, tasks))


def _models(
    run: Run, transition: Transition, end: Checkpoint, number: int, tick: Tick
) -> dict[Hashable, ColumnModel]:
    chain, models = Chain(transition, end, stream(run.seed, number)), {}
    streams = cycle_streams(run.seed, number, end.memory.cycles)
    for update, rng in zip(transition.updates, streams, strict=False):
        step = update.step
        # A group's trait that training never lacked has no row to draw, and needs its model too.
        parts = tuple(
            part if len(part.rows) else replace(part, rows=step.rows) for part in step.parts
        )
        fits = chain.fit(replace(update, step=replace(step, parts=parts)), rng)
        learned = step.rows[transition.table.learn[step.rows]]
        trained = Sampler(chain.state, chain.designs, step, replace(main_fit(fits), rows=learned))
        silences = trained.silences if len(learned) else []
        fits = [replace(f, rows=f.rows[:0].copy(), training=f.training[:0].copy()) for f in fits]
        unit = run.plan.grouping.nested[0] if run.plan.grouping else None
        context = _group_model(chain, step, unit, rng) if step.context and unit else None
        values = chain.state.values[step.name][step.level.sources] if step.level else None
        models[step.name] = ColumnModel(fits, context, values, silences)
    return models


def _group_model(chain: Chain, step: Step, unit: Groups, rng: Generator) -> GroupModel:
    """Split the context's predictors into a line and each group's own level.

    The line has the slopes within groups and, for the groups' traits, those between them.
    """
    rows = np.flatnonzero(chain.state.table.learn)
    X, own = chain.designs[step.shared].matrix(rows), Groups("", unit.codes[rows])
    context = chain.designs.mixed_draws[step.name].predictors[:, rows]
    slopes = own.within_slopes(context.T, X).T
    offsets = np.array([own.group_means(row) for row in context - slopes @ X.T])
    traits = [j for j, x in enumerate(X.T) if not own.differ(x).any()]
    means = X[own.first_rows][:, traits]
    slopes[:, traits] = [regress(row, means, rng).estimate.slopes for row in offsets]
    return GroupModel(slopes, offsets - slopes[:, traits] @ means.T)
