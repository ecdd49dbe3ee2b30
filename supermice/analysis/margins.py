"""Pooled marginal effects: each variable's effect through the formula, as in Stata's margins."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from supermice.analysis.regressors import DesignedFit, designed
from supermice.analysis.scenarios import Contrast, Scenarios, Undefined
from supermice.arrays import Floats
from supermice.exceptions import PoolingError, SettingError, unknown
from supermice.formula import Design, Formula, quote
from supermice.models import FitSummary
from supermice.models.means import MeanModel
from supermice.numerics.derivatives import jacobian
from supermice.pooling.estimates import Estimates
from supermice.pooling.rules import Repeats

_AT, _METHODS = ["overall", "mean", "median", "zero"], ["dydx", "eyex", "dyex", "eydx"]
_OTHERWISE = "Compare get_prediction(rows, average=True) across rows."


class Margins(Estimates):
    """Pooled marginal effects, under statsmodels' names too."""

    @property
    def margeff(self) -> Floats:
        """The effects; for a multinomial or ordinal model, a column for each level."""
        return self._shaped(self.params.to_numpy())

    @property
    def margeff_se(self) -> Floats:
        """The standard errors of `margeff`."""
        return self._shaped(self.bse.to_numpy())

    def _shaped(self, values: Floats) -> Floats:
        if self._index.nlevels == 1:
            return values
        return values.reshape(len(self._index.unique(0)), -1).T


@dataclass(frozen=True)
class MarginOptions:
    """The arguments of ``get_margeff``."""

    at: str
    method: str
    atexog: Mapping[Any, Any]
    dummy: bool
    count: bool
    variables: Sequence[Hashable] | None

    def __post_init__(self) -> None:
        if self.at == "all":
            raise PoolingError('at="all" has no standard errors to pool. Use at="overall".')
        if self.at not in _AT:
            raise unknown("at", self.at, _AT)
        if self.method not in _METHODS:
            raise unknown("method", self.method, _METHODS)
        if not isinstance(self.atexog, Mapping):
            raise SettingError('atexog takes the values of variables, as in {"age": 40}.')


@dataclass(frozen=True)
class _Effects:
    """One fit's effects by name. Each has a value for each level, with its gradient."""

    levels: Sequence[Hashable] | None
    values: dict[str, Floats]
    gradients: dict[str, Floats]
    discrete: set[str]
    undefined: dict[str, str]


def pool_margins(
    fits: Sequence[Any],
    summaries: Sequence[FitSummary],
    repeats: Repeats,
    options: MarginOptions,
    notes: Sequence[str],
) -> Margins:
    """Pool each fit's marginal effects with their delta-method covariance."""
    each = [_effects(fit, options) for fit in designed(fits)]
    first, undefined = each[0], {n: f for effects in each for n, f in effects.undefined.items()}
    names = [name for name in first.values if name not in undefined]
    if any(e.discrete != first.discrete or not e.values.keys() >= {*names} for e in each):
        raise PoolingError("The sets differ in which variables are dummies or counts.")
    remarks = [f"{name} is left out: {reason}." for name, reason in undefined.items()]
    if not names:
        raise PoolingError(" ".join(["The model has no variable with an effect.", *remarks]))
    # By level and then by variable, with the parameters in the order of the first fit.
    values = np.array([np.ravel([e.values[n] for n in names], order="F") for e in each])
    gradients = np.array(
        [
            np.concatenate(np.stack([e.gradients[n] for n in names], axis=1))[
                :, summary.positions(summaries[0].names)
            ]
            for e, summary in zip(each, summaries, strict=True)
        ]
    )
    if not np.isfinite(values).all():
        raise PoolingError(f"Some effects are not finite with at={options.at!r} and this method.")
    if discrete := [name for name in names if name in first.discrete]:
        remarks.insert(0, f"Discrete changes: {', '.join(discrete)}.")
    at = [options.at, *(f"{name} = {value}" for name, value in options.atexog.items())]
    facts = {**summaries[0].outcome_facts, "Method:": options.method, "At:": ", ".join(at)}
    levels = first.levels
    labels: Sequence[Hashable] = [(str(v), n) for v in levels for n in names] if levels else names
    pooled = repeats.mapped(values, gradients)
    return Margins(labels, pooled, "Pooled marginal effects", facts, [*remarks, *notes])


def _effects(fitted: DesignedFit, options: MarginOptions) -> _Effects:
    fit, adapter = fitted.fit, fitted.adapter
    regressors = adapter.regressors(fit.model)
    columns = fitted.design.column_names if fitted.design else list(regressors.columns)
    mean = adapter.mean_model(fit, columns)
    if mean is None:
        raise PoolingError(f"This {adapter.name} model has no marginal effects. {_OTHERWISE}")
    design, rows = _variables(fitted, regressors)
    weights = np.broadcast_to(fitted.weights(), len(regressors))
    weights = weights / weights.sum()
    settings = options.at, options.atexog, options.dummy, options.count
    elasticity, absorbed = options.method.endswith("ex"), adapter.absorbed(fit.model)
    scenarios = Scenarios(design, rows, weights, *settings, elasticity, absorbed)
    if fitted.design:
        _check_reproduces(scenarios, regressors)

    params, cov = adapter.estimates(fit)
    offset = scenarios.collapse(adapter.offset(fit.model))
    by_params = jacobian(mean.coefficients, params, cov)
    effects = _Effects(mean.levels, {}, {}, set(), {})
    for contrast in scenarios.contrasts(options.variables):
        if isinstance(contrast, Undefined):
            effects.undefined[contrast.name] = contrast.reason
            continue
        shares = weights if options.at == "overall" else np.ones(1)
        value, gradient = _average(mean, params, contrast, offset, shares, options.method)
        effects.values[contrast.name], effects.gradients[contrast.name] = (
            value,
            gradient @ by_params,
        )
        if contrast.is_discrete:
            effects.discrete.add(contrast.name)
    return effects


def _variables(fitted: DesignedFit, regressors: pd.DataFrame) -> tuple[Design, pd.DataFrame]:
    """Give the design and its rows. With no formula, each column is a variable of its own."""
    if fitted.design:
        rows = fitted.rows()
        return fitted.design.holding(rows), rows
    if getattr(fitted.fit.model, "formula", None):
        raise PoolingError("This fit does not keep its variables. Fit the model with MICE.")
    text = " + ".join(["0", *map(quote, regressors.columns)])
    return Formula(text, list(regressors.columns)).compile(regressors), regressors


def _check_reproduces(scenarios: Scenarios, regressors: pd.DataFrame) -> None:
    design, values = scenarios.design, scenarios.observed
    if all(len(value) == len(regressors) for value in values.values()):
        if set(design.column_names) == set(regressors.columns):
            regressors = regressors[design.column_names]
        matrix = design.assemble(values, len(regressors))
        if matrix.shape == regressors.shape and np.allclose(matrix, regressors):
            return
    raise PoolingError(
        "The formula does not give the fit's own columns again. Its frame was changed after the "
        "fit, or it reads values from outside the frame."
    )


def _average(
    mean: MeanModel, params: Floats, contrast: Contrast, offset: Any, shares: Floats, method: str
) -> tuple[Floats, Floats]:
    """Give the average effect on each level, and its gradient by the flattened coefficients."""
    weights = shares * contrast.scale
    sides = []
    for matrix in contrast.high, contrast.low:
        values, slopes = mean(params, matrix, offset)
        if method.startswith("ey"):
            with np.errstate(divide="ignore", invalid="ignore"):
                values, slopes = np.log(np.abs(values)), slopes / values[:, :, None]
        slopes = slopes * weights[:, None, None]
        by_slopes = np.tensordot(matrix, slopes, (0, 0))
        sides.append((values, np.concatenate([by_slopes, slopes.sum(axis=0)[None]])))
    (high, by_high), (low, by_low) = sides
    gradient = (by_high - by_low).swapaxes(0, 1)
    return weights @ (high - low), gradient.reshape(len(gradient), -1)
