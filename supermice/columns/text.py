"""Tell labels from identifiers, and from numbers, dates and gaps that were read as text."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Hashable, Iterable
from numbers import Real

import pandas as pd

from supermice.columns.numbers import FEW_DATES
from supermice.exceptions import DataError

_NUMBER = re.compile(
    r"[<>(]?\s*[-+\u2212]?\s*[$€£¥]?\s*-?[.,]?\d[\d.,'\s]*(e[-+]?\d+)?\s*[%$€£¥)]?", re.IGNORECASE
)
_DATE = re.compile(r"\d{1,4}[-/.]\d{1,2}[-/.]\d{1,4}([ T]\d.*)?")
#: A letter before digits, as in "c168", makes a code of them and not a faulty number.
_CODE = re.compile(r"[A-Za-z]\d[\d.]*")
_GAPS = {"", ".", "..", "?", "-", "--", "na", "n/a", "n.a.", "#n/a", "<na>", "nan", "nat", "null"}
_GAPS |= {"missing", ".a", ".b", ".c", ".d", "-9", "-99", "-999"}
_NO_ANSWER = re.compile(r"refus|know|answer|miss|applic|^(dk|nk|nr|nd|[a-z])$")
_FEW_LABELS = 15
_AS_LABELS = 'To keep the values as they are, give the column the dtype "category".'


def _show(values: Iterable[object], most: int = 6) -> str:
    listed = [repr(value) for value in values]
    more = f" and {len(listed) - most} more" if len(listed) > most else ""
    return ", ".join(listed[:most]) + more


def _plain(value: object) -> str:
    return " ".join(unicodedata.normalize("NFKC", str(value)).casefold().split())


def is_identifier(counts: pd.Series) -> bool:
    """Say whether most rows hold a value that no other row has."""
    return len(counts) > 5 and (counts == 1).sum() > counts.sum() / 2


def check_text(name: Hashable, counts: pd.Series) -> None:
    """Refuse a text column that is not plainly labels or identifiers.

    `counts` holds the number of rows with each distinct value.
    """
    values = list(counts.index)
    _refuse_numbers(name, values, all_distinct=counts.max() == 1)
    if is_identifier(counts):
        return
    spellings = defaultdict(list)
    for value in values:
        spellings[re.sub(r"(?<=[^\W\d]{2})\.$", "", _plain(value))].append(value)
    clashes = [value for group in spellings.values() if len(group) > 1 for value in group]
    gaps = [value for plain in spellings if plain in _GAPS for value in spellings[plain]]
    faults = []
    if clashes:
        faults.append(
            f"spellings that differ only in case, spacing or a full stop: {_show(clashes, 12)}"
        )
    if gaps:
        faults.append(f"text that may stand for a missing value: {_show(gaps)}")
    if faults:
        raise DataError(
            f"Column {name!r} has {'; and '.join(faults)}. Use one spelling for each label and "
            f"NaN for a missing value. {_AS_LABELS}"
        )
    if len(values) > FEW_DATES and all(_DATE.fullmatch(plain) for plain in spellings):
        raise DataError(
            f"Column {name!r} holds dates as text: {_show(values, 3)}. Convert it with "
            f"pandas.to_datetime. {_AS_LABELS}"
        )


def check_categories(name: Hashable, levels: list[object]) -> None:
    """Refuse numbers of which only some have labels, as Stata's and SPSS's files give them."""
    labels = [level for level in levels if isinstance(level, str)]
    if labels and sum(isinstance(level, Real) for level in levels) > max(len(labels), 2):
        raise DataError(
            f"Column {name!r} has numbers as categories, among the labels {_show(labels)}. Read "
            "the file with convert_categoricals=False to get the numbers, and replace any code "
            "for a missing value with NaN. If they are categories, make them all text."
        )


def _is_label(value: object) -> bool:
    """Say whether text among a few numbers is a level of its own, such as "5+" or "rotary"."""
    text = _plain(value)
    is_number = _NUMBER.fullmatch(text) and text[0] not in "<>"
    return not (is_number or text in _GAPS or _NO_ANSWER.search(text))


def are_numbers(values: Iterable[object]) -> bool:
    """Say whether most of some distinct values are written as numbers."""
    texts = [str(value).strip() for value in values]
    numbers = [bool(_NUMBER.fullmatch(text)) and not _DATE.fullmatch(text) for text in texts]
    return len(texts) > 2 and sum(numbers) > len(texts) / 2


def _refuse_numbers(name: Hashable, values: list[object], all_distinct: bool) -> None:
    if not are_numbers(values):
        return
    if all_distinct and all(isinstance(v, str) and v.isdigit() for v in values):
        return  # serial numbers
    unread = pd.to_numeric(pd.Series([str(v).strip() for v in values]), errors="coerce").isna()
    offending = [value for value, bad in zip(values, unread, strict=True) if bad]
    if offending and len(values) <= _FEW_LABELS and all(map(_is_label, offending)):
        return
    if offending and all(_CODE.fullmatch(str(value)) for value in offending):
        return
    shown = _show(offending or (value for value in values if isinstance(value, str)))
    cause = f"text that is not a number: {shown}" if offending else f"numbers as text: {shown}"
    raise DataError(
        f"Column {name!r} looks numeric but has {cause}. Convert it with pandas.to_numeric, or "
        f"read the file with decimal=, thousands= or na_values=. {_AS_LABELS}"
    )
