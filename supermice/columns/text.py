"""Tell labels from identifiers, and from numbers, dates and gaps that were read as text."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Hashable, Iterable
from numbers import Real

import pandas as pd

from supermice.columns.numbers import FEW_DATES, looks_like_date
from supermice.columns.sentinels import WRITTEN_CODES
from supermice.exceptions import DataError, in_words

_NUMBER = re.compile(
    r"[<>(]?\s*[-+\u2212]?\s*[$€£¥]?\s*-?[.,]?\d([\d.'\s]|,(?!\s))*(e[-+]?\d+)?\s*[%$€£¥)]?",
    re.IGNORECASE,
)
#: Digits that are plainly a code and no faulty number: "c168", "98115-4820", or "01001".
_CODE = re.compile(r"[A-Za-z]\d[\d.]*|\d{5}-\d{4}")
_PADDED = re.compile(r"0\d[\d.]*")
_GAPS = {"", ".", "..", "?", "-", "--", "na", "n/a", "n.a.", "#n/a", "<na>", "nan", "nat", "null"}
_GAPS |= {"missing", ".a", ".b", ".c", ".d", *WRITTEN_CODES}
_NO_ANSWER = re.compile(r"refus|know|answer|miss|applic|^(dk|nk|nr|nd|[dmnrux])$")
_FEW_LABELS = 15
_AS_LABELS = 'To keep the values as they are, give the column the dtype "category".'


def _show(values: Iterable[object], most: int = 6) -> str:
    return in_words(map(repr, values), most)


def _plain(value: object) -> str:
    return " ".join(unicodedata.normalize("NFKC", str(value)).casefold().split())


def is_identifier(counts: pd.Series) -> bool:
    """Say whether most rows hold a value that no other row has."""
    return len(counts) > 5 and (counts == 1).sum() > counts.sum() / 2


def spellings_of(values: Iterable[object]) -> dict[str, list[object]]:
    """Group the values that differ only in case, spacing or a full stop."""
    spellings = defaultdict(list)
    for value in values:
        spellings[re.sub(r"(?<=[^\W\d]{2})\.$", "", _plain(value))].append(value)
    return spellings


def check_text(name: Hashable, counts: pd.Series) -> None:
    """Refuse a text column that is not plainly labels or identifiers.

    `counts` holds the number of rows with each distinct value.
    """
    values = list(counts.index)
    if are_numbers(counts):
        raise _numbers_error(name, values)
    if is_identifier(counts):
        return
    spellings = spellings_of(values)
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
    if len(values) > FEW_DATES and all(map(looks_like_date, spellings)):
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


def is_word(value: object) -> bool:
    """Say whether text is neither a number, however written, nor a mark for a missing one."""
    return not (_NUMBER.fullmatch(text := _plain(value)) or text in _GAPS)


def _is_label(value: object) -> bool:
    """Say whether text among a few numbers is a level of its own, such as "5+" or "rotary"."""
    text = _plain(value)
    is_limit = text.startswith(("<", ">")) and text not in _GAPS
    return (is_word(text) or is_limit) and not _NO_ANSWER.search(text)


def are_numbers(counts: pd.Series) -> bool:
    """Say whether most of the counted values are written as numbers, and are no codes."""
    texts = [str(value).strip() for value in counts.index]
    numbers = [bool(_NUMBER.fullmatch(text)) and not looks_like_date(text) for text in texts]
    looks_numeric = len(texts) > 2 and sum(numbers) > len(texts) / 2
    return looks_numeric and not _are_codes(list(counts.index), counts.max() == 1)


def _unread(values: list[object]) -> list[object]:
    unread = pd.to_numeric(pd.Series([str(v).strip() for v in values]), errors="coerce").isna()
    return [value for value, bad in zip(values, unread, strict=True) if bad]


def _are_codes(values: list[object], all_distinct: bool) -> bool:
    """Say whether text that is mostly digits names things."""
    if all_distinct and all(isinstance(v, str) and v.isdigit() for v in values):
        return True  # serial numbers
    others = _unread(values)
    if others and all(_CODE.fullmatch(str(value)) for value in others):
        return True
    are_words = all(map(_is_label, others))
    if any(_PADDED.fullmatch(str(value)) for value in values):
        return are_words or all_distinct or len(others) > 5
    return are_words and bool(others) and len(values) <= _FEW_LABELS


def _numbers_error(name: Hashable, values: list[object]) -> DataError:
    offending = _unread(values)
    shown = _show(offending or (value for value in values if isinstance(value, str)))
    cause = f"text that is not a number: {shown}" if offending else f"numbers as text: {shown}"
    return DataError(
        f"Column {name!r} looks numeric but has {cause}. Convert it with pandas.to_numeric, or "
        f"read the file with decimal=, thousands= or na_values=. {_AS_LABELS}"
    )
