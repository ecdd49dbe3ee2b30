"""What can be learned of an analysis that is a function, by calling it once more."""

import warnings
from contextlib import suppress

import numpy as np
import pandas as pd

from supermice.analysis.sets import Sets
from supermice.exceptions import PoolingError, SettingError, SupermiceError
from supermice.models import FitSummary, ModelSpec, specify, summarize
from supermice.models.summaries import NOT_ERRORS


def check_variances(spec: ModelSpec, sets: Sets, summary: FitSummary) -> None:
    """Refuse standard errors in the place of variances, which twice the rows would halve."""
    assert spec.function is not None
    frame, doubled = sets.whole_frame(0), summary
    with suppress(Exception), warnings.catch_warnings():  # It need not take such a frame.
        warnings.simplefilter("ignore")
        doubled = summarize(spec.function(pd.concat([frame, frame], ignore_index=True)))
    if doubled.names == summary.names and doubled.cov.diagonal().all():
        ratios = summary.cov.diagonal() / doubled.cov.diagonal()
        if ((ratios > 1.3) & (ratios < 1.65)).all():
            raise PoolingError(
                "The second of the function's pair falls with the root of the rows, as "
                f"standard errors do. {NOT_ERRORS}"
            )


def unsuited_formula(spec: ModelSpec, sets: Sets, summary: FitSummary) -> ModelSpec | None:
    """Give the formula that a function turned out to fit, if the sets would bias it."""
    if not (spec.function and summary.formula and spec.compatible) or spec.survey:
        return None
    frame = sets.whole_frame(0)
    # The formula may read columns, rows or names that are the function's own.
    with suppress(SupermiceError):
        inner = specify(summary.formula, None, frame, names=spec.names)
        try:
            sets.source._check_suits(inner)
        except SettingError:
            X = inner.predictors.compile(frame).matrix(frame)
            exog = spec.function(frame).model.exog
            return inner if exog.shape == X.shape and np.allclose(exog, X) else None
    return None
