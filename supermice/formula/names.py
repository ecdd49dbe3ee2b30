"""The caller's own names that a formula or an expression uses."""

import ast
import builtins
import inspect
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping
from functools import lru_cache
from typing import Any

import cloudpickle
import numpy as np
import patsy
import patsy.builtins

from supermice.arrays import contents
from supermice.exceptions import SettingError, unknown, user_frame
from supermice.formula.parsing import name_in, syntax, value_names


class Namespace(dict[str, Any]):
    """The caller's names that some code uses. It pickles even with modules and lambdas in it."""

    def __reduce__(self) -> tuple[Any, ...]:
        return _load_namespace, (cloudpickle.dumps(dict(self)),)

    def seen_by(self, codes: Iterable[str]) -> "Namespace":
        """Drop the variables that `codes` do not read as values, so that they hide no function."""
        read = {name for code in codes for name in _values_in(code)}
        return Namespace({name: own for name, own in self.items() if callable(own) or name in read})

    def over(self, ours: Mapping[str, Any], code: str) -> "Namespace":
        """Add our functions to the names that `code` sees. They take the place of patsy's."""
        seen = self.seen_by([code])
        kept = {n: own for n, own in seen.items() if is_callers(n, seen) or not callable(own)}
        return Namespace({**seen, **ours, **kept})

    def environment(self) -> patsy.EvalEnvironment:
        """Give the names in the form that patsy takes."""
        return patsy.EvalEnvironment([self])


@lru_cache
def _values_in(code: str) -> frozenset[Hashable]:
    return frozenset(value_names(syntax(code)))


def _load_namespace(pickled: bytes) -> Namespace:
    return Namespace(cloudpickle.loads(pickled))


def _are_alike(a: Any, b: Any) -> bool:
    if np.isscalar(a) and np.isscalar(b):
        return a is b or bool(a == b)
    return a is b or repr(contents(a)) == repr(contents(b))


def merged(
    namespaces: Iterable[Namespace], without: Collection[str] = ()
) -> tuple[Namespace, set[str]]:
    """Give the names on which some namespaces agree, and those that have two meanings."""
    pairs = [pair for own in namespaces for pair in own.items() if pair[0] not in without]
    last = dict(pairs)
    unclear = {key for key, value in pairs if not _are_alike(value, last[key])}
    return Namespace({key: last[key] for key in last if key not in unclear}), unclear


def caller_names(
    codes: Iterable[str],
    columns: Collection[Hashable],
    eval_env: Any = None,
    earlier: Mapping[str, Any] | None = None,
) -> Namespace:
    """Capture what the expressions use from the nearest caller outside this package.

    ``np`` is always there. Columns win over the caller's names, as in patsy. `eval_env` is that of
    statsmodels: more names, the number of frames to look above the caller, or -1 for no caller.
    Names that were captured `earlier` win over all those.
    """
    visible = {"np": np, **_visible(eval_env)}
    used = outer_names(codes := list(codes), columns)
    if isinstance(eval_env, patsy.EvalEnvironment):
        visible |= {n: eval_env.namespace[n] for n in used if n in eval_env.namespace}
    visible |= earlier or {}
    return Namespace({n: v for n, v in visible.items() if n in used}).seen_by(codes)


def outer_names(codes: Iterable[str], columns: Collection[Hashable]) -> list[Any]:
    """List the names that some expressions use, and that no column hides."""
    found = dict.fromkeys(name_in(node) for code in codes for node in ast.walk(syntax(code)))
    return [name for name in found if name is not None and name not in columns]


def is_callers(name: str, names: Namespace) -> bool:
    """Say whether the caller has a function that hides ours or patsy's. A variable hides none."""
    return callable(own := names.get(name)) and own is not getattr(patsy.builtins, name, None)


def _visible(eval_env: Any) -> Mapping[Any, Any]:
    frame, _ = user_frame()
    if isinstance(eval_env, int):
        if eval_env < 0:
            return {}
        for _ in range(eval_env):
            frame = frame.f_back or frame
    elif not isinstance(eval_env, Mapping | patsy.EvalEnvironment | None):
        raise SettingError("eval_env must be a mapping, a patsy EvalEnvironment or a depth.")
    given = eval_env if isinstance(eval_env, Mapping) else {}
    return {**frame.f_globals, **frame.f_locals, **given}


def check_known(
    codes: list[str],
    columns: Collection[Hashable],
    names: Namespace | None = None,
    what: str = "column",
    supplied: Collection[str] = patsy.builtins.__all__,
) -> None:
    """Refuse a name that is no column, and is not Python's, `supplied` or among the `names`."""
    names = caller_names(codes, columns) if names is None else names
    known = {*names, *dir(builtins), *supplied}
    for code in codes:
        tree = syntax(code)
        assigned = {own.target.id for own in ast.walk(tree) if isinstance(own, ast.NamedExpr)}
        # A bare name such as id or type stands for values, which no function of Python's is.
        allowed = known | assigned if name_in(tree) is None else names
        for name in value_names(tree):
            if name not in columns and name not in allowed:
                raise unknown(what, name, columns)


def takes_two(function: Callable[..., Any]) -> bool:
    """Say whether a user's function needs a second argument."""
    if not isinstance(getattr(function, "nin", None), int):  # A NumPy ufunc has no signature.
        listed = inspect.signature(function).parameters.values()
        return sum(p.default is p.empty and p.kind <= p.POSITIONAL_OR_KEYWORD for p in listed) == 2
    return False
