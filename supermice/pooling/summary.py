"""The printed summary, as text, HTML and LaTeX."""

import html
import textwrap
from collections.abc import Callable, Iterator

import numpy as np
import pandas as pd
from statsmodels.iolib import summary2
from statsmodels.iolib.table import SimpleTable

_LATEX = str.maketrans(
    {character: "\\" + character for character in "#$%&_{}"}
    | {character: f"${character}$" for character in "<>|"}
    | {"\\": r"\textbackslash{}", "^": r"\textasciicircum{}", "~": r"\textasciitilde{}"}
    | {"[": "{[}", "]": "{]}", "*": "{*}", '"': r"\texttt{\char34}"}
)


def _latex(text: str) -> str:
    return text.translate(_LATEX)


def _fixed(digits: int) -> Callable[[float], str]:
    return lambda value: "" if np.isnan(value) else f"{value:.{digits}f}"


def _df(value: float) -> str:
    return ">99999" if 99999 < value < np.inf else _fixed(1)(value)


_FORMATS = {"t": _fixed(3), "df": _df, "P>|t|": _fixed(4), "FMI": _fixed(3), "lambda": _fixed(3)}


class Summary(summary2.Summary):
    """A statsmodels summary whose labels stay text in HTML and LaTeX.

    ``tables[0]`` describes the analysis and ``tables[1]`` holds the estimates, as numbers.
    """

    def _cells(self, escape: Callable[[str], str]) -> Iterator[tuple[pd.DataFrame, bool]]:
        """Yield each table as escaped text, and whether it has labels."""
        for table, settings in zip(self.tables, self.settings, strict=True):
            cells = _formatted(table).rename(index=str, columns=str)
            yield cells.map(escape).rename(index=escape, columns=escape), settings["header"]

    def as_text(self) -> str:
        """Give the summary as plain text."""
        blocks = []
        for cells, labelled in self._cells(str):
            if not labelled:
                cells = cells.apply(lambda column: column.str.ljust(column.str.len().max() + 1))
            text = cells.to_string(index=labelled, header=labelled)
            blocks.append([line.rstrip() for line in text.splitlines()])
        width = max(len(line) for block in blocks for line in block)
        tables = f"\n{'-' * width}\n".join("\n".join(block) for block in blocks)
        notes = [textwrap.fill(note, width, subsequent_indent="  ") for note in self.extra_txt]
        return "\n".join(
            [self.title.center(width).rstrip(), "=" * width, tables, "=" * width, *notes]
        )

    def as_html(self) -> str:
        """Give the summary as HTML."""
        tables = []
        for cells, labelled in self._cells(html.escape):
            labels = (list(cells.columns), list(cells.index)) if labelled else ()
            tables.append(SimpleTable(cells.to_numpy().tolist(), *labels).as_html())
        notes = [f"<p>{html.escape(note)}</p>" for note in self.extra_txt]
        return "\n".join([f"<p><b>{html.escape(self.title)}</b></p>", *tables, *notes])

    def as_latex(self, label: str = "") -> str:
        """Give the summary as a LaTeX table."""
        tables = [_tabular(cells, labelled) for cells, labelled in self._cells(_latex)]
        notes = [rf"\par {{\footnotesize {_latex(note)}}}" for note in self.extra_txt]
        caption = rf"\caption{{{_latex(self.title)}}}" + (rf"\label{{{label}}}" if label else "")
        return "\n".join(
            [r"\begin{table}", r"\centering", caption, *tables, *notes, r"\end{table}"]
        )


def _tabular(cells: pd.DataFrame, labelled: bool) -> str:
    # SimpleTable splits a header from its rows when their alignments differ, and escapes again.
    rows = [" & ".join(row) + r" \\" for row in cells.itertuples(index=labelled)]
    if labelled:
        rows[:0] = [" & ".join(["", *cells.columns]) + r" \\", r"\hline"]
    columns = "l" + "r" * cells.shape[1] if labelled else "l" * cells.shape[1]
    begin, end = rf"\begin{{tabular}}{{{columns}}}", r"\end{tabular}\par\medskip"
    return "\n".join([begin, r"\hline", *rows, r"\hline", end])


def _formatted(table: pd.DataFrame) -> pd.DataFrame:
    """Write the numbers so that every standard error shows two digits, whatever the units."""
    if "Std.Err." not in table:
        return table.map(str)
    errors = table["Std.Err."].to_numpy()
    extreme = ((errors > 0) & (errors < 1e-5)) | (errors > 1e6)
    digits = 6 if ((errors >= 1e-5) & (errors < 1e-3)).any() else 4
    formats = ["{:.3e}".format if flag else _fixed(digits) for flag in extreme]
    cells = {
        name: [_FORMATS.get(name, own)(value) for own, value in zip(formats, column, strict=True)]
        for name, column in table.items()
    }
    return pd.DataFrame(cells, table.index)
