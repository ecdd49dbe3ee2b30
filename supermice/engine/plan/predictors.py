"""Which columns predict which, and in which rows."""

from collections.abc import Collection, Hashable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from typing import Any

import numpy as np
from statsmodels.imputation.mice import PatsyFormula

from supermice.arrays import Bools, Ints
from supermice.engine.plan.column_scales import ColumnScales
from supermice.engine.plan.compatibility import Compatibility
from supermice.engine.plan.contexts import Contexts
from supermice.engine.plan.grouping import has_too_many_levels
from supermice.engine.plan.ordering import MAX_PATTERNS, VisitSequence
from supermice.engine.plan.ruling import AppliedRules
from supermice.engine.sampler.constraints import follow_ups_of
from supermice.engine.sampler.passive import ancestors, descendants
from supermice.engine.spec.formula_terms import compile_terms
from supermice.engine.spec.settings import ColumnSettings, Settings, columns_of
from supermice.engine.spec.steps import Predictors
from supermice.engine.spec.table import Table
from supermice.engine.spec.terms import DesignTerm, MainEffect, Weight
from supermice.exceptions import DataError
from supermice.formula import Formula
from supermice.methods.base import Method
from supermice.methods.model_matching import ModelMatching
from supermice.methods.scales import IDENTITY
from supermice.numerics.summaries import correlations, patterns, spread_rows

MAX_WIDTH = 2000
_LEAST_FREE_ROWS = 20
#: With no analysis to go by, the weights have at most so many products, each with so many rows.
_MOST_PRODUCTS, _ROWS_A_PRODUCT = 12, 20

Input = Hashable | list[Hashable] | Predictors


def input_columns(method: Method, names: tuple[Hashable, ...]) -> list[Hashable]:
    """List the columns that a method's keywords read."""
    return list(columns_of(method.inputs().values(), names))


def other_columns(
    method: Method, imputer: ColumnSettings, names: tuple[Hashable, ...]
) -> list[Hashable]:
    """List what a column's update reads besides the predictors."""
    return [*imputer.read_columns, *input_columns(method, names)]


def check_width(table: Table, names: list[Hashable]) -> None:
    """Refuse more predictors than a fit can take in reasonable time."""
    names = [name for name in names if not has_too_many_levels(table, name)]
    width = sum(map(table.width, names))
    if width > MAX_WIDTH:
        widest = sorted(names, key=table.width, reverse=True)[:3]
        raise DataError(
            f"The predictors take {width:,} columns, counting one for each level, and the limit "
            f"is {MAX_WIDTH:,}. The widest are {widest}. Use exclude= or passthrough=."
        )


@dataclass(frozen=True, eq=False)
class PredictorMatrix:
    """The predictors of each imputed column, with every loop that could trap a chain broken."""

    table: Table
    settings: Settings
    methods: Mapping[Hashable, Method]
    visits: VisitSequence
    names: tuple[Hashable, ...]
    compatibility: Compatibility

    @property
    def ruling(self) -> AppliedRules:
        return self.compatibility.ruling

    @property
    def contexts(self) -> Contexts:
        return self.compatibility.contexts

    @cached_property
    def constant(self) -> set[Hashable]:
        """The columns that never vary."""
        table = self.table
        plain = (n for n in table.in_use if n not in table.missing or not self._is_set_by_rule(n))
        return {n for n in plain if len(seen := table.observed(n)) and seen.min() == seen.max()}

    def _is_set_by_rule(self, name: Hashable) -> bool:
        is_computed = name in self.table.added or name in self.settings.derived
        return is_computed or self.settings.imputer(name).changes_draws

    @cached_property
    def lags(self) -> Collection[Hashable]:
        """The derived columns that read other waves."""
        return self.settings.lags.keys()

    @cached_property
    def within_rows(self) -> Settings:
        """The settings with only the derived columns that a candidate changes in its own row."""
        derived = self.settings.derived
        return replace(
            self.settings, derived={n: derived[n] for n in derived if n not in self.lags}
        )

    @cached_property
    def follow_ups(self) -> dict[Hashable, list[Hashable]]:
        """For each column, those that have a value only under a condition on it."""
        found = {name: [*follow_ups_of(name, self.settings, self.methods)] for name in self.methods}
        for absence in self.table.absences:
            for source in ancestors([absence.source], self.settings.derived):
                found.get(source, []).append(absence.column)
        return found

    @cached_property
    def wanted(self) -> dict[Hashable, list[Hashable]]:
        """The predictors of each column, before any is left out for some rows."""
        return {name: self._wanted(name) for name in self.methods}

    @cached_property
    def _cluster_numbers(self) -> list[Hashable]:
        named = (n for own in self.contexts.own.values() if own for n in own.names)
        return [
            n for n in named if n in self.table.in_use and self.table.columns[n].kind == "numeric"
        ]

    def _wanted(self, name: Hashable) -> list[Hashable]:
        settings, imputer = self.settings, self.settings.imputer(name)
        chosen = settings.chosen_predictors(name, self.names)
        if imputer.formula is not None:
            return chosen or []
        # A follow-up that is set to `otherwise` gives the condition away, and would freeze it.
        follow_ups = self.follow_ups[name]
        barred = {name, *self.table.set_aside, *self.constant, *imputer.by, *follow_ups}
        barred.update(descendants(follow_ups, settings.derived))
        # The context holds the lags, and keeps them up to date.
        barred.update(self.lags)
        barred.update(self.ruling.careless.get(name, ()), self.ruling.categories.get(name, ()))
        if chosen is None:
            chosen = settings.default_predictors(self.table.in_use)
            barred.update(self.ruling.dummies)
            barred.update(
                self.ruling.dummies[n] for n in settings.exclude if n in self.ruling.dummies
            )
            own = self.contexts.own.get(name)
            barred.update(
                own.names if own else (), self._cluster_numbers, self._levels_behind(name)
            )
            if self.methods[name].needs_bounds:
                barred.update(imputer.limit_columns)
        return [other for other in chosen if other not in barred]

    def _levels_behind(self, name: Hashable) -> set[Hashable]:
        """Give the level behind a hand-made difference and its lag, if a column is one of those.

        With the level too, the three would drift together. An analysis that reads it keeps it.
        """
        lags = [lag for lag in self.compatibility.lags if lag.shares_gaps]
        pairs = ((a, b) for a in lags for b in lags if a.is_difference and b.source == a.name)
        analyzed = {n for spec in self.compatibility.analyses.specs for n in spec.columns}
        return {a.source for a, b in pairs if name in (a.name, b.name)} - analyzed

    @cached_property
    def scales(self) -> ColumnScales:
        return ColumnScales(self.compatibility, self.constant)

    def _compiled(self, name: Hashable, formula: str) -> list[DesignTerm]:
        """Give the terms of a formula in a column's settings."""
        own = Formula(formula, self.names, self.settings.imputer(name).names)
        return compile_terms(own, self.table, self.compatibility.analyses.trial.values.__getitem__)

    def inputs(self, name: Hashable) -> dict[str, Input]:
        """Give what a column's method takes as keywords, with statsmodels' formulas compiled."""
        return {
            key: Predictors(terms=tuple(self._compiled(name, value.formula)), raw=True)
            if isinstance(value, PatsyFormula)
            else value
            for key, value in self.methods[name].inputs().items()
        }

    def _knows_more(self, name: Hashable) -> bool:
        """Say whether a missing cell is partly known, from its own limits or from its group."""
        method, imputer = self.methods[name], self.settings.imputer(name)
        grouped = self.contexts.stated(name)
        return bool(method.needs_bounds or grouped or imputer.limit_columns)

    def _block_of(self, name: Hashable, compatible: bool) -> tuple[list[Hashable], list[Hashable]]:
        """Give the earlier columns of the block, and the later ones that `name` can do without.

        It can if the later column is then drawn given `name` and all else that predicts `name`,
        since no association is lost. A `compatible` draw starts from the current value and reads
        the whole analysis formula, so in such cycles only a near copy is left out: one outside
        the formula, or any where both are drawn ordinarily.
        """
        block = next(block for block in self.visits.blocks if name in block)
        at, wanted = block.index(name), set(self.wanted[name])
        later, plain = [], self.settings.imputer(name).formula is None
        for other in block[at + 1 :]:
            theirs = {other, *self.wanted[other]}
            covers = plain and wanted <= theirs and not self._knows_more(other)
            if compatible:
                covers, is_weighed = False, {name, other} & {*self.compatibility.columns}
                theirs = set() if is_weighed and other in self.compatibility.covariates else theirs
            if name in theirs and (covers or (name, other) in self.visits.coupled):
                later.append(other)
        return block[:at], [other for other in later if other in wanted]

    def _without_outcomes(self, name: Hashable) -> list[Hashable]:
        """Give the predictors of a covariate that is drawn compatibly."""
        table, compatibility, wanted = self.table, self.compatibility, self.wanted[name]
        barred = [name, *compatibility.outcomes_of(name)]
        # The effect of what varies only where the column is missing would follow its own draws.
        seen = table.learned(name)
        idle = (n for n in wanted if n not in table.missing and n not in compatibility.covariates)
        barred += [n for n in idle if seen.any() and not np.ptp(table.values[n][seen])]
        kept = dict.fromkeys([*wanted, *compatibility.lagged_outcomes])
        return [other for other in kept if other not in barred]

    def _by_pattern(
        self, rows: Ints, avoided: list[Hashable]
    ) -> list[tuple[Ints, tuple[Hashable, ...]]]:
        """Split rows by which of the `avoided` columns they lack, and give those."""
        if not avoided:
            return [(rows, ())]
        gaps, which = patterns(np.array([self.table.missing[n][rows] for n in avoided]))
        if len(gaps) > MAX_PATTERNS + 1:
            # The rarest patterns share one model, without all that any of them lacks.
            rare = np.argsort(-np.bincount(which), kind="stable")[MAX_PATTERNS // 2 :]
            gaps[rare] = gaps[rare].any(axis=0)
            gaps, which = patterns(gaps[which].T)
        return [(rows[which == i], tuple(compress(avoided, gap))) for i, gap in enumerate(gaps)]

    def parts(self, name: Hashable, compatible: bool) -> list[tuple[Ints, Ints, Predictors]]:
        """Split the missing rows of `name`, largest part first: rows, training rows and predictors.

        In `compatible` cycles, a covariate learns from all the rows that are analyzed, but not from
        the outcomes. The other rows keep their ordinary draws.
        """
        table, compatibility, wanted = self.table, self.compatibility, self.wanted[name]
        rows = np.flatnonzero(table.missing[name])
        learnable = table.learn & (table.seen(name) | self.ruling.partly_known(name))
        earlier, later = self._block_of(name, compatible)
        plain, sizes = tuple[Hashable, ...](), list[DesignTerm]()
        if compatible and name in compatibility.columns:
            learnable = (learnable | table.learn & table.missing[name]) & compatibility.rows
            rows = np.flatnonzero(compatibility.drawn_cells(name))
            stage = compatibility.stages[compatibility.first_stage_of(name)]
            wanted, plain = self._without_outcomes(name), compatibility.lagged_outcomes
            sizes = [*compatibility.analyses.sizes(stage), *compatibility.absorbed_totals(stage)]
        derived = descendants([name, *later], self.settings.derived)
        avoided = later + [n for n in derived if n in wanted and n in table.missing]
        if level := self.contexts.levels.get(name):
            gone = tuple(n for n in avoided if n in derived or table.missing[n][rows].all())
            splits, learnable = [(rows[level.is_source[rows]], gone)], learnable & level.is_source
        else:
            splits = self._by_pattern(rows, avoided)
        parts: list[tuple[Ints, Any, Predictors]] = []
        context = self.contexts.context(
            name,
            self.scales.of_draws(name),
            {*wanted} - {*avoided},
            self.scales.taken_by(name),
            compatibility.own_lags(name),
        )
        context = context and replace(context, denominator=self.scales.denominators.get(name))
        if context and compatible and compatibility.is_under_hazards(name):
            # It would show which row is a unit's last, and so count the event twice.
            context = replace(context, has_spread=False)
        predictors = self._predictors(name, wanted)
        sizes = [term for term in sizes if name not in term.columns]
        terms = (*{term.labels: term for term in (*predictors.terms, *sizes)}.values(),)
        plain = (*plain, *self._in_other_waves(name))
        predictors = replace(predictors, terms=terms, context=context, level=level, plain=plain)
        for some, without in sorted(splits, key=lambda split: -len(split[0])):
            banded = self.ruling.known_by_band(name, () if level else without) & table.learn
            training = self._without_fixed(name, some, learnable | banded)
            used = [n for n in later if n not in without]
            if earlier and used:
                # Exclude rows where an earlier column was redrawn and a later one was not yet.
                stale = table.lacks_any(earlier) & table.lacks_any(used)
                if (training & stale).sum() < training.sum() / 2:
                    training = training & ~stale
            check_width(table, [other for other in wanted if other not in without])
            # In a long table, each column's list of training rows would be as large as the column.
            positions = np.flatnonzero(training).astype(np.int32)
            parts.append((some, positions, predictors.leaving_out(without)))
        return parts

    def _in_other_waves(self, name: Hashable) -> list[Hashable]:
        """List the columns that hold a column's own missing cells in other waves.

        Their leads, lags and means would hold it in place.
        """
        derived = self.settings.derived
        own = {name, *descendants([name], derived)}
        pairs = [{lag.name, lag.source} for lag in self.compatibility.lags if lag.shares_gaps]
        tied = own
        for _ in pairs:  # The lag of a difference holds the cells of the level too.
            tied = tied.union(*(pair for pair in pairs if pair & tied))
        others = ancestors(tied - own, derived) - own
        return [*(n for n in self.table.in_use if n in others), *descendants(others, derived)]

    def _without_fixed(self, name: Hashable, rows: Ints, training: Bools) -> Bools:
        """Leave out the training rows whose value another column fixes, as a non-smoker's is.

        They say nothing of the others, if that column is known by the time that `rows` are drawn.
        """
        table, order = self.table, self.visits.order
        pending = {*order[order.index(name) :]}

        def is_known(source: Hashable) -> bool:
            is_pending = pending & ancestors([source], self.settings.derived)
            return not (is_pending and table.lacks_any([source])[rows].any())

        free = training & ~self.ruling.is_fixed(name, is_known)
        values = table.values[name][free & table.seen(name)]
        is_enough = len(values) >= _LEAST_FREE_ROWS and np.ptp(values)
        return free if is_enough and not self.settings.imputer(name).by else training

    def _weighted(
        self, name: Hashable, columns: list[Hashable], terms: list[DesignTerm]
    ) -> list[DesignTerm]:
        """Give the weights' terms. Their products are with the analysis's columns first, and then
        with those most related to this one, while there are rows enough.
        """
        analyses, table = self.compatibility.analyses, self.table
        weights = {n for weight in analyses.weights for n in weight.columns}
        if not analyses.weights or name in weights or not self.methods[name].proper:
            return []
        scales = self.scales.taken_by(name)
        used = [n for n in columns if n in analyses.variables and n not in weights]
        chosen = [*(MainEffect.of(table, n, scales.get(n, IDENTITY)) for n in used), *terms]
        others = [n for n in columns if n not in weights] if not analyses.regressions else []
        values, room = (
            analyses.trial.values,
            min(len(table.observed(name)) // _ROWS_A_PRODUCT, _MOST_PRODUCTS),
        )
        rows = np.flatnonzero(table.learned(name))
        rows = rows[spread_rows(len(rows), 5000)]

        def relation(term: DesignTerm) -> float:
            X = term(values.__getitem__)[:, rows]
            return float(np.sum(correlations(values[name][None, rows], X) ** 2))

        for term in sorted((MainEffect.of(table, n) for n in others), key=relation, reverse=True):
            if sum(len(own.labels) for own in (*chosen, term)) <= room:
                chosen.append(term)
        return list(analyses.weighted_terms(chosen, table.values[name], table.learned(name)))

    def _predictors(self, name: Hashable, columns: list[Hashable]) -> Predictors:
        """Give a column's formula in `columns`, or their main effects and added terms."""
        formula, method = self.settings.imputer(name).formula, self.methods[name]
        analyses, raw = self.compatibility.analyses, isinstance(method, ModelMatching)
        if formula is not None:
            terms = (term for term in self._compiled(name, formula) if raw or term.codes)
            own = [term for term in terms if {*term.columns} <= {*columns}]
            return Predictors(
                terms=(*own, *(() if raw else self._weighted(name, [], own))), raw=raw
            )
        scales = self.scales.taken_by(name)
        added = []
        if self.settings.chosen_predictors(name, self.names) is None:
            known = {*columns, *self.ruling.spelled_out(columns)}
            # The context holds other columns' lags only as straight lines.
            others = known - {*descendants([name], self.settings.derived)}
            known |= {n for n in self.lags if others >= {*self.settings.derived[n].columns}}
            added = analyses.added_terms(name, known, scales, self.contexts.stated(name))
            added += self.scales.logarithms(name, columns)
        added += self._weighted(name, columns, added)
        columns = [
            n for n in columns if not any((n,) == w.columns for w in added if isinstance(w, Weight))
        ]
        return Predictors(
            tuple(columns), tuple(added), True, raw, scales=scales, analyzed=analyses.variables
        )
