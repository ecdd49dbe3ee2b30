"""The terms of a formula, compiled once and then evaluated on a chain's numbers and codes."""

from collections.abc import Callable, Collection, Hashable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from supermice.arrays import Floats, Ints
from supermice.columns import Column, Labels
from supermice.engine.spec.table import Table
from supermice.engine.spec.terms import ALL, DesignTerm, Fixed, SomeRows, Values
from supermice.formula import Design, Formula, column_of, columns_in, syntax
from supermice.formula.expressions import keyed
from supermice.formula.within import group_summary, summaries_in

#: Gives a column's values as a formula reads them.
Reader = Callable[[Floats], pd.Series]


@dataclass(frozen=True, eq=False)
class Summary:
    """A group's summary in the factor at some `place` of a design. Factors pickle only in one."""

    design: Design
    place: int
    code: str
    columns: tuple[Hashable, ...]

    def __call__(self, view: Callable[[Hashable], pd.Series]) -> pd.Series:
        return self.design.factors[self.place].part(self.code, {n: view(n) for n in self.columns})


@dataclass(frozen=True, eq=False)
class FormulaTerm(DesignTerm):
    """A term of a compiled formula.

    Attributes
    ----------
    rowwise : bool
        Whether it can be computed for any rows, as candidates need. Ranks and lags cannot.
    summaries : mapping
        The groups' summaries in it, by the names under which the design reads them. They are those
        of the whole columns, so a candidate does not move them.
    """

    design: Design
    readers: Mapping[Hashable, Reader]
    rowwise: bool
    summaries: Mapping[str, Summary]

    def pooled(self) -> "FormulaTerm | None":
        """Give the term with the overall means in the place of the groups', if it has only such."""
        found = (group_summary(syntax(own.code)) for own in self.summaries.values())
        if {own and own.function for own in found} != {"mean"}:
            return None
        means = {
            name: replace(own, code=f"0 * {own.code} + {own.code}.mean()")
            for name, own in self.summaries.items()
        }
        return replace(self, summaries=means)

    def __call__(self, values: Values, rows: Ints | slice = ALL) -> Floats:
        data = _view(self.readers, {name: values(name) for name in self.columns})
        data |= _summarized(self.summaries, self.readers, values)
        return self.design.matrix(data).T


def _summaries(design: Design, changing: Collection[Hashable]) -> dict[str, Summary]:
    found = {
        code: Summary(design, place, code, tuple(columns_in([code], factor.columns)))
        for place, factor in enumerate(design.factors)
        for code in summaries_in([factor.running], changing)
    }
    return {f"_summary{j}": own for j, own in enumerate(found.values())}


def _summarized(
    summaries: Mapping[str, Summary], readers: Mapping[Hashable, Reader], values: Values
) -> dict[Hashable, pd.Series]:
    whole, rows = (values.whole, values.rows) if isinstance(values, SomeRows) else (values, ALL)
    return {
        name: own(lambda other: readers[other](whole(other))).iloc[rows].reset_index(drop=True)
        for name, own in summaries.items()
    }


def _view(
    readers: Mapping[Hashable, Reader], values: Mapping[Hashable, Floats]
) -> dict[Hashable, pd.Series]:
    return {name: readers[name](own) for name, own in values.items()}


def _reader(column: Column, formula: Formula) -> Reader:
    """Text that only gives levels is read as a factor, which is quicker to code.

    Text that pandas is to convert stays text, so that its levels are sorted.
    """
    codes = (code for code in formula.codes if columns_in([code], [column.name]))
    is_factor = all(column_of(code, by_pandas=False) == column.name for code in codes)
    if isinstance(column, Labels) and column.is_text and is_factor:
        return column.as_factor
    return column.view


def compile_terms(
    formula: Formula, table: Table, values: Values, *, booleans_as_numbers: bool = False
) -> list[DesignTerm]:
    """Fix a formula's levels, knots and summaries at `values`, and give its terms.

    Knots and summaries come from the rows that are learned from. The intercept is a term of no
    columns, named "Intercept".
    """
    everyone = {name: values(name) for name in formula.columns}
    learned = {name: own[table.learn] for name, own in everyone.items()}
    views = {name: _reader(table.columns[name], formula) for name in formula.columns}
    sample = _view(views, learned)
    # The extra column gives the number of rows to a formula that reads none.
    data = _view(views, everyone) | {None: table.learn}
    design = formula.compile(
        data, lambda _: [sample], booleans_as_numbers=booleans_as_numbers, within=sample
    )
    design = design.holding(sample)
    terms: list[DesignTerm] = []
    for coded in design.terms:
        own, codes = design.subset([coded]), tuple(factor.code for factor in coded.factors)
        # Two analyses may have one term at different values of the caller's.
        digests = "".join(keyed(code, formula.names).removeprefix(code) for code in codes)
        labels = tuple(label + digests for label in coded.column_names)
        source: dict[str, Any] = {"codes": codes, "names": formula.names}
        if not coded.columns:
            terms.append(Fixed(coded.name, (), labels, own.matrix(data).T, **source))
            continue
        readers = {name: views[name] for name in coded.columns}
        if summaries := _summaries(own, table.missing):
            own = own.reading({each.code: name for name, each in summaries.items()})
        held = _summarized(summaries, readers, values)
        rowwise = all(factor.is_rowwise(data | held) for factor in own.factors)
        facts = own, readers, rowwise, summaries
        terms.append(FormulaTerm(coded.name, coded.columns, labels, *facts, **source))
    return terms
