"""One chain that runs before the others: it burns in, and the methods are tuned on its values.

The other chains start where it ends. They have no start to forget, and need only move apart: what
they still share after k cycles is of the order of the 2k-th power of one cycle's autocorrelation.

Compatible updates learn from their own imputed values, so their autocorrelation is high. Each chain
therefore parts from the pilot by a cycle of ordinary updates, and fits its outcome models afresh.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from supermice.engine.sampler.chain import (
    PILOT,
    PILOT_STREAM,
    Chain,
    Transition,
    cycle_streams,
    stream,
)
from supermice.engine.sampler.fitting import Tuned
from supermice.engine.sampler.state import Checkpoint
from supermice.engine.sampler.updates import Update
from supermice.engine.spec.steps import without_delta
from supermice.engine.workers import Tick, Workers

#: The pilot's cycles of ordinary updates, and of compatible ones.
PILOT_CYCLES = 6
#: To tune a column takes about as long as this many updates.
_TUNING_COST = 10


def needs_pilot(transition: Transition) -> bool:
    """Say whether any method is tuned, or any column has a mixed model."""
    steps = [update.step for update in transition.updates]
    return any(part.method.is_tuned or step.is_grouped for step in steps for part in step.parts)


@dataclass(frozen=True)
class _Stage:
    """Some updates, which are tuned and then run for some cycles."""

    updates: tuple[Update, ...]
    cycles: int


def _stages(transition: Transition) -> list[_Stage]:
    """Tune on the starting values and, if a model learns from imputed ones, after a burn-in."""
    stages = [_Stage(transition.updates, 0)]
    if transition.opening or _learns_from_imputed(transition):
        stages.insert(0, _Stage(transition.updates, PILOT_CYCLES))
    elif any(update.step.context for update in transition.updates):
        stages.insert(0, _Stage(transition.updates, PILOT_CYCLES // 2))
    if transition.opening:
        exact = transition.opens_exactly
        stages.insert(0, _Stage(transition.opening[0], 1 if exact else PILOT_CYCLES // 2))
    return stages


def run_pilot(transition: Transition, seed: int, workers: Workers) -> tuple[Transition, Checkpoint]:
    """Give the transition with its methods tuned, and the state from which the chains start."""
    stages, state, count = _stages(transition), Checkpoint(), transition.opening_after_pilot
    opening: list[tuple[Update, ...]] = []
    workers.expect(sum(len(stage.updates) * (_TUNING_COST + stage.cycles) for stage in stages))
    for stage in stages:
        transition = replace(transition, updates=stage.updates, opening=())
        tasks = [(transition, seed, state, share) for share in workers.shares(len(stage.updates))]
        transition = _with_tuned(transition, workers.map(_tune, tasks))
        opening += [transition.updates] * (count - len(opening))
        state = workers.here(_burn_in, (transition, seed, state, stage.cycles))
    memory = replace(state.memory, cycles=0, estimates={})
    return replace(transition, opening=tuple(opening)), replace(state, memory=memory)


def _learns_from_imputed(transition: Transition) -> bool:
    """Say whether any model is fitted to imputed values."""
    missing = transition.table.missing
    return any(
        step.is_grouped or missing[name][part.training].any()
        for step in (update.step for update in transition.updates)
        for part in step.parts
        for name in missing.keys()
        & {step.name, *step.reads(transition.table, part.predictors.columns)}
    )


def _tune(
    transition: Transition, seed: int, state: Checkpoint, share: range, tick: Tick
) -> dict[int, list[Tuned]]:
    chain, found = Chain(transition, state, stream(seed, PILOT_STREAM)), {}
    for j in share:
        found[j] = chain.tune(
            transition.updates[j], stream(seed, PILOT_STREAM, state.memory.cycles, j, 0)
        )
        tick(_TUNING_COST)
    return found


def _burn_in(
    transition: Transition, seed: int, state: Checkpoint, cycles: int, tick: Tick
) -> Checkpoint:
    """Run with no ``delta``, so that a sensitivity analysis compares runs of the same models."""
    updates = tuple(
        replace(update, step=without_delta(update.step)) for update in transition.updates
    )
    chain = Chain(replace(transition, updates=updates), state, stream(seed, PILOT_STREAM))
    for cycle in range(state.memory.cycles, state.memory.cycles + cycles):
        for _ in chain.cycle(cycle_streams(seed, PILOT_STREAM, cycle), PILOT):
            tick(1)
    return chain.state.checkpoint()


def _with_tuned(transition: Transition, shares: Iterable[dict[int, list[Tuned]]]) -> Transition:
    updates = list(transition.updates)
    for j, tuned in (each for share in shares for each in share.items()):
        step = updates[j].step
        parts = (replace(part, tuned=own) for part, own in zip(step.parts, tuned, strict=True))
        updates[j] = replace(updates[j], step=replace(step, parts=tuple(parts)))
    return replace(transition, updates=tuple(updates))
