"""Columns of any dtype to numbers, and back."""

from supermice.columns.cells import as_frame, blank, copy_frame, fill
from supermice.columns.kinds import KINDS, Kind
from supermice.columns.labels import Labels
from supermice.columns.numbers import Numbers
from supermice.columns.reading import Column, is_usable, read_column, read_numbers

__all__ = [
    "KINDS",
    "Column",
    "Kind",
    "Labels",
    "Numbers",
    "as_frame",
    "blank",
    "copy_frame",
    "fill",
    "is_usable",
    "read_column",
    "read_numbers",
]
