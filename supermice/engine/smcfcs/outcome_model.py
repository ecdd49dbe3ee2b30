"""What the working models of an outcome share.

Each contains the analysis model, and is wider where the data ask for it, so that an analysis with
the wrong form or errors does not bend the imputations towards itself.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from scipy import special
from statsmodels.genmod import families

from supermice.arrays import Floats, Ints
from supermice.numerics.glm import fit_glm
from supermice.numerics.newton import Information, Posterior

#: "y", and where there are any "offset", "log_weight", "cause", "entry", "strata", "crossed 1"
#: and on, and "log_jacobian", by row.
OutcomeArrays = Mapping[str, Floats]

#: The p-value below which a curve, unequal variance or errors that are not normal are modelled.
#: To model them always would be valid too, but chains then take far longer to settle.
TEST_LEVEL = 0.01
#: A squared residual counts as at most this multiple of its variance: 3.5 standard deviations.
_LARGEST_SQUARE = 12.0
_VARIANCES = families.Gamma(families.links.Log())


@dataclass(frozen=True)
class DesignPrior:
    """How to treat the columns of a design. The first is the intercept.

    Attributes
    ----------
    precision : ndarray
        Of each coefficient's normal prior, for a linear predictor in standard units.
    curves : list of ndarray
        Groups of columns that stay out of the model unless the data ask for them.
    n_modeled : int
        The first so many columns may predict the variance.
    plain : bool
        Keep to the analysis model, whatever the data say.
    """

    precision: Floats
    curves: list[Ints]
    n_modeled: int
    plain: bool

    @property
    def tolerance(self) -> float:
        """From as near as a posterior draw, one more Newton step all but reaches the mode."""
        return len(self.precision) / 2

    def draw_without_intercept(
        self, posterior: Posterior[Information], rng: Generator, n_cuts: int = 0
    ) -> tuple[Floats, Floats]:
        """Draw a model that has no intercept, or `n_cuts` thresholds in its place.

        Give those, and the design's coefficients, of which the first is zero.
        """
        curves = [curve - 1 + n_cuts for curve in self.curves]
        drawn = draw_parameters(posterior, curves, self.plain, rng)
        return drawn[:n_cuts], np.r_[0, drawn[n_cuts:]]


@dataclass(frozen=True)
class DrawnOutcomeModel:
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
    log: Callable[[OutcomeArrays, Floats], Floats]
    mode: Floats


class OutcomeModel(ABC):
    """A family of working models."""

    @abstractmethod
    def draw(
        self,
        response: OutcomeArrays,
        D: Floats,
        design_prior: DesignPrior,
        near: Floats | None,
        rng: Generator,
    ) -> DrawnOutcomeModel:
        """Fit the design `D`, starting `near` an earlier mode, and draw the parameters."""


def draw_parameters(
    posterior: Posterior[Information],
    curves: Sequence[Ints],
    plain: bool,
    rng: Generator,
    scale: float = 1.0,
) -> Floats:
    """Draw the parameters, given that the `curves` which fail Wald's test are zero."""
    if not curves:
        return posterior.draw(rng, scale)
    mode, covariance = posterior.mode, scale**2 * posterior.information.covariance()

    def is_needed(curve: Ints) -> bool:
        statistic = mode[curve] @ np.linalg.solve(covariance[np.ix_(curve, curve)], mode[curve])
        return special.chdtrc(len(curve), statistic) < TEST_LEVEL

    zeros = [j for curve in curves if plain or not is_needed(curve) for j in curve]
    return posterior.draw(rng, scale, np.array(zeros, dtype=np.intp))


def draw_log_variance(
    squares: Floats, D: Floats, precision: Floats, rng: Generator | None
) -> Floats:
    """Draw the coefficients of a log-linear model of squared residuals, with outliers capped.

    With no `rng`, give their estimate.
    """
    squares = np.maximum(squares, 1e-12 * squares.mean() + 1e-300)
    mode = fit_glm(_VARIANCES, squares, D, precision, tolerance=len(precision)).mode
    capped = np.minimum(squares, _LARGEST_SQUARE * np.exp(D @ mode))
    posterior = fit_glm(_VARIANCES, capped, D, precision, near=mode, tolerance=0.5)
    scale = float(np.std(capped * np.exp(-D @ posterior.mode)))
    return posterior.mode if rng is None else posterior.draw(rng, scale)


def draw_weight_power(residuals: Floats, response: OutcomeArrays, rng: Generator | None) -> float:
    """Draw the power of the weights to which the variance is proportional, or estimate it.

    It is -1 for precisions and numbers of trials, and 0 for sampling weights. The analysis passes
    all of these in the same way, so only the residuals can tell.
    """
    if "log_weight" not in response or not np.ptp(logs := response["log_weight"]):
        return 0.0
    D = np.column_stack([np.ones(len(logs)), logs])
    return float(draw_log_variance(residuals**2, D, np.array([0.0, 1.0]), rng)[1])


def by_weight(power: float, response: OutcomeArrays) -> Floats:
    """Give what each row's weight adds to its log variance, at that power."""
    return power * response.get("log_weight", np.zeros(np.shape(response["y"])))


def draw_dispersion(squares: float, D: Floats, rng: Generator) -> float:
    """Draw from the sum of squared residuals. Shrunken terms cost half the rows' df at most."""
    n, k = D.shape
    return squares / rng.chisquare(max(n - k, n / 2))
