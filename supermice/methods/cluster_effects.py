"""Cluster means as predictors, and random intercepts drawn around an ensemble's predictions."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from scipy.special import expit, logit

from supermice.arrays import Floats, Ints
from supermice.ensemble.families import softplus
from supermice.ensemble.search import strongest
from supermice.methods.base import draw_classes
from supermice.methods.clusters import cluster_means, look_up


@dataclass(frozen=True)
class Context:
    """The clusters' means of some predictors: an effect may differ within and between clusters."""

    labels: Floats
    columns: Ints
    means: Floats

    @classmethod
    def of(cls, y: Floats, X: Floats, groups: Floats) -> "Context":
        """Choose the means most correlated with `y`, at most one for every four clusters."""
        labels, cluster = np.unique(groups, return_inverse=True)
        means, seen = cluster_means(X, cluster), ~np.isnan(y)
        between = means[cluster[seen]] - means[cluster[seen]].mean(axis=0)
        evidence = (y[seen] @ between) ** 2 / ((between**2).sum(axis=0) + 1e-9)
        varying = np.flatnonzero(np.abs(X - means[cluster]).max(axis=0) > 1e-9)
        columns = varying[strongest(evidence[varying], min(len(set(cluster[seen])) // 4, 20))]
        return cls(labels, columns, means[:, columns])

    def extend(self, X: Floats, groups: Floats) -> Floats:
        """Add the means to `X`. A cluster that is new takes them from its rows in `X`."""
        cluster = np.unique(groups, return_inverse=True)[1]
        own = cluster_means(X[:, self.columns], cluster)[cluster]
        return np.hstack([X, look_up(self.labels, self.means, groups, own)])


@dataclass(frozen=True)
class Effects:
    """Drawn intercepts, ``(clusters, outputs)``, and the standard deviation of each output's."""

    labels: Floats
    values: Floats
    spread: Floats
    seed: int

    def __call__(self, groups: Floats) -> Floats:
        """Give each row's intercepts. A cluster with no observed row gets the same in each call."""
        codes = groups.astype(np.intp)
        normals = np.random.default_rng(self.seed).normal(size=(codes.max() + 1, len(self.spread)))
        return look_up(self.labels, self.values, groups, normals[codes] * self.spread)

    def shift(self, probabilities: Floats, groups: Floats) -> Floats:
        """Turn probabilities for an unknown cluster into those for each row's own."""
        shifted = expit(_conditional(probabilities, self.spread) + self(groups))
        return shifted / shifted.sum(axis=1, keepdims=True)


def _pick(log_likelihoods: Floats, rng: Generator) -> int:
    return int(draw_classes(np.exp(log_likelihoods - log_likelihoods.max())[None], rng)[0, 0])


def draw_mean_effects(residuals: Floats, groups: Floats, rng: Generator) -> Effects:
    """Draw the variances and intercepts of a one-way random-effects model of `residuals`.

    The root of the intraclass correlation has a uniform prior, and is drawn on a grid.
    """
    labels, cluster, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    means = np.bincount(cluster, residuals) / sizes
    correlation = ((np.arange(100) + rng.random()) / 100.01) ** 2
    ratios = correlation / (1 - correlation)
    inflation = 1 + ratios[:, None] * sizes
    squares = ((residuals - means[cluster]) ** 2).sum() + (sizes * means**2 / inflation).sum(axis=1)
    at = _pick(
        -0.5 * (np.log(inflation).sum(axis=1) + len(cluster) * np.log(squares + 1e-300)), rng
    )
    spread = np.sqrt(ratios[at] * squares[at] / rng.chisquare(len(cluster)))
    values = (1 - 1 / inflation[at]) * means + spread * rng.normal(size=len(sizes)) / np.sqrt(
        inflation[at]
    )
    return Effects(labels, values[:, None], np.array([spread]), int(rng.integers(2**63)))


def _conditional(probabilities: Floats, spread: Floats | float) -> Floats:
    """Give the log odds that average to about `probabilities` over intercepts of this `spread`.

    A logistic curve is close to a normal one of variance 1 / 0.346.
    """
    return logit(np.clip(probabilities, 1e-9, 1 - 1e-9)) * np.sqrt(1 + 0.346 * spread**2)


def draw_class_effects(y: Floats, probabilities: Floats, groups: Floats, rng: Generator) -> Effects:
    """Draw intercepts on the log odds of each class against the rest, by Laplace's method."""
    labels, cluster = np.unique(groups, return_inverse=True)
    # Classes are taken in order of appearance, so that their labels do not matter.
    order = np.argsort(np.unique(y, return_index=True)[1])
    values, spread = np.empty((len(labels), len(order))), np.empty(len(order))
    for code in order[: 1 if len(order) == 2 else None]:
        values[:, code], spread[code] = _draw_logits(
            y == code, probabilities[:, code], cluster, rng
        )
    if len(order) == 2:
        values[:, order[1]], spread[order[1]] = -values[:, order[0]], spread[order[0]]
    return Effects(labels, values, spread, int(rng.integers(2**63)))


def _draw_logits(y: Floats, chance: Floats, cluster: Ints, rng: Generator) -> tuple[Floats, float]:
    spreads = 0.02 + 6 * ((np.arange(20) + rng.random()) / 20) ** 2
    mode, fits = np.zeros(cluster.max() + 1), []
    for spread in spreads:
        offset = _conditional(chance, spread)
        for _ in range(3):
            fitted = expit(offset + mode[cluster])
            precision = np.bincount(cluster, fitted * (1 - fitted)) + spread**-2
            step = (np.bincount(cluster, y - fitted) - mode / spread**2) / precision
            mode = mode + np.clip(step, -1, 1)
        link = offset + mode[cluster]
        penalty = (mode @ mode / spread**2 + np.log(precision * spread**2).sum()) / 2
        fits.append((y @ link - softplus(link).sum() - penalty, mode, precision))
    at = _pick(np.array([fit[0] for fit in fits]), rng)
    _, mode, precision = fits[at]
    return mode + rng.normal(size=len(mode)) / np.sqrt(precision), spreads[at]
