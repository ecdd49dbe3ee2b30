"""Bootstrap, then impute: resample the incomplete data, impute each resample and analyze it."""

from collections import Counter
from collections.abc import Hashable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd

from supermice.analysis.fits import Analysis
from supermice.analysis.group_terms import (
    NOTE,
    like_sample,
    unmoved,
    with_identifiers,
    without_groups,
)
from supermice.analysis.resamples import Resamples
from supermice.analysis.sets import Sets
from supermice.analysis.weighted import call, check_weighted, describe_survey, estimates_like
from supermice.arrays import Ints
from supermice.engine.plan.plan import Plan
from supermice.engine.run import Run
from supermice.engine.sampler.chain import RESAMPLE_STREAM, stream
from supermice.engine.workers import Tick, Workers
from supermice.exceptions import (
    PoolingError,
    SettingError,
    SupermiceError,
    quietly,
    warn,
)
from supermice.formula import Expression, get_column
from supermice.imputations import Imputations
from supermice.models import FitSummary, ModelSpec, adapter_for
from supermice.multilevel.structure import Groups, sampled_level
from supermice.pooling.alignment import check_has_rows
from supermice.pooling.bootstrap import PER_RESAMPLE
from supermice.survey import Survey
from supermice.survey.design import Stage, SurveyDesign

LEAST_RESAMPLES = 10
#: With a larger share of failed resamples the rest are a selection: a warning, and then an error.
_FEW_FAILED, _MOST_FAILED = 0.05, 0.5
#: Knots, centers and levels come from so many sets, with all their rows.
_BASIS_SETS = 20


@dataclass(frozen=True)
class _Counts:
    """Gives each chain the counts of its resample."""

    resamples: Resamples
    seed: int

    def __call__(self, number: int) -> Ints:
        return self.resamples.counts(stream(self.seed, RESAMPLE_STREAM, number // PER_RESAMPLE))


@dataclass(frozen=True, eq=False)
class Bootstrap:
    """The fits to the resamples that did not fail, and what a summary must say of them."""

    fits: Analysis
    summaries: list[FitSummary]
    notes: list[str]


def _resamples(plan: Plan, spec: ModelSpec, frame: pd.DataFrame) -> Resamples:
    """Resample a survey's PSUs, or else the clusters, or else the rows."""
    if spec.model_class and (fixed := adapter_for(spec.model_class).fixed_to_rows(spec)):
        raise SettingError(
            f"{fixed} belongs to the rows in their order, which resamples lose. Fit with no "
            "bootstrap=."
        )
    nested = plan.grouping.nested if plan.grouping else ()
    stage = (
        _survey_stage(spec.survey, frame) if spec.survey else _cluster_stage(spec, frame, nested)
    )
    resamples = Resamples(len(frame), stage)
    roles = filter(None, [*spec.groups, *spec.clusters, spec.strata])
    factors = [*(_groups(role, frame) for role in roles), *nested]
    within = [own.name for own in factors if resamples.holds(own)]
    stages = spec.survey.stages if spec.survey else ()
    return with_identifiers(resamples, {*within, *stages}, spec, frame)


def _survey_stage(survey: Survey, frame: pd.DataFrame) -> Stage:
    if survey.replicates:
        raise SettingError("A survey's replicate weights need no bootstrap. Call fit() alone.")
    if survey.fpc:
        raise SettingError("The bootstrap has no finite-population correction. Drop fpc=.")
    design = SurveyDesign.of(survey, frame)
    design.check_replicable()
    return design.stages[0]


def _cluster_stage(spec: ModelSpec, frame: pd.DataFrame, nested: Sequence[Groups]) -> Stage | None:
    clusters = _clusters(spec, frame, sampled_level(nested))
    if clusters is None:
        return None
    if clusters.count < 2:
        raise SettingError("The rows of one series are not independent, so they have no bootstrap.")
    for entity in (_groups(role, frame) for role in spec.arguments.get("index", ())[:1]):
        if not entity.refines(clusters):
            raise SettingError(
                f"The clusters {clusters.name!r} split the entities {entity.name!r}, so a resample "
                "of them is no panel. Fit with no bootstrap=, or absorb the effects with feols."
            )
    return Stage.of(clusters)


def _check_dependence(spec: ModelSpec, sets: Sets, resamples: Resamples) -> None:
    """Refuse an analysis whose fit shows a dependence that the resamples would lose."""
    with quietly():
        fit = Analysis(spec, _sample(sets)).summary(0)
    if fit.serial:
        raise SettingError(
            f"The errors of {fit.model_text} ({fit.cov_type}) allow for dependence between nearby "
            "times, which resamples lose. Fit with no bootstrap=."
        )
    if fit.has_frequencies and spec.survey is None:
        raise SettingError(
            "With frequency weights a row stands for several cases, which would be resampled as "
            "one. Repeat the rows instead, or fit with no bootstrap=."
        )
    sizes = np.ones(resamples.n_rows) if resamples.stage is None else resamples.stage.units.sizes
    is_wider = fit.n_clusters < len(sizes) and fit.nobs / fit.n_clusters > sizes.max()
    if is_wider or (resamples.stage is None and fit.variance_terms):
        raise SettingError(
            "The model has wider clusters than those that are resampled. Name them, as in "
            "MICEData(frame, groups=column), and whole clusters are resampled."
        )


def _sample(sets: Sets) -> Sets:
    """Give the first set as the resample that has each row once."""
    whole = Resamples(len(sets.template))
    return replace(sets, count=1, rows=[sets.positions(0)], resamples=whole)


def _groups(role: Expression, frame: pd.DataFrame) -> Groups:
    return Groups.of(role.name, role(partial(get_column, frame)))


def _clusters(spec: ModelSpec, frame: pd.DataFrame, sampled: Groups | None) -> Groups | None:
    """Give the clusters of the covariance, or else `sampled` groups that hold the model's."""
    ways = [_groups(role, frame) for role in spec.cluster_ways]
    for way in (way for way in ways if way.codes.min() < 0):
        raise SettingError(
            f"The clusters {way.name!r} have missing values, so they cannot be resampled. Fill "
            "them in, or fit with no bootstrap=."
        )
    if not spec.clusters and sampled and all(way.refines(sampled) for way in ways):
        return sampled
    widest = min(ways, key=lambda way: way.count, default=None)
    if widest and not all(way.refines(widest) for way in ways):
        raise SettingError(
            f"The clusters {[way.name for way in ways]} cross, and the bootstrap resamples in one "
            "way only. Cluster by one of them, or fit with no bootstrap=."
        )
    return widest


def resample_and_fit(
    run: Run,
    frame: pd.DataFrame,
    spec: ModelSpec,
    count: int,
    n_jobs: int | None,
    progress: bool | None,
    trial: Imputations | None,
) -> Bootstrap:
    """Analyze `count` resamples of the incomplete `frame`, which `run` is planned for.

    `trial` has sets of the frame itself, if the run has made some already.
    """
    resamples = _resamples(run.plan, spec, frame)
    trial = trial or Imputations._of_run(run, frame, 1, None, False)
    _check_dependence(spec, Analysis(spec, Sets(trial, 1)).sets, resamples)
    counts, total = _Counts(resamples, run.seed), count * PER_RESAMPLE
    source = Imputations._of_run(replace(run, counts=counts), frame, total, n_jobs, progress)
    whole = Analysis(spec, Sets(source, total)).sets
    sample, basis = _sample(whole), replace(whole, count=min(total, _BASIS_SETS))
    analyzed = [basis.positions(i) for i in range(basis.distinct(()))]
    design = whole.estimation(spec.survey, 0) if spec.survey else resamples
    df = min(map(design.df, analyzed))
    with quietly():
        sized = Analysis(spec, sample, basis).summary(0)
    if spec.function:
        _check_function(spec, whole, resamples)
    pooled, on_groups = sized, []
    if resamples.leveled.intersection(spec.predictors.columns):
        pooled = without_groups(spec, replace(sample, resamples=resamples), basis, sized)
        on_groups = [NOTE.format(", ".join(sorted(map(str, resamples.leveled))))]
    rows: list[Ints] = []
    for i in range(total):
        used = whole.positions(i).astype(np.int32)
        shared = i % PER_RESAMPLE and not whole.rows_change
        rows.append(rows[-1] if shared else np.repeat(used, counts(i)[used]))
    fits = Analysis(spec, Sets(source, total, rows, resamples), basis)
    with Workers(n_jobs, progress, "Analyzing") as workers:
        workers.expect(total)
        tasks = [(fits, pooled, share) for share in workers.shares(count)]
        outcomes = dict(
            sorted(pair for done in workers.map(_analyze, tasks) for pair in done.items())
        )
    usual = Counter(
        frozenset(own[0].names) for own in outcomes.values() if not isinstance(own, str)
    )
    for number, own in outcomes.items():
        if not isinstance(own, str) and any({*s.names} != usual.most_common(1)[0][0] for s in own):
            outcomes[number] = "Its terms differ from those of most resamples."
    good = {number: own for number, own in outcomes.items() if not isinstance(own, str)}
    notes = [
        f"Variances are by von Hippel and Bartlett's rule, from {len(good)} bootstrap resamples of "
        f"{resamples.what}, each imputed {PER_RESAMPLE} times.",
        *_on_failures([own for own in outcomes.values() if isinstance(own, str)], count),
        *on_groups,
        *source._notes_for(spec),
    ]
    kept = [number * PER_RESAMPLE + k for number in good for k in range(PER_RESAMPLE)]
    sets = Sets(source.take(kept), len(kept), [rows[i] for i in kept], resamples)
    more = basis.sizes.mean() - basis.sizes[0]
    of_sample: dict[str, Any] = {
        "dfcom": float(df),
        "dfcom_rule": design.df_rule,
        "n_clusters": np.inf,
        "fewer_df": {},
        "cov_type": "bootstrap",
        "resampled": True,
        "design": describe_survey(spec, "bootstrap"),
        "nobs": sized.nobs + more,
        "df_model": sized.df_model,
        "df_resid": sized.df_resid + more,
    }
    summaries = [replace(s, **of_sample) for own in good.values() for s in own]
    if spec.function and (totals := _totals(fits, sample, sized)):
        factor = np.mean(resamples.factors)
        summaries = [
            replace(s, params=s.params * [factor if name in totals else 1 for name in s.names])
            for s in summaries
        ]
    return Bootstrap(Analysis(spec, sets, basis), summaries, notes)


def _totals(fits: Analysis, sample: Sets, whole: FitSummary) -> set[Hashable]:
    """Name a function's unweighted totals, which fall short in a resample of one cluster fewer."""
    resamples = fits.sets.resamples
    if resamples is None or resamples.stage is None:
        return set()
    twice = sample.doubled(resamples)
    with suppress(SupermiceError), quietly():
        doubled = estimates_like(whole, Analysis(fits.spec, twice, fits.basis).summary(0))
        is_total = np.isclose(doubled, 2 * whole.params, rtol=1e-9, atol=0) & (whole.params != 0)
        return set(compress(whole.names, is_total))
    return set()


def _check_function(spec: ModelSpec, sets: Sets, resamples: Resamples) -> None:
    """Refuse a function that ignores unequal weights, or reads the labels that resamples change."""
    frame, weights = sets.whole_frame(0), sets.weights(spec.survey, 0)
    is_weighted = spec.survey is not None and np.ptp(weights * resamples.factors) > 0
    names = [name for name in sets.variables if name in resamples.identifiers]
    if not (is_weighted or names):
        return

    def attempt(labels: Resamples) -> FitSummary | None:
        with suppress(Exception), quietly():
            return call(spec, labels.relabeled(frame, np.arange(len(frame))), weights)
        return None

    # A function that fails is reported with the resamples, and a random one shows nothing here.
    plain = Resamples(len(frame))
    whole, again = attempt(plain), attempt(plain)
    if not (whole and again and np.array_equal(whole.params, again.params, equal_nan=True)):
        return
    if is_weighted:
        check_weighted(spec, frame, weights, whole)
    for name in names:
        numberings = replace(plain, identifiers=frozenset([name])).turns()
        if not all(own and unmoved(whole, own).all() for own in map(attempt, numberings)):
            raise SettingError(
                f"The function's estimates rest on the labels in {name!r}, which a resample "
                "numbers anew to tell a group's copies apart. Use that column only to group the "
                "rows, put what you read from its labels in a column of its own, and return no "
                "estimate of a single group."
            )


def _analyze(
    fits: Analysis, whole: FitSummary, share: range, tick: Tick
) -> dict[int, list[FitSummary] | str]:
    """Give each resample's summaries, or the reason why it failed."""
    outcomes: dict[int, list[FitSummary] | str] = {}
    for number in share:
        try:
            own = [fits.watched(number * PER_RESAMPLE + k)[0] for k in range(PER_RESAMPLE)]
            if fits.has_group_terms:
                own = [like_sample(each, whole) for each in own]
            if not all(np.isfinite(each.params).all() for each in own):
                raise PoolingError("An estimate is not a finite number.")
            # The warnings of a function that gives estimates alone need not be about those.
            if any(each.failed and each.model_class for each in own):
                raise PoolingError("The analysis did not converge.")
            for each in own:
                check_has_rows(each, whole)
            outcomes[number] = [
                replace(each, cov=np.broadcast_to(0.0, each.cov.shape)) for each in own
            ]
        except SupermiceError as error:
            outcomes[number] = str(error)
        tick(PER_RESAMPLE)
    return outcomes


def _on_failures(reasons: list[str], count: int) -> list[str]:
    if not reasons:
        return []
    text = f"{len(reasons)} of {count} resamples failed and were left out. The first: {reasons[0]}"
    if len(reasons) > _MOST_FAILED * count:
        raise PoolingError(text)
    if len(reasons) > _FEW_FAILED * count:
        warn(text)
    return [text]
