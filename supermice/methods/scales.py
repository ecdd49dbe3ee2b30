"""The scale of a draw: a rising function of a column, on which its model is fitted."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
from scipy.special import expit

from supermice.arrays import Floats
from supermice.columns.lattice import CEILINGS, round_ceiling
from supermice.exceptions import SettingError, unknown

SCALES = ("identity", "log", "asinh", "logit", "sqrt")
_POWERS = ("sqrt", "power")
#: Keeps a logarithm finite at and past its pole, where another method may have put a value.
_NEAR_POLE = 1e-12
#: A draw this far out on a logarithmic scale would overflow.
_LARGEST_EXPONENT = 300.0


@dataclass(frozen=True)
class Scale:
    """The function `name` of ``(value - origin) / unit``, which an analysis may use too.

    A "power", such as "sqrt", has an `exponent` below 1. A negative one changes sign, to rise.
    """

    name: str = "identity"
    origin: float = 0.0
    unit: float = 1.0
    is_analyzed: bool = field(default=False, compare=False)
    exponent: float = 0.5

    def __repr__(self) -> str:
        return repr(self.name)

    def __call__(self, values: Floats) -> Floats:
        if self.name == "identity":
            return values
        z = (values - self.origin) / self.unit
        if self.name == "asinh":
            return np.arcsinh(z)
        if self.name in _POWERS:
            return np.sign(self.exponent) * self._power(z, self.exponent)
        logs = np.log(np.maximum(z, _NEAR_POLE))
        return logs if self.name == "log" else logs - np.log(np.maximum(1 - z, _NEAR_POLE))

    @staticmethod
    def _power(values: Floats, exponent: float) -> Floats:
        return np.maximum(values, _NEAR_POLE * (exponent < 0)) ** exponent

    def of_limits(self, limits: Floats) -> Floats:
        """Put limits on the scale. One that is at or past a pole is no limit."""
        low, high = self.inverse(np.array([-np.inf, np.inf]))
        return np.select([limits <= low, limits >= high], [-np.inf, np.inf], self(limits))

    def inverse(self, scaled: Floats) -> Floats:
        """Give the values in the column's own units."""
        if self.name == "identity":
            return scaled
        if self.name in _POWERS:
            rising = np.sign(self.exponent) * scaled
            return self.origin + self.unit * self._power(rising, 1 / self.exponent)
        scaled = np.clip(scaled, -_LARGEST_EXPONENT, _LARGEST_EXPONENT)
        function = {"log": np.exp, "asinh": np.sinh, "logit": expit}[self.name]
        return self.origin + self.unit * function(scaled)

    def log_jacobian(self, values: Floats) -> Floats:
        """Give the logarithm of the slope at each value."""
        z = (values - self.origin) / self.unit
        stretch = {
            "identity": lambda: np.ones(len(z)),
            "log": lambda: z,
            "asinh": lambda: np.hypot(1, z),
            "logit": lambda: z * (1 - z),
            **dict.fromkeys(_POWERS, lambda: z ** (1 - self.exponent) / abs(self.exponent)),
        }[self.name]()
        return -np.log(self.unit * stretch)


IDENTITY = Scale()


def check_scale(scale: object) -> None:
    """Refuse a ``scale=`` that is not known."""
    if not (scale is None or isinstance(scale, Scale) or scale in SCALES):
        raise unknown("scale", scale, SCALES)


def scale_for(scale: str | Scale | None, values: Floats, top: float | None = None) -> Scale:
    """Fit a named scale to a column. A pole that a value lies on moves out by half a gap.

    `top` is the ceiling of a logit, if that is known.
    """
    if not isinstance(scale, str):
        return scale or IDENTITY
    sizes = np.abs(values[values != 0])
    if scale == "identity" or not len(sizes):
        return IDENTITY
    if scale == "asinh":
        return Scale(scale, 0.0, float(np.median(sizes)))
    if values.min() < 0:
        raise SettingError(
            f'scale="{scale}" needs values that are not negative, and {values.min():g} is '
            'observed. scale="asinh" takes any.'
        )
    origin = float(-sizes.min() / 2 if values.min() == 0 and scale != "sqrt" else 0)
    if scale != "logit":
        return Scale(scale, origin, float(np.median(sizes)))
    top = max(top or 0, round_ceiling(values))
    if values.max() >= top:
        top += (top - values[values < top].max(initial=0)) / 2
    return Scale(scale, origin, top - origin)


def shifted_log(values: Floats, origin: float) -> Scale:
    """Give the logarithm of the distance from `origin`, which lies below all the values."""
    return Scale("log", origin, float(np.median(values) - origin))


def candidate_scales(values: Floats) -> Iterator[Scale]:
    """Yield the scales other than the identity that a column's values allow."""
    if values.min() > 0:
        yield scale_for("log", values)
        # The likelihood judges this scale, so it needs less evidence than `ceiling_of`.
        if values.max() < (top := round_ceiling(values)) and top in CEILINGS:
            yield scale_for("logit", values)
    else:
        # The unit is where the scale turns from straight to logarithmic.
        yield scale_for("asinh", values)
        yield Scale("asinh", 0.0, float(np.quantile(np.abs(values[values != 0]), 0.1)))
