"""The distribution of the outcome given the terms, as an adapter states it to the imputer."""

from dataclasses import dataclass

from statsmodels.genmod.families import Family, links


@dataclass(frozen=True)
class Continuous:
    """The outcome is a linear predictor plus an error, whose distribution is left open.

    The predictor is its mean, or else its `quantile`.
    """

    quantile: float | None = None


@dataclass(frozen=True)
class Generalized:
    """A generalized linear model, with statsmodels' `family` and its link.

    Counts may be overdispersed and, if `inflated`, have excess zeros. A binomial outcome is the
    share of its trials that succeed.
    """

    family: Family
    inflated: bool = False


@dataclass(frozen=True)
class Multinomial:
    """Each class has its own linear predictor of its log odds."""


@dataclass(frozen=True)
class Ordinal:
    """``link(P(y <= c)) = threshold[c] - linear predictor - offset``.

    The `link` is "logit" or "probit", or None for any other.
    """

    link: str | None


#: The links that the imputer has, by statsmodels' name for the distribution and by its class.
ORDINALS: dict[str | type, Ordinal] = {
    key: Ordinal(name)
    for name, link in (("logit", links.Logit), ("probit", links.Probit))
    for key in (name, link)
}


@dataclass(frozen=True)
class ProportionalHazards:
    """Cox's model of a time. The spec has the status, the event's code, entry and strata."""


@dataclass(frozen=True)
class Instrumented:
    """A linear structural equation, which is not the mean of the outcome given its terms.

    The spec has the endogenous terms and the instruments.
    """


Likelihood = Continuous | Generalized | Multinomial | Ordinal | ProportionalHazards | Instrumented
