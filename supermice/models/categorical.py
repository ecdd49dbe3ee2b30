"""Multinomial and ordinal models."""

import re
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from statsmodels.genmod.families import links

from supermice.arrays import Floats
from supermice.exceptions import SettingError
from supermice.models import options
from supermice.models.adapter import Adapter, CompletedSample
from supermice.models.discrete import Newton
from supermice.models.likelihoods import ORDINALS, Likelihood, Multinomial, Ordinal
from supermice.models.means import MeanModel, cumulative, level_name, multinomial
from supermice.models.spec import ModelSpec, Response
from supermice.models.summaries import FitSummary, by_level, choice_name
from supermice.numerics.ordinal import end_slopes


class Classes(Adapter):
    """A family that predicts a probability for each level."""

    takes_survey = True

    def endog(self, spec: ModelSpec, sample: CompletedSample) -> pd.DataFrame | pd.Series:
        design = sample.design(spec.outcome)
        if Response(design).levels is None:
            return sample.matrix(spec.outcome)
        sample.check(spec.outcome, own_basis=False)
        (factor,) = design.factors
        return pd.Series(factor(sample.frame(factor.columns)), sample.index, name=factor.label)

    def interval_link(self, model: Any, which: str) -> links.Link:
        return links.Logit() if which in ("mean", "prob") else links.Identity()


class MultinomialLogit(Classes, Newton):
    """MNLogit."""

    def likelihood(self, spec: ModelSpec) -> Likelihood | None:
        return Multinomial()

    def endog(self, spec: ModelSpec, sample: CompletedSample) -> pd.DataFrame | pd.Series:
        endog = super().endog(spec, sample)
        is_boolean = sample.design(spec.outcome).factors[0].is_boolean
        return endog.squeeze().astype(bool) if is_boolean else endog

    def particulars(self, fit: Any, summary: FitSummary) -> dict[str, Any]:
        # The covariance runs through the terms of one level, then those of the next.
        return by_level(summary.outcome, self._levels(fit.model), fit.model.exog_names)

    def _levels(self, model: Any) -> list[Hashable]:
        endog = pd.DataFrame(model.data.orig_endog)
        if endog.shape[1] > 1:
            return [_level(name, model.endog_names) for name in endog.columns]
        levels = pd.Categorical(endog.iloc[:, 0]).categories
        return [*map(level_name, levels)]

    def mean_model(self, fit: Any, columns: Sequence[str]) -> MeanModel | None:
        return multinomial(len(columns), self._levels(fit.model), reference=0)


def _level(label: Hashable, outcome: Any) -> str:
    """Strip a multinomial level of the outcome's name: ``y[a]`` and ``y=a`` are both ``a``."""
    match = re.fullmatch(rf"{re.escape(str(outcome))}(?:\[(.*)\]|=(.*))", str(label))
    return (match[1] or match[2] or "") if match else str(label)


class Ordered(Classes):
    """OrderedModel."""

    has_intercept = False
    family_arguments = ("distr",)

    def likelihood(self, spec: ModelSpec) -> Likelihood | None:
        given = spec.init_kwds.get("distr", options.default(self.model_class, "__init__", "distr"))
        return ORDINALS.get(choice_name(given), Ordinal(None))

    def endog(self, spec: ModelSpec, sample: CompletedSample) -> pd.DataFrame | pd.Series:
        endog = super().endog(spec, sample)
        if isinstance(endog, pd.DataFrame):
            return endog
        if not endog.cat.ordered and endog.cat.categories.dtype.kind not in "fiub":
            raise SettingError(
                f"The levels {list(endog.cat.categories)} of {endog.name} have no order. Give the "
                "column an ordered categorical dtype."
            )
        return endog.cat.as_ordered()

    def scores(self, model: Any, params: Floats) -> Floats:
        """statsmodels differentiates numerically, which is too rough to differentiate again."""
        k, classes = model.exog.shape[1], model.endog.astype(np.intp)
        low, high = model._bounds(params)
        lower, upper = end_slopes(model.distr.logpdf, low, high, np.log(model.prob(low, high)))
        # A threshold is the first parameter plus the exponentials of the next ones.
        cuts = np.arange(len(params) - k)
        by_cuts = upper[:, None] * (cuts <= classes[:, None]) - lower[:, None] * (
            cuts < classes[:, None]
        )
        by_cuts[:, 1:] *= np.exp(params[k + 1 :])
        return np.hstack([(lower - upper)[:, None] * model.exog, by_cuts])

    def mean_model(self, fit: Any, columns: Sequence[str]) -> MeanModel | None:
        model, k = fit.model, len(columns)
        return cumulative(
            lambda eta: model.distr.sf(-eta),
            lambda eta: model.distr.pdf(-eta),
            lambda params: (
                params[:k],
                -np.asarray(model.transform_threshold_params(params))[1:-1],
            ),
            list(model.labels),
        )
