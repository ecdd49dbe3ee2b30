"""The analysis model, as far as imputation needs to know it."""

import ast
from collections import Counter
from collections.abc import Collection, Hashable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

from statsmodels.duration.hazard_regression import PHReg

from supermice.formula import Namespace, columns_in, name_in, parse, syntax

_UNBENT = {"I", "C", "center", "standardize", "scale"}
_MONOTONE = {"log", "log2", "log10", "log1p", "sqrt", "exp", "arcsinh"}


@dataclass(frozen=True)
class Substantive:
    """The model that the imputations are made for (the "substantive model" of the literature).

    Attributes
    ----------
    formula : str
        Empty for a user's function.
    model_class : type
    init_kwds : mapping
        As the user gave them, with column names unresolved.
    names : Namespace
        The caller's names that the formula uses.
    compatible : "auto" or bool
        Whether to impute covariates compatibly with this model.
    """

    formula: str
    model_class: Any
    init_kwds: Mapping[str, Any] = field(default_factory=dict)
    names: Namespace = field(default_factory=Namespace)
    compatible: Literal["auto"] | bool = "auto"

    @cached_property
    def response(self) -> list[str]:
        """The expressions on the left of the formula."""
        terms = parse(self.formula).lhs_termlist
        return [factor.code for term in terms for factor in term.factors]

    @cached_property
    def terms(self) -> dict[str, list[str]]:
        """The expressions of each term on the right, but for the intercept."""
        terms = parse(self.formula).rhs_termlist
        return {term.name(): [f.code for f in term.factors] for term in terms if term.factors}

    @property
    def is_cox(self) -> bool:
        """Whether the model is one of proportional hazards."""
        return isinstance(self.model_class, type) and issubclass(self.model_class, PHReg)

    @property
    def condition(self) -> str:
        """The expression that selects the rows to analyse, if there is one."""
        subset = self.init_kwds.get("subset")
        return subset if isinstance(subset, str) else ""

    def curved(
        self, columns: Collection[Hashable], derived: Mapping[Hashable, str]
    ) -> dict[str, list[Hashable]]:
        """Find the interactions, polynomials and splines, and the columns that each rests on.

        `derived` gives the expression of each derived column. A logarithm or a root is only a
        change of scale, unless its column is in another term too.
        """

        def roots(codes: list[str]) -> list[Hashable]:
            found = (
                [*roots([derived[n]])] if n in derived else [n] for n in columns_in(codes, columns)
            )
            return list(dict.fromkeys(name for names in found for name in names))

        def straight(node: ast.expr, rescaled: bool) -> bool:
            name = name_in(node)
            if name is not None:
                return name not in derived or straight(syntax(derived[name]), rescaled)
            match node:
                case ast.Call(func=ast.Name(id=f) | ast.Attribute(attr=f), args=[first, *_]) if (
                    f in _UNBENT or (rescaled and f in _MONOTONE)
                ):
                    return straight(first, rescaled)
                case ast.UnaryOp(operand=inner):
                    return straight(inner, rescaled)
                case ast.BinOp(left=a, op=ast.Add() | ast.Sub(), right=b):
                    return straight(a, False) and straight(b, False)
                case ast.BinOp(left=a, op=ast.Mult() | ast.Div(), right=b) if is_constant(b):
                    return straight(a, rescaled)
                case ast.BinOp(left=a, op=ast.Mult(), right=b) if is_constant(a):
                    return straight(b, rescaled)
            return is_constant(node)

        def is_constant(node: ast.expr) -> bool:
            return not columns_in([ast.unparse(node)], columns)

        rests = {term: roots(codes) for term, codes in self.terms.items()}
        uses = Counter(name for names in rests.values() for name in names)
        return {
            term: rests[term]
            for term, codes in self.terms.items()
            if len(codes) > 1
            or not straight(syntax(codes[0]), all(uses[name] == 1 for name in rests[term]))
        }
