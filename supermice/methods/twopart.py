"""Semi-continuous columns: zero in some rows and a positive amount in the others."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from supermice.arrays import Bools, Floats
from supermice.exceptions import SettingError, check_count, unknown
from supermice.methods.base import ClassFit, Fit, ManyFit, Method, Target
from supermice.methods.constant import Constant
from supermice.methods.logistic import Logreg
from supermice.methods.norm import Norm
from supermice.methods.on_scale import OnScale
from supermice.methods.pmm import PMM
from supermice.methods.registry import name_of, register_method
from supermice.methods.scales import scale_for

AMOUNTS = ("pmm", "lognormal")
#: No lognormal amount exceeds this multiple of the largest: one could derail the other columns.
AMOUNT_LIMIT = 100
_ROWS_OF_A_SIDE = 30


@dataclass(frozen=True)
class LognormalFit(ManyFit):
    """The exponential of a normal draw, truncated far above the observed values."""

    amounts: OnScale
    limit: float

    def draw_many(self, X: Floats, rng: Generator, size: int) -> Floats:
        return self.amounts.draw_many(
            X, rng, size, low=np.zeros(len(X)), high=np.full(len(X), self.limit)
        )


@dataclass(frozen=True)
class _OneSide(ManyFit):
    """A fit whose draws are held between two limits."""

    fit: Fit
    low: float
    high: float

    def draw_many(self, X: Floats, rng: Generator, size: int) -> Floats:
        return self.fit.draw_many(X, rng, size).clip(self.low, self.high)


@dataclass(frozen=True)
class TwoPartFit(ManyFit):
    """The side of a cut, and then a value on that side.

    No draw lies between the observed values around the cut, unless only zeros are below.
    """

    side: Fit
    below: _OneSide
    above: _OneSide

    def expected(self, X: Floats, **inputs: Floats) -> Floats:
        if not isinstance(self.side, ClassFit):
            return super().expected(X)
        means = np.column_stack([own.expected(X) for own in (self.below, self.above)])
        return np.sum(self.side.probabilities(X) * means, axis=1)

    def draw_many(self, X: Floats, rng: Generator, size: int) -> Floats:
        side, below, above = (
            f.draw_many(X, rng, size) for f in (self.side, self.below, self.above)
        )
        return np.where(side, above, below)

    def learners(self) -> Mapping[str, tuple[float, float]]:
        return self.above.fit.learners()


@dataclass(frozen=True)
class Parts(Method):
    """One method for the `side` of a `cut` that a number is on, and one for each side's values."""

    side: Method
    below: Method
    above: Method
    cut: float = 0.0

    def display_name(self) -> str:
        return name_of(self.above)

    def fit(self, y: Floats, X: Floats, rng: Generator) -> Fit:
        flags, low, high = split_at(self.cut, y, X)
        if not len(low[0]) or not len(high[0]):
            return (self.above if len(high[0]) else self.below).fit(y, X, rng)
        above, side = self.above.fit(*high, rng), self.side.fit(*flags, rng)
        least = high[0].min() if low[0].any() else 0.0
        below = _OneSide(self.below.fit(*low, rng), -np.inf, low[0].max())
        return TwoPartFit(side, below, _OneSide(above, least, np.inf))


def analyzed_cut(values: Floats, outcomes: Floats, taken: Bools) -> float | None:
    """Give the last of a number's `values` below a cut that an analysis makes, if it makes one.

    It does if its `outcomes` are a flag of the number, or if the rows that are `taken` all lie on
    one side. What moves a number across a cut need not move its other values.
    """
    classes = np.unique(outcomes[taken])
    sides = [taken & (outcomes == own) for own in classes] if len(classes) == 2 else [taken]
    for side in (side for side in sides if side.any()):
        for cut in values[values < values[side].min()].max(initial=-np.inf), values[side].max():
            if has_two_sides(cut, values):
                return float(cut)
    return None


def has_two_sides(cut: float, values: Floats) -> bool:
    """Say whether each side of a cut has rows enough for a model."""
    return bool(min(np.sum(values <= cut), np.sum(values > cut)) >= _ROWS_OF_A_SIDE)


def split_at(cut: float, y: Floats, X: Floats) -> list[tuple[Floats, Floats]]:
    """Give the target and the predictors of the side, of the values up to a cut, and of the rest.

    A missing value, which tuning is given too, is missing in all three.
    """
    low, high = ~(y > cut), ~(y <= cut)
    return [(np.where(np.isnan(y), np.nan, high), X), (y[low], X[low]), (y[high], X[high])]


@dataclass(frozen=True)
class _LogAmount(Method):
    """A linear model of the logarithm. It matches among `k_pmm` donors, or with none it draws."""

    k_pmm: int | None

    def fit(self, y: Floats, X: Floats, rng: Generator) -> Fit:
        scale = scale_for("log", y)
        if self.k_pmm is None:
            amounts = OnScale(Norm().fit(scale(y), X, rng), scale)
            return LognormalFit(amounts, AMOUNT_LIMIT * y.max())
        return OnScale(PMM(self.k_pmm).fit(scale(y), X, rng), scale, y)


@register_method("twopart")
@dataclass(frozen=True)
class TwoPart(Method):
    """Logistic regression for zero or not, then a linear model for the log of the amount.

    Parameters
    ----------
    amount : {"pmm", "lognormal"}
        Take an observed amount by matching on that model, or draw from the model itself.
    k_pmm : int
        The number of nearest donors.

    References
    ----------
    Duan, Manning, Morris and Newhouse (1983).

    Examples
    --------
    >>> from supermice import MICEData, TwoPart, example_data
    >>> data = MICEData(example_data(), rng=1)
    >>> data.set_imputer("visits", method=TwoPart())
    >>> data.generate(1, 1).methods["visits"]
    'twopart'
    """

    amount: str = "pmm"
    k_pmm: int = PMM.k_pmm

    def __post_init__(self) -> None:
        check_count("k_pmm", self.k_pmm)
        if self.amount not in AMOUNTS:
            raise unknown("amount", self.amount, AMOUNTS)

    def adapt(self, target: Target, observed: Floats) -> Method:
        if (observed < 0).any():
            raise SettingError(
                "Method 'twopart' is for zeros and positive amounts, and "
                f"{observed.min():g} is negative. Use 'pmm' instead."
            )
        return self

    def fit(self, y: Floats, X: Floats, rng: Generator) -> Fit:
        amount = _LogAmount(self.k_pmm if self.amount == "pmm" else None)
        return Parts(Logreg(), Constant(), amount).fit(y, X, rng)
