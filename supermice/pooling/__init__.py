"""Rubin's rules, tests of pooled estimates and the results class."""
