"""Rubin's rules on arrays, the tests built on them, and the printed summary."""
