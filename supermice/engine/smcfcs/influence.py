"""How much candidates would move the coefficients of the analysis itself."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from supermice.arrays import Floats
from supermice.engine.smcfcs.equation import EquationSampler, Tried
from supermice.numerics.glm import fit_glm, null_dispersion, possible_means, scores

#: Keeps the analysis's own fit finite under separation or collinearity.
_RIDGE = 0.01


@dataclass(frozen=True, eq=False)
class Influence:
    """The analysis's fit to an equation's current values.

    Attributes
    ----------
    maps : ndarray
        Its coefficients, and then their covariances with each of those that are watched.
    """

    sampler: EquationSampler
    maps: Floats

    @classmethod
    def of(cls, sampler: EquationSampler, tried: Sequence[Tried], most: int) -> "Influence":
        """Watch at `most` so many coefficients: first those whose columns the candidates move."""
        equation, rows, width = sampler.equation, sampler.rows, len(sampler.design)
        family, count = equation.family, equation.design.n_analyzed
        assert family is not None
        moving = (int(j) for own in tried for j in own.columns if j < count)
        watched = list(dict.fromkeys([*moving, *range(count)]))[:most]
        kept = [*range(count), *[width - 1] * bool(equation.effects)]
        y, D = sampler.response["y"][rows], sampler.design[kept][:, rows].T
        offset = sampler.response["offset"][rows] if "offset" in sampler.response else 0.0
        weight = 1 / null_dispersion(family, y)
        ridge, weights = np.r_[0, np.full(len(kept) - 1, _RIDGE)] * weight, np.full(len(y), weight)
        fit = fit_glm(family, y, D, ridge, weights=weights, offset=offset, tolerance=1)
        maps = np.zeros((1 + len(watched), width))
        maps[:, kept] = np.vstack([fit.mode, fit.information.covariance()[watched]])
        return cls(sampler, maps)

    def __call__(self, tried: Sequence[Tried]) -> Floats:
        """Give the candidates' influence, as ``(watched, rows, size)``."""
        sampler, family, parts = self.sampler, self.sampler.equation.family, []
        assert family is not None
        for own in tried:
            response, linear = sampler.response_at(own), sampler.linear(self.maps, own)
            eta = linear[0] + response.get("offset", 0)
            mean = possible_means(family, family.link.inverse(eta))
            influence = linear[1:] * scores(family, response["y"], eta, mean, 1.0)[0]
            counts = (own.rows >= 0) & sampler.known[own.rows]
            parts.append(np.where(counts[:, None] & np.isfinite(influence), influence, 0))
        return np.sum(parts, axis=0)
