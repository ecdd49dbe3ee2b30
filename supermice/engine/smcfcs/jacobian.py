"""An outcome that is computed from a covariate, as a change is from its baseline.

Where the baseline is missing, what is observed is the later value. A candidate then moves the
outcome too. The later value's density is the outcome's times a Jacobian, which is constant for a
difference but not for a ratio.
"""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass

import numpy as np

from supermice.arrays import Bools, Floats, Ints
from supermice.engine.sampler.passive import recomputed
from supermice.engine.spec.table import Table
from supermice.engine.spec.terms import ALL, DesignTerm, SomeRows, Values
from supermice.formula import Expression

#: The source moves by these shares of itself and of its standard deviation. A smaller step would be
#: lost in an outcome that is rounded.
_SHARE_OF_VALUE, _SHARE_OF_SPREAD = 0.25, 0.05
#: The outcome must follow its source in this share of the rows.
_MONOTONE = 0.95


@dataclass(frozen=True, eq=False)
class LogJacobian(DesignTerm):
    """The logarithm of the `outcome`'s rate of change with its `source`, up to a constant.

    Attributes
    ----------
    derived : mapping
        The expressions from which the outcome is made, in order.
    computed : array of bool
        The rows in which the outcome is not observed. It is zero in the others.
    """

    outcome: DesignTerm
    source: Hashable
    derived: Mapping[Hashable, Expression]
    table: Table
    computed: Bools

    def _outcome_at(self, source: Floats, values: Values, rows: Ints | slice) -> Floats:
        changed = recomputed(self.table, self.derived, {self.source: source}, values)
        return self.outcome(SomeRows(values, ALL, changed), rows)

    def _secant(self, values: Values, rows: Ints | slice) -> Floats:
        own, spread = values(self.source), self.table.observed(self.source).std()
        moved = own + _SHARE_OF_VALUE * np.abs(own) + _SHARE_OF_SPREAD * spread
        with np.errstate(all="ignore"):
            return self._outcome_at(moved, values, rows) - self._outcome_at(own, values, rows)

    def exists(self, values: Values) -> bool:
        """Say whether the outcome rises or falls with its source, as a flag or a cap does not."""
        return bool(abs(np.nanmean(np.sign(self._secant(values, ALL)))) > _MONOTONE)

    def __call__(self, values: Values, rows: Ints | slice = ALL) -> Floats:
        size = np.abs(self._secant(values, rows))
        return np.log(size, out=np.zeros(size.shape), where=self.computed[rows] & (size > 0))
