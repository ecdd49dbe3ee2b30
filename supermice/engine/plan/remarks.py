"""The record of a plan's decisions."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace

from supermice.engine.plan.predictors import PredictorMatrix
from supermice.engine.record import ColumnRecord, ModeledTerm, Notice, Topic
from supermice.engine.record.record import DEDUCED
from supermice.engine.sampler.updates import Update
from supermice.engine.smcfcs.update import CompatibleUpdate
from supermice.engine.spec.shapes import shape_of
from supermice.engine.spec.steps import Step
from supermice.methods.constant import Constant
from supermice.methods.registry import name_of, options_of
from supermice.methods.scales import IDENTITY

_SCALE_TOPICS = {
    "user": Topic.SCALE_OF_USER,
    "analysis": Topic.SCALE_OF_ANALYSIS,
    "counts": Topic.SCALE_OF_COUNTS,
    "ratio": Topic.SCALE_OF_RATIO,
    "data": Topic.SCALE_OF_DATA,
}


def column_records(
    updates: Sequence[Update], matrix: PredictorMatrix
) -> dict[Hashable, ColumnRecord]:
    """Give the record of each column of the frame."""
    ruling = matrix.ruling
    records = {name: _as_read(name, matrix) for name in matrix.names}
    for update in updates:
        members = ruling.spelled_out([update.step.name])
        for name in (name for name in members if name in matrix.table.missing):
            others = [other for other in members if other != name]
            record = _as_drawn(records[name], update, matrix)
            records[name] = replace(
                record,
                predictors=ruling.spelled_out(record.predictors),
                conditioned_on=(*ruling.spelled_out(record.conditioned_on), *others),
                remarks=(
                    *record.remarks,
                    *[Notice(Topic.CATEGORY, columns=others, category=update.step.name)]
                    * bool(others),
                ),
            )
    return records


def _as_read(name: Hashable, matrix: PredictorMatrix) -> ColumnRecord:
    table, settings = matrix.table, matrix.settings
    if name in table.set_aside:
        return ColumnRecord("", remarks=(Notice(Topic.SET_ASIDE, reason=table.set_aside[name]),))
    remarks = []
    if name in matrix.constant:
        remarks.append(Notice(Topic.CONSTANT))
    if matrix.contexts.shared and name == matrix.contexts.shared.time:
        remarks.append(Notice(Topic.TIME))
    if name in settings.exclude:
        remarks.append(Notice(Topic.EXCLUDED))
    chosen, column = matrix.scales.chosen.get(name), table.columns[name]
    if (size := matrix.scales.denominators.get(name)) is not None:
        remarks.append(Notice(Topic.PER_UNIT, column=size))
    elif chosen and chosen.scale != IDENTITY:
        remarks.append(Notice(_SCALE_TOPICS[chosen.source], scale=chosen.scale.name))
    remarks += table.why_absent(name)
    if name in matrix.ruling.careless:
        remarks.append(Notice(Topic.CARELESS, columns=matrix.ruling.careless[name]))
    if name in table.deduced and name not in settings.derived:
        remarks.append(Notice(Topic.DEDUCED, count=int(table.deduced[name].sum())))
    record = ColumnRecord.of(
        column,
        remarks,
        int(table.filled[name].sum()) if name in table.filled else 0,
        DEDUCED if name in table.deduced else "",
    )
    if name not in settings.derived or name in matrix.ruling.dummies:
        return record
    expression = settings.derived[name]
    sources = matrix.ruling.spelled_out(expression.columns)
    shape = shape_of(name, table.columns, settings.derived, table.observed_series)
    return replace(record.derived_by(expression, sources, name in table.filled), shape=shape)


def _as_drawn(record: ColumnRecord, update: Update, matrix: PredictorMatrix) -> ColumnRecord:
    step, compatibility = update.step, matrix.compatibility
    name, imputer, method = step.name, step.imputer, step.main.method
    # A column of its block, or a follow-up, is drawn given it. Their association is kept too.
    given = {*step.predictors, *matrix.follow_ups[name], *step.other_columns}
    given.update(step.without)
    grouping = matrix.contexts.stated(name)
    groups = grouping.names if grouping and step.uses_groups else ()
    given.update(groups, [grouping.time] if grouping and groups else ())
    terms = list(_outcome_terms(step, matrix))
    if isinstance(update, CompatibleUpdate):
        given.update(compatibility.outcomes_of(name))
        for equation in update.equations:
            given.update(equation.design.columns, *(t.columns for t in equation.response.values()))
        terms += compatibility.modeled_terms(name)
    scale = matrix.scales.of_draws(name)
    return replace(
        record,
        method=name_of(method),
        options=", ".join(f"{key}={getattr(method, key)!r}" for key in options_of(method)),
        scale=scale.name if scale != IDENTITY or matrix.scales.is_drawn_on_scale(name) else "",
        formula=imputer.formula or "",
        predictors=tuple(step.predictors),
        conditioned_on=tuple(
            n for n in {**matrix.table.columns, **dict.fromkeys(groups)} if n in given and n != name
        ),
        by=imputer.by,
        groups=groups,
        terms=tuple(dict.fromkeys(terms)),
        compatible=isinstance(update, CompatibleUpdate),
        remarks=(*record.remarks, *_remarks(update, matrix)),
    )


def _outcome_terms(step: Step, matrix: PredictorMatrix) -> Iterator[ModeledTerm]:
    """Yield the terms of a column's own model, as those of each outcome that it is a part of."""
    own = matrix.compatibility.analyses.of_outcome(step.name)
    for outcome in [(step.name,), *(regression.outcome.columns for regression in own)]:
        for term in (term for part in step.parts for term in part.predictors.terms if term.codes):
            yield ModeledTerm.of(outcome, term.codes, term.names)
    mains, scales = step.shared.main_effects, step.shared.scales
    for regression in (r for r in own if r.spec.compatible is not False):
        for term in matrix.compatibility.analyses.spanned_terms(regression, mains, scales):
            yield regression.modeled(term.codes)


def _remarks(update: Update, matrix: PredictorMatrix) -> Iterator[Notice]:
    step = update.step
    imputer, own, predictors = step.imputer, step.main.method, step.main.predictors
    if isinstance(own, Constant):
        yield Notice(Topic.ONE_VALUE)
    elif type(own) is not type(step.method):
        count = len(step.main.training)
        yield Notice(Topic.TOO_FEW, count=count, asked=name_of(step.method), used=name_of(own))
    if isinstance(update, CompatibleUpdate):
        yield Notice(Topic.COMPATIBLE)
        if flagged := matrix.compatibility.only_flagged(step.name):
            yield Notice(Topic.FLAG_ONLY, columns=flagged)
    if (cut := matrix.scales.cuts.get(step.name)) is not None:
        yield Notice(Topic.TWO_PARTS, cut=f"{cut:g}")
    if predictors.lenient and predictors.terms:
        yield Notice(Topic.ADDED_TERMS, terms=[term.name for term in predictors.terms])
    if step.without:
        yield Notice(Topic.BLOCK, columns=list(step.without))
    if matrix.follow_ups[step.name]:
        yield Notice(Topic.FOLLOW_UPS, columns=matrix.follow_ups[step.name])
    if imputer.where is not None:
        yield Notice(Topic.WHERE, condition=imputer.where.code, otherwise=repr(imputer.otherwise))
    if imputer.bounds is not None:
        low, high = (str(getattr(limit, "code", limit)) for limit in imputer.bounds)
        yield Notice(Topic.BOUNDS, low=low, high=high)
    if step.method.needs_bounds and step.method.learns_from_missing:
        yield Notice(Topic.CENSORED)
    if imputer.by:
        yield Notice(Topic.BY, columns=list(imputer.by))
    if step.level is not None:
        yield Notice(Topic.ONE_PER_GROUP, groups=step.level.factor.name)
    elif own_grouping := matrix.contexts.own.get(step.name):
        yield Notice(Topic.CLUSTERED, column=list(own_grouping.names))
    if step.context and not step.context.lags_all:
        analyzed = step.main.predictors.analyzed
        yield Notice(Topic.FEW_LAGS, columns=[n for n in step.predictors if n in analyzed])
    if imputer.delta:
        yield Notice(Topic.DELTA, delta=str(imputer.delta))
    if imputer.post is not None:
        yield Notice(Topic.POST)
    for composition in step.compositions:
        total = getattr(composition.total, "code", composition.total)
        yield Notice(Topic.COMPOSITION, parts=list(composition.parts), total=total)


def summary_notices(steps: Sequence[Step]) -> Iterator[Notice]:
    """Yield what every summary of the imputations must say of their methods."""
    improper = defaultdict(list)
    for step in steps:
        if not step.main.method.proper:
            improper[name_of(step.main.method)].append(step.name)
        if isinstance(step.main.method, Constant):
            yield Notice(Topic.FILLED_WITH_ONE_VALUE, column=step.name)
        if step.imputer.delta:
            yield Notice(Topic.SHIFTED, column=step.name, delta=str(step.imputer.delta))
    for method, names in improper.items():
        yield Notice(Topic.IMPROPER, method=method, columns=names)
