"""What can be learned of an analysis that is a function, by calling it again."""

import warnings
from collections.abc import Collection, Hashable, Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from supermice.analysis.sets import Sets
from supermice.arrays import Bools
from supermice.engine.spec.shapes import curved_terms
from supermice.exceptions import PoolingError, SettingError, SupermiceError
from supermice.formula import get_column
from supermice.imputations import Imputations
from supermice.models import FitSummary, ModelSpec, specify, summarize
from supermice.models.registry import adapter_for, adapter_of
from supermice.models.summaries import NOT_ERRORS, group_columns


def check_variances(spec: ModelSpec, sets: Sets, summary: FitSummary) -> None:
    """Refuse standard errors in the place of variances, which twice the rows would halve."""
    assert spec.function is not None
    frame, doubled = sets.whole_frame(0), summary
    with suppress(Exception), warnings.catch_warnings():  # It need not take such a frame.
        warnings.simplefilter("ignore")
        doubled = summarize(spec.function(pd.concat([frame, frame], ignore_index=True)))
    if doubled.names == summary.names and doubled.cov.diagonal().all():
        ratios = summary.cov.diagonal() / doubled.cov.diagonal()
        if ((ratios > 1.3) & (ratios < 1.65)).all():
            raise PoolingError(
                "The second of the function's pair falls with the root of the rows, as "
                f"standard errors do. {NOT_ERRORS}"
            )


@dataclass(frozen=True, eq=False)
class InnerModel:
    """The regression that a function turned out to fit, as its summary and its rows show it."""

    spec: ModelSpec
    sets: Sets
    summary: FitSummary

    @classmethod
    def of(cls, spec: ModelSpec, sets: Sets, summary: FitSummary) -> "InnerModel | None":
        """Give None unless the analysis is a function with a fit of a formula."""
        is_read = spec.function and spec.compatible and not spec.survey and summary.response
        return cls(spec, sets, summary) if is_read else None

    def unsuited(self) -> ModelSpec | None:
        """Give its terms in the data's own columns, if the sets would bias them."""
        source, whole = self.sets.source, self._read(self._frame, self._frame.columns)
        if whole is None or not (_curves(whole, self._frame) or _biases(source, whole)):
            return None
        own = self._read(self._frame, self._unchanged, subset=self._subset())
        return own if own and _biases(source, own) else None

    def check_made(self, sets: Imputations) -> None:
        """Refuse curves and products of columns that it makes, which cannot be imputed for."""
        whole = self._read(self._frame, self._frame.columns)
        if whole and len(whole.terms) == len(self._terms) and not _curves(whole, self._frame):
            return
        rows = self._first_rows
        own = None if rows is None else self._read(rows, rows.columns)
        if rows is None or own is None or (kept := set(self._unchanged)).issuperset(own.columns):
            return
        if kept.issuperset(own.outcome.columns):  # `unsuited` has judged the other curves.
            curved = _curves(own, rows)
            terms = [t.name for t in own.terms if t.name not in curved or {*t.columns} - kept]
            own = self._specify(terms, rows) or own
        try:
            made = sets[:2].transform(self._rows)
        except SupermiceError:  # The function's frames need not be alike.
            return
        if _biases(made, own):
            made_names = [name for name in own.columns if name not in kept]
            raise SettingError(
                f"The function fits columns of its own making, {made_names}. The imputations do "
                "not know their interactions or curves, and would bias them. Write the formula in "
                "the data's own columns, as in I(age ** 2) or I(bmi > 30):sex. To analyse the sets "
                "as they are, give compatible=False."
            )

    @cached_property
    def _frame(self) -> pd.DataFrame:
        return self.sets.whole_frame(0)

    @cached_property
    def _terms(self) -> list[str]:
        terms = self.summary.terms or group_columns(map(str, self.summary.names))
        return [name for name in terms if name != "Intercept"]

    def _rows(self, frame: pd.DataFrame) -> Any:
        """Give the frame to which it fits the formula, or None if the fit does not keep it."""
        assert self.spec.function is not None
        with warnings.catch_warnings():  # The pooled fits have given them.
            warnings.simplefilter("ignore")
            fit = self.spec.function(frame.copy())
        is_kept = hasattr(getattr(getattr(fit, "model", None), "data", None), "frame")
        return adapter_of(fit).rows(fit.model) if is_kept else None

    @cached_property
    def _first_rows(self) -> pd.DataFrame | None:
        return self._rows(self._frame)

    @cached_property
    def _unchanged(self) -> list[Hashable]:
        """The columns that reach the fit with values that they have in the data."""
        frame, rows = self._frame, self._first_rows
        if rows is None:
            return list(frame)
        shared = (name for name in frame if name in rows)
        return [name for name in shared if set(rows[name].dropna()) <= set(frame[name])]

    def _subset(self) -> Bools | None:
        """Flag the rows that it fits. If imputed cells choose them, all the rows stand in."""
        rows, names = self._first_rows, self._unchanged
        if rows is None or len(rows) == len(self._frame) or not names:
            return None
        last = self.sets.whole_frame(self.sets.count - 1)
        first, second = (
            pd.MultiIndex.from_frame(frame[names]).isin(pd.MultiIndex.from_frame(own[names]))
            for frame, own in [(self._frame, rows), (last, self._rows(last))]
        )
        return first if first.sum() == len(rows) and (first == second).all() else None

    def _read(
        self, frame: pd.DataFrame, names: Iterable[Hashable], subset: Bools | None = None
    ) -> ModelSpec | None:
        """Describe the terms that can be computed from some columns, if the outcome can."""
        read = partial(self._specify, frame=frame[list(names)], subset=subset)
        return read(self._terms) or read([term for term in self._terms if read([term])])

    def _specify(
        self, terms: list[str], frame: pd.DataFrame, subset: Bools | None = None
    ) -> ModelSpec | None:
        formula = f"{self.summary.response} ~ {' + '.join(terms) or 1}"
        init, rows = ({}, frame) if subset is None else ({"subset": subset}, frame[subset])
        with suppress(SupermiceError), np.errstate(all="ignore"):
            spec = specify(formula, None, frame, init, names=self.spec.names)
            if all(np.isfinite(own.compile(rows).matrix(rows)).all() for own in spec.formulas):
                adapter = adapter_for(self.summary.model_class)
                return replace(
                    spec, likelihood=adapter.likelihood(spec) if adapter.is_known else None
                )
        return None


def _curves(spec: ModelSpec, frame: pd.DataFrame) -> Collection[str]:
    return curved_terms(spec.terms, spec.variables, {}, spec.names, partial(get_column, frame))


def _biases(sets: Imputations, spec: ModelSpec) -> bool:
    try:
        sets._check_suits(spec)
    except SettingError:
        return True
    return False
