"""The predictors as the smoothers see them: standardized, and symmetric if they were skewed."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtri

from supermice.arrays import Bools, Floats, Ints
from supermice.numerics.regression import fit_ridge
from supermice.numerics.selection import peak
from supermice.numerics.summaries import (
    INDICATOR_STEP,
    center_and_factor,
    is_indicator,
    predictor_units,
    spread_rows,
    varies,
)

#: An input is summarized by this many evenly spaced order statistics of at most so many rows.
GRID, _SAMPLE = 33, 512
#: The grid omits this share of the values at either end, and at least so many.
_OUTER_SHARE, _OUTER_VALUES = 0.01, 2
#: A predictor is skewed if an asinh raises the R² of its normal quantile plot by this much.
SKEWED = 0.05
#: The units tried for the asinh, in standard deviations.
_UNITS = np.array([1, 0.3, 0.1, 0.03])
#: A skewed predictor's main effect is in its own units if that raises the squared t statistic so.
RAW_MARGIN = 4.0


def _grid_ranks(n: int) -> Floats:
    outer = min(max(_OUTER_SHARE * n, _OUTER_VALUES), (n - 1) / 4)
    return np.rint(outer + np.arange(GRID) * ((n - 1 - 2 * outer) / (GRID - 1)))


def trimmed_quantiles(inputs: Floats) -> Floats:
    """Give `GRID` order statistics of each row, omitting the outer hundredths or two values."""
    inputs = inputs[:, spread_rows(inputs.shape[1], _SAMPLE)]
    return np.sort(inputs, axis=1)[:, _grid_ranks(inputs.shape[1]).astype(np.intp)]


@dataclass(frozen=True)
class Transform:
    """Turns ``(rows, predictors)`` into inputs, one to a row.

    The inputs are a constant, each predictor, and then an asinh of each `skewed` predictor.
    """

    center: Floats
    factor: Floats
    skewed: Ints
    origin: Floats
    unit: Floats

    def __call__(self, X: Floats) -> Floats:
        inputs = np.empty((len(self.center), len(X)))
        inputs[0], end = 1, 1 + X.shape[1]
        np.subtract(X.T, self.center[1:end], out=inputs[1:end])
        if len(self.skewed):
            bent = _asinh(X.T[self.skewed - 1], self.origin, self.unit)
            np.subtract(bent, self.center[end:], out=inputs[end:])
        inputs *= self.factor
        return inputs

    def some(self, X: Floats, wanted: Ints) -> Floats:
        """Give only the `wanted` inputs, of which the constant is none."""
        bent = wanted > X.shape[1]
        at, sources = wanted[bent] - X.shape[1] - 1, wanted.copy()
        sources[bent] = self.skewed[at]
        kept, places = np.r_[0, sources, wanted[bent]], 1 + np.arange(len(wanted))
        own = Transform(
            self.center[kept], self.factor[kept], places[bent], self.origin[at], self.unit[at]
        )
        places[bent] = 1 + len(wanted) + np.arange(len(at))
        return own(X.T[sources - 1].T)[places]


def _asinh(x: Floats, origin: Floats, unit: Floats) -> Floats:
    """Give ``np.arcsinh(z)``, several times faster. Only a tiny `z` loses digits."""
    z = (x - origin) / unit
    return np.copysign(np.log(np.abs(z) + np.sqrt(z * z + 1)), z)


@dataclass(frozen=True)
class Inputs:
    """What is known of the predictors from all rows, those to be predicted included.

    Knots that cover the rows to be predicted let a curve be uncertain where nothing is observed.

    Attributes
    ----------
    grid : ndarray
        The `trimmed_quantiles` of each input.
    main : ndarray
        For each predictor, the input that is its main effect: the symmetric one, unless the
        analysis uses the predictor as it is.
    symmetric, other : ndarray
        For each predictor, its symmetric input and the input that is not `main`, if it has two.
    sources : ndarray
        For each predictor, a number that the indicators of one categorical column share.
    curved, analyzed : ndarray
        Whether each predictor has more than two values, and whether the analysis has it.
    """

    transform: Transform
    grid: Floats
    main: Ints
    symmetric: Ints
    other: Ints
    sources: Ints
    curved: Bools
    analyzed: Bools

    @classmethod
    def of(
        cls, X: Floats, sources: tuple[int, ...] = (), analyzed: tuple[bool, ...] = ()
    ) -> "Inputs":
        """Describe `X`. `sources` and `analyzed` are those of its leading columns."""
        x, p = np.ascontiguousarray(X.T), X.shape[1]
        low, high = x.min(axis=1, keepdims=True), x.max(axis=1, keepdims=True)
        curved, grid = ~is_indicator(x), trimmed_quantiles(x)
        spread = predictor_units(x, INDICATOR_STEP)[:, None]
        skewed, origin, unit = _symmetrize(np.hstack([low, grid, high]), spread, curved, len(X))
        all_inputs = np.vstack([x, _asinh(x[skewed], origin, unit)])
        center, factor = center_and_factor(all_inputs, INDICATOR_STEP)
        center, factor = np.vstack([0, center]), np.vstack([1, factor])
        transform = Transform(center, factor, 1 + skewed, origin, unit)

        raw, symmetric = np.arange(1, p + 1), np.arange(1, p + 1)
        symmetric[skewed] = 1 + p + np.arange(len(skewed))
        labels, used = np.arange(p) + max(sources, default=0) + 1, np.zeros(p, dtype=bool)
        labels[: len(sources)], used[: len(analyzed)] = sources[:p], analyzed[:p]
        main, other = np.where(used, raw, symmetric), np.where(used, symmetric, raw)
        return cls(transform, transform(grid.T), main, symmetric, other, labels, curved, used)

    def suited_to(self, X: Floats, y: Floats) -> "Inputs":
        """Take a skewed predictor in its own units where `y` is plainly more linear in those."""
        doubtful = np.flatnonzero((self.other != self.main) & ~self.analyzed)
        if not len(doubtful):
            return self
        D = self.transform(X)[np.r_[0, self.main, self.other[doubtful]]].T
        n, width = D.shape
        # The ridge matters only where the predictors are about as many as the rows.
        fit = fit_ridge(y, D, np.full(width, n * max((width / n) ** 4, 1e-10)))
        variance = np.sum((y - D @ fit.mode) ** 2) / max(n - width, 1)
        squares = (fit.mode**2 / (fit.information.covariance().diagonal() * variance + 1e-300))[1:]
        raw = doubtful[squares[len(self.main) :] > squares[doubtful] + RAW_MARGIN]
        main, other = self.main.copy(), self.other.copy()
        main[raw], other[raw] = other[raw], main[raw]
        return replace(self, main=main, other=other)


def _symmetrize(
    quantiles: Floats, spread: Floats, curved: Bools, n: int
) -> tuple[Ints, Floats, Floats]:
    """Find the skewed or long-tailed predictors, and the origin and unit of each one's asinh.

    With the origin at the least value, the asinh is a logarithm that is finite everywhere.
    """
    sampled = len(np.arange(n)[spread_rows(n, _SAMPLE)])
    ranks, sizes = np.r_[0, _grid_ranks(sampled), n - 1], np.r_[n, [sampled] * GRID, n]
    scores = ndtri((ranks + 0.6) / (sizes + 0.2))  # Cunnane's plotting positions
    scores /= np.linalg.norm(scores)

    def straightness(values: Floats) -> Floats:
        values = values - values.mean(axis=-1, keepdims=True)
        return (values @ scores) ** 2 / ((values**2).sum(axis=-1) + 1e-20)

    plain = straightness(quantiles)
    tried = np.flatnonzero(curved & (plain < 1 - SKEWED) & varies(spread[:, 0], 1.0))
    origins = np.repeat(quantiles[tried][:, [0, GRID // 2 + 1, -1]], len(_UNITS), axis=1)
    units = spread[tried] * np.tile(_UNITS, 3)
    fits = straightness(_asinh(quantiles[tried, None], origins[..., None], units[..., None]))
    rows = np.flatnonzero(fits.max(axis=1) > plain[tried] + SKEWED)
    best = peak(fits[rows])
    return tried[rows], origins[rows, best, None], units[rows, best, None]
