"""``MICEImputer``: the scikit-learn interface."""

from collections.abc import Hashable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from supermice.arrays import Floats
from supermice.columns import Numbers, as_frame
from supermice.engine.plan.arguments import Names, read_methods, read_names
from supermice.engine.plan.choice import own_groups
from supermice.engine.record import Notice
from supermice.engine.record.record import DEDUCED
from supermice.engine.run import DEFAULT_CYCLES, DEFAULT_IMPUTATIONS, planned_record
from supermice.engine.sampler.state import filled_cells
from supermice.engine.spec.settings import ColumnSettings
from supermice.engine.workers import one_thread
from supermice.exceptions import DataError, SettingError, check_count
from supermice.imputations import Imputations
from supermice.imputations.store import Store
from supermice.methods.base import Method
from supermice.methods.registry import get_method
from supermice.new_rows.filling import NewRows
from supermice.new_rows.training import train


def _bears_on(notice: Notice, filled: set[Hashable]) -> bool:
    """Say whether a notice is of the whole frame, or names one of the `filled` columns."""
    facts = notice.facts
    named = [*facts.get("columns", ()), *facts.get("sources", ())]
    named += [facts["column"]] if "column" in facts else []
    return not named or not filled.isdisjoint(named)


class MICEImputer(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):
    """Train the imputation models once, and impute later rows with them.

    `fit` runs chains as `MICEData` does, and keeps each one's drawn model of every column, complete
    or not. Nothing is fitted afterwards. The fitted object holds the observed values, so guard a
    pickle of it as you guard the data.

    Parameters
    ----------
    method : str, Method or mapping, optional
        As in `MICEData`.
    n_imputations : int
        The number of chains, and so of the sets that `sample` gives.
    n_iter : int, optional
        The cycles of each chain in training, and of each new row's sampler.
    random_state : int, RandomState or None
    groups : column name, optional
        Each row's cluster. A new row of a known cluster gets that cluster's effect.
    literal : list, optional
        As in `MICEData`: the columns in which numbers such as -99 are real values, in training and
        in new rows.
    n_jobs : int, optional
        The processes that train.

    Attributes
    ----------
    plan_ : Plan
        Each column's method and predictors, and the rules that new rows keep.
    n_features_in_, feature_names_in_
        As in scikit-learn.

    Examples
    --------
    >>> import numpy as np, pandas as pd
    >>> from supermice import MICEImputer
    >>> x, e = np.random.default_rng(0).normal(size=(2, 200))
    >>> imputer = MICEImputer(random_state=0).fit(pd.DataFrame({"x": x, "y": 3 * x + e}))
    >>> new = pd.DataFrame({"x": [1.0], "y": [np.nan]})
    >>> imputer.transform(new).round().to_numpy()
    array([[1., 3.]])
    >>> len(imputer.sample(new))
    20
    """

    def __init__(
        self,
        *,
        method: str | Method | Mapping[Hashable, str | Method] | None = None,
        n_imputations: int = DEFAULT_IMPUTATIONS,
        n_iter: int | None = None,
        random_state: int | np.random.RandomState | None = None,
        groups: Hashable | None = None,
        literal: Names | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.method, self.n_imputations, self.n_iter = method, n_imputations, n_iter
        self.random_state, self.groups, self.literal, self.n_jobs = (
            random_state,
            groups,
            literal,
            n_jobs,
        )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _frame(self, X: Any, reset: bool) -> pd.DataFrame:
        if not isinstance(frame := as_frame(X), pd.DataFrame):
            array = validate_data(self, X, reset=reset, dtype=float, ensure_all_finite="allow-nan")
            return pd.DataFrame(array, columns=None if reset else self._columns)
        validate_data(self, frame, reset=reset, skip_check_array=True)
        return frame if reset else frame.set_axis(self._columns, axis=1)

    def fit(self, X: Any, y: None = None) -> "MICEImputer":
        """Run the chains, and keep their models.

        Parameters
        ----------
        X : DataFrame or array
            Of any dtypes that `MICEData` takes, complete or not.
        y : ignored

        Returns
        -------
        MICEImputer

        Examples
        --------
        >>> from supermice import MICEImputer, example_data
        >>> frame = example_data()
        >>> imputer = MICEImputer(n_imputations=3, random_state=0).fit(frame[:150])
        >>> imputer.n_features_in_
        6
        """
        frame = self._frame(X, reset=True)
        check_count("n_imputations", self.n_imputations)
        if self.n_iter is not None:
            check_count("n_iter", self.n_iter)
        self._columns = frame.columns
        self._seed = int(check_random_state(self.random_state).randint(2**31))
        default, by_column = read_methods(self.method, frame.columns)
        named = [*read_names(self.groups, frame.columns)]
        for method in filter(None, (default, *by_column.values())):
            named += own_groups(get_method(method), ColumnSettings(), frame.columns)
        groups = [*dict.fromkeys(named)]
        if len(groups) > 1:
            raise SettingError(f"MICEImputer takes one column of groups, not {groups}.")
        # literal= names columns, and an array has no names, so its values are all taken as real.
        literal = self.literal if isinstance(as_frame(X), pd.DataFrame) else list(frame.columns)
        settings = {"method": self.method, "groups": groups, "literal": literal, "rng": self._seed}
        self.plan_, self._chains = train(
            frame, self.n_imputations, self.n_iter, self.n_jobs, **settings
        )
        self._groups = None
        if self.plan_.grouping is not None:
            name = (unit := self.plan_.grouping.nested[0]).name
            if name not in frame.columns:
                raise DataError(
                    f"MICEImputer takes one column of groups, and found {list(self.plan_.groups)}."
                )
            self._groups = pd.Index(frame[name].iloc[unit.first_rows], name=name)
        return self

    def _new_rows(self, X: Any) -> NewRows:
        check_is_fitted(self)
        return NewRows(self._frame(X, reset=False), self.plan_, self._groups)

    def _store(
        self, new: NewRows, sets: list[dict[Hashable, Floats]], rows: Mapping[Hashable, Any]
    ) -> Store:
        """Put the cells in the new frame's own dtypes where those can hold them."""
        base, cells = new.frame.copy(), {}
        for name in rows:
            values, series = np.concatenate([own[name] for own in sets]), base[name]
            column = new.table.columns[name]
            if type(column) is not Numbers:
                # NumPy's floats cannot take pandas' NA.
                base[name] = series.astype(object).mask(series.isna()).astype(column.dtype)
                cells[name] = new.table.decode(name, values)
            elif series.dtype.kind == "f":
                cells[name] = pd.Series(values).astype(series.dtype)
            else:
                base[name], cells[name] = (
                    pd.Series(column.encode(series), series.index),
                    pd.Series(values),
                )
            if name in new.integers:
                with suppress(TypeError, ValueError):  # The dtype may be too narrow.
                    base[name], cells[name] = series, cells[name].astype(series.dtype)
        return Store(
            base, {name: np.flatnonzero(own) for name, own in rows.items()}, cells, len(sets)
        )

    def transform(self, X: Any) -> Any:
        """Fill each missing cell with its mean, or its likeliest level: one frame, for prediction.

        The mean is taken on the column's scale, so a skewed one gets its geometric mean. One that
        is drawn in two parts gets the mean of its draws. Derived columns follow from their sources.

        This is not for inference. The values lack the scatter of real ones, so standard errors from
        them are too small and associations too strong. Use `sample` for that. A cell that can have
        no value gets the column's median or commonest level, since estimators take no gaps.

        Parameters
        ----------
        X : DataFrame or array
            With the columns of training. A level that training never saw is an error.

        Returns
        -------
        DataFrame or array
            As `X` was.

        Examples
        --------
        >>> from supermice import MICEImputer, example_data
        >>> frame = example_data()
        >>> imputer = MICEImputer(n_imputations=3, random_state=0).fit(frame[:150])
        >>> int(imputer.transform(frame[150:])["x"].count())
        50
        """
        new = self._new_rows(X)
        with one_thread():
            cells = new.expected(self._chains)
        rows = {
            name: gaps
            for name in new.table.in_use
            if name in new.frame and (gaps := new.frame[name].isna().to_numpy()).any()
        }
        whole = partial(new.table.completed, cells=cells)
        own = {name: new.table.typical_if_absent(name, whole)[gaps] for name, gaps in rows.items()}
        filled = self._store(new, [own], rows).frame(0)
        if isinstance(frame := as_frame(X), pd.DataFrame):
            return filled.set_axis(frame.columns, axis=1)
        return filled.to_numpy(dtype=float)

    def sample(self, X: Any) -> Imputations:
        """Give proper multiple imputations of new rows: one set from each chain's models.

        A row's values depend on that row alone. Equal rows in one call get different draws.

        Parameters
        ----------
        X : DataFrame or array
            With the columns of training. A level that training never saw is an error.

        Returns
        -------
        Imputations

        Examples
        --------
        >>> from supermice import MICEImputer, example_data
        >>> frame = example_data()
        >>> imputer = MICEImputer(n_imputations=3, random_state=0).fit(frame[:150])
        >>> len(imputer.sample(frame[150:]))
        3
        """
        new, cycles = self._new_rows(X), self.n_iter or DEFAULT_CYCLES
        with one_thread():
            sets = [
                filled_cells(new.table, new.sample(models, self._seed * 2**20 + number, cycles))
                for number, models in enumerate(self._chains)
            ]
        store = self._store(new, sets, new.table.filled)
        methods = {name: self.plan_.methods.get(name, DEDUCED) for name in store.cells}
        record = planned_record(self.plan_, self._seed)
        # Every column has a model, but only some had gaps here.
        notices = tuple(own for own in record.notices if _bears_on(own, {*methods}))
        columns = {
            name: replace(own, missing=len(store.rows.get(name, ())), method=methods.get(name, ""))
            for name, own in record.columns.items()
        }
        record = replace(record, methods=methods, columns=columns, notices=notices)
        return Imputations(store, record)
