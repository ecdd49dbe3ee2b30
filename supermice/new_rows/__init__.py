"""Impute rows that the models never saw."""

from supermice.new_rows.transformer import MICEImputer

__all__ = ["MICEImputer"]
