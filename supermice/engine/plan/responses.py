"""The left side of a regression: its outcome model, and the terms that give its response."""

from collections.abc import Hashable, Iterable, Mapping
from copy import copy
from dataclasses import dataclass
from functools import partial, reduce

import numpy as np
import pandas as pd
from scipy import stats
from statsmodels.genmod.families import Binomial, Family, Gaussian

from supermice import models
from supermice.arrays import Floats, Ints
from supermice.columns import Column, Labels
from supermice.engine.sampler.state import State
from supermice.engine.smcfcs.generalized import GLMOutcome, MultinomialOutcome, OrdinalOutcome
from supermice.engine.smcfcs.hazards import EVENT, Hazards, MatchedSets, common_causes
from supermice.engine.smcfcs.inflated import InflatedOutcome
from supermice.engine.smcfcs.linear import LinearOutcome
from supermice.engine.smcfcs.outcome_model import OutcomeModel
from supermice.engine.spec.regression import Regression
from supermice.engine.spec.terms import ALL, DesignTerm, Evaluated, Fixed, Values
from supermice.formula import Expression
from supermice.methods.scales import Scale
from supermice.models.arguments import combined
from supermice.models.spec import Response
from supermice.multilevel.structure import Groups

#: A column with more distinct values is not taken for the cause of leaving.
_MAX_CAUSES = 10
#: The chance that an unrelated column has levels so large with no event in them.
_CHANCE = 1e-6


@dataclass(frozen=True, eq=False)
class _Outcome(DesignTerm):
    response: Response
    readers: Mapping[Hashable, Column]
    as_classes: bool

    def __call__(self, values: Values, rows: Ints | slice = ALL) -> Floats:
        data = {name: reader.view(values(name)) for name, reader in self.readers.items()}
        return (self.response.classes if self.as_classes else self.response.numbers)(data)[None]


@dataclass(frozen=True, eq=False)
class _Endogenous(DesignTerm):
    scale: Scale

    def __call__(self, values: Values, rows: Ints | slice = ALL) -> Floats:
        return self.scale(values(self.columns[0]))[None]


@dataclass(frozen=True, eq=False)
class _LogWeight(Evaluated):
    typical: float

    def read(self, result: pd.Series) -> Floats:
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.log(result.to_numpy(dtype=float) / self.typical)


@dataclass(frozen=True, eq=False)
class _Strata(Evaluated):
    levels: pd.Index

    def read(self, result: pd.Series) -> Floats:
        return self.levels.get_indexer(result.astype(object)).astype(float)


@dataclass(frozen=True, eq=False)
class _Cause(Evaluated):
    """`EVENT`, or a greater code for each other combination of the status and the `detail`."""

    spec: models.ModelSpec
    statuses: pd.Index
    detail: Ints

    def read(self, result: pd.Series) -> Floats:
        codes = self.statuses.get_indexer(result.astype(object))
        others = EVENT + 1 + codes + len(self.statuses) * self.detail
        return np.where(self.spec.is_event(result), EVENT, others)


@dataclass(frozen=True, eq=False)
class LeftSide:
    """An outcome model and its response.

    Attributes
    ----------
    response : mapping
        The term that gives each entry of the model's response.
    columns : tuple
        The columns that make the outcome.
    family : Family, optional
        That of the analysis, if it is a linear or a generalized linear model.
    """

    model: OutcomeModel
    response: Mapping[str, DesignTerm]
    columns: tuple[Hashable, ...]
    is_binary: bool
    family: Family | None


def left_side(regression: Regression, trial: State, scale: Scale) -> LeftSide:
    """Read a regression that has a likelihood. `scale` is that of an endogenous column."""
    spec, table, columns = regression.spec, trial.table, regression.outcome_columns
    response: dict[str, DesignTerm] = {}
    # The trials of a binomial share say more of its variance than any other weights.
    if roles := [spec.trials] if spec.trials else spec.weights:
        weight = reduce(partial(combined, "({}) * ({})"), roles)
        weights = Evaluated.of(weight, table)(trial.values.__getitem__)
        response["log_weight"] = _LogWeight.of(weight, table, stats.gmean(weights[weights > 0]))
    for role, expression in (("offset", spec.offset), ("entry", spec.entry)):
        if expression is not None:
            response[role] = Evaluated.of(expression, table)
    if spec.strata is not None:
        response["strata"] = _Strata.of(spec.strata, table, _levels(spec.strata, trial))
    model: OutcomeModel
    if regression.first_stage:
        column = table.columns[columns[0]]
        response["y"] = _Endogenous("y", columns, ("y",), scale)
        family = None if column.kind == "nominal" else Gaussian()
        model = _model(
            _likelihood_by_kind([column], isinstance(column, Labels)), family, response, trial
        )
    else:
        readers = {name: table.columns[name] for name in spec.outcome.columns}
        compiled = spec.response({name: trial.view(name) for name in readers})
        likelihood = spec.likelihood or _likelihood_by_kind(
            readers.values(), compiled.levels is not None
        )
        as_classes = isinstance(likelihood, models.Multinomial | models.Ordinal)
        response["y"] = _Outcome("y", tuple(readers), ("y",), compiled, readers, as_classes)
        if regression.is_cox:
            details = cause_columns(regression, trial)
            response["cause"], columns = _cause(regression, trial, details), (*columns, *details)
        family = _family(likelihood)
        model = _model(likelihood, family, response, trial)
        if isinstance(model, MultinomialOutcome):
            response.pop("offset", None)
    response = {role: term.fixed_if_complete(table) for role, term in response.items()}
    columns = (*columns, *regression.time_at_risk)
    return LeftSide(model, response, columns, _is_binary(response, trial), family)


def _levels(expression: Expression, trial: State) -> pd.Index:
    return pd.Index(trial.evaluate(expression).astype(object).unique(), dtype=object)


def _family(likelihood: object) -> Family | None:
    if not isinstance(likelihood, models.Generalized):
        return Gaussian() if isinstance(likelihood, models.Continuous) else None
    # A binomial family keeps the trials of the last model that it served.
    vars(family := copy(likelihood.family)).update(n=1)
    return family


def _is_binary(response: Mapping[str, DesignTerm], trial: State) -> bool:
    return len(np.unique(response["y"](trial.values.__getitem__)[0, trial.table.learn])) == 2


def _likelihood_by_kind(
    columns: Iterable[Column], has_levels: bool
) -> models.Continuous | models.Multinomial:
    """Give an outcome with no stated family the widest model."""
    labeled = has_levels or any(column.kind == "nominal" for column in columns)
    return models.Multinomial() if labeled else models.Continuous()


def _model(
    likelihood: object, family: Family | None, response: dict[str, DesignTerm], trial: State
) -> OutcomeModel:
    is_binary = _is_binary(response, trial)
    match likelihood:
        case models.ProportionalHazards():
            causes = response["cause"](trial.values.__getitem__)[0, trial.table.learn]
            strata = response["strata"].columns if "strata" in response else ()
            return Hazards(common_causes(causes), bool(trial.table.lacks_any(strata).any()))
        case models.Multinomial() if is_binary and _are_matched(response, trial):
            return MatchedSets()
        case models.Generalized(inflated=True) if not is_binary:
            return InflatedOutcome(GLMOutcome(family))
        case models.Generalized() if (
            isinstance(family, Binomial) or "offset" in response or not is_binary
        ):
            return GLMOutcome(family)
        case models.Ordinal(link=str(link)):
            return OrdinalOutcome(link)
        case models.Multinomial() | models.Ordinal():
            return MultinomialOutcome()
    # Two values have smooth log odds, but no density and no Poisson distribution.
    return MultinomialOutcome() if is_binary else LinearOutcome()


def _are_matched(response: Mapping[str, DesignTerm], trial: State) -> bool:
    """Say whether there are strata, none of which is seen to have two cases."""
    if "strata" not in response:
        return False
    (y,), (strata,) = (response[role](trial.values.__getitem__) for role in ("y", "strata"))
    cases = strata[(y > 0) & ~trial.table.lacks_any(response["y"].columns)]
    return len(np.unique(cases)) == len(cases)


def cause_columns(regression: Regression, trial: State) -> list[Hashable]:
    """Find the complete columns that say why a row left, beside a flag of the event.

    Such a column has levels in which the event never occurs. It is a part of the outcome: as a
    predictor of the hazard it would give the event away.
    """
    spec, table = regression.spec, trial.table
    if spec.status is None:
        return []
    seen = table.learn & ~table.lacks_any(spec.status.columns)
    events = spec.is_event(trial.evaluate(spec.status))[seen]
    found = []
    for name in table.in_use:
        if name not in table.missing and name not in spec.columns:
            codes, levels = pd.factorize(table.values[name][seen])
            with_events = np.isin(codes, codes[events]).mean()
            if len(levels) <= _MAX_CAUSES and with_events ** events.sum() < _CHANCE:
                found.append(name)
    return found


def _cause(regression: Regression, trial: State, details: list[Hashable]) -> DesignTerm:
    spec, table = regression.spec, trial.table
    if spec.status is None:
        return Fixed("cause", (), ("cause",), np.full((1, table.n_rows), EVENT))
    detail = Groups.combining((table.values[name] for name in details), table.n_rows).codes
    return _Cause.of(spec.status, table, spec, _levels(spec.status, trial), detail)
