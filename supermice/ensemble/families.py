"""How a linear predictor gives a mean, a probability or a variance."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy.special import expit

from supermice.arrays import Floats


def softplus(x: Floats) -> Floats:
    """Give ``log(1 + exp(x))``, faster than ``np.logaddexp``."""
    return np.log(1 + np.exp(-np.minimum(np.abs(x), 40))) + np.maximum(x, 0)


@dataclass(frozen=True)
class Family:
    """A mean with no limits: the identity link.

    Attributes
    ----------
    linear : bool
        Whether one step of Fisher scoring is exact.
    unit_dispersion : bool
        Whether a score's variance is known to be its Fisher weight.
    unit : float
        The size of a large effect on the linear predictor, when the target is standardised.
    """

    linear: ClassVar[bool] = True
    unit_dispersion: ClassVar[bool] = False
    unit: ClassVar[float] = 1.0

    def mean(self, link: Floats) -> Floats:
        """Apply the inverse link."""
        return link

    def working(self, y: Floats, link: Floats) -> tuple[Floats | None, Floats]:
        """Give the rows' Fisher weights (None if all are 1) and scores."""
        return None, y - link

    def deviance(self, y: Floats, link: Floats) -> float:
        """Give minus twice the quasi-likelihood, up to a constant."""
        return float((y - link) @ (y - link))


@dataclass(frozen=True)
class Probability(Family):
    """The logit link."""

    linear = False
    unit_dispersion = True
    unit = 2.5

    def mean(self, link: Floats) -> Floats:
        return expit(link)

    def working(self, y: Floats, link: Floats) -> tuple[Floats, Floats]:
        mean = expit(link)
        return mean * (1 - mean) + 1e-10, y - mean

    def deviance(self, y: Floats, link: Floats) -> float:
        return 2 * float(softplus(link).sum() - y @ link)


@dataclass(frozen=True)
class Variance(Family):
    """The log link, with errors in proportion to the mean, as those of squared residuals are."""

    linear = False

    def mean(self, link: Floats) -> Floats:
        return np.exp(np.minimum(np.maximum(link, -30), 30))

    def working(self, y: Floats, link: Floats) -> tuple[None, Floats]:
        return None, y / self.mean(link) - 1

    def deviance(self, y: Floats, link: Floats) -> float:
        return 2 * float((y / self.mean(link) + link).sum())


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

    def working(self, y: Floats, link: Floats) -> tuple[Floats, Floats]:
        slope = 1 - sum(expit(z) for _, z in self._overshoots(link))
        return np.maximum(slope, 1e-6), y - self.mean(link)

    def deviance(self, y: Floats, link: Floats) -> float:
        total = super().deviance(y, link)
        for _, z in self._overshoots(link):
            # The integral of softplus is a dilogarithm. This cubic is within 0.001 of it.
            t = np.exp(-np.minimum(np.abs(z), 40))
            tail = t * (1 - t * (0.2325 - 0.055 * t))
            total -= 2 * self.softness**2 * np.where(z > 0, z * z / 2 + 1.645 - tail, tail).sum()
        return total
