"""The design of an outcome model, for the current values and for candidates in their place."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from supermice.arrays import Floats, Ints
from supermice.engine.sampler.state import State
from supermice.engine.smcfcs.outcome_model import DesignPrior
from supermice.engine.spec.terms import ALL, DesignTerm, Values
from supermice.methods.scales import Scale
from supermice.numerics.summaries import center_and_unit

#: Prior precisions of the intercept, the formula's standardized columns and the added ones. They
#: matter only under separation or collinearity. An indicator is standardized too, unlike a
#: predictor of the column's own model, so that a rare level's effect is not shrunk.
_PRECISIONS = (1e-8, 0.1, 1.0)


@dataclass(frozen=True, eq=False)
class Curve(DesignTerm):
    """Two nonlinear basis functions, both linear in the tails."""

    scale: Scale
    center: float
    unit: float
    rotation: Floats

    @classmethod
    def of(cls, name: Hashable, scale: Scale, values: Floats) -> "Curve":
        x = scale(values)
        triangle = np.linalg.qr(_curve_basis((x - x.mean()) / x.std()).T, mode="r")
        rotation = np.linalg.inv(triangle)[:, 2:].T * np.sqrt(len(x))
        return cls(f"curve({name})", (name,), ("bend", "S"), scale, x.mean(), x.std(), rotation)

    def __call__(self, values: Values, rows: Ints | slice = ALL) -> Floats:
        x = self.scale(values(self.columns[0]))
        return self.rotation @ _curve_basis((x - self.center) / self.unit)


def _curve_basis(z: Floats) -> Floats:
    bend = np.sqrt(z * z + 6)
    return np.array([np.ones(len(z)), z, bend, z / bend])


class OutcomeDesign:
    """An intercept, the analyses' terms, and curves for what their formulas may have omitted.

    The columns are standardized once, in the rows `rows` of `state`, so all chains share a basis.
    """

    def __init__(
        self, terms: Sequence[DesignTerm], curves: Sequence[Curve], state: State, rows: Ints
    ) -> None:
        self._terms = [*terms, *curves]
        edges = np.cumsum([1, *(len(term.labels) for term in self._terms)])
        self._positions = [np.arange(*span) for span in pairwise(edges)]
        self._curves, self._n_own = self._positions[len(terms) :], edges[len(terms)] - 1
        own = self._unscaled(state)[:, rows]
        self._center, self._unit = center_and_unit(own[:, np.isfinite(own).all(axis=0)])
        self._center[0] = 0

    @property
    def columns(self) -> set[Hashable]:
        """The columns of the data that it reads."""
        return {name for term in self._terms for name in term.columns}

    @property
    def n_analyzed(self) -> int:
        """The number of columns before the curves."""
        return 1 + int(self._n_own)

    def positions(self, wanted: Callable[[DesignTerm], object]) -> Ints:
        """Give the columns of the terms that are `wanted`."""
        own = (at for term, at in zip(self._terms, self._positions, strict=True) if wanted(term))
        return np.concatenate([np.empty(0, np.intp), *own])

    def design_prior(self, n_auxiliaries: int, plain: bool) -> DesignPrior:
        """Describe the design, followed by the columns of auxiliary variables."""
        width = len(self._center)
        counts = [1, self._n_own, width - 1 - self._n_own + n_auxiliaries]
        return DesignPrior(np.repeat(_PRECISIONS, counts), self._curves, width, plain)

    def _unscaled(self, state: State) -> Floats:
        blocks = (term(state.values.__getitem__) for term in self._terms)
        return np.vstack([np.ones(state.table.n_rows), *blocks])

    def current(self, state: State) -> Floats:
        """Give the design of all the rows, as ``(columns, rows)``."""
        return (self._unscaled(state) - self._center) / self._unit

    def with_values(
        self, state: State, rows: Ints, changed: Mapping[Hashable, Floats]
    ) -> tuple[Ints, Floats]:
        """Give the columns that rest on the `changed` values of `rows`, and what they become."""
        values = state.values_with(rows, changed)
        moved = [term for term in self._terms if changed.keys() & term.columns]
        columns = self.positions(moved.__contains__)
        built = np.vstack([np.empty((0, len(rows))), *(term(values, rows) for term in moved)])
        return columns, (built - self._center[columns]) / self._unit[columns]
