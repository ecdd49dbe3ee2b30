"""What every registered method must do through MICEData. Any fallback fails a test."""

import pickle

import numpy as np
import pandas as pd
import pytest

from supermice.methods.registry import get_method
from tests.methods.problems import CASES, COUNTS, MAIN_CASES, Problem, names

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

every_method = pytest.mark.parametrize(("name", "kind"), MAIN_CASES)


def sample(data):
    data.update_all()
    return data.data


@pytest.mark.parametrize(("name", "kind"), CASES)
def test_an_awkward_frame_comes_back_whole(name, kind):
    """It has odd names, a text index, an incomplete collinear column, a constant and a date."""
    problem = Problem.usual(name, kind)
    frame = problem.frame().rename(columns={"y": "body mass", "x1": 0})
    frame["a.b"] = (2 * frame["x0"]).mask(np.arange(100) % 9 == 0)
    frame["class"], frame["x-z"] = 1, pd.date_range("2020", periods=100)
    frame.index = [f"row {i}" for i in range(100)]
    before = frame.copy()
    data = problem.data(frame, "body mass")
    copy = pickle.loads(pickle.dumps(data))
    completed = sample(data)
    assert completed.notna().all(axis=None)
    pd.testing.assert_frame_equal(frame, before)
    pd.testing.assert_frame_equal(completed.mask(frame.isna()), before)
    pd.testing.assert_frame_equal(sample(copy), completed)


@every_method
def test_the_units_of_a_predictor_change_nothing(name, kind):
    problem = Problem.usual(name, kind)
    moved = problem.but(X=problem.X * [1e-6, 1e6] + [0, 1e7])
    pd.testing.assert_series_equal(
        sample(moved.data())["y"], sample(problem.data())["y"], atol=1e-4
    )


@every_method
@pytest.mark.parametrize("edge", ["one missing cell", "no predictor"])
def test_edges(name, kind, edge):
    problem = Problem.usual(name, kind, n=50)
    changes = {"X": problem.X[:, :0]} if edge == "no predictor" else {"missing": np.arange(50) == 7}
    assert sample(problem.but(**changes).data())["y"].notna().all()


@pytest.mark.parametrize("name", names("nominal"))
def test_labels_are_only_labels(name):
    """A level never observed is never drawn, and other names give the same draws."""
    problem = Problem.usual(name, "nominal")
    frame = problem.frame()
    levels = ["never", *frame["y"].cat.categories]
    renamed = frame["y"].cat.set_categories(levels).cat.rename_categories(list("zyxw"))
    drawn = sample(problem.data(frame.assign(y=renamed)))["y"]
    np.testing.assert_array_equal(drawn.cat.codes, sample(problem.data())["y"].cat.codes + 1)


@pytest.mark.parametrize("name", [n for n in names("numeric") if not get_method(n).one_per_cluster])
def test_bounds_hold(name):
    problem = Problem.usual(name, "numeric")
    low, high = (2, 9) if name in COUNTS else (-1, 1)
    if name == "truncreg":
        problem = problem.but(y=np.tanh(problem.y))
    drawn = sample(problem.data(bounds=(low, high)))["y"][problem.missing]
    assert drawn.between(low, high).all()


@pytest.mark.parametrize("name", [n for n in names("numeric") if get_method(n).proper])
def test_ties_do_not_depend_on_the_order_of_the_rows(name):
    rng = np.random.default_rng(0)
    x = rng.integers(2, size=500)
    latent = x + rng.normal(size=500)
    order = np.argsort(latent)
    problem = Problem.of(
        name, "numeric", latent[order], 1.0 * x[order, None], rng.random(500) < 0.3
    )
    drawn, hidden = sample(problem.data())["y"][problem.missing], problem.y[problem.missing]
    assert abs(drawn.mean() - hidden.mean()) < 0.35 * hidden.std()
    assert drawn.nunique() > 10
