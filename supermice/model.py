"""MICE: impute, fit the analysis model to each completed set, and pool."""

import copy
from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import partial
from typing import Any, Literal

import pandas as pd
from statsmodels.imputation import mice

from supermice.analysis.bootstrap import LEAST_RESAMPLES, resample_and_fit
from supermice.analysis.fits import Analysis, read_fits
from supermice.analysis.functions import InnerModel
from supermice.analysis.sets import Sets
from supermice.analysis.stacked import (
    completed_sets,
    is_long_form,
    refuse_numbered,
    refuse_repeated,
)
from supermice.analysis_results import AnalysisResults
from supermice.arrays import has_labels
from supermice.columns import as_frame
from supermice.data import MICEData
from supermice.engine.run import DEFAULT_CYCLES, DEFAULT_IMPUTATIONS
from supermice.exceptions import (
    PoolingError,
    SettingError,
    SupermiceError,
    check_count,
    check_share,
    is_whole,
    quietly,
)
from supermice.formula import Namespace
from supermice.imputations import Imputations
from supermice.lags import with_lags
from supermice.models import FitSummary, ModelSpec, specify
from supermice.models.registry import is_model
from supermice.models.spec import Function
from supermice.pooling.alignment import align
from supermice.pooling.bootstrap import PER_RESAMPLE
from supermice.pooling.rules import check_dfcom, check_poolable
from supermice.survey import Survey, inherited_survey
from supermice.survey.design import SurveyDesign


class MICE(mice.MICE):
    """An analysis of incomplete data by multiple imputation.

    Parameters
    ----------
    model_formula : str or callable
        The analysis model's formula. Or a function from a completed frame to a fit, or to a pair
        of estimates and their covariance; there is then no `model_class`.
    model_class : type
        A model class of statsmodels or linearmodels, such as ``OLS``; or pyfixest's ``feols`` or
        ``fepois``.
    data : DataFrame, MICEData, Imputations or sequence of DataFrames
        The incomplete data, or completed sets, which may be in R's long form. statsmodels'
        own ``MICEData`` is accepted.
    n_skip : int
        The cycles skipped between the samples of `next_sample`.
    init_kwds, fit_kwds : mapping, optional
        Arguments for the model and for its ``fit``. Weights, offsets, exposure, status, groups
        and clusters may be column names, which are read from each completed set.
        ``init_kwds={"subset": "age > 30"}`` analyses some of the rows. An argument that the model
        would ignore is refused.
    rng : int or Generator, optional
        The seed, where `data` is a DataFrame.
    dfcom : float, optional
        The degrees of freedom that complete data would have. By default they come from the fit.
    compatible : "auto" or bool
        Whether to impute covariates compatibly with the formula's interactions and curves. False
        also accepts completed sets that lack a term, weight or cluster effect of the analysis.
    survey : Survey or False, optional
        The sampling design, which then gives the weights and the errors. By default that of `data`.
        A function is called as ``function(frame, weights)`` for each replicate of the design.

    References
    ----------
    Rubin (1987); Barnard and Rubin (1999); Bartlett, Seaman, White and Carpenter (2015).

    Examples
    --------
    >>> from statsmodels.api import OLS
    >>> from supermice import MICE, example_data
    >>> results = MICE("y ~ x + z", OLS, example_data(), rng=1).fit()
    >>> results.params.round().to_dict()
    {'Intercept': 1.0, 'x': 2.0, 'z': 1.0}
    """

    data: MICEData | Imputations

    def __init__(
        self,
        model_formula: str | Callable[[pd.DataFrame], Any],
        model_class: Any = None,
        data: Any = None,
        n_skip: int = 3,
        init_kwds: Mapping[str, Any] | None = None,
        fit_kwds: Mapping[str, Any] | None = None,
        *,
        rng: Any = None,
        dfcom: float | None = None,
        compatible: Literal["auto"] | bool = "auto",
        survey: Survey | Literal[False] | None = None,
    ) -> None:
        if callable(model_formula):
            if model_class is not None or init_kwds or fit_kwds:
                raise SettingError(
                    "A function does the whole fit, and takes no model_class, init_kwds or "
                    "fit_kwds. Write MICE(function, data=data)."
                )
            model_formula = Function(model_formula)
        else:
            # The functions of statsmodels.formula.api are the classes' from_formula.
            model_class = getattr(model_class, "__self__", model_class)
            if not isinstance(model_formula, str) or not is_model(model_class):
                raise SettingError(
                    'Give a formula and a model class, as in MICE("y ~ x", OLS, data), or a '
                    "function from a frame to a fit, as in MICE(function, data=data)."
                )
        if compatible not in ("auto", True, False):
            raise SettingError(f'compatible must be "auto", True or False, not {compatible!r}.')
        check_dfcom(dfcom)
        init_kwds, fit_kwds = dict(init_kwds or {}), dict(fit_kwds or {})
        data, groups = as_frame(data), list[Hashable]()
        if isinstance(data, pd.DataFrame) and isinstance(model_formula, str):
            groups = _named_groups(model_formula, model_class, data, init_kwds, fit_kwds)
        super().__init__(
            model_formula,
            model_class,
            _read(data, rng, groups, survey or None),
            n_skip,
            init_kwds,
            fit_kwds,
        )
        self.dfcom = dfcom
        self.compatible = compatible if compatible == "auto" else bool(compatible)
        own = self.data._space.settings if isinstance(self.data, MICEData) else self.data.record
        self.survey = inherited_survey(survey, own.survey)
        self._names = Namespace()
        spec = self._model_spec()
        if isinstance(self.data, MICEData):
            frame = self.data.data
            refuse_numbered(frame)
            if not spec.groups:
                refuse_repeated(frame, spec.columns, self.data.ix_miss)
        else:
            frame = self.data[0]
        if spec.survey is not None:
            design = SurveyDesign.of(spec.survey, frame)
            if spec.replication:
                design.check_replicable()
            else:
                design.check_lonely()

    def _model_spec(self) -> ModelSpec:
        """Describe the analysis as it is now set. Later changes do not reach the description."""
        data, call = self.data, (self.model_formula, self.model_class)
        arguments: dict[str, Any] = {
            "init_kwds": self.init_kwds,
            "fit_kwds": self.fit_kwds,
            "compatible": self.compatible,
            "names": self._names,
            "survey": self.survey,
        }
        if isinstance(data, MICEData):
            spec = data._space.read_analysis(data.data, *call, **arguments)
        else:
            sets, lags = Sets.of(data), data.record.lags
            spec = specify(*call, sets.template, changing=sets.changing, lags=lags, **arguments)
            self.data = with_lags(data, spec)
        self._names = spec.names
        return spec

    def generate(
        self,
        n_imputations: int = DEFAULT_IMPUTATIONS,
        n_iter: int | None = None,
        *,
        n_jobs: int | None = None,
        progress: bool | None = None,
    ) -> Imputations:
        """Impute for this analysis without fitting it.

        Parameters
        ----------
        n_imputations : int
        n_iter : int, optional
            As in ``MICEData.generate``.
        n_jobs : int, optional
            The number of processes. The result does not depend on it.
        progress : bool, optional
            Whether to show a bar. By default it appears on long interactive runs.

        Returns
        -------
        Imputations
            They suit this model, and those nested in it.

        Examples
        --------
        >>> from statsmodels.api import OLS
        >>> from supermice import MICE, example_data
        >>> model = MICE("y ~ x * z", OLS, example_data(), rng=1)
        >>> len(model.generate(3))
        3
        """
        return self._imputer().generate(
            n_imputations, n_iter, n_jobs=n_jobs, progress=progress, analyses=[self]
        )

    def _of_sets(self, imputations: Sequence[pd.DataFrame]) -> "MICE":
        """Give the same analysis of other completed sets."""
        model = copy.copy(self)
        model.data = _read(imputations, None)
        return model

    def _imputer(self) -> MICEData:
        if not isinstance(self.data, MICEData):
            raise SettingError(
                "The data are already imputed. Call fit(); its results_list has each set's fit."
            )
        return self.data

    def next_sample(self) -> Any:
        """Continue the data's own chain for ``n_skip + 1`` cycles, and fit the model to it.

        Returns
        -------
        results
            Those of the model class.

        Examples
        --------
        >>> from statsmodels.api import OLS
        >>> from supermice import MICE, example_data
        >>> model = MICE("y ~ x * z", OLS, example_data(), rng=1)
        >>> model.next_sample().nobs
        200.0
        """
        spec, data = self._model_spec(), self._imputer()
        data.update_all(self.n_skip + 1, analyses=[spec])
        return Analysis(spec, Sets.of([data.data]))[0]

    def fit(
        self,
        n_burnin: int | None = None,
        n_imputations: int | Literal["auto"] | None = None,
        *,
        n_jobs: int | None = None,
        progress: bool | None = None,
        cv: float = 0.05,
        bootstrap: int | None = None,
    ) -> AnalysisResults:
        """Impute, fit the model to each completed set, and pool.

        A second call continues the random stream of the data, and so gives other imputations.

        Parameters
        ----------
        n_burnin : int, optional
            Each chain runs ``max(n_burnin, n_skip + 1)`` cycles. By default as in
            ``MICEData.generate``.
        n_imputations : int or "auto", optional
            By default 20, or all the sets where the data are already imputed; if those are too few,
            more chains are run. With "auto", sets are added until the standard errors would
            replicate (von Hippel 2020).
        n_jobs : int, optional
            The processes that impute. The result does not depend on it.
        progress : bool, optional
            Whether to show a progress bar; by default on long interactive runs.
        cv : float
            For "auto": the coefficient of variation that the standard errors may have.
        bootstrap : int, optional
            Resample the incomplete data so many times, impute each resample twice, and take the
            variances from those (von Hippel and Bartlett 2021). 200 is usual. A function may then
            give estimates alone: a number, a dict or a Series.

        Returns
        -------
        AnalysisResults

        Examples
        --------
        >>> from statsmodels.api import OLS
        >>> from supermice import MICE, example_data
        >>> model = MICE("y ~ x * z", OLS, example_data(), rng=1)
        >>> model.fit(n_imputations=5).n_imputations
        5
        >>> median = MICE(lambda frame: frame["x"].median(), data=example_data(), rng=1)
        >>> median.fit(bootstrap=20).bse.round(1).tolist()
        [0.1]
        """
        check_count("n_burnin", n_burnin or 0, least=0)
        n_iter = max(n_burnin, self.n_skip + 1) if n_burnin is not None else None
        if n_burnin is None and self.n_skip >= DEFAULT_CYCLES:
            n_iter = self.n_skip + 1
        if bootstrap is not None:
            if n_imputations is not None:
                raise SettingError(
                    f"bootstrap= imputes each resample {PER_RESAMPLE} times. Drop n_imputations."
                )
            return self._bootstrap(bootstrap, n_iter, n_jobs, progress)
        auto, count = n_imputations == "auto", None
        if n_imputations is not None and not auto:
            if not is_whole(n_imputations):
                raise SettingError(
                    f'n_imputations must be a whole number or "auto", not {n_imputations!r}.'
                )
            check_poolable(count := int(n_imputations))
        check_share("cv", cv)
        spec = self._model_spec()
        fit_sets = partial(self._fit_sets, count, cv if auto else None, n_iter, n_jobs, progress)
        summaries = fit_sets(spec)

        def impute_for(inner: ModelSpec) -> Imputations:
            summaries[:] = fit_sets(spec, inner)
            return self.results_list.sets.source

        if inner := InnerModel.of(spec, self.results_list.sets, summaries[0]):
            inner.vet(impute_for)
        return self._pooled(summaries)

    def _fit_sets(
        self,
        count: int | None,
        cv: float | None,
        n_iter: int | None,
        n_jobs: int | None,
        progress: bool | None,
        *specs: ModelSpec,
    ) -> list[FitSummary]:
        """Fit the first of `specs` to sets that suit them all; with `cv`, to as many as it asks."""
        source = self.data
        if isinstance(source, MICEData):
            first = count or DEFAULT_IMPUTATIONS
            source = source.generate(
                first, n_iter, n_jobs=n_jobs, progress=progress, analyses=list(specs)
            )
        else:
            source._check_suits(specs[-1])
        wanted = count or len(source)
        check_poolable(wanted)
        while True:
            if wanted > len(source):
                source = with_lags(_extended(source._unlagged, wanted, n_jobs, progress), specs[0])
            self.results_list = Analysis(specs[0], Sets(source, wanted))
            summaries = self.results_list.summaries()
            needed = align(summaries, self.dfcom).rubin.imputations_needed(cv) if cv else 0
            if needed <= wanted:
                return summaries
            wanted = needed

    def _bootstrap(
        self, count: int, n_iter: int | None, n_jobs: int | None, progress: bool | None
    ) -> AnalysisResults:
        check_count("bootstrap", count, least=LEAST_RESAMPLES)
        spec, data = self._model_spec(), self.data
        if not isinstance(data, MICEData):
            raise SettingError(
                "bootstrap= imputes each resample anew, so it needs the incomplete frame or its "
                "MICEData, and not completed sets."
            )
        run, frame, trial = data._run([spec], n_iter), data._space.original, None

        def trial_sets(*inner: ModelSpec) -> Imputations:
            nonlocal run, trial
            run = data._run([spec, *inner], n_iter) if inner else run
            trial = Imputations._of_run(run, frame, 2, None, False)
            return trial

        if spec.function and (inner := _inner_model(spec, Sets(trial_sets(), 2))):
            inner.vet(trial_sets)
        done = resample_and_fit(run, frame, spec, count, n_jobs, progress, trial)
        self.results_list = done.fits
        return self._pooled(done.summaries, done.notes)

    def combine(self) -> AnalysisResults:
        """Pool the fits in `results_list`, which `fit` sets.

        Returns
        -------
        AnalysisResults

        Examples
        --------
        >>> from statsmodels.api import OLS
        >>> from supermice import MICE, example_data
        >>> model = MICE("y ~ x * z", OLS, example_data(), rng=1)
        >>> model.results_list = [model.next_sample() for _ in range(3)]
        >>> model.combine().n_imputations
        3
        """
        if not self.results_list:
            raise PoolingError("There are no fits to combine. Call fit() first.")
        return self._pooled(read_fits(self.results_list, "combine")[1])

    def _pooled(
        self, summaries: Sequence[FitSummary], notes: Sequence[str] = ()
    ) -> AnalysisResults:
        # The results keep the model as it is now, whatever is changed or refitted later.
        frozen, fits = copy.copy(self), self.results_list
        spec = fits.spec if isinstance(fits, Analysis) else self._model_spec()
        frozen.init_kwds, frozen.fit_kwds = dict(spec.init_kwds), dict(spec.fit_kwds)
        if not isinstance(fits, Analysis):
            frozen.results_list = fits = list(fits)
        results = AnalysisResults(
            frozen, None, None, summaries=summaries, dfcom=self.dfcom, fits=fits, notes=notes
        )
        for model in self, frozen:
            model.endog_names, model.exog_names = results.endog_names, results.exog_names
        return results


def _inner_model(spec: ModelSpec, sets: Sets) -> InnerModel | None:
    """Give the regression inside a function that may also return estimates alone."""
    try:
        with quietly():
            summary = Analysis(spec, sets).summary(0)
    except SupermiceError:  # It gives estimates alone, or the resamples will report its failure.
        return None
    return InnerModel.of(spec, sets, summary)


def _named_groups(
    formula: str, model_class: Any, frame: pd.DataFrame, *kwds: Mapping[str, Any]
) -> list[Hashable]:
    """List an analysis's groups that are text, which need not then pass for ordinary labels."""
    if frame.columns.has_duplicates or not any(has_labels(own) for _, own in frame.items()):
        return []
    spec = specify(formula, model_class, frame, *kwds)
    names = (name for role in spec.groups[:1] for name in role.columns if name in frame.columns)
    return [name for name in names if has_labels(frame[name]) and frame[name].notna().all()]


def _read(
    data: Any, rng: Any, groups: Sequence[Hashable] = (), survey: Survey | None = None
) -> MICEData | Imputations:
    if isinstance(data, pd.DataFrame):
        if is_long_form(data):
            return completed_sets(data)
        return MICEData(data, rng=rng, groups=list(groups), survey=survey)
    if rng is not None:
        raise SettingError("rng seeds the imputation of a DataFrame. Give it to MICEData instead.")
    if isinstance(data, MICEData):
        return data
    if isinstance(data, mice.MICEData):
        return MICEData.from_statsmodels(data)
    if not isinstance(data, Sequence) or isinstance(data, str):
        raise SettingError(
            "data must be a DataFrame, a MICEData, Imputations or a list of completed frames, "
            f"not {type(data).__name__}."
        )
    return completed_sets(data)


def _extended(
    source: Imputations, wanted: int, n_jobs: int | None, progress: bool | None
) -> Imputations:
    shortfall = f"The analysis needs {wanted} imputations, and there are {len(source)}."
    if source.record.from_frames:
        raise SettingError(shortfall)
    try:
        return source.extend(wanted - len(source), n_jobs=n_jobs, progress=progress)
    except SettingError as error:
        raise SettingError(f"{shortfall} {error}") from error
