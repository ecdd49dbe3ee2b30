"""Find a frame's rules, without loops or repeats among them."""

from collections import Counter
from collections.abc import Callable, Collection, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.random import default_rng

from supermice.arrays import Bools, Floats, Ints
from supermice.formula.lineage import lineage, relatives
from supermice.rules import equation_search, level_search
from supermice.rules.base import Cells, Rule
from supermice.rules.careless import Careless, in_definition, maxima
from supermice.rules.definitions import Bands, CurveRule, Definition, ProductRule, Sum
from supermice.rules.relations import Inapplicable, Order
from supermice.rules.variables import RuleColumn

_TRIAL_ROWS = 2000
#: The combinations of limits at which a row's missing parts are tried.
_CORNERS = 200
#: Stands for an infinite limit.
_FAR = 1e15
#: Columns that are equal at so many different values are a part and its whole.
_TIES = 30


@dataclass
class RuleSearch:
    """The rules found so far. Only those that bear on an incomplete column are kept.

    Attributes
    ----------
    drawn : collection
        The columns that must have a model of their own, and so are never derived.
    outcomes, covariates : collection
        Those of the analyses. An equation of them is read in the direction of the analysis.
    declared : mapping
        The sources of the columns that may be derived from those alone.
    as_declared : callable
        Gives a definition of such a column as the user has declared it, or None.
    blank : mapping
        The rows in which a column is already known to have no value.
    careless : list of Careless
        No rule joins one of these to its sources.
    """

    variables: Sequence[RuleColumn]
    incomplete: Collection[Hashable]
    drawn: Collection[Hashable]
    outcomes: Collection[Hashable]
    covariates: Collection[Hashable]
    declared: Mapping[Hashable, Collection[Hashable]] = field(default_factory=dict)
    as_declared: Callable[[Definition], Definition | None] = lambda rule: rule
    blank: Mapping[Hashable, Bools] = field(default_factory=dict)
    definitions: dict[Hashable, Definition] = field(default_factory=dict)
    relations: list[Rule] = field(default_factory=list)
    careless: list[Careless] = field(default_factory=list)
    #: Those that define no column, such as one among logarithms. They still limit the draws.
    _equations: list[Definition] = field(default_factory=list)

    @cached_property
    def _by_name(self) -> dict[Hashable, RuleColumn]:
        dummies = (rule.derived for rule in self.definitions.values())
        return {each.name: each for each in (*self.variables, *dummies)}

    def _ancestors(self, name: Hashable) -> set[Hashable]:
        """Give a column and all from which it is derived."""
        return {*lineage([name], self._sources)}

    @property
    def _sources(self) -> dict[Hashable, Collection[Hashable]]:
        return {**self.declared, **{n: own.columns[1:] for n, own in self.definitions.items()}}

    def _may_derive(self, rule: Definition) -> bool:
        derived = rule.derived
        if derived.name in self.definitions or derived.name in self.drawn:
            return False
        if derived.name in self.declared:
            return self.as_declared(rule) is not None
        if len(rule.sources) > 1 and self._is_backwards(rule):
            return False
        if any(derived.name in self._ancestors(each.name) for each in rule.sources):
            return False
        # A column cannot be derived if it is observed in rows where a source has no value.
        return not any((self._absent(v) & ~v.seen & derived.seen).any() for v in rule.sources)

    def _is_backwards(self, rule: Definition) -> bool:
        """Say whether a complete outcome would be derived, or a covariate from an outcome.

        ``after = before + change`` is backwards too, if the outcome ``change`` is missing wherever
        the covariate ``before`` is.
        """
        name = rule.derived.name
        if name in self.outcomes:
            return name not in self.incomplete
        outcomes = [v for v in rule.sources if self._ancestors(v.name) & {*self.outcomes}]
        given = set().union(*map(self._ancestors, self.covariates))
        gaps = (~v.seen & rule.derived.seen for v in rule.sources if v.name in given)
        is_computed = any(own.any() and not v.seen[own].any() for own in gaps for v in outcomes)
        return bool(outcomes) and (name in given or is_computed)

    def _define(self, rule: Definition) -> None:
        if not self._matters(rule) or self._is_careless(rule):
            return
        if careless := in_definition(rule):
            self.careless.append(careless)
        elif not self._may_derive(rule) or (isinstance(rule, Sum) and rule.leaves_a_choice):
            self._equations += [rule] * isinstance(rule, Sum | ProductRule)
        else:
            restated = self.as_declared(rule) if rule.derived.name in self.declared else None
            self.definitions[rule.derived.name] = restated or rule

    def _is_straight(self, rule: Definition) -> bool:
        """Say whether a curve only undoes another, as the root of a square does."""
        inner = self.definitions.get(rule.columns[1])
        if not (isinstance(rule, CurveRule) and isinstance(inner, CurveRule)):
            return False
        return bool(np.isclose(rule.function.apply(inner.function.apply(np.array(2.0))), 2))

    def _free(self, *kinds: type) -> list[RuleColumn]:
        """List the variables that are not derived, or not in one of these ways."""
        return [
            v for v in self.variables if not isinstance(self.definitions.get(v.name), kinds or Rule)
        ]

    def find_absent(
        self, targets: Collection[Hashable], barred: Collection[Hashable], waves: Ints | None
    ) -> None:
        """Find where the `targets` can have no value. The `barred` columns give no condition."""
        incomplete = [
            each for each in self.variables if each.name in targets and not each.seen.all()
        ]
        sources = [each for each in self.variables if each.name not in barred]
        self.relations += level_search.absent_values(incomplete, sources, waves)

    def find_definitions(self, dummies: Sequence[RuleColumn]) -> None:
        """Find the columns that are made from others, or from the `dummies` of a category."""
        with np.errstate(all="ignore"):
            for rule in equation_search.curves(self._free()):
                if not self._is_straight(rule):
                    self._define(rule)
            for rule in equation_search.sums(self._free(Bands), self._may_derive):
                self._define(rule)
            for rule in equation_search.products(self._free(CurveRule), self._may_derive):
                self._define(rule)
            for rule in equation_search.with_dummies([*self.variables, *dummies]):
                self._define(rule)
        for bands in level_search.bands(self._free(CurveRule, Bands)):
            self._define(bands)
        absent = {each.columns[1] for each in self.relations if isinstance(each, Inapplicable)}
        for name, curve in self.definitions.items():
            if isinstance(curve, CurveRule) and curve.at_zero is not None and name not in absent:
                self.relations.append(
                    level_search.inapplicable(curve.sources[0], curve.derived, np.zeros(1))
                )

    def find_relations(self) -> None:
        """Find equations, orders and fixed values that the definitions do not imply."""
        copies = {n for n, d in self.definitions.items() if len(d.sources) == 1 and d.is_invertible}
        own = [each for each in self.variables if each.name not in copies]
        orders = [r for r in level_search.orders(self.variables) if not {*r.columns} <= copies]
        fixed = list(level_search.fixed_values(own))
        for rule in (*self._equations, *self._attainable(orders), *fixed):
            if self._matters(rule) and self._adds(rule) and self._can_be_kept(rule):
                self.relations.append(rule)
        self.careless += maxima([*orders, *fixed])
        self.relations = [rule for rule in self.relations if not self._is_careless(rule)]

    def _attainable(self, orders: Sequence[Order]) -> Iterator[Order]:
        """Yield each order as far as the rows that have only one of its columns can keep it.

        A small upper value leaves no room for a strict order, and a zero shows that the lower
        column can be zero. A negative one refutes the order, unless the two are often equal.
        """
        steps_below = Counter(rule.columns[1] for rule in orders if rule.strict)
        curved = {d.columns[1] for d in self.definitions.values() if isinstance(d, CurveRule)}
        for rule in orders:
            first, second = rule.variables
            rows = ~(self._absent(first) | self._absent(second))
            above = [second, *(r.variables[1] for r in orders if r.variables[0] is second)]
            least = min(np.fmin.reduce(v.values[rows], initial=np.inf) * v.seconds for v in above)
            most = np.fmax.reduce(first.values[rows], initial=-np.inf) * first.seconds
            (low, high), room = first.limits, first.last_place * (1 + steps_below[first.name])
            if least < low * first.seconds and high == np.inf and first.name not in curved:
                is_part = len(np.unique(first.values[first.values == second.values])) >= _TIES
                first.widen(low := -np.inf if least < 0 and is_part else 0.0, high)
            spare = min(least / first.seconds - low, second.limits[1] - most / second.seconds)
            if spare >= 0:
                yield Order.of(first, second, rule.strict and spare >= room * (1 - 1e-9))

    def _absent(self, variable: RuleColumn) -> Bools:
        """Flag the rows in which a column can have no value."""
        own = (r for r in self.relations if isinstance(r, Inapplicable))
        flags = (r.applies(r.variables[0].values) for r in own if r.variables[1] is variable)
        return sum(flags, self.blank.get(variable.name, np.zeros(len(variable.values), dtype=bool)))

    def _adds(self, rule: Rule) -> bool:
        """Say whether rows of unrelated values can break a rule, and yet keep all the others."""
        ancestors = [name for each in rule.columns for name in self._ancestors(each)]
        if len({*ancestors}) == len(ancestors) and not isinstance(rule, Definition):
            return True
        variables, rng = self._by_name, default_rng(0)

        def read(name: Hashable) -> Floats:
            if own := self.definitions.get(name):
                return own.compute([cells[each.name] for each in own.sources])
            return rng.choice(variables[name].values[variables[name].seen], _TRIAL_ROWS)

        cells = Cells(read, lambda _: np.ones((), bool))
        with np.errstate(all="ignore"):
            broken = rule.is_broken(cells)
            for other in self.relations:
                if {*other.columns} <= {*ancestors}:
                    broken = broken & ~other.is_broken(cells)
        # Rounding alone breaks an equation now and then.
        return bool(broken.mean() > 0.05 * isinstance(rule, Definition))

    def _can_be_kept(self, rule: Rule) -> bool:
        """Say whether each row can keep an order on a derived column, given its observed parts."""
        if not (isinstance(rule, Order) and self.definitions.keys() & rule.columns):
            return True
        rows, rng = np.flatnonzero(~np.all([v.seen for v in rule.variables], 0)), default_rng(0)

        def completed(variable: RuleColumn) -> Floats:
            if own := self.definitions.get(variable.name):
                tried = own.compute([cells[each.name] for each in own.sources])
            else:
                tried = rng.choice(np.clip(variable.limits, -_FAR, _FAR), len(rows))
            return np.where(variable.seen[rows], variable.values[rows], tried)

        for _ in range(_CORNERS):
            cells = Cells(lambda name: completed(self._by_name[name]), lambda _: np.ones((), bool))
            with np.errstate(all="ignore"):
                if not len(rows := rows[rule.is_broken(cells)]):
                    return True
        return False

    def _matters(self, rule: Rule) -> bool:
        return any(name in self.incomplete for name in rule.columns)

    def sources_of(self, careless: Careless) -> set[Hashable]:
        """Give a careless column's sources, those that they are made from, and those they make."""
        return relatives(careless.sources, self._sources)

    def _is_careless(self, rule: Rule) -> bool:
        # A zero in the place of a gap may mean that there is no value, as it does for a wage.
        if isinstance(rule, Inapplicable) and not rule.levels.any():
            return False
        own = (each for each in self.careless if each.name in rule.columns)
        return any(self.sources_of(each) & {*rule.columns} - {each.name} for each in own)
