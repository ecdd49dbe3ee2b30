"""Four nested smoothers of one number or one yes-or-no outcome."""

from dataclasses import dataclass

import numpy as np

from supermice.arrays import Floats
from supermice.ensemble.inputs import Inputs
from supermice.ensemble.penalized import FoldedTarget, Smooth, extend, fit_free
from supermice.ensemble.refitting import Nested
from supermice.ensemble.search import Proposal, Search, auxiliary_slopes
from supermice.ensemble.terms import MainEffects, Terms, evaluate, take
from supermice.numerics.summaries import binary_worth

NAMES = ("linear", "splines", "interactions", "thresholds")
#: The rows, or their worth in information, that each smoother needs.
FEWEST_ROWS = (0, 20, 20, 40)


@dataclass(frozen=True)
class Smoothers:
    """The fits of the first few of `NAMES`. Each has the leading `terms` of the next.

    A smoother that finds no terms to add is the one before it.
    """

    terms: tuple[Terms, ...]
    fits: tuple[Smooth, ...]

    @classmethod
    def fit(
        cls, predictors: Inputs, inputs: Floats, response: FoldedTarget, depth: int
    ) -> "Smoothers":
        """Fit `depth` smoothers to the rows at `inputs`."""
        n: float = len(response.y)
        if response.family.unit_dispersion:
            n = max(binary_worth(response.y), 1)
        terms: list[Terms] = [MainEffects(np.append(0, predictors.main[predictors.analyzed]))]

        def add(fit: Smooth, proposal: Proposal) -> Smooth:
            fit, kept = extend(fit, proposal[1])
            terms.extend(take(proposal[0], kept))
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

    def largest(self, inputs: Floats) -> Floats:
        """Give each set's linear predictor under the largest smoother."""
        return self.fits[-1].coefficients @ evaluate(self.terms, inputs)

    def chosen(self) -> Nested:
        """Give the terms and the penalties that all the rows chose."""
        return Nested.of(self.terms, self.fits)
