"""Distributions on a short list of values, with a given mean and variance."""

import numpy as np

from supermice.arrays import Floats


def tilt(values: Floats, frequencies: Floats, mean: Floats, variance: Floats) -> Floats:
    """Tilt `frequencies` to each row's mean and variance; give ``(rows, values)``.

    The result is proportional to ``frequency * exp(a * value + b * value ** 2)``. Of all
    distributions with those moments it is the nearest to the column's own, so heaps and excess
    zeros survive. Where the variance is out of reach, the mean is still matched.
    """
    shares = frequencies / frequencies.sum()
    centre = shares @ values
    scale = np.sqrt(shares @ (values - centre) ** 2)
    v = (values - centre) / scale
    margin = 1e-3 * np.diff(v).min()
    mean = np.clip((mean - centre) / scale, v[0] + margin, v[-1] - margin)
    # The variance is least when only the two values around the mean have a chance.
    above = np.searchsorted(v, mean)
    least = (mean - v[above - 1]) * (v[above] - mean)
    variance = np.maximum(variance / scale**2, 1.02 * least + 1e3 * margin**2)
    # Start from a normal curve no narrower than the local spacing of the values.
    precision = np.maximum(1 / np.maximum(variance, 0.2 * (v[above] - v[above - 1]) ** 2), 1)
    start = np.array([mean * precision, (0.5 - precision) / 2, np.ones(len(mean))])
    return _solve(v, np.log(shares), start, mean, variance + mean**2).T


def _solve(v: Floats, logs: Floats, ab: Floats, first: Floats, second: Floats) -> Floats:
    """Match two moments by damped Newton steps on `ab`, whose rows are a, b and ones."""
    powers = v ** np.arange(5)[:, None]
    terms = np.array([powers[1], powers[2], logs]).T
    # A greater b would reach a large variance by rare leaps to the far end of the list.
    greatest = 6 / np.ptp(v) ** 2
    result = np.empty((len(v), len(first)))
    active = np.arange(len(first))
    for _ in range(60):
        depth = terms @ ab
        depth -= depth.max(axis=0)
        odds = np.exp(np.maximum(depth, -60))
        moments = powers @ odds
        result[:, active] = odds / moments[0]
        m1, m2, m3, m4 = moments[1:] / moments[0]
        h11, h12, h22 = m2 - m1**2 + 1e-9, m3 - m1 * m2, m4 - m2**2 + 1e-6
        g1, g2 = first - m1, second - m2
        db = np.minimum((h11 * g2 - h12 * g1) / (h11 * h22 - h12**2), greatest - ab[1])
        da = (g1 - h12 * db) / h11
        going = np.abs(da * g1 + db * g2) > 2e-4
        if not going.any():
            break
        # Shorten the step until no value's log odds rise far above today's greatest, or fall far.
        step = np.array([da, db])
        moves = terms[:, :2] @ step - (da * m1 + db * m2)
        reach = (np.maximum(moves, -0.5 * moves * odds) / (1.5 - 0.7 * depth)).max(axis=0)
        ab[:2] += step / np.maximum(reach, 1)
        active, ab, first, second = active[going], ab[:, going], first[going], second[going]
    return result
