"""Plots of the distributions of observed and imputed values."""

from typing import Any

import numpy as np
from scipy import ndimage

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
    title,
)
from supermice.diagnostics.plots.points import mark_sets
from supermice.diagnostics.variables import Filled
from supermice.engine.plan.arguments import Names
from supermice.exceptions import check_count
from supermice.numerics.summaries import bandwidth, robust_spread

_MAX_LEVELS, _MAX_OUTLIERS = 20, 200
#: Fewer imputed cells than this give no curve for each set.
_FEW = 10


def bwplot(
    imputations: Any, columns: Names | None = None, *, n_sets: int = 10, ax: Axes | None = None
) -> Figure:
    """Draw box plots of each numeric column's observed values, and of each set's imputed ones.

    Parameters
    ----------
    imputations : Imputations or MICEResults
    columns : list, optional
        By default, the imputed columns with the most missing values.
    n_sets : int
        How many of the sets to show.
    ax : Axes, optional
        Where to draw, if there is one panel.

    Returns
    -------
    Figure

    Examples
    --------
    >>> from supermice import MICEData, example_data, plots
    >>> sets = MICEData(example_data(), method="pmm", rng=1).generate(4)
    >>> figure = plots.bwplot(sets)
    """
    check_count("n_sets", n_sets)
    found, note = filled_columns(imputations, columns, categorical=False)
    figure, axes = panels(len(found), ax)
    from matplotlib.cbook import boxplot_stats

    for panel, filled in zip(axes, found, strict=True):
        imputed = [values[np.isfinite(values)] for values in filled.imputed.values[:n_sets]]
        for start, groups, colour in (
            (0, [filled.original.present], OBSERVED),
            (1, imputed, IMPUTED),
        ):
            boxes = boxplot_stats(groups)
            for box in boxes:
                box["fliers"] = evenly_ranked(np.unique(box["fliers"]), _MAX_OUTLIERS)
            lines: Any = {
                f"{part}props": {"color": colour} for part in ("box", "whisker", "median")
            }
            dots = {"marker": ".", "markersize": 3, "mfc": colour, "mec": "none"}
            places = range(start, start + len(boxes))
            panel.bxp(boxes, places, widths=0.6, showcaps=False, flierprops=dots, **lines)
        panel.set_xlim(-0.6, len(imputed) + 0.6)
        mark_sets(panel, len(imputed))
        scale(panel.yaxis, filled.original)
        title(panel, filled.original.name)
    return finish(figure, ax, [note], KEY)


def densityplot(
    imputations: Any, columns: Names | None = None, *, n_sets: int = 20, ax: Axes | None = None
) -> Figure:
    """Draw the density of each numeric column's observed values, and of each set's imputed ones.

    All curves of a column have one bandwidth.

    Parameters
    ----------
    imputations : Imputations or MICEResults
    columns : list, optional
        By default, the imputed columns with the most missing values.
    n_sets : int
        How many of the sets to show.
    ax : Axes, optional
        Where to draw, if there is one panel.

    Returns
    -------
    Figure

    Examples
    --------
    >>> from supermice import MICEData, example_data, plots
    >>> sets = MICEData(example_data(), method="pmm", rng=1).generate(4)
    >>> figure = plots.densityplot(sets)
    """
    check_count("n_sets", n_sets)
    found, note = filled_columns(imputations, columns, categorical=False)
    figure, axes = panels(len(found), ax)
    cut = [_densities(panel, filled, n_sets) for panel, filled in zip(axes, found, strict=True)]
    few = any(len(filled.rows) < _FEW for filled in found)
    notes = [
        note,
        f"Columns with under {_FEW} imputed cells have one curve for all sets." * few,
        "Far tails are cut off; bwplot shows them." * any(cut),
    ]
    return finish(figure, ax, notes, KEY)


def _densities(panel: Axes, filled: Filled, n_sets: int) -> bool:
    """Draw the curves, and say whether a tail was too long to show."""
    observed, imputed = filled.original.present, filled.imputed.present
    each = [imputed] if len(filled.rows) < _FEW else list(filled.imputed.values[:n_sets])
    both = [values for values in (observed, imputed) if len(values)]
    low, high = min(v.min() for v in both), max(v.max() for v in both)
    inner = np.array([np.quantile(values, [0.01, 0.99]) for values in both])
    reach = np.ptp(inner) or high - low
    limits = max(low, inner.min() - reach / 2), min(high, inner.max() + reach / 2)
    width = _bandwidth(both[0], min(len(both[0]), max(len(each[0]), 100)))
    width = max(width, (limits[1] - limits[0]) / 200) or 1e-3 * abs(low) or 1.0
    edges = np.linspace(limits[0] - 3 * width, limits[1] + 3 * width, 513)
    step = edges[1] - edges[0]

    def draw(values: Floats, **style: Any) -> None:
        # Smoothed counts are a kernel estimate whose cost hardly grows with the rows.
        counts = np.histogram(values, edges)[0] / (len(values) * step)
        curve = ndimage.gaussian_filter1d(counts, width / step, mode="constant")
        panel.plot(edges[:-1] + step / 2, curve, **style)

    for values in each:
        draw(values, color=IMPUTED, linewidth=0.8, alpha=max(0.4, 1 / len(each)))
    if len(observed):
        draw(observed, color=OBSERVED, linewidth=2.2)
    panel.set(ylim=(0, None), xlim=(limits[0] - width, limits[1] + width))
    panel.set_yticks([])
    panel.locator_params(axis="x", nbins=5)
    scale(panel.xaxis, filled.original)
    title(panel, filled.original.name)
    return limits != (low, high)


def _bandwidth(values: Floats, count: int) -> float:
    """Give Silverman's rule for `count` such values, widened to bridge a scale's steps."""
    spread = robust_spread(values.std(), np.quantile(values, [0.25, 0.75]))
    steps = np.diff(np.unique(values))
    return float(max(bandwidth(spread, count), 0.6 * steps.min() if len(steps) else 0))


def shares(imputations: Any, columns: Names | None = None, *, ax: Axes | None = None) -> Figure:
    """Draw each level's share of the observed and of the imputed values of categorical columns.

    A line spans the shares in the single sets.

    Parameters
    ----------
    imputations : Imputations or MICEResults
    columns : list, optional
        By default, the imputed columns with the most missing values.
    ax : Axes, optional
        Where to draw, if there is one panel.

    Returns
    -------
    Figure

    Examples
    --------
    >>> from supermice import MICEData, example_data, plots
    >>> sets = MICEData(example_data(), method="pmm", rng=1).generate(4)
    >>> figure = plots.shares(sets)
    """
    found, note = filled_columns(imputations, columns, categorical=True)
    most = max(len(filled.original.levels) for filled in found)
    figure, axes = panels(len(found), ax, (3.3, max(1.8, 0.9 + 0.24 * min(most, _MAX_LEVELS))))
    for panel, filled in zip(axes, found, strict=True):
        observed, imputed = filled.original.shares(), filled.imputed.shares()
        each = np.array(
            [filled.imputed.take(i).shares() for i in range(len(filled.imputed.values))]
        )
        shown = np.sort(np.argsort(-np.fmax(observed, imputed), kind="stable")[:_MAX_LEVELS])
        places = np.arange(len(shown))
        panel.barh(places - 0.2, observed[shown], 0.38, color=OBSERVED)
        panel.barh(places + 0.2, imputed[shown], 0.38, color=IMPUTED)
        panel.hlines(
            places + 0.2, each.min(axis=0)[shown], each.max(axis=0)[shown], "black", lw=0.8
        )
        panel.set_yticks(places, [text(filled.original.levels[j], 20) for j in shown])
        panel.set_ylim(len(shown) - 0.4, -0.6)
        panel.xaxis.set_major_formatter("{x:.0%}")
        panel.locator_params(axis="x", nbins=4, steps=[1, 2, 5, 10])
        title(panel, filled.original.name)
    cut = f"Only the {_MAX_LEVELS} commonest levels are shown." * (most > _MAX_LEVELS)
    return finish(figure, ax, ["Lines span the single imputations.", note, cut], KEY)
