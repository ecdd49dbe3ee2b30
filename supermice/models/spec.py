"""The one description of an analysis, which the imputer and the pooling both read."""

from collections.abc import Callable, Collection, Hashable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pandas as pd
from statsmodels.genmod.families import links

from supermice.arrays import Bools, Floats
from supermice.formula import (
    Design,
    Engine,
    Expression,
    Formula,
    Namespace,
    Rows,
    Term,
    factor_of,
    get_column,
    name_in,
    quote,
    syntax,
)
from supermice.formula.expressions import read_expression, written_out
from supermice.formula.parsing import SHIFTS, substituted
from supermice.formula.within import grouped_by, reads_values
from supermice.models.arguments import LABELS, column
from supermice.models.likelihoods import Generalized, Likelihood, Multinomial, ProportionalHazards
from supermice.survey import Survey
from supermice.survey.description import replicate_method


class Function:
    """A user's function, in a form that pickles even if it is a lambda."""

    def __init__(self, function: Callable[[pd.DataFrame], Any]) -> None:
        self._holder = Namespace(function=function)

    def __call__(self, *arguments: Any) -> Any:
        return self.original(*arguments)

    @property
    def original(self) -> Callable[..., Any]:
        """The function as the user gave it."""
        function = self._holder["function"]
        return function.original if isinstance(function, Function) else function


@dataclass(frozen=True, eq=False)
class ModelSpec:
    """An analysis model, and the role that each variable has in it. `specify` makes it.

    A role that has a value in each row is an `Expression`. It reads columns or levels of the
    index; if the user gave the values themselves, it reads none and has one for every row.

    Attributes
    ----------
    formula : str
        With a column's name for each lag. It is empty for a `function`, which has no roles.
    model_class, init_kwds, fit_kwds
        As the user gave them, but for ``eval_env`` and weights that repeat a survey's.
    variables : tuple
        The frame's columns and the named levels of its index.
    names : Namespace
        The caller's names that the formulas use.
    engine : {"patsy", "formulaic", "linearmodels"}
    compatible : "auto" or bool
        Whether to impute covariates compatibly with this model.
    likelihood : Likelihood or None
        None if the family is not known, or has no outcome model.
    outcome, predictors : Formula
        The two sides. The predictors include endogenous terms, and no instruments or absorbed
        effects.
    exogenous, endogenous, instruments : Formula or None
        The parts of an instrumental-variable model. The instruments are the excluded ones.
    auxiliary : mapping
        The formulas among the arguments, such as ``re_formula``, by argument.
    variance_components : mapping
        A mixed model's formulas of them, by name.
    random_slopes : tuple of Formula
        Those of a mixed model: first the correlated ones, and then each independent component.
    arguments : mapping
        Each argument that has a value in each row, as an expression for each of its columns.
        Those of ``fit_kwds`` are named as ``fit.groups`` and ``cov_kwds.groups``.
    weights : tuple of Expression
        Precisions, frequencies or sampling weights. The imputer learns which from the residuals.
    trials : Expression or None
        The number of trials of a binomial outcome.
    offset : Expression or None
        The offset plus the logarithm of the exposure.
    status, event
        How each time ended, and the code of the event that is analyzed. Zero is censoring and any
        other code is a competing event. With no status, every time ends in the event.
    entry, time : Expression or None
    strata : Expression or None
        A Cox model's, or the groups of a conditional logit.
    groups : tuple of Expression
        The model's groups or entities, and then the clusters of its covariance.
    fixed_effects : tuple of Expression
        Those of the groups whose effects the model takes out, in whole or in part.
    clusters : tuple of Expression
        Those of its covariance alone, one for each way of clustering.
    subset : Expression or None
        True in the rows that are analyzed.
    lagged : mapping
        The key of each column of lags. The rows that lack the wave for one are left out.
    survey : Survey or None
        Its weights are the sampling weights.
    """

    formula: str
    model_class: Any
    outcome: Formula
    predictors: Formula
    function: Function | None = None
    init_kwds: Mapping[str, Any] = field(default_factory=dict)
    fit_kwds: Mapping[str, Any] = field(default_factory=dict)
    variables: tuple[Hashable, ...] = ()
    names: Namespace = field(default_factory=Namespace)
    engine: Engine = "patsy"
    compatible: Literal["auto"] | bool = "auto"
    likelihood: Likelihood | None = None
    exogenous: Formula | None = None
    endogenous: Formula | None = None
    instruments: Formula | None = None
    auxiliary: Mapping[str, Formula] = field(default_factory=dict)
    variance_components: Mapping[str, Formula] = field(default_factory=dict)
    random_slopes: tuple[Formula, ...] = ()
    arguments: Mapping[str, tuple[Expression, ...]] = field(default_factory=dict)
    weights: tuple[Expression, ...] = ()
    trials: Expression | None = None
    #: Whether the outcome is an event, and the offset is its time at risk.
    is_timed: bool = False
    offset: Expression | None = None
    status: Expression | None = None
    event: Hashable = 1
    entry: Expression | None = None
    strata: Expression | None = None
    time: Expression | None = None
    #: Whether its errors are autocorrelated in the order of the rows.
    is_series: bool = False
    groups: tuple[Expression, ...] = ()
    fixed_effects: tuple[Expression, ...] = ()
    clusters: tuple[Expression, ...] = ()
    subset: Expression | None = None
    lagged: Mapping[Hashable, str] = field(default_factory=dict)
    survey: Survey | None = None

    @property
    def written(self) -> str:
        """The formula with its lags as the user wrote them."""
        lags = {quote(name): self.lag(name, self.variables).code for name in self.lagged}
        return substituted(self.formula, lags)

    @property
    def kwds(self) -> dict[str, Any]:
        """The arguments of the model and of its fit."""
        return {**self.init_kwds, **self.fit_kwds}

    @property
    def replication(self) -> str | None:
        """How the survey's errors are replicated, if they are. A function cannot be linearized."""
        is_replicated = self.survey and (self.survey.method or self.function)
        return replicate_method(self.survey) if is_replicated else None

    @property
    def is_log_linear(self) -> bool:
        """Whether its terms multiply the outcome's mean."""
        own = self.likelihood
        return isinstance(own, Generalized) and isinstance(own.family.link, links.Log)

    @property
    def exposure(self) -> Expression | None:
        """The offset, unless it is an event's time at risk and so a part of the outcome."""
        return None if self.is_timed else self.offset

    @property
    def is_cox(self) -> bool:
        return isinstance(self.likelihood, ProportionalHazards)

    @property
    def effects(self) -> tuple[Expression, ...]:
        """The groups that have effects in the model, fixed or random."""
        return (*self.fixed_effects, *self.arguments.get("groups", ()))

    @property
    def cluster_ways(self) -> tuple[Expression, ...]:
        """The clusters of the covariance, or else the groups of the model itself."""
        return self.clusters or self.arguments.get("groups", ())

    @property
    def sampled_groups(self) -> dict[Hashable, Expression]:
        """The model's `groups`, and a survey's PSUs, by name."""
        units = self.survey.first_stage if self.survey else ()
        return {role.name: role for role in (*self.groups, *map(column, units))}

    @property
    def weight_columns(self) -> tuple[Hashable, ...]:
        """The columns from which its weights follow."""
        own = tuple(name for role in self.weights for name in role.columns)
        return self.survey.weight_columns if self.survey else own

    @property
    def row_weights(self) -> list[Expression]:
        """The roles whose product is a row's weight in an average."""
        return [role for role in (*self.weights, self.trials) if role]

    @property
    def terms(self) -> tuple[Term, ...]:
        """The terms of the predictors, but for the intercept."""
        return self.predictors.terms

    @property
    def formulas(self) -> Iterator[Formula]:
        """The outcome, the predictors, the instruments and the formulas among the arguments."""
        yield from (self.outcome, self.predictors, *filter(None, [self.instruments]))
        yield from (*self.auxiliary.values(), *self.variance_components.values())

    @cached_property
    def columns(self) -> tuple[Hashable, ...]:
        """Every column or level of the index that the analysis reads."""
        roles = [*(e for parts in self.arguments.values() for e in parts), *self.groups]
        roles += filter(None, [self.time, self.subset, *self.weights])
        readers: list[Formula | Expression] = [*self.formulas, *roles]
        return tuple(dict.fromkeys(name for reader in readers for name in reader.columns))

    @cached_property
    def outcome_columns(self) -> tuple[Hashable, ...]:
        """The columns of the outcome and of its status."""
        status = self.status.columns if self.status else ()
        return tuple(dict.fromkeys([*self.outcome.columns, *status]))

    @cached_property
    def scale_codes(self) -> tuple[str, ...]:
        """The expressions that set their columns' scales. Of a Cox time only the order matters."""
        instruments = self.instruments.codes if self.instruments else ()
        return (*self.predictors.codes, *instruments, *(() if self.is_cox else self.outcome.codes))

    @cached_property
    def codes(self) -> tuple[str, ...]:
        """The expressions of its formulas, and of the arguments that are no labels."""
        given = (own for key, own in self.arguments.items() if key.split(".")[-1] not in LABELS)
        roles = [*(role for own in given for role in own), *self.row_weights]
        return (*(code for own in self.formulas for code in own.codes), *(r.code for r in roles))

    @cached_property
    def group_keys(self) -> tuple[Hashable, ...]:
        """The columns that those group by, as ``x.groupby(g)`` does."""
        keys = dict.fromkeys(name for code in self.codes for name in grouped_by(code))
        return tuple(name for name in keys if name in self.variables)

    def labels(self, frame: pd.DataFrame) -> tuple[Hashable, ...]:
        """List the columns that the analysis takes by their levels."""
        bare = [self.strata.code] if self.strata else []
        bare += self.outcome.codes if isinstance(self.likelihood, Multinomial) else ()
        names = [factor_of(code, frame) for formula in self.formulas for code in formula.codes]
        names += [name_in(syntax(code)) for code in bare]
        keys = (n for n in self.group_keys if not any(reads_values(c, n) for c in self.codes))
        names += [name for name in keys if not get_column(frame, name).hasnans]
        return tuple(name for name in dict.fromkeys(names) if name is not None)

    def lag(self, name: Hashable, columns: Collection[Hashable]) -> Expression:
        """Give the expression of one of the `lagged` columns, in a frame's `columns`."""
        return read_expression(written_out(self.lagged[name]), columns, SHIFTS, self.names)

    def is_event(self, status: pd.Series) -> Bools:
        """Flag the values of the `status` that are the event which is analyzed."""
        return np.asarray(status.astype(object) == self.event, dtype=bool)

    def events(self, evaluate: Callable[[Expression], pd.Series], n_rows: int) -> Bools:
        """Flag the rows whose time ends in that event: all, if there is no status."""
        return self.is_event(evaluate(self.status)) if self.status else np.ones(n_rows, dtype=bool)

    def _outcome_rows(self, frame: pd.DataFrame) -> pd.DataFrame:
        return pd.DataFrame({n: get_column(frame, n) for n in self.outcome.columns}).dropna()

    def has_failures(self, frame: pd.DataFrame) -> bool:
        """Say whether the outcome is a pair of numbers: successes and failures."""
        if len(self.outcome.codes) > 1 or not len(rows := self._outcome_rows(frame)):
            return len(self.outcome.codes) == 2
        response = self.response(rows)
        return response.levels is None and len(response.design.column_names) == 2

    def observed_outcomes(self, frame: pd.DataFrame) -> Floats:
        """Give the outcome as numbers, in the rows that have its columns. Classes are numbered."""
        rows = self._outcome_rows(frame)
        if not len(rows):
            return np.zeros(0)
        response = self.response(rows)
        return response.numbers(rows) if response.levels is None else response.classes(rows)

    def has_two_outcomes(self, frame: pd.DataFrame) -> bool:
        return len(np.unique(self.observed_outcomes(frame))) == 2

    def response(self, data: Rows) -> "Response":
        """Compile the outcome on some rows, from which its levels come."""
        return Response(self.outcome.compile(data, booleans_as_numbers=True))


@dataclass(frozen=True, eq=False)
class Response:
    """The outcome as a likelihood takes it, in any rows."""

    design: Design

    @property
    def levels(self) -> pd.Index | None:
        """The levels of an outcome of text or categories."""
        factor, *others = self.design.factors
        return None if others else factor.levels

    @property
    def is_flag(self) -> bool:
        """Whether its levels are False and True, or 0 and 1."""
        return self.levels is not None and set(self.levels) == {0, 1}

    @property
    def event(self) -> Hashable | None:
        """The level that a binary model is for: True or 1, or else the first, as in statsmodels."""
        if self.levels is None or len(self.levels) != 2:
            return None
        return max(self.levels) if self.is_flag else self.levels[0]

    @property
    def event_column(self) -> int:
        """The place of the `event` among the outcome's columns."""
        assert self.levels is not None
        return list(self.levels).index(self.event)

    def numbers(self, data: Rows) -> Floats:
        """Give the outcome's values: 1 for the event, and a share for successes and failures."""
        matrix = self.design.matrix(data)
        if self.levels is not None and self.event is not None:
            return matrix[:, self.event_column]
        with np.errstate(invalid="ignore"):
            return matrix[:, 0] / (matrix.sum(axis=1) if matrix.shape[1] > 1 else 1)

    def classes(self, data: Rows) -> Floats:
        """Give values that sort as the classes do: the positions of levels, or the numbers."""
        matrix = self.design.matrix(data)
        return matrix[:, 0] if self.levels is None else matrix @ np.arange(len(self.levels))
