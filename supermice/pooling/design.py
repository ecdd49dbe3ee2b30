"""One basis for all the sets: a formula whose knots, centres and levels are learnt once."""

from collections.abc import Hashable, Mapping
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import patsy

from supermice.arrays import Floats
from supermice.exceptions import PoolingError, SettingError, unknown
from supermice.formula import Namespace, columns_in, parse
from supermice.pooling.sets import Sets, plain


class Factor:
    """One expression of a formula, with its state fixed. It follows patsy's factor protocol."""

    origin = None

    def __init__(self, code: str, design: "Design", is_outcome: bool) -> None:
        self._inner = patsy.EvalFactor(code)
        self._sets = design.sets
        self._columns = columns_in([code], self._sets.variables)
        self._bool_as_number = is_outcome and design.bool_outcome_as_number
        self.changes = any(name in self._sets.changing for name in self._columns)
        self._state: dict[str, Any] = {}
        environment = design.names.environment().with_outer_namespace(vars(patsy.builtins))
        self._learn(design.basis, self._inner.memorize_passes_needed(self._state, environment))
        self.levels: pd.Index | None = None
        first = self._checked(0)
        self._fixed = None if self.changes else first

    def _learn(self, sets: Sets, passes: int) -> None:
        # Learning from every set keeps all of them inside a spline's boundary knots.
        changes = any(name in sets.changing for name in self._columns)
        for which in range(passes):
            for i in range(sets.count if changes else 1):
                data = sets.columns(self._columns, i)
                self._guarded(self._inner.memorize_chunk, self._state, which, data)
            self._guarded(self._inner.memorize_finish, self._state, which)

    def _guarded(self, function: Any, *arguments: Any) -> Any:
        try:
            with np.errstate(all="ignore"):
                return function(*arguments)
        except (patsy.PatsyError, ValueError, NotImplementedError) as error:
            cause = error.__cause__ or error
            if isinstance(cause, NameError) and cause.name:
                known = self._sets.variables + [f"np.{cause.name}"] * hasattr(np, cause.name)
                raise unknown("name in the formula", cause.name, known) from error
            raise SettingError(f"Cannot evaluate {self.name()} in the formula: {cause}") from error

    def name(self) -> str:
        return self._inner.name()

    def memorize_passes_needed(self, state: Any, environment: Any) -> int:
        return 0

    def eval(self, state: Any, data: Any) -> Any:
        """Evaluate on any rows: floats, or a Categorical with the levels of the first set."""
        if data is None:
            return self.value(0)
        if isinstance(data, pd.DataFrame):
            levels = [n for n in self._columns if n not in data and n in data.index.names]
            data = data.assign(**{str(n): data.index.get_level_values(n) for n in levels})
        missing = [name for name in self._columns if name not in data]
        if missing:
            raise SettingError(f"The data lack the columns {missing}, which the formula needs.")
        return self._evaluate({name: plain(pd.Series(data[name])) for name in self._columns})

    def _evaluate(self, data: Mapping[Hashable, pd.Series]) -> Any:
        value = self._guarded(self._inner.eval, self._state, data)
        contrast, levels = None, None
        boxed = not isinstance(value, pd.Series | pd.DataFrame) and hasattr(value, "contrast")
        if boxed:
            contrast, levels, value = value.contrast, value.levels, value.data
        if np.ndim(value) != 1 and not boxed:
            return np.asarray(value, dtype=float)
        if not isinstance(value, pd.Series):
            value = pd.Series(value if np.ndim(value) == 1 else np.ravel(value))
        value = plain(value)
        if not boxed and value.dtype.kind in ("fib" if self._bool_as_number else "fi"):
            return value.to_numpy(dtype=float)
        if not boxed and value.dtype.kind in "mM":
            raise SettingError(
                f"{self.name()} holds dates or durations. Write it as a number, such as "
                f"{self.name()}.dt.year or {self.name()}.dt.days, or as C({self.name()})."
            )
        found = pd.Categorical(value)
        if self.levels is None:
            self.levels = found.categories if levels is None else pd.Index(list(levels))
        new = found.categories[~found.categories.isin(self.levels)]
        if len(new):
            raise self._unequal(new, "are not among its levels " + str(list(self.levels)))
        result = found.set_categories(self.levels)
        result.contrast = contrast
        return result

    def _unequal(self, levels: pd.Index, what: str) -> PoolingError:
        return PoolingError(
            f"The values {list(levels)} of {self.name()} {what}. Every set must have the same "
            "levels: merge rare ones, or give the column a categorical dtype before imputing."
        )

    def value(self, i: int) -> Any:
        """Evaluate on set `i`, unless nothing that it reads has changed."""
        return self._checked(i) if self.changes else self._fixed

    def _checked(self, i: int) -> Any:
        value = self._evaluate(self._sets.columns(self._columns, i))
        index = self._sets.index(i)
        if np.ndim(value) and not self._columns and len(value) == len(self._sets.template):
            value = self._sets.take(value, i)
        if np.ndim(value) == 0 or len(value) != len(index):
            raise SettingError(f"{self.name()} does not give one value for each row.")
        categorical = isinstance(value, pd.Categorical)
        bad = value.isna() if categorical else ~np.isfinite(value)
        if bad.any():
            raise self._incomplete(bad.reshape(len(index), -1).any(axis=1), index, i)
        if categorical and self.changes:
            absent = value.categories[
                np.bincount(value.codes, minlength=len(value.categories)) == 0
            ]
            if len(absent):
                raise self._unequal(absent, f"do not occur in imputation {i + 1}")
        return value

    def _incomplete(self, bad: np.ndarray, index: pd.Index, i: int) -> PoolingError:
        left = [name for name in self._columns if self._sets.column(name, i).isna().any()]
        advice = (
            f"The columns {left} were not imputed there."
            if left
            else "Impute the transformed column, or keep imputations in range with bounds=."
        )
        return PoolingError(
            f"{self.name()} is missing or infinite in {bad.sum()} rows of imputation {i + 1}, "
            f"among them {list(index[bad][:3])}, and rows are never dropped. {advice} To leave "
            'rows out, give init_kwds={"subset": ...}.'
        )


class Design:
    """A formula's two matrices in each set.

    Parameters
    ----------
    formula : str
    names : Namespace
    sets : Sets
    basis : Sets
        The sets that stateful transforms learn from.
    bool_outcome_as_number : bool
        Whether a boolean outcome is one column of 0 and 1 rather than two levels.
    """

    def __init__(
        self, formula: str, names: Namespace, sets: Sets, basis: Sets, bool_outcome_as_number: bool
    ) -> None:
        self.formula, self.names, self.sets, self.basis = formula, names, sets, basis
        self.bool_outcome_as_number = bool_outcome_as_number

    def __reduce__(self) -> tuple[Any, ...]:
        # Nothing of patsy's pickles, so the basis is learnt again when it is next needed.
        arguments = self.formula, self.names, self.sets, self.basis, self.bool_outcome_as_number
        return Design, arguments

    @cached_property
    def description(self) -> patsy.ModelDesc:
        """The formula's terms, made of factors with fixed states."""
        parsed = parse(self.formula)
        if not parsed.lhs_termlist:
            raise SettingError(f'The formula {self.formula!r} has no outcome; write "y ~ x".')
        sides = []
        for terms in parsed.lhs_termlist, parsed.rhs_termlist:
            codes = dict.fromkeys(factor.code for term in terms for factor in term.factors)
            fixed = {code: Factor(code, self, terms is parsed.lhs_termlist) for code in codes}
            sides.append([patsy.Term([fixed[f.code] for f in term.factors]) for term in terms])
        return patsy.ModelDesc(*sides)

    @cached_property
    def infos(self) -> list[patsy.DesignInfo]:
        """The columns of the outcome and of the predictors."""
        sides = [self.description.lhs_termlist, self.description.rhs_termlist]
        try:
            return patsy.design_matrix_builders(
                sides, lambda: iter([None]), self.names.environment()
            )
        except patsy.PatsyError as error:
            raise SettingError(f"Cannot code the formula {self.formula!r}: {error}") from error

    def matrix(self, i: int) -> Floats:
        """Give the predictors' columns in set `i`, followed by the outcome's."""
        width = sum(len(info.column_names) for info in self.infos)
        matrix = np.empty((len(self.sets.index(i)), width), order="F")
        start = 0
        for info in reversed(self.infos):
            for term, subterms in info.term_codings.items():
                values = {factor: factor.value(i) for factor in term.factors}
                for subterm in subterms:
                    matrix[:, start : start + subterm.num_columns] = _columns(subterm, values)
                    start += subterm.num_columns
        return matrix

    def check(self, i: int) -> None:
        """Refuse set `i` if a model would lose rows or levels of it."""
        for info in self.infos:
            for factor in info.factor_infos:
                factor.value(i)


def _columns(subterm: patsy.SubtermInfo, values: Mapping[Factor, Any]) -> Floats | float:
    """Multiply out a subterm as patsy does, the first factor's columns running fastest."""
    product: Any = None
    for factor in subterm.factors:
        value = values[factor]
        if factor in subterm.contrast_matrices:
            block = subterm.contrast_matrices[factor].matrix[value.codes]
        else:
            block = value.reshape(len(value), -1)
        if product is not None:
            block = (block[:, :, None] * product[:, None, :]).reshape(len(block), -1)
        product = block
    return 1.0 if product is None else product


class FixedFormula(str):
    """A formula's text that patsy reads as the design's fixed terms.

    A model's own ``from_formula`` thus gets the string that it expects, and the shared basis.
    """

    design: Design

    @classmethod
    def of(cls, design: Design) -> "FixedFormula":
        formula = cls(design.formula)
        formula.design = design
        return formula

    def __patsy_get_model_desc__(self, environment: Any) -> patsy.ModelDesc:
        return self.design.description
