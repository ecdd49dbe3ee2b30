"""Poisson regression with a free factor for each level of some crossed groupings."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.random import Generator

from supermice.arrays import Floats, Ints
from supermice.numerics.newton import DenseInformation, Evaluation, Information, Posterior, maximize

#: The ways are adjusted in turn at most so many times, or until a sweep gains this little.
_SWEEPS, _TOLERANCE = 50, 1e-3


class FreeFactors:
    """A weighted Poisson likelihood, in which the factors are found by proportional fitting.

    Each of the `ways` gives every row a level. A level with no count has the factor zero.
    """

    def __init__(self, y: Floats, ways: Sequence[Ints], weights: Floats) -> None:
        self._counts, self._ways, self._weights = weights * y, ways, weights
        self._totals: list[Any] = [np.bincount(codes, self._counts) for codes in ways]
        self._logs = [np.zeros(len(totals)) for totals in self._totals]
        self._sweeps = _SWEEPS if len(ways) > 1 else 1

    def _adjust(self, mean: Floats, totals: Sequence[Floats]) -> float:
        """Scale `mean` to each way's `totals` in turn. Give about twice the likelihood's gain."""
        gain = 0.0
        for codes, logs, wanted in zip(self._ways, self._logs, totals, strict=True):
            ratios = wanted / (np.bincount(codes, self._weights * mean) + 1e-300)
            mean *= ratios[codes]
            logs += (change := np.log(np.where(wanted > 0, ratios, 1)))
            gain += wanted @ change**2
        return gain

    def means(self, eta: Floats) -> Floats:
        """Fit the factors, from where they last were, and give the rows' means."""
        units, crossed = self._ways[0], zip(self._logs[1:], self._ways[1:], strict=True)
        eta = eta + sum(np.nan_to_num(logs, posinf=0, neginf=0)[codes] for logs, codes in crossed)
        # Within units, no exponential can vanish beside those of other units.
        self._logs[0] = -np.bincount(units, eta) / np.maximum(np.bincount(units), 1)
        mean = np.exp(eta + self._logs[0][units])
        for _ in range(self._sweeps):
            if not self._adjust(mean, self._totals) > _TOLERANCE:
                break
        return mean

    def _within(self, X: Floats, weights: Floats) -> Floats:
        """Give the residuals of a weighted regression on the levels."""
        sizes = [np.bincount(codes, weights) + 1e-300 for codes in self._ways]
        columns = X.T.copy()
        for x in columns:
            for _ in range(self._sweeps):
                gain = 0.0
                for codes, own in zip(self._ways, sizes, strict=True):
                    means = np.bincount(codes, weights * x) / own
                    x -= means[codes]
                    gain += own @ means**2
                if not gain > _TOLERANCE * (weights @ x**2):
                    break
        return columns.T

    def fit(
        self, X: Floats, precision: Floats, offset: Floats, near: Floats | None, tolerance: float
    ) -> Posterior[Information]:
        """Maximize the profile likelihood minus ``precision @ coef**2 / 2``, as in `maximize`."""
        positive = self._counts > 0

        def objective(coef: Floats) -> Evaluation[Information]:
            expected = self._weights * self.means(X @ coef + offset)

            def derivatives() -> tuple[Floats, Information]:
                apart = self._within(X, expected)
                gradient = (self._counts - expected) @ apart - precision * coef
                return gradient, DenseInformation.of_rows(apart, expected, precision)

            value = self._counts[positive] @ np.log(expected[positive])
            return float(value - precision @ coef**2 / 2), derivatives

        return maximize(objective, np.zeros(X.shape[1]), tolerance, near)

    def leverage(self, mean: Floats) -> Floats:
        """Give each row's share in its own factors, as if the ways were orthogonal."""
        expected = self._weights * mean
        shares = (expected / (np.bincount(c, expected) + 1e-300)[c] for c in self._ways)
        return 1 - np.prod([1 - own for own in shares], axis=0)

    def draw(self, eta: Floats, rng: Generator) -> list[Floats]:
        """Draw each way's log factors, with one more for the levels beyond the last."""
        drawn = [rng.standard_gamma(totals) for totals in self._totals]
        self._adjust(self.means(eta), drawn)
        pairs = zip(self._logs, drawn, strict=True)
        return [np.append(np.where(totals > 0, logs, -np.inf), -np.inf) for logs, totals in pairs]
