"""Run a simulation study through the public interface, in parallel and resumably.

A study is a module with a list of `Cell` named ``CELLS``. It ends with ``main(name)``, and then::

    python -m tests.validation.<module> --jobs 2 [--only REGEX] [--replicates N] [--fresh]

appends each replicate to ``runs/`` and rewrites ``results/<name>.csv``. Replicate r of a scenario
has the same data for every method, and its complete data are analyzed too.
"""

import argparse
import re
import time
import warnings
import zlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from importlib import import_module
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
FIGURES = ["estimate", "conf_low", "conf_high"]
_CHUNK = 10


def one_method(frame, method, rng):
    """Impute every column by `method`, with no other setting."""
    return MICEData(frame, method=method, rng=rng)


def regression(scenario, data):
    """Fit the scenario's model to a ``MICEData`` or to completed sets."""
    model = MICE(scenario.formula, scenario.model_class, data, **scenario.options)
    count = scenario.n_imputations if isinstance(data, MICEData) else None
    return model.fit(scenario.n_burnin, count).summary_frame()


@dataclass(frozen=True)
class Scenario:
    """A population, its analysis and the true coefficients.

    Attributes
    ----------
    make : callable
        ``(n, rate, rng)`` gives the complete columns and, by column, the rows to blank.
    truth : mapping or callable
        True values by term, or a function that gives them. Other terms are not recorded.
    impute : callable
        ``(frame, method, rng)`` gives the ``MICEData``; `method` is the cell's label.
    analyze : callable
        ``(scenario, data)`` gives a frame with the `FIGURES` of each term.
    options : mapping
        Keywords of ``MICE``.
    """

    name: str
    make: Callable
    truth: Any = field(default_factory=lambda: {"x1": 1, "x2": 1})
    formula: str = "y ~ x1 + x2"
    model_class: Any = OLS
    impute: Callable = one_method
    options: Mapping[str, Any] = field(default_factory=dict)
    n_burnin: int | None = None
    n_imputations: int = 10
    analyze: Callable = regression

    def true_values(self):
        return self.truth() if callable(self.truth) else self.truth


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


def draw_sample(cell, number):
    """Give a replicate's complete frame, the same with holes, and its random numbers."""
    seed = [zlib.crc32(cell.scenario.name.encode()), cell.n, round(100 * cell.rate), number]
    rng = np.random.default_rng(seed)
    columns, gaps = cell.scenario.make(cell.n, cell.rate, rng)
    full = pd.DataFrame(columns)
    return full, full.assign(**{name: full[name].mask(rows) for name, rows in gaps.items()}), rng


def _figures(scenario, data, terms):
    """Give the `FIGURES` of some terms, and the error or the first warning."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            table = scenario.analyze(scenario, data())
            values = table[FIGURES].to_numpy()[[table.index.get_loc(term) for term in terms]]
        except Exception as failure:
            return np.full((len(terms), 3), np.nan), f"{type(failure).__name__}: {failure}"
    return values, str(caught[0].message) if caught else ""


def replicate(cell, number, terms):
    """Run one replicate, and give a record for each term. A failure is recorded, not raised."""
    (full, frame, rng), scenario = draw_sample(cell, number), cell.scenario
    start = time.process_time()
    values, message = _figures(scenario, lambda: scenario.impute(frame, cell.method, rng), terms)
    shared = {"replicate": number, "seconds": time.process_time() - start, "message": message}
    complete = _figures(scenario, lambda: [full, full], terms)[0]
    names = ["estimate", "low", "high", "own_estimate", "own_low", "own_high"]
    return [
        {"term": term, **dict(zip(names, row, strict=True)), **shared}
        for term, row in zip(terms, np.hstack([values, complete]), strict=True)
    ]


def summarize(cell, runs):
    """Give bias, coverage and width for each term. A failed run counts as not covering.

    ``shift`` is the mean difference from the same sample's complete-data estimate.
    """
    rows = []
    for term, truth in cell.scenario.true_values().items():
        own = runs[runs.term == str(term)]
        spread, width, shift = (
            own.estimate.std(),
            own.high - own.low,
            own.estimate - own.own_estimate,
        )
        keys = [cell.scenario.name, cell.n, cell.rate, cell.method, term]
        rows.append(
            {
                **dict(zip(KEYS, keys, strict=True)),
                "replicates": len(own),
                "truth": truth,
                "bias": own.estimate.mean() - truth,
                "shift": shift.mean(),
                "shift_error": shift.sem(),
                "sd": spread,
                "rmse": np.sqrt(((own.estimate - truth) ** 2).mean()),
                "coverage": ((own.low <= truth) & (truth <= own.high)).mean(),
                "complete": ((own.own_low <= truth) & (truth <= own.own_high)).mean(),
                "width": width.median(),
                "width_ratio": width.median() / (2 * 1.96 * spread),
                "failed": int(own.estimate.isna().sum()),
                "warned": int(own.message.notna().sum()),
                "seconds": own.seconds.mean(),
            }
        )
    return pd.DataFrame(rows)


def _chunk(cell, numbers, terms):
    with threadpool_limits(1):
        return pd.DataFrame([row for number in numbers for row in replicate(cell, number, terms)])


def _brief(table):
    """Give a line for each term: the shift in standard deviations, coverage and width."""
    return "\n".join(
        f"{row.scenario[:22]:22} {row.n:5} {row.method[:12]:12} {str(row.term)[-22:]:22} "
        f"shift {row.shift / row.sd:+.2f} ({row.shift_error / row.sd:.2f})  "
        f"cover {row.coverage:.2f} ({row.complete:.2f})  width {row.width_ratio:.2f}  "
        f"{row.seconds:.2f} s" + f"  {row.failed} FAILED" * bool(row.failed)
        for row in table.itertuples()
    )


def run(study, cells, jobs=1, fresh=False, home=HERE):
    """Run the replicates that are not yet on disk, and update the study's summary cell by cell."""
    folder, summary = home / "runs" / study, home / "results" / f"{study}.csv"
    folder.mkdir(parents=True, exist_ok=True)
    summary.parent.mkdir(exist_ok=True)
    for cell in cells:
        path, terms = folder / f"{cell.label}.csv", list(cell.scenario.true_values())
        if fresh:
            path.unlink(missing_ok=True)
        done = set(pd.read_csv(path).replicate) if path.exists() else set()
        left = [number for number in range(cell.replicates) if number not in done]
        count = jobs * -(-len(left) // (jobs * _CHUNK))
        chunks = (
            delayed(_chunk)(cell, left[i::count], terms) for i in range(min(count, len(left)))
        )
        for records in Parallel(jobs, return_as="generator")(chunks):
            records.to_csv(path, mode="a", header=not path.exists(), index=False)
        table = summarize(cell, pd.read_csv(path, dtype={"term": str}))
        print(_brief(table), flush=True)
        if summary.exists():
            earlier = pd.read_csv(summary, dtype={"term": str})
            table = pd.concat([earlier, table.astype({"term": str})])
        table = table.drop_duplicates(KEYS, keep="last").sort_values(KEYS)
        table.to_csv(summary, index=False, float_format="%.4g")


def main(study):
    """Run a study from the command line."""
    # Workers cannot unpickle a cached function of __main__, so the module is imported by its name.
    cells = import_module(f"tests.validation.{study}").CELLS
    parser = argparse.ArgumentParser(description=f"Run the {study} study.")
    parser.add_argument("--only", default="", help="a pattern for scenario-n-rate-method")
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--replicates", type=int, help="in place of each cell's own number")
    parser.add_argument("--fresh", action="store_true", help="discard these cells' earlier runs")
    parser.add_argument("--home", type=Path, default=HERE, help="the folder for runs and results")
    arguments = parser.parse_args()
    chosen = [
        replace(cell, replicates=arguments.replicates or cell.replicates)
        for cell in cells
        if re.search(arguments.only, cell.label)
    ]
    run(study, chosen, arguments.jobs, arguments.fresh, arguments.home)
