"""What a family of models must tell, and the answers that hold for any model of statsmodels."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar, Protocol

import numpy as np
import pandas as pd
import statsmodels.formula
from statsmodels.base.model import Results
from statsmodels.genmod.families import Binomial, links

from supermice.arrays import Floats
from supermice.exceptions import PoolingError, SettingError, unknown
from supermice.formula import Design, Engine, FixedFormula, Formula, read_design, split, variables
from supermice.models import options
from supermice.models.arguments import WEIGHTS, ArgumentReader, unlabeled
from supermice.models.likelihoods import Continuous, Generalized, Instrumented, Likelihood
from supermice.models.means import MeanModel
from supermice.models.spec import ModelSpec, Response
from supermice.models.summaries import (
    FitSummary,
    choice_name,
    clusters_in,
    collinearity,
    describe_design,
    flat,
    residual_df,
    response_of,
    shaped,
    summarize_pair,
    ways_of,
    with_constant,
)
from supermice.survey import equations
from supermice.survey.estimation import WeightedStatistic


class CompletedSample(Protocol):
    """One completed set, as an adapter builds a model from it."""

    @property
    def index(self) -> pd.Index:
        """The labels of the rows that are analyzed."""

    def frame(self, columns: Sequence[Hashable]) -> pd.DataFrame:
        """Give some columns in plain dtypes."""

    def design(self, formula: Formula) -> Design:
        """Give one of the spec's formulas, with the basis that all the sets share."""

    def matrix(self, formula: Formula) -> pd.DataFrame:
        """Code the rows by that design, or refuse if a cell is undefined."""

    def check(self, formula: Formula, *, own_basis: bool) -> None:
        """Refuse what a model that reads the formula itself would get wrong."""

    def arguments(self) -> tuple[dict[str, Any], dict[str, Any]]:
        """Give the arguments of the model and of its fit, with values in the place of names."""


@dataclass(frozen=True)
class Adapter:
    """All that is particular to a family of models. This base knows no likelihood.

    Attributes
    ----------
    model_class : type
    is_known : bool
        False for a class that only inherits from one that the adapter was written for.
    own_formula : bool
        Whether it has a ``from_formula`` that the adapter was not written for.
    """

    model_class: Any
    is_known: bool = False
    own_formula: bool = False

    #: What the model uses although its constructor does not list it, and the reverse.
    unlisted: ClassVar[frozenset[str]] = frozenset()
    ignored: ClassVar[frozenset[str]] = frozenset()
    #: What its fit uses of ``**kwargs``.
    fit_options: ClassVar[frozenset[str]] = options.OPTIMIZER | options.COVARIANCE
    #: The values that cov_type may have, if they are not the usual ones.
    cov_types: ClassVar[tuple[str, ...]] = ()
    #: The covariances that allow for autocorrelation.
    serial_covariances: ClassVar[tuple[str, ...]] = ("hac", "hac-groupsum")
    #: The arguments that choose its likelihood. Its models keep them under the same names.
    #: Fits that differ in them are neither pooled nor compared.
    family_arguments: ClassVar[tuple[str, ...]] = ()
    #: The arguments that weigh a row, each with the power of it that is the weight.
    weight_arguments: ClassVar[Mapping[str, int]] = dict.fromkeys(WEIGHTS, 1)
    #: Whether it fits collinear terms, by a generalized inverse.
    fits_collinear: ClassVar[bool] = False
    #: What to do instead of giving an argument that is refused.
    advice: ClassVar[Mapping[str, str]] = {}
    #: The arguments that are formulas.
    formula_arguments: ClassVar[tuple[str, ...]] = ()
    #: False where thresholds, a baseline or the groups take the intercept's place.
    has_intercept: ClassVar[bool] = True
    #: Whether `equations` can weigh its rows.
    takes_survey: ClassVar[bool] = False

    @property
    def name(self) -> str:
        return str(self.model_class.__name__)

    # The roles

    def engine(self) -> Engine:
        """Name the language of the formula."""
        return statsmodels.formula.options.formula_engine

    def split_formula(self, formula: str) -> tuple[str, str]:
        """Give the outcome, and all that follows it."""
        outcome, *terms = split(formula, "~")
        if not outcome or not terms:
            raise SettingError(f'The formula {formula!r} has no outcome; write "y ~ x".')
        if len(terms) > 1:
            raise SettingError(f"The formula {formula!r} has more than one ~ outside brackets.")
        return outcome, terms[0]

    def split_terms(self, terms: str) -> dict[str, str]:
        """Split the right of the formula into the spec's formulas."""
        return {"predictors": terms}

    def accepted(self) -> tuple[set[str], set[str]]:
        """Name the arguments that the model and its fit make use of."""
        init, fit = {"hasconst", "check_rank", "drop_cols"}, set[str]()
        for cls in self.model_class.__mro__:
            init |= options.parameters(cls.__init__)
            fit |= options.parameters(getattr(cls, "fit", self.model_class.fit))
            if cls.__module__.startswith("statsmodels."):
                break
        if self.own_formula:
            init |= options.parameters(self.model_class.from_formula)
        if options.takes_any(self.model_class.fit):
            fit |= self.fit_options
        return (init | self.unlisted | options.OURS) - self.ignored, fit

    @property
    def shares_design(self) -> bool:
        """Whether its coefficients are those of the design that the sets share."""
        return not self.own_formula

    def dropped(self, spec: ModelSpec) -> list[str]:
        """Name the terms of the formula that get no columns."""
        if self.own_formula:
            return []
        return [*(spec.init_kwds.get("drop_cols") or ()), *["Intercept"] * (not self.has_intercept)]

    def check(self, init_kwds: Mapping[str, Any], fit_kwds: Mapping[str, Any]) -> None:
        """Refuse the arguments that would be passed over."""
        if self.cov_types and fit_kwds.get("cov_type", self.cov_types[0]) not in self.cov_types:
            raise unknown(f"cov_type of {self.name}", fit_kwds["cov_type"], self.cov_types)
        options.check_covariance(fit_kwds)
        if type(self) is Adapter and not self.model_class.__module__.startswith("statsmodels."):
            return  # A user's own model may read anything from **kwargs.
        options.refuse_ignored(self.name, (init_kwds, fit_kwds), self.accepted(), self.advice)

    def likelihood(self, spec: ModelSpec) -> Likelihood | None:
        """State the distribution of the outcome given the terms, if it is known."""
        return None

    def with_likelihood(self, spec: ModelSpec, frame: pd.DataFrame) -> ModelSpec:
        """Add the likelihood. A subclass of a known model may have another."""
        own = self.likelihood(spec) if self.is_known else None
        is_rate = (
            spec.offset and isinstance(own, Generalized) and not isinstance(own.family, Binomial)
        )
        is_timed = bool(is_rate) and spec.has_two_outcomes(frame)
        return replace(spec, likelihood=own, is_timed=is_timed)

    def is_serial(self, spec: ModelSpec) -> bool:
        """Say whether an analysis asks for autocorrelated errors."""
        return self.covariance_name(str(spec.fit_kwds.get("cov_type"))) in self.serial_covariances

    def fixed_to_rows(self, spec: ModelSpec) -> str | None:
        """Name an argument that suits only the sample's own rows, in their order."""
        return None

    def covariance_name(self, name: str) -> str:
        """Spell a ``cov_type`` as `serial_covariances` does."""
        return name.lower()

    def fitted_covariance(self, fit: Any, summary: FitSummary) -> str:
        """Give the `covariance_name` of a fit."""
        return self.covariance_name(summary.cov_type)

    def add_roles(self, spec: ModelSpec, reader: ArgumentReader) -> ModelSpec:
        """Add the roles that are particular to the family, and check them against the frame."""
        return spec

    # The fit to one set

    def fit(self, spec: ModelSpec, sample: CompletedSample) -> Any:
        """Build the model and fit it."""
        init, fit = (
            {key: unlabeled(key, value) for key, value in kwds.items()}
            for kwds in sample.arguments()
        )
        quiet = {"disp": False} if "disp" in options.parameters(self.model_class.fit) else {}
        result = self.optimize(self.build(spec, sample, init), quiet | fit)
        asked = fit.get("cov_type", "nonrobust")
        if asked != "nonrobust" and getattr(result, "cov_type", "nonrobust") == "nonrobust":
            raise SettingError(
                f"{self.name} ignores cov_type={asked!r}. See the options of its fit()."
            )
        return result

    def build(self, spec: ModelSpec, sample: CompletedSample, init: dict[str, Any]) -> Any:
        """Do what ``from_formula`` does, with the basis that all the sets share."""
        design = sample.design(spec.predictors)
        formula = spec.formula
        if spec.engine == "patsy":
            formula = FixedFormula.of(formula, sample.design(spec.outcome), design)
        if self.own_formula:
            for side in spec.outcome, spec.predictors:
                sample.check(side, own_basis=spec.engine != "patsy")
            frame = sample.frame(spec.variables).reset_index(drop=True)
            return self.model_class.from_formula(formula, data=frame, eval_env=spec.names, **init)
        endog, exog = self.endog(spec, sample), sample.matrix(spec.predictors)
        init.pop("drop_cols", None)
        init = self.constructor_arguments(spec, sample, init)
        model = self.model_class(endog, exog, formula=formula, model_spec=design.info, **init)
        model.formula = formula
        return model

    def constructor_arguments(
        self, spec: ModelSpec, sample: CompletedSample, init: dict[str, Any]
    ) -> dict[str, Any]:
        """Turn the arguments of ``from_formula`` into those of the constructor."""
        return init

    def endog(self, spec: ModelSpec, sample: CompletedSample) -> pd.DataFrame | pd.Series:
        """Give the outcome as the constructor takes it."""
        response, matrix = Response(sample.design(spec.outcome)), sample.matrix(spec.outcome)
        label = response.design.factors[0].label
        if response.levels is None:
            if matrix.shape[1] > (getattr(self.model_class, "_formula_max_endog", 1) or np.inf):
                raise SettingError(f"{self.name} takes one outcome, not {list(matrix.columns)}.")
            return matrix
        levels = list(response.levels)
        if response.is_flag:
            return matrix.iloc[:, [response.event_column]].set_axis([label], axis=1)
        raise SettingError(
            f"{self.name} needs a numeric outcome, and {label} has the levels {levels}. "
            f"Say which is 1, as in I({label} == {levels[-1]!r})."
        )

    def optimize(self, model: Any, fit_kwds: dict[str, Any]) -> Any:
        """Call the model's ``fit``."""
        return model.fit(**fit_kwds)

    def attach(self, fit: Any, frame: pd.DataFrame) -> None:
        """Leave the rows with the fit, as ``from_formula`` does. Unpickling needs them."""
        fit.model.data.frame = frame

    def add_table_names(self, fit: Any) -> None:
        """Give a fit the attributes that statsmodels' ``summary_col`` reads."""

    def equations(self, fit: Any) -> WeightedStatistic:
        """Give a fit's estimating equations, for any weights of its rows."""
        params, cov = self.estimates(fit)
        return equations.ScoreEquations(
            params, partial(self.scores, fit.model), np.sqrt(cov.diagonal())
        )

    def scores(self, model: Any, params: Floats) -> Floats:
        """Give the slopes of each row's log likelihood."""
        return model.score_obs(params)

    # What is read from a fit

    def summarize(self, fit: Any) -> FitSummary:
        """Read what pooling needs."""
        if not (hasattr(fit, "params") and hasattr(fit, "cov_params")):
            raise PoolingError(
                f"Cannot pool a {type(fit).__name__}. Give the result of a model's fit(), with "
                "params and cov_params(), or a pair of estimates and their covariance."
            )
        # Inside its wrapper, a fit gives arrays and spends no time on labels.
        fit = getattr(fit, "_results", fit)
        if not isinstance(fit, Results):
            summary = summarize_pair(fit.params, fit.cov_params())
            return replace(summary, **residual_df(fit), nobs=getattr(fit, "nobs", np.nan))
        model, params = fit.model, flat(fit.params)
        try:
            cov = np.array(fit.cov_params(), dtype=float)
        except ValueError as error:
            raise PoolingError(
                f"A {self.name} fit has no covariance matrix: its Hessian could not be "
                "inverted, or it was penalized. Rescale the predictors or simplify the model."
            ) from error
        names = list(model.data.param_names)
        converged = (getattr(fit, "mle_retvals", None) or {}).get(
            "converged", getattr(fit, "converged", None)
        )
        summary = FitSummary(
            names + [f"par{j}" for j in range(len(params) - len(names))],
            params,
            cov,
            **residual_df(fit),
            **describe_design(self.design(model)),
            response=response_of(model),
            model_class=type(model),
            family=self.family(model),
            outcome=model.endog_names,
            cov_type=getattr(fit, "cov_type", "nonrobust"),
            nobs=float(fit.nobs if hasattr(fit, "nobs") else len(model.endog)),
            df_model=float(getattr(fit, "df_model", np.nan)),
            df_resid=float(getattr(fit, "df_resid", np.nan)),
            k_constant=getattr(model, "k_constant", 0),
            scale=float(getattr(fit, "scale", 1.0)),
            # A model of two parts has a flag for each.
            converged=None if converged is None else bool(np.all(converged)),
            warnings=collinearity(model) if self.fits_collinear else (),
        )
        if summary.k_constant:
            summary = with_constant(summary, lambda: self.regressors(model))
        return replace(summary, **self.particulars(fit, summary))

    def family(self, model: Any) -> str:
        """Name what tells a model's likelihood from the others of its class."""
        return ", ".join(map(choice_name, self._family_of(model).values()))

    def _family_of(self, model: Any) -> dict[str, Any]:
        return {key: getattr(model, key) for key in self.family_arguments if hasattr(model, key)}

    def particulars(self, fit: Any, summary: FitSummary) -> dict[str, Any]:
        """Give the fields of the summary that are particular to the family."""
        return {}

    def event(self, spec: ModelSpec, response: Response, summary: FitSummary) -> str:
        """Name the level that is modeled as the data spell it, where the fit saw only 0 and 1."""
        factor = response.design.factors[0]
        if factor.is_boolean and not summary.reference:
            return f"{factor.label} = True"
        return summary.event

    def likelihood_arguments(self, model: Any) -> dict[str, Any]:
        """Read back from a fitted model the arguments on which its likelihood rests."""
        per_row = {"offset": self.offset(model), "weights": self.weights(model)}
        return self._family_of(model) | per_row

    def factors(self, fit: Any) -> list[Any]:
        """Read back a fit's groups, effects and clusters, each as its rows' labels or its name."""
        own = getattr(fit.model, "groups", None)
        return [*ways_of(own), *ways_of(clusters_in(fit))]

    def design(self, model: Any) -> Design | None:
        """Give the design of a model that was made from a formula."""
        info, frame = (getattr(model.data, name, None) for name in ("model_spec", "frame"))
        known = variables(frame) if isinstance(frame, pd.DataFrame) else list(frame or ())
        return None if info is None else read_design(info, known)

    def rows(self, model: Any) -> pd.DataFrame:
        """Give the rows from which a model's formula was evaluated."""
        frame = pd.DataFrame(model.data.frame)
        dropped = getattr(model.data, "missing_row_idx", [])
        return frame.iloc[np.delete(np.arange(len(frame)), dropped)]

    def kept_rows(self, fit: Any) -> pd.DataFrame | None:
        """Give the frame to which a formula was fitted, with all its columns, if a fit keeps it."""
        is_kept = hasattr(getattr(model := getattr(fit, "model", None), "data", None), "frame")
        return self.rows(model) if is_kept else None

    def kept_columns(self, fit: Any) -> pd.DataFrame:
        """Give the outcome and the terms of a fit that does not keep its frame."""
        return pd.DataFrame()

    def estimates(self, fit: Any) -> tuple[Floats, Floats]:
        """Give the parameters as `predict` and `mean_model` take them, and their covariance."""
        return flat(fit.params), np.asarray(fit.cov_params())

    def regressors(self, model: Any) -> pd.DataFrame:
        """Give the columns that the coefficients multiply."""
        exog = model.data.orig_exog
        names = model.exog_names[: model.exog.shape[1]]
        return exog if isinstance(exog, pd.DataFrame) else pd.DataFrame(model.exog, columns=names)

    def uses(self, key: str) -> bool:
        """Say whether the model's constructor does anything with a keyword."""
        return key in self.accepted()[0]

    def weights(self, model: Any) -> Floats | float:
        """Give each row's weight in an average, from the `weight_arguments` that a model uses."""
        weights: Floats | float = 1.0
        for key, power in self.weight_arguments.items():
            # A model keeps the arguments that it ignores too, and a fit may leave its own weights.
            if np.ndim(values := getattr(model, key, 1.0)) == 1 and self.uses(key):
                weights = weights * np.asarray(values, dtype=float) ** power
        return weights

    def absorbed(self, model: Any) -> list[pd.Index]:
        """Give the rows' labels in each factor whose fixed effects a model takes out."""
        return []

    def offset(self, model: Any) -> Floats | float:
        """Give each row's offset. statsmodels keeps the logarithm of the exposure."""
        parts = (getattr(model, name, None) for name in ("offset", "exposure"))
        return sum((np.ravel(part) for part in parts if part is not None), 0.0)

    # Likelihood ratios

    def conditions(self, model: Any) -> dict[str, Any]:
        """Give the values besides the outcome, terms and offset that nested models must share."""
        keys = "sigma", "status", "entry", "strata", "groups"
        return {"weights": self.weights(model)} | {key: getattr(model, key, None) for key in keys}

    def check_likelihood(self, summary: FitSummary) -> None:
        """Refuse a likelihood ratio where there is none."""

    def dispersion(self, fit: Any) -> tuple[float, bool]:
        """Give the dispersion, and whether both of two nested models take the larger one's."""
        return 1.0, False

    def log_likelihood(self, model: Any, params: Floats, dispersion: float) -> float:
        """Give the log likelihood, up to a constant that nested models share."""
        return model.loglike(params)

    # Predictions

    def predict(
        self, fit: Any, params: Floats, matrix: pd.DataFrame | None, options: Mapping[str, Any]
    ) -> Floats:
        """Predict some coded rows, or the fit's own, at any parameters."""
        exog = None if matrix is None else matrix.to_numpy(dtype=float)
        return np.asarray(fit.model.predict(shaped(params, fit), exog=exog, **options))

    def interval_link(self, model: Any, which: str) -> links.Link:
        """Give a scale on which a symmetric interval cannot leave the possible values."""
        link = getattr(getattr(model, "family", model), "link", None)
        if which == "prob":
            return links.Logit()
        if which == "hr":
            return links.Log()
        return link if which == "mean" and isinstance(link, links.Link) else links.Identity()

    def has_normal_errors(self, model: Any) -> bool:
        """Say whether a new observation has an interval."""
        return False

    def mean_model(self, fit: Any, columns: Sequence[str]) -> MeanModel | None:
        """Give the mean as a function of the design's `columns`, if the family has such a one."""
        return None


class WithoutLikelihood(Adapter):
    """A family that is fitted by estimating equations."""

    def check_likelihood(self, summary: FitSummary) -> None:
        raise PoolingError("This model has no likelihood to compare. Use D1.")


class OwnParser(WithoutLikelihood):
    """A family of another package, which reads the formula itself."""

    def engine(self) -> Engine:
        return "linearmodels"

    def likelihood(self, spec: ModelSpec) -> Likelihood | None:
        return Continuous() if spec.instruments is None else Instrumented()

    def frame(self, spec: ModelSpec, sample: CompletedSample) -> pd.DataFrame:
        """Give the columns that the model reads, unless it would drop rows or learn a basis."""
        for formula in spec.formulas:
            sample.check(formula, own_basis=True)
        return sample.frame(spec.columns)

    def attach(self, fit: Any, frame: pd.DataFrame) -> None:
        pass
