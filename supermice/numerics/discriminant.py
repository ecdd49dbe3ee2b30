"""Linear discriminant analysis from the classes' moments."""

import numpy as np

from supermice.arrays import Floats


def discriminant(sizes: Floats, means: Floats, covariance: Floats) -> tuple[Floats, Floats]:
    """Give each class's intercept and slopes. `means` is ``(..., predictors, classes)``."""
    slopes = np.asarray(np.linalg.solve(covariance, means), dtype=float)
    return np.log(sizes) - (means * slopes).sum(axis=-2) / 2, slopes
