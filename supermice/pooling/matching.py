"""Line up the pieces of several fits by name, and refuse those that do not estimate one thing."""

from collections import Counter
from collections.abc import Hashable, Sequence

import numpy as np

from supermice.exceptions import PoolingError
from supermice.pooling.adapters import Piece
from supermice.pooling.rules import Repeats, check_dfcom, check_poolable


def stack_pieces(pieces: Sequence[Piece], dfcom: float | None) -> Repeats:
    """Stack the pieces in the first one's order of terms. The user's `dfcom` wins."""
    check_poolable(len(pieces))
    check_dfcom(dfcom)
    first = pieces[0]
    repeated = [name for name, count in Counter(first.names).items() if count > 1]
    if repeated:
        raise PoolingError(f"Terms are matched by name, and these names repeat: {repeated}.")
    k = len(first.names)
    estimates, covariances = np.empty((len(pieces), k)), np.empty((len(pieces), k, k))
    for i, piece in enumerate(pieces):
        _check_alike(first, piece, i + 1)
        estimates[i], covariances[i] = piece.params, piece.cov
        if piece.names != first.names:
            order = [piece.names.index(name) for name in first.names]
            estimates[i], covariances[i] = piece.params[order], piece.cov[np.ix_(order, order)]
    if dfcom is None and not first.dfcom > 0:
        raise PoolingError(
            f"The fit has {first.dfcom:g} degrees of freedom ({first.dfcom_rule}): "
            "the model has too many parameters for the data."
        )
    dfs = [dfcom or first.fewer_df.get(name, first.dfcom) for name in first.names]
    stack = Repeats(estimates, covariances, np.array(dfs, dtype=float))
    _check_estimable(stack, pieces)
    return stack


def _check_alike(first: Piece, other: Piece, number: int) -> None:
    if first.names != other.names and Counter(first.names) != Counter(other.names):
        raise PoolingError(
            f"Fits 1 and {number} have different terms. Only in fit 1: "
            f"{_without(first.names, other.names)}. Only in fit {number}: "
            f"{_without(other.names, first.names)}. A level is absent from a set, or the "
            "reference levels differ; merge rare levels, and fix the order of the categories."
        )
    for factor, levels in first.levels.items():
        if set(other.levels.get(factor, levels)) != set(levels):
            raise PoolingError(
                f"The levels of {factor} differ: {list(levels)} in fit 1 and "
                f"{list(other.levels[factor])} in fit {number}."
            )
    for what in ["model_class", "family", "outcome", "cov_type"]:
        if getattr(first, what) != getattr(other, what):
            raise PoolingError(
                f"Fits 1 and {number} are of different models: their {what.replace('_', ' ')} is "
                f"{getattr(first, what)!r} and {getattr(other, what)!r}."
            )


def _without(names: Sequence[Hashable], others: Sequence[Hashable]) -> list[Hashable]:
    return [name for name in names if name not in others]


def _check_estimable(stack: Repeats, pieces: Sequence[Piece]) -> None:
    first, variances = pieces[0], stack.rubin.variances
    optional = np.array([name in first.variance_terms for name in first.names])
    broken = ~np.isfinite(stack.estimates) | ~(optional | np.isfinite(variances) & (variances >= 0))
    if broken.any():
        raise PoolingError(
            f"{_where(broken, first.names)}: the estimate or its variance is not a finite number, "
            "or the variance is negative. The model may be unidentified or may not have converged."
        )
    if first.model_class is None:
        return
    # A generalised inverse gives an empty column an estimate and a variance of zero, and shares
    # one effect among collinear columns. Averaged with real estimates, these would look plausible.
    empty = variances <= 1e-20 * variances.max(axis=0)
    empty &= ~empty.all(axis=0) & (np.abs(stack.estimates) <= 1e-8 * np.sqrt(variances.max(axis=0)))
    if empty.any():
        raise PoolingError(
            f"{_where(empty, first.names)}: the term cannot be estimated there, as no row has that "
            "level or combination. Merge rare levels."
        )
    ranks = np.array([piece.df_model for piece in pieces])
    if np.ptp(ranks) > 0 and len({piece.nobs for piece in pieces}) == 1:
        raise PoolingError(
            f"Some terms are collinear in fits {(np.flatnonzero(ranks < ranks.max()) + 1).tolist()}"
            " and not in the others, as when a reference level is absent. Merge rare levels."
        )


def _where(flags: np.ndarray, names: Sequence[Hashable]) -> str:
    terms = [names[j] for j in np.flatnonzero(flags.any(axis=0)).tolist()]
    return f"Terms {terms} in fits {(np.flatnonzero(flags.any(axis=1)) + 1).tolist()}"


def notes_on(pieces: Sequence[Piece]) -> list[str]:
    """Say what went wrong in the fits, for the summary."""
    m, notes = len(pieces), []
    failed = sum(piece.converged is not None and not piece.converged for piece in pieces)
    if failed:
        notes.append(
            f"The analysis model did not converge in {failed} of {m} imputations; "
            "the pooled figures include those fits and may be wrong."
        )
    sizes = [piece.nobs for piece in pieces]
    if np.ptp(sizes) > 0:
        notes.append(
            f"The fits used from {min(sizes):.0f} to {max(sizes):.0f} rows. Unless a subset rests "
            "on imputed values, some dropped rows in which a term was undefined."
        )
    unlike = [
        name
        for name, basis in pieces[0].bases.items()
        if any(piece.bases.get(name) != basis for piece in pieces)
    ]
    if unlike:
        notes.append(
            f"Each fit learnt its own centre or knots for {', '.join(unlike)}, so the coefficients "
            "differ in meaning between the fits. MICE uses one basis for all."
        )
    counts = Counter(message for piece in pieces for message in piece.warnings)
    notes += [
        text if count == m else f"In {count} of {m} fits: {text}" for text, count in counts.items()
    ]
    return notes
