"""Find the rules of columns with few values: dummies, bands, fixed values and absent values."""

import re
from collections.abc import Hashable, Iterator, Sequence

import numpy as np
import pandas as pd
from scipy.special import gammaln, xlogy

from supermice.arrays import Bools, Floats, Ints
from supermice.formula import quote
from supermice.rules.definitions import MOST_SHOWN, Bands
from supermice.rules.relations import Dummies, FixedValueRule, Inapplicable, Order
from supermice.rules.variables import MOST_BANDS, RuleColumn, is_unlikely, sample, together

#: A column with more levels names clusters, and one that was not asked is imputed as usual.
_MOST_CONDITIONS = 8
#: The rows that a level needs for a rule about it.
_LEAST_ROWS = 10
#: So many values are stray entries at a level, if they are no more than this share of its rows.
_STRAYS, _STRAY_SHARE = 2, 0.01
_INDICATOR = re.compile(r"missing|(^|[_. ])(miss?|isna|nan?|unknown|imputed)([_. ]|$)")


def _log_all_among(drawn: Floats, good: Floats, total: Floats) -> Floats:
    """Give the log chance that rows `drawn` from a `total` are all among the `good` ones."""
    spare = np.maximum(good - drawn, 0)
    return gammaln(good + 1) - gammaln(spare + 1) - gammaln(total + 1) + gammaln(total - drawn + 1)


def dummies(variables: Sequence[RuleColumn]) -> Iterator[Dummies]:
    """Yield sets of 0/1 columns of which no two are ever 1. Neighbors in the frame go first."""
    places = [j for j, each in enumerate(variables) if each.is_labels and each.family]
    own = [variables[j] for j in places]
    if len(own) < 2:
        return
    ones, seen = (
        np.array(rows, np.float32)
        for rows in zip(*((v.values == 1, v.seen) for v in own), strict=True)
    )
    exclusive, counts = ones @ ones.T == 0, (ones @ seen.T).astype(float)
    # How many rows of each pair would have both, if the two were unrelated.
    expected = counts * counts.T / np.maximum(seen @ seen.T, 1)
    np.fill_diagonal(expected, 0)
    free = list(range(len(own)))

    def grow(start: int) -> list[int]:
        members, at = [start], free.index(start)
        for j in (j for j in (*free[at + 1 :], *free[:at][::-1]) if exclusive[start, j]):
            beside = any(abs(places[j] - places[k]) == 1 for k in members)
            if exclusive[j, members].all() and (
                beside or is_unlikely(-expected[j, members].sum(), len(own))
            ):
                members.append(j)
                if _are_exhaustive([own[k] for k in members]):
                    break
        return sorted(members)

    while free:
        # The first few of a set may also fit the set before it.
        first = grow(free[0])
        members = max(first, grow(first[-1]), key=len)
        free.remove(members[0])
        evidence = expected[np.ix_(members, members)].sum() / 2
        members = [j for j in members if expected[j, members].sum() >= 0.5]
        if len(members) > 1 and is_unlikely(-evidence, len(own) ** 2):
            free, chosen = [j for j in free if j not in members], tuple(own[j] for j in members)
            exhaustive, names = (
                _are_exhaustive(chosen),
                ", ".join(str(each.name) for each in chosen),
            )
            yield Dummies(
                chosen, f"{'exactly' if exhaustive else 'at most'} one of {names} is 1", exhaustive
            )


def _are_exhaustive(variables: Sequence[RuleColumn]) -> bool:
    totals = np.sum(together(variables), axis=0)
    return len(totals) >= _LEAST_ROWS and bool((totals == 1).all())


def bands(variables: Sequence[RuleColumn]) -> Iterator[Bands]:
    """Yield the columns with few values that are functions of one other, the plainest first."""
    targets = [each for each in variables if each.n_values <= MOST_BANDS]
    if not targets or len(variables) < 2:
        return
    own, found = sample(targets)[:, :300], []
    for place, (source, x) in enumerate(zip(variables, sample(variables)[:, :300], strict=True)):
        order = np.argsort(x)[: np.count_nonzero(~np.isnan(x))]
        changes = np.abs(np.diff(own[:, order], axis=1)) > 0
        in_ties = changes[:, np.diff(x[order]) == 0].any(axis=1)
        for j in np.flatnonzero(
            ~in_ties & (changes.sum(axis=1) <= max(MOST_BANDS, 100 * source.is_labels))
        ):
            if targets[j] is not source and (
                rule := _bands(targets[j], source, len(targets) * len(variables))
            ):
                found.append(
                    (
                        -targets[j].n_values,
                        len(rule.values),
                        -variables.index(targets[j]),
                        place,
                        rule,
                    )
                )
    yield from (rule for *_, rule in sorted(found, key=lambda entry: entry[:4]))


def _bands(derived: RuleColumn, source: RuleColumn, n_tried: int) -> Bands | None:
    y, x = together([derived, source])
    distinct, first, which = np.unique(x, return_index=True, return_inverse=True)
    values, counts = y[first], np.unique(y, return_counts=True)[1]
    if (values[which] != y).any() or len(counts) < derived.n_values:
        return None
    starts = np.flatnonzero(np.diff(values, prepend=np.nan) != 0)
    # The log of the number of such functions, against that of the chance of fitting one.
    ways = min(
        len(starts) * np.log(len(distinct) * len(counts)), len(distinct) * np.log(len(counts))
    )
    if len(distinct) < source.n_values:
        # It must hold at values that are not yet seen, such as other clusters' numbers. Rows that
        # repeat a value are no evidence of that.
        counts = np.unique(values, return_counts=True)[1]
    if not is_unlikely(ways + xlogy(counts, counts / counts.sum()).sum(), n_tried):
        return None
    is_listed = source.is_labels or source.n_values <= MOST_BANDS
    if (
        len(distinct) < source.n_values
        if source.is_labels
        else not is_listed and len(starts) > len(counts) + 1
    ):
        return None
    cuts = np.array([_roundest(distinct[k - 1], distinct[k]) for k in starts[1:]])
    alone = (np.diff(starts, append=len(distinct)) == 1) & (np.bincount(which)[starts] > 1)
    alone &= is_listed | (distinct[starts] == 0)
    # Where zero is a band of its own, the next band starts just above it.
    cuts[alone[:-1] & (distinct[starts[:-1]] == 0)] = np.nextafter(0, 1)
    members = np.where(alone, distinct[starts], np.nan)
    return Bands.of(derived, source, cuts, values[starts], members)


def _roundest(low: float, high: float) -> float:
    """Give the lowest value of the upper band: the roundest number in the gap, or just above it."""
    for places in range(-15, 16):
        step = 10.0**-places
        for number in (
            np.round([np.ceil(low / step), np.round((low + high) / 2 / step)][::-1]) * step
        ):
            if low - 1e-9 * step <= number <= high + 1e-9 * step and (number or not places):
                return (
                    min(number, high)
                    if number > low + 1e-9 * step
                    else float(np.nextafter(low, np.inf))
                )
    return high


def _levels(variables: Sequence[RuleColumn], most: int) -> tuple[list[RuleColumn], Floats]:
    """List each column's common values: all if they are few, or else its point masses."""
    owners, levels = [], []
    for each in variables:
        values, counts = each.counted
        common = counts >= _LEAST_ROWS
        if each.n_values > most:
            common &= np.isin(values, each.point_masses)
        owners += [each] * common.sum()
        levels += list(values[common])
    return owners, np.array(levels)


def _counts(
    owners: Sequence[RuleColumn], levels: Floats, variables: Sequence[RuleColumn]
) -> tuple[Floats, Floats]:
    """Count the rows with each pair of levels, and those with a level and a value in a column."""
    both, seen = np.zeros((len(levels), len(levels))), np.zeros((len(levels), len(variables)))
    for start in range(0, len(variables[0].values), 2**14):
        rows = slice(start, start + 2**14)
        flags = np.array(
            [v.values[rows] == x for v, x in zip(owners, levels, strict=True)], np.float32
        )
        both += flags @ flags.T
        seen += flags @ np.array([each.seen[rows] for each in variables], np.float32).T
    return both, seen


def _listed(source: RuleColumn, levels: Floats) -> str:
    shown = ", ".join(map(source.show, levels))
    return (
        f"{quote(source.name)} == {shown}"
        if len(levels) == 1
        else f"{quote(source.name)} in [{shown}]"
    )


def fixed_values(variables: Sequence[RuleColumn]) -> Iterator[FixedValueRule]:
    """Yield the levels of one column at which another has only one value."""
    owners, levels = _levels(variables, MOST_BANDS)
    if len(levels) < 2:
        return
    both, seen = _counts(owners, levels, variables)
    columns = np.array([variables.index(each) for each in owners])
    drawn, found = seen[:, columns], dict[tuple[int, int], list[tuple[float, float]]]()
    for j, k in zip(*np.nonzero((both == drawn) & (both >= _LEAST_ROWS)), strict=True):
        if columns[j] != columns[k]:
            total = np.count_nonzero(owners[j].seen & owners[k].seen)
            if is_unlikely(
                _log_all_among(both[j, k], seen[k, columns[j]], np.array(total)), both.size
            ):
                found.setdefault((columns[j], columns[k]), []).append((levels[j], levels[k]))
    for (j, k), pairs in found.items():
        source, target, (at, values) = variables[j], variables[k], np.array(pairs).T
        # For two 0/1 columns, each way round says the same.
        if not (j > k and (k, j) in found and source.is_flag and target.is_flag):
            cases = (
                f"{target.show(v)} where {_listed(source, at[values == v])}"
                for v in np.unique(values)
            )
            text = "; ".join(cases) if len(at) <= MOST_SHOWN else f"fixed by {source.name}"
            yield FixedValueRule((source, target), f"{target.name} is {text}", at, values)


def inapplicable(source: RuleColumn, target: RuleColumn, levels: Floats) -> Inapplicable:
    """Build the rule that `target` has no value at these `levels`."""
    condition = _listed(source, levels)
    return Inapplicable(
        (source, target), f"{target.name} has no value where {condition}", levels, condition
    )


def absent_values(
    targets: Sequence[RuleColumn], sources: Sequence[RuleColumn], waves: Ints | None
) -> Iterator[Inapplicable]:
    """Yield the levels at which a column is never observed, and plainly would have been.

    A stray entry or two is too little to learn from, and counts as none. A wave in which a column
    was not asked is no evidence. Nor is a column that is named as an indicator of missing values.
    """
    sources = [s for s in sources if not _INDICATOR.search(str(s.name).lower())]
    owners, levels = _levels(sorted(sources, key=lambda each: each.n_values), _MOST_CONDITIONS)
    if not (len(levels) and targets):
        return
    both, seen = _counts(owners, levels, targets)
    sizes = both.diagonal()[:, None]
    never, rates = seen <= np.minimum(_STRAYS, _STRAY_SHARE * sizes), 1 - (seen + 1) / (sizes + 2)
    for target, flags, rate in zip(targets, never.T, rates.T, strict=True):
        asked: Bools = np.ones(len(target.seen), dtype=bool)
        if waves is not None and flags.any():
            asked = pd.Series(target.seen).groupby(waves).transform("any").to_numpy()
        found: dict[Hashable, list[int]] = {}
        lacking = asked & ~target.seen
        rows = {
            j: lacking & (owners[j].values == levels[j]) for j in np.flatnonzero(flags).tolist()
        }
        for j in sorted(rows, key=lambda j: -rows[j].sum()):
            # Rows that another condition explains are no evidence for this one.
            among = asked & owners[j].seen
            counts = [
                np.count_nonzero(each) for each in (rows[j] & asked, among & ~target.seen, among)
            ]
            again = owners[j].name in found and counts[0]
            # Missing at random, a level may lack the column as often as the worst of the others.
            worst = rate[~flags & [each is owners[j] for each in owners]].max(initial=1e-300)
            chance = max(_log_all_among(*np.array(counts, dtype=float)), counts[0] * np.log(worst))
            if again or is_unlikely(chance, never.size):
                found.setdefault(owners[j].name, []).append(j)
                asked = asked & ~rows[j]
        for own in found.values():
            yield inapplicable(owners[own[0]], target, np.sort(levels[own]))


def orders(variables: Sequence[RuleColumn]) -> Iterator[Order]:
    """Yield the pairs of which one never exceeds the other, though their ranges overlap."""
    own = [each for each in variables if each.family and not each.is_labels]
    if len(own) < 2:
        return
    values = sample(own)[:, :200] * np.array([[each.seconds] for each in own])
    lows, highs = np.array([each.counted[0][[0, -1]] * each.seconds for each in own]).T
    for first, x, high in zip(own, values, highs, strict=True):
        for k in np.flatnonzero(~(x > values).any(axis=1) & (lows < high)):
            if own[k] is not first and own[k].family == first.family:
                a, b = (
                    v * each.seconds
                    for v, each in zip(together([first, own[k]]), (first, own[k]), strict=True)
                )
                if len(a) and (a <= b).all() and is_unlikely(_log_ordered(a, b), len(own) ** 2):
                    # Only values on a lattice could have been equal.
                    strict = bool((a < b).all() and first.last_place and own[k].last_place)
                    yield Order.of(first, own[k], strict)


def _log_ordered(a: Floats, b: Floats) -> float:
    """Give the log chance that a random pairing has no `a` above its `b`."""
    ranks = np.arange(len(a))
    choices = np.searchsorted(np.sort(a), np.sort(b), side="right") - ranks
    return float(np.log(choices / (len(a) - ranks)).sum())
