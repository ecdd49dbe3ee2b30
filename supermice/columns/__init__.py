"""Columns of any dtype to numbers, and back."""

from supermice.columns.kinds import KINDS, Kind

__all__ = ["KINDS", "Kind"]
