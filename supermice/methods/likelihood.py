"""Newton's method and a weak prior, for the models that have no closed-form posterior."""

from collections.abc import Callable

import numpy as np
from numpy.random import Generator
from scipy.linalg import cho_factor, cho_solve

from supermice.arrays import Floats
from supermice.exceptions import report_fallback

#: Maps parameters to the log posterior and to a function for its gradient and information.
Objective = Callable[[Floats], tuple[float, Callable[[], tuple[Floats, Floats]]]]


def slope_precision(X: Floats) -> Floats:
    """Give the precision of a weak normal prior on each slope of a log odds or a log mean.

    The effect of one standard deviation, or of the step of an indicator, has precision
    ``1 / 25 + predictors / rows``. That keeps separated and wide fits finite, and its bias
    falls as ``1 / rows``.
    """
    low, high = X.min(axis=0), X.max(axis=0)
    indicator = ((low == X) | (high == X)).all(axis=0)
    unit = np.where(indicator, (high - low) ** 2, X.var(axis=0))
    # The rows say nothing of a constant column, whose slope is therefore held at zero.
    varies = high - low > 1e-8 * np.abs(high)
    return np.where(varies, unit * (1 / 25 + varies.sum() / len(X)), 1e8)


def draw_prior(X: Floats, rng: Generator, *columns: int) -> tuple[Floats, Floats]:
    """Give the precision of the slopes' prior, and slopes drawn from it.

    With its centre moved to this draw, and the rows under Bayesian-bootstrap weights, the mode
    of the posterior is an approximate draw from it: the weights vary what the rows determine, and
    the centre what they leave open. A normal draw around the mode would instead give a rare class,
    or an empty cell, far more than its share.
    """
    precision = slope_precision(X)
    return precision, (rng.standard_normal((*columns, len(precision))) / np.sqrt(precision)).T


def maximise(objective: Objective, start: Floats) -> Floats:
    """Give the mode of a concave objective."""
    point = start
    value, derivatives = objective(point)
    for _ in range(100):
        gradient, information = derivatives()
        factor = cho_factor(information, check_finite=False)
        step = cho_solve(factor, gradient, check_finite=False)
        if gradient @ step < 1e-6:
            break
        for _ in range(50):
            with np.errstate(all="ignore"):
                trial, derivatives = objective(point + step)
            if trial >= value:
                break
            step /= 2
        else:
            # Rounding hides any further gain.
            break
        point, value = point + step, trial
    else:
        report_fallback("a likelihood fit did not converge and its last step was used")
    return point
