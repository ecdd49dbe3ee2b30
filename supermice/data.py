"""``MICEData``: statsmodels' interface to the imputation engine."""

from collections.abc import Callable, Hashable, Iterable, Mapping
from itertools import repeat
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.random import RandomState
from statsmodels.imputation import mice

from supermice.columns import copy_frame
from supermice.conversion import imputer_arguments, incomplete_frame
from supermice.engine.plan import arguments
from supermice.engine.plan.arguments import Names, read_names
from supermice.engine.plan.derivation import read_composition
from supermice.engine.plan.plan import Plan
from supermice.engine.run import DEFAULT_IMPUTATIONS, Run
from supermice.engine.spec.settings import Settings
from supermice.engine.spec.table import read_frame
from supermice.engine.workspace import Workspace
from supermice.exceptions import SettingError, check_count
from supermice.formula import read_expression, variables
from supermice.formula.parsing import SHIFTS
from supermice.imputations import Imputations
from supermice.inherited import Inherited
from supermice.methods.base import Method
from supermice.methods.model_matching import ModelMatching
from supermice.methods.pmm import PMM
from supermice.models import ModelSpec
from supermice.models.reading import check_outside
from supermice.survey import Survey, inherited_survey


class MICEData(Inherited):
    """An incomplete frame, and how each of its columns is imputed.

    Parameters
    ----------
    data : DataFrame
        Of pandas or Polars, or an Arrow table. It is copied. Its rows, index, dtypes and observed
        cells never change.
    perturbation_method : {"gaussian", "boot"}, optional
        How matching draws its parameters. Without `method`, this asks for matching.
    k_pmm : int, optional
        The number of donors in matching, by default 5. Without `method`, this asks for matching.
    history_callback : callable, optional
        Called with this object after each `update_all`, and on each set of `generate`. What it
        returns is appended to `history`.
    rng : int, Generator or RandomState, optional
        The seed, or the source of seeds. Each run takes the stream's next numbers, so a second fit
        of the same object gives other imputations. To repeat a run, make a new `MICEData` with the
        same seed, or keep what `generate` returns.
    method : str, Method or mapping, optional
        By default "superlearner". One method applies to each column that it suits; the others get
        pmm, logreg, polyreg or polr by their kind. A mapping gives methods by column.
    passthrough : list, optional
        Columns that are carried along, neither imputed nor used as predictors.
    exclude : list, optional
        Columns that are imputed if need be, but are not among the default predictors.
    predictors : DataFrame or mapping, optional
        A matrix of 0 and 1 with a row for each target, as `quickpred` returns, or lists by column.
    order : list, optional
        The order of the updates. By default, the columns with the fewest missing values go first.
    ignore : array of bool or str, optional
        Rows that are imputed but never learned from, or a condition that picks them.
    literal : list, optional
        Columns in which numbers such as -99 or 999 are real values. Elsewhere, such a number that
        stands apart is refused as a likely code for a missing value.
    groups : column name or list, optional
        The clusters or a panel's units: columns or levels of the index, outermost first. `MICE`
        adds those of its analysis.
    time : column name, optional
        A panel's time. By default, a complete column that orders each unit's rows.
    rules : bool or list
        Whether to find the rules that every observed row obeys, and keep them in the imputed rows.
        A list exempts those columns. ``plan.rules`` has what was found.
    survey : Survey, optional
        The sampling design. The imputations allow for it, and their analyses inherit it.

    Attributes
    ----------
    data : DataFrame
        The current completed frame. Edits to it are taken up by the next call. A column that is
        added to it is not a default predictor, and does not follow later imputations.

    References
    ----------
    Van Buuren and Groothuis-Oudshoorn (2011); van Buuren (2018).

    Examples
    --------
    >>> from supermice import MICEData, example_data
    >>> data = MICEData(example_data(), rng=1)
    >>> data.set_imputer("x", method="pmm", k_pmm=10)
    >>> data.generate(n_imputations=5).methods
    {'x': 'pmm', 'job': 'superlearner', 'visits': 'superlearner'}
    """

    def __init__(
        self,
        data: pd.DataFrame,
        perturbation_method: str | None = None,
        k_pmm: int | None = None,
        history_callback: Callable[["MICEData"], Any] | None = None,
        rng: Any = None,
        *,
        method: str | Method | Mapping[Hashable, str | Method] | None = None,
        passthrough: Names | None = None,
        exclude: Names | None = None,
        predictors: pd.DataFrame | Mapping[Hashable, Names] | None = None,
        order: Names | None = None,
        ignore: Any = None,
        literal: Names | None = None,
        groups: Names | None = None,
        time: Hashable | None = None,
        rules: bool | Names = True,
        survey: Survey | None = None,
    ) -> None:
        # The base constructor is not called: it drops rows, resets the index and refuses text.
        data = read_frame(data)
        columns, survey = data.columns, inherited_survey(survey, None)
        settings = Settings(
            *arguments.read_methods(method, columns),
            arguments.read_predictors(predictors, columns),
            k_pmm,
            perturbation_method,
            read_names(passthrough, columns),
            read_names(exclude, columns),
            read_names(order, columns),
            read_names(groups, variables(data)),
            None if time is None else read_names([time], variables(data))[0],
            rules if isinstance(rules, bool) else read_names(rules, columns),
            survey and survey._among(variables(data)),
            literal=read_names(literal, columns),
        )
        ModelMatching(  # Refuse wrong values of the two arguments now.
            k_pmm=PMM.k_pmm if k_pmm is None else k_pmm, perturbation_method=settings.perturbation
        )
        learn = ~arguments.read_ignored(ignore, data)
        self._space = Workspace(data, learn, settings)
        self._space.table.check_codes(settings.without_codes)
        self.rng = rng if isinstance(rng, RandomState) else np.random.default_rng(rng)
        self.history_callback = history_callback
        self.history: list[Any] = []
        self.data = self._space.start(np.random.default_rng(self._seed()))

    @classmethod
    def from_statsmodels(cls, theirs: mice.MICEData) -> "MICEData":
        """Take over the data, the imputers and the random source of statsmodels' ``MICEData``.

        Parameters
        ----------
        theirs : statsmodels.imputation.mice.MICEData

        Returns
        -------
        MICEData

        Examples
        --------
        >>> from statsmodels.imputation import mice
        >>> from supermice import MICEData, example_data
        >>> theirs = mice.MICEData(example_data()[["y", "x"]], rng=1)
        >>> MICEData.from_statsmodels(theirs).k_pmm
        20
        """
        ours = cls(
            incomplete_frame(theirs), None, theirs.k_pmm, theirs.history_callback, theirs.rng
        )
        ours.history = theirs.history
        for name, rows in theirs.ix_miss.items():
            if len(rows):
                ours.set_imputer(name, **imputer_arguments(theirs, name))
        return ours

    def __repr__(self) -> str:
        rows, columns = self.data.shape
        cells = sum(int(missing.sum()) for missing in self._space.table.missing.values())
        return f"<MICEData: {rows} x {columns}, {cells} cells to impute; print(data.plan) says how>"

    @property
    def plan(self) -> Plan:
        """Each column's kind, missing count, method and predictors, and what was set aside."""
        return self._space.plan(self.data)

    def set_imputer(
        self,
        endog_name: Hashable,
        formula: str | None = None,
        model_class: Any = None,
        init_kwds: Mapping[str, Any] | None = None,
        fit_kwds: Mapping[str, Any] | None = None,
        predict_kwds: Mapping[str, Any] | None = None,
        k_pmm: int | None = None,
        perturbation_method: str | None = None,
        regularized: bool = False,
        *,
        method: str | Method | None = None,
        predictors: Names | None = None,
        bounds: tuple[Any, Any] | None = None,
        where: str | None = None,
        otherwise: Any = None,
        by: Names | None = None,
        post: Callable[..., Any] | None = None,
        delta: float | Mapping[Any, float] | None = None,
        extrapolate: bool = False,
        scale: Literal["identity", "log", "asinh", "logit", "sqrt"] | None = None,
        groups: Names | None = None,
        **options: Any,
    ) -> None:
        """Say how one column is imputed. A second call for the column replaces the first.

        Parameters
        ----------
        endog_name : column name
        formula : str, optional
            The predictors, as the right-hand side of a patsy formula. By default, all columns.
        model_class, init_kwds, fit_kwds, predict_kwds, k_pmm, perturbation_method, regularized
            As in statsmodels: matching on that model.
        method : str or Method, optional
            By default, the constructor's.
        predictors : list, optional
            The predictors as a list of columns, in place of a formula.
        bounds : tuple, optional
            The lowest and highest value to draw: each a number, a column, an expression or None.
        where : str, optional
            A condition, judged again in each cycle. Only the rows where it holds are learned from
            and imputed. The other missing cells get the value `otherwise`.
        otherwise : scalar, optional
        by : column name or list, optional
            Impute each group of rows from its own model.
        post : callable, optional
            Takes the Series of new draws and returns the values to keep. If it takes two
            arguments, the second is the frame of their rows.
        delta : float or mapping, optional
            A shift of each draw, for sensitivity analysis. For categories it shifts log odds: by
            level with a mapping, and with a number by that much for each step up the order.
        extrapolate : bool
            Impute also the cells that look as if they cannot have a value, as where a part of the
            sample was not asked.
        scale : {"identity", "log", "asinh", "logit", "sqrt"}, optional
            The scale on which the default method draws a number. By default it is the one on which
            the analysis uses the column, or else the one that the data support.
        groups : column name or list, optional
            The column's own clusters, in place of the frame's.
        **options
            The fields of the method's class, such as ``library=`` of `SuperLearner`.

        Examples
        --------
        >>> from supermice import MICEData, example_data
        >>> data = MICEData(example_data(), rng=1)
        >>> data.set_imputer("x", method="norm", bounds=(-4, 4))
        >>> data.set_imputer("visits", "z + job", method="negbin")
        >>> data.plan.methods
        {'x': 'norm', 'job': 'superlearner', 'visits': 'negbin'}
        """
        named = {
            "scale": scale,
            "groups": groups,
            "model_class": model_class,
            "init_kwds": init_kwds,
            "fit_kwds": fit_kwds,
            "predict_kwds": predict_kwds,
            "k_pmm": k_pmm,
            "perturbation_method": perturbation_method,
            "regularized": bool(regularized),
        }
        self._notice_columns()
        imputer = arguments.read_imputer(
            endog_name,
            self.data.columns,
            method=method,
            options=options | named,
            formula=formula,
            predictors=predictors,
            bounds=bounds,
            where=where,
            otherwise=otherwise,
            by=by,
            post=post,
            delta=delta,
            extrapolate=extrapolate,
        )
        self._space.set_imputer(endog_name, imputer)

    def _notice_columns(self) -> None:
        """Take up new columns or dtypes, without the cost of comparing every cell."""
        if not self.data.dtypes.equals(self._space.original.dtypes):
            self._space.take_edits(self.data)

    def set_derived(self, column: Hashable, expression: str) -> None:
        """Compute a column from others whenever they are imputed (passive imputation).

        The column does not predict those from which it follows, so there is no feedback.

        Parameters
        ----------
        column : column name
            A new column is added. An existing one keeps its observed cells.
        expression : str
            Python in the columns' names, row by row, such as ``"wgt / (hgt / 100) ** 2"``. In a
            panel it may call ``lag(x)``, ``lead(x)`` and ``diff(x)``, or ``lag(x, 2)``.

        Examples
        --------
        >>> from supermice import MICEData, example_data
        >>> data = MICEData(example_data(), rng=1)
        >>> data.set_derived("total", "x + z")
        >>> frame = data.next_sample()
        >>> frame["total"].equals(frame["x"] + frame["z"])
        True
        """
        self._space.take_edits(self.data)
        self._space.set_derived(
            self.data, column, read_expression(expression, self.data.columns, SHIFTS)
        )

    def set_composition(self, parts: Names, total: float | str) -> None:
        """Impute columns that are never negative so that each row adds up to its total.

        Parameters
        ----------
        parts : list of column names
        total : float or str
            A number, or the column that holds each row's total.

        Examples
        --------
        >>> import pandas as pd
        >>> from supermice import MICEData
        >>> hours = pd.DataFrame({"work": [8, 6, None, 9], "rest": [16, 18, 17, None]})
        >>> data = MICEData(hours, rng=1)
        >>> data.set_composition(["work", "rest"], total=24)
        >>> data.next_sample().sum(axis=1).tolist()
        [24.0, 24.0, 24.0, 24.0]
        """
        space = self._space
        space.take_edits(self.data)
        names = read_names(parts, self.data.columns)
        composition = read_composition(space.table, space.settings, names, total)
        space.change(compositions=(*space.settings.compositions, composition))

    def generate(
        self,
        n_imputations: int = DEFAULT_IMPUTATIONS,
        n_iter: int | None = None,
        *,
        n_jobs: int | None = None,
        progress: bool | None = None,
        analyses: str | Iterable[Any] = (),
    ) -> Imputations:
        """Run a chain for each imputation, and keep its last set. `data` becomes the last of them.

        Parameters
        ----------
        n_imputations : int
        n_iter : int, optional
            The cycles of each chain. By default 5 after a pilot chain, as the default method has,
            or else 10; and up to 50 if the chains have plainly not mixed. Where one pass is exact,
            only one is run.
        n_jobs : int, optional
            The number of processes, as in joblib. The result does not depend on it.
        progress : bool, optional
            Whether to show a bar. By default it appears on long runs in a terminal or notebook.
        analyses : list, optional
            The analyses that the sets must suit, such as a table's specifications. An entry is a
            formula, or a `MICE` on the same data, which also tells its family, weights and subset.

        Returns
        -------
        Imputations

        Examples
        --------
        >>> import numpy as np, pandas as pd
        >>> from statsmodels.api import OLS
        >>> from supermice import MICE, MICEData
        >>> a, b, e = np.random.default_rng(0).normal(size=(3, 200))
        >>> frame = pd.DataFrame({"y": a * b + e, "a": a, "b": np.where(a > 1, np.nan, b)})
        >>> sets = MICEData(frame, rng=1).generate(5, analyses=["y ~ a + b", "y ~ a * b"])
        >>> MICE("y ~ a * b", OLS, sets).fit().notes[-1]
        'Imputed compatibly with the model y ~ a * b: b.'
        """
        if n_iter is not None:
            check_count("n_iter", n_iter)
        space = self._space
        run = self._run(analyses, n_iter)
        sets = Imputations._of_run(run, space.original, n_imputations, n_jobs, progress)
        space.fits = {}
        for i in range(n_imputations) if self.history_callback else [-1]:
            for name in sets.methods:
                self.data.isetitem(self.data.columns.get_loc(name), sets.column(name, i))
            if self.history_callback is not None:
                self.history.append(self.history_callback(self))
                if not self.data.equals(sets[i]):
                    raise SettingError(
                        "history_callback changed the data, which separate chains cannot take "
                        "up. Use set_derived or post= for changes during imputation."
                    )
        return sets

    def _run(self, analyses: str | Iterable[Any], n_iter: int | None) -> Run:
        return Run(self._space.plan(self.data, self._specs(analyses)), self._seed(), n_iter)

    def _specs(self, analyses: str | Iterable[Any]) -> tuple[ModelSpec, ...]:
        """Read ``analyses=``. An entry that is a function says nothing to the imputer."""
        self._space.take_edits(self.data)
        original, specs = self._space.original, []
        for entry in [analyses] if isinstance(analyses, str | mice.MICE) else analyses:
            if isinstance(entry, str):
                entry = self._space.read_analysis(self.data, entry)
            elif hasattr(entry, "_model_spec"):
                theirs = entry.data._space if isinstance(entry.data, MICEData) else entry.data
                frame = getattr(theirs, "original", original)
                entry = entry._model_spec()
                _check_same_data(entry, frame, original)
                check_outside(entry, self.data, original)  # Its own data may have no gaps.
            elif not isinstance(entry, ModelSpec):
                raise SettingError(
                    f"An entry of analyses= is a formula or a supermice.MICE, not {entry!r}."
                )
            specs.append(entry)
        return tuple(spec for spec in specs if spec.formula or spec.survey)

    def update_all(self, n_iter: int = 1, *, analyses: str | Iterable[Any] = ()) -> None:
        """Run `n_iter` more cycles of the one chain whose current set is `data`.

        Parameters
        ----------
        n_iter : int
        analyses : list, optional
            As in `generate`. Where they call for compatible draws, ordinary cycles come first.

        Examples
        --------
        >>> from supermice import MICEData, example_data
        >>> data = MICEData(example_data(), rng=1)
        >>> data.update_all(2)
        >>> int(data.data["x"].count())
        200
        """
        if n_iter:
            check_count("n_iter", n_iter)
        specs = self._specs(analyses)
        with self._running(specs) as (chain, rng):
            opening = max(len(chain.transition.opening) - chain.state.memory.cycles, 0)
            exact = self._space.current_plan(self.data).one_pass
            for _ in range(min(n_iter, 1) if exact else n_iter + opening):
                for update, fits in chain.cycle(repeat(rng)):
                    self._space.fits[update.step.name] = fits
        if self.history_callback is not None:
            self.history.append(self.history_callback(self))

    def next_sample(self) -> pd.DataFrame:
        """Run one more cycle, and give a copy of the completed frame.

        Returns
        -------
        DataFrame

        Examples
        --------
        >>> from supermice import MICEData, example_data
        >>> data = MICEData(example_data(), rng=1)
        >>> int(data.next_sample()["x"].count())
        200
        """
        self.update_all(1)
        return copy_frame(self.data)


def _check_same_data(spec: ModelSpec, theirs: pd.DataFrame, ours: pd.DataFrame) -> None:
    """Refuse an analysis that was set up on other rows, or on columns that this frame lacks."""
    lacking = [name for name in spec.columns if name not in variables(ours)]
    if lacking or not theirs.index.equals(ours.index):
        cause = f"this frame lacks {lacking}" if lacking else "their rows differ"
        raise SettingError(f"The analysis {spec.written!r} is of other data: {cause}.")
