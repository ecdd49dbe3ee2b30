"""The frozen, validated description of one column's update."""

from collections.abc import Collection, Hashable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

from supermice.arrays import Bools, Ints
from supermice.engine.spec.context import ClusterLevel, Context
from supermice.engine.spec.settings import ColumnSettings, Composition
from supermice.engine.spec.table import Table
from supermice.engine.spec.terms import DesignTerm
from supermice.formula import Expression
from supermice.methods.base import Method
from supermice.methods.scales import IDENTITY, Scale
from supermice.rules.base import RuleSet


@dataclass(frozen=True, eq=False)
class Predictors:
    """The right-hand side of an imputation model: main effects, and then terms.

    Attributes
    ----------
    main_effects : tuple
        The columns that enter as they are.
    terms : tuple of DesignTerm
        Those of the user's formula, or those that the analysis adds.
    lenient : bool
        Take a term that is not finite as 0. The user did not ask for it, so it must not fail.
    raw : bool
        Keep the units and the intercept, as a statsmodels model expects.
    without : tuple
        The columns that were left out because they are missing in the same rows.
    scales : mapping
        The main effects that enter on another scale than their own.
    analyzed : frozenset
        The columns that the analysis uses.
    context : Context, optional
        Its predictors come last.
    level : ClusterLevel, optional
        Each row then has the means of its group.
    plain : tuple
        The columns of which the context takes no means, lags or leads.
    """

    main_effects: tuple[Hashable, ...] = ()
    terms: tuple[DesignTerm, ...] = ()
    lenient: bool = False
    raw: bool = False
    without: tuple[Hashable, ...] = ()
    scales: Mapping[Hashable, Scale] = field(default_factory=dict)
    analyzed: frozenset[Hashable] = frozenset()
    context: Context | None = None
    level: ClusterLevel | None = None
    plain: tuple[Hashable, ...] = ()

    @property
    def columns(self) -> tuple[Hashable, ...]:
        """The columns that it reads."""
        in_terms = (name for term in self.terms for name in term.columns)
        return tuple(dict.fromkeys([*self.main_effects, *in_terms]))

    @cached_property
    def of_one_row(self) -> "Predictors":
        """The same, with each row standing for its group by itself."""
        return replace(self, level=None) if self.level else self

    def leaving_out(self, names: tuple[Hashable, ...]) -> "Predictors":
        """Drop some columns, and the terms that read them."""
        main_effects = tuple(name for name in self.main_effects if name not in names)
        terms = tuple(term for term in self.terms if not {*term.columns} & {*names})
        return replace(self, main_effects=main_effects, terms=terms, without=names)


@dataclass(frozen=True, eq=False)
class Part:
    """Missing rows of one column that share an imputation model, and the rows that train it.

    Most columns have one part. There are more where a predictor is left out of the model for the
    rows in which it is missing too.

    Attributes
    ----------
    group : tuple
        The values of the ``by`` columns, if it is one group of a larger part.
    tuned : mapping
        The tuned method for each group and the classes that it has, once a pilot chain has run.
    censored : ndarray, optional
        The missing rows whose limits it learns from. They are all the column's, not only its own.
    """

    rows: Ints
    training: Ints
    predictors: Predictors
    method: Method
    group: tuple[float, ...] = ()
    tuned: Mapping[Hashable, Method] = field(default_factory=dict)
    censored: Ints | None = None


@dataclass(frozen=True, eq=False)
class Skip:
    """Rows in which a follow-up answer shows whether its condition holds."""

    condition: Expression
    known: Bools
    holds: Bools


@dataclass(frozen=True, eq=False)
class Step:
    """What is drawn for one column, from which models and within which limits.

    Attributes
    ----------
    rows : array of int
        The missing rows.
    method : Method
        As it was asked for. Each part holds it adapted to its rows and predictors.
    inputs : mapping
        The other columns or formulas that the method takes as keywords.
    other_columns : list
        Those that it reads besides the predictors: of its conditions, limits and inputs.
    otherwise : float
        The number or code of rows in which ``imputer.where`` is false.
    derived, compositions
        What to bring up to date after the draw, in order.
    rules : RuleSet, optional
        Those that bear on the column.
    unsettled : frozenset
        The columns that are drawn or derived later in a cycle. Their missing cells will follow
        this draw, so no rule limits it by them.
    scale : Scale
        That on which a method with no scale of its own is fitted.
    denominator : hashable, optional
        The column per unit of which it is fitted and drawn.
    coupled : tuple
        The incomplete columns that nearly determine it, or that it nearly determines.
    """

    name: Hashable
    rows: Ints
    method: Method
    imputer: ColumnSettings
    parts: tuple[Part, ...]
    inputs: Mapping[str, Hashable | list[Hashable] | Predictors]
    other_columns: list[Hashable]
    otherwise: float
    skips: tuple[Skip, ...]
    derived: Mapping[Hashable, Expression]
    compositions: tuple[Composition, ...]
    rules: RuleSet | None = None
    unsettled: frozenset[Hashable] = frozenset()
    scale: Scale = IDENTITY
    denominator: Hashable | None = None
    coupled: tuple[Hashable, ...] = ()

    @property
    def main(self) -> Part:
        """The part with the most rows."""
        return self.parts[0]

    @property
    def is_constrained(self) -> bool:
        """Whether some values are not allowed."""
        return bool(self.imputer.bounds is not None or self.skips or self.rules)

    def reads(self, table: Table, predictors: Collection[Hashable]) -> set[Hashable]:
        """Give what a model in some `predictors` reads: those, their gates, and the rest."""
        return {*table.with_gates(predictors), *self.other_columns}

    def bears_on(self, other: "Step") -> bool:
        """Say whether its values limit another's, or decide which model that one gets."""
        read = {*other.other_columns, *(other.rules.by_column if other.rules else ())}
        read.update(name for skip in other.skips for name in skip.condition.columns)
        return bool(self.compositions) or not read.isdisjoint([self.name, *self.derived])

    @property
    def context(self) -> Context | None:
        return self.main.predictors.context

    @property
    def level(self) -> ClusterLevel | None:
        """The groups within which the column is constant, if there are any."""
        return self.main.predictors.level

    def level_in(self, table: Table) -> ClusterLevel | None:
        """Give the groups whose rows must agree. New rows stand alone."""
        return None if table.training else self.level

    @property
    def is_grouped(self) -> bool:
        """Whether the groups enter its model."""
        return bool(self.context or self.level)

    @property
    def uses_groups(self) -> bool:
        """Whether its draws allow for the groups: in the engine, or in a method that takes them."""
        return self.is_grouped or "groups" in self.inputs

    @property
    def without(self) -> tuple[Hashable, ...]:
        """The columns that any part is drawn without."""
        return tuple(dict.fromkeys(name for p in self.parts for name in p.predictors.without))

    @cached_property
    def shared(self) -> Predictors:
        """The predictors that all the parts have, without the context."""
        return replace(self.main.predictors.leaving_out(self.without), context=None, raw=False)

    @property
    def predictors(self) -> list[Hashable]:
        """The columns that any part uses."""
        return list(dict.fromkeys(name for p in self.parts for name in p.predictors.columns))


def without_delta(step: Step) -> Step:
    """Give the step as it would be under missing at random."""
    return replace(step, imputer=replace(step.imputer, delta=None))
