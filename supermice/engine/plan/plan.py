"""The frozen, validated description of what the chains do."""

import textwrap
from collections.abc import Hashable, Mapping
from dataclasses import dataclass

import pandas as pd

from supermice.engine.plan.grouping import Grouping
from supermice.engine.plan.ruling import AppliedRules
from supermice.engine.record import ColumnRecord, Notice, Topic
from supermice.engine.record.record import plan_table
from supermice.engine.sampler.chain import Transition
from supermice.engine.sampler.updates import Update
from supermice.engine.spec.settings import Settings
from supermice.engine.spec.steps import Step
from supermice.engine.spec.table import Table
from supermice.exceptions import unknown
from supermice.models import ModelSpec
from supermice.rules.base import Rule
from supermice.survey import Survey

_WIDTH, _NAME_WIDTH, _FEW_PREDICTORS = 100, 30, 12


def _wrapped(text: str, indent: int) -> str:
    return textwrap.fill(text, _WIDTH, subsequent_indent=" " * indent, break_on_hyphens=False)


@dataclass(frozen=True, eq=False)
class Plan:
    """What will be imputed, how and from what. Print it, or take `to_frame`.

    Attributes
    ----------
    analyses : tuple of ModelSpec
        Those that it was made for.
    one_pass : bool
        True if no update depends on a later one, so that a single cycle is exact.
    columns : mapping
        The `ColumnRecord` of each column of the frame.
    notices : tuple of Notice
        What a summary must say of the plan.

    Examples
    --------
    >>> from supermice import MICEData, example_data
    >>> data = MICEData(example_data(), rng=1)
    >>> data.plan.rules
    []
    """

    transition: Transition
    settings: Settings
    analyses: tuple[ModelSpec, ...]
    one_pass: bool
    columns: Mapping[Hashable, ColumnRecord]
    notices: tuple[Notice, ...]
    ruling: AppliedRules
    grouping: Grouping | None

    @property
    def table(self) -> Table:
        """The frame, read as the plan needs it."""
        return self.transition.table

    @property
    def rules(self) -> list[Rule]:
        """What every observed row obeys, and so every imputed one. Each prints as a line."""
        return list(self.ruling.rules)

    @property
    def groups(self) -> tuple[Hashable, ...]:
        """The columns that name the whole frame's groups, as they were stated or found."""
        return self.grouping.names if self.grouping else ()

    @property
    def time(self) -> Hashable | None:
        """The column that orders each unit's rows, as it was stated or found."""
        return self.grouping.time if self.grouping else None

    @property
    def survey(self) -> Survey | None:
        """The design of the settings, or else of an analysis."""
        return self.settings.with_survey_of(self.analyses).survey

    @property
    def steps(self) -> tuple[Step, ...]:
        """What is drawn in one cycle, in the visit sequence."""
        return tuple(update.step for update in self.transition.updates)

    @property
    def methods(self) -> dict[Hashable, str]:
        """The method's name for each column that is filled in, in the frame's order."""
        return {name: own.method for name, own in self.columns.items() if own.method}

    def _update_of(self, name: Hashable) -> Update:
        """Give the update of a column."""
        updates = {update.step.name: update for update in self.transition.updates}
        if name not in updates:
            raise unknown("imputed column", name, updates)
        return updates[name]

    def _step_of(self, name: Hashable) -> Step:
        """Give what is drawn for a column."""
        return self._update_of(name).step

    def to_frame(self) -> pd.DataFrame:
        """Give each column's kind, missing count, method, scale, predictors and remarks.

        Returns
        -------
        DataFrame

        Examples
        --------
        >>> from supermice import MICEData, example_data
        >>> data = MICEData(example_data(), rng=1)
        >>> data.plan.to_frame().loc["job", "kind"]
        'nominal (3)'
        """
        return plan_table(self.columns)

    def __repr__(self) -> str:
        frame = self.to_frame()
        width = max(len("column"), *(min(len(str(name)), _NAME_WIDTH) for name in frame.index))
        method_width = max(len("method"), *(len(method) for method in frame["method"]))

        def line(name: object, kind: str, missing: object, method: str, rest: str) -> str:
            head = f"{name!s:<{width}}  {kind:<13} {missing!s:>7}  {method:<{method_width}}  "
            return _wrapped(head + rest, width + method_width + 27)

        # A scale other than the identity is among the remarks, with its reason.
        lines = [line("column", "kind", "missing", "method", "predictors")]
        for name, kind, missing, method, *_ in frame.itertuples():
            cells = kind or "set aside", missing if kind else "", method
            lines.append(line(name, *cells, self._predictors_of(name)))
        table, lines = lines, []
        if self.steps:
            passes = " One pass is exact." if self.one_pass else ""
            lines.append(f"Order: {', '.join(str(step.name) for step in self.steps)}.{passes}")
        lines += [
            str(n) for n in self.notices if n.topic in (Topic.GROUPED, Topic.PANEL, Topic.SERIES)
        ]
        lines += [f"Rule: {rule}." for rule in self.rules]
        lines += [f"{name}: {remarks}." for name, remarks in frame["remarks"].items() if remarks]
        return "\n".join([*table, "", *(_wrapped(text, 4) for text in lines)]).rstrip()

    def _predictors_of(self, name: Hashable) -> str:
        """List a column's predictors, or those that it lacks if that is shorter."""
        own = self.columns[name]
        others = (n for n, other in self.columns.items() if other.kind and n != name)
        lacking = [str(n) for n in others if n not in own.predictors]
        if own.formula or len(own.predictors) <= max(len(lacking), _FEW_PREDICTORS):
            return own.predictor_text
        return f"all others but {', '.join(lacking)}" if lacking else "all others"

    def _repr_html_(self) -> str:
        return str(self.to_frame().to_html())
