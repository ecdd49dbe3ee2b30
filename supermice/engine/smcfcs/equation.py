"""The regression of one outcome, and its draws while one covariate is updated."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from supermice.arrays import Bools, Floats, Ints
from supermice.engine.sampler.state import State
from supermice.engine.smcfcs.design import OutcomeDesign
from supermice.engine.smcfcs.outcome_model import OutcomeModel
from supermice.engine.spec.terms import Term
from supermice.methods.cluster_effects import draw_mean_effects

#: The complete rows start the outcome model only if there are this many for each coefficient.
_ROWS_PER_COEFFICIENT = 10


@dataclass(frozen=True, eq=False)
class Equation:
    """One factor of the outcomes' joint likelihood.

    Attributes
    ----------
    response : mapping
        The term that gives each entry of a `Response`.
    known : array of bool
        The rows in which the outcome bears on the covariates.
    complete : array of bool
        The rows in which every covariate is observed.
    clusters : ndarray, optional
        The codes of clusters that get a random intercept.
    """

    model: OutcomeModel
    response: Mapping[str, Term]
    design: OutcomeDesign
    known: Bools
    complete: Bools
    clusters: Floats | None = None


class EquationSampler:
    """An equation at the current values, with auxiliary columns after its own.

    Parameters
    ----------
    key : hashable
        Under which its estimate is kept in the chain's memory.
    first : bool
        True while the imputations are the ordinary ones, which understate curves and interactions.
        The model then starts from the complete rows, and keeps to the analysis model.
    """

    def __init__(
        self, equation: Equation, state: State, auxiliaries: Floats, key: Hashable, first: bool
    ) -> None:
        self._equation, self._estimates, self._key = equation, state.memory.estimates, key
        self._design = np.vstack([equation.design.current(state), auxiliaries.T])
        self._layout = equation.design.layout(auxiliaries.shape[1], first)
        self._response = {
            role: term(state.values.__getitem__)[0] for role, term in equation.response.items()
        }
        self._offset = self._response.get("offset", np.zeros(state.table.n_rows))
        self._known = equation.known & np.isfinite([*self._response.values()]).all(axis=0)
        # A term may not be defined yet, such as the logarithm of a negative ordinary draw.
        defined = np.isfinite(self._design)
        self._design[~defined] = 0
        self._rows = np.flatnonzero(self._known & state.table.learn & defined.all(axis=0))
        complete = self._rows[equation.complete[self._rows]]
        enough = len(complete) >= _ROWS_PER_COEFFICIENT * len(self._design)
        self._next_rows = complete if first and enough else self._rows

    def draw_model(self, rng: Generator) -> None:
        """Draw the parameters, and the clusters' intercepts if there are any."""
        equation, response = self._equation, self._response
        rows, self._next_rows = self._next_rows, self._rows
        D, near = self._design[:, rows].T, self._estimates.get(self._key)
        if equation.clusters is not None:
            y = (response["y"] - self._offset)[rows]
            beta = np.linalg.lstsq(D, y, rcond=None)[0] if near is None else near
            effects = draw_mean_effects(y - D @ beta, equation.clusters[rows], rng)
            response["offset"] = self._offset + effects(equation.clusters)[:, 0]
        learnt = {role: values[rows] for role, values in response.items()}
        self._likelihood = equation.model.draw(learnt, D, self._layout, near, rng)
        self._estimates[self._key] = self._likelihood.mode

    def log_likelihood(self, rows: Ints, columns: Ints, tried: Floats) -> Floats:
        """Weigh candidates that give `columns` the values `tried`, ``(columns, rows, size)``.

        A row whose outcome is unknown, or impossible under every candidate, gets zeros.
        """
        coefficients, others = self._likelihood.coefficients, self._design[:, rows]
        others[columns] = 0
        eta = np.tensordot(coefficients[:, columns], tried, 1) + (coefficients @ others)[:, :, None]
        response = {role: values[rows, None] for role, values in self._response.items()}
        log = self._likelihood.log(response, eta)
        log[np.isnan(log)] = -np.inf
        log[~(self._known[rows] & np.isfinite(log.max(axis=1)))] = 0
        return log

    def write(self, rows: Ints, columns: Ints, values: Floats) -> None:
        """Take up the design columns of the candidates that were picked."""
        self._design[np.ix_(columns, rows)] = values
