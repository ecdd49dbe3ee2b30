"""Labeled pooled estimates of anything, with their table and their tests."""

import re
from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import patsy
from statsmodels.stats.contrast import ContrastResults

from supermice.arrays import Floats
from supermice.exceptions import PoolingError, SettingError
from supermice.numerics.derivatives import jacobian
from supermice.pooling.hypotheses import d1, f_test
from supermice.pooling.rules import Repeats, t_p_value
from supermice.pooling.summary import Summary


def label(name: Hashable) -> str:
    """Write a name, or a multinomial model's (level, term), on one line."""
    return ": ".join(map(str, name)) if isinstance(name, tuple) else str(name)


def _per_term(field: str, doc: str) -> Any:
    return property(lambda self: self._series(getattr(self._repeats.rubin, field)), doc=doc)


class Estimates:
    """Quantities pooled by Rubin's rules.

    It is the base of `MICEResults`, and what pooled means, marginal effects and nonlinear
    functions come as.

    Examples
    --------
    >>> from supermice import MICEData, example_data, pool_means
    >>> sets = MICEData(example_data(), method="pmm", rng=1).generate(4)
    >>> pool_means(sets, ["x", "z"]).fmi.gt(0.02).to_dict()
    {'x': True, 'z': False}
    """

    def __init__(
        self,
        names: Sequence[Hashable],
        stack: Repeats,
        title: str,
        facts: Mapping[str, str] | None = None,
        notes: Sequence[str] = (),
    ) -> None:
        self._names, self._repeats, self._title = list(names), stack, title
        self._facts, self.notes = dict(facts or {}), list(notes)

    bse = _per_term("std_error", "The standard errors.")
    tvalues = _per_term("statistic", "The estimates over their standard errors.")
    pvalues = _per_term("p_value", "Two-sided p-values from the t distribution.")
    df = _per_term(
        "df", "Barnard and Rubin's degrees of freedom, or a bootstrap's Satterthwaite's."
    )
    riv = _per_term("riv", "The relative increase in variance that the missing data cause.")
    lambda_ = _per_term("lambda_", "The share of the total variance that the missing data cause.")
    fmi = _per_term("fmi", "The fraction of missing information.")
    mc_error = _per_term("mc_error", "The Monte Carlo standard error of each estimate.")

    @cached_property
    def params(self) -> pd.Series:
        """The pooled estimates."""
        return self._series(self._repeats.rubin.estimate)

    @property
    def n_imputations(self) -> int:
        """The number of completed sets."""
        return self._repeats.rubin.m

    @cached_property
    def _index(self) -> pd.Index:
        return pd.Index(self._names)

    def _series(self, values: Floats) -> pd.Series:
        return pd.Series(values, self._index, copy=True)

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """Give the t intervals at level ``1 - alpha``, in columns 0 and 1.

        Parameters
        ----------
        alpha : float
            The intervals have level ``1 - alpha``.

        Returns
        -------
        DataFrame

        Examples
        --------
        >>> from statsmodels.api import OLS
        >>> from supermice import MICE, example_data
        >>> results = MICE("y ~ x + z", OLS, example_data(), rng=1).fit(n_imputations=5)
        >>> low, high = results.conf_int().loc["x"]
        >>> 1.5 < low < high < 2.5
        True
        """
        return pd.DataFrame(np.column_stack(self._repeats.rubin.interval(alpha)), self._index)

    def cov_params(self) -> pd.DataFrame:
        """Give the total covariance: by Rubin's rules, or from the resamples of a bootstrap.

        Returns
        -------
        DataFrame

        Examples
        --------
        >>> from supermice import MICEData, example_data, pool_means
        >>> sets = MICEData(example_data(), method="pmm", rng=1).generate(4)
        >>> pool_means(sets, ["x", "z"]).cov_params().shape
        (2, 2)
        """
        return pd.DataFrame(self._repeats.total, self._index, self._index)

    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """Give every pooled figure of every term. ``t`` is the total variance.

        Parameters
        ----------
        alpha : float
            The intervals have level ``1 - alpha``.

        Returns
        -------
        DataFrame

        Examples
        --------
        >>> from statsmodels.api import OLS
        >>> from supermice import MICE, example_data
        >>> results = MICE("y ~ x + z", OLS, example_data(), rng=1).fit(n_imputations=5)
        >>> results.summary_frame().columns[:2].tolist()
        ['estimate', 'std_error']
        """
        table = self._repeats.rubin.table(alpha)
        return pd.DataFrame(np.column_stack(list(table.values())), self._index, list(table))

    def exponentiated(self, alpha: float = 0.05) -> pd.DataFrame:
        """Give odds, rate or hazard ratios: the estimates and limits, pooled and then raised.

        Parameters
        ----------
        alpha : float
            The intervals have level ``1 - alpha``.

        Returns
        -------
        DataFrame

        Examples
        --------
        >>> from statsmodels.api import OLS
        >>> from supermice import MICE, example_data
        >>> results = MICE("y ~ x + z", OLS, example_data(), rng=1).fit(n_imputations=5)
        >>> results.exponentiated().columns.tolist()
        ['ratio', 'conf_low', 'conf_high', 'p_value']
        """
        table = self.summary_frame(alpha)
        with np.errstate(over="ignore"):
            ratios = np.exp(table[["estimate", "conf_low", "conf_high"]])
        return ratios.rename(columns={"estimate": "ratio"}).assign(p_value=table["p_value"])

    def _describe(self) -> dict[str, str]:
        return {**self._facts, "Imputations:": str(self.n_imputations)}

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
        >>> from supermice import MICEData, example_data, pool_means
        >>> sets = MICEData(example_data(), method="pmm", rng=1).generate(4)
        >>> "Pooled means" in pool_means(sets, "x").summary().as_text()
        True
        """
        printed = self._printed(alpha)
        columns = {
            "estimate": "Coef.",
            "std_error": "Std.Err.",
            "statistic": "t",
            "df": "df",
            "p_value": "P>|t|",
            "conf_low": f"[{alpha / 2:g}",
            "conf_high": f"{1 - alpha / 2:g}]",
            "fmi": "FMI",
            "lambda": "lambda",
        }
        table = printed[list(columns)].to_numpy()
        summary = Summary()
        summary.add_title(self._title if title is None else title)
        summary.add_dict(self._describe())
        summary.add_df(pd.DataFrame(table, list(map(label, self._names)), list(columns.values())))
        summary.extra_txt += self.notes
        return summary

    def _printed(self, alpha: float) -> pd.DataFrame:
        """Give the figures that a printed table may show."""
        return Estimates.summary_frame(self, alpha)

    def __repr__(self) -> str:
        return self.summary().as_text()

    def _repr_html_(self) -> str:
        return self.summary().as_html()

    def _constraint(self, r_matrix: Any) -> patsy.LinearConstraint:
        # statsmodels spells a multinomial model's terms y<level>_<term>.
        names = [
            f"y{n[0]}_{n[1]}" if isinstance(n, tuple) and len(n) == 2 else label(n)
            for n in self._names
        ]
        if isinstance(r_matrix, pd.DataFrame | pd.Series):
            r_matrix = pd.DataFrame(r_matrix).T if r_matrix.ndim == 1 else r_matrix
            if set(r_matrix.columns) <= set(self._names):
                r_matrix = r_matrix.reindex(columns=self._index, fill_value=0)
            r_matrix = r_matrix.to_numpy()
        try:
            return patsy.DesignInfo(names).linear_constraint(r_matrix)
        except (patsy.PatsyError, ValueError, re.error) as error:
            raise SettingError(f"Cannot read the constraint: {error}\nTerms: {names}.") from error

    def t_test(
        self, r_matrix: Any, cov_p: None = None, use_t: bool | None = None
    ) -> ContrastResults:
        """Test each linear constraint, such as ``"a = b, 2 * c = 1"``, with its own df.

        Parameters
        ----------
        r_matrix : str, array_like or pair
            As in statsmodels: text such as ``"a = b, 2 * c = 1"``, a matrix R, or a pair (R, q).
        cov_p, use_t
            statsmodels' options. A value that has no pooled meaning is refused.

        Returns
        -------
        ContrastResults

        Examples
        --------
        >>> from statsmodels.api import OLS
        >>> from supermice import MICE, example_data
        >>> results = MICE("y ~ x + z", OLS, example_data(), rng=1).fit(n_imputations=5)
        >>> bool(results.t_test("x = z").pvalue < 0.001)
        True
        """
        _refuse_options(cov_p=cov_p is not None, use_t=use_t is False)
        constraint = self._constraint(r_matrix)
        rubin = self._repeats.linear(constraint.coefs).rubin
        if np.isnan(rubin.t).any():
            raise PoolingError("The test needs covariances, and the fits did not give them all.")
        statistic = (rubin.estimate - constraint.constants.ravel()) / rubin.std_error
        df = rubin.df if len(statistic) > 1 else float(rubin.df[0])
        test = ContrastResults(effect=rubin.estimate, t=statistic, sd=rubin.std_error, df_denom=df)
        test.pvalue = np.squeeze(t_p_value(statistic, df))
        return test

    def wald_test(
        self,
        r_matrix: Any,
        cov_p: None = None,
        invcov: None = None,
        use_f: bool | None = None,
        df_constraints: None = None,
        scalar: bool = True,
    ) -> ContrastResults:
        """Test linear constraints jointly, by the F statistic D1 with Reiter's (2007) df.

        A single constraint gets the square of its t statistic, and the same p-value.

        Parameters
        ----------
        r_matrix : str, array_like or pair
            As in statsmodels: text such as ``"a = b, 2 * c = 1"``, a matrix R, or a pair (R, q).
        cov_p, invcov, use_f, df_constraints
            statsmodels' options. A value that has no pooled meaning is refused.
        scalar : bool
            Whether the statistic is a number, and not a matrix.

        Returns
        -------
        ContrastResults

        Examples
        --------
        >>> from statsmodels.api import OLS
        >>> from supermice import MICE, example_data
        >>> results = MICE("y ~ x + z", OLS, example_data(), rng=1).fit(n_imputations=5)
        >>> results.wald_test("x = 2, z = 1").df_num
        2
        """
        _refuse_options(
            cov_p=cov_p is not None,
            invcov=invcov is not None,
            use_f=use_f is False,
            df_constraints=df_constraints is not None,
        )
        constraint = self._constraint(r_matrix)
        tested = self._repeats.linear(*_independent(constraint.coefs, constraint.constants.ravel()))
        test = d1(tested)
        if test.df_num == 1:  # It then agrees with the table, where `compare` agrees with R's D1.
            test = f_test(test.statistic, 1, tested.rubin.df[0], test.riv)
        statistic = test.statistic if scalar else np.array([[test.statistic]])
        result = ContrastResults(F=statistic, df_num=test.df_num, df_denom=test.df_denom)
        result.pvalue, result.riv = np.float64(test.pvalue), test.riv
        return result

    def f_test(self, r_matrix: Any, cov_p: None = None, invcov: None = None) -> ContrastResults:
        """Test linear constraints jointly; the same as `wald_test`.

        Parameters
        ----------
        r_matrix : str, array_like or pair
            As in statsmodels: text such as ``"a = b, 2 * c = 1"``, a matrix R, or a pair (R, q).
        cov_p, invcov
            statsmodels' options. A value that has no pooled meaning is refused.

        Returns
        -------
        ContrastResults

        Examples
        --------
        >>> from statsmodels.api import OLS
        >>> from supermice import MICE, example_data
        >>> results = MICE("y ~ x + z", OLS, example_data(), rng=1).fit(n_imputations=5)
        >>> bool(results.f_test("x, z").pvalue < 0.001)
        True
        """
        return self.wald_test(r_matrix, cov_p, invcov)

    def nonlinear(self, function: Callable[[pd.Series], Any]) -> "Estimates":
        """Pool a smooth function of the estimates, with its variance by the delta method.

        Parameters
        ----------
        function : callable
            Takes one set's estimates as a Series; gives a number, or a dict or Series of them.

        Returns
        -------
        Estimates

        Examples
        --------
        >>> from statsmodels.api import OLS
        >>> from supermice import MICE, example_data
        >>> results = MICE("y ~ x + z", OLS, example_data(), rng=1).fit(n_imputations=5)
        >>> results.nonlinear(lambda b: b["x"] / b["z"]).params.round().tolist()
        [2.0]
        """

        def evaluate(params: Floats) -> pd.Series:
            value = function(self._series(params))
            return pd.Series({"value": value} if np.isscalar(value) else value, dtype=float)

        stack = self._repeats
        values = [evaluate(params) for params in stack.estimates]
        pairs = zip(stack.estimates, stack.covariances, strict=True)
        slopes = np.array([jacobian(evaluate, params, cov) for params, cov in pairs])
        mapped = stack.mapped(np.array(values), slopes)
        if not np.isfinite(mapped.rubin.t).all():
            raise PoolingError("The function or its variance is not finite in every imputation.")
        return Estimates(
            values[0].index, mapped, "Pooled function of the estimates", {}, self.notes
        )


def _independent(matrix: Floats, constants: Floats) -> tuple[Floats, Floats]:
    """Drop the constraints that follow from earlier ones."""
    rank = np.linalg.matrix_rank(matrix)
    if rank == len(matrix):
        return matrix, constants
    if rank == 0 or np.linalg.matrix_rank(np.column_stack([matrix, constants])) > rank:
        raise SettingError("The constraints contradict each other, or constrain nothing.")
    ranks = [np.linalg.matrix_rank(matrix[: j + 1]) for j in range(len(matrix))]
    kept = np.diff(ranks, prepend=0) > 0
    return matrix[kept], constants[kept]


def _refuse_options(**given: bool) -> None:
    for option in filter(given.get, given):
        raise PoolingError(
            f"This {option} has no pooled meaning: a pooled test is a t or F test whose df come "
            "from the covariances within and between imputations. Leave it out; for robust "
            'errors give fit_kwds={"cov_type": ...} to MICE.'
        )
