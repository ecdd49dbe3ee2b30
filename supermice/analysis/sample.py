"""One completed set, in the form from which an adapter builds a model."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from supermice.analysis.design import SharedDesign
from supermice.analysis.sets import Sets
from supermice.exceptions import SettingError
from supermice.formula import Design, Expression, Formula
from supermice.formula.factors import library_frame
from supermice.models import ModelSpec
from supermice.models.arguments import places
from supermice.models.options import OURS


@dataclass(frozen=True)
class CompletedSet:
    """Set `i` of `sets`. Its methods are those of `models.CompletedSample`."""

    spec: ModelSpec
    sets: Sets
    i: int
    shared: Callable[[Formula], SharedDesign]

    @property
    def index(self) -> pd.Index:
        return self.sets.index(self.i)

    def frame(self, columns: Sequence[Hashable], is_fitted: bool = True) -> pd.DataFrame:
        codes = [code for formula in self.spec.formulas for code in formula.codes]
        served = (own for own in self.spec.formulas if own.columns and {*own.columns} <= {*columns})
        factors = (factor for own in served if is_fitted for factor in self.design(own).factors)
        return library_frame(self.sets.columns(columns, self.i), codes, factors, self.index)

    def design(self, formula: Formula) -> Design:
        return self.shared(formula).design

    def matrix(self, formula: Formula) -> pd.DataFrame:
        matrix = self.shared(formula).matrix(self.i)
        return pd.DataFrame(matrix, self.index, self.design(formula).column_names, copy=False)

    def check(self, formula: Formula, *, own_basis: bool) -> None:
        for factor in self.shared(formula).values(self.i):
            if own_basis and factor.basis and self.sets.vary(factor.columns):
                raise SettingError(
                    f"{self.spec.model_class.__name__} would learn {factor.label} anew in each "
                    "set, so its coefficients would differ in meaning. Use fixed numbers, as in "
                    "I(x - 10)."
                )

    def arguments(self) -> tuple[dict[str, Any], dict[str, Any]]:
        init = {key: value for key, value in self.spec.init_kwds.items() if key not in OURS}
        fit = dict(self.spec.fit_kwds)
        if fit.get("cov_kwds"):
            fit["cov_kwds"] = dict(fit["cov_kwds"])
        for key, parts in self.spec.arguments.items():
            name = key.rpartition(".")[2]
            columns = [self._values(name, part) for part in parts]
            place = places(init, fit)[key.removesuffix(name)]
            place[name] = columns[0] if len(columns) == 1 else pd.concat(columns, axis=1)
        return init, fit

    def _values(self, argument: str, expression: Expression) -> pd.Series:
        values = self.sets.evaluate(expression, self.i)
        gaps = self.sets.frame(expression.columns, self.i).isna().any(axis=1).to_numpy()
        if (rows := gaps | values.isna().to_numpy()).any():
            raise self.sets.gap_error(argument, expression.columns, rows, self.i)
        return values
