"""Fit the analysis to each completed set, keeping no set and no model."""

import warnings
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace
from functools import partial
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
from supermice.analysis.functions import check_variances
from supermice.analysis.least_squares import least_squares
from supermice.analysis.sample import CompletedSet
from supermice.analysis.sets import Sets
from supermice.analysis.weighted import fit_with_survey, replicated
from supermice.arrays import Ints
from supermice.exceptions import PoolingError, SupermiceError, warn
from supermice.formula import Formula
from supermice.models import (
    Adapter,
    FitSummary,
    ModelSpec,
    Response,
    adapter_for,
    adapter_of,
    summarize,
)
from supermice.models.registry import summarize_any
from supermice.models.summaries import is_estimates, is_pair, response_of
from supermice.pooling.unpooled import NotPooledError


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
        self.sets = sets if sets.rows else sets.where(spec.subset, spec.lagged)
        self.sets.check_computed(spec.columns)
        self.basis = basis or self.sets
        self._designs: dict[Formula, tuple[int, SharedDesign]] = {}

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
            self.adapter.attach(fit, self._sample(i).frame(self.sets.variables, is_fitted=False))
        return fit

    @property
    def adapter(self) -> Adapter:
        return adapter_for(self.spec.model_class)

    @property
    def columns(self) -> list[Hashable]:
        """The columns that the analysis reads. A function may read any that was imputed."""
        return list(self.spec.columns or self.sets.source.methods)

    def _sample(self, i: int) -> CompletedSet:
        return CompletedSet(self.spec, self.sets, i, partial(self.design, i=i))

    def design(self, formula: Formula, i: int = 0) -> SharedDesign:
        """Give one of the spec's formulas, compiled once for all the sets.

        One with a term for each resampled group is compiled for set `i` alone.
        """
        sets, is_own = self.sets, self.sets.have_own_levels(formula.columns)
        i = i if is_own else 0
        if formula not in self._designs or self._designs[formula][0] != i:
            dropped = self.adapter.dropped(self.spec) if formula is self.spec.predictors else ()
            source = self.basis if sets.resamples and not is_own else sets
            levels, is_outcome = source.frame(formula.columns, i), formula is self.spec.outcome
            design = SharedDesign(formula, sets, levels, self.basis, is_outcome, dropped)
            self._designs[formula] = i, design
        return self._designs[formula][1]

    @property
    def has_group_terms(self) -> bool:
        """Whether the fits are to resamples, each with the coefficients of its own groups."""
        return self.sets.have_own_levels(self.spec.predictors.columns)

    def summaries(self) -> list[FitSummary]:
        """Fit every set. Each distinct warning is given once."""
        design = self.spec.survey.columns if self.spec.survey else ()
        same = not (self.spec.function or self.sets.vary([*self.spec.columns, *design]))
        summaries = []
        distinct: dict[tuple[type[Warning], str], warnings.WarningMessage] = {}
        for i in range(1 if same else len(self)):
            summary, caught = self.watched(i)
            distinct.update({(w.category, str(w.message)): w for w in caught})
            summaries.append(summary)
        for (category, message), own in distinct.items():
            if issubclass(category, DeprecationWarning):  # It is for the authors of that line.
                warnings.warn_explicit(message, category, own.filename, own.lineno)
            else:
                warn(message, category)
        return summaries * len(self) if same else summaries

    def watched(self, i: int) -> tuple[FitSummary, list[warnings.WarningMessage]]:
        """Give the summary of set `i` with what its warnings show, and those warnings."""
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            summary = self.summary(i)
        return _with_warnings(summary, caught) if caught else summary, caught

    def summary(self, i: int) -> FitSummary:
        """Give what is kept of the fit to set `i`."""
        spec, summary = self.spec, None
        if spec.function:
            return self._of_function(i)
        outcome = self.design(spec.outcome)
        is_plain = not (spec.fit_kwds or spec.survey) and spec.init_kwds.keys() <= {"subset"}
        if spec.model_class is OLS and is_plain:
            summary = least_squares(
                outcome, self.design(spec.predictors, i), i, len(self.sets.index(i))
            )
            summary = summary and replace(summary, response=response_of(spec))
        summary = summary or summarize(self.fit(i))
        return replace(summary, event=self.adapter.event(spec, Response(outcome.design), summary))

    def _of_function(self, i: int) -> FitSummary:
        result = self.fit(i)
        if self.sets.resamples is not None:
            return summarize_any(result)
        if is_estimates(result):
            raise PoolingError(
                "The function gave estimates alone. Give their covariance too, as a pair, or call "
                "fit(bootstrap=200), which needs none."
            )
        summary = summarize(result)
        if i == 0 and is_pair(result) and np.ndim(result[1]) < 2:
            check_variances(self.spec, self.sets, summary)
        return summary

    def fit(self, i: int) -> Any:
        """Fit set `i`."""
        spec, sets = self.spec, self.sets
        try:
            if spec.function and spec.replication:
                return replicated(spec, sets, i)
            if spec.function:
                return spec.function(sets.whole_frame(i))
            fit = self.adapter.fit(spec, self._sample(i))
            return fit_with_survey(spec, fit, sets, i) if spec.survey else fit
        except SupermiceError:
            raise
        except Exception as error:
            raise PoolingError(
                f"The analysis failed on imputation {i + 1}. {type(error).__name__}: {error}"
            ) from error

    def complete_rows(self) -> Ints:
        """Give the positions of the rows that are complete in the columns that are analyzed."""
        if self.sets.imputations is None:
            raise PoolingError("Completed frames do not tell which cells were missing.")
        sets, rows = self.sets.source, self.sets.positions(0)
        used = [name for name in self.columns if name in sets._store.base]
        return rows[~sets._lacks(used)[rows].any(axis=1)]

    def listwise(self) -> Any:
        """Fit the complete rows."""
        if self.sets.resamples is not None:
            return Analysis(self.spec, Sets(self.sets.source, 1), self.basis).listwise()
        rows = self.complete_rows()
        if not len(rows):
            raise PoolingError("No row is complete in the columns that the analysis uses.")
        fit = Analysis(self.spec, Sets(self.sets.source, 1, [rows]), self.basis)[0]
        adapter_of(fit).add_table_names(fit)
        return fit


def refuse_resamples(fits: Sequence[Any], what: str) -> None:
    """Refuse what needs imputations of the one sample, if the fits are to resamples."""
    if isinstance(fits, Analysis) and fits.sets.resamples is not None:
        raise needs_one_sample(what)


def refuse_group_terms(fits: Sequence[Any] | None, what: str) -> None:
    """Refuse what needs all of a model's coefficients, if its groups' own were not pooled."""
    if isinstance(fits, Analysis) and fits.has_group_terms:
        raise needs_one_sample(f"With a term for each resampled group, {what}")


def needs_one_sample(what: str, way_out: str = "Fit") -> NotPooledError:
    """Build the error for what resamples cannot give."""
    return NotPooledError(f"{what} needs imputations of one sample. {way_out} with no bootstrap=.")


def read_fits(fits: Iterable[Any], what: str) -> tuple[Sequence[Any], list[FitSummary]]:
    """Give the fits that `what` is to pool, and their summaries."""
    if isinstance(fits, Analysis):
        refuse_resamples(fits, what)
        return fits, fits.summaries()
    # Each is read as it comes, so that a wrong iterable fails at its first item.
    pairs = [(fit, summarize(fit)) for fit in fits]
    return [fit for fit, _ in pairs], [summary for _, summary in pairs]


def _with_warnings(summary: FitSummary, caught: list[warnings.WarningMessage]) -> FitSummary:
    """Keep statsmodels' warnings for the summary. Some fits have no other sign of failure."""
    failure = (ConvergenceWarning, IterationLimitWarning)
    if summary.converged is None and any(issubclass(w.category, failure) for w in caught):
        summary = replace(summary, converged=False)
    reported: tuple[type, ...] = (SingularMatrixWarning,)
    if summary.failed:
        reported += failure
    messages = [
        " ".join(str(w.message).split())
        for w in caught
        if issubclass(w.category, ModelWarning) and not issubclass(w.category, reported)
    ]
    return replace(summary, warnings=(*summary.warnings, *dict.fromkeys(messages)))
