"""Read the arguments that have a value for each row, as expressions in the frame's columns."""

import ast
from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from supermice.exceptions import SettingError, unknown
from supermice.formula import (
    Expression,
    Namespace,
    get_column,
    name_in,
    plain,
    quote,
    syntax,
    variables,
)
from supermice.formula.rows import check_per_row
from supermice.multilevel.structure import Groups

WEIGHTS = ("weights", "var_weights", "freq_weights")
#: The arguments of models, fits and covariance estimators that only tell rows' groups apart.
LABELS = frozenset({"strata", "groups", "clusters", "other_effects", "index"})
#: All those that have a value for each row.
PER_ROW = LABELS | {*WEIGHTS, "offset", "exposure", "status", "entry", "time"}
PER_ROW |= {"exog_infl", "exog_precision"}


@dataclass(frozen=True, eq=False)
class ArgumentReader:
    """Reads arguments against a frame.

    Attributes
    ----------
    frame : DataFrame
        The incomplete data, or one completed set.
    changing : collection
        Its columns that are complete, and yet differ in other sets.
    eval_env
        As in statsmodels' ``from_formula``.
    original : DataFrame, optional
        The incomplete data, if `frame` is not.
    """

    frame: pd.DataFrame
    changing: Collection[Hashable] = ()
    eval_env: Any = None
    original: pd.DataFrame | None = None

    @cached_property
    def variables(self) -> tuple[Hashable, ...]:
        return tuple(variables(self.frame))

    def evaluate(self, expression: Expression) -> pd.Series:
        """Give an expression's values in the frame."""
        return plain(expression(partial(get_column, self.frame)))

    def all_of(
        self, init_kwds: Mapping[str, Any], fit_kwds: Mapping[str, Any]
    ) -> dict[str, tuple[Expression, ...]]:
        """Read every argument that has a value for each row."""
        return {
            prefix + key: tuple(self.read(prefix + key, value))
            for prefix, kwds in places(init_kwds, fit_kwds).items()
            for key, value in kwds.items()
            if key in PER_ROW and (isinstance(value, list | tuple) or self._is_per_row(value))
        }

    def _is_per_row(self, value: Any) -> bool:
        return np.ndim(value) > 0 or self._is_name(value)

    def _is_name(self, item: Any) -> bool:
        return isinstance(item, str) or (isinstance(item, int) and item in self.frame.columns)

    def read(self, key: str, value: Any) -> Iterator[Expression]:
        """Yield an expression for each column of an argument: its name, or its values."""
        argument = key.rpartition(".")[2]
        listed = isinstance(value, list | tuple) and len(value) != len(self.frame)
        if self._is_name(value):
            if value in self.variables:
                yield column(value)
            elif argument == "status" and "==" in value:
                yield Expression.checked(
                    value, self.variables, self.eval_env, what="column in status"
                )
            else:
                raise unknown(f"column for {argument}", value, self.frame.columns)
        elif listed and all(map(self._is_per_row, value)):
            for j, item in enumerate(value):
                yield from self.read(f"{j}.{key}", item)
        else:
            table = pd.DataFrame(self._aligned(argument, value))
            for j, (_, values) in enumerate(table.items()):
                named = isinstance(value, pd.DataFrame | pd.Series)
                yield self.given(f"{key}.{j}", values if named else values.rename(None))

    def _aligned(self, argument: str, value: Any) -> Any:
        check_per_row(value, self.frame.index, argument)
        return value if isinstance(value, pd.Series | pd.DataFrame) else np.asarray(value)

    def given(self, key: str, values: pd.Series) -> Expression:
        """Hold the values that the user gave. A copy of a complete column is that column."""
        values, name = plain(values.set_axis(self.frame.index)), values.name
        if name in self.variables and name not in self.changing and values.notna().all():
            own = plain(get_column(self.frame, name))
            if own.equals(values):
                return column(name)
        self._check_mask(key.split(".")[-2] if "." in key else key, values)
        code = "_" + key.replace(".", "_")
        return Expression(code, (), Namespace({code: values}))

    def _check_mask(self, argument: str, values: pd.Series) -> None:
        """Refuse ``frame["x"] > 0`` of an incomplete x. The mask has kept the column's name."""
        original, name = self.frame if self.original is None else self.original, values.name
        if name not in original.columns or values.dtype.kind not in "bi":
            return
        missing, mask = original[name].isna().to_numpy(), values.to_numpy()
        is_about_gaps = (mask == missing).all() or (mask != missing).all()
        if missing.any() and np.isin(mask, (0, 1)).all() and not is_about_gaps:
            examples = {"subset": f"{quote(name)} > 0", "status": f"{quote(name)} == 1"}
            advice = (
                f"Give the condition as text, as in {{{argument!r}: {examples[argument]!r}}}"
                if argument in examples
                else "Give the name of a column"
            )
            raise SettingError(
                f"{argument} was computed from the column {name!r}, which has {missing.sum()} "
                f"missing values, so it cannot follow their imputations. {advice}."
            )

    def subset(self, value: Any, names: Mapping[str, Any] | None = None) -> Expression | None:
        """Read ``subset``: a condition, a mask, or labels of the index.

        `names` were captured earlier, and win over the present caller's.
        """
        if value is None:
            return None
        if self._is_name(value):
            return Expression.checked(
                value, self.variables, self.eval_env, names, what="column in subset"
            )
        if isinstance(value, slice):
            value = self.frame.loc[value, []].index
        if pd.api.types.infer_dtype(value) == "boolean":
            return next(self.read("subset", value))
        labels = pd.Index(value)
        if not labels.isin(self.frame.index).all():
            strays = list(labels[~labels.isin(self.frame.index)][:3])
            raise SettingError(f"subset has labels that no row has, among them {strays}.")
        mask = self.frame.index.isin(labels)
        if labels.has_duplicates and mask.sum() != len(labels):
            raise SettingError(
                "subset repeats labels, and a row is analyzed only once. Give each label once, "
                "or a mask of True and False."
            )
        return self.given("subset", pd.Series(mask))


def places(init_kwds: Any, fit_kwds: Any) -> dict[str, Any]:
    """Give the mappings that hold arguments, by the prefix of their names in a `ModelSpec`."""
    return {"": init_kwds, "fit.": fit_kwds, "cov_kwds.": fit_kwds.get("cov_kwds") or {}}


def column(name: Hashable) -> Expression:
    """Give the expression that is just a column."""
    return Expression(quote(name), (name,), Namespace())


def combined(template: str, *parts: Expression) -> Expression:
    """Fill the braces of `template` with expressions. It may call ``_log``."""
    names = Namespace({n: v for part in parts for n, v in part.names.items()}, _log=np.log)
    columns = tuple(dict.fromkeys(name for part in parts for name in part.columns))
    return Expression(template.format(*(part.code for part in parts)), columns, names)


def cells_of(columns: Sequence[Hashable]) -> Expression:
    """Give the expression that numbers the combinations of some columns, as ``state^year`` does."""
    code = f"_by({', '.join(map(quote, columns))})"
    return Expression(code, tuple(columns), Namespace(_by=_combination))


def cells_named(name: Hashable) -> Expression | None:
    """Give the expression of `cells_of` that has this name, if one has."""
    call = syntax(str(name)) if str(name).startswith("by(") else None
    return cells_of([*map(name_in, call.args)]) if isinstance(call, ast.Call) else None


def _combination(*columns: pd.Series) -> pd.Series:
    return pd.Series(Groups.combining(columns, len(columns[0])).codes, columns[0].index)


def unlabeled(key: str, value: Any) -> Any:
    """Strip a vector of its index. A matrix of predictors keeps its columns' names."""
    if key.startswith("exog_") and isinstance(value, pd.Series | pd.DataFrame):
        return pd.DataFrame(value).astype(float)
    if key == "cov_kwds" and value:
        return {name: _for_covariance(name, each) for name, each in value.items()}
    return np.asarray(value) if isinstance(value, pd.Series | pd.DataFrame) else value


def _for_covariance(key: str, value: Any) -> Any:
    """Number the clusters, as statsmodels' sandwich estimators need them."""
    if not isinstance(value, pd.Series | pd.DataFrame):
        return value
    if key != "groups":
        return value.to_numpy()
    codes = cluster_codes(value).to_numpy()
    return codes[:, 0] if codes.shape[1] == 1 else codes


def cluster_codes(labels: Any) -> pd.DataFrame:
    """Number the clusters from 0, in a column for each way of clustering."""
    return pd.DataFrame(labels).apply(lambda column: column.factorize()[0])
