"""A linear mixed model with nested and crossed effects and serial correlation, in linear time."""
