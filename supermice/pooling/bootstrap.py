"""The rule of von Hippel and Bartlett (2021), for resamples that are each imputed a few times."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from supermice.arrays import Floats
from supermice.numerics.summaries import units_of
from supermice.pooling.rules import Repeats, Rubin

#: The imputations of each resample. More add little for their cost.
PER_RESAMPLE = 2


def _deviations(estimates: Floats) -> tuple[Floats, Floats]:
    """Give the deviations between and within resamples. Their squares add up to MSB and MSW.

    A resample's estimates are consecutive.
    """
    table = estimates.reshape(-1, PER_RESAMPLE, estimates.shape[1])
    means = table.mean(axis=1)
    between, within = means - means.mean(axis=0), (table - means[:, None]).reshape(estimates.shape)
    return (
        between * np.sqrt(PER_RESAMPLE / (len(table) - 1)),
        within / np.sqrt(len(table) * (PER_RESAMPLE - 1)),
    )


def _variance(excess: Floats, within: Floats, n_sets: int) -> Floats:
    return (1 / PER_RESAMPLE + 1 / n_sets) * excess + within / n_sets


def covariance(estimates: Floats) -> Floats:
    """Give ``(1 + 1/B) (MSB - MSW) / M + MSW / (B M)``.

    The first term estimates a variance. In a direction in which it comes out negative, it is zero.
    """
    between, within = (each.T @ each for each in _deviations(estimates))
    unit = units_of(between + within)
    sizes, axes = np.linalg.eigh((between - within) / np.outer(unit, unit))
    excess = between - within - np.outer(unit, unit) * ((axes * np.minimum(sizes, 0)) @ axes.T)
    return _variance(excess, within, len(estimates))


@dataclass(frozen=True, eq=False)
class VonHippelBartlett(Rubin):
    """The rule for each of several quantities. It needs none of the `variances`.

    `b` stands for what the missing data add, and `ubar` for the rest.
    """

    noise: float = 0.0

    def with_noise(self, variance: float) -> Rubin:
        return replace(self, noise=variance)

    @cached_property
    def _squares(self) -> tuple[Floats, Floats]:
        between, within = ((each**2).sum(axis=0) for each in _deviations(self.estimates))
        return between, within

    @cached_property
    def b(self) -> Floats:
        # A row's copies share their draws, so MSW is lambda (2 - lambda) of the total.
        return self.t * (1 - np.sqrt(np.maximum(1 - self._squares[1] / (self.t + 1e-300), 0)))

    @cached_property
    def t(self) -> Floats:
        between, within = self._squares
        return _variance(np.maximum(between - within, 0), within, self.m) + self.noise

    @cached_property
    def ubar(self) -> Floats:
        return np.maximum(self.t - self.b, 0)

    @property
    def added(self) -> Floats:
        return self.t - self.ubar

    @cached_property
    def df(self) -> Floats:
        """Satterthwaite's, combined with those of the clusters, which no resampling adds to."""
        (between, within), count = self._squares, self.m / PER_RESAMPLE
        noise = ((count + 1) * between / self.m) ** 2 / (count - 1)
        noise += within**2 / (self.m * PER_RESAMPLE * (PER_RESAMPLE - 1))
        return 1 / (np.minimum(noise / (self.t**2 + 1e-300), 1) + 1 / self.dfcom)

    @property
    def mc_error(self) -> Floats:
        return np.sqrt(self._squares[0] / self.m)


@dataclass(frozen=True, eq=False)
class Resampled(Repeats):
    """The estimates of each imputation of each resample. The `covariances` are not used."""

    @cached_property
    def rubin(self) -> Rubin:
        return VonHippelBartlett(self.estimates, 0 * self.estimates, self.dfcom)

    @property
    def total(self) -> Floats:
        total = covariance(self.estimates)
        # Each quantity keeps the variance that it has alone.
        factors = np.sqrt(self.rubin.t / np.where(total.diagonal() > 0, total.diagonal(), np.inf))
        return total * np.outer(factors, factors)
