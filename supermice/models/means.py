"""A fitted mean as a function of linear predictors, with its derivatives."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import special
from statsmodels.genmod.families import links

from supermice.arrays import Floats


class MeanFunction(NamedTuple):
    """The means of n rows and j levels, and their derivatives by q linear predictors."""

    values: Floats  # (n, j)
    slopes: Floats  # (n, j, q)


InverseLink = Callable[[Floats], MeanFunction]


@dataclass(frozen=True)
class MeanModel:
    """The mean is ``inverse_link([X, 1] @ coefficients(params) + offset)``.

    Attributes
    ----------
    inverse_link : callable
    coefficients : callable
        Gives a column for each linear predictor. Its last row holds thresholds, or zeros.
    levels : sequence, optional
        Those of an outcome that has a probability for each.
    """

    inverse_link: InverseLink
    coefficients: Callable[[Floats], Floats]
    levels: Sequence[Hashable] | None = None

    def __call__(
        self, params: Floats, matrix: Floats, offset: Floats | float = 0.0
    ) -> MeanFunction:
        coefficients = self.coefficients(params)
        eta = matrix @ coefficients[:-1] + coefficients[-1]
        return self.inverse_link(eta + np.reshape(offset, (-1, 1)))


def single_index(link: links.Link, positions: Sequence[int]) -> MeanModel:
    """Give the mean of a generalized linear model. `positions` are those of its coefficients."""
    return MeanModel(
        lambda eta: MeanFunction(link.inverse(eta), link.inverse_deriv(eta[:, 0])[:, None, None]),
        lambda params: np.r_[params[list(positions)], 0][:, None],
    )


def level_name(level: Hashable) -> Hashable:
    """Give an outcome's level as it is shown: a whole number has no decimals."""
    return int(level) if isinstance(level, float) and level.is_integer() else level


def multinomial(k: int, levels: Sequence[Hashable], reference: int) -> MeanModel:
    """Give the mean of a multinomial logit, whose `k` coefficients run level by level."""
    free = np.delete(np.eye(len(levels)), reference, axis=1)

    def inverse_link(eta: Floats) -> MeanFunction:
        p = special.softmax(eta @ free.T, axis=1)
        return MeanFunction(p, p[:, :, None] * (free - (p @ free)[:, None, :]))

    def coefficients(params: Floats) -> Floats:
        return np.vstack([params.reshape(-1, k).T, np.zeros(len(levels) - 1)])

    return MeanModel(inverse_link, coefficients, [*map(level_name, levels)])


def cumulative(
    exceedance: Callable[[Floats], Floats],
    density: Callable[[Floats], Floats],
    split: Callable[[Floats], tuple[Floats, Floats]],
    levels: Sequence[Hashable],
) -> MeanModel:
    """Give the mean of an ordinal model, in which ``P(y > c) = exceedance(x'b + a[c])``.

    `density` is the derivative of `exceedance`, and `split` gives b and a from the parameters.
    """
    # P(y = c) = P(y > c - 1) - P(y > c)
    differences = np.diff(np.eye(len(levels)), axis=1)
    lowest = np.eye(len(levels))[0]

    def inverse_link(eta: Floats) -> MeanFunction:
        values = lowest + exceedance(eta) @ differences.T
        return MeanFunction(values, differences * density(eta)[:, None, :])

    def coefficients(params: Floats) -> Floats:
        slopes, intercepts = split(params)
        return np.vstack([np.outer(slopes, np.ones(len(intercepts))), intercepts])

    return MeanModel(inverse_link, coefficients, [*map(level_name, levels)])
