"""Fill the cells that the rules determine, and blank those that can have no value."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from supermice.arrays import Bools
from supermice.engine.sampler.passive import descendants
from supermice.engine.spec.settings import Settings
from supermice.engine.spec.table import Absence, Table
from supermice.formula.shifts import carried
from supermice.rules.base import Cells, Rule, RuleSet
from supermice.rules.definitions import Definition
from supermice.rules.relations import Inapplicable


def _deduced(table: Table, definitions: Sequence[Definition]) -> Table:
    """Fill the cells that follow from observed ones, which can then be learned from.

    Whether a cell follows must not depend on its value, or the rows to learn from would be biased.
    """
    cells, known = Cells(table.values.__getitem__, lambda _: np.zeros((), bool)), dict(table.values)

    def fill(rule: Rule) -> Iterator[Hashable]:
        assert isinstance(rule, Definition)
        last = np.sum([np.isnan(cells[name]) for name in rule.columns], axis=0) == 1
        for variable, values in rule.implied(cells) if last.any() else ():
            name, is_derived = variable.name, variable is rule.derived
            new = last & np.isnan(cells[name]) & rule.may_give(variable, values)
            if new.any() and (is_derived or rule.is_invertible):
                own = cells[name] = known[name] = cells[name].copy()
                own[new] = table.columns[name].snap(values[new])
                yield name

    RuleSet(definitions).propagate(definitions, fill)
    changed = (name for name, values in known.items() if values is not table.values[name])
    deduced = {name: table.missing[name] & ~np.isnan(known[name]) for name in changed}
    return replace(table, values=known, deduced=deduced)


def _absences(rules: Sequence[Inapplicable], settings: Settings) -> Iterator[Absence]:
    for rule in rules:
        target = rule.columns[1]
        derived = {name: settings.derived[name] for name in descendants([target], settings.derived)}
        yield from (Absence(name, rule, derived) for name in (target, *derived))


def with_absences(
    table: Table,
    definitions: Sequence[Definition],
    rules: Sequence[Inapplicable],
    blank: Mapping[Hashable, Bools],
    settings: Settings,
) -> Table:
    """Deduce what the `definitions` give, except in the cells that can have no value."""
    absences, blank = tuple(_absences(rules, settings)), dict(blank)
    deduced = _deduced(table, definitions)
    values, found = dict(deduced.values), dict(deduced.deduced)
    for absence in absences:
        name, rows = absence.column, absence.rows(deduced.values.__getitem__)
        blank[name] = blank.get(name, False) | rows
        if name in found:
            values[name] = np.where(rows, table.values[name], values[name])
            found[name] = found[name] & ~rows
    table = replace(table, values=values, deduced=found, absences=absences)
    return blanked(table, blank, settings)


def blanked(table: Table, blank: Mapping[Hashable, Bools], settings: Settings) -> Table:
    """Give the `blank` cells a typical value, so that their columns can still predict."""
    blank, values = carried(blank, settings.derived), dict(table.values)
    blank = {n: rows & table.missing[n] for n, rows in blank.items() if n in table.missing}
    for name, rows in blank.items():
        values[name] = np.where(rows, table.typical(name), values[name])
    return replace(table, values=values, blank=blank) if blank else table
