"""Which method a column gets."""

from collections.abc import Collection, Hashable
from typing import Any

import numpy as np

from supermice.columns import Column, Kind, Labels
from supermice.engine.plan.arguments import read_names
from supermice.engine.spec.settings import ColumnSettings, Settings
from supermice.engine.spec.table import Table
from supermice.exceptions import SettingError
from supermice.methods.base import Method
from supermice.methods.model_matching import ModelMatching
from supermice.methods.registry import CLASSIC, get_method, name_of, options_of

#: More distinct whole numbers than this are not taken for codes on a method's word alone.
_MAX_CODES = 50


def choose_method(table: Table, name: Hashable, settings: Settings) -> tuple[Method, Kind]:
    """Give a column's method, with its options set, and the kind as which it is imputed."""
    column, imputer = table.columns[name], settings.imputer(name)
    options = dict(imputer.options)
    asked = settings.methods.get(name) if imputer.method is None else imputer.method
    if asked is None:
        suits = _suits_by_default(get_method(settings.default_method), column)
        asked = settings.default_method if suits else CLASSIC[column.kind]
    theirs = options.keys() & set(options_of(ModelMatching))
    if imputer.method is None and theirs - set(options_of(default := get_method(asked))):
        asked = asked if name_of(default) == "pmm" else "pmm"  # what they mean in statsmodels
    method = _with_options(asked, options, settings)
    kinds = [kind for kind in _readings(table, name, method) if kind in _accepted(method)]
    if not kinds:
        raise SettingError(
            f"Method {name_of(method)!r} is for {' or '.join(method.kinds)} columns, and "
            f"{name!r} is {column.kind}. Choose another, such as {CLASSIC[column.kind]!r}, or "
            "change the column's dtype."
        )
    return method, "numeric" if imputer.bounds and "numeric" in kinds else kinds[0]


def own_groups(
    method: Method, imputer: ColumnSettings, names: Collection[Hashable]
) -> tuple[Hashable, ...]:
    """Give the groups that a column's settings name."""
    own = getattr(method, "groups", None)
    own = method.inputs().get("groups") if own is None else own
    return read_names(imputer.options.get("groups", own), names)


def _readings(table: Table, name: Hashable, method: Method) -> list[Kind]:
    """List the kinds as which a column can be taken, its own first."""
    column = table.columns[name]
    if isinstance(column, Labels):
        if column.numbers is None:
            return [column.kind]
        return ["binary", "numeric"] if column.kind == "binary" else [column.kind, "ordered"]
    if "numeric" not in method.kinds:
        distinct = np.unique(table.observed(name))
        if len(distinct) <= _MAX_CODES and not (distinct % 1).any():
            return ["nominal", "ordered"]
    return ["numeric"]


def _accepted(method: Method) -> tuple[Kind, ...]:
    return (*method.kinds, "binary", "ordered") if _matches(method) else method.kinds


def _matches(method: Method) -> bool:
    return method.draws_observed and "numeric" in method.kinds


def _suits_by_default(method: Method, column: Column) -> bool:
    """Matching suits a number with two values but not a label, as in R."""
    two_numbers = column.kind == "binary" and isinstance(column, Labels) and bool(column.numbers)
    return column.kind in method.kinds or (two_numbers and _matches(method))


def _with_options(asked: str | Method, options: dict[str, Any], settings: Settings) -> Method:
    method = get_method(asked)
    if "groups" not in options_of(method):
        options.pop("groups", None)  # The engine applies them.
    if isinstance(asked, str) and settings.k_pmm is not None and "k_pmm" in options_of(method):
        options.setdefault("k_pmm", settings.k_pmm)
    if name_of(method) != "pmm":
        return get_method(method, **options)
    theirs = {key: options.pop(key) for key in options_of(ModelMatching) if key in options}
    method = get_method(method, **options)
    k_pmm = theirs.pop("k_pmm", method.k_pmm)  # type: ignore[attr-defined]
    perturbation = theirs.pop("perturbation_method", None) or settings.perturbation
    if theirs or perturbation != ModelMatching.perturbation_method:
        return ModelMatching(k_pmm=k_pmm, perturbation_method=perturbation, **theirs)
    return get_method(method, k_pmm=k_pmm)
