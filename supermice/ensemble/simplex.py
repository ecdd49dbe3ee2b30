"""Ensemble weights: non-negative, summing to one, and of least loss."""

from functools import partial

import numpy as np
from scipy.optimize import nnls

from supermice.arrays import Floats
from supermice.numerics.newton import step_lengths


def least_squares_weights(errors: Floats, weights: Floats) -> Floats:
    """Minimise ``sum(weights * (errors @ a) ** 2)`` over the simplex.

    `errors` has one column for each learner. The non-negative minimiser of
    ``|R a|² + (sum(a) - 1)²`` points in the direction of the answer and is never zero, so one
    call of NNLS solves the problem exactly.
    """
    gram = errors.T @ (errors * weights[:, None])
    size = np.diag(gram)
    if size.min() == 0:
        return np.eye(len(gram))[size.argmin()]
    # Scaling each column to unit length keeps one wild learner from swamping the others' digits.
    scale = np.sqrt(size.min() / size)
    values, vectors = np.linalg.eigh(gram / size.min() * np.outer(scale, scale))
    root = np.sqrt(np.maximum(values, 1e-12))[:, None] * vectors.T
    solution = scale * nnls(np.vstack([root, scale]), np.eye(len(gram) + 1)[-1])[0]
    return solution / solution.sum()


def _log_loss(weights: Floats, mixed: Floats, change: Floats, lengths: Floats) -> Floats:
    return -np.log(mixed + lengths * change) @ weights


def log_loss_weights(likelihoods: Floats, weights: Floats) -> Floats:
    """Maximise ``sum(weights * log(likelihoods @ a))`` over the simplex, by Newton's method.

    `likelihoods` holds the positive probability that each learner gave each row's own class.
    """
    shares = np.full(likelihoods.shape[1], 1 / likelihoods.shape[1])
    mixed = likelihoods @ shares
    value = weights @ np.log(mixed)
    for _ in range(50):
        # To second order in r = new / old, -log(r) is (r - 2)² / 2 plus a constant.
        step = least_squares_weights(likelihoods / mixed[:, None] - 2, weights) - shares
        change = likelihoods @ step
        (length,) = step_lengths(partial(_log_loss, weights, mixed, change), 1)
        shares, mixed = shares + length * step, mixed + length * change
        gain, value = (new := weights @ np.log(mixed)) - value, new
        if gain < 1e-4:
            break
    return shares
