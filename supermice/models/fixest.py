"""pyfixest's ``feols`` and ``fepois``, which absorb fixed effects and read formulas themselves."""

import ast
import re
from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from operator import attrgetter
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from statsmodels.genmod import families

from supermice.arrays import Floats
from supermice.exceptions import PoolingError, SettingError, unknown
from supermice.formula import split, syntax
from supermice.models import options
from supermice.models.adapter import CompletedSample, OwnParser
from supermice.models.arguments import ArgumentReader, cells_of, column
from supermice.models.first_stage import split_first_stage
from supermice.models.likelihoods import Generalized, Likelihood
from supermice.models.spec import ModelSpec
from supermice.models.summaries import FitSummary, clustered_df, group_columns, with_constant

_SEVERAL = re.compile(r"(?<![\w.])(c?sw0?|mvsw)\(")
_ONE_MODEL = "MICE pools one model. For a table of several, impute with generate(analyses=[...])."


def _plain_term(term: str) -> str:
    """Write ``i(a, b, ref=...)`` as the imputer needs it: with a column for every level."""
    if not term.startswith("i("):
        return term
    call = syntax(term)
    assert isinstance(call, ast.Call)
    first, *others = map(ast.unparse, call.args[:2])
    return ":".join([f"C({first})", *others])


def _parts(terms: str) -> tuple[list[str], list[str]]:
    """Split what follows the outcome into the terms, with any first stage, and the effects."""
    own, *rest = split(terms, "|")
    stages = [part for part in rest if len(split(part, "~")) > 1]
    effects = [name for part in rest if part not in stages for name in split(part, "+")]
    plain = [":".join(map(_plain_term, split(term, ":"))) for term in split(own, "+")]
    return [*plain, *(f"[{stage}]" for stage in stages)], [name for name in effects if name != "0"]


class Fixest(OwnParser):
    """``feols``. It has one call, which takes both ``init_kwds`` and ``fit_kwds``."""

    serial_covariances = ("nw", "dk")
    advice: ClassVar[Mapping[str, str]] = dict.fromkeys(
        ["cov_type", "cov_kwds", "groups", "clusters"],
        'For clustered errors give fit_kwds={"vcov": {"CRV1": column}}.',
    )

    @property
    def shares_design(self) -> bool:
        return False

    def split_formula(self, formula: str) -> tuple[str, str]:
        outcome, *rest = split(formula, "~")
        terms = " ~ ".join(rest)
        if _SEVERAL.search(formula) or len(split(outcome, "+")) > 1:
            raise SettingError(f"The formula {formula!r} fits several models. {_ONE_MODEL}")
        return super().split_formula(f"{outcome} ~ 1" if terms else formula)[0], terms

    def split_terms(self, terms: str) -> dict[str, str]:
        return split_first_stage(_parts(terms)[0])

    def check(self, init_kwds: Mapping[str, Any], fit_kwds: Mapping[str, Any]) -> None:
        taken = options.parameters(self.model_class) - {"fml"}
        accepted = taken | options.OURS, taken
        options.refuse_ignored(self.name, (init_kwds, fit_kwds), accepted, self.advice)
        if any({**init_kwds, **fit_kwds}.get(key) for key in ("split", "fsplit")):
            raise SettingError(f"split= and fsplit= fit several models. {_ONE_MODEL}")

    def add_roles(self, spec: ModelSpec, reader: ArgumentReader) -> ModelSpec:
        given = spec.kwds
        vcov, names = given.get("vcov"), _parts(self.split_formula(spec.formula)[1])[1]
        ways = vcov.values() if isinstance(vcov, Mapping) else ()
        clusters, groups = [name for way in ways for name in split(way, "+")], {}
        for name in dict.fromkeys([*names, *clusters]):
            parts = split(name, "^")
            for part in (part for part in parts if part not in reader.variables):
                raise unknown("column for a fixed effect or a cluster", part, reader.variables)
            groups[name] = cells_of(parts) if len(parts) > 1 else column(name)
        time = (given.get("vcov_kwargs") or {}).get("time_id")
        unit = (given.get("vcov_kwargs") or {}).get("panel_id")
        return replace(
            spec,
            groups=(*groups.values(), *([column(unit)] if unit else [])),
            fixed_effects=tuple(groups[name] for name in names),
            clusters=tuple(groups[name] for name in clusters),
            time=column(time) if time else None,
        )

    def fit(self, spec: ModelSpec, sample: CompletedSample) -> Any:
        frame, (init, fit) = self.frame(spec, sample).reset_index(drop=True), sample.arguments()
        given = init | fit
        for key in given.keys() & {"weights", "offset"}:
            if given[key] is not None:
                frame[f"_{key}"], given[key] = np.asarray(given[key]), f"_{key}"
        return self.model_class(spec.formula, frame, **{"context": dict(spec.names), **given})

    def add_table_names(self, fit: Any) -> None:
        own = self.summarize(fit)
        fit.__class__ = _with_table_names(fit.__class__)
        fit.nobs, fit.rsquared, fit.rsquared_adj = own.nobs, own.rsquared, own.rsquared_adj
        fit.endog_names, fit.exog_names = own.outcome, own.names

    def offset(self, model: Any) -> Floats | float:
        return 0.0 if getattr(model, "_offset", None) is None else np.ravel(model._offset)

    def likelihood_arguments(self, model: Any) -> dict[str, Any]:
        return super().likelihood_arguments(model) | {"weights": model._weights_name}

    def kept_rows(self, fit: Any) -> pd.DataFrame | None:
        return getattr(fit, "_data", None)

    def factors(self, fit: Any) -> list[Any]:
        effects = split(fit._fixef, "+") if fit._has_fixef else []
        return [*effects, *(fit._clustervar if fit._is_clustered else ())]

    def summarize(self, fit: Any) -> FitSummary:
        params = fit.coef()
        if not len(params):
            raise PoolingError("The model has only fixed effects, and no coefficient to pool.")
        # pyfixest's own tests use these df. Neither they nor the covariance have a public name.
        clustered = bool(fit._is_clustered)
        summary = FitSummary(
            list(params.index),
            params.to_numpy(dtype=float),
            np.array(fit._vcov, dtype=float),
            **clustered_df(fit._df_t + 1 if clustered else np.inf, fit._df_t),
            terms=group_columns(n for n in params.index if "::" not in n)
            # The columns of an i() are named as in year::1990:treated.
            | group_columns((n for n in params.index if "::" in n), "::[^:]*"),
            model_class=next(cls for cls in type(fit).__mro__ if cls.__module__ != __name__),
            family=f"absorbing {fit._fixef}" if fit._has_fixef else "",
            response=fit._depvar,
            outcome=fit._depvar,
            cov_type=f"{fit._vcov_type_detail} by {' + '.join(fit._clustervar)}"
            if clustered
            else str(fit._vcov_type_detail),
            has_frequencies=bool(fit._has_weights) and fit._weights_type == "fweights",
            nobs=float(fit._N),
            df_model=float(len(params) - ("Intercept" in params)),
            df_resid=float(fit._N - fit._df_k),
            k_constant=int("Intercept" in params),
            rsquared=float(np.nan if fit._r2 is None else fit._r2),
            rsquared_adj=float(np.nan if fit._adj_r2 is None else fit._adj_r2),
            rsquared_within=float(np.nan if fit._r2_within is None else fit._r2_within),
            converged=getattr(fit, "convergence", None),
        )
        if fit._has_fixef or not hasattr(fit, "_X"):  # A lean fit keeps no columns.
            return summary
        return with_constant(summary, lambda: self.regressors(fit))

    def regressors(self, model: Any) -> pd.DataFrame:
        """Take the roots of the last weights out of the columns."""
        weights = np.ravel(getattr(model, "_irls_weights", model._weights))
        return pd.DataFrame(model._X / np.sqrt(weights)[:, None], columns=model._coefnames)


@cache
def _with_table_names(cls: type) -> type:
    """Add statsmodels' names as properties, since ``vcov`` changes a fit's errors in place."""
    methods = {"params": "coef", "bse": "se", "tvalues": "tstat", "pvalues": "pvalue"}
    names = {name: property(getattr(cls, method)) for name, method in methods.items()}
    names["conf_int"] = property(attrgetter("confint"))
    names["model"] = property(lambda fit: fit)  # pyfixest has one object for both.
    return type(cls.__name__, (cls,), names)


class FixestPoisson(Fixest):
    """``fepois``."""

    def likelihood(self, spec: ModelSpec) -> Likelihood | None:
        return Generalized(families.Poisson())
