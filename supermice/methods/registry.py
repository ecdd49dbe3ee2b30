"""Methods by name."""

import dataclasses
import inspect
from collections.abc import Callable
from typing import Any, TypeVar, overload

from supermice.columns import KINDS, Kind
from supermice.exceptions import SettingError, unknown
from supermice.methods.base import Method

M = TypeVar("M", bound=type[Method])

CLASSIC: dict[Kind, str] = {
    "numeric": "pmm",
    "binary": "logreg",
    "nominal": "polyreg",
    "ordered": "polr",
}

_methods: dict[str, type[Method]] = {}


@overload
def register_method(name: str) -> Callable[[M], M]: ...
@overload
def register_method(name: str, method: M) -> M: ...
def register_method(name: str, method: M | None = None) -> M | Callable[[M], M]:
    """Add an imputation method under a name. Without `method`, this is a class decorator.

    Parameters
    ----------
    name : str
        The name for ``method=``, in any letter case. A built-in name cannot be taken.
    method : type
        A frozen dataclass that subclasses `Method`. Its fields become options of ``set_imputer``.

    Returns
    -------
    type
        The class, or without one a decorator.

    Examples
    --------
    >>> from dataclasses import dataclass
    >>> from supermice import PMM, get_method, register_method
    >>> @register_method("pmm20")
    ... @dataclass(frozen=True)
    ... class WideMatching(PMM):
    ...     k_pmm: int = 20
    >>> get_method("pmm20").k_pmm
    20
    """
    if method is None:
        return lambda cls: register_method(name, cls)
    if not (isinstance(method, type) and issubclass(method, Method)):
        raise SettingError(f"Method {name!r} must be a subclass of supermice.Method: {method!r}.")
    for kind in method.kinds:
        if kind not in KINDS:
            raise unknown("column kind", kind, KINDS)
    taken = _methods.get(name.lower())
    if taken is not None and taken.__module__.startswith("supermice."):
        raise SettingError(f"{name!r} is a built-in method; choose another name.")
    _methods[name.lower()] = method
    # help() shows the options, and not the method's own state.
    signature = inspect.signature(method.__init__)
    shown = [each for key, each in signature.parameters.items() if not key.startswith("_")]
    vars(method.__init__)["__signature__"] = signature.replace(parameters=shown)
    return method


def method_names() -> list[str]:
    """List the registered names.

    Returns
    -------
    list of str

    Examples
    --------
    >>> from supermice import method_names
    >>> "pmm" in method_names()
    True
    """
    return sorted(_methods)


def name_of(method: Method) -> str:
    """Give the name under which a method's class is registered, or else its own."""
    names = (name for name, known in _methods.items() if known is type(method))
    return next(names, None) or method.display_name()


def options_of(method: Method | type[Method]) -> list[str]:
    """List a method's options. Fields that begin with an underscore are its own state."""
    return [f.name for f in dataclasses.fields(method) if f.init and not f.name.startswith("_")]


def get_method(method: str | Method, **options: Any) -> Method:
    """Build a method from its name, or copy a method object, with `options` set.

    Parameters
    ----------
    method : str or Method
    **options
        The fields of its class.

    Returns
    -------
    Method

    Examples
    --------
    >>> from supermice import get_method
    >>> get_method("pmm", k_pmm=10)
    PMM(k_pmm=10)
    """
    if isinstance(method, Method):
        cls = type(method)
    elif isinstance(method, str) and method.lower() in _methods:
        cls = _methods[method.lower()]
    else:
        raise unknown("method", method, method_names())
    for option in options:
        if option not in options_of(cls):
            label = method if isinstance(method, str) else name_of(method)
            raise unknown(f"{label} option", option, options_of(cls))
    return dataclasses.replace(method, **options) if isinstance(method, Method) else cls(**options)
