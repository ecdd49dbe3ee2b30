"""Each fit beside the design and the rows that it came from."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import pandas as pd

from supermice.analysis.fits import Analysis, refuse_group_terms
from supermice.analysis.weighted import SurveyFit
from supermice.arrays import Floats
from supermice.exceptions import PoolingError
from supermice.formula import Design
from supermice.models import Adapter, adapter_of
from supermice.models.registry import model_of


@dataclass(frozen=True)
class DesignedFit:
    """A fit and its adapter, with its design if it has a formula that can be evaluated again."""

    fit: Any
    adapter: Adapter
    design: Design | None
    rows: Callable[[], pd.DataFrame]

    def weights(self) -> Floats | float:
        """Give each row's weight in an average."""
        own = self.adapter.weights(self.fit.model)
        return own * self.fit.weights if isinstance(self.fit, SurveyFit) else own

    def code(self, new: pd.DataFrame) -> pd.DataFrame:
        """Code new rows. A summary, as in ``x - x.mean()``, is that of the fitted rows."""
        if self.design is None:
            return new
        matrix = self.design.holding(self.rows()).matrix(new)
        return pd.DataFrame(matrix, new.index, self.design.column_names)


def designed(fits: Sequence[Any]) -> Iterator[DesignedFit]:
    """Yield the fits one at a time."""
    refuse_group_terms(fits, "a prediction, a marginal effect or a pairwise test")
    if isinstance(fits, Analysis) and not fits.spec.function and fits.adapter.shares_design:
        design = fits.design(fits.spec.predictors).design
        for i in range(len(fits)):
            rows = partial(fits.sets.frame, design.columns, i)
            yield DesignedFit(fits.fit(i), fits.adapter, design, rows)
        return
    for fit in fits:
        if model_of(fit) is fit:
            raise PoolingError(
                "Predictions and marginal effects need a model of statsmodels or linearmodels. "
                "For pyfixest's fixed effects, fit PanelOLS instead."
            )
        adapter = adapter_of(fit)
        yield DesignedFit(fit, adapter, adapter.design(fit.model), partial(adapter.rows, fit.model))
