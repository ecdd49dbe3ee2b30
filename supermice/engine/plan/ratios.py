"""Amounts that are taken per unit of a size: rates, returns, growth and figures per head.

An error that is drawn in the amount's own units would be huge beside a small size.
"""

import ast
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from supermice.arrays import Floats
from supermice.formula import columns_in, syntax
from supermice.formula.lineage import lineage
from supermice.formula.parsing import as_operator

#: A size's logarithm has at least this standard deviation. Narrower ones do no harm in simulations.
WIDE = 0.5
#: An amount grows with its size if the slope of their logarithms is nearer to 1 than to 0.
_ELASTICITY = 0.5
_FEWEST_ROWS = 20


class Quotient(NamedTuple):
    """A column above a fraction line and one below it, which `is_alone` there or not."""

    amount: Hashable
    size: Hashable
    is_alone: bool


def quotients(codes: Iterable[str], columns: Iterable[Hashable]) -> Iterator[Quotient]:
    """Yield those of some expressions. Logarithms are left out."""
    names = list(columns)

    def search(node: ast.AST) -> Iterator[Quotient]:
        if isinstance(node, ast.Call) and "log" in ast.unparse(node.func):
            return
        if isinstance(own := as_operator(node), ast.BinOp) and isinstance(own.op, ast.Div):
            above, below = (columns_in([ast.unparse(n)], names) for n in (own.left, own.right))
            yield from (Quotient(a, b, len(below) == 1) for a in above for b in below)
        for child in ast.iter_child_nodes(node):
            yield from search(child)

    return (own for code in codes for own in search(syntax(code)))


def quotients_in_use(
    codes: Iterable[str],
    derived: Mapping[Hashable, str],
    lags: Collection[Hashable],
    columns: Collection[Hashable],
) -> Iterator[Quotient]:
    """Yield those of an analysis's `codes`, and `derived` ones of columns that it does not read.

    The source of one of the `lags` stands for it as a size.
    """
    sources = {name: columns_in([code], columns) for name, code in derived.items()}
    used = {*lineage(columns_in(codes := list(codes), columns), sources)}
    found = [*quotients([*codes, *(derived[n] for n in derived if n in used)], columns)]
    found += (own for own in quotients(derived.values(), columns) if used.isdisjoint(own[:2]))
    return (own._replace(size=sources[own.size][0]) if own.size in lags else own for own in found)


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
        found: Iterable[Quotient],
        sources: Mapping[Hashable, tuple[Hashable, ...]],
        read: Callable[[Hashable], Floats | None],
    ) -> "Ratios":
        """Check some quotients, and those of the amounts that theirs are made of.

        `read` gives a number's observed values, with NaN for the rest; or None for other columns.
        """
        sizes, parts = dict[Hashable, Hashable](), set[Hashable]()
        for above, below, is_alone in found:
            for name in (
                n for n in lineage([above], sources) if n not in lineage([below], sources)
            ):
                amounts, own = read(name), read(below)
                if amounts is not None and own is not None and grows_with(amounts, own):
                    parts |= {name, below}
                    if is_alone or (amounts <= 0).any():
                        sizes.setdefault(name, below)
        return cls({name: size for name, size in sizes.items() if size not in sizes}, parts)
