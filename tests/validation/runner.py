"""Run a simulation study through the public interface, in parallel and resumably.

A study is a list of `Cell`. Its module ends with ``main(name, cells)``, and then::

    python -m tests.validation.<module> --jobs 2 [--only REGEX] [--fresh]

appends each replicate to ``runs/`` and rewrites ``results/<name>.csv``. Replicate r of a scenario
has the same data for every method.
"""

import argparse
import re
import time
import warnings
import zlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from statsmodels.api import OLS
from threadpoolctl import threadpool_limits

from supermice import MICE, MICEData

HERE = Path(__file__).parent
KEYS = ["scenario", "n", "rate", "method", "term"]
_CHUNK = 25


def one_method(frame, method, rng):
    """Impute every column by `method`, with no other setting."""
    return MICEData(frame, method=method, rng=rng)


@dataclass(frozen=True)
class Scenario:
    """A population, its analysis and the true coefficients.

    Attributes
    ----------
    make : callable
        ``(n, rate, rng)`` gives the complete columns and, by column, the rows to blank.
    truth : mapping
        True values by term. Other terms are not recorded.
    impute : callable
        ``(frame, method, rng)`` gives the ``MICEData``; `method` is the cell's label.
    options : mapping
        Keywords of ``MICE``.
    """

    name: str
    make: Callable
    truth: Mapping[str, float] = field(default_factory=lambda: {"x1": 1, "x2": 1})
    formula: str = "y ~ x1 + x2"
    model_class: Any = OLS
    impute: Callable = one_method
    options: Mapping[str, Any] = field(default_factory=dict)
    n_burnin: int = 10
    n_imputations: int = 10


@dataclass(frozen=True)
class Cell:
    """One scenario at one size and rate of missingness, under one method."""

    scenario: Scenario
    n: int
    rate: float
    method: str
    replicates: int

    @property
    def label(self):
        return f"{self.scenario.name}-{self.n}-{self.rate}-{self.method}"


def replicate(cell, number):
    """Run one replicate, and give a record for each term. A failure is recorded, not raised."""
    scenario = cell.scenario
    seed = [zlib.crc32(scenario.name.encode()), cell.n, round(100 * cell.rate), number]
    rng = np.random.default_rng(seed)
    columns, gaps = scenario.make(cell.n, cell.rate, rng)
    frame = pd.DataFrame(columns)
    for name, rows in gaps.items():
        frame[name] = frame[name].mask(rows)
    start, error = time.process_time(), ""
    values = np.full((len(scenario.truth), 3), np.nan)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            data = scenario.impute(frame, cell.method, rng)
            model = MICE(scenario.formula, scenario.model_class, data, **scenario.options)
            results = model.fit(scenario.n_burnin, scenario.n_imputations)
        except Exception as failure:
            error = f"{type(failure).__name__}: {failure}"
        else:
            table = np.column_stack([results.params, results.conf_int()])
            values = table[[results.params.index.get_loc(term) for term in scenario.truth]]
    shared = {
        "replicate": number,
        "seconds": time.process_time() - start,
        "warning": str(caught[0].message) if caught else "",
        "error": error,
    }
    return [
        {"term": term, "estimate": estimate, "low": low, "high": high, **shared}
        for term, (estimate, low, high) in zip(scenario.truth, values, strict=True)
    ]


def summarise(cell, runs):
    """Give bias, coverage and width for each term. A failed run counts as not covering."""
    rows = []
    for term, truth in cell.scenario.truth.items():
        own = runs[runs.term == str(term)]
        spread, width = own.estimate.std(), own.high - own.low
        rows.append(
            {
                **dict(
                    zip(
                        KEYS,
                        [cell.scenario.name, cell.n, cell.rate, cell.method, term],
                        strict=True,
                    )
                ),
                "replicates": len(own),
                "bias": own.estimate.mean() - truth,
                "sd": spread,
                "coverage": ((own.low <= truth) & (truth <= own.high)).mean(),
                "width": width.median(),
                "width_ratio": width.median() / (2 * 1.96 * spread),
                "widest": width.max(),
                "failed": int((~np.isfinite(width)).sum()),
                "warned": int(own.warning.notna().sum()),
                "seconds": own.seconds.mean(),
            }
        )
    return pd.DataFrame(rows)


def _chunk(cell, numbers):
    with threadpool_limits(1):
        return pd.DataFrame([row for number in numbers for row in replicate(cell, number)])


def run(study, cells, jobs=1, fresh=False):
    """Run the replicates that are not yet on disk, and update the study's summary cell by cell."""
    folder, summary = HERE / "runs" / study, HERE / "results" / f"{study}.csv"
    folder.mkdir(parents=True, exist_ok=True)
    summary.parent.mkdir(exist_ok=True)
    for cell in cells:
        path = folder / f"{cell.label}.csv"
        if fresh:
            path.unlink(missing_ok=True)
        done = set(pd.read_csv(path).replicate) if path.exists() else set()
        left = [number for number in range(cell.replicates) if number not in done]
        chunks = (delayed(_chunk)(cell, left[i : i + _CHUNK]) for i in range(0, len(left), _CHUNK))
        for records in Parallel(jobs, return_as="generator")(chunks):
            records.to_csv(path, mode="a", header=not path.exists(), index=False)
        table = summarise(cell, pd.read_csv(path))
        print(
            table.to_string(index=False, header=cell is cells[0], float_format="%.3f"), flush=True
        )
        if summary.exists():
            table = pd.concat([pd.read_csv(summary), table]).drop_duplicates(KEYS, keep="last")
        table.sort_values(KEYS).to_csv(summary, index=False, float_format="%.4g")


def main(study, cells):
    """Run a study from the command line."""
    parser = argparse.ArgumentParser(description=f"Run the {study} study.")
    parser.add_argument("--only", default="", help="a pattern for scenario-n-rate-method")
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--fresh", action="store_true", help="discard these cells' earlier runs")
    arguments = parser.parse_args()
    chosen = [cell for cell in cells if re.search(arguments.only, cell.label)]
    run(study, chosen, arguments.jobs, arguments.fresh)
