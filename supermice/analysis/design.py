"""One basis for all the sets: a formula whose knots, centers and levels are learned once."""

from collections.abc import Collection, Hashable, Iterator, Sequence

import numpy as np
import pandas as pd

from supermice.analysis.sets import Sets
from supermice.arrays import Floats
from supermice.formula import Factor, Formula, Rows, Value, drop_terms
from supermice.formula.rows import check_length


class SharedDesign:
    """A formula's matrix in each set.

    Parameters
    ----------
    formula : Formula
    sets : Sets
    levels : DataFrame
        The rows from which the levels come.
    basis : Sets
        The sets that stateful transforms learn from.
    is_outcome : bool
        A boolean outcome is one column of 0 and 1, and not two levels.
    dropped : collection of str
        The terms to leave out.
    """

    def __init__(
        self,
        formula: Formula,
        sets: Sets,
        levels: pd.DataFrame,
        basis: Sets,
        is_outcome: bool,
        dropped: Collection[str],
    ) -> None:
        def samples(columns: Sequence[Hashable]) -> Iterator[Rows]:
            # Learning from every set keeps all of them inside a spline's boundary knots.
            return (basis.columns(columns, i) for i in range(basis.distinct(columns)))

        whole = formula.compile(levels, samples, booleans_as_numbers=is_outcome)
        self.design, self._sets = drop_terms(whole, dropped), sets
        fixed = (f for f in self.design.factors if not sets.vary(f.columns))
        self._fixed = {factor: self._checked(factor, 0) for factor in fixed}

    def values(self, i: int) -> dict[Factor, Value]:
        """Evaluate the factors in set `i`, or refuse if a model would lose rows or levels of it."""
        return {
            factor: self._fixed[factor] if factor in self._fixed else self._checked(factor, i)
            for factor in self.design.factors
        }

    def matrix(self, i: int, out: Floats | None = None) -> Floats:
        """Give the matrix of set `i`."""
        return self.design.assemble(self.values(i), len(self._sets.index(i)), out)

    def _checked(self, factor: Factor, i: int) -> Value:
        sets, index = self._sets, self._sets.index(i)
        value = factor(sets.columns(factor.columns, i))
        if np.ndim(value) and not factor.columns and len(value) == len(sets.template):
            value = sets.take(value, i)
        check_length(factor.label, value, len(index))
        bad = value.isna() if isinstance(value, pd.Categorical) else ~np.isfinite(value)
        if bad.any():
            rows = np.any(bad.reshape(len(index), -1), axis=1)
            raise sets.gap_error(factor.label, factor.columns, rows, i)
        if isinstance(value, pd.Categorical) and sets.vary(factor.columns):
            counts = np.bincount(value.codes, minlength=len(value.categories))
            if not counts.all():
                absent = value.categories[counts == 0]
                raise factor.level_error(absent, f"do not occur in imputation {i + 1}")
        return value
