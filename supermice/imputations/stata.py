"""A file for Stata's ``mi import``."""

import os

import pandas as pd

from supermice.arrays import as_category, is_category
from supermice.exceptions import DataError
from supermice.formula import plain
from supermice.formula.rows import levels_as_columns
from supermice.imputations.long import ICE_ID, ICE_IMP, ID, IMP, to_long
from supermice.imputations.store import Store


def to_stata(store: Store, path: str | os.PathLike[str]) -> None:
    """Write the incomplete data and the sets, numbered by ``_mj`` and ``_mi``."""
    long = to_long(store, include_original=True)
    long = levels_as_columns(long).rename(columns={IMP: ICE_IMP, ID: ICE_ID})
    for name in long.columns:
        if not (isinstance(name, str) and name.isidentifier() and len(name) <= 32):
            raise DataError(
                f"Stata cannot take the name {name!r}. Rename the column with "
                "Imputations.transform: to at most 32 letters, digits and underscores."
            )
    columns = {name: _for_stata(series, name in store.cells) for name, series in long.items()}
    command = "mi import ice, automatic"
    pd.DataFrame(columns).to_stata(path, write_index=False, version=118, data_label=command)


def _for_stata(series: pd.Series, is_imputed: bool) -> pd.Series:
    """Give a dtype that Stata has. It imputes no strings, so those become labeled numbers."""
    if is_category(series):
        series = as_category(series)
        categories = series.cat.categories
        if categories.dtype.kind not in "fiub":
            return series.cat.rename_categories(categories.map(str))
        series = series.astype(float)
    if isinstance(series.dtype, pd.PeriodDtype):
        return series.dt.to_timestamp()
    series = plain(series)
    if series.dtype.kind == "M":
        return series.dt.tz_localize(None)
    if series.dtype.kind == "m":
        return series / pd.Timedelta(1, "D")
    if pd.api.types.infer_dtype(series) in ("boolean", "empty"):
        return series.astype(float)
    if series.dtype.kind != "O":
        return series
    text = series.map(str, na_action="ignore")
    return text.astype("category") if is_imputed else text.fillna("").astype(object)
