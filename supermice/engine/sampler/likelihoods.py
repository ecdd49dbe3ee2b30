"""Working models of an outcome: a draw of their parameters, and the likelihood that it gives.

Each contains the analysis model, and is wider where the data ask for it, so that an analysis with
the wrong errors does not bend the imputations towards itself.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.linalg import LinAlgError
from numpy.random import Generator
from scipy import linalg, ndimage, special
from statsmodels.genmod import families

from supermice.arrays import Bools, Floats, Ints

#: "y", and where there are any "offset", "status", "entry" and "strata", one value a row.
Response = Mapping[str, Floats]

#: The p-value below which a curve, unequal variance or errors that are not normal are modelled.
#: To model them always would be valid too, but chains then take far longer to settle.
_EVIDENCE = 0.01


@dataclass(frozen=True)
class Terms:
    """How to treat the columns of a design.

    Attributes
    ----------
    penalty : ndarray
        The ridge penalty of each column.
    curves : list of ndarray
        Groups of columns that stay out of the model unless the data ask for them.
    n_modelled : int
        The first so many columns may predict the variance.
    plain : bool
        Keep to the analysis model, whatever the data say.
    """

    penalty: Floats
    curves: list[Ints]
    n_modelled: int
    plain: bool


@dataclass(frozen=True)
class Likelihood:
    """An outcome model at one draw of its parameters.

    Attributes
    ----------
    coefficients : ndarray
        Of each linear predictor, as ``(predictors, design columns)``.
    log : callable
        Takes the response of some rows, each as ``(rows, 1)``, and the linear predictors of their
        candidates, ``(predictors, rows, candidates)``. Gives the log likelihood up to a constant.
    mode : ndarray
        The estimate, from which the next fit starts.
    """

    coefficients: Floats
    log: Callable[[Response, Floats], Floats]
    mode: Floats | None = None


def _factor(D: Floats, weights: Floats | None, penalty: Floats) -> Floats:
    gram = D.T @ D if weights is None else (D.T * weights) @ D
    return np.asarray(np.linalg.cholesky(gram + np.diag(penalty)), dtype=float)


def _solve(root: Floats, right: Floats) -> Floats:
    return linalg.lapack.dpotrs(root, right, lower=True)[0]


def _noise(root: Floats, rng: Generator) -> Floats:
    """Draw from the normal whose precision has the Cholesky factor `root`."""
    return _solve(root, root @ rng.standard_normal(len(root)))


def _draw(beta: Floats, root: Floats, scale: float, terms: Terms, rng: Generator) -> Floats:
    """Draw normal coefficients, given that the curves which fail Wald's test are zero."""
    drawn = beta + scale * _noise(root, rng)
    if not terms.curves:
        return drawn
    cov = scale**2 * _solve(root, np.eye(len(beta)))

    def is_needed(c: Ints) -> bool:
        return special.chdtrc(len(c), beta[c] @ np.linalg.solve(cov[c][:, c], beta[c])) < _EVIDENCE

    out = [j for curve in terms.curves if terms.plain or not is_needed(curve) for j in curve]
    return drawn - cov[:, out] @ np.linalg.solve(cov[out][:, out], drawn[out])


def linear(response: Response, D: Floats, terms: Terms, rng: Generator) -> Likelihood:
    """Draw a linear model, with the variance and the shape of its errors as the data show them."""
    y, penalty = response["y"] - response.get("offset", 0), terms.penalty
    root = _factor(D, None, penalty)
    beta = _solve(root, D.T @ y)
    residuals = y - D @ beta
    gamma = np.zeros(len(beta))
    if not terms.plain:
        gamma[: terms.n_modelled] = _log_variance(residuals, D[:, : terms.n_modelled], rng)
    unequal = bool(gamma.any())
    log_variance = D @ gamma
    least, most = log_variance.min(), log_variance.max()
    if unequal:
        weights = np.exp(-log_variance)
        root = _factor(D, weights, penalty)
        beta = _solve(root, D.T @ (weights * y))
        residuals = (y - D @ beta) * np.sqrt(weights)
    squares = residuals @ residuals + 1e-12 * y.var()
    sigma = np.sqrt(squares / rng.chisquare(max(len(y) - len(beta), len(y) / 2)))
    beta = _draw(beta, root, sigma, terms, rng)
    density = _normal if terms.plain else _log_density(residuals / np.sqrt(squares / len(y)))

    def log(response: Response, eta: Floats) -> Floats:
        errors = (response["y"] - response.get("offset", 0) - eta[0]) / sigma
        if not unequal:
            return density(errors)
        half = np.clip(eta[1], least, most) / 2
        return density(errors * np.exp(-half)) - half

    return Likelihood(np.array([beta, gamma] if unequal else [beta]), log)


def _log_variance(residuals: Floats, D: Floats, rng: Generator) -> Floats:
    """Draw the coefficients of the log variance, or give zeros if Koenker's test finds no need."""
    squares = residuals**2 / (np.mean(residuals**2) or 1)
    root = _factor(D, None, np.r_[0, np.full(D.shape[1] - 1, 10.0)])
    gamma, score = np.zeros(D.shape[1]), D.T @ (squares - 1)
    statistic = score @ _solve(root, score) / (squares.var() or 1)
    if not special.chdtrc(D.shape[1] - 1, statistic) < _EVIDENCE:
        return gamma
    for _ in range(6):  # Fisher scoring, with outliers capped so that no step overshoots
        excess = np.minimum(squares * np.exp(-D @ gamma), 12) - 1
        gamma += _solve(root, D.T @ excess)
    return gamma + excess.std() * _noise(root, rng)


def _normal(errors: Floats) -> Floats:
    return -0.5 * errors**2


def _log_density(errors: Floats) -> Callable[[Floats], Floats]:
    """Give the normal log density, or a kernel estimate if Jarque and Bera's test rejects that."""
    n, squares = len(errors), errors**2
    statistic = n * (np.mean(squares * errors) ** 2 / 6 + (np.mean(squares**2) - 3) ** 2 / 24)
    if n < 50 or special.chdtrc(2, statistic) > _EVIDENCE:
        return _normal
    spread = np.subtract(*np.quantile(errors, [0.75, 0.25])) / 1.34
    width = 0.9 * np.clip(spread, 0.2, 1) * n**-0.2
    reach, step = 2 * np.abs(errors).max() + 5, width / 8
    grid = np.arange(-reach, reach, step)

    def cell(e: Floats) -> Ints:
        return np.clip((e + reach) / step + 0.5, 0, len(grid) - 1).astype(np.intp)

    # The errors shrink by as much as the kernel spreads them.
    counts = np.bincount(cell(errors / np.hypot(1, width)), minlength=len(grid))
    kernel = ndimage.gaussian_filter1d(counts / (n * step), 8)
    tails = 0.37 * (1 + grid**2 / 3) ** -2  # Student's t on 3 df: no error is impossible
    table = np.log(kernel + 3 / n * tails)
    return lambda e: table[cell(np.nan_to_num(e, nan=reach))]


def glm(
    family: Any, response: Response, D: Floats, terms: Terms, start: Floats | None, rng: Generator
) -> Likelihood:
    """Draw a generalised linear model. Counts may be overdispersed, as a negative binomial."""
    y, offset, link = response["y"], response.get("offset", 0), family.link
    eta = link(family.starting_mu(y)) - offset if start is None else D @ start
    counts = isinstance(family, families.Poisson | families.NegativeBinomial)
    binary = np.isin(y, (0, 1)).all()
    # Log odds and log rates have no units, so their values and steps can be capped.
    cap = 25 if isinstance(link, families.links.Logit | families.links.Log) else np.inf
    alpha = 0.0
    for iteration in range(50):
        capped = np.clip(eta + offset, -cap, np.inf if counts else cap)
        mu, slope = link.inverse(capped), link.inverse_deriv(capped)
        if counts and (iteration or start is not None):
            damping = (1 + alpha * mu) ** -2
            alpha = max(damping @ ((y - mu) ** 2 - mu), 0) / (damping @ mu**2)
        spread = mu * (1 + alpha * mu) if counts else family.variance(mu)
        scale = 1.0 if counts or binary else np.mean((y - mu) ** 2 / spread)
        weights = slope**2 / spread / scale
        root = _factor(D, weights, terms.penalty)
        beta = _solve(root, D.T @ (weights * eta + slope * (y - mu) / spread / scale))
        change = D @ beta - eta
        if iteration and weights @ change**2 < 1:  # The next step would be of no account.
            break
        eta = eta + change / max(1, 8 * np.abs(change).max() / cap)
    if not np.isfinite(beta).all():
        raise LinAlgError("the outcome model diverged")
    if counts:
        family = families.NegativeBinomial(alpha=alpha) if alpha > 1e-4 else families.Poisson()

    def log(response: Response, eta: Floats) -> Floats:
        mu = link.inverse(eta[0] + response.get("offset", 0))
        return -(family.resid_dev(np.broadcast_to(response["y"], mu.shape), mu) ** 2) / (2 * scale)

    return Likelihood(_draw(beta, root, 1, terms, rng)[None], log, beta)


class _RiskSets:
    """Sums over the rows at risk at each event time of each stratum."""

    def __init__(self, response: Response) -> None:
        self._times = np.unique(response["y"])
        self._events = response["status"] > 0
        ends = self._key(response, "y")
        self._keys, self.deaths = np.unique(ends[self._events], return_counts=True)
        self._first, self._last = self.span(response)

    def _key(self, response: Response, time: str, side: Any = "right") -> Floats:
        ranks = np.searchsorted(self._times, response.get(time, -np.inf), side)
        return response.get("strata", 0 * response["y"]) * (len(self._times) + 1) + ranks

    def span(self, response: Response) -> tuple[Ints, Ints]:
        """Give, for each row, the range of the event times at which it is at risk."""
        starts, ends = self._key(response, "entry", "left"), self._key(response, "y")
        return np.searchsorted(self._keys, starts, "right"), np.searchsorted(
            self._keys, ends, "right"
        )

    def total(self, values: Floats) -> Floats:
        size = len(self._keys) + 1
        steps = np.bincount(self._last, values, size) - np.bincount(self._first, values, size)
        return np.cumsum(steps[::-1])[::-1][1:]

    def hazard(self, risk: Floats) -> tuple[Floats, Floats]:
        """Give the total risk at each event time, and Breslow's cumulative hazard from 0."""
        totals = np.maximum(self.total(risk), 1e-12 * risk.max())
        return totals, np.r_[0, np.cumsum(self.deaths / totals)]

    def exposure(self, cumulative: Floats) -> Floats:
        return cumulative[self._last] - cumulative[self._first]


def cumulative_hazard(time: Floats, status: Floats, learn: Bools | slice = slice(None)) -> Floats:
    """Give the Nelson-Aalen estimate at each row's time (White and Royston 2009)."""
    response = {"y": np.asarray(time, float), "status": np.asarray(status, float)}
    sets = _RiskSets({key: values[learn] for key, values in response.items()})
    return sets.hazard(np.ones(len(time))[learn])[1][sets.span(response)[1]]


def cox(
    response: Response, D: Floats, terms: Terms, start: Floats | None, rng: Generator
) -> Likelihood:
    """Draw a proportional hazards model, with Breslow's baseline at the drawn coefficients."""
    sets, events = _RiskSets(response), response["status"] > 0
    offset = response.get("offset", 0)
    beta = np.zeros(D.shape[1]) if start is None else start
    penalty = np.r_[1, terms.penalty[1:]]  # The baseline absorbs the intercept.
    for _ in range(50):
        risk = np.exp(D @ beta + offset)
        totals, cumulative = sets.hazard(risk)
        expected = risk * sets.exposure(cumulative)
        means = np.array([sets.total(risk * column) for column in D.T]) / totals
        information = (D.T * expected) @ D - (means * sets.deaths) @ means.T
        root = np.linalg.cholesky(information + np.diag(penalty))
        score = D.T @ (events - expected) - penalty * beta
        step = _solve(root, score)
        beta = beta + step / max(1, np.abs(D @ step).max() / 3)
        if step @ score < len(beta):
            break
    drawn = _draw(beta, root, 1, terms, rng)
    cumulative = sets.hazard(np.exp(D @ drawn + offset))[1]

    def log(response: Response, eta: Floats) -> Floats:
        first, last = sets.span(response)
        risk = np.exp(eta[0] + response.get("offset", 0))
        return (response["status"] > 0) * eta[0] - (cumulative[last] - cumulative[first]) * risk

    return Likelihood(drawn[None], log, beta)
