"""Find what a transform makes of some cells, by giving it other values in their place."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from contextlib import suppress

import numpy as np
import pandas as pd

from supermice.arrays import Ints
from supermice.columns import copy_frame, fill
from supermice.exceptions import quietly
from supermice.imputations.store import cell_codes

Transform = Callable[[pd.DataFrame], pd.DataFrame]


def at_extremes(column: pd.Series, rows: Ints) -> Iterator[pd.Series]:
    """Yield a column with its first value in `rows`, and then with its last, in sorted order."""
    codes = cell_codes(column)
    with suppress(TypeError, NotImplementedError):  # Cells such as lists have no order.
        codes = pd.factorize(column, sort=True)[0]
    for code in (0, codes.max()) if codes.max(initial=-1) >= 0 else ():
        yield fill(column, rows, column.iloc[np.full(len(rows), np.argmax(codes == code))])


def probed(
    frame: pd.DataFrame, probes: Iterable[Mapping[Hashable, pd.Series]], apply: Transform
) -> Iterator[pd.DataFrame | None]:
    """Transform a frame with each probe's columns. That gives None if it takes no such values."""
    for probe in probes:
        swapped, changed = copy_frame(frame), None
        for name, column in probe.items():
            swapped.isetitem(frame.columns.get_loc(name), column)
        with suppress(Exception), quietly():
            changed = apply(swapped)
        yield changed
