"""The kinds of column that methods tell apart."""

from typing import Literal, get_args

Kind = Literal["numeric", "binary", "nominal", "ordered"]
KINDS: tuple[Kind, ...] = get_args(Kind)
