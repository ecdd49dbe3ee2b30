"""Quick regressions that show whether some data have an effect, and how large it is."""

import numpy as np
import pandas as pd
from scipy import special
from scipy.linalg import orth

from supermice.arrays import Bools, Floats, Ints
from supermice.ensemble.refitting import held_out_factors
from supermice.multilevel.structure import Groups
from supermice.numerics.logistic import fit_logistic
from supermice.numerics.regression import residuals_of
from supermice.numerics.summaries import correlations, standardized

#: The p-value that an effect must reach. Otherwise chance would often decide a refusal.
_EVIDENCE = 0.01


def centered_residuals(Y: Floats, X: Floats) -> tuple[Floats, int]:
    """Give the residuals of `Y` on an intercept and `X`, and the rank of `X`."""
    return residuals_of(Y - Y.mean(axis=0), X - X.mean(axis=0))


def _is_evident(f: float, df_num: int, df_denom: int, Y: Floats) -> bool:
    """Test the largest F statistic among the columns of `Y`."""
    return bool(special.fdtrc(df_num, df_denom, f) <= _EVIDENCE / Y.shape[1])


def z_statistic(Y: Floats, extra: Floats, others: Floats) -> float:
    """Give the root of the noncentrality of `extra` for any column of `Y`; 0 without evidence."""
    if len(Y) <= others.shape[1] + extra.shape[1] + 2:
        return np.inf  # Too few rows are observed to rule anything out.
    (before, rank), (after, full) = (
        centered_residuals(Y, others),
        centered_residuals(Y, np.hstack([others, extra])),
    )
    left, df, gained = (after**2).sum(axis=0), len(Y) - 1 - full, full - rank
    explained = (before**2).sum(axis=0) - left
    statistic = np.max(df * explained / (left + 1e-12 * len(Y) * Y.var(axis=0) + 1e-300), initial=0)
    if not gained or not _is_evident(statistic / gained, gained, df, Y):
        return 0.0
    return float(np.sqrt(max(statistic - gained, 0)))


def is_robust(Y: Floats, extra: Floats, others: Floats) -> bool:
    """Say whether the evidence for `extra` holds if the weights are wrong, by an HC3 test."""
    X = standardized(np.hstack([others, extra]).T)[0].T
    factors = held_out_factors(1 / len(X) + (orth(X) ** 2).sum(axis=1, keepdims=True))
    own, errors = centered_residuals(extra, others)[0], centered_residuals(Y, X)[0] * factors
    pairs = ((own.T @ y, own * e[:, None]) for y, e in zip(Y.T, errors.T, strict=True))
    statistic = max(score @ np.linalg.pinv(parts.T @ parts) @ score for score, parts in pairs)
    return bool(special.chdtrc(np.linalg.matrix_rank(own), statistic) < _EVIDENCE / Y.shape[1])


def z_of_levels(Y: Floats, X: Floats, levels: Ints, seen: Bools) -> float:
    """Give the z by which a level's imputed rows typically miss those that are `seen`, given `X`.

    It is 0 if a flexible method has told the levels apart by their numbers.
    """
    both, k = pd.DataFrame(np.hstack([Y, X])), Y.shape[1]
    cells = both.groupby([seen, levels])
    within_df = np.count_nonzero(seen) - len(np.unique(levels[seen])) - X.shape[1]
    if seen.all() or within_df < 1:
        return 0.0
    inner, sizes, means = (both - cells.transform("mean")).to_numpy(), cells.size(), cells.mean()
    to_residuals = np.vstack(
        [np.eye(k), -Groups.of("", levels[seen]).within_slopes(Y[seen], X[seen])]
    )
    weights = (1 / (1 / sizes[True] + 1 / sizes[False])).dropna()
    if not (df := len(weights) - 1) > 0:
        return 0.0
    gaps = (means.loc[False] - means.loc[True]).loc[weights.index].to_numpy() @ to_residuals
    between = weights.to_numpy() @ (gaps - np.average(gaps, axis=0, weights=weights)) ** 2 / df
    within = ((inner[seen] @ to_residuals) ** 2).sum(axis=0) / within_df
    ratio = np.max(between / (within + 1e-12 * Y.var(axis=0) + 1e-300), initial=0)
    return float(np.sqrt(ratio - 1)) if ratio > 1 and _is_evident(ratio, df, within_df, Y) else 0.0


def z_of_change(Y: Floats, X: Floats, seen: Bools) -> float:
    """Give the z of other slopes in the `seen` rows. A flag has a logit, which may bend."""
    if Y.shape[1] > 1 or len(np.unique(Y)) != 2:
        return z_statistic(Y, X * seen[:, None], X)
    flags = 1.0 * (Y[:, 0] > Y.min())
    terms = standardized(X.T)[0].T
    chances = fit_logistic(flags, terms, 2).probabilities(terms)[:, 1:].clip(0.01, 0.99)
    roots, X = np.sqrt(chances * (1 - chances)), np.hstack([np.ones(Y.shape), terms])
    others = np.hstack([X, special.logit(chances) ** [2, 3]])
    errors = (flags[:, None] - chances) / roots
    return z_statistic(errors, X * seen[:, None] * roots, others * roots)


def f_of_groups(Y: Floats, X: Floats, groups: Groups, within: bool) -> float:
    """Give the largest F statistic of the groups' effects; 1 without evidence.

    Beside them the slopes are those `within` the groups, or else stay as they were.
    """
    between_df, within_df = groups.count - 1, len(Y) - groups.count - within * X.shape[1]
    if min(between_df, within_df, Y.size) < 1:
        return 1.0
    pooled = centered_residuals(Y, X)[0]
    own = Y - X @ groups.within_slopes(Y, X) if within else pooled
    left = np.sum(groups.centered(own) ** 2, axis=0)
    ratio = np.max(((pooled**2).sum(axis=0) - left) / between_df / (left / within_df + 1e-300))
    return float(ratio) if _is_evident(ratio, between_df, within_df, Y) else 1.0


def autocorrelation(residuals: Floats) -> float:
    """Give the largest of any column at the first lag, in size; 0 without evidence."""
    n, largest = len(residuals), 0.0
    if n > 3 and residuals.size:
        largest = np.abs(correlations(residuals[1:].T, residuals[:-1].T).diagonal()).max()
    return largest if largest and _is_evident(n * largest**2, 1, n - 2, residuals) else 0.0
