"""What the analysis model asks of the imputation: compatible draws, and more predictors."""

from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
from statsmodels.discrete import discrete_model as discrete
from statsmodels.duration.hazard_regression import PHReg
from statsmodels.genmod import families
from statsmodels.genmod.generalized_linear_model import GLM
from statsmodels.regression.linear_model import RegressionModel
from statsmodels.robust.robust_linear_model import RLM

from supermice.arrays import Bools, Floats
from supermice.engine.plan.coupling import curves, sample_rows
from supermice.engine.plan.scales import scale_in_formula
from supermice.engine.sampler.constraints import holds
from supermice.engine.sampler.design import Designs
from supermice.engine.sampler.likelihoods import cumulative_hazard
from supermice.engine.sampler.outcome_design import is_rowwise
from supermice.engine.sampler.passive import ancestors, descendants, trial_state
from supermice.engine.sampler.state import State
from supermice.engine.spec.plan import Outcome, Predictors
from supermice.engine.spec.settings import Settings
from supermice.engine.spec.table import Table
from supermice.engine.substantive import Substantive
from supermice.formula import Expression, Namespace, columns_in, factor_codes, quote
from supermice.methods.base import Method
from supermice.methods.registry import name_of
from supermice.methods.scales import Scale

_ARGUMENTS = ("status", "entry", "strata", "offset", "exposure")


def family_of(analysis: Substantive) -> Any:
    """Give the working model of the outcome: "linear", "cox", a GLM family, or None for none.

    GEE gets its marginal model, and quantile and robust regression a linear one with free errors.
    """
    model = analysis.model_class
    if not isinstance(model, type) or len(analysis.response) != 1:
        return None
    if issubclass(model, GLM):
        family = analysis.init_kwds.get("family") or families.Gaussian()
        plain = (
            isinstance(family, families.Gaussian) and type(family.link) is families.links.Identity
        )
        return "linear" if plain else family
    counts = discrete.Poisson, discrete.NegativeBinomial, discrete.NegativeBinomialP
    known: list[tuple[Any, Any]] = [
        ((RegressionModel, RLM), "linear"),
        (PHReg, "cox"),
        (discrete.Logit, families.Binomial()),
        (discrete.Probit, families.Binomial(families.links.Probit())),
        (counts, families.Poisson()),
    ]
    return next((family for classes, family in known if issubclass(model, classes)), None)


@dataclass(frozen=True, eq=False)
class Demands:
    """The analysis model, read against the frame and the methods of its incomplete columns."""

    analysis: Substantive
    table: Table
    settings: Settings
    methods: Mapping[Hashable, Method]
    names: tuple[Hashable, ...]

    def _columns(self, codes: list[str]) -> list[Hashable]:
        return columns_in(codes, self.names)

    @cached_property
    def _family(self) -> Any:
        return family_of(self.analysis)

    @cached_property
    def _arguments(self) -> tuple[dict[str, str], Namespace]:
        """Write the response and the model's row-wise arguments as expressions."""
        codes = {"y": "".join(self.analysis.response[:1])}
        hazard = partial(cumulative_hazard, learn=self.table.learn)
        names = Namespace(self.analysis.names, _hazard=hazard, _log=np.log, _ones=np.ones)
        for key in _ARGUMENTS:
            value = self.analysis.init_kwds.get(key)
            if isinstance(value, Hashable) and value in self.names:
                codes[key] = quote(value)
            elif value is not None:
                codes[key] = f"_{key}"
                names[f"_{key}"] = (
                    pd.factorize(np.asarray(value))[0] if key == "strata" else np.asarray(value)
                )
        if self._family == "cox":
            codes.setdefault("status", f"_ones({self.table.n_rows})")
        return codes, names

    @cached_property
    def outcomes(self) -> list[Hashable]:
        """The columns that make the outcome."""
        status = self._arguments[0].get("status", "1")
        return self._columns([*self.analysis.response, status])

    @cached_property
    def covariates(self) -> list[Hashable]:
        """The columns on the right of the formula."""
        return self._columns([code for codes in self.analysis.terms.values() for code in codes])

    @cached_property
    def variables(self) -> set[Hashable]:
        """The columns of the outcome and the covariates, and those they are derived from."""
        return ancestors([*self.outcomes, *self.covariates], self.settings.derived)

    def scale_of(self, name: Hashable) -> Scale | None:
        """Give the scale on which the formula uses a column. Only the order of a time matters."""
        if name not in self.variables:
            return None
        codes = [code for codes in self.analysis.terms.values() for code in codes]
        codes += [] if self._family == "cox" else self.analysis.response
        return scale_in_formula(name, codes, self.table, self.analysis.names, self.settings.derived)

    @cached_property
    def _curved(self) -> dict[str, list[Hashable]]:
        derived = {name: expression.code for name, expression in self.settings.derived.items()}
        return self.analysis.curved(self.names, derived)

    @cached_property
    def _incomplete(self) -> list[Hashable]:
        sources = ancestors(self.covariates, self.settings.derived)
        return [name for name in self.methods if name in sources]

    @cached_property
    def _obstacle(self) -> str:
        """Why no column can be drawn compatibly, if so."""
        if self._family is None:
            model = getattr(self.analysis.model_class, "__name__", "a function")
            return f"there is no working model for {model} with this outcome"
        derived = self.settings.derived
        if ancestors(self.outcomes, derived) & set(self._incomplete):
            return "the outcome is computed from an incomplete covariate"
        named = [*self.outcomes, *self.covariates, *self._columns([*self._arguments[0].values()])]
        for name in named:
            if name not in self.table.columns or np.isnan(self.table.values[name]).any() != (
                name in self.table.missing
            ):
                return f"{name} is not imputed"
        for name in columns_in([self.analysis.condition or "1"], self._variables):
            if name not in self.names or np.isnan(self.table.values[name]).any():
                return f"the subset rests on {name}, which is not a complete column"
        if not self._is_rowwise:
            return "a term of the formula is not computed from its own row's columns alone"
        return ""

    @cached_property
    def _variables(self) -> list[Hashable]:
        return [*self.names, *self.table.index.names]

    @cached_property
    def _is_rowwise(self) -> bool:
        return is_rowwise(trial_state(self.table, self.settings.derived), self.analysis)

    @cached_property
    def analysed(self) -> Bools:
        """The rows that the analysis takes."""
        table, code = self.table, self.analysis.condition
        subset = self.analysis.init_kwds.get("subset")
        if code:
            condition = Expression(code, tuple(self._columns([code])), self.analysis.names)
            return holds(State(table, {}), condition)
        if subset is None:
            return np.ones(table.n_rows, dtype=bool)
        flags = np.asarray(subset)
        return flags if flags.dtype == bool else table.index.isin(subset)

    def _why_not(self, name: Hashable) -> str:
        """Why a covariate cannot be drawn compatibly, if it cannot."""
        method, imputer, settings = self.methods[name], self.settings.imputer(name), self.settings
        if not method.proper or method.one_per_cluster or method.needs_bounds:
            return f"method {name_of(method)} cannot propose candidates"
        conditions = [each.where.columns for each in settings.imputers.values() if each.where]
        if imputer.where or any(name in ancestors(used, settings.derived) for used in conditions):
            return "it is part of a skip pattern"
        if imputer.post or any(name in each.parts for each in settings.compositions):
            return "its draws are changed afterwards"
        for other in imputer.by:
            if other not in self.covariates and np.ptp(self.table.values[other][self.analysed]):
                return f"it is imputed by {other}, which is not in the formula"
        if self._clusters([name]) and (self._family != "linear" or self._is_binary):
            return "only a linear working model allows for clusters"
        return ""

    def _clusters(self, names: list[Hashable]) -> list[Hashable]:
        """Give the clusters of these columns' methods that the formula does not allow for."""
        named = (self.methods[name].inputs().get("groups") for name in names)
        return [name for name in named if name is not None and name not in self.covariates]

    @cached_property
    def _is_binary(self) -> bool:
        return all(self.table.columns[name].kind == "binary" for name in self.outcomes)

    @cached_property
    def _asked(self) -> bool:
        if self.analysis.compatible == "auto":
            if self._family == "cox":
                # Even with plain terms, the hazard as a predictor is only an approximation.
                return True
            return any(set(columns) & set(self._incomplete) for columns in self._curved.values())
        return bool(self.analysis.compatible)

    @cached_property
    def compatible(self) -> list[Hashable]:
        """The columns that are drawn compatibly."""
        if not self._asked or self._obstacle:
            return []
        gaps = (n for n in self._incomplete if self.table.missing[n][self.analysed].any())
        return [name for name in gaps if not self._why_not(name)]

    @cached_property
    def outcome_echoes(self) -> list[Hashable]:
        """The outcome's columns, with those derived from them or that repeat them (wage, lwage)."""
        table, derived = self.table, self.settings.derived
        own = ancestors(self.outcomes, derived) - set(self.covariates) | set(self.outcomes)
        others = [n for n in table.in_use if n not in own and n not in self.covariates]
        values = sample_rows(table, [*own, *others])
        copies = curves(values, range(len(own)), explained=0.985)[:, len(own) :]
        echoes = [*own, *(others[j] for j in np.flatnonzero(copies.any(axis=0)))]
        return [*echoes, *descendants(echoes, derived)]

    def added_terms(self, name: Hashable) -> Predictors | None:
        """Give the terms that a column's ordinary model needs besides its main effects.

        The outcome needs the formula's curves. The covariates of a Cox model need the cumulative
        hazard, in which their log odds or mean is nearly linear (White and Royston 2009).
        """
        codes, names = self._arguments
        terms = []
        if name in self.outcomes and self.analysis.compatible is not False:
            terms = [term for term, columns in self._curved.items() if name not in columns]
            if terms and not self._is_rowwise:
                return None
        elif self._family == "cox" and name not in self.outcomes:
            terms = [f"_hazard({codes['y']}, {codes['status']})"]
        formula = " + ".join(terms)
        columns = tuple(self._columns(factor_codes(formula))) if terms else ()
        usable = columns and all(other in self.table.in_use for other in columns)
        return Predictors(columns, formula, names, lenient=True) if usable else None

    def outcome(self, designs: Designs) -> Outcome:
        """Describe the outcome model. `designs` are those of a state with every cell filled."""
        table, (codes, names) = self.table, self._arguments
        gaps = [table.missing.get(name, np.zeros(table.n_rows, bool)) for name in self.outcomes]
        known = self.analysed & ~np.all(gaps, axis=0) if gaps else self.analysed
        codes = dict(codes)
        if "exposure" in codes:
            codes["offset"] = f"{codes.get('offset', 0)} + _log({codes.pop('exposure')})"
        response: dict[str, Floats | Predictors] = {}
        for key, code in codes.items():
            columns = tuple(self._columns([code]))
            if key == "strata" and columns:
                response[key] = pd.factorize(designs.state.values[columns[0]])[0].astype(float)
                continue
            formula = f"0 + {code}" if key == "y" else f"0 + I(1.0 * ({code}))"
            terms = Predictors(columns, formula, names, raw=True, lenient=True)
            moves = any((table.missing[n] & known).any() for n in columns if n in table.missing)
            values = designs[terms].matrix(np.arange(table.n_rows))
            # Of two levels, a GLM models the first; other models take a boolean for 0 or 1.
            flip = values.shape[1] == 2 and not isinstance(self._family, families.Family)
            response[key] = terms if moves else values[:, int(flip)]
        rows = np.flatnonzero(known & table.learn)
        family, size, y = self._family, len(rows), response["y"]
        if isinstance(y, np.ndarray) and family != "cox" and len(np.unique(y[rows])) == 2:
            high = y == y[rows].max()
            size = 4 * min(high[rows].sum(), (~high[rows]).sum())
            if family == "linear":  # Two values have no density, but their log odds are smooth.
                family, response = families.Binomial(), {"y": high.astype(float)}
        complete = ~np.any([table.missing[name] for name in self._incomplete], axis=0)
        named = self._clusters(self.compatible) if family == "linear" else []
        clusters = table.cluster_codes(named[0]) if named else None
        covariates = tuple(self.covariates)
        return Outcome(
            self.analysis, family, response, known, rows, complete, size, covariates, clusters
        )

    def notes(self) -> Iterator[str]:
        """Yield what a summary must say of compatibility."""
        if self.compatible:
            listed = ", ".join(map(str, self.compatible))
            where = "" if self.analysed.all() else f" in {self.analysis.condition or 'a subset'}"
            yield f"Imputed compatibly with the model {self.analysis.formula}{where}: {listed}."
        if not self._asked:
            return
        for name in self._incomplete:
            if reason := self._obstacle or self._why_not(name):
                yield f"{name} was not imputed compatibly: {reason}."


def proposing(method: Method, n_rows: int) -> Method:
    """Give a method whose candidates vary: five donors would leave little to pick from."""
    donors = getattr(method, "k_pmm", None)
    if donors is None:
        return method
    return replace(method, k_pmm=max(donors, min(100, n_rows // 6)))  # type: ignore[call-arg]
