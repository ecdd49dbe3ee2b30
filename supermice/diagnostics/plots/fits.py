"""Plots of how estimates depend on the treatment of missing values."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np

from supermice.diagnostics.fits import chosen_terms, compare_fits, conclusive_terms, named_fits
from supermice.diagnostics.plots.canvas import (
    GREY,
    IMPUTED,
    OBSERVED,
    Axes,
    Figure,
    finish,
    first_few,
    panels,
    text,
    title,
)
from supermice.diagnostics.sensitivity import TippingPoint
from supermice.engine.plan.arguments import Names
from supermice.exceptions import SettingError
from supermice.pooling.estimates import Estimates
from supermice.results import MICEResults


def coefficients(
    fits: MICEResults | Mapping[Hashable, Any],
    terms: Names | None = None,
    *,
    alpha: float = 0.05,
    ax: Axes | None = None,
) -> Figure:
    """Draw each term's estimate and interval in several fits, each term on its own scale.

    Parameters
    ----------
    fits : MICEResults or mapping
        Pooled or ordinary fits by name. One pooled fit is compared with listwise deletion.
    terms : list, optional
        By default, the slopes.
    alpha : float
    ax : Axes, optional
        Where to draw one term.

    Returns
    -------
    Figure

    Examples
    --------
    >>> from statsmodels.api import OLS
    >>> from supermice import MICE, example_data, plots
    >>> results = MICE("y ~ x + z", OLS, example_data(), rng=1).fit(n_imputations=5)
    >>> figure = plots.coefficients(results)
    """
    named = named_fits(fits)
    table = compare_fits(named, alpha)
    figures = dict(zip(table.index, table.to_numpy(), strict=True))
    names, pooled = list(named), [isinstance(fit, Estimates) for fit in named.values()]
    slopes = (term for fit in named.values() for term in conclusive_terms(fit))
    chosen = chosen_terms(terms, table.index.unique("term"), slopes)
    shown, note = first_few(chosen, terms, what="terms")
    figure, axes = panels(len(shown), ax, (3.1, 0.85 + 0.24 * len(names)), sharey=True)
    for panel, term in zip(axes, shown, strict=True):
        for place, name in enumerate(names):
            if (term, name) in figures:
                estimate, _, low, high = figures[term, name]
                colour = IMPUTED if pooled[place] else OBSERVED
                panel.plot([low, high], [place] * 2, color=colour, linewidth=1.8)
                panel.plot(estimate, place, "o" if pooled[place] else "s", color=colour, ms=5)
        left, right = panel.get_xlim()
        if max(left, -right) < right - left:  # Zero is drawn where it does not squeeze the rest.
            panel.axvline(0, color=GREY, linewidth=0.8)
        panel.set_yticks(range(len(names)), [text(name, 24) for name in names])
        panel.set_ylim(len(names) - 0.4, -0.6)
        panel.locator_params(axis="x", nbins=4)
        title(panel, term)
    return finish(figure, ax, [f"Estimates with {100 - 100 * alpha:g}% intervals.", note])


def tipping_point(
    analysis: TippingPoint, terms: Names | None = None, *, ax: Axes | None = None
) -> Figure:
    """Draw each term's estimate and interval against delta, and where its conclusion changes.

    Parameters
    ----------
    analysis : TippingPoint
        What ``results.tipping_point`` returned.
    terms : list, optional
    ax : Axes, optional
        Where to draw one term.

    Returns
    -------
    Figure

    Examples
    --------
    >>> from statsmodels.api import OLS
    >>> from supermice import MICE, example_data, plots
    >>> results = MICE("y ~ x + z", OLS, example_data(), rng=1).fit(n_imputations=5)
    >>> figure = plots.tipping_point(results.tipping_point("x", [-1, 1]))
    """
    if not isinstance(analysis, TippingPoint):
        raise SettingError("Give what results.tipping_point(column) returned.")
    curves = analysis.curves()
    tips = dict(zip(curves, analysis.points[["below", "above"]].to_numpy(), strict=True))
    chosen = chosen_terms(terms, curves, curves)
    nearest = {term: np.abs(np.nan_to_num(own, nan=1e300)).min() for term, own in tips.items()}
    kept, note = first_few(chosen, terms, what="terms", which="that tip soonest", rank=nearest.get)
    figure, axes = panels(len(kept), ax)
    for panel, term in zip(axes, kept, strict=True):
        curve = curves[term]
        limits = curve["conf_low"], curve["conf_high"]
        panel.fill_between(curve.index, *limits, color=IMPUTED, alpha=0.2, linewidth=0)
        panel.plot(curve.index, curve["estimate"], "o-", color=IMPUTED, markersize=3)
        panel.axhline(analysis.null, color=GREY, linewidth=0.8)
        for tip in tips[term][np.isfinite(tips[term])]:
            panel.axvline(tip, color="black", linestyle="--", linewidth=0.8)
        panel.set_xlabel("delta", fontsize=8)
        panel.locator_params(axis="x", nbins=5)
        title(panel, term)
    legend = (
        f"Delta shifts {text(analysis.scale, 120)}. Bands are {100 - 100 * analysis.alpha:g}% "
        "intervals; dashes mark where a conclusion changes."
    )
    return finish(figure, ax, [legend, note])
