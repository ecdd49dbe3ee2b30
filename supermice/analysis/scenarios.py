"""The pairs of design matrices whose predictions differ by a variable's marginal effect."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from supermice.arrays import Floats
from supermice.exceptions import SettingError, unknown
from supermice.formula import (
    Design,
    Factor,
    Value,
    column_of,
    factor_of,
    get_column,
    plain,
)
from supermice.multilevel.structure import Groups
from supermice.numerics.summaries import weighted_quantiles

#: The steps of the two central differences, as shares of a standard deviation: that of a factor by
#: its column, and that of the mean by the factors. Each balances truncation against rounding.
_FACTOR_STEP, _MEAN_STEP = 1e-6, 1e-4

Values = Mapping[Factor, Value]


class Contrast(NamedTuple):
    """An effect is ``scale`` times the prediction at `high` less that at `low`."""

    name: str
    high: Floats
    low: Floats
    scale: Floats | float = 1.0
    is_discrete: bool = True


class Undefined(NamedTuple):
    """A variable that has no effect, and why."""

    name: str
    reason: str = "it does not vary within the levels of a fixed effect"

    @classmethod
    def by(cls, name: Hashable, factor: Factor) -> "Undefined":
        """Blame a factor that has no derivative."""
        return cls(str(name), f"{factor.label} has no derivative in some rows")


@dataclass(frozen=True, eq=False)
class Scenarios:
    """Changes each variable of one fit in turn, through all the terms that hold it.

    Attributes
    ----------
    design : Design
    rows : DataFrame
    weights : ndarray
        They sum to 1.
    at, atexog, dummy, count
        As in ``get_margeff``.
    elasticity : bool
        Whether derivatives are by the logarithm of a variable.
    absorbed : sequence
        The rows' labels in the fixed effects that are outside the design.
    """

    design: Design
    rows: pd.DataFrame
    weights: Floats
    at: str
    atexog: Mapping[Any, Any]
    dummy: bool
    count: bool
    elasticity: bool
    absorbed: Sequence[pd.Index]

    @cached_property
    def _data(self) -> dict[Hashable, pd.Series]:
        columns = {name: get_column(self.rows, name) for name in self.design.columns}
        return {name: column.reset_index(drop=True) for name, column in columns.items()}

    @cached_property
    def observed(self) -> Values:
        """The factors' values in the fit's own rows."""
        return self.design.evaluate(self._data)

    def _is_cast(self, factor: Factor) -> bool:
        """Say whether a factor takes a column by its levels, and no other factor reads that."""
        name = factor_of(factor.code, self.rows)
        return name is not None and sum(name in own.columns for own in self.observed) == 1

    @cached_property
    def _steps(self) -> list[Factor]:
        """The factors that cut other values into classes, such as ``I(age > 65)``."""
        return [
            factor
            for factor, value in self.observed.items()
            if _column_of(factor) is None
            and not self._is_cast(factor)
            and (factor.levels is not None or (value.ndim == 1 and set(np.unique(value)) == {0, 1}))
        ]

    def _readers(self, name: Hashable) -> list[Factor]:
        return [f for f in self.design.factors if name in f.columns and f not in self._steps]

    @cached_property
    def _classes(self) -> dict[Hashable, tuple[list[Any], list[str]]]:
        """The levels of each discrete variable, the reference first, and the others' labels."""
        found = {}
        for name, column in self._data.items():
            readers, kind = self._readers(name), column.dtype.kind
            own = [f for f in readers if f.levels is not None]
            if own:
                levels = self._levels(own[0])
                found[name] = levels, [_contrast_name(own[0].label, level) for level in levels[1:]]
            elif readers and kind not in "fiubmM":
                levels = list(pd.Categorical(plain(column)).categories)
                found[name] = levels, [_contrast_name(name, level) for level in levels[1:]]
            elif readers and (kind == "b" or self.dummy) and set(column.unique()) == {0, 1}:
                found[name] = sorted(column.unique()), [str(name)]
        return found

    def _levels(self, factor: Factor) -> list[Any]:
        """List a factor's levels, from the one that its contrasts take for the reference."""
        levels = [0.0, 1.0] if factor.levels is None else list(factor.levels)
        products = (product for term in self.design.terms for product in term.products)
        for coding in (c for product in products for f, c in product.factors if f is factor):
            if not isinstance(coding, slice) and not coding.any(axis=1).all():
                return [levels.pop(int(coding.any(axis=1).argmin())), *levels]
        return levels

    def _is_numeric(self, name: Hashable) -> bool:
        return name not in self._classes and self._data[name].dtype.kind in "fiu"

    @cached_property
    def _held(self) -> dict[Hashable, pd.Series]:
        """The columns that `at` and `atexog` set."""
        names = [n for n in self._data if self._is_numeric(n) or n in self._classes]
        typical = {} if self.at == "overall" else {name: self._typical(name) for name in names}
        given = {self._variable(key): value for key, value in self.atexog.items()}
        return {
            n: self._constant(v, self._data[n].dtype)
            for n, v in (typical | given).items()
            if v is not None
        }

    def _typical(self, name: Hashable) -> Any:
        """Give a column's value under `at`. At the mean, levels keep their shares."""
        column = self._data[name]
        if self._is_numeric(name) and column.nunique() == 1:
            return None  # The constant of a model with no formula
        if self.at == "zero":
            return self._classes[name][0][0] if name in self._classes else 0.0
        if self.at == "mean":
            return None if name in self._classes else self.weights @ column
        if name in self._classes:
            return pd.Series(self.weights).groupby(column, observed=True).sum().idxmax()
        # Where exactly half of the weight lies below, the median is midway, as in statsmodels.
        values, half = np.asarray(column, dtype=float), np.array([0.5])
        low, high = (k * weighted_quantiles(k * values, self.weights, half)[0] for k in (1, -1))
        return (low + high) / 2

    def _variable(self, key: Any) -> Hashable:
        """Read a key of `atexog`: a variable, or as in statsmodels the position of its column."""
        if key in self._data:
            return key
        columns = [term for term in self.design.terms for _ in term.column_names]
        if isinstance(key, int | np.integer) and 0 <= key < len(columns):
            factors = columns[key].factors
            if (
                len(factors) == 1
                and factors[0].levels is None
                and _column_of(factors[0]) is not None
            ):
                return _column_of(factors[0])
        raise unknown("variable in atexog", key, self._data)

    def _constant(self, value: Any, dtype: Any = None) -> pd.Series:
        if np.ndim(value):
            raise SettingError(f"atexog takes one value for each variable, not {value!r}.")
        # A level keeps its place in the order of its category.
        is_level = value in getattr(dtype, "categories", ())
        return pd.Series(value, pd.RangeIndex(len(self.rows)), dtype if is_level else None)

    @cached_property
    def _base(self) -> Values:
        factors = [f for f in self.design.factors if self._held.keys() & set(f.columns)]
        for factor in factors:
            if not self._is_rowwise(factor):
                raise SettingError(
                    f"{factor.label} rests on other rows, and has no value at a point."
                )
        return {**self.observed, **{f: f(self._data | self._held) for f in factors}}

    def _is_rowwise(self, factor: Factor) -> bool:
        return _column_of(factor) is not None or factor.is_rowwise(self._data)

    def _evaluate(self, factors: Sequence[Factor], name: Hashable, values: Any) -> Values:
        data = self._data | self._held | {name: pd.Series(values)}
        return {factor: factor(data) for factor in factors}

    def collapse(self, values: Any) -> Any:
        """Reduce the rows to their average, unless effects are averaged over them."""
        if self.at == "overall" or np.ndim(values) == 0:
            return values
        if isinstance(values, pd.Categorical):
            return np.bincount(values.codes, self.weights, len(values.categories))[None]
        return (self.weights @ values)[None]

    def _matrix(self, changed: Values) -> Floats:
        values = {
            factor: self.collapse(value) for factor, value in {**self._base, **changed}.items()
        }
        return self.design.assemble(values, len(self.rows) if self.at == "overall" else 1)

    def contrasts(self, wanted: Sequence[Hashable] | None) -> Iterator[Contrast | Undefined]:
        """Yield the effects of some variables, or of all, in the order of the design."""
        for name in set(wanted or ()) - self._data.keys():
            raise unknown("variable", name, self._data)
        seen = set[Hashable]()
        for factor in self.design.factors:
            chosen = [name for name in factor.columns if wanted is None or name in wanted]
            if wanted is not None and not chosen:
                continue
            movable = [n for n in factor.columns if n in self._classes or self._is_numeric(n)]
            if factor in self._steps:
                if not factor.columns or not self._classes.keys() >= set(factor.columns):
                    is_absorbed = self._is_absorbed(self.observed[factor], factor.columns)
                    yield from [Undefined(factor.label)] if is_absorbed else self._of_step(factor)
            elif not movable:
                yield self._of_factor(factor)
            else:
                for name in [name for name in chosen if name in movable and name not in seen]:
                    seen.add(name)
                    is_absorbed = self._is_absorbed(self._data[name], [name])
                    yield from [Undefined(str(name))] if is_absorbed else self._of_column(name)

    def _is_absorbed(self, values: Any, columns: Sequence[Hashable]) -> bool:
        """Say whether other columns' fixed effects hold a variable's main effect."""
        alone = (term.factors[0] for term in self.design.terms if len(term.factors) == 1)
        others = (f for f in alone if f.levels is not None and not {*columns} & {*f.columns})
        own = Groups.of("", values)
        effects = [*self.absorbed, *(self.observed[factor] for factor in others)]
        return own.count > 1 and any(Groups.of("", each).refines(own) for each in effects)

    def _of_step(self, factor: Factor) -> Iterator[Contrast]:
        def matrix(level: Any) -> Floats:
            value = self._constant(level)
            if factor.levels is None:
                return self._matrix({factor: value.to_numpy()})
            return self._matrix({factor: pd.Categorical(value, factor.levels)})

        reference, *others = self._levels(factor)
        low = matrix(reference)
        for level in others:
            name = factor.label if factor.levels is None else _contrast_name(factor.label, level)
            yield Contrast(name, matrix(level), low)

    def _of_factor(self, factor: Factor) -> Contrast | Undefined:
        """Differentiate by a factor that is made of dates, or of the caller's own values."""
        value = self._base[factor]
        if value.ndim > 1:
            return Undefined.by(factor.label, factor)
        return self._along(factor.label, {factor: np.ones(len(value))}, value, value.std())

    def _of_column(self, name: Hashable) -> Iterator[Contrast | Undefined]:
        column, every = self._data[name], [f for f in self.design.factors if name in f.columns]
        smooth = self._readers(name)
        for factor in smooth:
            if not self._is_rowwise(factor):
                yield Undefined.by(name, factor)
                return
        if name in self._classes:
            levels, labels = self._classes[name]
            matrices = (
                self._matrix(self._evaluate(every, name, self._constant(v, column.dtype)))
                for v in levels
            )
            low = next(matrices)
            yield from (
                Contrast(label, high, low) for label, high in zip(labels, matrices, strict=True)
            )
        elif column.nunique() > 1:
            x = self._held.get(name, column).to_numpy(dtype=float)
            if self.count and column.max() > 1 and ((column >= 0) & (column % 1 == 0)).all():
                high, low = (self._matrix(self._evaluate(smooth, name, x + d)) for d in (1, -1))
                yield Contrast(str(name), high, low, 0.5)
            else:
                yield self._derivative(name, smooth, x)

    def _derivative(self, name: Hashable, factors: list[Factor], x: Floats) -> Contrast | Undefined:
        column = self._data[name].to_numpy(dtype=float)
        step = np.full(len(x), _FACTOR_STEP * column.std())
        if column.min() >= 0:  # A logarithm bends on the scale of the value itself.
            step = np.minimum(step, _FACTOR_STEP * np.maximum(x, column[column > 0].min()))
        # A spline is not defined past the outermost values.
        least, most = np.minimum(column.min(), x), np.maximum(column.max(), x)

        def slopes(step: Floats) -> dict[Factor, Floats]:
            points = np.minimum(x + step, most), np.maximum(x - step, least)
            high, low = (self._evaluate(factors, name, point) for point in points)
            return {f: ((high[f] - low[f]).T / (points[0] - points[1])).T for f in factors}

        near, far = slopes(step), slopes(2 * step)
        for factor in factors:
            # Across a jump the quotient halves when the step doubles, and between jumps it is zero.
            size = np.abs(near[factor]).max()
            is_flat = size == 0 and name not in self._held and np.ptp(self.observed[factor]) > 0
            if is_flat or not np.abs(near[factor] - far[factor]).max() <= 0.1 * size + 1e-6 * (
                np.std(self.observed[factor]) / column.std()
            ):
                return Undefined.by(name, factor)
        return self._along(str(name), near, x, column.std())

    def _along(
        self, name: str, slopes: Mapping[Factor, Floats], x: Floats, spread: float
    ) -> Contrast:
        """Move the factors a short way along their `slopes`, to each side."""
        rates = [
            np.abs(slope).reshape(len(x), -1).max(axis=1) / (np.std(self.observed[factor]) or 1)
            for factor, slope in slopes.items()
        ]
        fastest = np.max(rates, axis=0)
        if self.at != "overall":
            fastest = np.full(len(x), fastest.max())
        step = _MEAN_STEP / np.maximum(fastest, 1e-3 / (spread or 1))
        high, low = (
            self._matrix({f: self._base[f] + (slope.T * way).T for f, slope in slopes.items()})
            for way in (step, -step)
        )
        scale = self.collapse((x if self.elasticity else 1) / (2 * step))
        return Contrast(name, high, low, scale, is_discrete=False)


def _column_of(factor: Factor) -> Hashable | None:
    """Give the column if the factor is just one, bare or in ``C()``."""
    return name if (name := column_of(factor.code)) in factor.columns else None


def _contrast_name(label: Hashable, level: Hashable) -> str:
    """Name a level's change from the reference, as a formula names its column."""
    return f"{label}[T.{level}]"
