"""Compare nested models."""

import re
from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from statsmodels.genmod.generalized_estimating_equations import GEE
from statsmodels.genmod.generalized_linear_model import GLM
from statsmodels.regression.linear_model import RegressionModel
from statsmodels.regression.mixed_linear_model import MixedLM, MixedLMParams
from statsmodels.regression.quantile_regression import QuantReg
from statsmodels.robust.robust_linear_model import RLM

from supermice.arrays import Floats
from supermice.exceptions import PoolingError, unknown
from supermice.pooling.adapters import Piece, from_linearmodels, read
from supermice.pooling.analysis import Analysis
from supermice.pooling.hypotheses import PooledTest, d1, d2, d3, wald_statistics
from supermice.pooling.rules import Repeats


class Fitted(NamedTuple):
    """A model as a comparison sees it: its first piece, and its fits if they are at hand."""

    piece: Piece
    fits: Sequence[Any] | None


def compare(
    larger: Fitted, smaller: Fitted | str, stack: Repeats, method: str, use: str
) -> PooledTest:
    """Test the terms that `larger` has beyond `smaller`."""
    if str(method).upper() not in ("D1", "D2", "D3"):
        raise unknown("method", method, ["D1", "D2", "D3"])
    if use not in ("wald", "likelihood"):
        raise unknown("use", use, ["wald", "likelihood"])
    method = method.upper()
    if isinstance(smaller, str):
        if not (isinstance(larger.fits, Analysis) and isinstance(larger.fits.spec.formula, str)):
            raise PoolingError("These results have no formula. Give the smaller model's results.")
        fits = Analysis(replace(larger.fits.spec, formula=smaller), larger.fits.sets)
        smaller = Fitted(read(fits.fit(0)), fits)
    extra = _extra_terms(larger.piece, smaller.piece)
    k = int(extra.sum())
    if method == "D1" or (method == "D2" and use == "wald"):
        tested = stack.linear(np.eye(len(extra))[extra])
        return d1(tested) if method == "D1" else d2(wald_statistics(tested), k)
    pair = _on_the_same_sets(larger, smaller)
    (own, pooled), (own_0, pooled_0) = (_log_likelihoods(fits, method == "D3") for fits in pair)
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
    return frozenset(re.split(r":(?![^(\[]*[)\]])", str(name)))


def _extra_terms(larger: Piece, smaller: Piece) -> np.ndarray:
    for what in ["model_class", "family", "outcome", "nobs"]:
        ours, theirs = getattr(larger, what), getattr(smaller, what)
        if str(ours) != str(theirs):
            raise PoolingError(
                f"The models are not nested: their {what.replace('_', ' ')} is {ours} and {theirs}."
            )
    in_larger, in_smaller = (set(map(_factors, piece.names)) for piece in (larger, smaller))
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


def _on_the_same_sets(larger: Fitted, smaller: Fitted) -> tuple[Sequence[Any], Sequence[Any]]:
    piece, ours, theirs = larger.piece, larger.fits, smaller.fits
    if (
        piece.model_class is None
        or from_linearmodels(piece.model_class)
        or issubclass(piece.model_class, GEE | RLM | QuantReg)
    ):
        raise PoolingError("This model has no likelihood to compare. Use D1.")
    if piece.cov_type != "nonrobust":
        raise PoolingError(
            f"A likelihood ratio ignores the {piece.cov_type} covariance of the fit. Use D1."
        )
    if piece.family == "REML":
        raise PoolingError(
            'REML likelihoods cannot be compared. Give fit_kwds={"reml": False}, or use D1.'
        )
    if ours is None or theirs is None:
        raise PoolingError("A likelihood ratio needs the fits, which were removed. Use D1.")
    if isinstance(ours, Analysis) and isinstance(theirs, Analysis):
        # Each call of MICE.fit may have drawn its own sets, and the larger model's suit both.
        return ours, Analysis(theirs.spec, ours.sets)
    pairs = zip(ours, theirs, strict=False)
    if len(ours) != len(theirs) or not all(_same_data(a.model, b.model) for a, b in pairs):
        raise PoolingError("The two models must be fitted to the same imputations, in one order.")
    return ours, theirs


def _same_data(larger: Any, smaller: Any) -> bool:
    return np.array_equal(larger.endog, smaller.endog) and all(
        np.isclose(larger.exog, column[:, None]).all(axis=0).any() for column in smaller.exog.T
    )


def _log_likelihoods(fits: Sequence[Any], at_pooled: bool) -> tuple[Floats, Floats]:
    """Give each set's log likelihood at its own estimates and, if asked, at their means."""
    own, params, scales, names = [], [], [], None
    for fit in fits:
        if names not in (None, names := read(fit).names):
            raise PoolingError("A likelihood ratio needs the terms in one order in all fits.")
        params.append(np.asarray(fit.params).ravel(order="F"))
        scales.append(_scale(fit))
        own.append(_log_likelihood(fit.model, params[-1], scales[-1]))
    mean = np.mean(params, axis=0), float(np.mean(scales))
    pooled = [_log_likelihood(fit.model, *mean) for fit in fits] if at_pooled else own
    return np.array(own), np.array(pooled)


def _scale(fit: Any) -> float:
    """Give the dispersion: the maximum-likelihood estimate where the model is normal."""
    model = fit.model
    if isinstance(model, RegressionModel):
        return fit.ssr / fit.nobs
    if not isinstance(model, GLM):
        return 1.0
    if type(model.family).__name__ == "Gaussian":
        return fit.deviance / model.wnobs
    if fit.scale != 1 and type(model.family).__name__ in (
        "Poisson",
        "Binomial",
        "NegativeBinomial",
    ):
        raise PoolingError("A quasi-likelihood model has no likelihood to compare. Use D1.")
    return fit.scale


def _log_likelihood(model: Any, params: Floats, scale: float) -> float:
    if isinstance(model, RegressionModel):
        residuals = model.wendog - model.wexog @ params
        return -(len(residuals) * np.log(scale) + residuals @ residuals / scale) / 2
    if isinstance(model, GLM):
        return model.loglike(params, scale=scale)
    if isinstance(model, MixedLM):
        packed = MixedLMParams.from_packed(params, model.k_fe, model.k_re, False, True)
        return model.loglike(packed, profile_fe=False)
    return model.loglike(params)
