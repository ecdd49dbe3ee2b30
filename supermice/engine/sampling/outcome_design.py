"""The design of the outcome model, for the current values and for candidates in their place."""

from collections.abc import Callable, Hashable

import numpy as np
import patsy

from supermice.arrays import Floats, Ints
from supermice.engine.sampling.design import KEEP_ROWS, FormulaData, compile_terms
from supermice.engine.sampling.passive import descendants, trial_state
from supermice.engine.sampling.state import State
from supermice.engine.spec.plan import Outcome, Plan
from supermice.formulas import parse

#: Ridge penalties on standardised columns: nearly none for the analysis model's own terms.
_OWN_PENALTY, _ADDED_PENALTY = 0.01, 4.0
_ROWS_PER_CURVE = 60


class _Curve:
    """What a natural cubic spline with four knots adds to a straight line, standardised."""

    def __init__(self, x: Floats, knots: Floats) -> None:
        self._centre, self._unit = x.mean(), x.std()
        self._knots = (knots - self._centre) / self._unit
        _, triangle = np.linalg.qr(self._basis(x).T)
        self._rotation = np.linalg.inv(triangle)[:, 2:].T * np.sqrt(len(x))

    def _basis(self, x: Floats) -> Floats:
        z = (x - self._centre) / self._unit
        hinges = np.maximum(z - self._knots[:, None], 0)
        cubes = hinges * hinges * hinges
        slopes = (cubes[:3] - cubes[3]) / (self._knots[3] - self._knots[:3, None])
        return np.vstack([np.ones(len(z)), z, slopes[:2] - slopes[2]])

    def __call__(self, x: Floats) -> Floats:
        return self._rotation @ self._basis(x)


class OutcomeDesign:
    """An intercept, the analysis formula's terms, and a curve in each continuous covariate.

    The curves leave room for what the formula may have omitted. One basis serves all chains.

    Attributes
    ----------
    penalty : ndarray
        The ridge penalty of each column.
    """

    def __init__(self, plan: Plan, outcome: Outcome) -> None:
        table, self._derived = plan.table, plan.derived
        state = trial_state(table, plan.derived)
        terms = parse(outcome.analysis.formula).rhs_termlist
        self._data = FormulaData(table, terms)
        self._info = compile_terms(
            terms, self._data(state.values.__getitem__), outcome.analysis.names
        )
        self._terms = [term for term in self._info.terms if term.factors]
        self._ranges = {
            n: (state.values[n].min(), state.values[n].max()) for n in self._data.columns
        }
        self._curves = {}
        for name in outcome.covariates:
            x = state.values[name][outcome.rows]
            knots = np.quantile(x, [0.05, 0.35, 0.65, 0.95])
            room = _ROWS_PER_CURVE * (len(self._curves) + 1) <= outcome.size
            smooth = len(np.unique(x[:500])) > 5 and np.diff(knots).all()
            if room and smooth and table.columns[name].kind == "numeric":
                self._curves[name] = _Curve(x, knots)
        own = self._build(self._terms, state.values.__getitem__)[:, outcome.rows]
        own = own[:, np.isfinite(own).all(axis=0)]
        self._centre = own.mean(axis=1, keepdims=True)
        self._unit = np.where(np.ptp(own, axis=1) > 0, own.std(axis=1), 1)[:, None]
        added = np.full(2 * len(self._curves), _ADDED_PENALTY)
        self.penalty = np.r_[1e-8, np.full(len(own), _OWN_PENALTY), added]

    def _build(self, terms: list[patsy.Term], values: Callable[[Hashable], Floats]) -> Floats:
        if not terms:
            return np.empty((0, len(values(next(iter(self._curves))))))
        info = self._info.subset(terms)

        def build(values: Callable[[Hashable], Floats]) -> Floats:
            data = self._data(values, terms)
            with np.errstate(all="ignore"):
                return np.asarray(patsy.build_design_matrices([info], data, KEEP_ROWS)[0]).T

        try:
            return build(values)
        except patsy.PatsyError:  # A B-spline is not defined beyond its knots.
            return build(lambda name: np.clip(values(name), *self._ranges[name]))

    def current(self, state: State) -> Floats:
        """Give the design of all the rows, as ``(columns, rows)``."""
        own = (self._build(self._terms, state.values.__getitem__) - self._centre) / self._unit
        curves = [curve(state.values[name]) for name, curve in self._curves.items()]
        return np.vstack([np.ones(state.table.n_rows), own, *curves])

    def tried(
        self, state: State, name: Hashable, rows: Ints, candidates: Floats
    ) -> tuple[Ints, Floats]:
        """Give the columns that depend on `name`, and their values, ``(columns, rows, size)``."""
        table, repeated = state.table, np.repeat(rows, candidates.shape[1])
        changed = {name: candidates.ravel()}

        def values(other: Hashable) -> Floats:
            return changed[other] if other in changed else state.values[other][repeated]

        for other in descendants([name], self._derived):
            if other in table.missing:
                with np.errstate(all="ignore"):
                    result = self._derived[other](lambda n: table.columns[n].view(values(n)))
                computed = table.columns[other].encode(result)
                changed[other] = np.where(table.missing[other][repeated], computed, values(other))
        terms = [term for term in self._terms if changed.keys() & self._data.reads[term]]
        first = len(self._info.column_names) - len(self._centre)
        spans = [self._info.term_slices[term] for term in terms]
        own = np.concatenate([np.arange(span.start, span.stop) for span in spans]) - first
        columns, blocks = (
            [1 + own],
            [(self._build(terms, values) - self._centre[own]) / self._unit[own]],
        )
        for i, (other, curve) in enumerate(self._curves.items()):
            if other in changed:
                columns.append(1 + len(self._centre) + 2 * i + np.arange(2))
                blocks.append(curve(changed[other]))
        return np.concatenate(columns), np.vstack(blocks).reshape(-1, *candidates.shape)
