"""Names for the array types that pass between the layers."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.signedinteger[Any]]
Bools = NDArray[np.bool_]


def indicators(codes: Floats | Ints, count: int) -> Floats:
    """Give a 0 or 1 for each of `count` levels, along a new last axis."""
    return 1.0 * (codes[..., None] == np.arange(count))


def as_category(series: pd.Series) -> pd.Series:
    """Give an Arrow dictionary as a pandas category, and any other column as it is."""
    if not hasattr(getattr(series.dtype, "pyarrow_dtype", None), "ordered"):
        return series
    return pd.Series(
        series.array.__arrow_array__().to_pandas().array, series.index, name=series.name
    )
