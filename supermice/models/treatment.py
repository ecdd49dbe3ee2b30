"""The results of statsmodels' ``TreatmentEffect``, which has no formula."""

from typing import Any

import numpy as np

from supermice.models.adapter import WithoutLikelihood
from supermice.models.summaries import FitSummary


class Treatment(WithoutLikelihood):
    """The average treatment effect, and the two potential-outcome means."""

    def summarize(self, fit: Any) -> FitSummary:
        # The first two parameters of the moment conditions are the effect and the untreated mean.
        contrasts = np.array([[1.0, 0.0], [0.0, 1.0], [1.0, 1.0]])
        moments = fit.results_gmm
        group = getattr(fit, "effect_group", "all")
        return FitSummary(
            list(fit.c_names),
            contrasts @ np.asarray(moments.params)[:2],
            contrasts @ np.asarray(moments.cov_params())[:2, :2] @ contrasts.T,
            model_class=type(fit.teff),
            family=fit.method if group == "all" else f"{fit.method}, effect in group {group}",
            outcome=fit.teff.model_pool.endog_names,
            cov_type="robust",
            nobs=float(fit.teff.nobs),
        )
