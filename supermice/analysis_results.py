"""Pooled results that know their analysis."""

from collections.abc import Hashable, Iterable, Sequence
from typing import Any

import pandas as pd
from statsmodels.imputation import mice

from supermice.diagnostics.holdout import Calibration
from supermice.diagnostics.reporting.page import Report, report
from supermice.diagnostics.sensitivity import TippingPoint, tipping_point
from supermice.exceptions import PoolingError
from supermice.results import MICEResults


class AnalysisResults(MICEResults):
    """The `MICEResults` of `MICE.fit`, which know their analysis and so can repeat it.

    Examples
    --------
    >>> from statsmodels.api import OLS
    >>> from supermice import MICE, example_data
    >>> results = MICE("y ~ x + z", OLS, example_data(), rng=1).fit(n_imputations=5)
    >>> type(results).__name__
    'AnalysisResults'
    """

    def refit(self, imputations: Sequence[pd.DataFrame]) -> "AnalysisResults":
        """Run the same analysis on other completed sets.

        Parameters
        ----------
        imputations : Imputations or list of DataFrame

        Returns
        -------
        AnalysisResults

        Examples
        --------
        >>> from statsmodels.api import OLS
        >>> from supermice import MICE, example_data
        >>> results = MICE("y ~ x + z", OLS, example_data(), rng=1).fit(n_imputations=5)
        >>> results.refit(results.imputations[:3]).n_imputations
        3
        """
        if not isinstance(self.model, mice.MICE):
            raise PoolingError("The analysis was removed with the data.")
        return self.model._of_sets(imputations).fit()

    def tipping_point(
        self,
        column: Hashable,
        deltas: Iterable[float] | None = None,
        *,
        level: Any = None,
        terms: Any = None,
        alpha: float = 0.05,
        null: float = 0.0,
        n_jobs: int | None = None,
    ) -> TippingPoint:
        """Find how far from missing at random a column must be for a conclusion to change.

        For each delta the data are imputed again, with the same settings and random numbers and
        that ``delta`` for the column, and the analysis is repeated.

        Parameters
        ----------
        column : column name
        deltas : list of float, optional
            Shifts in the column's units, or in log odds for categories; 0 is always among them.
            By default nine, over about one standard deviation, or 2 in log odds, each way.
        level : optional
            The level whose log odds shift. By default, each step up an ordered or binary column.
        terms : list, optional
            By default, those of the formula but the intercept.
        alpha, null : float
            A conclusion is whether the ``1 - alpha`` interval lies above, below or about `null`.
        n_jobs : int, optional

        Returns
        -------
        TippingPoint
            It has ``table``, ``points`` and ``describe()``.

        Examples
        --------
        >>> from statsmodels.api import OLS
        >>> from supermice import MICE, example_data
        >>> results = MICE("y ~ x + z", OLS, example_data(), rng=1).fit(n_imputations=5)
        >>> analysis = results.tipping_point("x", [-0.5, 0.5], terms=["x"])
        >>> "held throughout" in analysis.describe()
        True
        """
        return tipping_point(self, column, deltas, level, terms, alpha, null, n_jobs)

    def report(
        self,
        *,
        sensitivity: TippingPoint | Sequence[TippingPoint] | None = None,
        calibration: Calibration | None = None,
        alpha: float = 0.05,
        title: str = "Missing data report",
    ) -> Report:
        """Write a methods paragraph and an HTML page on the missing data and their treatment.

        Parameters
        ----------
        sensitivity : TippingPoint or list, optional
            What `tipping_point` returned.
        calibration : Calibration, optional
            What `supermice.calibration` returned.
        alpha : float
            The intervals have level ``1 - alpha``.
        title : str

        Returns
        -------
        Report
            It has ``text``, ``html`` and ``save(path)``.

        Examples
        --------
        >>> from statsmodels.api import OLS
        >>> from supermice import MICE, example_data
        >>> results = MICE("y ~ x + z", OLS, example_data(), rng=1).fit(n_imputations=5)
        >>> results.report().text[:11]
        'Of 200 rows'
        """
        return report(self, sensitivity, calibration, alpha, title)
