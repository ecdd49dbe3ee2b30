"""Semi-continuous columns: zero in some rows and a positive amount in the others."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from supermice.arrays import Floats
from supermice.exceptions import SettingError, check_count, unknown
from supermice.methods.base import ClassFit, Fit, ManyFit, Method, Target
from supermice.methods.logistic import Logreg
from supermice.methods.norm import Norm
from supermice.methods.on_scale import OnScale
from supermice.methods.pmm import PMM
from supermice.methods.registry import name_of, register_method
from supermice.methods.scales import scale_for

AMOUNTS = ("pmm", "lognormal")
#: No lognormal amount exceeds this multiple of the largest: one could derail the other columns.
AMOUNT_LIMIT = 100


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
class TwoPartFit(ManyFit):
    """The product of an indicator and an amount."""

    positive: Fit
    amount: Fit

    def expected(self, X: Floats, **inputs: Floats) -> Floats:
        if not isinstance(self.positive, ClassFit):
            return super().expected(X)
        return self.positive.probabilities(X)[:, 1] * Fit.expected(self.amount, X)

    def draw_many(self, X: Floats, rng: Generator, size: int) -> Floats:
        return self.positive.draw_many(X, rng, size) * self.amount.draw_many(X, rng, size)

    def learners(self) -> Mapping[str, tuple[float, float]]:
        return self.amount.learners()


@dataclass(frozen=True)
class Parts(Method):
    """One method for whether a number is `positive`, and another for its `amount` if it is."""

    positive: Method
    amount: Method

    def display_name(self) -> str:
        return name_of(self.amount)

    def fit(self, y: Floats, X: Floats, rng: Generator) -> Fit:
        flags, amounts = two_parts(y, X)
        amount = self.amount.fit(*amounts, rng)
        return amount if flags[0].all() else TwoPartFit(self.positive.fit(*flags, rng), amount)


def two_parts(y: Floats, X: Floats) -> tuple[tuple[Floats, Floats], tuple[Floats, Floats]]:
    """Give the target and the predictors of whether a number is above zero, and of how much.

    A missing value, which tuning is given too, is missing in both.
    """
    amounts = ~(y <= 0)
    return (np.where(np.isnan(y), np.nan, amounts), X), (y[amounts], X[amounts])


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
        return Parts(Logreg(), amount).fit(y, X, rng)
