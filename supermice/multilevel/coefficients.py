"""The coefficients and the crossed effects, drawn together by generalized least squares."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.random import Generator
from scipy.linalg import cho_factor, cho_solve
from scipy.sparse.linalg import LinearOperator, cg

from supermice.arrays import Bools, Floats, Ints
from supermice.multilevel.covariance import Covariance
from supermice.multilevel.structure import Groups

#: The effects of factors with at most this many levels in all are solved for directly.
_DIRECT_LEVELS = 100
#: The most cells of a temporary matrix.
_CELLS = 2**20


@dataclass(frozen=True, eq=False)
class MixedDesign:
    """Standardized `columns`, ``(columns, rows)``, and then the indicators of each factor.

    The columns that are `shrunk` share one prior. The factors have the fewest levels first.
    `unit_means` has, for a column whose units' means are a column too, its place and their spread.
    """

    columns: Floats
    shrunk: Bools
    factors: Sequence[Groups] = ()
    unit_means: Mapping[int, tuple[int, float]] = field(default_factory=dict)

    @cached_property
    def edges(self) -> Ints:
        """Where the columns' coefficients end, and then each factor's."""
        return np.cumsum([len(self.columns), *(factor.count for factor in self.factors)])

    def with_first(self, columns: Floats) -> "MixedDesign":
        """Put some `columns` after the constant. They are not shrunk."""
        shrunk = np.insert(self.shrunk, [1] * len(columns), False)
        return MixedDesign(np.insert(self.columns, 1, columns, axis=0), shrunk, self.factors)

    def times(self, coefficients: Floats) -> Floats:
        """Give the linear predictor of each row of `coefficients`."""
        own, *effects = np.split(coefficients, self.edges[:-1], axis=1)
        # Single precision keeps the columns small, and would otherwise be copied whole.
        total = np.concatenate([own @ self.columns[:, at] for at in self._chunks], axis=1)
        for factor, each in zip(self.factors, effects, strict=True):
            total += each[:, factor.codes]
        return total

    def against(self, vectors: Floats, first: int = 0) -> Floats:
        """Multiply each row of `vectors` by every indicator, and every column from the `first`."""
        own = np.zeros((len(vectors), len(self.columns)))
        for at in self._chunks:
            own[:, first:] += vectors[:, at] @ self.columns[first:, at].astype(float).T
        sums = (
            [np.bincount(factor.codes, v, factor.count) for v in vectors] for factor in self.factors
        )
        return np.hstack([own, *sums])

    @cached_property
    def _chunks(self) -> list[slice]:
        size = max(2**17 // len(self.columns), 1)
        return [slice(start, start + size) for start in range(0, self.columns.shape[1], size)]

    def _some(self, numbers: range) -> Floats:
        """Give some of the columns and indicators."""
        blocks = np.searchsorted(self.edges, numbers, side="right")
        return np.array(
            [
                self.factors[k - 1].codes == j - self.edges[k - 1] if k else self.columns[j]
                for j, k in zip(numbers, blocks, strict=True)
            ],
            dtype=float,
        )

    def solve(
        self,
        y: Floats,
        covariance: Covariance,
        precisions: Floats,
        weights: Floats | float,
        rng: Generator,
    ) -> Floats:
        """Draw each response's coefficients, as the posterior mode of perturbed data."""
        root = np.sqrt(weights)

        def weigh(values: Floats) -> Floats:
            return (
                covariance.solve(values)
                if np.ndim(root) == 0
                else root * covariance.solve(root * values)
            )

        right = self.against(weigh(y) + root * covariance.simulate(len(y), rng))
        right += np.sqrt(precisions) * rng.standard_normal(right.shape)
        direct = self.edges[self.edges <= self.edges[0] + _DIRECT_LEVELS][-1]
        size = max(_CELLS // y.shape[1], 1)
        blocks = (range(direct)[start : start + size] for start in range(0, direct, size))
        gram = np.vstack([self.against(weigh(self._some(b)), b[0])[:, :direct] for b in blocks])
        # Only the upper triangle is whole, and only that is read.
        factor = cho_factor(gram + np.diag(precisions[:direct] + 1e-9 * np.abs(gram.diagonal())))
        if direct == len(precisions):
            return cho_solve(factor, right.T).T
        diagonal = (self.against(weights * covariance.precisions()[None])[0] + precisions)[direct:]

        def information(b: Floats) -> Floats:
            return self.against(weigh(self.times(b[None])))[0] + precisions * b

        def roughly(b: Floats) -> Floats:
            return np.append(cho_solve(factor, b[:direct]), b[direct:] / diagonal)

        A, M = (
            LinearOperator((len(precisions),) * 2, f, dtype=float) for f in (information, roughly)
        )
        # The weakest direction is known no worse than its prior, so this is a small error in it.
        tolerance = 0.05 * np.sqrt(precisions[direct:].min())
        return np.array([cg(A, b, rtol=1e-10, atol=tolerance, maxiter=500, M=M)[0] for b in right])
