"""Four nested smoothers of one number or one yes-or-no outcome, each drawn from its posterior."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from supermice.arrays import Floats, Ints
from supermice.ensemble.penalised import Design, Response, Smooth, fit_smooth, T
from supermice.ensemble.search import curvature, find_products, find_rules, strongest
from supermice.ensemble.terms import Curves, Factors, quantiles

NAMES = ("linear", "splines", "interactions", "thresholds")

Terms = Callable[[Floats], Floats]


@dataclass(frozen=True)
class Standardiser:
    """Turns ``(rows, predictors)`` into inputs: a row of ones, then a row for each predictor."""

    mean: Floats
    scale: Floats

    def __call__(self, X: Floats) -> Floats:
        inputs = np.empty((X.shape[1] + 1, len(X)))
        inputs[0], inputs[1:] = 1, X.T
        inputs[1:] -= self.mean[:, None]
        inputs[1:] *= self.scale[:, None]
        return inputs


@dataclass(frozen=True)
class Predictors:
    """What is known of the predictors from all rows, those to be predicted included.

    Attributes
    ----------
    inputs : ndarray
        ``(1 + predictors, rows)``: a row of ones, then the standardised predictors.
    grid : ndarray
        Their `quantiles`.
    blocks : ndarray
        The indicators of one categorical predictor share a number.
    curved : ndarray
        The inputs with more than two values.
    """

    standardise: Standardiser
    inputs: Floats
    grid: Floats
    blocks: Ints
    curved: Ints

    @classmethod
    def of(cls, X: Floats, sources: tuple[int, ...] = ()) -> "Predictors":
        """Describe `X`, whose columns come from the predictors numbered in `sources`."""
        inputs = np.empty((X.shape[1] + 1, len(X)))
        inputs[0], inputs[1:] = 1, X.T
        x = inputs[1:]
        low, high = x.min(axis=1), x.max(axis=1)
        curved = ((x > low[:, None]) & (x < high[:, None])).any(axis=1)
        mean = x.mean(axis=1)
        x -= mean[:, None]
        # An indicator is scaled by its range, so that a rare level gets no larger a prior.
        spread = np.where(curved, np.sqrt(np.einsum("ij,ij->i", x, x) / len(X)), (high - low) / 2)
        scale = np.divide(1, spread, out=np.zeros(len(x)), where=spread > 1e-10)
        x *= scale[:, None]
        blocks = np.arange(len(inputs))
        if len(sources) == len(x) > 0:
            blocks[1:] = 1 + np.unique(sources, return_inverse=True)[1]
        return cls(Standardiser(mean, scale), inputs, quantiles(inputs), blocks, 1 + np.flatnonzero(curved))


@dataclass(frozen=True)
class Basis:
    """The terms of the largest smoother. Each smaller one uses the leading terms.

    Attributes
    ----------
    curves : Curves, optional
    index : ndarray, optional
        Coefficients of the additive fit, whose prediction is one more input to `later` terms.
    """

    curves: Curves | None = None
    index: Floats | None = None
    later: tuple[Terms, ...] = ()

    def __call__(self, inputs: Floats) -> Floats:
        values = inputs if self.curves is None else np.concatenate([inputs, self.curves(inputs)])
        if self.index is None:
            return values
        inputs = np.vstack([inputs, self.index @ values])
        return np.concatenate([values, *(terms(inputs) for terms in self.later)])


def grow(
    predictors: Predictors, inputs: Floats, response: Response
) -> Iterator[tuple[Basis, Smooth]]:
    """Fit the smoothers in the order of `NAMES`, as far as the rows at `inputs` allow.

    A smoother that finds no terms to add is the one before it.
    """
    n, p = len(response.y), len(inputs) - 1
    if response.family == "probability":
        n = min(n, 3 * int(min(response.y.sum(), n - response.y.sum())))

    # Shrinking a slope biases the analysis, so it starts only as the predictors crowd the rows.
    crowding = (5 * p / n) ** 2
    design = Design.of(inputs, predictors.blocks, crowding, 1 + 2 * np.log(p + 1) * crowding / (1 + crowding))
    design.ceilings[0] = 0
    linear = fit_smooth(design, response)
    yield Basis(), linear
    if n < 20 or p == 0:
        return

    importance = linear.coefficients**2 / (linear.root**2).sum(axis=0) / linear.dispersion
    columns, room = predictors.curved, int(np.clip(n // 12, 2, 20))
    if len(columns) > min(room, 4):
        scores = response.working(linear.link)[1]
        bend = curvature(inputs, predictors.grid, columns, scores)
        importance[columns] += bend
        leading = np.zeros(len(columns), dtype=bool)
        leading[strongest(importance[columns], 4 if n < 10_000 else room)] = True
        wanted = leading | (bend > 2 + 2 * np.log(len(columns)))
        columns = columns[wanted][strongest((bend + np.sqrt(importance[columns]))[wanted], room)]
    n_intervals = int(np.clip(2.2 * n**0.2, 4, 12))
    curves = Curves.on(predictors.grid, columns, n_intervals)
    additive = linear
    if len(curves.columns):
        design += Design.of(curves(inputs), curves.blocks, max(len(columns),2)/2/T["floor"], T["gamma"])
        additive = fit_smooth(design, response, linear)
    yield Basis(curves), additive
    if p == 1 and not len(columns):
        return

    # Curves in the additive prediction itself let effects multiply, or level off at a limit.
    additive_part = additive.coefficients @ design.values
    index = additive.coefficients / (additive_part.std() + 1e-9)
    inputs = np.vstack([inputs, index @ design.values])
    grid = np.vstack([predictors.grid, quantiles(inputs[-1:])])
    ranked = 1 + strongest(importance[1:], 30)
    later: tuple[Terms, ...] = ()
    joint = additive
    if p > 1:
        link = Curves.on(grid, np.array([p + 1]*T["idx"],dtype=int), n_intervals)
        n_squares = int(np.isin(ranked[:4], predictors.curved).cumprod().sum())
        products = find_products(additive, inputs, Factors.on(grid, ranked, n_squares), room)
        later = (link, products)
        design += Design.of(link(inputs), link.blocks, 1/T["floor"], T["gamma"]) + Design.of(
            products(inputs), np.arange(len(products.first)), 1/T["floor"], T["gamma"]
        )
        joint = fit_smooth(design, response, additive)
    yield Basis(curves, index, later), joint
    if n < 40:
        return

    rules = find_rules(additive, inputs, grid, ranked[:5])
    if len(rules.cuts):
        design += Design.of(rules(inputs), np.arange(len(rules.cuts)), 1, 1)
        yield Basis(curves, index, (*later, rules)), fit_smooth(design, response, joint)


@dataclass(frozen=True)
class Drawn:
    """One draw of every smoother: a row of `coefficients` for each of `NAMES`."""

    basis: Basis
    coefficients: Floats

    def __call__(self, inputs: Floats) -> Floats:
        return self.coefficients @ self.basis(inputs)


def draw_smoothers(
    stages: list[tuple[Basis, Smooth]], bootstrap: Floats, rng: Generator
) -> tuple[Drawn, Floats]:
    """Draw the smoothers, and give their held-out linear predictors as ``(learners, rows)``.

    They share the random numbers: an average of independent draws would vary too little.
    """
    basis, largest = stages[-1]
    normals = rng.standard_normal(len(largest.coefficients))
    coefficients = np.zeros((len(NAMES), len(normals)))
    held_out = np.empty((len(NAMES), len(bootstrap)))
    for row, (_, fit) in enumerate(stages):
        coefficients[row:, : len(fit.coefficients)] = fit.draw(bootstrap, normals)
        held_out[row:] = fit.held_out
    return Drawn(basis, coefficients), held_out
