"""Linear discriminant analysis from the classes' moments."""

import numpy as np
from scipy.linalg import eigh

from supermice.arrays import Floats, Ints
from supermice.numerics.summaries import group_sums

#: The size that an absent class is given, so that nothing is divided by zero.
ABSENT_SIZE = 1e-12


def class_scatter(
    codes: Ints, X: Floats, weights: Floats, count: int = 0
) -> tuple[Floats, Floats, Floats]:
    """Give the classes' sizes, their means as ``(predictors, classes)``, and the scatter within."""
    sizes = np.maximum(np.bincount(codes, weights, count), ABSENT_SIZE)
    means = group_sums(codes, X, weights, count) / sizes[:, None]
    root = (X - means[codes]) * np.sqrt(weights)[:, None]
    return sizes, means.T, root.T @ root


def class_moments(codes: Ints, X: Floats, weights: Floats) -> tuple[Floats, Floats, Floats]:
    """Give the `class_scatter` as one covariance, with its degrees of freedom and a ridge."""
    sizes, means, scatter = class_scatter(codes, X, weights)
    df = max(int(np.count_nonzero(weights)) - len(sizes), 1)
    # Keeps wide and separated fits finite, and vanishes quickly as rows are added.
    ridge = ((X.shape[1] / df) ** 2 + 1e-8) * X.var(axis=0) + 1e-12
    return sizes, means, scatter / df + np.diag(ridge)


def discriminant(sizes: Floats, means: Floats, covariance: Floats) -> tuple[Floats, Floats]:
    """Give each class's intercept and slopes. `means` is ``(..., predictors, classes)``."""
    slopes = np.asarray(np.linalg.solve(covariance, means), dtype=float)
    return np.log(sizes) - (means * slopes).sum(axis=-2) / 2, slopes


def separating_scores(sizes: Floats, means: Floats, covariance: Floats) -> Floats:
    """Give the discriminant in the directions that separate the classes, without their sizes.

    In those, the classes' means vary more than the rows within a class. Each class has a row: its
    intercept, and then its slopes.
    """
    shares = sizes / sizes.sum()
    center = means @ shares
    means = means - center[:, None]
    ratios, axes = eigh(means * shares @ means.T, covariance)
    axes = axes[:, ratios > 1]
    places = means.T @ axes
    slopes = places @ axes.T
    return np.column_stack([-(places**2).sum(axis=1) / 2 - slopes @ center, slopes])
