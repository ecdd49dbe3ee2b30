import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from supermice import Imputations, MICEData, convergence
from supermice.engine.sampler import mixing
from supermice.exceptions import SettingError
from tests.diagnostics.chains import autoregressive, little_overlap, normal
from tests.diagnostics.frames import linear


def firing(runs=50, **options):
    rng = np.random.default_rng(0)
    return np.mean([mixing.unmixed(autoregressive(rng, **options)).any() for _ in range(runs)])


@pytest.mark.parametrize("chains", [2, 5, 20, 100])
@pytest.mark.parametrize(("columns", "runs"), [(1, 100), (200, 2)])
def test_chains_that_mix_raise_no_alarm(chains, columns, runs):
    assert firing(runs, rho=0.4, offset=3, chains=chains, columns=columns) < 0.02


@pytest.mark.parametrize("cycles", [4, 5, 7, 20, 50])
def test_nor_at_other_lengths(cycles):
    assert firing(rho=0.3, cycles=cycles, columns=3) == 0


def test_slow_chains_are_caught_until_they_have_run_long_enough():
    assert firing(rho=0.9) > 0.95
    assert firing(rho=0.9, cycles=50) < 0.05
    assert firing(rho=0.995, cycles=50) > 0.95


def test_a_shared_drift_is_caught_though_the_chains_agree():
    traces = autoregressive(np.random.default_rng(0), 0, columns=2)
    traces[:, :, 1, 0] += np.arange(10)
    assert mixing.rhat(traces).max() < 1.2
    assert mixing.unmixed(traces).tolist() == [False, True]


def test_a_stuck_part_is_caught_behind_noise():
    rng = np.random.default_rng(0)
    traces = autoregressive(rng, 0, chains=100) + rng.normal(size=(100, 1, 1, 2))
    assert mixing.unmixed(traces).all()


def test_constant_traces_pass_and_frozen_chains_fail():
    traces = np.full((20, 10, 3, 2), 0.1)
    traces[:, :, 1] += np.random.default_rng(0).normal(size=(20, 10, 2)) * 1e-17
    traces[:, :, 2, 0] += np.arange(20)[:, None]
    assert mixing.unmixed(traces).tolist() == [False, False, True]
    assert np.isnan(mixing.rhat(traces)[0]).all()


@given(st.floats(0, 1), st.floats(1e-6, 1e6), st.integers(2, 8), st.integers(1, 12))
def test_units_and_the_order_of_chains_do_not_matter(rho, unit, chains, cycles):
    traces = autoregressive(np.random.default_rng(0), rho, 5, chains, cycles, 3)
    assert np.array_equal(mixing.unmixed(traces), mixing.unmixed(unit * traces[::-1]))


def test_the_figures_have_their_known_values():
    traces = autoregressive(np.random.default_rng(0), 0.5, chains=4000, cycles=40)
    assert np.allclose(mixing.autocorrelation(traces), 0.5, atol=0.01)
    assert np.allclose(mixing.autocorrelation(traces, 2), 0.25, atol=0.01)
    # Second halves (0, 2) and (4, 6): W = 2, B / n = 8.
    assert mixing.rhat(np.array([[9.0, 9, 0, 2], [9, 9, 4, 6]])) == pytest.approx(4.5**0.5)


def test_slow_chains_run_on_unless_the_cycles_are_set():
    data = MICEData(little_overlap(np.random.default_rng(0)), method="norm", rng=0)
    fixed, free = data.generate(20, 10), data.generate(20)
    assert fixed.record.traces.shape[1] == 10 < free.record.traces.shape[1] <= 50
    assert "had not mixed after 10 cycles" in " ".join(fixed.notes())
    assert "had not mixed" in " ".join(free.notes())
    assert not convergence(fixed)["mixed"].all()


@pytest.mark.parametrize(("cells", "cycles"), [(3, 10), (4, 50)])
def test_chains_run_on_only_for_cells_that_can_move_a_mean(cells, cycles, rng, monkeypatch):
    monkeypatch.setattr(
        "supermice.engine.run.unmixed", lambda traces, harmless: ~np.array(harmless)
    )
    frame = pd.DataFrame(rng.normal(size=(1000 + cells, 3)), columns=[*"xyz"])
    frame.iloc[:cells, 0] = frame.iloc[-cells:, 1] = np.nan
    assert MICEData(frame, method="norm", rng=0).generate(2).record.traces.shape[1] == cycles


def test_ordinary_chains_stop_at_ten():
    sets = MICEData(normal(np.random.default_rng(0), 200, 0.4), method="norm", rng=0).generate()
    table = convergence(sets)
    assert sets.record.traces.shape[1] == 10 and not sets.notes()
    assert table["mixed"].all() and table["rhat"].max() < 1.3


def test_what_cannot_be_judged_is_not():
    exact = MICEData(linear(), method="norm", rng=0).generate(3)
    assert convergence(exact)["rhat"].isna().all() and convergence(exact)["mixed"].all()
    with pytest.raises(SettingError, match="no traces"):
        convergence(Imputations.from_long(exact.to_long(True)))
    short = MICEData(normal(np.random.default_rng(0), 50, 0.3), method="norm").generate(3, 2)
    with pytest.raises(SettingError, match="cannot be judged"):
        convergence(short)
