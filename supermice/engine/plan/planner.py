"""Turn a frame and its settings into a plan, refusing what cannot work."""

from collections.abc import Hashable, Iterator, Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from supermice.engine.plan.analyses import Analyses
from supermice.engine.plan.checks import check_analyzable, check_step
from supermice.engine.plan.choice import own_groups
from supermice.engine.plan.compatibility import Compatibility
from supermice.engine.plan.contexts import Contexts
from supermice.engine.plan.equations import build_equations
from supermice.engine.plan.grouping import find_grouping
from supermice.engine.plan.ordering import visit_sequence
from supermice.engine.plan.plan import Plan
from supermice.engine.plan.predictors import PredictorMatrix, input_columns, other_columns
from supermice.engine.plan.remarks import column_records, summary_notices
from supermice.engine.plan.roles import (
    assign_roles,
    read_aside,
    read_named,
    set_groups_aside,
    set_idle_aside,
    with_default_bounds,
)
from supermice.engine.plan.ruling import AppliedRules, apply_rules
from supermice.engine.plan.trial import otherwise_value, trial_state
from supermice.engine.record import Notice, Topic
from supermice.engine.sampler.chain import Transition
from supermice.engine.sampler.composition import check_composition
from supermice.engine.sampler.constraints import follow_ups_of, read_skip
from supermice.engine.sampler.design import Designs, scaling_of
from supermice.engine.sampler.fitting import adapted
from supermice.engine.sampler.passive import ancestors, descendants
from supermice.engine.sampler.updates import OrdinaryUpdate, Update
from supermice.engine.smcfcs.update import CompatibleUpdate, GroupUpdate, with_shifts_apart
from supermice.engine.spec.settings import Settings
from supermice.engine.spec.steps import Part, Predictors, Step, without_delta
from supermice.engine.spec.table import Table
from supermice.exceptions import SettingError
from supermice.formula import Formula, quote, variables
from supermice.methods.base import Method
from supermice.methods.scales import IDENTITY
from supermice.models import ModelSpec
from supermice.survey.design import SurveyDesign

#: As a source of candidates, matching takes this share of the rows as donors, up to a limit.
_DONOR_SHARE, _MOST_DONORS = 1 / 6, 100

Needs = Mapping[Hashable, set[Hashable]]


def make_plan(
    frame: pd.DataFrame, table: Table, settings: Settings, specs: tuple[ModelSpec, ...]
) -> Plan:
    """Plan the imputation of `frame`, which `table` was read from, for the analyses `specs`."""
    matrix, needs = _predictor_matrix(
        frame, table, with_default_bounds(settings.with_survey_of(specs)), specs
    )
    table, compatibility, ruling = matrix.table, matrix.compatibility, matrix.ruling
    check_analyzable(compatibility.analyses, frame)
    lags = compatibility.lagged_outcomes if compatibility.columns else ()
    scaling = {
        (name, scale): scaling_of(table, name, scale)
        for name in set(lags).union(*matrix.wanted.values())
        for scale in (IDENTITY, matrix.scales.of_predictors.get(name, IDENTITY))
    }
    designs = Designs(compatibility.analyses.trial, scaling)
    steps = tuple(_step(name, matrix, designs) for name in matrix.visits.order)
    for step in steps:
        check_step(designs.state, step)
    one_pass = _is_one_pass(steps, matrix, needs)
    ordinary = tuple(map(OrdinaryUpdate, steps))
    transition = Transition(
        table, matrix.settings.derived, scaling, ordinary, ruling.rule_set.rules
    )
    if compatibility.columns:
        start = tuple(
            OrdinaryUpdate(without_delta(step) if step.name in compatibility.columns else step)
            for step in steps
        )
        updates = with_shifts_apart([*_later_updates(steps, matrix, designs)])
        transition = replace(transition, updates=updates, opening=(start,) * (1 if one_pass else 2))
    shared, weights = matrix.contexts.shared, compatibility.analyses.weights
    notices = (
        *summary_notices([update.step for update in transition.updates]),
        *([shared.notice()] if shared and any(step.uses_groups for step in steps) else []),
        *[Notice(Topic.WEIGHTED, columns=[w.name for w in weights])] * bool(weights and steps),
        *ruling.notices(),
        *compatibility.notices(),
    )
    columns = column_records(transition.updates, matrix)
    exact = one_pass and not transition.opening
    return Plan(transition, settings, specs, exact, columns, notices, ruling, shared)


def _predictor_matrix(
    frame: pd.DataFrame, table: Table, settings: Settings, specs: tuple[ModelSpec, ...]
) -> tuple[PredictorMatrix, Needs]:
    """Decide each column's method, place and predictors, and say which columns it must follow."""
    names = tuple(frame.columns)
    own = filter(None, (imputer.formula for imputer in settings.imputers.values()))
    codes = [code for formula in own for code in Formula(formula, ()).codes]
    codes += [f"C({quote(name)})" for spec in specs for name in spec.labels(frame)]
    table = set_idle_aside(table, settings, specs)
    grouping = find_grouping(frame, table, settings, specs)
    table, absorbed = set_groups_aside(frame, table, grouping, specs)
    table, methods = assign_roles(frame, table, settings, codes)
    ruling = apply_rules(table, settings, methods, grouping, specs)
    table, settings, methods = ruling.table, ruling.settings, dict(ruling.methods)
    derived, own_groupings = settings.derived, {}
    for name, method in methods.items():
        if groups := own_groups(method, settings.imputer(name), variables(frame)):
            own_groupings[name] = find_grouping(frame, table, settings, specs, groups)
    named = {name: list(expression.columns) for name, expression in derived.items()}
    needs = {}
    for name, method in methods.items():
        imputer = settings.imputer(name)
        named[name] = [*imputer.condition_columns, *input_columns(method, names)]
        needs[name] = ancestors(table.with_gates(imputer.read_columns), derived)
    table = read_named(frame, table, named)
    for composition in settings.compositions:
        check_composition(table, composition)
    table = read_aside(frame, table, [name for spec in specs for name in spec.columns])
    weights = {own: SurveyDesign.of(own, frame).weights for own in settings.surveys(specs)}
    crossed = frozenset(factor.name for factor in grouping.crossed) if grouping else frozenset()
    trial = trial_state(table, settings, methods)
    analyses = Analyses(specs, trial, settings, absorbed, crossed, weights)
    contexts = Contexts(grouping, own_groupings, methods, analyses)
    compatibility = Compatibility(analyses, methods, contexts, ruling)
    last: set[Hashable] = set()
    for name in compatibility.columns:
        # Where an outcome is missing, its covariates are drawn without it. It must follow them
        # before any other column reads it.
        for outcome in needs.keys() & compatibility.outcomes_of(name):
            needs[outcome].add(name)
            if (table.missing[name] & table.missing[outcome]).any():
                last |= {name, outcome}
    for name in contexts.levels:
        # A value for one row would leave none that suits the group's other rows.
        tied = (n for rule in ruling.rule_set.by_column.get(name, ()) for n in rule.columns)
        for other in needs.keys() & ancestors([*tied], derived) - contexts.levels.keys():
            needs[other].add(name)
    for name, size in analyses.ratios.denominators.items():
        if name in needs and size in table.missing:
            needs[name] |= ancestors([size], derived)
    for name in methods:
        for other in _remainders(name, ruling, analyses):
            needs[other].add(name)
    # A near copy that was drawn first would ignore a column's likelihood or its censoring.
    leading = [*compatibility.columns, *(name for name in methods if methods[name].needs_bounds)]
    visits = visit_sequence(table, list(methods), settings, needs, ruling.tied, last, leading)
    return PredictorMatrix(table, settings, methods, visits, names, compatibility), needs


def _remainders(name: Hashable, ruling: AppliedRules, analyses: Analyses) -> list[Hashable]:
    """List the columns that must follow one in its equations, so that it is not the remainder.

    A remainder cannot be shifted, and its error would swamp a small part's logarithm.
    """
    imputer = analyses.settings.imputer
    if imputer(name).delta is not None:
        later = [other for _, others in ruling.sharing(name) for other in others]
    else:
        later = [*ruling.larger_parts(name)]
        if later and analyses.scale_of(name) in (None, IDENTITY):
            return []
    return [other for other in later if imputer(other).delta is None]


def _parts(
    name: Hashable, method: Method, matrix: PredictorMatrix, designs: Designs, compatible: bool
) -> tuple[Part, ...]:
    column, values = matrix.table.columns[name], matrix.table.values[name]
    parts, splits = [], matrix.parts(name, compatible)
    censored = np.concatenate([rows for rows, *_ in splits]) if method.needs_bounds else None
    for rows, training, predictors in splits:
        seen = training[~np.isnan(values[training])]
        y = designs.state.per_unit(name, matrix.scales.denominators.get(name), seen)
        try:
            own = adapted(method, column, y, designs[predictors])
        except SettingError as error:
            raise SettingError(f"Column {name!r}: {error}") from error
        parts.append(Part(rows, training, predictors, own, censored=censored))
    return tuple(parts)


def _step(name: Hashable, matrix: PredictorMatrix, designs: Designs) -> Step:
    table, settings, order = matrix.table, matrix.settings, matrix.visits.order
    imputer, method = settings.imputer(name), matrix.scales.method(name)
    skips = tuple(
        read_skip(designs.state, other, where, otherwise_value(table, other, settings))
        for other, where in follow_ups_of(name, matrix.within_rows, matrix.methods).items()
    )
    closing = tuple(
        replace(composition, imputers=(*map(settings.imputer, composition.parts),))
        for composition in settings.compositions
        if [n for n in order if n in composition.parts][-1:] == [name]
    )
    changed = [name, *(n for composition in closing for n in composition.parts)]
    derived, size = descendants(changed, settings.derived), matrix.scales.denominators.get(name)
    return Step(
        name=name,
        rows=np.flatnonzero(table.missing[name]),
        method=method,
        imputer=imputer,
        parts=_parts(name, method, matrix, designs, compatible=False),
        inputs=matrix.inputs(name),
        other_columns=[*other_columns(method, imputer, matrix.names), *[size] * (size is not None)],
        otherwise=otherwise_value(table, name, settings),
        skips=skips,
        derived={other: settings.derived[other] for other in derived if other in table.missing},
        compositions=closing,
        rules=matrix.ruling.rule_set.around(name)
        if name in matrix.ruling.rule_set.by_column
        else None,
        unsettled=frozenset([*order[order.index(name) + 1 :], *settings.derived]),
        scale=matrix.scales.outer(name),
        denominator=size,
        coupled=tuple(other for other in order if (name, other) in matrix.visits.coupled),
    )


def _later_updates(
    steps: tuple[Step, ...], matrix: PredictorMatrix, designs: Designs
) -> Iterator[Update]:
    """Yield what takes the place of each ordinary update once the opening cycles are over."""
    compatibility, n_rows = matrix.compatibility, matrix.table.n_rows
    equations = build_equations(compatibility)
    for step in steps:
        parts = _parts(step.name, step.method, matrix, designs, compatible=True)
        if step.name not in compatibility.columns:
            yield OrdinaryUpdate(replace(step, parts=parts))
            continue
        proposal = replace(
            step,
            rows=np.flatnonzero(compatibility.drawn_cells(step.name)),
            method=_proposing(step.method, n_rows),
            parts=tuple(replace(part, method=_proposing(part.method, n_rows)) for part in parts),
        )
        own = tuple(equations[compatibility.first_stage_of(step.name) :])
        shared = {*proposal.shared.columns} - {*step.derived}
        auxiliaries = (
            Predictors(
                tuple(
                    n for n in parts[0].predictors.columns if n in shared - equation.design.columns
                ),
                scales=matrix.scales.of_predictors,
            )
            for equation in own
        )
        yield (GroupUpdate if step.level else CompatibleUpdate)(
            proposal, own, tuple(auxiliaries), step
        )


def _proposing(method: Method, n_rows: int) -> Method:
    """Give a method whose candidates vary: five donors would leave little to pick from."""
    donors = getattr(method, "k_pmm", None)
    if donors is None:
        return method
    wanted = min(_MOST_DONORS, int(_DONOR_SHARE * n_rows))
    return replace(method, k_pmm=max(donors, wanted))  # type: ignore[call-arg]


def _is_one_pass(steps: tuple[Step, ...], matrix: PredictorMatrix, needs: Needs) -> bool:
    """Say whether no update reads a value that a later update draws."""
    pending = {step.name for step in steps}
    for step in steps:
        skipped = (name for skip in step.skips for name in skip.condition.columns)
        reads = {*step.reads(matrix.table, step.predictors), *needs[step.name], *skipped}
        sources = ancestors(reads & matrix.table.missing.keys(), matrix.settings.derived)
        pending.remove(step.name)
        if any(matrix.table.missing[step.name][part.training].any() for part in step.parts):
            return False
        if sources & pending or (pending and step.imputer.post is not None):
            return False
    return True
