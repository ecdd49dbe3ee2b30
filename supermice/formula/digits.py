"""Refuse an expression that needs the digits which long integers lose as floats."""

import ast
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from supermice.arrays import EXACT_INTEGERS
from supermice.exceptions import SettingError
from supermice.formula.parsing import columns_in, multiplied, syntax
from supermice.formula.rows import Columns

#: Rounding may move a value by this share of the largest.
_HARMLESS = 1e-6


def _is_rounded(given: pd.Series, used: pd.Series) -> bool:
    if given.dtype.kind not in "iu" or used.dtype.kind not in "fi" or given.hasnans:
        return False
    long = np.abs(values := used.to_numpy()) >= EXACT_INTEGERS
    return bool(given.to_numpy()[long].tolist() != values[long].tolist())


def check_digits(
    code: str, given: Columns, used: Columns, evaluate: Callable[[str, Columns], Any]
) -> None:
    """Compare the parts outside products, as ``t1 - t0`` in ``x * (t1 - t0)``, in both forms."""
    rounded = [name for name in given if _is_rounded(given[name], used[name])]
    if not rounded:
        return
    exact = {**used, **{name: given[name].astype(object) for name in rounded}}

    def is_kept(part: str) -> bool | None:
        """Give None for a part that has no numbers of its own, or takes no Python integers."""
        with suppress(Exception), np.errstate(all="ignore"):
            true, found = (np.asarray(evaluate(part, own), dtype=float) for own in (exact, used))
            room = _HARMLESS * np.abs(true[np.isfinite(true)]).max()
            return np.allclose(found, true, rtol=0, atol=room, equal_nan=True)
        return None

    def visit(node: ast.AST) -> None:
        if isinstance(node, ast.expr) and not isinstance(node, ast.Slice | ast.Starred | ast.Tuple):
            if not (names := columns_in([part := ast.unparse(node)], rounded)):
                return
            if kept := None if multiplied(part) else is_kept(part):
                return
            if kept is False:
                raise SettingError(
                    f"The long integers in {names} are floats in products, powers and imputation "
                    f"models, and {part} needs the digits that floats lose. Make it a column of "
                    "the frame."
                )
        for child in ast.iter_child_nodes(node):
            visit(child)

    visit(syntax(code))
