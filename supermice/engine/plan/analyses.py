"""The analyses, read against the frame: their scales, and the terms that they add to a model."""

from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from supermice.arrays import Bools, Floats
from supermice.columns import Column
from supermice.engine.plan.grouping import Grouping
from supermice.engine.plan.ratios import Ratios
from supermice.engine.plan.responses import LeftSide, left_side
from supermice.engine.plan.scales import leading_scale, scale_in_formula
from supermice.engine.record import Notice, Topic
from supermice.engine.sampler.passive import ancestors
from supermice.engine.sampler.state import State
from supermice.engine.smcfcs.hazards import CumulativeHazards, Hazards
from supermice.engine.spec.context import RandomSlope
from supermice.engine.spec.fitted_mean import LogLinearMean, MeanWithinUnits
from supermice.engine.spec.formula_terms import FormulaTerm, compile_terms
from supermice.engine.spec.regression import Regression, regressions_of, subset_key
from supermice.engine.spec.settings import Settings
from supermice.engine.spec.shapes import curved_terms, is_line, with_names_of
from supermice.engine.spec.table import are_too_many
from supermice.engine.spec.terms import (
    DesignTerm,
    Evaluated,
    Fixed,
    MainEffect,
    Membership,
    ProductTerm,
    Weight,
)
from supermice.formula import Formula, Term, column_of, columns_in
from supermice.formula.names import merged
from supermice.methods.scales import IDENTITY, Scale
from supermice.models import ModelSpec
from supermice.multilevel.structure import Groups
from supermice.rules.definitions import Bands
from supermice.survey import Survey

#: A level with fewer rows has no trend or slope of its own, which would be arbitrary.
_ROWS_FOR_A_TREND = 5
#: The usual ten rows of the rarer class for each coefficient of a logit.
_ROWS_FOR_A_PRODUCT = 10


@dataclass(frozen=True, eq=False)
class Analyses:
    """The analyses that the imputations are for. There may be none.

    Attributes
    ----------
    trial : State
        The completed table on which their formulas are compiled.
    absorbed : frozenset
        The columns that name groups. Their terms are left to the groups' effects.
    crossed : frozenset
        Those that cross the units. They have no random slopes, so their products stay.
    design_weights : mapping
        Those of each survey.
    """

    specs: tuple[ModelSpec, ...]
    trial: State
    settings: Settings
    absorbed: frozenset[Hashable] = frozenset()
    crossed: frozenset[Hashable] = frozenset()
    design_weights: Mapping[Survey, Floats] = field(default_factory=dict)
    _terms: dict[Formula, list[DesignTerm]] = field(default_factory=dict)
    _means: dict[tuple[Regression, Hashable], DesignTerm | None] = field(default_factory=dict)
    _left_sides: dict[Regression, LeftSide] = field(default_factory=dict)

    @cached_property
    def regressions(self) -> list[Regression]:
        return [regression for spec in self.specs for regression in regressions_of(spec)]

    def ancestors(self, names: Collection[Hashable]) -> set[Hashable]:
        """Give `names` and the columns from which they are derived."""
        return ancestors(names, self.settings.derived)

    @cached_property
    def variables(self) -> frozenset[Hashable]:
        """The columns of the outcomes and the terms, and those that they are derived from."""
        named = [n for r in self.regressions for n in r.variables]
        return frozenset(self.ancestors(named))

    @cached_property
    def outcomes(self) -> frozenset[Hashable]:
        """The columns of the outcomes, and those that they are derived from."""
        return frozenset(self.ancestors([n for r in self.regressions for n in r.outcome_columns]))

    def scale_of(self, name: Hashable, powers: bool = False) -> Scale | None:
        """Give the scale on which the formulas use a column.

        A power counts only with `powers`: for draws that keep to it, and never reach its pole.
        """
        table = self.trial.table
        # A flag or a band says nothing of its source's scale.
        derived = {
            n: e
            for n, e in self.settings.derived.items()
            if not isinstance(getattr(e, "rule", None), Bands)
        }
        if name not in self.variables or table.columns[name].kind != "numeric":
            return None
        used = (scale_in_formula(name, s.scale_codes, table, s.names, derived) for s in self.specs)
        return leading_scale(
            own if powers or not own or own.name != "power" else IDENTITY for own in used
        )

    @cached_property
    def ratios(self) -> Ratios:
        """Those of the analyses, and those of the derived columns."""
        table, derived = self.trial.table, self.settings.derived
        codes = (code for spec in self.specs for code in spec.scale_codes)
        written = {name: own.code for name, own in derived.items()}

        def read(name: Hashable) -> tuple[Column, Floats]:
            return table.columns[name], np.where(table.learn, table.seen_values(name), np.nan)

        names, _ = merged(spec.names for spec in self.specs)
        scope, lags = with_names_of(derived.values(), names), self.settings.lags
        return Ratios.of(codes, written, lags, table.in_use, table.missing, read, scope)

    def main_effect(self, name: Hashable) -> MainEffect:
        """Give a column as a term, on the scale on which the formulas use it."""
        return MainEffect.of(self.trial.table, name, self.scale_of(name) or IDENTITY)

    def of_outcome(self, name: Hashable) -> list[Regression]:
        """List the regressions whose outcome is a column, or is derived from it."""
        return [r for r in self.regressions if name in self.ancestors(r.outcome_columns)]

    def not_imputed(self, spec: ModelSpec) -> list[Hashable]:
        """List the columns of an analysis that have missing values and are set aside."""
        table = self.trial.table
        aside = (name for name in spec.columns if name in table.set_aside)
        return [name for name in aside if np.isnan(table.values[name]).any()]

    def terms(self, formula: Formula) -> list[DesignTerm]:
        """Give the compiled terms of one of the formulas, but for the intercept."""
        if formula not in self._terms:
            values = self.trial.values.__getitem__
            terms = compile_terms(formula, self.trial.table, values, booleans_as_numbers=True)
            kept = (t for t in terms if t.codes and not self._is_absorbed(t, formula))
            self._terms[formula] = list(map(self._beside_effects, kept))
        return self._terms[formula]

    def _is_absorbed(self, term: DesignTerm, formula: Formula) -> bool:
        """Say whether the groups' effects, which rest on the groups' means, take a term's place."""
        groups = self.absorbed & {*term.columns}
        if groups and isinstance(term, FormulaTerm) and term.summaries and term.rowwise:
            own = [Term(term.name, term.codes, term.columns)]
            return not curved_terms(own, term.columns, {}, formula.names, self.trial.view)
        is_product = len(groups) < len(term.columns) and not are_too_many(len(term.labels))
        return bool(groups) and not (is_product and groups <= self.crossed)

    def _beside_effects(self, term: DesignTerm) -> DesignTerm:
        """Leave a term's summaries to the groups' effects, if they only shift whole groups.

        They do in the product of a deviation with a group's trait. The effects, unlike a summary,
        follow a candidate.
        """
        names = [name for name in term.columns if name in self.absorbed]
        if not (names and isinstance(term, FormulaTerm) and (plain := term.pooled())):
            return term
        values = self.trial.values.__getitem__
        groups = Groups.combining(map(values, names), self.trial.table.n_rows)

        def varies(matrix: Floats) -> bool:
            return any(groups.differ(own).any() for own in matrix)

        return plain if varies(plain(values)) and not varies(term(values) - plain(values)) else term

    def random_slopes(self, spec: ModelSpec, grouping: Grouping) -> Iterator[RandomSlope]:
        """Yield those of a mixed model, and those that stand in for terms like ``C(state):year``.

        The first formula's are correlated, as ``re_formula``'s are.
        """
        for term in (term for term in spec.terms if len(term.codes) > 1):
            for group in term.codes:
                slope = [code for code in term.codes if code != group]
                names, columns = (columns_in(codes, spec.variables) for codes in ([group], slope))
                is_nested = len(names) == 1 and names[0] in self.absorbed - self.crossed
                if is_nested and not self.absorbed & {*columns}:
                    own = self.terms(Formula(":".join(slope), spec.variables, spec.names))
                    level = grouping.level_of(names[0])
                    is_drawn = self.trial.table.lacks_any(self.ancestors(columns)).any()
                    kept = (t for t in own if is_drawn or len(t.labels) == 1)
                    yield from (RandomSlope(level, t, False) for t in kept)
        for j, formula in enumerate(spec.random_slopes):
            level = grouping.level_of(spec.groups[0].name)
            yield from (RandomSlope(level, term, not j) for term in self.terms(formula))

    def why_no_left_side(self, regression: Regression) -> Notice | None:
        """Say why a regression has no likelihood, of columns that are complete or imputed."""
        spec = regression.spec
        if not (regression.has_likelihood and regression.outcome.columns):
            return Notice(Topic.NO_LIKELIHOOD, model=getattr(spec.model_class, "__name__", "it"))
        return next((Notice(Topic.NOT_IMPUTED, column=n) for n in self.not_imputed(spec)), None)

    def has_left_side(self, regression: Regression) -> bool:
        return self.why_no_left_side(regression) is None

    def left_side(self, regression: Regression) -> LeftSide:
        """Give the outcome model and the response of a regression that has a likelihood."""
        if regression not in self._left_sides:
            own = regression.first_stage and self.scale_of(regression.outcome.columns[0])
            self._left_sides[regression] = left_side(regression, self.trial, own or IDENTITY)
        return self._left_sides[regression]

    def subset(self, spec: ModelSpec) -> DesignTerm | None:
        """Give the indicator of an analysis's rows, unless it takes them all."""
        if not (key := subset_key(spec)):
            return None
        table = self.trial.table
        has_waves = ~table.is_blank(spec.lagged)
        indicator = Membership.of(key, spec.subset, has_waves, table).fixed_if_complete(table)
        return None if indicator(self.trial.values.__getitem__).all() else indicator

    def rows_of(self, spec: ModelSpec) -> Bools:
        """Say which rows an analysis takes, at the trial values."""
        subset = self.subset(spec)
        if subset is None:
            return np.ones(self.trial.table.n_rows, dtype=bool)
        return subset(self.trial.values.__getitem__)[0] > 0

    @cached_property
    def weights(self) -> list[Weight]:
        """The survey's weights and the analyses' own, if they vary."""
        table, found = self.trial.table, dict[str, DesignTerm]()
        for survey, weights in self.design_weights.items():
            name = "of the design" if survey.weights is None else str(survey.weights)
            columns = tuple(name for name in survey.weight_columns if name in table.in_use)
            found[name] = Fixed(name, columns, (name,), weights[None])
        for role in (
            r for s in self.specs if not s.survey and not self.not_imputed(s) for r in s.weights
        ):
            found.setdefault(role.key, Evaluated.of(role, table).fixed_if_complete(table))
        values = {name: term(self.trial.values.__getitem__)[0] for name, term in found.items()}
        return [Weight.of(found[name], own) for name, own in values.items() if np.ptp(own)]

    def weighted_terms(
        self, terms: Sequence[DesignTerm], y: Floats, seen: Bools
    ) -> Iterator[DesignTerm]:
        """Yield each weight, its logarithm, and its products with some terms.

        With those among its predictors, an unweighted model leaves residuals whose weighted sums
        with the terms are zero, as a weighted analysis needs (Seaman and others 2012). No trend in
        the weights goes on past the rows that are `seen`, as the rows beyond would count the most.
        If most of `y` is one value, only the other rows show a trend, and they say which are heavy.
        """
        _, which, counts = np.unique(y[seen], return_inverse=True, return_counts=True)
        rare = (counts <= len(which) / 2)[which]
        for weight in self.weights:
            own = weight.source(self.trial.values.__getitem__)[0, seen]
            if not rare.all() and own[rare].any():
                most = Weight.of(weight.source, own[rare]).most
                weight = replace(weight, most=min(weight.most, most))
            yield from (weight, weight.logarithm(own.max(initial=weight.least)))
            for term in terms:
                counts = np.count_nonzero(term(self.trial.values.__getitem__)[:, seen], axis=1)
                if len(kept := np.flatnonzero(counts >= _ROWS_FOR_A_TREND)):
                    yield ProductTerm.of(term, weight, kept)

    def added_terms(
        self,
        name: Hashable,
        predictors: Collection[Hashable],
        scales: Mapping[Hashable, Scale],
        grouping: Grouping | None,
    ) -> list[DesignTerm]:
        """Give the terms in `predictors` that a column's ordinary model needs besides main effects.

        An outcome needs its formula's terms. A covariate needs them too, with the outcome as the
        formula writes it, or it would stand in for them. The main effects enter on `scales`.
        """
        found: dict[tuple[str, ...], DesignTerm] = {}
        known = {*predictors, *self.absorbed} - {name}
        for regression in (own for own in self.regressions if not self.not_imputed(own.spec)):
            terms = [*self._hazards(regression, name, known)]
            terms += self._asked_by(regression, name, scales, grouping)
            terms += self._discriminants(regression, name)
            for term in (term for term in terms if known.issuperset(term.columns)):
                found.setdefault(term.labels, term)
        return list(found.values())

    def _asked_by(
        self,
        regression: Regression,
        name: Hashable,
        scales: Mapping[Hashable, Scale],
        grouping: Grouping | None,
    ) -> Iterator[DesignTerm]:
        spec, is_outcome = regression.spec, regression in self.of_outcome(name)
        if spec.compatible is False or not (
            is_outcome or name in self.ancestors(regression.covariates)
        ):
            return
        yield from self.sizes([regression])
        if is_outcome and spec.is_log_linear and name in scales and self.has_left_side(regression):
            if (key := (regression, name)) not in self._means:
                self._means[key] = self._fitted_mean(regression, name, scales[name], grouping)
            yield from filter(None, [self._means[key]])
        formulas = [*regression.formulas, *[regression.outcome] * (not regression.is_cox)]
        subset = self.subset(spec)
        # An analysis of some rows lets every coefficient differ there, if other rows can show it.
        outside = np.count_nonzero(self.trial.table.learned(name) & ~self.rows_of(spec))
        for formula in formulas:
            if subset or not formula.is_bare:
                terms = self.terms(formula)
                yield from (term for term in terms if not self._is_main_effect(term, scales))
                if subset and outside >= _ROWS_FOR_A_TREND:
                    yield from (ProductTerm.of(term, subset) for term in terms)
        if subset and outside:
            yield subset

    def _discriminants(self, regression: Regression, name: Hashable) -> Iterator[DesignTerm]:
        """Yield the products of the outcome and the terms, for a column that selects the rows.

        If the rows inside and outside have regressions of their own, the log odds of being inside
        are quadratic in those. The first terms are taken, as many as the smaller side can bear.
        """
        spec = regression.spec
        selects = spec.subset and name in self.ancestors(spec.subset.columns)
        if not selects or spec.compatible is False or regression in self.of_outcome(name):
            return
        inside = self.rows_of(spec)[self.trial.table.learned(name)]
        room = min(inside.sum(), (~inside).sum()) // _ROWS_FOR_A_PRODUCT
        terms = [t for own in (regression.outcome, *regression.formulas) for t in self.terms(own)]
        for j, term in enumerate(terms):
            for other in terms[: j + 1]:
                wide, narrow = sorted((term, other), key=lambda own: -len(own.labels))
                if len(narrow.labels) == 1 and (room := room - len(wide.labels)) >= 0:
                    yield ProductTerm.of(wide, narrow)

    def _fitted_mean(
        self, regression: Regression, name: Hashable, scale: Scale, grouping: Grouping | None
    ) -> DesignTerm | None:
        """Fit a log-linear analysis to its complete rows, unless its outcome is plainly logged."""
        table, values, spec = self.trial.table, self.trial.values.__getitem__, regression.spec
        terms, label = (
            [*self.terms(spec.predictors), *self.sizes([regression])],
            f"mean({spec.formula})",
        )
        complete = self.rows_of(spec) & np.all([*map(table.learned, regression.variables)], axis=0)
        rows = np.flatnonzero(complete & ~table.lacks_any(spec.columns))
        if scale == IDENTITY and not self.absorbed & {*spec.columns}:
            y = self.left_side(regression).response["y"](values)[0]
            return LogLinearMean.of(label, terms, y, values, rows)
        if grouping and scale.name == "log" and scale.origin < 0:
            return MeanWithinUnits.of(
                label, terms, values(name), values, rows, grouping.ways, scale
            )
        return None

    def _hazards(
        self, regression: Regression, name: Hashable, known: set[Hashable]
    ) -> Iterator[DesignTerm]:
        """Yield a Cox model's hazards, with its entry and strata if their columns are `known`."""
        is_outcome = regression in self.of_outcome(name)
        if not regression.is_cox or is_outcome or not self.has_left_side(regression):
            return
        left = self.left_side(regression)
        assert isinstance(left.model, Hazards)
        if name not in left.columns:
            given = left.response
            roles = (r for r in ("entry", "strata") if r in given and known >= {*given[r].columns})
            response = {role: given[role] for role in ("y", "cause", *roles)}
            yield CumulativeHazards.of(response, left.model.causes, self.trial.table.learn)

    def sizes(self, regressions: Sequence[Regression]) -> list[DesignTerm]:
        """Give the offsets and the log trials, which predict outcomes and covariates alike.

        A binomial's trials are made of its outcome's columns, and yet its likelihood is given them.
        """
        table, found = self.trial.table, dict[tuple[str, ...], DesignTerm]()
        for regression in filter(self.has_left_side, regressions):
            for role in regression.sizes:
                if role is regression.spec.trials:
                    term = self.left_side(regression).response["log_weight"]
                else:
                    term = Evaluated.of(role, table).fixed_if_complete(table)
                if np.nanstd(term(self.trial.values.__getitem__)) > 1e-9:
                    found[term.labels] = term
        return list(found.values())

    def spanned_terms(
        self,
        regression: Regression,
        predictors: Collection[Hashable],
        scales: Mapping[Hashable, Scale],
    ) -> Iterator[DesignTerm]:
        """Yield the terms that a model has through the main effects of its `predictors`."""
        for formula in () if self.not_imputed(regression.spec) else regression.formulas:
            if not formula.is_bare:
                own = (term for term in self.terms(formula) if {*term.columns} <= {*predictors})
                yield from (term for term in own if self._is_main_effect(term, scales))

    def _is_main_effect(self, term: DesignTerm, scales: Mapping[Hashable, Scale]) -> bool:
        """Say whether a term adds nothing to the main effect of its column."""
        if len(term.columns) != 1:
            return False
        name, values = term.columns[0], self.trial.values
        if self.trial.table.columns[name].kind != "numeric":
            if all(column_of(code) == name for code in term.codes):
                return True
            # The term may also read a variable of the caller's, or other rows.
            _, first, level = np.unique(values[name], return_index=True, return_inverse=True)
            own = term(values.__getitem__)
            return np.array_equal(own, own[:, first[level]], equal_nan=True)
        if len(term.labels) > 1:
            return False
        own, x = term(values.__getitem__)[0], scales.get(name, IDENTITY)(values[name])
        return len(np.unique(own[np.isfinite(own)])) < 2 or is_line(own, x)
