import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

from supermice import ampute
from supermice.exceptions import SettingError
from tests.diagnostics.frames import every_dtype

DATA = pd.DataFrame(np.random.default_rng(0).normal(size=(20_000, 3)), columns=["a", "b", "c"])


@pytest.mark.parametrize("tail", ["right", "left", "middle", "both"])
@pytest.mark.parametrize("mechanism", ["MCAR", "MAR", "mnar"])
def test_the_rate_is_kept_on_skewed_data(mechanism, tail):
    lost = ampute(np.exp(DATA), 0.3, mechanism, tail=tail, rng=1).isna()
    assert lost.any(axis=1).mean() == pytest.approx(0.3, abs=0.012)
    assert np.allclose(lost.mean(), 0.1, atol=0.01)


@pytest.mark.parametrize(
    ("mechanism", "options", "slopes"),
    [
        ("MCAR", {}, [0, 0, 0]),
        ("MAR", {}, [0, 0.5**0.5, 0.5**0.5]),
        ("MAR", {"weights": {"a": 5, "b": 3}, "tail": "left"}, [0, -1, 0]),
        ("MNAR", {}, [1, 0, 0]),
    ],
)
def test_a_logistic_regression_finds_the_mechanism(mechanism, options, slopes):
    lost = ampute(DATA, 0.4, mechanism, patterns="a", rng=1, **options)["a"].isna()
    fit = sm.Logit(lost, sm.add_constant(DATA)).fit(disp=False)
    assert np.allclose(fit.params.iloc[1:], slopes, atol=0.06)


def test_a_pattern_goes_missing_together_and_seeds_repeat():
    data = ampute(DATA, patterns=[["a", "b"]], rng=2)
    assert data["a"].isna().equals(data["b"].isna()) and data["c"].notna().all()
    assert data.equals(ampute(DATA, patterns=[["a", "b"]], rng=2))
    assert DATA.notna().all(axis=None)


def test_dtypes_and_the_other_cells_stay():
    data = every_dtype().dropna().assign(id=lambda frame: [f"p{i}" for i in frame.index])
    result = ampute(data, 0.9, patterns=[list(data)[:16], list(data)[16:-1]], rng=0)
    assert result.dtypes.equals(data.dtypes)
    for name in data:
        kept = result[name].notna()
        assert kept.all() == (name == "id")
        assert result[name][kept].equals(data[name][kept])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rate": 30}, "between 0 and 1"),
        ({"mechanism": "NMAR"}, "MNAR"),
        ({"patterns": [["a", "b", "c"]]}, "no column that varies"),
        ({"patterns": ["d"]}, "Unknown column"),
        ({"mechanism": "MCAR", "weights": {"a": 1}}, "no weights"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(SettingError, match=message):
        ampute(DATA.head(20), **options)
