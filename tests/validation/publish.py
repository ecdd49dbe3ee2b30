"""``python -m tests.validation.publish`` makes the manual's tables and figure of ``results/``."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.ticker import PercentFormatter

from tests.validation import interactions
from tests.validation.ablation import SWITCHES
from tests.validation.real_populations import UNSEEN
from tests.validation.runner import HERE

DOCS = HERE.parents[1] / "docs"
DEFAULT = "superlearner"
CELL = ["scenario", "n", "rate", "term"]


def read(*studies):
    """Give some studies' summaries, with the bias in standard deviations and a cell's text."""
    table = pd.concat(pd.read_csv(HERE / "results" / f"{name}.csv") for name in studies)
    table = table.reset_index(drop=True).eval("relative = shift / sd")
    table["figures"] = [
        f"{100 * row.coverage:.0f} / {row.relative:+.2f} / {row.width_ratio:.2f}"
        for row in table.itertuples()
    ]
    return table.assign(term="``" + table["term"].astype(str) + "``")


def write(name, table):
    """Write a frame as a simple table of reStructuredText."""
    rows = [
        list(map(str, table.columns)),
        *table.astype(object).fillna("").map(str).to_numpy().tolist(),
    ]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    rule = "  ".join("=" * width for width in widths)
    head, *body = ("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
    (DOCS / "tables" / f"{name}.rst").write_text("\n".join([rule, head, rule, *body, rule, ""]))


def by_method(table, keys=("scenario", "term")):
    """Give a row for each term, with the complete data's coverage and a column for each method."""
    wide = table.pivot(index=list(keys), columns="method", values="figures")
    complete = table.query("method == @DEFAULT").set_index(list(keys))["complete"]
    wide = wide[sorted(wide, key=lambda method: method != DEFAULT)]
    return wide.assign(complete=(100 * complete).map("{:.0f}".format)).reset_index()


def overview(table, by="method", against=None):
    """Sum each method up over its estimates. Errors are ratios to those of the method `against`."""

    def figures(own):
        row = {
            "estimates": len(own),
            "coverage": f"{100 * own['coverage'].mean():.1f}",
            "least": f"{100 * own['coverage'].min():.0f}",
            "complete": f"{100 * own['complete'].mean():.1f}",
            "bias": f"{np.sqrt((own['relative'] ** 2).mean()):.2f}",
            "largest": f"{own['relative'].abs().max():.2f}",
            "width": f"{own['width_ratio'].mean():.2f}",
        }
        if against:
            row["error"] = f"{np.exp(np.log(own['error']).mean()):.2f}"
        return pd.Series(row)

    if against:
        other = table.query("method == @against").set_index(CELL)["rmse"].rename("other")
        table = table.join(other, on=CELL).eval("error = rmse / other")
    return table.groupby(by, sort=False).apply(figures).reset_index()


def farthest(table):
    """Keep the terms in which the default method's bias, coverage or width is furthest off."""
    own = table.query("method == @DEFAULT")
    short = own["coverage"] < np.minimum(own["complete"], 0.95) - 0.05
    off = own[short | (own["relative"].abs() > 0.5) | (own["width_ratio"] > 1.3)]
    return table.merge(off[CELL])


def headline(unseen):
    """Draw the bias and the coverage of every estimate in the unseen data sets."""
    figure, axes = plt.subplots(1, 2, figsize=(9, 4), sharey=True, layout="constrained")
    order = {name: -place for place, name in enumerate(sorted(UNSEEN))}
    styles = {DEFAULT: ("#0072B2", "o", 0.15), "pmm": ("#D55E00", "s", -0.15)}
    for ax, column, center in zip(axes, ["relative", "coverage"], [0, 0.95], strict=True):
        for method, (color, marker, shift) in styles.items():
            own = unseen.query("method == @method")
            places = own["scenario"].map(order) + shift
            ax.scatter(own[column], places, 14, color, marker=marker, label=method, alpha=0.8)
        ax.axvline(center, color="black", linewidth=0.6)
    axes[0].set(xlabel="Bias, in standard deviations", yticks=[*order.values()], yticklabels=order)
    axes[1].set(xlabel="Coverage of 95% intervals")
    axes[1].xaxis.set_major_formatter(PercentFormatter(1, 0))
    axes[1].legend(loc="lower left")
    figure.savefig(DOCS / "images" / "coverage.png", dpi=90)


def main():
    real = read("real_populations").sort_values("method", ascending=False, kind="stable")
    real["data"] = np.where(real["scenario"].isin(UNSEEN), "unseen", "seen")
    real = real.sort_values("data", ascending=False, kind="stable")
    headline(real.query("data == 'unseen'"))
    write("real", overview(real, ["data", "method"], "pmm"))
    write("real_farthest", by_method(farthest(real), ["data", "scenario", "term"]))

    peers = read("peers")
    ours = read("real_populations", "compatible", "panels").query("method == @DEFAULT")
    peers = pd.concat([ours.merge(peers[CELL].drop_duplicates()), peers])
    write("peers", overview(peers.sort_values("scenario", kind="stable"), ["scenario", "method"]))

    paper, scenarios = read("paper"), read("scenarios")
    main_cells = paper.query("rate == 0.5 and n in (100, 1000)")
    write("paper", by_method(main_cells.query("term == '``x2``'"), ["scenario", "n"]))
    both = pd.concat({"paper": paper, "scenarios": scenarios}, names=["study"]).reset_index("study")
    write("scenarios", overview(both, ["study", "method"]))
    shown = farthest(both).query("method in (@DEFAULT, 'pmm')")
    write("scenarios_farthest", by_method(shown, CELL))

    compatible = read("compatible", "outcome_models").replace({"plain superlearner": "ordinary"})
    write("compatible", overview(compatible))
    write("compatible_farthest", by_method(farthest(compatible)))
    products = read("interactions")
    products["data"] = np.where(products["scenario"].isin(interactions.UNSEEN), "unseen", "seen")
    products = products.sort_values(["data", "method"], ascending=False)
    write("interactions", overview(products, ["data", "method"], "uncorrected"))
    panels = read("panels")
    write("panels", overview(panels))
    write("panels_farthest", by_method(farthest(panels)))
    write("designs", by_method(read("designs")))
    write("surveys", by_method(read("surveys")))
    write("bootstrap", read("bootstrap")[["scenario", "term", "figures"]])
    write("toolbox", overview(read("toolbox").sort_values("method")))

    ablation = read("ablation")
    ablation = ablation.sort_values("method", key=lambda names: names.map(list(SWITCHES).index))
    table = overview(ablation, against="nothing").drop(columns=["estimates", "complete"])
    write("ablation", table.rename(columns={"method": "without"}))
    for name in "energy", "mixing":
        write(name, pd.read_csv(HERE / "results" / f"{name}.csv"))


if __name__ == "__main__":
    main()
