"""What pooling needs from a fit, read by one adapter for each family of results."""

import pickle
import re
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from statsmodels.base.model import Results
from statsmodels.discrete.discrete_model import MNLogit
from statsmodels.duration.hazard_regression import PHReg
from statsmodels.genmod.generalized_estimating_equations import GEE
from statsmodels.genmod.generalized_linear_model import GLM
from statsmodels.regression.linear_model import RegressionModel
from statsmodels.regression.mixed_linear_model import MixedLM, MixedLMParams
from statsmodels.regression.quantile_regression import QuantReg
from statsmodels.robust.robust_linear_model import RLM
from statsmodels.tools.numdiff import approx_fprime

from supermice.arrays import Floats
from supermice.exceptions import PoolingError


@dataclass(frozen=True, eq=False)
class Piece:
    """All that is kept of the fit to one completed set."""

    names: list[Hashable]
    params: Floats
    cov: Floats
    dfcom: float = np.inf
    dfcom_rule: str = "large sample"
    # Terms that have fewer complete-data df than the rest.
    fewer_df: Mapping[Hashable, float] = field(default_factory=dict)
    # Variances of random effects: zero is on their boundary, so they get no test.
    variance_terms: tuple[Hashable, ...] = ()
    # The columns of each term of the formula, and each categorical factor's levels.
    terms: Mapping[str, list[str]] = field(default_factory=dict)
    levels: Mapping[str, tuple[Hashable, ...]] = field(default_factory=dict)
    # What each stateful transform has learnt, as bytes that are equal when the bases are.
    bases: Mapping[str, bytes] = field(default_factory=dict)
    model_class: type | None = None
    family: str = ""
    outcome: Any = None
    cov_type: str = "as given"
    nobs: float = np.nan
    df_model: float = np.nan
    df_resid: float = np.nan
    k_constant: int = 0
    scale: float = 1.0
    rsquared: float = np.nan
    rsquared_adj: float = np.nan
    converged: bool | None = None
    warnings: tuple[str, ...] = ()


def from_linearmodels(thing: Any) -> bool:
    """Tell a class, model or fit of linearmodels, without importing that optional package."""
    classes = (thing if isinstance(thing, type) else type(thing)).__mro__
    return any(cls.__module__.startswith("linearmodels.") for cls in classes)


def read(fit: Any) -> Piece:
    """Read a fit, or a pair of estimates and their covariance."""
    if isinstance(fit, tuple | list) and len(fit) == 2:
        return _read_pair(*fit)
    if from_linearmodels(fit) and hasattr(fit, "params"):
        return _read_linearmodels(fit)
    if not (hasattr(fit, "params") and hasattr(fit, "cov_params")):
        raise PoolingError(
            f"Cannot pool a {type(fit).__name__}. Give the result of a model's fit(), with params "
            "and cov_params(), or a pair of estimates and their covariance."
        )
    # Inside its wrapper, a fit gives arrays and spends no time on labels.
    fit = getattr(fit, "_results", fit)
    if not isinstance(fit, Results):
        piece = _read_pair(fit.params, fit.cov_params())
        return replace(piece, **_residual_df(fit), nobs=getattr(fit, "nobs", np.nan))
    piece = _read_statsmodels(fit)
    for family, adapt in _FAMILIES:
        if isinstance(fit.model, family):
            return replace(piece, **adapt(fit, piece))
    return piece


def _read_pair(estimates: Any, covariance: Any) -> Piece:
    if isinstance(estimates, Mapping):
        estimates = pd.Series(estimates)
    if isinstance(covariance, Mapping):
        covariance = pd.Series(covariance)
    params = np.array(estimates, dtype=float, ndmin=1)
    names = list(estimates.index if isinstance(estimates, pd.Series) else range(len(params)))
    if isinstance(estimates, pd.Series) and isinstance(covariance, pd.Series | pd.DataFrame):
        if set(covariance.index) == set(names):
            covariance = covariance.loc[(names,) * covariance.ndim]
        elif not isinstance(covariance.index, pd.RangeIndex):
            raise PoolingError(
                f"The estimates are labelled {names} and their covariance {list(covariance.index)}."
            )
    cov = np.array(covariance, dtype=float, ndmin=1)
    if params.ndim != 1 or cov.shape not in [params.shape, params.shape * 2]:
        raise PoolingError(
            f"Estimates of shape {params.shape} do not go with a covariance of shape {cov.shape}. "
            "Give k estimates, and k variances or a k by k matrix."
        )
    if cov.ndim == 1:
        cov = np.where(np.eye(len(cov), dtype=bool), cov, np.nan)
    return Piece(names, params, cov)


def _residual_df(fit: Any) -> dict[str, Any]:
    if getattr(fit, "df_resid_inference", None) is not None:
        return {"dfcom": float(fit.df_resid_inference), "dfcom_rule": "clusters - 1"}
    if np.isfinite(getattr(fit, "df_resid", np.nan)):
        return {"dfcom": float(fit.df_resid), "dfcom_rule": "residual"}
    return {}


def describe_design(design: Any) -> dict[str, Any]:
    """Read the terms and levels of a patsy ``DesignInfo``; nothing if the model has none."""
    if not hasattr(design, "factor_infos"):
        return {}
    names = design.column_names
    factors = design.factor_infos.items()
    return {
        "terms": {term: names[columns] for term, columns in design.term_name_slices.items()},
        "levels": {factor.name(): info.categories for factor, info in factors if info.categories},
        "bases": {
            factor.name(): pickle.dumps(list(map(vars, info.state["transforms"].values())))
            for factor, info in factors
            if info.state.get("transforms")
        },
    }


def _read_statsmodels(fit: Any) -> Piece:
    model = fit.model
    params = np.array(fit.params, dtype=float).ravel(order="F")
    try:
        cov = np.array(fit.cov_params(), dtype=float)
    except ValueError as error:
        raise PoolingError(
            f"A {type(model).__name__} fit has no covariance matrix: its Hessian could not be "
            "inverted, or it was penalised. Rescale the predictors or simplify the model."
        ) from error
    names = list(model.data.param_names)
    linear = isinstance(model, RegressionModel) and not isinstance(model, QuantReg)
    family = getattr(model, "family", None) if hasattr(fit, "family") else None
    return Piece(
        names + [f"par{j}" for j in range(len(params) - len(names))],
        params,
        cov,
        **_residual_df(fit),
        **describe_design(getattr(model.data, "model_spec", None)),
        model_class=type(model),
        family=f"{type(family).__name__}, {type(family.link).__name__}" if family else "",
        outcome=model.endog_names,
        cov_type=getattr(fit, "cov_type", "nonrobust"),
        nobs=float(fit.nobs if hasattr(fit, "nobs") else len(model.endog)),
        df_model=float(getattr(fit, "df_model", np.nan)),
        df_resid=float(getattr(fit, "df_resid", np.nan)),
        k_constant=getattr(model, "k_constant", 0),
        scale=float(getattr(fit, "scale", 1.0)),
        rsquared=fit.rsquared if linear else np.nan,
        rsquared_adj=fit.rsquared_adj if linear else np.nan,
        warnings=tuple(_cautions(model)),
        converged=(getattr(fit, "mle_retvals", None) or {}).get(
            "converged", getattr(fit, "converged", None)
        ),
    )


def _cautions(model: Any) -> Iterator[str]:
    """Say what statsmodels passes over, although it changes how the table must be read."""
    if isinstance(model, RegressionModel | GLM):
        rank = model.df_model + 1 if isinstance(model, GLM) else model.rank
        if rank < model.exog.shape[1]:
            yield "The terms are collinear, so some coefficients are not identified."
    if isinstance(model, GLM) and isinstance(model.endog_names, list):
        yield f"The model is for the probability of {model.endog_names[0]}."


def outcome_level(label: Hashable, outcome: Any) -> str:
    """Strip a multinomial level of the outcome's name: ``y[a]`` and ``y=a`` are both ``a``."""
    match = re.fullmatch(rf"{re.escape(str(outcome))}(?:\[(.*)\]|=(.*))", str(label))
    return (match[1] or match[2] or "") if match else str(label)


def _multinomial(fit: Any, piece: Piece) -> dict[str, Any]:
    # The covariance runs through the terms of one level, then those of the next.
    labels = fit.model.data.cov_names
    return {"names": [(outcome_level(level, piece.outcome), term) for level, term in labels]}


def _cox(fit: Any, piece: Piece) -> dict[str, Any]:
    dfcom = float(fit.model.status.sum() - len(piece.params))
    if fit.groups is None:
        return {"dfcom": dfcom, "dfcom_rule": "events - parameters"}
    dfcom, rule = min((dfcom, "events - parameters"), (len(set(fit.groups)) - 1, "clusters - 1"))
    return {"dfcom": float(dfcom), "dfcom_rule": rule, "cov_type": "cluster"}


def _gee(fit: Any, piece: Piece) -> dict[str, Any]:
    if piece.cov_type == "naive":
        return {}
    return {"dfcom": fit.model.num_group - 1.0, "dfcom_rule": "clusters - 1"}


def _mixed(fit: Any, piece: Piece) -> dict[str, Any]:
    model, k = fit.model, fit.model.k_fe
    names = list(model.data.param_names)
    dfcom = piece.nobs - len(piece.params) - 1

    # A column that is constant within groups, or has a random slope, is informed by groups alone.
    constant = np.all([np.ptp(x, axis=0) == 0 for x in model.exog_li], axis=0)
    intercept = np.ptp(model.exog, axis=0) == 0
    random = [] if model.exog_re is None else list(model.exog_re.T)
    slope = np.array([any(np.array_equal(x, z) for z in random) for x in model.exog.T])
    between = (constant | slope) & ~intercept
    df_between = float(max(model.n_groups - max(constant.sum(), 1), 1))

    params, cov = _unscale_variances(fit, piece)
    grouped = [name for name, flag in zip(names, between, strict=False) if flag] + names[k:]
    return {
        "names": names,
        "params": params,
        "cov": cov,
        "dfcom": dfcom,
        "dfcom_rule": "rows - parameters",
        "fewer_df": dict.fromkeys(grouped, min(df_between, dfcom)) if model.n_groups > 1 else {},
        "variance_terms": tuple(names[k:]),
        "family": fit.method,
    }


def _unscale_variances(fit: Any, piece: Piece) -> tuple[Floats, Floats]:
    """Put a mixed model's variances in the outcome's units.

    MixedLM reports their ratios to the residual variance, which it profiles out. That variance
    is a function of the ratios plus an independent error with variance ``2 scale**2 / df``.
    """
    model, k = fit.model, fit.model.k_fe
    ratios = piece.params[k:]

    def scale_at(packed: Floats) -> float:
        at = MixedLMParams.from_packed(packed, k, model.k_re, use_sqrt=False, has_fe=False)
        return model.get_scale(piece.params[:k], at.cov_re, at.vcomp)

    jacobian = np.eye(len(piece.params))
    jacobian[k:, k:] *= piece.scale
    jacobian[k:, k:] += np.outer(ratios, approx_fprime(ratios, scale_at))
    cov = jacobian @ piece.cov @ jacobian.T
    cov[:k, :k] = piece.cov[:k, :k]
    cov[k:, k:] += np.outer(ratios, ratios) * 2 * piece.scale**2 / (piece.nobs - k * model.reml)
    if not (np.diag(piece.cov)[k:] > 0).all():
        # At the boundary the Hessian says nothing about the variances.
        cov[k:, :] = cov[:, k:] = np.nan
    return np.r_[piece.params[:k], ratios * piece.scale], cov


def _quantile(fit: Any, piece: Piece) -> dict[str, Any]:
    return {"family": f"q = {fit.q:g}", "cov_type": "kernel"}


def _robust(fit: Any, piece: Piece) -> dict[str, Any]:
    return {"family": fit.fit_options["norm"], "cov_type": fit.fit_options["cov"]}


_FAMILIES = [
    (MNLogit, _multinomial),
    (PHReg, _cox),
    (GEE, _gee),
    (MixedLM, _mixed),
    (QuantReg, _quantile),
    (RLM, _robust),
]


def _read_linearmodels(fit: Any) -> Piece:
    piece = _read_pair(fit.params, fit.cov)
    if not hasattr(fit.model, "dependent"):
        return replace(piece, model_class=type(fit.model))
    clusters = _clusters(fit)
    return replace(
        piece,
        dfcom=float(fit.df_resid if clusters is None else clusters - 1),
        dfcom_rule="residual" if clusters is None else "clusters - 1",
        model_class=type(fit.model),
        outcome=fit.model.dependent.pandas.columns[0]
        if hasattr(fit.model.dependent, "pandas")
        else fit.model.dependent.vars[0],
        cov_type=getattr(fit, "cov_type", None) or fit._cov_type.lower(),
        nobs=float(fit.nobs),
        df_model=float(fit.df_model),
        df_resid=float(fit.df_resid),
        k_constant=int(fit.model.has_constant),
        scale=float(fit.s2),
        rsquared=float(fit.rsquared),
        rsquared_adj=float(getattr(fit, "rsquared_adj", np.nan)),
    )


def _clusters(fit: Any) -> int | None:
    """Count the clusters of a linearmodels fit; with two ways of clustering, the fewer."""
    if hasattr(fit, "cov_config"):
        clusters = fit.cov_config.get("clusters")
    else:
        # A panel fit has no public trace of its clusters, only the estimator behind its `cov`.
        clusters = getattr(getattr(fit._deferred_cov, "__self__", None), "_clusters", None)
        if clusters is None and fit._cov_type.lower().startswith("cluster"):
            raise PoolingError("This release of linearmodels does not show a fit's clusters.")
    count = 0 if clusters is None else int(pd.DataFrame(np.asarray(clusters)).nunique().min())
    return count if 0 < count < fit.nobs else None
