"""The default smoothers of a number or of classes, fitted again and mixed in given shares."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from supermice.arrays import Floats
from supermice.ensemble.inputs import Transform
from supermice.ensemble.refitting import Nested, Noise, Refit, chunks
from supermice.ensemble.splits import NestedDichotomies
from supermice.ensemble.terms import evaluate


@dataclass(frozen=True)
class Chosen:
    """The smoothers' terms and penalties.

    Attributes
    ----------
    parts : tuple of Nested
        Those of a number, or of each split of the classes in `line`.
    center, scale : float
        Those of a number.
    """

    transform: Transform
    parts: tuple[Nested, ...]
    line: NestedDichotomies | None
    center: float
    scale: float

    def estimate(self, shares: Floats) -> "Mixture":
        """Mix the smoothers as they were fitted when their terms were chosen."""
        coefficients = tuple(part.coefficients for part in self.parts)
        return Mixture(self, shares, coefficients, tuple(own[-1] for own in coefficients))

    def draw(
        self, y: Floats, X: Floats, shares: Floats, noise: Noise, rng: Generator
    ) -> tuple["Mixture", Floats]:
        """Fit the smoothers and mix one draw of each. Give a number's estimate on the rows too."""
        used = shares > 0
        # Each split's offset comes from the largest smoother.
        used[-1] |= len(self.parts) > 1
        parts = tuple(part.only(used) for part in self.parts)
        chosen = Chosen(self.transform, parts, self.line, self.center, self.scale)
        return (chosen._draw_classes if self.line else chosen._draw_number)(
            y, X, shares[used], noise, rng
        )

    def _draw_number(
        self, y: Floats, X: Floats, shares: Floats, noise: Noise, rng: Generator
    ) -> tuple["Mixture", Floats]:
        (part,), y = self.parts, (y - self.center) / self.scale
        fit = part.refit(lambda rows: self.transform(X[rows]), y, np.zeros(1), noise, rng)
        return Mixture(self, shares, (fit.drawn,), ()), self.mixed(shares, fit.links)

    def mixed(self, shares: Floats, links: Floats) -> Floats:
        """Mix the smoothers' linear predictors of a number, in its own units."""
        return shares @ (self.center + self.scale * self.parts[0].family.mean(links))

    def _draw_classes(
        self, y: Floats, X: Floats, shares: Floats, noise: Noise, rng: Generator
    ) -> tuple["Mixture", Floats]:
        line, inputs, fits = self.line, self.transform(X), list[Refit]()
        assert line is not None

        def largest(number: int) -> Floats:
            terms, estimate = self.parts[number].terms, fits[number].estimates[-1]
            return np.hstack([estimate @ evaluate(terms, inputs[:, at]) for at in chunks(len(y))])

        splits = zip(self.parts, line.rows(y), line.baselines(inputs, largest), strict=True)
        for part, (rows, upper), (center, offset) in splits:
            own = inputs if len(rows) == len(y) else inputs[:, rows]
            some = Noise(noise.bootstrap[rows], noise.normals[rows])
            known = (offset + center)[rows]
            fits.append(part.refit(lambda at, own=own: own[:, at], upper, known, some, rng))  # type: ignore[misc]
        # Later splits of ordered classes are shrunk towards the first, and so share its draw.
        leading = tuple((fit.drawn if line.ordered else fit.estimates)[-1] for fit in fits)
        return Mixture(self, shares, tuple(fit.drawn for fit in fits), leading), np.zeros(0)


@dataclass(frozen=True)
class Mixture:
    """A predictor: the sum of the smoothers at some `coefficients`, in some `shares`.

    Attributes
    ----------
    offset_coefficients : tuple of ndarray
        For each split, the coefficients that give the next split's offset.
    """

    chosen: Chosen
    shares: Floats
    coefficients: tuple[Floats, ...]
    offset_coefficients: tuple[Floats, ...]

    def __call__(self, X: Floats) -> Floats:
        return np.concatenate([self._predict(X[rows]) for rows in chunks(len(X))])

    def _predict(self, X: Floats) -> Floats:
        chosen = self.chosen
        inputs = chosen.transform(X)
        if chosen.line is None:
            (part,), (coefficients,) = chosen.parts, self.coefficients
            return chosen.mixed(self.shares, coefficients @ evaluate(part.terms, inputs))
        links, largest = [], []
        for number, part in enumerate(chosen.parts):
            values = evaluate(part.terms, inputs)
            links.append(self.coefficients[number] @ values)
            largest.append(self.offset_coefficients[number] @ values)
        probabilities = chosen.line.probabilities(inputs, links, largest)
        return np.einsum("l,lrc->rc", self.shares, probabilities)
