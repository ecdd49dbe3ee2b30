import subprocess
import sys

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from statsmodels.api import OLS

from supermice import MICE, MICEData, calibration, plots
from supermice.diagnostics.plots.canvas import text
from supermice.exceptions import SettingError
from tests.diagnostics.frames import AWKWARD, every_dtype, linear, survey

DATA = survey()


@pytest.fixture(scope="module")
def results():
    data = MICEData(DATA, method="pmm", rng=0)
    data.set_imputer("x", method="superlearner", library=["mean", "glm"])
    return MICE(f"y ~ x + Q({AWKWARD!r})", OLS, data).fit(4, 3)


@pytest.fixture(autouse=True)
def closed():
    yield
    plt.close("all")


CALLS = {
    "md_pattern": lambda r, **ax: plots.md_pattern(DATA, **ax),
    "flux": lambda r, **ax: plots.flux(DATA, **ax),
    "stripplot": lambda r, **ax: plots.stripplot(r, AWKWARD, **ax),
    "bwplot": lambda r, **ax: plots.bwplot(r, 0, **ax),
    "densityplot": lambda r, **ax: plots.densityplot(r, "x", **ax),
    "xyplot": lambda r, **ax: plots.xyplot(r, AWKWARD, 0, n_sets=1, **ax),
    "shares": lambda r, **ax: plots.shares(r, **ax),
    "learner_weights": lambda r, **ax: plots.learner_weights(r, **ax),
    "coefficients": lambda r, **ax: plots.coefficients(r, r.params.index[1], **ax),
    "tipping_point": lambda r, **ax: plots.tipping_point(r.tipping_point("x", [1]), "x", **ax),
    "calibration": lambda r, **ax: plots.calibration(
        calibration(r, AWKWARD, n_folds=2, n_imputations=2), **ax
    ),
}


@pytest.mark.parametrize("name", CALLS)
def test_a_plot_draws_odd_names_in_its_ax_and_touches_nothing(results, name):
    data = results.model.data
    frame, state = data.data.copy(), data.rng.bit_generator.state
    figure, ax = plt.subplots(dpi=30)
    assert CALLS[name](results, ax=ax) is figure
    figure.canvas.draw()
    assert ax.has_data() and len(plt.get_fignums()) == 1
    assert data.data.equals(frame) and data.rng.bit_generator.state == state
    assert DATA.equals(survey())


def test_names_are_literal_and_keep_both_ends():
    assert text("$a$") == r"\$a\$"
    assert text("Q1 " + "long " * 30 + "2019", 20) == "Q1 long lo…long 2019"


def test_points_are_the_values_in_their_colours(results):
    sets = results.imputations
    observed, first, *_ = plots.stripplot(sets, "x").axes[0].collections
    assert np.array_equal(observed.get_offsets()[:, 1], np.sort(DATA["x"].dropna()))
    assert np.array_equal(first.get_offsets()[:, 1], np.sort(sets.imputed("x")[0]))
    blue, red = plots.xyplot(sets, "z", "x").axes[1].collections
    assert np.array_equal(red.get_offsets(), sets[1][["z", "x"]][DATA["x"].isna().to_numpy()])
    assert np.array_equal(blue.get_facecolor()[:, :3], observed.get_facecolor()[:, :3])


def test_traces_show_each_chain(results):
    lines = plots.traces(results, "x").axes[0].lines
    means = results.imputations.traces["mean"].xs("x", level="column").unstack()
    assert np.array_equal([line.get_ydata() for line in lines[:-1]], means)


def test_a_large_sample_is_thinned_and_its_density_is_right():
    sets = MICEData(linear(50_000), method="norm", rng=0).generate(2)
    strip = plots.stripplot(sets).axes[0].collections[0].get_offsets()[:, 1]
    assert len(strip) == 400 and strip.max() == sets.original["x"].max()
    grid, density = plots.densityplot(sets).axes[0].lines[-1].get_data()
    assert np.average(grid, weights=density) == pytest.approx(sets.original["x"].mean(), abs=0.01)
    assert density.sum() * (grid[1] - grid[0]) == pytest.approx(1, abs=0.01)


def test_many_columns_of_every_dtype_are_cut_down_and_said_to_be():
    data = every_dtype()
    sets = MICEData(data, method="sample", predictors={n: [] for n in data}, rng=0).generate(2)
    figure = plots.densityplot(sets)
    assert len(figure.axes) == 16 and "columns=" in figure.get_supxlabel()
    assert len(plots.stripplot(sets, list(data), n_sets=1).axes) == data.shape[1]


def test_one_cell_a_constant_and_a_derived_column():
    frame = pd.DataFrame({"z": range(8), "x": [1, 2, 4, 3, 5, 9, 7, None], "c": [2] * 7 + [None]})
    data = MICEData(frame, method="pmm", rng=0)
    data.set_derived("twice", "2 * x")
    sets = data.generate(2)
    for plot in plots.stripplot, plots.bwplot, plots.densityplot:
        assert [ax.get_title() for ax in plot(sets).axes] == ["x", "c", "twice"]
    assert "One pass" in plots.traces(sets).get_supxlabel()


def test_refusals(results):
    with pytest.raises(SettingError, match=r"plots\.shares"):
        plots.densityplot(results, AWKWARD)
    with pytest.raises(SettingError, match="one panel"):
        plots.stripplot(results, ax=plt.gca())
    with pytest.raises(SettingError, match="generate"):
        plots.stripplot(DATA)


def test_matplotlib_is_not_imported_with_the_package():
    code = "import sys, supermice; sys.exit('matplotlib.pyplot' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_without_matplotlib_the_message_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    with pytest.raises(ImportError, match="pip install matplotlib"):
        plots.flux(DATA)
