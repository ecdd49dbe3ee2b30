"""Chains in other processes: on Dask, with errors, and under Ctrl-C."""

import os
import pickle
import signal
import subprocess
import sys
import time
from dataclasses import dataclass

import joblib
import numpy as np
import pandas as pd
import psutil
import pytest
from dask.distributed import Client, LocalCluster
from pandas.testing import assert_frame_equal

from supermice import Fit, Method, MICEData, register_method
from supermice.exceptions import ImputationError
from supermice.methods import registry
from tests.engine.frames import tangled


@pytest.fixture
def data(monkeypatch):
    """Uses a method that is registered here alone, and that no worker could import."""
    monkeypatch.setattr(registry, "_methods", dict(registry._methods))

    @dataclass
    class Deck(Fit):
        values: object
        fails: bool

        def draw(self, X, rng):
            return rng.choice([] if self.fails else self.values, len(X))

    @register_method("deck")
    @dataclass(frozen=True)
    class HotDeck(Method):
        fails: bool = False

        def fit(self, y, X, rng):
            return Deck(y, self.fails)

    return lambda: MICEData(tangled(), rng=1, method={"a": "deck", "b": "pmm"})


def test_dask_gives_the_serial_result_and_names_the_place_of_an_error(data):
    serial, failing = data().generate(4, 2), data()
    failing.set_imputer("a", fails=True)
    local = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 2}
    with (
        LocalCluster(n_workers=1, **local) as cluster,
        Client(cluster),
        joblib.parallel_config("dask"),
    ):
        spread = data().generate(4, 2, n_jobs=-1)
        with pytest.raises(ImputationError, match=r"'a' in (cycle 1 of imputation \d|the pilot)"):
            failing.generate(2, 2, n_jobs=-1)
        ran = cluster.scheduler.n_tasks
    assert ran >= 2
    assert_frame_equal(spread.to_long(), serial.to_long(), check_exact=True)


def test_an_error_in_a_process_names_its_place(data):
    failing = data()
    failing.set_imputer("a", fails=True)
    with pytest.raises(
        ImputationError, match=r"'a' in (cycle 1 of imputation \d|the pilot).*ValueError"
    ):
        failing.generate(2, 2, n_jobs=2)


ENDLESS = """
import os, pathlib, sys
from supermice import MICEData
from tests.engine.frames import tangled

folder = pathlib.Path(sys.argv[1])
data = MICEData(tangled(), method="norm")
data.set_imputer("a", post=lambda values: (folder / str(os.getpid())).touch() or values)
try:
    data.generate(4, 10**6, n_jobs=2)
except KeyboardInterrupt:
    print("stopped", flush=True)
    sys.stdin.read()
"""


@pytest.mark.skipif(os.name != "posix", reason="sends SIGINT")
def test_ctrl_c_stops_the_workers(tmp_path, pytestconfig):
    command = [sys.executable, "-c", ENDLESS, tmp_path]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}

    def hear_ctrl_c():  # A job that a shell put in the background would ignore it.
        signal.signal(signal.SIGINT, signal.default_int_handler)

    with subprocess.Popen(
        command, cwd=pytestconfig.rootpath, preexec_fn=hear_ctrl_c, **pipes
    ) as program:
        pids = set()
        while len(pids) < 2 and program.poll() is None:
            pids = {int(path.name) for path in tmp_path.iterdir()} - {program.pid}
            time.sleep(0.1)
        workers = list(map(psutil.Process, pids))
        program.send_signal(signal.SIGINT)
        assert program.stdout.readline() == "stopped\n"
        _, alive = psutil.wait_procs(workers, timeout=30)
        assert not alive  # while the program itself goes on
    assert program.returncode == 0


def test_a_plan_with_a_sum_works_after_it_is_pickled():
    a, b = np.random.default_rng(0).uniform(1, 9, (2, 120))
    frame = pd.DataFrame({"a": a, "b": b, "total": a + b})
    frame.loc[::4, ["a", "total"]] = np.nan
    data = MICEData(frame, method="norm", rng=1)
    assert data.plan.rules
    completed = pickle.loads(pickle.dumps(data)).generate(1)[0]
    assert np.allclose(completed["a"] + completed["b"], completed["total"])
