"""The regression of one outcome, and its draws while one covariate is updated."""

from collections.abc import Callable, Collection, Hashable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from supermice.arrays import Bools, Floats, Ints, copy_numbers
from supermice.engine.sampler.state import State, narrowed
from supermice.engine.smcfcs.design import OutcomeDesign
from supermice.engine.smcfcs.effects import DrawnEffects, Intercepts, RandomEffects
from supermice.engine.smcfcs.estimators import Estimator
from supermice.engine.smcfcs.hazards import MatchedSets
from supermice.engine.smcfcs.outcome_model import OutcomeModel
from supermice.engine.spec.context import ClusterLevel
from supermice.engine.spec.terms import DesignTerm
from supermice.methods.scales import scale_for
from supermice.multilevel.structure import Groups

#: The complete rows start the outcome model only if there are this many for each coefficient.
_ROWS_PER_COEFFICIENT = 10


class Tried(NamedTuple):
    """What candidates make of an equation, in a row for each of theirs.

    That is their own row, or a wave that has them as a lag, or -1 if that wave is absent.

    Attributes
    ----------
    values : ndarray
        Those of the design `columns`, as ``(columns, rows, size)``.
    response : mapping
        The entries that they change, as ``(rows, size)``.
    """

    rows: Ints
    columns: Ints
    values: Floats
    response: Mapping[str, Floats]

    @property
    def defined(self) -> Bools:
        """Flag the candidates at which every term has a value."""
        return np.asarray(np.isfinite(self.values).all(axis=0))

    def only(self, keep: Bools) -> "Tried":
        response = {role: own[keep] for role, own in self.response.items()}
        return Tried(self.rows[keep], self.columns, self.values[:, keep], response)


@dataclass(frozen=True, eq=False)
class Equation:
    """One factor of the outcomes' joint likelihood.

    Attributes
    ----------
    response : mapping
        The term that gives each entry of the `OutcomeArrays`.
    known : array of bool
        The rows in which the outcome bears on the covariates.
    complete : array of bool
        The rows in which every covariate is observed.
    effects : RandomEffects, optional
    estimators : tuple
        The analyses' own, where they are linear, generalized linear or quantile regressions.
    """

    model: OutcomeModel
    response: Mapping[str, DesignTerm]
    design: OutcomeDesign
    known: Bools
    complete: Bools
    effects: RandomEffects | None
    estimators: tuple[Estimator, ...]

    def tried(
        self, state: State, rows: Ints, changed: Mapping[Hashable, Floats], size: int
    ) -> Tried:
        """Give what `changed` values make of it. `rows` has each row `size` times running."""
        columns, built = self.design.with_values(state, rows, changed)
        values, shape = state.values_with(rows, changed), (len(rows) // size, size)
        response = {
            role: term(values, rows).reshape(shape)
            for role, term in self.response.items()
            if role != "cause" and changed.keys() & term.columns
        }
        return Tried(rows[::size], columns, built.reshape(len(columns), *shape), response)


def _apart(strata: Floats, rows: Ints) -> Floats:
    """Give the strata of resampled `rows`. If they are repeated whole, each copy is a stratum."""
    are_whole = Groups.of("", strata[rows]).refines(Groups.of("", np.bincount(rows)[rows]))
    # The first copy keeps its code, by which a candidate's row finds its baseline hazard.
    return strata[rows] + are_whole * copy_numbers(rows) * (np.nanmax(strata) + 1)


class EquationSampler:
    """An equation at the current values, with auxiliary columns after its own.

    Parameters
    ----------
    key : hashable
        Under which its estimate is kept in the chain's memory.
    first : bool
        True in a chain's first compatible update. All its imputations are then ordinary ones, which
        understate curves and interactions. The model starts from the complete rows, and keeps to
        the analysis model.

    Attributes
    ----------
    design : ndarray
        ``(columns, rows of the table)``.
    rows : ndarray
        Those from which it learns.
    """

    def __init__(
        self, equation: Equation, state: State, auxiliaries: Floats, key: Hashable, first: bool
    ) -> None:
        self.equation, self._estimates, self._key = equation, state.memory.estimates, key
        self._positions, self._slopes = state.memory.positions, dict[int, Floats]()
        self._intercepts: Intercepts | None = None
        # The last column holds the groups' effects, if there are any.
        others = [*auxiliaries.T, *np.zeros((1 if equation.effects else 0, state.table.n_rows))]
        self.design = np.vstack([equation.design.current(state), *others])
        self._design_prior = equation.design.design_prior(len(others), first)
        self.response = {
            role: term(state.values.__getitem__)[0].copy()
            for role, term in equation.response.items()
        }
        self.known = equation.known & np.isfinite([*self.response.values()]).all(axis=0)
        # A term may not be defined yet, such as the logarithm of a negative ordinary draw.
        defined = np.isfinite(self.design)
        self.design[~defined] = 0
        usable = np.flatnonzero(self.known & state.table.learn & defined.all(axis=0))
        y, self._usable, self._counts = self.response["y"], usable, state.counts
        self.rows = self._next_rows = narrowed(usable, state.resampled(usable), y)
        if first:
            complete = self.rows[equation.complete[self.rows]]
            least = _ROWS_PER_COEFFICIENT * len(self.design)
            self._next_rows = narrowed(self.rows, complete, y, least)

    def _mixed_outcome(self, response: Mapping[str, Floats]) -> Floats:
        """Give the outcome as its linear mixed model takes it."""
        y, now, effects = response["y"], self.response["y"], self.equation.effects
        if effects and effects.logged:
            y = scale_for("log", now[now >= 0])(y)
        return y - response.get("offset", 0)

    def draw_effects(self, rng: Generator, moving: Collection[int] = ()) -> DrawnEffects:
        """Draw the mixed model of the outcome."""
        effects, y = self.equation.effects, self._mixed_outcome(self.response)
        assert effects is not None
        seen = np.zeros(len(y), dtype=bool)
        seen[self._usable] = True
        last = self._positions.get(self._key)
        design, n_analyzed = self.design[:-1], self.equation.design.n_analyzed
        drawn = DrawnEffects(effects, y, seen, design, n_analyzed, moving, last, self._counts, rng)
        self._positions[self._key] = drawn.position
        return drawn

    def group_weigher(
        self, level: ClusterLevel, moving: Collection[int], rng: Generator
    ) -> Callable[[Tried], Floats]:
        """Draw a model that gives each row its group's log likelihood, at one candidate a group."""
        if isinstance(self.equation.model, MatchedSets):
            self.draw_model(rng)
            return partial(self._sets_log_likelihood, level.factor)
        assert level.nested is not None
        log = self.draw_effects(rng, moving).group_log_likelihood(level.nested)
        return partial(self._mixed_log_likelihood, log)

    def _mixed_log_likelihood(self, log: Callable[..., Floats], tried: Tried) -> Floats:
        rows, columns, n_rows = tried.rows, tried.columns, len(self.known)
        change = np.zeros((len(columns), n_rows))
        change[:, rows] = np.nan_to_num(tried.values[..., 0]) - self.design[np.ix_(columns, rows)]
        moved = {role: own.copy() for role, own in self.response.items()}
        for role, own in tried.response.items():
            moved[role][rows] = np.where(self.known[rows], own[:, 0], moved[role][rows])
        shift = np.nan_to_num(self._mixed_outcome(moved) - self._mixed_outcome(self.response))
        after, before = (own.get("log_jacobian", 0 * shift) for own in (moved, self.response))
        jacobian = np.where(self.known, after - before, 0)
        return log(columns, change, shift, jacobian)

    def _sets_log_likelihood(self, groups: Groups, tried: Tried) -> Floats:
        model, log = self.equation.model, np.zeros(len(self.known))
        assert isinstance(model, MatchedSets)
        tried = tried.only(self.known[tried.rows] & tried.defined[:, 0])
        if not len(tried.rows):
            return log
        response = {role: own[:, 0] for role, own in self.response_at(tried).items()}
        eta = self.linear(self._likelihood.coefficients, tried)[0, :, 0]
        log[tried.rows] = model.conditional_log(response, eta)
        return groups.means(log) * groups.sizes[groups.codes]

    def draw_model(self, rng: Generator) -> None:
        """Draw the groups' effects if there are any, and then the parameters."""
        equation, response = self.equation, self.response
        rows, self._next_rows = self._next_rows, self.rows
        if equation.effects is not None:
            drawn = self.draw_effects(rng)
            self.design[-1], self._slopes = drawn.total, drawn.slopes
            self._intercepts = drawn.intercepts
        D, near = self.design[:, rows].T, self._estimates.get(self._key)
        learned = {role: values[rows] for role, values in response.items()}
        if "strata" in learned and self._counts is not None:
            learned["strata"] = _apart(response["strata"], rows)
        self._likelihood = equation.model.draw(learned, D, self._design_prior, near, rng)
        self._estimates[self._key] = self._likelihood.mode

    def linear(self, coefficients: Floats, tried: Tried) -> Floats:
        """Give linear predictors at the candidates, as ``(predictors, rows, size)``."""
        others = self.design[:, tried.rows]
        others[tried.columns] = 0
        own = np.tensordot(coefficients[:, tried.columns], tried.values, 1)
        if self._intercepts is not None:
            shift = self._effects_shift(tried.rows, tried.columns, self._change(tried))
            own += coefficients[:, -1, None, None] * shift
        return own + (coefficients @ others)[:, :, None]

    def _change(self, tried: Tried) -> Floats:
        """Give what the candidates add to their columns of the design."""
        return tried.values - self.design[np.ix_(tried.columns, tried.rows)][..., None]

    def response_at(self, tried: Tried) -> dict[str, Floats]:
        """Give the entries of the response at the candidates."""
        current = {role: own[tried.rows, None] for role, own in self.response.items()}
        return {**current, **tried.response}

    def log_likelihood(self, candidates: Tried) -> Floats:
        """Weigh candidates.

        A row whose outcome is unknown, or impossible under every candidate, gets no weight from it.
        """
        rows, columns, _, moved = candidates
        eta = self.linear(self._likelihood.coefficients, candidates)
        response = self.response_at(candidates)
        log = self._likelihood.log(response, eta) + moved.get("log_jacobian", 0)
        log[np.isnan(log)] = -np.inf
        log[~(self.known[rows] & np.isfinite(log.max(axis=1)))] = 0
        if self._intercepts is not None:
            log += self._intercepts.log_density(rows, columns, self._change(candidates))
        return np.where(rows[:, None] < 0, 0, log)

    def write(self, tried: Tried, picked: Ints) -> None:
        """Take up each row's `picked` candidate."""
        at = np.flatnonzero(tried.rows >= 0)
        rows, columns, values = tried.rows[at], tried.columns, tried.values[:, at, picked[at]]
        for role, own in tried.response.items():
            self.response[role][rows] = own[at, picked[at]]
        if self._intercepts is not None:
            change = values - self.design[np.ix_(columns, rows)]
            self._intercepts.move(rows, columns, change)
            self.design[-1, rows] += self._effects_shift(rows, columns, change[..., None])[:, 0]
        self.design[np.ix_(columns, rows)] = values

    def _effects_shift(self, rows: Ints, columns: Ints, change: Floats) -> Floats:
        """Give what a `change` of some columns adds to the groups' effects, by their slopes."""
        own = (j for j, column in enumerate(columns) if column in self._slopes)
        parts = (self._slopes[columns[j]][rows, None] * change[j] for j in own)
        return sum(parts, np.zeros(change.shape[1:]))
