"""Terms of a regression, as functions of a chain's numbers and codes."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from supermice.arrays import Bools, Floats, Ints
from supermice.columns import Column, Labels
from supermice.engine.spec.table import Table, evaluate
from supermice.formula import Expression
from supermice.formula.shifts import Shifted
from supermice.formula.subsets import membership
from supermice.methods.scales import IDENTITY, Scale
from supermice.numerics.summaries import weighted_quantiles

#: Gives a column's numbers or codes in the rows at hand.
Values = Callable[[Hashable], Floats]

ALL = slice(None)


@dataclass(frozen=True)
class SomeRows:
    """The `Values` of some rows of the `whole` columns, with the `changed` ones in their place."""

    whole: Values
    rows: Ints | slice
    changed: Mapping[Hashable, Floats]

    def __call__(self, name: Hashable) -> Floats:
        return self.changed[name] if name in self.changed else self.whole(name)[self.rows]


@dataclass(frozen=True, eq=False)
class DesignTerm(ABC):
    """Some columns of a design.

    Attributes
    ----------
    columns : tuple
        The columns of the data that it reads.
    labels : tuple of str
        The names of the columns that it gives.
    codes : tuple of str
        The Python expressions of its factors, if it comes from a formula.
    names : mapping
        The caller's names that those see.
    """

    name: str
    columns: tuple[Hashable, ...]
    labels: tuple[str, ...]
    codes: tuple[str, ...] = field(default=(), kw_only=True)
    names: Mapping[str, Any] = field(default_factory=dict, kw_only=True)

    @abstractmethod
    def __call__(self, values: Values, rows: Ints | slice = ALL) -> Floats:
        """Give its matrix for the `values` of some rows, as ``(labels, rows)``.

        An undefined cell is NaN or infinite.
        """

    def fixed_if_complete(self, table: Table) -> "DesignTerm":
        """Give a term that is not evaluated again, if its columns never change."""
        if table.missing.keys() & self.columns:
            return self
        matrix = self(table.values.__getitem__)
        return Fixed(
            self.name, self.columns, self.labels, matrix, codes=self.codes, names=self.names
        )


@dataclass(frozen=True, eq=False)
class MainEffect(DesignTerm):
    """A number on its scale, or the indicators of its levels."""

    column: Column
    scale: Scale

    @classmethod
    def of(cls, table: Table, name: Hashable, scale: Scale = IDENTITY) -> "MainEffect":
        labels = tuple(f"{name}[{j}]" for j in range(table.width(name)))
        return cls(str(name), (name,), labels, table.columns[name], scale)

    def __call__(self, values: Values, rows: Ints | slice = ALL) -> Floats:
        own = values(self.column.name)
        out = np.empty((len(self.labels), len(own)))
        code_main_effect(self.column, self.scale, own, out)
        return out


def code_main_effect(column: Column, scale: Scale, values: Floats, out: Floats) -> int:
    """Write a column's main effect into the first rows of `out`, and count those."""
    if not isinstance(column, Labels):
        out[0] = scale(values)
        return 1
    levels = column.indicated[:, None]
    np.equal(levels, values, out=out[: len(levels)])
    return len(levels)


@dataclass(frozen=True, eq=False)
class Fixed(DesignTerm):
    """Values that never change."""

    matrix: Floats

    def __call__(self, values: Values, rows: Ints | slice = ALL) -> Floats:
        return self.matrix[:, rows]


@dataclass(frozen=True, eq=False)
class Evaluated(DesignTerm):
    """The value of an expression, such as an offset or a condition."""

    expression: Expression
    readers: Mapping[Hashable, Column]

    @classmethod
    def of(cls, expression: Expression, table: Table, *fields: Any) -> "Evaluated":
        readers = {name: table.columns[name] for name in expression.columns}
        return cls(
            expression.code, expression.columns, (expression.key,), expression, readers, *fields
        )

    def read(self, result: pd.Series) -> Floats:
        """Turn the expression's result into numbers."""
        return result.to_numpy(dtype=float)

    def __call__(self, values: Values, rows: Ints | slice = ALL) -> Floats:
        return self.read(evaluate(self.expression, self.readers, values))[None]


@dataclass(frozen=True, eq=False)
class Membership(DesignTerm):
    """The indicator of the rows that an analysis takes, or may take. It sees the `table`'s gaps."""

    subset: Expression | None
    table: Table
    has_waves: Bools

    @classmethod
    def of(
        cls, key: str, subset: Expression | None, has_waves: Bools, table: Table
    ) -> "Membership":
        """It also reads the incomplete columns that decide whether its own have a value."""
        name, columns = (subset.code, subset.columns) if subset else ("all the waves", ())
        absences = tuple(
            own
            for own in table.absences
            if own.column in columns and own.source in table.missing
            if not any(isinstance(each, Shifted) for each in own.derived.values())
        )
        table = replace(table, absences=absences)
        return cls(name, table.with_gates(columns), (key,), subset, table, has_waves)

    def __call__(self, values: Values, rows: Ints | slice = ALL) -> Floats:
        def read(name: Hashable) -> pd.Series:
            return self.table.columns[name].view(self.table.with_gaps(name, values, rows))

        has_waves = self.has_waves[rows]
        taken = np.ceil(membership(self.subset, (), read)) if self.subset else 1.0
        return np.where(has_waves, taken, 0.0)[None]


#: The rows with this share of all the weight count as equally heavy. With more than so many rows,
#: the share falls.
_HEAVY_SHARE, _HEAVY_ROWS = 0.25, 1000


@dataclass(frozen=True, eq=False)
class Weight(DesignTerm):
    """Weights over their `mean`; or their logarithm, in which zero counts as the `least`.

    None counts as more than the `most`, or a few heavy rows would get a slope from far outside.
    """

    source: DesignTerm
    mean: float
    least: float
    most: float
    is_logged: bool = False

    @classmethod
    def of(cls, source: DesignTerm, values: Floats) -> "Weight":
        labels = (f"weight {source.labels[0]}",)
        heavy = min(_HEAVY_SHARE, _HEAVY_SHARE * np.sqrt(_HEAVY_ROWS / len(values)))
        limits = weighted_quantiles(values, values, np.array([0, 1 - heavy]))
        return cls(source.name, source.columns, labels, source, values.mean(), *limits)

    def logarithm(self, most: float) -> "Weight":
        """Give the logarithm, with a limit of its own."""
        name, labels = f"log({self.name})", (f"log {self.labels[0]}",)
        return replace(self, name=name, labels=labels, most=most, is_logged=True)

    def __call__(self, values: Values, rows: Ints | slice = ALL) -> Floats:
        weights = np.minimum(self.source(values, rows), self.most)
        return np.log(np.maximum(weights, self.least)) if self.is_logged else weights / self.mean


@dataclass(frozen=True, eq=False)
class ProductTerm(DesignTerm):
    """A term times a single column, such as a weight. Where that is zero, so is the product.

    `kept` has the places of the term's columns that it takes.
    """

    term: DesignTerm
    indicator: DesignTerm
    kept: Ints

    @classmethod
    def of(cls, term: DesignTerm, indicator: DesignTerm, kept: Ints | None = None) -> "ProductTerm":
        kept = np.arange(len(term.labels)) if kept is None else kept
        columns = tuple(dict.fromkeys([*term.columns, *indicator.columns]))
        labels = tuple(f"{term.labels[j]} in {indicator.labels[0]}" for j in kept)
        return cls(
            f"{term.name}:{indicator.name}"
            if isinstance(indicator, Weight) or indicator.codes
            else f"{term.name} in {indicator.name}",
            columns,
            labels,
            term,
            indicator,
            kept,
        )

    def __call__(self, values: Values, rows: Ints | slice = ALL) -> Floats:
        factor = self.indicator(values, rows)
        return factor * np.where(factor, self.term(values, rows)[self.kept], 0)
