"""The update of one column: the interface, and the ordinary update of chained equations."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from supermice.engine.sampler.composition import close
from supermice.engine.sampler.design import Designs
from supermice.engine.sampler.drawing import draw_column
from supermice.engine.sampler.fitting import Fitted, fit_column
from supermice.engine.sampler.passive import derive_all
from supermice.engine.sampler.state import State
from supermice.engine.spec.steps import Step


@dataclass(frozen=True, eq=False)
class Update(ABC):
    """A way to draw the missing cells of a step.

    All the chains share an update, so whatever it must remember goes into ``state.memory``.
    """

    step: Step

    @abstractmethod
    def fit(self, state: State, designs: Designs, rng: Generator) -> list[Fitted]:
        """Fit the column's models and draw their parameters."""

    @abstractmethod
    def draw(self, state: State, designs: Designs, fits: list[Fitted], rng: Generator) -> None:
        """Draw the missing cells, and bring up to date what follows from them."""

    def propagate(self, state: State) -> None:
        """Copy each group's value to its other rows, and `derive`."""
        if (level := self.step.level) is not None:
            rows = np.flatnonzero(state.table.missing[self.step.name])
            sources = level.sources[level.factor.codes[rows]]
            state.write(self.step.name, rows, state.values[self.step.name][sources])
        self.derive(state)

    def derive(self, state: State) -> None:
        """Close the compositions, and compute the derived columns."""
        for composition in self.step.compositions:
            close(state, composition)
        derive_all(state, self.step.derived)


@dataclass(frozen=True, eq=False)
class OrdinaryUpdate(Update):
    """Regress the column on the others in its observed rows, and draw from that model."""

    def fit(self, state: State, designs: Designs, rng: Generator) -> list[Fitted]:
        return fit_column(state, designs, self.step, rng)

    def draw(self, state: State, designs: Designs, fits: list[Fitted], rng: Generator) -> None:
        draw_column(state, designs, self.step, fits, rng)
        self.propagate(state)
