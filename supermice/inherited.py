"""statsmodels' ``MICEData`` attributes and plots, as views of our settings and fits."""

from collections import Counter
from collections.abc import Callable, Collection, Hashable, Iterator, Mapping, MutableMapping
from contextlib import contextmanager
from dataclasses import replace
from types import MappingProxyType
from typing import Any

import numpy as np
import pandas as pd
from numpy.random import Generator
from statsmodels.imputation import mice
from statsmodels.regression.linear_model import OLS

from supermice.arrays import Bools, Floats
from supermice.columns import Labels
from supermice.conversion import stand_in
from supermice.engine.plan.arguments import captured, read_formula, read_names
from supermice.engine.record.notices import warn_of_fallbacks
from supermice.engine.sampler.chain import Chain
from supermice.engine.sampler.drawing import Sampler
from supermice.engine.sampler.fitting import Fitted, main_fit
from supermice.engine.sampler.state import filled_cells
from supermice.engine.sampler.updates import OrdinaryUpdate
from supermice.engine.workers import one_thread
from supermice.engine.workspace import Workspace
from supermice.formula import quote
from supermice.methods.model_matching import ModelFit, ModelMatching
from supermice.methods.pmm import PMM
from supermice.models import ModelSpec


class ByColumn(MutableMapping[Hashable, Any]):
    """A dictionary whose values are worked out when read, and passed on when set."""

    def __init__(
        self,
        names: Collection[Hashable],
        read: Callable[[Hashable], Any],
        write: Callable[[Hashable, Any], None] | None = None,
    ) -> None:
        self._names, self._read, self._write = names, read, write

    def __getitem__(self, name: Hashable) -> Any:
        if name not in self._names:
            raise KeyError(name)
        return self._read(name)

    def __setitem__(self, name: Hashable, value: Any) -> None:
        if self._write is None:
            raise TypeError("This attribute follows from the data and cannot be set.")
        self._write(name, value)

    def __delitem__(self, name: Hashable) -> None:
        self[name] = None

    def __iter__(self) -> Iterator[Hashable]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)

    def __repr__(self) -> str:
        return repr(dict(self))


def _option(key: str, default: Callable[["Inherited"], Any]) -> property:
    """Make the attribute that holds one of ``set_imputer``'s arguments for each column."""

    def view(self: "Inherited") -> ByColumn:
        def read(name: Hashable) -> Any:
            return self._space.settings.imputer(name).options.get(key, default(self))

        def write(name: Hashable, value: Any) -> None:
            imputer = self._space.settings.imputer(name)
            imputer = replace(imputer, options={**imputer.options, key: value})
            self._space.set_imputer(name, captured(imputer, self.data.columns, None, value))

        return ByColumn(self.data.columns, read, write)

    return property(view, doc=f"``{key}`` of ``set_imputer``, by column.")


class Inherited(mice.MICEData):
    """The part of ``MICEData`` that exists because statsmodels has it."""

    data: pd.DataFrame
    _space: Workspace

    model_class = _option("model_class", lambda self: OLS)
    init_kwds = _option("init_kwds", lambda self: MappingProxyType({}))
    fit_kwds = _option("fit_kwds", lambda self: MappingProxyType({}))
    predict_kwds = _option("predict_kwds", lambda self: MappingProxyType({}))
    regularized = _option("regularized", lambda self: ModelMatching.regularized)
    perturbation_method = _option(
        "perturbation_method", lambda self: self._space.settings.perturbation
    )

    def _seed(self) -> int:
        return int.from_bytes(self.rng.bytes(16), "little")

    @property
    def k_pmm(self) -> int:
        """The number of donors for the columns that have no number of their own."""
        return self._space.settings.k_pmm or PMM.k_pmm

    @k_pmm.setter
    def k_pmm(self, value: int) -> None:
        self._space.change(k_pmm=PMM(value).k_pmm)

    def _is_missing(self, name: Hashable) -> Bools:
        missing = self._space.table.missing.get(name)
        return self.data[name].isna().to_numpy() if missing is None else missing

    @property
    def ix_miss(self) -> ByColumn:
        """The positions of each column's missing cells."""
        return ByColumn(self.data.columns, lambda name: np.flatnonzero(self._is_missing(name)))

    @property
    def ix_obs(self) -> ByColumn:
        """The positions of each column's observed cells."""
        return ByColumn(self.data.columns, lambda name: np.flatnonzero(~self._is_missing(name)))

    @property
    def _cycle_order(self) -> list[Hashable]:
        return [step.name for step in self._space.current_plan(self.data).steps]

    @property
    def conditional_formula(self) -> ByColumn:
        """Each column's imputation model, written as a formula."""
        space = self._space

        def read(name: Hashable) -> str:
            plan = space.plan(self.data)
            used = (step.predictors for step in plan.steps if step.name == name)
            chosen = space.settings.chosen_predictors(name, plan.table.columns)
            others = space.settings.default_predictors(n for n in plan.table.in_use if n != name)
            columns = next(used, others if chosen is None else chosen)
            right = space.settings.imputer(name).formula or " + ".join(map(quote, columns))
            return f"{quote(name)} ~ {right or 1}"

        def write(name: Hashable, formula: str | None) -> None:
            right = None if formula is None else read_formula(name, formula, self.data.columns)
            imputer = replace(space.settings.imputer(name), formula=right, predictors=None)
            space.set_imputer(name, captured(imputer, self.data.columns, right, None))

        return ByColumn(self.data.columns, read, write)

    def _last_fit(self, part: Callable[[Fitted, Any], Any]) -> ByColumn:
        def read(name: Hashable) -> Any:
            fitted = main_fit(self._fits_of(name))
            theirs = isinstance(fitted.fit, ModelFit) and fitted.fit.method.model_class
            return part(fitted, getattr(fitted.fit, "results") if theirs else None)  # noqa: B009

        return ByColumn(self._cycle_order, read)

    @property
    def models(self) -> ByColumn:
        """Each column's statsmodels model if it has a ``model_class``, or else its method."""
        return self._last_fit(lambda ours, theirs: theirs.model if theirs else ours.method)

    @property
    def results(self) -> ByColumn:
        """Each column's last statsmodels results if it has a ``model_class``, or else its fit."""
        return self._last_fit(lambda ours, theirs: theirs or ours.fit)

    @property
    def params(self) -> ByColumn:
        """Each column's last draw of its statsmodels parameters, or else the fit that holds it."""
        return self._last_fit(lambda ours, _: getattr(ours.fit, "params", ours.fit))

    def _fits_of(self, name: Hashable) -> list[Fitted]:
        """Give a column's last fits. Without any, fit it now, leaving the random stream alone."""
        space, rng = self._space, np.random.default_rng(0)
        if name not in space.fits:
            chain = space.chain(self.data, rng)
            space.fits[name] = chain.fit(space.plan(self.data)._update_of(name), rng)
        return space.fits[name]

    @contextmanager
    def _running(self, analyses: tuple[ModelSpec, ...] = ()) -> Iterator[tuple[Chain, Generator]]:
        """Take `data` up as a chain, and write the chain back to it."""
        rng = np.random.default_rng(self._seed())
        chain = self._space.chain(self.data, rng, analyses)
        with one_thread():
            yield chain, rng
        state = chain.state
        self._space.write(
            self.data, state.table, filled_cells(state.table, state.checkpoint().cells)
        )
        fallbacks = state.memory.fallbacks
        state.memory.events, state.memory.broken = Counter(), {}
        warn_of_fallbacks(fallbacks)

    def _update(self, name: Hashable, *, fit: bool, draw: bool, matching: bool = False) -> None:
        read_names([name], self.data.columns)
        plan = self._space.plan(self.data)
        if name not in (step.name for step in plan.steps):
            return
        update, step = plan._update_of(name), plan._step_of(name)
        if matching and not step.method.draws_observed:
            parts = tuple(replace(part, method=PMM(self.k_pmm)) for part in step.parts)
            update, fit = OrdinaryUpdate(replace(step, method=PMM(self.k_pmm), parts=parts)), True
        with self._running() as (chain, rng):
            if fit or name not in self._space.fits:
                self._space.fits[name] = chain.fit(update, rng)
            if draw:
                chain.draw(update, self._space.fits[name], rng)

    def perturb_params(self, vname: Hashable) -> None:
        """Fit a column's imputation model and draw its parameters.

        Parameters
        ----------
        vname : column name

        Examples
        --------
        >>> from supermice import MICEData, example_data
        >>> data = MICEData(example_data(), rng=1)
        >>> data.perturb_params("x")
        """
        self._update(vname, fit=True, draw=False)

    def impute(self, vname: Hashable) -> None:
        """Draw a column's missing cells from its last fit.

        Parameters
        ----------
        vname : column name

        Examples
        --------
        >>> from supermice import MICEData, example_data
        >>> data = MICEData(example_data(), rng=1)
        >>> data.impute("x")
        """
        self._update(vname, fit=False, draw=True)

    def impute_pmm(self, vname: Hashable) -> None:
        """Draw a column's missing cells by matching, whatever its method.

        Parameters
        ----------
        vname : column name

        Examples
        --------
        >>> from supermice import MICEData, example_data
        >>> data = MICEData(example_data(), rng=1)
        >>> data.impute_pmm("x")
        """
        self._update(vname, fit=False, draw=True, matching=True)

    def update(self, vname: Hashable) -> None:
        """Fit a column's imputation model, and draw its missing cells.

        Parameters
        ----------
        vname : column name

        Examples
        --------
        >>> from supermice import MICEData, example_data
        >>> data = MICEData(example_data(), rng=1)
        >>> data.update("x")
        """
        self._update(vname, fit=True, draw=True)

    def _stand_in(self, *names: Hashable, fitted: Floats | None = None) -> mice.MICEData:
        chosen = list(read_names(names, self.data.columns))
        return stand_in(self.data[chosen], self.ix_miss, fitted)

    def plot_bivariate(
        self,
        col1_name: Hashable,
        col2_name: Hashable,
        lowess_args: Mapping[str, Any] | None = None,
        lowess_min_n: int = 40,
        jitter: float | tuple[float, float] | None = None,
        plot_points: bool = True,
        ax: Any = None,
    ) -> Any:
        """Plot two columns, observed and imputed.

        Parameters
        ----------
        col1_name, col2_name : column name
        lowess_args, lowess_min_n, jitter, plot_points, ax
            As in statsmodels' method.

        Returns
        -------
        Figure

        Examples
        --------
        >>> from supermice import MICEData, example_data
        >>> data = MICEData(example_data(), rng=1)
        >>> figure = data.plot_bivariate("x", "y")
        """
        return self._stand_in(col1_name, col2_name).plot_bivariate(
            str(col1_name), str(col2_name), lowess_args, lowess_min_n, jitter, plot_points, ax
        )

    def plot_imputed_hist(
        self,
        col_name: Hashable,
        ax: Any = None,
        imp_hist_args: Mapping[str, Any] | None = None,
        obs_hist_args: Mapping[str, Any] | None = None,
        all_hist_args: Mapping[str, Any] | None = None,
    ) -> Any:
        """Plot a column's histograms.

        Parameters
        ----------
        col_name : column name
        ax, imp_hist_args, obs_hist_args, all_hist_args
            As in statsmodels' method.

        Returns
        -------
        Figure

        Examples
        --------
        >>> from supermice import MICEData, example_data
        >>> data = MICEData(example_data(), rng=1)
        >>> figure = data.plot_imputed_hist("x")
        """
        # statsmodels writes to these.
        own = (dict(each or {}) for each in (imp_hist_args, obs_hist_args, all_hist_args))
        return self._stand_in(col_name).plot_imputed_hist(str(col_name), ax, *own)

    def plot_fit_obs(
        self,
        col_name: Hashable,
        lowess_args: Mapping[str, Any] | None = None,
        lowess_min_n: int = 40,
        jitter: float | tuple[float, float] | None = None,
        plot_points: bool = True,
        ax: Any = None,
    ) -> Any:
        """Plot a column against its fitted mean.

        Parameters
        ----------
        col_name : column name
        lowess_args, lowess_min_n, jitter, plot_points, ax
            As in statsmodels' method.

        Returns
        -------
        Figure

        Examples
        --------
        >>> from supermice import MICEData, example_data
        >>> data = MICEData(example_data(), rng=1)
        >>> figure = data.plot_fit_obs("x")
        """
        rng = np.random.default_rng(0)
        chain = self._space.chain(self.data, rng)
        step = self._space.plan(self.data)._step_of(col_name)
        column = chain.state.table.columns[col_name]
        sampler = Sampler(chain.state, chain.designs, step, main_fit(self._fits_of(col_name)))
        chain.designs.need_context(step, rng)
        expected = sampler.expected(np.arange(len(self.data)))
        means = expected @ column.level_numbers if isinstance(column, Labels) else expected[:, 0]
        other = self._stand_in(col_name, fitted=means)
        if isinstance(column, Labels):  # The means are of the plan's codes.
            numbers = column.numbers_of(chain.state.values[col_name])
            other.data[str(col_name)] = np.where(self.data[col_name].isna(), np.nan, numbers)
        return other.plot_fit_obs(str(col_name), lowess_args, lowess_min_n, jitter, plot_points, ax)
