"""R's names for the two-level methods: a plain method, given the engine's mixed model."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace

from supermice.arrays import Floats
from supermice.exceptions import check_count
from supermice.methods.base import Method, Target
from supermice.methods.logistic import Logreg
from supermice.methods.norm import Norm
from supermice.methods.pmm import PMM
from supermice.methods.registry import register_method


@dataclass(frozen=True)
class TwoLevel(Method):
    """The options of the mixed model, which the engine reads."""

    groups: Hashable | None = None
    random: str | Sequence[Hashable] = ()
    n_gibbs: int = 1

    def __post_init__(self) -> None:
        check_count("n_gibbs", self.n_gibbs)


@register_method("2l.norm")
@dataclass(frozen=True)
class TwoLevelNorm(TwoLevel, Norm):
    """A Bayesian linear mixed model, with the predictors' cluster means among its fixed effects.

    Parameters
    ----------
    groups : column name
        The clusters, each of which has a random intercept.
    random : column name or list
        Numeric or binary columns with random slopes.
    n_gibbs : int
        The Gibbs sweeps over the model's parameters in each update. They go on from the last.
        An outcome that is modeled on its own lags has a fixed number.

    References
    ----------
    Schafer and Yucel (2002).

    Examples
    --------
    >>> from supermice import MICEData, TwoLevelNorm, example_data
    >>> data = MICEData(example_data(), rng=1)
    >>> data.set_imputer("x", method=TwoLevelNorm(groups="school"))
    >>> data.generate(1, 1).methods["x"]
    '2l.norm'
    """


@register_method("2l.pmm")
@dataclass(frozen=True)
class TwoLevelPMM(PMM, TwoLevel):
    """Predictive mean matching on the model of "2l.norm". Donors may come from any cluster.

    Parameters
    ----------
    groups, random, n_gibbs
        As for "2l.norm".
    k_pmm : int, optional
        The number of nearest donors; by default the square root of the number observed. Rows of
        one cluster have close predictions: with few donors they would copy the same values, and
        the intraclass correlation would grow.

    References
    ----------
    Schafer and Yucel (2002); Little (1988).

    Examples
    --------
    >>> from supermice import MICEData, TwoLevelPMM, example_data
    >>> data = MICEData(example_data(), rng=1)
    >>> data.set_imputer("x", method=TwoLevelPMM(groups="school"))
    >>> data.generate(1, 1).methods["x"]
    '2l.pmm'
    """

    k_pmm: int | None = None  # type: ignore[assignment]

    def __post_init__(self) -> None:
        TwoLevel.__post_init__(self)
        if self.k_pmm is not None:
            PMM.__post_init__(self)

    def adapt(self, target: Target, observed: Floats) -> Method:
        return replace(self, k_pmm=self.k_pmm or max(round(len(observed) ** 0.5), PMM.k_pmm))


@register_method("2l.bin")
@dataclass(frozen=True)
class TwoLevelBinary(TwoLevel, Logreg):
    """Logistic regression, with each row's mean under the model of "2l.norm" as a predictor.

    Parameters
    ----------
    groups, random, n_gibbs
        As for "2l.norm".

    References
    ----------
    Schafer and Yucel (2002); White, Daniel and Royston (2010).

    Examples
    --------
    >>> from supermice import MICEData, TwoLevelBinary, example_data
    >>> frame = example_data().replace({"job": {"mill": "shop"}})
    >>> data = MICEData(frame, rng=1)
    >>> data.set_imputer("job", method=TwoLevelBinary(groups="school"))
    >>> data.generate(1, 1).methods["job"]
    '2l.bin'
    """
