"""Draw a column's mixed model, and keep each row's mean given the others up to date."""

from collections.abc import Callable, Collection, Iterator, Sequence

import numpy as np
from numpy.random import Generator

from supermice.arrays import Bools, Floats, Ints
from supermice.engine.sampler.state import State
from supermice.engine.spec.context import Context, RandomSlope
from supermice.multilevel.coefficients import MixedDesign
from supermice.multilevel.covariance import Covariance
from supermice.multilevel.dynamics import Dynamics, draw_dynamics
from supermice.multilevel.model import draw_mixed
from supermice.multilevel.structure import Structure
from supermice.multilevel.variances import Slope
from supermice.numerics.summaries import center_and_unit, effective_size, standardized

#: The effects of a crossed factor with fewer levels are hardly shrunk, and need no means.
_FEW_LEVELS = 15
#: With at most this many groups, their effects are drawn, however few rows each has.
_FEW_GROUPS = 20
#: A column is a spike if its squares are worth fewer equal rows than this.
_ROWS_OF_A_SPIKE = 10


def _is_a_spike(centered: Floats) -> bool:
    """Say whether a column stands out in only a few rows, as at the ends of a series.

    Those rows may all be missing, and nothing then limits its coefficient.
    """
    return not centered.any() or bool(effective_size(centered**2) < _ROWS_OF_A_SPIKE)


def mixed_design(
    structure: Structure,
    X: Floats,
    analyzed: Sequence[bool],
    shifts: Sequence[int] = (),
    plain: Collection[int] = (),
    lags_all: bool = True,
    decays: Sequence[float] = (),
) -> MixedDesign:
    """Give a constant and the columns of `X`, then the time and their means, lags and leads.

    `X` is ``(columns, rows of the structure)``. With the groups' means, a slope within groups is
    not pulled towards that between them (Mundlak 1978). The `plain` columns have none. Only the
    `analyzed` ones have lags and leads, unless it `lags_all`. They have a sum of all their lags
    too, for each of the `decays`.
    """
    unit, blocks = structure.nested[0], [np.ones(X.shape[1], np.float32), *X]
    shrunk = [False, *(not flag for flag in analyzed)]

    def add(values: Floats, is_shrunk: bool) -> bool:
        # The columns are standardized, so what varies less than this is rounding.
        if varies := bool(values.std() > 1e-9):
            blocks.append(standardized(values)[0].astype(np.float32))
            shrunk.append(is_shrunk)
        return varies

    if structure.times is not None:
        add(structure.times, False)
    lagged, unit_means = [], {}
    for j, x, used in ((j, X[j], analyzed[j]) for j in range(len(X)) if j not in plain):
        inner = x
        for factor in structure.nested if used else [unit]:
            means = factor.means(x)
            if factor.differ(inner).any() and add(means, True) and factor is unit:
                unit_means[1 + j] = len(blocks) - 1, float(means.std())
            inner = means
        if structure.times is not None and (used or lags_all) and structure.moves(x):
            centered = x - unit.means(x)
            lagged += [(centered, used)] * (not _is_a_spike(centered))
        for factor in structure.crossed if used else ():
            if factor.count >= _FEW_LEVELS:
                means = factor.means(x - unit.means(x))
                add(means, True)
                add(unit.means(means), True)
    for steps in shifts if structure.times is not None else ():
        places, found = structure.neighbors(steps)
        for x, _ in lagged:
            # The row itself predicts an absent wave, which would otherwise be an outlier.
            carried = x[places] @ (x * found) / (x**2 @ found + 1e-300)
            add(np.where(found, x[places], np.clip(carried, 0, 1) * x), True)
    for decay in decays if structure.is_long else ():
        for x in (x for x, used in lagged if used):
            add(structure.discounted(x, decay), True)
    factors = sorted(structure.crossed, key=lambda factor: factor.count)
    return MixedDesign(np.array(blocks, np.float32), np.array(shrunk), factors, unit_means)


def random_slopes(structure: Structure, terms: Sequence[RandomSlope], state: State) -> list[Slope]:
    """Evaluate the slopes, and add the units' trends."""
    slopes = []
    for level, term, joint, centered in terms:
        for values in term(state.values.__getitem__)[:, structure.rows]:
            center = structure.nested[level].means(values) if centered else 0
            slopes.append(Slope(level, standardized(values - center)[0], joint))
    return with_trend(structure, slopes)


def with_trend(structure: Structure, slopes: Sequence[Slope] = ()) -> list[Slope]:
    """Give each unit a trend of its own, in a panel of three waves or more."""
    if (trend := structure.trend()) is None:
        return list(slopes)
    others = (s for s in slopes if s.level or abs(s.values @ trend) < 0.999 * len(trend))
    return [Slope(0, trend), *others]


def _first_large(structure: Structure) -> int | None:
    """Give the first nested level whose groups are few beside their rows.

    Its effects must be drawn. The mean of a group's other rows falls as a row's own value rises, so
    a learner that can tell the groups apart would read the value from it.
    """
    large = (
        k
        for k, sizes in enumerate(structure.sizes)
        if len(sizes) <= max(2 * sizes.mean(), _FEW_GROUPS)
    )
    return next(large, None)


class MixedModelDraw:
    """A column's drawn mixed model, with a value in every row.

    The missing rows start from a joint draw given the observed ones. The column's method then
    replaces them, a turn at a time, each given the others: a Gibbs sweep that starts at its target.

    Parameters
    ----------
    matrix : callable
        Gives the predictors of some rows.
    known : array of bool
        The rows of the table whose current values are given.
    """

    def __init__(
        self,
        context: Context,
        state: State,
        matrix: Callable[[Ints], Floats],
        analyzed: Sequence[bool],
        plain: Collection[int],
        known: Bools,
        rng: Generator,
    ) -> None:
        self._context, self._state, structure = context, state, context.structure
        known, learn = known[structure.rows], state.table.learn[structure.rows]
        seen, y = known & learn, self._responses(structure.rows)
        self._center, self._unit = center_and_unit(y[:, seen])
        y = (y - self._center) / self._unit
        design = mixed_design(
            structure,
            matrix(structure.rows).T,
            analyzed,
            context.shifts,
            plain,
            context.lags_all,
            context.decays,
        )
        key, positions = (
            (context.name, len(design.columns), bool(known.all())),
            state.memory.positions,
        )
        slopes = random_slopes(structure, context.slopes, state)
        self._covariance: Callable[[Bools], Covariance | Dynamics]
        if context.own_lags:
            dynamics, positions[key] = draw_dynamics(
                y,
                known,
                learn,
                context.own_lags,
                design.with_first,
                structure,
                slopes,
                positions.get(key),
                rng,
                state.counts,
            )
            self._mean, self._covariance = np.zeros(y.shape), lambda _: dynamics
        else:
            y = np.where(known, y, 0)
            for _ in range(context.sweeps):
                drawn = draw_mixed(
                    y, seen, design, structure, slopes, positions.get(key), rng, counts=state.counts
                )
                positions[key] = drawn.position
            if (level := _first_large(structure)) is not None:
                drawn = drawn.with_effects(level, y, known, rng)
            self._mean, self._covariance = drawn.mean, drawn.covariance
        del design
        self._residuals = self._covariance(known).draw_unseen(y - self._mean, rng)
        covariance = self._covariance(np.ones(len(known), dtype=bool))
        self._precisions = covariance.precisions()
        self.predictors = np.zeros((context.width, state.table.n_rows))
        logs = -np.log(self._precisions) / 2
        logs -= logs.mean()
        if context.has_spread and not _is_a_spike(logs):
            # Rounding must not make a predictor of a constant.
            context.split(self.predictors)[1][structure.rows] = np.round(logs, 3)
        self._refresh(covariance)

    def _responses(self, rows: Ints) -> Floats:
        context = self._context
        values = self._state.per_unit(context.name, context.denominator, rows)
        if context.classes:
            return 1.0 * (np.array(context.classes)[:, None] == values)
        return context.scale(values)[None]

    def _refresh(self, covariance: Covariance | Dynamics) -> None:
        others = self._residuals - covariance.solve(self._residuals) / self._precisions
        means, _ = self._context.split(self.predictors)
        means[:, self._context.structure.rows] = self._mean + others

    def turns(self, rows: Ints) -> Iterator[Bools]:
        """Yield a mask for each turn of `rows`. Write its new values before taking the next."""
        structure = self._context.structure
        turns, wanted = (
            self._context.turns(self._state.table.n_rows),
            np.zeros(len(self.predictors[0]), bool),
        )
        wanted[rows] = True
        # The covariance takes the memory of five columns, so it is built again here.
        covariance = self._covariance(np.ones(len(structure.rows), dtype=bool))
        for turn in np.unique(turns[rows]):
            own = wanted & (turns == turn)
            yield own
            places = np.flatnonzero(own[structure.rows])
            y = (self._responses(structure.rows[places]) - self._center) / self._unit
            self._residuals[:, places] = y - self._mean[:, places]
            self._refresh(covariance)
