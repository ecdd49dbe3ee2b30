"""Complex surveys: their description, the variances of their designs, and weighted fits."""

from supermice.survey.description import Survey, inherited_survey

__all__ = ["Survey", "inherited_survey"]
