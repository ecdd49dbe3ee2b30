"""One side of a formula, before and after it meets data."""

from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from importlib import import_module
from typing import Any, Literal, NamedTuple

import patsy

from supermice.exceptions import unknown
from supermice.formula import patsy_engine
from supermice.formula.design import Design
from supermice.formula.factors import Samples
from supermice.formula.names import Namespace, check_known
from supermice.formula.parsing import column_of, columns_in
from supermice.formula.rows import Rows

#: statsmodels has two engines. linearmodels uses formulaic, and orders the terms in its own way.
Engine = Literal["patsy", "formulaic", "linearmodels"]


def _module(engine: Engine) -> Any:
    if engine == "patsy":
        return patsy_engine
    return import_module("supermice.formula.formulaic_engine")


class Term(NamedTuple):
    """A term's name, its factors as Python expressions, and the columns that they read."""

    name: str
    codes: tuple[str, ...]
    columns: tuple[Hashable, ...]


@dataclass(frozen=True, eq=False)
class Formula:
    """The terms on one side of a formula.

    Attributes
    ----------
    text : str
        As on the right of a tilde, so it has an intercept unless it says ``0 +``.
    variables : sequence
        The names that are columns.
    names : Namespace
        The caller's names that it uses.
    engine : {"patsy", "formulaic", "linearmodels"}
    """

    text: str
    variables: Sequence[Hashable]
    names: Namespace = field(default_factory=Namespace)
    engine: Engine = "patsy"

    @cached_property
    def terms(self) -> tuple[Term, ...]:
        """The terms other than the intercept."""
        return tuple(
            Term(name, tuple(codes), tuple(columns_in(codes, self.variables)))
            for name, codes in _module(self.engine).read_terms(self.text).items()
        )

    @cached_property
    def codes(self) -> tuple[str, ...]:
        """The Python expressions of all the terms."""
        return tuple(dict.fromkeys(code for term in self.terms for code in term.codes))

    @cached_property
    def columns(self) -> tuple[Hashable, ...]:
        """The columns that it reads, in order of appearance."""
        return tuple(columns_in(self.codes, self.variables))

    def check_names(self) -> None:
        """Refuse a name that is no column, and neither the caller's nor the engine's."""
        supplied = _module(self.engine).SUPPLIED
        check_known(list(self.codes), self.variables, self.names, "column in the formula", supplied)

    @property
    def is_bare(self) -> bool:
        """Whether each term is a column, or the levels of one."""
        return all(len(t.codes) == 1 and column_of(t.codes[0]) in t.columns for t in self.terms)

    def compile(
        self,
        data: Rows,
        samples: Samples | None = None,
        *,
        booleans_as_numbers: bool = False,
        within: Rows | None = None,
    ) -> Design:
        """Fix the levels, contrasts, knots and centers.

        Parameters
        ----------
        data : DataFrame or mapping
            The rows from which the levels come.
        samples : callable, optional
            Takes a factor's columns and gives the sets of rows from which its knots and centers
            come. By default they come from `data`.
        booleans_as_numbers : bool
            Whether patsy is to take a boolean as 0 or 1, as formulaic does, and not as two levels.
        within : DataFrame or mapping, optional
            B-splines level off beyond the range of these rows. Otherwise such values are refused.
        """
        option = booleans_as_numbers if self.engine == "patsy" else self.engine == "formulaic"
        samples = samples or (lambda _: [data])
        return _module(self.engine).compile_design(
            self.text, self.names, self.variables, data, samples, option, within
        )


def read_design(info: Any, variables: Sequence[Hashable]) -> Design:
    """Give the design of a model that was made elsewhere, from its ``data.model_spec``."""
    engine: Engine = "patsy" if isinstance(info, patsy.DesignInfo) else "formulaic"
    return _module(engine).read_design(info, variables)


def drop_terms(design: Design, names: Collection[str]) -> Design:
    """Remove terms from a design and from its ``info``. The others stay coded as they were."""
    known = [term.name for term in design.terms]
    for name in set(names) - {*known, "Intercept"}:
        raise unknown("term to drop", name, known)
    pairs = zip(design.terms, design.info.terms, strict=True)
    kept = {ours: theirs for ours, theirs in pairs if ours.name not in names}
    if len(kept) == len(known):
        return design
    options = {} if isinstance(design.info, patsy.DesignInfo) else {"ordering": "none"}
    return Design(tuple(kept), design.info.subset(list(kept.values()), **options))
