"""What the user asked for, before it is checked against the data."""

from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from pandas.api.types import is_hashable
from statsmodels.imputation.mice import PatsyFormula

from supermice.formula import Expression, Formula, Namespace
from supermice.formula.shifts import Shifted
from supermice.methods.base import Method
from supermice.methods.model_matching import ModelMatching
from supermice.models import ModelSpec
from supermice.survey import Survey

Limit = float | Expression | None

DEFAULT_METHOD = "superlearner"


def items_of(values: Iterable[Any], names: Collection[Hashable]) -> Iterator[Any]:
    """Yield the values of some options, out of their lists and dictionaries."""
    for value in values:
        if isinstance(value, Mapping):
            yield from items_of(value.values(), names)
        elif isinstance(value, list | tuple) and not (is_hashable(value) and value in names):
            yield from items_of(value, names)
        else:
            yield value


def columns_of(values: Iterable[Any], names: Collection[Hashable]) -> Iterator[Any]:
    """Yield what the values of some options may name: themselves, or their formulas' columns."""
    for item in items_of(values, names):
        is_formula = isinstance(item, PatsyFormula)
        yield from Formula(item.formula, [*names]).columns if is_formula else [item]


@dataclass(frozen=True)
class ColumnSettings:
    """The settings of one column. ``MICEData.set_imputer`` describes them."""

    method: str | Method | None = None
    options: Mapping[str, Any] = field(default_factory=dict)
    formula: str | None = None
    names: Namespace = field(default_factory=Namespace)
    predictors: tuple[Hashable, ...] | None = None
    bounds: tuple[Limit, Limit] | None = None
    where: Expression | None = None
    otherwise: Any = None
    by: tuple[Hashable, ...] = ()
    post: Callable[..., Any] | None = None
    delta: float | Mapping[Any, float] | None = None
    extrapolate: bool = False

    def __reduce__(self) -> tuple[Any, ...]:
        return _imputer, (Namespace(vars(self)),)  # So that a lambda in it pickles.

    @property
    def changes_draws(self) -> bool:
        """Whether it limits or shifts the values, which a derived column cannot honor."""
        return bool(self.delta is not None or self.bounds or self.where or self.post)

    @property
    def condition_columns(self) -> list[Hashable]:
        """The columns that decide which model, if any, a row gets."""
        return [*self.by, *(self.where.columns if self.where else ())]

    @property
    def limit_columns(self) -> list[Hashable]:
        """The columns that the bounds read."""
        limits = [limit for limit in self.bounds or () if isinstance(limit, Expression)]
        return [name for limit in limits for name in limit.columns]

    @property
    def read_columns(self) -> list[Hashable]:
        """The columns of the conditions and the bounds."""
        return [*self.condition_columns, *self.limit_columns]

    def chosen_predictors(self, names: Collection[Hashable]) -> list[Hashable] | None:
        """Give those among `names` that the formula reads, or else the `predictors`."""
        if self.formula is not None:
            return [*Formula(self.formula, [*names]).columns]
        return None if self.predictors is None else list(self.predictors)


def _imputer(fields: Mapping[str, Any]) -> ColumnSettings:
    return ColumnSettings(**fields)


@dataclass(frozen=True)
class Composition:
    """Columns that are never negative and add up to a number or a column.

    In a plan, it has the parts' `imputers`.
    """

    parts: tuple[Hashable, ...]
    total: float | Expression
    imputers: tuple[ColumnSettings, ...] = field(default=(), repr=False)


@dataclass(frozen=True)
class Settings:
    """The settings of a whole frame.

    Attributes
    ----------
    method : str or Method, optional
        For each column that it suits and that has none of its own.
    methods, predictors : mapping
        The constructor's choices by column. An imputer's own choice wins.
    k_pmm, perturbation_method
        The constructor's values of statsmodels' arguments.
    """

    method: str | Method | None = None
    methods: Mapping[Hashable, str | Method] = field(default_factory=dict)
    predictors: Mapping[Hashable, tuple[Hashable, ...]] = field(default_factory=dict)
    k_pmm: int | None = None
    perturbation_method: str | None = None
    passthrough: tuple[Hashable, ...] = ()
    exclude: tuple[Hashable, ...] = ()
    order: tuple[Hashable, ...] = ()
    groups: tuple[Hashable, ...] = ()
    time: Hashable | None = None
    rules: bool | tuple[Hashable, ...] = True
    survey: Survey | None = None
    imputers: Mapping[Hashable, ColumnSettings] = field(default_factory=dict)
    derived: Mapping[Hashable, Expression] = field(default_factory=dict)
    compositions: tuple[Composition, ...] = ()
    literal: tuple[Hashable, ...] = ()

    @property
    def identifiers(self) -> tuple[Hashable, ...]:
        """The columns whose values need not be plain labels or numbers."""
        design = self.survey.columns if self.survey else ()
        return (*self.groups, *design, *([] if self.time is None else [self.time]))

    @property
    def without_codes(self) -> tuple[Hashable, ...]:
        """The columns in which a number such as -99 is no code for a missing value."""
        return (*self.literal, *self.identifiers)

    def surveys(self, specs: Sequence[ModelSpec] = ()) -> list[Survey]:
        """List the frame's design and those of some analyses. The imputations allow for all."""
        return list(dict.fromkeys(filter(None, [self.survey, *(spec.survey for spec in specs)])))

    def with_survey_of(self, specs: Sequence[ModelSpec]) -> "Settings":
        """Take the design of an analysis, if there is none yet."""
        return replace(self, survey=next(iter(self.surveys(specs)), None))

    @property
    def parts(self) -> list[Hashable]:
        """The columns of the compositions."""
        return [name for composition in self.compositions for name in composition.parts]

    def named_columns(self, names: Collection[Hashable]) -> set[Hashable]:
        """Give the columns that have settings of their own, or that any setting reads."""
        named = {*self.identifiers, *self.methods, *self.imputers, *self.derived, *self.parts}
        named.update(*self.predictors.values(), *(own.columns for own in self.derived.values()))
        named.update(*(getattr(own.total, "columns", ()) for own in self.compositions))
        methods = [self.method, *self.methods.values()]
        options: list[Any] = []
        for own in self.imputers.values():
            named.update(own.chosen_predictors(names) or (), own.read_columns)
            methods.append(own.method)
            options += own.options.values()
        options += [v for own in methods if isinstance(own, Method) for v in vars(own).values()]
        return named | {name for name in columns_of(options, names) if isinstance(name, str)}

    @property
    def perturbation(self) -> str:
        """The `perturbation_method`, or statsmodels' default."""
        return self.perturbation_method or ModelMatching.perturbation_method

    @property
    def lags(self) -> dict[Hashable, str]:
        """The key of each derived column that has no value where a wave is absent."""
        return {n: own.key for n, own in self.derived.items() if isinstance(own, Shifted)}

    @property
    def default_method(self) -> str | Method:
        """The method for columns that have none. statsmodels' arguments ask for matching."""
        matching = self.k_pmm is not None or self.perturbation_method is not None
        return self.method or ("pmm" if matching else DEFAULT_METHOD)

    def chosen_predictors(
        self, name: Hashable, names: Collection[Hashable]
    ) -> list[Hashable] | None:
        """Give the columns that the user chose to predict `name`, if any."""
        chosen = self.imputer(name).chosen_predictors(names)
        return list(self.predictors[name]) if chosen is None and name in self.predictors else chosen

    def default_predictors(self, names: Iterable[Hashable]) -> list[Hashable]:
        """Keep those of some columns that predict any other, unless the user chose."""
        return [name for name in names if name not in self.exclude]

    def imputer(self, name: Hashable) -> ColumnSettings:
        """Give a column's settings."""
        return self.imputers.get(name, _DEFAULT)


_DEFAULT = ColumnSettings()
