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
from scipy import special
from scipy.linalg import orth

from supermice.arrays import Bools, Floats, Ints, commonest
from supermice.columns import Labels, read_column
from supermice.engine.plan.grouping import MANY_LEVELS
from supermice.engine.record import Record, Topic
from supermice.ensemble.refitting import held_out_factors
from supermice.formula import get_column
from supermice.formula.subsets import membership
from supermice.imputations.omissions import OmittedColumn, OmittedTerm, clusters_of
from supermice.imputations.store import Store
from supermice.models import ModelSpec, Multinomial, Response
from supermice.multilevel.structure import Groups
from supermice.numerics.cox import FollowUp, RiskSets
from supermice.numerics.regression import residuals_of
from supermice.numerics.summaries import correlations, normal_scores, standardized

#: A bias of this many standard errors takes a 95% interval's coverage to 92%.
MATERIAL_BIAS = 0.5
#: So does a standard error that is too small by this share.
MATERIAL_SHORTFALL = 0.1
#: With a smaller share of the rows imputed, an estimate loses too little of its value to matter.
LEAST_SHARE = 0.02
#: The p-value that an effect must reach. Otherwise chance would often decide a refusal.
_EVIDENCE = 0.01
#: The share of a Cox term's effect that ordinary imputations lose. White and Royston (2009) found
#: up to about this with time and status as predictors.
_COX_LOSS = 0.2
#: The sets whose imputed outcomes are averaged, and the levels of a column that get an indicator.
_SETS, _LEVELS = 20, 50


def _residuals(Y: Floats, X: Floats) -> tuple[Floats, int]:
    """Give the residuals of `Y` on an intercept and `X`, and the rank of `X`."""
    return residuals_of(Y - Y.mean(axis=0), X - X.mean(axis=0))


def _bias(share: float, z: float) -> float:
    """Give the bias, in standard errors, if a `share` of the rows lacks an effect."""
    return float(share * z / np.sqrt(max(1 - share, 1e-9)))


def _is_evident(f: float, df_num: int, df_denom: int, Y: Floats) -> bool:
    """Test the largest F statistic among the columns of `Y`."""
    return bool(special.fdtrc(df_num, df_denom, f) <= _EVIDENCE / Y.shape[1])


def _z_statistic(Y: Floats, extra: Floats, others: Floats) -> float:
    """Give the root of the noncentrality of `extra` for any column of `Y`; 0 without evidence."""
    if len(Y) <= others.shape[1] + extra.shape[1] + 2:
        return np.inf  # Too few rows are observed to rule anything out.
    (before, rank), (after, full) = _residuals(Y, others), _residuals(Y, np.hstack([others, extra]))
    left, df, gained = (after**2).sum(axis=0), len(Y) - 1 - full, full - rank
    explained = (before**2).sum(axis=0) - left
    statistic = np.max(df * explained / (left + 1e-12 * len(Y) * Y.var(axis=0) + 1e-300), initial=0)
    if not gained or not _is_evident(statistic / gained, gained, df, Y):
        return 0.0
    return float(np.sqrt(max(statistic - gained, 0)))


def _is_robust(Y: Floats, extra: Floats, others: Floats) -> bool:
    """Say whether the evidence for `extra` holds if the weights are wrong, by an HC3 test."""
    X = standardized(np.hstack([others, extra]).T)[0].T
    factors = held_out_factors(1 / len(X) + (orth(X) ** 2).sum(axis=1, keepdims=True))
    own, errors = _residuals(extra, others)[0], _residuals(Y, X)[0] * factors
    score, parts = own.T @ Y[:, 0], own * errors[:, :1]
    statistic = score @ np.linalg.pinv(parts.T @ parts) @ score
    return bool(special.chdtrc(np.linalg.matrix_rank(own), statistic) < _EVIDENCE)


def _z_of_levels(Y: Floats, X: Floats, levels: Ints, seen: Bools) -> float:
    """Give the z by which a level's imputed rows typically miss those that are `seen`, given `X`.

    It is 0 if a flexible method has told the levels apart by their numbers.
    """
    both, k = pd.DataFrame(np.hstack([Y, X])), Y.shape[1]
    cells = both.groupby([seen, levels])
    within_df = np.count_nonzero(seen) - len(np.unique(levels[seen])) - X.shape[1]
    if seen.all() or within_df < 1:
        return 0.0
    inner, sizes, means = (both - cells.transform("mean")).to_numpy(), cells.size(), cells.mean()
    to_residuals = np.vstack(
        [np.eye(k), -Groups.of("", levels[seen]).within_slopes(Y[seen], X[seen])]
    )
    weights = (1 / (1 / sizes[True] + 1 / sizes[False])).dropna()
    if not (df := len(weights) - 1) > 0:
        return 0.0
    gaps = (means.loc[False] - means.loc[True]).loc[weights.index].to_numpy() @ to_residuals
    between = weights.to_numpy() @ (gaps - np.average(gaps, axis=0, weights=weights)) ** 2 / df
    within = ((inner[seen] @ to_residuals) ** 2).sum(axis=0) / within_df
    ratio = np.max(between / (within + 1e-12 * Y.var(axis=0) + 1e-300), initial=0)
    return float(np.sqrt(ratio - 1)) if ratio > 1 and _is_evident(ratio, df, within_df, Y) else 0.0


def _autocorrelation(residuals: Floats) -> float:
    """Give the largest of any column at the first lag, in size; 0 without evidence."""
    n, largest = len(residuals), 0.0
    if n > 3 and residuals.size:
        largest = np.abs(correlations(residuals[1:].T, residuals[:-1].T).diagonal()).max()
    return largest if largest and _is_evident(n * largest**2, 1, n - 2, residuals) else 0.0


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
        arguments = self.spec.arguments
        roles = (
            *self.spec.fixed_effects,
            *arguments.get("groups", ()),
            *arguments.get("index", ()),
        )
        return {*(role.name for role in roles), *self.spec.predictors.columns}

    def _drawn(self, name: Hashable) -> Bools:
        """Flag a column's imputed cells, but not the copies of a group's observed value."""
        own = self.record.columns.get(name)
        has_copies = own is not None and own.has(Topic.ONE_PER_GROUP)
        return self.store.imputed([name]) & (self.store.varying(name) if has_copies else True)

    def share(self, names: Iterable[Hashable]) -> float:
        """Give the share of the rows in which any of these columns was drawn."""
        drawn = sum(map(self._drawn, names), np.zeros(len(self._rows), dtype=bool))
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
        Y = self._outcome(omitted, self._frame)
        rows = self._rows & (weights > 0) & np.isfinite(X).all(axis=1) & np.isfinite(Y).all(axis=1)
        seen = rows & ~self.store.imputed([*omitted.covariates, *omitted.outcomes])
        roots = np.sqrt(np.where(rows, weights, 0))[:, None]
        extra, others = X[:, own] * roots, np.hstack([X[:, ~own] * roots, roots])
        weighted = Y[seen] * roots[seen], extra[seen], others[seen]
        z = _z_statistic(*weighted)
        if 0 < z < np.inf and np.ptp(roots[seen]) and not _is_robust(*weighted):
            return False
        bias = _bias(share, z) * (_COX_LOSS if omitted.approximated else 1)
        if bias <= MATERIAL_BIAS or omitted.covariates or not np.isfinite(z):
            return bool(bias > MATERIAL_BIAS)
        # A flexible method may have found the term itself. Its imputed outcomes then follow it.
        sets = [
            self._outcome(omitted, self.store.frame(i)) for i in range(min(self.store.count, _SETS))
        ]
        mean = np.where(seen[:, None], Y, np.nan_to_num(np.mean(sets, axis=0))) * roots
        (term, outcome), (term_seen, outcome_seen) = (
            [_residuals(a[some], others[some])[0] for a in (extra, mean)] for some in (rows, seen)
        )
        slopes = np.linalg.lstsq(term_seen, outcome_seen, rcond=None)[0]
        moved = term @ (np.linalg.lstsq(term, outcome, rcond=None)[0] - slopes)
        sigma = (outcome_seen - term_seen @ slopes).std(axis=0)
        # The average of the sets still has its Monte Carlo error.
        noise = 2 * np.sqrt(own.sum() * share / (1 - share) / len(sets))
        return bool((np.linalg.norm(moved, axis=0) > sigma * (MATERIAL_BIAS + noise)).any())

    def _outcome(self, omitted: OmittedTerm, frame: pd.DataFrame) -> Floats:
        """Give the outcome as numbers, shares, rates, indicators or martingale residuals."""
        regression, status = omitted.regression, self.spec.status
        design = regression.outcome.compile(self._frame, booleans_as_numbers=True)
        Y = design.matrix(frame)
        if regression.is_cox:
            read, spec = partial(get_column, frame), self.spec
            events = spec.is_event(status(read)) if status else np.ones(len(Y), dtype=bool)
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
        frame, seen = self._frame[self._rows], seen[self._rows]
        Y, X = (
            own.compile(frame, booleans_as_numbers=True).matrix(frame)
            for own in (self.spec.outcome, self.spec.predictors)
        )
        if not (np.isfinite(Y).all() and np.isfinite(X).all()):
            return False
        return _bias(share, _z_statistic(Y, X * seen[:, None], X)) > MATERIAL_BIAS

    def of_column(self, omitted: OmittedColumn) -> bool:
        """Say whether what a column was imputed without matters."""
        name, other = omitted.imputed, omitted.omitted
        share, seen = self.share([name]), self._rows & ~self.store.imputed([name])
        if share < LEAST_SHARE or (omitted.role == "cluster" and not seen.any()):
            return False
        if omitted.role == "cut":
            return self._follow_other_slopes(seen, share)
        record = self.record.columns.get(name)
        given = record.conditioned_on if record else self.spec.columns
        given = tuple(n for n in given if n in self.spec.variables and n not in (name, other))
        Y, X = self._main_effects([name]), self._main_effects(given)
        if omitted.role == "denominator":
            ratios = (Y / self._main_effects([other]))[:, 0]
            spread = ratios[self._rows].std()
            return not seen.any() or bool(spread > (1 + MATERIAL_SHORTFALL) * ratios[seen].std())
        if omitted.role == "factor":
            rows, levels = self._rows, clusters_of(self.spec, self._frame, other)
            if levels.count < MANY_LEVELS:
                z = _z_of_levels(Y[rows], X[rows], levels.codes[rows], seen[rows])
                return _bias(share, z) > MATERIAL_BIAS
        Y, X = Y[seen], X[seen]
        if omitted.role == "serial":
            return share * _autocorrelation(_residuals(Y, X)[0]) > MATERIAL_SHORTFALL
        if omitted.role not in ("cluster", "factor"):
            z = _z_statistic(Y, self._main_effects([other])[seen], X)
            return _bias(share, z) > MATERIAL_BIAS
        codes = pd.factorize(clusters_of(self.spec, self._frame, other).codes[seen])[0]
        Y, X = (
            normal_scores(Y),
            normal_scores(X),
        )  # A skewed column's outliers would hide its groups.
        sizes, residuals = np.bincount(codes), pd.DataFrame(_residuals(Y, X)[0])
        if other not in {role.name for role in self.spec.clusters} - self._with_effects:
            # The analysis rests on the slopes within the groups.
            residuals = pd.DataFrame(Y - X @ Groups("", codes).within_slopes(Y, X))
            residuals -= residuals.mean()
        between_df, within_df = len(sizes) - 1, len(codes) - len(sizes)
        if not (between_df and within_df and Y.size):
            return False
        means = residuals.groupby(codes).transform("mean")
        ratios = ((means**2).sum() / between_df) / (
            ((residuals - means) ** 2).sum() / within_df + 1e-300
        )
        if not _is_evident(ratio := ratios.max(), between_df, within_df, Y):
            return False
        # The imputed rows lack the clusters' share of a variance. For an outcome that is the
        # variance of its mean; for a covariate, its own: the intraclass correlation.
        is_outcome = name in self.spec.outcome_columns
        lacking = 1 - 1 / ratio if is_outcome else (ratio - 1) / (ratio - 1 + sizes.mean())
        return bool(share * lacking > MATERIAL_SHORTFALL)
