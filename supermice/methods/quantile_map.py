"""The rising function that turns a model's draws into values like those observed.

Draws for the observed rows should be distributed as those rows' values are. The map takes each
quantile of such draws to the same quantile of the values. Where the model is right it is the
identity. It is flat at a point mass, and it stops at a limit, so every draw is possible.
"""

from dataclasses import dataclass

import numpy as np

from supermice.arrays import Floats
from supermice.columns.numbers import widened_range
from supermice.ensemble.refitting import chunks
from supermice.methods.scales import IDENTITY, Scale
from supermice.methods.support import Support

#: An end of the values is a limit if the model expects this many rows beyond it.
SHARP_END = 4.0
#: The noise of a draw keeps at least this share of its size.
LEAST_NOISE = 0.5
#: On a curved scale, draws pass the observed values by less than this share of their span.
REACH = 0.95
_ROUNDS = 2


@dataclass(frozen=True)
class QuantileMap:
    """A broken line on a column's `scale`, through the knots (`drawn`, `scaled`).

    Attributes
    ----------
    values : ndarray
        The knots' `scaled` values, in the column's own units.
    slopes : pair of float
        Below and above the knots: 0 at a limit, or else 1.
    limits : pair of float
        What the values approach: the support's own limits, or the end of their reach.
    """

    drawn: Floats
    scaled: Floats
    values: Floats
    slopes: tuple[float, float]
    scale: Scale
    support: Support
    limits: Floats

    @classmethod
    def of(cls, draws: Floats, support: Support, scale: Scale) -> "QuantileMap":
        """Match `draws` for the observed rows, on the `scale`, to the observed values."""
        draws, counts = np.sort(draws, axis=None), support.counts
        scaled, above = scale(support.values), np.cumsum(counts)
        n, below = above[-1], above - counts
        spacing, atoms = np.sqrt(n), support.atoms
        # A draw within half a step of an end would be rounded to it.
        ends = scale(support.values[[0, -1]] + support.step * np.array([-0.5, 0.5]))
        beyond = n * np.array([np.mean(draws < ends[0]), np.mean(draws > ends[1])])
        closed = atoms[[0, -1]] | (beyond > SHARP_END)
        # Towards a limit, the knots come ever closer.
        near = 2.0 ** np.arange(-1, np.log2(spacing) - 1)
        ranks = np.linspace(spacing / 2, n - spacing / 2, max(int(n / spacing), 2))
        ranks = np.concatenate([near if closed[0] else [], ranks, n - near if closed[1] else []])
        plain = np.unique(np.searchsorted(above, ranks))
        plain = plain[~atoms[plain]]
        # An atom has a knot at either end of its rows, and its neighbors have one too.
        atom = np.flatnonzero(atoms)
        plain = np.setdiff1d(np.clip([*plain, *(atom - 1), *(atom + 1)], 0, len(atoms) - 1), atom)
        at = np.concatenate([plain, atom, atom]).astype(np.intp)
        ranks = np.concatenate([(below + above)[at[: len(plain)]] / 2, below[atom], above[atom]])
        order = np.lexsort((ranks, at))
        at, ranks = at[order], ranks[order]
        drawn = np.interp(ranks / n * len(draws) - 0.5, np.arange(len(draws)), draws)
        slopes, limits = 1.0 - closed, _within_reach(support, scale)
        knots = drawn, scaled[at], support.values[at]
        return cls(*knots, (slopes[0], slopes[1]), scale, support, limits)

    def _on_scale(self, draws: Floats) -> Floats:
        inside = np.clip(draws, self.drawn[0], self.drawn[-1])
        scaled = np.interp(inside, self.drawn, self.scaled)
        return scaled + (draws - inside) * np.where(draws < inside, *self.slopes)

    def smooth(self, draws: Floats) -> Floats:
        """Map the draws, and leave them off the lattice of the values."""
        return self._approach_limits(self.scale.inverse(self._on_scale(draws)))

    def __call__(self, draws: Floats) -> Floats:
        return np.concatenate([self._values(draws[rows]) for rows in chunks(len(draws))])

    def _values(self, draws: Floats) -> Floats:
        scaled = self._on_scale(draws)
        # A knot's value keeps its own digits.
        knot = np.searchsorted(self.scaled[:-1], scaled)
        values = np.where(
            self.scaled[knot] == scaled, self.values[knot], self.scale.inverse(scaled)
        )
        return self.support.round(self._approach_limits(values))

    def _approach_limits(self, values: Floats) -> Floats:
        """From halfway between the last value and a limit, approach the limit as a hyperbola."""
        ends = self.support.values[[0, -1]]
        for limit, end, side in zip(self.limits, ends, (1, -1), strict=True):
            if np.isfinite(limit):
                room, distance = max(side * (end - limit) / 2, 0), side * (values - limit)
                squeezed = room**2 / np.maximum(2 * room - distance, room + 1e-300)
                values = np.where(distance < room, limit + side * squeezed, values)
        return values


def _within_reach(support: Support, scale: Scale) -> Floats:
    """Give the limits of the draws. Back from a curved scale, a small excess would be a vast one.

    The span is measured on the scale and, unless the analysis uses that, in the column's units.
    That of a negative power soon reaches its pole, and so needs both.
    """
    if scale == IDENTITY:
        return np.array(support.limits)
    ends, sides = support.values[[0, -1]], np.array([-1, 1])
    found = [support.limits, scale.inverse(np.array(widened_range(scale(ends), REACH)))]
    if not scale.is_analyzed or scale.exponent < 0:
        found.append(widened_range(ends, REACH))
    return sides * np.min(sides * np.array(found), axis=0)


def calibrate(
    means: Floats, noise: Floats, support: Support, scale: Scale
) -> tuple[QuantileMap, float]:
    """Give the map of ``means + factor * noise``, and the factor. `noise` is ``(rows, draws)``.

    A bent map weakens the correlation of draws with their means, as grouping weakens a polyserial
    correlation. The factor shrinks the noise by as much as makes up for that.
    """
    centered, factor = (means - means.mean())[:, None], 1.0
    draws = means[:, None] + noise
    for _ in range(_ROUNDS):
        mapped = scale(QuantileMap.of(draws, support, scale)(draws))
        before, after = (np.mean(centered * v) / (v.std() + 1e-300) for v in (draws, mapped))
        likeness = np.corrcoef(draws.ravel(), mapped.ravel())[0, 1]
        kept = np.clip(after / (before + 1e-12 * means.std() + 1e-300), likeness**2, 1) ** 2
        share = kept - (1 - kept) * centered.var() / (noise.var() + 1e-12 * draws.var())
        factor = float(np.sqrt(max(share, LEAST_NOISE**2)))
        draws = means[:, None] + factor * noise
    return QuantileMap.of(draws, support, scale), factor
