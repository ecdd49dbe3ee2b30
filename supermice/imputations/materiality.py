"""Whether what the imputations lack can move an analysis, judged by linear regressions.

An imputation model that lacks a term imputes as if its coefficient were zero. With a share f of the
rows imputed, the estimate then loses about f of its value: f times its z statistic, in standard
errors. That z comes from the observed rows.
"""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import pandas as pd

from supermice.arrays import Bools, Floats, commonest
from supermice.columns import Labels, read_column
from supermice.engine.plan.evidence import ROWS_TO_MATTER, are_separated
from supermice.engine.plan.grouping import MANY_LEVELS
from supermice.engine.record import Record, Topic
from supermice.engine.spec.regression import Regression, regressions_of
from supermice.formula import get_column
from supermice.formula.lineage import lineage
from supermice.formula.subsets import membership
from supermice.imputations.omissions import OmittedColumn, OmittedTerm, Role, clusters_of
from supermice.imputations.screens import (
    autocorrelation,
    centered_residuals,
    f_of_groups,
    is_robust,
    z_of_change,
    z_of_levels,
    z_statistic,
)
from supermice.imputations.store import Store
from supermice.models import ModelSpec, Multinomial, Response
from supermice.multilevel.structure import Groups
from supermice.numerics.cox import FollowUp, RiskSets
from supermice.numerics.logistic import explained_deviance
from supermice.numerics.regression import least_squares
from supermice.numerics.summaries import normal_scores, shuffled_rows, standardized

#: A bias of this many standard errors takes a 95% interval's coverage to 92%.
MATERIAL_BIAS = 0.5
#: So does a standard error that is too small by this share.
MATERIAL_SHORTFALL = 0.1
#: With a smaller share of the rows imputed, an estimate loses too little of its value to matter.
LEAST_SHARE = 0.02
#: The share of a Cox term's effect that ordinary imputations lose. White and Royston (2009) found
#: up to about this with time and status as predictors.
_COX_LOSS = 0.2
#: The sets whose imputed outcomes are averaged, and the levels of a column that get an indicator.
_SETS, _LEVELS = 20, 50
#: Separated classes cost one to two standard errors with 30% of 2,000 rows imputed. They count from
#: this share on, if the column explains this part of the deviance that the other terms leave.
_SHARE_IF_SEPARATED, _PART_IN_SEPARATION, _ROWS_OF_A_LOGIT = 0.1, 0.1, 5000


def _bias(share: float, z: float) -> float:
    """Give the bias, in standard errors, if a `share` of the rows lacks an effect."""
    return float(share * z / np.sqrt(max(1 - share, 1e-9)))


def drawn_cells(store: Store, record: Record, name: Hashable) -> Bools:
    """Flag a column's imputed cells, but not those fixed by a group, a condition or a rule.

    Those are the same in every set. So are many draws of a class, which therefore all count.
    """
    imputed, own = store.imputed([name]), record.columns.get(name)
    if own is None:
        return imputed
    is_ruled = own.kind == "numeric" and (own.has(Topic.WHERE) or own.has(Topic.DEDUCED))
    return imputed & store.varying(name) if is_ruled or own.has(Topic.ONE_PER_GROUP) else imputed


@dataclass(frozen=True, eq=False)
class Materiality:
    """The completed sets, in the rows of an analysis."""

    store: Store
    record: Record
    spec: ModelSpec

    @cached_property
    def _frame(self) -> pd.DataFrame:
        return self.store.frame(0)

    @cached_property
    def _rows(self) -> Bools:
        read = partial(get_column, self._frame)
        return membership(self.spec.subset, self.spec.lagged, read, len(self._frame)) == 1

    @cached_property
    def _coded(self) -> set[Hashable]:
        return {*self.spec.labels(self._frame), *self.record.coded}

    @cached_property
    def _with_effects(self) -> set[Hashable]:
        """The groups that have effects in the analysis."""
        return {*(role.name for role in self.spec.effects), *self.spec.predictors.columns}

    def share(self, names: Iterable[Hashable]) -> float:
        """Give the share of the rows in which any of these columns was drawn."""
        own = (drawn_cells(self.store, self.record, name) for name in names)
        drawn = sum(own, np.zeros(len(self._rows), dtype=bool))
        return float(drawn[self._rows].sum() / max(self._rows.sum(), 1))

    def _main_effects(self, names: Iterable[Hashable]) -> Floats:
        blocks = [np.empty((len(self._frame), 0))]
        for name in names:
            column, values = read_column(
                get_column(self._frame, name), codes="nominal" if name in self._coded else None
            )
            if isinstance(column, Labels):
                blocks.append(commonest(values, _LEVELS)[:, 1:])
            else:
                blocks.append(np.nan_to_num(values, posinf=0, neginf=0)[:, None])
        return np.hstack(blocks)

    def of_term(self, omitted: OmittedTerm) -> bool:
        """Say whether a term that was left out can be materially biased."""
        return any(self._shows(omitted, weights) for weights in self._weightings)

    def _shows(self, omitted: OmittedTerm, weights: Floats) -> bool:
        regression, share = (
            omitted.regression,
            self.share([*omitted.covariates, *omitted.outcomes]),
        )
        if share < LEAST_SHARE:
            return False
        designs = [formula.compile(self._frame) for formula in regression.formulas]
        X = np.hstack([design.matrix(self._frame) for design in designs])
        own = np.concatenate([design.term_names == omitted.term.name for design in designs])
        Y = self._outcome(regression, self._frame)
        rows = self._rows & (weights > 0) & np.isfinite(X).all(axis=1) & np.isfinite(Y).all(axis=1)
        seen = rows & ~self.store.imputed([*omitted.covariates, *omitted.outcomes])
        roots = np.sqrt(np.where(rows, weights, 0))[:, None]
        extra, others = X[:, own] * roots, np.hstack([X[:, ~own] * roots, roots])
        weighted = Y[seen] * roots[seen], extra[seen], others[seen]
        z = z_statistic(*weighted)
        if 0 < z < np.inf and np.ptp(roots[seen]) and not is_robust(*weighted):
            return False
        bias = _bias(share, z) * (_COX_LOSS if omitted.approximated else 1)
        if bias <= MATERIAL_BIAS or omitted.covariates or not np.isfinite(z):
            return bool(bias > MATERIAL_BIAS)
        # A flexible method may have found the term itself. Its imputed outcomes then follow it.
        sets = [
            self._outcome(regression, self.store.frame(i))
            for i in range(min(self.store.count, _SETS))
        ]
        mean = np.where(seen[:, None], Y, np.nan_to_num(np.mean(sets, axis=0))) * roots
        (term, outcome), (term_seen, outcome_seen) = (
            [centered_residuals(a[some], others[some])[0] for a in (extra, mean)]
            for some in (rows, seen)
        )
        slopes = least_squares(outcome_seen, term_seen)[0]
        moved = term @ (least_squares(outcome, term)[0] - slopes)
        sigma = (outcome_seen - term_seen @ slopes).std(axis=0)
        # The average of the sets still has its Monte Carlo error.
        noise = 2 * np.sqrt(own.sum() * share / (1 - share) / len(sets))
        return bool((np.linalg.norm(moved, axis=0) > sigma * (MATERIAL_BIAS + noise)).any())

    def _outcome(self, regression: Regression, frame: pd.DataFrame) -> Floats:
        """Give the outcome as numbers, shares, rates, indicators or martingale residuals."""
        design = regression.outcome.compile(self._frame, booleans_as_numbers=True)
        Y = design.matrix(frame)
        if regression.is_cox:
            read, spec = partial(get_column, frame), self.spec
            events = spec.events(lambda status: status(read), len(Y))
            roles = (role(read) if role else None for role in (spec.entry, spec.strata))
            follow_up = FollowUp.of(Y[:, 0], *roles)
            return (events - RiskSets(follow_up, events).hazard(np.ones(len(Y))))[:, None]
        if isinstance(self.spec.likelihood, Multinomial) and Y.shape[1] == 1:
            return 1.0 * (np.unique(design.matrix(self._frame)) == Y)
        if self.spec.trials and Y.shape[1] > 1:
            return Response(design).numbers(frame)[:, None]
        with np.errstate(all="ignore"):
            return Y / self._exposure(frame)[:, None]

    @cached_property
    def _weightings(self) -> list[Floats]:
        """Each row's trials or exposure, and those times the analysis's weights, if it has any.

        A term may show only under those weights, but a test has more power without them.
        """
        read, spec = partial(get_column, self._frame), self.spec
        sizes = self._exposure(self._frame) * (
            spec.trials(read).to_numpy(float) if spec.trials else 1
        )
        given = [own(read).to_numpy(dtype=float) for own in spec.weights]
        weighted = np.prod([*given, sizes], axis=0)
        return [sizes * (weighted > 0), weighted] if given else [sizes]

    def _exposure(self, frame: pd.DataFrame) -> Floats:
        spec, read = self.spec, partial(get_column, frame)
        if spec.exposure and spec.is_log_linear:
            with np.errstate(all="ignore"):
                return np.exp(spec.exposure(read).to_numpy(dtype=float))
        return np.ones(len(frame))

    def _follow_other_slopes(self, seen: Bools, share: float) -> bool:
        """Say whether the outcome has another regression in the imputed rows than in the `seen`."""
        if (arrays := self._analyzed) is None:
            return False
        return _bias(share, z_of_change(*arrays, seen[self._rows])) > MATERIAL_BIAS

    def _helps_to_separate(self, name: Hashable, seen: Bools) -> bool:
        """Say whether the classes are nearly separated in the `seen` rows, in part by a column."""
        if self._rows.sum() < ROWS_TO_MATTER or self._analyzed is None:
            return False
        rows = np.flatnonzero(seen[self._rows])
        Y, X = (own[rows[shuffled_rows(len(rows), _ROWS_OF_A_LOGIT)]] for own in self._analyzed)
        classes = Groups.combining(Y.T, len(Y)).codes.astype(float)
        if not are_separated(classes, X.T):
            return False
        predictors, sources = self.spec.predictors, self.record.sources
        own = [term.name for term in predictors.terms if name in lineage(term.columns, sources)]
        others = ~np.isin(predictors.compile(self._frame[self._rows]).term_names, own)
        left, without = (1 - explained_deviance(classes, terms) for terms in (X.T, X.T[others]))
        return left < (1 - _PART_IN_SEPARATION) * without

    @cached_property
    def _analyzed(self) -> tuple[Floats, Floats] | None:
        """The `_outcome` and the terms in the analysis's rows, unless some are undefined."""
        frame = self._frame[self._rows]
        Y = self._outcome(regressions_of(self.spec)[-1], self._frame)[self._rows]
        X = self.spec.predictors.compile(frame).matrix(frame)
        return (Y, X) if np.isfinite(Y).all() and np.isfinite(X).all() else None

    def of_column(self, omitted: OmittedColumn) -> bool:
        """Say whether what a column was imputed without matters."""
        name, other = omitted.imputed, omitted.omitted
        share, seen = self.share([name]), self._rows & ~self.store.imputed([name])
        if share < LEAST_SHARE:
            return False
        match omitted.role:
            case Role.CUT:
                return self._follow_other_slopes(seen, share)
            case Role.SEPARATION:
                return share >= _SHARE_IF_SEPARATED and self._helps_to_separate(name, seen)
            case Role.DENOMINATOR:
                return self._ratios_vary_more(name, other, seen)
            case Role.CLUSTER | Role.FACTOR:
                return self._lacks_effects(omitted, seen)
            case Role.SERIAL:
                residuals = centered_residuals(*(a[seen] for a in self._regression(omitted)))[0]
                return share * autocorrelation(residuals) > MATERIAL_SHORTFALL
        Y, X = self._regression(omitted)
        z = z_statistic(Y[seen], self._main_effects([other])[seen], X[seen])
        return _bias(share, z) > MATERIAL_BIAS

    def _regression(self, omitted: OmittedColumn) -> tuple[Floats, Floats]:
        """Give the imputed column, and the analysis's other variables on which it was drawn."""
        own, record = (omitted.imputed, omitted.omitted), self.record.columns.get(omitted.imputed)
        given = record.conditioned_on if record else self.spec.columns
        others = (name for name in given if name in self.spec.variables and name not in own)
        return self._main_effects(own[:1]), self._main_effects(others)

    def _ratios_vary_more(self, amount: Hashable, size: Hashable, seen: Bools) -> bool:
        ratios = (self._main_effects([amount]) / self._main_effects([size]))[:, 0]
        spread = ratios[self._rows].std()
        return not seen.any() or bool(spread > (1 + MATERIAL_SHORTFALL) * ratios[seen].std())

    def _lacks_effects(self, omitted: OmittedColumn, seen: Bools) -> bool:
        """Say whether the effects of some groups on a column matter beside its `_regression`."""
        if omitted.role is Role.CLUSTER and not seen.any():
            return False
        Y, X = self._regression(omitted)
        name, other, rows = omitted.imputed, omitted.omitted, self._rows
        share, groups = self.share([name]), clusters_of(self.spec, self._frame, other)
        if omitted.role is Role.FACTOR:
            z = z_of_levels(Y[rows], X[rows], groups.codes[rows], seen[rows])
            if (misses := _bias(share, z) > MATERIAL_BIAS) or groups.count < MANY_LEVELS:
                return misses
        # A skewed column's outliers would hide its groups.
        Y, X, groups = (
            normal_scores(Y[seen]),
            normal_scores(X[seen]),
            groups.take(seen.nonzero()[0]),
        )
        within, trend = other in self._with_effects, X[:, :0]
        if omitted.role is Role.FACTOR:
            # Small levels show no miss of their own. The method had a trend in their numbers.
            codes = read_column(get_column(self._frame, other))[1][seen]
            trend = np.vander(standardized(codes)[0], 6)[:, :-1]
        ratio = f_of_groups(Y, np.hstack([X, trend]), groups, within)
        # The imputed rows lack the clusters' share of a variance. For an outcome that is the
        # variance of its mean; for a covariate, its own: the intraclass correlation.
        correlation = (ratio - 1) / (ratio - 1 + len(Y) / max(groups.count, 1))
        lacking = 1 - 1 / ratio if name in self.spec.outcome_columns else correlation
        if share * lacking > MATERIAL_SHORTFALL or not (within and correlation):
            return bool(share * lacking > MATERIAL_SHORTFALL)
        # A slope within the groups moves by about that share of its value.
        z = z_statistic(groups.centered(Y), groups.centered(X), X[:, :0])
        return _bias(share, correlation * z) > MATERIAL_BIAS
