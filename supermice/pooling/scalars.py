"""Pool one number: any scalar, a correlation or R-squared."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from supermice.arrays import Floats
from supermice.exceptions import PoolingError
from supermice.pooling.bootstrap import Resampled
from supermice.pooling.rules import (
    Repeats,
    Rubin,
    can_pool,
    check_dfcom,
    check_poolable,
    t_quantile,
)


def pool_scalar(
    estimates: ArrayLike, variances: ArrayLike, dfcom: float | None = None, *, alpha: float = 0.05
) -> pd.Series:
    """Pool one quantity by Rubin's rules.

    Parameters
    ----------
    estimates, variances : array_like
        One of each for each completed set. A variance is a squared standard error.
    dfcom : float, optional
        The degrees of freedom that complete data would have; infinite by default.
    alpha : float
        The interval has level ``1 - alpha``.

    Returns
    -------
    Series
        Labeled as the columns of ``MICEResults.summary_frame``.

    Examples
    --------
    >>> from supermice import pool_scalar
    >>> pool_scalar([1.0, 1.2], [0.04, 0.04])[["estimate", "std_error"]].round(3).tolist()
    [1.1, 0.265]
    """
    q, u = np.array(estimates, dtype=float, ndmin=1), np.array(variances, dtype=float, ndmin=1)
    if q.ndim != 1 or q.shape != u.shape:
        raise PoolingError(
            f"Give one estimate and one variance for each set, not shapes {q.shape} and {u.shape}."
        )
    check_poolable(len(q))
    check_dfcom(dfcom)
    if not can_pool(q, u).all():
        raise PoolingError("Estimates and variances must be finite, and variances not negative.")
    table = Rubin(q[:, None], u[:, None], dfcom or np.inf).table(alpha)
    return pd.Series({name: values[0] for name, values in table.items()})


class RSquared(NamedTuple):
    """A pooled R-squared."""

    estimate: float
    conf_low: float
    conf_high: float
    fmi: float


def fisher_z(correlations: Floats) -> Floats:
    """Give Fisher's z, kept finite for a perfect correlation."""
    return np.arctanh(np.clip(correlations, -1 + 1e-15, 1 - 1e-15))


def fisher(correlations: Floats, n: float) -> Rubin:
    """Pool correlations on Fisher's z scale."""
    z = fisher_z(correlations)
    return Rubin(z, np.full_like(z, 1 / (n - 3) if n > 3 else np.nan), np.inf)


def pool_r_squared(
    values: Floats, n: float, alpha: float, adjusted: bool, repeats: Repeats
) -> RSquared:
    """Pool the square roots as correlations, on Fisher's z scale (Harel 2009), keeping signs.

    The rule is that of the coefficients' `repeats`.
    """
    if values.min() <= -1:
        # Instrumental variables can give any negative value, which is no correlation.
        return RSquared(float(values.mean()), np.nan, np.nan, np.nan)
    rubin = fisher((np.sign(values) * np.sqrt(np.abs(values)))[:, None], n)
    # Rounded, so that a 95% interval uses 1.96, as published ones do.
    quantile = t_quantile(np.inf, alpha).round(4)
    if isinstance(repeats, Resampled):
        z, variances, dfcom = rubin.estimates, rubin.variances, repeats.dfcom.min()
        rubin = replace(repeats.rubin, estimates=z, variances=variances, dfcom=dfcom)
        quantile = t_quantile(rubin.df, alpha)
    half = quantile * rubin.std_error
    r = np.tanh(rubin.estimate + np.r_[0, -half, half])
    estimate, low, high = map(float, r * np.abs(r))
    if not adjusted and estimate >= 0:
        low = max(low, 0.0)
    return RSquared(estimate, low, high, float(rubin.fmi[0]))
