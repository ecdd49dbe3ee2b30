"""Checks of the methods' options."""

from numbers import Integral

from supermice.exceptions import SettingError


def check_count(name: str, value: object) -> None:
    """Refuse anything but a positive whole number."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < 1:
        raise SettingError(f"{name} must be a whole number of at least 1, not {value!r}.")
