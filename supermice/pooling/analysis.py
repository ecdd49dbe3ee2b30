"""Fit the analysis to each completed set, keeping no set and no model."""

import inspect
import warnings
from collections.abc import Sequence
from dataclasses import replace
from functools import cache, cached_property
from typing import Any

import numpy as np
import pandas as pd
from statsmodels.base.model import Model
from statsmodels.discrete.discrete_model import DiscreteModel, MNLogit
from statsmodels.duration.hazard_regression import PHReg
from statsmodels.genmod.generalized_linear_model import GLM
from statsmodels.miscmodels.ordinal_model import OrderedModel
from statsmodels.regression.linear_model import OLS
from statsmodels.regression.mixed_linear_model import MixedLM
from statsmodels.tools.sm_exceptions import (
    ConvergenceWarning,
    IterationLimitWarning,
    ModelWarning,
    SingularMatrixWarning,
)

from supermice.arrays import Ints
from supermice.exceptions import PoolingError, SettingError, SupermiceError
from supermice.imputations import Imputations
from supermice.pooling import panel_iv
from supermice.pooling.adapters import Piece, from_linearmodels, read
from supermice.pooling.design import Design, FixedFormula
from supermice.pooling.least_squares import least_squares
from supermice.pooling.sets import Sets
from supermice.pooling.specification import Specification

# The models that have their own reading of an outcome with levels.
_READ_LEVELS = (GLM, MNLogit, OrderedModel)


class Analysis(Sequence[Any]):
    """The fits of one specification to some sets. Each is made when it is asked for.

    Parameters
    ----------
    spec : Specification
    sets : Sets
    basis : Sets, optional
        The sets that stateful transforms learn from, if not `sets`.
    """

    def __init__(self, spec: Specification, sets: Sets, basis: Sets | None = None) -> None:
        self.spec = spec
        self.sets = sets if sets.rows else spec.restrict(sets)
        self.basis = basis or self.sets

    def __len__(self) -> int:
        return self.sets.count

    def __repr__(self) -> str:
        return f"<{len(self)} fits, each made again when it is asked for>"

    def __getitem__(self, i: Any) -> Any:
        if isinstance(i, slice):
            return [self[j] for j in range(len(self))[i]]
        i = range(len(self))[i]
        fit = self.fit(i)
        if self._direct:
            # statsmodels rebuilds a pickled model's design from this.
            fit.model.data.frame = self.sets.frame(self.sets.variables, i)
        return fit

    @cached_property
    def design(self) -> Design:
        own = issubclass(self.spec.model_class, _READ_LEVELS)
        return Design(self.spec.patsy_formula, self.spec.names, self.sets, self.basis, not own)

    @cached_property
    def _direct(self) -> bool:
        """Whether ``from_formula`` would only build the matrices and call the constructor."""
        build = getattr(self.spec.model_class, "from_formula", None)
        return (
            getattr(build, "__func__", None) is Model.from_formula.__func__
            and "drop_cols" not in self.spec.init_kwds
            and (len(self.design.infos[0].column_names) == 1 or self._multinomial)
            and bool(self.design.infos[1].column_names)
        )

    @property
    def _multinomial(self) -> bool:
        return issubclass(self.spec.model_class, MNLogit)

    def pieces(self) -> list[Piece]:
        """Fit every set. Each distinct warning is given once."""
        spec, sets = self.spec, self.sets
        same = isinstance(spec.formula, str) and not any(
            name in sets.changing for name in spec.columns(sets.template)
        )
        pieces = []
        distinct: dict[tuple[type[Warning], str], None] = {}
        for i in range(1 if same else len(self)):
            with warnings.catch_warnings(record=True) as caught:
                warnings.simplefilter("always")
                piece = self._piece(i)
            _refuse_ignored(spec, caught)
            distinct.update({(w.category, str(w.message)): None for w in caught})
            pieces.append(_with_warnings(piece, caught) if caught else piece)
        for category, message in distinct:
            warnings.warn(message, category, stacklevel=3)
        return pieces * len(self) if same else pieces

    def _piece(self, i: int) -> Piece:
        spec = self.spec
        if spec.model_class is OLS and self._direct and not any(spec.arguments(self.sets, i)):
            piece = least_squares(self.design, i)
            if piece is not None:
                return piece
        return read(self.fit(i))

    def fit(self, i: int) -> Any:
        """Fit set `i`."""
        try:
            if not isinstance(self.spec.formula, str):
                frame = self.sets.source[i]
                return self.spec.formula(self.sets.take(frame, i))
            if from_linearmodels(self.spec.model_class):
                return panel_iv.fit(self.spec, self.sets, i)
            return self._fit_statsmodels(i)
        except SupermiceError:
            raise
        except Exception as error:
            raise PoolingError(
                f"The analysis failed on imputation {i + 1}. {type(error).__name__}: {error}"
            ) from error

    def _fit_statsmodels(self, i: int) -> Any:
        model_class, design = self.spec.model_class, self.design
        init, fit = self.spec.arguments(self.sets, i)
        init = {key: _unlabelled(key, value) for key, value in init.items()}
        fit = {key: _unlabelled(key, value) for key, value in fit.items()}
        formula, index = FixedFormula.of(design), self.sets.index(i)
        outcome, predictors = design.infos
        factor, *others = outcome.factor_infos
        levels = None if others else factor.levels
        if levels is not None and not issubclass(model_class, _READ_LEVELS):
            raise SettingError(
                f"{model_class.__name__} needs a numeric outcome, and {factor.name()} has the "
                f"levels {list(levels)}. Say which is 1, as in "
                f"I({factor.name()} == {list(levels)[-1]!r})."
            )
        if self._direct:
            matrix, k = design.matrix(i), len(predictors.column_names)
            exog = pd.DataFrame(matrix[:, :k], index, predictors.column_names, copy=False)
            if levels is not None and self._multinomial:
                endog = pd.Series(factor.value(i), index, name=factor.name())
            else:
                endog = pd.DataFrame(matrix[:, k:], index, outcome.column_names, copy=False)
            model = model_class(endog, exog, formula=formula, model_spec=predictors, **init)
            model.formula = formula
        else:
            design.check(i)
            frame = self.sets.frame(self.sets.variables, i)
            if not index.is_unique:
                frame = frame.reset_index(drop=True)
            groups = self.spec.init_kwds.get("groups")
            if issubclass(model_class, MixedLM) and isinstance(groups, str) and groups in frame:
                init["groups"] = groups  # Its variance is named after it.
            if issubclass(model_class, OrderedModel):
                # It takes the text left of the tilde for a column's name.
                frame[formula.split("~")[0].strip()] = factor.value(i)
            model = model_class.from_formula(formula, data=frame, eval_env=design.names, **init)
        if len(model.data.orig_endog) < len(index):
            raise PoolingError(f"{model_class.__name__} dropped rows of imputation {i + 1}.")
        result = _fit_steadily(model, _quiet(model_class) | fit)
        asked = fit.get("cov_type", "nonrobust")
        if asked != "nonrobust" and getattr(result, "cov_type", "nonrobust") == "nonrobust":
            raise SettingError(
                f"{model_class.__name__} ignores cov_type={asked!r}. See the options of its fit()."
            )
        return result

    def complete_rows(self) -> Ints:
        """Give the positions of the rows that are complete in the columns that are analysed."""
        if not isinstance(self.sets.source, Imputations):
            raise PoolingError("Completed frames do not tell which cells were missing.")
        original = self.sets.template
        used = self.spec.columns(original) if isinstance(self.spec.formula, str) else []
        used = [name for name in used or self.sets.source.methods if name in original]
        seen = original[used].notna()
        if not seen.any().all():
            # A transform that centres a column makes all its cells vary, and hides its own gaps.
            seen = original[list(self.sets.source.methods)].notna().loc[:, lambda own: own.any()]
        complete = seen.all(axis=1).to_numpy() & bool(seen.size or not used)
        rows = self.sets.rows[0] if self.sets.rows else np.arange(len(original))
        return rows[complete[rows]]

    def listwise(self) -> Any:
        """Fit the complete rows."""
        rows = self.complete_rows()
        if not len(rows):
            raise PoolingError("No row is complete in the columns that the analysis uses.")
        return Analysis(self.spec, Sets(self.sets.source, 1, [rows]), self.basis)[0]


def _fit_steadily(model: Any, options: dict[str, Any]) -> Any:
    """Fit a model. If Newton's method overshoots, as one outlier can make it, start it nearer."""
    if not isinstance(model, PHReg | DiscreteModel) or {"method", "start_params"} & options.keys():
        return model.fit(**options)
    with warnings.catch_warnings(record=True) as caught:
        result = model.fit(**options)
    if np.isfinite(np.asarray(result.params)).all():
        for warning in caught:
            warnings.warn(warning.message, stacklevel=2)
        return result
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        start = np.ravel(model.fit(method="bfgs", disp=False).params, order="F")
    return model.fit(start_params=start, **options)


def _unlabelled(key: str, value: Any) -> Any:
    """Strip a vector of its index. A matrix of predictors keeps its columns' names."""
    if key.startswith("exog_") and isinstance(value, pd.Series | pd.DataFrame):
        return pd.DataFrame(value).astype(float)
    return np.asarray(value) if isinstance(value, pd.Series | pd.DataFrame) else value


@cache
def _quiet(model_class: Any) -> dict[str, Any]:
    """Give the arguments that keep an optimiser from printing a line for each set."""
    parameters = inspect.signature(model_class.fit).parameters
    return {"disp": False} if "disp" in parameters else {}


def _refuse_ignored(spec: Specification, caught: list[warnings.WarningMessage]) -> None:
    """Stop where a model only warns that it ignores an argument, such as weights."""
    texts = [str(w.message) for w in caught if str(w.message).startswith("unknown kwargs")]
    ignored = [key for key in spec.init_kwds if any(repr(key) in text for text in texts)]
    if ignored:
        raise SettingError(
            f"{spec.model_class.__name__} ignores {ignored} in init_kwds. Weights need WLS, or "
            "GLM's var_weights or freq_weights; cov_type belongs in fit_kwds."
        )


def _with_warnings(piece: Piece, caught: list[warnings.WarningMessage]) -> Piece:
    """Keep statsmodels' warnings for the summary. Some fits have no other sign of failure."""
    failure = (ConvergenceWarning, IterationLimitWarning)
    if piece.converged is None and any(issubclass(w.category, failure) for w in caught):
        piece = replace(piece, converged=False)
    told: tuple[type, ...] = (SingularMatrixWarning,)
    if piece.converged is not None and not piece.converged:
        told += failure
    messages = [
        " ".join(str(w.message).split())
        for w in caught
        if issubclass(w.category, ModelWarning) and not issubclass(w.category, told)
    ]
    return replace(piece, warnings=(*piece.warnings, *dict.fromkeys(messages)))
