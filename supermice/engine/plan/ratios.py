"""Amounts that are taken per unit of a size: rates, returns, growth and figures per head.

An error that is drawn in the amount's own units would be huge beside a small size.
"""

import ast
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from supermice.arrays import Floats
from supermice.columns import Column
from supermice.columns.numbers import is_date
from supermice.engine.spec.shapes import scale_of
from supermice.formula import columns_in, syntax
from supermice.formula.lineage import Sources, lineage, moving
from supermice.formula.parsing import as_operator
from supermice.formula.shifts import copied_by

#: A size's logarithm has at least this standard deviation. Narrower ones do no harm in simulations.
WIDE = 0.5
#: An amount grows with its size if the slope of their logarithms is nearer to 1 than to 0.
_ELASTICITY = 0.5
_FEWEST_ROWS = 20

Columns = Collection[Hashable]


class Quotient(NamedTuple):
    """A column above a fraction line and one below it, which `is_alone` there or not."""

    amount: Hashable
    size: Hashable
    is_alone: bool


def _is_logarithm(function: ast.expr, scope: Mapping[str, Any]) -> bool:
    scale = scale_of(f"{ast.unparse(function)}(_x)", scope, "_x", np.arange(1.0, 100), {})
    return scale is not None and scale.name == "log"


def quotients(
    codes: Iterable[str], columns: Iterable[Hashable], scope: Mapping[str, Any]
) -> Iterator[Quotient]:
    """Yield those of some expressions. Logarithms are left out. `scope` has the caller's names."""
    names = list(columns)

    def search(node: ast.AST) -> Iterator[Quotient]:
        if isinstance(own := as_operator(node), ast.BinOp) and isinstance(own.op, ast.Div):
            above, below = (columns_in([ast.unparse(n)], names) for n in (own.left, own.right))
            yield from (Quotient(a, b, len(below) == 1) for a in above for b in below)
        for child in ast.iter_child_nodes(node):
            yield from outside_logarithms(child)

    def outside_logarithms(node: ast.AST) -> list[Quotient]:
        found = [*search(node)]
        is_logged = found and isinstance(node, ast.Call) and _is_logarithm(node.func, scope)
        return [] if is_logged else found

    return (own for code in codes for own in outside_logarithms(syntax(code)))


def _in_use(
    codes: list[str],
    derived: Mapping[Hashable, str],
    sources: Sources,
    columns: Columns,
    incomplete: Columns,
    scope: Mapping[str, Any],
) -> list[Quotient]:
    """List the quotients of an analysis's `codes`, and the `derived` ones of other amounts.

    Those leave alone an incomplete size that the analysis takes in some other way.
    """
    used = {*lineage(columns_in(codes, columns), sources)}
    found = [*quotients([*codes, *(derived[n] for n in derived if n in used)], columns, scope)]
    taken = used & {*incomplete} - {own.size for own in found}
    others = quotients(derived.values(), columns, scope)
    return [*found, *(own for own in others if own.amount not in used and own.size not in taken)]


def grows_with(amounts: Floats, sizes: Floats) -> bool:
    """Say whether some amounts are roughly in proportion to sizes that differ widely."""
    rows = np.isfinite(amounts) & np.isfinite(sizes) & (amounts != 0)
    if rows.sum() < _FEWEST_ROWS or (sizes <= 0).any():
        return False
    (_, both), (_, variance) = np.cov(np.log(np.abs(amounts[rows])), np.log(sizes[rows]))
    return bool(variance > WIDE**2 and both > _ELASTICITY * variance)


@dataclass(frozen=True)
class Ratios:
    """The amounts that grow with the sizes by which they are divided.

    Attributes
    ----------
    denominators : mapping
        The size per unit of which each amount is drawn. Where that is only a part of what divides
        it, a positive amount has none: its logarithm serves better.
    parts : set
        All the amounts and sizes.
    """

    denominators: Mapping[Hashable, Hashable]
    parts: set[Hashable]

    @classmethod
    def of(
        cls,
        codes: Iterable[str],
        derived: Mapping[Hashable, str],
        lags: Columns,
        columns: Columns,
        incomplete: Columns,
        read: Callable[[Hashable], tuple[Column, Floats]],
        scope: Mapping[str, Any],
    ) -> "Ratios":
        """Find those of an analysis's `codes` and of the `derived` columns' expressions.

        The column that one of the `lags` copies stands for it as a size. `read` gives a column
        with its observed values, and NaN for the rest.
        """

        def numbers(name: Hashable) -> Floats:
            column, values = read(name)
            return values if column.kind == "numeric" and not is_date(column) else values * np.nan

        sources = {name: columns_in([code], columns) for name, code in derived.items()}
        moved = moving(sources, incomplete)
        sizes, parts = dict[Hashable, Hashable](), set[Hashable]()
        written = {name: derived[name] for name in moved}
        for above, below, is_alone in _in_use([*codes], written, moved, columns, incomplete, scope):
            size = copied_by(derived[below]) if below in lags else below
            if size is None:
                continue
            for name in (n for n in lineage([above], moved) if n not in lineage([size], moved)):
                if grows_with(amounts := numbers(name), numbers(size)):
                    parts |= {name, size}
                    if is_alone or (amounts <= 0).any():
                        sizes.setdefault(name, size)
        return cls({name: size for name, size in sizes.items() if size not in sizes}, parts)
