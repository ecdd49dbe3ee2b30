"""How the two-level methods keep the intraclass correlation of the imputed column.

``python -m tests.validation.intraclass`` rewrites ``results/intraclass.csv``.
"""

import numpy as np
import pandas as pd

from tests.validation.runner import HERE
from tests.validation.toolbox import CLUSTER_SIZE, RATE, TWO_LEVEL, N

REPLICATES = 200


def intraclass(values):
    """The analysis-of-variance estimate."""
    table = np.reshape(np.asarray(values), (-1, CLUSTER_SIZE))
    within = table.var(axis=1, ddof=1).mean()
    between = table.mean(axis=1).var(ddof=1) - within / CLUSTER_SIZE
    return between / (between + within)


def replicate(scenario, method, number):
    """Give the correlation before the values were removed, and after one imputation."""
    rng = np.random.default_rng(number)
    columns, gaps = scenario.make(N, RATE, rng)
    ((name, rows),) = gaps.items()
    frame = pd.DataFrame(columns | {name: np.where(rows, np.nan, columns[name])})
    completed = scenario.impute(frame, method, rng).next_sample()
    return intraclass(columns[name]), intraclass(completed[name])


def summary(scenario, method):
    before, after = np.transpose([replicate(scenario, method, r) for r in range(REPLICATES)])
    error = (after - before).std(ddof=1) / REPLICATES**0.5
    return scenario.name, method, before.mean(), after.mean(), error


if __name__ == "__main__":
    rows = [summary(s, m) for s, methods in TWO_LEVEL for m in methods if "2lonly" not in m]
    table = pd.DataFrame(rows, columns=["scenario", "method", "complete", "imputed", "mc_error"])
    table.to_csv(HERE / "results" / "intraclass.csv", index=False, float_format="%.3f")
    print(table)
