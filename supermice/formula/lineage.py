"""Trace derived columns to their sources. `sources` gives the direct ones of each."""

import ast
import copy
from collections.abc import Collection, Hashable, Iterable, Mapping
from typing import TypeVar, cast

from supermice.formula.expressions import tree_of
from supermice.formula.parsing import name_in

T = TypeVar("T")
Sources = Mapping[Hashable, Iterable[Hashable]]


def lineage(names: Iterable[Hashable], sources: Sources) -> list[Hashable]:
    """List `names`, each followed by all the columns from which it is derived."""
    found = ([name, *lineage(sources.get(name, ()), sources)] for name in names)
    return list(dict.fromkeys(name for own in found for name in own))


def leaves(names: Iterable[Hashable], sources: Sources) -> list[Hashable]:
    """List the columns behind `names` that are not derived."""
    return [name for name in lineage(names, sources) if name not in sources]


def moving(sources: Sources, incomplete: Collection[Hashable]) -> Sources:
    """Keep the derived columns that move with their sources. No part moves a complete total."""
    return {name: own for name, own in sources.items() if name in incomplete}


def dependents(names: Collection[Hashable], sources: Sources) -> list[Hashable]:
    """List the derived columns that change with any of `names`."""
    return [n for n, own in sources.items() if any(s in names for s in lineage(own, sources))]


def relatives(names: Iterable[Hashable], sources: Sources) -> set[Hashable]:
    """Give the `lineage` of `names`, and the columns that are derived from any of that."""
    own = {*lineage(names, sources)}
    return own | {*dependents(own, sources)}


def expanded(node: ast.expr, codes: Mapping[Hashable, str]) -> ast.expr:
    """Put its expression in the place of each derived column, down to the sources."""

    class Expander(ast.NodeTransformer):
        def visit(self, node: ast.AST) -> ast.AST:
            if (name := name_in(node)) in codes:
                return self.visit(tree_of(codes[name]))
            return self.generic_visit(node)

    return cast(ast.expr, Expander().visit(copy.deepcopy(node)))


def after_needs(order: list[T], needs: Mapping[T, Collection[T]]) -> list[T]:
    """Delay each item until after those that it needs. A circle keeps its order."""
    waiting, done = dict.fromkeys(order), list[T]()
    while waiting:
        ready = (
            name for name in waiting if not any(n in waiting for n in needs[name] if n != name)
        )
        done.append(next(ready, next(iter(waiting))))
        del waiting[done[-1]]
    return done
