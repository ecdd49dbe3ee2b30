"""The table of how well the chains mixed."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from supermice.analysis.stacked import imputations_of
from supermice.arrays import Bools, Floats
from supermice.diagnostics.variables import as_table
from supermice.engine.sampler import mixing
from supermice.exceptions import SettingError
from supermice.imputations import Imputations


def why_unjudged(sets: Imputations) -> str:
    """Give the reason, if any, why the mixing of these chains cannot be judged."""
    chains, cycles, columns, _ = sets.record.traces.shape
    if not sets.methods:
        return "Nothing was imputed."
    if not chains or not columns:
        return "These imputations have no traces."
    if sets.record.one_pass:
        return "One pass was exact, so there was nothing to converge."
    if not mixing.can_judge(sets.record.traces):
        return (
            f"Mixing cannot be judged from {chains} chain(s) of {cycles} cycle(s): that takes at "
            f"least 2 chains of {mixing.MIN_CYCLES} cycles."
        )
    return ""


def measured(sets: Imputations, measure: Callable[[Floats], Floats]) -> Floats:
    """Give a measure of mixing for each trace, or NaN if the chains cannot be judged."""
    traces = sets.record.traces
    return np.full(traces.shape[2:], np.nan) if why_unjudged(sets) else measure(traces)


def failing(sets: Imputations) -> Bools:
    """Flag the traces that fail the tests, in columns with imputed cells enough to matter."""
    record = sets.record
    return mixing.failing(record.traces, [name in record.harmless for name in record.traced])


def convergence(imputations: Any) -> pd.DataFrame:
    """Measure how well the chains mixed, for each trace of each imputed column.

    Parameters
    ----------
    imputations : Imputations or MICEResults

    Returns
    -------
    DataFrame
        A row for each column and statistic. A trace that never varies has NaN for its figures,
        and so has every trace where one pass was exact.

        rhat
            Gelman and Rubin's ratio, from the second half of the run. With ten cycles, chains
            that mix well give up to about 1.2: the limits usual for long chains do not apply.
        autocorrelation
            The correlation between one cycle and the next, about the cycles' means over chains.
        drift
            The chains' shared movement in the last third of the run, in standard deviations
            between chains.
        mixed
            False if the trace fails the tests by which chains run on.

    References
    ----------
    Gelman and Rubin (1992).

    Examples
    --------
    >>> from supermice import MICEData, convergence, example_data
    >>> sets = MICEData(example_data(), method="pmm", rng=1).generate(4)
    >>> bool(convergence(sets)["mixed"].all())
    True
    """
    sets = imputations_of(imputations)
    record, reason = sets.record, why_unjudged(sets)
    if reason and sets.methods and not record.one_pass:
        raise SettingError(reason)
    figures = [measured(sets, f) for f in (mixing.rhat, mixing.autocorrelation, mixing.drift)]
    mixed, statistics = ~failing(sets), sets.traces.columns
    rows = [
        (name, statistic, *(figure[j, k] for figure in figures), mixed[j, k])
        for j, name in enumerate(record.traced)
        for k, statistic in enumerate(statistics)
    ]
    return as_table(rows, ["column", "statistic"], ["rhat", "autocorrelation", "drift", "mixed"])
