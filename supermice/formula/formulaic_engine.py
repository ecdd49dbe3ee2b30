"""Formulas in formulaic's language, which linearmodels uses and statsmodels can.

formulaic is optional, so this module is imported only when such a formula is read.
"""

import pickle
import re
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import formulaic
import numpy as np
import pandas as pd
import statsmodels.formula
from formulaic.transforms import TRANSFORMS
from formulaic.utils.layered_mapping import LayeredMapping
from formulaic.utils.stateful_transforms import stateful_eval

from supermice.exceptions import SettingError
from supermice.formula.design import CodedTerm, Coding, Design, Product
from supermice.formula.factors import Factor, Samples, Value, library_frame
from supermice.formula.names import Namespace, caller_names
from supermice.formula.parsing import quote
from supermice.formula.rows import Columns, Rows, count_rows, get_column

SUPPLIED = TRANSFORMS


def _code(factor: Any) -> str:
    """Write a factor in Python, with ``Q("a b")`` for formulaic's backticks."""
    if factor.eval_method.value == "lookup":
        return quote(factor.expr)
    return _without_backticks(factor.expr)


def _without_backticks(code: str) -> str:
    return re.sub(r"`([^`]*)`", lambda name: quote(name[1]), code)


def _with_backticks(code: str) -> str:
    return re.sub(r"Q\('([^'`]*)'\)", r"`\1`", code)


def _factors(term: Any) -> list[Any]:
    return [factor for factor in term.factors if factor.eval_method.value != "literal"]


class FormulaicFactor(Factor):
    def __init__(self, factor: Any, names: Namespace, variables: Sequence[Hashable]) -> None:
        super().__init__(factor.expr, _code(factor), names, variables)
        self._expression = self.code if factor.eval_method.value == "lookup" else factor.expr
        self.state: dict[str, Any] = {}

    def learn(self, samples: Samples) -> None:
        # formulaic learns from the first data that it sees, so the samples are stacked.
        parts = iter(samples(self.columns))
        with self._explained():
            self._run(self._expression, first := self._read(next(parts)))
            if any(self.state.values()) and (others := [self._read(data) for data in parts]):
                self.state.clear()
                self._run(
                    self._expression,
                    {
                        name: pd.concat([column, *(o[name] for o in others)], ignore_index=True)
                        for name, column in first.items()
                    },
                )

    @property
    def basis(self) -> bytes:
        own = {key: state for key, state in self.state.items() if state}
        return pickle.dumps(own) if own else b""

    def _rewrite(self, rewrite: Callable[[str], str]) -> None:
        def own(code: str) -> str:
            new = rewrite(_without_backticks(code))
            return _with_backticks(new) if "`" in code else new

        # A transform's state is filed under the code of its call.
        self._expression = own(self._expression)
        self.state = {own(code): state for code, state in self.state.items()}

    def _scope(self, columns: Columns) -> dict[Any, Any]:
        return {**TRANSFORMS, **self.names, **columns}

    @property
    def running(self) -> str:
        return _without_backticks(self._expression)

    def _run(self, code: str, columns: Columns) -> Any:
        if "`" in self._expression and "`" not in code:
            code = _with_backticks(code)
        scope = LayeredMapping(LayeredMapping(self._scope(columns), name="data"))
        return stateful_eval(code, scope, None, self.state, None)

    def _evaluate(self, columns: Columns) -> Value:
        value = self._run(self._expression, columns)
        value = getattr(value, "__wrapped__", value)
        if isinstance(value, dict):
            return np.column_stack([v for k, v in value.items() if not str(k).startswith("__")])
        if np.ndim(value) != 1:
            return np.asarray(value, dtype=float)
        vector = self._vector(value)
        return self._numbers(vector) if self.levels is None else self._categories(vector)


def _parse(text: str) -> Any:
    try:
        parsed = formulaic.Formula(text)
    except (formulaic.errors.FormulaicError, SyntaxError) as error:
        raise SettingError(f"Cannot read the formula {text!r}: {error}") from error
    if not isinstance(parsed, formulaic.SimpleFormula):
        raise SettingError(f"Cannot read the formula {text!r}: it has several parts.")
    return parsed


def read_terms(text: str) -> dict[str, list[str]]:
    """Give the Python expressions of each term. The intercept is left out."""
    return {str(term): list(map(_code, _factors(term))) for term in _parse(text) if _factors(term)}


def compile_design(
    text: str,
    names: Namespace,
    variables: Sequence[Hashable],
    data: Rows,
    samples: Samples,
    statsmodels_order: bool,
    within: Rows | None,
) -> Design:
    """Learn the transforms from `samples`, and the levels from `data`."""
    parsed, state = _parse(text), dict[str, Any]()
    factors = [FormulaicFactor(f, names, variables) for term in parsed for f in _factors(term)]
    for factor in factors:
        factor.learn(samples)
        state |= factor.state
    codes, read = [f.code for f in factors], [name for f in factors for name in f.columns]
    given = {name: get_column(data, name) for name in read}
    frame = library_frame(given, codes, factors, pd.RangeIndex(count_rows(data)))
    try:
        with np.errstate(all="ignore"):
            if statsmodels_order:
                parsed = _in_statsmodels_order(text, frame, names)
            matrix = parsed.get_model_matrix(frame, context=names)
    except (formulaic.errors.FormulaicError, ValueError, TypeError) as error:
        raise SettingError(f"Cannot code the formula {text!r}: {error}") from error
    design = read_design(matrix.model_spec.update(transform_state=state), variables, names)
    design = design if within is None else design.clipped(within)
    design.evaluate(data)  # This refuses dates, and finds the booleans.
    return design


def _in_statsmodels_order(text: str, frame: pd.DataFrame, names: Namespace) -> Any:
    """Order the terms as statsmodels does: by default, grouped by their numeric factors.

    statsmodels' own routine writes the formula out and reads it again, which loses its quoting.
    """
    ordering = statsmodels.formula.options.ordering
    parsed = formulaic.Formula(text, _ordering="none" if ordering == "legacy" else ordering)
    if ordering != "legacy":
        return parsed
    categorical = parsed.get_model_matrix(frame, context=names).model_spec.factor_contrasts
    groups: dict[frozenset[Any], list[Any]] = {frozenset(): []}
    for term in parsed:
        numeric = frozenset(factor for factor in _factors(term) if factor not in categorical)
        groups.setdefault(numeric, []).append(term)
    terms = [t for group in groups.values() for t in sorted(group, key=lambda term: term.degree)]
    return formulaic.Formula(terms, _ordering="none")


def read_design(info: Any, variables: Sequence[Hashable], names: Namespace | None = None) -> Design:
    """Give the design that a ``ModelSpec`` describes, whoever made it."""
    theirs = {factor.expr: factor for term in info.terms for factor in _factors(term)}
    if names is None:
        names = caller_names(map(_code, theirs.values()), variables)
    contrasts = {factor.expr: state for factor, state in info.factor_contrasts.items()}
    factors = {label: FormulaicFactor(f, names, variables) for label, f in theirs.items()}
    for label, factor in factors.items():
        calls = re.findall(r"\w+\(", label)
        factor.state = {
            code: state
            for code, state in info.transform_state.items()
            if code in label or ("`" in label and code.startswith(tuple(calls)))
        }
        if label in contrasts:
            factor.levels = pd.Index(list(contrasts[label].levels))

    def coding(label: str, reduced: bool) -> Coding:
        if label in contrasts:
            return np.asarray(contrasts[label].get_coding_matrix(reduced), dtype=float)
        return slice(int(reduced), None)

    def product(scoped: Any) -> Product:
        labels = [(each.factor.expr, each.reduced) for each in scoped.factors]
        return Product(
            tuple((factors[n], coding(n, reduced)) for n, reduced in labels), scoped.scale
        )

    terms = (
        CodedTerm(
            str(row.term) if _factors(row.term) else "Intercept",
            tuple(row.columns),
            tuple(map(product, row.scoped_terms)),
        )
        for row in info.structure
    )
    return Design(tuple(terms), info)
