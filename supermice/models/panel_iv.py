"""The instrumental-variable and panel models of linearmodels, which reads formulas itself."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import compress
from typing import Any, ClassVar, NamedTuple

import numpy as np
import pandas as pd
from statsmodels.genmod.families import links

from supermice.arrays import Floats
from supermice.exceptions import PoolingError, SettingError
from supermice.formula import Design, plain, split
from supermice.models import options
from supermice.models.adapter import CompletedSample, OwnParser
from supermice.models.arguments import ArgumentReader, cluster_codes, column
from supermice.models.first_stage import split_first_stage
from supermice.models.means import MeanModel, single_index
from supermice.models.spec import ModelSpec
from supermice.models.summaries import (
    FitSummary,
    clustered_df,
    count_clusters,
    response_of,
    summarize_pair,
    ways_of,
    with_constant,
)

_CLUSTERS = 'For clustered errors give fit_kwds={"cov_type": "clustered", "clusters": column}.'
_PANEL_EFFECTS = ("EntityEffects", "FixedEffects", "TimeEffects")


class _Estimator(NamedTuple):
    """What a panel model does whatever its formula says.

    Attributes
    ----------
    rows : str
        Those to which its own R-squared refers.
    entity_effects : {"", "fixed", "random"}
    by_time : bool
        Whether its errors rest on the times, as clusters.
    """

    rows: str = ""
    entity_effects: str = ""
    by_time: bool = False


_ESTIMATORS = {
    "RandomEffects": _Estimator("quasi-demeaned", "random"),
    "BetweenOLS": _Estimator("between"),
    "FirstDifferenceOLS": _Estimator("first differences", "fixed"),
    "FamaMacBeth": _Estimator(by_time=True),
}


class LinearModels(OwnParser):
    """Any model of linearmodels."""

    serial_covariances = ("KernelCovariance", "DriscollKraay", "ACCovariance")
    fit_options = frozenset({"clusters", "kernel", "bandwidth"})
    advice: ClassVar[Mapping[str, str]] = dict.fromkeys(["groups", "cov_kwds"], _CLUSTERS)

    @property
    def shares_design(self) -> bool:
        return True

    def accepted(self) -> tuple[set[str], set[str]]:
        build, fit = self.model_class.from_formula, self.model_class.fit
        init = options.parameters(build) | options.OURS | self.unlisted
        if options.takes_any(build):  # The options of a GMM weighting matrix
            init |= {"center", "debiased", "optimal_bw", *LinearModels.fit_options}
        return init, options.parameters(fit) | (
            self.fit_options if options.takes_any(fit) else set()
        )

    def check(self, init_kwds: Mapping[str, Any], fit_kwds: Mapping[str, Any]) -> None:
        options.refuse_ignored(self.name, (init_kwds, fit_kwds), self.accepted(), self.advice)
        cov_type = str(
            fit_kwds.get("cov_type") or options.default(self.model_class, "fit", "cov_type")
        )
        for key in ("clusters", "cluster_entity", "cluster_time"):
            given = fit_kwds.get(key) is not None and fit_kwds[key] is not False
            if given and not self.is_clustered(cov_type):
                raise SettingError(f"cov_type={cov_type!r} ignores {[key]}. {_CLUSTERS}")

    def estimators(self) -> Mapping[str, type]:
        """Give linearmodels' covariance estimators by all their names."""
        from linearmodels.iv.model import COVARIANCE_ESTIMATORS

        return COVARIANCE_ESTIMATORS

    def covariance_name(self, name: str) -> str:
        known = {key.lower(): own.__name__ for key, own in self.estimators().items()}
        return known.get(name.lower(), name)

    def fitted_covariance(self, fit: Any, summary: FitSummary) -> str:
        own = _panel_covariance(fit)
        if "kernel" in summary.cov_type:  # Fama and MacBeth's estimator has one class for both.
            return self.covariance_name("kernel")
        return self.covariance_name(summary.cov_type) if own is None else type(own).__name__

    def is_clustered(self, name: str) -> bool:
        """Say whether a covariance of this name takes clusters."""
        return self.covariance_name(name) == "ClusteredCovariance"

    def is_alike(self, name: str, other: str) -> bool:
        """Say whether two names of a covariance or a weighting matrix mean one estimator."""
        return self.covariance_name(name) == self.covariance_name(other)

    def regressors(self, model: Any) -> pd.DataFrame:
        return model.exog.pandas

    def index(self, sample: CompletedSample, init: dict[str, Any]) -> pd.Index:
        """Give the index that the model needs."""
        return pd.RangeIndex(len(sample.index))

    def fit(self, spec: ModelSpec, sample: CompletedSample) -> Any:
        frame, (init, fit) = self.frame(spec, sample), sample.arguments()
        frame = frame.set_axis(self.index(sample, init))
        for kwds in init, fit:
            for key, value in kwds.items():
                if isinstance(value, pd.Series | pd.DataFrame):
                    kwds[key] = value.set_axis(frame.index)
            if kwds.get("clusters") is not None:
                kwds["clusters"] = cluster_codes(kwds["clusters"])
        # linearmodels looks for a formula's other names in the frame that calls it.
        scope = {**spec.names, "_call": (self.model_class.from_formula, spec.formula, frame, init)}
        return eval("_call[0](_call[1], _call[2], **_call[3])", scope).fit(**fit)

    def summarize(self, fit: Any) -> FitSummary:
        summary = replace(summarize_pair(fit.params, fit.cov), model_class=type(fit.model))
        if not hasattr(fit.model, "dependent"):
            return summary
        clusters = _clusters_in(fit)
        if fit.model.has_constant:
            summary = with_constant(summary, lambda: self.regressors(fit.model))
        return replace(
            summary,
            **clustered_df(np.inf if clusters is None else count_clusters(clusters), fit.df_resid),
            response=response_of(fit.model),
            outcome=self.dependent(fit.model).columns[0],
            cov_type=getattr(fit, "cov_type", None) or fit._cov_type.lower(),
            nobs=float(fit.nobs),
            df_model=float(fit.df_model),
            df_resid=float(fit.df_resid),
            k_constant=int(fit.model.has_constant),
            scale=float(fit.s2),
            rsquared=float(fit.rsquared),
            rsquared_adj=float(getattr(fit, "rsquared_adj", np.nan)),
        )

    def add_table_names(self, fit: Any) -> None:
        own = self.summarize(fit)
        fit.bse, fit.tvalues = fit.std_errors, fit.tstats
        fit.model.endog_names, fit.model.exog_names = own.outcome, own.names

    def factors(self, fit: Any) -> list[Any]:
        return ways_of(_clusters_in(fit))

    def kept_columns(self, fit: Any) -> pd.DataFrame:
        return pd.concat([self.dependent(fit.model), self.regressors(fit.model)], axis=1)

    def dependent(self, model: Any) -> pd.DataFrame:
        """Give the outcome, as one column."""
        own = model.dependent
        return own.pandas if hasattr(own, "pandas") else own.dataframe

    def design(self, model: Any) -> Design | None:
        return None

    def estimates(self, fit: Any) -> tuple[Floats, Floats]:
        return fit.params.to_numpy(), fit.cov.to_numpy()

    def weights(self, model: Any) -> Floats | float:
        return np.ravel(model.weights.ndarray)

    def predict(
        self, fit: Any, params: Floats, matrix: pd.DataFrame | None, options: Mapping[str, Any]
    ) -> Floats:
        """Give the linear index, without panel effects, as linearmodels' own predict does."""
        terms = fit.params.index
        matrix = self.regressors(fit.model) if matrix is None else matrix
        if matrix.columns.equals(pd.RangeIndex(len(terms))):
            matrix = matrix.set_axis(terms, axis=1)
        if lacking := [term for term in terms if term not in matrix]:
            raise SettingError(f"The rows need a column for each term, and lack {lacking}.")
        return matrix[terms].to_numpy(dtype=float) @ params

    def mean_model(self, fit: Any, columns: Sequence[str]) -> MeanModel | None:
        positions = fit.params.index.get_indexer(columns)
        return None if (positions < 0).any() else single_index(links.Identity(), positions)


class InstrumentalVariables(LinearModels):
    """IV2SLS, IVLIML, IVGMM and IVGMMCUE."""

    fit_options = LinearModels.fit_options | {"kappa", "center", "optimal_bw"}

    def split_terms(self, terms: str) -> dict[str, str]:
        return split_first_stage(["0", *split(terms, "+")])

    def regressors(self, model: Any) -> pd.DataFrame:
        return pd.concat([model.exog.pandas, model.endog.pandas], axis=1)

    def control_function(self, fit: Any) -> Any:
        """Regress the outcome on its terms and, last, on the residuals of the first stage."""
        from linearmodels import IV2SLS

        model, stages = fit.model, fit.first_stage.individual
        residuals = pd.DataFrame(
            {f"residual of {n}": s.resids.to_numpy() for n, s in stages.items()},
            model.dependent.pandas.index,
        )
        exog = pd.concat([self.regressors(model), residuals], axis=1)
        augmented = IV2SLS(model.dependent, exog, None, None, weights=model.weights)
        shared = {k: v for k, v in fit.cov_config.items() if k in LinearModels.fit_options}
        return augmented.fit(cov_type=fit.cov_type, debiased=fit.debiased, **shared)


class Panel(LinearModels):
    """PanelOLS, RandomEffects and the other models of entities and times."""

    unlisted = frozenset({"index"})
    fit_options = LinearModels.fit_options | {"cluster_entity", "cluster_time", "group_debias"}

    def estimators(self) -> Mapping[str, type]:
        from linearmodels.panel.covariance import CovarianceManager

        return CovarianceManager.COVARIANCE_ESTIMATORS

    @property
    def _estimator(self) -> _Estimator:
        names = (own.__name__ for own in self.model_class.__mro__)
        return next((_ESTIMATORS[name] for name in names if name in _ESTIMATORS), _Estimator())

    def split_terms(self, terms: str) -> dict[str, str]:
        kept = (part for part in split(terms, "+") if part not in _PANEL_EFFECTS)
        return {"predictors": " + ".join(["0", *kept])}

    def add_roles(self, spec: ModelSpec, reader: ArgumentReader) -> ModelSpec:
        index, parts = reader.frame.index, spec.arguments.get("index")
        if parts is None:
            parts = tuple(
                reader.given(f"index.{j}", pd.Series(index.get_level_values(j)))
                if name is None or name in reader.frame.columns
                else column(name)
                for j, name in enumerate(index.names)
            )
        if len(parts) != 2:
            raise SettingError(
                f"{self.name} needs each row's entity and time. Index the data by "
                'them, or give init_kwds={"index": ["entity", "time"]}.'
            )
        groups = (parts[0], *(each for each in spec.groups if each.code != parts[0].code))
        arguments = {**spec.arguments, "index": parts}
        by_time = spec.fit_kwds.get("cluster_time") or self._estimator.by_time
        asked = spec.fit_kwds.get("cluster_entity"), by_time
        clusters = (*spec.clusters, *compress(parts, asked))
        spec = replace(spec, arguments=arguments, groups=groups, clusters=clusters, time=parts[1])
        terms = split(self.split_formula(spec.formula)[1], "+")
        entity, fixed, time = (name in terms for name in _PANEL_EFFECTS)
        entity |= fixed or bool(self._estimator.entity_effects)
        effects = *compress(parts, [entity, time]), *arguments.get("other_effects", ())
        return replace(spec, fixed_effects=effects)

    def index(self, sample: CompletedSample, init: dict[str, Any]) -> pd.Index:
        return pd.MultiIndex.from_arrays([plain(level) for _, level in init.pop("index").items()])

    def summarize(self, fit: Any) -> FitSummary:
        effects = "effects removed" * bool(self.absorbed(fit.model))
        rows = self._estimator.rows or effects
        summary = super().summarize(fit)
        if self._estimator.by_time or self._estimator.entity_effects == "random":
            count = (fit.time_info if self._estimator.by_time else fit.entity_info)["total"]
            summary = replace(summary, n_clusters=min(summary.n_clusters, count))
        return replace(summary, rsquared_within=fit.rsquared_within, rsquared_of=rows)

    def regressors(self, model: Any) -> pd.DataFrame:
        return model.exog.dataframe

    def factors(self, fit: Any) -> list[Any]:
        entity = self.regressors(fit.model).index.get_level_values(0)
        return [entity, *self.absorbed(fit.model), *super().factors(fit)]

    def absorbed(self, model: Any) -> list[pd.Index]:
        entity = getattr(model, "entity_effects", self._estimator.entity_effects == "fixed")
        levels = compress(range(2), [entity, getattr(model, "time_effects", False)])
        effects = [self.regressors(model).index.get_level_values(level) for level in levels]
        if getattr(model, "other_effects", False):  # Their labels have no public name.
            effects += map(pd.Index, model._other_effect_cats.values2d.T)
        return effects

    def weights(self, model: Any) -> Floats | float:
        return np.ravel(model.weights.values2d)


def _panel_covariance(fit: Any) -> Any:
    """Give the estimator behind a panel fit's ``cov``, the only trace of its clusters."""
    return getattr(getattr(fit, "_deferred_cov", None), "__self__", None)


def _clusters_in(fit: Any) -> Any:
    """Give the labels by which a fit clusters its errors, or None."""
    if hasattr(fit, "cov_config"):
        clusters = fit.cov_config.get("clusters")
    else:
        clusters = getattr(_panel_covariance(fit), "_clusters", None)
        if clusters is None and fit._cov_type.lower().startswith("cluster"):
            raise PoolingError("This release of linearmodels does not show a fit's clusters.")
    return clusters
