"""Fit the instrumental-variable and panel models of linearmodels, which reads formulas itself."""

import ast
import warnings
from typing import Any

import numpy as np
import pandas as pd

from supermice.exceptions import PoolingError, SettingError
from supermice.formula import columns_in, syntax
from supermice.pooling.sets import Sets, plain
from supermice.pooling.specification import INSTRUMENTS, PANEL_EFFECTS, Specification

_STATEFUL = {"bs", "cr", "cs", "cc", "poly", "center", "scale", "standardize"}


def fit(spec: Specification, sets: Sets, i: int) -> Any:
    """Fit set `i`."""
    _refuse_stateful(spec, sets)
    frame = sets.complete(spec.columns(sets.template), i).set_axis(_index(spec, sets, i))
    init_kwds, fit_kwds = (
        {
            key: value.set_axis(frame.index) if hasattr(value, "set_axis") else value
            for key, value in kwds.items()
        }
        for kwds in spec.arguments(sets, i)
    )
    if fit_kwds.get("clusters") is not None:
        fit_kwds["clusters"] = pd.DataFrame(fit_kwds["clusters"]).apply(lambda c: c.factorize()[0])
    # linearmodels looks for a formula's other names in the frame that calls it.
    scope = {**spec.names, "_call": (spec.model_class.from_formula, spec.formula, frame, init_kwds)}
    with warnings.catch_warnings():
        warnings.filterwarnings("error", r"\s*Inputs contain missing values")
        try:
            model = eval("_call[0](_call[1], _call[2], **_call[3])", scope)
        except Warning as dropped:
            raise PoolingError(
                f"The formula gives missing values in imputation {i + 1}, and rows are never "
                "dropped. Impute the transformed column, or keep it in range with bounds=."
            ) from dropped
    return model.fit(**fit_kwds)


def _index(spec: Specification, sets: Sets, i: int) -> pd.Index:
    """Give the entity and time of each row for a panel model, and otherwise row numbers."""
    index = sets.index(i)
    if not any(".panel." in cls.__module__ for cls in spec.model_class.__mro__):
        return pd.RangeIndex(len(index))
    if "index" in spec.init_kwds:
        index = pd.MultiIndex.from_frame(sets.complete(spec.init_kwds["index"], i))
    if not isinstance(index, pd.MultiIndex) or index.nlevels != 2:
        raise SettingError(
            f"{spec.model_class.__name__} needs each row's entity and time. Index the data by "
            'them, or give init_kwds={"index": ["entity", "time"]}.'
        )
    levels = [plain(pd.Series(index.get_level_values(j))) for j in range(2)]
    return pd.MultiIndex.from_arrays(levels)


def _refuse_stateful(spec: Specification, sets: Sets) -> None:
    nodes = (node for code in spec.codes() for node in ast.walk(syntax(code)))
    for call in (node for node in nodes if isinstance(node, ast.Call)):
        stateful = getattr(call.func, "id", None) in _STATEFUL
        if stateful and columns_in([ast.unparse(call)], sets.changing):
            raise SettingError(
                f"linearmodels would learn {ast.unparse(call)} anew in each set, so its "
                "coefficients would differ in meaning. Use fixed numbers, as in I(x - 10)."
            )


def regressors(model: Any) -> pd.DataFrame:
    """Give the columns that a model's coefficients multiply."""
    if hasattr(model, "endog"):
        return pd.concat([model.exog.pandas, model.endog.pandas], axis=1)
    return model.exog.dataframe


def new_regressors(spec: Specification, sets: Sets, rows: pd.DataFrame) -> pd.DataFrame:
    """Code new rows with the levels of the fitted data, which linearmodels' predict forgets."""
    import formulaic  # It comes with linearmodels.

    terms = INSTRUMENTS.sub(r" \1", str(spec.formula)).split("~")[1]
    formula = formulaic.Formula("0 + " + PANEL_EFFECTS.sub("", "+" + terms).lstrip("+ "))
    names = {**spec.names, "np": np}
    fitted = formula.get_model_matrix(sets.frame(spec.columns(sets.template), 0), context=names)
    with warnings.catch_warnings():
        warnings.simplefilter("error", formulaic.errors.DataMismatchWarning)
        try:
            new = rows.reset_index(drop=True).apply(plain)
            coded = fitted.model_spec.get_model_matrix(new, context=names, na_action="raise")
        except (formulaic.errors.FormulaicError, Warning, ValueError) as error:
            raise SettingError(f"Cannot code the rows to predict: {error}") from error
    return pd.DataFrame(coded).set_axis(rows.index)
