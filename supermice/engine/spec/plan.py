"""The frozen, validated description of what a chain does."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from supermice.arrays import Bools, Floats, Ints
from supermice.columns import Labels
from supermice.engine.record import PLAN_FIELDS, as_frame
from supermice.engine.spec.settings import Composition, Imputer, Settings
from supermice.engine.spec.table import Table
from supermice.engine.substantive import Substantive
from supermice.exceptions import unknown
from supermice.formula import Expression, Namespace
from supermice.methods.base import Method
from supermice.methods.registry import name_of
from supermice.methods.scales import Scale


@dataclass(frozen=True, eq=False)
class Predictors:
    """The right-hand side of an imputation model.

    Attributes
    ----------
    columns : tuple
        The columns it reads. Without a formula, these are its main effects.
    formula : str, optional
        A patsy right-hand side, whose terms in the columns `without` are left out.
    raw : bool
        Keep the units and the intercept, as a statsmodels model expects.
    lenient : bool
        Take a term that is not finite as 0. The user did not ask for it, so it must not fail.
    added : Predictors, optional
        Terms that follow the main effects.
    scales : mapping
        The main effects that enter on another scale than their own.
    analyzed : frozenset
        The columns that the analysis uses.
    """

    columns: tuple[Hashable, ...]
    formula: str | None = None
    names: Namespace | None = None
    without: tuple[Hashable, ...] = ()
    raw: bool = False
    lenient: bool = False
    added: "Predictors | None" = None
    scales: Mapping[Hashable, Scale] = field(default_factory=dict)
    analyzed: frozenset[Hashable] = frozenset()


@dataclass(frozen=True, eq=False)
class Part:
    """Missing rows of one column that share an imputation model.

    Most columns have one part. There are more where a predictor is left out of the model for the
    rows in which it is missing too.
    """

    rows: Ints
    donors: Ints
    predictors: Predictors
    method: Method


@dataclass(frozen=True, eq=False)
class Skip:
    """Rows in which a follow-up answer shows whether its condition holds."""

    condition: Expression
    known: Bools
    holds: Bools


@dataclass(frozen=True, eq=False)
class Step:
    """The update of one column.

    Attributes
    ----------
    rows : array of int
        The missing rows.
    method : Method
        As it was asked for. Each part holds it adapted to its rows and predictors.
    inputs : mapping
        The other columns or formulas that the method takes as keywords.
    otherwise : float
        The number or code of rows in which ``imputer.where`` is false.
    derived, compositions : tuple
        What to bring up to date after the draw, in order.
    auxiliaries : Predictors, optional
        Only in a compatible step, whose parts model the column without the outcome: the columns
        that enter the outcome model though they are not in the analysis.
    """

    name: Hashable
    rows: Ints
    method: Method
    imputer: Imputer
    parts: tuple[Part, ...]
    inputs: Mapping[str, Hashable | list[Hashable] | Predictors]
    otherwise: float
    skips: tuple[Skip, ...]
    derived: tuple[Hashable, ...]
    compositions: tuple[Composition, ...]
    auxiliaries: Predictors | None = None

    @property
    def main(self) -> Part:
        """The part with the most rows."""
        return self.parts[0]

    @property
    def predictors(self) -> list[Hashable]:
        """The columns that any part uses."""
        return list(dict.fromkeys(name for p in self.parts for name in p.predictors.columns))


@dataclass(frozen=True, eq=False)
class Outcome:
    """The outcome model of compatible steps.

    Attributes
    ----------
    family : "linear", "cox" or a GLM family
    response : mapping
        The outcome and the model's other row-wise arguments: values, or terms where these change.
    known, rows
        Where the outcome is observed, and the positions of such rows that may be learnt from.
    complete : array of bool
        Where every covariate is observed.
    size : int
        About how many continuous outcomes would hold as much information as those rows.
    clusters : ndarray, optional
        The codes of clusters that get a random intercept.
    """

    analysis: Substantive
    family: Any
    response: Mapping[str, Floats | Predictors]
    known: Bools
    rows: Ints
    complete: Bools
    size: int
    covariates: tuple[Hashable, ...]
    clusters: Floats | None


class Cache(dict[Any, Any]):
    """What one process has compiled from a plan. It is left behind when the plan is pickled."""

    def __reduce__(self) -> tuple[Any, ...]:
        return Cache, ()


@dataclass(frozen=True, eq=False)
class Plan:
    """What will be imputed, how and from what. Print it, or take `to_frame`.

    Attributes
    ----------
    steps : tuple
        The column updates of one cycle, in order.
    one_pass : bool
        True if no update depends on a later one, so that a single cycle is exact.
    remarks : mapping
        By column, what was decided without being asked for, and why.
    notes : list of str
        What a summary must say of the plan.
    opening : tuple
        Where some steps are compatible, the ordinary cycles that give them their start.
    """

    table: Table
    names: tuple[Hashable, ...]
    steps: tuple[Step, ...]
    settings: Settings
    analysis: Substantive | None
    scaling: Mapping[tuple[Hashable, Scale], tuple[Floats, Floats]]
    one_pass: bool
    remarks: Mapping[Hashable, list[str]]
    notes: list[str]
    outcome: Outcome | None = None
    opening: tuple[tuple[Step, ...], ...] = ()
    cache: Cache = field(default_factory=Cache)

    @property
    def derived(self) -> Mapping[Hashable, Expression]:
        """The expression of each derived column, after those that it reads."""
        return self.settings.derived

    def cycle(self, number: int) -> tuple[Step, ...]:
        """Give the steps of a cycle, counted from 0."""
        return self.opening[number] if number < len(self.opening) else self.steps

    @property
    def methods(self) -> dict[Hashable, str]:
        """The method's name for each column that is filled in, in the frame's order."""
        names = {step.name: name_of(step.main.method) for step in self.steps}
        names |= {name: "derived" for name in self.derived if name in self.table.missing}
        return {name: names[name] for name in self.names if name in names}

    def step(self, name: Hashable) -> Step:
        """Give the update of a column."""
        steps = {step.name: step for step in self.steps}
        if name not in steps:
            raise unknown("imputed column", name, steps)
        return steps[name]

    def rows(self) -> list[tuple[Hashable, str, int, str, str, str]]:
        """Give the rows of `to_frame` as plain values."""
        table, methods = self.table, self.methods
        steps = {step.name: step for step in self.steps}
        rows = []
        for name in self.names:
            if name in table.set_aside:
                rows.append((name, "", 0, "", "", f"set aside: {table.set_aside[name]}"))
                continue
            column = table.columns[name]
            kind = str(column.kind)
            if isinstance(column, Labels) and kind != "binary":
                kind += f" ({len(column.levels)})"
            predictors = self.derived[name].code if name in self.derived else ""
            if name in steps:
                step = steps[name]
                predictors = step.imputer.formula or ", ".join(map(str, step.predictors))
            missing = int(table.missing[name].sum()) if name in table.missing else 0
            remarks = "; ".join(self.remarks.get(name, ()))
            rows.append((name, kind, missing, methods.get(name, ""), predictors, remarks))
        return rows

    def to_frame(self) -> pd.DataFrame:
        """Give each column's kind, missing count, method, predictors and remarks."""
        return as_frame(self.rows(), PLAN_FIELDS).set_index("column")

    def __repr__(self) -> str:
        return describe(self.to_frame(), [step.name for step in self.steps], self.one_pass)

    def _repr_html_(self) -> str:
        return str(self.to_frame().to_html())


def describe(frame: pd.DataFrame, order: list[Hashable], one_pass: bool) -> str:
    """Lay out the table of a plan as text."""
    width = max(len("column"), *(len(str(name)) for name in frame.index))
    method_width = max(len("method"), *(len(method) for method in frame["method"]))

    def line(name: object, kind: str, missing: object, method: str, rest: str) -> str:
        return f"{name!s:<{width}}  {kind:<13} {missing!s:>7}  {method:<{method_width}}  {rest}"

    lines = [line("column", "kind", "missing", "method", "predictors")]
    for name, kind, missing, method, predictors, _ in frame.itertuples():
        lines.append(line(name, kind or "set aside", missing if kind else "", method, predictors))
    lines.append("")
    if order:
        passes = " One pass is exact." if one_pass else ""
        lines.append(f"Order: {', '.join(map(str, order))}.{passes}")
    lines += [f"{name}: {remarks}." for name, remarks in frame["remarks"].items() if remarks]
    return "\n".join(text.rstrip() for text in lines).rstrip()
