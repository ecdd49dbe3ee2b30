"""How much candidates would move the coefficients of the analysis itself."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from supermice.arrays import Floats
from supermice.engine.smcfcs.equation import EquationSampler, Tried
from supermice.engine.smcfcs.estimators import Estimator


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
    score: Callable[[Floats, Floats], Floats]

    @classmethod
    def of(
        cls, sampler: EquationSampler, estimator: Estimator, tried: Sequence[Tried], most: int
    ) -> "Influence":
        """Watch at `most` so many coefficients: first those whose columns the candidates move."""
        equation, rows, width = sampler.equation, sampler.rows, len(sampler.design)
        count = equation.design.n_analyzed
        moving = (int(j) for own in tried for j in own.columns if j < count)
        watched = list(dict.fromkeys([*moving, *range(count)]))[:most]
        kept = [*range(count), *[width - 1] * bool(equation.effects)]
        y, D = sampler.response["y"][rows], sampler.design[kept][:, rows].T
        offset = sampler.response["offset"][rows] if "offset" in sampler.response else 0.0
        fit, score = estimator.fit(y, D, offset)
        maps = np.zeros((1 + len(watched), width))
        maps[:, kept] = np.vstack([fit.mode, fit.information.covariance()[watched]])
        return cls(sampler, maps, score)

    def __call__(self, tried: Sequence[Tried]) -> Floats:
        """Give the candidates' influence, as ``(watched, rows, size)``."""
        sampler, parts = self.sampler, []
        for own in tried:
            response, linear = sampler.response_at(own), sampler.linear(self.maps, own)
            influence = linear[1:] * self.score(
                response["y"], linear[0] + response.get("offset", 0)
            )
            counts = (own.rows >= 0) & sampler.known[own.rows]
            parts.append(np.where(counts[:, None] & np.isfinite(influence), influence, 0))
        return np.sum(parts, axis=0)
