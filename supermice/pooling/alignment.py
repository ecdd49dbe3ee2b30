"""Align the terms of several fits by name, and refuse those that do not estimate one thing."""

from collections import Counter
from collections.abc import Hashable, Sequence
from itertools import compress

import numpy as np

from supermice.arrays import Bools, Floats
from supermice.exceptions import PoolingError
from supermice.models import FitSummary
from supermice.pooling.bootstrap import Resampled
from supermice.pooling.rules import Repeats, can_pool, check_dfcom, check_poolable

DESIGN_NOTE = "Survey design: {}."
_NO_REFERENCE = "as when a reference level is absent. Merge rare levels."
_NO_ROWS = (
    "the term cannot be estimated there, as no row has that level or combination. Merge rare "
    "levels."
)


def fewest_df(summaries: Sequence[FitSummary]) -> FitSummary:
    """Give the fit whose complete-data df count.

    Where imputed cells may select the rows or the clusters, it has the fewest. Otherwise it is the
    first, as in R.
    """
    differ = len({summary.nobs for summary in summaries}) > 1 or summaries[0].has_dependent_rows
    return min(summaries, key=lambda summary: summary.dfcom) if differ else summaries[0]


def align(summaries: Sequence[FitSummary], dfcom: float | None) -> Repeats:
    """Stack the summaries in the first one's order of terms. The user's `dfcom` wins."""
    check_poolable(len(summaries))
    check_dfcom(dfcom)
    first = summaries[0]
    repeated = [name for name, count in Counter(first.names).items() if count > 1]
    if repeated:
        raise PoolingError(f"Terms are matched by name, and these names repeat: {repeated}.")
    k = len(first.names)
    estimates, covariances = np.empty((len(summaries), k)), np.empty((len(summaries), k, k))
    for i, summary in enumerate(summaries):
        _check_alike(first, summary, i + 1)
        own = summary if summary.names == first.names else summary.only(first.names)
        estimates[i], covariances[i] = own.params, own.cov
    fewest = fewest_df(summaries)
    if dfcom is None and not fewest.dfcom > 0:
        raise PoolingError(
            f"The fit has {fewest.dfcom:g} degrees of freedom ({fewest.dfcom_rule}): "
            "the model has too many parameters for the data."
        )
    dfs = [dfcom or fewest.fewer_df.get(name, fewest.dfcom) for name in first.names]
    stack = (Resampled if first.resampled else Repeats)(
        estimates, covariances, np.array(dfs, dtype=float)
    )
    _check_estimable(stack, summaries)
    return stack


def _check_alike(first: FitSummary, other: FitSummary, number: int) -> None:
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
    if difference := first.difference(other, "cov_type"):
        raise PoolingError(f"Fits 1 and {number} are of different models: {difference}.")


def _without(names: Sequence[Hashable], others: Sequence[Hashable]) -> list[Hashable]:
    return [name for name in names if name not in others]


def _check_estimable(stack: Repeats, summaries: Sequence[FitSummary]) -> None:
    first, variances = summaries[0], stack.rubin.variances
    # The estimate of a variance need have no error of its own.
    broken = ~can_pool(stack.estimates, np.where(first.is_variance, 0, variances))
    if broken.any():
        raise PoolingError(
            f"{_where(broken, first.names)}: the estimate or its variance is not a finite number, "
            "or the variance is negative. The model may be unidentified or may not have converged."
        )
    if first.model_class is None or isinstance(stack, Resampled):
        return
    if (empty := _are_empty(stack.estimates, variances)).any():
        raise PoolingError(f"{_where(empty, first.names)}: {_NO_ROWS}")
    fullest = max(summaries, key=lambda summary: summary.df_model)
    collinear = [i + 1 for i, own in enumerate(summaries) if _is_collinear(own, fullest)]
    if collinear and len({summary.nobs for summary in summaries}) == 1:
        raise PoolingError(
            f"Some terms are collinear in fits {collinear} and not in the others, {_NO_REFERENCE}"
        )


def _are_empty(estimates: Floats, variances: Floats) -> Bools:
    """Flag the terms that some fits lack the rows for, and others do not.

    A generalised inverse gives those an estimate and a variance of zero. Averaged with real
    estimates, they would look plausible.
    """
    empty = variances <= 1e-20 * variances.max(axis=0)
    return empty & ~empty.all(axis=0) & (np.abs(estimates) <= 1e-8 * np.sqrt(variances.max(axis=0)))


def _is_collinear(fit: FitSummary, fullest: FitSummary) -> bool:
    """Say whether a fit has lost rank. A generalised inverse then shares one effect among terms.

    A rank above the number of terms counts absorbed effects, of which a resample has fewer.
    """
    return not fit.penalized and fit.df_model < fullest.df_model <= len(fullest.names)


def check_has_rows(resample: FitSummary, whole: FitSummary) -> None:
    """Refuse the fit to a resample that lacks the rows for a term of the `whole` sample's."""
    if resample.names == whole.names and whole.model_class is not None:
        pair = resample, whole
        variances = np.array([own.cov.diagonal() for own in pair])
        if (empty := _are_empty(np.array([own.params for own in pair]), variances)[0]).any():
            raise PoolingError(f"Terms {list(compress(whole.names, empty))}: {_NO_ROWS}")
        if _is_collinear(resample, whole):
            raise PoolingError(f"Some terms are collinear in it alone, {_NO_REFERENCE}")


def _where(flags: np.ndarray, names: Sequence[Hashable]) -> str:
    terms = [names[j] for j in np.flatnonzero(flags.any(axis=0)).tolist()]
    return f"Terms {terms} in fits {(np.flatnonzero(flags.any(axis=1)) + 1).tolist()}"


def notes_on(summaries: Sequence[FitSummary]) -> list[str]:
    """Say what went wrong in the fits, and what their design was, for the summary."""
    m, notes = len(summaries), []
    failed = sum(summary.failed for summary in summaries)
    if failed:
        notes.append(
            f"The analysis model did not converge in {failed} of {m} imputations; "
            "the pooled figures include those fits and may be wrong."
        )
    sizes = [summary.nobs for summary in summaries]
    if np.ptp(sizes) > 0:
        notes.append(
            f"The fits used from {min(sizes):.0f} to {max(sizes):.0f} rows. A subset rests on "
            "imputed values, or the model dropped rows, as it does where a term is undefined."
        )
    unlike = [
        name
        for name, basis in summaries[0].bases.items()
        if any(summary.bases.get(name) != basis for summary in summaries)
    ]
    if unlike:
        notes.append(
            f"Each fit learned its own center or knots for {', '.join(unlike)}, so the "
            "coefficients differ in meaning between the fits. MICE uses one basis for all."
        )
    counts = Counter(message for summary in summaries for message in summary.warnings)
    notes += [
        text if count == m else f"In {count} of {m} fits: {text}" for text, count in counts.items()
    ]
    return notes + [DESIGN_NOTE.format(summaries[0].design)] * bool(summaries[0].design)
