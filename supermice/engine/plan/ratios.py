"""Amounts that are taken per unit of a size: rates, returns, growth and figures per head.

An error that is drawn in the amount's own units would be huge beside a small size.
"""

import ast
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping

import numpy as np

from supermice.arrays import Floats
from supermice.formula import columns_in, syntax
from supermice.formula.lineage import lineage

#: A size's logarithm has at least this standard deviation. Narrower ones do no harm in simulations.
_WIDE = 0.5
#: An amount grows with its size if the slope of their logarithms is nearer to 1 than to 0.
_ELASTICITY = 0.5
_FEWEST_ROWS = 20


def quotients(codes: Iterable[str], columns: Iterable[Hashable]) -> Iterator[tuple[Hashable, ...]]:
    """Yield each column above a fraction line, with the one below it. Logarithms are left out."""
    names = list(columns)

    def search(node: ast.AST) -> Iterator[tuple[Hashable, ...]]:
        if isinstance(node, ast.Call) and "log" in ast.unparse(node.func):
            return
        if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Div):
            above, below = (columns_in([ast.unparse(n)], names) for n in (node.left, node.right))
            yield from ((name, *below) for name in above if len(below) == 1)
        for child in ast.iter_child_nodes(node):
            yield from search(child)

    return (pair for code in codes for pair in search(syntax(code)))


def grows_with(amounts: Floats, sizes: Floats) -> bool:
    """Say whether some amounts are roughly in proportion to sizes that differ widely."""
    rows = np.isfinite(amounts) & np.isfinite(sizes) & (amounts != 0)
    if rows.sum() < _FEWEST_ROWS or (sizes <= 0).any():
        return False
    (_, both), (_, variance) = np.cov(np.log(np.abs(amounts[rows])), np.log(sizes[rows]))
    return bool(variance > _WIDE**2 and both > _ELASTICITY * variance)


def find_denominators(
    pairs: Iterable[tuple[Hashable, ...]],
    sources: Mapping[Hashable, tuple[Hashable, ...]],
    read: Callable[[Hashable], Floats | None],
) -> dict[Hashable, Hashable]:
    """Give the size of each amount in some `quotients`, and of the amounts that it is made of.

    `read` gives a number's observed values, with NaN for the rest, and None for any other column.
    """
    found: dict[Hashable, Hashable] = {}
    for above, below in pairs:
        for name in (n for n in lineage([above], sources) if n not in lineage([below], sources)):
            amounts, sizes = read(name), read(below)
            if amounts is not None and sizes is not None and grows_with(amounts, sizes):
                found.setdefault(name, below)
    return {name: size for name, size in found.items() if size not in found}
