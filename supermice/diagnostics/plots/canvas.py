"""What all plots share: colours, labels, the layout of panels, and which columns get one."""

import textwrap
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from supermice.analysis.stacked import imputations_of
from supermice.arrays import Floats, Ints
from supermice.diagnostics.variables import (
    Filled,
    Variable,
    imputed_names,
    read_filled,
)
from supermice.engine.plan.arguments import Names
from supermice.exceptions import SettingError
from supermice.numerics.summaries import shuffled_rows
from supermice.pooling.estimates import label

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
else:
    Axes = Figure = Any

T = TypeVar("T")

#: Okabe and Ito's blue and vermilion, which people with any common colour blindness tell apart.
OBSERVED, IMPUTED = "#0072B2", "#D55E00"
GREY = "#666666"
#: The most panels that are drawn unless the columns are named.
MAX_PANELS = 16


def pyplot() -> Any:
    """Import pyplot, which is slow to load and is not a requirement of the package."""
    try:
        from matplotlib import pyplot
    except ImportError as error:
        raise ImportError(
            "Plots need matplotlib. Install it with `pip install matplotlib`, or as the extra "
            "supermice[plot]. The numbers behind each plot need no matplotlib."
        ) from error
    return pyplot


def text(name: object, width: int = 28, lines: int = 1) -> str:
    """Give a name as literal text. A long one loses its middle, since ends tell names apart."""
    words, room = " ".join(label(name).split()), width * lines - 6 * (lines - 1)
    if len(words) > room:
        words = f"{words[: room // 2]}…{words[len(words) - (room - 1) // 2 :]}"
    return "\n".join(textwrap.wrap(words, width)).replace("$", r"\$")


def panels(
    count: int,
    ax: Axes | None = None,
    size: tuple[float, float] = (3.1, 2.5),
    across: int | None = None,
    **options: Any,
) -> tuple[Figure, list[Axes]]:
    """Give a figure with `count` panels of `size` inches each, or the caller's one panel."""
    if ax is not None:
        if count != 1:
            raise SettingError(f"ax= is for one panel, and this plot has {count}. Choose one.")
        figure: Any = ax.figure
        return figure.figure, [ax]  # A subfigure's is the whole figure.
    if across is None:
        across = {4: 2}.get(count, min(count, 3 if count <= 9 else 4))
        size = (1.5 * size[0], max(size[1], 3.0)) if count == 1 else size
    down = -(-count // across)
    inches = size[0] * across, size[1] * down + 0.4
    figure, grid = pyplot().subplots(
        down, across, figsize=inches, squeeze=False, layout="constrained", **options
    )
    for each in grid.flat[count:]:
        each.remove()
    for each in grid.flat[:count]:
        each.spines[["top", "right"]].set_visible(False)
        each.tick_params(labelsize=8)
    return figure, list(grid.flat[:count])


def title(ax: Axes, name: object) -> None:
    ax.set_title(text(name, 32, 2), fontsize=10)


def finish(
    figure: Figure, ax: Axes | None, notes: Sequence[str] = (), key: Mapping[str, str] = {}
) -> Figure:
    """Add the key of colours, and notes on what is shown. A caller's `ax` gets them itself."""
    handles = [pyplot().Rectangle((0, 0), 1, 1, color=colour) for colour in key.values()]
    note = " ".join(filter(None, notes))
    if ax is not None:
        if key:
            ax.legend(handles, list(key), frameon=False, fontsize=8)
        if note:
            ax.set_xlabel(f"{ax.get_xlabel()}\n{textwrap.fill(note, 60)}".strip(), fontsize=8)
        return figure
    if key:
        place: Any = "outside upper right"
        figure.legend(handles, list(key), loc=place, ncols=len(key), frameon=False, fontsize=9)
    if note:
        width = int(15 * figure.get_figwidth())
        figure.supxlabel(textwrap.fill(note, width), fontsize=8, color=GREY)
    return figure


def first_few(
    items: Sequence[T],
    chosen: object,
    most: int = MAX_PANELS,
    what: str = "columns",
    which: str = "",
    are_all: bool = True,
    rank: Callable[[T], Any] = lambda item: 0,
) -> tuple[list[T], str]:
    """Keep all the items if the user chose them, and otherwise as many as can be read.

    Those of the lowest `rank` are kept, in their own order.
    """
    if not len(items):
        raise SettingError(f"There are no {what} to plot.")
    if chosen is not None or len(items) <= most:
        return list(items), ""
    shown = f"The {most} {which}" if which else f"The first {most}"
    total = f", of {len(items)} {what}" * are_all
    kept = sorted(range(len(items)), key=lambda j: rank(items[j]))[:most]
    return [items[j] for j in sorted(kept)], f"{shown}{total}; choose others with {what}=."


def filled_columns(
    imputations: Any, columns: Names | None, categorical: bool | None = None
) -> tuple[list[Filled], str]:
    """Read the imputed columns to plot: of either sort, or only categories, or only numbers."""
    sets = imputations_of(imputations)
    names, gaps = imputed_names(sets, columns), sets.original.isna().sum().to_dict()
    ranked: list[Hashable] = sorted(names, key=lambda name: -gaps[name])
    found = []
    for filled in read_filled(sets, ranked):
        if categorical in (None, bool(filled.original.levels)):
            found.append(filled)
        elif columns is not None:
            holds, plot = ("numbers", "densityplot") if categorical else ("categories", "shares")
            raise SettingError(f"Column {filled.original.name!r} holds {holds}. Use plots.{plot}.")
        if columns is None and len(found) > MAX_PANELS:
            break
    if not found:
        sort = {None: "", True: "categorical ", False: "numeric "}[categorical]
        raise SettingError(f"No {sort}column was imputed, so there is nothing to plot.")
    which = "columns with the most missing values"
    found.sort(key=lambda filled: names.index(filled.original.name))
    return first_few(
        found, columns, which=which, are_all=False, rank=lambda own: -gaps[own.original.name]
    )


def scale(axis: Any, variable: Variable) -> None:
    """Mark an axis with a column's levels, or with dates."""
    if variable.levels:
        step = -(-len(variable.levels) // 12)
        names = [text(level, 16) for level in variable.levels[::step]]
        slant = {"rotation": 45, "ha": "right"} if axis.axis_name == "x" else {}
        crowded = sum(map(len, names)) > 20
        axis.set_ticks(range(0, len(variable.levels), step), names, **(slant if crowded else {}))
    elif variable.unit == "date":
        from matplotlib import dates

        locator = dates.AutoDateLocator(minticks=2, maxticks=6)
        axis.set_major_locator(locator)
        axis.set_major_formatter(dates.ConciseDateFormatter(locator))
    elif variable.unit:
        axis.set_major_formatter("{x:g} d")


def thinned(count: int, most: int) -> Ints:
    """Pick at most `most` of `count` positions, always the same ones."""
    return np.sort(shuffled_rows(count, most))


def evenly_ranked(values: Floats, most: int) -> Floats:
    """Keep at most `most` of some sorted values, with both extremes."""
    return values[np.linspace(0, len(values) - 1, min(len(values), most)).astype(int)]


KEY = {"observed": OBSERVED, "imputed": IMPUTED}
