"""The CPU seconds that a peer takes for 20 imputations of 10 cycles.

A peer's cycles all cost the same. So it runs with no cycle and with a few, and the time for 200
follows from the two.
"""

import subprocess
import tempfile
import time
from pathlib import Path

from statsmodels.imputation import mice

CYCLES = 200


def _whole_run(seconds, cycles):
    setup = seconds(0)
    return setup + (seconds(cycles) - setup) * CYCLES / cycles


def statsmodels(frame, cycles):
    def seconds(count):
        start = time.process_time()
        mice.MICEData(frame, rng=1).update_all(count)
        return time.process_time() - start

    return _whole_run(seconds, cycles)


def r_mice(frame, cycles):
    with tempfile.TemporaryDirectory() as folder:
        frame.to_csv(path := Path(folder) / "frame.csv", index=False)

        def seconds(count):
            command = ["Rscript", Path(__file__).with_name("peers.R"), path, "1", str(count)]
            done = subprocess.run(command, stdout=subprocess.PIPE, check=True)
            return float(done.stdout.split()[-1])

        return _whole_run(seconds, cycles)
