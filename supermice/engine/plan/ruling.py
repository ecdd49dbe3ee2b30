"""Find the frame's rules, and read the table again in their light."""

from collections.abc import Callable, Collection, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import numpy as np
import pandas as pd

from supermice.arrays import Bools, Floats
from supermice.columns import Column, Labels
from supermice.columns.numbers import Periods, Times, is_date
from supermice.engine.plan.choice import choose_method
from supermice.engine.plan.coupling import repeating
from supermice.engine.plan.declared import as_declared, limiting
from supermice.engine.plan.deduction import blanked, with_absences
from supermice.engine.plan.derivation import computed_over_gaps
from supermice.engine.plan.grouping import Grouping, is_calendar
from supermice.engine.plan.proxies import first_waves
from supermice.engine.record import Notice, Topic
from supermice.engine.sampler.passive import (
    Computed,
    ancestors,
    in_order,
    outcome_sources,
    sources_of,
)
from supermice.engine.spec.regression import regressions_of
from supermice.engine.spec.settings import ColumnSettings, Settings
from supermice.engine.spec.table import Table
from supermice.formula import Expression, Namespace
from supermice.formula.lineage import relatives
from supermice.formula.shifts import Shifted
from supermice.methods.base import Method
from supermice.models import ModelSpec
from supermice.rules import level_search
from supermice.rules.base import Cells, Rule, RuleSet
from supermice.rules.careless import Careless, group_means
from supermice.rules.definitions import Bands, Definition, SmoothDefinition, Sum
from supermice.rules.relations import Dummies, FixedValueRule, Inapplicable
from supermice.rules.search import RuleSearch
from supermice.rules.variables import RuleColumn


@dataclass(frozen=True, eq=False)
class AppliedRules:
    """The rules, and what they make of the table.

    Attributes
    ----------
    rules : tuple of Rule
        As the plan lists them.
    settings : Settings
        With the derived columns that were found.
    categories : mapping
        The dummies of each column that stands for a set of them. The frame has no such column.
    careless : mapping
        For a column, those that were computed as if its gaps were values. They do not predict it.
    deducing : pair of list
        The rules that fill cells, and those that blank them.
    """

    table: Table
    settings: Settings
    methods: Mapping[Hashable, Method]
    rules: tuple[Rule, ...] = ()
    rule_set: RuleSet = field(default_factory=lambda: RuleSet(()))
    categories: Mapping[Hashable, tuple[Hashable, ...]] = field(default_factory=dict)
    careless: Mapping[Hashable, list[Hashable]] = field(default_factory=dict)
    deducing: tuple[Sequence[Definition], Sequence[Inapplicable]] = ((), ())

    @cached_property
    def dummies(self) -> dict[Hashable, Hashable]:
        """The category of each dummy."""
        return {name: own for own, names in self.categories.items() for name in names}

    def spelled_out(self, names: Collection[Hashable]) -> tuple[Hashable, ...]:
        """Put its dummies in the place of each category."""
        return tuple(dict.fromkeys(n for name in names for n in self.categories.get(name, (name,))))

    def partly_known(self, name: Hashable) -> Bools:
        """Flag the rows in which a category is missing, though some of its dummies are not."""
        own = (
            ~self.table.missing.get(n, np.zeros((), bool)) for n in self.categories.get(name, ())
        )
        return sum(own, np.zeros(self.table.n_rows, dtype=bool)) & self.table.missing[name]

    def known_by_band(self, name: Hashable, bands: Collection[Hashable]) -> Bools:
        """Flag the rows in which a column is missing, and one of some `bands` of it is not.

        A model without the bands must learn from them too, since a band may say who withholds.
        """
        own = (r for r in self.rule_set.by_column.get(name, ()) if isinstance(r, Bands))
        seen = (self.table.seen(r.derived.name) for r in own if r.derived.name in bands)
        return sum(seen, np.zeros(self.table.n_rows, dtype=bool)) & self.table.missing[name]

    def is_fixed(self, name: Hashable, is_known: Callable[[Hashable], bool]) -> Bools:
        """Flag the rows in which another column fixes a column's value, if that one `is_known`."""
        fixed = np.zeros(self.table.n_rows, dtype=bool)
        for rule in self.rule_set.by_column.get(name, ()):
            if (
                isinstance(rule, FixedValueRule)
                and rule.columns[1] == name
                and is_known(rule.columns[0])
            ):
                fixed |= ~np.isnan(rule.value(self.table.values[rule.columns[0]]))
        return fixed

    def notices(self) -> Iterator[Notice]:
        """Yield what a summary must say of the rules."""
        table, careless = self.table, self.careless
        for name in (name for name in table.in_use if name not in table.added):
            for own in table.why_absent(name):
                yield Notice(Topic.LEFT_MISSING, column=name, condition=own.facts["condition"])
        for name in dict.fromkeys(name for own in careless.values() for name in own):
            sources = self.spelled_out([source for source in careless if name in careless[source]])
            yield Notice(Topic.COMPUTED_OVER_GAPS, column=name, sources=[*sources])
        for rule in (r for r in self.rules if isinstance(r, Definition) and len(r.sources) == 1):
            for name, other in (rule.columns, rule.columns[::-1]):
                if name in table.deduced and other not in table.filled.keys() | table.added:
                    yield Notice(Topic.COPIED, column=name, source=other)

    def sharing(self, name: Hashable) -> Iterator[tuple[SmoothDefinition, list[Hashable]]]:
        """Yield each equation of a column, with the others that may be unknown in it too.

        Of those, the last to be drawn is a remainder.
        """
        tied = {other for own in self.tied if name in own for other in own} - {name}
        for rule in self.rule_set.by_column.get(name, ()):
            if isinstance(rule, SmoothDefinition):
                yield rule, [other for other in rule.columns if other in tied]

    def larger_parts(self, name: Hashable) -> Iterator[Hashable]:
        """Yield the columns that are `sharing` a sum with one, and typically add more to it."""
        for rule, others in self.sharing(name):
            if isinstance(rule, Sum):
                parts = zip(rule.columns, (1, *rule.multiples), strict=True)
                sizes = {n: abs(k * self.table.typical(n)) for n, k in parts}
                yield from (other for other in others if sizes[other] > sizes[name])

    @cached_property
    def tied(self) -> list[list[Hashable]]:
        """Sets of columns that would hold each other in place in the rows that lack several."""
        missing, tied = self.table.missing, []
        pairs = {rule.columns: rule for rule in self.rules if isinstance(rule, FixedValueRule)}
        for rule in self.rule_set.rules:
            names = [name for name in rule.columns if name in self.methods]
            gaps = np.sum([missing[name] for name in names], axis=0)
            if isinstance(rule, Definition):
                is_free = rule.columns[0] not in names and missing.get(rule.columns[0], False)
                tight = bool(np.any((gaps > 1) & ~np.asarray(is_free)))
            else:
                both_ways = isinstance(rule, FixedValueRule) and (
                    rule.columns[::-1] in pairs or rule.is_binary
                )
                tight = both_ways and bool(np.any(gaps > 1))
            tied += [names] * bool(tight)
        return tied


def apply_rules(
    table: Table,
    settings: Settings,
    methods: Mapping[Hashable, Method],
    grouping: Grouping | None,
    specs: Sequence[ModelSpec],
) -> AppliedRules:
    """Find the rules. Fill the cells that they determine, and blank those that have no value.

    A column of ``set_derived`` that is observed where a source is not limits that source. It is
    searched too, for a rule that can be solved backwards.
    """
    declared = limiting(table, settings)
    while True:
        applied = _applied(table, settings, methods, grouping, specs, declared)
        careless = {name for own in applied.careless.values() for name in own}
        for name in filter(careless.__contains__, declared):
            raise computed_over_gaps(name)
        found = declared.keys() & {r.columns[0] for r in applied.rules if isinstance(r, Definition)}
        if found == declared.keys():
            return applied
        declared = {name: own for name, own in declared.items() if name in found}


def _applied(
    table: Table,
    settings: Settings,
    methods: Mapping[Hashable, Method],
    grouping: Grouping | None,
    specs: Sequence[ModelSpec],
    declared: Mapping[Hashable, Expression],
) -> AppliedRules:
    blank = {n: ~own.defined for n, own in settings.derived.items() if isinstance(own, Shifted)}
    names = [n for n in table.in_use if n in declared or n not in settings.derived]
    names = [n for n in names if _may_have_rules(n, table, settings, methods)]
    if not methods.keys() & names or len(names) < 2:
        return AppliedRules(blanked(table, blank, settings), settings, methods)
    variables = [
        rule_column(table.columns[name], table.values[name], table.learn) for name in names
    ]
    drawn = [name for name in names if _is_set_by_hand(settings.imputer(name), table)]
    sets = [
        rule
        for rule in level_search.dummies(
            [v for v in variables if v.name not in {*drawn, *declared}]
        )
        if methods.keys() & rule.columns and (len(rule.columns) > 2 or not rule.exhaustive)
    ]
    recodes, categories = [], {}
    for rule in sets:
        table, category, own = _with_category(table, rule)
        recodes += own
        categories[category.name] = rule.columns
        at = variables.index(rule.variables[0])
        variables = [
            *variables[:at],
            category,
            *(v for v in variables[at:] if v not in rule.variables),
        ]
    outcomes = {name for spec in specs for name in spec.outcome_columns}
    named = {n for s in specs for r in regressions_of(s) for n in r.covariates} - outcomes
    # A lag may be the outcome's own.
    outcomes |= outcome_sources(outcomes, named - blank.keys(), settings.derived)
    covariates = ancestors(named, settings.derived) - outcomes
    search = RuleSearch(
        variables,
        table.missing.keys(),
        [*drawn, *categories],
        outcomes,
        covariates,
        sources_of(declared),
        lambda rule: as_declared(table, declared[rule.columns[0]], rule),
    )
    search.definitions |= {rule.columns[0]: rule for rule in recodes}
    imputers = {name: settings.imputer(name) for name in (*methods, *categories)}
    asked = {name for name, own in imputers.items() if own.extrapolate or own.where or own.bounds}
    asked |= {
        name
        for name, own in categories.items()
        if any(settings.imputer(n).extrapolate for n in own)
    }
    if grouping and grouping.times is not None:
        free = [name for name in names if name in table.missing and name not in asked]
        blank |= (early := first_waves(table, grouping.structure, free))
        table = replace(table, hand_made_lags=frozenset(early))
        search.blank = {name: rows[table.learn] for name, rows in early.items()}
    # A wave may have skipped a question. But a guess is too little on which to fill a whole wave.
    stated = None if grouping is None or grouping.is_guessed else grouping
    waves = stated.waves.codes[table.learn] if stated and stated.waves else None
    barred = [*stated.names, stated.time] if stated else []
    barred += [name for name in names if is_calendar(table.observed_series(name))]
    search.find_absent(imputers.keys() - asked, barred, waves)
    search.find_definitions([rule.derived for rule in recodes])
    factors = (*grouping.nested, *grouping.crossed) if grouping else ()
    learned = (own.take(np.flatnonzero(table.learn)) for own in factors)
    with np.errstate(all="ignore"):
        means = [each for factor in learned for each in group_means(variables, factor)]
    search.find_relations()
    definitions = list(search.definitions.values())
    derived = {
        rule.columns[0]: Computed(rule.code, rule.columns[1:], Namespace(np=np), rule)
        for rule in definitions
        if rule.columns[0] not in declared
    }
    settings = replace(settings, derived=in_order({**settings.derived, **derived}))
    absent = [rule for rule in search.relations if isinstance(rule, Inapplicable)]
    # If a column's absent cells are to be imputed, so are its sources' and their derived columns'.
    asked = relatives(asked, sources_of(derived))
    absent = [rule for rule in absent if rule.columns[1] not in asked]
    relations = [r for r in search.relations if r in absent or not isinstance(r, Inapplicable)]
    table = with_absences(table, definitions, absent, blank, settings)
    known = Cells(lambda n: np.where(table.learn, table.seen_values(n), np.nan), table.seen)
    fixing = [rule for rule in relations if isinstance(rule, FixedValueRule)]
    RuleSet(fixing).settle(known, fixing)
    relations = [rule for rule in relations if not rule.is_refuted(known).any()]
    methods = {**methods, **{n: choose_method(table, n, settings)[0] for n in categories}}
    return AppliedRules(
        replace(table, added=frozenset(categories)),
        settings,
        {n: own for n, own in methods.items() if n in table.missing and n not in derived},
        (*sets, *definitions[len(recodes) :], *relations),
        RuleSet([*definitions, *relations]),
        categories,
        _careless_by_source(table, search, means),
        (definitions, absent),
    )


def _careless_by_source(
    table: Table, search: RuleSearch, means: Collection[Careless]
) -> dict[Hashable, list[Hashable]]:
    """List the careless columns of each incomplete one, with the complete ones that they give."""
    found: dict[Hashable, list[Hashable]] = {}
    for careless in (*search.careless, *means):
        sources, names = search.sources_of(careless), [careless.name]
        # Many columns are nearly a function of a group's mean, and do not hold a row's own value.
        if careless not in means:
            real = {*sources, *search.outcomes, *search.covariates, *table.missing}
            others = [name for name in table.in_use if name not in real]
            names += repeating(table, names, others)
        for source in sources:
            found.setdefault(source, []).extend(names)
    return {name: list(dict.fromkeys(found[name])) for name in table.missing if name in found}


def read_new_rows(
    ruling: AppliedRules, values: Mapping[Hashable, Floats], index: pd.Index
) -> Table:
    """Give the table of other rows, with `values` for the frame's columns, under the same rules."""
    known, values = ruling.table, dict(values)
    for name, dummies in zip(ruling.categories, ruling.rules, strict=False):
        assert isinstance(dummies, Dummies)
        values[name] = dummies.category(np.array([values[each] for each in dummies.columns]))
    columns = {name: known.columns[name] for name in values}
    table = Table(
        columns,
        values,
        {},
        np.zeros(len(index), dtype=bool),
        index,
        added=known.added,
        training=known,
    )
    return with_absences(table, *ruling.deducing, {}, ruling.settings)


def _may_have_rules(
    name: Hashable, table: Table, settings: Settings, methods: Mapping[Hashable, Method]
) -> bool:
    """Leave out what the user has exempted or ruled by hand, and what never varies."""
    imputer, observed = settings.imputer(name), table.observed(name)
    if settings.rules is False or (settings.rules is not True and name in settings.rules):
        return False
    if name in settings.exclude and name not in table.missing:
        return False
    if name in settings.parts:
        return False
    if name in methods and (imputer.post or imputer.where or methods[name].needs_bounds):
        return False
    is_proper = name not in methods or methods[name].proper
    return (
        is_proper
        and len(observed) > 0
        and bool(np.ptp(observed))
        and not table.has_many_levels(name)
    )


def _is_set_by_hand(imputer: ColumnSettings, table: Table) -> bool:
    """Say whether a column's own settings would be lost if it were derived.

    The constructor's predictors do not count, since a matrix has them for every column.
    """
    has_model = imputer.by or imputer.chosen_predictors(table.columns) is not None
    return bool(has_model) or imputer.changes_draws


def _shown(column: Column, value: float) -> str:
    if isinstance(column, Labels | Periods):
        level = column.decode(np.array([value])).tolist()[0]
        return f"{level:.10g}" if isinstance(level, float) else repr(level)
    return f"{value:.10g}"


def rule_column(column: Column, values: Floats, learn: Bools) -> RuleColumn:
    """Give the `learn` rows of a column as the search for rules takes them."""
    family, seconds = "number", 1.0
    if isinstance(column, Labels):
        family = "number" if column.ordered and column.levels.tolist() == [0, 1] else ""
    elif isinstance(column, Times):
        family = "date" if column.dates else "duration"
        seconds = pd.Timedelta(1, column.unit).total_seconds()
    elif isinstance(column, Periods):
        family = str(column.dtype)
    values = values if learn.all() else values[learn]
    is_labels, show = isinstance(column, Labels), partial(_shown, column)
    return RuleColumn(column.name, values, is_labels, family, seconds, show, not is_date(column))


def _with_category(table: Table, rule: Dummies) -> tuple[Table, RuleColumn, list[Bands]]:
    """Add the column that a set of dummies stands for, and give the dummies' definitions."""
    name, levels = f"{rule.columns[0]} ... {rule.columns[-1]}", list(map(str, rule.columns))
    levels += ["none of them"] * (not rule.exhaustive)
    column = Labels(name, pd.Series(levels), ordered=False)
    values = rule.category(np.array([table.values[each] for each in rule.columns]))
    category, codes = rule_column(column, values, table.learn), np.arange(len(levels), dtype=float)
    category.widen(0.0, codes[-1])
    recodes = [
        Bands.of(dummy, category, codes[1:], 1.0 * (codes == k), codes)
        for k, dummy in enumerate(rule.variables)
    ]
    return table.with_column(column, values), category, recodes
