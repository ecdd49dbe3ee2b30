"""Time supermice beside its peers: ``python -m tests.benchmarks [--only REGEX] [--repeats N]``.

Peers that are not installed are left out. The figures go to ``results.csv``.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from tests.benchmarks import frames, tools

TOOLS = {
    **{name: partial(tools.ours, method=name) for name in ("norm", "pmm", "superlearner")},
    "superlearner.paper": partial(tools.ours, method="superlearner.paper"),
    "statsmodels": tools.statsmodels,
    **{f"R {name}": partial(tools.r, method=name) for name in ("norm", "pmm", "rf", "ensemble")},
    "miceforest": tools.miceforest,
    "MICE.fit": tools.our_analysis,
    "statsmodels MICE.fit": tools.their_analysis,
}
OURS = ["norm", "pmm", "superlearner"]
#: The frame, the imputations and cycles that every tool runs, and the tools.
WORK = {
    "card": (frames.card, 2, 10, [*OURS, "statsmodels", "R norm", "R pmm", "R rf", "miceforest"]),
    "fertility": (frames.fertility, 1, 10, [*OURS, "statsmodels", "R pmm", "R rf"]),
    "10,000 x 20": (partial(frames.numeric, 10_000), 1, 3, OURS),
    "100,000 x 20": (
        partial(frames.numeric, 100_000),
        1,
        3,
        [*OURS, "statsmodels", "R norm", "R pmm"],
    ),
    "2,000 x 200": (partial(frames.numeric, 2000, 200), 1, 2, [*OURS, "statsmodels", "R pmm"]),
    "categorical": (frames.categorical, 1, 2, ["pmm", "superlearner", "R pmm"]),
    "paper": (frames.quadratic, 1, 2, ["superlearner.paper", "R ensemble"]),
    "analysis": (frames.card, 20, 10, ["MICE.fit", "statsmodels MICE.fit"]),
}


def timings(work, repeats):
    """Yield each tool's CPU milliseconds a column update. Tools take turns, to share any noise."""
    make, m, cycles, names = WORK[work]
    frame = make()
    whole = work == "analysis"
    updates = 1 if whole else m * cycles * frame.isna().any().sum()
    for name in set(names) & {*OURS, "superlearner.paper"}:
        TOOLS[name](frame[:500], 1, 1)  # Imports are paid once a program.
    runs = [{name: TOOLS[name](frame, m, cycles) for name in names} for _ in range(repeats)]
    for name in names:
        if runs[0][name] is not None:
            times = np.array([run[name] for run in runs]) * 1000 / updates
            yield name, "ms" if whole else "ms an update", *np.quantile(times, [0.5, 0, 1])


def in_new_process(name, number):
    command = [sys.executable, "-m", "tests.benchmarks.resources", name, str(number)]
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)


def memory(repeats):
    for m in (2, 20):
        yield f"m={m}", "times the frame", *[in_new_process("memory", m)] * 3


def parallel(repeats):
    runs = [[in_new_process("parallel", n_jobs) for n_jobs in (1, 2)] for _ in range(repeats)]
    if len({digest for run in runs for _, digest in run}) > 1:
        sys.exit("The imputations depend on n_jobs.")
    for i in range(2):
        seconds = [run[i][0] for run in runs]
        yield f"n_jobs={i + 1}", "s on the clock", *np.quantile(seconds, [0.5, 0, 1])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="a pattern for the names of the work")
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", MKL_NUM_THREADS="1")
    path, fields = Path(__file__).with_name("results.csv"), ["tool", "unit", "median", "min", "max"]
    studies = {name: partial(timings, name) for name in WORK}
    for name, study in {**studies, "memory": memory, "parallel": parallel}.items():
        if not re.search(arguments.only, name):
            continue
        with threadpool_limits(1):
            table = pd.DataFrame(study(arguments.repeats), columns=fields)
        ratios = table["median"] / table["median"].min()
        print(
            name, table.assign(ratio=ratios).to_string(index=False, float_format="%.2f"), sep="\n"
        )
        table.insert(0, "work", name)
        if path.exists():
            table = pd.concat([pd.read_csv(path).query("work != @name"), table])
        table.sort_values("work", kind="stable").to_csv(path, index=False, float_format="%.4g")


main()
