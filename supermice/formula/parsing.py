"""What the text of a formula or of a Python expression refers to."""

import ast
import math
import re
from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping
from functools import lru_cache
from itertools import pairwise

import patsy

from supermice.exceptions import SettingError

#: The functions that read other waves of a panel.
SHIFTS = ("lag", "lead", "diff")
#: Methods, other than `conversions`, that may take an integer as a label.
_OF_LABELS = {"map", "apply", "isin", "replace", "take", "choose"}
_ABOUT_GAPS = {"isna", "notna", "isnull", "notnull", "isnan", "isfinite"}
_ABOUT_GAPS |= {"fillna", "nan_to_num", "combine_first", "fmax", "fmin"}
_OPERATORS = {"pow": ast.Pow, "power": ast.Pow, "mul": ast.Mult, "multiply": ast.Mult}
_OPERATORS |= dict.fromkeys(["div", "divide", "truediv"], ast.Div)
_QUOTED_OR_CHARACTER = re.compile(r"""(["'])(?:\\.|(?!\1)[^\\])*\1|`[^`]*`|(.)""", re.DOTALL)


@lru_cache
def parse(formula: str) -> patsy.ModelDesc:
    """Split a formula into its terms."""
    try:
        return patsy.ModelDesc.from_formula(formula)
    except patsy.PatsyError as error:
        raise SettingError(f"Cannot read the formula {formula!r}: {error}") from error


def syntax(code: str) -> ast.expr:
    """Parse one Python expression."""
    try:
        tree = ast.parse(code.strip(), mode="eval").body
    except SyntaxError as error:
        advice = 'Write an unusual column name as Q("name").'
        if code.strip() == ".":
            advice = "There is no dot for all the columns: list them."
        raise SettingError(f"Cannot read the expression {code!r}. {advice}") from error
    for node in ast.walk(tree) if "^" in code else ():
        match node:
            case ast.BinOp(op=ast.BitXor(), right=ast.Constant()):
                raise SettingError(f"In {code!r}, ^ is Python's exclusive or. For a power use **.")
    return tree


def name_in(node: ast.AST) -> Hashable | None:
    """Give the name if `node` is a bare name or ``Q("name")``."""
    match node:
        case ast.Name(id=name):
            return name
        case ast.Call(func=ast.Name(id="Q"), args=[ast.Constant(value=name)]):
            return name
    return None


def value_names(node: ast.AST) -> Iterator[Hashable]:
    """Yield the names that are used as values.

    A function that is called is not one, nor is the variable of a lambda or a comprehension.
    """
    name = name_in(node)
    if name is not None:
        yield name
        return
    bound, outside = _scope_of(node)
    yield from (name for own in outside for name in value_names(own))
    for child in ast.iter_child_nodes(node):
        if not (isinstance(node, ast.Call) and child is node.func and isinstance(child, ast.Name)):
            yield from (name for name in value_names(child) if name not in bound)


def _scope_of(node: ast.AST) -> tuple[set[Hashable], list[ast.expr]]:
    """Give the names that a node binds, and its parts that are evaluated before it binds them."""
    if isinstance(node, ast.Lambda):
        arguments = (own for own in ast.iter_child_nodes(node.args) if isinstance(own, ast.arg))
        return {own.arg for own in arguments}, node.args.defaults
    loops = getattr(node, "generators", [])
    bound = {name for loop in loops for name in value_names(loop.target)}
    return bound, [loop.iter for loop in loops[:1]]


def columns_in(codes: Iterable[str], columns: Collection[Hashable]) -> list[Hashable]:
    """List the columns that the expressions read, in order of appearance."""
    found = (name for code in codes for name in value_names(syntax(code)) if name in columns)
    return list(dict.fromkeys(found))


def conversions(node: ast.AST, by_pandas: bool = True) -> tuple[ast.AST, list[str]]:
    """Give what an expression only wraps or converts, and the dtypes, as written and in order.

    Without `by_pandas`, only the formula's own ``I()`` and ``C()`` count.
    """
    if not isinstance(node, ast.Call):
        return node, []
    match node.func, [*node.args, *(keyword.value for keyword in node.keywords)]:
        case ast.Name(id="I"), [inner, *_]:
            return conversions(inner, by_pandas)
        case ast.Name(id="C"), [inner, *_]:
            dtype = "category"
        case _ if not by_pandas:
            return node, []
        case ast.Name(id="Categorical") | ast.Attribute(attr="Categorical"), [inner, *_]:
            dtype = "category"
        case ast.Attribute(value=inner, attr="astype"), [given, *_]:
            dtype = ast.unparse(given).strip("'").removeprefix("np.")
            dtype = "category" if "CategoricalDtype(" in dtype else dtype
        case _:
            return node, []
    core, dtypes = conversions(inner, by_pandas)
    return core, [*dtypes, dtype]


def about_gaps(tree: ast.AST) -> Iterator[ast.AST]:
    """Yield the parts of an expression that find or fill gaps, and so have a value in them."""
    for node in ast.walk(tree):
        match node:
            case ast.Call(func=ast.Name(id=name) | ast.Attribute(attr=name)) if (
                name in _ABOUT_GAPS or any(own.arg == "na" for own in node.keywords)
            ):
                yield node
            case ast.Call(func=ast.Attribute(attr="replace"), args=[ast.Attribute(attr="nan"), *_]):
                yield node
            case (
                ast.Call(func=ast.Attribute(attr="isin"), args=[*_, sought])
                | ast.Call(func=ast.Attribute(attr="isin"), keywords=[ast.keyword(value=sought)])
                | ast.Compare(ops=[ast.In() | ast.NotIn()], comparators=[sought])
            ) if re.search(r"\bnan\b", ast.unparse(sought)):
                yield node


def column_of(code: str, by_pandas: bool = True) -> Hashable | None:
    """Give the name if the expression is just one: bare, in ``I()`` or made a category."""
    core, dtypes = conversions(syntax(code), by_pandas)
    return name_in(core) if {*dtypes} <= {"category"} else None


def substituted(text: str, codes: Mapping[str, str]) -> str:
    """Put some code in the place of each of some names in a formula."""
    names = r"""(?<![\w.])(Q\((["']).*?\2\)|[^\W\d]\w*(?![\w('"]|\s*=[^=]))"""
    unquoted = depths(text)

    def code(word: re.Match[str]) -> str:
        if word.start() not in unquoted:
            return word[0]
        name = name_in(syntax(word[0])) if word[2] else word[0]
        return codes.get(str(name), word[0])

    return re.sub(names, code, text)


def as_operator(node: ast.AST) -> ast.AST:
    """Write a call for a power, a product or a quotient with its operator."""
    match node:
        case ast.Call(func=ast.Attribute(attr="square"), args=[a]):
            return ast.BinOp(a, ast.Pow(), ast.Constant(2))
        case ast.Call(func=ast.Name(id="pow"), args=[a, b]):
            return ast.BinOp(a, ast.Pow(), b)
        case ast.Call(func=ast.Attribute(value=owner, attr=name), args=args) if name in _OPERATORS:
            a, b, *_ = args if len(args) > 1 else (owner, *args, owner)
            return ast.BinOp(a, _OPERATORS[name](), b)
    return node


def _compares_sizes(node: ast.AST) -> bool:
    """Say whether an expression is an inequality that needs no index, and no last digit."""
    exact = ast.Eq | ast.NotEq | ast.In | ast.NotIn | ast.Mod | ast.BitAnd
    return (
        isinstance(node, ast.Compare)
        and not any(isinstance(part, exact) for part in ast.walk(node))
        and not takes_labels(ast.unparse(node))
    )


@lru_cache
def multiplied(code: str) -> frozenset[Hashable]:
    """Give the names whose own values enter a power, or a product of variables."""

    def operands(node: ast.AST) -> list[Hashable]:
        node, dtypes = conversions(node)
        if dtypes:
            return []
        if (name := name_in(node)) is not None:
            return [name]
        parts: Iterable[ast.AST] = ()
        match node:
            case ast.BinOp() | ast.UnaryOp():
                parts = ast.iter_child_nodes(node)
            case ast.Call(func=ast.Name(id=name)) if name in ("abs", "round", "pow", *SHIFTS):
                parts = node.args
            case ast.Call(func=ast.Attribute(value=owner, attr="replace")):
                parts = [owner]
            case ast.Call(func=ast.Attribute(value=owner, attr=method)) if method not in _OF_LABELS:
                parts = (owner, *node.args)
        return [name for part in parts for name in operands(part)]

    found: list[Hashable] = []
    core, dtypes = conversions(syntax(code), by_pandas=False)
    names_levels = dtypes and not _compares_sizes(core)
    for node in () if names_levels else ast.walk(syntax(code)):
        match node := as_operator(node):
            case ast.BinOp(op=ast.Pow()):
                found += operands(node)
            case ast.BinOp(op=ast.Mult()) if operands(node.left) and operands(node.right):
                found += operands(node)
    return frozenset(found)


def degree(node: ast.AST, name: Hashable) -> float:
    """Give the highest power to which an expression raises a name."""
    if (own := name_in(node)) is not None:
        return float(own == name)
    match node := as_operator(node):
        case ast.BinOp(left=a, op=ast.Mult(), right=b):
            return degree(a, name) + degree(b, name)
        case ast.BinOp(left=a, op=ast.Pow(), right=ast.Constant(value=int(k) | float(k))):
            return degree(a, name) * k
        case ast.BinOp(left=a, op=ast.Pow(), right=b):
            return math.inf if degree(a, name) or degree(b, name) else 0.0
    return max((degree(child, name) for child in ast.iter_child_nodes(node)), default=0.0)


def takes_labels(code: str) -> bool:
    """Say whether an expression may take an integer as a label or an index."""
    return any(
        (isinstance(node, ast.Subscript) and any(map(name_in, ast.walk(node.slice))))
        or getattr(node, "attr", "") in _OF_LABELS
        or conversions(node)[1]
        for node in ast.walk(syntax(code))
    )


def quote(name: Hashable) -> str:
    """Write a column's name so that a formula reads it as that column and never as code."""
    try:
        plain = isinstance(name, str) and name.isidentifier() and name_in(syntax(name)) == name
    except SettingError:
        plain = False
    return str(name) if plain else f"Q({name!r})"


def depths(text: str) -> dict[int, int]:
    """Give each position outside quotation marks the number of brackets that are open after it."""
    found, depth = {}, 0
    for match in _QUOTED_OR_CHARACTER.finditer(text):
        if character := match[2]:
            found[match.start()] = depth = depth + (character in "([{") - (character in ")]}")
    return found


def split(text: str, separator: str) -> list[str]:
    """Split at each `separator` that is outside all brackets and quotation marks."""
    cuts = [at for at, depth in depths(text).items() if text[at] == separator and depth == 0]
    return [text[start + 1 : end].strip() for start, end in pairwise([-1, *cuts, len(text)])]


def python_in(formula: str) -> Iterator[ast.expr]:
    """Yield the names and the calls of a formula, whichever library's language it is in."""
    outside = {at for at, depth in depths(formula).items() if not depth}
    masked = "".join(c if at in outside and c not in ")]}" else "_" for at, c in enumerate(formula))
    for word in re.finditer(r"[\w.]+", masked):
        text = formula[word.start() : word.end()]
        try:
            yield ast.parse(text, mode="eval").body
        except SyntaxError:  # The brackets hold the formula's own operators.
            if bracket := re.search(r"[(\[{]", text):
                yield from python_in(text[bracket.end() : -1])


def spelled(code: str) -> str:
    """Give an expression in its standard spelling."""
    return ast.unparse(syntax(code))
