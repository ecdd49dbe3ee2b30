"""Linear mixed models."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from statsmodels.regression.mixed_linear_model import MixedLMParams, VCSpec
from statsmodels.tools.numdiff import approx_fprime

from supermice.arrays import Bools, Floats
from supermice.exceptions import PoolingError, SettingError
from supermice.formula import factor_of, quote
from supermice.models import options
from supermice.models.adapter import CompletedSample
from supermice.models.arguments import ArgumentReader, column
from supermice.models.linear import LinearMean
from supermice.models.spec import ModelSpec
from supermice.models.summaries import FitSummary
from supermice.multilevel.structure import Groups
from supermice.numerics.regression import residuals_of


class Mixed(LinearMean):
    """MixedLM."""

    unlisted = frozenset({"re_formula", "vc_formula", "use_sparse"})
    ignored = frozenset({"exog_re", "exog_vc"})
    fit_options = options.OPTIMIZER
    formula_arguments = ("re_formula",)
    advice: ClassVar[Mapping[str, str]] = {
        "exog_re": 'Give the random effects as a formula, as in "re_formula": "~ x".',
        "exog_vc": "Give the variance components as vc_formula.",
        "cov_type": "It has no robust covariance. GEE has.",
    }

    def add_roles(self, spec: ModelSpec, reader: ArgumentReader) -> ModelSpec:
        if len(spec.arguments.get("groups", ())) != 1:
            raise SettingError('MixedLM needs one column of groups: init_kwds={"groups": column}.')
        given = spec.init_kwds.get("vc_formula") or {}
        formulas = {name: replace(spec.predictors, text=given[name]) for name in sorted(given)}
        levels, slopes = [], [spec.auxiliary.get("re_formula", replace(spec.predictors, text="0"))]
        for formula in formulas.values():
            # Labels make levels inside any expression, as in C(room + shift).
            factors = [
                name
                for name in formula.columns
                if name in (factor_of(code, reader.frame) for code in (*formula.codes, quote(name)))
            ]
            levels += factors
            slopes += [formula] * (not factors)
        groups = (*spec.groups, *map(column, dict.fromkeys(levels)))
        return replace(
            spec, variance_components=formulas, groups=groups, random_slopes=tuple(slopes)
        )

    def constructor_arguments(
        self, spec: ModelSpec, sample: CompletedSample, init: dict[str, Any]
    ) -> dict[str, Any]:
        groups = spec.init_kwds["groups"]
        name = groups if isinstance(groups, str) else "Group"
        if "re_formula" in spec.auxiliary:
            effects = sample.matrix(spec.auxiliary["re_formula"])
            init["exog_re"] = effects.rename(columns={"Intercept": name})
        elif not spec.variance_components:
            init["exog_re"] = pd.DataFrame({name: 1.0}, sample.index)
        init["exog_vc"] = _variance_components(spec, sample, init["groups"])
        return {key: value for key, value in init.items() if key not in self.unlisted}

    def particulars(self, fit: Any, summary: FitSummary) -> dict[str, Any]:
        model, k = fit.model, fit.model.k_fe
        names = list(model.data.param_names)
        if model.k_re == 0:
            names = names[:k] + [f"{name} Var" for name in model.exog_vc.names]
        dfcom = summary.nobs - len(summary.params) - 1

        # A column that is constant within groups, or has a random slope, rests on the groups.
        groups = Groups.of("", model.groups)
        constant = np.array([not groups.differ(x).any() for x in model.exog.T], dtype=bool)
        between = (constant | _has_random_slope(model)) & (np.ptp(model.exog, axis=0) > 0)
        df_between = float(max(model.n_groups - max(constant.sum(), 1), 1))

        params, cov = _unscale_variances(fit, summary)
        grouped = [name for name, flag in zip(names, between, strict=False) if flag] + names[k:]
        fewer_df = dict.fromkeys(grouped, min(df_between, dfcom)) if model.n_groups > 1 else {}
        return {
            "names": names,
            "params": params,
            "cov": cov,
            "dfcom": dfcom,
            "dfcom_rule": "rows - parameters",
            "fewer_df": fewer_df,
            "n_clusters": model.n_groups if model.n_groups > 1 else np.inf,
            "variance_terms": tuple(names[k:]),
            "family": fit.method,
        }

    def check_likelihood(self, summary: FitSummary) -> None:
        if summary.family == "REML":
            raise PoolingError(
                'REML likelihoods cannot be compared. Give fit_kwds={"reml": False}, or use D1.'
            )

    def log_likelihood(self, model: Any, params: Floats, dispersion: float) -> float:
        packed = MixedLMParams.from_packed(params, model.k_fe, model.k_re, False, True)
        return model.loglike(packed, profile_fe=False)


def _variance_components(spec: ModelSpec, sample: CompletedSample, groups: Any) -> VCSpec:
    """Code each component in each group with that group's own levels, as statsmodels does."""
    columns, matrices = [], []
    for formula in spec.variance_components.values():
        sample.check(formula, own_basis=False)
        parts = [rows for _, rows in sample.frame(formula.columns).groupby(groups)]
        designs = [formula.compile(rows) for rows in parts]
        columns.append([design.column_names for design in designs])
        matrices.append([design.matrix(rows) for design, rows in zip(designs, parts, strict=True)])
    return VCSpec(list(spec.variance_components), columns, matrices)


def _has_random_slope(model: Any) -> Bools:
    """Flag the fixed columns that the random effects' columns span, whatever their centering."""
    exog = np.vstack(model.exog_li)
    random = [np.ones((len(exog), 1))]
    if model.k_re:
        random.append(np.vstack(model.exog_re_li))
    for matrices in model.exog_vc.mats:
        # The columns of ``C(class):x`` add up to x.
        random.append(np.concatenate([np.ravel(m.sum(axis=1)) for m in matrices])[:, None])
        widths = {m.shape[1] for m in matrices}
        if len(widths) == 1 and max(widths) <= model.k_fe:
            random.append(np.vstack([m @ np.eye(m.shape[1]) for m in matrices]))
    residuals = residuals_of(exog, np.hstack(random))[0]
    return residuals.std(axis=0) <= 1e-7 * exog.std(axis=0)


def _unscale_variances(fit: Any, summary: FitSummary) -> tuple[Floats, Floats]:
    """Put a mixed model's variances in the outcome's units.

    MixedLM reports their ratios to the residual variance, which it profiles out. That variance
    is a function of the ratios plus an independent error with variance ``2 scale**2 / df``.
    """
    model, k = fit.model, fit.model.k_fe
    ratios, scale = summary.params[k:], summary.scale

    def scale_at(packed: Floats) -> float:
        at = MixedLMParams.from_packed(packed, k, model.k_re, use_sqrt=False, has_fe=False)
        return model.get_scale(summary.params[:k], at.cov_re, at.vcomp)

    jacobian = np.eye(len(summary.params))
    jacobian[k:, k:] *= scale
    jacobian[k:, k:] += np.outer(ratios, approx_fprime(ratios, scale_at))
    cov = jacobian @ summary.cov @ jacobian.T
    cov[:k, :k] = summary.cov[:k, :k]
    cov[k:, k:] += np.outer(ratios, ratios) * 2 * scale**2 / (summary.nobs - k * model.reml)
    if not (np.diag(summary.cov)[k:] > 0).all():
        # At the boundary the Hessian says nothing about the variances.
        cov[k:, :] = cov[:, k:] = np.nan
    return np.r_[summary.params[:k], ratios * scale], cov
