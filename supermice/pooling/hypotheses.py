"""Pooled tests of several parameters at once: D1, D2 and D3."""

from typing import NamedTuple

import numpy as np
from scipy import stats

from supermice.arrays import Floats
from supermice.exceptions import PoolingError
from supermice.numerics.summaries import units_of
from supermice.pooling.bootstrap import Resampled
from supermice.pooling.rules import Repeats, added_variance, barnard_rubin, observed_df


class PooledTest(NamedTuple):
    """An F test pooled over imputations. `riv` is the average relative increase in variance."""

    statistic: float
    df_num: int
    df_denom: float
    pvalue: float
    riv: float

    @property
    def stat(self) -> float:
        """The statistic, under linearmodels' name."""
        return self.statistic

    @property
    def pval(self) -> float:
        """The p-value, under linearmodels' name."""
        return self.pvalue


def f_test(statistic: float, k: int, df: float, riv: float) -> PooledTest:
    """Refer a statistic to the F distribution, whose `df` may be infinite."""
    pvalue = stats.chi2.sf(k * statistic, k) if df > 1e12 else stats.f.sf(statistic, k, df)
    return PooledTest(float(statistic), k, float(df), float(pvalue), float(riv))


def _large_sample_df(k: int, m: int, riv: float) -> float:
    """Give the denominator df of Li, Raghunathan and Rubin (1991)."""
    v = k * (m - 1)
    if riv < 1e-100:
        return np.inf
    if v > 4:
        return 4 + (v - 4) * (1 + (1 - 2 / v) / riv) ** 2
    return v * (1 + 1 / k) * (1 + 1 / riv) ** 2 / 2


def _small_sample_df(k: int, m: int, riv: float, dfcom: float, least_df: float) -> float:
    """Give the denominator df of Reiter (2007).

    That formula needs ``k (m - 1) > 4`` and more than about ``4 (1 + riv)`` complete-data df.
    Elsewhere the large-sample df is combined with the observed-data df as Barnard and Rubin (1999)
    combine them, which for one parameter is their formula.
    """
    large = _large_sample_df(k, m, riv)
    if np.isinf(dfcom):
        return large
    v = k * (m - 1)
    s = float(observed_df(dfcom, 0.0))
    if v > 4:
        a = riv * v / (v - 2)
        c1, c2 = s - 2 * (1 + a), s - 4 * (1 + a)
        if c2 > 0:
            w = (
                c1 / ((1 + a) ** 2 * c2)
                + 8 * c1 / ((1 + a) * c2**2)
                + 4 / ((1 + a) * c2)
                + 4 / (c1 * c2)
                + 16 * c1 / c2**3
                + 8 / c2**2
            )
            return 4 + 1 / (1 / c2 + a**2 * w / (v - 4))
    return float(barnard_rubin(large, dfcom, riv / (1 + riv), least_df))


def _whitener(covariance: Floats) -> Floats:
    """Give W with ``W @ covariance @ W.T`` the identity, whatever the quantities' units."""
    if np.isnan(covariance).any():
        raise PoolingError("A joint test needs covariances, and the fits did not give them all.")
    scale = units_of(covariance)
    values, vectors = np.linalg.eigh(covariance / np.outer(scale, scale))
    rank = int((values > 1e-12 * values[-1]).sum())
    if rank < len(values):
        raise PoolingError(
            f"The covariance of the {len(values)} tested quantities has rank {rank}: the terms are "
            "collinear, or there are too few clusters for a test of so many. Test fewer."
        )
    return (vectors / np.sqrt(values)).T / scale


def d1(tested: Repeats) -> PooledTest:
    """Test that all the quantities are zero, by the pooled Wald statistic."""
    m, k = tested.estimates.shape
    if isinstance(tested, Resampled):
        statistic = ((_whitener(tested.total) @ tested.rubin.estimate) ** 2).sum() / k
        # As for Hotelling's statistic, the covariance's own noise costs degrees of freedom.
        df = max(tested.rubin.df.min() - k + 1, 1)
        return f_test(statistic * df / (df + k - 1), k, df, tested.rubin.riv.mean())
    # Singular covariances have a mean of full rank, if each is singular in another direction.
    _whitener(tested.covariances[0])
    joint = tested.joint
    whitener = _whitener(joint.ubar)
    riv = max(np.trace(whitener @ joint.added @ whitener.T) / k, 0.0)
    statistic = ((whitener @ tested.rubin.estimate) ** 2).sum() / (k * (1 + riv))
    return f_test(
        statistic, k, _small_sample_df(k, m, riv, tested.dfcom.min(), tested.least_df), riv
    )


def wald_statistics(tested: Repeats) -> Floats:
    """Give each set's own chi-square for the hypothesis that all the quantities are zero."""
    pairs = zip(tested.estimates, tested.covariances, strict=True)
    return np.array([((_whitener(u) @ q) ** 2).sum() for q, u in pairs])


def d2(chi_squares: Floats, k: int) -> PooledTest:
    """Pool the sets' chi-squares on `k` df (Li, Meng, Raghunathan and Rubin 1991)."""
    m = len(chi_squares)
    riv = added_variance(np.sqrt(np.maximum(chi_squares, 0)).var(ddof=1), m).item()
    statistic = (chi_squares.mean() / k - riv * (m + 1) / (m - 1)) / (1 + riv)
    df = k ** (-3 / m) * (m - 1) * (1 + 1 / riv) ** 2 if riv > 1e-100 else np.inf
    return f_test(max(statistic, 0.0), k, df, riv)


def d3(own: Floats, pooled: Floats, k: int) -> PooledTest:
    """Pool likelihood-ratio statistics (Meng and Rubin 1992).

    `own` holds each set's statistic at its own estimates, and `pooled` at the pooled ones. The
    estimate of `riv` can come out negative, which would inflate the statistic; it is then zero.
    """
    m = len(own)
    riv = max((m + 1) * (own.mean() - pooled.mean()) / (k * (m - 1)), 0.0)
    return f_test(max(pooled.mean(), 0.0) / (k * (1 + riv)), k, _large_sample_df(k, m, riv), riv)
