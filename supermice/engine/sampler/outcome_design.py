"""The design of the outcome model, for the current values and for candidates in their place."""

import ast
from collections.abc import Callable, Hashable
from contextlib import suppress

import numpy as np
import patsy

from supermice.arrays import Floats, Ints
from supermice.engine.sampler.design import KEEP_ROWS, FormulaData, compile_terms
from supermice.engine.sampler.likelihoods import Terms
from supermice.engine.sampler.passive import descendants, trial_state
from supermice.engine.sampler.state import State
from supermice.engine.spec.plan import Outcome, Plan
from supermice.engine.substantive import Substantive
from supermice.exceptions import SettingError
from supermice.formula import Expression, columns_in, parse, syntax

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


class _Constants(ast.NodeTransformer):
    """Put a number in the place of each summary of a column, as in ``x - x.mean()``."""

    def __init__(self, state: State, analysis: Substantive) -> None:
        self._state, self._names = state, analysis.names

    def visit_Call(self, node: ast.Call) -> ast.AST:
        code = ast.unparse(node)
        columns = tuple(columns_in([code], self._state.table.columns))
        with suppress(SettingError), np.errstate(all="ignore"):
            result = self._state.evaluate(Expression(code, columns, self._names))
            if columns and len(result) == 1 and result.dtype.kind in "fiu":
                return ast.UnaryOp(ast.UAdd(), ast.Constant(result.item()))
        return self.generic_visit(node)


def _compile(state: State, analysis: Substantive) -> tuple[FormulaData, patsy.DesignInfo]:
    """Compile the right of the formula, with its summaries of columns held at today's values."""
    constants = _Constants(state, analysis)

    def fixed(factor: patsy.EvalFactor) -> patsy.EvalFactor:
        return patsy.EvalFactor(ast.unparse(constants.visit(syntax(factor.code))))

    terms = [patsy.Term(map(fixed, term.factors)) for term in parse(analysis.formula).rhs_termlist]
    data = FormulaData(state.table, terms)
    return data, compile_terms(terms, data(state.values.__getitem__), analysis.names)


def is_rowwise(state: State, analysis: Substantive) -> bool:
    """Say whether the terms in incomplete columns can be computed for any rows, as candidates need.

    Ranks and lags cannot.
    """
    rows = np.arange(min(state.table.n_rows, 400))
    try:
        data, info = _compile(state, analysis)
        moving = [term for term in info.terms if state.table.missing.keys() & data.reads[term]]
        if not moving:
            return True
        info = info.subset(moving)

        def build(at: Ints) -> Floats:
            values = data(lambda name: state.values[name][at])
            return np.asarray(patsy.build_design_matrices([info], values, KEEP_ROWS)[0])

        with np.errstate(all="ignore"):
            return np.allclose(build(rows)[::-2], build(rows[::-2]), equal_nan=True)
    except (SettingError, patsy.PatsyError):
        return False


class OutcomeDesign:
    """An intercept, the analysis formula's terms, and a curve in each continuous covariate.

    The curves leave room for what the formula may have omitted. One basis serves all chains.
    """

    def __init__(self, plan: Plan, outcome: Outcome) -> None:
        table, self._derived = plan.table, plan.derived
        state = trial_state(table, plan.derived)
        self._data, info = _compile(state, outcome.analysis)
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
