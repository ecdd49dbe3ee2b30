"""How the default method's draws of a number scatter around their mean."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from supermice.arrays import Floats
from supermice.ensemble.drawn import Residuals
from supermice.ensemble.inputs import Inputs
from supermice.ensemble.learner import Task
from supermice.ensemble.spread import Spread, draw_spread
from supermice.methods.donors import Donors
from supermice.methods.quantile_map import QuantileMap, calibrate
from supermice.methods.scales import Scale
from supermice.methods.support import Support

#: The quantile map is fitted to at least this many draws.
_MAP_DRAWS = 2000


@dataclass(frozen=True)
class Scatter:
    """A draw is ``to_values(mean + factor * spread * a donor's residual)``.

    `spread` and `donors` measure in `unit`, the standard deviation of the column on its scale.
    """

    unit: float
    factor: float
    spread: Spread
    donors: Donors
    to_values: QuantileMap

    def around(self, mean: Floats, X: Floats, rng: Generator, size: int) -> Floats:
        """Draw `size` values for each row, whose `mean` is on the column's scale."""
        key = mean / self.unit
        noise = self.spread(X, key)[:, None] * self.donors.draw(key, rng, size)
        return self.to_values(mean[:, None] + self.unit * self.factor * noise)


def draw_scatter(
    task: Task,
    predictors: Inputs,
    residuals: Residuals,
    support: Support,
    scale: Scale,
    rng: Generator,
) -> Scatter:
    """Draw the scatter. The map is fitted to the estimates, or it would undo the draw."""
    unit = float(task.y.std())
    fitted, errors = residuals.fitted / unit, residuals.errors / unit
    spread, drawn, estimated = draw_spread(predictors, task.X, fitted, errors, task.weights, rng)
    donors = Donors.of(fitted, errors / drawn, rng, resample=True)
    plain = Donors.of(fitted, errors / estimated, rng, resample=False)
    noise = estimated[:, None] * plain.draw(fitted, rng, int(np.ceil(_MAP_DRAWS / len(fitted))))
    to_values, factor = calibrate(residuals.fitted, unit * noise, support, scale)
    return Scatter(unit, factor, spread, donors, to_values)
