"""How the default method's draws of a number scatter around their mean."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator

from supermice.arrays import Floats, Ints
from supermice.ensemble.drawn import Residuals
from supermice.ensemble.inputs import Inputs
from supermice.ensemble.learner import Predictor, Task
from supermice.ensemble.spread import Spread
from supermice.methods.donors import ResidualDonors
from supermice.methods.extrapolation import Extrapolation
from supermice.methods.quantile_map import QuantileMap, calibrate
from supermice.methods.scales import Scale
from supermice.methods.support import Support

#: The quantile map is fitted to at least this many draws, from at most so many draws of the spread.
_MAP_DRAWS, _MAP_MODELS = 10_000, 10


@dataclass(frozen=True)
class Scatter:
    """A draw is ``to_values(mean + factor * spread * a donor's residual)``.

    `spread` and `donors` measure in `unit`, the standard deviation of the column on its scale.
    """

    unit: float
    factor: float
    spread: Spread
    donors: ResidualDonors | None
    to_values: QuantileMap
    extrapolation: Extrapolation

    @classmethod
    def of(
        cls,
        task: Task,
        sample: Ints | slice,
        predictors: Inputs,
        residuals: Residuals,
        support: Support,
        scale: Scale,
        rng: Generator,
    ) -> "Scatter":
        """Fit the spread to a `sample` of the rows, and the map to all of them.

        The map is fitted around the estimated means, or it would undo the draw of the parameters.
        """
        unit = float(task.y.std())
        fitted, errors = residuals.fitted / unit, residuals.errors / unit
        spread = Spread.of(predictors, task.X[sample], fitted[sample], errors[sample])
        count = -(-_MAP_DRAWS // len(fitted))
        drawn = (
            _drawn(spread, task.X, residuals, unit, rng) for _ in range(min(count, _MAP_MODELS))
        )
        size = -(-count // _MAP_MODELS)
        noise = np.hstack([sizes[:, None] * own.draw(fitted, rng, size) for _, sizes, own in drawn])
        to_values, factor = calibrate(residuals.fitted, unit * noise, support, scale)
        extrapolation = Extrapolation.of(predictors, task.X[sample])
        return cls(unit, factor, spread, None, to_values, extrapolation)

    def drawn(self, X: Floats, residuals: Residuals, rng: Generator) -> "Scatter":
        """Draw the spread, and the donors among the rows of `X`."""
        spread, _, donors = _drawn(self.spread, X, residuals, self.unit, rng)
        extrapolation = self.extrapolation.drawn(residuals, rng)
        return replace(self, spread=spread, donors=donors, extrapolation=extrapolation)

    def _scaled(
        self, predict: Predictor, X: Floats, residuals: Callable[[Floats], Floats]
    ) -> Floats:
        """Add to each row's mean, on the column's scale, the `residuals` that go with that mean."""
        mean = self.extrapolation.mean(predict, X)
        key = mean / self.unit
        noise = self.spread(X, key)[:, None] * residuals(key)
        # A large spread times a large residual can exceed any error that the values could show.
        span = np.ptp(self.to_values.scale(self.to_values.support.values[[0, -1]]))
        return mean[:, None] + np.clip(self.unit * self.factor * noise, -span, span)

    def around(self, predict: Predictor, X: Floats, rng: Generator, size: int) -> Floats:
        """Draw `size` values for each row, whose mean `predict` gives on the column's scale."""
        donors = self.donors
        assert donors is not None
        return self.to_values(self._scaled(predict, X, lambda key: donors.draw(key, rng, size)))

    def expected(self, predict: Predictor, X: Floats) -> Floats:
        """Give the mean of each row's draws on the scale, over some quantiles of the residuals."""
        donors, scale = self.donors, self.to_values.scale
        assert donors is not None
        draws = self._scaled(predict, X, lambda _: donors.typical)
        return scale.inverse(scale(self.to_values.smooth(draws)).mean(axis=1))


def _drawn(
    spread: Spread, X: Floats, residuals: Residuals, unit: float, rng: Generator
) -> tuple[Spread, Floats, ResidualDonors]:
    """Draw the model of the spread, and give its values in the rows and the donors under it."""
    fitted = residuals.fitted / unit
    spread, sizes = spread.drawn(rng).limited_to(X, fitted)
    errors, excess = (own / unit / sizes for own in (residuals.errors, residuals.excess))
    return spread, sizes, ResidualDonors.of(fitted, errors, excess, rng)
