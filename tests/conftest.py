"""Fixtures that several tests share."""

import gc

import numpy as np
import pandas as pd
import pytest

from tests.engine.frames import holes


def pytest_collection_finish():
    """Spare the garbage collector the modules and the tests, which last the whole run."""
    gc.freeze()


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def frame(rng):
    x, z, noise = rng.normal(size=(3, 400))
    others = {"z": z, "age": rng.integers(18, 60, 400), "female": rng.integers(2, size=400)}
    return pd.DataFrame({"y": x + z + noise, "x": holes(x, rng), **others})
