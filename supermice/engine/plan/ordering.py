"""The order of the updates in a cycle, and the blocks of columns that are drawn together.

In a block each column is drawn without the later ones, in the rows where those are missing too.
That is one Gibbs step for the whole block, so its columns cannot hold each other in place.
"""

from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby, pairwise

import numpy as np
from scipy.sparse.csgraph import connected_components

from supermice.arrays import Bools, Ints
from supermice.engine.plan.coupling import determines
from supermice.engine.spec.settings import Settings
from supermice.engine.spec.table import Table
from supermice.formula.lineage import after_needs
from supermice.numerics.summaries import patterns

#: Each missing-data pattern of a block costs a fit, so larger blocks are not worth their price.
MAX_PATTERNS = 15


@dataclass(frozen=True)
class VisitSequence:
    """The order of the updates.

    Attributes
    ----------
    blocks : list of list
        The columns in order, split into blocks. Most blocks have one column.
    coupled : set of tuple
        The pairs, both ways round, of which one nearly determines the other.
    """

    blocks: list[list[Hashable]]
    coupled: set[tuple[Hashable, Hashable]]

    @property
    def order(self) -> list[Hashable]:
        return [name for block in self.blocks for name in block]


def visit_sequence(
    table: Table,
    names: Sequence[Hashable],
    settings: Settings,
    needs: Mapping[Hashable, Collection[Hashable]],
    tied: Sequence[Collection[Hashable]],
    last: Collection[Hashable],
    leading: Collection[Hashable],
) -> VisitSequence:
    """Order the incomplete columns `names`, each after those that it `needs`.

    Unless the user gave an order, the columns with the fewest missing values come first. The
    columns of each `tied` set are one block. The `last` ones come last, with those tied to them.
    The `leading` ones come before their near copies.
    """
    if len(names) < 2:
        return VisitSequence([[name] for name in names], set())
    missing = np.array([table.missing[name] for name in names])
    packed = np.packbits(missing, axis=1)
    overlap = np.array([(row & packed).any(axis=1) for row in packed])
    same = np.array([(row == packed).all(axis=1) for row in packed])
    function = determines(table, names) & overlap
    ruled = np.zeros_like(function)
    for parts in (*tied, *(composition.parts for composition in settings.compositions)):
        member = np.array([name in parts for name in names])
        ruled |= np.outer(member, member)
    function |= ruled
    counts = missing.sum(axis=1)
    # x goes before its square, which cannot tell the sign of x.
    depth = (function & ~function.T).sum(axis=0)
    leads = np.array([name in leading for name in names])
    depth += ~leads & (function & function.T)[leads].any(axis=0)
    order = np.lexsort((depth, counts))
    block = _blocks(function, same | ruled, missing)
    if not _is_monotone(missing[order]):
        first = {label: at for at, label in reversed(list(enumerate(block[order])))}
        order = np.lexsort((counts, depth, [first[label] for label in block]))
    linked = connected_components(function, directed=False)[1]
    is_last = np.isin(linked, linked[[name in last for name in names]])
    order = order[np.argsort(is_last[order], kind="stable")]
    position = {name: j for j, name in enumerate(names)}
    asked = [name for name in settings.order if name in position]
    # A column that follows one of a tied set must follow them all, or it would split their block.
    whole = {
        name: {*own}.union(*(each for each in tied if name not in each and {*each} & {*own}))
        for name, own in needs.items()
    }
    visits = after_needs(list(dict.fromkeys([*asked, *(names[j] for j in order)])), whole)
    if _is_monotone(missing[[position[name] for name in visits]]):
        block = np.zeros_like(block)
    return VisitSequence(
        [list(run) for _, run in groupby(visits, lambda name: block[position[name]])],
        {(names[j], names[k]) for j, k in zip(*np.nonzero(function | function.T), strict=True)},
    )


def _is_monotone(missing: Bools) -> bool:
    return all((earlier <= later).all() for earlier, later in pairwise(missing))


def _blocks(function: Bools, same: Bools, missing: Bools) -> Ints:
    """Label the columns that are missing together or that determine each other."""
    linked = function | same
    _, labels = connected_components(linked, directed=False)
    for label in np.flatnonzero(np.bincount(labels) > 4):
        members = labels == label
        if len(patterns(missing[members])[0]) - 1 > MAX_PATTERNS:
            linked[members] = same[members]
    return connected_components(linked, directed=False)[1]
