"""Scale the imputed parts of a composition to what the observed ones leave of its total."""

import numpy as np

from supermice.arrays import Bools, Floats, Ints
from supermice.columns.lattice import lattice_places, lattice_step, steps_within
from supermice.engine.sampler.constraints import holds, limits
from supermice.engine.sampler.state import State
from supermice.engine.spec.settings import Composition
from supermice.engine.spec.table import Table
from supermice.exceptions import SettingError, report_fallback
from supermice.formula import Expression
from supermice.numerics.newton import bisect

#: The logarithm of a row's factor is looked for this far from 0, in so many steps.
_FARTHEST, _BISECTIONS = 60.0, 60


def _observed(table: Table, composition: Composition) -> tuple[Floats, Floats]:
    """Give the observed parts and totals."""
    total = composition.total
    parts = np.column_stack([table.values[name] for name in composition.parts])
    if isinstance(total, Expression):
        totals = table.evaluate(total, table.values.__getitem__).to_numpy(dtype=float)
    else:
        totals = np.full(len(parts), float(total))
    return parts, totals


def check_composition(table: Table, composition: Composition) -> None:
    """Refuse observed parts that are negative or that contradict their total."""
    parts, totals = _observed(table, composition)
    left = totals - np.nansum(parts, axis=1)
    slack = 0.02 * np.abs(totals)  # Published shares are rounded.
    wrong = (left < -slack) | ((left > slack) & ~np.isnan(parts).any(axis=1))
    wrong |= (parts < 0).any(axis=1)
    if wrong.any():
        raise SettingError(
            f"The observed values of {list(composition.parts)} are negative or do not fit their "
            f"total in {wrong.sum()} rows, first at index {table.index[wrong.argmax()]!r}."
        )


def close(state: State, composition: Composition) -> None:
    """Scale the imputed parts of each row so that the row adds up to its total."""
    parts, totals = _observed(state.table, composition)
    has_zero = (parts == 0).any()
    for j, (name, imputer) in enumerate(zip(composition.parts, composition.imputers, strict=True)):
        if imputer.where is not None:  # A skipped cell counts as given.
            skipped = np.isnan(parts[:, j]) & ~holds(state, imputer.where)
            parts[skipped, j] = state.values[name][skipped]
    left = totals - np.nansum(parts, axis=1)
    rows = np.flatnonzero(np.isnan(parts).any(axis=1) & ~np.isnan(left))
    missing, left = np.isnan(parts[rows]), np.maximum(left[rows], 0)
    drawn = np.column_stack([state.values[name][rows] for name in composition.parts])
    shares = np.maximum(drawn, 0) * missing
    shares = np.where(shares.any(axis=1, keepdims=True), shares, missing)
    given = np.unique(np.nan_to_num(np.r_[0, parts.ravel(), totals]))
    places = lattice_places(given)
    step = 0.0 if places is None else lattice_step(given)
    low, high = _limits(state, composition, rows, missing, step)
    if not has_zero:  # Rounding must not make the first zero.
        low = np.clip(low, np.minimum(step, left / missing.sum(axis=1))[:, None], high)
    held = np.array([own.delta is not None for own in composition.imputers])
    running = np.cumsum(_within_limits(shares, low, high, held, left), axis=1)
    running *= left[:, None] / (running[:, -1:] + 1e-300)
    amounts = np.diff(running, axis=1, prepend=0)
    if places is not None:
        amounts = (step * np.diff(np.rint(running / step), axis=1, prepend=0)).round(places)
    for name, amount, gap in zip(composition.parts, amounts.T, missing.T, strict=True):
        if gap.any():
            state.write(name, rows[gap], state.table.columns[name].snap(amount[gap]))


def _limits(
    state: State, composition: Composition, rows: Ints, missing: Bools, step: float
) -> tuple[Floats, Floats]:
    """Give each missing part's bounds as multiples of any `step`, and zeros for the others."""
    pairs = zip(composition.parts, composition.imputers, strict=True)
    bounds = np.array([limits(state, name, imputer, rows) for name, imputer in pairs])
    low, high = np.where(missing, np.maximum(bounds.transpose(1, 2, 0), 0), 0)
    if not step:
        return low, high
    first, last = steps_within(low, high, step)
    return first * step, last * step


def _within_limits(shares: Floats, low: Floats, high: Floats, held: Bools, left: Floats) -> Floats:
    """Stop each share at its limits, and scale the others further.

    A part that is `held` by a delta keeps its draw wherever the others can make up the total.
    """
    scaled = shares * (left / shares.sum(axis=1))[:, None]
    if not held.any() and ((low <= scaled) & (scaled <= high)).all():
        return shares
    # A hair's breadth keeps the last scaling from passing a bound.
    hair = np.minimum(1e-12 * left[:, None], (high - low) / 2)
    low, high, found = low + hair, high - hair, shares
    for fixed in [np.zeros_like(held), held][: 1 + held.any()]:
        kept = np.clip(shares, low, high)
        own = _scaled(shares + hair, np.where(fixed, kept, low), np.where(fixed, kept, high), left)
        fits = np.isclose(own.sum(axis=1), left, rtol=1e-9)
        if not (fixed.any() or fits.all()):
            report_fallback("a total left its parts no values within their bounds")
        found = np.where(fits[:, None], own, found)
    return found


def _scaled(shares: Floats, low: Floats, high: Floats, left: Floats) -> Floats:
    """Multiply each row by the factor at which, within limits, it comes nearest to a total."""

    def at(logs: Floats) -> Floats:
        return np.clip(shares * np.exp(logs)[:, None], low, high)

    ends = np.full(len(left), _FARTHEST)
    return at(bisect(lambda logs: left - at(logs).sum(axis=1), -ends, ends, _BISECTIONS)[0])
