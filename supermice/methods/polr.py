"""Proportional-odds regression for ordered categories."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from scipy.sparse import csr_array
from scipy.special import expit, log_expit, logit

from supermice.arrays import Floats
from supermice.methods.base import ClassFit, Method
from supermice.methods.draws import bootstrap_weights
from supermice.methods.likelihood import draw_prior, maximise
from supermice.methods.registry import register_method


@dataclass(frozen=True)
class OrderedFit(ClassFit):
    """The model ``P(y <= k) = expit(cuts[k] - X @ slopes)``."""

    cuts: Floats
    slopes: Floats

    def probabilities(self, X: Floats) -> Floats:
        return np.diff(expit(self.cuts - (X @ self.slopes)[:, None]), axis=1, prepend=0, append=1)


def fit_ordered(
    y: Floats, X: Floats, weights: Floats, precision: Floats, centre: Floats
) -> OrderedFit:
    """Find the weighted posterior mode, under a normal prior on the slopes."""
    codes = y.astype(np.intp)
    n_cuts = codes.max()
    by_level = csr_array((weights, (codes, np.arange(len(y)))))
    totals = np.bincount(codes, weights)

    def objective(point: Floats) -> tuple[float, Callable[[], tuple[Floats, Floats]]]:
        cuts, slopes = np.r_[-np.inf, point[:n_cuts], np.inf], point[n_cuts:]
        score, gaps = X @ slopes, np.diff(cuts)
        # F(u) - F(l) = F(u) (1 - F(l)) (1 - exp(l - u)), which loses no digits in the tails.
        log_below, log_above = log_expit(cuts[codes + 1] - score), log_expit(score - cuts[codes])
        value = weights @ (log_below + log_above) + totals @ np.log(-np.expm1(-gaps))

        def derivatives() -> tuple[Floats, Floats]:
            up, down = -np.expm1(log_below), -np.expm1(log_above)
            bend_up, bend_down = up * (1 - up), down * (1 - down)
            odds = np.exp(-gaps) / -np.expm1(-gaps)
            push, link = totals * odds, totals * odds * (1 + odds)
            gradient = np.r_[
                (by_level @ up + push)[:-1] - (by_level @ down + push)[1:],
                (weights * (down - up)) @ X - precision * (slopes - centre),
            ]
            own = (by_level @ bend_up + link)[:-1] + (by_level @ bend_down + link)[1:]
            between = np.diag(own + 1e-8) - np.diag(link[1:-1], 1) - np.diag(link[1:-1], -1)
            mixed = -((by_level * bend_up) @ X)[:-1] - ((by_level * bend_down) @ X)[1:]
            root = X * np.sqrt(weights * (bend_up + bend_down))[:, None]
            within = root.T @ root + np.diag(precision)
            return gradient, np.block([[between, mixed], [mixed.T, within]])

        return value - precision @ (slopes - centre) ** 2 / 2, derivatives

    start = np.r_[logit(np.cumsum(totals)[:-1] / totals.sum()), np.zeros(X.shape[1])]
    mode = maximise(objective, start)
    return OrderedFit(mode[:n_cuts], mode[n_cuts:])


@register_method("polr")
@dataclass(frozen=True)
class Polr(Method):
    """Proportional-odds regression, with cut points and slopes drawn by a weighted bootstrap."""

    kinds = ("binary", "ordered")

    def fit(self, y: Floats, X: Floats, rng: Generator) -> OrderedFit:
        return fit_ordered(y, X, bootstrap_weights(len(y), rng), *draw_prior(X, rng))
