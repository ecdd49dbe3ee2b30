"""The fitted mean of a log-linear analysis, as a predictor of its outcome."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np
from statsmodels.genmod.families import Poisson

from supermice.arrays import Floats, Ints
from supermice.engine.spec.terms import ALL, DesignTerm, Values
from supermice.methods.scales import Scale
from supermice.multilevel.structure import Groups
from supermice.numerics.factors import FreeFactors
from supermice.numerics.glm import fit_glm
from supermice.numerics.regression import residuals_of
from supermice.numerics.summaries import center_and_unit

#: It takes so many rows for each coefficient, and is of use if the terms leave this much of it.
_ROWS_EACH, _LEAST_BEND = 10, 0.05


def _stacked(terms: Sequence[DesignTerm], values: Values, n_rows: int) -> Floats:
    return np.vstack([np.empty((0, n_rows)), *(term(values) for term in terms)])


def _can_be_fitted(X: Floats, y: Floats) -> bool:
    return 0 < _ROWS_EACH * len(X) <= len(y) and 0 <= y.min() < y.max()


def _columns(terms: Sequence[DesignTerm]) -> tuple[Hashable, ...]:
    return tuple(dict.fromkeys(own for term in terms for own in term.columns))


@dataclass(frozen=True, eq=False)
class LogLinearMean(DesignTerm):
    """The exponential of some terms, as a share of its greatest value.

    No learner grows faster than linearly, so none could follow the rows that weigh most in such an
    analysis. A logarithmic scale would follow them, but would not keep their mean.
    """

    terms: Sequence[DesignTerm]
    slopes: Floats
    most: float

    @classmethod
    def of(
        cls, name: str, terms: Sequence[DesignTerm], y: Floats, values: Values, rows: Ints
    ) -> "LogLinearMean | None":
        """Fit `y` in some `rows`, unless they are too few or the mean is nearly linear there."""
        X, y = _stacked(terms, values, len(y)), y[rows]
        if not _can_be_fitted(X, y):
            return None
        center, unit = center_and_unit(X[:, rows])
        D = np.vstack([np.ones(len(y)), (X[:, rows] - center) / unit]).T
        coefficients = fit_glm(Poisson(), y / y.mean(), D, np.r_[0, np.ones(len(X))]).mode
        mean, slopes = np.exp(D @ coefficients), coefficients[1:] / unit[:, 0]
        if residuals_of(mean, D)[0].var() <= _LEAST_BEND * mean.var():
            return None
        return cls(name, _columns(terms), (name,), terms, slopes, np.nanmax(slopes @ X))

    def __call__(self, values: Values, rows: Ints | slice = ALL) -> Floats:
        eta = self.slopes @ np.vstack([term(values, rows) for term in self.terms])
        return np.exp(np.minimum(eta - self.most, 0))[None]


@dataclass(frozen=True, eq=False)
class MeanWithinUnits(DesignTerm):
    """How far a log-linear mean with fixed effects is from its unit's average, on a `scale`.

    That of grouped counts is straight for small ones and logarithmic for large ones, so a slope
    on it grows with the unit's size. One slope for all would overstate the small units' swings and
    understate those of the large ones, which weigh most. The mixed model gives the unit's level.

    Attributes
    ----------
    reach : tuple
        The range of the terms' effect about its `origin`, beyond which it does not go on.
    factors, centers : ndarray
        Each row's mean where that effect is zero, and its unit's average on the scale.
    """

    terms: Sequence[DesignTerm]
    slopes: Floats
    scale: Scale
    reach: tuple[float, float]
    factors: Floats
    origin: float
    centers: Floats

    @classmethod
    def of(
        cls,
        name: str,
        terms: Sequence[DesignTerm],
        y: Floats,
        values: Values,
        rows: Ints,
        ways: Sequence[Groups],
        scale: Scale,
    ) -> "MeanWithinUnits | None":
        """Fit `y` in some `rows`, with a factor for each group. The first way has the units."""
        X = _stacked(terms, values, len(y))
        if not _can_be_fitted(X, y[rows]):
            return None
        center, unit = center_and_unit(X[:, rows])
        D, units = np.nan_to_num((X - center) / unit, posinf=0, neginf=0).T, ways[0]
        used = np.bincount(rows, minlength=len(y)) > 0
        model = FreeFactors(
            np.where(used, y, 0), [way.codes for way in ways], used / y[rows].mean()
        )
        coefficients = model.fit(D, np.ones(len(X)), np.zeros(len(y)), None, 0.01).mode
        eta, slopes = D @ coefficients, coefficients / unit[:, 0]
        factors = model.means(eta) * np.exp(-eta)
        # A wave with no count has its units' usual factors, and a unit with no row a middling one.
        usual = units.known_means(factors, factors > 0)[0]
        usual[~np.isin(units.codes, units.codes[rows])] = np.median(factors[rows])
        factors = np.where(factors > 0, factors, usual)
        centers, origin = units.means(scale(factors * np.exp(eta))), float(slopes @ center[:, 0])
        reach = eta.min(), eta.max()
        return cls(
            name, _columns(terms), (name,), terms, slopes, scale, reach, factors, origin, centers
        )

    def __call__(self, values: Values, rows: Ints | slice = ALL) -> Floats:
        eta = self.slopes @ np.vstack([term(values, rows) for term in self.terms])
        means = self.factors[rows] * np.exp(np.clip(eta - self.origin, *self.reach))
        return (self.scale(means) - self.centers[rows])[None]
