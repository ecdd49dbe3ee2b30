"""What fills a column whose observed values are all the same."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from supermice.arrays import Floats
from supermice.columns import KINDS
from supermice.methods.base import ManyFit, Method


@dataclass(frozen=True)
class ConstantFit(ManyFit):
    """The one observed value."""

    value: float

    def draw_many(self, X: Floats, rng: Generator, size: int) -> Floats:
        return np.full((len(X), size), self.value)


@dataclass(frozen=True)
class Constant(Method):
    """Repeat the one observed value. The engine chooses this; it has no registered name."""

    kinds = KINDS
    draws_observed = True

    def display_name(self) -> str:
        return "constant"

    def fit(self, y: Floats, X: Floats, rng: Generator) -> ConstantFit:
        return ConstantFit(y[0])
