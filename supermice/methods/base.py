"""The contract between the engine and an imputation method."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

import numpy as np
from numpy.random import Generator

from supermice.arrays import Floats
from supermice.columns import Kind

#: A mean is that of so many draws: more if they share one prediction. All rows have the same error.
_DRAWS, _CHEAP_DRAWS = 25, 1000


@dataclass(frozen=True)
class Target:
    """What is known of a column before any chain runs.

    Attributes
    ----------
    kind : str
        The kind as which the column is imputed.
    n_observed : int
        The number of rows to learn from.
    n_levels : int
        The number of observed levels; 0 for a numeric column.
    sources : tuple of int
        One entry for each column of ``X``. Indicators of one categorical predictor share a number.
    analyzed : tuple of bool
        For each column of ``X``, whether the analysis model has it. Empty if that is not known.
    has_zero : bool
        False for dates, whose sign means nothing.

    Examples
    --------
    >>> from supermice import Target
    >>> Target("nominal", n_observed=50, n_levels=3).kind
    'nominal'
    """

    kind: Kind
    n_observed: int
    n_levels: int = 0
    sources: tuple[int, ...] = ()
    analyzed: tuple[bool, ...] = ()
    has_zero: bool = True


class Fit(ABC):
    """One draw of a method's parameters, from which any number of values can be drawn.

    Examples
    --------
    >>> import numpy as np
    >>> from supermice import Norm
    >>> rng, X = np.random.default_rng(0), np.arange(10.0)[:, None]
    >>> fit = Norm().fit(2 * X[:, 0], X, rng)
    >>> fit.draw(X[3:5], rng).round().tolist()
    [6.0, 8.0]
    """

    @abstractmethod
    def draw(self, X: Floats, rng: Generator, **inputs: Any) -> Floats:
        """Draw one value for each row of `X`, without drawing the parameters again.

        Parameters
        ----------
        X : ndarray
            The predictors, as in ``Method.fit``.
        rng : Generator
            The only source of randomness.
        **inputs
            What the method asks for, for the same rows.

        Returns
        -------
        ndarray
        """

    def draw_many(self, X: Floats, rng: Generator, size: int, **inputs: Any) -> Floats:
        """Draw `size` values for each row, as ``(rows, size)``. Override this to predict once.

        Parameters
        ----------
        X : ndarray
            The predictors, as in ``Method.fit``.
        rng : Generator
            The only source of randomness.
        size : int
        **inputs
            What the method asks for, for the same rows.

        Returns
        -------
        ndarray
        """
        return np.column_stack([self.draw(X, rng, **inputs) for _ in range(size)])

    def expected(self, X: Floats, **inputs: Any) -> Floats:
        """Give the mean of each row's draws of a number. Override this to need no draws.

        Parameters
        ----------
        X : ndarray
            The predictors, as in ``Method.fit``.
        **inputs
            What the method asks for, for the same rows.

        Returns
        -------
        ndarray
        """
        count = _CHEAP_DRAWS if isinstance(self, ManyFit) else _DRAWS
        drawn = (self.draw_many(x, rng, count, **own) for x, own, rng in each_row_alone(X, inputs))
        return np.array([own.mean() for own in drawn])

    def learners(self) -> Mapping[str, tuple[float, float]]:
        """Give each learner's weight and cross-validated risk, if this is an ensemble.

        Returns
        -------
        mapping
        """
        return {}


class ManyFit(Fit):
    """A fit that predicts once, however many values are drawn."""

    @abstractmethod
    def draw_many(self, X: Floats, rng: Generator, size: int, *args: Any, **inputs: Any) -> Floats:
        """Draw `size` values for each row, as ``(rows, size)``."""

    def draw(self, X: Floats, rng: Generator, **inputs: Any) -> Floats:
        return self.draw_many(X, rng, 1, **inputs)[:, 0]


class ClassFit(ManyFit):
    """A fit that gives each class a probability.

    Examples
    --------
    >>> import numpy as np
    >>> from supermice import Polyreg
    >>> rng, X = np.random.default_rng(0), np.arange(9.0)[:, None]
    >>> Polyreg().fit(X[:, 0] % 3, X, rng).probabilities(X).shape
    (9, 3)
    """

    @abstractmethod
    def probabilities(self, X: Floats, **inputs: Any) -> Floats:
        """Give the probability of each class code, as ``(rows, classes)``.

        Parameters
        ----------
        X : ndarray
            The predictors, as in ``Method.fit``.
        **inputs
            What the method asks for, for the same rows.

        Returns
        -------
        ndarray
        """

    def draw_many(self, X: Floats, rng: Generator, size: int, **inputs: Any) -> Floats:
        return draw_classes(self.probabilities(X, **inputs), rng, size)


def each_row_alone(
    X: Floats, inputs: Mapping[str, Floats]
) -> Iterator[tuple[Floats, dict[str, Floats], Generator]]:
    """Yield each row with the same random numbers, so that no row depends on those beside it."""
    for i in range(len(X)):
        yield X[[i]], {key: own[[i]] for key, own in inputs.items()}, np.random.default_rng(0)


def count_classes(y: Floats) -> int:
    """Give the number of classes from their codes, each of which occurs."""
    return int(y.max(initial=0)) + 1


def draw_classes(weights: Floats, rng: Generator, size: int = 1) -> Floats:
    """Draw `size` column numbers for each row, in proportion to the row's `weights`."""
    cumulative = np.cumsum(weights, axis=1)
    uniform = rng.random((len(weights), size)) * cumulative[:, -1:]
    return (uniform[:, :, None] >= cumulative[:, None, :-1]).sum(axis=2).astype(float)


@dataclass(frozen=True)
class Method(ABC):
    """An imputation method: a frozen dataclass whose fields are its options.

    Attributes
    ----------
    kinds : tuple of str
        The kinds of column it accepts: "numeric", "binary", "nominal" or "ordered".
    proper : bool
        False if it understates uncertainty. Summaries then say so.
    draws_observed : bool
        True if every draw is an observed value. A numeric method can then also be set for a
        binary or ordered column.
    start : {"sample", "mean"}
        How a chain first fills the column.
    uses_bounds : bool
        True if `fit` and ``draw`` take the optional keywords ``low`` and ``high`` (one limit a row,
        infinite for none) and keep to them. Otherwise the engine redraws what is out of bounds.
    uses_spread : bool
        True if `fit` and ``draw`` take the keyword ``spread`` in clustered data: each row's
        residual standard deviation, up to a factor.
    needs_bounds : bool
        True if the method means nothing without ``bounds=``.
    one_per_cluster : bool
        True if the column has one value for each of its ``groups``, whatever the data suggest.
    learns_from_missing : bool
        True if `fit` should also get the rows to be imputed, with NaN in `y`.

    Examples
    --------
    >>> import numpy as np
    >>> from supermice import Norm
    >>> rng, X = np.random.default_rng(0), np.arange(10.0)[:, None]
    >>> fit = Norm().fit(2 * X[:, 0], X, rng)
    >>> Norm.kinds, Norm.proper
    (('numeric',), True)
    """

    kinds: ClassVar[tuple[Kind, ...]] = ("numeric",)
    proper: ClassVar[bool] = True
    draws_observed: ClassVar[bool] = False
    start: ClassVar[Literal["sample", "mean"]] = "sample"
    uses_bounds: ClassVar[bool] = False
    uses_spread: ClassVar[bool] = False
    needs_bounds: ClassVar[bool] = False
    one_per_cluster: ClassVar[bool] = False
    learns_from_missing: ClassVar[bool] = False

    @abstractmethod
    def fit(self, y: Floats, X: Floats, rng: Generator, **inputs: Any) -> Fit:
        """Fit the observed rows and draw the parameters.

        Parameters
        ----------
        y : ndarray
            Numbers in the column's own units, or class codes 0, 1, ... as floats, each of which
            occurs. It has at least two distinct values. Do not write to it.
        X : ndarray
            The predictors, finite, roughly centered and scaled, with categories as indicators and
            no intercept. Columns may be constant or collinear, and there may be none, or more
            than there are rows. Do not write to it.
        rng : Generator
            The only source of randomness.
        **inputs
            The columns asked for by `inputs`, for the same rows.

        Returns
        -------
        Fit
        """

    def adapt(self, target: Target, observed: Floats) -> "Method":
        """Give the method that will run on this column or group, given its observed values.

        Return a copy that knows the column's kind, or a simpler method (the plan then says so).
        Raise `SettingError` if the observed values rule the method out.

        Parameters
        ----------
        target : Target
        observed : ndarray

        Returns
        -------
        Method
        """
        return self

    @property
    def is_tuned(self) -> bool:
        """Whether a run should call `tune` once, and fit what that returns in every update."""
        return False

    def tune(self, y: Floats, X: Floats, rng: Generator, **inputs: Any) -> "Method":
        """Settle what is costly to choose, such as terms and penalties. Arguments are as in `fit`.

        The method that this returns is fitted to the same rows and columns, in which the imputed
        values will differ.

        Parameters
        ----------
        y, X, rng, **inputs
            As in `fit`.

        Returns
        -------
        Method
        """
        return self

    def display_name(self) -> str:
        """Give the name for plans and summaries, if the method is not registered.

        Returns
        -------
        str
        """
        return type(self).__name__

    def inputs(self) -> Mapping[str, Any]:
        """Name other columns that `fit` and ``draw`` take as keywords, such as the clusters.

        The result maps a keyword to a column name, or to a list of them for a matrix. Values
        arrive as floats: numbers in their own units, labels as codes 0, 1, ... The column given
        as ``groups`` always arrives as codes, and is not among the default predictors.

        Returns
        -------
        mapping
        """
        return {}
