"""The pooled result of a model."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd
from statsmodels.imputation import mice
from statsmodels.stats.contrast import WaldTestResults

from supermice.analysis import comparison, margins, prediction
from supermice.analysis.fits import Analysis, read_fits, refuse_resamples
from supermice.analysis.instruments import InstrumentTests
from supermice.analysis.regressors import designed
from supermice.exceptions import PoolingError, warn
from supermice.formula.rows import one_or_several
from supermice.models import FitSummary, summarize
from supermice.pooling import terms
from supermice.pooling.alignment import align, fewest_df, notes_on
from supermice.pooling.estimates import Estimates, label
from supermice.pooling.hypotheses import PooledTest
from supermice.pooling.rules import EXTREME_LAMBDA, LEAST_DF, check_poolable
from supermice.pooling.scalars import RSquared, pool_r_squared
from supermice.pooling.summary import Summary
from supermice.pooling.unpooled import NotPooledError, Unpooled

_EXTREME = (
    f"Over {EXTREME_LAMBDA:.0%} of the variance of {{}} comes from the missing data, so the result "
    "rests on the imputation model. Look for far-out imputed values, or columns seldom observed "
    "together."
)


class MICEResults(Estimates, InstrumentTests, Unpooled, mice.MICEResults):
    """The fits to the completed sets, pooled by Rubin's rules.

    `MICE.fit` and `pool` make it. Made by hand from `params` and their covariance, as in
    statsmodels, it describes a large sample with no missing information.

    Attributes
    ----------
    params, bse, tvalues, pvalues, df, riv, lambda_, fmi, mc_error : Series
        By term, or by (level, term) for a multinomial model.
    dfcom : float
        The degrees of freedom that complete data would have; `dfcom_rule` says whence.
    nobs, df_model, df_resid, scale : float
        Their means over the sets. After a bootstrap the first three are those of the sample.
    notes : list of str
        What the summary says below the table.
    imputations : Imputations or None
        The completed sets, unless `MICE` was given a list of frames or ran a bootstrap.

    References
    ----------
    Rubin (1987); Barnard and Rubin (1999).

    Examples
    --------
    >>> from statsmodels.api import OLS
    >>> from supermice import MICE, example_data
    >>> results = MICE("y ~ x + z", OLS, example_data(), rng=1).fit(n_imputations=5)
    >>> results.dfcom
    197.0
    """

    def __init__(
        self,
        model: Any,
        params: Any,
        normalized_cov_params: Any,
        *,
        summaries: Sequence[FitSummary] = (),
        dfcom: float | None = None,
        fits: Sequence[Any] | None = None,
        notes: Sequence[str] = (),
    ) -> None:
        self._summaries = list(summaries) or [summarize((params, normalized_cov_params))] * 2
        self._fits, first = fits, self._summaries[0]
        stack = align(self._summaries, dfcom)
        self.imputations = fits.sets.imputations if isinstance(fits, Analysis) else None
        self._methods = {} if self.imputations is None else self.imputations.methods
        is_bootstrap = first.resampled
        if is_bootstrap:  # Each set is of its own resample, and no imputation of the sample.
            self.imputations = None
        elif isinstance(fits, Analysis) and self.imputations is not None:
            notes = [*notes, *self.imputations._notes_for(fits.spec)]
        lambdas = zip(first.names, stack.rubin.lambda_, strict=True)
        extreme = [label(name) for name, lambda_ in lambdas if lambda_ > EXTREME_LAMBDA]
        if extreme and isinstance(fits, Analysis) and self.imputations is not None:
            spare = len(fits.complete_rows()) - len(first.names)
            stack = replace(stack, least_df=min(LEAST_DF, max(spare, 0)))
            notes = [*notes, _EXTREME.format(", ".join(extreme))]
        title = (
            "Results: bootstrap, then impute" if is_bootstrap else "Results: multiple imputation"
        )
        Estimates.__init__(
            self, first.names, stack, title, {}, [*notes_on(self._summaries), *notes]
        )
        self.scale = self._mean("scale")
        self.cov_params_default = stack.total
        # A perfect fit has no scale to divide by.
        normalized = self.cov_params_default / (self.scale or 1.0)
        self.normalized_cov_params, fewest = normalized, fewest_df(self._summaries)
        self._given_dfcom = dfcom
        self.dfcom = float(fewest.dfcom if dfcom is None else dfcom)
        self.dfcom_rule = fewest.dfcom_rule if dfcom is None else "as given"
        self.nobs, self.df_model, self.df_resid = map(self._mean, ["nobs", "df_model", "df_resid"])
        self.model_class, self.cov_type = first.model_class, first.cov_type
        self.k_constant = first.k_constant
        self.endog_names, self.exog_names = first.outcome, list(map(label, first.names))
        self.model = self._names_alone() if model is None else model
        self.converged = not any(summary.failed for summary in self._summaries)
        if not self.converged:
            warn(self.notes[0])

    def _names_alone(self) -> SimpleNamespace:
        """Stand in for the model, whose names statsmodels' tables read."""
        return SimpleNamespace(endog_names=self.endog_names, exog_names=self.exog_names)

    def _mean(self, field: str) -> float:
        return sum(getattr(summary, field) for summary in self._summaries) / len(self._summaries)

    frac_miss_info = Estimates.fmi

    @property
    def use_t(self) -> bool:
        """Always true: pooled inference uses the t distribution."""
        return True

    @use_t.setter
    def use_t(self, value: bool) -> None:
        if not value:
            raise PoolingError("Pooled inference uses t. For a large sample give dfcom=numpy.inf.")

    @property
    def results_list(self) -> Sequence[Any]:
        """The fit to each set. Those of `MICE` are made again on each access, not stored."""
        if self._fits is None:
            raise NotPooledError(
                "This needs the fits to the sets, which these results do not have."
            )
        return self._fits

    def remove_data(self) -> None:
        """Forget the data and the fits. Tables and tests of the coefficients still work.

        Examples
        --------
        >>> from statsmodels.api import OLS
        >>> from supermice import MICE, example_data
        >>> results = MICE("y ~ x + z", OLS, example_data(), rng=1).fit(n_imputations=5)
        >>> results.remove_data()
        >>> results.imputations is None
        True
        """
        self._fits = self.imputations = None
        self.model = self._names_alone()

    def cov_params(
        self,
        r_matrix: Any = None,
        column: Any = None,
        scale: float | None = None,
        cov_p: Any = None,
        other: Any = None,
    ) -> Any:
        """Give the total covariance, labelled; or a part or transform of it, as in statsmodels.

        Parameters
        ----------
        r_matrix, column, scale, cov_p, other
            As in statsmodels.

        Returns
        -------
        DataFrame or ndarray

        Examples
        --------
        >>> from statsmodels.api import OLS
        >>> from supermice import MICE, example_data
        >>> results = MICE("y ~ x + z", OLS, example_data(), rng=1).fit(n_imputations=5)
        >>> results.cov_params().shape
        (3, 3)
        """
        if all(argument is None for argument in (r_matrix, column, cov_p, other)):
            return Estimates.cov_params(self)
        if column is not None and np.asarray(column).dtype.kind in "OU":
            return Estimates.cov_params(self).loc[column, column]
        return mice.MICEResults.cov_params(self, r_matrix, column, scale, cov_p, other)

    def _describe(self) -> dict[str, str]:
        first = self._summaries[0]
        rsquared, within = (
            f"{getattr(self, name):.3f}" if hasattr(self, name) else ""
            for name in ("rsquared", "rsquared_within")
        )
        facts = {
            "Model:": first.model_text,
            **first.outcome_facts,
            "Reference level:": first.reference,
            "Sample size:": None if np.isnan(self.nobs) else f"{self.nobs:.0f}",
            "Num. imputations:": self.n_imputations,
            "Covariance type:": self.cov_type,
            "Complete-data df:": f"{self.dfcom:.10g} ({self.dfcom_rule})",
            "R-squared:": rsquared
            and rsquared + f" ({first.rsquared_of})" * bool(first.rsquared_of),
            "R-squared within:": within,
            "Scale:": None if self.scale == 1 else f"{self.scale:.5g}",
        }
        return {key: str(value) for key, value in facts.items() if value}

    def summary(self, title: str | None = None, alpha: float = 0.05) -> Summary:
        """Give the table for print, with ``as_text``, ``as_html`` and ``as_latex``.

        Parameters
        ----------
        title : str, optional
        alpha : float
            The intervals have level ``1 - alpha``.

        Returns
        -------
        Summary

        Examples
        --------
        >>> from statsmodels.api import OLS
        >>> from supermice import MICE, example_data
        >>> results = MICE("y ~ x + z", OLS, example_data(), rng=1).fit(n_imputations=5)
        >>> "lambda" in results.summary().as_latex()
        True
        """
        summary, remarks = Estimates.summary(self, title, alpha), []
        by_method: dict[str, list[str]] = {}
        for column, method in self._methods.items():
            by_method.setdefault(method, []).append(str(column))
        if by_method:
            listed = [f"{method} ({', '.join(columns)})" for method, columns in by_method.items()]
            remarks.append(f"Imputed by {'; '.join(listed)}.")
        fewer = self._repeats.dfcom < self.dfcom
        if fewer.any():
            remarks.append(
                f"Complete-data df are {self._repeats.dfcom.min():g}, from the number of groups, "
                f"for {', '.join(np.array(self.exog_names)[fewer])}."
            )
        summary.extra_txt[:0] = remarks
        return summary

    summary2 = summary

    def _printed(self, alpha: float) -> pd.DataFrame:
        """Leave out a variance's t test, which does not hold on the boundary."""
        table = super()._printed(alpha)
        table.loc[self._summaries[0].is_variance, ["statistic", "p_value"]] = np.nan
        return table

    def r_squared(self, adjusted: bool = False, alpha: float = 0.05) -> RSquared:
        """Pool R-squared on Fisher's z scale, giving its estimate, interval and fmi.

        Parameters
        ----------
        adjusted : bool
        alpha : float
            The intervals have level ``1 - alpha``.

        Returns
        -------
        RSquared
            ``estimate``, ``conf_low``, ``conf_high`` and ``fmi``.

        References
        ----------
        Harel (2009).

        Examples
        --------
        >>> from statsmodels.api import OLS
        >>> from supermice import MICE, example_data
        >>> results = MICE("y ~ x + z", OLS, example_data(), rng=1).fit(n_imputations=5)
        >>> round(results.r_squared().estimate, 1)
        0.8
        """
        return self._r_squared("rsquared_adj" if adjusted else "rsquared", alpha)

    def _r_squared(self, field: str, alpha: float = 0.05) -> RSquared:
        values = np.array([getattr(summary, field) for summary in self._summaries])
        if np.isnan(values).any():
            raise NotPooledError(f"These fits have no {field}. A discrete model has prsquared.")
        pooled = pool_r_squared(values, self.nobs, alpha, field != "rsquared", self._repeats)
        if self._summaries[0].has_dependent_rows:
            # Fisher's variance is that of independent rows.
            return RSquared(pooled.estimate, np.nan, np.nan, np.nan)
        return pooled

    @property
    def rsquared(self) -> float:
        """R-squared, pooled on Fisher's z scale."""
        return self.r_squared().estimate

    @property
    def rsquared_adj(self) -> float:
        """Adjusted R-squared, pooled on Fisher's z scale."""
        return self.r_squared(adjusted=True).estimate

    @property
    def rsquared_within(self) -> float:
        """A panel model's R-squared within its entities, pooled on Fisher's z scale."""
        return self._r_squared("rsquared_within").estimate

    @cached_property
    def prsquared(self) -> float:
        """The mean of the sets' pseudo R-squared."""
        return float(np.mean([fit.prsquared for fit in self.results_list]))

    @property
    def fvalue(self) -> float:
        """The pooled F statistic for all coefficients of the formula but the intercept."""
        return self.wald_test(terms.slopes(self._summaries[0])).statistic

    @property
    def f_pvalue(self) -> float:
        """The p-value of `fvalue`."""
        return float(self.wald_test(terms.slopes(self._summaries[0])).pvalue)

    def wald_test_terms(
        self,
        skip_single: bool = False,
        extra_constraints: Sequence[tuple[str, Any]] | None = None,
        combine_terms: Sequence[str] | None = None,
        scalar: bool = True,
    ) -> WaldTestResults:
        """Test each term of the formula by `wald_test`, all of its columns at once.

        Parameters
        ----------
        skip_single, extra_constraints, combine_terms, scalar
            As in statsmodels.

        Returns
        -------
        WaldTestResults

        Examples
        --------
        >>> from statsmodels.api import OLS
        >>> from supermice import MICE, example_data
        >>> results = MICE("y ~ x + z + job", OLS, example_data(), rng=1).fit(n_imputations=5)
        >>> int(results.wald_test_terms().table.loc["job", "df_constraint"])
        2
        """
        constraints = terms.constraints(self._summaries[0], skip_single, combine_terms or [])
        rows = {}
        for name, constraint in [*constraints, *(extra_constraints or [])]:
            try:
                test = self.wald_test(constraint)
                rows[name] = [test.statistic, float(test.pvalue), test.df_num, test.df_denom]
            except PoolingError as error:
                # Dummies for the clusters themselves must not cost the other terms their tests.
                warn(f"{name} cannot be tested. {error}")
                rows[name] = [np.nan] * 4
        table = pd.DataFrame(
            list(rows.values()), list(rows), ["statistic", "pvalue", "df_constraint", "df_denom"]
        )
        return WaldTestResults(None, "F", None, table=table)

    def t_test_pairwise(
        self,
        term_name: str,
        method: str | list[str] = "hs",
        alpha: float = 0.05,
        factor_labels: Sequence[str] | None = None,
    ) -> Any:
        """Compare all pairs of a factor's levels, with p-values corrected by `method`.

        Parameters
        ----------
        term_name : str
        method : str or list
            As in statsmodels' ``multipletests``.
        alpha : float
            The intervals have level ``1 - alpha``.
        factor_labels : list of str, optional

        Returns
        -------
        MultiCompResult

        Examples
        --------
        >>> from statsmodels.api import OLS
        >>> from supermice import MICE, example_data
        >>> results = MICE("y ~ x + z + job", OLS, example_data(), rng=1).fit(n_imputations=5)
        >>> results.t_test_pairwise("job").result_frame.index.tolist()
        ['mill-farm', 'shop-farm', 'shop-mill']
        """
        design = next(designed(self.results_list)).design
        return terms.pairwise(self, design, term_name, method, alpha, factor_labels)

    def compare(
        self, smaller: "MICEResults | str", method: str = "D1", *, use: str = "wald"
    ) -> PooledTest:
        """Test this model against a smaller one that is nested in it.

        Parameters
        ----------
        smaller : MICEResults or str
            Its results, or its formula.
        method : {"D1", "D2", "D3"}
            The pooled Wald test; the pooled chi-squares; or the pooled likelihood ratio.
        use : {"wald", "likelihood"}
            The chi-squares that D2 pools.

        Returns
        -------
        PooledTest
            ``statistic``, ``df_num``, ``df_denom``, ``pvalue`` and ``riv``.

        References
        ----------
        Li, Meng, Raghunathan and Rubin (1991); Meng and Rubin (1992); Reiter (2007).

        Examples
        --------
        >>> from statsmodels.api import OLS
        >>> from supermice import MICE, example_data
        >>> results = MICE("y ~ x + z + job", OLS, example_data(), rng=1).fit(n_imputations=5)
        >>> results.compare("y ~ x + z", method="D3").df_num
        2
        """
        other = smaller if isinstance(smaller, str) else self._as_model(smaller)
        return comparison.compare(self._as_model(self), other, self._repeats, method, use)

    @staticmethod
    def _as_model(results: "MICEResults") -> comparison.ComparedModel:
        if not isinstance(results, MICEResults):
            raise PoolingError(
                "compare() takes the pooled results or the formula of a smaller model."
            )
        return comparison.ComparedModel(results._summaries[0], results._fits)

    def get_prediction(
        self, exog: Any = None, transform: bool = True, *, average: bool = False, **kwargs: Any
    ) -> prediction.Prediction:
        """Pool predictions, with their standard errors and intervals.

        As in their own ``predict``, mixed and panel models leave out the groups' effects.

        Parameters
        ----------
        exog : DataFrame, optional
            The rows to predict; by default each set's own.
        transform : bool
            Whether `exog` is to pass through the formula.
        average : bool
            Whether to give the mean prediction over the rows, with the model's weights. New rows
            are weighted if they have the column of weights.
        **kwargs
            For the model's ``predict``, such as ``which="linear"``.

        Returns
        -------
        Prediction
            It has ``summary_frame``, as statsmodels' has.

        Examples
        --------
        >>> from statsmodels.api import OLS
        >>> from supermice import MICE, example_data
        >>> results = MICE("y ~ x + z", OLS, example_data(), rng=1).fit(n_imputations=5)
        >>> results.get_prediction({"x": [1], "z": [0]}).summary_frame()["mean"].round().tolist()
        [3.0]
        """
        predictors = prediction.predictors(self.results_list, exog, transform, average, kwargs)
        return prediction.pool_predictions(predictors, self._summaries, self._repeats, self.scale)

    def predict(self, exog: Any = None, transform: bool = True, **kwargs: Any) -> Any:
        """Give the mean of the sets' predictions, for `exog` or for each set's own rows.

        Parameters
        ----------
        exog : DataFrame, optional
            The rows to predict; by default each set's own.
        transform : bool
            Whether `exog` is to pass through the formula.
        **kwargs
            For the model's ``predict``, such as ``which="linear"``.

        Returns
        -------
        Series or DataFrame

        Examples
        --------
        >>> from statsmodels.api import OLS
        >>> from supermice import MICE, example_data
        >>> results = MICE("y ~ x + z", OLS, example_data(), rng=1).fit(n_imputations=5)
        >>> results.predict({"x": [1], "z": [0]}).round().tolist()
        [3.0]
        """
        predictors = prediction.predictors(self.results_list, exog, transform, False, kwargs)
        return prediction.mean_prediction(predictors)

    @property
    def fittedvalues(self) -> Any:
        """The mean of the sets' fitted values."""
        refuse_resamples(self.results_list, "fittedvalues")
        return prediction.mean_fitted(self.results_list)

    def get_margeff(
        self,
        at: str = "overall",
        method: str = "dydx",
        atexog: Mapping[Any, Any] | None = None,
        dummy: bool = False,
        count: bool = False,
        *,
        variables: Sequence[Hashable] | None = None,
    ) -> margins.Margins:
        """Pool each variable's marginal effect, through all the terms that hold it.

        A number gets a derivative, and each level of a category its change from the reference.
        Effects are averaged with the model's weights, at each row's own offset and exposure.

        Parameters
        ----------
        at : {"overall", "mean", "median", "zero"}
            The average of the rows' effects, or the effect at one value of each variable. For a
            category that is its levels' shares, its commonest level, or its reference.
        method : {"dydx", "eyex", "dyex", "eydx"}
            The derivative, the elasticity or a semi-elasticity, as in statsmodels.
        atexog : mapping, optional
            Values at which to hold some variables, as in ``{"age": 40}``.
        dummy : bool
            Whether a number that is 0 or 1 gets that change, and not a derivative.
        count : bool
            Whether a count gets half the change from one less to one more.
        variables : list, optional
            By default, all.

        Returns
        -------
        Estimates
            By variable, or by (level, variable) for a multinomial or ordinal model. It also has
            ``margeff`` and ``margeff_se``.

        Examples
        --------
        >>> import pandas as pd
        >>> from statsmodels.api import OLS
        >>> from supermice import MICE
        >>> frame = pd.DataFrame({"x": [0, 1, 2, 3, 4], "y": [0.1, 0.8, 4, 9.2, 15.9]})
        >>> results = MICE("y ~ x + I(x ** 2)", OLS, [frame, frame]).fit()
        >>> results.get_margeff().params.round(1).to_dict()
        {'x': 4.0}
        """
        wanted = None if variables is None else one_or_several(variables)
        held = {} if atexog is None else atexog
        options = margins.MarginOptions(at, method, held, dummy, count, wanted)
        fits = self.results_list
        return margins.pool_margins(fits, self._summaries, self._repeats, options, self.notes)

    def listwise(self) -> Any:
        """Fit the same model to the rows that are complete in the columns that it uses.

        Returns
        -------
        results
            Those of the model class.

        Examples
        --------
        >>> from statsmodels.api import OLS
        >>> from supermice import MICE, example_data
        >>> results = MICE("y ~ x + z", OLS, example_data(), rng=1).fit(n_imputations=5)
        >>> bool(results.listwise().nobs == example_data()["x"].count())
        True
        """
        if not isinstance(self.results_list, Analysis):
            raise PoolingError(
                "Fits made elsewhere do not tell which cells were missing. Use MICE."
            )
        return self.results_list.listwise()


def pool(fits: Iterable[Any], dfcom: float | None = None) -> MICEResults:
    """Pool the fits to the completed sets by Rubin's rules.

    Parameters
    ----------
    fits : iterable
        One for each set: results of statsmodels, its treatment effects among them, or of
        linearmodels; or pairs of estimates and their covariance matrix. Terms are matched by name.
    dfcom : float, optional
        The degrees of freedom that complete data would have. By default they come from the fit.

    Returns
    -------
    MICEResults

    Examples
    --------
    >>> from supermice import pool
    >>> pool([({"gap": 1.0}, [0.04]), ({"gap": 1.2}, [0.04])]).bse.round(3).to_dict()
    {'gap': 0.265}
    """
    kept, summaries = read_fits(fits, "pool")
    check_poolable(len(summaries))
    return MICEResults(None, None, None, summaries=summaries, dfcom=dfcom, fits=kept)
