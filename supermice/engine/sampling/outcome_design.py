"""The design of the outcome model, for the current values and for candidates in their place."""

from collections.abc import Callable, Hashable

import numpy as np
import patsy

from supermice.arrays import Floats, Ints
from supermice.engine.sampling.design import KEEP_ROWS, FormulaData, compile_terms
from supermice.engine.sampling.likelihoods import Terms
from supermice.engine.sampling.passive import descendants, trial_state
from supermice.engine.sampling.state import State
from supermice.engine.spec.plan import Outcome, Plan
from supermice.formulas import parse

#: Ridge penalties on the intercept, the formula's standardised columns and the added ones. They
#: matter only under separation or collinearity.
_PENALTIES = (1e-8, 0.1, 1.0)
_ROWS_PER_CURVE = 60


class _Curve:
    """What a bend and an S-shape add to a straight line. Both end in straight lines themselves."""

    def __init__(self, x: Floats) -> None:
        self._centre, self._unit = x.mean(), x.std()
        triangle = np.linalg.qr(self._basis(x).T, mode="r")
        self._rotation = np.linalg.inv(triangle)[:, 2:].T * np.sqrt(len(x))

    def _basis(self, x: Floats) -> Floats:
        z = (x - self._centre) / self._unit
        bend = np.sqrt(z * z + 6)
        return np.array([np.ones(len(z)), z, bend, z / bend])

    def __call__(self, x: Floats) -> Floats:
        return self._rotation @ self._basis(x)


class OutcomeDesign:
    """An intercept, the analysis formula's terms, and a curve in each continuous covariate.

    The curves leave room for what the formula may have omitted. One basis serves all chains.
    """

    def __init__(self, plan: Plan, outcome: Outcome) -> None:
        table, self._derived = plan.table, plan.derived
        state = trial_state(table, plan.derived)
        terms = parse(outcome.analysis.formula).rhs_termlist
        self._data = FormulaData(table, terms)
        data = self._data(state.values.__getitem__)
        info = compile_terms(terms, data, outcome.analysis.names)
        self._info = info.subset([term for term in info.terms if term.factors])
        self._ranges = {
            n: (state.values[n].min(), state.values[n].max()) for n in self._data.columns
        }
        self._curves: dict[Hashable, _Curve] = {}
        for name in outcome.covariates:
            x = state.values[name][outcome.rows]
            room = _ROWS_PER_CURVE * (len(self._curves) + 1) <= outcome.size
            if room and table.columns[name].kind == "numeric" and len(np.unique(x)) > 5:
                self._curves[name] = _Curve(x)
        self._subsets: dict[Hashable, tuple[patsy.DesignInfo, Ints]] = {}
        own = self._build(self._info, state.values.__getitem__)[:, outcome.rows]
        own = own[:, np.isfinite(own).all(axis=0)]
        self._centre = own.mean(axis=1, keepdims=True)
        self._unit = np.where(np.ptp(own, axis=1) > 0, own.std(axis=1), 1)[:, None]

    def terms(self, n_auxiliaries: int, plain: bool) -> Terms:
        """Describe the design, followed by the columns of auxiliary variables."""
        first = 1 + len(self._centre)
        curves = [first + 2 * i + np.arange(2) for i in range(len(self._curves))]
        counts = [1, len(self._centre), 2 * len(curves) + n_auxiliaries]
        return Terms(np.repeat(_PENALTIES, counts), curves, first + 2 * len(curves), plain)

    def _build(self, info: patsy.DesignInfo, values: Callable[[Hashable], Floats]) -> Floats:
        def build(values: Callable[[Hashable], Floats]) -> Floats:
            data = self._data(values, info.terms)
            with np.errstate(all="ignore"):
                return np.asarray(patsy.build_design_matrices([info], data, KEEP_ROWS)[0]).T

        try:
            return build(values)
        except patsy.PatsyError:  # A B-spline is not defined beyond its knots.
            return build(lambda name: np.clip(values(name), *self._ranges[name]))

    def current(self, state: State) -> Floats:
        """Give the design of all the rows, as ``(columns, rows)``."""
        own = (self._build(self._info, state.values.__getitem__) - self._centre) / self._unit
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
        if name not in self._subsets:
            terms = [term for term in self._info.terms if changed.keys() & self._data.reads[term]]
            spans = [self._info.term_slices[term] for term in terms]
            own = np.concatenate([np.arange(span.start, span.stop) for span in spans])
            self._subsets[name] = self._info.subset(terms), own
        info, own = self._subsets[name]
        columns = [1 + own]
        blocks = [(self._build(info, values) - self._centre[own]) / self._unit[own]]
        for i, (other, curve) in enumerate(self._curves.items()):
            if other in changed:
                columns.append(1 + len(self._centre) + 2 * i + np.arange(2))
                blocks.append(curve(changed[other]))
        return np.concatenate(columns), np.vstack(blocks).reshape(-1, *candidates.shape)
