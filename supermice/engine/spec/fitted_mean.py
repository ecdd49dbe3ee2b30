"""The fitted mean of a log-linear analysis, as a predictor of its outcome."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from statsmodels.genmod.families import Poisson

from supermice.arrays import Floats, Ints
from supermice.engine.spec.terms import ALL, DesignTerm, Values
from supermice.numerics.glm import fit_glm
from supermice.numerics.summaries import center_and_unit

#: It takes so many rows for each coefficient, and is of use if the terms leave this much of it.
_ROWS_EACH, _LEAST_BEND = 10, 0.05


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
        X, y = np.vstack([np.empty((0, len(y))), *(term(values) for term in terms)]), y[rows]
        if not 0 < _ROWS_EACH * len(X) <= len(y) or not 0 <= y.min() < y.max():
            return None
        center, unit = center_and_unit(X[:, rows])
        D = np.vstack([np.ones(len(y)), (X[:, rows] - center) / unit]).T
        coefficients = fit_glm(Poisson(), y / y.mean(), D, np.r_[0, np.ones(len(X))]).mode
        mean, slopes = np.exp(D @ coefficients), coefficients[1:] / unit[:, 0]
        if (mean - D @ np.linalg.lstsq(D, mean, rcond=1e-10)[0]).var() <= _LEAST_BEND * mean.var():
            return None
        columns = tuple(dict.fromkeys(own for term in terms for own in term.columns))
        return cls(name, columns, (name,), terms, slopes, np.nanmax(slopes @ X))

    def __call__(self, values: Values, rows: Ints | slice = ALL) -> Floats:
        eta = self.slopes @ np.vstack([term(values, rows) for term in self.terms])
        return np.exp(np.minimum(eta - self.most, 0))[None]
