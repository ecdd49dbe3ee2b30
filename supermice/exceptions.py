"""The package's errors and warnings."""

import difflib
import sys
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from numbers import Integral, Real
from types import FrameType
from typing import Any


class SupermiceError(Exception):
    """Base class of the package's errors."""


class DataError(SupermiceError, ValueError):
    """The frame cannot be read without a guess, or is past a stated limit."""


class SettingError(SupermiceError, ValueError):
    """A column, method, option or formula is not valid."""


class ImputationError(SupermiceError, RuntimeError):
    """A column could not be imputed."""


class PoolingError(SupermiceError, ValueError):
    """Fits cannot be pooled, or a quantity has no pooled meaning."""


class SupermiceWarning(UserWarning):
    """Base class of the package's warnings."""


class FallbackWarning(SupermiceWarning):
    """A learner or a fit failed and something simpler took its place."""


#: Our methods under Stata's names.
_ELSEWHERE = {"regress": "norm", "logit": "logreg", "mlogit": "polyreg", "ologit": "polr"}
_ELSEWHERE |= {"nbreg": "negbin", "mvn": "joint"}


def in_words(names: Iterable[str], most: int) -> str:
    """Join names as a sentence does, counting those past `most`."""
    words = list(names)
    if len(words) > most + 1:
        words[most:] = [f"{len(words) - most} others"]
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def unknown(what: str, given: object, valid: Iterable[object]) -> SettingError:
    """Build the error for a misspelt name: what came, the nearest match and all that is valid."""
    choices = list(valid)
    near = difflib.get_close_matches(str(given), [str(choice) for choice in choices], n=1)
    if _ELSEWHERE.get(str(given), ...) in choices:
        near = [_ELSEWHERE[str(given)]]
    hint = f" Did you mean {near[0]!r}?" if near else ""
    listed = ", ".join(map(repr, choices)) or "none"
    return SettingError(f"Unknown {what} {given!r}.{hint} Valid: {listed}.")


def is_whole(value: object) -> bool:
    """Say whether something is an integer, and not a boolean."""
    return isinstance(value, Integral) and not isinstance(value, bool)


def check_count(name: str, value: Any, least: int = 1) -> None:
    """Refuse anything but a whole number of at least `least`."""
    if not is_whole(value) or value < least:
        raise SettingError(f"{name} must be a whole number of at least {least}, not {value!r}.")


def check_share(name: str, value: float) -> None:
    """Refuse a number that is not strictly between 0 and 1."""
    if not (isinstance(value, Real) and 0 < float(value) < 1):
        raise SettingError(f"{name} must lie between 0 and 1, not {value}.")


@contextmanager
def quietly() -> Iterator[None]:
    """Ignore the warnings of a trial fit."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        yield


def user_frame() -> tuple[FrameType, int]:
    """Give the nearest caller outside this package, and its stack level for the one who asks."""
    frame, level = sys._getframe(1), 1
    inside = ("supermice", "contextlib")
    while frame.f_back and frame.f_globals.get("__name__", "").split(".")[0] in inside:
        frame, level = frame.f_back, level + 1
    return frame, level


def warn(message: str, category: type[Warning] = SupermiceWarning) -> None:
    """Give a warning that points at the user's own line."""
    warnings.warn(message, category, stacklevel=user_frame()[1])


_fallbacks: ContextVar[Counter[str] | None] = ContextVar("fallbacks", default=None)


def report_fallback(message: str) -> None:
    """Record that something failed and was replaced.

    Inside a chain, equal messages are counted and told in one warning at the end of the run, so
    a message should hold no figure that changes from call to call. Elsewhere this warns at once.
    """
    counts = _fallbacks.get()
    if counts is None:
        warn(message, FallbackWarning)
    else:
        counts[message] += 1


@contextmanager
def counting_fallbacks() -> Iterator[Counter[str]]:
    """Collect what `report_fallback` is told in this thread."""
    counts: Counter[str] = Counter()
    token = _fallbacks.set(counts)
    try:
        yield counts
    finally:
        _fallbacks.reset(token)
