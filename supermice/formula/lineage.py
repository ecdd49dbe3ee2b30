"""Trace derived columns to their sources. `sources` gives the direct ones of each."""

from collections.abc import Hashable, Iterable, Mapping

Sources = Mapping[Hashable, Iterable[Hashable]]


def lineage(names: Iterable[Hashable], sources: Sources) -> list[Hashable]:
    """List `names`, each followed by all the columns from which it is derived."""
    found = ([name, *lineage(sources.get(name, ()), sources)] for name in names)
    return list(dict.fromkeys(name for own in found for name in own))


def leaves(names: Iterable[Hashable], sources: Sources) -> list[Hashable]:
    """List the columns behind `names` that are not derived."""
    return [name for name in lineage(names, sources) if name not in sources]
