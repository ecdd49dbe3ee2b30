"""Each tool's CPU seconds for `m` imputations of `cycles` cycles, set-up included."""

import importlib.util
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

from statsmodels.api import OLS
from statsmodels.imputation import mice

import supermice

RSCRIPT = shutil.which("Rscript")
FORMULA = "lwage ~ educ + exper + expersq + black + south + smsa + IQ + KWW + fatheduc + motheduc"


def cpu_seconds(work):
    start = time.process_time()
    work()
    return time.process_time() - start


def ours(frame, m, cycles, method):
    return cpu_seconds(lambda: supermice.MICEData(frame, rng=1, method=method).generate(m, cycles))


def statsmodels(frame, m, cycles):
    return cpu_seconds(lambda: mice.MICEData(frame, rng=1).update_all(m * cycles))


def r(frame, m, cycles, method):
    """R mice, or with "ensemble" the SuperLearner package's fits alone. None if it is absent."""
    package = "SuperLearner" if method == "ensemble" else "ranger" if method == "rf" else "mice"
    probe = [RSCRIPT, "-e", f"library({package})"]
    if RSCRIPT is None or subprocess.run(probe, capture_output=True).returncode:
        return None
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "frame.csv"
        frame.to_csv(path, index=False)
        command = [RSCRIPT, Path(__file__).with_name("peers.R"), path, method, str(m), str(cycles)]
        return float(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout.split()[-1])


def miceforest(frame, m, cycles):
    if importlib.util.find_spec("miceforest") is None:
        return None
    from miceforest import ImputationKernel

    return cpu_seconds(
        lambda: ImputationKernel(frame, m, random_state=1).mice(cycles, num_threads=1)
    )


def our_analysis(frame, m, cycles):
    data = supermice.MICEData(frame, rng=1, method="pmm")
    return cpu_seconds(lambda: supermice.MICE(FORMULA, OLS, data).fit(cycles, m).summary())


def their_analysis(frame, m, cycles):
    data = mice.MICEData(frame, rng=1)
    return cpu_seconds(lambda: mice.MICE(FORMULA, OLS, data).fit(cycles, m).summary())
