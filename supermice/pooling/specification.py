"""The analysis that the user asked for, and the arguments of it that name columns."""

import copy
import difflib
import re
from collections.abc import Callable, Hashable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

import numpy as np
import pandas as pd

from supermice.engine.substantive import Substantive
from supermice.exceptions import PoolingError, SettingError, unknown
from supermice.formula import (
    Expression,
    Namespace,
    caller_names,
    columns_in,
    factor_codes,
    name_in,
    syntax,
)
from supermice.pooling.adapters import from_linearmodels
from supermice.pooling.sets import Sets, plain, variables

# The arguments of models, fits and covariance estimators that have a value for each row.
_PER_ROW = {
    *["weights", "freq_weights", "var_weights", "offset", "exposure", "status", "entry", "strata"],
    *["groups", "time", "clusters", "other_effects", "exog_infl", "exog_re", "exog_precision"],
}
# What init_kwds may hold for MICE itself. No row is ever missing, so `missing` has no use.
_OURS = ("subset", "missing", "eval_env", "index")
_OF_THE_MODEL = {"weights", "freq_weights", "var_weights", "offset", "exposure", "family", "subset"}
_COVARIANCE = ("cov_type", "cov_kwds")
# linearmodels' additions to the formula language.
PANEL_EFFECTS = re.compile(r"\+?\s*\b(Entity|Time|Fixed)Effects\b")
INSTRUMENTS = re.compile(r"(?<=[+~])\s*\[([^~]*)~(.*)\](?=\s*(\+|$))")


class Function:
    """A user's function, in a form that pickles even if it is a lambda."""

    def __init__(self, function: Callable[[pd.DataFrame], Any]) -> None:
        self._holder = Namespace(function=function)

    def __call__(self, frame: pd.DataFrame) -> Any:
        return self._holder["function"](frame)


@dataclass(frozen=True, eq=False)
class Specification:
    """A formula with its model class and arguments, or a function from a frame to a fit."""

    formula: str | Function
    model_class: Any
    init_kwds: Mapping[str, Any]
    fit_kwds: Mapping[str, Any]
    names: Namespace

    @property
    def patsy_formula(self) -> str:
        """The formula; for linearmodels, one in patsy's syntax that has the same variables."""
        if not isinstance(self.formula, str):
            return ""
        if not from_linearmodels(self.model_class):
            return self.formula
        formula = re.sub(r"`([^`]*)`", lambda name: f"Q({name[1]!r})", self.formula)
        formula = re.sub(r"\{([^{}:]*)\}", r"I(\1)", formula)
        return PANEL_EFFECTS.sub("", INSTRUMENTS.sub(r" \1 + \2", formula))

    def substantive(self, compatible: Literal["auto"] | bool) -> Substantive:
        """Describe the analysis to the imputation engine."""
        return Substantive(
            self.patsy_formula, self.model_class, self.init_kwds, self.names, compatible
        )

    def codes(self) -> list[str]:
        """List the Python expressions of the formula and of those among the arguments."""
        keys = ["re_formula", "dep_data", "exog_precision_formula"]
        formulas = [self.patsy_formula, *map(self.init_kwds.get, keys)]
        formulas += (self.init_kwds.get("vc_formula") or {}).values()
        codes = [code for f in formulas if f and isinstance(f, str) for code in factor_codes(f)]
        subset = self.init_kwds.get("subset")
        return [*codes, subset] if isinstance(subset, str) else codes

    def columns(self, frame: pd.DataFrame) -> list[Hashable]:
        """List the columns, and levels of the index, that the analysis reads."""
        named = [name for _, name in self._named(frame)]
        return list(dict.fromkeys(columns_in(self.codes(), variables(frame)) + named))

    def _named(self, frame: pd.DataFrame) -> Iterator[tuple[str, Hashable]]:
        for kwds in self.init_kwds, self.fit_kwds, self.fit_kwds.get("cov_kwds") or {}:
            for key, value in kwds.items():
                if key in _PER_ROW or key == "index":
                    yield from ((key, name) for name in _names_in(value, frame))

    def check(self, frame: pd.DataFrame) -> None:
        """Refuse misspelt columns and options, before any time is spent on imputing."""
        if isinstance(self.formula, str) and "~" not in self.formula:
            raise SettingError(f'The formula {self.formula!r} has no outcome; write "y ~ x".')
        for code in self.codes():
            name = name_in(syntax(code))
            if name is not None and name not in variables(frame) and name not in self.names:
                raise unknown("column in the formula", name, frame.columns)
        # statsmodels' fit methods pass over arguments that they do not know.
        for key in self.fit_kwds.keys() - _COVARIANCE:
            if difflib.get_close_matches(key, _COVARIANCE, cutoff=0.85):
                raise unknown("argument of fit", key, _COVARIANCE)
        for key in self.fit_kwds.keys() & _OF_THE_MODEL:
            raise SettingError(f"{key} belongs in init_kwds. fit() would pass over it.")
        clustered = self.fit_kwds.get("cov_type") == "cluster"
        if clustered and "groups" not in (self.fit_kwds.get("cov_kwds") or {}):
            raise SettingError('cov_type="cluster" needs "cov_kwds": {"groups": column} beside it.')
        if isinstance(self.init_kwds.get("family"), str | type):
            raise SettingError("family takes an object, such as sm.families.Binomial().")
        if self.fit_kwds.get("cov_kwds") and "cov_type" not in self.fit_kwds:
            raise SettingError('cov_kwds has no effect without a cov_type, such as "cluster".')
        for key, name in self._named(frame):
            if name not in variables(frame):
                raise unknown(f"column for {key}", name, frame.columns)

    def arguments(self, sets: Sets, i: int) -> tuple[dict[str, Any], dict[str, Any]]:
        """Give the arguments of the model and of its fit in set `i`."""
        init = _resolve({k: v for k, v in self.init_kwds.items() if k not in _OURS}, sets, i)
        if "cov_struct" in init:
            # GEE keeps its working correlation there, and would start from the last set's.
            init["cov_struct"] = copy.deepcopy(init["cov_struct"])
        return init, _resolve(self.fit_kwds, sets, i)

    def restrict(self, sets: Sets) -> Sets:
        """Keep the rows that ``subset`` selects: a condition, a mask or labels."""
        subset = self.init_kwds.get("subset")
        if subset is None:
            return sets
        if isinstance(subset, str):
            used = columns_in([subset], sets.variables)
            condition = Expression(subset, tuple(used), self.names)
            count = sets.count if any(name in sets.changing for name in used) else 1
            masks = [condition(partial(sets.column, i=i)) for i in range(count)]
        else:
            mask = np.asarray(subset).dtype == bool
            masks = [_aligned("subset", subset, sets) if mask else sets.template.index.isin(subset)]
        masks = [plain(pd.Series(mask)).to_numpy() for mask in masks]
        if not all(len(m) == len(sets.template) and set(m) in ({1}, {0, 1}) for m in masks):
            raise SettingError("subset must be true or false for each row, and true for some.")
        return sets.restricted(
            [np.flatnonzero(mask) for mask in masks] * (sets.count // len(masks))
        )


def names_for(spec: Specification, frame: pd.DataFrame) -> Namespace:
    """Capture the caller's names that the formulas use."""
    names = caller_names(spec.codes(), variables(frame))
    if isinstance(spec.init_kwds.get("eval_env"), Mapping):
        names.update(spec.init_kwds["eval_env"])
    return names


def _names_in(value: Any, frame: pd.DataFrame) -> list[Hashable]:
    """List the columns that an argument names; none if it holds values."""
    items = value if isinstance(value, list | tuple) else [value]
    if len(items) != len(frame) and all(
        isinstance(item, str) or (isinstance(item, int) and item in frame.columns) for item in items
    ):
        return list(items)
    return []


def _aligned(key: str, value: Any, sets: Sets) -> Any:
    index = sets.template.index
    if len(value) != len(index):
        raise SettingError(
            f"{key} has {len(value)} values for {len(index)} rows. No row is dropped, so give one "
            "for each, or the name of a column."
        )
    if not isinstance(value, pd.Series | pd.DataFrame):
        return np.asarray(value)
    if not value.index.equals(index) and value.index.isin(index).all():
        raise SettingError(f"{key} has the data's rows in another order. Give a column's name.")
    return value


def _resolve(kwds: Mapping[str, Any], sets: Sets, i: int) -> dict[str, Any]:
    """Replace each per-row argument by its values in set `i`, as a Series or DataFrame."""
    resolved = dict(kwds)
    for key, value in kwds.items():
        if key == "cov_kwds" and value:
            resolved[key] = {k: _for_covariance(k, v) for k, v in _resolve(value, sets, i).items()}
        if key not in _PER_ROW or value is None:
            continue
        if names := _names_in(value, sets.template):
            values = sets.frame(names, i) if len(names) > 1 else sets.column(names[0], i)
        elif isinstance(value, list | tuple) and np.ndim(value) == 2 and len(value) == 2:
            columns = [_resolve({key: column}, sets, i)[key] for column in value]
            values = pd.DataFrame({j: c.array for j, c in enumerate(columns)}, sets.index(i))
        elif np.ndim(value):
            values = sets.take(_aligned(key, value, sets), i)
            values = pd.Series(values) if values.ndim == 1 else pd.DataFrame(values)
            values = values.set_axis(sets.index(i))
            values = plain(values) if values.ndim == 1 else values.apply(plain)
        else:
            continue
        if values.isna().any(axis=None):
            raise PoolingError(
                f"{key} has missing values, and rows are never dropped. Give the name of a column "
                "that is complete or imputed."
            )
        resolved[key] = values
    return resolved


def _for_covariance(key: str, value: Any) -> Any:
    """Number the clusters, as statsmodels' sandwich estimators need them."""
    if not isinstance(value, pd.Series | pd.DataFrame):
        return value
    if key != "groups":
        return value.to_numpy()
    codes = [pd.factorize(column)[0] for _, column in pd.DataFrame(value).items()]
    return codes[0] if len(codes) == 1 else np.column_stack(codes)
