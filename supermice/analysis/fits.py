"""Fit the analysis to each completed set, keeping no set and no model."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from statsmodels.regression.linear_model import OLS
from statsmodels.tools.sm_exceptions import (
    ConvergenceWarning,
    IterationLimitWarning,
    ModelWarning,
    SingularMatrixWarning,
)

from supermice.analysis.design import SharedDesign
from supermice.analysis.least_squares import least_squares
from supermice.analysis.sample import CompletedSet
from supermice.analysis.sets import Sets
from supermice.arrays import Ints
from supermice.exceptions import PoolingError, SupermiceError
from supermice.formula import Formula
from supermice.models import Adapter, FitSummary, ModelSpec, Response, adapter_for, summarize


class Analysis(Sequence[Any]):
    """The fits of one model to some sets. Each is made when it is asked for.

    Parameters
    ----------
    spec : ModelSpec
    sets : Sets
    basis : Sets, optional
        The sets that stateful transforms learn from, if not `sets`.
    """

    def __init__(self, spec: ModelSpec, sets: Sets, basis: Sets | None = None) -> None:
        self.spec = spec
        self.sets = sets if sets.rows or spec.subset is None else sets.where(spec.subset)
        if spec.lagged:
            self.sets = self.sets.having(spec.lagged)
        self.basis = basis or self.sets
        self._designs: dict[Formula, SharedDesign] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Analysis, (self.spec, self.sets, self.basis)

    def __len__(self) -> int:
        return self.sets.count

    def __repr__(self) -> str:
        return f"<{len(self)} fits, each made again when it is asked for>"

    def __getitem__(self, i: Any) -> Any:
        if isinstance(i, slice):
            return [self[j] for j in range(len(self))[i]]
        i = range(len(self))[i]
        fit = self.fit(i)
        if not self.spec.function:
            self.adapter.attach(fit, self.sets.frame(self.sets.variables, i))
        return fit

    @property
    def adapter(self) -> Adapter:
        return adapter_for(self.spec.model_class)

    def design(self, formula: Formula) -> SharedDesign:
        """Give one of the spec's formulas, compiled once for all the sets."""
        if formula not in self._designs:
            dropped = self.adapter.dropped(self.spec) if formula is self.spec.predictors else ()
            is_outcome = formula is self.spec.outcome
            self._designs[formula] = SharedDesign(
                formula, self.sets, self.basis, is_outcome, dropped
            )
        return self._designs[formula]

    def summaries(self) -> list[FitSummary]:
        """Fit every set. Each distinct warning is given once."""
        same = not (self.spec.function or self.sets.vary(self.spec.columns))
        summaries = []
        distinct: dict[tuple[type[Warning], str], None] = {}
        for i in range(1 if same else len(self)):
            with warnings.catch_warnings(record=True) as caught:
                warnings.simplefilter("always")
                summary = self._summary(i)
            distinct.update({(w.category, str(w.message)): None for w in caught})
            summaries.append(_with_warnings(summary, caught) if caught else summary)
        for category, message in distinct:
            warnings.warn(message, category, stacklevel=3)
        return summaries * len(self) if same else summaries

    def _summary(self, i: int) -> FitSummary:
        spec, summary = self.spec, None
        if spec.function:
            return summarize(self.fit(i))
        outcome = self.design(spec.outcome)
        if spec.model_class is OLS and not spec.fit_kwds and spec.init_kwds.keys() <= {"subset"}:
            summary = least_squares(
                outcome, self.design(spec.predictors), i, len(self.sets.index(i))
            )
        summary = summary or summarize(self.fit(i))
        return replace(summary, event=self.adapter.event(spec, Response(outcome.design), summary))

    def fit(self, i: int) -> Any:
        """Fit set `i`."""
        try:
            if self.spec.function:
                return self.spec.function(self.sets.take(self.sets.source[i], i))
            return self.adapter.fit(self.spec, CompletedSet(self.spec, self.sets, i, self.design))
        except SupermiceError:
            raise
        except Exception as error:
            raise PoolingError(
                f"The analysis failed on imputation {i + 1}. {type(error).__name__}: {error}"
            ) from error

    def complete_rows(self) -> Ints:
        """Give the positions of the rows that are complete in the columns that are analysed."""
        if self.sets.imputations is None:
            raise PoolingError("Completed frames do not tell which cells were missing.")
        original = self.sets.template
        used = [name for name in self.spec.columns or self.sets.source.methods if name in original]
        seen = original[used].notna()
        if not seen.any().all():
            # A transform that centres a column makes all its cells vary, and hides its own gaps.
            seen = original[list(self.sets.source.methods)].notna().loc[:, lambda own: own.any()]
        complete = seen.all(axis=1).to_numpy() & bool(seen.size or not used)
        rows = self.sets.rows[0] if self.sets.rows else np.arange(len(original))
        return rows[complete[rows]]

    def listwise(self) -> Any:
        """Fit the complete rows."""
        rows = self.complete_rows()
        if not len(rows):
            raise PoolingError("No row is complete in the columns that the analysis uses.")
        return Analysis(self.spec, Sets(self.sets.source, 1, [rows]), self.basis)[0]


def _with_warnings(summary: FitSummary, caught: list[warnings.WarningMessage]) -> FitSummary:
    """Keep statsmodels' warnings for the summary. Some fits have no other sign of failure."""
    failure = (ConvergenceWarning, IterationLimitWarning)
    if summary.converged is None and any(issubclass(w.category, failure) for w in caught):
        summary = replace(summary, converged=False)
    told: tuple[type, ...] = (SingularMatrixWarning,)
    if summary.converged is False:
        told += failure
    messages = [
        " ".join(str(w.message).split())
        for w in caught
        if issubclass(w.category, ModelWarning) and not issubclass(w.category, told)
    ]
    return replace(summary, warnings=(*summary.warnings, *dict.fromkeys(messages)))
