"""The terms that each training set puts forward, from its own fit and residuals.

A few *leading* terms, in the most important predictors, join whatever the residuals say: a doubt
that the observed rows cannot settle is then drawn, not ignored. Any other term needs evidence that
grows with the number searched, so that noise rarely has it.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from supermice.arrays import Bools, Floats, Ints
from supermice.ensemble.inputs import GRID, Inputs, trimmed_quantiles
from supermice.ensemble.penalized import CandidateTerms, Smooth
from supermice.ensemble.terms import (
    ClippedInputs,
    Curves,
    IndexCurves,
    MainEffects,
    Products,
    Steps,
    Terms,
    evaluate,
)
from supermice.numerics.selection import peak, strongest

#: How many of the most important predictors have leading curves, and leading products.
LEADING_CURVES, LEADING_PRODUCTS = 4, 3
#: How many are searched for products, for products of their squares, and for steps.
FACTORS, SQUARES, STEPPED = 16, 4, 5
#: The most curves or products in a set, and the rows that each needs.
MOST_TERMS, ROWS_A_TERM = 12, 12
#: The ceiling of a curve, shared by all the curves, and of a product or a step.
CURVE_CEILING, CEILING = 0.5, 1.0
#: The squared t statistic that a step needs, since every cut was tried.
STEP_ENTRY = 18.0
#: Auxiliary predictors are shrunk by half when each has this many rows.
CROWDED = 5
#: A predictor with more levels is shrunk as a random effect, and crowds the others no further.
_CROWDING_LEVELS = 10
#: With idle predictors beyond number, their freedom falls no lower than this share of the rows.
IDLE_FREEDOM = 1 / 25

Proposal = tuple[tuple[Terms, ...], CandidateTerms]


def _ranks(evidence: Floats) -> Ints:
    return np.argsort(strongest(evidence, evidence.shape[-1]), axis=-1)


def entry_among(count: Ints | int) -> Floats:
    """Give the squared t statistic that the best of `count` idle terms seldom reaches."""
    return 2 + 2 * np.log(np.maximum(count, 1))


def _robust_evidence(sums: Floats, squares: Floats) -> Floats:
    """Give squared score statistics. By the sandwich variance, an outlier adds 1."""
    return sums**2 / (squares + 1e-9)


def _evidence(terms: Floats, scores: Floats) -> Floats:
    """Give each set's squared score statistic for each term."""
    return _robust_evidence(scores @ terms.T, scores**2 @ (terms**2).T)


def room_for_terms(n: float, least: int) -> int:
    """Give the number of terms of one kind that `n` rows can bear."""
    return max(least, min(int(n // ROWS_A_TERM), MOST_TERMS))


def candidates(
    values: Floats, blocks: Ints, ceiling: float, entry: Floats, hurdle: float = 1.0
) -> CandidateTerms:
    """Put forward terms that all have one ceiling and one hurdle."""
    ones = np.ones(len(blocks))
    return CandidateTerms(values, blocks, ceiling * ones, hurdle * ones, entry)


def auxiliary_slopes(predictors: Inputs, inputs: Floats, fit: Smooth, n: float) -> Proposal:
    """Shrinking a slope biases an analysis, so it starts only as the predictors crowd the rows."""
    terms = MainEffects(predictors.main[~predictors.analyzed])
    _, blocks, sizes = np.unique(
        predictors.sources[~predictors.analyzed], return_inverse=True, return_counts=True
    )
    crowd = (
        np.maximum(
            np.minimum(sizes, _CROWDING_LEVELS).sum(), 2 * sizes * (sizes > _CROWDING_LEVELS)
        )
        / n
    )
    ceiling = np.minimum((CROWDED * crowd) ** 2, crowd / IDLE_FREEDOM)
    hurdle = 1 + 2 * np.log(len(sizes) + 1) * ceiling / (1 + ceiling) / sizes
    values = terms(inputs)
    # An indicator's variance is small if its level is rare.
    variances = np.bincount(blocks, np.einsum("ij,ij->i", values, values)) / sizes / values.shape[1]
    ceiling *= np.where(sizes > 1, variances, 1)
    entry = np.zeros((len(fit.links), len(blocks)))
    return (terms,), CandidateTerms(
        values, blocks, ceiling[blocks], hurdle[blocks], entry, pooled=True
    )


@dataclass(frozen=True)
class Search:
    """The search that follows a `linear` fit, in which `slopes` are each set's main effects.

    `n` is the number of rows that the target's information is worth.
    """

    predictors: Inputs
    inputs: Floats
    linear: Smooth
    slopes: Floats
    n: float

    @property
    def _room(self) -> int:
        return room_for_terms(self.n, 2)

    @cached_property
    def _bend(self) -> Floats:
        """Each set's evidence that each predictor has a square or a cube."""
        predictors, bend = self.predictors, np.zeros(self.slopes.shape)
        columns = predictors.symmetric[predictors.curved]
        z = ClippedInputs.on(predictors.grid, columns, columns[:0])(self.inputs)
        z -= z.mean(axis=1, keepdims=True)
        squares = z * z
        sizes = squares.sum(axis=1) + 1e-9
        for power in (squares * z, squares):
            power -= power.mean(axis=1, keepdims=True)
            power -= z * (np.einsum("ij,ij->i", power, z) / sizes)[:, None]
            bend[:, predictors.curved] += _evidence(power, self.linear.scores)
        return bend

    @cached_property
    def _importance(self) -> Floats:
        mass = self.linear.grams[:, :1, 0]
        return self.slopes**2 * mass / self.linear.dispersion[:, None] + self._bend

    def curves(self) -> Proposal:
        """Put forward splines, and the other scale of each skewed predictor."""
        predictors, curved = self.predictors, self.predictors.curved
        hurdle = entry_among(curved.sum())
        leading = _ranks(np.where(curved, self._importance, -1)) < LEADING_CURVES
        wanted = curved & (leading | (self._bend > hurdle))
        wanted &= _ranks(wanted * (self._bend + np.sqrt(self._importance))) < self._room
        chosen = np.flatnonzero(wanted.any(axis=0))
        n_intervals = max(4, min(int(2.2 * self.n**0.2), 12))
        curves = Curves.on(predictors.grid, predictors.symmetric[chosen], n_intervals)
        skewed = np.flatnonzero(predictors.other != predictors.main)
        terms = curves, MainEffects(predictors.other[skewed])
        blocks = np.append(curves.blocks, 2 * len(chosen) + np.arange(len(skewed)))
        entry = np.hstack(
            [
                np.where(wanted[:, chosen[curves.blocks // 2]], 0, np.inf),
                np.where(wanted[:, skewed], 0, hurdle),
            ]
        )
        ceiling = CURVE_CEILING * max(min(curved.sum(), LEADING_CURVES), 2)
        return terms, candidates(evaluate(terms, self.inputs), blocks, ceiling, entry)

    def products(self, fit: Smooth) -> Proposal:
        """Put forward products of important predictors, or of their squares."""
        ranks = _ranks(self._importance)
        chosen = np.flatnonzero((ranks < FACTORS).any(axis=0))
        ranks = ranks[:, chosen]
        squared = np.flatnonzero((ranks < SQUARES).any(axis=0) & self.predictors.curved[chosen])
        factors = ClippedInputs.on(self.predictors.grid, self.predictors.symmetric[chosen], squared)
        z, places = factors(self.inputs), factors.places
        sources = self.predictors.sources[chosen[places]]
        first, second = np.nonzero((places[:, None] < places) & (sources[:, None] != sources))
        plain = np.arange(len(z)) < len(chosen)
        searched = ranks[:, places] < np.where(plain, FACTORS, SQUARES)
        searched = searched[:, first] & searched[:, second]
        leading = plain & (ranks[:, places] < LEADING_PRODUCTS)
        leading = leading[:, first] & leading[:, second]
        rough, squares = np.empty(searched.shape), z * z
        for own, scores in zip(rough, fit.scores, strict=True):
            sums, variances = (z * scores) @ z.T, (squares * scores**2) @ squares.T
            own[:] = _robust_evidence(sums[first, second], variances[first, second])
        # The rough statistic ignores what the fit has explained, and so falls short of the exact.
        hurdle = entry_among(searched.sum(axis=1, keepdims=True))
        wanted = leading | (searched & (rough > hurdle / 2))
        wanted &= _ranks(np.where(leading, np.inf, wanted * rough)) < self._room
        keep = wanted.any(axis=0)
        entry = np.where(leading & wanted, 0, np.where(wanted, hurdle, np.inf))[:, keep]
        bends, own = self._index_bends()
        terms = Products(factors, first[keep], second[keep]), bends
        values = evaluate(terms, self.inputs)
        entry = np.hstack([entry, np.where(own, 0, np.inf)])
        return terms, candidates(values, np.arange(len(values)), CEILING, entry)

    def _index_bends(self) -> tuple[IndexCurves, Bools]:
        """Give a parabola in each set's linear predictor, and flag each set's own.

        It is one term for all the products that a bent link makes (Tukey 1949).
        """
        main = self.predictors.main
        slopes = np.zeros((len(self.slopes), len(self.inputs)))
        slopes[:, main] = self.slopes
        index = slopes @ self.inputs
        scale = 1 / (index.std(axis=1, keepdims=True) + 1e-9)
        sets = np.arange(len(index))
        curves = Curves.on(trimmed_quantiles(index * scale), sets if len(main) > 1 else sets[:0], 1)
        return IndexCurves(slopes * scale, curves), sets[:, None] == curves.columns

    def steps(self, fit: Smooth) -> Proposal:
        """Put forward each set's best jump in one predictor, and its best corner in two."""
        ranks = _ranks(self._importance)
        chosen = np.flatnonzero((ranks < STEPPED).any(axis=0))
        columns, searched = self.predictors.symmetric[chosen], ranks[:, chosen] < STEPPED
        cutter = _Cutter(self.inputs[columns], self.predictors.grid[columns])
        scores, sets = fit.scores, np.arange(len(fit.scores))
        cuts, peaks = zip(
            *(cutter.cut(sets * 0 + j, scores) for j in range(len(columns))), strict=True
        )
        j = peak(np.array(peaks).T * searched)
        cut = np.array(cuts)[j, sets]
        found = [((j, j), (cut, cut))]
        if len(columns) > 1:
            j, k, cut_k = cutter.corner(scores, searched)
            cut_j = cutter.cut(j, scores * cutter.passed(k, cut_k))[0]
            cut_k = cutter.cut(k, scores * cutter.passed(j, cut_j))[0]
            # With its two edges, the corner can stand for any of the four quadrants.
            found += [((j, k), (cut_j, cut_k)), ((j, j), (cut_j, cut_j)), ((k, k), (cut_k, cut_k))]
        pairs, at = (np.hstack(side).T for side in zip(*found, strict=True))
        terms, owner = Steps(columns[pairs], at), np.tile(sets, len(found))
        blocks = owner + len(sets) * (np.arange(len(owner)) >= len(sets))
        entry = np.where(sets[:, None] == owner, STEP_ENTRY, np.inf)
        return (terms,), candidates(terms(self.inputs), blocks, CEILING, entry)


@dataclass(frozen=True)
class _Cutter:
    """Finds where residuals jump along some inputs `x`. Arguments have an entry for each set."""

    x: Floats
    grid: Floats

    @cached_property
    def _sorted(self) -> tuple[Ints, Floats, Bools]:
        order = np.argsort(self.x, axis=1)
        ordered = np.take_along_axis(self.x, order, axis=1)
        inside = (ordered[:, :-1] >= self.grid[:, :1]) & (ordered[:, 1:] <= self.grid[:, -1:])
        return order, ordered, inside & (np.diff(ordered, axis=1) > 1e-9)

    def cut(self, j: Ints, scores: Floats) -> tuple[Floats, Floats]:
        """Give the cut in input `j` at which the running sum of `scores` peaks, and the peak."""
        order, ordered, gaps = self._sorted
        sums = np.cumsum(np.take_along_axis(scores, order[j], axis=1), axis=1)
        sums -= sums[:, -1:] * (np.arange(1, sums.shape[1] + 1) / sums.shape[1])
        peaks = np.abs(sums[:, :-1]) * gaps[j]
        at = peak(peaks)
        return (ordered[j, at] + ordered[j, at + 1]) / 2 + 1e-10, peaks.max(axis=1)

    def passed(self, j: Ints, cuts: Floats) -> Floats:
        """Give the centered indicator that input `j` is past its cut."""
        passed = self.x[j] > cuts[:, None]
        return passed - passed.mean(axis=1, keepdims=True)

    def corner(self, scores: Floats, searched: Bools) -> tuple[Ints, Ints, Floats]:
        """Give the two inputs whose quartiles make the best corner, and the second one's cut."""
        owner = np.repeat(np.arange(len(self.x)), 3)
        cuts = self.grid[:, [GRID // 4, GRID // 2, -1 - GRID // 4]].ravel() + 1e-9
        steps = self.passed(owner, cuts)
        variance = (steps**2).mean(axis=1) + 0.02
        corners = ((steps * scores[:, None]) @ steps.T) ** 2 / np.outer(variance, variance)
        corners *= (owner[:, None] < owner) & searched[:, owner, None] & searched[:, None, owner]
        a, b = np.divmod(peak(corners.reshape(len(scores), -1)), len(owner))
        return owner[a], owner[b], cuts[b]
