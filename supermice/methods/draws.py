"""Random draws that several families share."""

import numpy as np
from numpy.random import Generator
from scipy.stats import truncnorm

from supermice.arrays import Floats


def bootstrap_weights(n: int, rng: Generator) -> Floats:
    """Draw Bayesian-bootstrap weights with mean 1. Unlike resampling, they lose no rare level."""
    weights = rng.standard_exponential(n)
    return weights / weights.mean()


def draw_normal(
    mean: Floats,
    sigma: Floats | float,
    rng: Generator,
    size: int,
    low: Floats | None = None,
    high: Floats | None = None,
) -> Floats:
    """Draw `size` normal values for each mean, exactly truncated to each row's limits."""
    mean, sigma = mean[:, None], np.broadcast_to(sigma, mean.shape)[:, None]
    values = mean + sigma * rng.standard_normal((len(mean), size))
    if low is None or high is None:
        return values
    # A draw that fell inside already has the truncated distribution.
    rows, columns = np.nonzero((values < low[:, None]) | (values > high[:, None]))
    center, sigma, low, high = mean[rows, 0], sigma[rows, 0], low[rows], high[rows]
    with np.errstate(all="ignore"):
        unit = truncnorm.ppf(rng.random(len(rows)), (low - center) / sigma, (high - center) / sigma)
    # Equal limits, or no spread, leave only the nearest allowed value.
    values[rows, columns] = np.clip(center + sigma * np.nan_to_num(unit), low, high)
    return values
