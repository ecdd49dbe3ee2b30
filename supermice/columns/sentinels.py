"""Notice numbers such as -99 and 999, which surveys write for a missing value."""

from collections.abc import Hashable

import numpy as np

from supermice.arrays import Floats
from supermice.exceptions import DataError

#: 7, 8 and 9; 97, 98 and 99; and so on. Then 66, 77 and 88; 666, 777 and 888; and so on.
_HIGH = [10.0**digits - less for digits in range(1, 10) for less in (1, 2, 3)]
_HIGH += [float(digit * count) for count in range(2, 10) for digit in "678"]
_HIGH += [9.99, 9.999, 99.9, 99.99, 999.9, 999.99, 9999.9]
_LOW = [*(-code for code in _HIGH), *range(-6, 0)]
#: Those that are codes among labels too. A higher one may be a rating.
WRITTEN_CODES = {f"{code:.10g}" for code in _LOW if code <= -9}


def check_sentinels(name: Hashable, values: Floats) -> None:
    """Refuse a column that ends in such codes, if they stand apart: the rarer, the further."""
    if np.fmin.reduce(values) not in _LOW and np.fmax.reduce(values) not in _HIGH:
        return
    distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    found = [*_codes(-distinct[::-1], counts[::-1], _LOW, -1), *_codes(distinct, counts, _HIGH, 1)]
    if found:
        rest = distinct[~np.isin(distinct, found)]
        codes = ", ".join(f"{code:.10g}" for code in sorted(found))
        raise DataError(
            f"Column {name!r} has {codes}, apart from its other values "
            f"({rest[0]:g} to {rest[-1]:g}), like a code for a missing value. Replace such codes "
            f"with NaN, or say that they are real values with literal=[{name!r}]."
        )


def _codes(values: Floats, counts: np.ndarray, usual: list[float], sign: int) -> Floats:
    """Give the codes at the top of sorted `values`, which are the column's times `sign`."""
    ordinary = np.flatnonzero(~np.isin(sign * values, usual))
    # Codes at the other end would stretch the range. Those of one digit hardly do.
    real = values[~np.isin(sign * values, _LOW + _HIGH) | (np.abs(values) < 10)]
    for first in range(ordinary.max(initial=1) + 1, len(values)):
        rest = real[real < values[first]]
        if len(rest) < 2:
            continue
        gap, span, rows = values[first] - rest[-1], np.ptp(rest), counts[first:].max()
        far, near = max(2 * span, 20), max(0.6 * max(span, rest[-1]), 3)
        apart = gap > (far if rows > 1 else 5 * far) or (rows >= 6 and gap >= near)
        if sign > 0 and values[first] < 10 and gap < 5:
            # Counts thin out unevenly, and 7 is a code only beside 8 or 9.
            thin = counts[first - 1] <= 0.02 * counts.sum() and rest[0] == 0
            apart &= not thin and values[-1] > 7
        if sign < 0 and rest[-1] <= 0 and rows >= 6:
            # An amount that is otherwise never negative, and has no such rows just above zero.
            small = counts[(values < 0) & (values >= -values[-1])].sum()
            apart |= (span >= 200 and rows > 3 * small) or gap >= max(8, 0.2 * span)
        if apart:
            return sign * values[first:]
    return values[:0]
