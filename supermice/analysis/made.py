"""The columns that a function makes, written as expressions in the data's own."""

import re
from collections.abc import Mapping

import numpy as np
import pandas as pd

from supermice.columns import read_column
from supermice.engine.plan.ruling import rule_column
from supermice.formula import quote
from supermice.rules.definitions import Bands, Definition, SmoothDefinition
from supermice.rules.search import RuleSearch
from supermice.rules.variables import RuleColumn

_MADE = "made by the function: "


def expressions_of(made: pd.DataFrame, sources: pd.DataFrame) -> dict[str, str]:
    """Find those of the `made` columns that are a curve, a sum, a product or a flag of `sources`.

    The two frames have the same rows.
    """
    own, given = _variables(made.add_prefix(_MADE)), _variables(sources)
    search = RuleSearch([*given, *own], [v.name for v in own], [v.name for v in given], (), ())
    if own and given:
        search.find_definitions([])
    found: dict[str, str] = {}
    for name, rule in search.definitions.items():
        if code := _code(rule):
            found[str(name)] = code
    for _ in found:  # One may be made of another.
        for name, code in found.items():
            for other in found:
                code = code.replace(quote(other), f"({found[other]})")
            found[name] = code
    return {n.removeprefix(_MADE): code for n, code in found.items() if _MADE not in code}


def _variables(frame: pd.DataFrame) -> list[RuleColumn]:
    numbers = (own for _, own in frame.items() if own.dtype.kind in "fiub" and own.nunique() > 1)
    everyone = np.ones(len(frame), dtype=bool)
    return [rule_column(*read_column(own), everyone) for own in numbers]


def _code(rule: Definition) -> str | None:
    if isinstance(rule, Bands) and len(rule.cuts) == 1 and not rule.sources[0].is_labels:
        values = rule.sources[0].values
        below, above = values[values < rule.cuts[0]].max(), values[values >= rule.cuts[0]].min()
        rounded = (round((below + above) / 2, places) + 0.0 for places in range(-9, 16))
        cut = next((own for own in rounded if below <= own < above), below)
        return f"1 * ({quote(rule.columns[1])} > {cut})"
    return rule.code if isinstance(rule, SmoothDefinition) else None


def written_in(term: str, expressions: Mapping[str, str]) -> str:
    """Put its expression in the place of each made column in a term."""
    return re.sub(
        r"""(?<![\w.'"])\w+(?![\w('"])""",
        lambda word: f"I({expressions[word[0]]})" if word[0] in expressions else word[0],
        term,
    )
