"""Binary and count models, and those that condition on groups."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from statsmodels.discrete.conditional_models import ConditionalLogit, ConditionalPoisson
from statsmodels.discrete.discrete_model import GeneralizedPoisson
from statsmodels.genmod import families
from statsmodels.genmod.families import links

from supermice.arrays import Floats, Ints
from supermice.exceptions import quietly
from supermice.models import options
from supermice.models.adapter import Adapter, CompletedSample
from supermice.models.arguments import ArgumentReader
from supermice.models.glm import binary_event
from supermice.models.likelihoods import Generalized, Likelihood, Multinomial
from supermice.models.means import MeanModel, single_index
from supermice.models.spec import ModelSpec
from supermice.models.summaries import FitSummary, by_level, flat
from supermice.survey import equations
from supermice.survey.estimation import WeightedStatistic


class Newton(Adapter):
    """A family that is fitted by Newton's method."""

    def optimize(self, model: Any, fit_kwds: dict[str, Any]) -> Any:
        """Fit a model. If the method overshoots, as one outlier can make it, start it nearer."""
        if {"method", "start_params"} & fit_kwds.keys():
            return model.fit(**fit_kwds)
        with warnings.catch_warnings(record=True) as caught:
            result = model.fit(**fit_kwds)
        if np.isfinite(np.asarray(result.params)).all():
            for warning in caught:
                warnings.warn(warning.message, stacklevel=2)
            return result
        with quietly():
            start = flat(model.fit(method="bfgs", disp=False).params)
        return model.fit(start_params=start, **fit_kwds)


class LogitAdapter(Newton):
    """Logit."""

    takes_survey = True
    link: ClassVar[type[links.Link]] = links.Logit

    def equations(self, fit: Any) -> WeightedStatistic:
        model, family = fit.model, families.Binomial(self.link())
        return equations.GLMEquations(
            np.asarray(fit.params), family, model.endog, model.exog, self.offset(model)
        )

    def likelihood(self, spec: ModelSpec) -> Likelihood | None:
        return Generalized(families.Binomial(self.link()))

    def particulars(self, fit: Any, summary: FitSummary) -> dict[str, Any]:
        return {"event": binary_event(fit.model)}

    def mean_model(self, fit: Any, columns: Sequence[str]) -> MeanModel | None:
        return single_index(fit.model.link, range(len(columns)))


class Probit(LogitAdapter):
    """Probit."""

    link = links.Probit


def _as_offset(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Put the logarithm of an exposure into the offset."""
    own = dict(arguments)
    if (exposure := own.pop("exposure", None)) is not None:
        own["offset"] = np.log(exposure) + (0 if own.get("offset") is None else own["offset"])
    return own


class Count(Newton):
    """Any model of counts."""

    family_arguments = ("loglike_method", "inflation")

    def family(self, model: Any) -> str:
        """Add the power of the variance, which the part for the counts keeps by another name."""
        counts = getattr(model, "model2", model)
        counts, parts = getattr(counts, "model_main", counts), [super().family(model)]
        if hasattr(counts, "parameterization"):
            parts.append(
                f"p = {counts.parameterization + isinstance(counts, GeneralizedPoisson):g}"
            )
        return ", ".join(filter(None, parts))

    def likelihood(self, spec: ModelSpec) -> Likelihood | None:
        return Generalized(families.Poisson())

    def predict(
        self, fit: Any, params: Floats, matrix: pd.DataFrame | None, options: Mapping[str, Any]
    ) -> Floats:
        """Several of these models fail on an exposure, or leave it out of their probabilities."""
        own = {key: value for key, value in options.items() if value is not None}
        if matrix is None and (logs := getattr(fit.model, "exposure", None)) is not None:
            own = {"offset": getattr(fit.model, "offset", None), "exposure": np.exp(logs)} | own
        if "exposure" in own:
            options = {**_as_offset(own), "exposure": 1.0}
        return super().predict(fit, params, matrix, options)

    def interval_link(self, model: Any, which: str) -> links.Link:
        return links.Log() if which == "mean" else super().interval_link(model, which)


class LogLinear(Count):
    """A model of counts whose mean is the exponential of the linear predictor."""

    def mean_model(self, fit: Any, columns: Sequence[str]) -> MeanModel | None:
        return single_index(links.Log(), range(len(columns)))


class PoissonMixture(LogLinear):
    """Poisson and the negative binomials."""

    takes_survey = True


class Truncated(Count):
    """The zero-truncated models of counts."""

    def constructor_arguments(
        self, spec: ModelSpec, sample: CompletedSample, init: dict[str, Any]
    ) -> dict[str, Any]:
        # statsmodels 0.15 takes the logarithm of their exposure twice.
        return _as_offset(init)


class Inflated(Count):
    """The zero-inflated models."""

    def likelihood(self, spec: ModelSpec) -> Likelihood | None:
        return Generalized(families.Poisson(), inflated=True)


class Hurdle(Inflated):
    """HurdleCountModel. Each term is in the model of zeros and in that of the counts."""

    cov_types = ("nonrobust",)
    ignored = frozenset({"offset", "exposure"})
    advice: ClassVar[Mapping[str, str]] = dict.fromkeys(ignored, "Make it a term of the formula.")

    def particulars(self, fit: Any, summary: FitSummary) -> dict[str, Any]:
        # statsmodels loses the columns' names, and calls them const, x1, x2 and so on.
        model, k = fit.model, fit.model.exog.shape[1]
        columns = list(getattr(model.data.orig_exog, "columns", model.model2.exog_names[:k]))
        zeros, counts = ([*columns, *part.exog_names[k:]] for part in (model.model1, model.model2))
        return {
            "names": [*(f"zm_{name}" for name in zeros), *counts],
            "terms": {t: [*(f"zm_{c}" for c in own), *own] for t, own in summary.terms.items()},
        }


class Conditional(Adapter):
    """ConditionalLogit and ConditionalPoisson."""

    unlisted = frozenset({"groups", "offset"})
    fit_options = options.OPTIMIZER
    has_intercept = False
    advice: ClassVar[Mapping[str, str]] = {"cov_type": "It has no robust covariance."}

    def likelihood(self, spec: ModelSpec) -> Likelihood | None:
        is_count = issubclass(self.model_class, ConditionalPoisson)
        return Generalized(families.Poisson()) if is_count else Multinomial()

    def add_roles(self, spec: ModelSpec, reader: ArgumentReader) -> ModelSpec:
        spec = replace(spec, fixed_effects=spec.groups)
        is_logit = issubclass(self.model_class, ConditionalLogit)
        return replace(spec, strata=spec.groups[0]) if is_logit and spec.groups else spec

    def particulars(self, fit: Any, summary: FitSummary) -> dict[str, Any]:
        return {"n_clusters": len(np.unique(fit.model.groups))}


class ConditionalMultinomial(Conditional):
    """ConditionalMNLogit."""

    unlisted = frozenset({"groups"})

    def _order(self, model: Any) -> Ints:
        """Give our parameters' places. Unlike MNLogit's, its own run through each term's levels."""
        n_terms = model.exog.shape[1]
        return np.arange(n_terms * (model.k_cat - 1)).reshape(n_terms, -1).ravel(order="F")

    def particulars(self, fit: Any, summary: FitSummary) -> dict[str, Any]:
        names = by_level(summary.outcome, range(fit.model.k_cat), fit.model.data.xnames)
        order = self._order(fit.model)
        cov = summary.cov[np.ix_(order, order)]
        return super().particulars(fit, summary) | names | {"cov": cov}

    def log_likelihood(self, model: Any, params: Floats, dispersion: float) -> float:
        return model.loglike(params[self._order(model).argsort()])
