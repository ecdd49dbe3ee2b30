"""Keeping completed sets: in memory, in long form and in a file."""
