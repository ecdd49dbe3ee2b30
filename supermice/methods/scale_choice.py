"""The scale on which a normal regression describes a column best."""

from collections.abc import Callable
from functools import partial
from itertools import islice

import numpy as np

from supermice.arrays import Floats
from supermice.columns.lattice import FEW_VALUES
from supermice.ensemble.refitting import held_out_factors
from supermice.methods.intervals import find_minimum, mean_loss
from supermice.methods.scales import IDENTITY, Scale, candidate_scales
from supermice.multilevel.structure import Groups
from supermice.numerics.ordinal import FAR
from supermice.numerics.selection import forward_selection

#: The log likelihood by which another scale must beat the identity. Where the data hardly tell
#: scales apart, means and linear relations are safest on the column's own.
MARGIN = 5.0
#: A number varies in proportion if its logarithm has at most this share of its spread within units,
#: and the units' means then predict it so many times as sharply as on its own scale.
_WITHIN_UNITS, _SHARPER = 0.3, 3.0
#: The regression has at most so many predictors, and one for every so many rows.
_PREDICTORS, _ROWS_EACH = 12, 8


def can_choose(observed: Floats) -> bool:
    """Say whether a column has enough values to show a scale."""
    return len(np.unique(observed)) > FEW_VALUES


def supported_scale(y: Floats, terms: Floats, observed: Floats) -> Scale:
    """Choose the scale of greatest leave-one-out likelihood, Jacobian included.

    Parameters
    ----------
    y : ndarray
        A sample of the `observed` values.
    terms : ndarray
        Standardized predictors of the sample, ``(terms, rows)``.
    """
    # A heap of zeros has no density, and would reward whichever scale is steepest there. Zeros
    # alone are left out, however few: the other `Support.atoms` count as any value does.
    y, terms = y[y != 0], terms[:, y != 0]
    if not can_choose(y):
        return IDENTITY

    def log_likelihood(scale: Scale) -> float:
        errors, axes = _regress_forward(scale(y), terms)
        errors *= held_out_factors(1 / len(y) + (axes**2).sum(axis=0))
        return scale.log_jacobian(y).sum() - len(y) / 2 * np.log(np.mean(errors**2) + 1e-300)

    return _best(log_likelihood, observed)


def varies_in_proportion(values: Floats, units: Groups) -> bool:
    """Say whether units differ vastly in a positive number, and each varies by a small share."""
    if values.min() <= 0 or len(values) < 1.5 * units.count:
        return False
    logs = np.log(values)
    plain, logged = (np.std(own - units.means(own)) for own in (values, logs))
    is_stable = logged < _WITHIN_UNITS * logs.std()
    return bool(is_stable and plain > _SHARPER * logged * np.exp(logs.mean()))


def censored_scale(known: Floats, terms: Floats, observed: Floats) -> Scale:
    """Choose the scale of greatest likelihood, where each row's value is `known` to an interval.

    The exact values alone would mislead: what is left of a normal column is skewed.
    """
    exact = known[0] == known[1]
    if not can_choose(known[0, exact]):
        return IDENTITY

    def log_likelihood(scale: Scale) -> float:
        scaled = scale.of_limits(known)
        values = scaled[0, exact]
        low, high = np.clip((scaled - values.mean()) / values.std(), -FAR, FAR)
        axes = _regress_forward(np.clip(0, low, high), terms)[1]
        design = np.vstack([np.ones(len(exact)), np.sqrt(len(exact)) * axes])

        loss = partial(mean_loss, design=design.T, limits=[(low, high)])
        fit = -len(exact) * loss(find_minimum(loss, len(design) + 1))[0]
        return fit + (scale.log_jacobian(known[0, exact]) - np.log(values.std())).sum()

    # A scale that rules out a row's whole interval is no candidate.
    return _best(
        lambda s: -np.inf if np.isinf(np.clip(0, *s.of_limits(known))).any() else log_likelihood(s),
        observed,
    )


def _best(log_likelihood: Callable[[Scale], float], observed: Floats) -> Scale:
    scales = [IDENTITY, *candidate_scales(observed)]
    return max(scales, key=lambda scale: log_likelihood(scale) + MARGIN * (scale == IDENTITY))


def _regress_forward(y: Floats, terms: Floats) -> tuple[Floats, Floats]:
    """Choose predictors one at a time. Give the residuals, and orthonormal axes of those chosen."""
    errors, count = y - y.mean(), min(_PREDICTORS, len(y) // _ROWS_EACH)
    steps = forward_selection(terms - terms.mean(axis=1, keepdims=True), errors[:, None])
    axes = np.reshape([step.axis for step in islice(steps, count)], (-1, len(y)))
    return errors - (axes @ errors) @ axes, axes
