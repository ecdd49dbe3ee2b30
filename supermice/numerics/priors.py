"""A weak prior, for the models that have no closed-form posterior."""

import numpy as np
from numpy.random import Generator

from supermice.arrays import Floats
from supermice.numerics.summaries import predictor_units, varies


def slope_precision(X: Floats) -> Floats:
    """Give the precision of a weak normal prior on each slope of a log odds or a log mean.

    The effect of one standard deviation, or of the step of an indicator, has precision
    ``1 / 25 + predictors / rows``. That keeps separated and wide fits finite, and its bias
    falls as ``1 / rows``.
    """
    low, high = X.min(axis=0), X.max(axis=0)
    unit = predictor_units(X.T, step=1) ** 2
    # The rows say nothing of a constant column, whose slope is therefore held at zero.
    free = varies(high - low, high)
    return np.where(free, unit * (1 / 25 + free.sum() / len(X)), 1e8)


def draw_prior(X: Floats, rng: Generator, *columns: int) -> tuple[Floats, Floats]:
    """Give the precision of the slopes' prior, and slopes drawn from it.

    With its center moved to this draw, and the rows under Bayesian-bootstrap weights, the mode
    of the posterior is an approximate draw from it: the weights vary what the rows determine, and
    the center what they leave open. A normal draw around the mode would instead give a rare class,
    or an empty cell, far more than its share.
    """
    precision = slope_precision(X)
    return precision, (rng.standard_normal((*columns, len(precision))) / np.sqrt(precision)).T
