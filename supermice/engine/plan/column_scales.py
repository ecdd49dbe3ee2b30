"""The scale of each column of a plan, as a response and as a predictor."""

from collections.abc import Collection, Hashable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from statsmodels.genmod.families import Gamma

from supermice.columns.lattice import count_step, count_unit
from supermice.columns.numbers import is_date
from supermice.engine.plan.censoring import row_bounds
from supermice.engine.plan.compatibility import Compatibility
from supermice.engine.plan.ratios import WIDE
from supermice.engine.plan.scales import ChosenScale, ScaleEvidence
from supermice.engine.sampler.passive import descendants, sources_of
from supermice.engine.spec.regression import only_quantiles
from supermice.engine.spec.settings import Settings
from supermice.engine.spec.shapes import scale_of
from supermice.engine.spec.table import Table
from supermice.engine.spec.terms import DesignTerm, MainEffect
from supermice.exceptions import SettingError
from supermice.methods.base import Method
from supermice.methods.intervals import exact_or_limits
from supermice.methods.norm import Norm, NormBoot
from supermice.methods.pmm import PMM
from supermice.methods.registry import get_method
from supermice.methods.scale_choice import varies_in_proportion
from supermice.methods.scales import IDENTITY, Scale, scale_for, shifted_log
from supermice.methods.superlearner import SuperLearner
from supermice.methods.support import Support
from supermice.numerics.glm import estimate_alpha
from supermice.numerics.summaries import correlations


@dataclass(frozen=True, eq=False)
class ColumnScales:
    """The scales of the numbers that are not `constant`."""

    compatibility: Compatibility
    constant: Collection[Hashable]

    @property
    def table(self) -> Table:
        return self.compatibility.analyses.trial.table

    @property
    def settings(self) -> Settings:
        return self.compatibility.analyses.settings

    @property
    def methods(self) -> Mapping[Hashable, Method]:
        return self.compatibility.methods

    @cached_property
    def _numbers(self) -> list[Hashable]:
        table = self.table
        numbers = (n for n in table.in_use if table.columns[n].kind == "numeric")
        return [name for name in numbers if name not in self.constant]

    @cached_property
    def _scaled(self) -> list[Hashable]:
        """The columns whose methods have a scale of their own."""
        return [name for name, method in self.methods.items() if hasattr(method, "scale")]

    def is_drawn_on_scale(self, name: Hashable) -> bool:
        """Say whether a column's method is told of a scale."""
        return name in self.chosen and name in self._scaled

    def taken_by(self, name: Hashable) -> dict[Hashable, Scale]:
        """Give the scales on which a column's method takes its predictors."""
        return self.of_predictors if name in self._scaled else {}

    def _stated_scale(self, name: Hashable) -> ChosenScale | None:
        """Give the scale that the user or the analysis states for a column."""
        method = self.methods.get(name)
        asked = getattr(method, "scale", self.settings.imputer(name).options.get("scale"))
        if asked is not None:
            values = self.table.observed(name)
            if method and method.needs_bounds:
                bounds = row_bounds(self.table, name, self.settings.imputer(name))
                values = exact_or_limits(values, bounds)
            try:
                return ChosenScale(scale_for(asked, values), "user")
            except SettingError as error:
                raise SettingError(f"Column {name!r}: {error}") from error
        scale = self.compatibility.analyses.scale_of(name, powers=name in self._scaled)
        if (scale or IDENTITY).name in ("identity", "power") and self._is_in_a_ratio(name):
            return ChosenScale(scale_for("log", self.table.observed(name)), "ratio")
        if scale == IDENTITY and self._varies_in_proportion(name):
            return ChosenScale(scale_for("log", self.table.observed(name)), "data")
        if scale == IDENTITY and (own := self._multiplied_scale(name)):
            return ChosenScale(own, "counts")
        return ChosenScale(scale, "analysis") if scale else None

    def _is_in_a_ratio(self, name: Hashable) -> bool:
        """Say whether a column is a size, or a positive amount. Their logarithms go together."""
        return (
            name in self.compatibility.analyses.ratios.parts and self.table.observed(name).min() > 0
        )

    @cached_property
    def denominators(self) -> dict[Hashable, Hashable]:
        """The column per unit of which the default method draws each amount."""
        sizes = self.compatibility.analyses.ratios.denominators
        return {name: size for name, size in sizes.items() if self._is_drawn_per(name, size)}

    def _is_drawn_per(self, name: Hashable, size: Hashable) -> bool:
        compatibility = self.compatibility
        if not isinstance(self.methods.get(name), SuperLearner) or name not in self._numbers:
            return False
        support, imputer = Support.of(self.table.observed(name)), self.settings.imputer(size)
        # A ratio's draws would miss a cap or a floor, and a size that is set by hand may be zero.
        if (support.atoms * support.values)[[0, -1]].any() or imputer.where or imputer.post:
            return False
        levels, outcomes = compatibility.contexts.levels, compatibility.own_outcomes
        level = None if size in levels else levels.get(name)
        if level and level.factor.differ(self.table.values[size]).any():
            return False
        stated = self._stated_scale(name)
        if stated and stated.source != "ratio" and stated != ChosenScale(IDENTITY, "analysis"):
            return False
        return name in outcomes or size not in outcomes

    def _multiplied_scale(self, name: Hashable) -> Scale | None:
        """Give the scale of the outcome of a log-linear model, in groups or of the gamma family.

        It is ``log(y + 1 / alpha)``, where ``mean + alpha * mean**2`` is the variance within
        groups. Effects then add in the large groups, and the small groups' noise is not magnified.
        Amounts that are never zero have no such noise.
        """
        specs = [r.spec for r in self.compatibility.analyses.of_outcome(name)]
        families = [getattr(own.likelihood, "family", None) for own in specs if own.is_log_linear]
        grouping, y = self.compatibility.contexts.stated(name), self.table.observed(name)
        if not families or y.min() < 0 or not y.any():
            return None
        is_gamma, is_count = any(isinstance(own, Gamma) for own in families), count_step(y) > 0
        if is_gamma or (grouping and not is_count and y.min() > 0):
            return scale_for("log", y)
        if grouping is None:
            return None
        unit = count_unit(y)
        means = grouping.nested[0].take(np.flatnonzero(self.table.learned(name))).means(y)
        shift = unit / estimate_alpha(y[means > 0] / unit, means[means > 0] / unit)
        return shifted_log(y, -shift)

    def _varies_in_proportion(self, name: Hashable) -> bool:
        """Say whether a covariate differs vastly between units, and by a small share in each."""
        grouping = self.compatibility.contexts.shared
        if grouping is None or name not in self.methods or name in self.compatibility.own_outcomes:
            return False
        units = grouping.nested[0].take(np.flatnonzero(self.table.learned(name)))
        return varies_in_proportion(self.table.observed(name), units)

    @cached_property
    def chosen(self) -> dict[Hashable, ChosenScale]:
        """The scale of each numeric column that is drawn on one, or for which one is stated."""
        found, evidence = {}, ScaleEvidence(self.table)
        for name in self._numbers if self._scaled else ():
            if stated := self._stated_scale(name):
                found[name] = stated
            elif name in self._scaled and is_date(self.table.columns[name]):
                found[name] = ChosenScale(IDENTITY, "data")  # Any other needs a zero.
            elif name in self._scaled:
                imputer, bounds = self.settings.imputer(name), None
                if self.methods[name].needs_bounds:
                    bounds = row_bounds(self.table, name, imputer)
                barred = [*descendants([name], self.settings.derived), *imputer.limit_columns]
                found[name] = ChosenScale(evidence.scale(name, barred, bounds), "data")
        return found

    @cached_property
    def of_predictors(self) -> dict[Hashable, Scale]:
        """The stated scales. A method that takes them judges other predictors' skew itself."""
        return {name: each.scale for name, each in self.chosen.items() if each.source != "data"}

    def logarithms(self, name: Hashable, predictors: Collection[Hashable]) -> Iterator[DesignTerm]:
        """Yield those of the predictors whose logarithms follow a column better within its groups.

        The mixed model is linear, and with no analysis nothing else would give it them.
        """
        table, grouping = self.table, self.compatibility.contexts.grouping(name)
        if self.compatibility.analyses.specs or not grouping or not self.is_drawn_on_scale(name):
            return
        rows = table.sampled_rows[table.learned(name)[table.sampled_rows]]
        y, units = self.of_draws(name)(table.values[name][rows]), grouping.nested[0].take(rows)
        for other in (n for n in predictors if n in self._numbers and n not in self.of_predictors):
            seen, x = table.observed(other), table.seen_values(other, rows)
            if len(seen) and seen.min() > 0 and np.log(seen).std() > WIDE:
                # It is a logarithm where the column is observed, and finite at zero.
                scale, known = Scale("asinh", 0.0, float(seen.min()) / 4), ~np.isnan(x)
                if not known.any():
                    continue
                both = np.column_stack([y, x, scale(x)])[known]
                inner = units.take(np.flatnonzero(known)).centered(both).T
                plain, logged = np.abs(correlations(inner[:1], inner[1:])[0])
                if logged > plain:
                    term = MainEffect.of(table, other, scale)
                    yield replace(term, name=f"log({other})", labels=(f"log {other}",))

    def method(self, name: Hashable) -> Method:
        """Give a column's method, told of its scale."""
        method = self.methods[name]
        if self.is_drawn_on_scale(name):
            method = get_method(method, scale=self.of_draws(name))
        if not isinstance(method, SuperLearner):
            return method
        method = method.for_quantiles(only_quantiles(self.compatibility.analyses.of_outcome(name)))
        if (cut := self.cuts.get(name)) is None:
            return method
        # Amounts above a heap of zeros are logged.
        is_heap = cut == self.table.observed(name).min() == 0 and self.chosen[name].source != "user"
        return method.in_two_parts(cut, "log" if is_heap else method.scale)

    @cached_property
    def cuts(self) -> dict[Hashable, float]:
        """The value up to which and above which the default method draws a column in two parts."""
        return {name: cut for name in self.methods if (cut := self._cut(name)) is not None}

    def _cut(self, name: Hashable) -> float | None:
        if not isinstance(self.methods[name], SuperLearner) or name not in self.chosen:
            return None
        analyses, rows = self.compatibility.analyses, self.table.learned(name)
        values, cuts = self.table.values[name][rows], set[float | None]()
        for regression in filter(analyses.has_left_side, analyses.of_outcome(name)):
            y = analyses.left_side(regression).response["y"](analyses.trial.values.__getitem__)
            taken = analyses.rows_of(regression.spec)[rows]
            cuts.add(regression.cut(values, y[0, rows], taken, sources_of(self.settings.derived)))
        cuts &= {0.0} if name in self.denominators else cuts
        return next(iter(found)) if len(found := cuts - {None}) == 1 else None

    def outer(self, name: Hashable) -> Scale:
        """Give the scale for a linear method: the logarithm, if the frame has that as a column.

        In clustered data it is the analysis's, since that is where the groups' effects add.
        """
        method, imputer = self.methods[name], self.settings.imputer(name)
        if isinstance(method, PMM | Norm | NormBoot) and imputer.bounds is None:
            for own in self.settings.derived.values():
                spares_zero = getattr(getattr(own, "rule", None), "at_zero", None) is not None
                if own.columns == (name,) and name in self._numbers and not spares_zero:
                    scale = scale_of(own.code, own.names, name, self.table.observed(name), {})
                    if scale and scale.name == "log":
                        return replace(scale, is_analyzed=False)
            if self.compatibility.contexts.shared and name in self._numbers:
                stated = self._stated_scale(name)
                if stated and stated.source == "counts" and not method.draws_observed:
                    # Normal draws of a shifted logarithm would be negative counts.
                    is_shifted = stated.scale.origin < 0
                    return scale_for("sqrt" if is_shifted else "log", self.table.observed(name))
                return stated.scale if stated else IDENTITY
        return IDENTITY

    def of_draws(self, name: Hashable) -> Scale:
        """Give the scale on which a column is drawn, by its method or around it."""
        if name in self.denominators:
            return IDENTITY
        return self.chosen[name].scale if self.is_drawn_on_scale(name) else self.outer(name)
