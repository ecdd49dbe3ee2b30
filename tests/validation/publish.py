"""``python -m tests.validation.publish`` makes the manual's tables and figures of ``results/``."""

import matplotlib.pyplot as plt
import pandas as pd
from matplotlib.ticker import PercentFormatter

from tests.validation.runner import HERE

DOCS = HERE.parents[1] / "docs"
STYLES = {
    "superlearner": {"color": "#0072B2", "marker": "o", "zorder": 3},
    "superlearner.paper": {"color": "#009E73", "marker": "D"},
    "pmm": {"color": "#D55E00", "marker": "s"},
    "norm": {"color": "#777777", "marker": "^"},
}
PAPER = ["quadratic", "lognormal", "zero_inflated", "binary"]


def read(study):
    """Give a study's summary, with the bias in standard deviations and a cell's text."""
    table = pd.read_csv(HERE / "results" / f"{study}.csv")
    table["relative"] = table["bias"] / table["sd"]
    table["figures"] = [
        f"{100 * row.coverage:.1f} / {row.relative:+.2f} / {row.width:.3g}"
        for row in table.itertuples()
    ]
    return table.assign(term="``" + table["term"] + "``")


def write(name, table):
    """Write a frame as a simple table of reStructuredText."""
    rows = [list(table.columns), *table.fillna("").astype(str).to_numpy().tolist()]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    rule = "  ".join("=" * width for width in widths)
    head, *body = ("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
    (DOCS / "tables" / f"{name}.rst").write_text("\n".join([rule, head, rule, *body, rule, ""]))


def by_method(table, methods, keys=("scenario", "n", "term")):
    """Give a row for each term, and a column for each method."""
    wide = table.pivot(index=list(keys), columns="method", values="figures")
    return wide[[method for method in methods if method in wide]].reset_index()


def misses(table):
    """List the default method's cells that miss a target."""
    own, large = table[table["method"].eq("superlearner")], table["n"] >= 400
    faults = pd.DataFrame(
        {
            "coverage": own["coverage"] < large.map({True: 0.925, False: 0.9})[own.index],
            "bias": large[own.index] & (own["relative"].abs() >= 1 / 3),
            "width": own["width_ratio"] > 1.25,
            "failure": own["failed"] > 0,
        }
    )
    own = own.assign(missed=[", ".join(faults.columns[row]) for row in faults.to_numpy()])
    shown = ["scenario", "n", "rate", "term", "replicates", "figures", "width_ratio", "missed"]
    return own.loc[faults.any(axis=1), shown].round(2).rename(columns={"width_ratio": "ratio"})


def grid(paper):
    """Draw the paper's Figure 2: the x2 slope against the share that is missing."""
    own = paper[paper["term"] == "``x2``"].assign(absolute=lambda table: table["bias"].abs())
    figure = plt.figure(figsize=(10, 13), layout="constrained")
    parts = {"absolute": "Absolute bias", "coverage": "Coverage of 95% intervals"}
    for part, (column, title) in zip(figure.subfigures(2), parts.items(), strict=True):
        axes = part.subplots(4, 4, sharex=True, sharey="row" if column == "absolute" else True)
        for (scenario, n, method), line in own.groupby(["scenario", "n", "method"]):
            ax = axes[PAPER.index(scenario), [100, 400, 700, 1000].index(n)]
            ax.plot(line["rate"], line[column], label=method, markersize=4, **STYLES[method])
            ax.axhline(0.95 if column == "coverage" else 0, color="black", linewidth=0.4)
            ax.set_title(f"{scenario}, n={n}", fontsize=9)
            ax.xaxis.set_major_formatter(PercentFormatter(1, 0))
        part.suptitle(title)
    figure.supxlabel("Share of x2 that is missing")
    figure.legend(*ax.get_legend_handles_labels(), loc="outside upper center", ncols=4)
    figure.savefig(DOCS / "images" / "grid.png", dpi=80)


def headline(table):
    """Draw each scenario's worst-covered slope at n=1000, with half of a column missing."""
    own = table[(table["n"] == 1000) & (table["rate"] == 0.5)]
    least = own.pivot_table("coverage", "scenario", "method", "min").sort_values("pmm")
    figure, ax = plt.subplots(figsize=(8, 5.5), layout="constrained")
    for method in "superlearner", "pmm", "norm":
        ax.scatter(least[method], least.index.str.replace("_", " "), label=method, **STYLES[method])
    ax.axvline(0.95, color="black", linewidth=0.6)
    ax.grid(axis="y", linewidth=0.3)
    ax.xaxis.set_major_formatter(PercentFormatter(1, 0))
    ax.set(xlabel="Coverage of 95% intervals for the worst slope (n=1000, half missing)")
    ax.legend(loc="upper left")
    figure.savefig(DOCS / "images" / "coverage.png", dpi=90)


def main():
    (DOCS / "tables").mkdir(exist_ok=True)
    paper, scenarios, compatible = map(read, ["paper", "scenarios", "compatible"])
    both = pd.concat([paper, scenarios], ignore_index=True)
    grid(paper)
    headline(both)
    write("paper", by_method(paper.query("rate == 0.5 and n in (100, 1000)"), STYLES))
    write("scenarios", by_method(scenarios, STYLES))
    write("misses", misses(both))
    named = compatible.replace({"superlearner": "compatible", "plain superlearner": "ordinary"})
    keys = ("scenario", "n", "rate", "term")
    write("compatible", by_method(named, ["compatible", "ordinary"], keys))
    write(
        "toolbox", read("toolbox")[["method", "scenario", "term", "figures"]].sort_values("method")
    )
    for name in "intraclass", "mixing":
        write(name, pd.read_csv(HERE / "results" / f"{name}.csv"))


if __name__ == "__main__":
    main()
