"""All that is kept of the fit to one completed set."""

import re
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from statsmodels.genmod.families import Family, links

from supermice.arrays import Bools, Floats, Ints
from supermice.exceptions import PoolingError
from supermice.formula import Design, split

NOT_ERRORS = (
    "It must hold variances, not standard errors. Give the fit itself, or its cov_params(), or "
    "square the errors."
)
_COLLINEAR = "The terms are collinear, so some coefficients are not identified."
#: The rule for the df of a fit whose errors are clustered.
BY_CLUSTERS = "clusters - 1"
INTERCEPTS = ("Intercept", "const")


@dataclass(frozen=True, eq=False)
class FitSummary:
    """A fit's estimates and their covariance, with what is needed to pool and describe them."""

    names: list[Hashable]
    params: Floats
    cov: Floats
    dfcom: float = np.inf
    dfcom_rule: str = "large sample"
    # The clusters of the errors, and whether those allow for dependence between times.
    n_clusters: float = np.inf
    serial: bool = False
    # Whether its weights count the cases that a row stands for.
    has_frequencies: bool = False
    # Terms that have fewer complete-data df than the rest.
    fewer_df: Mapping[Hashable, float] = field(default_factory=dict)
    # Variances of random effects: zero is on their boundary, so they get no test.
    variance_terms: tuple[Hashable, ...] = ()
    # The columns of each term of the formula, and each categorical factor's levels.
    terms: Mapping[str, list[str]] = field(default_factory=dict)
    levels: Mapping[str, tuple[Hashable, ...]] = field(default_factory=dict)
    # What each stateful transform has learned, as bytes that are equal when the bases are.
    bases: Mapping[str, bytes] = field(default_factory=dict)
    # The left side of the fit's formula, if that alone is the outcome.
    response: str = ""
    model_class: type | None = None
    family: str = ""
    outcome: Any = None
    # The level whose probability or hazard is modeled, and the level that others are set against.
    event: str = ""
    reference: str = ""
    cov_type: str = "as given"
    # The survey's design in words, if it has one.
    design: str = ""
    # A fit to a bootstrap resample has no covariance of its own.
    resampled: bool = False
    nobs: float = np.nan
    df_model: float = np.nan
    df_resid: float = np.nan
    # Under a penalty df_model is no rank, and differs between the sets.
    penalized: bool = False
    k_constant: int = 0
    # The columns that add up to a constant, in a model with none of the `INTERCEPTS`.
    constant: tuple[str, ...] = ()
    scale: float = 1.0
    rsquared: float = np.nan
    rsquared_adj: float = np.nan
    rsquared_within: float = np.nan
    # What the model made of a panel's rows, if R-squared is not of the rows themselves.
    rsquared_of: str = ""
    converged: bool | None = None
    warnings: tuple[str, ...] = ()

    @property
    def clustered(self) -> bool:
        """Whether its errors have clusters of several rows."""
        return bool(self.n_clusters < np.fmin(self.nobs, np.inf))

    @property
    def has_dependent_rows(self) -> bool:
        """Whether its errors allow for clusters, for nearby times or for a survey's design."""
        return self.clustered or self.serial or self.cov_type == "survey"

    @property
    def outcome_text(self) -> str:
        """The outcome's name or names; empty if it has none."""
        names = self.outcome if isinstance(self.outcome, list) else [self.outcome]
        return ", ".join(str(name) for name in names if name is not None)

    @property
    def outcome_facts(self) -> dict[str, str]:
        """The lines on the outcome above a printed table."""
        facts = {"Dependent variable:": self.outcome_text, "Event:": self.event}
        return {key: text for key, text in facts.items() if text}

    @property
    def model_text(self) -> str:
        """The model's class and family; empty if it has none."""
        return getattr(self.model_class, "__name__", "") + f" ({self.family})" * bool(self.family)

    @property
    def failed(self) -> bool:
        """Whether it is known not to have converged."""
        return self.converged is not None and not self.converged

    @property
    def is_variance(self) -> Bools:
        """Flag the `variance_terms` among the parameters."""
        return np.array([name in self.variance_terms for name in self.names], dtype=bool)

    @property
    def columns(self) -> list[str]:
        """Each parameter's column of the design, in whichever equation it is."""
        return [column_of_name(name) for name in self.names]

    @property
    def term_columns(self) -> Mapping[str, list[str]]:
        """The `terms`, or else those that the names suggest."""
        return self.terms or group_columns(self.columns)

    @property
    def slope_terms(self) -> dict[str, list[str]]:
        """The `term_columns` without the intercept."""
        terms = ((term, own) for term, own in self.term_columns.items() if term not in INTERCEPTS)
        return {term: own for term, own in terms if not self.intercepts.issuperset(own)}

    @property
    def intercepts(self) -> set[str]:
        """The names that a column which is constant by itself may have."""
        return {*INTERCEPTS, *(self.constant if len(self.constant) == 1 else ())}

    @property
    def is_slope(self) -> Bools:
        """Flag the coefficients of the `slope_terms`. Thresholds and dispersions are none."""
        slopes = [column for own in self.slope_terms.values() for column in own]
        return np.isin(self.columns, slopes) & ~self.is_variance

    def positions(self, names: Sequence[Hashable]) -> Ints:
        """Give the place of each of some parameters, or -1 if it has no such one."""
        places = {name: j for j, name in enumerate(self.names)}
        return np.array([places.get(name, -1) for name in names], dtype=np.intp)

    def only(self, names: Sequence[Hashable]) -> "FitSummary":
        """Keep some of the parameters, all of which it has."""
        kept, columns = self.positions(names), set(map(column_of_name, names))
        terms = {term: [c for c in own if c in columns] for term, own in self.terms.items()}
        return replace(
            self,
            names=list(names),
            params=self.params[kept],
            cov=self.cov[np.ix_(kept, kept)],
            terms={term: own for term, own in terms.items() if own},
            levels={},
        )

    def difference(self, other: "FitSummary", *more: str) -> str:
        """Say how another fit differs in its model, or in `more` fields; empty if it does not."""
        for what in ("model_class", "family", "outcome", *more):
            ours, theirs = getattr(self, what), getattr(other, what)
            if ours != theirs and str(ours) != str(theirs):  # NaN equals NaN.
                return f"their {what.replace('_', ' ')} is {ours!r} and {theirs!r}"
        return ""


def by_level(outcome: Hashable, levels: Sequence[Hashable], terms: Sequence[str]) -> dict[str, Any]:
    """Name a multinomial model's parameters, level after level. The first is the reference."""
    names = [(str(level), term) for level in levels[1:] for term in terms]
    return {"names": names, "reference": f"{outcome} = {levels[0]}"}


def column_of_name(name: Hashable) -> str:
    """Give a parameter's column. A multinomial model names each by its level and its column."""
    return str(name[-1] if isinstance(name, tuple) else name)


def flat(params: Any) -> Floats:
    """Give a fit's parameters in a row, equation after equation."""
    return np.array(params, dtype=float).ravel(order="F")


def shaped(params: Floats, fit: Any) -> Floats:
    """Give `flat` parameters the shape of a fit's own."""
    return params.reshape(np.shape(fit.params), order="F")


def summarize_pair(estimates: Any, covariance: Any) -> FitSummary:
    """Read estimates with their covariance matrix, or with their variances."""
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
    return FitSummary(names, params, cov)


def is_pair(result: Any) -> bool:
    """Say whether something can be estimates and their covariance."""
    return isinstance(result, tuple | list) and len(result) == 2


def is_estimates(result: Any) -> bool:
    """Say whether a function gave estimates alone: numbers, in a dict, a Series or an array."""
    if isinstance(result, list):
        return all(isinstance(each, Real) for each in result)
    return isinstance(result, Real | Mapping | pd.Series | np.ndarray)


def summarize_estimates(estimates: Any) -> FitSummary:
    """Read estimates that have no covariance."""
    if np.ndim(estimates) == 0 and not isinstance(estimates, Mapping):
        estimates = {"estimate": float(estimates)}
    return summarize_pair(estimates, np.zeros(len(estimates)))


def clustered_df(clusters: float, dfcom: float, rule: str = "residual") -> dict[str, Any]:
    """Give the complete-data df under clustered errors: at most `dfcom`, those without clusters."""
    if dfcom < clusters - 1:
        return {"dfcom": float(dfcom), "dfcom_rule": rule, "n_clusters": clusters}
    return {"dfcom": clusters - 1.0, "dfcom_rule": BY_CLUSTERS, "n_clusters": clusters}


def residual_df(fit: Any) -> dict[str, Any]:
    """Give the complete-data df of a fit that follows statsmodels' names."""
    if getattr(fit, "df_resid_inference", None) is not None:
        return clustered_df(fit.df_resid_inference + 1, fit.df_resid)
    if not np.isfinite(getattr(fit, "df_resid", np.nan)):
        return {}
    # With df_correction=False a fit keeps its residual df, and its errors are still clustered.
    clusters = clusters_in(fit)
    count = np.inf if clusters is None else count_clusters(clusters)
    return clustered_df(np.inf, fit.df_resid) | {"n_clusters": count}


def clusters_in(fit: Any) -> Any:
    """Give the labels by which a fit of statsmodels clusters its errors, or None."""
    given = getattr(fit, "cov_kwds", None) or {}
    if given.get("groups") is None and str(getattr(fit, "cov_type", "")).lower() == "hac-panel":
        time = np.asarray(given["time"])
        return np.cumsum(np.r_[True, time[1:] < time[:-1]])  # Each unit's time starts anew.
    return given.get("groups")


def count_clusters(labels: Any) -> int:
    """Count the clusters of some rows; with two ways of clustering, the fewer."""
    return min(own.nunique() for own in ways_of(labels))


def ways_of(labels: Any) -> list[pd.Series]:
    """Give each column of some labels, of which there may be none."""
    return [] if labels is None else [own for _, own in pd.DataFrame(np.asarray(labels)).items()]


def group_columns(
    columns: Iterable[Hashable], levels: str = r"(\[[^\[\]]*\])+(?=:|$)"
) -> dict[str, list[str]]:
    """Tell the terms from the columns' names, where there is no design: ``g[T.b]`` is of ``g``."""
    terms: dict[str, list[str]] = {}
    for column in map(str, columns):
        terms.setdefault(re.sub(levels, "", column), []).append(column)
    return terms


def describe_design(design: Design | None) -> dict[str, Any]:
    """Give the terms, levels and bases of a design; nothing if the model has none."""
    if design is None:
        return {}
    return {
        "terms": {term.name: list(term.column_names) for term in design.terms},
        "levels": {f.label: tuple(f.levels) for f in design.factors if f.levels is not None},
        "bases": {f.label: basis for f in design.factors if (basis := f.basis)},
    }


def with_constant(summary: FitSummary, regressors: Callable[[], pd.DataFrame]) -> FitSummary:
    """Find the term that stands for an intercept: a column of ones, or all a factor's levels."""
    if {*INTERCEPTS} & {*summary.columns}:
        return summary
    matrix = regressors()
    for own in (own for own in summary.term_columns.values() if {*own} <= {*matrix.columns}):
        sums = matrix[own].to_numpy(dtype=float).sum(axis=1)
        if np.ptp(sums) < 1e-9 * abs(sums[0]):
            return replace(summary, constant=tuple(own), k_constant=1)
    return summary


def choice_name(choice: Any) -> str:
    """Put in words a family, a link or a distribution, or give the name that chose it.

    A family's dispersion is left out: each set may have its own estimate of it.
    """
    if isinstance(choice, str):
        return choice
    name = type(choice).__name__
    if isinstance(choice, Family):
        return f"{name}, {choice_name(choice.link)}"
    if type(choice) is links.Power:
        return f"{name} {choice.power:g}"
    if type(choice) is links.CDFLink:
        return choice_name(choice.dbn)
    return {"norm_gen": "probit", "logistic_gen": "logit"}.get(name, name.removesuffix("_gen"))


def response_of(model: Any) -> str:
    """Give the left side of the formula from which a model was made, if it was."""
    formula = getattr(model, "formula", None)
    return split(formula, "~")[0].strip() if isinstance(formula, str) and "~" in formula else ""


def collinearity(model: Any) -> tuple[str, ...]:
    """Give the warning for a model whose terms a generalized inverse has to fit, if they are so."""
    rank = getattr(model, "rank", None) or model.df_model + 1
    return (_COLLINEAR,) if rank < model.exog.shape[1] else ()
