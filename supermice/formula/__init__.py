"""Formulas and expressions: what they refer to, and designs that apply to any rows."""

from supermice.formula.design import CodedTerm, Design
from supermice.formula.expressions import Expression, read_expression
from supermice.formula.factors import Factor, Samples, Value
from supermice.formula.formula import Engine, Formula, Term, drop_terms, read_design
from supermice.formula.names import Namespace, caller_names, check_known
from supermice.formula.parsing import (
    column_of,
    columns_in,
    name_in,
    parse,
    quote,
    spelled,
    split,
    syntax,
)
from supermice.formula.patsy_engine import FixedFormula
from supermice.formula.rows import Rows, count_rows, factor_of, get_column, plain, variables

__all__ = [
    "CodedTerm",
    "Design",
    "Engine",
    "Expression",
    "Factor",
    "FixedFormula",
    "Formula",
    "Namespace",
    "Rows",
    "Samples",
    "Term",
    "Value",
    "caller_names",
    "check_known",
    "column_of",
    "columns_in",
    "count_rows",
    "drop_terms",
    "factor_of",
    "get_column",
    "name_in",
    "parse",
    "plain",
    "quote",
    "read_design",
    "read_expression",
    "spelled",
    "split",
    "syntax",
    "variables",
]
