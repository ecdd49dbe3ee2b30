"""The record of a version 1 file, as today's.

Version 1 kept each column's predictors and remarks as text. The phrases below are those that
supermice 0.1.0 wrote, and so they never change. Every text prints again exactly as it was saved.
"""

from collections.abc import Hashable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from supermice.engine.record import ColumnRecord, ModeledTerm, Notice, Record, Topic
from supermice.exceptions import SettingError
from supermice.formula import Formula, columns_in, split


def record_of_version_1(old: Mapping[str, Any]) -> Record:
    """Give the record that the fields of a version 1 file describe."""
    names = [row[0] for row in old["plan"]]
    columns = {row[0]: _column(row, old["options"].get(row[0], ""), names) for row in old["plan"]}
    if old["compatible"]:
        outcome, right = (Formula(side, names) for side in split(old["compatible_with"], "~"))
        terms = tuple(ModeledTerm.of(outcome.columns, term.codes, {}) for term in right.terms)
        # The file does not name a Cox model's status, nor the columns that repeat the outcome.
        usable = [n for n, own in columns.items() if own.kind and not own.has(Topic.EXCLUDED)]
        given = dict.fromkeys([*usable, *outcome.columns, *right.columns])
        for name in old["compatible"]:
            others = tuple(other for other in given if other != name)
            columns[name] = replace(
                columns[name], conditioned_on=others, terms=terms, compatible=True
            )
    unchanged = ("learners", "events", "traced", "traces", "one_pass", "seeds", "version")
    notices = tuple(Notice(Topic.TEXT, text=note) for note in old["notes"])
    return Record(old["methods"], columns, notices, **{key: old[key] for key in unchanged})


def _column(row: tuple[Any, ...], options: str, names: Sequence[Hashable]) -> ColumnRecord:
    name, kind, missing, method, text, said = row
    kind, _, levels = kind.partition(" (")
    listed = None if method == "derived" else _listed(text, names)
    predictors, terms = (_read(name, text, names)) if listed is None else (listed, ())
    by: tuple[Hashable, ...] = ()
    groups, given, remarks = by, list(predictors), []
    for remark in filter(None, said.split("; ")):
        remarks.append(_notice(remark))
        if (rest := _after("imputed within groups of ", remark)) is not None:
            by = _listed(rest, names) or ()
        elif (rest := _after("clustered by ", remark)) is not None:
            groups = _listed(rest, names) or ()
        elif (rest := _after("imputed where ", remark)) is not None:
            given += _read(name, rest.rpartition(", otherwise ")[0], names)[0]
        elif (rest := _after("drawn without ", remark)) is not None:
            given += _listed(rest.removesuffix(" in rows where that is missing too"), names) or ()
        elif (rest := _after("not predicted by its follow-up ", remark)) is not None:
            given += _listed(rest, names) or ()
        elif (rest := _after("also predicted by ", remark)) not in (None, "the cumulative hazard"):
            terms += _read(name, rest or "", names)[1]
    return ColumnRecord(
        kind,
        int(levels.rstrip(")") or 2 * (kind == "binary")),
        missing,
        method,
        options,
        formula=text if listed is None else "",
        predictors=predictors,
        conditioned_on=tuple(dict.fromkeys([*given, *by, *groups])),
        by=by,
        groups=groups,
        terms=() if method == "derived" else terms,
        remarks=tuple(remarks),
    )


def _notice(remark: str) -> Notice:
    if (delta := _after("shifted by delta=", remark)) is not None:
        return Notice(Topic.DELTA, delta=delta)
    topics = {
        "constant, so not a predictor": Topic.CONSTANT,
        "excluded as a predictor": Topic.EXCLUDED,
    }
    return Notice(topics[remark]) if remark in topics else Notice(Topic.TEXT, text=remark)


def _after(start: str, text: str) -> str | None:
    return text.removeprefix(start) if text.startswith(start) else None


def _listed(text: str, names: Sequence[Hashable]) -> tuple[Hashable, ...] | None:
    """Read names that were joined by commas, and may hold commas. None if it is no such list."""
    known, found, pieces = {str(name): name for name in names}, [], text.split(", ") if text else []
    while pieces:
        ends = (end for end in range(len(pieces), 0, -1) if ", ".join(pieces[:end]) in known)
        if (end := next(ends, None)) is None:
            return None
        found.append(known[", ".join(pieces[:end])])
        pieces = pieces[end:]
    return tuple(found)


def _read(
    name: Hashable, text: str, names: Sequence[Hashable]
) -> tuple[tuple[Hashable, ...], tuple[ModeledTerm, ...]]:
    """Give the columns and terms of a formula for `name`, or the columns of an expression."""
    with suppress(SettingError):
        formula = Formula(text, names)
        return formula.columns, tuple(
            ModeledTerm.of([name], term.codes, {}) for term in formula.terms
        )
    with suppress(SettingError):
        return tuple(columns_in([text], names)), ()
    return (), ()
