"""Read a user's arguments into settings, naming at once whatever is misspelt."""

import datetime
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping
from dataclasses import replace
from functools import partial
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from statsmodels.imputation.mice import PatsyFormula

from supermice.arrays import Bools
from supermice.engine.spec.settings import DEFAULT_METHOD, ColumnSettings, Limit, items_of
from supermice.exceptions import SettingError, unknown
from supermice.formula import (
    Formula,
    Namespace,
    caller_names,
    check_known,
    get_column,
    name_in,
    parse,
    read_expression,
    syntax,
)
from supermice.formula.parsing import split
from supermice.formula.rows import as_mask, check_per_row, one_or_several, variables
from supermice.formula.subsets import meets
from supermice.methods.base import Method
from supermice.methods.model_matching import ModelMatching
from supermice.methods.registry import get_method, method_names, options_of

Names = Hashable | Iterable[Hashable]

#: The options that ``set_imputer`` names, each with the value that leaves it unset, as None does.
_UNSET = dict.fromkeys(["scale", "groups", *options_of(ModelMatching)]) | {
    "regularized": ModelMatching.regularized
}


def read_names(
    names: Names | None, columns: Collection[Hashable], what: str = "column"
) -> tuple[Hashable, ...]:
    """Read one column's name, or several."""
    if names is None:
        return ()
    listed = one_or_several(names, columns)
    for name in listed:
        if name not in columns:
            raise unknown(what, name, columns)
    return tuple(dict.fromkeys(listed))


def read_methods(
    method: str | Method | Mapping[Hashable, str | Method] | None, columns: Collection[Hashable]
) -> tuple[str | Method | None, dict[Hashable, str | Method]]:
    """Split ``method=`` into the default and the choices by column."""
    default, by_column = (
        (DEFAULT_METHOD, dict(method)) if isinstance(method, Mapping) else (method, {})
    )
    read_names(list(by_column), columns)
    for each in (default, *by_column.values()):
        if each is not None:
            get_method(each)
    return default, by_column


def read_predictors(
    predictors: pd.DataFrame | Mapping[Hashable, Names] | None, columns: Collection[Hashable]
) -> dict[Hashable, tuple[Hashable, ...]]:
    """Read a predictor matrix, whose rows are the targets, or a mapping to lists of columns."""
    if predictors is None:
        return {}
    if isinstance(predictors, pd.DataFrame):
        read_names(predictors.columns, columns)
        if not predictors.isin([0, 1]).all(axis=None):
            raise SettingError("A predictor matrix holds only 0 and 1. Name clusters in groups=.")
        predictors = {name: row.index[row == 1] for name, row in predictors.iterrows()}
    if not isinstance(predictors, Mapping):
        raise SettingError(
            "predictors= takes a frame of 0 and 1, as quickpred returns, or {column: [columns]}."
        )
    read_names(list(predictors), columns)
    return {name: read_names(chosen, columns) for name, chosen in predictors.items()}


def read_ignored(ignore: Any, frame: pd.DataFrame) -> Bools:
    """Read ``ignore=``: a boolean for each row, or an expression that gives one."""
    if ignore is None:
        return np.zeros(len(frame), dtype=bool)
    if isinstance(ignore, str):
        ignore = meets(read_expression(ignore, variables(frame)), partial(get_column, frame))
    check_per_row(ignore if np.ndim(ignore) else [ignore], frame.index, "ignore=")
    return as_mask(pd.Series(ignore), "ignore=")


def read_formula(name: Hashable, formula: object, columns: Collection[Hashable]) -> str:
    """Give the right-hand side of a column's imputation formula."""
    if not isinstance(formula, str):
        raise SettingError(f"A formula is text, not {formula!r}. Give a list as predictors=.")
    if formula not in columns and formula.lower() in method_names():
        raise SettingError(f"The second argument is a formula. Write method={formula!r}.")
    left = [factor.code for term in parse(formula).lhs_termlist for factor in term.factors]
    if left and [name_in(syntax(code)) for code in left] != [name]:
        raise SettingError(f"The formula of {name!r} must give only predictors: {formula!r}.")
    formula = split(formula, "~")[-1]
    check_known([*Formula(formula, ()).codes], columns)
    return formula


def _read_limit(limit: Any, columns: Collection[Hashable]) -> Limit:
    if isinstance(limit, str):
        return read_expression(limit, columns)
    if limit is None or isinstance(limit, Real | datetime.date | datetime.timedelta):
        return limit  # type: ignore[return-value]
    raise SettingError(f"A bound is a number, a column, an expression or None, not {limit!r}.")


def read_delta(delta: Any) -> float | dict[Any, float] | None:
    """Read ``delta=``."""
    shifts = delta.values() if isinstance(delta, Mapping) else [0 if delta is None else delta]
    if not all(isinstance(shift, Real) and np.isfinite(float(shift)) for shift in shifts):
        raise SettingError(f"delta= takes a finite number, or one for each level, not {delta!r}.")
    return dict(delta) if isinstance(delta, Mapping) else delta


def read_imputer(
    name: Hashable,
    columns: Collection[Hashable],
    *,
    method: str | Method | None,
    options: Mapping[str, Any],
    formula: str | None,
    predictors: Names | None,
    bounds: tuple[Any, Any] | None,
    where: str | None,
    otherwise: Any,
    by: Names | None,
    post: Callable[..., Any] | None,
    delta: float | Mapping[Any, float] | None,
    extrapolate: bool,
) -> ColumnSettings:
    """Read the arguments of ``set_imputer``."""
    if formula is not None and predictors is not None:
        raise SettingError(f"Give {name!r} a formula or predictors=, not both.")
    if (where is None) != (otherwise is None):
        raise SettingError(
            "where= and otherwise= go together: otherwise= is the value of the missing cells in "
            "which the condition is false."
        )
    if where is not None and pd.isna(otherwise):
        raise SettingError(
            f"otherwise= cannot be missing, since {name!r} predicts other columns. Give a value "
            "such as 0, and blank those cells afterwards with Imputations.transform."
        )
    if bounds is not None and not (isinstance(bounds, tuple | list) and len(bounds) == 2):
        raise SettingError(f"bounds= takes (low, high), with None for no limit, not {bounds!r}.")
    if post is not None and not callable(post):
        raise SettingError(f"post= takes a function of the imputed values, not {post!r}.")
    if formula is not None:
        formula = read_formula(name, formula, columns)
    imputer = ColumnSettings(
        method,
        options,
        formula,
        Namespace(),
        None if predictors is None else read_names(predictors, columns),
        bounds and (_read_limit(bounds[0], columns), _read_limit(bounds[1], columns)),
        None if where is None else read_expression(where, columns),
        otherwise,
        read_names(by, columns),
        post,
        read_delta(delta),
        bool(extrapolate),
    )
    return captured(imputer, columns, formula, options)


def captured(
    imputer: ColumnSettings, columns: Collection[Hashable], formula: str | None, given: Any
) -> ColumnSettings:
    """Copy the options that are set. Capture the names of a new `formula` and `given` option."""
    options = {
        key: dict(value) if isinstance(value, dict) else value
        for key, value in imputer.options.items()
        if not (key in _UNSET and (value is None or value is _UNSET[key]))
    }
    items = items_of([given], columns)
    formulas = [formula, *(v.formula for v in items if isinstance(v, PatsyFormula))]
    codes = [code for each in formulas if each for code in Formula(each, ()).codes]
    names = Namespace(imputer.names | caller_names(codes, columns))
    return replace(imputer, options=options, names=names)
