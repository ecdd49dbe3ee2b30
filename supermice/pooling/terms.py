"""The constraints that test whole terms of a formula."""

import re
from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np
from statsmodels.stats.contrast import t_test_pairwise

from supermice.arrays import Floats
from supermice.exceptions import PoolingError, unknown
from supermice.pooling.adapters import Piece
from supermice.pooling.estimates import Estimates


def _selectors(piece: Piece) -> dict[str, Floats]:
    """Give the rows of the identity that pick each term, in every equation of the model."""
    columns = [str(name[-1] if isinstance(name, tuple) else name) for name in piece.names]
    terms = dict(piece.terms)
    if not terms:
        for column in columns:
            terms.setdefault(re.sub(r"\[[^\[\]]*\](?=:|$)", "", column), []).append(column)
    identity = np.eye(len(columns))
    picked = {term: identity[np.isin(columns, members)] for term, members in terms.items()}
    return {term: rows for term, rows in picked.items() if len(rows)}


def constraints(
    piece: Piece, skip_single: bool, combine: Sequence[str]
) -> list[tuple[str, Floats]]:
    """List a constraint for each term, and one for all terms that contain each of `combine`."""
    selectors = _selectors(piece)
    listed = [(term, rows) for term, rows in selectors.items() if len(rows) > skip_single]
    for part in combine:
        matching = [rows for term, rows in selectors.items() if part in term]
        if not matching:
            raise unknown("term", part, selectors)
        listed.append((part, np.vstack(matching)))
    return listed


def slopes(piece: Piece) -> Floats:
    """Give the constraint that all terms but the intercept are zero."""
    rows = [r for term, r in _selectors(piece).items() if term not in ("Intercept", "const")]
    if not rows:
        raise PoolingError("The model has no term besides its intercept.")
    return np.vstack(rows)


def pairwise(pooled: Estimates, fit: Any, term: str, method: Any, alpha: float, labels: Any) -> Any:
    """Let statsmodels build the contrasts from one set's design, and test them pooled."""
    design = getattr(getattr(getattr(fit, "model", None), "data", None), "model_spec", None)
    if (
        design is None
        or list(pooled.params.index[: len(design.column_names)]) != design.column_names
    ):
        raise PoolingError("Pairwise tests need one equation with a patsy formula. Use t_test().")
    if term not in design.term_names:
        raise unknown("term", term, design.term_names)
    stand_in = SimpleNamespace(model=fit.model, params=pooled.params, t_test=pooled.t_test)
    return t_test_pairwise(stand_in, term, method=method, alpha=alpha, factor_labels=labels)
