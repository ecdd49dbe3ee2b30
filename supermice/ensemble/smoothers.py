"""Four nested smoothers of one number or one yes-or-no outcome, each drawn from its posterior."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from numpy.random import Generator

from supermice.arrays import Floats, Ints
from supermice.ensemble.families import Limited, Probability
from supermice.ensemble.inputs import Inputs
from supermice.ensemble.penalised import Design, Noise, Prior, Response, Smooth, fit_smooth
from supermice.ensemble.search import find_curves, find_products, find_rules, strongest
from supermice.ensemble.terms import Curves, Factors, Logarithms, in_chunks, quantiles

NAMES = ("linear", "splines", "interactions", "thresholds")
UNLIMITED = (-np.inf, np.inf)

_FREE = Prior(ceiling=0, hurdle=1, caution=0)
#: The priors of a parabola, of its halves and of a spline. Where an input plainly bends, its curve
#: is unlikely to be just a parabola; where it does not, doubt costs width for little gain.
_STRAIGHT = (Prior(1, 2.5, 6), Prior(4, 2.5, 6), Prior(1, 1.2, 6))
_BENT = (Prior(0.5, 1.5, 6), Prior(0.5, 1, 6), Prior(0.5, 0.7, 6))
_LOGARITHM = Prior(ceiling=2, hurdle=1, caution=6)
_INDEX = Prior(ceiling=2, hurdle=2, caution=6)
_PRODUCT = Prior(ceiling=2, hurdle=3, caution=6)
_RULE = Prior(ceiling=1, hurdle=1, caution=6)

Terms = Callable[[Floats], Floats]


@dataclass(frozen=True)
class Basis:
    """The terms of a smoother. Each smaller smoother uses the leading ones.

    Attributes
    ----------
    additive, later : tuple of callable
        The terms that follow the inputs themselves.
    index : ndarray, optional
        Coefficients of the additive fit, whose prediction is one more input to `later` terms.
    """

    additive: tuple[Terms, ...] = ()
    index: Floats | None = None
    later: tuple[Terms, ...] = ()

    def predict(self, coefficients: Floats, inputs: Floats) -> Floats:
        """Give the linear predictor for each row of `coefficients`."""
        values = np.concatenate([inputs, *(terms(inputs) for terms in self.additive)])
        links = coefficients[:, : len(values)] @ values
        if self.index is not None and self.later:
            inputs = np.vstack([inputs, self.index @ values])
            later = np.concatenate([terms(inputs) for terms in self.later])
            links += coefficients[:, len(values) :] @ later
        return links


def grow(
    predictors: Inputs,
    inputs: Floats,
    response: Response,
    rng: Generator,
    limits: tuple[float, float] = UNLIMITED,
) -> Iterator[tuple[Basis, Smooth]]:
    """Fit the smoothers in the order of `NAMES`, as far as the rows at `inputs` allow.

    A smoother that finds no terms to add is the one before it.
    """
    n, p = len(response.y), len(inputs) - 1
    if isinstance(response.family, Probability):
        n = min(n, 3 * int(min(response.y.sum(), n - response.y.sum())))
    linear = _fit_linear(predictors, inputs, response, limits, n)
    yield Basis(), linear
    if n < 20 or p == 0:
        return

    # The last bound keeps the terms of a very long table to about half a gigabyte.
    room = max(2, min(n // 12, 12 if n < 10_000 else 20, 4_000_000 // len(response.y)))
    n_intervals = max(4, min(int(2.2 * n**0.2), 8 if n < 10_000 else 12))
    columns, bent, importance = find_curves(linear, predictors.grid, predictors.curved, room)
    curves = Curves.on(predictors.grid, columns, n_intervals)
    logarithms = Logarithms.on(predictors.grid, columns)
    additive = linear
    if len(curves.columns):
        bends = Design(in_chunks(curves, inputs), curves.blocks, _curve_priors(curves, bent))
        additive = _extend(linear, bends + Design.of(logarithms(inputs), _LOGARITHM))
    basis = Basis((curves, logarithms))
    yield basis, additive

    index = additive.coefficients / ((additive.link - response.offset).std() + 1e-9)
    inputs = np.vstack([inputs, index @ additive.design.values])
    basis = replace(basis, index=index)
    ranked = 1 + strongest(importance[1:], 30)
    joint = additive
    if p > 1:
        # Curves in the additive prediction itself let effects multiply, or level off.
        link = Curves.on(
            np.vstack([predictors.grid, quantiles(inputs[-1:])]), np.array([p + 1]), n_intervals
        )
        n_squares = int(np.isin(ranked[:4], predictors.curved).cumprod().sum())
        products = find_products(
            additive, inputs, Factors.on(predictors.grid, ranked, n_squares), room, rng
        )
        bends = Design(in_chunks(link, inputs), link.blocks, (_INDEX,) * len(set(link.blocks)))
        joint = _extend(additive, bends + Design.of(in_chunks(products, inputs), _PRODUCT))
        basis = replace(basis, later=(link, products))
    yield basis, joint
    if n < 40:
        return

    rules = find_rules(additive, inputs, predictors.grid, ranked[:5])
    if len(rules.cuts):
        basis = replace(basis, later=(*basis.later, rules))
        yield basis, _extend(joint, Design.of(rules(inputs), _RULE))


def _extend(fit: Smooth, more: Design) -> Smooth:
    return fit_smooth(fit.design + more, fit.response, fit)


def _curve_priors(curves: Curves, bent: Ints) -> tuple[Prior, ...]:
    """The curves share one allowance of idle freedom, however many there are."""
    _, first, sizes = np.unique(curves.blocks, return_index=True, return_counts=True)
    columns = curves.columns[first].tolist()
    priors = [
        (_BENT if column in bent else _STRAIGHT)[min(size, 3) - 1]
        for column, size in zip(columns, sizes, strict=True)
    ]
    share = max(len(set(columns)), 2)
    return tuple(prior._replace(ceiling=share * prior.ceiling) for prior in priors)


def _slope_priors(predictors: Inputs, n: int) -> tuple[Prior, ...]:
    """Shrinking a slope biases the analysis, so it starts only as the predictors crowd the rows.

    A predictor with many levels is shrunk as a random effect, and so hardly crowds the others.
    """
    sizes = np.bincount(predictors.blocks)[1:]
    squares = np.einsum("ij,ij->i", predictors.inputs, predictors.inputs)
    variances = np.bincount(predictors.blocks, squares / predictors.inputs.shape[1])[1:] / sizes
    crowding = (5 * np.maximum(np.minimum(sizes, 10).sum(), 2 * sizes * (sizes > 10)) / n) ** 2
    hurdles = 1 + 2 * np.log(len(sizes) + 1) * crowding / (1 + crowding) / sizes
    return (_FREE, *(Prior(*pair, 0) for pair in zip(crowding * variances, hurdles, strict=True)))


def _fit_linear(
    predictors: Inputs, inputs: Floats, response: Response, limits: tuple[float, float], n: int
) -> Smooth:
    """Fit the main effects, under a link that respects the `limits` if predictions near them."""
    design = Design(inputs, predictors.blocks, _slope_priors(predictors, n))
    fit = fit_smooth(design, response)
    if limits == UNLIMITED:
        return fit
    # A mean can arrive at a limit that the values take, but only draws near one that they do not.
    low, high = limits
    taken = min(response.y.min() - low, high - response.y.max()) < 1e-8
    softness = min((0.1 if taken else 1.1) * np.sqrt(fit.dispersion), (high - low) / 8)
    family, reach = Limited(low, high, softness), fit.coefficients @ predictors.inputs
    if np.abs(family.mean(reach) - reach).mean() < 0.01 * np.sqrt(fit.dispersion):
        return fit
    return fit_smooth(design, replace(response, family=family), fit)


@dataclass(frozen=True)
class Drawn:
    """One draw of every smoother: a row of `coefficients` for each of `NAMES`."""

    basis: Basis
    coefficients: Floats

    def __call__(self, inputs: Floats) -> Floats:
        return in_chunks(partial(self.basis.predict, self.coefficients), inputs)


def draw_smoothers(
    stages: list[tuple[Basis, Smooth]], bootstrap: Floats, rng: Generator, *, pure: bool
) -> tuple[Drawn, Floats]:
    """Draw the smoothers, and give their held-out linear predictors as ``(learners, rows)``.

    They share one `Noise`: an average of independent draws would vary too little.
    """
    basis, largest = stages[-1]
    noise = Noise.of(bootstrap, len(largest.coefficients), rng, pure=pure)
    coefficients = np.zeros((len(NAMES), len(largest.coefficients)))
    held_out = np.empty((len(NAMES), len(bootstrap)))
    for row, (_, fit) in enumerate(stages):
        coefficients[row:, : len(fit.coefficients)] = fit.draw(noise)
        held_out[row:] = fit.held_out
    return Drawn(basis, coefficients), held_out
