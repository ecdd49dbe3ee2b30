"""Completed sets and their record: in memory, in long form and in a file."""

from supermice.imputations.sets import Imputations

__all__ = ["Imputations"]
