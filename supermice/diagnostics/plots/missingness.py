"""Plots of where the values are missing."""

from collections.abc import Hashable

import numpy as np
import pandas as pd

from supermice.diagnostics import patterns
from supermice.diagnostics.plots.canvas import (
    GREY,
    IMPUTED,
    OBSERVED,
    Axes,
    Figure,
    finish,
    panels,
    pyplot,
    text,
)
from supermice.diagnostics.variables import missing_cells
from supermice.engine.spec.table import read_frame
from supermice.exceptions import check_count

_MAX_ROWS = 100


def md_pattern(data: pd.DataFrame, *, max_patterns: int = 30, ax: Axes | None = None) -> Figure:
    """Draw the commonest patterns of missing values, with their numbers of rows along the top.

    Each column of the data is a row of the plot, with its number of missing values on the right.
    More than three complete columns share one row.

    Parameters
    ----------
    data : DataFrame
        With missing values.
    max_patterns : int
    ax : Axes, optional
        Where to draw, if there is one panel.

    Returns
    -------
    Figure

    Examples
    --------
    >>> from supermice import example_data, plots
    >>> figure = plots.md_pattern(example_data())
    """
    check_count("max_patterns", max_patterns)
    data = read_frame(data)
    missing = missing_cells(data)
    order, found, counts = patterns.distinct_patterns(missing)
    # Of equally common patterns, the first in order would all be nearly complete.
    shuffled = np.random.default_rng(0).permutation(len(counts))
    shown = np.sort(shuffled[np.argsort(-counts[shuffled], kind="stable")[:max_patterns]])
    shown = shown[np.argsort(-counts[shown], kind="stable")]
    gaps, names = missing.sum(axis=0)[order], [text(name, 40) for name in data.columns[order]]
    rows, complete, notes = np.arange(len(order)), int((gaps == 0).sum()), []
    if complete > 3:
        rows, names[complete - 1] = rows[complete - 1 :], f"{complete} complete columns"
    if len(order) - complete > _MAX_ROWS:
        rows = rows[-_MAX_ROWS:]
        notes.append(f"The {_MAX_ROWS} columns with the most missing values, of {len(order)}.")
    if len(shown) < len(counts):
        notes.append(
            f"The {len(shown)} commonest of {len(counts):,} patterns, which hold "
            f"{counts[shown].sum():,} of {len(data):,} rows."
        )
    cell = 0.26 if len(rows) <= 30 else 0.15
    margin = 1.3 + 0.065 * max(len(names[j]) for j in rows)
    size = max(margin + 0.24 * len(shown), 4.0), 0.9 + cell * len(rows)
    figure, (panel,) = panels(1, ax, size, across=1)
    colours = pyplot().matplotlib.colors.ListedColormap([OBSERVED, IMPUTED])
    grid = found[shown][:, rows].T
    panel.pcolormesh(grid, cmap=colours, vmin=0, vmax=1, edgecolors="white", linewidth=0.6)
    panel.set_ylim(len(rows), 0)
    middles = np.arange(len(rows)) + 0.5
    panel.set_yticks(middles, [names[j] for j in rows])
    panel.set_xticks(np.arange(len(shown)) + 0.5, [f"{n:,}" for n in counts[shown]], rotation=90)
    panel.xaxis.tick_top()
    panel.set_title("Rows with each pattern", fontsize=9)
    right = panel.secondary_yaxis("right")
    right.set_yticks(middles, [f"{n:,}" for n in gaps[rows]])
    right.set_ylabel("Missing", fontsize=9)
    for each in panel, right:
        each.tick_params(length=0, labelsize=8)
        each.spines[:].set_visible(False)
    return finish(figure, ax, notes, {"observed": OBSERVED, "missing": IMPUTED})


def flux(data: pd.DataFrame, *, ax: Axes | None = None) -> Figure:
    """Draw each column's outflux against its influx.

    Columns near the diagonal are well connected, and those towards the origin are poorly so.
    Where names would overlap, those of the least useful columns are kept.

    Parameters
    ----------
    data : DataFrame
        With missing values.
    ax : Axes, optional
        Where to draw, if there is one panel.

    Returns
    -------
    Figure

    Examples
    --------
    >>> from supermice import example_data, plots
    >>> figure = plots.flux(example_data())
    """
    table = patterns.flux(data)
    figure, (panel,) = panels(1, ax, (5.6, 5.2), across=1)
    panel.plot([0, 1], [1, 0], color=GREY, linestyle="--", linewidth=0.8, alpha=0.5)
    panel.scatter(table["influx"], table["outflux"], s=16, color=OBSERVED, zorder=3)
    panel.set(xlim=(-0.04, 1.04), ylim=(-0.04, 1.04), xlabel="Influx", ylabel="Outflux")
    spots: dict[tuple[float, float], list[Hashable]] = {}
    for name, x, y in table.sort_values("outflux")[["influx", "outflux"]].itertuples():
        spots.setdefault((x, y), []).append(name)
    unnamed = _label(panel, spots)
    return finish(figure, ax, [f"{unnamed} of {len(table)} columns are not named." * bool(unnamed)])


def _label(panel: Axes, spots: dict[tuple[float, float], list[Hashable]]) -> int:
    """Name each spot in the first free place to its side, and count the columns left unnamed."""
    from matplotlib.transforms import Bbox

    line = 11 * panel.figure.dpi / 72  # All lengths are in pixels.
    inside, back = panel.get_window_extent(), panel.transData.inverted()
    places = panel.transData.transform(list(spots))
    taken = [Bbox([place - line / 5, place + line / 5]) for place in places]
    offsets = [(gap, rise) for gap in (0.5, 2, 4, 6) for rise in (0, 1, -1, 2, -2, -3)]
    unnamed = 0
    for (spot, names), (x, y) in zip(spots.items(), places, strict=True):
        words = ", ".join(text(name, 24) for name in names[:2])
        if len(names) > 2:
            words = f"{text(names[0], 24)} and {len(names) - 1} more"
        written = panel.text(*spot, words, size=8, va="center")
        width = written.get_window_extent().width
        for gap, rise in sorted(offsets, key=lambda offset: np.hypot(*offset)):
            side = 1 if x + gap * line + width < inside.x1 else -1
            start, middle = x + side * gap * line, y + rise * line
            left = min(start, start + side * width)
            box = Bbox.from_bounds(left, middle - 0.45 * line, width, 0.9 * line)
            if inside.containsy(middle) and not box.count_overlaps(taken):
                anchor = back.transform((start, middle))
                written.set(position=anchor, ha="left" if side > 0 else "right")
                if rise or gap > 1:
                    panel.plot(*np.transpose([spot, anchor]), color=GREY, linewidth=0.4)
                taken.append(box)
                break
        else:
            written.remove()
            unnamed += len(names)
    return unnamed
