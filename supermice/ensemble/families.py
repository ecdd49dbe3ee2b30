"""How a linear predictor gives a mean, a probability or the size of a residual."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy.special import expit

from supermice.arrays import Floats

#: An exponent beyond this changes no probability, and a larger one could overflow.
_LARGEST_EXPONENT = 40
#: The dispersion of an exact relation.
LEAST_DISPERSION = 1e-12


def softplus(x: Floats) -> Floats:
    """Give ``log(1 + exp(x))``, faster than ``np.logaddexp``."""
    return np.log(1 + np.exp(-np.minimum(np.abs(x), _LARGEST_EXPONENT))) + np.maximum(x, 0)


@dataclass(frozen=True)
class Family:
    """The identity link, for a standardized number.

    Attributes
    ----------
    linear : bool
        Whether one step of Fisher scoring is exact.
    unit_dispersion : bool
        Whether a score's variance is known to be its Fisher weight.
    unit : float
        The size of a large effect on the linear predictor.
    """

    linear: ClassVar[bool] = True
    unit_dispersion: ClassVar[bool] = False
    unit: ClassVar[float] = 1.0

    def mean(self, link: Floats) -> Floats:
        """Apply the inverse link."""
        return link

    def scores(self, y: Floats, link: Floats) -> Floats:
        """Give the slope of each row's log likelihood in its linear predictor."""
        return y - self.mean(link)

    def weights(self, link: Floats) -> Floats:
        """Give the rows' Fisher weights."""
        return np.ones(len(link))

    def dispersion(
        self, squares: Floats, df: Floats, least: Floats | float = LEAST_DISPERSION
    ) -> Floats:
        """Give each fit's dispersion, from its sum of squared scores over their mean weight."""
        if self.unit_dispersion:
            return np.ones(len(squares))
        return np.maximum(squares / np.maximum(df, 1), least)

    def deviance(self, y: Floats, link: Floats) -> Floats:
        """Give minus twice each row's log likelihood, up to a constant."""
        return (y - link) ** 2


@dataclass(frozen=True)
class Probability(Family):
    """The logit link."""

    linear = False
    unit_dispersion = True
    unit = 2.5

    def mean(self, link: Floats) -> Floats:
        return expit(link)

    def weights(self, link: Floats) -> Floats:
        mean = expit(link)
        return mean * (1 - mean) + 1e-10

    def deviance(self, y: Floats, link: Floats) -> Floats:
        return 2 * (softplus(link) - y * link)


@dataclass(frozen=True)
class GammaLog(Family):
    """A gamma model with the log link, for absolute residuals."""

    linear = False

    def mean(self, link: Floats) -> Floats:
        return np.exp(np.clip(link, -_LARGEST_EXPONENT, _LARGEST_EXPONENT))

    def scores(self, y: Floats, link: Floats) -> Floats:
        return y / self.mean(link) - 1

    def deviance(self, y: Floats, link: Floats) -> Floats:
        return 2 * (self.scores(y, link) + link)


@dataclass(frozen=True)
class Limited(Family):
    """A mean that is linear between limits and levels off at them, over a distance `softness`.

    The link is canonical, so residuals are orthogonal to the terms as in least squares. Unlike
    the log link, it never grows faster than linearly.
    """

    linear = False

    low: float
    high: float
    softness: float

    def _overshoots(self, link: Floats) -> list[tuple[float, Floats]]:
        """For each limit, the signed softness and how far past the limit each row is."""
        ends = ((self.softness, self.low), (-self.softness, self.high))
        return [(unit, (limit - link) / unit) for unit, limit in ends if abs(limit) < np.inf]

    def mean(self, link: Floats) -> Floats:
        return sum((unit * softplus(z) for unit, z in self._overshoots(link)), link)

    def weights(self, link: Floats) -> Floats:
        return np.maximum(1 - sum(expit(z) for _, z in self._overshoots(link)), 1e-6)

    def deviance(self, y: Floats, link: Floats) -> Floats:
        deviance = (y - link) ** 2
        for _, z in self._overshoots(link):
            # The integral of softplus is a dilogarithm. This cubic is within 0.001 of it.
            t = np.exp(-np.minimum(np.abs(z), _LARGEST_EXPONENT))
            tail = t * (1 - t * (0.2325 - 0.055 * t))
            deviance -= 2 * self.softness**2 * np.where(z > 0, z * z / 2 + 1.645 - tail, tail)
        return deviance
