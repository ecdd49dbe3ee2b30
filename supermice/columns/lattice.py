"""What a column's numbers show of its possible values: a lattice, a list or a ceiling."""

import math

import numpy as np

from supermice.arrays import Bools, Floats, Ints

#: A column with at most this many values, each seen twice on average, takes no others.
FEW_VALUES = 12
#: A count has values yet unseen if no more rows than this have its largest.
_TRAILING = 2
#: More values than this do not all come near a decimal place by chance.
_MANY_VALUES = 5
#: Those of shares and of percentages.
CEILINGS = (1.0, 100.0)


def in_single_precision(values: Floats) -> Bools:
    """Flag the values that single precision holds exactly."""
    with np.errstate(over="ignore"):
        return values.astype(np.float32) == values


def lattice_places(values: Floats) -> int | None:
    """Give the fewest decimal places, up to six, in which values are exact but for a float's error.

    That may be single precision's, if it is small beside the place. A text file holds it in numbers
    that are no longer single, which takes many values to tell from chance.
    """
    single = in_single_precision(values) | (len(values) > _MANY_VALUES)
    for places in range(7):
        size = np.abs(values) * 10.0**places
        if size.max() > 1e14:  # Any float would pass.
            break
        slack = np.maximum(1e-15 * size, np.minimum(2e-7 * size, 0.02) * single)
        if (np.abs(size - np.rint(size)) <= slack).all():
            return places
    return None


def lattice_step(values: Floats) -> float:
    """Give the greatest step that divides every gap between sorted `values`, or 0 if none does."""
    if (places := lattice_places(values)) is not None:
        whole = np.rint(values * 10**places).astype(np.int64)
        if divisor := np.gcd.reduce(np.diff(whole)):
            step = float(divisor / 10**places)
            # Many places may be those of a rounded fraction, as in 2.33333.
            return rough if places > 4 and (rough := _rough_step(values)) > 100 * step else step
    return _rough_step(values)


def _small(y: Floats) -> float:
    return float(np.quantile(y[y > 0], 0.1)) if y.max() > 0 else 1.0


def count_step(y: Floats) -> float:
    """Give the number whose multiples some counts are, or 0 if the values are amounts."""
    step = lattice_step(np.union1d(y, 0)) if y.any() else 1.0
    return step if step >= min(1, _small(y) / 100) else 0.0


def count_unit(y: Floats) -> float:
    """Give the size of one count, or a small value if the values are amounts."""
    return count_step(y) or _small(y)


def _rough_step(values: Floats) -> float:
    gaps = np.diff(values)
    step, span = gaps.min(), values[-1] - values[0]
    finest = 1e-7 * span
    while step > finest:
        multiples = np.rint(gaps / step)
        misfits = gaps[np.abs(gaps - multiples * step) > 1e-4 * step]
        if not len(misfits):
            return float(span / multiples.sum())
        # Euclid's algorithm. Its rounding errors grow, so the result is measured off the gap again.
        gap = larger = misfits.min()
        while step > finest and (rest := abs(math.remainder(larger, step))) > 1e-4 * step:
            larger, step = step, rest
        step = gap / np.rint(gap / step)
    return float((values == np.rint(values)).all())


def steps_within(low: Floats | float, high: Floats | float, step: float) -> tuple[Floats, Floats]:
    """Count the steps from zero to the first and the last point of a lattice within limits."""
    return np.ceil(np.divide(low, step) - 1e-6), np.floor(np.divide(high, step) + 1e-6)


def round_to_lattice(
    values: Floats, known: Floats, step: float, low: Floats | float, high: Floats | float
) -> Floats:
    """Give the nearest points within limits, in the digits of the sorted `known` points.

    A value stays as it is where the limits hold no point.
    """
    places = lattice_places(np.array([known[0], step]))
    origin = known[0] if places is None else np.round(known[0], places)
    least, most = steps_within(low - origin, high - origin, step)
    points = origin + step * np.clip(np.rint((values - origin) / step), least, most)
    if places is not None:
        points = np.round(points, places)
    seen = known[np.searchsorted(known[:-1], points - step / 2)]
    return np.where(least > most, values, np.where(np.abs(seen - points) < step / 2, seen, points))


def is_listed(values: Floats, counts: Ints) -> bool:
    """Say whether a column takes only these sorted `values`, as a rating does."""
    if len(values) > min(FEW_VALUES, counts.sum() / 2):
        return False
    step = lattice_step(values) if len(values) > 5 else 0
    is_count = step and (values[0] == 0 or np.ptp(values) > 9.5 * step)
    return not (is_count and counts[-1] <= _TRAILING)


def round_ceiling(values: Floats) -> float:
    """Give the least power of ten that no value exceeds: 1 for shares, 100 for percentages."""
    return float(10 ** np.ceil(np.log10(values.max()) - 1e-12))


def ceiling_of(values: Floats) -> float:
    """Give 0 if no value is positive, 1 for what seem shares, 100 for percentages, or infinity."""
    if values.max() <= 0:
        return 0.0
    if values.min() < 0 or (top := round_ceiling(values)) not in CEILINGS:
        return np.inf
    return top if np.quantile(values, 0.9) > top / 2 else np.inf


def natural_limits(values: Floats, has_zero: bool = True) -> tuple[float, float]:
    """Give what the sign of some values implies, and their ceiling. A date's zero is arbitrary."""
    if not has_zero:
        return -np.inf, np.inf
    return 0.0 if values.min() >= 0 else -np.inf, ceiling_of(values)


def open_ends(limits: tuple[float, float], extremes: tuple[float, float]) -> tuple[bool, bool]:
    """Say which `natural_limits` are themselves impossible: a zero that was never observed."""
    return bool(limits[0] == 0 < extremes[0]), bool(limits[1] == 0 > extremes[1])
