"""Predictor matrices from the current values, with as little formula evaluation as possible."""

from collections.abc import Callable, Hashable, Mapping
from typing import Any

import numpy as np
import pandas as pd
import patsy

from supermice.arrays import Bools, Floats, Ints
from supermice.columns import Labels
from supermice.engine.sampler.state import State
from supermice.engine.spec.plan import Predictors
from supermice.engine.spec.table import Table
from supermice.exceptions import SettingError
from supermice.formula import Namespace, categorized, columns_in, parse
from supermice.methods.scales import IDENTITY, Scale

Scaling = Mapping[tuple[Hashable, Scale], tuple[Floats, Floats]]

KEEP_ROWS = patsy.NAAction(NA_types=[])


def scaling_of(table: Table, name: Hashable, scale: Scale) -> tuple[Floats, Floats]:
    """Give the centre and the factor of each column of ``X`` that a predictor takes.

    Indicators are doubled, not standardised: a rare level would otherwise escape every penalty.
    """
    observed, column = scale(table.observed(name)), table.columns[name]
    if isinstance(column, Labels):
        counts = np.bincount(observed.astype(np.intp), minlength=len(column.levels))
        return counts[1:] / max(len(observed), 1), np.full(len(counts) - 1, 2.0)
    if not len(observed):
        return np.zeros(1), np.ones(1)
    return np.array([observed.mean()]), np.array([1 / (observed.std() or 1)])


class MainEffects:
    """Columns taken by position, with categories as indicators."""

    def __init__(self, predictors: Predictors, state: State, scaling: Scaling) -> None:
        table = state.table
        self._state, self._raw = state, predictors.raw
        self._columns = [table.columns[name] for name in predictors.columns]
        widths = [table.width(name) for name in predictors.columns]
        self.sources = tuple(i for i, width in enumerate(widths) for _ in range(width))
        self.analyzed = tuple(predictors.columns[i] in predictors.analyzed for i in self.sources)
        self._scales = [predictors.scales.get(name, IDENTITY) for name in predictors.columns]
        keys = zip(predictors.columns, self._scales, strict=True)
        pairs = [scaling[key] for key in keys] or [(np.empty(0), np.empty(0))]
        self._centre, self._factor = (
            np.concatenate(side)[:, None] for side in zip(*pairs, strict=True)
        )

    def matrix(self, rows: Ints) -> Floats:
        """Give the matrix for some rows."""
        # Built transposed, so that every copy and every pass runs along memory.
        out = np.empty((self._raw + len(self.sources), len(rows)))
        at = int(self._raw)
        for column, scale in zip(self._columns, self._scales, strict=True):
            values = self._state.values[column.name]
            if isinstance(column, Labels) and len(column.levels) != 2:
                levels = np.arange(1, len(column.levels))[:, None]
                np.equal(levels, values[rows], out=out[at : at + len(levels)])
                at += len(levels)
            else:
                values.take(rows, out=out[at], mode="clip")
                if scale != IDENTITY:
                    out[at] = scale(out[at])
                at += 1
        if self._raw:
            out[0] = 1
        else:
            out -= self._centre
            out *= self._factor
        return out.T


class FormulaData:
    """Hands patsy the columns that some terms read, from numbers and codes.

    Attributes
    ----------
    reads : dict
        The columns of each term.
    """

    def __init__(self, table: Table, terms: list[patsy.Term]) -> None:
        self._table = table
        codes = {term: [factor.code for factor in term.factors] for term in terms}
        self.reads = {term: columns_in(codes[term], table.columns) for term in terms}
        self.columns = list(dict.fromkeys(name for term in terms for name in self.reads[term]))
        as_values = [code for term in terms for code in codes[term] if categorized(code) is None]
        self._as_values = columns_in(as_values, table.columns)
        self._as_series = columns_in([code for code in as_values if "." in code], table.columns)

    def __call__(
        self, values: Callable[[Hashable], Floats], terms: list[patsy.Term] | None = None
    ) -> dict[Hashable, Any]:
        names = self.columns if terms is None else {n for term in terms for n in self.reads[term]}
        return {name: self._view(name, values(name)) for name in names}

    def _view(self, name: Hashable, values: Floats) -> Any:
        column = self._table.columns[name]
        if not isinstance(column, Labels):
            return column.view(values) if name in self._as_series else values
        if column.numbers is None or name in self._as_values:
            return column.view(values)
        # patsy reads a categorical at once, and anything else value by value.
        levels = pd.Categorical(column.level_numbers)
        return levels.take(values.astype(np.intp))


def compile_terms(
    terms: list[patsy.Term], data: Mapping[Hashable, Any], names: Namespace
) -> patsy.DesignInfo:
    """Fix the levels, knots and centres of some terms."""
    try:
        with np.errstate(all="ignore"):
            return patsy.design_matrix_builders(
                [terms], lambda: iter([data]), names.environment(), KEEP_ROWS
            )[0]
    except patsy.PatsyError as error:
        raise SettingError(f"Cannot use the formula. {error}") from error


class FormulaTerms:
    """A patsy formula, compiled once. A term is evaluated again only when its columns change."""

    def __init__(self, predictors: Predictors, state: State) -> None:
        self._predictors, self._state = predictors, state
        terms = parse(predictors.formula or "1").rhs_termlist
        reads = FormulaData(state.table, terms).reads
        self._kept = [term for term in terms if not set(reads[term]) & set(predictors.without)]
        self._data = FormulaData(state.table, self._kept)
        # The user's terms learn their knots without the ignored rows. The hazard needs all rows.
        self._compile(slice(None) if predictors.lenient else state.table.learn)

    def _compile(self, rows: Bools | slice) -> None:
        predictors, table, terms = self._predictors, self._state.table, self._kept
        data = self._data(lambda name: self._state.values[name][rows])
        self._info = compile_terms(terms, data, predictors.names or Namespace())
        self._terms = {term: self._data.reads[term] for term in terms if term.factors}
        self._seen: dict[patsy.Term, list[int]] = {}
        self._matrix = np.ones((table.n_rows, len(self._info.column_names)), order="F")
        self._first = int(patsy.INTERCEPT in terms and not predictors.raw)
        spans = self._info.term_slices.values()
        sources = [i for i, span in enumerate(spans) for _ in range(span.start, span.stop)]
        self.sources = tuple(sources[self._first :])
        # These terms are the user's own choice, or the analysis's.
        self.analyzed = (True,) * len(self.sources)

    def _refresh(self) -> None:
        versions = self._state.versions
        now = {term: [versions[name] for name in reads] for term, reads in self._terms.items()}
        stale = [t for t in self._info.terms if t in now and now[t] != self._seen.get(t)]
        if not stale:
            return
        info = self._info.subset(stale)
        data = self._data(self._state.values.__getitem__, stale)
        with np.errstate(all="ignore"):
            (built,) = patsy.build_design_matrices([info], data, NA_action=KEEP_ROWS)
        for term in stale:
            values = np.asarray(built)[:, info.term_slices[term]]
            if self._predictors.lenient:
                values = np.where(np.isfinite(values), values, 0)
            elif not np.isfinite(values).all():
                raise SettingError(
                    f"The term {term.name()} of the formula {self._predictors.formula!r} is NaN "
                    "or infinite in some rows. Keep its columns in range with bounds=, or impute "
                    'them with method="pmm".'
                )
            if not self._predictors.raw:
                learnt = values[self._state.table.learn]
                varies = np.ptp(learnt, axis=0) > 0
                values = (values - learnt.mean(axis=0)) / np.where(varies, learnt.std(axis=0), 1)
            self._matrix[:, self._info.term_slices[term]] = values
        self._seen = now

    def matrix(self, rows: Ints) -> Floats:
        """Give the matrix for some rows."""
        try:
            self._refresh()
        except patsy.PatsyError:
            # An imputed value or an ignored row is out of a spline's range, or has a new level.
            self._compile(slice(None))
            self._refresh()
        return self._matrix.T[self._first :].take(rows, axis=1).T


class Joined:
    """Main effects followed by formula terms."""

    def __init__(self, main: MainEffects, added: FormulaTerms) -> None:
        self._main, self._added = main, added

    @property
    def sources(self) -> tuple[int, ...]:
        first = len(self._main.sources)
        return (*self._main.sources, *(first + source for source in self._added.sources))

    @property
    def analyzed(self) -> tuple[bool, ...]:
        return (*self._main.analyzed, *self._added.analyzed)

    def matrix(self, rows: Ints) -> Floats:
        """Give the matrix for some rows."""
        return np.vstack([self._main.matrix(rows).T, self._added.matrix(rows).T]).T


Design = MainEffects | FormulaTerms | Joined


class Designs(dict[Predictors, Design]):
    """The designs of one chain, each made when it is first needed."""

    def __init__(self, state: State, scaling: Scaling) -> None:
        self.state, self._scaling = state, scaling

    def __missing__(self, predictors: Predictors) -> Design:
        if predictors.formula is not None:
            self[predictors] = FormulaTerms(predictors, self.state)
            return self[predictors]
        main, added = MainEffects(predictors, self.state, self._scaling), predictors.added
        self[predictors] = main if added is None else Joined(main, FormulaTerms(added, self.state))
        return self[predictors]
