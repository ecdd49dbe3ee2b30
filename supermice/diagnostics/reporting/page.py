"""The report as one HTML page that needs no other file, and as plain text."""

import base64
import copy
import io
import os
from collections.abc import Callable, Iterator
from functools import cached_property
from html import escape
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import pandas as pd

from supermice.analysis.stacked import imputations_of
from supermice.diagnostics.fits import compare_fits
from supermice.diagnostics.holdout import Calibration
from supermice.diagnostics.patterns import flux
from supermice.diagnostics.plots import fits, missingness, models, spreads
from supermice.diagnostics.plots.canvas import pyplot
from supermice.diagnostics.reporting.facts import Facts
from supermice.diagnostics.reporting.prose import GUIDELINES, Answer, Guideline
from supermice.diagnostics.sensitivity import TippingPoint
from supermice.exceptions import SettingError, check_share, unknown
from supermice.pooling.estimates import label

_STYLE = """
body { font: 16px/1.55 system-ui, sans-serif; color: #1a1a1a; background: #fff;
       max-width: 62rem; margin: 2rem auto; padding: 0 1rem; overflow-wrap: break-word }
h2 { font-size: 1.25rem; margin: 2.2rem 0 .6rem; border-bottom: 1px solid #ddd }
mark { background: #fdf0b0; padding: 0 .2em }
figure { margin: 1.2rem 0 }
figcaption { font-size: .85rem; font-weight: 600; color: #444; margin-bottom: .3rem }
img { max-width: 100%; height: auto }
.scroll { overflow: auto; max-height: 75rem }
table { border-collapse: collapse; font-size: .85rem; font-variant-numeric: tabular-nums }
th, td { padding: .15rem .7rem; text-align: left; vertical-align: top;
         border-bottom: 1px solid #eee }
thead th { position: sticky; top: 0; background: #f3f3f3 }
tbody th { font-weight: 500 }
.number { text-align: right; white-space: nowrap }
@media print { .scroll { overflow: visible; max-height: none } img { break-inside: avoid } }
"""
_DPI, _MOST_TRACES = 130, 6


class Report:
    """A report of the missing data and of what was done about them. Print it for the paragraph.

    ``results.report()`` makes it.

    Attributes
    ----------
    text : str
        A methods paragraph. What only the author knows is asked for in ``[AUTHOR: ...]``.
    """

    def __init__(self, facts: Facts, title: str) -> None:
        self._facts, self._title = facts, title
        self._told = {heading: tell(facts) for heading, tell in GUIDELINES.items()}
        parts = (part for answer in self._told.values() for part in (answer.text, _request(answer)))
        self.text = " ".join(filter(None, parts))

    @cached_property
    def html(self) -> str:
        """A page with the paragraph, tables and figures, which needs no other file."""
        title = escape(self._title)
        body = [
            f"<h1>{title}</h1>",
            "" if find_spec("matplotlib") else "<p>Install matplotlib to get the figures.</p>",
            "<h2>Methods paragraph</h2>",
            f"<p>{' '.join(map(_marked, self._told.values()))}</p>",
        ]
        for number, (heading, answer) in enumerate(self._told.items(), 1):
            body += [f"<h2>{number}. {heading.value}</h2>", f"<p>{_marked(answer)}</p>"]
            body += _EXHIBITS[heading](self._facts) if heading in _EXHIBITS else []
        return (
            '<!DOCTYPE html>\n<html lang="en">\n<head>\n<meta charset="utf-8">\n'
            '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
            f"<title>{title}</title>\n<style>{_STYLE}</style>\n</head>\n<body>\n"
            + "\n".join(filter(None, body))
            + "\n</body>\n</html>\n"
        )

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the page, or the paragraph if the name ends in ``.txt``."""
        ending, endings = Path(path).suffix, (".txt", ".html", ".htm")
        if ending.lower() not in endings:
            raise unknown("ending of a report's name", ending, endings)
        contents = self.text + "\n" if ending.lower() == ".txt" else self.html
        Path(path).write_text(contents, encoding="utf-8")

    def __repr__(self) -> str:
        return self.text

    def _repr_html_(self) -> str:
        # In a frame, so that the page's styles do not reach the notebook.
        style = "width: 100%; height: 40rem; border: 0"
        return f'<iframe sandbox style="{style}" srcdoc="{escape(self.html)}"></iframe>'


def report(results: Any, sensitivity: Any, calibration: Any, alpha: float, title: str) -> Report:
    """Check the arguments of ``results.report``, which describes them, and write the report."""
    analyses = sensitivity if isinstance(sensitivity, list | tuple) else [sensitivity]
    analyses = [] if sensitivity is None else list(analyses)
    if not all(isinstance(each, TippingPoint) for each in analyses):
        raise SettingError("sensitivity= takes what results.tipping_point() returns, or a list.")
    if not isinstance(calibration, Calibration | None):
        raise SettingError("calibration= takes what supermice.calibration() returns.")
    imputations_of(results)
    check_share("alpha", alpha)
    return Report(Facts(copy.copy(results), analyses, calibration, alpha), title)


def _request(answer: Answer) -> str:
    return answer.ask and f"[AUTHOR: {answer.ask}.]"


def _marked(answer: Answer) -> str:
    return (
        f"{escape(answer.text)} {answer.ask and f'<mark>{escape(_request(answer))}</mark>'}".strip()
    )


def _cell(value: object, heading: str) -> str:
    if pd.api.types.is_bool(value):
        return "<td>yes</td>" if value else "<td><strong>no</strong></td>"
    if not isinstance(value, int | float):
        return f"<td>{escape(label(value))}</td>"
    if pd.isna(value):
        return "<td></td>"
    if isinstance(value, int) or 1e4 <= abs(value) < 1e15:
        text = f"{value:,.0f}"
    elif heading == "p_value":
        text = "&lt;0.001" if value < 0.001 else f"{value:.3f}"
    elif heading in _UNITLESS:
        text = f"{value:.2f}"
    else:
        text = f"{value:.1f}" if 100 <= abs(value) < 1e4 else f"{value:#.4g}"
    return f'<td class="number">{text}</td>'


_UNITLESS = {
    *["share", "influx", "outflux", "std_difference", "rhat", "autocorrelation", "drift", "fmi"],
    *["lambda", "coverage_50", "coverage_90", "bias", "r_squared", "statistic"],
}


def _table(table: pd.DataFrame, caption: str) -> str:
    """Lay out a table. pandas' own HTML cuts long text, and gives a column one number format."""
    if table.empty:
        return ""
    depth = table.index.nlevels
    heads = [f"<th>{escape(str(name or ''))}</th>" for name in table.index.names]
    for name, dtype in table.dtypes.items():
        kind = ' class="number"' if dtype.kind in "fi" else ""
        heads.append(f"<th{kind}>{escape(str(name).replace('_', ' '))}</th>")
    rows, last = [], ""
    for key, *values in table.itertuples():
        names = [escape(label(each)) for each in (key if depth > 1 else [key])]
        repeated, last = depth > 1 and names[0] == last, names[0]
        cells = [f"<th>{name}</th>" for name in (["", *names[1:]] if repeated else names)]
        rows.append(f"<tr>{''.join([*cells, *map(_cell, values, table.columns)])}</tr>")
    return (
        f'<figure><figcaption>{escape(caption)}</figcaption><div class="scroll"><table>\n'
        f"<thead><tr>{''.join(heads)}</tr></thead>\n<tbody>\n" + "\n".join(rows) + "\n</tbody>"
        "</table></div></figure>"
    )


def _figure(caption: str, plot: Callable[..., Any], *args: Any, **kwargs: Any) -> str:
    if not find_spec("matplotlib"):
        return ""
    plt, image = pyplot(), io.BytesIO()
    with plt.ioff(), plt.style.context("default"):
        figure = plot(*args, **kwargs)
        try:
            figure.savefig(image, format="png", dpi=_DPI, metadata={"Software": None})
        finally:
            plt.close(figure)
    return (
        f'<figure><figcaption>{escape(caption)}</figcaption><img alt="{escape(caption)}" '
        f'width="{96 * figure.get_figwidth():.0f}" '
        f'src="data:image/png;base64,{base64.b64encode(image.getvalue()).decode()}"></figure>'
    )


def _amount(facts: Facts) -> Iterator[str]:
    if len(facts.gaps):
        table = pd.DataFrame({"missing": facts.gaps, "share": facts.gaps / len(facts.data)})
        table = table.join(flux(facts.missing)[["influx", "outflux"]])
        yield _table(table, "Missing values by variable")
        yield _figure("Patterns of missing values", missingness.md_pattern, facts.missing)


def _differences(facts: Facts) -> Iterator[str]:
    if facts.differences is not None:
        table = facts.differences.drop(columns=["sd_complete", "sd_incomplete"])
        yield _table(table, "Means and shares in complete and incomplete rows")


def _models(facts: Facts) -> Iterator[str]:
    sets = facts.sets
    plan = sets.plan.assign(options=[own.options for own in sets.record.columns.values()])
    plan = plan[(plan["method"] != "") | (plan["remarks"] != "")]
    yield _table(plan.loc[:, (plan != "").any()], "The imputation models")
    if sets.record.learners:
        yield _figure("Weights of the learners", models.learner_weights, sets)


def _diagnostics(facts: Facts) -> Iterator[str]:
    sets = facts.sets
    if facts.mixing is not None:
        yield _table(facts.mixing.dropna(subset="rhat"), "Mixing of the chains")
        models_of, known = sets.record.modeled_as, sets.record.traced
        if traced := [name for name in facts.shown if models_of([name])[0] in known]:
            chosen = None if len(models_of(traced)) == len(known) else traced[:_MOST_TRACES]
            yield _figure("Traces of the imputed values", models.traces, sets, chosen)
    yield _table(facts.imputed, "Means and shares of observed and imputed values")
    numeric = {name for name, level in facts.imputed.index if level == ""}
    whole = facts.imputed["std_difference"].notna().groupby(level=0, sort=False).all()
    if names := [name for name in facts.shown if name in numeric]:
        yield _figure("Densities of observed and imputed values", spreads.densityplot, sets, names)
    if names := [name for name in facts.shown if name not in numeric and whole[name]]:
        yield _figure("Shares of observed and imputed categories", spreads.shares, sets, names)
    if facts.calibration is not None:
        yield _table(facts.calibration.table, "Observed values that were hidden and imputed")
        yield _figure("Calibration on the hidden values", models.calibration, facts.calibration)


def _pooled(facts: Facts) -> Iterator[str]:
    fields = ["estimate", "std_error", "conf_low", "conf_high", "df", "p_value", "fmi", "mc_error"]
    caption = f"Pooled estimates, with {100 - 100 * facts.alpha:g}% intervals"
    yield _table(facts.results._printed(facts.alpha)[fields], caption)


def _listwise(facts: Facts) -> Iterator[str]:
    if not isinstance(facts.listwise, str) and facts.lacking.any():
        caption = "Multiple imputation and listwise deletion"
        yield _figure(caption, fits.coefficients, facts.fits, alpha=facts.alpha)
        yield _table(compare_fits(facts.fits, facts.alpha), caption)


def _sensitivity(facts: Facts) -> Iterator[str]:
    for analysis in facts.sensitivity:
        name = label(analysis.column)
        caption = f"The nearest shifts of {name}, below and above 0, that change a conclusion"
        yield _table(analysis.points, caption)
        yield _figure(f"Estimates under shifts of {name}", fits.tipping_point, analysis)


#: The tables and figures that go with a guideline.
_EXHIBITS = {
    Guideline.AMOUNT: _amount,
    Guideline.DIFFERENCES: _differences,
    Guideline.MODEL: _models,
    Guideline.DIAGNOSTICS: _diagnostics,
    Guideline.POOLING: _pooled,
    Guideline.LISTWISE: _listwise,
    Guideline.SENSITIVITY: _sensitivity,
}
