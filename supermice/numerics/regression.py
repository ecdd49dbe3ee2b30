"""The posterior of a linear regression, from one Gram matrix."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from scipy.linalg import lapack
from scipy.special import betainc

from supermice.arrays import Floats
from supermice.numerics.newton import DenseInformation, Information, Posterior
from supermice.numerics.summaries import center_and_factor

#: A Gram matrix cannot resolve a direction that has less than this share of its sum of squares.
SINGULAR = 1e-10
#: A column is collinear with others if they leave less than this share of its sum of squares.
COLLINEAR = 1e-8
# The grid of signal-to-noise ratios R2 / (1 - R2), with the log of a uniform prior on R2.
_RATIOS = np.logspace(-3, 8, 89)
_LOG_PRIOR = np.log(_RATIOS) - 2 * np.log1p(_RATIOS)


@dataclass(frozen=True)
class Line:
    """An intercept and slopes."""

    intercept: float
    slopes: Floats

    def __call__(self, X: Floats) -> Floats:
        return self.intercept + X @ self.slopes


@dataclass(frozen=True)
class LinearPosterior:
    """The estimate of a line and of the residual standard deviation, and one posterior draw.

    Attributes
    ----------
    df : int
        The degrees of freedom of `sigma`.
    shrunk : bool
        True if the rows were too few for least squares.
    """

    estimate: Line
    sigma: float
    drawn: Line
    drawn_sigma: float
    df: int
    shrunk: bool

    def weights_cost(self, n: int) -> float:
        """Give the factor by which bootstrap weights on `n` rows shrink an estimate of sigma.

        They cost the residuals each coefficient's degree of freedom a second time.
        """
        return (n / self.df) ** 0.5


def regress(y: Floats, X: Floats, rng: Generator, weights: Floats | None = None) -> LinearPosterior:
    """Fit least squares and draw the parameters.

    The prior is flat (Rubin 1987): ``sigma**2 = RSS / chi2(df)``, and the coefficients are normal
    with covariance ``sigma**2 * inv(X'X)``. Combinations of predictors that never vary get no
    effect. If too few degrees of freedom remain, the prior is that of `_shrink`.

    Parameters
    ----------
    weights : ndarray, optional
        Bootstrap weights or precisions, with mean 1.
    """
    n = len(y)
    case = np.ones(n) if weights is None else weights
    x_mean, y_mean = case @ X / n, float(case @ y) / n
    centered = y - y_mean
    weighted = centered if weights is None else centered * weights
    root = X if weights is None else X * np.sqrt(weights)[:, None]
    gram = root.T @ root
    floor = SINGULAR * gram.diagonal()
    gram -= (n * x_mean)[:, None] * x_mean
    resolved = gram.diagonal() > floor
    if not resolved.all():
        gram = gram[np.ix_(resolved, resolved)]
    scale = gram.diagonal() ** -0.5
    gram *= scale[:, None] * scale
    cross = (weighted @ X - weighted.sum() * x_mean)[resolved] * scale
    total = float(weighted @ centered)

    def line(coef: Floats, shift: float = 0.0) -> Line:
        slopes = np.zeros(len(resolved))
        slopes[resolved] = coef * scale
        return Line(y_mean + shift - float(x_mean @ slopes), slopes)

    normal = rng.standard_normal(len(cross))
    coef, noise, rank = _solve(gram, cross, normal)
    df = n - 1 - rank
    rss = total - coef @ cross
    shrunk = rank > 0 and df < 3 + rank / 4
    if shrunk:
        coef, noise, rss = _shrink(gram, cross, total, n, normal, rng)
        df = n - 1
    elif rss < 1e-6 * total:
        # The subtraction has cancelled most digits.
        rss = case @ (y - line(coef)(X)) ** 2
    df = max(df, 1)
    sigma = (rss / rng.chisquare(df)) ** 0.5
    drawn = line(coef + sigma * noise, sigma * rng.standard_normal() / n**0.5)
    return LinearPosterior(line(coef), (rss / df) ** 0.5, drawn, sigma, df, shrunk)


def fit_ridge(
    y: Floats, D: Floats, precision: Floats, weights: Floats | None = None
) -> Posterior[Information]:
    """Give the posterior at unit variance. The first column is the intercept, around y's mean."""
    information, level = DenseInformation.of_rows(D, weights, precision), y.mean()
    beta = information.solve(((y - level) * (1.0 if weights is None else weights)) @ D)
    beta[0] += level
    return Posterior(beta, information)


def least_squares(Y: Floats, X: Floats) -> tuple[Floats, int]:
    """Give the coefficients, and the rank of `X`. The units of its columns do not matter."""
    sizes = np.where(X.any(axis=0), np.abs(X).max(axis=0, initial=0), 1)
    coef, _, rank, _ = np.linalg.lstsq(X / sizes, Y, rcond=1e-9)
    return (coef.T / sizes).T, int(rank)


def residuals_of(Y: Floats, X: Floats) -> tuple[Floats, int]:
    """Give what `least_squares` leaves of `Y`, and the rank of `X`."""
    coef, rank = least_squares(Y, X)
    return Y - X @ coef, rank


def chance_of_fit(unexplained: Floats | float, k: int, n: int) -> Floats:
    """Give the F test's p-value, if `k` slopes leave this share of the variance of `n` rows."""
    return betainc((n - k - 1) / 2, k / 2, unexplained)


def whiten(X: Floats) -> tuple[Floats, Floats]:
    """Give `mean` and `axes` such that ``(X - mean) @ axes`` has the identity as covariance.

    Constant and collinear directions are left out, so `axes` may have fewer columns than `X`.
    """
    mean, scale = (own[:, 0] for own in center_and_factor(X.T))
    standard = (X - mean) * scale
    correlation = standard.T @ standard / len(X)
    # Pivoting would let rounding choose the basis, and seeded draws would then depend on units.
    factor = np.zeros_like(correlation)
    for j in range(len(factor)):
        rest = correlation[j:, j] - factor[j:, :j] @ factor[j, :j]
        if rest[0] > COLLINEAR:
            factor[j:, j] = rest / np.sqrt(rest[0])
    kept = factor[:, factor.diagonal() > 0]
    return mean, scale[:, None] * np.linalg.pinv(kept).T


def _solve(gram: Floats, cross: Floats, normal: Floats) -> tuple[Floats, Floats, int]:
    """Give the shortest solution, noise with covariance ``pinv(gram)``, and the rank."""
    if not len(cross):
        return cross, normal, 0
    factor, failed = lapack.dpotrf(gram)
    if not failed and factor.diagonal().min() ** 2 > COLLINEAR:
        return lapack.dpotrs(factor, cross)[0], lapack.dtrtrs(factor, normal)[0], len(cross)
    sizes, axes = np.linalg.eigh(gram)
    sizes, axes = sizes[sizes > SINGULAR], axes[:, sizes > SINGULAR]
    return *along_axes(axes, sizes, cross @ axes, normal), len(sizes)


def along_axes(
    axes: Floats, sizes: Floats, rotated: Floats, normal: Floats
) -> tuple[Floats, Floats]:
    """Solve for moments that are `rotated` to an information's eigenvectors, and give noise too.

    The noise has the symmetric root, which does not depend on the eigenvectors' arbitrary signs.
    """
    return axes @ (rotated / sizes), axes @ (normal @ axes / np.sqrt(sizes))


def _shrink(
    gram: Floats, cross: Floats, total: float, n: int, normal: Floats, rng: Generator
) -> tuple[Floats, Floats, float]:
    """Give the ridge solution, its noise and its penalized RSS, at a drawn penalty.

    Standardised slopes are independent and normal, with a variance that makes the expected R2
    uniform. The penalty is drawn from its marginal posterior, so the spread allows for not
    knowing it, and directions that the rows do not span keep their prior variance.
    """
    sizes, axes = np.linalg.eigh(gram)
    sizes = np.where(sizes > SINGULAR, sizes, 0)
    rotated = np.where(sizes > 0, cross @ axes, 0)
    penalties = len(cross) / (n * _RATIOS[:, None])
    rss = np.maximum(total - (rotated**2 / (sizes + penalties)).sum(axis=1), 1e-14 * total + 1e-300)
    evidence = -np.log1p(sizes / penalties).sum(axis=1) / 2 - (n - 1) / 2 * np.log(rss)
    chosen = np.argmax(evidence + _LOG_PRIOR + rng.gumbel(size=len(rss)))
    sizes = sizes + penalties[chosen]
    return *along_axes(axes, sizes, rotated, normal), rss[chosen]
