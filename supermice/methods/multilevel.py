"""Columns that vary within clusters: random intercepts and slopes."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.random import Generator
from pandas.api.types import is_list_like
from scipy.special import log_ndtr, ndtr, ndtri_exp

from supermice.arrays import Floats
from supermice.exceptions import SettingError
from supermice.methods.base import ClassFit
from supermice.methods.clusters import Clustered, cluster_means, look_up
from supermice.methods.draws import ManyFit, draw_normal
from supermice.methods.mixed import MixedSampler, probit_start
from supermice.methods.options import check_count
from supermice.methods.pmm import Donors
from supermice.methods.registry import register_method
from supermice.numerics.regression import Line, regress, whiten

#: The predictors' cluster means enter if there are this many clusters for each. With fewer they
#: would use up the clusters, and the random intercepts stand in for them.
CLUSTERS_PER_MEAN = 4


class Layout:
    """Builds the fixed and the random design of any rows, as they were built for the fit."""

    def __init__(self, y: Floats, X: Floats, groups: Floats, random: Floats | None) -> None:
        self.seen = ~np.isnan(y)
        self.observed_labels, self.cluster = np.unique(groups[self.seen], return_inverse=True)
        self._labels, cluster = np.unique(groups, return_inverse=True)
        self._means = cluster_means(X, cluster)
        if len(self.observed_labels) < CLUSTERS_PER_MEAN * (X.shape[1] + 1):
            self._means = self._means[:, :0]
        self._random = whiten(np.empty((len(X), 0)) if random is None else random)

    def designs(self, X: Floats, groups: Floats, random: Floats | None) -> tuple[Floats, Floats]:
        """Give the fixed design, without its intercept, and the random design, with it."""
        centre, axes = self._random
        slopes = np.empty((len(X), 0)) if random is None else (random - centre) @ axes
        labels, cluster = np.unique(groups, return_inverse=True)
        own = cluster_means(X[:, : self._means.shape[1]], cluster)
        means = look_up(self._labels, self._means, labels, own)[cluster]
        return np.hstack([X, slopes, means]), np.column_stack([np.ones(len(X)), slopes])

    def observed(self, X: Floats, groups: Floats, random: Floats | None) -> tuple[Floats, Floats]:
        """Give the designs of the observed rows."""
        fixed, varying = self.designs(X, groups, random)
        return fixed[self.seen], varying[self.seen]


@dataclass(frozen=True)
class Surface:
    """A drawn mean for any row.

    A cluster with no observed row takes its effects from their distribution. They follow from
    `seed` and the cluster's code, and so are the same at every call.
    """

    layout: Layout
    line: Line
    effects: Floats
    effects_root: Floats
    seed: int

    def __call__(self, X: Floats, groups: Floats, random: Floats | None = None) -> Floats:
        fixed, varying = self.layout.designs(X, groups, random)
        codes = groups.astype(np.intp)
        shape = (codes.max(initial=0) + 1, len(self.effects_root))
        new = np.random.default_rng(self.seed).standard_normal(shape) @ self.effects_root
        effects = look_up(self.layout.observed_labels, self.effects, groups, new[codes])
        return self.line(fixed) + (varying * effects).sum(axis=1)


class Chain(MixedSampler):
    """A sampler on whitened predictors, whose draws are turned back to the original ones."""

    def __init__(self, layout: Layout, fixed: Floats, varying: Floats, precision: float) -> None:
        self._layout, (self._centre, self._axes) = layout, whiten(fixed)
        design = np.column_stack([np.ones(len(fixed)), (fixed - self._centre) @ self._axes])
        super().__init__(design, varying, layout.cluster, precision)

    def surface(self, offset: Line, unit: float, rng: Generator) -> Surface:
        """Give the current draw, for a response that was ``(y - offset) / unit``."""
        slopes = unit * self._axes @ self.fixed[1:]
        intercept = offset.intercept + unit * self.fixed[0] - self._centre @ slopes
        line, root = Line(intercept, offset.slopes + slopes), unit * self.effects_root()
        return Surface(self._layout, line, unit * self.effects, root, int(rng.integers(2**63)))


@dataclass(frozen=True)
class TwoLevelFit(ManyFit):
    """Normal noise around a surface."""

    surface: Surface
    sigma: float

    def draw_many(
        self,
        X: Floats,
        rng: Generator,
        size: int,
        groups: Floats,
        random: Floats | None = None,
        **bounds: Floats,
    ) -> Floats:
        return draw_normal(self.surface(X, groups, random), self.sigma, rng, size, **bounds)


@dataclass(frozen=True)
class TwoLevelMatchingFit(ManyFit):
    """The observed values, their donors, and the surface that predicts the recipients."""

    values: Floats
    donors: Donors
    surface: Surface

    def draw_many(self, X: Floats, rng: Generator, size: int, **inputs: Floats) -> Floats:
        return self.values[self.donors.match(self.surface(X, **inputs), rng, size)]


@dataclass(frozen=True)
class TwoLevelProbitFit(ClassFit):
    """The chance that a surface plus standard normal noise is positive."""

    surface: Surface

    def probabilities(self, X: Floats, **inputs: Floats) -> Floats:
        return ndtr(self.surface(X, **inputs)[:, None] * [-1, 1])


@dataclass(frozen=True)
class TwoLevel(Clustered):
    """A method with a random intercept, and random slopes for the columns in `random`."""

    random: str | Sequence[Hashable] = ()
    n_gibbs: int = 30

    def __post_init__(self) -> None:
        super().__post_init__()
        check_count("n_gibbs", self.n_gibbs)
        if self.groups is not None and self.groups in self._slopes():
            raise SettingError(f"{self.groups!r} cannot be both groups= and in random=.")

    def _slopes(self) -> list[Hashable]:
        if self.random is None:
            return []
        return list(self.random) if is_list_like(self.random) else [self.random]

    def inputs(self) -> Mapping[str, Any]:
        return {**super().inputs(), **({"random": self._slopes()} if self._slopes() else {})}

    def _fit_normal(
        self, y: Floats, X: Floats, rng: Generator, groups: Floats, random: Floats | None
    ) -> TwoLevelFit:
        layout = Layout(y, X, groups, random)
        y, (fixed, varying) = y[layout.seen], layout.observed(X, groups, random)
        rough = regress(y, fixed, rng)
        # With too few rows the slopes stay as the ridge posterior drew them.
        offset, free = (rough.drawn, 0 * fixed) if rough.shrunk else (rough.estimate, fixed)
        chain = Chain(layout, free, varying, precision=1e-6)
        chain.observe((y - offset(fixed)) / (rough.sigma or 1))
        variance = 0.5
        for _ in range(self.n_gibbs):
            variance = max(chain.step(variance, rng) / rng.chisquare(len(y)), 1e-8)
        return TwoLevelFit(chain.surface(offset, rough.sigma, rng), rough.sigma * variance**0.5)


@register_method("2l.norm")
@dataclass(frozen=True)
class TwoLevelNorm(TwoLevel):
    """A Bayesian linear mixed model, with the predictors' cluster means among its fixed effects.

    Parameters
    ----------
    groups : column name
        The clusters, each of which has a random intercept.
    random : column name or list
        Numeric or binary columns with random slopes.
    n_gibbs : int
        The length of the Gibbs chain behind each draw of the parameters.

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

    uses_bounds = True

    def fit(
        self,
        y: Floats,
        X: Floats,
        rng: Generator,
        groups: Floats,
        random: Floats | None = None,
        **bounds: Floats,
    ) -> TwoLevelFit:
        return self._fit_normal(y, X, rng, groups, random)


@register_method("2l.pmm")
@dataclass(frozen=True)
class TwoLevelPMM(TwoLevel):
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

    k_pmm: int | None = None

    draws_observed = True

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.k_pmm is not None:
            check_count("k_pmm", self.k_pmm)

    def fit(
        self, y: Floats, X: Floats, rng: Generator, groups: Floats, random: Floats | None = None
    ) -> TwoLevelMatchingFit:
        surface = self._fit_normal(y, X, rng, groups, random).surface
        seen = surface.layout.seen
        # Donors keep the drawn cluster effects. Estimated ones would hold part of each donor's
        # own residual, and matching on them would exaggerate the differences between clusters.
        drawn = surface(X, groups, random)[seen]
        predictions = drawn + regress(y[seen] - drawn, X[seen], rng).estimate(X[seen])
        k = self.k_pmm or max(round(len(drawn) ** 0.5), 5)
        return TwoLevelMatchingFit(y[seen], Donors(predictions, k, rng), surface)


@register_method("2l.bin")
@dataclass(frozen=True)
class TwoLevelBinary(TwoLevel):
    """The model of "2l.norm" for a latent variable, of which the column gives the sign.

    Parameters
    ----------
    groups, random, n_gibbs
        As for "2l.norm". The chain is longer, since it also draws the latent values.

    References
    ----------
    Albert and Chib (1993).

    Examples
    --------
    >>> from supermice import MICEData, TwoLevelBinary, example_data
    >>> frame = example_data().replace({"job": {"mill": "shop"}})
    >>> data = MICEData(frame, rng=1)
    >>> data.set_imputer("job", method=TwoLevelBinary(groups="school"))
    >>> data.generate(1, 1).methods["job"]
    '2l.bin'
    """

    n_gibbs: int = 60

    kinds = ("binary",)

    def fit(
        self, y: Floats, X: Floats, rng: Generator, groups: Floats, random: Floats | None = None
    ) -> TwoLevelProbitFit:
        layout = Layout(y, X, groups, random)
        y, (fixed, varying) = y[layout.seen], layout.observed(X, groups, random)
        chain = Chain(layout, fixed, varying, precision=0.1 + 3 * fixed.shape[1] / len(y))
        sign = 2 * y - 1
        mean, chain.scale[0] = probit_start(y, fixed, layout.cluster, rng)
        for _ in range(self.n_gibbs):
            # Inversion on the log scale: the latent value has the sign that was observed.
            tail = ndtri_exp(log_ndtr(sign * mean) - rng.standard_exponential(len(y)))
            chain.observe(mean - sign * tail)
            chain.step(1.0, rng)
            mean = chain.fitted()
        return TwoLevelProbitFit(chain.surface(Line(0.0, np.zeros(fixed.shape[1])), 1.0, rng))
