"""Fit a column's method to the current values: the first half of an update."""

from collections.abc import Hashable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
from numpy.linalg import LinAlgError
from numpy.random import Generator
from statsmodels.tools.sm_exceptions import PerfectSeparationError

from supermice.arrays import Floats, Ints, class_codes
from supermice.columns import Column, Labels
from supermice.columns.numbers import is_date
from supermice.engine.sampler.constraints import holds, limits
from supermice.engine.sampler.design import Designs, PredictorDesign
from supermice.engine.sampler.state import State, narrowed
from supermice.engine.spec.steps import Part, Predictors, Step
from supermice.exceptions import ImputationError, report_fallback
from supermice.methods.base import Fit, Method, Target
from supermice.methods.constant import Constant
from supermice.methods.on_scale import OnScale
from supermice.methods.registry import CLASSIC, get_method, name_of
from supermice.methods.scales import IDENTITY
from supermice.multilevel.structure import Groups

#: Failures that come from the numbers. Any other error is a fault in code, and stops the run.
NUMERICAL = (LinAlgError, FloatingPointError, OverflowError, PerfectSeparationError)

Tuned = dict[Hashable, Method]


@dataclass(frozen=True, eq=False)
class Fitted:
    """A method's fit, the missing rows that it serves, and the rows that it has learned from.

    Attributes
    ----------
    classes : array, optional
        The column's code for each class of the fit, if the column is categorical.
    """

    rows: Ints
    training: Ints
    predictors: Predictors
    method: Method
    fit: Fit
    classes: Floats | None


def main_fit(fits: list[Fitted]) -> Fitted:
    """Give the fit that serves the most rows."""
    return max(fits, key=lambda fitted: len(fitted.rows))


def _classes_in(y: Floats) -> Floats:
    return np.flatnonzero(np.bincount(y[~np.isnan(y)].astype(np.intp))).astype(float)


def _recode(column: Column, y: Floats) -> tuple[Floats, Floats | None]:
    """Number the classes that occur 0, 1, ..., so that no other can be drawn."""
    if not isinstance(column, Labels):
        return y, None
    classes = _classes_in(y)
    if len(classes) < len(column.levels):
        y = class_codes(classes, y)
    return y, classes


def adapted(method: Method, column: Column, y: Floats, design: PredictorDesign) -> Method:
    """Give the method that will learn `y`."""
    y, classes = _recode(column, y)
    if len(y) and y.min() == y.max() and not method.needs_bounds:
        return Constant()
    n_levels = 0 if classes is None else len(classes)
    kind = "binary" if n_levels == 2 and "binary" in method.kinds else column.kind
    target = Target(kind, len(y), n_levels, design.sources, design.analyzed, not is_date(column))
    return method.adapt(target, y)


def keywords(
    state: State, designs: Designs, step: Step, method: Method, rows: Ints
) -> dict[str, Floats]:
    """Give the keywords that a method's ``fit`` or ``draw`` takes for some rows."""

    def numbers(name: Hashable) -> Floats:
        return state.table.columns[name].numbers_of(state.values[name][rows])

    found = {}
    for key in method.inputs():
        source = step.inputs[key]
        if isinstance(source, Predictors):
            matrix = designs[source].matrix(rows)
            found[key] = matrix[:, 0] if matrix.shape[1] == 1 else matrix
        elif isinstance(source, list):
            found[key] = np.reshape([numbers(name) for name in source], (-1, len(rows))).T
        elif key == "groups":
            # New rows keep the codes that their groups had in training.
            table = state.table
            before = table.training.values[source] if table.training else np.empty(0)
            codes = Groups.of(source, np.r_[before, table.values[source]]).codes
            found[key] = codes[len(before) :][rows].astype(float)
        else:
            found[key] = numbers(source)
    if method.uses_spread and step.context is not None:
        _, logs = step.context.split(designs.mixed_draws[step.name].predictors)
        found["spread"] = np.exp(logs[rows])
    if method.uses_bounds and step.imputer.bounds is not None:
        found["low"], found["high"] = limits(state, step.name, step.imputer, rows)
    return found


def fit_column(state: State, designs: Designs, step: Step, rng: Generator) -> list[Fitted]:
    """Fit a model for each part and each group of a column's missing rows."""
    designs.draw_context(step, rng)
    parts = step.parts
    if state.counts is not None:
        parts = tuple(_resampled(state, step, part) for part in parts)
    subparts = (subpart for part in parts for subpart in _split(state, designs, step, part))
    return [fit_part(state, designs, step, subpart, rng) for subpart in subparts]


def _resampled(state: State, step: Step, part: Part) -> Part:
    """Train a part on the resample. Where that is too poor, the whole sample stands in."""
    training = narrowed(part.training, state.resampled(part.training), state.values[step.name])
    censored = None if part.censored is None else state.resampled(part.censored)
    return (
        part if training is part.training else replace(part, training=training, censored=censored)
    )


def _without_starts(state: State, step: Step, part: Part) -> Part:
    """Leave out the training rows in which a near copy has its starting value, if enough remain.

    Those are far off beside the noise between the two, and would take many cycles to forget.
    """
    names = state.at_start & {*step.coupled} & {*part.predictors.columns}
    if not names:
        return part
    kept = part.training[~state.table.lacks_any(names)[part.training]]
    least = len(np.unique(part.training)) / 4
    return replace(part, training=narrowed(part.training, kept, state.values[step.name], least))


def _split(state: State, designs: Designs, step: Step, part: Part) -> Iterator[Part]:
    """Keep the rows where the condition holds now, and split them by group."""
    part = _without_starts(state, step, part)
    imputer, rows, training = step.imputer, part.rows, part.training
    if imputer.where is None and not imputer.by:
        yield from [part] * bool(len(rows))
        return
    true = np.ones(state.table.n_rows, dtype=bool)
    if imputer.where is not None:
        true = holds(state, imputer.where)
        rows, training = rows[true[rows]], training[true[training]]
        if len(rows) and not len(training):
            raise ImputationError(f"No observed value has {imputer.where.code}.")
    codes = Groups.combining((state.values[n] for n in imputer.by), state.table.n_rows).codes
    column, design = state.table.columns[step.name], designs[part.predictors]
    for code in np.unique(codes[rows]):
        own = training[codes[training] == code]
        if not len(own):
            report_fallback("a group had no observed value, and borrowed from all groups")
            own = training
        method = adapted(
            step.method, column, state.per_unit(step.name, step.denominator, own), design
        )
        some = rows[codes[rows] == code]
        group = tuple(state.values[name][some[0]] for name in imputer.by)
        censored = part.censored
        if censored is not None:
            censored = censored[true[censored] & (codes[censored] == code)]
        yield Part(some, own, part.predictors, method, group, part.tuned, censored)


def fit_part(state: State, designs: Designs, step: Step, part: Part, rng: Generator) -> Fitted:
    """Fit one model. If its numbers fail, the classic method for the column's kind steps in."""
    try:
        return _fit(
            state, designs, step, part, part.tuned.get(_key(state, step, part), part.method), rng
        )
    except NUMERICAL as error:
        column = state.table.columns[step.name]
        classic = get_method(CLASSIC[column.kind])
        if type(classic) is type(part.method) or not len(part.training):
            raise
        failed = f"{name_of(part.method)} failed ({type(error).__name__})"
        report_fallback(f"{failed}, and {name_of(classic)} took its place")
        y = state.per_unit(step.name, step.denominator, part.training)
        design = designs[part.predictors]
        return _fit(state, designs, step, part, adapted(classic, column, y, design), rng)


def tune_column(state: State, designs: Designs, step: Step, rng: Generator) -> list[Tuned]:
    """Tune the method of each part and each group, where it is one that is tuned."""
    found: list[Tuned] = [{} for _ in step.parts]
    if any(part.method.is_tuned for part in step.parts):
        designs.draw_context(step, rng)
    for tuned, part in zip(found, step.parts, strict=True):
        for subpart in _split(state, designs, step, part):
            if subpart.method.is_tuned:
                y, X, inputs, _ = _arguments(state, designs, step, subpart, subpart.method)
                with suppress(*NUMERICAL):  # Each fit then tries again, and reports it.
                    tuned[_key(state, step, subpart)] = subpart.method.tune(y, X, rng, **inputs)
    return found


def _key(state: State, step: Step, part: Part) -> Hashable:
    """Identify what a tuned method is for. Under a condition, the classes may come and go."""
    if isinstance(part.method, Constant):
        return None
    if not isinstance(state.table.columns[step.name], Labels):
        return part.group
    return part.group, tuple(_classes_in(state.values[step.name][part.training]).tolist())


def _arguments(
    state: State, designs: Designs, step: Step, part: Part, method: Method
) -> tuple[Floats, Floats, dict[str, Floats], Floats | None]:
    """Give the arguments of a method's ``fit``, and the column's code for each class."""
    table, training = state.table, part.training.astype(np.intp)
    y = state.per_unit(step.name, step.denominator, training)
    if method.learns_from_missing:
        others = part.rows if part.censored is None else part.censored
        others = others[table.learn[others] & ~np.isin(others, training)]
        order = np.argsort(training := np.append(training, others), kind="stable")
        training, y = training[order], np.append(y, np.full(len(others), np.nan))[order]
    y, classes = _recode(table.columns[step.name], step.scale(y))
    X = designs[part.predictors].matrix(training)
    return y, X, keywords(state, designs, step, method, training), classes


def _fit(
    state: State, designs: Designs, step: Step, part: Part, method: Method, rng: Generator
) -> Fitted:
    y, X, inputs, classes = _arguments(state, designs, step, part, method)
    fit = method.fit(y, X, rng, **inputs)
    if step.scale != IDENTITY:
        observed = state.table.observed(step.name) if method.draws_observed else None
        fit = OnScale(fit, step.scale, observed)
    return Fitted(part.rows, part.training, part.predictors, method, fit, classes)
