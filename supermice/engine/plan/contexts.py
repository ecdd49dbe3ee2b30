"""Decide how each column uses the groups: one value for each, or a mixed model."""

from collections.abc import Collection, Hashable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from supermice.arrays import commonest_codes
from supermice.engine.plan.analyses import Analyses
from supermice.engine.plan.arguments import read_names
from supermice.engine.plan.cohorts import with_shared_shocks
from supermice.engine.plan.grouping import Grouping
from supermice.engine.spec.context import ClusterLevel, Context, RandomSlope
from supermice.engine.spec.table import Table
from supermice.engine.spec.terms import MainEffect
from supermice.exceptions import DataError, SettingError
from supermice.formula.shifts import reach_for
from supermice.methods.base import Method
from supermice.methods.model_matching import ModelMatching
from supermice.methods.multilevel import TwoLevel
from supermice.methods.registry import name_of
from supermice.methods.scales import Scale
from supermice.multilevel.structure import Groups, sampled_level

#: Auxiliary predictors have lags and leads only if no more than so many vary within units.
_FEW_PREDICTORS = 12
#: Through its lag, an outcome keeps a share of every earlier covariate. These span the usual ones.
_DECAYS = (0.5, 0.8, 0.95)
#: In shorter units, the serial process suits a single lag better than a regression on that lag.
_LONG = 30
#: A column is constant within groups if its values would agree so well by a smaller chance.
_CHANCE = 1e-4
#: The commonest levels of a nominal column that have a mixed model.
_CLASSES = 12
#: A column has random slopes on at most so many columns of the analysis, in groups of so many rows.
_SLOPES, _ROWS_FOR_SLOPES = 3, 4


@dataclass(frozen=True, eq=False)
class Contexts:
    """The frame's grouping, and that of each column that names its `own`."""

    shared: Grouping | None
    own: Mapping[Hashable, Grouping | None]
    methods: Mapping[Hashable, Method]
    analyses: Analyses

    @property
    def _table(self) -> Table:
        return self.analyses.trial.table

    def stated(self, name: Hashable) -> Grouping | None:
        """Give a column's own grouping, or else the frame's."""
        return self.own.get(name, self.shared)

    def grouping(self, name: Hashable) -> Grouping | None:
        """Give the grouping that the engine applies to a column. Some methods apply their own."""
        return None if "groups" in self.methods[name].inputs() else self.stated(name)

    @cached_property
    def levels(self) -> dict[Hashable, ClusterLevel]:
        """The widest groups within which each column is constant, if there are any."""
        found = {name: self._level(name) for name in self.methods}
        return {name: level for name, level in found.items() if level is not None}

    def _level(self, name: Hashable) -> ClusterLevel | None:
        grouping, method, table = self.grouping(name), self.methods[name], self._table
        imputer, seen = self.analyses.settings.imputer(name), table.seen(name)
        if grouping is None and (method.one_per_cluster or isinstance(method, TwoLevel)):
            raise SettingError(
                f"Column {name!r}: Method {name_of(method)!r} needs groups=, the column that names "
                "each row's cluster."
            )
        if method.one_per_cluster and (imputer.condition_columns or imputer.limit_columns):
            raise SettingError(
                f"Column {name!r}: Method {name_of(method)!r} draws one value for each cluster, so "
                "it takes no by=, where= or bounds that read other columns."
            )
        if grouping is None or imputer.condition_columns or imputer.limit_columns:
            return None
        preferred = [seen, table.learn, *map(self.analyses.rows_of, self.analyses.specs)]
        values = table.observed(name)
        agreement = np.sum((np.unique(values, return_counts=True)[1] / len(values)) ** 2)
        for factor in sorted(
            (*grouping.nested, *grouping.crossed), key=lambda factor: factor.count
        ):
            nested = grouping.nested.index(factor) if factor in grouping.nested else None
            level = ClusterLevel.of(factor, preferred, nested)
            conflicts, repeats = _conflicts(factor, table, name)
            if not conflicts and agreement**repeats < _CHANCE:
                return level
        if not method.one_per_cluster:
            return None
        level = ClusterLevel.of(grouping.nested[0], preferred, 0)
        if conflicts := _conflicts(level.factor, table, name)[0]:
            raise DataError(
                f"Method {name_of(method)!r} is for a column with one value in each cluster, but "
                f"the observed values of {name!r} conflict in {conflicts} of the clusters of "
                f"{level.factor.name!r}. Correct them, or use '2l.pmm'."
            )
        return level

    @cached_property
    def with_shocks(self) -> dict[Grouping, Grouping]:
        """Each grouping with the effects that a treatment's cohorts share in a wave."""
        table, analyses = self._table, self.analyses
        names = dict.fromkeys(name for r in analyses.regressions for name in r.covariates)
        complete = (
            n for n in names if n not in analyses.absorbed and not np.isnan(table.values[n]).any()
        )
        treatments = [(n, table.columns[n].numbers_of(table.values[n])) for n in complete]
        groupings = filter(None, {self.shared, *self.own.values()})
        return {grouping: with_shared_shocks(grouping, treatments) for grouping in groupings}

    def context(
        self,
        name: Hashable,
        scale: Scale,
        predictors: Collection[Hashable],
        scales: Mapping[Hashable, Scale],
        own_lags: Collection[int],
    ) -> Context | None:
        """Give the mixed model of a column that varies within groups, or has wider ones.

        `scales` are those of the predictors. The analyses regress an outcome on its `own_lags`.
        """
        grouping, method, level = self.grouping(name), self.methods[name], self.levels.get(name)
        observed = self._table.observed(name)
        if (
            grouping is None
            or not method.proper
            or method.needs_bounds
            or isinstance(method, ModelMatching)
        ):
            return None
        if len(observed) < 3 or not np.ptp(observed):
            return None
        structure = self.with_shocks[grouping].structure
        if level is not None:
            outer = (
                None
                if level.nested is None
                else grouping.structure.above(level.nested, level.sources)
            )
            if outer is None:
                return None
            structure = outer
        classes: tuple[float, ...] = ()
        if self._table.columns[name].kind == "nominal":
            codes = np.unique(observed)
            classes = tuple(
                commonest_codes(observed, _CLASSES) if len(codes) > _CLASSES else codes[1:]
            )
        slopes = () if level else tuple(self._slopes(name, grouping, predictors, scales))
        sweeps = 1
        if isinstance(method, TwoLevel):
            slopes, sweeps = (
                tuple(self._stated_slopes(name, method, grouping, scales)) or slopes,
                method.n_gibbs,
            )
        reach = reach_for(self.analyses.settings.lags.values())
        shifts = tuple(k for k in range(-reach, reach + 1) if k)
        lags_all = structure.times is None or self._moving(grouping, predictors) <= _FEW_PREDICTORS
        context = Context(name, structure, scale, classes, slopes, shifts, lags_all, sweeps)
        if not own_lags or structure.times is None:
            return context
        is_short = max(own_lags) == 1 and structure.sizes[0].mean() < _LONG
        # The effect of a wave that is never observed cannot be told from the lags' slopes.
        waves, seen = structure.waves, self._table.learned(name)[structure.rows]
        if classes or is_short or (waves and not np.bincount(waves.codes, seen).all()):
            return replace(context, decays=_DECAYS)
        # A random slope on the chain's own copy of a lag would take a part of its coefficient.
        slopes = tuple(s for s in slopes if name not in self.analyses.ancestors(s.term.columns))
        return replace(context, slopes=slopes, own_lags=tuple(sorted(own_lags)))

    def _moving(self, grouping: Grouping, names: Collection[Hashable]) -> int:
        """Count the columns of some main effects that vary within both the units and the waves."""
        values, structure = self.analyses.trial.values, grouping.structure
        names = [name for name in names if name not in self.levels]  # Their trial values vary.
        moving = (name for name in names if structure.moves(values[name][structure.rows]))
        return sum(map(self._table.width, moving))

    def _stated_slopes(
        self, name: Hashable, method: TwoLevel, grouping: Grouping, scales: Mapping[Hashable, Scale]
    ) -> Iterator[RandomSlope]:
        for other in read_names(method.random, self._table.columns):
            if other in (name, *grouping.names) or other not in self._table.in_use:
                raise SettingError(
                    f"{other!r} cannot be both in random= of {name!r} and its groups, itself, or "
                    "set aside."
                )
            yield RandomSlope(0, self._slope_term(other, scales), True)

    def _slope_term(self, name: Hashable, scales: Mapping[Hashable, Scale]) -> MainEffect:
        """Give a column on its scale as a predictor, or else on the analysis's."""
        if name in scales:
            return MainEffect.of(self._table, name, scales[name])
        return self.analyses.main_effect(name)

    def _level_of_errors(self, grouping: Grouping) -> int:
        """Give the nested level of a survey's PSUs, of stated clusters, or else that sampled.

        A model's own groups count, although the bootstrap would resample wider ones that hold them.
        """
        survey, nested = self.analyses.settings.survey, grouping.nested
        stated = [*survey.first_stage] if survey else []
        stated += (role.name for spec in self.analyses.specs for role in spec.cluster_ways)
        levels = (grouping.levels[name] for name in stated if name in grouping.levels)
        return max(levels, default=nested.index(sampled_level(nested)))

    def _slopes(
        self,
        name: Hashable,
        grouping: Grouping,
        predictors: Collection[Hashable],
        scales: Mapping[Hashable, Scale],
    ) -> Iterator[RandomSlope]:
        """Yield the analyses' random slopes or, if they state none, some that may be there.

        Clustered errors rest on how the groups' slopes differ. So an outcome has slopes on its
        covariates, and a covariate on the outcomes among its `predictors`.
        """
        analyses, table = self.analyses, self._table
        regressions = analyses.of_outcome(name)
        stated = {
            s.term.labels: s for r in regressions for s in analyses.random_slopes(r.spec, grouping)
        }
        # A covariate's own trend in each group matters where the analysis takes that out.
        specs = (
            spec for spec in analyses.specs if name in analyses.ancestors(spec.predictors.columns)
        )
        trends = (
            s
            for spec in specs
            if not spec.random_slopes
            for s in analyses.random_slopes(spec, grouping)
        )
        stated |= {
            s.term.labels: s for s in trends if name not in analyses.ancestors(s.term.columns)
        }
        yield from stated.values()
        level = self._level_of_errors(grouping)
        if stated or table.n_rows < _ROWS_FOR_SLOPES * grouping.nested[level].count:
            return
        partners = [n for r in regressions for n in r.covariates if n in table.in_use]
        explained = (r for r in analyses.regressions if name in analyses.ancestors(r.covariates))
        partners += (n for r in explained for n in r.outcome_columns if n in predictors)
        varying = [
            other
            for other in dict.fromkeys(partners)
            if other not in (name, grouping.time, *self.levels)
            and table.width(other) == 1
            and grouping.nested[0].differ(analyses.trial.values[other]).any()
        ]
        for other in varying[:_SLOPES]:
            yield RandomSlope(level, self._slope_term(other, scales), False, centered=True)


def _conflicts(factor: Groups, table: Table, name: Hashable) -> tuple[int, int]:
    """Count the groups whose observed values differ, and the rows that repeat a group's value."""
    seen = factor.take(rows := np.flatnonzero(table.learned(name)))
    differ = seen.differ(table.values[name][rows])
    return len(np.unique(seen.codes[differ])), len(rows) - seen.count
