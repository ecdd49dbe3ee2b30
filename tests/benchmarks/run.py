"""One whole run in a process of its own: ``python -m tests.benchmarks.run NAME`` prints figures."""

import hashlib
import json
import re
import sys
import time
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import pandas as pd
from statsmodels.api import OLS

from supermice import MICE, MICEData
from tests.benchmarks import frames


@dataclass(frozen=True)
class Work:
    """A frame, the settings of ``MICEData``, and the formula if there is an analysis."""

    frame: Callable
    settings: Mapping = field(default_factory=dict)
    formula: str = ""
    n_jobs: int = 1


TALL = partial(frames.numeric, 100_000)
WAGES = "lwage ~ educ + exper + expersq + black + IQ {} KWW"
WORK = {
    "card": Work(frames.card),
    "card, pmm": Work(frames.card, {"method": "pmm"}),
    "card, norm": Work(frames.card, {"method": "norm"}),
    "card, ordinary fit": Work(frames.card, formula=WAGES.format("+")),
    "card, compatible fit": Work(frames.card, formula=WAGES.format("*")),
    "3,000 x 100": Work(frames.survey),
    "3,000 x 50": Work(partial(frames.survey, 3000, 50)),
    "3,000 x 50, two processes": Work(partial(frames.survey, 3000, 50), n_jobs=2),
    "ames": Work(partial(frames.real, "openintro/ames")),
    "jtrain": Work(partial(frames.real, "wooldridge/jtrain")),
    "nhefs": Work(partial(frames.real, "causaldata/nhefs")),
    "100,000 x 20": Work(TALL),
    "100,000 x 20, pmm": Work(TALL, {"method": "pmm"}),
    "100,000 x 20, 1,000 levels": Work(partial(frames.with_levels, 100_000)),
    "1,000,000 x 20": Work(partial(frames.numeric, 1_000_000)),
    "500 x 250": Work(partial(frames.numeric, 500, 250, 25)),
    "500 x 1,000": Work(partial(frames.numeric, 500, 1000, 100)),
    "panel of 10,000": Work(partial(frames.panel, 10_000), {"groups": "unit", "time": "wave"}),
    "panel of 100,000": Work(partial(frames.panel, 100_000), {"groups": "unit", "time": "wave"}),
}


def peak_megabytes():
    """Read Linux's count, since that of ``getrusage`` starts from the parent process's peak."""
    return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def measure(work, count=20):
    """Time the run from the frame to the result. `idle` is the memory before the frame is made."""
    idle, frame = peak_megabytes(), work.frame()
    cpu, clock = time.process_time(), time.perf_counter()
    data = MICEData(frame, rng=1, **work.settings)
    if work.formula:
        last = MICE(work.formula, OLS, data).fit(n_imputations=count).summary_frame()
    else:
        last = data.generate(count, n_jobs=work.n_jobs)[-1]
    return {
        "seconds": time.process_time() - cpu,
        "clock": time.perf_counter() - clock,
        "idle": idle,
        "peak": peak_megabytes(),
        "frame": frame.memory_usage(deep=True).sum() / 2**20,
        "digest": hashlib.sha256(pd.util.hash_pandas_object(last).to_numpy()).hexdigest()[:8],
    }


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    print(json.dumps(measure(WORK[sys.argv[1]], *map(int, sys.argv[2:]))))
