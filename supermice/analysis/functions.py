"""What can be learned of an analysis that is a function, by calling it again."""

from collections.abc import Callable, Collection, Hashable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from supermice.analysis.resamples import Resamples
from supermice.analysis.sets import Sets
from supermice.arrays import Bools, Floats
from supermice.columns import copy_frame
from supermice.engine.spec.shapes import curved_terms
from supermice.exceptions import PoolingError, SettingError, SupermiceError, quietly
from supermice.formula import columns_in, get_column, variables
from supermice.formula.parsing import python_in, substituted, value_names
from supermice.imputations import Imputations
from supermice.imputations.gaps import matched_rows
from supermice.imputations.made import expressions_of
from supermice.models import Adapter, FitSummary, ModelSpec, specify, summarize
from supermice.models.arguments import PER_ROW
from supermice.models.reading import as_series
from supermice.models.registry import adapter_for, adapter_of, model_of
from supermice.models.summaries import NOT_ERRORS
from supermice.multilevel.structure import Groups

_ROOT_OF_TWO = 1.3, 1.65
#: A column is recoded, and not just top-coded, if this share of its values have moved.
_RECODED = 0.1


def check_variances(spec: ModelSpec, sets: Sets, summary: FitSummary) -> None:
    """Refuse standard errors in the place of variances, which twice the rows would halve."""
    record = sets.source.record

    def ratios(*identifiers: Hashable) -> Floats:
        twice = sets.doubled(Resamples(len(sets.template), identifiers=frozenset(identifiers)))
        with suppress(Exception), quietly():  # It need not take such a frame.
            assert spec.function is not None
            doubled = summarize(spec.function(twice.whole_frame(0)))
            if doubled.names == summary.names and doubled.cov.diagonal().all():
                return summary.cov.diagonal() / doubled.cov.diagonal()
        return np.ones(1)

    def are_errors(own: Floats) -> bool:
        return bool(((own > _ROOT_OF_TWO[0]) & (own < _ROOT_OF_TWO[1])).all())

    # Errors that are clustered by time need copies with times of their own, and a trend does not.
    timed = ratios(*record.groups, record.time)
    are_variances = record.time is None or (timed > _ROOT_OF_TWO[1]).all()
    if are_errors(timed) or (not are_variances and are_errors(ratios(*record.groups))):
        raise PoolingError(
            "The second of the function's pair falls with the root of the rows, as standard "
            f"errors do. {NOT_ERRORS}"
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
        source, roles = self.sets.source, self._roles
        made = {} if self._was_told else self._made
        whole = self._read(self._frame, self._frame.columns, made)
        if whole is None or not (roles or _curves(whole, self._frame) or _biases(source, whole)):
            return None
        names = [*self._unchanged, *columns_in(made.values(), list(self._frame))]
        read = partial(self._read, self._frame, dict.fromkeys(names), made, subset=self._subset())
        own = read(**roles) or read()
        return own if own and _biases(source, own) else None

    def vet(self, impute_for: Callable[[ModelSpec], Imputations]) -> None:
        """Have the sets made again if they do not suit it, and refuse what no sets could."""
        source = self.sets.source
        if unsuited := self.unsuited():
            source = impute_for(unsuited)
        if not self._was_told:
            self.check_made(source)

    def check_made(self, sets: Imputations) -> None:
        """Refuse what the sets lack of columns that it makes, if those cannot be imputed for."""
        whole = self._read(self._frame, self._frame.columns)
        if whole and len(whole.terms) == len(self._terms) and not _curves(whole, self._frame):
            return
        rows = self._first_rows
        groups = {key: own for key, own in self._roles.items() if key == "groups"}
        own = None if rows is None else self._read(rows, rows.columns, **groups)
        kept = {*self._unchanged, *self._made}
        if rows is None or own is None or kept.issuperset(own.columns):
            return
        if kept.issuperset(own.outcome.columns):  # `unsuited` has judged the other curves.
            curved = _curves(own, rows)
            terms = [t.name for t in own.terms if t.name not in curved or {*t.columns} - kept]
            own = self._specify(self.summary.response, terms, rows, **groups) or own
        try:
            made = sets[:2].transform(lambda frame: _rows_of(self._fit(frame)))
        except SupermiceError:  # The function's frames need not be alike.
            return
        if _biases(made, own):
            made_names = [name for name in own.columns if name not in kept]
            raise SettingError(
                f"The function fits columns of its own making, {made_names}. The imputations do "
                "not know their interactions, curves or groups, and would bias them. Write the "
                "formula in the data's own columns, as in I(age ** 2) or I(bmi > 30):sex. To "
                "analyse the sets as they are, give compatible=False."
            )

    @property
    def _was_told(self) -> bool:
        """Whether the sets were made for an analysis, which may be this one in other words."""
        return bool(self.sets.source.record.analyses)

    @cached_property
    def _frame(self) -> pd.DataFrame:
        return self.sets.whole_frame(0)

    @cached_property
    def _terms(self) -> list[str]:
        return list(self.summary.slope_terms)

    @cached_property
    def _adapter(self) -> Adapter:
        return adapter_for(self.summary.model_class)

    def _fit(self, frame: pd.DataFrame) -> Any:
        assert self.spec.function is not None
        with quietly():  # The pooled fits have given their warnings.
            return self.spec.function(copy_frame(frame))

    @cached_property
    def _first_fit(self) -> Any:
        return self._fit(self._frame)

    @cached_property
    def _first_rows(self) -> pd.DataFrame | None:
        return _rows_of(self._first_fit)

    @cached_property
    def _arguments(self) -> dict[str, Any]:
        return self._adapter.likelihood_arguments(model_of(self._first_fit))

    @cached_property
    def _roles(self) -> dict[str, Any]:
        """The columns that gave the fit its offset, weights and groups, where some did."""
        rows = self._frame if self._first_rows is None else self._first_rows
        rows, found = rows[self._unchanged], dict[str, Any]()
        for key in sorted(self._arguments.keys() & PER_ROW):
            if isinstance(values := self._arguments[key], str):
                found |= {key: values} if values in rows else {}
            elif np.shape(values) == (len(rows),) and np.ptp(values):
                found |= _source(key, values, rows)
        labels = [name for name in variables(rows) if name not in self.sets.source.methods]
        factors = self._adapter.factors(self._first_fit)
        named = (name for own in factors for name in _labeled_by(own, rows, labels)[:1])
        return found | ({"groups": groups} if (groups := [*dict.fromkeys(named)]) else {})

    @cached_property
    def _unchanged(self) -> list[Hashable]:
        """The columns that reach the fit with values that they have in the data."""
        frame, rows = self._frame, self._first_rows
        if rows is None:
            return [name for name in frame if _are_hashable(frame[name])]
        shared = (n for n in frame if n in rows and _are_hashable(frame[n], rows[n]))
        kept = [name for name in shared if set(rows[name].dropna()) <= set(frame[name])]
        new, old = ({name: own[name].value_counts() for name in kept} for own in (rows, frame))
        # A recode, as of a count to a flag, makes a value far commoner. So do rows that are
        # repeated, but even in the column with the most values. Any recode of two values is linear.
        moved = {name: new[name].sub(old[name], fill_value=0).clip(0).sum() for name in kept}
        commoner = [name for name in kept if moved[name] > _RECODED * len(rows)]
        if max(kept, key=lambda name: len(new[name]), default=None) in commoner:
            return kept
        return [name for name in kept if name not in commoner or len(old[name]) <= 2]

    def _subset(self) -> Bools | None:
        """Flag the rows that it fits. If imputed cells choose them, all the rows stand in."""
        rows = self._first_rows
        if rows is None or len(rows) == len(self._frame):
            return None
        last = self.sets.whole_frame(self.sets.count - 1)
        first, second = (
            matched_rows(frame, own, ties=True)
            for frame, own in [(self._frame, rows), (last, _rows_of(self._fit(last)))]
        )
        if first is None or second is None or {*first} != {*second}:
            return None
        return np.isin(np.arange(len(last)), first)

    @cached_property
    def _made(self) -> dict[str, str]:
        """The expression of each column of the formula that the function makes, where it shows."""
        frame, rows, places = self._frame, self._first_rows, None
        texts = self.summary.response, *self._terms
        words = {name for text in texts for tree in python_in(text) for name in value_names(tree)}
        if rows is None:  # Its rows may be the frame's, in their order.
            rows = self._adapter.kept_columns(self._first_fit)
            names = [name for name in rows if name in words and name not in frame]
            places = np.arange(len(frame)) if len(rows) == len(frame) else None
        elif names := [name for name in rows if name in words and name not in self._unchanged]:
            hashable = [name for name in frame if _are_hashable(frame[name])]
            places = matched_rows(
                frame[hashable], rows[rows.columns.intersection(hashable)], ties=True
            )
        if not names or places is None:
            return {}
        return expressions_of(rows[names], frame.iloc[places])

    def _read(
        self,
        frame: pd.DataFrame,
        names: Iterable[Hashable],
        made: Mapping[str, str] | None = None,
        **init: Any,
    ) -> ModelSpec | None:
        """Describe the terms that can be computed from some columns, if the outcome can."""
        codes = {name: f"I({code})" for name, code in (made or {}).items()}
        response, *terms = (substituted(t, codes) for t in (self.summary.response, *self._terms))

        def read(terms: list[str]) -> ModelSpec | None:
            return self._specify(response, terms, frame[list(names)], **init)

        return read(terms) or read([term for term in terms if read([term])])

    def _specify(
        self, response: str, terms: list[str], frame: pd.DataFrame, **init: Any
    ) -> ModelSpec | None:
        formula = f"{response} ~ {' + '.join(terms) or 1}"
        init |= {key: value for key, value in self._arguments.items() if key not in PER_ROW}
        rows = frame if init.get("subset") is None else frame[init["subset"]]
        with suppress(SupermiceError), np.errstate(all="ignore"):
            spec = specify(formula, None, frame, init, names=self.spec.names)
            columns = {*self._frame, *(() if self._first_rows is None else self._first_rows)}
            if any(name in columns and not callable(own) for name, own in spec.names.items()):
                return None  # A variable of the caller's stood in for a column that was left out.
            if all(np.isfinite(own.compile(rows).matrix(rows)).all() for own in spec.formulas):
                spec = as_series(spec, len(frame)) if self.summary.serial else spec
                return self._adapter.with_likelihood(spec, rows)
        return None


def _are_hashable(*columns: pd.Series) -> bool:
    return all(own.dtype != object or own.map(pd.api.types.is_hashable).all() for own in columns)


def _rows_of(fit: Any) -> Any:
    return adapter_of(fit).kept_rows(fit)


def _source(key: str, values: Floats, rows: pd.DataFrame) -> dict[str, Hashable]:
    """Give an argument as a column's name.

    An offset may be a logarithm and may be shifted. Weights may be a multiple.
    """
    for name, column in rows.select_dtypes("number").items():
        own = column.to_numpy(dtype=float, na_value=np.nan)
        if key == "weights":
            if own.sum() > 0 and np.allclose(values / values.mean(), own / own.mean()):
                return {key: name}
        elif np.ptp(values - own) < 1e-6:
            return {key: name}
        if key == "offset" and own.min() > 0 and np.ptp(values - np.log(own)) < 1e-6:
            return {"exposure": name}
    return {}


def _labeled_by(factor: Any, rows: pd.DataFrame, names: list[Hashable]) -> list[Hashable]:
    """List those of the `names` that a factor has as its own, or else that make the same groups."""
    own = factor.name if isinstance(factor, pd.Index) else factor
    if isinstance(own, str) and own in names:
        return [own]
    if np.shape(factor) != (len(rows),):
        return []
    groups = Groups.of("", factor)
    return [name for name in names if Groups.of(name, get_column(rows, name)).equals(groups)]


def _curves(spec: ModelSpec, frame: pd.DataFrame) -> Collection[str]:
    return curved_terms(spec.terms, spec.variables, {}, spec.names, partial(get_column, frame))


def _biases(sets: Imputations, spec: ModelSpec) -> bool:
    try:
        sets._check_suits(spec)
    except SettingError:
        return True
    return False
