"""Which columns predict which, and in which rows."""

from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from statsmodels.imputation.mice import PatsyFormula

from supermice.arrays import Ints
from supermice.engine.plan.analysis import Demands
from supermice.engine.plan.censoring import row_bounds
from supermice.engine.plan.ordering import Schedule, patterns
from supermice.engine.plan.scales import ChosenScale, ScaleEvidence
from supermice.engine.sampler.passive import ancestors, descendants
from supermice.engine.spec.plan import Predictors
from supermice.engine.spec.settings import Imputer, Settings
from supermice.engine.spec.table import Table
from supermice.exceptions import DataError, SettingError
from supermice.formula import columns_in, factor_codes
from supermice.methods.base import Method
from supermice.methods.model_matching import ModelMatching
from supermice.methods.registry import get_method
from supermice.methods.scales import Scale, scale_for

MAX_WIDTH = 2000

Input = Hashable | list[Hashable] | Predictors


def inputs_of(method: Method, imputer: Imputer, names: tuple[Hashable, ...]) -> dict[str, Input]:
    """Give what a method takes as keywords, with statsmodels' formulas as `Predictors`."""
    inputs = dict(method.inputs())
    for key, value in inputs.items():
        if isinstance(value, PatsyFormula):
            columns = tuple(columns_in(factor_codes(value.formula), names))
            inputs[key] = Predictors(columns, value.formula, imputer.names, raw=True)
    return inputs


def columns_of(inputs: Mapping[str, Input]) -> Iterator[Hashable]:
    """Yield the columns that a method's keywords read."""
    for value in inputs.values():
        if isinstance(value, Predictors):
            yield from value.columns
        else:
            yield from value if isinstance(value, list) else [value]


def chosen_predictors(
    name: Hashable, settings: Settings, names: tuple[Hashable, ...]
) -> list[Hashable] | None:
    """Give the columns that the user chose to predict `name`, if any."""
    imputer = settings.imputer(name)
    if imputer.formula is not None:
        return columns_in(factor_codes(imputer.formula), names)
    chosen = settings.predictors.get(name) if imputer.predictors is None else imputer.predictors
    return None if chosen is None else list(chosen)


def check_width(table: Table, names: list[Hashable]) -> None:
    """Refuse more predictors than a fit can take in reasonable time."""
    width = sum(map(table.width, names))
    if width > MAX_WIDTH:
        widest = sorted(names, key=table.width, reverse=True)[:3]
        raise DataError(
            f"The predictors take {width:,} columns, counting one for each level, and the limit "
            f"is {MAX_WIDTH:,}. The widest are {widest}. Use exclude= or passthrough=."
        )


@dataclass(frozen=True, eq=False)
class Links:
    """The predictors of each imputed column, with every loop that could trap a chain broken."""

    table: Table
    settings: Settings
    methods: Mapping[Hashable, Method]
    schedule: Schedule
    names: tuple[Hashable, ...]
    demands: Demands | None

    @cached_property
    def constant(self) -> set[Hashable]:
        """The columns that never vary."""
        table = self.table
        plain = (n for n in table.in_use if n not in table.missing or not self._is_set_by_rule(n))
        return {n for n in plain if len(seen := table.observed(n)) and seen.min() == seen.max()}

    def _is_set_by_rule(self, name: Hashable) -> bool:
        imputer = self.settings.imputer(name)
        return bool(name in self.settings.derived or imputer.where or imputer.bounds)

    @cached_property
    def follow_ups(self) -> dict[Hashable, list[Hashable]]:
        """For each column, those whose ``where`` depends on it."""
        found: dict[Hashable, list[Hashable]] = {name: [] for name in self.methods}
        for name in self.methods:
            where = self.settings.imputer(name).where
            for source in ancestors(where.columns, self.settings.derived) if where else ():
                found.get(source, []).append(name)
        return found

    @cached_property
    def wanted(self) -> dict[Hashable, list[Hashable]]:
        """The predictors of each column, before any is left out for some rows."""
        return {name: self._wanted(name) for name in self.methods}

    @cached_property
    def _cluster_numbers(self) -> list[Hashable]:
        named = (method.inputs().get("groups") for method in self.methods.values())
        return [
            n for n in named if n in self.table.in_use and self.table.columns[n].kind == "numeric"
        ]

    def _wanted(self, name: Hashable) -> list[Hashable]:
        settings, imputer = self.settings, self.settings.imputer(name)
        chosen = chosen_predictors(name, settings, self.names)
        if imputer.formula is not None:
            return chosen or []
        # A follow-up that is set to `otherwise` gives the condition away, and would freeze it.
        follow_ups = self.follow_ups[name]
        barred = {name, *self.table.set_aside, *self.constant, *imputer.by, *follow_ups}
        barred.update(descendants(follow_ups, settings.derived))
        if chosen is None:
            chosen = self.table.in_use
            barred.update([*settings.exclude, self.methods[name].inputs().get("groups", name)])
            barred.update(self._cluster_numbers)
            if self.methods[name].needs_bounds:
                barred.update(imputer.limit_columns)
        return [other for other in chosen if other not in barred]

    @cached_property
    def _numbers(self) -> list[Hashable]:
        table = self.table
        numbers = (n for n in table.in_use if table.columns[n].kind == "numeric")
        return [name for name in numbers if name not in self.constant]

    def _stated_scale(self, name: Hashable) -> ChosenScale | None:
        """Give the scale that the user or the analysis states for a column."""
        method = self.methods.get(name)
        asked = getattr(method, "scale", self.settings.imputer(name).options.get("scale"))
        if asked is not None:
            try:
                return ChosenScale(scale_for(asked, self.table.observed(name)), "user")
            except SettingError as error:
                raise SettingError(f"Column {name!r}: {error}") from error
        scale = self.demands and self.demands.scale_of(name)
        return ChosenScale(scale, "analysis") if scale else None

    @cached_property
    def scales(self) -> dict[Hashable, ChosenScale]:
        """The scale of each numeric column that is drawn on one, or for which one is stated."""
        drawn = [name for name, method in self.methods.items() if hasattr(method, "scale")]
        found, evidence = {}, ScaleEvidence(self.table)
        for name in self._numbers if drawn else ():
            if stated := self._stated_scale(name):
                found[name] = stated
            elif name in drawn:
                imputer, bounds = self.settings.imputer(name), None
                if self.methods[name].needs_bounds:
                    bounds = row_bounds(self.table, name, imputer)
                barred = [*descendants([name], self.settings.derived), *imputer.limit_columns]
                found[name] = ChosenScale(evidence.scale(name, barred, bounds), "data")
        return found

    @cached_property
    def predictor_scales(self) -> dict[Hashable, Scale]:
        """The stated scales. A method that takes them judges other predictors' skew itself."""
        return {name: each.scale for name, each in self.scales.items() if each.source != "data"}

    def method(self, name: Hashable) -> Method:
        """Give a column's method, told of its scale."""
        method = self.methods[name]
        if name in self.scales and hasattr(method, "scale"):
            return get_method(method, scale=self.scales[name].scale)
        return method

    def _knows_more(self, name: Hashable) -> bool:
        """Say whether a missing cell is partly known, from its own limits or from its cluster."""
        method, imputer = self.methods[name], self.settings.imputer(name)
        return method.needs_bounds or method.one_per_cluster or bool(imputer.limit_columns)

    def mates(self, name: Hashable, compatible: bool) -> tuple[list[Hashable], list[Hashable]]:
        """Give the earlier columns of the block, and the later ones that `name` can do without.

        It can if the later column is then drawn given `name` and all else that predicts `name`,
        since no association is lost. A `compatible` draw starts from the current value and reads
        the whole analysis formula, so in such cycles only a near copy outside it is left out.
        """
        block = next(block for block in self.schedule.blocks if name in block)
        at, wanted = block.index(name), set(self.wanted[name])
        later, plain = [], self.settings.imputer(name).formula is None
        for other in block[at + 1 :]:
            theirs = {other, *self.wanted[other]}
            covers = plain and wanted <= theirs and not self._knows_more(other)
            if compatible and self.demands:
                covers = False
                theirs = set() if other in self.demands.covariates else theirs
            if name in theirs and (covers or (name, other) in self.schedule.coupled):
                later.append(other)
        return block[:at], [other for other in later if other in wanted]

    def parts(self, name: Hashable, compatible: bool) -> list[tuple[Ints, Any, Predictors]]:
        """Split the missing rows of `name`, largest part first: rows, donors and predictors.

        In `compatible` cycles, a covariate learns from all the rows that are analysed, but not from
        the outcome. The other rows keep their ordinary draws.
        """
        table, imputer, wanted = self.table, self.settings.imputer(name), self.wanted[name]
        rows = np.flatnonzero(table.missing[name])
        learnable = table.learn & ~table.missing[name]
        earlier, later = self.mates(name, compatible)
        barred: list[Hashable] = []
        added = None
        if compatible and self.demands and name in self.demands.compatible:
            learnable, barred = table.learn & self.demands.analysed, self.demands.outcome_echoes
            rows = rows[self.demands.analysed[rows]]
        elif self.demands and chosen_predictors(name, self.settings, self.names) is None:
            added = self.demands.added_terms(name)
        echoes = descendants([name, *later], self.settings.derived)
        avoided = later + [n for n in echoes if n in wanted and n in table.missing]
        splits: list[tuple[Ints, tuple[Hashable, ...]]] = [(rows, ())]
        if self.methods[name].one_per_cluster:
            splits = [(rows, tuple(n for n in avoided if table.missing[n][rows].all()))]
        elif avoided:
            gaps, which = patterns(np.array([table.missing[n][rows] for n in avoided]))
            splits = [
                (rows[which == i], tuple(n for n, gone in zip(avoided, gap, strict=True) if gone))
                for i, gap in enumerate(gaps)
            ]
        parts = []
        for some, without in sorted(splits, key=lambda split: -len(split[0])):
            donors = learnable
            used = [table.missing[n] for n in later if n not in without]
            if earlier and used:
                # There an earlier column has moved on, and the later one has yet to follow.
                stale = np.any([table.missing[n] for n in earlier], axis=0) & np.any(used, axis=0)
                donors = donors & ~stale if (donors & stale).sum() < donors.sum() / 2 else donors
            columns = [other for other in wanted if other not in (*without, *barred)]
            check_width(table, columns)
            raw = isinstance(self.methods[name], ModelMatching)
            terms = added and replace(added, without=without)
            predictors = Predictors(
                tuple(columns),
                imputer.formula,
                imputer.names,
                (*without, *barred),
                raw,
                added=terms,
                scales=self.predictor_scales if hasattr(self.methods[name], "scale") else {},
                analyzed=frozenset(self.demands.variables if self.demands else ()),
            )
            # In a long table, each column's list of donors would be as large as the column.
            parts.append((some, np.flatnonzero(donors).astype(np.int32), predictors))
        return parts
