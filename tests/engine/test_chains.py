"""Seeds, parallel runs, plans, formulas and users' own methods."""

import pickle
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from supermice import Method, MICEData, register_method
from supermice.exceptions import DataError, FallbackWarning, ImputationError, SettingError
from supermice.methods import registry
from tests.columns.dtypes import EXAMPLES
from tests.engine.frames import draws, hide, simple, tangled


@dataclass(frozen=True)
class Lambda(Method):
    """Draws whatever a function of y and the recipients' X gives."""

    function: object = None

    def fit(self, y, X, rng):
        return Drawn(self.function, y) if self.function else np.linalg.inv(np.zeros((2, 2)))


@dataclass
class Drawn:
    function: object
    y: np.ndarray

    def draw(self, X, rng):
        return self.function(self.y, X)


def same(first, second):
    return len(first) == len(second) and all(
        a.equals(b) for a, b in zip(first, second, strict=True)
    )


@pytest.mark.parametrize("make", [int, np.random.default_rng, np.random.RandomState])
def test_a_seed_fixes_the_result_and_each_call_moves_on(make):
    first, second = (MICEData(tangled(), rng=make(3), method="norm") for _ in range(2))
    sets = first.generate(2, 2)
    assert same(sets, second.generate(2, 2))
    assert not sets[0].equals(sets[1])
    assert not sets[0].equals(first.generate(2, 2)[0])


def test_processes_give_the_serial_result():
    def run(n_jobs):
        def cube(x):
            return x**3

        data = MICEData(tangled(), rng=1)
        data.set_imputer("a", "cube(b) + np.tanh(c)", method="norm")
        data.set_imputer("b", method=Lambda(lambda y, X: X[:, 0] + y.mean()))
        return data.generate(3, 2, n_jobs=n_jobs)

    serial, parallel = run(1), run(2)
    assert same(serial, parallel)
    assert_frame_equal(serial.traces, parallel.traces)
    assert_frame_equal(serial.learner_weights(), parallel.learner_weights())


def test_a_pickled_chain_goes_on_as_the_original():
    data = MICEData(tangled(), rng=1, method="pmm")
    data.set_imputer("a", "np.square(b) + c")
    data.update_all()
    clone = pickle.loads(pickle.dumps(data))
    assert_frame_equal(clone.next_sample(), data.next_sample())
    sets = data.generate(2, 2)
    assert same(pickle.loads(pickle.dumps(sets)).extend(1), sets.extend(1))


def test_extending_gives_what_a_longer_run_would():
    short, long = (MICEData(tangled(), rng=1, method="pmm").generate(m, 3) for m in (2, 5))
    extended = short.extend(3)
    assert same(extended, long)
    assert_frame_equal(extended.traces, long.traces)
    assert len(short) == 2


def test_traces_describe_the_imputed_cells():
    sets = MICEData(tangled(), rng=1, method="norm").generate(2, 3)
    last = sets.traces.loc[1, 3, "a"]
    assert last["mean"] == pytest.approx(sets.imputed("a")[1].mean())
    assert last["sd"] == pytest.approx(sets.imputed("a")[1].std())


def test_the_bar_shows_only_when_asked_outside_a_terminal(capsys):
    data = MICEData(simple(), rng=1, method="pmm")
    data.generate(2)
    assert not capsys.readouterr().err
    data.generate(2, progress=True)
    assert "Imputing" in capsys.readouterr().err


def test_one_name_is_rs_default_and_settings_stay_with_their_column():
    names = ["float64", "zero_one", "boolean", "category", "ordered"]
    frame = pd.DataFrame({name: EXAMPLES[name] for name in names}).assign(other=lambda d: d.float64)
    data = MICEData(frame, method="PMM", rules=False)
    data.set_imputer("other", k_pmm=11)
    plan = data.plan
    assert list(plan.methods.values()) == ["pmm", "pmm", "logreg", "polyreg", "polr", "pmm"]
    assert [plan._step_of(name).method.k_pmm for name in ("float64", "other")] == [5, 11]
    assert set(MICEData(frame, rules=False).plan.methods.values()) == {"superlearner"}
    assert MICEData(frame, method="norm", rules=False).plan.methods["zero_one"] == "logreg"


def test_the_plan_tells_what_was_decided():
    frame = simple().assign(c=1, note="kept", few=[1.5, 2.5, 4.0] + [np.nan] * 97)
    table = MICEData(frame, passthrough="note").plan.to_frame()
    assert table.loc["y", ["kind", "missing", "method"]].tolist() == ["numeric", 20, "superlearner"]
    assert table.loc["y", "predictors"] == "x, z, few"
    assert "constant" in table.loc["c", "remarks"]
    assert "passthrough" in table.loc["note", "remarks"]
    assert table.loc["few", "method"] == "pmm"
    assert "too few observed values (3)" in table.loc["few", "remarks"]


def test_a_monotone_pattern_takes_one_pass_and_keeps_the_covariance():
    rng = np.random.default_rng(0)
    cov = [[1, 0.6, 0.3], [0.6, 1, 0.7], [0.3, 0.7, 1]]
    frame = pd.DataFrame(rng.multivariate_normal([0, 0, 0], cov, 6000), columns=["a", "b", "c"])
    frame.loc[frame["a"] > 0.5, ["b", "c"]] = np.nan
    frame.loc[frame["b"] < -0.5, "c"] = np.nan
    data = MICEData(frame[["c", "b", "a"]], rng=1, method="norm")
    sets = data.generate(5, 10)
    assert sets.record.traces.shape[1] == 1
    np.testing.assert_allclose(np.mean([s[["a", "b", "c"]].cov() for s in sets], 0), cov, atol=0.06)
    assert not MICEData(tangled()).plan.one_pass


def test_a_formula_gives_the_model_it_spells_out():
    def bend(x):
        return np.abs(x - 0.5)

    frame = hide(simple(300, 0), {"x": 0.2})
    frame["w"] = (3 * bend(frame["y"]) * frame["z"] + 1).mask(frame.index % 5 == 0)
    data = MICEData(frame, rng=1, method="norm")
    data.set_imputer("w", "bend(y):z + center(x)")
    filled = data.generate(1, 3)[0]
    np.testing.assert_allclose(filled["w"], 3 * bend(frame["y"]) * frame["z"] + 1, atol=0.02)


def test_a_term_is_evaluated_again_only_when_its_columns_change():
    calls = {"fixed": 0, "moving": 0}

    def count(x, key):
        calls[key] += 1
        return x

    data = MICEData(tangled().assign(z=np.arange(120.0)), rng=1, method="norm")
    data.set_imputer("a", "count(z, 'fixed') + count(b, 'moving')")
    data.update_all()
    before = dict(calls)
    for _ in range(5):
        data.update_all()
    assert calls == {"fixed": before["fixed"], "moving": before["moving"] + 5}


def test_a_spline_survives_imputed_values_beyond_its_knots():
    data = MICEData(tangled(40), rng=1, method="norm")
    data.set_imputer("a", "bs(b, df=4) + c")
    data.set_imputer("b", delta=2.0)
    sets = data.generate(4, 10)
    assert draws(sets, "b").max() > sets.original["b"].max()
    assert np.isfinite(draws(sets, "a")).all()


def test_a_term_that_becomes_nan_stops_the_run():
    data = MICEData(np.exp(tangled()), rng=1, method="norm")
    data.set_imputer("a", "np.log(b)")
    with pytest.raises(ImputationError, match=r"'a' in cycle \d.*np.log\(b\).*NaN"):
        data.generate(2, 3)


def test_a_registered_method_takes_its_options(monkeypatch):
    monkeypatch.setattr(registry, "_methods", dict(registry._methods))
    register_method("Mine", Lambda)
    data = MICEData(simple())
    data.set_imputer("y", method="mine", function=lambda y, X: np.full(len(X), np.median(y)))
    sets = data.generate(1)
    assert (sets.imputed("y")[0] == simple()["y"].median()).all()
    assert sets.methods == {"y": "mine"}
    with pytest.raises(SettingError, match="built-in"):
        register_method("pmm", Lambda)


def test_failed_fits_are_counted_in_one_warning():
    data = MICEData(tangled(), rng=1, method={"a": Lambda(), "b": "norm", "c": "norm"})
    with pytest.warns(FallbackWarning, match=r"a: Lambda failed.*pmm.*\(6 times\)") as caught:
        sets = data.generate(2, 3)
    assert len(caught) == 1
    assert list(sets.events["count"]) == [3, 3]
    assert sets.imputed("a").isin(list(tangled()["a"])).all(axis=None)


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (lambda y, X: {}["oops"], "KeyError: 'oops'"),
        (lambda y, X: np.full(len(X), np.nan), "one finite value"),
        (lambda y, X: y[:1], "one finite value"),
    ],
)
def test_an_error_names_its_column_cycle_and_imputation(function, cause):
    data = MICEData(simple(), method=Lambda(function))
    with pytest.raises(ImputationError, match=f"'y' in cycle 1 of imputation 1.*{cause}"):
        data.generate(2)


def test_edits_to_the_data_are_taken_up():
    data = MICEData(simple(noise=0.01), rng=1, method="norm")
    data.update_all()
    data.data.loc[0, "x"] = 50.0
    data.data.loc[60, "y"] = np.nan
    data.data["new"] = np.arange(100.0)
    filled = data.next_sample()
    assert filled.loc[[0, 60], "y"].tolist() == pytest.approx([50, filled.loc[60, "x"]], abs=0.3)
    assert list(data.ix_miss["y"]) == [*range(20), 60]
    assert filled["new"].iloc[-1] == 99 and "new" not in data.conditional_formula["y"]
    data.data = data.data.iloc[1:]
    with pytest.raises(DataError, match="dropped or moved"):
        data.update_all()


def test_an_edit_to_an_imputed_cell_is_the_chains_next_value():
    def after(edit):
        data = MICEData(tangled(2000), rng=1, method="norm")
        data.update_all(4)
        row = np.intersect1d(data.ix_miss["a"], data.ix_miss["b"])[0]
        data.data.loc[row, "a"] = edit
        data.update("b")
        assert data.data.loc[row, "a"] == edit
        return data.data.loc[row, "b"]

    assert after(6.0) - after(-6.0) == pytest.approx(12 / 3, rel=0.25)
    # A wild value predicts as one at the end of the column's reach does.
    assert after(1e3) == after(1e6)
