"""Four nested smoothers of one number or one yes-or-no outcome."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from supermice.arrays import Floats
from supermice.ensemble.inputs import Inputs
from supermice.ensemble.penalized import Response, Smooth, extend, fit_free
from supermice.ensemble.search import Proposal, Search, auxiliary_slopes
from supermice.ensemble.terms import Joined, MainEffects, Terms

NAMES = ("linear", "splines", "interactions", "thresholds")
#: The rows, or their worth in information, that each smoother needs.
FEWEST_ROWS = (0, 20, 20, 40)
#: The share of a draw's sampling variance that comes from the bootstrap, which is right under
#: unequal variances. The rest comes from the model, which also sees doubt where rows are few.
BOOTSTRAP_SHARE = 0.5
#: Terms are evaluated for so many rows at a time, so that they stay in the cache.
_CHUNK = 2048


class Noise(NamedTuple):
    """The random numbers of one draw, two for each row."""

    bootstrap: Floats
    normals: Floats

    @classmethod
    def of(cls, weights: Floats, rng: Generator, *, pure: bool = False) -> "Noise":
        """Take the noise from bootstrap `weights`: all of it if `pure`."""
        share = 1.0 if pure else BOOTSTRAP_SHARE
        normals = np.sqrt(1 - share) * rng.standard_normal(len(weights))
        return cls(np.sqrt(share) * (weights - 1), normals)


@dataclass(frozen=True)
class Links:
    """Linear predictors in some terms, one for each row of `coefficients`."""

    terms: tuple[Terms, ...]
    coefficients: Floats

    def __call__(self, inputs: Floats) -> Floats:
        links = np.empty((len(self.coefficients), inputs.shape[1]))
        for start in range(0, inputs.shape[1], _CHUNK):
            chunk = inputs[:, start : start + _CHUNK]
            values = np.concatenate([terms(chunk) for terms in self.terms])
            links[:, start : start + _CHUNK] = self.coefficients @ values
        return links


@dataclass(frozen=True)
class Smoothers:
    """The fits of the first few of `NAMES`. Each has the leading `terms` of the next.

    A smoother that finds no terms to add is the one before it.
    """

    terms: tuple[Terms, ...]
    fits: tuple[Smooth, ...]

    @classmethod
    def fit(cls, predictors: Inputs, inputs: Floats, response: Response, depth: int) -> "Smoothers":
        """Fit `depth` smoothers to the rows at `inputs`."""
        n: float = len(response.y)
        if response.family.unit_dispersion:
            n *= 4 * response.y.var()
        terms: list[Terms] = [MainEffects(np.append(0, predictors.main[predictors.analyzed]))]

        def add(fit: Smooth, proposal: Proposal) -> Smooth:
            fit, kept = extend(fit, proposal[1])
            if kept.any():
                terms.append(Joined(proposal[:1], np.flatnonzero(kept)))
            return fit

        free = fit_free(terms[0](inputs), response)
        fits = [add(free, auxiliary_slopes(predictors, inputs, free, n))]
        places = np.argsort(np.argsort(~predictors.analyzed, kind="stable"))
        search = Search(predictors, inputs, fits[0], fits[0].coefficients[:, 1 + places], n)
        # A step is looked for before products have blurred it.
        proposals = search.curves, lambda: search.products(fits[1]), lambda: search.steps(fits[1])
        for fewest, propose in zip(FEWEST_ROWS[1:depth], proposals, strict=False):
            fits.append(add(fits[-1], propose()) if n >= fewest and len(places) else fits[-1])
        return cls(tuple(terms), tuple(fits))

    def largest(self, sets: slice = slice(None)) -> Links:
        """Give the largest smoother of some sets."""
        return Links(self.terms, self.fits[-1].coefficients[sets])

    def estimates(self) -> Floats:
        """Give each smoother's coefficients, as ``(smoothers, terms)``."""
        coefficients = np.zeros((len(self.fits), len(self.fits[-1].values)))
        for row, fit in zip(coefficients, self.fits, strict=True):
            row[: len(fit.values)] = fit.coefficients[-1]
        return coefficients

    def draw(self, noise: Noise, rng: Generator) -> Floats:
        """Draw each smoother's coefficients. Independent draws would vary too little on average."""
        coefficients = self.estimates()
        prior = rng.standard_normal(coefficients.shape[1])
        for row, fit in zip(coefficients, self.fits, strict=True):
            row[: len(fit.values)] += fit.deviation(noise.bootstrap, noise.normals, prior)
        return coefficients
