"""Find the curves, products and thresholds that a fit's residuals call for.

A term must clear a hurdle that grows with the number searched, so that noise rarely does.
"""

import numpy as np

from supermice.arrays import Floats, Ints
from supermice.ensemble.penalised import Smooth, T
from supermice.ensemble.terms import Factors, Products, Rules

#: The squared t statistic that a threshold needs, since every cut was tried.
_RULE_HURDLE = 14.0


def strongest(evidence: Floats, count: int) -> Ints:
    """Give the places of the `count` largest entries. Rounding error never breaks a tie."""
    return np.argsort(-evidence.astype(np.float32), kind="stable")[:count]


def curvature(inputs: Floats, grid: Floats, columns: Ints, scores: Floats) -> Floats:
    """Score each of some predictors for a square or a cube in the residuals."""
    factors = Factors.on(grid, columns, 0)
    z = factors(inputs)
    evidence = np.zeros(len(columns))
    squares = z * z
    for power in (squares, squares * z):
        power = power - power.mean(axis=1, keepdims=True)
        power -= z * np.einsum("ij,ij->i", power, z)[:, None] / z.shape[1]
        evidence += (power @ scores) ** 2 / (power**2 @ scores**2 + 1e-9)
    return evidence


def find_products(fit: Smooth, inputs: Floats, factors: Factors, most: int) -> Products:
    """Choose at most `most` products of `factors`, which come in order of importance."""
    z = factors(inputs)
    scores = fit.response.working(fit.link)[1]
    weighted = z * scores
    rough = (weighted @ z.T) ** 2 / (weighted**2 @ (z**2).T + 1e-9)
    n_plain = len(factors.columns)
    source = np.r_[:n_plain, : factors.n_squares]
    first, second = np.nonzero(source[:, None] < source)
    # The leading predictors' products enter unasked, so that doubt about them is drawn too.
    leading = np.maximum(first, second) < min(T["top"], n_plain)
    hurdle = 2 * np.log(len(first) + 1)
    shortlist = strongest(rough[first, second] + 1e6 * leading, 2 * most)
    first, second, leading = first[shortlist], second[shortlist], leading[shortlist]
    evidence = fit.evidence(z[first] * z[second]) + hurdle * leading
    keep = strongest(evidence, min(most, int((evidence >= hurdle).sum())))
    return Products(factors, first[keep], second[keep])


def find_rules(fit: Smooth, inputs: Floats, grid: Floats, columns: Ints) -> Rules:
    """Look for jumps in each of some predictors, and for the best corner in any two."""
    scores = fit.response.working(fit.link)[1]
    x = inputs[columns]
    order = np.argsort(x, axis=1)
    ordered = np.take_along_axis(x, order, axis=1)
    gaps = np.diff(ordered, axis=1) > 1e-9

    def best_cut(j: int, values: Floats) -> float:
        """The running sum of residuals peaks where they jump."""
        at = (np.abs(np.cumsum((values - values.mean())[order[j]])[:-1]) * gaps[j]).argmax()
        return (ordered[j, at] + ordered[j, at + 1]) / 2 + 1e-10

    pairs = [(j, j) for j in range(len(x))]
    cuts = [(best_cut(j, scores),) * 2 for j in range(len(x))]
    if len(x) > 1:
        coarse = grid[columns, 8:-1:8] + 1e-9
        steps = (x[:, None] > coarse[:, :, None]).reshape(coarse.size, -1).astype(float)
        share = steps.mean(axis=1)
        steps -= share[:, None]
        variance = share * (1 - share) + 0.02
        owner = np.repeat(np.arange(len(x)), coarse.shape[1])
        corners = ((steps * scores) @ steps.T) ** 2 / np.outer(variance, variance)
        corners *= owner[:, None] < owner
        a, b = divmod(int(corners.astype(np.float32).argmax()), len(owner))
        j, k = owner[a], owner[b]
        cut_j = best_cut(j, scores * steps[b])
        cut_k = best_cut(k, scores * ((x[j] > cut_j) - np.mean(x[j] > cut_j)))
        pairs += [(j, k), (j, j), (k, k)]
        cuts += [(cut_j, cut_k), (cut_j, cut_j), (cut_k, cut_k)]
    found = Rules(columns[np.array(pairs)], np.array(cuts))
    keep = fit.evidence(found(inputs)) > _RULE_HURDLE
    if len(x) > 1:
        # With its two edges, the corner's rule can stand for any of the four quadrants.
        keep[-3:] = keep[-3]
    return Rules(found.columns[keep], found.cuts[keep])
