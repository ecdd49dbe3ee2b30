"""The wide form: a column for each set's values, as in Stata's wide style or plausible values."""

import re
from collections.abc import Hashable, Mapping, Sequence

import pandas as pd

from supermice.engine.spec.table import check_frame
from supermice.exceptions import DataError, unknown
from supermice.imputations.long import STATA_FLAG, with_original
from supermice.imputations.store import Store, aligned, store_frames

Columns = Mapping[Hashable, Sequence[Hashable] | str] | None
#: Stata's ``_1_x`` and PISA's ``PV1MATH``.
_USUAL = re.compile(r"(?:_(\d+)_|PV(\d+)_?)(.+)", re.IGNORECASE)


def _numbered(frame: pd.DataFrame, template: str) -> list[Hashable]:
    pattern = re.compile(r"(\d+)".join(map(re.escape, template.split("{}", 1))))
    matches = ((pattern.fullmatch(str(name)), name) for name in frame.columns if "{}" in template)
    return [name for _, name in sorted((int(match[1]), name) for match, name in matches if match)]


def _usual(frame: pd.DataFrame) -> dict[Hashable, Sequence[Hashable]]:
    found: dict[Hashable, dict[int, Hashable]] = {}
    for name in frame.columns:
        if match := _USUAL.fullmatch(str(name)):
            found.setdefault(match[3], {})[int(match[1] or match[2])] = name
    return {name: [own[number] for number in sorted(own)] for name, own in found.items()}


def from_wide(frame: pd.DataFrame, columns: Columns) -> tuple[Store, bool]:
    """Split a wide frame into its sets, and say whether it held the incomplete data."""
    check_frame(frame)
    listed = {
        name: _numbered(frame, own) if isinstance(own, str) else list(own)
        for name, own in (_usual(frame) if columns is None else columns).items()
    }
    counts = {name: len(own) for name, own in listed.items()}
    if len(set(counts.values())) != 1 or not all(counts.values()):
        raise DataError(
            f"Each variable needs a column for each set, and those found are {counts}. Name them "
            'as in columns={"math": "PV{}MATH"}, or in a list.'
        )
    taken = [name for own in listed.values() for name in own]
    for name in set(taken) - set(frame.columns):
        raise unknown("column", name, frame.columns)
    rest, frames = frame.drop(columns=[*taken, STATA_FLAG], errors="ignore"), []
    for sources in zip(*listed.values(), strict=True):
        frames.append(rest.copy())
        for name, source in zip(listed, sources, strict=True):
            frames[-1][name] = frame[source]
    if listed.keys() <= set(rest.columns):
        return with_original(rest, frames), True
    return store_frames(aligned(frames), None), False
