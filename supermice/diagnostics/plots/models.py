"""Plots of how the chains and the imputation models did."""

from typing import Any

import numpy as np
from scipy import stats

from supermice.analysis.stacked import imputations_of
from supermice.diagnostics import holdout
from supermice.diagnostics.chains import failing, measured, why_unjudged
from supermice.diagnostics.plots.canvas import (
    GREY,
    IMPUTED,
    Axes,
    Figure,
    finish,
    first_few,
    panels,
    text,
    title,
)
from supermice.diagnostics.variables import imputed_names
from supermice.engine.plan.arguments import Names, read_names
from supermice.engine.record.record import MOMENTS
from supermice.engine.sampler import mixing
from supermice.exceptions import SettingError

_MAX_TRACED, _MAX_CHAINS = 8, 20


def traces(imputations: Any, columns: Names | None = None) -> Figure:
    """Draw each chain's statistics of the imputed cells, cycle by cycle, and their mean in black.

    Chains that mix cross each other freely and have no trend. Of many columns, those that mixed
    worst are shown.

    Parameters
    ----------
    imputations : Imputations or MICEResults
    columns : list, optional

    Returns
    -------
    Figure

    Examples
    --------
    >>> from supermice import MICEData, example_data, plots
    >>> sets = MICEData(example_data(), method="pmm", rng=1).generate(4)
    >>> figure = plots.traces(sets)
    """
    sets = imputations_of(imputations)
    values, traced, reason = sets.record.traces, sets.record.traced, why_unjudged(sets)
    if not values.size:
        raise SettingError(reason)
    failed = failing(sets)
    rhat = measured(sets, mixing.rhat)
    names = sets.record.modeled_as(imputed_names(sets, columns))
    places = [traced.index(name) for name in names if name in traced]
    worst = {j: (not failed[j].any(), -np.nan_to_num(rhat[j]).max()) for j in places}
    kept, note = first_few(places, columns, _MAX_TRACED, which="that mixed worst", rank=worst.get)
    # A correlation is 0 throughout for a column that has no imputed predictor.
    used = [k for k in range(values.shape[3]) if k < len(MOMENTS) or values[..., k].any()]
    figure, axes = panels(len(used) * len(kept), None, (3.1, 1.55), len(used), sharex=True)
    cycles, names = np.arange(1, values.shape[1] + 1), sets.traces.columns
    cells = [(j, k) for j in kept for k in used]
    dots: Any = {"marker": "."} if len(cycles) == 1 else {}
    for panel, (j, k) in zip(axes, cells, strict=True):
        chains = values[:, :, j, k]
        panel.plot(cycles, chains[:_MAX_CHAINS].T, color=IMPUTED, linewidth=0.7, alpha=0.55, **dots)
        panel.plot(cycles, chains.mean(axis=0), color="black", linewidth=1.4, **dots)
        verdict = f", R-hat {rhat[j, k]:.2f}" if np.isfinite(rhat[j, k]) else ""
        verdict += ": NOT MIXED" * bool(failed[j, k])
        weight = "bold" if failed[j, k] else "normal"
        panel.set_title(f"{names[k]}{verdict}", fontsize=8, loc="right", weight=weight)
        panel.locator_params(axis="x", integer=True, min_n_ticks=1)
        if k == 0:
            panel.set_ylabel(text(traced[j], 18, 3), fontsize=9)
    for panel in axes[-len(used) :]:
        panel.set_xlabel("Cycle", fontsize=9)
    figure.align_ylabels()
    cut = f"The first {_MAX_CHAINS} of {len(values)} chains." * (len(values) > _MAX_CHAINS)
    return finish(figure, None, [reason, note, cut])


def learner_weights(
    imputations: Any, columns: Names | None = None, *, ax: Axes | None = None
) -> Figure:
    """Draw each learner's mean weight in each column's ensemble.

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
    >>> data = MICEData(example_data(), rng=1)
    >>> figure = plots.learner_weights(data.generate(2))
    """
    sets = imputations_of(imputations)
    weights = sets.learner_weights()["weight"].to_dict()
    used = {name for name, _ in weights}
    names = [name for name in sets.record.modeled_as(imputed_names(sets, columns)) if name in used]
    if not names:
        raise SettingError("None of these columns was imputed by a Super Learner.")
    names, note = first_few(names, columns, 100)
    learners = list(dict.fromkeys(learner for name, learner in weights if name in names))
    grid = np.array([[weights.get((name, each), np.nan) for each in learners] for name in names])
    labels = [text(name, 40) for name in names]
    width = max(0.8 + 0.07 * max(map(len, labels)) + 0.55 * len(learners), 3.5)
    figure, (panel,) = panels(1, ax, (width, 0.9 + 0.24 * len(names)), across=1)
    panel.pcolormesh(grid, cmap="Blues", vmin=0, vmax=1, edgecolors="white", linewidth=0.6)
    for i, j in np.argwhere(grid >= 0.005):
        colour = "white" if grid[i, j] > 0.6 else "black"
        panel.text(
            j + 0.5, i + 0.5, f"{grid[i, j]:.2f}", size=8, c=colour, ha="center", va="center"
        )
    panel.set_yticks(np.arange(len(names)) + 0.5, labels)
    slanted: Any = {"rotation": 35, "ha": "left", "rotation_mode": "anchor"}
    panel.xaxis.tick_top()
    panel.set_xticks(np.arange(len(learners)) + 0.5, [text(each) for each in learners], **slanted)
    panel.set_ylim(len(names), 0)
    panel.tick_params(length=0)
    panel.spines[:].set_visible(False)
    return finish(figure, ax, ["Mean weight in the ensemble.", note])


def calibration(check: Any, columns: Names | None = None, *, ax: Axes | None = None) -> Figure:
    """Draw how hidden values compare with their imputations.

    For numbers, it is the histogram of each true value's rank among its draws. That is flat if
    the draws are right, U-shaped if they are too narrow and sloping if they are biased. For
    categories, it is how often a level is true against how often it is drawn.

    Parameters
    ----------
    check : Calibration, Imputations or MICEResults
        What `supermice.calibration` returned, or what to run it on.
    columns : list, optional
    ax : Axes, optional

    Returns
    -------
    Figure

    Examples
    --------
    >>> from supermice import MICEData, example_data, plots
    >>> sets = MICEData(example_data(), method="pmm", rng=1).generate(4)
    >>> figure = plots.calibration(sets, "x")
    """
    if not isinstance(check, holdout.Calibration):
        check = holdout.calibration(check, columns)
    table = check.table
    names = list(check.hidden if columns is None else read_names(columns, check.hidden))
    off = dict(
        zip(table.index, (table["coverage_90"] - 0.9).abs() / table["mc_error"], strict=True)
    )
    kept, note = first_few(names, columns, which="that cover worst", rank=lambda n: -off[n])
    figure, axes = panels(len(kept), ax)
    for panel, name in zip(axes, kept, strict=True):
        hidden = check.hidden[name]
        (_reliability if hidden.truth.levels else _ranks)(panel, hidden)
        title(panel, name)
    return finish(figure, ax, ["Grey: where right imputations mostly fall.", note])


def _ranks(panel: Axes, hidden: holdout.Hidden) -> None:
    count = len(hidden.ranks)
    bins = 10 if count >= 100 else 5
    panel.axhspan(*stats.binom.interval(0.95, count, 1 / bins), color=GREY, alpha=0.25, linewidth=0)
    panel.hist(hidden.ranks, bins, range=(0, 1), histtype="step", color=IMPUTED, linewidth=1.8)
    panel.set_xlim(-0.01, 1.01)
    panel.set_xlabel("Rank of the truth among its draws", fontsize=8)
    panel.set_ylabel("Hidden cells", fontsize=8)


def _reliability(panel: Axes, hidden: holdout.Hidden) -> None:
    table = hidden.reliability()
    drawn, count = table["drawn"].to_numpy(dtype=float), table["count"].to_numpy()
    low, high = stats.binom.interval(0.95, count, np.clip(drawn, 1e-9, 1 - 1e-9))
    panel.plot([0, 1], [0, 1], color=GREY, linewidth=0.8)
    panel.vlines(drawn, low / count, high / count, color=GREY, alpha=0.25, linewidth=7)
    panel.plot(drawn, table["true"], "o", color=IMPUTED, markersize=4)
    panel.set_xlabel("Share of draws with a level", fontsize=8)
    panel.set_ylabel("Share of cells that have it", fontsize=8)
