"""A fit on a scale, whose draws are in the column's own units."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from supermice.arrays import Floats
from supermice.methods.base import Fit, ManyFit
from supermice.methods.scales import Scale
from supermice.numerics.summaries import window_edges


@dataclass(frozen=True)
class OnScale(ManyFit):
    """Puts any limits on the scale, and takes the draws and their mean off it.

    Attributes
    ----------
    observed : ndarray, optional
        The values among which the fit draws, if it does. Each gets its own digits back.
    """

    fit: Fit
    scale: Scale
    observed: Floats | None = None

    def _scaled(self, inputs: dict[str, Floats]) -> dict[str, Floats]:
        return inputs | {k: self.scale.of_limits(inputs[k]) for k in ("low", "high") if k in inputs}

    def draw_many(self, X: Floats, rng: Generator, size: int, **inputs: Floats) -> Floats:
        values = self.scale.inverse(self.fit.draw_many(X, rng, size, **self._scaled(inputs)))
        if self.observed is not None:
            seen = np.unique(self.observed)
            return seen[np.searchsorted(window_edges(seen), values)]
        # Only rounding takes a value past its limit.
        return np.clip(values.T, inputs.get("low", -np.inf), inputs.get("high", np.inf)).T

    def expected(self, X: Floats, **inputs: Floats) -> Floats:
        return self.scale.inverse(self.fit.expected(X, **self._scaled(inputs)))
