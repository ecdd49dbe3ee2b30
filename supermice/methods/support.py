"""The values that a column can take, and draws that keep to them without moving their mean.

Rounding or clipping a draw moves its mean, and that biases slopes. Nothing here depends on the
column's units.
"""

from dataclasses import dataclass

import numpy as np

from supermice.arrays import Floats

#: A column with at most this many values, each seen twice on average, takes no others.
_FEW = 12
#: With at most this many, each value gets a probability of its own.
_LISTED = 48


def lattice_step(values: Floats) -> float:
    """Give the greatest step that divides every gap between sorted `values`, or 0 if none does."""
    gaps = np.diff(values)
    step, span = gaps.min(), values[-1] - values[0]
    while step > 1e-7 * span:
        remainders = np.abs(gaps - np.rint(gaps / step) * step)
        misfits = np.flatnonzero(remainders > 1e-4 * step)
        if not len(misfits):
            return float(span / np.rint(gaps / step).sum())
        step = remainders[misfits[gaps[misfits].argmin()]]
    return float((values == np.rint(values)).all())


@dataclass(frozen=True)
class Listed:
    """A short list of values, with how common each is."""

    values: Floats
    frequencies: Floats

    def probabilities(self, mean: Floats, variance: Floats) -> Floats:
        """Tilt the frequencies to each row's mean and variance, as ``(rows, values)``.

        The result is proportional to ``frequency * exp(a * value + b * value ** 2)``. Of all
        distributions with those moments it is the nearest to the column's own, so heaps and
        excess zeros survive. Newton's method finds `a` and `b`.
        """
        shares = self.frequencies / self.frequencies.sum()
        centre = shares @ self.values
        scale = np.sqrt(shares @ (self.values - centre) ** 2)
        v = (self.values - centre) / scale
        margin = 1e-3 * np.diff(v).min()
        mean = np.clip((mean - centre) / scale, v[0] + margin, v[-1] - margin)
        above = np.searchsorted(v, mean)
        least = (mean - v[above - 1]) * (v[above] - mean)
        most = (mean - v[0]) * (v[-1] - mean)
        variance = np.maximum(np.minimum(variance / scale**2, 0.9 * most), 1.02 * least + 1e3 * margin**2)

        powers = v ** np.arange(5)[:, None]
        terms = np.array([powers[1], powers[2], np.log(shares)]).T
        # Start from a normal curve no narrower than the local spacing of the values.
        precision = 1 / np.maximum(variance, 0.2 * (v[above] - v[above - 1]) ** 2)
        tilt = np.array([mean * precision, np.minimum(1 - precision, 0) / 2, np.ones(len(mean))])
        second = variance + mean**2
        result = np.empty((len(v), len(mean)))
        active = np.arange(len(mean))
        for _ in range(60):
            odds = terms @ tilt
            odds -= odds.max(axis=0)
            np.exp(np.maximum(odds, -60, out=odds), out=odds)
            moments = powers @ odds
            m1, m2, m3, m4 = moments[1:] / moments[0]
            h11, h12, h22 = m2 - m1**2 + 1e-9, m3 - m1 * m2, m4 - m2**2 + 1e-5
            g1, g2 = mean - m1, second - m2
            step = np.array([h22 * g1 - h12 * g2, h11 * g2 - h12 * g1]) / (h11 * h22 - h12**2)
            distance = np.abs(step[0] * g1 + step[1] * g2)
            result[:, active] = odds / moments[0]
            going = distance > 1e-4
            if not going.any():
                break
            # No value's log odds may jump far, unless it stays negligible.
            moves = terms[:, :2] @ step - (step[0] * m1 + step[1] * m2)
            reach = (moves / (2 - np.log(odds / moments[0]))).max(axis=0)
            tilt[:2] += step / np.maximum(np.maximum(reach, np.sqrt(distance)), 1)
            active, tilt, mean, second = active[going], tilt[:, going], mean[going], second[going]
        return result.T


@dataclass(frozen=True)
class Range:
    """An interval, or the points of a lattice in it.

    Attributes
    ----------
    low, high : float
        The limits, which may be infinite.
    soft : float
        If positive, a limit of zero is never reached: values nearer than this are compressed.
    origin, step : float
        The lattice; `step` is 0 if there is none.
    """

    low: float
    high: float
    soft: float
    origin: float
    step: float

    def _confine(self, values: Floats) -> Floats:
        if self.soft:
            sign = 1 if self.low == 0 else -1
            size = sign * values
            near = size < self.soft
            size[near] = self.soft**2 / (2 * self.soft - size[near])
            values = sign * size
        return np.clip(values, self.low, self.high)

    def place(self, mean: Floats, noise: Floats) -> Floats:
        """Turn each row of ``mean + noise`` into possible values with that `mean`.

        Where a limit cuts some of a row's candidates, all are shifted until the mean is right again.
        """
        values = mean[:, None] + noise
        confined = self._confine(values)
        rows = np.flatnonzero((confined != values).any(axis=1))
        if len(rows):
            target, free = self._confine(mean[rows]), values[rows]
            current = confined[rows]
            for _ in range(4):
                moving = ((current > self.low + self.soft) & (current < self.high - self.soft)).mean(axis=1)
                free += ((target - current.mean(axis=1)) / np.maximum(moving, 0.2))[:, None]
                current = self._confine(free)
            confined[rows] = current
        if not self.step:
            return confined
        return np.clip(self.origin + self.step * np.rint((confined - self.origin) / self.step), self.low, self.high)


def find_support(y: Floats, bootstrap: Floats, noise: float) -> Listed | Range:
    """Infer a column's possible values from the observed ones.

    Parameters
    ----------
    y : ndarray
    bootstrap : ndarray
        The rows' weights, for the frequencies.
    noise : float
        The residual standard deviation. An end that is much sharper than this is a limit.
    """
    values, codes, counts = np.unique(y, return_inverse=True, return_counts=True)
    frequencies = np.bincount(codes, bootstrap)
    repeated = len(y) >= 2 * len(values)
    step = lattice_step(values)
    # A count that trails off into a lone value has values yet unseen; a rating scale has none.
    trailing = step and len(values) > 5 and counts[-1] == 1 and np.ptp(values) > 6.5 * step
    if repeated and len(values) <= _FEW and not trailing:
        return Listed(values, frequencies)

    ordered = np.repeat(values, counts)
    low, high = _lower_limit(ordered, step, noise), -_lower_limit(-ordered[::-1], step, noise)
    if repeated and step and len(values) <= _LISTED:
        beyond = step * np.unique(np.ceil(np.linspace(0, 1, 9)[1:] ** 2 * np.ptp(values) / step / 2 - 1e-6))
        below, above = (values[0] - beyond)[::-1], values[-1] + beyond
        below, above = below[below > low - step / 2], above[above < high + step / 2]
        return Listed(
            np.concatenate([np.maximum(below, low), values, np.minimum(above, high)]),
            np.concatenate([np.full(len(below), 0.05), frequencies, np.full(len(above), 0.05)]),
        )
    nearest = np.abs(values).min()
    return Range(low, high, nearest / 2 if 0 in (low, high) else 0.0, values[0], step)


def find_piles(y: Floats) -> list[float]:
    """Give the ends at which an otherwise spread-out column piles up, as earnings do at zero."""
    values, counts = np.unique(y, return_counts=True)
    enough = max(0.05 * len(y), 5)
    piles = [end for end in (0, -1) if counts[end] >= max(enough, 3 * counts[1:-1][:: 1 + 2 * end][:3].max(initial=0))]
    if len(values) <= _FEW or (len(values) <= _LISTED and len(y) >= 2 * len(values) and lattice_step(values)):
        return []
    return values[piles].tolist()


def _lower_limit(ordered: Floats, step: float, noise: float) -> float:
    """Give the least possible value: the least observed at a pile or a sharp end, or else zero."""
    least = ordered[0]
    if ordered[min(max(len(ordered) // 50, 2), 8)] == least:
        return least
    if len(ordered) > 30 and ordered[8] - least < 0.1 * noise and not 0 < least < 0.1 * noise:
        return least
    if least < 0:
        return -np.inf
    return least - step * max(np.ceil(least / step - 1 - 1e-6), 0) if step else 0.0
