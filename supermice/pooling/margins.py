"""Pooled marginal effects."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from supermice.arrays import Floats
from supermice.exceptions import PoolingError
from supermice.pooling.adapters import Piece, outcome_level
from supermice.pooling.estimates import Estimates
from supermice.pooling.matching import stack_pieces


class Margins(Estimates):
    """Pooled marginal effects, under statsmodels' names too."""

    @property
    def margeff(self) -> Floats:
        """The effects; for a multinomial model, a column for each level."""
        return self._shaped(self.params.to_numpy())

    @property
    def margeff_se(self) -> Floats:
        """The standard errors of `margeff`."""
        return self._shaped(self.bse.to_numpy())

    def _shaped(self, values: Floats) -> Floats:
        if self._index.nlevels == 1:
            return values
        return values.reshape(len(self._index.unique(0)), -1).T


def pool_margins(
    fits: Sequence[Any], options: Mapping[str, Any], dfcom: float, notes: Sequence[str]
) -> Margins:
    """Pool each fit's marginal effects with their delta-method covariance."""
    if options["at"] == "all":
        raise PoolingError('at="all" has no standard errors to pool. Use at="overall".')
    pieces, discrete = [], set()
    for fit in fits:
        if not hasattr(fit, "get_margeff"):
            raise PoolingError(
                "statsmodels has no marginal effects for this model. A linear model's are its "
                "coefficients; otherwise compare get_prediction(rows, average=True) across rows."
            )
        effects, outcome = fit.get_margeff(**options), fit.model.endog_names
        discrete.add(tuple(str(getattr(effects, a, None)) for a in ["dummy_idx", "count_idx"]))
        names = [
            (outcome_level(name[0], outcome), name[1]) if isinstance(name, tuple) else name
            for name in effects.summary_frame().index
        ]
        pieces.append(Piece(names, np.ravel(effects.margeff, order="F"), effects.margeff_cov))
    if len(discrete) > 1:
        raise PoolingError("The sets differ in which predictors are dummies or counts.")
    facts = {
        "Dependent variable:": str(outcome),
        "Method:": options["method"],
        "At:": options["at"],
    }
    return Margins(names, stack_pieces(pieces, dfcom), "Pooled marginal effects", facts, notes)
