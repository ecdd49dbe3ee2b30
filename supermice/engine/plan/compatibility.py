"""Which columns are drawn compatibly, in which rows, and why the others are not."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from supermice.arrays import Bools
from supermice.engine.plan.evidence import small_strata
from supermice.engine.plan.joint_model import JointModel
from supermice.engine.plan.ruling import AppliedRules
from supermice.engine.record import ModeledTerm, Notice, Topic
from supermice.engine.sampler.constraints import follow_ups_of
from supermice.engine.sampler.passive import descendants
from supermice.engine.smcfcs.hazards import MatchedSets
from supermice.engine.spec.context import ClusterLevel
from supermice.engine.spec.regression import Regression, subset_key
from supermice.methods.registry import name_of
from supermice.multilevel.structure import Groups
from supermice.rules.definitions import SmoothDefinition


@dataclass(frozen=True, eq=False)
class Compatibility(JointModel):
    """The joint model, and the columns that are drawn under it."""

    ruling: AppliedRules

    def drawn_cells(self, name: Hashable) -> Bools:
        """Flag the missing cells of a column that are drawn compatibly.

        Take ``total = x + y``, in a row that has only the total. If the outcome y is not derived, a
        candidate for x would be weighed without the total, so that row keeps an ordinary draw.
        """
        table, rows = self._table, self.rows & self._table.missing[name]
        outcomes = set().union(*map(self._outcomes, self.stages[self.first_stage_of(name) :]))
        moved = descendants([name], self.analyses.settings.derived)
        for rule in (r for r in self.ruling.rule_set.rules if isinstance(r, SmoothDefinition)):
            (first, *sources), names = rule.columns, self.analyses.ancestors(rule.columns)
            if name in names and not (first in outcomes and first in moved):
                others = {first, *(n for n in sources if n not in moved)} - {name, *outcomes}
                rows &= ~table.lacks_any(names & outcomes) | table.lacks_any(others)
        return rows

    def _why_not(self, name: Hashable) -> Notice | None:
        """Say why a covariate cannot be drawn compatibly, if it cannot."""
        settings, method = self.analyses.settings, self.methods[name]
        imputer = settings.imputer(name)
        if not method.proper:
            return Notice(Topic.NO_CANDIDATES, method=name_of(method))
        if imputer.where or follow_ups_of(name, settings, self.methods):
            return Notice(Topic.SKIP_PATTERN)
        if imputer.post or name in settings.parts:
            return Notice(Topic.CHANGED_AFTERWARDS)
        for other in imputer.by:
            if other not in self.covariates and np.ptp(self._table.values[other][self.rows]):
                return Notice(Topic.BY_OTHER, column=other)
        level, later = self.contexts.levels.get(name), self.stages[self.first_stage_of(name) :]
        if level and not (
            level.nested is not None
            and self.contexts.grouping(name) is self.grouping
            and all(
                self.has_effects(stage) or self._has_whole_sets(stage, level) for stage in later
            )
        ):
            return Notice(Topic.NONLINEAR_CLUSTERS)
        return None

    def _has_whole_sets(self, stage: list[Regression], level: ClusterLevel) -> bool:
        """Say whether a stage is of matched sets, each of which lies within one group."""
        values = self.analyses.trial.values.__getitem__
        return all(
            isinstance(left.model, MatchedSets)
            and Groups.of("", left.response["strata"](values)[0]).refines(level.factor)
            for left in map(self.analyses.left_side, stage)
        )

    @cached_property
    def columns(self) -> list[Hashable]:
        """The columns that are drawn compatibly."""
        if not self._incomplete(self.covariates):
            return []
        earlier = [name for stage in self.stages[:-1] for name in self._outcomes(stage)]
        asked = {name for stage in self.stages for r in stage for name in self._asks(r)}
        return [
            name
            for name in self._incomplete((*self.covariates, *earlier))
            if (name in asked or name in earlier)
            and self.first_stage_of(name) < len(self.stages)
            and self._is_drawn(name)
            and not self._why_not(name)
        ]

    def is_under_hazards(self, name: Hashable) -> bool:
        """Say whether a column is drawn compatibly with a Cox model."""
        later = self.stages[self.first_stage_of(name) :] if name in self.columns else []
        return any(regression.is_cox for stage in later for regression in stage)

    def _is_drawn(self, name: Hashable) -> bool:
        """Say whether an analyzed cell of a column is drawn, and not copied within its group."""
        drawn = self.drawn_cells(name)
        level = self.contexts.levels.get(name)
        return bool((drawn & level.is_source).any() if level else drawn.any())

    def modeled_terms(self, name: Hashable) -> Iterator[ModeledTerm]:
        """Yield the terms that a column's compatible draws allow for."""
        for j in range(self.first_stage_of(name), len(self.stages)):
            for regression in self.stages[j]:
                for term in (term for term in regression.terms if self.holds(j, term.columns)):
                    own = regression.modeled(term.codes)
                    everywhere = self._is_everywhere(own.factors)
                    yield own if everywhere else own._replace(subset=subset_key(regression.spec))

    def _is_everywhere(self, factors: tuple[str, ...]) -> bool:
        """Say whether the analyses that have a term take it to all the rows between them."""
        having = (
            regression.spec
            for stage in self.stages
            for regression in stage
            if factors in (regression.modeled(t.codes).factors for t in regression.terms)
        )
        rows = [
            self.possible_rows(spec) if self.is_confined(spec) else self.rows for spec in having
        ]
        return bool(np.any(rows, axis=0).all())

    def notices(self) -> Iterator[Notice]:
        """Yield what a summary must say of compatibility."""
        for spec, obstacle in self._obstacles.items():
            incomplete = self._incomplete(self._read_by(self._regressions(spec)[-1:]))
            drawn = [
                *self.ruling.spelled_out(
                    [n for n in incomplete if n in self.columns and not obstacle]
                )
            ]
            if drawn and spec.subset and not self.possible_rows(spec).all():
                subset = spec.subset.code if spec.subset.columns else "a subset"
                yield Notice(
                    Topic.IMPUTED_COMPATIBLY_IN, formula=spec.written, subset=subset, columns=drawn
                )
            elif drawn:
                yield Notice(Topic.IMPUTED_COMPATIBLY, formula=spec.written, columns=drawn)
            for name in incomplete:
                if reason := obstacle or self._why_not(name):
                    yield Notice(Topic.NOT_COMPATIBLE, column=name, reason=reason)
        for regression in (r for r in self.analyses.regressions if r.spec.compatible == "auto"):
            for name in self._incomplete(tuple(small_strata(self.analyses, regression))):
                if name not in self.columns:
                    reason = Notice(Topic.SMALL_STRATA)
                    yield Notice(Topic.NOT_COMPATIBLE, column=name, reason=reason)
