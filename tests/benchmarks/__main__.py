"""Time whole runs beside the peers: ``python -m tests.benchmarks [--only REGEX]``.

It needs Linux, and R with mice. The figures go to ``results.csv``.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import warnings
from pathlib import Path

import pandas as pd
from threadpoolctl import threadpool_limits

from tests.benchmarks import peers
from tests.benchmarks.run import WORK

#: The cycles on which each peer is timed.
PEERS = {
    "card": {"statsmodels": 20, "r_mice": 100},
    "3,000 x 100": {"statsmodels": 1, "r_mice": 2},
    "ames": {"r_mice": 1},
    "jtrain": {"r_mice": 20},
    "nhefs": {"r_mice": 20},
    "100,000 x 20": {"statsmodels": 5, "r_mice": 3},
}


def measure(name):
    command = [sys.executable, "-m", "tests.benchmarks.run", name]
    own = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
    for peer, cycles in PEERS.get(name, {}).items():
        own[peer] = getattr(peers, peer)(WORK[name].frame(), cycles)
    return pd.DataFrame([own], pd.Index([name], name="work"))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="a pattern for the names of the work")
    pattern, path = parser.parse_args().only, Path(__file__).with_name("results.csv")
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", MKL_NUM_THREADS="1")
    for name in (name for name in WORK if re.search(pattern, name)):
        table = measure(name)
        print(table.round(1).to_csv(header=False), end="", flush=True)
        if path.exists():
            table = table.combine_first(pd.read_csv(path, index_col="work"))
        table.to_csv(path, float_format="%.4g")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    with threadpool_limits(1):
        main()
