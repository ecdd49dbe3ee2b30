"""A formula that is compiled once, and then gives its matrix for any rows."""

import io
import pickle
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import cloudpickle
import numpy as np
import pandas as pd

from supermice.arrays import Floats
from supermice.formula.factors import Factor, Value
from supermice.formula.rows import Rows, count_rows

#: A categorical factor's contrasts, a row for each level; or the columns kept of a numeric one.
Coding = Floats | slice


class Product(NamedTuple):
    """Coded factors multiplied out, the first one's columns running fastest."""

    factors: tuple[tuple[Factor, Coding], ...]
    multiplier: float = 1.0


@dataclass(frozen=True, eq=False)
class CodedTerm:
    """A term and its columns. The intercept has no factors."""

    name: str
    column_names: tuple[str, ...]
    products: tuple[Product, ...]

    @cached_property
    def factors(self) -> tuple[Factor, ...]:
        return tuple(dict.fromkeys(f for product in self.products for f, _ in product.factors))

    @cached_property
    def columns(self) -> tuple[Hashable, ...]:
        """The columns of the data that it reads."""
        return tuple(dict.fromkeys(name for factor in self.factors for name in factor.columns))


@dataclass(frozen=True, eq=False)
class Design:
    """One side of a formula, with its levels, contrasts, knots and centers fixed.

    `Formula.compile` makes it. It pickles.

    Attributes
    ----------
    terms : tuple of CodedTerm
    info : patsy.DesignInfo or formulaic.ModelSpec
        The engine's own description of the whole formula, which statsmodels keeps with a model.
    """

    terms: tuple[CodedTerm, ...]
    info: Any

    @cached_property
    def column_names(self) -> list[str]:
        return [name for term in self.terms for name in term.column_names]

    @cached_property
    def factors(self) -> tuple[Factor, ...]:
        return tuple(dict.fromkeys(factor for term in self.terms for factor in term.factors))

    @cached_property
    def columns(self) -> tuple[Hashable, ...]:
        """The columns of the data that it reads."""
        return tuple(dict.fromkeys(name for term in self.terms for name in term.columns))

    @property
    def term_names(self) -> Any:
        """The name of the term to which each column of the matrix belongs."""
        return np.array([term.name for term in self.terms for _ in term.column_names], dtype=object)

    def subset(self, terms: Iterable[CodedTerm]) -> "Design":
        """Keep some terms, coded as they are in the whole."""
        names = {term.name for term in terms}
        return replace(self, terms=tuple(term for term in self.terms if term.name in names))

    def holding(self, data: Rows) -> "Design":
        """Give a design in which summaries, as in ``x - x.mean()``, keep their values in `data`."""
        return self._with({factor: factor.holding(data) for factor in self.factors})

    def clipped(self, data: Rows) -> "Design":
        """Give a design whose B-splines level off beyond the range of `data`."""
        return self._with({factor: factor.clipped(data) for factor in self.factors})

    def reading(self, names: Mapping[str, str]) -> "Design":
        """Give a design that reads some parts of its code from columns, whose `names` they have."""
        return self._with({factor: factor.reading(names) for factor in self.factors})

    def _with(self, factors: Mapping[Factor, Factor]) -> "Design":
        def rebuilt(product: Product) -> Product:
            return product._replace(factors=tuple((factors[f], c) for f, c in product.factors))

        terms = (replace(term, products=tuple(map(rebuilt, term.products))) for term in self.terms)
        return replace(self, terms=tuple(terms))

    def evaluate(self, data: Rows) -> dict[Factor, Value]:
        """Give the value of each factor."""
        return {factor: factor(data) for factor in self.factors}

    def matrix(self, data: Rows) -> Floats:
        """Give the matrix, in Fortran order. No row is dropped: an undefined cell is NaN."""
        return self.assemble(self.evaluate(data), count_rows(data))

    def assemble(
        self, values: Mapping[Factor, Value], n_rows: int, out: Floats | None = None
    ) -> Floats:
        """Give the matrix from the factors' values.

        A categorical factor's value may also be a matrix with each row's share of each level.
        """
        out = np.empty((n_rows, len(self.column_names)), order="F") if out is None else out
        start = 0
        for product in (product for term in self.terms for product in term.products):
            block = _multiplied(product, values)
            out[:, start : start + block.shape[1]] = block
            start += block.shape[1]
        return out

    def __reduce__(self) -> tuple[Any, ...]:
        buffer = io.BytesIO()
        _Pickler(buffer).dump((self.terms, self.info))
        return _load_design, (buffer.getvalue(),)


def _coded(value: Value, coding: Coding) -> Floats:
    if isinstance(coding, slice):
        return np.reshape(value, (len(value), -1))[:, coding]
    if not isinstance(value, pd.Categorical):
        return value @ coding
    block = coding[value.codes].astype(float, copy=False)
    block[value.codes < 0] = np.nan
    return block


def _multiplied(product: Product, values: Mapping[Factor, Value]) -> Floats:
    blocks = [_coded(values[factor], coding) for factor, coding in product.factors]
    result = blocks[0] if blocks else np.ones((1, 1))
    with np.errstate(all="ignore"):
        for block in blocks[1:]:
            result = block[:, :, None] * result[:, None, :]
            result = result.reshape(len(result), -1)
    return result if product.multiplier == 1 else result * product.multiplier


class _Pickler(cloudpickle.Pickler):
    """Pickles patsy's objects by their attributes. They refuse to do so themselves."""

    def reducer_override(self, obj: Any) -> Any:
        if type(obj).__module__.startswith("patsy."):
            return object.__new__, (type(obj),), vars(obj)
        return super().reducer_override(obj)


def _load_design(pickled: bytes) -> Design:
    return Design(*pickle.loads(pickled))
