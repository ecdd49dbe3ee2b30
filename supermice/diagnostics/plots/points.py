"""Plots of single observed and imputed values."""

from collections.abc import Hashable
from typing import Any

import numpy as np

from supermice.analysis.stacked import imputations_of
from supermice.arrays import Floats
from supermice.diagnostics.plots.canvas import (
    IMPUTED,
    KEY,
    OBSERVED,
    Axes,
    Figure,
    evenly_ranked,
    filled_columns,
    finish,
    panels,
    scale,
    text,
    thinned,
    title,
)
from supermice.diagnostics.variables import Variable, read_filled
from supermice.engine.plan.arguments import Names, read_names
from supermice.exceptions import check_count

_IN_STRIP, _IN_PANEL = 400, 3000


def _dots(panel: Axes, x: Floats, y: Floats, colour: str, crowd: int) -> None:
    size, alpha = (16, 0.8) if crowd < 60 else (7, 0.55) if crowd < 1000 else (4, 0.4)
    panel.scatter(x, y, s=size, color=colour, alpha=alpha, linewidths=0, rasterized=crowd > 300)


def _jittered(variable: Variable, values: Floats, rng: np.random.Generator) -> Floats:
    return values + rng.uniform(-0.25, 0.25, values.shape) if variable.levels else values


def stripplot(
    imputations: Any, columns: Names | None = None, *, n_sets: int = 5, ax: Axes | None = None
) -> Figure:
    """Draw each column's observed values, and beside them the imputed ones of each set.

    Parameters
    ----------
    imputations : Imputations or MICEResults
    columns : list, optional
        By default, the imputed columns with the most missing values.
    n_sets : int
        How many of the sets to show.
    ax : Axes, optional
        Where to draw one column.

    Returns
    -------
    Figure

    Examples
    --------
    >>> from supermice import MICEData, example_data, plots
    >>> sets = MICEData(example_data(), method="pmm", rng=1).generate(4)
    >>> figure = plots.stripplot(sets)
    """
    check_count("n_sets", n_sets)
    found, note = filled_columns(imputations, columns)
    figure, axes = panels(len(found), ax)
    rng, cut = np.random.default_rng(0), False
    for panel, filled in zip(axes, found, strict=True):
        strips = [filled.original.present, *filled.imputed.values[:n_sets]]
        for place, values in enumerate(strips):
            values = np.sort(values[np.isfinite(values)])
            cut |= len(values) > _IN_STRIP
            values = evenly_ranked(values, _IN_STRIP)
            x = place + rng.uniform(-0.3, 0.3, len(values))
            y = _jittered(filled.original, values, rng)
            _dots(panel, x, y, IMPUTED if place else OBSERVED, len(values))
        mark_sets(panel, len(strips) - 1)
        scale(panel.yaxis, filled.original)
        title(panel, filled.original.name)
    thin = f"Long strips show {_IN_STRIP} evenly ranked values, with both extremes." if cut else ""
    return finish(figure, ax, [note, thin], KEY)


def mark_sets(panel: Axes, count: int) -> None:
    """Mark the place of the observed values, and number the sets after it."""
    numbers = range(1, count + 1) if count <= 10 else range(step := -(-count // 5), count + 1, step)
    panel.set_xticks([0, *numbers], ["obs", *map(str, numbers)])
    panel.set_xlabel("Imputation", fontsize=8)


def xyplot(
    imputations: Any, x: Hashable, y: Hashable, *, n_sets: int | None = None, ax: Axes | None = None
) -> Figure:
    """Draw `y` against `x` in each of the first sets. A row is imputed if either value is.

    Parameters
    ----------
    imputations : Imputations or MICEResults
    x, y : column name
    n_sets : int, optional
        By default 4, or 1 with `ax`.
    ax : Axes, optional

    Returns
    -------
    Figure

    Examples
    --------
    >>> from supermice import MICEData, example_data, plots
    >>> sets = MICEData(example_data(), method="pmm", rng=1).generate(4)
    >>> figure = plots.xyplot(sets, "z", "x")
    """
    sets = imputations_of(imputations)
    read_names([x, y], sets.original.columns)
    n_sets = (4 if ax is None else 1) if n_sets is None else n_sets
    check_count("n_sets", n_sets)
    across, up = read_filled(sets, [x, y])
    imputed = np.zeros(len(across.original.values), dtype=bool)
    imputed[across.rows] = imputed[up.rows] = True
    groups = np.flatnonzero(~imputed), np.flatnonzero(imputed)
    figure, axes = panels(min(n_sets, len(sets)), ax, (3.3, 2.8), sharex=True, sharey=True)
    for i, panel in enumerate(axes):
        rng = np.random.default_rng(0)
        xs, ys = (_jittered(each.original, each.completed(i), rng) for each in (across, up))
        for rows, colour in zip(groups, (OBSERVED, IMPUTED), strict=True):
            rows = rows[thinned(len(rows), _IN_PANEL)]
            _dots(panel, xs[rows], ys[rows], colour, min(len(imputed), _IN_PANEL))
        scale(panel.xaxis, across.original)
        scale(panel.yaxis, up.original)
        panel.set_title(f"Imputation {i + 1}", fontsize=10)
        panel.tick_params(labelbottom=True)
        panel.set_xlabel(text(x, 36, 2), fontsize=9)
        panel.set_ylabel(text(y, 30, 2), fontsize=9)
    cut = max(map(len, groups)) > _IN_PANEL
    return finish(figure, ax, [f"A sample of {_IN_PANEL:,} rows of a colour at most." * cut], KEY)
