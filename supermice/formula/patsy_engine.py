"""Formulas in patsy's language."""

import pickle
from collections.abc import Callable, Hashable, Sequence
from functools import lru_cache
from types import CodeType
from typing import Any

import numpy as np
import pandas as pd
import patsy
import patsy.builtins

from supermice.exceptions import SettingError
from supermice.formula.design import CodedTerm, Design, Product
from supermice.formula.factors import Factor, Samples, Value
from supermice.formula.names import Namespace, outer_names
from supermice.formula.parsing import parse
from supermice.formula.rows import Columns, Rows, has_levels

SUPPLIED = {name: getattr(patsy.builtins, name) for name in patsy.builtins.__all__}


@lru_cache
def _compiled(code: str) -> CodeType:
    return compile(code, "<formula>", "eval")


class PatsyFactor(Factor):
    """It follows patsy's factor protocol too, so statsmodels predicts with the same basis."""

    origin = None

    def __init__(self, code: str, names: Namespace, variables: Sequence[Hashable]) -> None:
        super().__init__(code, code, names, variables)
        self.boolean_as_number = False
        self._state: dict[str, Any] = {"eval_code": code, "transforms": {}}

    def learn(self, samples: Samples) -> None:
        inner, state = patsy.EvalFactor(self.code), dict[str, Any]()
        with self._explained():
            for which in range(inner.memorize_passes_needed(state, self.names.environment())):
                for data in samples(self.columns):
                    inner.memorize_chunk(state, which, self._read(data))
                inner.memorize_finish(state, which)
        self.adopt(state)

    def adopt(self, state: dict[str, Any]) -> None:
        """Take over what one of patsy's own factors has learned."""
        self._state = {key: state[key] for key in self._state}

    @property
    def basis(self) -> bytes:
        learned = [vars(transform) for transform in self._state["transforms"].values()]
        return pickle.dumps(learned) if learned else b""

    def _rewrite(self, rewrite: Callable[[str], str]) -> None:
        self._state = self._state | {"eval_code": rewrite(self._state["eval_code"])}

    def _scope(self, columns: Columns) -> dict[Any, Any]:
        return {**SUPPLIED, **self.names, **columns, **self._state["transforms"]}

    @property
    def running(self) -> str:
        return str(self._state["eval_code"])

    def _run(self, code: str, columns: Columns) -> Any:
        return eval(_compiled(code), self._scope(columns))

    def _evaluate(self, columns: Columns) -> Value:
        value = self._run(self.running, columns)
        # C() puts its values in a box, with their contrast and levels.
        boxed = not isinstance(value, pd.Series | pd.DataFrame) and hasattr(value, "contrast")
        if not boxed and np.ndim(value) != 1:
            return np.asarray(value, dtype=float)
        if boxed and value.levels is not None and self.levels is None:
            self.levels = pd.Index(list(value.levels))
        vector = self._vector(value.data if boxed else value)
        numeric = self.boolean_as_number if vector.dtype.kind == "b" else not has_levels(vector)
        if not boxed and self.levels is None and numeric:
            return self._numbers(vector)
        result = self._categories(vector)
        result.contrast = value.contrast if boxed else None
        return result

    def name(self) -> str:
        return self.label

    def memorize_passes_needed(self, state: Any, environment: Any) -> int:
        return 0

    def eval(self, state: Any, data: Rows) -> Value:
        return self(data)


def read_terms(text: str) -> dict[str, list[str]]:
    """Give the Python expressions of each term. The intercept is left out."""
    terms = parse(text).rhs_termlist
    return {term.name(): [factor.code for factor in term.factors] for term in terms if term.factors}


def compile_design(
    text: str,
    names: Namespace,
    variables: Sequence[Hashable],
    data: Rows,
    samples: Samples,
    booleans_as_numbers: bool,
    within: Rows | None,
) -> Design:
    """Learn the transforms from `samples`, and the levels from `data`."""
    parsed = parse(text).rhs_termlist
    codes = dict.fromkeys(code for own in read_terms(text).values() for code in own)
    factors = {code: PatsyFactor(code, names, variables) for code in codes}
    for factor in factors.values():
        factor.boolean_as_number = booleans_as_numbers
        factor.learn(samples)
    if within is not None:
        factors = {code: factor.clipped(within) for code, factor in factors.items()}
    terms = [patsy.Term([factors[factor.code] for factor in term.factors]) for term in parsed]
    try:
        (info,) = patsy.design_matrix_builders([terms], lambda: iter([data]), names.environment())
    except patsy.PatsyError as error:
        raise SettingError(f"Cannot code the formula {text!r}: {error}") from error
    return read_design(info, variables)


def read_design(info: patsy.DesignInfo, variables: Sequence[Hashable]) -> Design:
    """Give the design that a ``DesignInfo`` describes, whoever made it."""
    factors = {}
    for theirs, found in info.factor_infos.items():
        factors[theirs] = theirs
        if not isinstance(theirs, PatsyFactor):
            scope = found.state["eval_env"].namespace
            used = outer_names([theirs.code], variables)
            names = Namespace({name: scope[name] for name in used if name in scope})
            factors[theirs] = ours = PatsyFactor(theirs.code, names, variables)
            ours.adopt(found.state)
            ours.levels = None if found.categories is None else pd.Index(list(found.categories))

    def product(subterm: patsy.SubtermInfo) -> Product:
        codings = {f: contrast.matrix for f, contrast in subterm.contrast_matrices.items()}
        return Product(tuple((factors[f], codings.get(f, slice(None))) for f in subterm.factors))

    terms = (
        CodedTerm(
            term.name(), tuple(info.column_names[info.slice(term)]), tuple(map(product, subterms))
        )
        for term, subterms in info.term_codings.items()
    )
    return Design(tuple(terms), info)


class FixedFormula(str):
    """A formula's text that patsy reads as the terms of compiled designs.

    A model's own ``from_formula`` thus gets the string that it expects, and the shared basis.
    """

    sides: tuple[Design, Design]

    @classmethod
    def of(cls, text: str, outcome: Design, predictors: Design) -> "FixedFormula":
        formula = cls(text)
        formula.sides = outcome, predictors
        return formula

    def __patsy_get_model_desc__(self, environment: Any) -> patsy.ModelDesc:
        return patsy.ModelDesc(*(side.info.terms for side in self.sides))
