"""Measurements that need a new process: ``python -m tests.benchmarks.resources NAME NUMBER``."""

import hashlib
import json
import resource
import sys
import time

from statsmodels.api import OLS

from supermice import MICE, MICEData
from tests.benchmarks import frames


def memory(m):
    """The whole process's peak, the interpreter and the frame included, over the frame's size."""
    frame = frames.numeric(1_000_000)
    formula = "x0 ~ " + " + ".join(frame.columns[1:])
    MICE(formula, OLS, MICEData(frame, rng=1, method="pmm"), n_skip=0).fit(1, m).summary()
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak * (1 if sys.platform == "darwin" else 1024) / frame.memory_usage().sum()


def parallel(n_jobs):
    """Seconds on the clock, the workers' start included, and a digest of the imputations."""
    data, start = MICEData(frames.card(), rng=1), time.perf_counter()
    sets = data.generate(32, 10, n_jobs=n_jobs)
    seconds = time.perf_counter() - start
    return seconds, hashlib.sha256(sets.to_long().to_numpy(dtype=float).tobytes()).hexdigest()


if __name__ == "__main__":
    print(json.dumps({"memory": memory, "parallel": parallel}[sys.argv[1]](int(sys.argv[2]))))
