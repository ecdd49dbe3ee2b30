"""Find the columns that are curves, sums or products of others, to the digits that are stored."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from fractions import Fraction
from itertools import groupby, product

import numpy as np

from supermice.arrays import Floats
from supermice.columns.numbers import are_years
from supermice.formula import quote
from supermice.numerics.regression import least_squares
from supermice.numerics.summaries import correlations, standardized
from supermice.rules.definitions import (
    FUNCTIONS,
    SQUARE,
    CurveRule,
    ProductRule,
    SmoothDefinition,
    Sum,
    Transformation,
    product_of_powers,
)
from supermice.rules.subsets import SPARE_ROWS, determinants
from supermice.rules.variables import RuleColumn, sample, together

#: Rounding may hide at most this share of the standard deviation that any one column contributes.
_MOST_ROUNDING = 0.1
#: A relation is tried if it leaves less than this share of a column's variance.
_NEARLY = 0.005
#: A total may be off by this share of its standard deviation in a few rows.
_SLACK = 1e-4
#: It may be plainly wrong in this share of the rows.
_MISTYPED = 0.005


def _plain(number: float) -> Iterator[float]:
    """Yield ever closer numbers, those that people write first."""
    yield float(round(number))
    yield (
        float(Fraction(number).limit_denominator(144))
        if abs(number) >= 0.005
        else 1 / round(1 / (number or 1))
    )
    yield from (float(f"{number:.4g}"), float(number))


def _holds(rule: SmoothDefinition, derived: Floats, sources: Sequence[Floats]) -> bool:
    """Say whether every row obeys a rule, to a tolerance that is small beside its parts."""
    head = [x[:50] for x in sources]
    if rule.misses(derived[:50], head).any() or not np.isfinite(rule.compute(sources)).all():
        return False
    if rule.misses(derived, sources).any():
        return False
    exact, tolerance = rule.exact(sources), np.nanmedian(rule.tolerance(sources))
    parts = (
        exact - rule.exact([*sources[:j], x[::-1], *sources[j + 1 :]])
        for j, x in enumerate(sources)
    )
    spreads = (np.std(part[np.isfinite(part)]) for part in (derived, *parts))
    return bool(tolerance <= _MOST_ROUNDING * min(spreads))


def _is_a_count(rule: SmoothDefinition, sources: Sequence[Floats]) -> bool:
    """Say whether a rule adds or subtracts common items. Those make few distinct rows."""
    if not isinstance(rule, Sum) or len(sources) < 2 or {*np.abs(rule.multiples)} != {1}:
        return False
    rarer = (len(x) - np.unique(x, return_counts=True)[1].max() for x in sources)
    return min(rarer) >= SPARE_ROWS


def _first(rules: Iterable[SmoothDefinition], values: Sequence[Floats]) -> SmoothDefinition | None:
    """Give the first of the rules that holds, with the least rounding that any of them needs."""
    rules, (derived, *sources) = list(rules), values
    if rules and len(np.unique(np.array(values)[:, :2000], axis=1).T) < len(values) + SPARE_ROWS:
        rules = [rule for rule in rules if _is_a_count(rule, sources)]
    tried = (replace(rule, rounding=rounding) for rounding in range(3) for rule in rules)
    return next((rule for rule in tried if _holds(rule, derived, sources)), None)


def _line(y: Floats, columns: Sequence[Floats]) -> Iterator[tuple[float, tuple[float, ...]]]:
    """Yield the constant and the multiples of a least-squares fit, in ever more digits."""
    X = np.array(columns).T
    slopes = least_squares(y - y.mean(), X - X.mean(axis=0))[0]
    for multiples in dict.fromkeys(zip(*map(_plain, slopes), strict=True)):
        rest = y - X @ multiples
        if all(multiples) and rest.std() < _MOST_ROUNDING * y.std():
            for constant in dict.fromkeys([0.0, *_plain((rest.max() + rest.min()) / 2)]):
                yield constant, multiples


def _written(constant: float, terms: Iterable[tuple[float, str]]) -> str:
    parts = [
        f"{k:.10g} * {code}".removeprefix("1 * ").replace("-1 * ", "-", k == -1)
        for k, code in terms
    ]
    return " + ".join(parts + [f"{constant:.10g}"] * bool(constant)).replace("+ -", "- ")


def _head(
    variables: Sequence[RuleColumn], code: str
) -> tuple[tuple[RuleColumn, ...], str, str, int]:
    return tuple(variables), f"{variables[0].name} = {code}", code, 0


def curves(variables: Sequence[RuleColumn]) -> Iterator[SmoothDefinition]:
    """Yield logarithms, squares and the like. The more exact way round comes first, and then
    the more natural.
    """
    own = [each for each in variables if each.family == "number" and each.n_values > 3]
    if len(own) < 2:
        return
    values, found = sample(own), []
    tried = [(function, function.apply(values)) for function in FUNCTIONS]
    tried.append((SQUARE, standardized(values)[0] ** 2 + 0 * values))
    close = correlations(values, np.vstack([bent for _, bent in tried])) ** 2 > 1 - _NEARLY
    for j, k in zip(*np.nonzero(close), strict=True):
        number, k = divmod(k, len(own))
        if j != k:
            found.append((own[j].last_place > 0 == own[k].last_place, number, -j, k))
    rules = []
    for _, number, j, k in sorted(found):
        pair = together([own[-j], own[k]])
        rules.append(_first(_curves(own[-j], own[k], tried[number][0], *pair), pair))
    yield from sorted(filter(None, rules), key=lambda rule: rule.rounding)


def _curves(
    derived: RuleColumn, source: RuleColumn, function: Transformation, y: Floats, x: Floats
) -> Iterator[CurveRule]:
    centers = [0.0]
    if function is SQUARE and len(np.unique(x)) > 3:
        a, b, _ = np.polyfit(x - x.mean(), y, 2)
        centers += _plain(x.mean() - b / (2 * a))
    everywhere, at_zero = source.values[source.seen], None
    undefined = ~np.isfinite(function.apply(everywhere))
    if undefined.any():
        if everywhere[undefined].any() or (x == 0).any():
            return
        at_zero = float(y.min())
    for center in dict.fromkeys(centers):
        inner = (
            f"({_written(-center, [(1, quote(source.name))])})" if center else quote(source.name)
        )
        side = int(everywhere.min() >= center) - int(everywhere.max() <= center)
        bent = function.apply(x - center)
        # Far from zero every curve is nearly straight, as the logarithm of a year is.
        by_curve, by_line = 1 - correlations(y[None], np.array([bent, x]))[0] ** 2
        for constant, (k,) in _line(y, [bent]) if by_curve < by_line / 2 else ():
            head = _head([derived, source], _written(constant, [(k, function.code.format(inner))]))
            yield CurveRule(
                *head, function, constant, k, center, side if function is SQUARE else 1, at_zero
            )


def _identities(
    variables: Sequence[RuleColumn],
    values: Floats,
    orient: Callable[[list[RuleColumn]], SmoothDefinition | None],
) -> Iterator[SmoothDefinition]:
    """Yield an equation for each exact linear relation among the rows of `values`."""
    (values, seen), pool = standardized(values), np.ones(len(variables))
    for target in reversed(range(len(variables))):
        while pool[target] and not variables[target].is_labels:
            tried = (
                sorted([target, *parts])
                for parts in determinants(values, seen, target, pool, _NEARLY)
            )
            distinct = (own for own, _ in groupby(tried) if len(own) > 1)
            rule = next(
                filter(None, (orient([variables[j] for j in own]) for own in distinct)), None
            )
            if rule is None:
                break
            pool[variables.index(rule.derived)] = 0
            yield rule


def _null_vector(columns: Sequence[Floats] | Floats) -> Floats:
    X = np.array(columns)
    unit = X.std(axis=1) + 1e-300
    return np.linalg.eigh(np.cov(X / unit[:, None]))[1][:, 0] / unit


def _best(
    rules: Iterable[SmoothDefinition | None], may_derive: Callable[[SmoothDefinition], bool]
) -> SmoothDefinition | None:
    return min(filter(None, rules), key=lambda r: (not may_derive(r), r.rounding), default=None)


def _with_slack(rules: Iterable[Sum], values: Sequence[Floats]) -> Iterator[Sum]:
    """Yield a total that is exact in most rows, and was published with fewer digits in others."""
    total, *parts = values
    for rule in rules:
        worst, is_off = np.abs(total - rule.exact(parts)).max(), rule.misses(total, parts)
        if _is_a_count(rule, parts) and is_off.mean() < 0.5 and worst < _SLACK * total.std():
            yield replace(rule, slack=worst)


def sums(
    variables: Sequence[RuleColumn], may_derive: Callable[[SmoothDefinition], bool]
) -> Iterator[SmoothDefinition]:
    """Yield linear identities. Derive the finest column, or a total, or one with gaps."""

    def orient(members: list[RuleColumn]) -> SmoothDefinition | None:
        values = together(members)
        return exact(members, values) or mistyped(members, values)

    def mistyped(members: list[RuleColumn], values: list[Floats]) -> SmoothDefinition | None:
        """Find a total that is wrong in a few rows, as one that was entered by hand is."""
        if len(members) < 3 or not (spared := int(_MISTYPED * len(values[0]))):
            return None
        errors = np.sign(_null_vector(values)) @ values
        kept = np.argsort(np.abs(errors - np.median(errors)))[:-spared]
        rule = exact(members, [x[np.sort(kept)] for x in values])
        return rule if rule and _is_a_count(rule, together(rule.variables)[1:]) else None

    def exact(members: list[RuleColumn], values: list[Floats]) -> SmoothDefinition | None:
        weights = _null_vector(values)
        steps = np.abs(weights) * [each.last_place for each in members]
        errors = [each.error(own).max() for each, own in zip(members, values, strict=True)]
        slack = _SLACK * (np.abs(weights) * np.std(values, axis=1)).max()
        # A year is no rounded sum, though a few smooth trends can give it to within a half.
        rounded = steps @ [len(members) == 2 or not are_years(own) for own in values]
        if np.std(weights @ values) > rounded + 2 * np.abs(weights) @ errors + slack:
            return None
        is_total = np.sign(weights) * np.sign(weights).sum() == 2 - len(members)
        coarse = np.round(steps / (steps.max() + 1e-300), 2)
        complete = [each.seen.all() for each in members]
        order = np.lexsort((-np.arange(len(members)), complete, ~is_total, coarse))
        rules = (one(members, values, j) for j in order[:6] if not members[j].is_labels)
        return _best(rules, may_derive)

    def one(members: list[RuleColumn], values: list[Floats], j: int) -> SmoothDefinition | None:
        members, values = ([own[j], *own[:j], *own[j + 1 :]] for own in (members, values))  # type: ignore[assignment]
        names = [quote(each.name) for each in members[1:]]
        rules = [
            Sum(*_head(members, _written(constant, zip(k, names, strict=True))), constant, k)
            for constant, k in _line(values[0], values[1:])
        ]
        return _first(rules, values) or _first(_with_slack(rules[:1], values), values)

    own = [each for each in variables if each.family]
    if len(own) > 1:
        yield from _identities(own, sample(own), orient)


def _products(members: Sequence[RuleColumn], powers: Sequence[int]) -> Iterator[ProductRule]:
    derived, *sources = together(members)
    ratios = derived / product_of_powers(sources, powers)
    ratios = ratios[np.isfinite(ratios)]
    if not len(ratios) or any(
        k % 2 == 0 and x.min() < 0 for x, k in zip(sources, powers, strict=True)
    ):
        return
    for factor in filter(None, dict.fromkeys(_plain(float(np.median(ratios))))):
        code = f"{factor:.10g}"
        for each, k in sorted(zip(members[1:], powers, strict=True), key=lambda pair: pair[1] < 0):
            code += f" {'*' if k > 0 else '/'} {quote(each.name)}" + f" ** {abs(k)}" * (abs(k) > 1)
        yield ProductRule(*_head(members, code.removeprefix("1 * ")), factor, tuple(powers))


def products(
    variables: Sequence[RuleColumn], may_derive: Callable[[SmoothDefinition], bool]
) -> Iterator[SmoothDefinition]:
    """Yield products and ratios, which are linear identities in logarithms."""

    def orient(members: list[RuleColumn]) -> SmoothDefinition | None:
        values = together(members)
        logs = np.log(np.abs(values))
        weights = _null_vector(logs[:, np.isfinite(logs).all(axis=0)])
        coarse = [
            each.last_place / np.median(np.abs(x[x != 0]))
            for each, x in zip(members, values, strict=True)
        ]
        rules = []
        for j in np.lexsort((-np.arange(len(members)), coarse)):
            powers = np.delete(-weights / weights[j], j)
            if (
                len(powers) > 1
                and (np.abs(powers - powers.round()) < 0.05).all()
                and powers.round().all()
            ):
                own = [members[j], *members[:j], *members[j + 1 :]]
                tried = _products(own, powers.round().astype(int).tolist())
                rules.append(_first(tried, together(own)))
        return _best(rules, may_derive)

    numbers = [each for each in variables if each.family == "number" and not each.is_labels]
    if len(numbers) > 2:
        yield from _identities(numbers, np.log(np.abs(sample(numbers))), orient)


def with_dummies(variables: Sequence[RuleColumn]) -> Iterator[SmoothDefinition]:
    """Yield the columns that are zero where a dummy is, and elsewhere equal to a third."""
    variables = [each for each in variables if each.family == "number"]
    if len(variables) < 3:
        return
    values = sample(variables)
    zero, nonzero = 1.0 * (values == 0), 1.0 * (np.abs(values) > 0)
    errors = np.array([each.error(own) for each, own in zip(variables, values, strict=True)])
    is_dummy = np.array([each.is_labels for each in variables])
    within = (nonzero @ zero.T == 0) & (zero @ zero.T >= SPARE_ROWS) & is_dummy
    np.fill_diagonal(within, False)
    for j, k in np.argwhere(within).tolist():
        rows = (values[k] == 1) & ~np.isnan(values[j])
        gaps = np.abs(values[:, rows] - values[j, rows])
        same = ~(gaps > errors[:, rows] + errors[j, rows]).any(axis=1)
        for i in np.flatnonzero(same).tolist():
            members = [variables[j], variables[k], variables[i]]
            derived, dummy, other = together(members)
            # Each way in which the product could fail must have had its chance.
            cases = product((0, 1), (False, True) if variables[i].is_labels else (True,))
            counts = [np.sum((dummy == d) & ((other != 0) == o)) for d, o in cases if d or o]
            if i not in (j, k) and min(counts) >= 2 * SPARE_ROWS:
                for rule in _products(members, (1, 1)):
                    if rule.factor == 1 and not rule.misses(derived, [dummy, other]).any():
                        yield rule
