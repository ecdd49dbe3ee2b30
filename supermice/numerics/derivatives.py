"""Numerical derivatives."""

from collections.abc import Callable
from typing import Any

import numpy as np
from statsmodels.tools.numdiff import approx_fprime

from supermice.arrays import Floats


def jacobian(
    function: Callable[[Floats], Any], at: Floats, covariance: Floats, step: float = 1e-4
) -> Floats:
    """Differentiate by central differences, over `step` standard errors of each parameter."""
    steps = step * np.sqrt(np.abs(np.diag(covariance)))
    steps = np.where(steps > 0, steps, 1e-8)
    slopes = approx_fprime(at, lambda x: np.ravel(function(x)), steps, centered=True)
    return slopes.reshape(-1, len(at))
