"""Whether chains have forgotten their starts.

Traces have the shape ``(chains, cycles, ...)``. R-hat has no threshold that serves for two chains
and for a hundred, and it is blind to a drift that all chains share. So the rule by which chains
run on is made of tests, each of whose null hypotheses allows a harmless amount of the fault.
"""

from collections.abc import Sequence

import numpy as np
from scipy import special

from supermice.arrays import Bools, Floats
from supermice.engine.record.record import MOMENTS
from supermice.numerics.summaries import normal_scores

#: The fewest cycles from which anything can be told.
MIN_CYCLES = 4
#: The correlation of a chain with itself, a tenth of the run earlier, that is harmless. Under 2%
#: of the start is then left at the end.
_MEMORY = 0.65
#: The harmless drift over the last third of the run, in standard deviations between chains.
_DRIFT = 0.5
#: The chance of a false alarm in a run whose every trace is at those limits.
_LEVEL = 0.01
#: Movements below this share of the imputed values' spread are of no account.
_NEGLIGIBLE = 1e-3


def rhat(traces: Floats) -> Floats:
    """Give Gelman and Rubin's (1992) potential scale reduction, from the second half of the run."""
    late = _late(traces)
    late = late - late[:1, :1]  # A constant trace becomes exactly zero.
    n = late.shape[1]
    within = late.var(axis=1, ddof=1).mean(axis=0)
    between = late.mean(axis=1).var(axis=0, ddof=1)
    return np.sqrt((n - 1) / n + _ratio(between, within))


def autocorrelation(traces: Floats, lag: int = 1) -> Floats:
    """Give the correlation of the chains' positions with those `lag` cycles earlier.

    Positions are measured from the cycle's mean over the chains. A chain's own mean, which is
    usual for long chains, would bias the figure far downwards in ten cycles.
    """
    apart = _apart(traces)
    now, before = apart[:, lag:], apart[:, :-lag]
    return _ratio(_dot(now, before), np.sqrt(_dot(now, now) * _dot(before, before)))


def drift(traces: Floats) -> Floats:
    """Give the chains' shared movement in the last third of the run, in SDs between chains."""
    return _ratio(_moves(traces)[:, -1].mean(axis=0), _between(traces))


def _moves(traces: Floats) -> Floats:
    """Give each chain's movement over every stretch of a third of the run."""
    span = traces.shape[1] // 3
    return traces[:, span:] - traces[:, :-span]


def can_judge(traces: Floats) -> bool:
    """Say whether there are chains and cycles enough to tell anything."""
    return traces.shape[0] >= 2 and traces.shape[1] >= MIN_CYCLES


def unmixed(traces: Floats, harmless: Sequence[bool] | bool = False) -> Bools:
    """Say which columns have plainly not mixed, from ``(chains, cycles, columns, statistics)``."""
    return np.asarray(failing(traces, harmless).any(axis=1))


def failing(traces: Floats, harmless: Sequence[bool] | bool = False) -> Bools:
    """Say which traces, ``(columns, statistics)``, mix slowly or still drift.

    A statistic after the `MOMENTS` is a correlation. A `harmless` column never fails.
    """
    columns, statistics = traces.shape[2:]
    if not (can_judge(traces) and columns):
        return np.zeros((columns, statistics), dtype=bool)
    level = _LEVEL / (3 * columns * statistics)  # three tests of each trace
    late = _late(traces)
    sd = late[..., [MOMENTS.index("sd")]]
    spread = np.where(np.arange(statistics) < len(MOMENTS), sd.mean(axis=(0, 1)), 1)
    floor = _NEGLIGIBLE * spread + 1e-12 * np.abs(late).max(axis=(0, 1))
    scores = _normal_scores(_apart(traces))
    slow = _autocorrelated(scores, level) | _separated(scores, level)
    fails = (slow & (_between(traces) > floor)) | _drifting(traces, floor, level)
    return fails & ~np.reshape(harmless, (-1, 1))


def _late(traces: Floats) -> Floats:
    """Give the second half of the run."""
    return traces[:, traces.shape[1] // 2 :]


def _memory_lag(traces: Floats) -> int:
    """Count the cycles in a tenth of the run."""
    return max(traces.shape[1] // 10, 1)


def _ratio(top: Floats, bottom: Floats) -> Floats:
    with np.errstate(divide="ignore", invalid="ignore"):
        return top / bottom


def _dot(a: Floats, b: Floats) -> Floats:
    return (a * b).sum(axis=(0, 1))


def _apart(traces: Floats) -> Floats:
    """Take away what the chains share in each cycle."""
    relative = traces - traces[:1]  # Equal chains become exactly zero.
    return relative - relative.mean(axis=0)


def _between(traces: Floats) -> Floats:
    """Give the standard deviation between chains in the second half of the run."""
    return np.sqrt(_apart(_late(traces)).var(axis=0, ddof=1).mean(axis=0))


def _normal_scores(apart: Floats) -> Floats:
    """Replace values by the normal quantiles of their ranks, so that no outlier decides a test."""
    return _apart(normal_scores(apart.reshape(-1, *apart.shape[2:])).reshape(apart.shape))


def _slope_exceeds(y: Floats, x: Floats, limit: float, level: float) -> Bools:
    """Test the slope of `y` on `x`, both centered over the chains, against an upper limit."""
    df = (x.shape[0] - 1) * x.shape[1] - 1
    if df < 1:
        return np.zeros(x.shape[2:], dtype=bool)
    slope = _ratio(_dot(x, y), _dot(x, x))
    residuals = y - slope * x
    error = np.sqrt(_ratio(_dot(residuals, residuals), df * _dot(x, x)))
    return slope - limit > special.stdtrit(df, 1 - level) * error


def _autocorrelated(apart: Floats, level: float) -> Bools:
    """Test whether each position follows too closely from that a tenth of the run earlier."""
    kept = apart[:, :: -_memory_lag(apart)]
    return _slope_exceeds(kept[:, :-1], kept[:, 1:], _MEMORY, level)


def _separated(apart: Floats, level: float) -> Bools:
    """Test whether the chains lie at the end of the run as they lay in its first half.

    This finds a few cells that are stuck among many that move, whose noise hides them from
    `_autocorrelated`. The limit is the slope that an AR(1) process with the harmless memory has.
    """
    cycles = apart.shape[1]
    span = cycles // 3
    early, late = np.arange(cycles // 2 - span, cycles // 2), np.arange(cycles - span, cycles)
    rho = _MEMORY ** (1 / _memory_lag(apart))
    limit = (rho ** (late[:, None] - early)).sum() / (rho ** np.abs(early[:, None] - early)).sum()
    y, x = (apart[:, block].mean(axis=1, keepdims=True) for block in (late, early))
    return _slope_exceeds(y, x, limit, level)


def _drifting(traces: Floats, floor: Floats, level: float) -> Bools:
    """Test whether the chains still moved together in the last third of the run."""
    # Every stretch of that length shows how much is chance. As they overlap, half are counted.
    chains, moves = len(traces), _moves(traces)
    df = (chains - 1) * moves.shape[1] / 2
    error = np.sqrt(moves.var(axis=0, ddof=1).mean(axis=0) / chains)
    excess = np.abs(moves[:, -1].mean(axis=0)) - _DRIFT * _between(traces) - floor
    return excess > special.stdtrit(df, 1 - level / 2) * error
