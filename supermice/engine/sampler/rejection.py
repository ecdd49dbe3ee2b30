"""Reject the rows of a cycle that end in a dead end.

Each draw leaves the row's later cells a way to keep each rule, but not always all the rules at
once. A row that breaks one at the end of a cycle goes back to the values that it had before.
"""

from collections.abc import Hashable, Sequence

import numpy as np

from supermice.arrays import Bools, Ints
from supermice.engine.sampler.state import State
from supermice.engine.spec.steps import Step
from supermice.rules.base import Cells, Rule

#: A broken rule outweighs any number of values that are merely far out.
_BROKEN_WEIGHT = 1000


class RowRejection:
    """The state of the rows before a cycle, and how well they kept the `rules`."""

    def __init__(self, state: State, rules: Sequence[Rule]) -> None:
        self._state, self._rules = state, rules
        self._before = state.checkpoint().cells if rules else {}
        self._faults = self._count_faults()

    def _cells(self) -> Cells:
        return Cells(self._state.with_gaps(slice(None), {}), self._state.table.is_in_frame)

    def _count_faults(self) -> Ints:
        cells, faults = self._cells(), np.zeros((), np.intp)
        with np.errstate(all="ignore"):
            for rule in self._rules:
                faults = faults + _BROKEN_WEIGHT * rule.is_broken(cells) + rule.runs_away(cells)
        return faults

    def apply(self, steps: Sequence[Step]) -> bool:
        """Put back the rows that have become worse, and say whether there were any."""
        state, rows = self._state, self._count_faults() > self._faults
        if not rows.any():
            return False
        # A group goes back as a whole.
        for level in filter(None, (step.level_in(state.table) for step in steps)):
            rows = level.factor.means(rows.astype(float)) > 0
        for name, cells in self._before.items():
            missing = state.table.missing[name]
            state.write(name, np.flatnonzero(missing & rows), cells[rows[missing]])
        return True

    def broken(self) -> dict[tuple[Hashable, str], int]:
        """Count the imputed rows that break each rule, by a column of it and a message."""
        cells, missing, found = self._cells(), self._state.table.missing, {}
        with np.errstate(all="ignore"):
            for rule in self._rules:
                names = [name for name in rule.columns if name in missing]
                rows: Bools = rule.is_broken(cells) & np.any([missing[n] for n in names], axis=0)
                if rows.any():
                    message = f"no value was found that keeps the rule {rule}"
                    found[names[0], message] = int(rows.sum())
        return found
