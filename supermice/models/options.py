"""Refuse by name the arguments that a model would accept and then pass over."""

import difflib
import inspect
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

from supermice.exceptions import SettingError, unknown
from supermice.models.arguments import PER_ROW, WEIGHTS

#: What init_kwds may hold for MICE itself. No row is ever missing, so `missing` has no use.
OURS = frozenset({"subset", "missing", "eval_env"})
COVARIANCE = frozenset({"cov_type", "cov_kwds", "use_t"})
#: The options of statsmodels' optimizers, which most ``fit`` methods take as ``**kwargs``.
OPTIMIZER = frozenset(
    {"start_params", "method", "maxiter", "full_output", "disp", "fargs", "callback", "retall"}
    | {"skip_hessian", "warn_convergence", "tol", "xtol", "ftol", "gtol", "pgtol", "avextol"}
    | {"maxfun", "norm", "epsilon", "m", "factr", "approx_grad", "bounds", "constraints"}
    | {"ridge_factor", "start_direc", "min_method", "niter", "niter_success", "T", "stepsize"}
    | {"interval", "minimizer", "seed", "rng", "optim_hessian", "atol", "rtol", "tol_criterion"}
    | {"wls_method", "attach_wls", "cov_params_func"}
)
#: The covariance estimators of statsmodels that read each row-wise entry of cov_kwds.
_READ_BY = {
    "groups": ("cluster", "cluster-crv3", "cluster-jk", "hac-panel", "nw-panel"),
    "time": ("hac-groupsum", "nw-groupsum", "hac-panel", "nw-panel"),
}
_ADVICE = {
    **dict.fromkeys(WEIGHTS, "Weights need WLS or GEE, or GLM's var_weights or freq_weights."),
    "offset": "For a linear model, subtract the offset from the outcome.",
    "groups": 'For clustered errors give fit_kwds={"cov_type": "cluster", "cov_kwds": '
    '{"groups": column}}.',
}
_ADVICE |= dict.fromkeys(["clusters", "cluster"], _ADVICE["groups"])


def parameters(function: Callable[..., Any]) -> set[str]:
    """Name the arguments that a function lists, but for the data."""
    listed = inspect.signature(function).parameters.values()
    names = {p.name for p in listed if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)}
    return names - {"self", "endog", "exog", "formula", "data"}


def default(cls: Any, method: str, key: str) -> Any:
    """Give an argument's default in a method, or in the nearest inherited one that lists it."""
    methods = (vars(each).get(method) for each in getattr(cls, "__mro__", ()))
    listed = (inspect.signature(own).parameters.get(key) for own in methods if callable(own))
    return next((own.default for own in listed if own and own.default is not own.empty), None)


def takes_any(function: Callable[..., Any]) -> bool:
    """Say whether a function has ``**kwargs``."""
    return inspect.getfullargspec(function).varkw is not None


def refuse_ignored(
    model: str,
    given: Sequence[Mapping[str, Any]],
    used: Sequence[Collection[str]],
    advice: Mapping[str, str],
) -> None:
    """Refuse what is `given` and not `used`. Both are pairs: for the model, and for its fit."""
    places = "init_kwds", "fit_kwds"
    for place, other, own, taken, elsewhere in zip(
        places, places[::-1], given, used, used[::-1], strict=True
    ):
        for key in [key for key, value in own.items() if key not in taken and value is not None]:
            if key in elsewhere:
                raise SettingError(
                    f"{key} belongs in {other}. In {place}, {model} would ignore it."
                )
            hint = {**_ADVICE, **advice}.get(key)
            if hint is None and key not in PER_ROW and difflib.get_close_matches(key, list(taken)):
                raise unknown(f"argument of {model} in {place}", key, sorted(taken))
            raise SettingError(
                f"{model} ignores {[key]} in {place}. {hint or f'It takes {sorted(taken)}.'}"
            )


def check_covariance(fit_kwds: Mapping[str, Any]) -> None:
    """Refuse clusters that statsmodels' covariance estimator would not read, or would lack."""
    cov_type, cov_kwds = fit_kwds.get("cov_type"), fit_kwds.get("cov_kwds") or {}
    if cov_kwds and cov_type in (None, "nonrobust"):
        raise SettingError('cov_kwds has no effect without a cov_type, such as "cluster".')
    reads = [key for key, types in _READ_BY.items() if str(cov_type).lower() in types]
    if reads and cov_kwds.keys().isdisjoint(reads):
        raise SettingError(
            f'cov_type="{cov_type}" needs "cov_kwds": {{"{reads[0]}": column}} beside it.'
        )
    for key in sorted(cov_kwds.keys() & PER_ROW):
        if str(cov_type).lower() not in _READ_BY.get(key, ()):
            hint = f" It is read by {list(_READ_BY[key])}." if key in _READ_BY else ""
            raise SettingError(f"cov_type={cov_type!r} ignores {[key]} in cov_kwds.{hint}")
