"""A Gibbs sampler for the linear mixed model, on each cluster's cross-products."""

import numpy as np
from numpy.random import Generator
from scipy.linalg import lapack
from scipy.optimize import minimize_scalar
from scipy.sparse import csr_array
from scipy.special import log_ndtr, logsumexp, ndtri

from supermice.arrays import Floats, Ints
from supermice.numerics.logistic import fit_logistic
from supermice.numerics.priors import slope_precision

#: The prior standard deviation of the scale of each random effect, in the units of ``y``.
SCALE_PRIOR = 2.0


def _draw_normal(precision: Floats, score: Floats, rng: Generator) -> Floats:
    """Draw with mean ``inv(precision) @ score`` and covariance ``inv(precision)``."""
    factor = np.linalg.cholesky(precision).T
    standard = lapack.dtrtrs(factor, score, trans=1)[0] + rng.standard_normal(len(score))
    return lapack.dtrtrs(factor, standard)[0]


class MixedSampler:
    """Draws of ``y = X @ fixed + Z @ effects[cluster] + noise``, given the noise's variance.

    Effects are ``scale * u``, with a normal prior on ``scale`` and an inverse Wishart prior on
    the covariance of ``u``. The redundant scale makes the prior of each standard deviation
    weak and heavy-tailed, and lets the chain leave zero quickly. The fixed effects are drawn with
    the random ones integrated out, so neither holds the other back.

    Parameters
    ----------
    X, Z : ndarray
        The designs, of about unit variance, with their intercepts. `X` has full rank.
    cluster : ndarray
        Codes 0, 1, ..., each of which occurs.
    precision : float
        Of a normal prior on each fixed effect.
    """

    def __init__(self, X: Floats, Z: Floats, cluster: Ints, precision: float) -> None:
        self._X, self._precision = X, precision
        n, q = Z.shape
        # Row g * q + j of this matrix is column j of Z within cluster g.
        places = ((cluster[:, None] * q + np.arange(q)).ravel(), np.repeat(np.arange(n), q))
        self._by_cluster = csr_array((Z.ravel(), places))
        self._by_row = self._by_cluster.T
        self._xx = X.T @ X
        self._zx = (self._by_cluster @ X).reshape(-1, q, X.shape[1])
        self._zz = (self._by_cluster @ Z).reshape(-1, q, q)
        self.scale, self._u_precision = np.full(q, 0.5), np.eye(q)
        self.fixed, self.effects = np.zeros(X.shape[1]), np.zeros(self._zz.shape[:2])

    def observe(self, y: Floats) -> None:
        """Set the response."""
        self._xy, self._yy = y @ self._X, y @ y
        self._zy = (self._by_cluster @ y).reshape(self.effects.shape)

    def step(self, variance: float, rng: Generator) -> float:
        """Draw all effects and their covariance once. Give the residual sum of squares."""
        scale, (n_clusters, q) = self.scale, self.effects.shape
        u_precision = self._zz * np.outer(scale, scale) / variance + self._u_precision
        root = np.linalg.inv(np.linalg.cholesky(u_precision))
        loading = root * scale / variance
        x_part = (loading @ self._zx).reshape(n_clusters * q, -1)
        y_part = np.einsum("gij,gj->gi", loading, self._zy).ravel()
        # The first term outweighs the rounding error of the subtraction.
        ridge = 1e-12 * len(self._X) / variance + self._precision
        precision = self._xx / variance - x_part.T @ x_part + ridge * np.eye(len(self.fixed))
        self.fixed = fixed = _draw_normal(precision, self._xy / variance - y_part @ x_part, rng)

        standard = y_part - x_part @ fixed + rng.standard_normal(len(y_part))
        u = np.einsum("gji,gj->gi", root, standard.reshape(n_clusters, q))
        # A Wishart draw, as the cross-product of normal rows.
        rows = rng.standard_normal((n_clusters + q + 1, q))
        rows = rows @ np.linalg.inv(np.linalg.cholesky(np.eye(q) + u.T @ u))
        self._u_precision = rows.T @ rows

        information = np.einsum("gi,gij,gj->ij", u, self._zz, u)
        score = (u * (self._zy - self._zx @ fixed)).sum(axis=0)
        precision = information / variance + np.eye(q) / SCALE_PRIOR**2
        self.scale = scale = _draw_normal(precision, score / variance, rng)
        self.effects = u * scale
        rss = self._yy + fixed @ (self._xx @ fixed - 2 * self._xy)
        return float(rss + scale @ (information @ scale - 2 * score))

    def fitted(self) -> Floats:
        """Give each row's mean under the current draw."""
        return self._X @ self.fixed + self._by_row @ self.effects.ravel()

    def effects_root(self) -> Floats:
        """Give the matrix that turns a row of standard normals into a new cluster's effects."""
        return np.linalg.inv(np.linalg.cholesky(self._u_precision)) * self.scale


def probit_start(y: Floats, X: Floats, cluster: Ints, rng: Generator) -> tuple[Floats, float]:
    """Give each row's latent mean and the spread of the intercepts, near the posterior.

    A chain of latent values takes hundreds of steps to find a large variance by itself. Here the
    marginal probabilities are held fixed, and the variance is found by quadrature.
    """
    chances = fit_logistic(y, X, 2, penalty=slope_precision(X)).probabilities(X)[:, 1]
    marginal, sign = ndtri(chances.clip(1e-9, 1 - 1e-9)), 2 * y - 1
    nodes = np.linspace(-3.5, 3.5, 15)

    def log_joint(spread: float) -> Floats:
        means = marginal * np.hypot(1, spread) + spread * nodes[:, None]
        return (
            np.transpose([np.bincount(cluster, row) for row in log_ndtr(sign * means)])
            - nodes**2 / 2
        )

    def loss(spread: float) -> float:
        return (spread / SCALE_PRIOR) ** 2 / 2 - logsumexp(log_joint(spread), axis=1).sum()

    spread = minimize_scalar(loss, bounds=(0, 6), options={"xatol": 0.1}).x
    joint = log_joint(spread)
    effects = nodes[np.argmax(joint + rng.gumbel(size=joint.shape), axis=1)]
    return marginal * np.hypot(1, spread) + spread * effects[cluster], spread
