"""Rubin's rules on arrays."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import special

from supermice.arrays import Bools, Floats
from supermice.exceptions import PoolingError, SettingError, check_share

#: Barnard and Rubin's observed-data df fall to zero as lambda nears 1, as if information were
#: lost a row at a time. But one far-out imputed value can hold 99% of it, with all other rows
#: intact, and the interval then spans many powers of ten. Past this lambda the df stop falling,
#: once they are down to `LEAST_DF` and if the complete rows alone have that many.
EXTREME_LAMBDA, LEAST_DF = 0.95, 3.0


def check_poolable(m: int) -> None:
    """Refuse to pool fewer than two imputations."""
    if m < 2:
        raise PoolingError(
            f"Pooling needs n_imputations of 2 or more, not {m}: the variance between "
            "imputations cannot be estimated from fewer."
        )


def check_dfcom(dfcom: float | None) -> None:
    """Refuse degrees of freedom that are not positive."""
    if dfcom is not None and not dfcom > 0:
        raise SettingError(f"dfcom must be positive (numpy.inf for a large sample), not {dfcom}.")


def t_quantile(df: Floats | float, alpha: float) -> Floats:
    """Give the standard errors that an interval of level ``1 - alpha`` reaches to each side."""
    check_share("alpha", alpha)
    # Below 0.01 df the quantile passes 1e100 and SciPy's search no longer finds it.
    return np.where(df < 0.01, np.inf, special.stdtrit(df, 1 - alpha / 2))


def t_interval(
    estimate: Floats, error: Floats, df: Floats | float, alpha: float
) -> tuple[Floats, Floats]:
    """Give the limits at level ``1 - alpha``."""
    half = t_quantile(df, alpha) * error
    return estimate - half, estimate + half


def t_p_value(statistic: Floats, df: Floats | float) -> Floats:
    """Give the two-sided p-value of a t statistic."""
    return np.where(df == 0, 1.0, 2 * special.stdtr(df, -np.abs(statistic)))


def observed_df(dfcom: Floats | float, lambda_: Floats | float) -> Floats:
    """Give the degrees of freedom of the observed data (Barnard and Rubin 1999)."""
    with np.errstate(invalid="ignore"):
        finite = (1 - np.asarray(lambda_)) * dfcom * (dfcom + 1) / (dfcom + 3)
    return np.where(np.isinf(dfcom), np.inf, finite)


def barnard_rubin(
    large_sample: Floats | float, dfcom: Floats | float, lambda_: Floats | float, least_df: float
) -> Floats:
    """Combine the large-sample df with those of the observed data, which keep the `least_df`."""
    floor = np.minimum(least_df, observed_df(dfcom, EXTREME_LAMBDA))
    with np.errstate(divide="ignore"):
        return 1 / (1 / large_sample + 1 / np.maximum(observed_df(dfcom, lambda_), floor))


def added_variance(between: Floats, m: int) -> Floats:
    """Give what the missing data add to a variance or a covariance, with `m` imputations."""
    return (1 + 1 / m) * between


def can_pool(estimates: Floats, variances: Floats) -> Bools:
    """Flag the finite estimates whose variances are finite and not negative."""
    return np.isfinite(estimates) & np.isfinite(variances) & (variances >= 0)


def delta_method(jacobians: Floats, covariances: Floats, *, diagonal: bool = False) -> Floats:
    """Give ``J V J'``, or only its `diagonal`. It is NaN where it needs an entry that is."""

    def product(J: Floats, V: Floats) -> Floats:
        return ((J @ V) * J).sum(axis=-1) if diagonal else J @ V @ J.swapaxes(-1, -2)

    unknown = ~np.isfinite(covariances)
    result = product(jacobians, np.where(unknown, 0, covariances))
    if unknown.any():
        result[product(1.0 * (jacobians != 0), 1.0 * unknown) > 0] = np.nan
    return result


@dataclass(frozen=True, eq=False)
class Moments:
    """The mean of the sets' estimates, and its variance within sets, between them and in total.

    Attributes
    ----------
    estimates : ndarray, shape (m, k)
    variances : ndarray, shape (m, k) or (m, k, k)
        If they are covariance matrices, so are `ubar`, `b` and `t`.
    """

    estimates: Floats
    variances: Floats

    @property
    def m(self) -> int:
        return len(self.estimates)

    @cached_property
    def estimate(self) -> Floats:
        # Taken about the first row, so that equal estimates give that estimate and b = 0 exactly.
        return self.estimates[0] + (self.estimates - self.estimates[0]).mean(axis=0)

    @cached_property
    def ubar(self) -> Floats:
        return self.variances.mean(axis=0)

    @cached_property
    def b(self) -> Floats:
        gaps = self.estimates - self.estimate
        squares = gaps.T @ gaps if self.variances.ndim == 3 else (gaps**2).sum(axis=0)
        return squares / (self.m - 1)

    @property
    def added(self) -> Floats:
        """What the missing data add to `ubar`."""
        return added_variance(self.b, self.m)

    @cached_property
    def t(self) -> Floats:
        return self.ubar + self.added


@dataclass(frozen=True, eq=False)
class Rubin(Moments):
    """Rubin's (1987) rules for each of several quantities, with Barnard and Rubin's (1999) df.

    Attributes
    ----------
    estimates, variances : ndarray
        One row for each imputation and one column for each quantity.
    dfcom : float or ndarray
        The degrees of freedom that complete data would have.
    least_df : float
        The observed-data df that remain however near lambda is to 1.
    """

    dfcom: Floats | float
    least_df: float = 0.0

    @cached_property
    def std_error(self) -> Floats:
        return np.sqrt(self.t)

    @property
    def riv(self) -> Floats:
        return self._added_variance_over(self.ubar)

    @cached_property
    def lambda_(self) -> Floats:
        return self._added_variance_over(self.t)

    def _added_variance_over(self, variance: Floats) -> Floats:
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.where(self.b == 0, 0.0, self.added / variance)

    @cached_property
    def df(self) -> Floats:
        with np.errstate(divide="ignore"):
            large_sample = (self.m - 1) / self.lambda_**2
        return barnard_rubin(large_sample, self.dfcom, self.lambda_, self.least_df)

    @property
    def fmi(self) -> Floats:
        # Equal to (riv + 2 / (df + 3)) / (riv + 1), and defined when riv is infinite.
        return self.lambda_ + (1 - self.lambda_) * 2 / (self.df + 3)

    @property
    def mc_error(self) -> Floats:
        return np.sqrt(self.b / self.m)

    @cached_property
    def statistic(self) -> Floats:
        with np.errstate(divide="ignore", invalid="ignore"):
            return self.estimate / self.std_error

    @property
    def p_value(self) -> Floats:
        return t_p_value(self.statistic, self.df)

    def interval(self, alpha: float) -> tuple[Floats, Floats]:
        """Give the limits of the t interval at level ``1 - alpha``."""
        return t_interval(self.estimate, self.std_error, self.df, alpha)

    def table(self, alpha: float) -> dict[str, Floats]:
        """Give the columns of ``summary_frame``."""
        low, high = self.interval(alpha)
        return {
            "estimate": self.estimate,
            "std_error": self.std_error,
            "statistic": self.statistic,
            "df": self.df,
            "p_value": self.p_value,
            "conf_low": low,
            "conf_high": high,
            "ubar": self.ubar,
            "b": self.b,
            "t": self.t,
            "riv": self.riv,
            "lambda": self.lambda_,
            "fmi": self.fmi,
            "mc_error": self.mc_error,
        }

    def with_noise(self, variance: float) -> "Rubin":
        """Add the variance of a new observation around each estimate."""
        return replace(self, variances=self.variances + variance)

    def imputations_needed(self, cv: float) -> int:
        """Count the imputations after which every standard error varies by about `cv`.

        The quadratic rule of von Hippel (2020), ``1 + (lambda / cv)**2 / 2``, at the upper 95%
        limit of the largest lambda, whose logit has variance ``2 / m``.
        """
        logit = special.logit(np.nanmax(self.lambda_))
        upper = special.expit(logit + special.ndtri(0.975) * np.sqrt(2 / self.m))
        return int(np.ceil(1 + (upper / cv) ** 2 / 2))


@dataclass(frozen=True, eq=False)
class Repeats:
    """The estimates of k quantities in each of m completed sets, with their covariances.

    Attributes
    ----------
    estimates : ndarray, shape (m, k)
    covariances : ndarray, shape (m, k, k)
        NaN where a covariance is not known.
    dfcom : ndarray, shape (k,)
    least_df : float
        As in `Rubin`.
    """

    estimates: Floats
    covariances: Floats
    dfcom: Floats
    least_df: float = 0.0

    @cached_property
    def rubin(self) -> Rubin:
        variances = np.diagonal(self.covariances, axis1=1, axis2=2)
        return Rubin(self.estimates, variances, self.dfcom, self.least_df)

    @property
    def joint(self) -> Moments:
        return Moments(self.estimates, self.covariances)

    @property
    def total(self) -> Floats:
        return self.joint.t

    def mapped(self, values: Floats, jacobians: Floats) -> "Repeats":
        """Give the stack of functions of the estimates, by the delta method.

        `values` is (m, j); `jacobians` is (m, j, k), or (j, k) if all sets share it.
        """
        used = (jacobians != 0).reshape(-1, *jacobians.shape[-2:]).any(axis=0)
        covariances = delta_method(jacobians, self.covariances)
        return type(self)(values, covariances, self.dfcom_of(used), self.least_df)

    def dfcom_of(self, used: Bools) -> Floats:
        """Give each of some functions the fewest df among the quantities that it has `used`."""
        return np.where(used, self.dfcom, self.dfcom.max()).min(axis=1)

    def linear(self, matrix: Floats, constants: Floats | float = 0.0) -> "Repeats":
        """Give the stack of ``matrix @ estimates - constants``."""
        return self.mapped(self.estimates @ matrix.T - constants, matrix)
