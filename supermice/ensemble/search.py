"""Find the curves, products and thresholds that a fit's residuals call for.

A term must clear a hurdle that grows with the number searched, so that noise rarely does.
"""

import numpy as np
from numpy.random import Generator

from supermice.arrays import Floats, Ints
from supermice.ensemble.penalised import Smooth
from supermice.ensemble.terms import Factors, Products, Rules

#: This many of the most important inputs get curves, and products with each other, whatever the
#: residuals say. A doubt that the observed rows cannot settle is then drawn, not ignored.
_LEADING_CURVES, _LEADING_PRODUCTS = 4, 3
#: The squared t statistic that a threshold needs, since every cut was tried.
_RULE_HURDLE = 18.0


def strongest(evidence: Floats, count: int) -> Ints:
    """Give the places of the `count` largest entries. Rounding error does not break ties."""
    return np.argsort(-evidence.astype(np.float32), kind="stable")[:count]


def find_curves(
    linear: Smooth, grid: Floats, columns: Ints, most: int
) -> tuple[Ints, Ints, Floats]:
    """Choose at most `most` of the inputs in `columns` for curves.

    Also give those that plainly bend, and every input's importance: its squared t statistic, plus
    those of its square and cube.
    """
    importance = linear.coefficients**2 / (linear.root**2).sum(axis=0) / linear.dispersion
    z = Factors.on(grid, columns, 0)(linear.design.values)
    z -= z.mean(axis=1, keepdims=True)
    squares, bend = z * z, np.zeros(len(columns))
    sizes = squares.sum(axis=1) + 1e-9
    for power in (squares * z, squares):
        power -= power.mean(axis=1, keepdims=True)
        power -= z * (np.einsum("ij,ij->i", power, z) / sizes)[:, None]
        bend += (power @ linear.scores) ** 2 / (power**2 @ linear.scores**2 + 1e-9)
    importance[columns] += bend
    hurdle = 2 + 2 * np.log(max(len(columns), 1))
    wanted = bend > hurdle
    wanted[strongest(importance[columns], _LEADING_CURVES)] = True
    merit = bend + np.sqrt(importance[columns])
    return columns[wanted][strongest(merit[wanted], most)], columns[bend > hurdle + 6], importance


def find_products(
    fit: Smooth, inputs: Floats, factors: Factors, most: int, rng: Generator
) -> Products:
    """Choose at most `most` products of `factors`, which come in order of importance.

    Each t statistic gets its sampling noise, so that a near miss is chosen in some draws.
    """
    z = factors(inputs)
    n_plain = len(factors.columns)
    source = np.arange(len(z)) % n_plain
    first, second = np.nonzero(source[:, None] < source)
    leading = np.maximum(first, second) < min(_LEADING_PRODUCTS, n_plain)
    if leading.all():
        return Products(factors, first[:most], second[:most])
    hurdle = 2 + 2 * np.log(len(first))
    weighted = z * fit.scores
    rough = (weighted @ z.T) ** 2 / (weighted**2 @ (z**2).T + 1e-9)
    shortlist = strongest(rough[first, second] + 1e6 * leading, most + 6)
    first, second, leading = first[shortlist], second[shortlist], leading[shortlist]
    evidence = rng.normal(np.sqrt(fit.evidence(z[first] * z[second]))) ** 2 + hurdle * leading
    keep = strongest(evidence, min(most, int((evidence >= hurdle).sum())))
    return Products(factors, first[keep], second[keep])


def find_rules(fit: Smooth, inputs: Floats, grid: Floats, columns: Ints) -> Rules:
    """Look for a jump in each of some inputs, and for the best corner in any two."""
    x = inputs[columns]
    order = np.argsort(x, axis=1)
    ordered = np.array([values[rows] for values, rows in zip(x, order, strict=True)])
    gaps = np.diff(ordered, axis=1) > 1e-9

    def best_cut(j: int, values: Floats) -> float:
        """The running sum of residuals peaks where they jump."""
        at = (np.abs(np.cumsum((values - values.mean())[order[j]])[:-1]) * gaps[j]).argmax()
        return (ordered[j, at] + ordered[j, at + 1]) / 2 + 1e-10

    pairs = [(j, j) for j in range(len(x))]
    cuts = [(best_cut(j, fit.scores),) * 2 for j in range(len(x))]
    if len(x) > 1:
        coarse = [sorted(set(row)) for row in grid[columns, 8:-1:8].tolist()]
        owner = np.repeat(np.arange(len(x)), [len(row) for row in coarse])
        steps = 1.0 * (x[owner] > np.concatenate(coarse)[:, None] + 1e-9)
        share = steps.mean(axis=1)
        steps -= share[:, None]
        variance = share * (1 - share) + 0.02
        corners = ((steps * fit.scores) @ steps.T) ** 2 / np.outer(variance, variance)
        corners *= owner[:, None] < owner
        a, b = divmod(int(corners.astype(np.float32).argmax()), len(owner))
        j, k = owner[a], owner[b]
        cut_j = best_cut(j, fit.scores * steps[b])
        cut_k = best_cut(k, fit.scores * ((x[j] > cut_j) - np.mean(x[j] > cut_j)))
        pairs += [(j, k), (j, j), (k, k)]
        cuts += [(cut_j, cut_k), (cut_j, cut_j), (cut_k, cut_k)]
    found = Rules(columns[np.array(pairs)], np.array(cuts))
    keep = fit.evidence(found(inputs)[: len(x) + 1]) > _RULE_HURDLE
    # With its two edges, the corner's rule can stand for any of the four quadrants.
    kept = np.flatnonzero(keep[np.minimum(np.arange(len(pairs)), len(keep) - 1)])
    return Rules(found.columns[kept], found.cuts[kept])
