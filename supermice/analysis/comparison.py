"""Compare nested models."""

import operator
import re
from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from supermice.analysis.fits import Analysis, needs_one_sample, refuse_group_terms
from supermice.arrays import Floats
from supermice.exceptions import PoolingError, unknown
from supermice.formula.expressions import written_out
from supermice.models import FitSummary, adapter_for, adapter_of, specify, summarize
from supermice.models.registry import model_of
from supermice.models.summaries import flat
from supermice.pooling.bootstrap import Resampled
from supermice.pooling.hypotheses import PooledTest, d1, d2, d3, wald_statistics
from supermice.pooling.rules import Repeats


class ComparedModel(NamedTuple):
    """A model as a comparison sees it: its first summary, and its fits if they are at hand."""

    summary: FitSummary
    fits: Sequence[Any] | None


def compare(
    larger: ComparedModel, smaller: ComparedModel | str, stack: Repeats, method: str, use: str
) -> PooledTest:
    """Test the terms that `larger` has beyond `smaller`."""
    if str(method).upper() not in ("D1", "D2", "D3"):
        raise unknown("method", method, ["D1", "D2", "D3"])
    if use not in ("wald", "likelihood"):
        raise unknown("use", use, ["wald", "likelihood"])
    method = method.upper()
    if method != "D1" and isinstance(stack, Resampled):
        raise needs_one_sample(method, "Use D1, or fit")
    refuse_group_terms(larger.fits, "a comparison of models")
    if isinstance(smaller, str):
        if not isinstance(larger.fits, Analysis) or larger.fits.spec.function:
            raise PoolingError("These results have no formula. Give the smaller model's results.")
        spec, sets = larger.fits.spec, larger.fits.sets
        call = smaller, spec.model_class, sets.template, spec.init_kwds, spec.fit_kwds
        nested = specify(
            *call, names=spec.names, changing=sets.changing, survey=spec.survey, lags=spec.lagged
        )
        for code in (written_out(key) for n, key in nested.lagged.items() if n not in spec.lagged):
            raise PoolingError(f"The models are not nested: only the smaller one has {code}.")
        fits = Analysis(nested, sets)
        first = summarize(fits.fit(0))
        if sets.resamples:  # The two share their rows, and the larger has the size of the sample.
            first = replace(first, nobs=larger.summary.nobs)
        smaller = ComparedModel(first, fits)
    extra = _extra_terms(larger.summary, smaller.summary)
    k = int(extra.sum())
    is_wald = method == "D1" or (method == "D2" and use == "wald")
    reads_fits = not is_wald
    if isinstance(larger.fits, Analysis) and isinstance(smaller.fits, Analysis):
        # Each call of MICE.fit may have drawn its own sets, and the larger model's suit both.
        reads_fits |= any(m.offset or m.function for m in (larger.fits.spec, smaller.fits.spec))
        # A function may read any column, and Wald's test needs no more of it than its offset.
        lacks = {*smaller.fits.sets.variables} - {*larger.fits.sets.variables}
        if not (is_wald and smaller.fits.spec.function and lacks):
            smaller = smaller._replace(fits=Analysis(smaller.fits.spec, larger.fits.sets))
    firsts = [own.fits[0] for own in (larger, smaller) if own.fits is not None and reads_fits]
    if len(firsts) == 2:
        # With another offset, the smaller model does not hold the extra terms at zero.
        _check_shared("offset", *(adapter_of(fit).offset(model_of(fit)) for fit in firsts))
    if is_wald:
        tested = stack.linear(np.eye(len(extra))[extra])
        return d1(tested) if method == "D1" else d2(wald_statistics(tested), k)
    ours, theirs = _on_the_same_sets(larger, smaller)
    conditions, others = (adapter_of(fit).conditions(fit.model) for fit in firsts)
    for what, values in conditions.items():
        _check_shared(what, values, others[what])
    own, pooled, shared = _log_likelihoods(ours, method == "D3", None)
    own_0, pooled_0, _ = _log_likelihoods(theirs, method == "D3", shared)
    if (own < own_0 - 1e-6 * np.abs(own_0)).any():
        raise PoolingError(
            "The smaller model fits better than the larger in some set: a fit did not converge, "
            "or the two were not fitted to the same imputations."
        )
    if method == "D2":
        return d2(2 * (own - own_0), k)
    return d3(2 * (own - own_0), 2 * (pooled - pooled_0), k)


def _factors(name: Hashable) -> Hashable:
    """Give a name in which ``a:b`` and ``b:a`` are equal."""
    if isinstance(name, tuple):
        return tuple(map(_factors, name))
    # A name is not code: a level in it may have a lone bracket or quotation mark.
    return frozenset(re.split(r":(?![^(\[]*[)\]])", str(name)))


def _extra_terms(larger: FitSummary, smaller: FitSummary) -> np.ndarray:
    if difference := larger.difference(smaller, "nobs"):
        raise PoolingError(f"The models are not nested: {difference}.")
    in_larger, in_smaller = (set(map(_factors, summary.names)) for summary in (larger, smaller))
    foreign = [name for name in smaller.names if _factors(name) not in in_larger]
    if foreign:
        raise PoolingError(
            f"The models are not nested: only the smaller one has {foreign}. "
            "Call compare() on the larger model, and write shared terms alike."
        )
    extra = np.array([_factors(name) not in in_smaller for name in larger.names])
    if not extra.any():
        raise PoolingError("The two models have the same terms.")
    return extra


def _check_shared(what: str, ours: Any, theirs: Any) -> None:
    """Refuse two models that differ in something with a value for each row."""
    ours, theirs = np.asarray(ours), np.asarray(theirs)
    is_close = np.isclose if ours.dtype.kind == theirs.dtype.kind == "f" else operator.eq
    if len({ours.shape, theirs.shape} - {()}) > 1 or not np.all(is_close(ours, theirs)):
        raise PoolingError(f"The models are not nested: they differ in their {what}.")


def _on_the_same_sets(
    larger: ComparedModel, smaller: ComparedModel
) -> tuple[Sequence[Any], Sequence[Any]]:
    summary, ours, theirs = larger.summary, larger.fits, smaller.fits
    if summary.model_class is None:
        raise PoolingError("Estimates without a model have no likelihood to compare. Use D1.")
    adapter_for(summary.model_class).check_likelihood(summary)
    if summary.cov_type != "nonrobust":
        raise PoolingError(
            f"A likelihood ratio ignores the {summary.cov_type} covariance of the fit. Use D1."
        )
    if ours is None or theirs is None:
        raise PoolingError("A likelihood ratio needs the fits, which were removed. Use D1.")
    if isinstance(ours, Analysis) and isinstance(theirs, Analysis):
        return ours, theirs
    pairs = zip(ours, theirs, strict=False)
    if len(ours) != len(theirs) or not all(_same_data(a.model, b.model) for a, b in pairs):
        raise PoolingError("The two models must be fitted to the same imputations, in one order.")
    return ours, theirs


def _same_data(larger: Any, smaller: Any) -> bool:
    return np.array_equal(larger.endog, smaller.endog) and all(
        np.isclose(larger.exog, column[:, None]).all(axis=0).any() for column in smaller.exog.T
    )


def _log_likelihoods(
    fits: Sequence[Any], at_pooled: bool, shared: float | None
) -> tuple[Floats, Floats, float | None]:
    """Give each set's log likelihood at its own estimates and, if asked, at their means.

    Where a family's nested models share a dispersion, it is the larger model's mean over the sets.
    That is given last, for the smaller model to take as `shared`.
    """
    own, params, dispersions, names = [], [], [], None
    for fit in fits:
        if names not in (None, names := summarize(fit).names):
            raise PoolingError("A likelihood ratio needs the terms in one order in all fits.")
        adapter = adapter_of(fit)
        dispersion, is_shared = adapter.dispersion(fit)
        params.append(flat(fit.params))
        dispersions.append(dispersion)
        own.append(adapter.log_likelihood(fit.model, params[-1], 1.0 if is_shared else dispersion))
    mean, dispersion = np.mean(params, axis=0), shared or float(np.mean(dispersions))
    # With a shared dispersion, the log likelihood is a deviance over it.
    scaled = np.array(own) / (dispersion if is_shared else 1.0)
    pooled = (adapter.log_likelihood(fit.model, mean, dispersion) for fit in fits)
    return scaled, np.array([*pooled]) if at_pooled else scaled, dispersion if is_shared else None
