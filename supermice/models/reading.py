"""From the call of an analysis to its `ModelSpec`."""

import copy
from collections.abc import Callable, Collection, Hashable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Literal

import pandas as pd

from supermice.exceptions import SettingError
from supermice.formula import (
    Expression,
    Formula,
    Namespace,
    caller_names,
    split,
)
from supermice.formula.outside import outside_values
from supermice.formula.rows import are_weights
from supermice.formula.shifts import named_shifts
from supermice.models.adapter import Adapter
from supermice.models.arguments import WEIGHTS, ArgumentReader, column, combined
from supermice.models.registry import adapter_for
from supermice.models.spec import Function, ModelSpec
from supermice.survey import Survey
from supermice.survey.design import SurveyDesign

_CLUSTERS = ("fit.groups", "cov_kwds.groups", "clusters", "fit.clusters")
_GROUPS = ("groups", *_CLUSTERS, "other_effects")
#: Fewer rows cannot bear the terms of a series.
_ROWS_OF_A_SERIES = 25


def specify(
    formula: str | Callable[[pd.DataFrame], Any],
    model_class: Any,
    frame: pd.DataFrame,
    init_kwds: Mapping[str, Any] | None = None,
    fit_kwds: Mapping[str, Any] | None = None,
    *,
    compatible: Literal["auto"] | bool = "auto",
    names: Mapping[str, Any] | None = None,
    changing: Collection[Hashable] = (),
    survey: Survey | None = None,
    original: pd.DataFrame | None = None,
    lags: Mapping[Hashable, str] | None = None,
) -> ModelSpec:
    """Describe an analysis, and refuse its mistakes before any time is spent on imputing.

    Parameters
    ----------
    formula, model_class, init_kwds, fit_kwds, compatible, survey
        As in `MICE`. With no model class, a formula has no likelihood.
    frame : DataFrame
        The incomplete data, or one completed set.
    names : mapping, optional
        The caller's names that were captured earlier. They win over the present caller's.
    changing : collection
        The columns that are complete in `frame` and differ in other sets.
    original : DataFrame, optional
        The incomplete data, if `frame` is a completed set.
    lags : mapping, optional
        The key of each lag that `frame` has as a column. Other lags of the formula get new names.
    """
    init_kwds, fit_kwds = dict(init_kwds or {}), dict(fit_kwds or {})
    lags, names = dict(lags or {}), dict(names or {})
    eval_env, taken = init_kwds.pop("eval_env", None), dict.fromkeys(frame.columns, "") | lags
    formula, calls = named_shifts(formula, taken, names, eval_env)
    for name, call in calls.items():
        lags[name], names = call.key, call.names | names
    if new := [name for name in calls if name not in frame.columns]:
        frame = frame.assign(**dict.fromkeys(new, 0.0))
    reader = ArgumentReader(frame, changing, eval_env, original)
    # The copies keep later changes to the arguments from reaching old results.
    init_kwds, fit_kwds = copy.deepcopy((init_kwds, fit_kwds))
    nothing = Formula("0", reader.variables)
    spec = ModelSpec("", None, nothing, nothing, variables=reader.variables, compatible=compatible)
    if not isinstance(formula, str):
        return _with_survey(replace(spec, function=Function(formula)), survey, None, reader)

    adapter = adapter_for(model_class) if model_class else Adapter(None)
    if model_class:
        adapter.check(init_kwds, fit_kwds)
    spec = replace(spec, model_class=model_class, init_kwds=init_kwds, fit_kwds=fit_kwds)
    spec = _with_formulas(spec, formula, adapter, reader, names)
    spec = adapter.add_roles(_with_arguments(spec, reader), reader)
    spec = as_series(spec, len(frame)) if adapter.is_serial(spec) else spec
    spec = replace(spec, weights=tuple(_weights(spec, adapter, reader)))
    for own in spec.formulas:
        own.check_names()
    check_outside(spec, frame, original)
    _check_signs(spec, adapter, reader)
    spec = _with_survey(spec, survey, adapter if model_class else None, reader)
    spec = adapter.with_likelihood(spec, frame)
    lagged = {n: key for n, key in lags.items() if n in spec.columns}
    return replace(spec, lagged=lagged)


def as_series(spec: ModelSpec, n_rows: int) -> ModelSpec:
    """Take the rows of an analysis with serial errors as a series, unless it has groups."""
    return replace(spec, is_series=n_rows >= _ROWS_OF_A_SERIES and not (spec.groups or spec.time))


def _with_survey(
    spec: ModelSpec, survey: Survey | None, adapter: Adapter | None, reader: ArgumentReader
) -> ModelSpec:
    """Add the design, unless the analysis has weights or a covariance of its own."""
    if survey is None:
        return spec
    survey = survey._among(spec.variables)
    if adapter is not None:
        way_out = "To fit it without the design, give survey=False."
        if not (adapter.takes_survey and adapter.is_known):
            raise SettingError(
                f"{adapter.name} has no fit under a survey's design. Give a function of the frame "
                f"and its weights, which is then replicated. {way_out}"
            )
        given = spec.kwds
        for key in (*adapter.weight_arguments, "rho", "cov_type", "groups", "vcov"):
            repeats = (
                key in WEIGHTS and isinstance(given.get(key), str) and given[key] == survey.weights
            )
            if given.get(key) is not None and not repeats:
                raise SettingError(
                    f"The survey gives the weights and the errors, so drop {key}. {way_out}"
                )
    own = {key: value for key, value in spec.init_kwds.items() if key not in WEIGHTS}
    arguments = {key: value for key, value in spec.arguments.items() if key not in WEIGHTS}
    weights = () if survey.weights is None else (column(survey.weights),)
    if survey.weighs_by_fpc:
        values = pd.Series(SurveyDesign.of(survey, reader.frame).weights)
        weights = (reader.given("weights", values),)
    return replace(spec, survey=survey, weights=weights, init_kwds=own, arguments=arguments)


def check_outside(spec: ModelSpec, frame: pd.DataFrame, original: pd.DataFrame | None) -> None:
    """Refuse a term that no candidate can be judged by: it reads the caller's value of a row."""
    data = original if spec.compatible is not False else None
    for term in (term for formula in spec.formulas for term in formula.terms):
        names = outside_values(term.codes, spec.names, frame)
        if not names or data is None:
            continue
        if gaps := [name for name in term.columns if name in data and data[name].hasnans]:
            raise SettingError(
                f"{term.name} combines the incomplete {gaps[0]!r} with {names[0]!r}, which is no "
                "column of the data. Make it one."
            )


def _check_signs(spec: ModelSpec, adapter: Adapter, reader: ArgumentReader) -> None:
    named = {key.removeprefix("fit."): given for key, given in spec.arguments.items()}
    powers = {**adapter.weight_arguments, "exposure": -1}  # What divides cannot be zero.
    for key in sorted(named.keys() & powers.keys()):
        (given,) = named[key]
        values = reader.evaluate(given).dropna()
        is_valid = are_weights(values) and (powers[key] > 0 or values.all())
        # A row outside the subset may have any value, such as an exposure of zero.
        if spec.subset is None and len(values) and not is_valid:
            source = f"the column {given.columns[0]!r}" if given.columns else "what was given"
            limit = "above zero" if powers[key] < 0 else "of zero or more"
            raise SettingError(f"{key} takes numbers {limit}, and {source} has other values.")


def _with_formulas(
    spec: ModelSpec,
    formula: str,
    adapter: Adapter,
    reader: ArgumentReader,
    names: Mapping[str, Any],
) -> ModelSpec:
    outcome, terms = adapter.split_formula(formula)
    sides = {"outcome": f"0 + {outcome}", **adapter.split_terms(terms)}
    given = {key: spec.init_kwds.get(key) for key in adapter.formula_arguments}
    auxiliary = {key: split(text, "~")[-1] for key, text in given.items() if isinstance(text, str)}
    texts = [
        *sides.values(),
        *auxiliary.values(),
        *(spec.init_kwds.get("vc_formula") or {}).values(),
    ]
    engine = adapter.engine()
    codes = [code for text in texts for code in Formula(text, (), engine=engine).codes]
    captured = Namespace({**names, **caller_names(codes, spec.variables, reader.eval_env, names)})
    subset = reader.subset(spec.init_kwds.get("subset"), captured)
    if subset and isinstance(spec.init_kwds["subset"], str):
        captured = Namespace({**captured, **subset.names})

    def read(texts: Mapping[str, str]) -> dict[str, Any]:
        return {key: Formula(text, spec.variables, captured, engine) for key, text in texts.items()}

    return replace(
        spec,
        **read(sides),
        formula=formula,
        names=captured,
        engine=engine,
        auxiliary=read(auxiliary),
        subset=subset,
    )


def _one(arguments: Mapping[str, Sequence[Expression]], key: str) -> Expression | None:
    """Give an argument of the model or of its fit that takes one column."""
    given = arguments.get(f"fit.{key}", arguments.get(key, ()))
    if len(given) > 1:
        raise SettingError(f"{key} takes one column, not {len(given)}.")
    return next(iter(given), None)


def _weights(spec: ModelSpec, adapter: Adapter, reader: ArgumentReader) -> Iterator[Expression]:
    for key, power in adapter.weight_arguments.items():
        if given := _one(spec.arguments, key):
            yield (
                given
                if power == 1
                else reader.given("weights", reader.evaluate(given).astype(float) ** power)
            )


def _with_arguments(spec: ModelSpec, reader: ArgumentReader) -> ModelSpec:
    """Give the roles whose arguments have one name in all families."""
    arguments = reader.all_of(spec.init_kwds, spec.fit_kwds)
    one = partial(_one, arguments)
    offset, exposure = one("offset"), one("exposure")
    if exposure:
        offset = (
            combined("{} + _log({})", offset, exposure)
            if offset
            else combined("_log({})", exposure)
        )
    groups = {each.code: each for key in _GROUPS for each in arguments.get(key, ())}
    return replace(
        spec,
        arguments=arguments,
        offset=offset,
        status=one("status"),
        entry=one("entry"),
        strata=one("strata"),
        time=next(iter(arguments.get("time", ())), None) or one("cov_kwds.time"),
        groups=tuple(groups.values()),
        clusters=tuple(each for key in _CLUSTERS for each in arguments.get(key, ())),
    )
