"""Find the columns that were computed as if the gaps in others were values.

In pandas ``x > 0`` is false where x is missing, ``fillna`` gives a constant, and ``sum``, ``mean``,
``any`` and ``max`` skip gaps. Such a column obeys its rule where its sources are observed, and
would dictate a wrong value where they are not.
"""

from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from supermice.arrays import Bools, Floats
from supermice.multilevel.structure import Groups
from supermice.rules.base import Rule
from supermice.rules.definitions import Bands, Definition, Sum
from supermice.rules.relations import FixedValueRule, Order
from supermice.rules.variables import RuleColumn, is_unlikely


class Careless(NamedTuple):
    """A column, and those over whose gaps it was computed."""

    name: Hashable
    sources: tuple[Hashable, ...]

    @classmethod
    def of(cls, column: RuleColumn, sources: Sequence[RuleColumn]) -> "Careless":
        return cls(column.name, tuple(each.name for each in sources))


def in_definition(rule: Definition) -> Careless | None:
    """Give the column of a definition that treats every gap alike, as chance rarely would."""
    if len(rule.sources) == 1:
        # Where a logarithm is missing, its source may well be zero.
        is_copy = rule.is_invertible and getattr(rule, "at_zero", None) is None
        for column, source in (rule.variables, rule.variables[::-1])[: 1 + is_copy]:
            if _is_constant_over_gaps(column, source) and not _is_a_gate(rule):
                return Careless.of(column, [source])
    elif isinstance(rule, Sum):

        def as_zeros(total: Floats, parts: Floats) -> Bools:
            return ~rule.misses(total, list(np.nan_to_num(parts)))

        def as_means(total: Floats, parts: Floats) -> Bools:
            means = np.nansum(parts, axis=0) / (~np.isnan(parts)).sum(axis=0)
            return ~rule.misses(total, list(np.where(np.isnan(parts), means, parts)))

        if any(_skips_gaps(rule.derived, rule.sources, way) for way in (as_zeros, as_means)):
            return Careless.of(rule.derived, rule.sources)
    return None


def maxima(relations: Sequence[Rule]) -> Iterator[Careless]:
    """Yield the columns that are the greatest, or any, of the observed ones below them."""
    below: dict[RuleColumn, dict[RuleColumn, None]] = {}
    for rule in relations:
        if isinstance(rule, Order):
            below.setdefault(rule.variables[1], {})[rule.variables[0]] = None
        elif isinstance(rule, FixedValueRule) and [*rule.levels, *rule.values] in ([0, 0], [1, 1]):
            # With two levels, "b is 1 where a is 1" says that a is 0 where b is 0.
            top, part = rule.variables[:: -1 if rule.levels[0] else 1]
            below.setdefault(top, {})[part] = None

    def as_greatest(top: Floats, parts: Floats) -> Bools:
        return top == np.nan_to_num(np.fmax.reduce(parts, axis=0))

    def as_any(top: Floats, parts: Floats) -> Bools:
        return top == (parts > 0).any(axis=0)

    for top, parts in below.items():
        if len(parts) > 1 and any(_skips_gaps(top, [*parts], way) for way in (as_greatest, as_any)):
            yield Careless.of(top, [*parts])


def group_means(variables: Sequence[RuleColumn], groups: Groups) -> Iterator[Careless]:
    """Yield the columns that are a group's mean of the observed values alone."""
    first = groups.first_rows[:200]
    heads = np.array([each.values[first] for each in variables])
    for source in (each for each in variables if each.family and not each.seen.all()):
        means, counts = groups.known_means(source.values, source.seen)
        means[counts == 0] = np.nan
        room = 1e-5 * np.nanmax(np.abs(means))
        if np.nanmax(np.abs(source.values - means)) > room:
            for j in np.flatnonzero(~(np.abs(heads - means[first]) > room).any(axis=1)).tolist():
                gaps = np.abs(variables[j].values - means)
                if np.isfinite(gaps[~source.seen]).any() and np.nanmax(gaps) <= room:
                    yield Careless.of(variables[j], [source])


def _is_constant_over_gaps(column: RuleColumn, source: RuleColumn) -> bool:
    given = column.values[~source.seen]
    if not len(given) or np.ptp(given) != 0:
        return False
    share = np.mean(column.values[source.seen] == given[0])
    return bool(is_unlikely(len(given) * np.log(share + 1 / len(source.seen)), 1))


def _is_a_gate(rule: Definition) -> bool:
    """Only smokers are asked how much they smoke, so only they can fail to say."""
    flag, source = rule.variables
    if not isinstance(rule, Bands) or flag.n_values > 2 or source.n_values <= 2:
        return False
    given = flag.values[~source.seen]
    skipping = rule.members[~np.isin(rule.values, given)]
    if len(skipping) != 1 or np.isnan(skipping[0]):
        return False
    # A dummy of one level is 0 over the gaps.
    return bool(not flag.family or given.all() if source.is_labels else skipping[0] == 0)


def _skips_gaps(
    column: RuleColumn, sources: Sequence[RuleColumn], agrees: Callable[[Floats, Floats], Bools]
) -> bool:
    """Say whether a column always `agrees` with what is observed of its sources."""
    parts = np.array([each.values for each in sources])
    gaps = np.isnan(parts)
    whole, lacking = (np.flatnonzero(column.seen & (gaps.any(axis=0) == k)) for k in (0, 1))
    if not (
        len(whole) and len(lacking) and agrees(column.values[lacking], parts[:, lacking]).all()
    ):
        return False
    # The same gaps in complete rows show how often a true one would.
    others = np.resize(whole, len(lacking))
    usual = agrees(column.values[others], np.where(gaps[:, lacking], np.nan, parts[:, others]))
    return bool(is_unlikely(len(lacking) * np.log((usual.sum() + 1) / (len(usual) + 1)), 2))
