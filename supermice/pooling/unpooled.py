"""The attributes of ordinary results that have no pooled meaning."""

from typing import Any

from supermice.exceptions import PoolingError


class NotPooledError(PoolingError, AttributeError):
    """An attribute of ordinary results that pooled results do not have."""


def _not_pooled(name: str, why: str) -> Any:
    def refuse(self: object) -> None:
        raise NotPooledError(f"{name} has no pooled meaning: {why}.")

    return property(refuse, doc=f"Not available: {why}.")


_NO_LIKELIHOOD = "each completed set has its own likelihood. Test nested models with compare()"
_NO_RESIDUALS = "each completed set has its own residuals. Take them from a fit in results_list"


class Unpooled:
    """Says what to use in the place of each."""

    llf = _not_pooled("llf", _NO_LIKELIHOOD)
    llnull = _not_pooled("llnull", _NO_LIKELIHOOD)
    llr = _not_pooled("llr", _NO_LIKELIHOOD)
    llr_pvalue = _not_pooled("llr_pvalue", _NO_LIKELIHOOD)
    deviance = _not_pooled("deviance", _NO_LIKELIHOOD)
    aic = _not_pooled("aic", _NO_LIKELIHOOD)
    bic = _not_pooled("bic", _NO_LIKELIHOOD)
    resid = _not_pooled("resid", _NO_RESIDUALS)
    ssr = _not_pooled("ssr", _NO_RESIDUALS)
    get_influence = _not_pooled("get_influence", _NO_RESIDUALS)
    compare_f_test = _not_pooled("compare_f_test", "it needs one sum of squares. Use compare()")
    compare_lr_test = _not_pooled("compare_lr_test", _NO_LIKELIHOOD)
    get_robustcov_results = _not_pooled(
        "get_robustcov_results",
        'each set needs its own covariance. Give fit_kwds={"cov_type": ...} to MICE',
    )

    def initialize(self, model: Any, params: Any, **kwargs: Any) -> None:
        """Refuse: pooled estimates cannot be replaced without their variances."""
        raise PoolingError("Pooled results cannot take new estimates. Make new ones with pool().")
